/* The events of a recording of elapsed time. They come first, and in this order. */
#ifndef UNSPOOL_SAMPLER_WALL_EVENTS_H
#define UNSPOOL_SAMPLER_WALL_EVENTS_H

enum wall_event {
    WALL_RUNNING, /* Only this one has counters. The sampler makes up the others' samples. */
    WALL_RUNNABLE,
    WALL_BLOCKED,
    WALL_WAKER,
    WALL_EVENTS,
};

#endif
