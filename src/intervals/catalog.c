#include "intervals/catalog.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sort.h"

struct catalog_event {
    unspool_event shown;
    unspool_weight_type weight_types[MOST_WEIGHTS];
};

bool us_catalog_fault(struct catalog *catalog, const unspool_error *fault, unspool_error *error)
{
    if (fault->status == UNSPOOL_ERROR_NO_MEMORY)
        return us_fail_memory(error);
    if (!catalog->fault_count++)
        catalog->first_fault = *fault;
    return true;
}

void us_catalog_warn(const struct catalog *catalog)
{
    if (catalog->fault_count == 1)
        us_warn(catalog->warner, "%s; that interval is left out", catalog->first_fault.message);
    else if (catalog->fault_count)
        us_warn(catalog->warner,
                "%s; that interval is left out, as are %zu more that are unreadable",
                catalog->first_fault.message, catalog->fault_count - 1);
}

/* Part of a file, which is less if the file ends. It lies in `buffer` or the catalog. */
static bool read_part(const struct catalog *catalog, const char *path, uint64_t offset, size_t size,
                      struct text *buffer, struct bytes *part, unspool_error *error)
{
    buffer->size = 0;
    bool is_read = catalog->contents.size || us_file_read_part(path, offset, size, buffer, error);
    *part = catalog->contents.size ? bytes_surviving(text_bytes(&catalog->contents), offset, size)
                                   : text_bytes(buffer);
    return is_read;
}

/* NULL if memory ran out. */
static const unspool_event *event_of(struct catalog *catalog, const struct interval_header *header)
{
    struct text key = {0};
    us_text_add_unicode(&key, header->event_name);
    text_add_char(&key, '\0');
    text_add_string(&key, header->unit);
    struct dict_entry *entry =
        key.failed ? NULL : us_dict_intern(&catalog->events, text_bytes(&key));
    us_text_free(&key);
    if (!entry || entry->value.pointer)
        return entry ? entry->value.pointer : NULL;
    struct catalog_event made = {
        .weight_types = {{entry->key, header->unit}, {"samples", UNIT_COUNT}}};
    struct catalog_event *event = us_arena_copy(&catalog->events.arena, &made, sizeof made);
    if (event)
        event->shown = (unspool_event){entry->key, event->weight_types, MOST_WEIGHTS};
    return entry->value.pointer = event;
}

/* `path` must last as long as the catalog. Returns false if memory ran out. */
static bool add_file(struct catalog *catalog, const char *path, unspool_error *error)
{
    struct text buffer = {0};
    unspool_error fault = {0};
    for (uint64_t offset = 0; !fault.status;) {
        struct bytes start;
        struct catalog_entry entry = {.path = path};
        if (!read_part(catalog, path, offset, INTERVAL_HEADER_SIZE + LONGEST_INTERVAL_EVENT,
                       &buffer, &start, &fault) ||
            (offset && !start.size) ||
            !us_parse_interval_header(path, start, &entry.header, &fault))
            break;
        entry.offset = offset + entry.header.size;
        entry.event = event_of(catalog, &entry.header);
        entry.header.event_name = (struct bytes){0};
        if (!entry.event || !vec_push(&catalog->entries, entry))
            us_fail_memory(&fault);
        offset = entry.offset + entry.header.stored_size;
    }
    us_text_free(&buffer);
    return !fault.status || us_catalog_fault(catalog, &fault, error);
}

/* NULL if memory ran out. */
static const char *keep_path(struct catalog *catalog, const char *path, const char *name)
{
    struct text whole = {0};
    bool needs_slash = *name && path[strlen(path) - 1] != '/';
    us_text_format(&whole, "%s%s%s", path, needs_slash ? "/" : "", name);
    const char *kept =
        whole.failed ? NULL : us_arena_string(&catalog->events.arena, whole.data, whole.size);
    us_text_free(&whole);
    return kept;
}

static bool finish(struct catalog *catalog, unspool_error *error)
{
    const unspool_error *fault = &catalog->first_fault;
    if (!catalog->entries.count && fault->status)
        return us_fail(error, fault->status, "%s", fault->message);
    if (!catalog->entries.count)
        return us_fail(error, UNSPOOL_ERROR_NO_FILE,
                       "%s: the folder has no finished interval of unspool agent, and no file "
                       "'data' of perf record --threads",
                       catalog->name);
    return us_sort_by_key(catalog->entries.items, catalog->entries.count,
                          sizeof *catalog->entries.items) ||
           us_fail_memory(error);
}

bool us_is_folder_of_intervals(const char *path)
{
    char data[PATH_MAX];
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           (snprintf(data, sizeof data, "%s/data", path) >= PATH_MAX || access(data, F_OK) != 0);
}

static int is_interval_file(const struct dirent *entry)
{
    return fnmatch("*" INTERVAL_ENDING, entry->d_name, FNM_PERIOD) == 0;
}

bool us_catalog_folder(struct catalog *catalog, const char *path, unspool_error *error)
{
    struct dirent **files;
    int count = scandir(path, &files, is_interval_file, alphasort);
    if (count < 0)
        return us_fail_errno(error, path);
    bool is_listed = (catalog->name = keep_path(catalog, path, "")) || us_fail_memory(error);
    for (int i = 0; i < count; i++) {
        const char *file = keep_path(catalog, path, files[i]->d_name);
        is_listed = is_listed && (file ? add_file(catalog, file, error) : us_fail_memory(error));
        free(files[i]);
    }
    free((void *)files);
    return is_listed && finish(catalog, error);
}

bool us_catalog_contents(struct catalog *catalog, const char *name, unspool_error *error)
{
    return ((catalog->name = keep_path(catalog, name, "")) || us_fail_memory(error)) &&
           add_file(catalog, catalog->name, error) && finish(catalog, error);
}

bool us_load_interval(const struct catalog *catalog, const struct catalog_entry *entry,
                      struct text *buffer, struct interval *interval, unspool_error *error)
{
    *interval = (struct interval){0};
    struct bytes stored;
    return read_part(catalog, entry->path, entry->offset, (size_t)entry->header.stored_size, buffer,
                     &stored, error) &&
           (stored.size == entry->header.stored_size ||
            us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: it is cut short", entry->path)) &&
           us_parse_interval(entry->path, &entry->header, stored, interval, error);
}

void us_catalog_free(struct catalog *catalog)
{
    free(catalog->entries.items);
    us_text_free(&catalog->contents);
    us_dict_free(&catalog->events);
}
