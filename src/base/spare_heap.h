/*
 * A heap of our own for the crash handler, as the program's may be corrupt or locked. One thread at
 * a time uses it, and all that this thread allocates through the library then comes from it.
 */
#ifndef UNSPOOL_BASE_SPARE_HEAP_H
#define UNSPOOL_BASE_SPARE_HEAP_H

#include <stdbool.h>
#include <stddef.h>

/* Signal-safe. A block of this heap may be freed or resized only between such calls. */
void us_spare_heap_begin(void);
void us_spare_heap_end(void);

/* By this thread. */
bool us_spare_heap_is_in_use(void);

/*
 * What allocation.h turns the library's calls into. While the spare heap is in use, they leave the
 * blocks of the ordinary one alone: those are not freed, and cannot be resized.
 */
void *us_malloc(size_t size);
void *us_calloc(size_t count, size_t size);
void *us_realloc(void *block, size_t size);
void us_free(void *block);
char *us_strdup(const char *text);

#endif
