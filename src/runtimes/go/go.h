/* Go's runtime, from Go 1.18 on. All that is known of its structures comes from the binary. */
#ifndef UNSPOOL_RUNTIMES_GO_GO_H
#define UNSPOOL_RUNTIMES_GO_GO_H

#include "base/map.h"
#include "object/go.h"
#include "runtimes/goroutines.h"

extern const struct runtime us_go_runtime;

enum {
    LARGEST_G = 4096,
    MOST_GO_TEXTS = 256, /* A wait's reason is a byte. */
};

/* Its size is 0 if this release lacks it. */
struct go_field {
    uint32_t offset, size;
};

/* Of the runtime's structs g, a goroutine; m, a thread; and p, the right to run Go code. */
struct go_layout {
    struct {
        size_t size;
        struct go_field stack_bottom, stack_top, m, self, sp, pc, lr, syscall_sp, syscall_pc;
        struct go_field status, id, wait_start, wait_reason, locked_m, creator_pc, parent_id;
    } g;
    struct {
        struct go_field system_g, signal_g, current_g, next, dying, vdso_sp, vdso_pc;
    } m;
    struct {
        struct go_field last_collection;
        uint64_t pool, pool_room; /* A slice, and the array that it points to. */
    } p;
};

/* One of the runtime's arrays of strings. */
struct go_texts {
    uint64_t address; /* 0 if it was not found. */
    const char *known[MOST_GO_TEXTS];
};

struct go_state {
    struct runtime_image image;
    const struct object *binary;
    const struct runtime_memory *memory;
    size_t word_size;
    struct go_table table;
    struct go_sections sections;
    struct go_layout layout;
    struct go_texts statuses, wait_reasons;
    uint64_t now;       /* Nanoseconds, by the runtime's clock. 0 if it is unknown. */
    uint8_t wrapper_id; /* The compiler's number for functions that it made up. */
    struct map places;  /* By link-time address. */
    struct arena arena;

    struct map callers; /* Of calls into C. */
    size_t callers_size;
    VEC(uint64_t) walked;
    VEC(uint8_t) stack_copy;

    bool has_sought_table, has_table, has_sought_layout, has_layout;
    bool is_out_of_memory;
};

/* ---- memory.c. Addresses are run-time ones. ---- */

/* Dumps leave out constants, which then come from the file. */
bool us_go_read(const struct go_state *go, uint64_t address, void *out, size_t size);
/* 0 if it cannot be read. */
uint64_t us_go_uint(const struct go_state *go, uint64_t address, size_t size);

static inline uint64_t go_word(const struct go_state *go, uint64_t address)
{
    return us_go_uint(go, address, go->word_size);
}

static inline uint64_t go_field_at(const struct go_state *go, uint64_t address,
                                   struct go_field field)
{
    return address && field.size ? us_go_uint(go, address + field.offset, field.size) : 0;
}

enum {
    GO_SCAN_WORDS = 3 /* As many as a slice has. */
};

/* Shows `visit` each word of a section's variables, with those that follow, until it says false. */
void us_go_scan(const struct go_state *go, struct go_section section,
                bool (*visit)(void *context, uint64_t address, const uint64_t *words),
                void *context);

/* Finds the array of strings that has these entries. */
void us_go_find_texts(const struct go_state *go, struct go_texts *texts, const char *second,
                      const char *third);
/* NULL if it is empty or cannot be read. */
const char *us_go_text(struct go_state *go, struct go_texts *texts, uint64_t index);

/* ---- layout.c ---- */

/* Reads it from the descriptors of types that Go keeps for reflection and its collector, once. */
bool us_go_has_layout(struct go_state *go);

/* ---- goroutines.c ---- */

/* Returns false if their list was not found. */
bool us_go_list_goroutines(struct go_state *go, struct goroutine_listing *listing);

/* ---- callers.c ---- */

/* For a sample whose walk ended at a switch of stacks. */
void us_go_find_callers(struct go_state *go, struct runtime_stack *stack);
void us_go_forget_callers(struct go_state *go);

/* ---- frames.c ---- */

/* Adds the calls at a return address, beyond the native frames and named as those would be. */
void us_go_add_stale_frames(struct go_state *go, struct runtime_stack *stack, uint64_t address);
void us_go_find_wrapper_id(struct go_state *go);
bool us_go_is_entry(const struct go_state *go, uint64_t address);
void us_go_name_frames(void *state, struct runtime_stack *stack, bool hides_internals);
/* The go statement that ends at this run-time address. It has no function if that is unknown. */
struct language_frame us_go_creator_at(struct go_state *go, uint64_t address);

#endif
