/* The file or the stream that a command writes. */
#ifndef UNSPOOL_CLI_DESTINATION_H
#define UNSPOOL_CLI_DESTINATION_H

#include "cli.h"

/* A file takes its name only once it is whole, so a failed run leaves an older one as it was. */
struct destination {
    const char *name;
    int descriptor;
    char *final_path, *temporary_path; /* NULL for a stream or a device. */
    bool keeps_older;                  /* As PATH.old. */
    int failure;                       /* An errno. */
};

/* Whether both name one regular file. */
bool is_same_file(const char *path, const char *other_path);

/* Returns false after printing why. */
bool open_destination(struct destination *destination, const char *path);
bool write_to_destination(void *context, const void *data, size_t size);
/* Keeps the file if `status` is 0. Returns that, or the exit status of its own failure. */
int finish_destination(struct destination *destination, int status);

/* Removes the unfinished file, and dies of the signal. For a signal handler. */
void abandon_destination(int signal_number);

#endif
