/* Parsing one of the agent's intervals. */
#ifndef UNSPOOL_INTERVALS_INTERVAL_H
#define UNSPOOL_INTERVALS_INTERVAL_H

#include "base/error.h"
#include "export/interval_format.h"

/* Times are nanoseconds since 1970. */
struct interval_header {
    uint64_t earliest, latest; /* No sample, and no part of a span, lies outside them. */
    uint64_t body_size, stored_size;
    size_t size; /* Its own. */
    enum interval_packing packing;
    const char *unit;
    struct bytes event_name; /* In the bytes that it was read from. */
};

/* `name` is the file's, for messages. */
bool us_parse_interval_header(const char *name, struct bytes bytes, struct interval_header *header,
                              unspool_error *error);

struct interval {
    /*
     * Unlike in other models, a node stands for all the frames of an address, and names the first.
     * The strings lie in the body, and may hold any bytes.
     */
    struct model tables;
    struct bytes unpacked;
};

/* `stored` must outlive the interval. On failure, free it all the same. */
bool us_parse_interval(const char *name, const struct interval_header *header, struct bytes stored,
                       struct interval *interval, unspool_error *error);

void us_interval_free(struct interval *interval);

#endif
