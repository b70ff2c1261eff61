#include "profile/binaries.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/stamp.h"
#include "locate/locator.h"
#include "profile/binary_files.h"
#include "profile/source.h"

enum {
    MOST_FILES_WARNED_OF = 10,
};

/* ---- Counting bytes ---- */

/* No other thread may use the binary meanwhile. */
static void count_binary(struct binaries *binaries, struct binary *binary)
{
    size_t size = sizeof *binary + arena_size(&binary->strings) + size_of_locations(binary) +
                  arena_size(&binary->rendering_memory);
    binaries->size += size - atomic_exchange(&binary->counted_size, size);
    if (binary->file)
        us_count_file(binaries, binary->file);
}

/* ---- Files ---- */

/* Returns false if memory ran out. */
static bool open_file(struct binaries *binaries, struct binary *binary,
                      const struct mapping *mapping)
{
    struct bytes path = us_without_deleted_mark(bytes_of_string(binary->path));
    if (!(binary->file_path = us_arena_string(&binary->strings, path.data, path.size)))
        return false;
    if (mapping->has_no_file)
        return true;

    struct found_binary found = {0};
    if (!us_attach_file(binaries, binary, mapping, &found))
        return false;
    binary->was_sought_too_late = !binary->file && binaries->source->origin.is_watched &&
                                  !us_is_watched_and_there(binaries, mapping->pid);
    struct bytes id = binary->file ? binary->file->module->binary->build_id : mapping->build_id;
    binary->build_id = (struct bytes){us_arena_copy(&binary->strings, id.data, id.size), id.size};
    const char *trouble = found.trouble.message;
    if (found.trouble.status)
        binary->trouble = us_arena_string(&binary->strings, trouble, strlen(trouble));
    return binary->build_id.data && (!found.trouble.status || binary->trouble);
}

struct region us_region_of_mapping(const struct binary *binary, const struct mapping *mapping)
{
    uint64_t file_bias = mapping->start - mapping->file_offset, load_bias;
    struct region region = {mapping->start, mapping->end, file_bias, file_bias, .tag = binary};
    if (binary->file && us_load_bias_of(binary->file->module->binary, &binary->placement,
                                        file_mapping_of(mapping), &load_bias)) {
        region.load_bias = load_bias;
        region.module = binary_module(binary);
        region.has_debug_file = !region.module;
    }
    return region;
}

/* ---- Binaries ---- */

static bool is_apk(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && strcmp(ending, ".apk") == 0;
}

static void add_identity(const struct mapping *mapping, struct text *identity)
{
    if (mapping->kind == BINARY_ANONYMOUS && !mapping->is_jitdump)
        us_text_format(identity, "/tmp/perf-%" PRId32 ".map", mapping->pid);
    else
        text_add_string(identity, mapping->kind == BINARY_KERNEL ? KERNEL_PATH : mapping->path);
    text_add_char(identity, '\0');
    if (is_apk(mapping->path))
        text_add_u64(identity, mapping->file_offset);
    if (mapping->kind == BINARY_FILE)
        text_add(identity, mapping->build_id.data, mapping->build_id.size);
    else if (mapping->kind > BINARY_KERNEL)
        text_add_u64(identity, mapping->start);
}

/* If two identities have one hash, the newer takes the slot, and the older may be opened again. */
static struct binary *find_binary(const struct binaries *binaries, struct bytes identity)
{
    struct binary *binary = us_map_get(&binaries->by_identity, us_hash_bytes(identity));
    return binary && bytes_equal(binary->identity, identity) ? binary : NULL;
}

static struct binary *new_binary(struct binaries *binaries, struct bytes identity,
                                 const struct mapping *mapping, uint64_t version)
{
    struct binary *binary = malloc(sizeof *binary);
    if (!binary || !vec_push(&binaries->list, binary)) {
        free(binary);
        return NULL;
    }
    *binary = (struct binary){.locations_group = {us_new_stamp()},
                              .kind = mapping->kind,
                              .start = mapping->start,
                              .symbols = mapping->symbols,
                              .is_generated = mapping->is_generated,
                              .has_recorded_id = mapping->build_id.size > 0,
                              .inode = mapping->inode,
                              .inode_generation = mapping->inode_generation,
                              .version = version,
                              .location_lock = PTHREAD_MUTEX_INITIALIZER,
                              .rendering_lock = PTHREAD_MUTEX_INITIALIZER};
    const char *path = us_arena_copy(&binary->strings, identity.data, identity.size);
    char *name = path ? us_arena_string(&binary->strings, path, strlen(path)) : NULL;
    if (!name)
        return NULL;
    us_make_printable(name, strlen(name));
    binary->identity = (struct bytes){(const uint8_t *)path, identity.size};
    binary->path = path;
    binary->name = name;
    bool is_ready = (mapping->kind != BINARY_FILE || open_file(binaries, binary, mapping)) &&
                    us_map_put(&binaries->by_identity, us_hash_bytes(identity), binary);
    count_binary(binaries, binary);
    return is_ready ? binary : NULL;
}

/*
 * A file with no build id may be overwritten and keep its inode. This number differs for each of
 * its contents, or is 0 if they cannot be seen.
 */
static uint64_t version_of(const struct binaries *binaries, const struct mapping *mapping)
{
    const struct fingerprint *fingerprint = &mapping->fingerprint;
    struct file_status status;
    if (fingerprint->is_known)
        return hash_mix(fingerprint->hash ^ fingerprint->written) | 1;
    if (!binaries->source->origin.is_watched ||
        !us_guarded_status(&binaries->guard, mapping->path, &status) ||
        status.inode != mapping->inode)
        return 0;
    /* A mapping from before the last change showed other contents than one from after it. */
    bool is_from_before = mapping->mapped_at && status.changed > mapping->mapped_at;
    return 2 * status.changed + is_from_before;
}

static bool are_equal_or_unknown(uint64_t one, uint64_t other)
{
    return !one || !other || one == other;
}

static bool is_same_file(const struct binary *binary, const struct mapping *mapping,
                         uint64_t version)
{
    return are_equal_or_unknown(mapping->inode, binary->inode) &&
           are_equal_or_unknown(mapping->inode_generation, binary->inode_generation) &&
           (version ? version == binary->version : !binary->has_successor);
}

struct binary *us_binary_of_mapping(struct binaries *binaries, const struct mapping *mapping)
{
    bool lacks_id = mapping->kind == BINARY_FILE && !mapping->build_id.size;
    uint64_t version = lacks_id ? version_of(binaries, mapping) : 0;
    struct text *identity = &binaries->identity;
    identity->size = 0;
    add_identity(mapping, identity);
    struct binary *binary = identity->failed ? NULL : find_binary(binaries, text_bytes(identity));
    if (binary && lacks_id && !is_same_file(binary, mapping, version)) {
        binary->has_successor |= version && mapping->inode == binary->inode;
        text_add_u64(identity, mapping->inode);
        text_add_u64(identity, mapping->inode_generation);
        text_add_u64(identity, version);
        binary = identity->failed ? NULL : find_binary(binaries, text_bytes(identity));
    }
    /* A process that is still there shows the files of its container. */
    if (binary && binary->was_sought_too_late && us_is_watched_and_there(binaries, mapping->pid))
        binary = NULL;
    if (!binary && !identity->failed)
        binary = new_binary(binaries, text_bytes(identity), mapping, version);
    if (binary)
        binary->last_used = binaries->batch_number;
    return binary;
}

const struct binary *us_mistaken_binary(const struct binaries *binaries, const char *path,
                                        struct bytes build_id)
{
    const struct binary *binary =
        find_binary(binaries, (struct bytes){(const uint8_t *)path, strlen(path) + 1});
    if (!binary || binary->kind != BINARY_FILE)
        return NULL;
    return binary->file && us_build_id_matches(build_id, binary->build_id) ? NULL : binary;
}

/* ---- The end of a binary ---- */

static void warn_of(struct binaries *binaries, struct binary *binary)
{
    bool is_anonymous = binary->kind == BINARY_ANONYMOUS;
    bool has_names_anyway =
        binary->symbols.count || binary->has_stored_name || binary->is_named_by_runtime;
    /* Frames that are only named need no more than a debug file. */
    bool matters = binary->file && binary->file->is_debug_only
                       ? binary->was_walked
                       : binary->was_sampled && (!has_names_anyway || binary->was_missed);
    if (!binary->trouble || !matters || binary->was_warned_of)
        return;
    binary->was_warned_of = true;
    if (binaries->warned_count++ < MOST_FILES_WARNED_OF)
        us_warn(binaries->warner, "%s%s%s", is_anonymous ? binary->name : "",
                is_anonymous ? ": " : "", binary->trouble);
}

void us_binaries_warn(struct binaries *binaries)
{
    for (size_t i = binaries->list.count; i--;)
        warn_of(binaries, binaries->list.items[i]);
    if (binaries->warned_count > MOST_FILES_WARNED_OF)
        us_warn(binaries->warner, "and %zu more binaries like these",
                binaries->warned_count - MOST_FILES_WARNED_OF);
    binaries->warned_count = 0;
}

void us_drop_locations(struct binaries *binaries, struct binary *binary)
{
    binary->drop_count++;
    us_map_free(&binary->locations);
    us_arena_free(&binary->location_memory);
    us_arena_free(&binary->rendering_memory);
    binaries->rendered_size -= binary->rendered_size;
    binary->rendered_size = 0;
    count_binary(binaries, binary);
}

static void free_binary(struct binaries *binaries, struct binary *binary)
{
    us_drop_locations(binaries, binary);
    us_release_file(binaries, binary->file);
    binaries->size -= binary->counted_size;
    us_arena_free(&binary->strings);
    pthread_mutex_destroy(&binary->location_lock);
    pthread_mutex_destroy(&binary->rendering_lock);
    free(binary);
}

void us_forget_binary(struct binaries *binaries, struct binary *binary)
{
    warn_of(binaries, binary);
    if (find_binary(binaries, binary->identity) == binary)
        us_map_remove(&binaries->by_identity, us_hash_bytes(binary->identity));
    free_binary(binaries, binary);
}

void us_binaries_free(struct binaries *binaries)
{
    while (binaries->list.count)
        free_binary(binaries, binaries->list.items[--binaries->list.count]);
    free(binaries->list.items);
    us_arena_free(&binaries->unmapped.rendering_memory);
    us_text_free(&binaries->identity);
    us_map_free(&binaries->by_identity);
    us_map_free(&binaries->files_by_build_id);
}
