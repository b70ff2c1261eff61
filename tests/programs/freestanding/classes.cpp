// Inlined members, templates and lambdas, and a function for each kind of Microsoft's names.
#define KEPT __attribute__((noinline, used))

static volatile int sink;

namespace shapes::flat
{
enum class Unit {
    metre
};
union Either {
    int number;
    int get() const
    {
        return number + sink;
    }
};

template <typename T, int N> struct Row {
    T cells[N > 0 ? N : 1];
    Row()
    {
        sink = N;
    }
    ~Row()
    {
        sink = -N;
    }
    T &operator[](int i)
    {
        return cells[i + sink];
    }
    template <typename F> int fold(F step)
    {
        int sum = 0;
        for (int i = 0; i < sink; i++)
            sum += step((*this)[i]);
        return sum;
    }
    KEPT static int size()
    {
        return N + sink;
    }
};

inline int twice(int x)
{
    return sink ? x * 2 : sink;
}
} // namespace shapes::flat

using namespace shapes::flat;

struct Counter {
    int count;
    KEPT Counter() : count(sink)
    {
    }
    template <typename T> KEPT explicit Counter(T *first) : count(*first + sink)
    {
    }
    KEPT ~Counter()
    {
        sink = count;
    }
    KEPT Counter &operator+=(int more)
    {
        return count += more, *this;
    }
    KEPT Counter &operator<<=(int bits)
    {
        return count <<= bits, *this;
    }
    KEPT int operator()() const
    {
        return count * 5;
    }
};

template <typename... T> KEPT int count_types()
{
    return sizeof...(T) + sink;
}

template <int N> KEPT int descend(int x)
{
    Row<int, N> row;
    Either either{x};
    row[0] = twice(either.get());
    int sum = row.fold([x](int cell) { return twice(cell) + x; });
    if constexpr (N > 1)
        sum += descend<N - 1>(sum);
    return sum;
}

extern "C" int entry(const void *, __SIZE_TYPE__ size)
{
    Counter first, second(&size);
    (first += second()) <<= 1;
    return descend<30>(first()) + Row<Row<char, 2>, 300>::size() + Row<Either, -4>::size() +
           count_types<>() + count_types<bool, wchar_t, unsigned char, double, Unit>() +
           count_types<Row<Counter, 1>, Row<Counter, 1>, Counter, Either>() +
           count_types<char *, int &, long &&, void *>();
}
