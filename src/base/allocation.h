/*
 * The build includes this first in each of the library's sources, so that their allocations can go
 * to the spare heap. Only the linker's names change: the sources call malloc() as usual.
 */
#ifndef UNSPOOL_BASE_ALLOCATION_H
#define UNSPOOL_BASE_ALLOCATION_H

#if !defined(CALLS_REAL_ALLOCATOR)
#pragma redefine_extname malloc us_malloc
#pragma redefine_extname calloc us_calloc
#pragma redefine_extname realloc us_realloc
#pragma redefine_extname free us_free
#pragma redefine_extname strdup us_strdup
#if defined(_WIN32)
/* MinGW-w64 allocates a mutex when it is first locked. */
#pragma redefine_extname pthread_mutex_lock us_mutex_lock
#pragma redefine_extname pthread_mutex_unlock us_mutex_unlock
#endif
#endif

#endif
