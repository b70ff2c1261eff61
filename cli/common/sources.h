/* The text of source lines. Each file is read once. */
#ifndef UNSPOOL_CLI_COMMON_SOURCES_H
#define UNSPOOL_CLI_COMMON_SOURCES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sources {
    const char *symfs;
    bool keeps_indentation; /* Tabs then stay too. */
    void *tree;             /* For tsearch(). */
    size_t total_size, missing_count;
    const char *first_missing;
    int first_cause; /* An errno. */
};

/* NULL if there is no such line. Both `path` and the result last until the free. */
const char *source_line(struct sources *sources, const char *path, uint32_t number);
void free_sources(struct sources *sources);

#endif
