/* LLVM's JIT runs this, and announces it through the GDB JIT interface. */
int report(void);

__attribute__((noinline)) int inner(int size)
{
    volatile int frame[100];
    frame[size] = report();
    return frame[size];
}

int main(int argc, __attribute__((unused)) char **argv)
{
    return inner(argc) * 2;
}
