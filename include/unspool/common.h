/*
 * What every part of libunspool shares: errors, warnings and architectures.
 *
 * Conventions of the whole API:
 *  - A struct that begins with `size` must have it set to the struct's sizeof. A zero field means
 *    the default, and a NULL options pointer means all defaults.
 *  - A function that can fail takes an `unspool_error *` last, which may be NULL.
 *  - Functions that free a handle accept NULL, and an `unspool_end *` may be NULL. Other pointers
 *    may be NULL only where a comment says so.
 *  - A pointer to const that a function returns belongs to the handle that gave it.
 *  - Unless its comment says otherwise, a function is not signal-safe, and a handle is used by one
 *    thread at a time.
 *  - On Windows, paths are UTF-8.
 *  - Enums may gain values in later releases.
 */
#ifndef UNSPOOL_COMMON_H
#define UNSPOOL_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define UNSPOOL_VISIBLE __attribute__((visibility("default")))
#else
#define UNSPOOL_VISIBLE
#endif

#ifdef __cplusplus
#define UNSPOOL_API extern "C" UNSPOOL_VISIBLE
#else
#define UNSPOOL_API extern UNSPOOL_VISIBLE
#endif

typedef enum unspool_status {
    UNSPOOL_OK,
    UNSPOOL_ERROR_NO_MEMORY,
    UNSPOOL_ERROR_ARGUMENT,       /* The caller asked for something that makes no sense. */
    UNSPOOL_ERROR_IO,             /* The system refused a read or a write. */
    UNSPOOL_ERROR_NO_FILE,        /* The file is in none of the places searched. */
    UNSPOOL_ERROR_WRONG_BUILD_ID, /* A file of that name exists, but it is another build. */
    UNSPOOL_ERROR_FORMAT,         /* The input is damaged, or of another kind. */
    UNSPOOL_ERROR_UNSUPPORTED,    /* The input is sound, but this build cannot read it. */
    UNSPOOL_ERROR_LIMIT,          /* The input is past a documented limit. */
} unspool_status;

/* Filled in on failure. The message is one line that names the file and the cause. */
typedef struct unspool_error {
    unspool_status status;
    char message[1020];
} unspool_error;

/*
 * Receives a one-line message about trouble that the library worked around. It may be called from
 * any thread that uses the handle it was given to. The message lasts only for the call.
 */
typedef void unspool_warn_fn(void *context, const char *message);

/*
 * Takes the next part of some output. It is called by one thread at a time, which for a recording
 * is not always the caller's. False ends the work, for a recording with UNSPOOL_ERROR_IO.
 */
typedef bool unspool_write_fn(void *context, const void *data, size_t size);

typedef enum unspool_arch {
    UNSPOOL_ARCH_UNKNOWN,
    UNSPOOL_ARCH_X86_64,
    UNSPOOL_ARCH_AARCH64,
    UNSPOOL_ARCH_X86,
    UNSPOOL_ARCH_ARM,  /* 32-bit Arm and Thumb */
    UNSPOOL_ARCH_WASM, /* Only for names and lines. See wasm.h. */
} unspool_arch;

/* The library's version, such as "1.2.3". Static; thread-safe and signal-safe. */
UNSPOOL_API const char *unspool_version(void);

#endif
