#include "unwind/cache.h"

#include <stdlib.h>

#include "base/map.h"
#include "unwind/generated.h"

enum {
    CACHED_ROWS = 256,
    CACHED_SCOPES = 128,
    FIRST_ENTRIES = 1 << 11,
    SCOPE_GRAIN = 1 << 20, /* Addresses this close together share a slot among the scopes. */
    PAIR_SIZE = 2 * sizeof(struct cache_entry),
};

/*
 * Addresses of a space whose entries have one key. In a module's mapping, entries go by link-time
 * address, so they outlive a change of mappings and serve every process. Elsewhere they go by
 * run-time address, and the key is key_of_space().
 */
struct scope {
    uint64_t space_stamp;
    const struct arch *arch; /* A module has no rules for a walk of another architecture. */
    uint64_t start, size;
    uint64_t load_bias, key;
    const void *tag; /* For the entries that have none. */
};

struct cached_scopes {
    struct scope last, others[CACHED_SCOPES];
};

bool us_cache_init(struct rule_cache *cache, size_t entry_count)
{
    /* Entries are cleared as they come into use, so that the rest cost no pages. */
    char *memory = malloc(PAIR_SIZE + (CACHED_FRAMES + entry_count) * sizeof *cache->entries);
    *cache = (struct rule_cache){
        .slot_mask = MIN(entry_count, FIRST_ENTRIES) - 1,
        .capacity = entry_count,
        .scopes = calloc(1, sizeof *cache->scopes),
        .rows = calloc(CACHED_ROWS, sizeof *cache->rows),
        .row_mask = CACHED_ROWS - 1,
        .allocation = memory,
    };
    if (!memory || !cache->scopes || !cache->rows) {
        us_cache_free(cache);
        return false;
    }
    cache->frames = (struct cache_entry *)(memory + (PAIR_SIZE - (uintptr_t)memory % PAIR_SIZE));
    cache->entries = cache->frames + CACHED_FRAMES;
    memset(cache->frames, 0, (CACHED_FRAMES + cache->slot_mask + 1) * sizeof *cache->entries);
    return true;
}

void us_cache_free(struct rule_cache *cache)
{
    free(cache->allocation);
    free(cache->scopes);
    free(cache->rows);
}

/* ---- Steps ---- */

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
        return region->code->stamp + arch->key;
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

/* ---- Entries ---- */

/* Spreads the modules and processes that have code at the same addresses. */
static uint64_t spread(uint64_t key)
{
    return key * 0x9e3779b97f4a7c15 >> 40;
}

/*
 * As little as can be: this lies on the chain of dependent loads that bounds a walk's speed. The
 * shift fills the low bits, which are zero in Arm's addresses.
 */
static size_t slot_of(size_t slot_mask, uint64_t address, uint64_t key)
{
    return (size_t)(address ^ spread(key) ^ address >> 2) & slot_mask;
}

static ALWAYS_INLINE const struct cache_entry *probe(const struct rule_cache *cache,
                                                     uint64_t address, uint64_t key)
{
    size_t slot = slot_of(cache->slot_mask, address, key);
    const struct cache_entry *first = &cache->entries[slot], *second = &cache->entries[slot ^ 1];
    if (LIKELY(first->address == address && first->key == key))
        return first;
    return second->address == address && second->key == key ? second : NULL;
}

/* A small program's rules stay close together, and a large one's do not push each other out. */
static void use_twice_the_entries(struct rule_cache *cache)
{
    size_t count = cache->slot_mask + 1;
    cache->slot_mask += count;
    memset(cache->entries + count, 0, count * sizeof *cache->entries);
    for (struct cache_entry *entry = cache->entries; entry < cache->entries + count; entry++) {
        if (entry->key && slot_of(count, entry->address, entry->key)) {
            entry[count] = *entry;
            entry->key = 0;
        }
    }
}

static struct cache_entry *insert(struct rule_cache *cache, struct cache_entry entry)
{
    if (++cache->insertions > cache->slot_mask / 4 && cache->slot_mask + 1 < cache->capacity)
        use_twice_the_entries(cache);
    size_t slot = slot_of(cache->slot_mask, entry.address, entry.key);
    if (cache->entries[slot].key)
        cache->entries[slot ^ 1] = cache->entries[slot];
    cache->entries[slot] = entry;
    return &cache->entries[slot];
}

static struct tag_start *chosen_tag(const struct rule_cache *cache, const struct region *region,
                                    uint64_t runtime_address, unspool_address_kind kind)
{
    return cache->choose_tag ? cache->choose_tag(cache->tag_context, region, runtime_address, kind)
                             : NULL;
}

/* What identifies the entries by link-time address of a region that has a module or code. */
static uint64_t stamp_of_entries(const struct rule_cache *cache, const struct arch *arch,
                                 const struct region *region)
{
    if (region->code)
        return stamp_of(arch, region);
    return cache->choose_tag ? ((const struct tag_group *)region->tag)->stamp
                             : region->module->stamp;
}

/* It has a tag only if a `tag_fn` chose one, as a module's mappings may differ in theirs. */
static const struct cache_entry *link_time_entry(struct rule_cache *cache, const struct arch *arch,
                                                 const struct region *region,
                                                 uint64_t runtime_address,
                                                 unspool_address_kind kind)
{
    uint64_t address = runtime_address - region->load_bias;
    uint64_t key = stamp_of_entries(cache, arch, region) + kind;
    const struct cache_entry *found = probe(cache, address, key);
    if (found)
        return found;
    struct tag_start *tag = chosen_tag(cache, region, runtime_address, kind);
    union step_bits known = {tag ? atomic_load_explicit(&tag->step, memory_order_relaxed) : 0};
    if (!known.bits) {
        known.step = us_find_step(cache, arch, region, runtime_address, kind);
        if (tag)
            atomic_store_explicit(&tag->step, known.bits, memory_order_relaxed);
    }
    return insert(cache, (struct cache_entry){address, key, tag, known.step});
}

static const struct cache_entry *
add_run_time_entry(struct rule_cache *cache, const unspool_space *space, const struct arch *arch,
                   const struct region *region, uint64_t runtime_address, unspool_address_kind kind)
{
    struct cache_entry entry;
    if (stamp_of(arch, region)) {
        entry = *link_time_entry(cache, arch, region, runtime_address, kind);
    } else {
        entry.step = us_find_step(cache, arch, region, runtime_address, kind);
        entry.tag = chosen_tag(cache, region, runtime_address, kind);
    }
    entry.address = runtime_address;
    entry.key = key_of_space(space, arch) + kind;
    entry.tag = entry.tag || !region ? entry.tag : region->tag;
    return insert(cache, entry);
}

/* ---- Scopes ---- */

static bool scope_holds(const struct scope *scope, const unspool_space *space, uint64_t address)
{
    return scope->space_stamp == space->stamp && address - scope->start < scope->size;
}

static struct scope *slot_of_scope(const struct rule_cache *cache, const unspool_space *space,
                                   uint64_t address)
{
    uint64_t grain = address / SCOPE_GRAIN;
    grain += spread(space->stamp + grain / CACHED_SCOPES);
    return &cache->scopes->others[grain % CACHED_SCOPES];
}

static NOINLINE struct scope find_scope(const struct rule_cache *cache, const unspool_space *space,
                                        const struct arch *arch, uint64_t address)
{
    const struct region *region = us_space_region(space, address);
    /* Generated code comes in many small regions, which may hide parts of a module. */
    if (!stamp_of(arch, region) ||
        us_space_overlap(space, LAYER_CODE, region->start, region->end - 1))
        return (struct scope){space->stamp, arch, address - address % SCOPE_GRAIN, SCOPE_GRAIN,
                              .key = key_of_space(space, arch)};
    return (struct scope){.space_stamp = space->stamp,
                          .arch = arch,
                          .start = region->start,
                          .size = region->end - region->start,
                          .load_bias = region->load_bias,
                          .key = stamp_of_entries(cache, arch, region),
                          .tag = region->tag};
}

static const struct scope *enter_scope(struct rule_cache *cache, const unspool_space *space,
                                       const struct arch *arch, uint64_t address)
{
    struct scope *last = &cache->scopes->last;
    if (!scope_holds(last, space, address) || last->arch != arch) {
        struct scope *cached = slot_of_scope(cache, space, address);
        if (!scope_holds(cached, space, address) || cached->arch != arch)
            *cached = find_scope(cache, space, arch, address);
        *last = *cached;
    }
    return last;
}

/* ---- Lookups ---- */

void us_cache_look_up(struct rule_cache *cache, const unspool_space *space, const struct arch *arch,
                      uint64_t runtime_address, unspool_address_kind kind,
                      struct cache_entry *entry)
{
    uint64_t instruction = runtime_address - (kind == UNSPOOL_ADDRESS_RETURN);
    const struct scope *scope = enter_scope(cache, space, arch, instruction);
    const struct cache_entry *found =
        probe(cache, runtime_address - scope->load_bias, scope->key + kind);
    if (UNLIKELY(!found)) {
        cache->misses++;
        const struct region *region = us_space_region(space, instruction);
        found = scope->key == key_of_space(space, arch)
                    ? add_run_time_entry(cache, space, arch, region, runtime_address, kind)
                    : link_time_entry(cache, arch, region, runtime_address, kind);
    }
    *entry = (struct cache_entry){runtime_address, key_of_space(space, arch) + kind,
                                  found->tag ? found->tag : scope->tag, found->step};
}

const struct cache_entry *us_cache_entry(struct rule_cache *cache, const unspool_space *space,
                                         const struct arch *arch, uint64_t runtime_address,
                                         unspool_address_kind kind)
{
    return cache_entry_of_frame(cache, space, arch, key_of_space(space, arch), runtime_address,
                                kind, 0);
}

void us_cache_prefetch(const struct rule_cache *cache, const unspool_space *space, uint64_t pc)
{
    const struct scope *scope = slot_of_scope(cache, space, pc);
    if (!scope_holds(scope, space, pc))
        scope = &cache->scopes->last;
    __builtin_prefetch(
        &cache->entries[slot_of(cache->slot_mask, pc - scope->load_bias, scope->key)]);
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
