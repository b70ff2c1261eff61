/* What the two halves of the reader of ELF cores share. */
#ifndef UNSPOOL_THREADS_CORE_H
#define UNSPOOL_THREADS_CORE_H

#include "threads/target.h"

enum {
    AT_PHDR = 3,
    AT_ENTRY = 9,
    AT_EXECFN = 31,
    AT_SYSINFO_EHDR = 33,
    AUXILIARY_COUNT,
};

struct core {
    struct target *target;
    size_t word_size;
    struct mapping_list segments; /* In order, with no paths. */
    struct bytes file_note, command_line;
    uint64_t auxiliary[AUXILIARY_COUNT];
    uint32_t pid;
    struct bytes process_name;
    size_t note_budget; /* Segments could name the same notes again and again. */
    uint64_t missing_size;
};

/* For a core that names no files, as qemu's do not: adds those that the dynamic loader lists. */
void us_add_linked_images(const struct core *core);

#endif
