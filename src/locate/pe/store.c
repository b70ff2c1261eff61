#include "locate/pe/store.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/system.h"
#include "object/debug_id.h"
#include "object/pe/pe.h"

/*
 * Windows ignores case, so its tools do not agree on it. Gives a copy for the caller to free, or
 * NULL if the text has no capitals or memory ran out.
 */
static char *in_lower_case(struct search *search, const char *text)
{
    if (!strpbrk(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        return NULL;
    char *copy = strdup(text);
    if (!copy)
        us_search_lacks_memory(search);
    for (char *at = copy; at && *at; at++)
        *at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
    return copy;
}

/* Asking first keeps paths that no store has out of the list of what was tried. */
static bool exists(struct search *search, const char *folder, const char *name)
{
    struct text path = {0};
    us_text_format(&path, "%s/%s", folder, name);
    char *real = path.failed ? NULL : us_real_path(us_text_string(&path));
    bool is_there = real != NULL;
    if (path.failed || (!real && errno == ENOMEM))
        us_search_lacks_memory(search);
    free(real);
    us_text_free(&path);
    return is_there;
}

/* STORE/NAME is the file itself, or a folder that has a folder for each key. */
static void try_entry(struct search *search, const char *entry, const char *name, const char *key)
{
    if (!exists(search, entry, ".")) {
        us_search_try(search, "%s", entry);
        return;
    }
    us_search_try(search, "%s/%s/%s", entry, key, name);
    char *lower_key = search->found ? NULL : in_lower_case(search, key);
    if (lower_key)
        us_search_try(search, "%s/%s/%s", entry, lower_key, name);
    free(lower_key);
}

static void try_in_store(struct search *search, const char *store, const char *name,
                         const char *key)
{
    if (exists(search, store, "index2.txt")) /* A large store has one more level. */
        us_search_try(search, "%s/%.2s/%s/%s/%s", store, name, name, key, name);
    if (search->found || !exists(search, store, name))
        return;
    struct text text = {0};
    us_text_format(&text, "%s/%s", store, name);
    const char *entry = us_search_string(search, &text);
    if (entry)
        try_entry(search, entry, name, key);
    us_text_free(&text);
}

/* Each folder may be a store, or hold the file itself. Frees `key_text`. */
static void try_folders(struct search *search, const char *name, struct text *key_text)
{
    const unspool_locator *locator = search->locator;
    const char *key = *name && !search->found ? us_search_string(search, key_text) : NULL;
    char *lower_name = key ? in_lower_case(search, name) : NULL;
    for (size_t i = 0; key && !search->found && i <= locator->debug_dirs.count; i++) {
        const char *folder = i ? locator->debug_dirs.items[i - 1] : locator->symfs;
        if (*folder)
            try_in_store(search, folder, name, key);
        if (*folder && lower_name && !search->found)
            try_in_store(search, folder, lower_name, key);
    }
    free(lower_name);
    us_text_free(key_text);
}

/* A path that begins with two separators would take Windows to the network. */
static void try_recorded_path(struct search *search, const char *path)
{
    if (search->found || strspn(path, "/\\") >= 2)
        return;
    char *local = strdup(path);
    if (!local) {
        us_search_lacks_memory(search);
        return;
    }
    for (char *at = local; (at = strchr(at, '\\'));)
        *at = '/';
    const char *rooted = local + (*local && local[1] == ':' ? 2 : 0);
    if (*search->locator->symfs && *rooted == '/')
        us_search_try(search, "%s%s", search->locator->symfs, rooted);
    us_search_try(search, "%s", local);
    if (rooted != local && *rooted == '/' && (*local | ' ') == 'z') /* Wine's name for the root. */
        us_search_try(search, "%s", rooted);
    free(local);
}

static const char *check_pdb(struct search *search, struct object *candidate)
{
    const struct object *binary = search->context;
    if (!candidate->pdb)
        return "it is not a PDB";
    candidate->link_base = binary->link_base;
    return bytes_equal(binary->build_id, candidate->build_id) ? NULL
                                                              : "its GUID or age does not match";
}

static void add_pdb_key(struct text *key, struct bytes build_id)
{
    char id[DEBUG_ID_ROOM];
    write_debug_id(id, DUMPED_PE, build_id);
    text_add_string(key, id);
}

void us_search_stores_for_pdb(struct search *search, const char *name, struct bytes build_id)
{
    struct text key = {0};
    add_pdb_key(&key, build_id);
    try_folders(search, name, &key);
}

void us_search_for_pdb(struct search *search, const struct object *binary)
{
    struct pe_identity identity;
    if (!us_pe_identity(binary, &identity) || !identity.pdb_path)
        return;
    const char *name = us_base_name(identity.pdb_path, true);
    search->context = binary;
    search->find_fault = check_pdb;
    us_search_try_beside(search, binary, name);
    us_search_stores_for_pdb(search, name, binary->build_id);
    if (name != identity.pdb_path)
        try_recorded_path(search, identity.pdb_path);
}

static void add_pe_key(struct text *key, uint32_t time_stamp, uint32_t image_size)
{
    us_text_format(key, "%08" PRIX32 "%" PRIx32, time_stamp, image_size);
}

void us_search_stores_for_pe(struct search *search, const char *name, uint32_t time_stamp,
                             uint32_t image_size)
{
    struct text key = {0};
    add_pe_key(&key, time_stamp, image_size);
    try_folders(search, name, &key);
}

void us_add_store_keys(struct text *out, uint32_t time_stamp, uint32_t image_size,
                       struct bytes build_id)
{
    text_add_string(out, "key ");
    add_pe_key(out, time_stamp, image_size);
    if (!build_id.size)
        return;
    text_add_string(out, ", and for its PDB ");
    add_pdb_key(out, build_id);
}
