#include "perf/data/used_code.h"

#include <stdlib.h>

#include "base/sort.h"
#include "perf/name_entries.h"
#include "profile/guests.h"

enum {
    LARGEST_FEATURE = 64 << 20 /* A reader ignores a larger feature. */
};

void us_use_address(struct used_code *used, uint64_t address)
{
    if (!us_map_get(&used->address_set, address))
        used->entries.failed |=
            !us_map_put(&used->address_set, address, used) || !vec_push(&used->addresses, address);
}

static bool holds_used_address(const struct used_code *used, const struct jit_change *change)
{
    const uint64_t *addresses = used->addresses.items;
    size_t count = used->addresses.count;
    size_t below = change->start
                       ? count_keys_up_to(addresses, count, sizeof *addresses, change->start - 1)
                       : 0;
    return below < count && addresses[below] - change->start < change->size;
}

/* Code is kept with all its moves, or it would still seem to lie where it has left. */
static bool find_used_codes(const struct used_code *used, const struct jit_changes *changes,
                            struct map *codes)
{
    for (size_t i = 0; i < changes->list.count; i++) {
        const struct jit_change *change = &changes->list.items[i];
        if (holds_used_address(used, change) &&
            !us_map_put(codes, change->code->stamp, change->code))
            return false;
    }
    return true;
}

static bool add_changes(const struct jit_changes *changes, const struct map *used_codes,
                        struct text *out)
{
    /* --guest finds a wasm module by the names of all its functions, used or not. */
    bool keeps_all_names = us_may_list_guests(changes), has_memory = true;
    struct dict indexes = {0}; /* Of the entries of code, plus one, by the code's stamp. */
    for (size_t i = 0, code_count = 0; has_memory && i < changes->list.count; i++) {
        const struct jit_change *change = &changes->list.items[i];
        const uint64_t *stamp = &change->code->stamp;
        bool is_used = us_map_get(used_codes, *stamp) != NULL;
        if (!is_used && !keeps_all_names)
            continue;
        struct dict_entry *index =
            us_dict_intern(&indexes, (struct bytes){(const uint8_t *)stamp, sizeof *stamp});
        has_memory = index != NULL;
        if (index && index->value.number) {
            us_add_move_entry(out, change, (size_t)index->value.number - 1);
        } else if (index) {
            us_add_code_entry(out, change, is_used);
            index->value.number = ++code_count;
        }
    }
    us_dict_free(&indexes);
    return has_memory;
}

bool us_keep_used_code(struct used_code *used, const struct stored_log *log,
                       const struct warner *warner)
{
    if (used->sorted_count != used->addresses.count &&
        !us_sort_by_key(used->addresses.items, used->addresses.count, sizeof(uint64_t)))
        return false;
    used->sorted_count = used->addresses.count;

    size_t start = used->entries.size;
    struct map codes = {0};
    us_add_log_entry(&used->entries, log);
    bool has_memory = find_used_codes(used, &log->changes, &codes) &&
                      add_changes(&log->changes, &codes, &used->entries);
    us_map_free(&codes);
    if (used->entries.size > LARGEST_FEATURE) {
        used->entries.size = start;
        us_warn(warner,
                "%s: its names are not stored, as the file has room for %d MB; keep this log",
                log->path, LARGEST_FEATURE >> 20);
    }
    return has_memory && !used->entries.failed;
}

void us_used_code_free(struct used_code *used)
{
    us_map_free(&used->address_set);
    free(used->addresses.items);
    us_text_free(&used->entries);
}
