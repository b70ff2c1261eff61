/* The memory and mappings of a child process, or of the guest that it emulates. */
#ifndef TARGET_H
#define TARGET_H

#include <sys/types.h>
#include <unspool/locate.h>
#include <unspool/unwind.h>

#include "base/map.h"

struct target {
    pid_t pid;
    int memory;
    /* In place of `memory`, for a guest that is emulated in this process. */
    size_t (*read)(const struct target *target, uint64_t address, void *out, size_t size);
    uint64_t base; /* Where an emulator keeps its guest's address 0. */
    unspool_arch arch;
    unspool_registers registers;
    uint64_t sp;
    struct bytes window; /* The last read beyond the copy, which saves most system calls. */
    uint64_t window_address;
    unspool_space *space;
    unspool_locator *locator;
    struct dict modules;
    bool has_store;
    uint64_t code_around_pc;
    /* A library that is to be read from an archive, as if it had been mapped from there. */
    const char *library, *archive;
    uint64_t library_offset;
};

_Noreturn void give_up(const char *message);

/*
 * With $SYMBOL_STORE, the symbol files in that folder stand in for their binaries, and of all code
 * only $CODE_AROUND_PC bytes on each side of the pc can be read, as in a minidump.
 */
void target_begin(struct target *target);
bool target_map(struct target *target, unspool_mapping mapping);

void target_attach(struct target *target, pid_t pid);
int target_open(const struct target *target, const char *name, int flags);
size_t target_read(const struct target *target, uint64_t address, void *out, size_t size);
void target_read_mappings(struct target *target);

/* Makes a module of code that has no file. */
void target_map_code(struct target *target, uint64_t start, size_t size, const char *name);

/* Of `registers` and `sp`. It lasts until the next call. */
unspool_snapshot target_snapshot(struct target *target);

#ifdef __x86_64__
#include <sys/user.h>
void target_take_registers(struct target *target, const struct user_regs_struct *registers);
#endif

void target_free(struct target *target);

#endif
