/* Passing the library on to the programs that this one starts, whatever their environment. */
#ifndef UNSPOOL_SAMPLER_ALLOC_PRELOAD_CHILDREN_H
#define UNSPOOL_SAMPLER_ALLOC_PRELOAD_CHILDREN_H

/* Looks up the C library's own functions, which a child of vfork() could not do safely. */
void us_find_ways_to_exec(void);

#endif
