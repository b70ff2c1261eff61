/* One search: trying paths, judging what lies there, and saying what was tried. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "locate/locator.h"
#include "object/module.h"

bool us_build_id_matches(struct bytes recorded, struct bytes actual)
{
    enum {
        RECORDED_SIZE = 20
    };
    if (recorded.size != RECORDED_SIZE || !actual.size)
        return bytes_equal(recorded, actual);
    uint8_t padded[RECORDED_SIZE] = {0};
    memcpy(padded, actual.data, MIN(actual.size, sizeof padded));
    return bytes_equal(recorded, (struct bytes){padded, sizeof padded});
}

void us_add_build_id_path(struct text *path, const char *folder, struct bytes build_id)
{
    us_text_format(path, "%s/.build-id/", folder);
    us_text_add_hex_bytes(path, bytes_slice(build_id, 0, 1));
    text_add_char(path, '/');
    us_text_add_hex_bytes(path, bytes_slice(build_id, 1, build_id.size - 1));
}

/* `fault` is NULL for a file that is not there. */
static void list_as_tried(struct search *search, const char *path, const char *fault)
{
    us_text_format(&search->tried, "%s%s", search->tried.size ? ", " : "", path);
    if (fault)
        us_text_format(&search->tried, " (%s)", fault);
}

static void note_attempt(struct search *search, const char *path, const char *fault)
{
    list_as_tried(search, path, fault);
    if (fault && search->warns_of_rejects)
        us_warn(&search->warner, "%s: not used: %s", path, fault);
}

/* A lack of memory outranks a wrong build, and that outranks any other reason. */
static void note_status(struct search *search, unspool_status status)
{
    if (search->status != UNSPOOL_ERROR_NO_MEMORY && search->status != UNSPOOL_ERROR_WRONG_BUILD_ID)
        search->status = status;
}

void us_search_consider(struct search *search, struct object *candidate)
{
    const char *fault = NULL;
    if (search->build_id.size && !us_build_id_matches(search->build_id, candidate->build_id))
        fault = "its build id does not match";
    else if (search->find_fault)
        fault = search->find_fault(search, candidate);
    if (!fault && (!search->prefers_dwarf || us_object_section(candidate, ".debug_info"))) {
        search->found = candidate;
        return;
    }
    if (!fault && !search->second_best) {
        search->second_best = candidate;
        return;
    }
    if (fault && *fault && !search->is_guessing) {
        note_status(search, UNSPOOL_ERROR_WRONG_BUILD_ID);
        note_attempt(search, candidate->path, fault);
    }
    us_object_close(candidate);
}

void us_search_lacks_memory(struct search *search)
{
    us_warn(&search->warner, "out of memory while looking for a file");
    search->status = UNSPOOL_ERROR_NO_MEMORY;
}

const char *us_search_string(struct search *search, struct text *text)
{
    if (text->failed)
        us_search_lacks_memory(search);
    return text->failed ? NULL : us_text_string(text);
}

void us_search_each_in(struct search *search, const char *folder, path_fn *visit)
{
    if (!us_folder_each(folder, visit, search))
        us_search_lacks_memory(search);
}

static bool is_below(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return size && strncmp(path, folder, size) == 0 && path[size] == '/' &&
           !strstr(path + size, "/../");
}

/* The folders that we were told to search are there for everyone's binaries. */
static struct guard guard_for(const struct search *search, const char *path)
{
    const unspool_locator *locator = search->locator;
    struct guard guard = search->guard;
    bool is_offered = is_below(path, locator->symfs) || is_below(path, locator->build_id_cache);
    for (size_t i = 0; i < locator->debug_dirs.count; i++)
        is_offered |= is_below(path, locator->debug_dirs.items[i]);
    return is_offered ? with_our_rights(guard) : guard;
}

/* Every search looks into the cache, so a cache that is closed to us is reported only once. */
static void note_closed_cache(struct search *search, const char *path, const char *cause)
{
    unspool_locator *locator = (unspool_locator *)search->locator;
    list_as_tried(search, path, cause);
    if (search->warns_of_rejects && search->warner.warn &&
        !atomic_exchange(&locator->has_warned_of_cache, true))
        us_warn(&search->warner, "%s: perf's cache of binaries cannot be searched: %s",
                locator->build_id_cache, cause);
}

/* For a path that could not be opened, though not for lack of a file. */
static void note_failure(struct search *search, const char *path, const struct guard *guard,
                         const unspool_error *error)
{
    const char *colon = strrchr(error->message, ':');
    const char *cause = colon && colon[1] ? colon + 2 : error->message;
    struct file_status file;
    bool is_visible = us_guarded_status(guard, path, &file);
    if (!is_visible && is_below(path, search->locator->build_id_cache)) {
        note_closed_cache(search, path, cause);
        return;
    }
    note_attempt(search, path, cause);
    /* A symbol store has a folder with each binary's name, which is no damaged binary. */
    if (!is_visible || file.is_regular || error->status != UNSPOOL_ERROR_IO)
        note_status(search, error->status);
}

static void try_guarded(struct search *search, const char *path, struct guard guard)
{
    unspool_error error;
    struct wanted_part wanted = {search->offset_in_archive, search->slice, search->build_id, guard};
    struct object *candidate = search->takes_any_file
                                   ? us_object_open_unparsed(path, &guard, search->warner, &error)
                                   : us_object_open(path, &wanted, search->warner, &error);
    if (candidate) {
        us_search_consider(search, candidate);
    } else if (error.status == UNSPOOL_ERROR_NO_MEMORY) {
        us_search_lacks_memory(search);
    } else if (search->is_guessing) {
        return;
    } else if (error.status == UNSPOOL_ERROR_NO_FILE) {
        note_attempt(search, path, NULL);
    } else {
        note_failure(search, path, &guard, &error);
    }
}

/* Frees the text. */
static void try_path(struct search *search, struct text *text)
{
    const char *path = us_search_string(search, text);
    if (path)
        try_guarded(search, path, guard_for(search, path));
    us_text_free(text);
}

void us_search_try_download(struct search *search, const char *path)
{
    if (!search->found)
        try_guarded(search, path, with_our_rights(search->guard));
}

void us_search_try(struct search *search, const char *format, ...)
{
    if (search->found)
        return;
    va_list arguments;
    va_start(arguments, format);
    struct text path = {0};
    us_text_format_list(&path, format, arguments);
    va_end(arguments);
    try_path(search, &path);
}

void us_search_try_build_id(struct search *search, const char *folder, const char *ending)
{
    if (search->found || !search->build_id.size)
        return;
    struct text path = {0};
    us_add_build_id_path(&path, folder, search->build_id);
    text_add_string(&path, ending);
    try_path(search, &path);
}

void us_search_try_indexes(struct search *search, struct bytes build_id)
{
    const unspool_locator *locator = search->locator;
    for (size_t i = 0; !search->found && build_id.size && i < locator->indexes.count; i++) {
        struct folder_index *index = &locator->indexes.items[i];
        const struct indexed_file *file = us_folder_index_find(index, build_id, &search->warner);
        for (; file; file = file->next)
            us_search_try(search, "%s", file->path);
        if (index->lacks_memory && !search->found)
            us_search_lacks_memory(search);
    }
}

void us_search_try_kept(struct search *search, const char *path)
{
    for (const struct kept_binary *kept = search->locator->kept; kept && !search->found;
         kept = kept->older) {
        if (strcmp(kept->path, path) != 0)
            continue;
        unspool_error error;
        const struct object *original = kept->module->binary;
        struct wanted_part any = {.guard = original->guard};
        struct object *copy =
            us_object_from_part(path, original->image, &any, search->warner, &error);
        if (copy)
            us_search_consider(search, copy);
        else if (error.status == UNSPOOL_ERROR_NO_MEMORY)
            us_search_lacks_memory(search);
    }
}

void us_search_try_debuginfod(struct search *search, enum debuginfod_file kind)
{
    if (search->found || !search->build_id.size || !search->locator->debuginfod)
        return;
    const char *failure;
    char *path = us_debuginfod_fetch(search->locator->debuginfod, kind, search->build_id, &failure);
    if (path)
        us_search_try_download(search, path);
    else if (failure == us_out_of_memory)
        us_search_lacks_memory(search);
    else
        note_attempt(search, "debuginfod", failure);
    free(path);
}

static const char *why_none_was_found(unspool_status status)
{
    return status == UNSPOOL_ERROR_NO_MEMORY        ? us_out_of_memory
           : status == UNSPOOL_ERROR_WRONG_BUILD_ID ? "only another build was found"
                                                    : "no usable file was found";
}

struct object *us_search_finish(struct search *search, const char *wanted, unspool_error *error)
{
    if (search->found)
        us_object_close(search->second_best);
    else
        search->found = search->second_best;
    /* What a file names is no more to be trusted than what led to it. */
    if (search->found)
        search->found->guard.user = lesser_user(search->found->guard.user, search->guard.user);
    else
        us_fail(error, search->status ? search->status : UNSPOOL_ERROR_NO_FILE, "%s: %s%s%s",
                wanted, why_none_was_found(search->status), search->tried.size ? "; tried " : "",
                us_text_string(&search->tried));
    us_text_free(&search->tried);
    return search->found;
}
