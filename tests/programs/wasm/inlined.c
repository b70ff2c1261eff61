/* One function full of inlined code, a chain of calls that can trap, and code that is dropped. */
#define EXPORTED(name) __attribute__((export_name(#name), noinline)) name
#define INLINED static inline __attribute__((always_inline))

__attribute__((import_module("host"), import_name("report"))) void report(int value);

static int table[64];

INLINED int clamp(int value, int limit)
{
    if (value < 0)
        return 0;
    return value > limit ? limit : value;
}

INLINED int fetch(int index)
{
    return table[clamp(index, 63)];
}

INLINED int share(int total, int parts)
{
    return total / parts; /* Frame 1 */
}

INLINED int weigh(int value, int parts)
{
    return share(fetch(value) + value, parts) + 1; /* Frame 2 */
}

int unused(int count)
{
    for (int i = 0; i < count; i++)
        report(weigh(i, count) * fetch(count - i));
    return count;
}

__attribute__((noinline)) static int mix(int count, int parts)
{
    int sum = 0;
    for (int i = 0; i < count; i++) {
        table[clamp(sum, 63)] += i;
        sum += weigh(i, parts); /* Frame 3 */
        if (sum & 1)
            report(fetch(sum) ^ fetch(i));
    }
    return sum;
}

INLINED int twice(int count, int parts)
{
    return 2 * mix(count, parts); /* Frame 4 */
}

__attribute__((noinline)) static int relay(int count, int parts)
{
    report(count);
    return twice(count, parts) + fetch(parts); /* Frame 5 */
}

int EXPORTED(run)(int count, int parts)
{
    int result = relay(count + 1, parts); /* Frame 6 */
    report(mix(parts, count));
    return result + relay(result, count);
}
