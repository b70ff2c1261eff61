/* How far the folder has been sent, which a small file in it keeps across restarts. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_PROGRESS_H
#define UNSPOOL_CLI_AGENT_OTLP_PROGRESS_H

#include "commands/agent/folder.h"

struct otlp_progress {
    struct interval_file interval; /* The last that was begun. Its number is 0 if there is none. */
    uint32_t part, part_count;     /* Its next part. Equal once it is done. */
    uint64_t given_up;             /* Intervals that were not delivered whole, since the first. */
    uint64_t retry_at;             /* The Unix time that a Retry-After named, or 0. */
    char busy_url[256];            /* Who named it. */

    const struct folder *folder;
    int file;
    bool cannot_save;
};

/* If the file is missing, damaged or of other intervals, all of the folder is still to be sent. */
void load_otlp_progress(struct otlp_progress *progress, const struct folder *folder);

/* Warns if it cannot. */
void save_otlp_progress(struct otlp_progress *progress);

void close_otlp_progress(struct otlp_progress *progress);

/* Fills in the first six fields from the file's text. Returns false if it is damaged. */
bool parse_otlp_progress(struct otlp_progress *progress, const char *text);

/* The number of the last interval that needs no more sending. */
static inline uint64_t last_done(const struct otlp_progress *progress)
{
    return progress->interval.number - (progress->part < progress->part_count);
}

#endif
