/* Weights and shares as people read them. None holds a space, so scripts can split on those. */
#ifndef UNSPOOL_CLI_TABLES_FIGURES_H
#define UNSPOOL_CLI_TABLES_FIGURES_H

#include <stdint.h>

struct figure {
    char text[32];
};

/* By its unit: "1.25s", "640KiB", or for anything else the whole number. */
struct figure format_weight(uint64_t weight, const char *unit);

/* Such as "12.34%". Only all is 100.00%, and only none is 0.00%. */
struct figure format_share(uint64_t part, uint64_t whole);

#endif
