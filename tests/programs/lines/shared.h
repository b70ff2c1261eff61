/* Inlined into both halves of the program. */
extern volatile int sink;

static inline __attribute__((always_inline)) void innermost(int x)
{
    sink += x; /* INNERMOST */
}

static inline __attribute__((always_inline)) void middle(int rounds)
{
    for (int i = 0; i < rounds; i++)
        innermost(i); /* MIDDLE */
}

int other_half(int x);
