/* Each page that it touches is one fault, so the weight of every function and line is known. */
#include <stddef.h>
#include <sys/mman.h>

#define KEPT __attribute__((noinline))

enum {
    PAGE = 1 << 16, /* No smaller than any processor's. */
    PAGES = 100,
};

static volatile char *next_page;

KEPT static void touch(int count)
{
    for (int i = 0; i < count; i++)
        next_page[i * PAGE] = 1; /* The leaf's line. */
    next_page += count * PAGE;
}

KEPT static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    touch(10);
}

KEPT static void work(void)
{
    touch(25); /* The first call. */
    for (int i = 0; i < 5; i++, next_page += PAGE)
        *next_page = 1; /* Its own line. */
    descend(3);         /* The second call. */
}

int main(void)
{
    size_t size = (size_t)PAGES * PAGE;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return 1;
    madvise(pages, size, MADV_NOHUGEPAGE);
    next_page = pages;
    work();
    touch(30);
    return 0;
}
