#include "locate/binaries.h"

#include "base/words.h"
#include "locate/binary_search.h"
#include "locate/breakpad/store.h"
#include "locate/pe/store.h"

bool us_names_vdso(const char *path)
{
    static const char *const prefixes[] = {"[vdso", "linux-gate.so", "linux-vdso.so"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (string_begins_with(path, prefixes[i]))
            return true;
    }
    return false;
}

bool us_is_package_path(const char *path)
{
    return string_begins_with(path, "/usr/") && !string_begins_with(path, "/usr/local/");
}

struct bytes us_without_deleted_mark(struct bytes path)
{
    struct bytes mark = bytes_of_string(" (deleted)");
    if (bytes_equal(bytes_slice(path, path.size - mark.size, mark.size), mark))
        path.size -= mark.size;
    return path;
}

static struct binary_search begin_search(const unspool_locator *locator,
                                         const struct wanted_binary *wanted)
{
    const struct evidence *evidence = &wanted->evidence;
    struct search search = {
        .locator = locator,
        .warner = wanted->warner,
        .guard =
            with_our_rights(wanted->guard), /* The process may be in groups that give it more. */
        .build_id = evidence->may_be_text_hash ? (struct bytes){0} : evidence->build_id,
        .offset_in_archive = wanted->mapping.file_offset,
        .slice = wanted->slice,
        .find_fault = us_find_fault_in_binary,
    };
    return (struct binary_search){.search = search, .wanted = wanted};
}

/* The binary's name in a message. For a dump or a process, it has the id to fetch the file by. */
static const char *title_of(const struct wanted_binary *wanted, struct text *title)
{
    const struct evidence *evidence = &wanted->evidence;
    text_add_string(title, wanted->path);
    if (!wanted->dump_folder && !wanted->is_running)
        return us_text_string(title);
    if (wanted->system == SYSTEM_WINDOWS) {
#if UNSPOOL_WITH_PE
        text_add_string(title, " (");
        us_add_store_keys(title, evidence->time_stamp, evidence->image_size, evidence->build_id);
        text_add_char(title, ')');
#endif
    } else if (evidence->build_id.size) {
        text_add_string(title, " (build id ");
        us_text_add_hex_bytes(title, evidence->build_id);
        text_add_char(title, ')');
    }
    return us_text_string(title);
}

/* Ends a search. If it found nothing, `found->trouble` says so, unless it is already set. */
static struct object *finish_search(struct binary_search *binary, struct found_binary *found)
{
    struct text title = {0};
    bool explains = !binary->search.found &&
                    (!found->trouble.status || binary->search.status == UNSPOOL_ERROR_NO_MEMORY);
    struct object *file =
        us_search_finish(&binary->search, explains ? title_of(binary->wanted, &title) : "",
                         explains ? &found->trouble : NULL);
    if (title.failed)
        us_fail_memory(&found->trouble);
    us_text_free(&title);
    if (file)
        found->placement = binary->placement;
    return file;
}

static struct object *read_memory(const struct wanted_binary *wanted, struct found_binary *found)
{
    struct object *copy = wanted->read_memory ? wanted->read_memory(wanted->context) : NULL;
    if (copy && !wanted->mapping.end)
        us_place_by_base(copy, wanted->header, wanted->base, &found->placement);
    return copy;
}

static struct object *find_vdso(const unspool_locator *locator, const struct wanted_binary *wanted,
                                struct found_binary *found)
{
    struct object *file = read_memory(wanted, found);
    if (file)
        return file;
    /* Without a build id, nothing says that a dump is from this kernel. */
    if (has_proof(wanted) || !wanted->read_memory) {
        struct binary_search binary = begin_search(locator, wanted);
        binary.search.build_id = wanted->evidence.build_id;
        us_try_vdso_paths(&binary);
        file = finish_search(&binary, found);
    }
    if (file || found->trouble.status == UNSPOOL_ERROR_NO_MEMORY)
        return file;
    if (wanted->read_memory)
        us_fail(&found->trouble, UNSPOOL_ERROR_NO_FILE,
                "the kernel's vdso is not in the dump, and ours is another build");
    else if (!has_proof(wanted) && wanted->recording && wanted->recording->is_of_other_kernel)
        us_fail(&found->trouble, UNSPOOL_ERROR_NO_FILE,
                "%s: no copy of the recorded kernel's was found", wanted->path);
    return NULL;
}

/* Notes the path that the file stands in for: a better file of the same build may lie there. */
static unspool_module *module_of(const unspool_locator *locator, const struct wanted_binary *wanted,
                                 struct object *file, struct found_binary *found)
{
    if (file &&
        !(file->loaded_path = us_arena_string(&file->arena, wanted->path, strlen(wanted->path)))) {
        us_object_close(file);
        us_fail_memory(&found->trouble);
        return NULL;
    }
    if (file) {
        uint32_t author = file->guard.is_on ? file->guard.user : ANY_USER;
        file->guard = wanted->guard;
        file->guard.user = lesser_user(author, wanted->guard.user);
    }
    return us_module_new(file, &locator->finder, &found->trouble);
}

/* A symbol file has rules as well as names, so it stands in for the binary. */
static void find_symbol_file(const unspool_locator *locator, const struct wanted_binary *wanted,
                             struct found_binary *found)
{
#if UNSPOOL_WITH_BREAKPAD
    if (found->module || !is_placed(wanted) || wanted->loaded ||
        found->trouble.status == UNSPOOL_ERROR_NO_MEMORY)
        return;
    struct search search = {
        .locator = locator, .warner = wanted->warner, .guard = with_our_rights(wanted->guard)};
    us_search_symbol_stores(&search, wanted, STORES_LOCAL);
    us_search_symbol_stores(&search, wanted, STORES_REMOTE);
    unspool_error *trouble = &found->trouble;
    if (search.found) {
        *trouble = (unspool_error){0};
        if (wanted->base)
            us_place_by_base(search.found, NULL, wanted->base, &found->placement);
        else
            us_place_by_mapping(search.found, wanted->mapping, &found->placement);
        found->module = module_of(locator, wanted, search.found, found);
    } else if (search.status == UNSPOOL_ERROR_NO_MEMORY || search.tried.failed) {
        us_fail_memory(trouble);
    } else if (search.tried.size && trouble->status) {
        unspool_error first = *trouble;
        us_fail(trouble, search.status ? search.status : first.status,
                "%s; for its symbol file, tried %s", first.message, us_text_string(&search.tried));
    }
    us_text_free(&search.tried);
#else
    (void)locator, (void)wanted, (void)found;
#endif
}

static void find_file(const unspool_locator *locator, const struct wanted_binary *wanted,
                      struct found_binary *found)
{
    struct binary_search binary = begin_search(locator, wanted);
    us_try_binary_paths(&binary);
    if (!binary.search.found && !binary.search.status && wanted->recording && wanted->is_deleted &&
        !has_proof(wanted))
        us_fail(&found->trouble, UNSPOOL_ERROR_NO_FILE,
                "%s (deleted): it has no build id to find it by", wanted->path);
    struct object *file = finish_search(&binary, found);
    if (file)
        us_doubt_binary(wanted, file, &found->trouble);
    found->fingerprint = us_take_fingerprint(wanted, file);
    found->module = module_of(locator, wanted, file ? file : read_memory(wanted, found), found);
    find_symbol_file(locator, wanted, found);
    if (found->module || !is_placed(wanted) || found->trouble.status == UNSPOOL_ERROR_NO_MEMORY)
        return;

    struct binary_search debug = begin_search(locator, wanted);
    debug.wants_debug_file = true;
    debug.has_met_debug_file = binary.has_met_debug_file;
    us_try_debug_file_paths(&debug);
    found->debug_only = module_of(locator, wanted, finish_search(&debug, found), found);
}

bool us_find_binary(const unspool_locator *locator, const struct wanted_binary *wanted,
                    struct found_binary *found)
{
    *found = (struct found_binary){0};
    if (us_names_vdso(wanted->path)) {
        found->module = module_of(locator, wanted, find_vdso(locator, wanted, found), found);
        find_symbol_file(locator, wanted, found);
    } else if (*wanted->path != '[' || !is_placed(wanted)) {
        find_file(locator, wanted, found);
    }
    return found->trouble.status != UNSPOOL_ERROR_NO_MEMORY;
}

unspool_module *unspool_locate_module(unspool_locator *locator, const char *path,
                                      const uint8_t *build_id, size_t id_size,
                                      const unspool_module_options *given, unspool_error *error)
{
    unspool_module_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    if (!locator) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: no locator was given", path);
        return NULL;
    }
    struct wanted_binary wanted = {
        .path = path,
        .evidence.build_id = {build_id, build_id ? id_size : 0},
        .slice = options.slice,
        .mapping.file_offset = options.offset_in_archive,
        .warner = {options.warn, options.warn_context},
    };
    struct found_binary found;
    us_find_binary(locator, &wanted, &found);
    if (!found.module && error)
        *error = found.trouble;
    return found.module;
}
