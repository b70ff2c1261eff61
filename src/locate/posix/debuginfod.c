#include "locate/debuginfod.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/posix/clock.h"
#include "base/posix/libraries.h"
#include "base/text.h"

enum {
    LONGEST_BUILD_ID = 64,
    PAUSE_IN_TIMEOUTS = 10,
};

typedef struct debuginfod_client client;
typedef int progress_fn(client *, long done, long total);

struct debuginfod {
    client *(*begin)(void);
    void (*end)(client *);
    int (*find[2])(client *, const unsigned char *build_id, int id_size, char **path);
    void (*set_progress)(client *, progress_fn *);
    uint64_t seconds;
    /* Servers that are silent about two builds in a row get a pause, not a wait for each file. */
    _Atomic uint64_t unanswered_id; /* A hash, or 0. */
    _Atomic uint64_t paused_until;  /* In seconds. */
};

struct fetch {
    double deadline;
    bool has_received, has_timed_out;
};

/* libdebuginfod gives its progress callback no context. */
static _Thread_local struct fetch *current_fetch;

static double now(void)
{
    return (double)monotonic_time() / (double)SECOND;
}

static int stop_if_late(client *session, long done, long total)
{
    (void)session;
    current_fetch->has_received |= done > 0 && total > 0;
    current_fetch->has_timed_out = now() > current_fetch->deadline;
    return current_fetch->has_timed_out;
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

/* Where libdebuginfod keeps its cache, as debuginfod-client-config(7) has it. */
static void add_cache_folder(struct text *path)
{
    const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen) {
        text_add_string(path, chosen);
        return;
    }
    us_text_format(path, "%s/.debuginfod_client_cache", home ? home : "");
    if (access(us_text_string(path), F_OK) == 0)
        return;
    path->size = 0;
    if (caches && *caches)
        us_text_format(path, "%s/debuginfod_client", caches);
    else
        us_text_format(path, "%s/.cache/debuginfod_client", home ? home : "");
}

/*
 * libdebuginfod takes a fetch that we stopped for a file that the servers lack. It notes that as an
 * empty file, which would keep every program from asking again for ten minutes.
 */
static void forget_miss(enum debuginfod_file kind, struct bytes build_id)
{
    struct text path = {0};
    add_cache_folder(&path);
    text_add_char(&path, '/');
    us_text_add_hex_bytes(&path, build_id);
    text_add_string(&path, kind == DEBUGINFOD_EXECUTABLE ? "/executable" : "/debuginfo");
    struct stat status;
    if (lstat(us_text_string(&path), &status) == 0 && S_ISREG(status.st_mode) && !status.st_size)
        unlink(path.data);
    us_text_free(&path);
}

static void note_outcome(struct debuginfod *debuginfod, const struct fetch *fetch,
                         struct bytes build_id)
{
    uint64_t id = fetch->has_timed_out && !fetch->has_received ? us_hash_bytes(build_id) | 1 : 0;
    uint64_t previous = atomic_exchange(&debuginfod->unanswered_id, id);
    if (id && previous && previous != id)
        debuginfod->paused_until =
            (uint64_t)now() + PAUSE_IN_TIMEOUTS * MIN(debuginfod->seconds, UINT32_MAX);
}

char *us_debuginfod_fetch(struct debuginfod *debuginfod, enum debuginfod_file kind,
                          struct bytes build_id, const char **failure)
{
    *failure = NULL;
    if (build_id.size > LONGEST_BUILD_ID)
        return NULL;
    client *session = debuginfod->begin();
    if (!session) {
        *failure = us_out_of_memory;
        return NULL;
    }
    /* Even during a pause, the cache can answer. */
    bool is_paused = (uint64_t)now() < debuginfod->paused_until;
    struct fetch fetch = {.deadline = is_paused ? 0 : now() + (double)debuginfod->seconds};
    current_fetch = &fetch;
    debuginfod->set_progress(session, stop_if_late);
    char *path = NULL;
    int descriptor = debuginfod->find[kind](session, build_id.data, (int)build_id.size, &path);
    debuginfod->end(session);
    current_fetch = NULL;
    if (!is_paused)
        note_outcome(debuginfod, &fetch, build_id);
    if (descriptor >= 0) {
        close(descriptor);
        return path;
    }
    if (fetch.has_timed_out) {
        forget_miss(kind, build_id);
        *failure = is_paused ? "the servers have stopped answering" : "it took too long";
    } else if (descriptor != -ENOENT) {
        *failure = descriptor == -ENOMEM ? us_out_of_memory : strerror(-descriptor);
    }
    return NULL;
}
