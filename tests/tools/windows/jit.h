/* A generated function that calls its argument, and the three ways to tell Windows of it. */
#ifndef JIT_H
#define JIT_H

#include <stdint.h>
#include <windows.h>

enum {
    JIT_SIZE = 4096,
};

#define FROM_NTDLL(name) \
    ((__typeof__(name) *)(void (*)(void))GetProcAddress(GetModuleHandleA("ntdll"), #name))

typedef void jit_fn(void (*callee)(void));

extern uint8_t *jit_memory;

/* Always of the same address and length. `frame_size` is 8 more than a multiple of 16. */
jit_fn *jit_compile(uint8_t frame_size);

/* `way` is "table", "callback" or "growable". */
void jit_add_table(const char *way);
void jit_delete_table(const char *way);

#endif
