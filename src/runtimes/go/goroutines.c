/* Finding the runtime's list of goroutines, and what each is doing. */
#include "base/sort.h"
#include "runtimes/go/go.h"

/* The runtime gives a new status a new number. */
enum {
    STATUS_IDLE = 0,
    STATUS_RUNNING = 2,
    STATUS_SYSCALL = 3,
    STATUS_WAITING = 4,
    STATUS_DEAD = 6,
    STATUS_LEAKED = 10,
    STATUS_DEAD_EXTRA = 11,
    STATUS_SCAN_BIT = 0x1000,
};

enum {
    MOST_ENTRIES = 1 << 24, /* The list keeps those that have ended, for reuse. */
    ENTRIES_AT_ONCE = 512,
    MOST_CANDIDATES = 1 << 20,
    MOST_THREAD_LINKS = 1 << 20,
    NANOSECONDS = 1000000000,
};

/* ---- The list, `allgs` ---- */

struct list_search {
    const struct go_state *go;
    uint64_t entries, count;
    size_t candidate_count;
};

/* Gives 0 unless the entry points to a goroutine. */
static uint64_t id_at_entry(const struct go_state *go, uint64_t entry)
{
    uint64_t g = go_word(go, entry);
    return go_field_at(go, g, go->layout.g.self) == g ? go_field_at(go, g, go->layout.g.id) : 0;
}

/* In a library the main goroutine ends, and another takes its place at the head of the list. */
static bool is_list(const struct go_state *go, uint64_t entries, uint64_t count)
{
    uint64_t first_id = id_at_entry(go, entries);
    return first_id == 1 || (first_id && id_at_entry(go, entries + (count - 1) * go->word_size));
}

/* The collector keeps a slice of the list's beginning, so the longest one is wanted. */
static bool try_list(void *context, uint64_t address, const uint64_t *slice)
{
    (void)address;
    struct list_search *search = context;
    const struct go_state *go = search->go;
    if (slice[1] <= search->count || slice[1] > slice[2] || slice[2] > 2 * MOST_ENTRIES)
        return true;
    if (is_list(go, slice[0], slice[1])) {
        search->entries = slice[0];
        search->count = slice[1];
    }
    return ++search->candidate_count < MOST_CANDIDATES;
}

/* ---- The clock ---- */

struct clock_search {
    const struct go_state *go;
    uint64_t latest;
    size_t candidate_count;
};

/*
 * A wait is stamped by a monotonic clock, and a dump does not say what time that had reached. The
 * last collection stands for the present: the runtime forces one every two minutes. Each p in the
 * slice `allp` has its time, and is known by a pointer into itself.
 */
static bool try_clock(void *context, uint64_t address, const uint64_t *slice)
{
    (void)address;
    struct clock_search *search = context;
    const struct go_state *go = search->go;
    for (uint64_t i = 0;
         i < slice[1] && slice[1] <= slice[2] && ++search->candidate_count < MOST_CANDIDATES; i++) {
        uint64_t p = go_word(go, slice[0] + i * go->word_size);
        if (!p || go_word(go, p + go->layout.p.pool) != p + go->layout.p.pool_room)
            break;
        search->latest = MAX(search->latest, go_field_at(go, p, go->layout.p.last_collection));
    }
    return !search->latest && search->candidate_count < MOST_CANDIDATES;
}

/* ---- Threads ---- */

static bool is_on_stack_of(const struct go_state *go, uint64_t g, uint64_t sp)
{
    return sp >= go_field_at(go, g, go->layout.g.stack_bottom) &&
           sp < go_field_at(go, g, go->layout.g.stack_top);
}

/* By its sp, since a process in a container knows its threads by other ids than we do. */
static const struct stopped_thread *thread_of(const struct go_state *go,
                                              struct goroutine_listing *listing, uint64_t m)
{
    const struct go_layout *layout = &go->layout;
    const struct go_field stacks[] = {layout->m.current_g, layout->m.signal_g, layout->m.system_g};
    const struct stopped_thread *threads = listing->threads;
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        uint64_t g = go_field_at(go, m, stacks[i]), top = go_field_at(go, g, layout->g.stack_top);
        size_t below =
            top ? count_keys_up_to(threads, listing->thread_count, sizeof *threads, top - 1) : 0;
        if (below && is_on_stack_of(go, g, threads[below - 1].sp))
            return &threads[below - 1];
    }
    return NULL;
}

struct fault_search {
    const struct go_state *go;
    uint64_t m;
    size_t link_count;
};

/* One of the variables is `allm`, the first of a chain of all threads. */
static bool try_threads(void *context, uint64_t address, const uint64_t *words)
{
    (void)address;
    struct fault_search *search = context;
    const struct go_state *go = search->go;
    const struct go_layout *layout = &go->layout;
    for (uint64_t m = *words;
         m && !search->m && ++search->link_count < MOST_THREAD_LINKS &&
         go_field_at(go, go_field_at(go, m, layout->m.system_g), layout->g.m) == m;
         m = go_field_at(go, m, layout->m.next)) {
        if (go_field_at(go, m, layout->m.dying))
            search->m = m;
    }
    return !search->m && search->link_count < MOST_THREAD_LINKS;
}

/* A crash is passed from thread to thread, and any may dump core. Only the first is `dying`. */
static void find_faulting_thread(const struct go_state *go, struct goroutine_listing *listing)
{
    struct fault_search search = {.go = go};
    us_go_scan(go, go->sections.bss, try_threads, &search);
    listing->faulting_thread = search.m ? thread_of(go, listing, search.m) : NULL;
}

/* ---- One goroutine ---- */

static uint64_t field_in(struct bytes g, struct go_field field)
{
    struct cursor cursor = cursor_at(g, field.offset);
    return field.size ? cursor_uint(&cursor, field.size) : 0;
}

static void set_position(const struct go_state *go, struct goroutine *goroutine, uint64_t pc,
                         uint64_t sp)
{
    goroutine->pc = pc;
    goroutine->sp = sp;
    goroutine->kind = us_go_is_entry(go, pc) ? UNSPOOL_ADDRESS_PC : UNSPOOL_ADDRESS_RETURN;
}

/* Where it left its own stack, unless it is running on that. */
static void find_position(const struct go_state *go, struct bytes g, uint64_t m, bool is_running,
                          struct goroutine *goroutine)
{
    const struct go_layout *layout = &go->layout;
    uint64_t vdso_sp = go_field_at(go, m, layout->m.vdso_sp);
    if (field_in(g, layout->g.syscall_sp)) {
        set_position(go, goroutine, field_in(g, layout->g.syscall_pc),
                     field_in(g, layout->g.syscall_sp));
    } else if (vdso_sp >= field_in(g, layout->g.stack_bottom) && vdso_sp < goroutine->stack_top) {
        set_position(go, goroutine, go_field_at(go, m, layout->m.vdso_pc), vdso_sp);
    } else if (!is_running ||
               (goroutine->thread && is_on_stack_of(go, go_field_at(go, m, layout->m.system_g),
                                                    goroutine->thread->sp))) {
        set_position(go, goroutine, field_in(g, layout->g.pc), field_in(g, layout->g.sp));
        goroutine->link = field_in(g, layout->g.lr);
    }
}

static void add_goroutine(struct go_state *go, struct goroutine_listing *listing, uint64_t address,
                          struct bytes g, uint64_t status)
{
    const struct go_layout *layout = &go->layout;
    const char *state = us_go_text(go, &go->statuses, status);
    bool is_waiting = status == STATUS_WAITING || status == STATUS_LEAKED;
    struct goroutine goroutine = {
        .id = field_in(g, layout->g.id),
        .parent_id = field_in(g, layout->g.parent_id),
        .state = state ? state : "unknown",
        .wait_reason = is_waiting
                           ? us_go_text(go, &go->wait_reasons, field_in(g, layout->g.wait_reason))
                           : NULL,
        .is_locked = field_in(g, layout->g.locked_m) != 0,
        .stack_top = field_in(g, layout->g.stack_top),
    };
    uint64_t wait_start = field_in(g, layout->g.wait_start);
    if ((is_waiting || status == STATUS_SYSCALL) && wait_start && wait_start < go->now)
        goroutine.waited_seconds = (go->now - wait_start) / NANOSECONDS;
    if (goroutine.id != 1)
        goroutine.creator = us_go_creator_at(go, field_in(g, layout->g.creator_pc));
    uint64_t m = field_in(g, layout->g.m);
    m = go_field_at(go, m, layout->m.current_g) == address ? m : 0;
    goroutine.thread = m ? thread_of(go, listing, m) : NULL;
    find_position(go, g, m, status == STATUS_RUNNING, &goroutine);
    go->is_out_of_memory |= !vec_push(&listing->goroutines, goroutine);
}

static void read_goroutine(struct go_state *go, struct goroutine_listing *listing, uint64_t address)
{
    uint8_t copy[LARGEST_G];
    struct bytes g = {copy, go->layout.g.size};
    if (!address || !runtime_read(go->memory, address, copy, g.size)) {
        listing->unreadable_count++;
        return;
    }
    uint64_t status = field_in(g, go->layout.g.status) & ~(uint64_t)STATUS_SCAN_BIT;
    if (status == STATUS_IDLE || status == STATUS_DEAD || status == STATUS_DEAD_EXTRA)
        return;
    if (field_in(g, go->layout.g.self) != address)
        listing->unreadable_count++;
    else if (listing->goroutines.count == MOST_GOROUTINES)
        listing->excess_count++;
    else
        add_goroutine(go, listing, address, g, status);
}

bool us_go_list_goroutines(struct go_state *go, struct goroutine_listing *listing)
{
    struct list_search list = {.go = go};
    us_go_scan(go, go->sections.bss, try_list, &list);
    struct clock_search clock = {.go = go};
    if (go->layout.p.pool_room)
        us_go_scan(go, go->sections.bss, try_clock, &clock);
    go->now = clock.latest;
    if (listing->has_crashed)
        find_faulting_thread(go, listing);
    size_t word = go->word_size;
    for (uint64_t done = 0; done < list.count && !go->is_out_of_memory; done += ENTRIES_AT_ONCE) {
        uint8_t entries[ENTRIES_AT_ONCE * sizeof(uint64_t)];
        size_t size = (size_t)MIN(list.count - done, ENTRIES_AT_ONCE) * word;
        if (!runtime_read(go->memory, list.entries + done * word, entries, size)) {
            listing->unreadable_count += size / word;
            continue;
        }
        for (struct cursor rest = cursor_over((struct bytes){entries, size}); cursor_left(&rest);)
            read_goroutine(go, listing, cursor_uint(&rest, word));
    }
    return list.count != 0;
}
