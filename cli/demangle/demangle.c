/* Chooses the demangler for a name, and gives it the stack that it may need. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "demanglers.h"

enum {
    LONGEST_NAME = 64 << 10, /* Of C++ or D. */
    /* A longer name is demangled on a thread whose stack is sized for it. */
    LONGEST_NAME_ON_OWN_STACK = 1024,
    STACK_PER_BYTE = 4096, /* The worst nesting takes 1 KB, and over 2 KB with a sanitizer. */
};

static bool demangle_cpp_or_d(const struct demangling *job)
{
    const char *name = job->name;
    if (name[1] == 'D')
        return demangle_d(job);
    /* GNU's goes first, so that names are spelled as addr2line and perf spell them. */
    if (demangle_cpp_with_gnu(job))
        return true;
#if UNSPOOL_WITH_LLVM_DEMANGLER
    /* Not after a lack of memory, which would change the spelling with no warning. */
    return name[1] == 'Z' && errno != ENOMEM && demangle_cpp_with_llvm(job);
#else
    return false;
#endif
}

struct thread_job {
    const struct demangling *job;
    bool is_done;
    int error;
};

static void *run_thread(void *context)
{
    struct thread_job *thread_job = context;
    errno = 0;
    thread_job->is_done = demangle_cpp_or_d(thread_job->job);
    thread_job->error = errno;
    return NULL;
}

static bool run_with_enough_stack(const struct demangling *job)
{
    if (job->size <= LONGEST_NAME_ON_OWN_STACK)
        return demangle_cpp_or_d(job);
    struct thread_job thread_job = {job, .error = ENOMEM};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, job->size * STACK_PER_BYTE) == 0 &&
        pthread_create(&thread, &attributes, run_thread, &thread_job) == 0)
        pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    errno = thread_job.error;
    return thread_job.is_done;
}

static bool demangle_bare_name(const struct demangling *job)
{
    /* Rust's legacy names are valid C++ too, ending in a 17-byte part that is "h" and a hash. */
    bool is_rust = job->name[1] == 'R';
    if ((is_rust || strstr(job->name, "17h")) && demangle_rust(job))
        return true;
    return !is_rust && job->size <= LONGEST_NAME && run_with_enough_stack(job);
}

static bool needs_outside_demangler(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R' || name[1] == 'D' ||
                              strncmp(name, "_GLOBAL_", strlen("_GLOBAL_")) == 0);
}

static bool demangle(const char *name, bool wants_parameters, char *out, size_t capacity)
{
    if (!needs_outside_demangler(name))
        return unspool_demangle_builtin(NULL, name, out, capacity);

    /* "@@GLIBCXX_3.4" and "@plt" are no part of the mangling. */
    size_t size = strcspn(name, "@"), suffix_size = strlen(name + size);
    if (suffix_size >= capacity)
        return false;
    struct demangling job = {name, size, wants_parameters, out, capacity - suffix_size};
    errno = 0;
    if (!suffix_size)
        return demangle_bare_name(&job);
    char *bare_name = strndup(name, size);
    job.name = bare_name;
    bool is_done = bare_name && demangle_bare_name(&job);
    if (is_done)
        memcpy(out + strlen(out), name + size, suffix_size + 1);
    free(bare_name);
    return is_done;
}

bool demangle_for_profile(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    return demangle(name, false, out, capacity);
}

bool demangle_in_full(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    return demangle(name, true, out, capacity);
}
