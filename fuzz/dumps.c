/* Cores and minidumps. */
#include <stdio.h>

#include <unspool/threads.h>

#include "fuzz.h"

static void use_thread(const unspool_thread *thread)
{
    use_string(thread->name);
    use_string(thread->crash);
    for (size_t i = 0; i < thread->frame_count; i++) {
        const unspool_thread_frame *frame = unspool_thread_frame_at(thread, i);
        use_string(frame->module_name);
        use_frames(frame->sources, frame->source_count);
    }
}

static void use_dump_info(const unspool_threads *threads)
{
    const unspool_dump_info *info = unspool_threads_dump_info(threads);
    use_string(info->system_version);
    use_string(info->crash_detail);
    const unspool_dump_module *module;
    for (size_t i = 0; (module = unspool_threads_module_at(threads, i)); i++) {
        use_string(module->path);
        use_string(module->version);
        use_string(module->code_id);
        use_string(module->debug_id);
    }
}

static bool fetch_symbols(void *file, const char *key, char *path, size_t capacity)
{
    use_string(key);
    return file && snprintf(path, capacity, "%s", (const char *)file) > 0;
}

/* A dump, and perhaps a symbol file, which is offered for each of its modules. */
void fuzz_dump(struct bytes input)
{
    struct cursor rest = cursor_over(input);
    struct bytes dump = next_part(&rest), symbols = cursor_rest(&rest);
    unspool_locator_options places = {
        .size = sizeof places,
        .symfs = "/dev/null",
        .build_id_cache = "/dev/null",
        .fetch_symbols = fetch_symbols,
        .fetch_context = symbols.size ? (void *)as_second_file(symbols) : NULL,
    };
    unspool_threads_options options = {.size = sizeof options,
                                       .locator = unspool_locator_new(&places, NULL),
                                       .warn = use_message,
                                       .jobs = 1,
                                       .flags = UNSPOOL_THREADS_SCAN};
    unspool_error error = {0};
    unspool_threads *threads = unspool_threads_from_dump(as_file(dump), &options, &error);
    for (size_t i = 0; threads && unspool_threads_at(threads, i); i++)
        use_thread(unspool_threads_at(threads, i));
    if (threads)
        use_dump_info(threads);
    use_message(NULL, error.message);
    unspool_threads_free(threads);
    unspool_locator_free(options.locator);
}
