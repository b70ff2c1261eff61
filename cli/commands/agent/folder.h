/* The agent's private folder: one file for each finished interval, within a size and an age. */
#ifndef UNSPOOL_CLI_AGENT_FOLDER_H
#define UNSPOOL_CLI_AGENT_FOLDER_H

#include <time.h>

#include "cli.h"

struct interval_file {
    uint64_t number; /* From 1. It only grows, whatever the clock does, and across restarts. */
    char name[48];
    uint64_t size; /* On the disk. */
    time_t written;
};

/* The files after a number, in order. The caller frees them. Sets errno. Thread-safe. */
bool list_intervals(int folder_descriptor, uint64_t after_number, struct interval_file **files,
                    size_t *count);

/* An interval that is not on the disk yet. */
struct finished_interval {
    struct finished_interval *next;
    time_t start;
    char *data;
    size_t size;
    uint64_t number; /* The folder gives it one. */
};

/* Accepts NULL. */
void free_finished_interval(struct finished_interval *interval);

/* To start one, zero it and set the first five fields. */
struct folder {
    const char *path;
    const struct shared_options *shared;
    uint64_t most_size;
    double most_age;       /* In seconds. */
    size_t most_held_size; /* Of the intervals that wait in memory while the disk takes none. */

    int descriptor;
    struct interval_file *files; /* The oldest first. */
    size_t file_count;
    uint64_t last_number;
    struct finished_interval *held; /* The oldest first. */
    int failure;                    /* The errno of the last write, or 0. */
    uint64_t lost_count;            /* Of intervals. */
};

/* Makes the folder if need be, and locks out other agents. Returns false after printing why. */
bool open_folder(struct folder *folder);

/* Takes over the next interval, which the next store_intervals() tries to write. */
void hold_interval(struct folder *folder, struct finished_interval *interval);

/* Writes what is held, and removes what is then too much or too old. Says if it added a file. */
bool store_intervals(struct folder *folder);

/* Gives up what is still held, and says so. Returns false if any interval has been lost. */
bool close_folder(struct folder *folder);

#endif
