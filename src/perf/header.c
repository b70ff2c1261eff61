#include "perf/header.h"

#include "base/words.h"

enum {
    LARGEST_SECTION = 64 << 20,
    EVENT_UPDATE_NAME = 2,
};

bool us_header_begin(struct perf_header *header, const char *name, struct bytes start,
                     unspool_error *error)
{
    struct cursor cursor = cursor_over(start);
    struct bytes magic = cursor_bytes(&cursor, 8);
    header->is_pipe_form = cursor_u64(&cursor) == PIPE_HEADER_SIZE;
    if (!start.size)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: the file is empty", name);
    if (bytes_equal(magic, bytes_of_string("2ELIFREP")))
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "%s: recordings from big-endian machines are not supported", name);
    if (!bytes_equal(magic, bytes_of_string("PERFILE2")) &&
        !bytes_equal(magic, bytes_of_string("PERFFILE")))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: not a perf recording", name);
    return true;
}

const char *us_header_add_build_id(struct perf_header *header, const struct record *record)
{
    struct cursor cursor = cursor_at(record->body, sizeof(int32_t));
    struct bytes data = cursor_bytes(&cursor, BUILD_ID_FIELD_SIZE);
    uint8_t size = (uint8_t)cursor_u32(&cursor);
    struct bytes path = cursor_until(&cursor, 0);
    if (!data.data || cursor.failed || (record->misc & MISC_MODE_MASK) > MISC_MODE_USER)
        return ""; /* Damaged, or a virtual machine's. */

    struct dict_entry *entry = us_dict_intern(&header->build_ids, path);
    if (entry && !entry->value.pointer)
        entry->value.pointer =
            us_arena_copy(&header->arena, &(struct build_id){0}, sizeof(struct build_id));
    if (!entry || !entry->value.pointer)
        return NULL;
    struct build_id *id = entry->value.pointer;
    uint8_t new_size =
        record->misc & MISC_BUILD_ID_SIZE ? MIN(size, sizeof id->data) : sizeof id->data;
    /* A pipe gives each id just before the samples that need it, so there the newest counts. */
    id->is_ambiguous |= !header->is_pipe_form && id->size &&
                        memcmp(id->data, data.data, MIN(id->size, new_size)) != 0;
    id->size = new_size;
    memcpy(id->data, data.data, sizeof id->data);
    return entry->key;
}

static bool read_build_ids(struct perf_header *header, struct cursor cursor)
{
    for (;;) {
        struct record record = cursor_record(&cursor);
        if (cursor.failed)
            return true;
        if (!us_header_add_build_id(header, &record))
            return false;
    }
}

static bool read_event_names(struct events *events, struct cursor cursor)
{
    uint32_t count = cursor_u32(&cursor), attribute_size = cursor_u32(&cursor);
    for (size_t i = 0; i < count && i < events->list.count; i++) {
        cursor_skip(&cursor, attribute_size);
        uint32_t id_count = cursor_u32(&cursor);
        struct bytes name = cursor_counted_string(&cursor);
        struct cursor ids = cursor_over(cursor_array(&cursor, id_count, sizeof(uint64_t)));
        struct event *event = us_map_get(&events->by_id, cursor_u64(&ids));
        if (name.size && !us_events_rename(events, event ? event : events->list.items[i], name))
            return false;
    }
    return true;
}

/* `contents` must last as long as the header. */
static bool add_feature(struct perf_header *header, enum feature feature, struct bytes contents)
{
    header->features[feature] = contents;
    if (feature == FEATURE_BUILD_ID)
        return read_build_ids(header, cursor_over(contents));
    return feature != FEATURE_EVENT_NAMES ||
           read_event_names(&header->events, cursor_over(contents));
}

bool us_header_add_record(struct perf_header *header, const struct record *record)
{
    struct events *events = &header->events;
    struct cursor cursor = cursor_over(record->body);
    if (record->type == RECORD_ATTR && events->list.count < MOST_EVENTS) {
        struct cursor size = cursor_at(record->body, sizeof(uint32_t));
        struct bytes attribute = cursor_bytes(&cursor, cursor_u32(&size));
        return !attribute.size || us_events_add(events, attribute, cursor_rest(&cursor));
    }
    bool is_tracing_data = record->type == RECORD_TRACING_DATA;
    uint64_t subject = is_tracing_data ? FEATURE_TRACING_DATA : cursor_u64(&cursor);
    if ((record->type == RECORD_FEATURE || is_tracing_data) && subject < FEATURE_LIMIT &&
        cursor_left(&cursor) && !header->features[subject].size) {
        struct bytes contents = cursor_rest(&cursor);
        contents.data = us_arena_copy(&header->arena, contents.data, contents.size);
        return contents.data && add_feature(header, (enum feature)subject, contents);
    }
    if (record->type == RECORD_EVENT_UPDATE && subject == EVENT_UPDATE_NAME) {
        struct event *event = us_map_get(&events->by_id, cursor_u64(&cursor));
        struct bytes name = cursor_until(&cursor, 0);
        return !event || !name.size || us_events_rename(events, event, name);
    }
    return true;
}

/* ---- The file form ---- */

struct file {
    struct perf_header *header;
    struct stream *stream;
    uint64_t size;
    uint64_t allowance; /* Sections do not overlap, so together they are no larger than the file. */
    bool is_out_of_memory;
};

/* Gives nothing if that part of the file is not all there. */
static struct bytes read_part(struct file *file, uint64_t offset, uint64_t size)
{
    if (!size || offset > file->size || size > MIN(file->size - offset, LARGEST_SECTION) ||
        size > file->allowance)
        return (struct bytes){0};
    file->allowance -= size;
    uint8_t *data = us_arena_alloc(&file->header->arena, (size_t)size);
    file->is_out_of_memory |= !data;
    size_t got;
    bool is_whole =
        data && us_stream_read(file->stream, offset, data, (size_t)size, &got) && got == size;
    return (struct bytes){data, is_whole ? (size_t)size : 0};
}

static struct bytes read_section(struct file *file, struct cursor *place)
{
    uint64_t offset = cursor_u64(place);
    return read_part(file, offset, cursor_u64(place));
}

static void read_events(struct file *file, struct cursor entries, uint64_t entry_size)
{
    struct events *events = &file->header->events;
    while (entry_size > SECTION_SIZE && cursor_left(&entries) >= entry_size &&
           events->list.count < MOST_EVENTS && !file->is_out_of_memory) {
        struct bytes attribute = cursor_bytes(&entries, entry_size - SECTION_SIZE);
        file->is_out_of_memory |= !us_events_add(events, attribute, read_section(file, &entries));
    }
}

static void read_feature(struct file *file, unsigned feature, struct cursor *table)
{
    struct perf_header *header = file->header;
    uint64_t offset = cursor_u64(table), size = cursor_u64(table);
    bool is_cut = table->failed || offset > file->size || size > file->size - offset;
    if (is_simpleperf_feature(feature)) {
        struct bytes contents = read_part(file, offset, size);
        header->simpleperf.files.is_damaged |= is_cut || contents.size != size;
        file->is_out_of_memory |= !us_simpleperf_add_feature(header, feature, contents);
    } else if (feature == FEATURE_STORED_NAMES) {
        struct bytes entries = read_part(file, offset, size);
        header->stored.has_damage |= is_cut || entries.size != size;
        file->is_out_of_memory |= !us_read_name_entries(&header->stored, entries, true);
    } else if (feature == FEATURE_HEAP_HISTORY) {
        header->lacks_features |= is_cut;
        header->heap_history = read_part(file, offset, is_cut ? 0 : size);
    } else if (feature < FEATURE_LIMIT) {
        header->lacks_features |= is_cut;
        bool is_used = feature == FEATURE_SAMPLE_TIME ||
                       (feature >= FEATURE_TRACING_DATA && feature <= FEATURE_EVENT_NAMES);
        if (is_used && !add_feature(header, (enum feature)feature, read_part(file, offset, size)))
            file->is_out_of_memory = true;
    }
}

/*
 * The table of features follows the records. In an unfinished file of ours that copy may be half
 * overwritten, so the header points to another.
 */
static uint64_t find_feature_table(struct file *file, uint64_t early_offset)
{
    struct perf_header *header = file->header;
    struct bytes mark = bytes_of_string(UNFINISHED_MARK);
    header->has_early_features =
        early_offset && bytes_equal(read_part(file, early_offset, mark.size), mark);
    return header->has_early_features ? early_offset + mark.size
                                      : header->data_offset + header->data_size;
}

/* The table at `start` gives the section of each feature that has its bit set. */
static void read_features(struct file *file, uint64_t start, struct cursor *bits)
{
    uint64_t present[FEATURE_WORDS], count = 0;
    cursor_copy(bits, present, sizeof present);
    for (size_t i = 0; i < FEATURE_WORDS; i++)
        count += (uint64_t)__builtin_popcountll(present[i]);
    struct cursor table =
        cursor_over(read_part(file, start, MIN(count * SECTION_SIZE, file->size - start)));
    for (unsigned feature = 0; feature < FEATURE_WORDS * 64; feature++) {
        if (present[feature / 64] >> feature % 64 & 1)
            read_feature(file, feature, &table);
    }
}

bool us_header_read_file(struct perf_header *header, struct stream *stream, uint64_t file_size,
                         unspool_error *error)
{
    struct file file = {header, stream, file_size, file_size, false};
    struct cursor cursor = cursor_at(read_part(&file, 0, FILE_HEADER_SIZE), 8);
    uint64_t header_size = cursor_u64(&cursor), entry_size = cursor_u64(&cursor);
    read_events(&file, cursor_over(read_section(&file, &cursor)), entry_size);
    header->data_offset = cursor_u64(&cursor);
    header->data_size = cursor_u64(&cursor);
    uint64_t early_offset = cursor_u64(&cursor);
    cursor_skip(&cursor, sizeof(uint64_t));

    header->is_unfinished = header->data_size == 0;
    if (!header->is_unfinished && header_size >= FILE_HEADER_SIZE)
        read_features(&file, find_feature_table(&file, early_offset), &cursor);
    if (file.is_out_of_memory)
        return us_fail_memory(error);
    if (stream->trouble.status)
        return us_fail(error, stream->trouble.status, "%s", stream->trouble.message);
    if (!header->events.list.count || header->data_offset > file_size)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its header is damaged or cut short",
                       stream->name);

    stream->offset = header->data_offset;
    if (!header->is_unfinished)
        stream->end = header->data_offset + MIN(header->data_size, INT64_MAX);
    return true;
}

/* ---- Questions ---- */

static struct build_id *find_build_id(const struct perf_header *header, const char *path)
{
    const struct dict_entry *entry = us_dict_find(&header->build_ids, bytes_of_string(path));
    return entry ? entry->value.pointer : NULL;
}

struct bytes us_header_build_id(const struct perf_header *header, const char *path)
{
    const struct build_id *id = find_build_id(header, path);
    return id && !id->is_ambiguous ? build_id_bytes(id) : (struct bytes){0};
}

struct bytes us_header_build_id_of_mapping(struct perf_header *header, const char *path,
                                           uint64_t inode)
{
    struct build_id *id = find_build_id(header, path);
    if (!id)
        return (struct bytes){0};
    id->inode = id->inode ? id->inode : inode;
    id->is_doubted |= id->is_ambiguous || (!header->is_pipe_form && inode && inode != id->inode);
    return id->is_ambiguous ? (struct bytes){0} : build_id_bytes(id);
}

void us_warn_of_doubted_build_ids(const struct perf_header *header, const char *name,
                                  const struct warner *warner)
{
    const char *first = NULL;
    size_t count = 0;
    for (const struct dict_entry *entry = header->build_ids.newest; entry; entry = entry->older) {
        const struct build_id *id = entry->value.pointer;
        if (id && id->is_doubted) {
            first = entry->key;
            count++;
        }
    }
    if (count)
        us_warn(warner,
                "%s: several files had the path %s%s, so some frames may have the names of another "
                "build; record with --buildid-mmap",
                name, first, count > 1 ? ", among others" : "");
}

struct bytes us_header_string(const struct perf_header *header, enum feature feature)
{
    struct cursor cursor = cursor_over(header->features[feature]);
    return cursor_counted_string(&cursor);
}

unspool_arch us_header_arch(const struct perf_header *header)
{
    /* The masks are all the registers that the recorder asks for, to unwind with. */
    static const struct {
        const char *prefix;
        uint64_t register_mask;
        unspool_arch arch;
    } machines[] = {
        {"x86_64", 0xff0fff, UNSPOOL_ARCH_X86_64},
        {"x86", 0xffff, UNSPOOL_ARCH_X86},
        {"i", 0xfff, UNSPOOL_ARCH_X86},
        {"aarch64", 0x1ffffffff, UNSPOOL_ARCH_AARCH64},
        {"arm64", 0x4001ffffffff, UNSPOOL_ARCH_AARCH64},
        {"arm", 0xffff, UNSPOOL_ARCH_ARM},
    };
    struct bytes name = us_header_string(header, FEATURE_ARCH);
    uint64_t mask = 0;
    for (size_t i = 0; i < header->events.list.count; i++)
        mask |= header->events.list.items[i]->register_mask;

    unspool_arch guess = UNSPOOL_ARCH_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        if (bytes_begin_with(name, machines[i].prefix))
            return machines[i].arch;
        if (!name.size && mask == machines[i].register_mask)
            guess = machines[i].arch;
    }
    return guess;
}

unsigned us_header_perf_version(const struct perf_header *header)
{
    struct cursor cursor = cursor_over(us_header_string(header, FEATURE_VERSION));
    uint64_t major = cursor_decimal(&cursor), minor = cursor_decimal(&cursor);
    return major ? (unsigned)(MIN(major, 99) * 100 + MIN(minor, 99)) : 0;
}

void us_header_free(struct perf_header *header)
{
    us_events_free(&header->events);
    us_dict_free(&header->build_ids);
    us_simpleperf_free(&header->simpleperf);
    us_stored_names_free(&header->stored.names);
    us_arena_free(&header->arena);
}
