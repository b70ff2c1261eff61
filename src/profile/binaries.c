#include "profile/binaries.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "jit/jit_file.h"
#include "locate/locator.h"
#include "object/module.h"
#include "procfs/maps.h"

enum {
    MOST_FILES_WARNED_OF = 10,
};

static bool begins_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool us_is_jitdump_marker(const struct mapping_change *mapping)
{
    return us_names_jitdump(mapping->path);
}

bool us_is_anonymous(const struct mapping_change *mapping)
{
    return us_names_anonymous_memory(mapping->path, mapping->build_id.size);
}

static enum binary_kind kind_of(const struct mapping_change *mapping)
{
    if (mapping->is_one_function)
        return BINARY_KERNEL_FUNCTION;
    if (mapping->is_kernel) {
        bool is_module = mapping->path[0] == '[' ? !begins_with(mapping->path, "[kernel.kallsyms]")
                                                 : strstr(mapping->path, ".ko") != NULL;
        return is_module ? BINARY_KERNEL_MODULE : BINARY_KERNEL;
    }
    return us_is_anonymous(mapping) || us_is_jitdump_marker(mapping) ? BINARY_ANONYMOUS
                                                                     : BINARY_FILE;
}

bool us_is_from_this_kernel(const struct perf_header *header)
{
    struct utsname system;
    struct bytes release = us_header_string(header, FEATURE_OS_RELEASE);
    return uname(&system) == 0 && bytes_equal(release, bytes_of_string(system.release));
}

static unspool_module *locate(const struct binaries *binaries, const struct mapping_change *mapping,
                              const char *path, struct bytes build_id, unspool_error *error)
{
    const unspool_recording_options *options = binaries->options;
    unspool_module_options module_options = {
        .size = sizeof module_options,
        .warn = options->warn,
        .warn_context = options->warn_context,
        .offset_in_archive = mapping->file_offset,
    };
    return unspool_locate_module(options->locator, path, build_id.data, build_id.size,
                                 &module_options, error);
}

static bool has_inode(const char *path, uint64_t inode)
{
    struct stat status;
    return inode && stat(path, &status) == 0 && status.st_ino == inode;
}

/* With no build id, only its inode shows that a file is the one that was mapped. */
static unspool_module *locate_in_process(const struct binaries *binaries,
                                         const struct mapping_change *mapping, const char *path,
                                         struct bytes build_id)
{
    struct text view = {0};
    unspool_module *module = NULL;
    for (unsigned i = 0; !module && i < VIEWS_OF_MAPPED_FILE; i++) {
        const char *file = path_of_mapped_file(&view, i, mapping->pid, mapping->start, mapping->end,
                                               bytes_of_string(path));
        if (build_id.size || has_inode(file, mapping->inode))
            module = locate(binaries, mapping, file, build_id, NULL);
    }
    us_text_free(&view);
    return module;
}

/* A file that was moved into place, as by a package upgrade, keeps its older time of writing. */
static bool is_newer(const char *path, uint64_t recorded_inode, time_t recorded_time)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    bool is_replaced = recorded_inode && status.st_ino != recorded_inode;
    return (is_replaced ? MAX(status.st_ctime, status.st_mtime) : status.st_mtime) > recorded_time;
}

/* With no build id to check, these are the only signs that a file is not the one recorded. */
static void check_trust(const struct binaries *binaries, struct binary *binary, uint64_t inode,
                        unspool_error *error)
{
    const struct perf_input *input = binaries->input;
    const struct object *file = binary->module->binary;
    bool names_kernel = input->header.features[FEATURE_OS_RELEASE].size;
    if (binary->path[0] == '[' && !file->mapped_file.size && names_kernel &&
        !us_is_from_this_kernel(&input->header)) {
        us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s: no copy of the recorded kernel's was found",
                binary->path);
        unspool_module_close(binary->module);
        binary->module = NULL;
    } else if (input->total_size && strcmp(file->path, binary->path) == 0 &&
               is_newer(file->path, inode, input->modified)) {
        us_fail(error, UNSPOOL_ERROR_WRONG_BUILD_ID,
                "%s: it is newer than the recording, which has no build id to check it by",
                binary->path);
    }
}

/* Returns false if memory ran out. */
static bool open_file(struct binaries *binaries, struct binary *binary,
                      const struct mapping_change *mapping, struct bytes build_id)
{
    static const char deleted[] = " (deleted)";
    size_t size = strlen(binary->path), ending = size - MIN(size, strlen(deleted));
    bool was_deleted = strcmp(binary->path + ending, deleted) == 0;
    const char *path = binary->file_path =
        us_arena_string(&binaries->arena, binary->path, was_deleted ? ending : size);
    if (!path)
        return false;

    unspool_error error = {0};
    if (!build_id.size && mapping->inode && path[0] == '/' && !has_inode(path, mapping->inode))
        binary->module = locate_in_process(binaries, mapping, path, build_id);
    bool is_lost =
        was_deleted && !build_id.size && !us_locator_kept(binaries->options->locator, path);
    if (!binary->module && is_lost)
        us_fail(&error, UNSPOOL_ERROR_NO_FILE, "%s: it has no build id to find it by",
                binary->path);
    else if (!binary->module && (path[0] != '[' || begins_with(path, "[vdso")))
        binary->module = locate(binaries, mapping, path, build_id, &error);
    if (!binary->module && build_id.size && path[0] == '/') {
        binary->module = locate_in_process(binaries, mapping, path, build_id);
        error.status = binary->module ? UNSPOOL_OK : error.status;
    }
    if (binary->module && !build_id.size)
        check_trust(binaries, binary, mapping->inode, &error);

    if (binary->module && fnmatch("jitted-*.so", us_path_base_name(path), 0) == 0)
        binary->module->binary->is_generated = true; /* perf inject wrote it. */

    binary->build_id =
        binary->module
            ? binary->module->binary->build_id
            : (struct bytes){us_arena_copy(&binaries->arena, build_id.data, build_id.size),
                             build_id.size};
    if (binary->build_id.size && !binary->build_id.data)
        return false;
    unspool_symbolizer_options options = {sizeof options, binaries->options->demangle,
                                          binaries->options->demangle_context, 1};
    if (binary->module)
        binary->symbolizer = unspool_symbolizer_new(binary->module, &options, &error);
    if (error.status)
        binary->trouble = us_arena_string(&binaries->arena, error.message, strlen(error.message));
    return error.status != UNSPOOL_ERROR_NO_MEMORY;
}

static struct binary *new_binary(struct binaries *binaries, enum binary_kind kind, const char *path)
{
    struct binary *binary = us_arena_alloc(&binaries->arena, sizeof *binary);
    char *name = us_arena_string(&binaries->arena, path, strlen(path));
    if (!binary || !name)
        return NULL;
    us_make_printable(name, strlen(name));
    *binary = (struct binary){kind, path, name, .lock = PTHREAD_MUTEX_INITIALIZER};
    return binary;
}

static bool is_apk(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && strcmp(ending, ".apk") == 0;
}

/* A binary's identity is its path, a NUL, and then its build id or where it lies. */
struct binary *us_binary_of_mapping(struct binaries *binaries, const struct mapping_change *mapping)
{
    enum binary_kind kind = kind_of(mapping);
    struct bytes build_id = mapping->build_id.size
                                ? mapping->build_id
                                : us_header_build_id(&binaries->input->header, mapping->path);
    struct text identity = {0};
    if (us_is_anonymous(mapping)) {
        us_text_format(&identity, "/tmp/perf-%" PRId32 ".map", mapping->pid);
    } else if (kind == BINARY_KERNEL) {
        text_add_string(&identity, "[kernel.kallsyms]");
    } else if (strcmp(mapping->path, "[vdso]") == 0 && mapping->start <= UINT32_MAX) {
        /* A 32-bit process has another vdso, which the recorder may take for the 64-bit one. */
        text_add_string(&identity, "[vdso32]");
        build_id = us_header_build_id(&binaries->input->header, "[vdso32]");
    } else {
        text_add_string(&identity, mapping->path);
    }
    text_add_char(&identity, '\0');
    if (is_apk(mapping->path))
        text_add(&identity, &mapping->file_offset, sizeof mapping->file_offset);
    if (kind == BINARY_FILE)
        text_add(&identity, build_id.data, build_id.size);
    else if (kind > BINARY_KERNEL)
        text_add(&identity, &mapping->start, sizeof mapping->start);

    struct dict_entry *entry =
        identity.failed ? NULL : us_dict_intern(&binaries->by_identity, text_bytes(&identity));
    us_text_free(&identity);
    if (!entry || entry->value.pointer)
        return entry ? entry->value.pointer : NULL;
    struct binary *binary = entry->value.pointer = new_binary(binaries, kind, entry->key);
    if (!binary)
        return NULL;
    binary->start = mapping->start;
    return kind != BINARY_FILE || open_file(binaries, binary, mapping, build_id) ? binary : NULL;
}

const struct binary *us_mistaken_binary(const struct binaries *binaries, const char *path)
{
    struct bytes identity = {(const uint8_t *)path, strlen(path) + 1};
    const struct dict_entry *entry = us_dict_find(&binaries->by_identity, identity);
    const struct binary *binary = entry ? entry->value.pointer : NULL;
    if (!binary || binary->kind != BINARY_FILE)
        return NULL;
    struct bytes recorded = us_header_build_id(&binaries->input->header, path);
    bool is_right =
        binary->module && us_build_id_matches(recorded, binary->module->binary->build_id);
    return is_right ? NULL : binary;
}

void us_binaries_warn(const struct binaries *binaries, const struct warner *warner)
{
    size_t count = 0;
    for (struct dict_entry *entry = binaries->by_identity.newest; entry; entry = entry->older) {
        const struct binary *binary = entry->value.pointer;
        if (binary && binary->trouble && binary->places.count && count++ < MOST_FILES_WARNED_OF)
            us_warn(warner, "%s%s%s", binary->kind == BINARY_ANONYMOUS ? binary->name : "",
                    binary->kind == BINARY_ANONYMOUS ? ": " : "", binary->trouble);
    }
    if (count > MOST_FILES_WARNED_OF)
        us_warn(warner, "and %zu more binaries like these", count - MOST_FILES_WARNED_OF);
}

void us_binaries_free(struct binaries *binaries)
{
    for (struct dict_entry *entry = binaries->by_identity.newest; entry; entry = entry->older) {
        struct binary *binary = entry->value.pointer;
        if (!binary)
            continue;
        unspool_symbolizer_free(binary->symbolizer);
        unspool_module_close(binary->module);
        us_map_free(&binary->places);
        pthread_mutex_destroy(&binary->lock);
    }
    us_dict_free(&binaries->by_identity);
    us_arena_free(&binaries->arena);
}
