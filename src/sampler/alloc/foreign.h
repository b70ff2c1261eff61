/* Programs whose loader would complain of the preloaded library, or refuse to run with it. */
#ifndef UNSPOOL_SAMPLER_ALLOC_FOREIGN_H
#define UNSPOOL_SAMPLER_ALLOC_FOREIGN_H

#include "base/words.h"

enum {
    PROGRAM_START_SIZE = 1024, /* Enough for the path of the loader, which follows the headers. */
    ELF_CLASS_OFFSET = 4,
    ELF_MACHINE_OFFSET = 18,
};

/* The linker marks the header of the binary that holds this code. */
extern const uint8_t us_own_header[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static inline bool is_for_other_processor(struct bytes start)
{
    return bytes_begin_with(start, "\177ELF") &&
           !(bytes_equal(bytes_slice(start, ELF_CLASS_OFFSET, 1),
                         (struct bytes){us_own_header + ELF_CLASS_OFFSET, 1}) &&
             bytes_equal(bytes_slice(start, ELF_MACHINE_OFFSET, 2),
                         (struct bytes){us_own_header + ELF_MACHINE_OFFSET, 2}));
}

static inline bool is_for_other_c_library(struct bytes start)
{
#if defined(__GLIBC__)
    static const char other_loader[] = "/ld-musl-";
#else
    static const char other_loader[] = "/ld-linux";
#endif
    return bytes_begin_with(start, "\177ELF") &&
           memmem(start.data, start.size, other_loader, strlen(other_loader));
}

#endif
