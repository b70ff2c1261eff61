/* The file or the stream that a command writes. */
#ifndef UNSPOOL_CLI_COMMON_DESTINATION_H
#define UNSPOOL_CLI_COMMON_DESTINATION_H

#include "cli.h"

/* A file takes its name only once it is whole, so a failed run leaves an older one as it was. */
struct destination {
    const char *name;
    int descriptor;                    /* -1 for a file that has not been begun. */
    char *final_path, *temporary_path; /* NULL for a stream or a device. */
    mode_t mode;
    bool keeps_older; /* A file that is already there becomes PATH.old. */
    int failure;      /* An errno. */
};

/* These four return false after printing why. Call finish_destination() in any case. */

/* Opens a stream or a device. Of a file, it only settles the path. */
bool find_destination(struct destination *destination, const char *path);
/* Creates a file under its temporary name. */
bool begin_destination(struct destination *destination);
/* Finds and begins it. A signal that ends the program then removes the temporary file. */
bool open_destination(struct destination *destination, const char *path);
/* In place of beginning: finds out now what would stop the output from being written later. */
bool check_destination(struct destination *destination);

/* An unspool_write_fn, whose context is the destination. */
bool write_to_destination(void *context, const void *data, size_t size);
/* An unspool_write_at_fn, only for a file that has been begun. */
bool write_to_destination_at(void *context, uint64_t offset, const void *data, size_t size);

/* Prints why a write has failed, unless the reader has left. Returns the exit status. */
int report_failed_write(const struct destination *destination);

/* Renames a whole file in the destination's folder to its final path. Sets errno on failure. */
bool move_to_destination(const struct destination *destination, const char *path);

/* Keeps the file if `status` is 0. Returns that, or the exit status of its own failure. */
int finish_destination(struct destination *destination, int status);

/* Makes the usual signals call `handler`, unless they are ignored. */
void catch_ending_signals(void (*handler)(int));

/* Removes the unfinished file, and dies of the signal. For a signal handler. */
void abandon_destination(int signal_number);

#endif
