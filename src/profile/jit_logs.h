/* Finding a recorded process's perf map and jitdumps, and replaying them into its address space. */
#ifndef UNSPOOL_PROFILE_JIT_LOGS_H
#define UNSPOOL_PROFILE_JIT_LOGS_H

#include "jit/jitdump.h"
#include "jit/paths.h"
#include "profile/binaries.h"
#include "profile/guests.h"
#include "profile/stored_names.h"

enum {
    MOST_HELD_LOGS = 64 /* Each has up to two descriptors. */
};

/* A perf map or a jitdump, or a stored copy of one. Its binary's locations point to its code. */
struct jit_log {
    struct jit_log *older; /* Links all the logs. */
    struct jit_log *next;  /* Links one process's jitdumps, or its stored logs. */
    struct jitdump dump;   /* A perf map uses only its `file`. */
    bool is_dump, is_timed;
    bool exists;          /* As of the last reading. */
    bool is_final;        /* Its writer has exited. */
    bool ends_waiting;    /* A wait for this log was in vain, so it is not awaited again. */
    uint64_t marker_time; /* When the jitdump was mapped; 0 if that was before the recording. */
    int32_t pid;
    uint64_t address; /* Of some memory that the process has. */
    struct binary *binary;
    struct text path;
    bool was_late;       /* Only in a perf map: one of its process's logs was behind a sample. */
    bool has_other_logs; /* Only in a perf map: a jitdump or the parent's logs give names too. */

    const struct stored_log *stored; /* If not NULL, this is read, and no file. */
    bool is_replaced; /* Not read: the log's other form, stored or on disk, is used. */

    int held_file, held_folder; /* Descriptors, or -1. See jit_log_files.h. */
    struct text path_in_held_folder;
    bool is_remote; /* It lies on FUSE or a network, so it is not held. */

    uint64_t last_read; /* A batch's number. A live source's logs are read again for each batch. */
    uint64_t read_at;   /* By CLOCK_MONOTONIC, if the source is being recorded by that clock. */
    struct jit_changes changes;
    size_t applied_count;
    size_t searched_count; /* How many changes have been searched for guests. */
    size_t counted_size;   /* Its part of `binaries.size`. */
};

/*
 * Some runtimes buffer their logs. An output that is written only at the end can hold a live
 * source's samples back until the log has caught up with them.
 */
enum awaited_logs {
    AWAIT_NO_LOGS,
    AWAIT_JITDUMPS, /* For an output with no names: only jitdumps say how to unwind. */
    AWAIT_ALL_LOGS,
};

/* An output that stores logs. `keep` returns false if memory ran out. */
struct log_keeper {
    bool (*keep)(void *context, const struct stored_log *log);
    void *context;
};

struct jit_logs {
    struct binaries *binaries;
    struct jit_log *newest;
    struct guests guests;
    struct log_keeper keeper;             /* If it is set, it gets each log before that is freed. */
    struct jit_log *held[MOST_HELD_LOGS]; /* Those that hold descriptors. */
    size_t held_count;
    size_t size;         /* Their part of `binaries.size`. */
    size_t copied_count; /* How many changes processes have copied from stored logs. */

    enum awaited_logs awaited;
    struct sample_source *awaiting_source; /* This source reads ahead during a wait. */
    const struct warner *late_warner;      /* If not NULL, this is told of late logs in any case. */
};

/* One process's logs. It is zeroed if the process has no generated code. */
struct process_jit {
    uint64_t code_address; /* In some mapping of code that no binary describes. */
    struct jit_log *perf_map, *dumps, *stored;
    size_t stored_count;
    enum jit_runtime runtime;
    bool inherits_names; /* Its parent's logs had named code before the fork. */
    bool needs_no_logs;  /* Its runtime is read directly, so they are not awaited. */
};

/* What a child of fork() starts with. */
static inline struct process_jit inherited_jit(const struct process_jit *parent)
{
    return (struct process_jit){parent->code_address, .runtime = parent->runtime,
                                .inherits_names = parent->inherits_names || parent->dumps ||
                                                  parent->stored ||
                                                  (parent->perf_map && parent->perf_map->exists)};
}

/* These return false if memory ran out. */
bool us_add_jitdump(struct jit_logs *logs, struct process_jit *jit, const struct mapping *marker,
                    uint64_t time);
bool us_replay_jit_logs(struct jit_logs *logs, struct process_jit *jit, int32_t pid, uint64_t time,
                        uint64_t pc, unspool_space *space);

/* After the last sample, and before the locations are dropped: reports the logs that came late. */
void us_warn_of_late_jit_logs(struct jit_logs *logs, const struct warner *warner);

/* Gives the keeper a log that will not be replayed again. Returns false if memory ran out. */
bool us_keep_jit_log(struct jit_logs *logs, struct jit_log *log);

/* After the last sample: gives the keeper every log. Returns false if memory ran out. */
bool us_keep_jit_logs(struct jit_logs *logs);

/* During an eviction: frees the logs whose binaries no process uses. False if memory ran out. */
bool us_free_unused_jit_logs(struct jit_logs *logs);

void us_jit_logs_free(struct jit_logs *logs);

#endif
