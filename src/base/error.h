/* Reporting errors and warnings, and reading the caller's option structs. */
#ifndef UNSPOOL_BASE_ERROR_H
#define UNSPOOL_BASE_ERROR_H

#include <unspool/common.h>

#include "base/compiler.h"

/* These fill in `error`, which may be NULL, and return false. */
PRINTF_LIKE(3) bool us_fail(unspool_error *error, unspool_status status, const char *format, ...);
bool us_fail_errno(unspool_error *error, const char *path);

/* Functions that return a cause in words give this very pointer if memory ran out. */
extern const char us_out_of_memory[];

/* For such a cause. Any other than us_out_of_memory is taken for a fault in the file's format. */
bool us_fail_to_parse(unspool_error *error, const char *path, const char *cause);

static inline bool us_fail_memory(unspool_error *error)
{
    us_fail(error, UNSPOOL_ERROR_NO_MEMORY, "out of memory");
    return false;
}

struct warner {
    unspool_warn_fn *warn;
    void *context;
};

PRINTF_LIKE(2) void us_warn(const struct warner *warner, const char *format, ...);

/*
 * Copies a size-prefixed struct, which may be NULL, from a caller built against any release. Fields
 * that the caller lacks become zero. Fields that we lack must be zero.
 */
bool us_read_options(void *ours, size_t our_size, const void *theirs, unspool_error *error);

/* The other way: fills in as much of the caller's size-prefixed struct as both sides know. */
void us_write_sized(void *theirs, const void *ours, size_t our_size);

/* Fails if a bit above the highest flag of this release is set. */
bool us_check_flags(uint64_t flags, uint64_t highest, unspool_error *error);

#endif
