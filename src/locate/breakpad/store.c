#include "locate/breakpad/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/file.h"
#include "base/system.h"
#include "object/breakpad/breakpad.h"
#include "object/pe/pe.h"

enum {
    MOST_INDEXED_ENTRIES = 20000,
    LONGEST_FETCHED_PATH = 4096,
};

struct wanted_symbols {
    enum dumped_format format;
    const char *name;       /* Of the binary, or on Windows of its PDB. */
    const char *named_path; /* May be NULL. */
    const struct evidence *evidence;
    unspool_arch arch;                  /* Unknown if any will do. */
    const struct file_mapping *mapping; /* Where it must fit, if the base is not known. */
    char debug_id[DEBUG_ID_ROOM];
};

/* ---- Checks ---- */

/* For a PE with no PDB, or whose dump does not name that, as Wine's may not. */
static bool has_code_id(const struct breakpad_file *file, const struct evidence *evidence)
{
    char code_id[sizeof "0000000000000000"];
    size_t size = (size_t)snprintf(code_id, sizeof code_id, "%08" PRIX32 "%" PRIX32,
                                   evidence->time_stamp, evidence->image_size);
    return file->code_id.size == size &&
           strncasecmp((const char *)file->code_id.data, code_id, size) == 0;
}

static bool is_of_build(const struct wanted_symbols *wanted, const struct object *candidate)
{
    const struct breakpad_file *file = candidate->breakpad;
    struct bytes ours = wanted->evidence->build_id, theirs = candidate->build_id;
    if (file->format != wanted->format)
        return false;
    if (!ours.size)
        return has_code_id(file, wanted->evidence);
    if (!theirs.size || strcmp(file->debug_id, wanted->debug_id) != 0)
        return false;
    /* A debug id has only the start of an ELF file's build id. */
    return ours.size <= GUID_BYTES || theirs.size <= GUID_BYTES ||
           us_build_id_matches(ours, theirs);
}

static const char *find_fault(struct search *search, struct object *candidate)
{
    const struct wanted_symbols *wanted = search->context;
    struct placement unused;
    if (!candidate->breakpad)
        return "it is not a Breakpad symbol file";
    if (!is_of_build(wanted, candidate))
        return "its id does not match";
    if (wanted->arch && candidate->arch != wanted->arch)
        return "it is for another platform";
    if (wanted->mapping && !us_place_by_mapping(candidate, *wanted->mapping, &unused))
        return "it does not show where in the mapping its code lies";
    return NULL;
}

/* ---- Paths ---- */

static bool has_ending(const char *name, const char *ending)
{
    size_t size = strlen(name);
    return size > strlen(ending) && strcasecmp(name + size - strlen(ending), ending) == 0;
}

/* The length of what comes before ".sym". */
static int stem_size(const char *name)
{
    return (int)(strlen(name) - (has_ending(name, ".pdb") ? strlen(".pdb") : 0));
}

static bool exists(struct search *search, struct text *text)
{
    const char *path = us_search_string(search, text);
    return path && us_file_status(path, &(struct file_status){0});
}

/* Returns false if the file is there neither plain nor gzipped. */
static bool try_in_folder(struct search *search, const char *folder, const char *name)
{
    static const char *const endings[] = {".sym", ".sym.gz"};
    struct text path = {0};
    bool has_met_file = false;
    for (size_t i = 0; i < COUNT_OF(endings) && !search->found; i++) {
        path.size = 0;
        us_text_format(&path, "%s/%.*s%s", folder, stem_size(name), name, endings[i]);
        if (exists(search, &path)) {
            us_search_try(search, "%s", path.data);
            has_met_file = true;
        }
    }
    us_text_free(&path);
    return has_met_file;
}

static void try_by_name(struct search *search, const char *store,
                        const struct wanted_symbols *wanted)
{
    struct text folder = {0};
    us_text_format(&folder, "%s/%s/.", store, wanted->name);
    if (exists(search, &folder)) {
        folder.size--;
        text_add_string(&folder, wanted->debug_id);
        /* The store has other builds, so the message is to say which one it lacks. */
        const char *build = us_search_string(search, &folder);
        if (build && !try_in_folder(search, build, wanted->name))
            us_search_try(search, "%s/%.*s.sym", build, stem_size(wanted->name), wanted->name);
    }
    us_text_free(&folder);
    try_in_folder(search, store, wanted->name);
}

/* ---- By id alone: a store may have a library under its soname, or in another case ---- */

struct indexing {
    struct store_index *index;
    size_t entry_count;
};

static void add_to_index(struct store_index *index, const char *debug_id, const char *path)
{
    char key[DEBUG_ID_ROOM];
    size_t size = 0;
    for (; debug_id[size] && size < sizeof key; size++)
        key[size] = (char)(debug_id[size] - (debug_id[size] >= 'a' ? 'a' - 'A' : 0));
    struct dict_entry *entry = us_dict_intern(&index->by_id, (struct bytes){(uint8_t *)key, size});
    if (entry && !entry->value.pointer)
        entry->value.pointer = us_arena_string(&index->by_id.arena, path, strlen(path));
    index->lacks_memory |= !entry || !entry->value.pointer;
}

static void visit_build(void *context, const char *path)
{
    struct indexing *indexing = context;
    const char *id = us_path_base_name(path);
    size_t size = strspn(id, "0123456789ABCDEFabcdef");
    if (++indexing->entry_count <= MOST_INDEXED_ENTRIES && !id[size] && size > 2 * GUID_BYTES)
        add_to_index(indexing->index, id, path);
}

static void visit_name(void *context, const char *path)
{
    struct indexing *indexing = context;
    if (++indexing->entry_count > MOST_INDEXED_ENTRIES)
        return;
    if (!has_ending(path, ".sym")) {
        indexing->index->lacks_memory |= !us_folder_each(path, visit_build, indexing);
        return;
    }
    unspool_error error = {0};
    struct object *file = us_object_open(path, NULL, (struct warner){0}, &error);
    if (file && file->breakpad)
        add_to_index(indexing->index, file->breakpad->debug_id, path);
    indexing->index->lacks_memory |= error.status == UNSPOOL_ERROR_NO_MEMORY;
    us_object_close(file);
}

static void try_indexed_file(void *context, const char *path)
{
    if (has_ending(path, ".sym") || has_ending(path, ".sym.gz"))
        us_search_try(context, "%s", path);
}

static void try_by_id(struct search *search, const char *store, struct store_index *index,
                      const char *debug_id)
{
    if (once_begin(&index->built)) {
        index->lacks_memory |= !us_folder_each(store, visit_name, &(struct indexing){index, 0});
        us_once_end(&index->built);
    }
    const struct dict_entry *entry = us_dict_find(&index->by_id, bytes_of_string(debug_id));
    const char *path = entry ? entry->value.pointer : NULL;
    if (path) {
        try_indexed_file(search, path);
        us_search_each_in(search, path, try_indexed_file);
    }
    if (!search->found && index->lacks_memory)
        us_search_lacks_memory(search);
}

static void try_build(void *search, const char *folder)
{
    us_search_each_in(search, folder, try_indexed_file);
}

/* With no debug id to go by, each build of the PDB that has the binary's name is tried. */
static void try_every_build(struct search *search, const char *store, const char *name)
{
    const char *dot = strrchr(name, '.');
    struct text folder = {0};
    us_text_format(&folder, "%s/%.*s.pdb", store, (int)(dot ? (size_t)(dot - name) : strlen(name)),
                   name);
    search->is_guessing = true;
    if (us_search_string(search, &folder))
        us_search_each_in(search, folder.data, try_build);
    us_text_free(&folder);
}

static void try_local_stores(struct search *search, const struct wanted_symbols *wanted)
{
    const unspool_locator *locator = search->locator;
    if (wanted->named_path && us_is_named_as_symbol_file(wanted->named_path))
        us_search_try(search, "%s", wanted->named_path);
    for (size_t i = 0; i < locator->stores.count && !search->found; i++) {
        const char *store = locator->debug_dirs.items[i];
        size_t tried_size = search->tried.size;
        unspool_status status = search->status;
        try_by_name(search, store, wanted);
        /* What was found by name, and refused, would only be found again. */
        bool was_refused = search->tried.size != tried_size && search->status != status;
        search->is_guessing = was_refused;
        if (!search->found && wanted->evidence->build_id.size)
            try_by_id(search, store, &locator->stores.items[i], wanted->debug_id);
        else if (!search->found)
            try_every_build(search, store, wanted->name);
        search->is_guessing = false;
    }
}

/* ---- Servers ---- */

static void fetch(struct search *search, const struct wanted_symbols *wanted, int name_size)
{
    const unspool_locator *locator = search->locator;
    struct text key = {0};
    us_text_format(&key, "%.*s/%s/%.*s.sym", name_size, wanted->name, wanted->debug_id,
                   MIN(name_size, stem_size(wanted->name)), wanted->name);
    char path[LONGEST_FETCHED_PATH];
    if (key.failed)
        us_search_lacks_memory(search);
    else if (locator->fetch_symbols(locator->fetch_context, us_text_string(&key), path,
                                    sizeof path))
        us_search_try_download(search, path);
    else
        us_text_format(&search->tried, "%s%s on the symbol servers", search->tried.size ? ", " : "",
                       key.data);
    us_text_free(&key);
}

/* A process maps libz.so.1.2.13, which dump_syms files under its soname: libz.so.1. */
static void try_servers(struct search *search, const struct wanted_symbols *wanted)
{
    const char *name = wanted->name, *version = strstr(name, ".so.");
    fetch(search, wanted, (int)strlen(name));
    const char *minor = version ? strchr(version + strlen(".so."), '.') : NULL;
    for (; minor && !search->found; minor = strchr(minor + 1, '.'))
        fetch(search, wanted, (int)(minor - name));
}

static void search_stores(struct search *search, struct wanted_symbols *wanted,
                          enum symbol_store stores)
{
    const struct evidence *evidence = wanted->evidence;
    if (wanted->format == DUMPED_PE && evidence->build_id.size && evidence->pdb_path &&
        *evidence->pdb_path)
        wanted->name = us_base_name(evidence->pdb_path, true);
    if (us_names_vdso(wanted->name))
        wanted->name = "linux-gate.so";
    /* The name is a dump's, and must not lead out of a store. */
    bool is_plain_name = wanted->name[strspn(wanted->name, ".")] && !strchr(wanted->name, '\\');
    if (search->found || !is_plain_name || (!evidence->build_id.size && !evidence->image_size) ||
        (!evidence->build_id.size && wanted->format != DUMPED_PE))
        return;
    write_debug_id(wanted->debug_id, wanted->format, evidence->build_id);

    struct search outer = *search;
    search->build_id = (struct bytes){0};
    search->find_fault = find_fault;
    search->context = wanted;
    search->prefers_dwarf = false;
    if (stores == STORES_LOCAL)
        try_local_stores(search, wanted);
    else if (search->locator->fetch_symbols)
        try_servers(search, wanted);
    search->build_id = outer.build_id;
    search->find_fault = outer.find_fault;
    search->context = outer.context;
    search->prefers_dwarf = outer.prefers_dwarf;
}

void us_search_symbol_stores(struct search *search, const struct wanted_binary *binary,
                             enum symbol_store stores)
{
    struct wanted_symbols wanted = {
        .format = binary->system == SYSTEM_WINDOWS ? DUMPED_PE
                  : binary->system == SYSTEM_APPLE ? DUMPED_MACHO
                                                   : DUMPED_ELF,
        .name = us_base_name(binary->path, binary->system == SYSTEM_WINDOWS),
        .named_path = binary->named_path,
        .evidence = &binary->evidence,
        .arch = binary->arch_is_of_kernel ? UNSPOOL_ARCH_UNKNOWN : binary->arch,
        .mapping = binary->base ? NULL : &binary->mapping,
    };
    search_stores(search, &wanted, stores);
}

void us_search_symbol_stores_for(struct search *search, const struct object *binary,
                                 enum symbol_store stores)
{
    if (search->found || us_object_section(binary, ".debug_info") || binary->pdb)
        return;
    struct evidence evidence = {.build_id = binary->build_id};
    struct wanted_symbols wanted = {
        .format = binary->is_apple ? DUMPED_MACHO : DUMPED_ELF,
        .evidence = &evidence,
        .arch = binary->arch,
    };
    struct pe_identity identity;
    if (us_pe_identity(binary, &identity)) {
        wanted.format = DUMPED_PE;
        evidence.time_stamp = identity.time_stamp;
        evidence.image_size = identity.image_size;
        evidence.pdb_path = identity.pdb_path;
    }
    wanted.name = us_base_name(binary->loaded_path ? binary->loaded_path : binary->path,
                               wanted.format == DUMPED_PE);
    search_stores(search, &wanted, stores);
    if (search->found)
        search->found->link_base = us_link_base(binary);
}
