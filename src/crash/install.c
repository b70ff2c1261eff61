/* Making ready, outside the program's heap, all that a crash will need. */
#include <stdlib.h>
#include <unspool/text.h>

#include "base/spare_heap.h"
#include "base/system.h"
#include "crash/crash.h"
#include "self/self.h"

enum {
    DEFAULT_TIMEOUT_MILLISECONDS = 5000,
};

static _Atomic(const struct crash_settings *) newest_settings;

const struct crash_settings *us_crash_settings(void)
{
    return newest_settings;
}

#if defined(__ELF__)
/* NULL unless the program has a C++ library. */
char *demangle_itanium(const char *name, char *buffer, size_t *size,
                       int *status) __asm__("__cxa_demangle") __attribute__((weak));
#endif

static bool demangle_by_default(void *context, const char *name, char *out, size_t capacity)
{
#if defined(__ELF__)
    if (demangle_itanium && strncmp(name, "_Z", 2) == 0) {
        char *readable = demangle_itanium(name, NULL, NULL, &(int){0});
        bool fits = readable && strlen(readable) < capacity;
        if (fits)
            memcpy(out, readable, strlen(readable) + 1);
        free(readable);
        return fits;
    }
#endif
    return unspool_demangle_builtin(context, name, out, capacity);
}

static bool fill_settings(struct crash_settings *settings,
                          const unspool_crash_handler_options *options, unspool_error *error)
{
    *settings = (struct crash_settings){
        .descriptor = options->descriptor ? options->descriptor : STANDARD_ERROR,
        .flags = options->flags,
        .timeout_milliseconds = options->timeout_milliseconds
                                    ? MIN(options->timeout_milliseconds, INT32_MAX)
                                    : DEFAULT_TIMEOUT_MILLISECONDS,
        .naming.demangle = options->demangle ? options->demangle : demangle_by_default,
        .naming.demangle_context = options->demangle_context,
    };
    if (options->path && !(settings->path = us_absolute_path(options->path)))
        return us_fail_errno(error, options->path);
    unspool_locator_options places = {.size = sizeof places,
                                      .debug_dirs = options->debug_dirs,
                                      .debug_dir_count = options->debug_dir_count};
    settings->naming.locator = unspool_locator_new(&places, error);
    if (settings->naming.locator)
        settings->self = newest_settings ? newest_settings->self
                                         : us_self_open_private(&settings->naming, error);
    return settings->self != NULL;
}

static const struct crash_settings *new_settings(const unspool_crash_handler_options *options,
                                                 unspool_error *error)
{
    struct crash_settings *settings = malloc(sizeof *settings);
    if (!settings) {
        us_fail_memory(error);
    } else if (!fill_settings(settings, options, error)) {
        unspool_locator_free(settings->naming.locator);
        free((char *)settings->path);
        free(settings);
        return NULL;
    }
    return settings;
}

bool unspool_crash_handler_install(const unspool_crash_handler_options *given, unspool_error *error)
{
    unspool_crash_handler_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_CRASH_EARLIER_HANDLERS_FIRST, error))
        return false;
    if (options.descriptor < 0)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the crash handler's descriptor is negative");
    us_crash_stay_loaded();
    static atomic_flag is_installing = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_installing))
        us_crash_nap();
    us_spare_heap_begin();
    const struct crash_settings *settings = new_settings(&options, error);
    us_spare_heap_end();
    if (settings)
        newest_settings = settings;
    bool is_installed = settings && unspool_crash_handler_add_thread(error) &&
                        us_crash_set_handlers(settings, error);
    atomic_flag_clear(&is_installing);
    return is_installed;
}
