#include "jit.h"

#include <assert.h>
#include <string.h>
#include <windows.h>

enum {
    HOT_END = 19,
    COLD = 32,
    COLD_END = 39,
    LEAF = 48,
    HOT_INFO = 128,
    COLD_INFO = 160,
    TABLE = 256,
    ENTRY_COUNT = 2,
};

uint8_t *jit_memory;
static void *growable;

#define PUT(offset, ...) \
    memcpy(jit_memory + (offset), (uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

jit_fn *jit_compile(uint8_t frame_size)
{
    if (!jit_memory)
        jit_memory = VirtualAlloc(NULL, JIT_SIZE, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    PUT(0, 0x53, 0x55, 0x48, 0x83, 0xec, frame_size);        /* push rbx; push rbp; sub rsp, n */
    PUT(6, 0x31, 0xed, 0xeb, COLD - 10);                     /* xor ebp, ebp; jmp cold */
    PUT(10, 0xff, 0xd1);                                     /* back: call rcx */
    PUT(12, 0x48, 0x83, 0xc4, frame_size, 0x5d, 0x5b, 0xc3); /* add rsp, n; pop; pop; ret */
    PUT(COLD, 0xe8, LEAF - COLD - 5, 0, 0, 0);               /* call leaf */
    PUT(COLD + 5, 0xeb, 256 + 10 - COLD_END);                /* jmp back */
    PUT(LEAF, 0xb0, 2, 0xfe, 0xc8, 0x75, 0xfc); /* Counts al down. It needs no entry. */
    PUT(LEAF + 6, 0xeb, 0, 0xc3);               /* jmp next; ret */

    /* The cold part is not chained, but says that it has the same frame, as GCC's do. */
    uint8_t allocation = (uint8_t)((frame_size / 8 - 1) << 4 | 2);
    PUT(HOT_INFO, 1, 6, 3, 0, 6, allocation, 2, 0x50, 1, 0x30);
    PUT(COLD_INFO, 1, 0, 3, 0, 0, allocation, 0, 0x50, 0, 0x30);
    const RUNTIME_FUNCTION entries[ENTRY_COUNT] = {{0, HOT_END, HOT_INFO},
                                                   {COLD, COLD_END, COLD_INFO}};
    memcpy(jit_memory + TABLE, entries, sizeof entries);
    return (jit_fn *)jit_memory;
}

static RUNTIME_FUNCTION *table(void)
{
    return (RUNTIME_FUNCTION *)(jit_memory + TABLE);
}

static RUNTIME_FUNCTION *find_entry(DWORD64 address, void *context)
{
    (void)context;
    SetLastError(ERROR_BUSY);
    DWORD64 offset = address - (uintptr_t)jit_memory;
    for (RUNTIME_FUNCTION *entry = table(); entry < table() + ENTRY_COUNT; entry++) {
        if (entry->BeginAddress <= offset && offset < entry->EndAddress)
            return entry;
    }
    return NULL;
}

void jit_add_table(const char *way)
{
    uintptr_t base = (uintptr_t)jit_memory;
    BOOL is_added;
    if (strcmp(way, "table") == 0) {
        is_added = RtlAddFunctionTable(table(), ENTRY_COUNT, base);
    } else if (strcmp(way, "callback") == 0) {
        is_added =
            RtlInstallFunctionTableCallback(base | 3, base, JIT_SIZE, find_entry, NULL, NULL);
    } else {
        is_added = !FROM_NTDLL(RtlAddGrowableFunctionTable)(&growable, table(), 0, ENTRY_COUNT,
                                                            base, base + JIT_SIZE);
        FROM_NTDLL(RtlGrowFunctionTable)(growable, ENTRY_COUNT);
    }
    assert(is_added);
}

void jit_delete_table(const char *way)
{
    if (strcmp(way, "growable") == 0)
        FROM_NTDLL(RtlDeleteGrowableFunctionTable)(growable);
    else
        RtlDeleteFunctionTable(strcmp(way, "table") == 0 ? table() : (void *)(jit_memory + 3));
}
