#include "jit/jit_file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/words.h"
#include "demangle/schemes.h"

#define LARGEST_JIT_FILE (SIZE_MAX / 4 < UINT32_MAX ? SIZE_MAX / 4 : UINT32_MAX + (size_t)1)

enum {
    COST_OF_ENTRY = 256, /* Its change, its code and its region, without its name. */
    LONGEST_USUAL_ENTRY = 64 << 10,
};

bool us_names_jitdump(const char *path)
{
    const char *name = us_path_base_name(path), *ending = strrchr(name, '.');
    return strncmp(name, "jit-", 4) == 0 && name[4] >= '0' && name[4] <= '9' && ending &&
           strcmp(ending, ".dump") == 0;
}

#define NO_NAMES "there is no such perf map and no jitdump, so generated code has no names"

const char *us_why_no_jit_names(enum jit_runtime runtime)
{
    static const char *const messages[] = {
        [JIT_UNKNOWN] = NO_NAMES,
        [JIT_NODE] = NO_NAMES "; restart this node process with "
                              "NODE_OPTIONS='--perf-basic-prof --interpreted-frames-native-stack'",
        [JIT_DOTNET] = NO_NAMES "; restart this .NET process with "
                                "DOTNET_PerfMapEnabled=1 DOTNET_PerfMapStubGranularity=2",
    };
    return messages[runtime];
}

enum jit_runtime us_jit_runtime_in(const char *path)
{
    const char *name = us_path_base_name(path);
    if (strcmp(name, "node") == 0 || string_begins_with(name, "libnode.so"))
        return JIT_NODE;
    return strcmp(name, "libcoreclr.so") == 0 ? JIT_DOTNET : JIT_UNKNOWN;
}

bool us_names_anonymous_memory(const char *path, bool has_build_id)
{
    static const char *const prefixes[] = {"/memfd:", "//anon", "/dev/zero", "/anon_hugepage",
                                           "/SYSV",   "[anon",  "[stack",    "[heap]"};
    /* Most paths are told apart by their second character, which saves a call for each prefix. */
    for (size_t i = has_build_id; *path && i < COUNT_OF(prefixes); i++) {
        if (path[1] == prefixes[i][1] && string_begins_with(path, prefixes[i]))
            return true;
    }
    return false;
}

void us_warn_of_jit_file(struct jit_file *file, const char *trouble)
{
    if (!file->has_warned)
        us_warn(&file->warner, "%s: %s", file->path, trouble);
    file->has_warned = true;
}

bool us_open_jit_file(struct jit_file *file, const char *path, struct guarded_file *opened,
                      unspool_error *error)
{
    if (!us_guarded_open(&file->guard, path, file->done_size, opened, error))
        return false;
    const struct file_facts *facts = &opened->facts;
    file->author = facts->author;
    /* Anyone can put a file with the pid of another's process in /tmp. */
    if (!file->has_writer || facts->is_contained || facts->owner == TRUSTED_USER ||
        facts->owner == file->guard.user)
        return true;
    us_close_file(opened->descriptor);
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: it belongs to another user than the process",
                   path);
}

/* Another user's log gets only half of the room, so that some is left for the rest. */
static bool has_room(struct jit_file *file, uint64_t size)
{
    const struct guard *guard = &file->guard;
    bool is_ours = file->author == TRUSTED_USER;
    if (!guard->is_on || !guard->memory_limit || (is_ours && !guard->is_live))
        return true;
    file->is_too_large |= size + file->reread_size > guard->memory_limit / (is_ours ? 1 : 2);
    if (file->is_too_large)
        us_warn(&file->warner, "%s: it needs too much memory, so its code has no more names",
                file->path);
    return !file->is_too_large;
}

bool us_has_room_for_entry(struct jit_file *file, const struct jit_changes *changes)
{
    return has_room(file, file->size + (uint64_t)changes->list.count * COST_OF_ENTRY);
}

static bool read_rest(struct jit_file *file, int descriptor, uint64_t size, bool is_finished,
                      struct text *rest, unspool_error *error)
{
    uint64_t unfinished = file->size - MIN(file->size, file->done_size);
    if (file->guard.is_on && unfinished && size == file->size && !is_finished)
        return true;
    file->size = file->done_size;
    if (size <= file->done_size)
        return true;
    /* An entry that never ends is read again each time that it grows. */
    if (unfinished > LONGEST_USUAL_ENTRY)
        file->reread_size += unfinished;
    if (!has_room(file, size))
        return true;
    if (size - file->done_size > LARGEST_JIT_FILE)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: larger than %zu MB", file->path,
                       (size_t)(LARGEST_JIT_FILE >> 20));
    bool is_read = us_file_read_open(descriptor, file->path, file->done_size,
                                     (size_t)(size - file->done_size), rest, error);
    file->size += rest->size;
    return is_read;
}

static bool open_and_read(struct jit_file *file, bool is_finished, struct text *rest,
                          unspool_error *error)
{
    struct stat status;
    if (file->held && fstat(*file->held, &status) == 0)
        return read_rest(file, *file->held, (uint64_t)status.st_size, is_finished, rest, error);
    struct guarded_file opened;
    if (!us_open_jit_file(file, file->detour ? file->detour : file->path, &opened, error))
        return false;
    bool is_read =
        read_rest(file, opened.descriptor, opened.facts.status.size, is_finished, rest, error);
    us_close_file(opened.descriptor);
    return is_read;
}

bool us_read_jit_file(struct jit_file *file, bool is_finished, struct text *rest)
{
    unspool_error error;
    bool is_read = file->is_too_large || open_and_read(file, is_finished, rest, &error);
    file->is_unusable = file->guard.is_on && !is_read && error.status != UNSPOOL_ERROR_NO_FILE;
    if (is_read || error.status == UNSPOOL_ERROR_NO_FILE)
        return true;
    if (error.status == UNSPOOL_ERROR_NO_MEMORY)
        return false;
    if (!file->has_warned)
        us_warn(&file->warner, "%s", error.message);
    file->has_warned = true;
    return true;
}

struct bytes us_readable_jit_name(struct bytes name, struct jit_name_room *room)
{
    char raw[sizeof room->text];
    if (!name.size || name.data[0] != 'L' || name.size >= sizeof raw)
        return name;
    memcpy(raw, name.data, name.size);
    raw[name.size] = '\0';
    return us_demangle_java(raw, room->text, sizeof room->text) ? bytes_of_string(room->text)
                                                                : name;
}

bool us_add_jit_change(struct jit_changes *changes, struct jit_change change)
{
    if (change.code && !change.code->logged_size)
        change.code->logged_size = MAX(change.size, 1);
    if (change.code && vec_push(&changes->list, change))
        return true;
    us_code_release(change.code);
    return false;
}

void us_free_jit_changes(struct jit_changes *changes)
{
    for (size_t i = 0; i < changes->list.count; i++)
        us_code_release(changes->list.items[i].code);
    free(changes->list.items);
}

bool us_is_managed_image(const unspool_module *module)
{
    return module && code_begins_with(module->binary->image, "MZ", 2);
}

static bool overlaps_binary(const unspool_space *space, const struct region *code)
{
    for (uint64_t next = code->start; next < code->end;) {
        const struct region *under = us_space_overlap(space, LAYER_MAPPINGS, next, code->end - 1);
        if (!under || (under->module && !under->is_overlaid && !us_is_managed_image(under->module)))
            return under != NULL;
        next = under->end;
    }
    return false;
}

bool us_apply_jit_change(unspool_space *space, const struct jit_change *change, const void *tag,
                         uint64_t *used_size)
{
    const struct region *old = change->old_start ? us_space_region(space, change->old_start) : NULL;
    if (old && old->code == change->code &&
        !us_space_remove(space, LAYER_CODE, old->start, old->end, NULL))
        return false;
    struct region region = {
        .start = change->start,
        .end = change->start + MIN(change->size, UINT64_MAX - change->start),
        .file_bias = change->start - (*used_size + 1),
        .load_bias = change->start - change->code->start,
        .code = change->code,
        .tag = tag,
    };
    *used_size += MIN(change->size, UINT32_MAX);
    return region.start == region.end || overlaps_binary(space, &region) ||
           us_space_add(space, LAYER_CODE, &region, NULL);
}

bool us_apply_jit_changes(unspool_space *space, const struct jit_changes *changes)
{
    for (size_t i = 0; i < changes->list.count; i++) {
        if (!us_apply_jit_change(space, &changes->list.items[i], NULL, &(uint64_t){0}))
            return false;
    }
    return true;
}
