/*
 * The names of signals and exceptions, for dumps and for the crash handler. Each function gives
 * NULL for a number that it does not know, and is signal-safe.
 */
#ifndef UNSPOOL_NAMES_CRASHES_H
#define UNSPOOL_NAMES_CRASHES_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Linux ---- */

enum {
    SENT_BY_KERNEL = 0x80, /* As for a general protection fault, which has no address. */
};

/* Only for the signals that dump core. */
const char *us_fatal_signal_name(uint32_t number);
const char *us_signal_code_name(uint32_t signal, uint32_t code);

/* ---- Windows ---- */

#define ACCESS_VIOLATION 0xc0000005
#define IN_PAGE_ERROR 0xc0000006
#define FAST_FAIL 0xc0000409
#define THROWN_BY_MSVC 0xe06d7363

const char *us_windows_exception_name(uint32_t code);

/* These two name an exception's first parameter. */
const char *us_windows_access_name(uint64_t kind);
const char *us_fast_fail_name(uint64_t kind);

/* ---- macOS and iOS ---- */

enum {
    EXC_BAD_ACCESS = 1,
    EXC_BAD_INSTRUCTION = 2,
    EXC_ARITHMETIC = 3,
    EXC_SOFTWARE = 5,
    EXC_BREAKPOINT = 6,
    EXC_CRASH = 10,
    EXC_I386_GPFLT = 13,
};

const char *us_mach_exception_name(uint32_t type);
const char *us_mach_code_name(uint32_t type, uint32_t code, bool is_arm);
const char *us_apple_signal_name(uint32_t number);

#endif
