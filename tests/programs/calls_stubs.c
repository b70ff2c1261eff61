/* Never run: its calls, in this order, show which stub stands for which function. */
void first(void), taken(void), mangled(void) __asm__("_ZN2ns4workEi"), last(void);

#ifdef LIBRARY
void first(void)
{
}
void taken(void)
{
}
void mangled(void)
{
}
void last(void)
{
}
#else
static void implementation(void)
{
}

__attribute__((used)) static void (*choose(void))(void)
{
    return implementation;
}

__attribute__((visibility("hidden"), ifunc("choose"))) void chosen(void);

void (*volatile pointer)(void);

void entry(void)
{
    pointer = taken; /* Some linkers move such a stub to .plt.got. */
    first();
    taken();
    mangled();
    chosen();
    last(); /* A jump, which in Thumb code cannot change the mode as a call can. */
}
#endif
