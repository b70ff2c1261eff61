/* What the steps with a rule, in careful_step.c, share with those without one, in guess.c. */
#ifndef UNSPOOL_UNWIND_CAREFUL_STEP_H
#define UNSPOOL_UNWIND_CAREFUL_STEP_H

#include "unwind/evaluate.h"
#include "unwind/walker.h"

static inline unspool_end memory_ran_out(const unspool_walker *walker)
{
    return walker->has_left_stack ? UNSPOOL_END_OTHER_STACK : UNSPOOL_END_STACK_COPY;
}

/* True of dumps and stopped processes. Unlike a recording, they also have every mapping. */
static inline bool reads_all_memory(const unspool_walker *walker)
{
    return walker->snapshot.read && !walker->reads_only_stacks;
}

static inline bool read_word(const unspool_walker *walker, uint64_t address, uint64_t *value)
{
    return snapshot_read(&walker->snapshot, address, walker->arch->word_size, value);
}

static inline const struct region *walker_region(const unspool_walker *walker, uint64_t address,
                                                 unspool_address_kind kind)
{
    return walker->live ? walker->live->find_region(walker->live->context, address, kind)
                        : us_space_region(walker->snapshot.space,
                                          address - (kind == UNSPOOL_ADDRESS_RETURN));
}

static inline struct position caller_of(const unspool_walker *walker, uint64_t pc, uint64_t sp,
                                        uint64_t fp, uint8_t method)
{
    return (struct position){pc & walker->snapshot.address_mask,
                             sp,
                             fp,
                             walker->at.depth + 1,
                             UNSPOOL_ADDRESS_RETURN,
                             method};
}

static inline unspool_registers *spare_registers(unspool_walker *walker)
{
    return &walker->scratch[walker->checkpoint_registers == &walker->scratch[0]];
}

static inline void keep_tracked_registers(const unspool_walker *walker,
                                          unspool_registers *registers)
{
    registers->known = 0;
    register_set(registers, walker->arch->pc, walker->at.pc);
    register_set(registers, walker->arch->sp, walker->at.sp);
    if (walker->at.fp != UNKNOWN_FP)
        register_set(registers, walker->arch->fp, walker->at.fp);
}

/* For when nothing says where they were saved, so that no replay can go below this frame. */
static inline void forget_other_registers(unspool_walker *walker)
{
    unspool_registers *registers = spare_registers(walker);
    keep_tracked_registers(walker, registers);
    walker->checkpoint = walker->at;
    walker->checkpoint_registers = registers;
}

struct position us_position_of(const unspool_walker *walker, const unspool_registers *registers,
                               const struct row *row, size_t depth);

/* Checks a caller, and moves to it if it passes. */
unspool_end us_move_to(unspool_walker *walker, struct position caller);

/* Moves the checkpoint up to the present frame, and gives its registers. */
const unspool_registers *us_all_registers(unspool_walker *walker);

/* Moves the checkpoint up to this depth. Returns false if it is past that, or cannot get there. */
bool us_replay_to(unspool_walker *walker, size_t depth);

/* Moves to the caller that a row from the instructions gives, if that caller passes the checks. */
bool us_try_row(unspool_walker *walker, const struct row *row);

/* Why the instructions are asked for another row than the table's. */
enum mending {
    MENDING_WRONG_TABLE = 1,
    MENDING_UNKNOWN_FP,
};

/* Makes a row from the table's and the instructions. Returns false if it cannot. */
typedef bool mend_fn(unspool_walker *walker, unspool_module *module, uint64_t link_address,
                     const struct row *table_row, struct row *mended);

/* us_try_row() with what `mend` makes of the present frame's row, which is cached. */
bool us_try_mended_row(unspool_walker *walker, enum mending reason, mend_fn *mend);

/* For a frame whose table needs the frame pointer, which is unknown. See unknown_fp.c. */
bool us_step_without_fp(unspool_walker *walker);

/* For a STEP_SYMBOL_FILE. See breakpad/step.c. */
unspool_end us_symbol_file_step(unspool_walker *walker);

unspool_end us_guess_step(unspool_walker *walker, struct step step);

/* After a guess that left sp unknown: whether this step can be taken all the same. */
bool us_recover_sp(unspool_walker *walker, struct step step);

#endif
