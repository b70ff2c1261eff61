/* Where debug info is shipped: GDB's conventions, dwz's, and those of split DWARF. */
#include <errno.h>
#include <stdlib.h>

#include "base/words.h"

#if UNSPOOL_WITH_ZLIB
#include <libdeflate.h>
#endif

#include "base/file.h"
#include "base/system.h"
#include "locate/breakpad/store.h"
#include "locate/locator.h"
#include "locate/macho/dsym.h"
#include "locate/pe/store.h"
#include "object/elf/elf.h"

/* The folder that really holds a file, or NULL. The caller frees it. */
static char *folder_of(struct search *search, const struct object *object)
{
    if (!object->mapped_file.size)
        return NULL;
    char *path = object->real_path ? strdup(object->real_path) : us_real_path(object->path);
    if (path)
        *strrchr(path, '/') = '\0';
    else if (errno == ENOMEM)
        us_search_lacks_memory(search);
    return path;
}

/* The folder as the target machine knows it. */
static const char *without_symfs(struct search *search, const char *folder)
{
    const char *symfs = search->locator->symfs;
    char *root = *symfs ? us_real_path(symfs) : NULL;
    if (*symfs && !root && errno == ENOMEM)
        us_search_lacks_memory(search);
    size_t size = root && string_begins_with(folder, root) ? strlen(root) : 0;
    free(root);
    return folder[size] == '/' ? folder + size : folder;
}

static void try_build_id_folders(struct search *search)
{
    const unspool_locator *locator = search->locator;
    for (size_t i = 0; i < locator->debug_dirs.count; i++)
        us_search_try_build_id(search, locator->debug_dirs.items[i], ".debug");
}

static void try_debug_dirs(struct search *search, const char *folder, const char *name)
{
    const unspool_locator *locator = search->locator;
    for (size_t i = 0; i < locator->debug_dirs.count; i++)
        us_search_try(search, "%s%s/%s", locator->debug_dirs.items[i], folder, name);
}

static uint64_t address_of_text(const struct object *file)
{
    for (size_t i = 0; i < file->sections.count; i++) {
        if (strcmp(file->sections.items[i].name, ".text") == 0)
            return file->sections.items[i].link_address;
    }
    return 0;
}

/* prelink and objcopy can move a binary's addresses after its debug file was made. */
static bool has_other_addresses(const struct object *binary, const struct object *candidate)
{
    uint64_t ours = address_of_text(binary), theirs = address_of_text(candidate);
    return is_elf(binary) && ours && theirs && ours != theirs;
}

/* A file of the same build may be a debug file, an unstripped binary, or just a copy of ours. */
static const char *check_it_adds_something(struct search *search, struct object *candidate)
{
    const struct object *binary = search->context;
    static const char *const sections[] = {".debug_info", ".debug_line", ".debug_frame", ".symtab"};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (us_object_section(candidate, sections[i]) && !us_object_section(binary, sections[i]))
            return has_other_addresses(binary, candidate) ? "its addresses do not match" : NULL;
    }
    return "";
}

static const char *read_debug_link(const struct object *binary, uint32_t *checksum)
{
    struct cursor cursor = cursor_over(object_section_bytes(binary, ".gnu_debuglink"));
    const char *name = cursor_string(&cursor);
    cursor_skip(&cursor, -(strlen(name) + 1) & 3);
    *checksum = cursor_u32(&cursor);
    return cursor.failed || !*name ? NULL : name;
}

static const char *check_debug_link(struct search *search, struct object *candidate)
{
    const struct object *binary = search->context;
    const char *fault = check_it_adds_something(search, candidate);
    if (fault && !*fault)
        return fault;
    if (binary->build_id.size && candidate->build_id.size &&
        !bytes_equal(binary->build_id, candidate->build_id))
        return "its build id does not match";
#if UNSPOOL_WITH_ZLIB
    uint32_t checksum;
    read_debug_link(binary, &checksum);
    bool matches = libdeflate_crc32(0, candidate->image.data, candidate->image.size) == checksum;
    return matches ? fault : "its checksum does not match";
#else
    return candidate->build_id.size ? fault : "this build cannot check its checksum";
#endif
}

static void follow_debug_link(struct search *search, const struct object *binary)
{
    uint32_t checksum;
    const char *name = read_debug_link(binary, &checksum);
    if (search->found || !name)
        return;
    char *folder = folder_of(search, binary);
    search->build_id.size = 0;
    search->find_fault = check_debug_link;
    if (folder) {
        us_search_try(search, "%s/%s", folder, name);
        us_search_try(search, "%s/.debug/%s", folder, name);
        try_debug_dirs(search, without_symfs(search, folder), name);
    }
    try_debug_dirs(search, "", name);
    free(folder);
}

/* The binary that was found first may be a stripped copy of one that lies further on. */
static void try_other_copies(struct search *search, const struct object *binary)
{
    const char *path = binary->loaded_path, *symfs = search->locator->symfs;
    if (!path || !search->build_id.size)
        return;
    search->is_guessing = true;
    us_search_try_kept(search, path);
    if (*symfs) {
        us_search_try(search, "%s/%s", symfs, path);
        us_search_try(search, "%s/%s", symfs, us_path_base_name(path));
    }
    if (strcmp(path, binary->path) != 0 || !binary->mapped_file.size)
        us_search_try(search, "%s", path);
    search->is_guessing = false;
}

static void search_for_debug_file(struct search *search, const struct object *binary)
{
#if UNSPOOL_WITH_PE
    us_search_for_pdb(search, binary);
#endif
    if (us_object_section(binary, ".debug_info") && us_object_section(binary, ".symtab"))
        return;
    search->context = binary;
    search->build_id = binary->build_id;
    search->find_fault = check_it_adds_something;
#if UNSPOOL_WITH_MACHO
    if (binary->is_apple && !search->guard.is_on) {
        char *folder = folder_of(search, binary);
        us_search_for_dsym(search, us_path_base_name(binary->path), folder);
        free(folder);
    }
#endif
    search->prefers_dwarf = is_elf(binary) && !us_object_section(binary, ".debug_info");
    try_build_id_folders(search);
    follow_debug_link(search, binary);

    search->build_id = binary->build_id;
    search->find_fault = check_it_adds_something;
    if (is_elf(binary)) {
        try_other_copies(search, binary);
        us_search_try_indexes(search, binary->build_id);
    }
    us_search_try_build_id(search, search->locator->build_id_cache, "/debug");
    us_search_try_build_id(search, search->locator->build_id_cache, "/elf");
#if UNSPOOL_WITH_BREAKPAD
    us_search_symbol_stores_for(search, binary, STORES_LOCAL);
#endif
    us_search_try_debuginfod(search, DEBUGINFOD_DEBUG_INFO);
#if UNSPOOL_WITH_BREAKPAD
    us_search_symbol_stores_for(search, binary, STORES_REMOTE);
#endif
}

static const char *ask_the_caller(struct search *search, struct object *candidate)
{
    const struct file_query *query = search->context;
    /* A stripped module often has the name of its debug file. */
    if (query->role == FILE_WASM_DEBUG && bytes_equal(candidate->image, query->referrer->image))
        return "";
    bool is_accepted = !query->accept || query->accept(query->accept_context, candidate);
    return is_accepted ? NULL : "it belongs to another build";
}

void us_search_try_beside(struct search *search, const struct object *file, const char *name)
{
    char *folder = file && !search->found ? folder_of(search, file) : NULL;
    if (folder)
        us_search_try(search, "%s/%s", folder, name);
    free(folder);
}

static void search_for_named_file(struct search *search, const struct file_query *query)
{
    const char *name = query->name, *base_name = us_path_base_name(name);
    const char *symfs = search->locator->symfs, *start = query->compilation_directory;
    bool is_absolute = *name == '/';
    if (is_absolute || start) {
        const char *folder = is_absolute ? "" : start, *slash = is_absolute ? "" : "/";
        if (*symfs)
            us_search_try(search, "%s/%s%s%s", symfs, folder, slash, name);
        us_search_try(search, "%s%s%s", folder, slash, name);
    }
    const struct object *binary = query->binary == query->referrer ? NULL : query->binary;
    if (!is_absolute && name != base_name) {
        us_search_try_beside(search, query->referrer, name);
        us_search_try_beside(search, binary, name);
    }
    try_build_id_folders(search);
    us_search_try_beside(search, query->referrer, base_name);
    us_search_try_beside(search, binary, base_name);

    const char *below_debug_dir = strstr(name, "/.dwz/");
    try_debug_dirs(search, "", below_debug_dir ? below_debug_dir + 1 : base_name);
    us_search_try_indexes(search, search->build_id);
    us_search_try_debuginfod(search, DEBUGINFOD_DEBUG_INFO);
}

static void search_by_build_id(struct search *search)
{
    try_build_id_folders(search);
    us_search_try_debuginfod(search, DEBUGINFOD_DEBUG_INFO);
}

static void search_for_package(struct search *search, const struct file_query *query)
{
    const struct object *binary = query->binary ? query->binary : query->referrer;
    struct text text = {0};
    us_text_format(&text, "%s.dwp", us_path_base_name(binary->path));
    const char *name = us_search_string(search, &text);
    if (!name)
        return;
    search->guard.is_from_file = false;
    us_search_try(search, "%s.dwp", binary->path);
    us_search_try_beside(search, binary, name);
    if (binary != query->referrer) {
        us_search_try(search, "%s.dwp", query->referrer->path);
        us_search_try_beside(search, query->referrer, name);
    }
    try_debug_dirs(search, "", name);
    us_text_free(&text);
}

struct object *us_find_debug_file(const struct finder *finder, const struct file_query *query,
                                  unspool_error *error)
{
    struct search search = {
        .locator = (const unspool_locator *)finder,
        .warner = query->referrer->warner,
        .guard = query->referrer->guard,
        .build_id = query->build_id,
        .find_fault = ask_the_caller,
        .context = query,
        .warns_of_rejects = true,
        .takes_any_file = query->role == FILE_SOURCE_MAP,
    };
    search.guard.is_from_file = true;
    if (query->role == FILE_DEBUG)
        search_for_debug_file(&search, query->referrer);
    else if (query->role == FILE_SPLIT_PACKAGE)
        search_for_package(&search, query);
    else if (query->role == FILE_WASM_DEBUG && !query->name)
        search_by_build_id(&search);
    else
        search_for_named_file(&search, query);
    return us_search_finish(&search, query->name ? query->name : query->referrer->path, error);
}
