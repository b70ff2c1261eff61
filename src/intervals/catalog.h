/* The intervals of a folder, or of one file or pipe, known by their headers alone. */
#ifndef UNSPOOL_INTERVALS_CATALOG_H
#define UNSPOOL_INTERVALS_CATALOG_H

#include "intervals/interval.h"

struct catalog_entry {
    struct interval_header header; /* Must be first: entries are sorted by its first field. */
    const unspool_event *event;
    const char *path;
    uint64_t offset; /* Of its body. A file may hold several intervals, one after another. */
};

/* To start one, zero it and set its warner. */
struct catalog {
    const struct warner *warner;
    const char *name;
    VEC(struct catalog_entry) entries; /* The earliest first. */

    struct text contents; /* Of the one file or pipe. Empty for a folder. */
    struct dict events;   /* By unit and name. Its arena holds the paths too. */
    size_t fault_count;
    unspool_error first_fault;
};

/* Whether the path is a folder, but not one of `perf record --threads`. */
bool us_is_folder_of_intervals(const char *path);

/* These fail if there is no interval. The second is for after `contents` has been filled. */
bool us_catalog_folder(struct catalog *catalog, const char *path, unspool_error *error);
bool us_catalog_contents(struct catalog *catalog, const char *name, unspool_error *error);

/* `buffer` must outlive the interval. On failure, free that all the same. */
bool us_load_interval(const struct catalog *catalog, const struct catalog_entry *entry,
                      struct text *buffer, struct interval *interval, unspool_error *error);

/*
 * Notes that an interval cannot be read, so that the others can go on. Returns false if the cause
 * is a lack of memory, which becomes `error`.
 */
bool us_catalog_fault(struct catalog *catalog, const unspool_error *fault, unspool_error *error);

/* Once some interval has been read: warns of those that could not be. */
void us_catalog_warn(const struct catalog *catalog);

void us_catalog_free(struct catalog *catalog);

#endif
