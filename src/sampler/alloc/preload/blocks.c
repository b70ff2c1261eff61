/*
 * A hash table with linear probing. Its readers take no lock, as a busy address may share a slot
 * of the filter with a sampled one for as long as the program runs.
 */
#include <sys/mman.h>

#include "base/map.h"
#include "sampler/alloc/preload/preload.h"

enum {
    FIRST_CAPACITY = 128,
};

struct entry {
    atomic_uintptr_t address; /* 0 if it is free. */
    atomic_size_t serial;
};

struct block_table {
    atomic_size_t mask;
    size_t count;
    struct entry entries[];
};

_Atomic uint32_t us_filter[FILTER_SIZE / 32];

/* How many blocks share each slot of the filter. A count that reaches its limit stays there. */
static uint8_t slot_counts[FILTER_SIZE];

#define LOAD(place) atomic_load_explicit(place, memory_order_relaxed)
#define STORE(place, value) atomic_store_explicit(place, value, memory_order_relaxed)

static size_t size_of_table(size_t capacity)
{
    return sizeof(struct block_table) + capacity * sizeof(struct entry);
}

/* The address's entry, or else the free one where it belongs. */
static struct entry *entry_of(struct block_table *table, uintptr_t address)
{
    size_t mask = LOAD(&table->mask), index = (size_t)hash_mix(address) & mask;
    for (size_t tried = 0; tried < mask; tried++, index = (index + 1) & mask) {
        uintptr_t found = LOAD(&table->entries[index].address);
        if (!found || found == address)
            break;
    }
    return &table->entries[index];
}

static size_t serial_of(uintptr_t address)
{
    struct block_table *table = atomic_load_explicit(&us_process->blocks, memory_order_acquire);
    struct entry *entry = table ? entry_of(table, address) : NULL;
    return entry && LOAD(&entry->address) == address ? LOAD(&entry->serial) : 0;
}

size_t us_find_block(const void *block)
{
    if (!us_process || !block || us_thread.is_busy)
        return 0;
    unsigned version = atomic_load_explicit(&us_process->blocks_version, memory_order_acquire);
    size_t serial = serial_of((uintptr_t)block);
    atomic_thread_fence(memory_order_acquire);
    if (version % 2 == 0 && version == LOAD(&us_process->blocks_version))
        return serial;
    pthread_mutex_lock(&us_process->lock);
    serial = serial_of((uintptr_t)block);
    pthread_mutex_unlock(&us_process->lock);
    return serial;
}

static void begin_change(void)
{
    STORE(&us_process->blocks_version, LOAD(&us_process->blocks_version) + 1);
    atomic_thread_fence(memory_order_release);
}

static void end_change(void)
{
    atomic_store_explicit(&us_process->blocks_version, LOAD(&us_process->blocks_version) + 1,
                          memory_order_release);
}

static void copy_entry(struct entry *to, struct entry *from)
{
    STORE(&to->address, LOAD(&from->address));
    STORE(&to->serial, LOAD(&from->serial));
}

static struct block_table *grow(struct block_table *old)
{
    size_t old_capacity = old ? LOAD(&old->mask) + 1 : 0;
    size_t capacity = old ? 2 * old_capacity : FIRST_CAPACITY;
    struct block_table *table = us_map_memory(size_of_table(capacity));
    if (!table)
        return NULL;
    STORE(&table->mask, capacity - 1);
    for (size_t i = 0; i < old_capacity; i++) {
        if (LOAD(&old->entries[i].address)) {
            copy_entry(entry_of(table, LOAD(&old->entries[i].address)), &old->entries[i]);
            table->count++;
        }
    }
    atomic_store_explicit(&us_process->blocks, table, memory_order_release);
    if (old) /* A reader may still be in it, so its pages go but its addresses stay. */
        madvise(old, size_of_table(old_capacity), MADV_DONTNEED);
    return table;
}

static void change_filter(const void *block, int change)
{
    size_t slot = filter_slot(block);
    if (slot_counts[slot] < UINT8_MAX)
        slot_counts[slot] = (uint8_t)(slot_counts[slot] + change);
    if (slot_counts[slot])
        us_filter[slot / 32] |= UINT32_C(1) << slot % 32;
    else
        us_filter[slot / 32] &= ~(UINT32_C(1) << slot % 32);
}

void us_keep_in_filter(const void *block)
{
    slot_counts[filter_slot(block)] = UINT8_MAX;
    change_filter(block, 0);
}

void us_prefetch_block(const void *block)
{
    __builtin_prefetch(&slot_counts[filter_slot(block)], 1);
    struct block_table *table = atomic_load_explicit(&us_process->blocks, memory_order_acquire);
    if (table)
        __builtin_prefetch(&table->entries[hash_mix((uintptr_t)block) & LOAD(&table->mask)], 1);
}

bool us_add_block(const void *block)
{
    begin_change();
    struct block_table *table = LOAD(&us_process->blocks);
    if (!table || 2 * table->count > LOAD(&table->mask))
        table = grow(table);
    if (table) {
        struct entry *entry = entry_of(table, (uintptr_t)block);
        if (!LOAD(&entry->address)) {
            table->count++;
            change_filter(block, 1);
        }
        STORE(&entry->address, (uintptr_t)block);
        STORE(&entry->serial, (us_process->last_serial += 2) | 1);
    }
    end_change();
    return table != NULL;
}

bool us_remove_block(const void *block, size_t serial)
{
    if (serial_of((uintptr_t)block) != serial)
        return false;
    struct block_table *table = LOAD(&us_process->blocks);
    size_t mask = LOAD(&table->mask);
    size_t hole = (size_t)(entry_of(table, (uintptr_t)block) - table->entries);
    begin_change();
    /* Later entries move up, unless that would put them before their own place. */
    for (size_t next = (hole + 1) & mask; LOAD(&table->entries[next].address);
         next = (next + 1) & mask) {
        size_t home = (size_t)hash_mix(LOAD(&table->entries[next].address));
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            copy_entry(&table->entries[hole], &table->entries[next]);
            hole = next;
        }
    }
    STORE(&table->entries[hole].address, 0);
    table->count--;
    end_change();
    change_filter(block, -1);
    return true;
}
