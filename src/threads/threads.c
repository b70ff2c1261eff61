/* The public face of this folder. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <unspool/locate.h>

#include "base/file.h"
#include "base/file_watch.h"
#include "threads/shared_modules.h"
#include "threads/target.h"

enum {
    DEFAULT_MAX_FRAMES = 1 << 20,
    LARGEST_PIPED_DUMP = 1 << 30,
    COPY_BUDGET = 1 << 30,
};

struct unspool_dump_reader {
    unspool_threads_options options;
    unspool_locator *own_locator;
    struct shared_modules shared;
    size_t result_count; /* Those that have not been freed. */
};

struct unspool_threads {
    struct target target;
    unspool_dump_reader *reader; /* May be NULL. */
    unspool_locator *own_locator;
    struct bytes mapped_dump;
    struct text piped_dump;
};

static bool read_options(unspool_threads_options *options, const unspool_threads_options *given,
                         unspool_error *error)
{
    return us_read_options(options, sizeof *options, given, error) &&
           us_check_flags(options->flags, UNSPOOL_THREADS_SCAN, error);
}

static unspool_threads *begin(const unspool_threads_options *given, unspool_error *error)
{
    unspool_threads_options options;
    if (!read_options(&options, given, error))
        return NULL;
    unspool_threads *threads = calloc(1, sizeof *threads);
    if (threads) {
        if (!options.locator)
            options.locator = threads->own_locator = unspool_locator_new(NULL, NULL);
        options.max_frames = options.max_frames ? options.max_frames : DEFAULT_MAX_FRAMES;
        threads->target = (struct target){
            .options = options,
            .warner = {options.warn, options.warn_context},
            .system = SYSTEM_LINUX, /* Unless a minidump says otherwise. */
            .copy_budget = COPY_BUDGET,
            .space = unspool_space_new(NULL),
        };
        if (options.locator && threads->target.space)
            return threads;
    }
    unspool_threads_free(threads);
    us_fail_memory(error);
    return NULL;
}

static unspool_threads *finish(unspool_threads *threads, bool is_walked, unspool_error *error)
{
    if (is_walked)
        us_name_frames(&threads->target);
    if (is_walked && threads->target.dump.system)
        us_list_modules(&threads->target);
    if (threads->target.is_out_of_memory)
        us_fail_memory(error);
    else if (is_walked)
        return threads;
    unspool_threads_free(threads);
    return NULL;
}

unspool_threads *unspool_threads_from_process(int32_t pid, const unspool_threads_options *options,
                                              unspool_error *error)
{
    unspool_threads *threads = begin(options, error);
    if (!threads)
        return NULL;
    bool is_walked = false;
    if (pid <= 0)
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "there is no process %" PRId32, pid);
    else
#ifdef __linux__
        is_walked = us_walk_process(&threads->target, pid, error);
#else
        us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "another process can be read only on Linux");
#endif
    return finish(threads, is_walked, error);
}

static bool is_dump(struct bytes front)
{
    return us_is_core(front) || us_is_minidump(front);
}

static const char *folder_of_dump(struct target *target, const char *path)
{
    size_t size = (size_t)(us_path_base_name(path) - path); /* With its last separator. */
    if (!size || strcmp(path, "/dev/stdin") == 0)
        return ".";
    return size == 1 ? "/" : us_keep_bytes(target, (struct bytes){(const uint8_t *)path, size - 1});
}

static bool open_dump(unspool_threads *threads, const char *path, struct bytes *file,
                      struct file_watch *watch, unspool_error *error)
{
    struct target *target = &threads->target;
    target->name = us_keep_bytes(target, bytes_of_string(path));
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)) {
        target->dump_folder = ".";
        bool is_read =
            us_file_read_while(path, LARGEST_PIPED_DUMP, is_dump, &threads->piped_dump, error);
        if (threads->piped_dump.failed)
            us_fail(error, UNSPOOL_ERROR_NO_MEMORY,
                    "%s: out of memory for a dump from a pipe; save it to a file first", path);
        *file = text_bytes(&threads->piped_dump);
        return is_read;
    }
    target->dump_folder = folder_of_dump(target, path);
    if (!us_file_map(path, file, error))
        return false;
    threads->mapped_dump = *file;
    return us_file_watch(watch, path, *file) || us_fail_memory(error);
}

static bool read_dump(struct target *target, struct bytes file, unspool_error *error)
{
    if (us_is_core(file))
        return us_read_core(target, file, error);
    if (us_is_minidump(file))
        return us_read_minidump(target, file, error);
    return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", target->name,
                   us_is_compressed(file) ? "it is compressed; unpack it first"
                                          : "neither an ELF core nor a minidump");
}

static bool is_program_usable(const struct target *target, unspool_error *error)
{
    const char *path = target->options.program;
    struct object *program = path ? us_object_open(path, NULL, (struct warner){0}, error) : NULL;
    us_object_close(program);
    return program || !path;
}

/* The file that the user named must not be passed over in silence. */
static void seek_named_program(struct target *target)
{
    const char *path = target->options.program;
    struct image *image = target->program;
    if (path && !image)
        us_warn(&target->warner, "%s is not used: %s does not say which binary is its program",
                path, target->name);
    if (!path || !image)
        return;
    us_seek_image(target, image);
    const unspool_module *found = naming_module(image);
    if (!found || strcmp(found->binary->path, path) != 0)
        us_warn(&target->warner, "%s is not used: it is not the build of %s that ran", path,
                image->path);
}

static unspool_threads *walk_dump(unspool_threads *threads, const char *path, unspool_error *error)
{
    struct target *target = &threads->target;
    struct bytes file;
    struct file_watch watch = {0};
    bool is_read = open_dump(threads, path, &file, &watch, error) &&
                   read_dump(target, file, error) && is_program_usable(target, error) &&
                   (target->threads.count ||
                    us_fail(error, UNSPOOL_ERROR_FORMAT,
                            "%s: it is cut short or damaged: no thread is left", target->name));
    if (is_read) {
        seek_named_program(target);
        target->dump.arch = target->arch;
        us_walk_threads(target);
    }
    is_read = us_file_is_intact(&watch, error) && is_read;
    us_file_watch_free(&watch);
    return finish(threads, is_read, error);
}

unspool_threads *unspool_threads_from_dump(const char *path, const unspool_threads_options *options,
                                           unspool_error *error)
{
    unspool_threads *threads = begin(options, error);
    return threads ? walk_dump(threads, path, error) : NULL;
}

unspool_dump_reader *unspool_dump_reader_new(const unspool_threads_options *given,
                                             unspool_error *error)
{
    unspool_threads_options options;
    if (!read_options(&options, given, error))
        return NULL;
    unspool_dump_reader *reader = calloc(1, sizeof *reader);
    if (reader && !options.locator)
        options.locator = reader->own_locator = unspool_locator_new(NULL, NULL);
    if (!reader || !options.locator) {
        free(reader);
        us_fail_memory(error);
        return NULL;
    }
    reader->options = options;
    reader->options.size = sizeof options;
    return reader;
}

unspool_threads *unspool_dump_reader_read(unspool_dump_reader *reader, const char *path,
                                          unspool_error *error)
{
    unspool_threads *threads = begin(&reader->options, error);
    if (!threads)
        return NULL;
    threads->reader = reader;
    threads->target.shared = &reader->shared;
    reader->result_count++;
    return walk_dump(threads, path, error);
}

void unspool_dump_reader_free(unspool_dump_reader *reader)
{
    if (!reader)
        return;
    us_free_shared_modules(&reader->shared);
    unspool_locator_free(reader->own_locator);
    free(reader);
}

void unspool_threads_free(unspool_threads *threads)
{
    if (!threads)
        return;
    us_free_target(&threads->target);
    if (threads->reader && !--threads->reader->result_count)
        us_trim_shared_modules(&threads->reader->shared);
    unspool_locator_free(threads->own_locator);
    us_file_unmap(threads->mapped_dump);
    us_text_free(&threads->piped_dump);
    free(threads);
}

const unspool_thread *unspool_threads_at(const unspool_threads *threads, size_t index)
{
    const struct target *target = &threads->target;
    return index < target->threads.count ? &target->threads.items[index].shown : NULL;
}

const unspool_thread *unspool_threads_goroutine_at(const unspool_threads *threads, size_t index)
{
    const struct target *target = &threads->target;
    return index < target->goroutines.count ? &target->goroutines.items[index].shown : NULL;
}

const unspool_thread_frame *unspool_thread_frame_at(const unspool_thread *thread, size_t index)
{
    return index < thread->frame_count ? &((const struct thread *)thread)->frames.items[index]
                                       : NULL;
}

const unspool_dump_info *unspool_threads_dump_info(const unspool_threads *threads)
{
    return threads->target.dump.system ? &threads->target.dump : NULL;
}

const unspool_dump_module *unspool_threads_module_at(const unspool_threads *threads, size_t index)
{
    const struct target *target = &threads->target;
    return index < target->modules.count ? &target->modules.items[index] : NULL;
}
