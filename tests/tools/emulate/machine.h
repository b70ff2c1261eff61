/* A processor under Unicorn, with one program in its memory. */
#ifndef MACHINE_H
#define MACHINE_H

#include <unicorn/unicorn.h>

#include "target.h"
#include "unwind/arch/arch.h"

enum transfer {
    TRANSFER_OTHER,
    TRANSFER_CALL,
    TRANSFER_RETURN,
};

struct machine {
    struct target target; /* First, so that its reader can find the rest. */
    uc_engine *engine;
    const struct arch *arch;
    const int *register_ids; /* Unicorn's, by DWARF number. */
    uint64_t entry;
    uint64_t start, stop; /* Of a launcher, which is the root and calls the entry point. */
};

void machine_check(uc_err status);

/*
 * Loads the program where it was linked to lie, ready to call entry(input, size) by the convention
 * of macOS and of Windows at once. `path` must last.
 */
void machine_init(struct machine *machine, const char *path, struct bytes input, bool signs);

uint64_t machine_get(const struct machine *machine, unsigned number);
void machine_set(struct machine *machine, unsigned number, uint64_t value);

/* Copies all the registers to the target. */
void machine_take_registers(struct machine *machine);

/* The ground truth, so it owes nothing to the library's decoders. */
enum transfer machine_classify(const struct machine *machine, uint64_t address, size_t size);

void machine_free(struct machine *machine);

#endif
