/* Reading folded stacks, "root;...;leaf WEIGHT" on each line, into a model. */
#ifndef UNSPOOL_PROFILE_FOLDED_FILE_H
#define UNSPOOL_PROFILE_FOLDED_FILE_H

#include "base/error.h"
#include "profile/name_tree.h"

/* To start one, zero it and set its name. It must not move afterwards. */
struct folded_file {
    const char *name; /* For messages. */
    struct model model;
    /* The file does not say what one sample weighs, so it is inferred. 1 if weights are counts. */
    uint64_t period;
    bool is_period_guessed; /* The weights are too large to be counts, and have no common factor. */
    bool has_threads;       /* Its stacks began with their threads' names. */

    /* While it is read. */
    struct name_tree tree;
    struct map samples_by_node;
    struct text line;
    uint64_t line_number, total;
    bool seems_folded; /* A fault is then one of its line, not of the kind of file. */
};

/* Takes the file's next bytes. */
bool us_folded_file_add(struct folded_file *file, struct bytes bytes, unspool_error *error);
/* After the last bytes. */
bool us_folded_file_finish(struct folded_file *file, unspool_error *error);
void us_folded_file_free(struct folded_file *file);

#endif
