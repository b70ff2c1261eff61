/*
 * A persistent treap of regions. Copies share nodes and a change copies one path, so a fork costs
 * nothing, and a sample keeps its view of a process while later records change that process.
 */
#include "unwind/space.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/stamp.h"
#include "object/module.h"

struct region_node {
    struct region region;
    struct region_node *left, *right;
    atomic_size_t holders;
};

/* Linux gives a process 48 bits of addresses, or more if it asks. */
#define SMALLEST_ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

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

const struct region *us_space_region_from(const unspool_space *space, uint64_t address)
{
    const struct region *found = NULL;
    for (const struct region_node *node = space->root; node;) {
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

const struct region *us_space_region(const unspool_space *space, uint64_t runtime_address)
{
    const struct region *region = us_space_region_from(space, runtime_address);
    return region && region->start <= runtime_address ? region : NULL;
}

static bool replace(unspool_space *space, uint64_t start, uint64_t end, const struct region *added,
                    unspool_error *error)
{
    bool failed = false;
    struct region_node *low, *covered, *high;
    split(hold(space->root), start, &low, &high, &failed);
    split(high, end, &covered, &high, &failed);
    release(covered);

    const struct region *straddler = us_space_region(space, end);
    if (straddler && straddler->start < end) {
        struct region rest = *straddler;
        rest.start = end;
        high = join(new_node(rest, &failed), high, &failed);
    }
    if (added)
        low = join(low, new_node(*added, &failed), &failed);
    struct region_node *root = join(low, high, &failed);

    release(failed ? root : space->root);
    if (failed)
        return us_fail_memory(error);
    space->root = root;
    space->stamp = us_new_stamp();
    return true;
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
    struct region region = {
        .start = mapping.start,
        .end = mapping.end,
        .file_bias = mapping.start - mapping.file_offset,
        .load_bias = mapping.start - link_address,
        .module = holds_module ? mapping.module : NULL,
        .tag = mapping.tag,
    };
    if (!replace(space, region.start, region.end, &region, error))
        return false;
    /* The kernel's half of memory, where x86-64 has its vsyscall page, says nothing of ours. */
    if (region.start <= INT64_MAX)
        space->address_mask |= UINT64_MAX >> __builtin_clzll((region.end - 1) | 1);
    return true;
}

bool unspool_space_unmap(unspool_space *space, uint64_t start, uint64_t end, unspool_error *error)
{
    const struct region *first = us_space_region_from(space, start);
    return start >= end || !first || first->start >= end || replace(space, start, end, NULL, error);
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
    hold(copy->root);
    return copy;
}

unspool_space *unspool_space_new(unspool_error *error)
{
    unspool_space empty = {.stamp = us_new_stamp(), .address_mask = SMALLEST_ADDRESS_MASK};
    return unspool_space_copy(&empty, error);
}

void unspool_space_free(unspool_space *space)
{
    if (space)
        release(space->root);
    free(space);
}
