#include "locate/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

typedef struct debuginfod_client client;
typedef int progress_fn(client *, long done, long total);

struct debuginfod {
    client *(*begin)(void);
    void (*end)(client *);
    int (*find[2])(client *, const unsigned char *build_id, int id_size, char **path);
    void (*set_progress)(client *, progress_fn *);
    uint64_t seconds;
    atomic_bool is_stalled; /* A silent server costs one wait, not one for each file. */
};

struct fetch {
    double deadline;
    bool has_received, has_timed_out;
};

/* libdebuginfod gives its progress callback no context. */
static _Thread_local struct fetch *current_fetch;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int stop_if_late(client *session, long done, long total)
{
    (void)session;
    current_fetch->has_received |= done > 0 && total > 0;
    current_fetch->has_timed_out = now() > current_fetch->deadline;
    return current_fetch->has_timed_out;
}

static bool bind_function(void *library, const char *name, void *function_pointer)
{
    void *address = dlsym(library, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

struct debuginfod *us_debuginfod_load(uint64_t seconds, unspool_error *error)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "debuginfod needs servers in DEBUGINFOD_URLS");
        return NULL;
    }
    struct debuginfod *loaded = calloc(1, sizeof *loaded);
    if (!loaded) {
        us_fail_memory(error);
        return NULL;
    }
    loaded->seconds = seconds;
    /* It stays loaded: libcurl leaves state behind. */
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (library && bind_function(library, "debuginfod_begin", &loaded->begin) &&
        bind_function(library, "debuginfod_end", &loaded->end) &&
        bind_function(library, "debuginfod_find_debuginfo", &loaded->find[DEBUGINFOD_DEBUG_INFO]) &&
        bind_function(library, "debuginfod_find_executable",
                      &loaded->find[DEBUGINFOD_EXECUTABLE]) &&
        bind_function(library, "debuginfod_set_progressfn", &loaded->set_progress))
        return loaded;
    us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "debuginfod needs libdebuginfod: %s", dlerror());
    free(loaded);
    return NULL;
}

void us_debuginfod_free(struct debuginfod *debuginfod)
{
    free(debuginfod);
}

char *us_debuginfod_fetch(struct debuginfod *debuginfod, enum debuginfod_file kind,
                          struct bytes build_id, const char **failure)
{
    enum {
        LONGEST_BUILD_ID = 64
    };
    *failure = NULL;
    client *session = build_id.size <= LONGEST_BUILD_ID ? debuginfod->begin() : NULL;
    if (!session)
        return NULL;
    /* Even with a stalled server, the cache can answer. */
    struct fetch fetch = {.deadline =
                              debuginfod->is_stalled ? 0 : now() + (double)debuginfod->seconds};
    current_fetch = &fetch;
    debuginfod->set_progress(session, stop_if_late);
    char *path = NULL;
    int descriptor = debuginfod->find[kind](session, build_id.data, (int)build_id.size, &path);
    debuginfod->end(session);
    current_fetch = NULL;
    if (descriptor >= 0) {
        close(descriptor);
        return path;
    }
    if (fetch.has_timed_out && !fetch.has_received)
        debuginfod->is_stalled = true;
    if (fetch.has_timed_out)
        *failure = "it took too long";
    else if (descriptor != -ENOENT)
        *failure = strerror(-descriptor);
    return NULL;
}
