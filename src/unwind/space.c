/*
 * A persistent treap of regions. Copies share nodes and a change copies one path, so a fork costs
 * nothing, and a sample keeps its view of a process while later records change that process.
 */
#include "unwind/space.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/stamp.h"
#include "unwind/generated.h"

struct region_node {
    struct region region;
    struct region_node *left, *right;
    atomic_size_t holders;
};

/* Linux gives a process 48 bits of addresses, or more if it asks. macOS and Windows give 47. */
#define LINUX_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

static struct region_node *hold(struct region_node *node)
{
    if (node)
        atomic_fetch_add_explicit(&node->holders, 1, memory_order_relaxed);
    return node;
}

static void release(struct region_node *node)
{
    while (node && atomic_fetch_sub_explicit(&node->holders, 1, memory_order_acq_rel) == 1) {
        struct region_node *right = node->right;
        release(node->left);
        unspool_module_close(node->region.module);
        us_code_release(node->region.code);
        free(node);
        node = right;
    }
}

/* The functions below take over the holds that they are given, and set `*failed` on no memory. */

static struct region_node *new_node(struct region region, bool *failed)
{
    struct region_node *node = malloc(sizeof *node);
    if (!node) {
        *failed = true;
        return NULL;
    }
    *node = (struct region_node){.region = region, .holders = 1};
    us_module_hold(region.module);
    us_code_hold(region.code);
    return node;
}

/* The node itself if nobody else holds it, or else a copy. */
static struct region_node *make_private(struct region_node *node, bool *failed)
{
    if (!node || atomic_load_explicit(&node->holders, memory_order_acquire) == 1)
        return node;
    struct region_node *copy = new_node(node->region, failed);
    if (copy) {
        copy->left = hold(node->left);
        copy->right = hold(node->right);
    }
    release(node);
    return copy;
}

/* Salted by where the library was loaded, so that no input can choose a degenerate tree. */
static uint64_t priority(const struct region_node *node)
{
    static const char salt;
    return hash_mix(hash_mix(node->region.start) ^ (uintptr_t)&salt);
}

static struct region_node *join(struct region_node *low, struct region_node *high, bool *failed)
{
    if (!low || !high)
        return low ? low : high;
    bool low_is_top = priority(low) > priority(high);
    struct region_node *top = make_private(low_is_top ? low : high, failed);
    if (!top)
        return low_is_top ? high : low;
    if (low_is_top)
        top->right = join(top->right, high, failed);
    else
        top->left = join(low, top->left, failed);
    return top;
}

/* Parts the tree at an address. A region that spans it ends there in `low`. */
static void split(struct region_node *node, uint64_t address, struct region_node **low,
                  struct region_node **high, bool *failed)
{
    node = make_private(node, failed);
    if (!node) {
        *low = *high = NULL;
    } else if (node->region.start < address) {
        node->region.end = MIN(node->region.end, address);
        *low = node;
        split(node->right, address, &node->right, high, failed);
    } else {
        *high = node;
        split(node->left, address, low, &node->left, failed);
    }
}

const struct region *us_space_region_from(const unspool_space *space, enum layer layer,
                                          uint64_t address)
{
    const struct region *found = NULL;
    for (const struct region_node *node = space->roots[layer]; node;) {
        if (address < node->region.end) {
            found = &node->region;
            if (address >= found->start)
                break;
            node = node->left;
        } else {
            node = node->right;
        }
    }
    return found;
}

const struct region *us_space_overlap(const unspool_space *space, enum layer layer, uint64_t start,
                                      uint64_t last)
{
    const struct region *region = us_space_region_from(space, layer, start);
    return region && region->start <= last ? region : NULL;
}

const struct region *us_space_region(const unspool_space *space, uint64_t runtime_address)
{
    const struct region *code =
        us_space_overlap(space, LAYER_CODE, runtime_address, runtime_address);
    return code ? code : us_space_overlap(space, LAYER_MAPPINGS, runtime_address, runtime_address);
}

/* Works on a copy, so that a failure changes nothing. */
static bool cut_out(const unspool_space *space, enum layer layer, uint64_t start, uint64_t end,
                    struct region_node **root)
{
    bool failed = false;
    struct region_node *low, *covered, *high;
    split(hold(space->roots[layer]), start, &low, &high, &failed);
    split(high, end, &covered, &high, &failed);
    release(covered);

    const struct region *straddler = us_space_overlap(space, layer, end, end - 1);
    if (straddler) {
        struct region rest = *straddler;
        rest.start = end;
        high = join(new_node(rest, &failed), high, &failed);
    }
    *root = join(low, high, &failed);
    return !failed;
}

/* Into a gap. Only the nodes that are shared are copied, and before anything changes. */
static bool insert(struct region_node **root, const struct region *region)
{
    bool failed = false;
    struct region_node *added = new_node(*region, &failed), **place = NULL, **link = root;
    while (!failed && *link) {
        if (atomic_load_explicit(&(*link)->holders, memory_order_acquire) > 1) {
            struct region_node *copy = make_private(hold(*link), &failed);
            if (!copy)
                break;
            release(*link);
            *link = copy;
        }
        if (!place && priority(added) > priority(*link))
            place = link;
        link = (*link)->region.start < region->start ? &(*link)->right : &(*link)->left;
    }
    if (failed) {
        release(added);
        return false;
    }
    place = place ? place : link;
    split(*place, region->start, &added->left, &added->right, &failed);
    *place = added;
    return true;
}

static bool replace(unspool_space *space, enum layer layer, uint64_t start, uint64_t end,
                    const struct region *added, unspool_error *error)
{
    if (start < end && us_space_overlap(space, layer, start, end - 1)) {
        struct region_node *root;
        bool is_done = cut_out(space, layer, start, end, &root) && (!added || insert(&root, added));
        release(is_done ? space->roots[layer] : root);
        if (!is_done)
            return us_fail_memory(error);
        space->roots[layer] = root;
    } else if (!added) {
        return true;
    } else if (!insert(&space->roots[layer], added)) {
        return us_fail_memory(error);
    }
    space->stamp = us_new_stamp();
    return true;
}

bool us_space_add(unspool_space *space, enum layer layer, const struct region *region,
                  unspool_error *error)
{
    if (!replace(space, layer, region->start, region->end, region, error))
        return false;
    /* The kernel's half of memory, where x86-64 has its vsyscall page, says nothing of ours. */
    if (region->start <= INT64_MAX)
        space->mapped_bits |= UINT64_MAX >> __builtin_clzll((region->end - 1) | 1);
    space->has_47_bits |= region->module && region->module->binary->has_47_bit_addresses;
    space->address_mask = space->mapped_bits | LINUX_ADDRESS_MASK >> space->has_47_bits;
    return true;
}

bool us_space_remove(unspool_space *space, enum layer layer, uint64_t start, uint64_t end,
                     unspool_error *error)
{
    return replace(space, layer, start, end, NULL, error);
}

bool unspool_space_map(unspool_space *space, const unspool_mapping *given, unspool_error *error)
{
    unspool_mapping mapping;
    if (!us_read_options(&mapping, sizeof mapping, given, error))
        return false;
    if (mapping.start >= mapping.end)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a mapping must end after it starts");

    uint64_t link_address = mapping.file_offset;
    bool holds_module =
        mapping.module && us_object_link_address_of(mapping.module->binary, mapping.file_offset,
                                                    mapping.end - mapping.start, &link_address);
    /* Another file of the same build may have been mapped, with other offsets. */
    if (mapping.module &&
        us_object_is_fixed_at(mapping.module->binary, mapping.start, mapping.end)) {
        holds_module = true;
        link_address = mapping.start;
    }
    struct region region = {
        .start = mapping.start,
        .end = mapping.end,
        .file_bias = mapping.start - mapping.file_offset,
        .load_bias = mapping.start - link_address,
        .module = holds_module ? mapping.module : NULL,
        .tag = mapping.tag,
    };
    return us_space_add(space, LAYER_MAPPINGS, &region, error);
}

bool unspool_space_unmap(unspool_space *space, uint64_t start, uint64_t end, unspool_error *error)
{
    return us_space_remove(space, LAYER_MAPPINGS, start, end, error);
}

unspool_module *unspool_space_find(const unspool_space *space, uint64_t runtime_address,
                                   uint64_t *link_address)
{
    const struct region *region = us_space_region(space, runtime_address);
    if (!region || !region->module)
        return NULL;
    *link_address = runtime_address - region->load_bias;
    return region->module;
}

unspool_space *unspool_space_copy(const unspool_space *space, unspool_error *error)
{
    unspool_space *copy = malloc(sizeof *copy);
    if (!copy) {
        us_fail_memory(error);
        return NULL;
    }
    *copy = *space;
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        hold(copy->roots[layer]);
    return copy;
}

unspool_space *unspool_space_new(unspool_error *error)
{
    unspool_space empty = {.stamp = us_new_stamp(), .address_mask = LINUX_ADDRESS_MASK};
    return unspool_space_copy(&empty, error);
}

void unspool_space_free(unspool_space *space)
{
    for (size_t layer = 0; space && layer < LAYER_COUNT; layer++)
        release(space->roots[layer]);
    free(space);
}
