/*
 * A stopped program, whatever it was read from. A reader fills in its threads, memory and code;
 * walks.c walks the stacks and opens the binaries that they pass through; names.c names the frames.
 */
#ifndef UNSPOOL_THREADS_TARGET_H
#define UNSPOOL_THREADS_TARGET_H

#include <unspool/threads.h>

#include "base/map.h"
#include "base/text.h"
#include "locate/binaries.h"
#include "procfs/maps.h"
#include "unwind/space.h"

enum {
    LONGEST_PATH = 4096,
    MOST_THREADS = 1 << 18,
};

struct thread {
    unspool_thread shown;
    unspool_registers registers;
    VEC(unspool_thread_frame) frames;
};

/* A binary as it is loaded. It is the tag of its regions. */
struct image {
    const char *path, *name;
    uint64_t base; /* Of its header. Where ranges have offsets, a guess until it is sought. */
    VEC(struct file_mapping) ranges;
    bool has_file_offsets; /* If false, the image is laid out from `base`. */
    bool is_deleted, is_vdso;
    struct evidence evidence;
    const char *version; /* May be NULL. */

    bool is_sought, is_used;
    unspool_module *module;     /* May be NULL. */
    unspool_module *debug_only; /* Without `module`, this may still give names. */
    struct placement placement; /* Of `module` or `debug_only`. */
    const char *trouble;        /* A warning for when a frame lies here, or NULL. */
    unspool_status trouble_status;
    bool has_names, has_lines; /* For any of its frames. */
};

struct memory_range {
    uint64_t address;
    struct bytes bytes;
};

struct target {
    unspool_threads_options options; /* With the defaults filled in. */
    struct warner warner;
    struct guard guard; /* With the user of a live process. It is off for a dump. */
    struct arena arena;
    struct shared_modules *shared; /* A reader's, or NULL. */

    const char *name;        /* For messages. */
    const char *dump_folder; /* NULL for a live process. */
    int32_t pid;             /* Of a live process's thread; 0 for a dump. */
    unspool_arch arch;
    enum system system;
    unspool_dump_info dump;
    VEC(unspool_dump_module) modules;
    bool is_out_of_memory; /* Stays set, so that it is checked once. */
    VEC(struct thread) threads, goroutines;

    VEC(struct memory_range) memory;
    unspool_read_fn *read_live; /* For all other memory. May be NULL. */
    void *live_context;
    bool is_running; /* So live memory may have changed since the registers were read. */
    bool has_walked_live_memory;
    uint64_t copy_budget; /* What is left of the bytes that may be copied to make binaries of. */

    unspool_space *space;
    struct dict images;
    struct image *program; /* Of a dump. May be NULL. */
    uint64_t highest_address;
    bool lacks_memory_map; /* So generated code may lie anywhere. */
    /* A minidump's executable memory, in order. Its modules' ranges hold their data too. */
    VEC(struct file_mapping) executable;

    const char *perf_map_path; /* May be NULL. */
    VEC(const char *) jitdump_paths;
    bool has_sought_generated_code;

    struct dict language_names;
    VEC(unspool_symbolizer *) symbolizers;
    VEC(struct arena) source_arenas;
};

/* Notes a failure to allocate, and passes the result on. */
static inline bool allocated(struct target *target, bool is_done)
{
    target->is_out_of_memory |= !is_done;
    return is_done;
}

/* The threads, and then the goroutines. NULL past the last. */
static inline struct thread *stack_at(const struct target *target, size_t index)
{
    if (index < target->threads.count)
        return &target->threads.items[index];
    index -= target->threads.count;
    return index < target->goroutines.count ? &target->goroutines.items[index] : NULL;
}

/* The module that names an image's addresses, or NULL. */
static inline unspool_module *naming_module(const struct image *image)
{
    return image->module ? image->module : image->debug_only;
}

/* Memory that is only presumed to be code has the target itself as its tag, and no image. */
static inline struct image *image_of_tag(const struct target *target, const void *tag)
{
    return tag == target ? NULL : (struct image *)tag;
}

/* ---- target.c ---- */

/* These give a string that lasts as long as the target; "" if memory ran out. */
const char *us_keep_bytes(struct target *target, struct bytes bytes);
const char *us_keep_text(struct target *target, struct text *text); /* Frees the text. */

/* The result lasts until the next is added. NULL if there is no room. */
struct thread *us_add_thread(struct target *target, uint64_t id);

/* Moves a thread to the front, and keeps the others in order. */
void us_put_first(struct thread *threads, size_t index);
/* By id, but with the one that crashed first. */
void us_sort_threads(struct target *target, struct thread *threads, size_t count);

void us_add_memory(struct target *target, uint64_t address, struct bytes bytes);
/* Must come between adding memory and reading it. */
void us_index_memory(struct target *target);
/* What was saved from this address to the end of its range. */
struct bytes us_saved_memory_at(const struct target *target, uint64_t address);
bool us_read_saved_memory(const struct target *target, uint64_t address, void *out, size_t size);
/* An unspool_read_fn, for saved and live memory. */
bool us_read_target(void *target, uint64_t address, void *out, size_t size);

/* Finds the image or adds it. NULL if memory ran out. */
struct image *us_image_at(struct target *target, struct bytes path, uint64_t base);
/* Adds code in place of what it overlaps. `image` is NULL for code that has no file. */
void us_add_code_range(struct target *target, struct image *image, struct file_mapping range);
/* Maps the image's ranges again, now with its module. */
void us_map_module(struct target *target, const struct image *image);

void us_free_target(struct target *target);

/* ---- registers.c ---- */

/* Each leaves the registers unknown if there are too few bytes. */
void us_read_linux_registers(unspool_arch arch, struct bytes set, unspool_registers *registers);
void us_read_context_record(unspool_arch arch, struct bytes record, unspool_registers *registers);
/* Adds aarch64's vector length, from the start of NT_ARM_SVE. */
void us_read_vector_length(struct bytes set, unspool_registers *registers);

/* ---- mappings.c ---- */

struct mapping_list {
    VEC(struct maps_line) lines;
};

void us_parse_maps(struct target *target, struct bytes text, struct mapping_list *list);
/* Adds the code among a Linux process's mappings, which are in order. Memory must be readable. */
void us_add_mappings(struct target *target, const struct mapping_list *list);

/* ---- binaries.c and loaded_images.c ---- */

/* Looks for the image's file, once, and maps it. */
void us_seek_image(struct target *target, struct image *image);

/* The segments and the build id, if the target's memory has them. May correct `image->base`. */
struct object *us_read_loaded_header(struct target *target, struct image *image);
/* These two give the whole binary, if the target's memory has all of it, or else NULL. */
struct object *us_read_loaded_elf(struct target *target, const struct image *image,
                                  const struct object *header);
struct object *us_read_loaded_pe(struct target *target, const struct image *image);

/* ---- generated.c ---- */

/* Adds what runtimes have announced: in a perf map, a jitdump or the GDB JIT interface. */
void us_seek_generated_code(struct target *target);

/* ---- walks.c, names.c and module_list.c, in this order ---- */

void us_walk_threads(struct target *target);
void us_name_frames(struct target *target);
void us_list_modules(struct target *target);

/* ---- The readers ---- */

bool us_is_core(struct bytes file);
bool us_read_core(struct target *target, struct bytes file, unspool_error *error);

bool us_is_minidump(struct bytes file);
bool us_read_minidump(struct target *target, struct bytes file, unspool_error *error);

/* Walks the threads too, as that may need the process stopped. */
bool us_walk_process(struct target *target, int32_t pid, unspool_error *error);

#endif
