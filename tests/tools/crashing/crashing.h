/* What the scenes share. */
#ifndef UNSPOOL_TESTS_CRASHING_H
#define UNSPOOL_TESTS_CRASHING_H

#include <pthread.h>
#include <semaphore.h>

#include <unspool/backtrace.h>

/* For the functions that tests expect in a stack. */
#if defined(__clang__)
#define SHARED_FRAME __attribute__((noinline))
#else
#define SHARED_FRAME __attribute__((noipa))
#endif
#define FRAME static SHARED_FRAME

enum {
    PAGE = 4096,
    SMALL_STACK = 256 << 10,
    REPEATS = 100,
};

struct scene {
    const char *name;
    void (*play)(void);
};

#define SCENE(function)                       \
    {                                         \
        .name = #function, .play = (function) \
    }

/* Each list ends with a scene that has no name. */
extern const struct scene kind_scenes[], overflow_scenes[], resource_scenes[], neighbour_scenes[],
    callback_scenes[], output_scenes[], earlier_handler_scenes[];

extern unspool_crash_handler_options options;
extern int *volatile nowhere;
extern sem_t is_ready;

/* Exits if the scene could not be set. */
void check(bool has_worked);
void say(const char *text);

/* The rest of the option that begins so, or NULL. */
const char *option(const char *start);

void install(void);
void fault(void);
void *from_plugin(const char *name);

/* Starts a thread with a small stack. */
pthread_t start(void *(*function)(void *));
void *do_nothing(void *unused);
void await_ready(void);

/* Says that this thread is ready, and waits for ever. */
_Noreturn void stay(void);

/* The scene in which four threads fault together. */
void at_once(void);

#endif
