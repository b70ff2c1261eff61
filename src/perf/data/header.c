#include "perf/data/data.h"

enum {
    ATTRIBUTE_SIZE = 128, /* perf 6.1 refuses a longer one. */
    ATTRIBUTE_FIELDS_OFFSET = 24,
    ATTRIBUTE_BRANCHES_OFFSET = 72,
    COMPRESSION_TYPE_ZSTD = 1,
};

/*
 * The attribute keeps the size of the stack's copy, for the advice of a later summary. An event
 * that is left out becomes a dummy, as its records of threads and mappings stay.
 */
static void add_attribute(const struct data_request *request, const struct event *event,
                          struct text *out)
{
    size_t start = out->size, size = MIN(event->attribute.size, ATTRIBUTE_SIZE);
    text_add(out, event->attribute.data, size);
    text_add_zeros(out, ATTRIBUTE_SIZE - size);
    const uint64_t fields[] = {stored_fields(event), 0,
                               (event->flags | ATTR_SAMPLE_ID_ALL) &
                                   ~(uint64_t)ATTR_EXCLUDE_USER_CHAIN};
    text_patch(out, start + sizeof(uint32_t), &(uint32_t){ATTRIBUTE_SIZE}, sizeof(uint32_t));
    text_patch(out, start + ATTRIBUTE_FIELDS_OFFSET, fields, sizeof fields);
    text_patch(out, start + ATTRIBUTE_BRANCHES_OFFSET, (uint64_t[2]){0}, 2 * sizeof(uint64_t));
    const uint32_t dummy[] = {EVENT_TYPE_SOFTWARE, ATTRIBUTE_SIZE, SOFTWARE_EVENT_DUMMY, 0};
    if (!request->source->events[event->index].is_wanted)
        text_patch(out, start, dummy, sizeof dummy);
}

static void add_event_names(const struct data_request *request, struct text *out)
{
    const struct events *events = &perf_source_header(request->source)->events;
    add_pair(out, (int32_t)events->list.count, ATTRIBUTE_SIZE);
    for (size_t i = 0; i < events->list.count; i++) {
        add_attribute(request, events->list.items[i], out);
        text_add_u32(out, 1);
        const char *name =
            request->source->events[i].is_wanted ? events->list.items[i]->name : "dummy";
        add_counted_string(out, bytes_of_string(name));
        text_add_u64(out, i + 1);
    }
}

/*
 * A reader gives the header's build id to each mapping of that path that has nothing of its own.
 * This finds the paths where that would misname a file that was never identified, such as one that
 * was replaced. Returns false if memory ran out.
 */
static bool find_unidentified_paths(const struct data_request *request, struct dict *paths)
{
    const struct binaries *binaries = &request->profiler->binaries;
    for (size_t i = 0; i < binaries->list.count; i++) {
        const struct binary *binary = binaries->list.items[i];
        bool is_identified = binary->build_id.size || binary->fingerprint.is_known;
        if (binary->kind == BINARY_FILE && binary->was_sampled && !is_identified &&
            !us_header_build_id(perf_source_header(request->source), binary->path).size &&
            !us_dict_intern(paths, bytes_of_string(binary->path)))
            return false;
    }
    return true;
}

static void add_build_ids(const struct data_request *request, struct text *out)
{
    struct bytes kernel = kernel_build_id(&request->source->kernel);
    if (kernel.size)
        add_build_id_record(out, true, kernel, KERNEL_PATH);
    struct dict unidentified = {0};
    out->failed |= !find_unidentified_paths(request, &unidentified);
    const struct binaries *binaries = &request->profiler->binaries;
    for (size_t i = binaries->list.count; i--;) {
        const struct binary *binary = binaries->list.items[i];
        /* An archive's libraries all have its path, so no one build id stands for that. */
        bool is_in_archive = binary->file && binary->file->module->binary->image_offset;
        if (!is_in_archive && binary->build_id.size && binary->was_sampled &&
            !us_dict_find(&unidentified, bytes_of_string(binary->path)))
            add_build_id_record(out, false, binary->build_id, binary->path);
    }
    us_dict_free(&unidentified);
}

static void add_feature(const struct data_request *request, const struct data_totals *totals,
                        unsigned feature, struct text *out)
{
    const struct perf_header *header = perf_source_header(request->source);
    if (feature == FEATURE_BUILD_ID) {
        add_build_ids(request, out);
    } else if (feature == FEATURE_EVENT_NAMES) {
        add_event_names(request, out);
    } else if (feature == FEATURE_SAMPLE_TIME && totals->size) {
        text_add_u64(out, totals->first_time);
        text_add_u64(out, totals->last_time);
    } else if (feature == FEATURE_COMPRESSED && request->is_compressed) {
        const uint32_t words[] = {0, COMPRESSION_TYPE_ZSTD, PACKING_LEVEL,
                                  (uint32_t)(totals->unpacked_size / MAX(totals->size, 1)),
                                  2 * LARGEST_PACKED_BATCH};
        text_add(out, words, sizeof words);
    } else if (feature == FEATURE_SIMPLEPERF_FILES) {
        us_simpleperf_write_files(&header->simpleperf.files, out);
    } else if (feature == FEATURE_SIMPLEPERF_META_INFO) {
        text_add(out, header->simpleperf.meta_info.data, header->simpleperf.meta_info.size);
    } else if (feature == FEATURE_HEAP_HISTORY) {
        us_add_heap_history(&request->source->heap, out);
    } else if (feature == FEATURE_STORED_NAMES) {
        text_add(out, totals->jit_logs.data, totals->jit_logs.size);
    } else if (feature < FEATURE_EVENT_NAMES) {
        text_add(out, header->features[feature].data, header->features[feature].size);
    }
}

size_t us_add_features(const struct data_request *request, const struct data_totals *totals,
                       uint64_t offset, uint64_t present[FEATURE_WORDS], struct text *out)
{
    struct text contents = {0};
    size_t table_size = 0;
    uint64_t ends[FEATURE_STORED_NAMES + 1] = {0};
    for (unsigned feature = 1; feature < COUNT_OF(ends); feature++) {
        add_feature(request, totals, feature, &contents);
        ends[feature] = contents.size;
        if (ends[feature] > ends[feature - 1]) {
            present[feature / 64] |= UINT64_C(1) << feature % 64;
            table_size += SECTION_SIZE;
        }
    }
    for (unsigned feature = 1; feature < COUNT_OF(ends); feature++) {
        if (ends[feature] > ends[feature - 1]) {
            text_add_u64(out, offset + table_size + ends[feature - 1]);
            text_add_u64(out, ends[feature] - ends[feature - 1]);
        }
    }
    text_add(out, contents.data, contents.size);
    out->failed |= contents.failed;
    us_text_free(&contents);
    return table_size;
}

void us_add_file_header(const struct data_request *request, const struct data_layout *layout,
                        struct text *out)
{
    uint64_t count = perf_source_header(request->source)->events.list.count;
    uint64_t entry_size = ATTRIBUTE_SIZE + SECTION_SIZE;
    text_add_string(out, "PERFILE2");
    text_add_u64(out, FILE_HEADER_SIZE);
    text_add_u64(out, entry_size);
    text_add_u64(out, FILE_HEADER_SIZE + count * sizeof(uint64_t));
    text_add_u64(out, count * entry_size);
    text_add_u64(out, layout->records_offset);
    text_add_u64(out, layout->records_size);
    /* This is the section of event types, which perf no longer uses. Its size stays 0. */
    text_add_u64(out, layout->early_features_offset);
    text_add_u64(out, 0);
    text_add(out, layout->features, sizeof layout->features);
}

void us_add_events(const struct data_request *request, struct text *out)
{
    const struct events *events = &perf_source_header(request->source)->events;
    for (uint64_t i = 0; i < events->list.count; i++)
        text_add_u64(out, i + 1);
    for (size_t i = 0; i < events->list.count; i++) {
        add_attribute(request, events->list.items[i], out);
        text_add_u64(out, FILE_HEADER_SIZE + i * sizeof(uint64_t));
        text_add_u64(out, sizeof(uint64_t));
    }
}
