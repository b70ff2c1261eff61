/* A recording's events, and its samples one at a time, each with its named frames. */
#ifndef UNSPOOL_SAMPLES_H
#define UNSPOOL_SAMPLES_H

#include <unspool/recording.h>

/* One of the amounts that each sample of an event has. */
typedef struct unspool_weight_type {
    const char *name; /* Such as "cpu-clock" or "samples". */
    const char *unit; /* "nanoseconds", "bytes" or "count". Later releases may add others. */
} unspool_weight_type;

typedef enum unspool_thread_state {
    UNSPOOL_THREAD_RUNNING,
    UNSPOOL_THREAD_RUNNABLE, /* Waiting for a processor. */
    UNSPOOL_THREAD_BLOCKED,  /* Waiting for anything else. */
} unspool_thread_state;

/* Later releases may add to the end of the structs below. */

/* What was sampled. */
typedef struct unspool_event {
    const char *name;
    /* At least two. The first is the event's own measure, and the second counts its samples. */
    const unspool_weight_type *weight_types;
    size_t weight_count;
} unspool_event;

typedef struct unspool_sample {
    uint64_t time; /* Nanoseconds, by the recording's clock. 0 if it was not recorded. */
    const unspool_event *event;
    const uint64_t *weights; /* One for each of the event's weight types. */
    const char *thread_name; /* NULL if it is unknown. */
    size_t frame_count;      /* At least 1. */
    int32_t pid, tid, cpu;   /* Each is -1 if it was not recorded. */
    unspool_thread_state state;
    unspool_end end; /* UNSPOOL_END_NONE if it is unknown, as with frame pointers. */
} unspool_sample;

typedef struct unspool_sample_frame {
    uint64_t address;   /* Run-time. For callers, the return address itself. */
    const char *module; /* The binary's path as recorded; NULL if nothing is mapped there. */
    /* Innermost first. All but the last are inlined. There are none if nothing is known. */
    const unspool_source_frame *sources;
    uint32_t source_count;
    uint8_t kind;   /* An unspool_address_kind. */
    uint8_t method; /* An unspool_method. */
} unspool_sample_frame;

/* NULL past the last. An event lasts as long as its recording. Thread-safe. */
UNSPOOL_API const unspool_event *unspool_recording_event_at(const unspool_recording *recording,
                                                            size_t index);

/*
 * The next sample of any event, in time order. The sample and all that it points to last until the
 * next call. Returns NULL on failure, and also after the last sample, with the status UNSPOOL_OK.
 */
UNSPOOL_API const unspool_sample *unspool_recording_next_sample(unspool_recording *recording,
                                                                unspool_error *error);

/* The leaf is first, and kernel frames come before the user's. NULL past the last. Thread-safe. */
UNSPOOL_API const unspool_sample_frame *unspool_sample_frame_at(const unspool_sample *sample,
                                                                size_t index);

#endif
