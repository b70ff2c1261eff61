#include "perf/side_band.h"

#include <stdio.h>

#include "base/words.h"
#include "perf/fingerprints.h"
#include "perf/origin.h"
#include "perf/writing.h"

/* ---- Keeping them for a sink ---- */

/*
 * Where the kernel gave a mapping no build id, adds a copy of its record with the file's build id
 * or fingerprint. Otherwise it adds nothing.
 */
static void add_identified(const struct profiler *profiler, const struct mapping *mapping,
                           struct side_band_record *record, struct bytes body, struct text *out)
{
    const struct process *process = us_map_get(&profiler->processes.by_pid, (uint32_t)mapping->pid);
    const struct region *region =
        process ? us_space_overlap(process->space, LAYER_MAPPINGS, mapping->start, mapping->start)
                : NULL;
    const struct binary *binary = region ? region->tag : NULL;
    size_t path_start = (uintptr_t)mapping->path - (uintptr_t)body.data;
    if (binary && binary->fingerprint.is_known && path_start < body.size) {
        add_with_fingerprint(out, bytes_slice(body, 0, path_start + strlen(mapping->path)),
                             &binary->fingerprint);
    } else if (binary && binary->build_id.size && record->type == RECORD_MMAP2 &&
               !(record->misc & MISC_MMAP_BUILD_ID)) {
        /* The header lists build ids too, but only if the recorder lives to write them. */
        add_mapping_with_build_id(out, record->origin.payload, binary->build_id);
        record->misc |= MISC_MMAP_BUILD_ID;
    }
}

static bool keep_side_band(const struct perf_source *source, struct profiler *profiler,
                           struct batch *batch, const struct perf_item *item)
{
    const struct record *record = &item->record;
    struct origin origin = us_record_origin(&perf_source_header(source)->events, record);
    struct cursor subject = cursor_over(record->body);
    int32_t pid = (int32_t)cursor_u32(&subject), tid = (int32_t)cursor_u32(&subject);
    /* A record that the recorder made up has no origin, and goes under the thread it is about. */
    bool is_made_up = !origin.tid && pid > 0 &&
                      (item->kind == ITEM_NAME || item->kind == ITEM_MAPPING) &&
                      record->type != RECORD_KSYMBOL;
    const struct thread *thread = us_processes_thread(
        &profiler->processes, is_made_up ? pid : origin.pid, is_made_up ? tid : origin.tid);
    if (!thread)
        return false;
    struct sample moment = {item->time, .pid = origin.pid, .tid = origin.tid,
                            .cpu = (int32_t)origin.cpu};
    struct side_band_record kept = {
        .position = batch->samples.count,
        .type = record->type,
        .misc = record->misc,
        .origin = {origin.event, origin.event, item->time, .pid = origin.pid, .tid = origin.tid,
                   .cpu = origin.cpu,
                   .payload = bytes_slice(record->body, 0, record->body.size - origin.size)},
        .thread_name = thread->name,
        .passes_filter = us_filter_passes(&profiler->filter, &moment, thread->name),
    };
    struct perf_batch *records = batch->source_data;
    batch->other_count++;
    struct text extended = {0};
    if (item->kind == ITEM_MAPPING && item->mapping.kind == BINARY_FILE && item->mapping.is_code &&
        source->base.origin.is_watched)
        add_identified(profiler, &item->mapping, &kept, record->body, &extended);
    if (extended.size)
        kept.origin.payload = text_bytes(&extended);
    bool is_kept = !extended.failed && keep_payload(records, &kept.origin.payload) &&
                   vec_push(&records->side_band, kept);
    us_text_free(&extended);
    return is_kept;
}

/* ---- Telling the profiler ---- */

/* The kernel's own mapping is named as in "[kernel.kallsyms]_text", with that symbol's address. */
static void identify_kernel(struct kernel_identity *kernel, const struct mapping *mapping,
                            bool is_simpleperf)
{
    if (!string_begins_with(mapping->path, KERNEL_PATH))
        return;
    (void)snprintf(kernel->anchor, sizeof kernel->anchor, "%s",
                   mapping->path + strlen(KERNEL_PATH));
    /* simpleperf gives no offset, and starts the mapping at that symbol. */
    kernel->anchor_address = is_simpleperf ? mapping->start : mapping->file_offset;
    set_kernel_build_id(kernel, mapping->build_id);
}

static bool report_mapping(struct perf_source *source, struct processes *processes,
                           struct mapping *mapping, uint64_t time)
{
    if (is_kernel_kind(mapping->kind))
        identify_kernel(&source->kernel, mapping,
                        perf_source_header(source)->simpleperf.meta_info.size > 0);
    /* A 32-bit process has another vdso, which the recorder may take for the 64-bit one. */
    if (mapping->start <= UINT32_MAX && strcmp(mapping->path, "[vdso]") == 0) {
        mapping->path = "[vdso32]";
        mapping->build_id.size = 0;
    }
    bool needs_file = mapping->kind == BINARY_FILE && mapping->is_code;
    if (needs_file && !mapping->build_id.size && !mapping->fingerprint.is_known)
        mapping->build_id = us_header_build_id_of_mapping(&source->reader.input.header,
                                                          mapping->path, mapping->inode);
    if (needs_file && !mapping->build_id.size)
        mapping->mapped_at = us_time_of_day(source, time);
    return us_processes_map(processes, mapping, time);
}

static bool report_change(struct perf_source *source, struct processes *processes,
                          struct perf_item *item)
{
    const struct thread_change *change = &item->thread;
    switch (item->kind) {
    case ITEM_MAPPING:
        return report_mapping(source, processes, &item->mapping, item->time);
    case ITEM_NAME:
        return us_processes_rename(processes, change->id, change->name, change->is_exec,
                                   item->time);
    case ITEM_FORK:
        return change->is_synthetic
                   ? us_processes_thread(processes, change->id.pid, change->id.tid) != NULL
                   : us_processes_fork(processes, change->id, change->parent, item->time);
    case ITEM_EXIT:
        us_processes_exit(processes, change->id.tid);
        return true;
    case ITEM_BUILD_ID: /* A pipe gives it only just before the file's first sample. */
        return us_processes_correct(
            processes, item->mapping.path,
            us_header_build_id(perf_source_header(source), item->mapping.path));
    default:
        return true;
    }
}

bool us_take_side_band(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                       struct perf_item *item)
{
    bool is_kept =
        item->kind != ITEM_BUILD_ID && (source->side_band_types >> item->record.type & 1);
    return report_change(source, &profiler->processes, item) &&
           (!is_kept || keep_side_band(source, profiler, batch, item));
}
