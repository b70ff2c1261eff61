/* clang 18 and later mangle constraints (Tk, Q) and the types of non-type parameters (Tn). */
template <class T>
concept Small = sizeof(T) <= 8;

template <Small T> T constrained(T value)
{
    return value;
}

template <auto N> int deduced()
{
    return N;
}

template <class T>
requires Small<T> T required(T value)
{
    return value;
}

template <class T> struct Box {
};

template <class T> void ordinary(T /*unused*/)
{
}

template <class T, class U>
concept Other = sizeof(T) != sizeof(U);

/* The constraint mentions the class's own parameter. */
template <class T> struct View {
    template <Other<View> U> static void of(U /*unused*/)
    {
    }
};

int main()
{
    View<char>::of(4);
    ordinary(Box<Box<int>>{});
    return constrained(1) + deduced<2>() + required(3);
}
