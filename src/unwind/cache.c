#include "unwind/cache.h"

#include <stdlib.h>

#include "base/map.h"
#include "unwind/generated.h"

enum {
    CACHED_ROWS = 256,
    FIRST_ENTRIES = 1 << 13,
    PAIR_SIZE = 2 * sizeof(struct cache_entry),
};

bool us_cache_init(struct rule_cache *cache, size_t entry_count)
{
    /* Entries are cleared as they come into use, so that the rest cost no pages. */
    char *memory = malloc(PAIR_SIZE + entry_count * sizeof *cache->entries);
    *cache = (struct rule_cache){
        .slot_mask = MIN(entry_count, FIRST_ENTRIES) - 1,
        .capacity = entry_count,
        .rows = calloc(CACHED_ROWS, sizeof *cache->rows),
        .row_mask = CACHED_ROWS - 1,
        .allocation = memory,
    };
    if (!memory || !cache->rows) {
        us_cache_free(cache);
        return false;
    }
    cache->entries = (struct cache_entry *)(memory + (PAIR_SIZE - (uintptr_t)memory % PAIR_SIZE));
    memset(cache->entries, 0, (cache->slot_mask + 1) * sizeof *cache->entries);
    return true;
}

void us_cache_free(struct rule_cache *cache)
{
    free(cache->allocation);
    free(cache->rows);
}

static bool offset_from_base(const struct row *row, struct rule rule, int16_t *offset)
{
    return rule.kind == RULE_AT_CFA &&
           !__builtin_add_overflow(row->cfa.offset, rule.offset, offset);
}

static struct step step_of_row(const struct arch *arch, const struct row *row)
{
    unspool_end end = row_end_of_walk(row);
    if (end == UNSPOOL_END_OTHER_STACK && row->crossing)
        return (struct step){.kind = STEP_SWITCH};
    if (end)
        return (struct step){.kind = STEP_END, .method = (uint8_t)end};

    struct step full = {.kind = STEP_FULL}, step = {.method = row->method};
    struct rule return_rule = row->registers[row->return_column];
    struct rule fp_rule = row->registers[arch->fp];
    bool is_from_sp = row->cfa.base == arch->sp;
    if (row->is_signal_frame || row->follows_clone || row->cfa.kind != RULE_IS_REGISTER ||
        (!is_from_sp && row->cfa.base != arch->fp) ||
        row->registers[arch->sp].kind != RULE_UNCHANGED ||
        __builtin_add_overflow(row->cfa.offset, 0, &step.cfa_offset))
        return full;

    if (return_rule.kind == RULE_UNCHANGED) {
        step.kind = STEP_LEAF;
        bool has_link_register =
            row->return_column == arch->return_column && arch_has_link_register(arch);
        return has_link_register && is_from_sp && fp_rule.kind == RULE_UNCHANGED ? step : full;
    }
    if (row->method == UNSPOOL_METHOD_INSTRUCTIONS)
        step.kind = is_from_sp ? STEP_CHECKED_FROM_SP : STEP_CHECKED_FROM_FP;
    else
        step.kind = is_from_sp ? STEP_FROM_SP : STEP_FROM_FP;
    if (!offset_from_base(row, return_rule, &step.return_offset))
        return full;
    step.fp_offset = step.return_offset;
    if (fp_rule.kind == RULE_UNCHANGED)
        return step;
    bool is_saved = offset_from_base(row, fp_rule, &step.fp_offset);
    return is_saved && step.fp_offset != step.return_offset ? step : full;
}

/* What identifies a region's rules, wherever it lies; 0 if it has none for this architecture. */
static uint64_t stamp_of(const struct arch *arch, const struct region *region)
{
    if (region && region->code)
        return region->code->stamp;
    bool has_module = region && region->module && us_arch(region->module->binary->arch) == arch;
    return has_module ? region->module->stamp : 0;
}

static void find_row(struct rule_cache *cache, const struct arch *arch, const struct region *region,
                     uint64_t runtime_address, unspool_address_kind kind, struct cached_row *found)
{
    found->link_address = runtime_address - region->load_bias;
    found->key = stamp_of(arch, region) + kind;
    found->result =
        region->code
            ? us_find_generated_row(region->code, arch, found->link_address, kind, &found->row)
            : us_find_row(region->module, found->link_address, kind, &cache->room, &found->row);
}

struct step us_find_step(struct rule_cache *cache, const struct arch *arch,
                         const struct region *region, uint64_t runtime_address,
                         unspool_address_kind kind)
{
    if (!stamp_of(arch, region))
        return (struct step){.kind = region ? STEP_UNKNOWN_CODE : STEP_UNMAPPED};
    struct cached_row *found = &cache->latest;
    find_row(cache, arch, region, runtime_address, kind, found);
    if (found->result == LOOKUP_DAMAGED)
        return (struct step){.kind = STEP_END, .method = UNSPOOL_END_BAD_DATA};
    const struct row *row = &found->row;
    if (!region->code && region->module->binary->breakpad &&
        (found->result != LOOKUP_FOUND ||
         (!row_end_of_walk(row) && (row->is_rough || row->holds_only_at_calls))))
        return (struct step){.kind = STEP_SYMBOL_FILE};
    return found->result == LOOKUP_FOUND ? step_of_row(arch, row)
                                         : (struct step){.kind = STEP_GUESS};
}

static const struct cache_entry *probe(const struct rule_cache *cache, uint64_t address,
                                       uint64_t key)
{
    size_t slot = cache_slot(cache->slot_mask, address, cache_salt(key));
    return cache_probe(cache->entries, slot, address, key);
}

/* A small program's rules stay close together, and a large one's do not push each other out. */
static void use_twice_the_entries(struct rule_cache *cache)
{
    size_t count = cache->slot_mask + 1;
    cache->slot_mask += count;
    memset(cache->entries + count, 0, count * sizeof *cache->entries);
    for (struct cache_entry *entry = cache->entries; entry < cache->entries + count; entry++) {
        if (entry->key && cache_slot(count, entry->address, cache_salt(entry->key))) {
            entry[count] = *entry;
            entry->key = 0;
        }
    }
}

static struct cache_entry *insert(struct rule_cache *cache, struct cache_entry entry)
{
    if (++cache->insertions > cache->slot_mask / 4 && cache->slot_mask + 1 < cache->capacity)
        use_twice_the_entries(cache);
    size_t slot = cache_slot(cache->slot_mask, entry.address, cache_salt(entry.key));
    if (cache->entries[slot].key)
        cache->entries[slot ^ 1] = cache->entries[slot];
    cache->entries[slot] = entry;
    return &cache->entries[slot];
}

static const void *tag_at(const struct rule_cache *cache, const struct region *region,
                          uint64_t runtime_address, unspool_address_kind kind)
{
    if (cache->choose_tag)
        return cache->choose_tag(cache->tag_context, region, runtime_address, kind);
    return region ? region->tag : NULL;
}

/* What identifies the entries by link-time address of a region that has a module or code. */
static uint64_t stamp_of_entries(const struct rule_cache *cache, const struct region *region)
{
    if (region->code)
        return region->code->stamp;
    return cache->choose_tag ? ((const struct tag_group *)region->tag)->stamp
                             : region->module->stamp;
}

/* Entries by link-time address outlive a change of mappings, and serve every process. */
static const struct cache_entry *module_entry(struct rule_cache *cache, const struct arch *arch,
                                              const struct region *region, uint64_t runtime_address,
                                              unspool_address_kind kind)
{
    struct cache_entry entry = {.address = runtime_address - region->load_bias,
                                .key = stamp_of_entries(cache, region) + kind};
    const struct cache_entry *found = probe(cache, entry.address, entry.key);
    if (found)
        return found;
    entry.tag = tag_at(cache, region, runtime_address, kind);
    struct tag_start *shared = cache->choose_tag ? (struct tag_start *)entry.tag : NULL;
    union step_bits known = {shared ? atomic_load_explicit(&shared->step, memory_order_relaxed)
                                    : 0};
    if (!known.bits) {
        known.step = us_find_step(cache, arch, region, runtime_address, kind);
        if (shared)
            atomic_store_explicit(&shared->step, known.bits, memory_order_relaxed);
    }
    entry.step = known.step;
    return insert(cache, entry);
}

const struct cache_entry *us_cache_entry(struct rule_cache *cache, const unspool_space *space,
                                         const struct arch *arch, uint64_t runtime_address,
                                         unspool_address_kind kind)
{
    struct cache_entry entry = {.address = runtime_address, .key = space->stamp + kind};
    const struct cache_entry *found = probe(cache, entry.address, entry.key);
    if (found)
        return found;

    cache->misses++;
    const struct region *region =
        us_space_region(space, runtime_address - (kind == UNSPOOL_ADDRESS_RETURN));
    if (stamp_of(arch, region)) {
        found = module_entry(cache, arch, region, runtime_address, kind);
        entry.step = found->step;
        entry.tag = cache->choose_tag ? found->tag : region->tag;
    } else {
        entry.step = us_find_step(cache, arch, region, runtime_address, kind);
        entry.tag = tag_at(cache, region, runtime_address, kind);
    }
    return insert(cache, entry);
}

void us_cache_prefetch(const struct rule_cache *cache, const unspool_space *space, uint64_t pc)
{
    __builtin_prefetch(&cache->entries[cache_slot(cache->slot_mask, pc, cache_salt(space->stamp))]);
    const struct region *region = us_space_region(space, pc);
    if (region && region->module)
        __builtin_prefetch(
            &cache->entries[cache_slot(cache->slot_mask, pc - region->load_bias,
                                       cache_salt(stamp_of_entries(cache, region)))]);
}

const struct row *us_cache_row(struct rule_cache *cache, const struct arch *arch,
                               const struct region *region, uint64_t runtime_address,
                               unspool_address_kind kind)
{
    uint64_t stamp = stamp_of(arch, region), key = stamp + kind;
    if (!stamp)
        return NULL;
    uint64_t link_address = runtime_address - region->load_bias;
    struct cached_row *cached = &cache->rows[hash_mix(link_address ^ key << 32) & cache->row_mask];
    if (cached->link_address != link_address || cached->key != key) {
        if (cache->latest.link_address == link_address && cache->latest.key == key)
            *cached = cache->latest;
        else
            find_row(cache, arch, region, runtime_address, kind, cached);
    }
    return cached->result == LOOKUP_FOUND ? &cached->row : NULL;
}
