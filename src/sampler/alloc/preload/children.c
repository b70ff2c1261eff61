/* The hooks of exec may run after vfork() or in a signal handler, so they use only the stack. */
#include "sampler/alloc/preload/children.h"

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sampler/alloc/preload/originals.h"

enum way {
    WAY_EXECVE,
    WAY_EXECVPE,
    WAY_FEXECVE,
    WAY_SPAWN,
    WAY_SPAWNP,
    WAY_SYSTEM,
    WAY_POPEN,
    WAY_COUNT,
    WAY_EXECVEAT, /* Older C libraries lack it, so it is made as a system call. */
};

enum {
    LONGEST_ARGUMENT = 128 << 10, /* The kernel's limit. */
};

struct launch {
    enum way way;
    const char *path;
    char *const *arguments, *const *environment;
    int descriptor, flags; /* As execveat() takes them. */
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static any_fn *originals[WAY_COUNT];

void us_find_ways_to_exec(void)
{
    static const char *const names[WAY_COUNT] = {
        "execve", "execvpe", "fexecve", "posix_spawn", "posix_spawnp", "system", "popen"};
    for (size_t way = 0; way < WAY_COUNT; way++)
        originals[way] = us_next_function(names[way]);
}

/* The last one counts, as it does for the loader. */
static const char *value_in(char *const *environment, const char *name)
{
    const char *value = NULL;
    for (; environment && *environment; environment++) {
        const char *next = us_value_of(*environment, name);
        value = next ? next : value;
    }
    return value;
}

/* ---- Looking at the program ---- */

static int open_program(int folder, const char *path)
{
    if (syscall(SYS_faccessat, folder, path, X_OK) != 0)
        return -1;
    long file = syscall(SYS_openat, folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return (int)(file >= 0 ? file : syscall(SYS_openat, folder, path, O_PATH | O_CLOEXEC));
}

static int open_on_path(const char *name)
{
    const char *folders = value_in(environ, "PATH");
    folders = folders ? folders : "/bin:/usr/bin";
    if (strlen(folders) + strlen(name) > LONGEST_ARGUMENT / 8)
        return -1;
    char *path = alloca(strlen(folders) + strlen(name) + sizeof "/");
    int file;
    do {
        size_t size = strcspn(folders, ":");
        stpcpy(stpcpy(mempcpy(path, folders, size), size ? "/" : ""), name);
        file = open_program(AT_FDCWD, path);
        folders += size;
    } while (file < 0 && *folders++);
    return file;
}

static NOINLINE bool is_foreign(int file)
{
    uint8_t start[PROGRAM_START_SIZE];
    long size = syscall(SYS_pread64, file, start, sizeof start, 0L, 0L, 0L);
    struct bytes read = {start, (size_t)MAX(size, 0)};
    return is_for_other_processor(read) || is_for_other_c_library(read);
}

/* Tells the recorder of the program, which may be negative. Returns whether to preload. */
static bool announce(int program)
{
    bool is_readable = syscall(SYS_faccessat, AT_FDCWD, us_settings.library, R_OK) == 0;
    if (program >= 0 && !us_notify(is_readable ? NOTICE_PROGRAM : NOTICE_UNPRELOADED, program)) {
        us_report_trouble(TROUBLE_UNREACHABLE);
        return false;
    }
    return is_readable && !is_foreign(program);
}

/* A recorder among the children has set the variable for its own command. */
static bool may_pass_on(char *const *environment)
{
    us_start();
    const char *settings = value_in(environment, SETTINGS_VARIABLE);
    return us_process && (!settings || strcmp(settings, us_value_of(us_settings.variable,
                                                                    SETTINGS_VARIABLE)) == 0);
}

static bool wants_library(const struct launch *launch)
{
    if (!may_pass_on(launch->environment) || !launch->path)
        return false;
    int saved_errno = errno;
    bool searches =
        (launch->way == WAY_EXECVPE || launch->way == WAY_SPAWNP) && !strchr(launch->path, '/');
    int opened = !*launch->path ? -1
                 : searches     ? open_on_path(launch->path)
                                : open_program(launch->descriptor, launch->path);
    bool is_wanted = announce(*launch->path ? opened : launch->descriptor);
    if (opened >= 0)
        syscall(SYS_close, opened);
    errno = saved_errno;
    return is_wanted;
}

/* ---- exec and posix_spawn ---- */

static int call_original(const struct launch *launch, char *const *environment)
{
    if (launch->way == WAY_EXECVEAT)
        return (int)syscall(SYS_execveat, launch->descriptor, launch->path, launch->arguments,
                            environment, launch->flags);
    any_fn *original = originals[launch->way];
    if (launch->way == WAY_EXECVE || launch->way == WAY_EXECVPE)
        return ((__typeof__(&execve))original)(launch->path, launch->arguments, environment);
    if (launch->way == WAY_FEXECVE)
        return ((__typeof__(&fexecve))original)(launch->descriptor, launch->arguments, environment);
    return ((__typeof__(&posix_spawn))original)(launch->pid, launch->path, launch->actions,
                                                launch->attributes, launch->arguments, environment);
}

static size_t size_of_preload(const char *own)
{
    return sizeof PRELOAD_VARIABLE "=:" + strlen(us_settings.library) + (own ? strlen(own) : 0);
}

/* Ours goes first, or an allocator among the program's own would hide it. */
static char *write_preload(char *variable, const char *own)
{
    char *end = stpcpy(stpcpy(variable, PRELOAD_VARIABLE "="), us_settings.library);
    if (own)
        stpcpy(stpcpy(end, ":"), own);
    return variable;
}

static int run(struct launch launch)
{
    if (!wants_library(&launch))
        return call_original(&launch, launch.environment);
    size_t count = 0, kept = 0;
    while (launch.environment && launch.environment[count])
        count++;
    const char *own = value_in(launch.environment, PRELOAD_VARIABLE);
    char *preload = write_preload(alloca(size_of_preload(own)), own);
    char **environment = alloca((count + 3) * sizeof *environment);
    for (size_t i = 0; i < count; i++) {
        char *entry = launch.environment[i];
        if (!us_value_of(entry, SETTINGS_VARIABLE))
            environment[kept++] = us_value_of(entry, PRELOAD_VARIABLE) ? preload : entry;
    }
    if (!own)
        environment[kept++] = preload;
    environment[kept++] = us_settings.variable;
    environment[kept] = NULL;
    return call_original(&launch, environment);
}

static int execute(enum way way, const char *path, char *const *arguments, char *const *environment)
{
    return run((struct launch){way, path, arguments, environment, .descriptor = AT_FDCWD});
}

/* The C library's functions call each other directly, so each needs a hook. */

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return execute(WAY_EXECVE, path, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return execute(WAY_EXECVE, path, arguments, environ);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return execute(WAY_EXECVPE, name, arguments, environment);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return execute(WAY_EXECVPE, name, arguments, environ);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    return run((struct launch){WAY_FEXECVE, "", arguments, environment, .descriptor = descriptor});
}

EXPORTED int hook_execveat(int folder, const char *path, char *const arguments[],
                           char *const environment[], int flags) __asm__("execveat");
EXPORTED int hook_execveat(int folder, const char *path, char *const arguments[],
                           char *const environment[], int flags)
{
    return run((struct launch){WAY_EXECVEAT, path, arguments, environment, folder, .flags = flags});
}

static int execute_list(enum way way, const char *path, const char *first, va_list rest,
                        bool has_environment)
{
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (const char *next = first; next; next = va_arg(counted, const char *))
        count++;
    va_end(counted);
    const char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, const char *);
    return execute(way, path, (char *const *)arguments,
                   has_environment ? va_arg(rest, char *const *) : environ);
}

#define LIST_HOOK(name, way, has_environment)                               \
    EXPORTED int name(const char *path, const char *first, ...)             \
    {                                                                       \
        va_list rest;                                                       \
        va_start(rest, first);                                              \
        int result = execute_list(way, path, first, rest, has_environment); \
        va_end(rest);                                                       \
        return result;                                                      \
    }

LIST_HOOK(execl, WAY_EXECVE, false)
LIST_HOOK(execle, WAY_EXECVE, true)
LIST_HOOK(execlp, WAY_EXECVPE, false)

#define SPAWN_HOOK(name, way)                                                                    \
    EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,   \
                      const posix_spawnattr_t *attributes, char *const arguments[],              \
                      char *const environment[])                                                 \
    {                                                                                            \
        return run((struct launch){way, path, arguments, environment, AT_FDCWD, 0, pid, actions, \
                                   attributes});                                                 \
    }

SPAWN_HOOK(posix_spawn, WAY_SPAWN)
SPAWN_HOOK(posix_spawnp, WAY_SPAWNP)

/* ---- system() and popen(), which take no environment ---- */

static char *add_quoted(char *end, const char *word)
{
    end = stpcpy(end, " '");
    for (; *word; word++)
        end = *word == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, word, 1);
    return stpcpy(end, "'");
}

/* A command that sets our variables and runs the given one in a new shell. NULL if none is due. */
static char *wrap_command(const char *command)
{
    struct launch shell = {WAY_EXECVE, "/bin/sh", NULL, environ, .descriptor = AT_FDCWD};
    if (!wants_library(&shell) || !command)
        return NULL;
    const char *own = value_in(environ, PRELOAD_VARIABLE);
    const size_t widest_character = strlen("'\\''"), own_words = 64;
    size_t size = size_of_preload(own) + strlen(us_settings.variable) + strlen(command) + own_words;
    char *wrapped = size < LONGEST_ARGUMENT ? us_original_malloc(size * widest_character) : NULL;
    if (!wrapped)
        return NULL;
    char *end = stpcpy(wrapped, "export");
    end = add_quoted(end, write_preload(alloca(size_of_preload(own)), own));
    end = stpcpy(add_quoted(end, us_settings.variable), "; exec /bin/sh -c");
    if (stpcpy(add_quoted(end, command), " sh") - wrapped < LONGEST_ARGUMENT)
        return wrapped;
    us_original_free(wrapped);
    return NULL;
}

static void free_command(char *wrapped)
{
    int saved_errno = errno;
    us_original_free(wrapped);
    errno = saved_errno;
}

EXPORTED int system(const char *command)
{
    char *wrapped = wrap_command(command);
    int status = ((__typeof__(&system))originals[WAY_SYSTEM])(wrapped ? wrapped : command);
    free_command(wrapped);
    return status;
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    char *wrapped = wrap_command(command);
    FILE *stream = ((__typeof__(&popen))originals[WAY_POPEN])(wrapped ? wrapped : command, mode);
    free_command(wrapped);
    return stream;
}
