/* Announces objects in a format of its own through the GDB JIT interface, as Erlang does. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct entry {
    struct entry *next, *previous;
    const char *object;
    uint64_t size;
} entries[3];

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {1, .first = entries}; /* NOLINT(bugprone-reserved-identifier,cert-*) */

static void wait_for_input(void)
{
    char byte;
    _exit(write(1, "\n", 1) + read(0, &byte, 1) != 1);
}

int main(void)
{
    static const char object[64] = "no ELF file";
    for (int i = 0; i < 3; i++)
        entries[i] = (struct entry){i < 2 ? &entries[i + 1] : NULL, i ? &entries[i - 1] : NULL,
                                    object, sizeof object};
    /* Objects are sought only for a frame in generated code. */
    static const uint8_t calls_argument[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
    void *code =
        mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, calls_argument, sizeof calls_argument);
    ((void (*)(void (*)(void)))code)(wait_for_input);
}
