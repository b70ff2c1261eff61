/*
 * A program that is never run. Tests make many builds of it, by writing a number over the XXXX and
 * the build id. Its other functions give it tables of a realistic size.
 */
static volatile int sink;

#define FUNCTION(name) \
    void name(void)    \
    {                  \
        sink++;        \
    }
#define FOUR(make, name) make(name##a) make(name##b) make(name##c) make(name##d)
#define SIXTEEN(name) \
    FOUR(FUNCTION, name##a) FOUR(FUNCTION, name##b) FOUR(FUNCTION, name##c) FOUR(FUNCTION, name##d)
#define SIXTY_FOUR(name) SIXTEEN(name##a) SIXTEEN(name##b) SIXTEEN(name##c) SIXTEEN(name##d)

SIXTY_FOUR(a)
SIXTY_FOUR(b)
SIXTY_FOUR(c)
SIXTY_FOUR(d)

__attribute__((noinline)) void work_XXXX(void)
{
    sink++;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
void _start(void)
{
    for (;;)
        work_XXXX();
}
