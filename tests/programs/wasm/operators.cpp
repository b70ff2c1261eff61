// Divides by zero in functions whose names hold a '!'.
extern "C" __attribute__((import_module("host"), import_name("report"))) void report(int value);

struct Number {
    int value;
};

__attribute__((noinline)) bool operator!=(Number one, Number other)
{
    return one.value / other.value;
}

static inline __attribute__((always_inline)) bool operator!(Number number)
{
    return number != Number{number.value - 3};
}

extern "C" __attribute__((export_name("run"))) int run(int count, int parts)
{
    report(parts);
    return !Number{count} + parts;
}
