/*
 * The file that holds a recording while it is made. It always has a name, so that it outlives the
 * recorder, and it moves to another folder if its own fills up or is removed.
 */
#ifndef UNSPOOL_CLI_RECORD_DRAFT_H
#define UNSPOOL_CLI_RECORD_DRAFT_H

#include <limits.h>

#include "common/destination.h"

enum {
    LONGEST_STEM = NAME_MAX - sizeof ".unfinished-1000.data",
};

struct draft {
    const char *output_name;
    const struct shared_options *shared;
    char stem[LONGEST_STEM + 1]; /* Its name, before ".unfinished.data". */
    char *path;
    int descriptor;
    bool is_beside_output; /* It is in the output's folder, or at its very path. */
    bool is_stranded;      /* It was deleted, and no other folder could take it. */
    int failure;           /* The errno of a write that failed everywhere. */
};

/*
 * Creates it, and checks that it has room. If it `is_the_output` and there is no older one, it has
 * the output's own path from the start. Returns false after printing why.
 */
bool open_draft(struct draft *draft, const struct destination *output, bool is_the_output,
                const struct shared_options *shared);

/* An unspool_write_at_fn. */
bool write_to_draft(void *context, uint64_t offset, const void *data, size_t size);

/* Makes the draft itself the output, by renaming or copying it. Returns the exit status. */
int deliver_draft(struct draft *draft, struct destination *output);

/* After a failure: gives the path of what was recorded, or NULL if there is nothing to keep. */
const char *rescue_draft(struct draft *draft);

/* Unless it `is_kept` or has become the output, this removes it. */
void close_draft(struct draft *draft, bool is_kept);

/* Says where the draft is, and dies of the signal. For a signal handler. */
void abandon_draft(int signal_number);

#endif
