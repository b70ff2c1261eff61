/*
 * usage: crashing SCENE [OPTION...]
 * Installs the crash handler, unless an option says not to, and crashes as the scene says.
 */
#include "crashing.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENT_MILLISECONDS = 200 * 1000,
    BROKEN = 99, /* The scene could not be set, or the process has survived it. */
};

static char **options_given;
unspool_crash_handler_options options = {.size = sizeof options};
int *volatile nowhere = (int *)16; /* NOLINT(performance-no-int-to-ptr) */
sem_t is_ready;

void check(bool has_worked)
{
    if (!has_worked)
        _exit(BROKEN);
}

void say(const char *text)
{
    check(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

const char *option(const char *start)
{
    for (char **given = options_given; *given; given++) {
        if (strncmp(*given, start, strlen(start)) == 0)
            return *given + strlen(start);
    }
    return NULL;
}

void install(void)
{
    const char *limit = option("limit="), *flags = option("flags="), *folder = option("debug=");
    options.timeout_milliseconds = limit ? strtoul(limit, NULL, 10) : PATIENT_MILLISECONDS;
    options.flags = flags ? (uint32_t)strtoul(flags, NULL, 10) : 0;
    options.path = option("path=");
    options.descriptor = option("stdout") ? STDOUT_FILENO : 0;
    options.debug_dirs = &folder;
    options.debug_dir_count = folder != NULL;
    check(option("bare") || unspool_crash_handler_install(&options, NULL));
    options.debug_dirs = NULL;
}

static inline __attribute__((always_inline)) void store(void)
{
    *(volatile int *)nowhere = 1;
}

SHARED_FRAME void fault(void)
{
    store(); /* Inlined. */
}

pthread_t start(void *(*function)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread = 0;
    check(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0 &&
          pthread_create(&thread, &attributes, function, NULL) == 0);
    return thread;
}

void await_ready(void)
{
    while (sem_wait(&is_ready) != 0)
        continue;
}

_Noreturn void stay(void)
{
    sem_post(&is_ready);
    for (;;)
        pause();
}

void *do_nothing(void *unused)
{
    return unused;
}

void *from_plugin(const char *name)
{
    void *plugin = dlopen(option("plugin="), RTLD_NOW);
    check(plugin != NULL);
    return dlsym(plugin, name);
}

int main(int argc, char **argv)
{
    static const struct scene *const lists[] = {
        kind_scenes,     overflow_scenes, resource_scenes,       neighbour_scenes,
        callback_scenes, output_scenes,   earlier_handler_scenes};
    check(argc > 1 && sem_init(&is_ready, 0, 0) == 0 && mallopt(M_ARENA_MAX, 1));
    options_given = argv + 2;
    for (size_t list = 0; list < sizeof lists / sizeof *lists; list++) {
        const struct scene *scenes = lists[list];
        for (size_t i = 0; scenes[i].name; i++) {
            if (strcmp(scenes[i].name, argv[1]) == 0)
                scenes[i].play();
        }
    }
    return BROKEN;
}
