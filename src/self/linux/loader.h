/* Listing the loaded libraries, even in the child of a fork that left the loader's lock held. */
#ifndef UNSPOOL_SELF_LINUX_LOADER_H
#define UNSPOOL_SELF_LINUX_LOADER_H

#include <stddef.h>

struct dl_phdr_info;

typedef int library_fn(struct dl_phdr_info *info, size_t size, void *context);

/* As dl_iterate_phdr(). One thread at a time may call it. */
void us_each_library(library_fn *visit, void *context);

/* Call it in the child of each fork. Signal-safe. */
void us_loader_note_fork(void);

/* The same, for a child that will never have a second thread. */
void us_loader_note_lone_child(void);

#endif
