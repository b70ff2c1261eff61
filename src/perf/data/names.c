#include "perf/data/names.h"

#include <stdlib.h>

#include "jit/paths.h"
#include "perf/data/used_code.h"
#include "perf/name_entries.h"
#include "perf/notes.h"
#include "perf/source.h"
#include "profile/language_frames.h"

enum {
    RECENT_FRAMES = 1 << 10
};

struct name_writer {
    struct profiler *profiler;
    bool has_kernel_entry;
    struct map written; /* A set: the hashes of the symbols and the code that are in notes. */
    struct used_code used_code;
    struct text entry, entries, notes; /* An entry, those of one note, and a batch's notes. */
    struct location_names names;
};

/* A rendered list is its size in bytes, and then these. */
struct listed_frame {
    enum {
        LISTED_KERNEL_IS_LOADED,
        LISTED_KERNEL_ADDRESS, /* As in a payload. It has a binary but no location. */
        LISTED_LOCATION,       /* In the kernel or the vdso, or a language's. */
        LISTED_JIT_FRAME,      /* In a process with generated code. The location may be NULL. */
    } kind;
    int32_t pid;
    uint64_t time, address;
    const struct location *location;
    const struct binary *binary;
};

/* A stored file renders no locations, so that field marks those whose name has been dealt with. */
static void mark_as_done(const struct location *location)
{
    set_location_rendering(location, location);
}

/* ---- Listing, in parallel ---- */

struct listing {
    struct profiler *profiler;
    struct text *out;
    uint64_t recent[RECENT_FRAMES]; /* Hashes, which keep most repeats out of the list. */
};

static void list(struct listing *listing, struct listed_frame frame)
{
    uint64_t hash = hash_mix(hash_mix(frame.address + frame.kind) ^ (uintptr_t)frame.location ^
                             (uintptr_t)frame.binary ^ (uint64_t)frame.pid << 40);
    uint64_t *recent = &listing->recent[hash % RECENT_FRAMES];
    if (*recent != (hash | 1))
        text_add(listing->out, &frame, sizeof frame);
    *recent = hash | 1;
}

static void list_kernel_address(struct listing *listing, const struct binary *binary,
                                uint64_t address)
{
    list(listing,
         (struct listed_frame){LISTED_KERNEL_ADDRESS, .address = address, .binary = binary});
}

/* A tracepoint's format may print any field as a function. */
static void list_payload(struct listing *listing, struct bytes payload)
{
    struct profiler *profiler = listing->profiler;
    unspool_arch arch = profiler->source->kernel_arch;
    size_t word_size = arch == UNSPOOL_ARCH_X86 || arch == UNSPOOL_ARCH_ARM ? 4 : 8;
    for (struct cursor words = cursor_over(payload); cursor_left(&words) >= word_size;) {
        uint64_t word = cursor_uint(&words, word_size);
        if (word >> (8 * word_size - 2)) /* No kernel lies in the lowest quarter of memory. */
            list_kernel_address(listing, profiler->whole_kernel.tag, word);
    }
}

static void list_new_location(struct listing *listing, const struct location *location)
{
    const struct binary *binary = location->binary;
    if (binary &&
        (is_kernel_kind(binary->kind) || binary_is_vdso(binary) || binary->kind == BINARY_LANGUAGE))
        list(listing, (struct listed_frame){LISTED_LOCATION, .location = location});
    else
        mark_as_done(location);
}

static void list_sample(struct listing *listing, const struct sample *sample,
                        const unspool_frame *frames)
{
    for (size_t i = 0; i < sample->frame_count; i++) {
        if (UNLIKELY(!location_rendering(frames[i].tag)))
            list_new_location(listing, frames[i].tag);
    }
    /* Text with no stacks shows the sample's own address, which may differ from its leaf's. */
    bool has_other_pc = sample->pc != frames->address;
    if (UNLIKELY(has_other_pc) && sample->kernel_frame_count) {
        list_kernel_address(listing, ((const struct location *)frames->tag)->binary, sample->pc);
        list_kernel_address(listing, listing->profiler->whole_kernel.tag, sample->pc);
    }
    if (LIKELY(!sample->has_generated_code))
        return;
    if (has_other_pc)
        list(listing, (struct listed_frame){LISTED_JIT_FRAME, .address = sample->pc});
    for (size_t i = sample->kernel_frame_count; i < sample->frame_count; i++)
        list(listing, (struct listed_frame){LISTED_JIT_FRAME, sample->pid, sample->time,
                                            frames[i].address, .location = frames[i].tag});
}

static void list_steps(struct listing *listing, const struct language_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (steps[i].location && !location_rendering(&steps[i].location->location))
            list_new_location(listing, &steps[i].location->location);
    }
}

void us_list_frames_to_name(const struct name_writer *writer, const struct batch *batch,
                            struct text *out)
{
    const struct perf_batch *records = batch->source_data;
    struct listing listing = {writer->profiler, .out = out};
    size_t start = out->size;
    text_add_u64(out, 0);
    if (batch->needs_kernel_names)
        list(&listing, (struct listed_frame){.kind = LISTED_KERNEL_IS_LOADED});
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        list_sample(&listing, sample, frames_of_sample(batch, sample));
        if (UNLIKELY(sample->step_count))
            list_steps(&listing, steps_of_sample(batch, sample), sample->step_count);
        if (batch->needs_kernel_names)
            list_payload(&listing, records->samples.items[i].payload);
    }
    text_patch(out, start, &(uint64_t){out->size - start - sizeof(uint64_t)}, sizeof(uint64_t));
}

/* ---- Notes, in order ---- */

static void end_note(struct name_writer *writer)
{
    if (writer->entries.size)
        add_note(&writer->notes, (struct note){NOTE_NAMES, 0, text_bytes(&writer->entries)});
    writer->entries.size = 0;
}

/* Moves the entry into a note. One that fits in none is left out. */
static void take_entry(struct name_writer *writer)
{
    if (writer->entries.size + writer->entry.size > LARGEST_NOTE)
        end_note(writer);
    if (writer->entry.size <= LARGEST_NOTE)
        text_add(&writer->entries, writer->entry.data, writer->entry.size);
    writer->entry.size = 0;
}

static bool is_yet_to_be_written(struct name_writer *writer, uint64_t hash)
{
    if (us_map_get(&writer->written, hash))
        return false;
    writer->notes.failed |= !us_map_put(&writer->written, hash, writer);
    return true;
}

static void write_symbol(struct name_writer *writer, struct code_place place, uint64_t offset,
                         const char *name)
{
    if (name && is_yet_to_be_written(writer, us_hash_of_place(place)))
        us_add_symbol_entry(&writer->entry, place, offset, name);
}

/* A BPF program is named by its own record, which the file keeps. */
static void write_kernel_symbol(struct name_writer *writer, const struct binary *binary,
                                uint64_t address, bool is_return)
{
    if (!writer->has_kernel_entry || !binary || binary->kind == BINARY_KERNEL_FUNCTION)
        return;
    uint64_t start = 0;
    const char *name =
        us_kernel_symbol(&writer->profiler->kernel, binary, address, is_return, &start);
    write_symbol(writer, (struct code_place){binary->path, address, is_return}, address - start,
                 name);
}

static void write_location(struct name_writer *writer, const struct location *location)
{
    if (location_rendering(location))
        return;
    mark_as_done(location);
    if (is_kernel_kind(location->binary->kind)) {
        write_kernel_symbol(writer, location->binary, location->file_offset,
                            location_is_return(location));
    } else if (location_is_of_language(location)) {
        const struct language_location *frame = (const struct language_location *)location;
        if (is_yet_to_be_written(writer, frame->id))
            us_add_language_entry(&writer->entry, frame->id, location->binary->path,
                                  levels_of_location(frame));
    } else {
        us_name_location(writer->profiler, location, false, &writer->names);
        write_symbol(writer, place_of_location(location), writer->names.symbol_offset,
                     writer->names.symbol);
    }
}

/* The entry's time is that of the first sample with a frame in the code. */
static void write_code(struct name_writer *writer, const struct listed_frame *frame)
{
    const struct location *location = frame->location;
    struct generated_code *code = (struct generated_code *)location->code;
    uint64_t offset = location->link_address - code->start;
    /* Code gets new file offsets each time that it is placed. */
    uint64_t hash = hash_mix(hash_mix(hash_mix(code->stamp) ^ (uint32_t)frame->pid) ^
                             (location->file_offset - offset));
    if (!is_yet_to_be_written(writer, hash))
        return;
    const char *path = location->binary->path;
    struct stored_log log = {.pid = frame->pid, .path = path, .is_dump = us_names_jitdump(path)};
    struct jit_change change = {frame->time, frame->address - offset, code->logged_size,
                                .code = code};
    us_add_log_entry(&writer->entry, &log);
    size_t size_without_code = writer->entry.size;
    us_add_code_entry(&writer->entry, &change, true);
    if (writer->entry.size > LARGEST_NOTE) {
        writer->entry.size = size_without_code;
        us_add_code_entry(&writer->entry, &change, false);
    }
}

static void write_frame(struct name_writer *writer, const struct listed_frame *frame)
{
    switch (frame->kind) {
    case LISTED_KERNEL_IS_LOADED:
        if (!writer->has_kernel_entry && kernel_has_names_to_store(&writer->profiler->kernel)) {
            writer->has_kernel_entry = true;
            us_add_kernel_entry(&writer->entry);
        }
        break;
    case LISTED_KERNEL_ADDRESS:
        write_kernel_symbol(writer, frame->binary, frame->address, false);
        break;
    case LISTED_LOCATION:
        write_location(writer, frame->location);
        break;
    case LISTED_JIT_FRAME:
        us_use_address(&writer->used_code,
                       frame->address - (frame->location && location_is_return(frame->location)));
        if (frame->location && frame->location->code && !writer->profiler->source->total_size)
            write_code(writer, frame);
        break;
    }
}

bool us_make_name_notes(struct name_writer *writer, struct cursor *rendered, struct bytes *notes)
{
    writer->notes.size = 0;
    for (struct cursor frames = cursor_take(rendered, cursor_u64(rendered));
         cursor_left(&frames);) {
        struct listed_frame frame;
        cursor_copy(&frames, &frame, sizeof frame);
        write_frame(writer, &frame);
        take_entry(writer);
    }
    end_note(writer);
    *notes = text_bytes(&writer->notes);
    return !writer->entry.failed && !writer->entries.failed && !writer->notes.failed;
}

/* ---- The whole file ---- */

static bool keep_log(void *context, const struct stored_log *log)
{
    struct name_writer *writer = context;
    return us_keep_used_code(&writer->used_code, log, &writer->profiler->warner);
}

bool us_make_name_feature(struct name_writer *writer, struct bytes *feature)
{
    bool has_memory = us_keep_jit_logs(&writer->profiler->processes.jit_logs);
    *feature = text_bytes(&writer->used_code.entries);
    return has_memory;
}

struct name_writer *us_name_writer_new(struct profiler *profiler)
{
    struct name_writer *writer = calloc(1, sizeof *writer);
    if (writer) {
        writer->profiler = profiler;
        profiler->processes.jit_logs.keeper = (struct log_keeper){keep_log, writer};
    }
    return writer;
}

void us_name_writer_free(struct name_writer *writer)
{
    if (!writer)
        return;
    writer->profiler->processes.jit_logs.keeper = (struct log_keeper){0};
    us_map_free(&writer->written);
    us_used_code_free(&writer->used_code);
    us_text_free(&writer->entry);
    us_text_free(&writer->entries);
    us_text_free(&writer->notes);
    free(writer);
}
