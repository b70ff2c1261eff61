/*
 * The modules that the loader has now. It tells us of each change, so a walk need not ask it, and
 * wait for a lock that a crashed or suspended thread may hold.
 */
#ifndef UNSPOOL_SELF_WINDOWS_LOADER_H
#define UNSPOOL_SELF_WINDOWS_LOADER_H

#include <stdatomic.h>
#include <stdint.h>

/* Changes whenever a module goes, once us_loaded_module_at() no longer gives it. */
extern _Atomic uint64_t us_loader_salt;

/* From the first call until this library is unloaded. Takes the loader's lock. */
void us_watch_loader(void);

/* The base of the module here, if we will hear of its unloading; or else 0. Takes no lock. */
uintptr_t us_loaded_module_at(uint64_t address);

typedef void ntdll_fn(void);

/* A function that no import library is sure to have, or NULL. Takes the loader's lock. */
ntdll_fn *us_find_in_ntdll(const char *name);

#endif
