#include "perf/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/temporary.h"
#include "base/text.h"
#include "perf/retelling.h"

enum {
    PIPE_CAPACITY = 1 << 20,
    SIZE_OF_TURN = 64 << 10,
    SIZE_OF_MADE_UP_ROUND = 2 << 20,
};

/* One file of a recording. Several are read in turns, so that they keep pace in time. */
struct lane {
    struct stream stream;
    uint64_t time; /* Of the last record read. */
};

/* Takes over the descriptor, which may be the -1 of a failed call. */
static bool add_lane(struct perf_input *input, const char *name, int descriptor,
                     struct stat *status, unspool_error *error)
{
    if (descriptor < 0)
        return us_fail_errno(error, name);
    struct lane lane = {.stream = {.name = strdup(name),
                                   .descriptor = descriptor,
                                   .end = UINT64_MAX,
                                   .pool = &input->pool}};
    bool is_known = fstat(descriptor, status) == 0 || us_fail_errno(error, name);
    lane.stream.is_seekable = is_known && S_ISREG(status->st_mode);
    if (!is_known ||
        !((lane.stream.name && vec_push(&input->lanes, lane)) || us_fail_memory(error))) {
        us_stream_close(&lane.stream);
        return false;
    }
    if (lane.stream.is_seekable)
        input->total_size += (uint64_t)status->st_size;
#ifdef F_SETPIPE_SZ
    else
        fcntl(descriptor, F_SETPIPE_SZ, PIPE_CAPACITY); /* Only for speed, so it may fail. */
#endif
    return true;
}

static bool add_lanes_of_folder(struct perf_input *input, const char *folder, struct stat *status,
                                unspool_error *error)
{
    struct text path = {0};
    us_text_format(&path, "%s/data", folder);
    size_t stem_size = path.size;
    const char *name = us_text_string(&path);
    bool is_open = add_lane(input, name, open(name, O_RDONLY | O_CLOEXEC), status, error);
    for (unsigned i = 0; is_open; i++) {
        path.size = stem_size;
        us_text_format(&path, ".%u", i);
        name = us_text_string(&path);
        int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (descriptor < 0 && errno == ENOENT)
            break;
        struct stat unused;
        is_open = add_lane(input, name, descriptor, &unused, error);
    }
    us_text_free(&path);
    return is_open;
}

/* The file form keeps build ids and event names after the samples, so it must be seekable. */
static bool move_to_temporary_file(struct perf_input *input, struct stream *stream,
                                   struct bytes start, unspool_error *error)
{
    struct block *buffer = us_block_new(&input->pool);
    if (!buffer)
        return us_fail_memory(error);
    int file = us_open_temporary_file();
    bool is_copied = file >= 0 || us_fail_temporary_file(error);
    for (struct bytes part = start; is_copied && part.size; part.data = buffer->data) {
        uint64_t offset = input->total_size;
        input->total_size += part.size;
        is_copied = (us_write_at(file, part, offset) || us_fail_temporary_file(error)) &&
                    (us_stream_read(stream, 0, buffer->data, BLOCK_SIZE, &part.size) ||
                     us_fail(error, stream->trouble.status, "%s", stream->trouble.message));
    }
    if (file >= 0) {
        close(stream->descriptor);
        stream->descriptor = file;
    }
    us_block_release(buffer);
    stream->is_seekable = true;
    return is_copied;
}

static bool read_header(struct perf_input *input, uint64_t file_size, unspool_error *error)
{
    struct stream *stream = &input->lanes.items[0].stream;
    uint8_t magic[PIPE_HEADER_SIZE];
    struct bytes start = {magic, 0};
    if (!us_stream_read(stream, 0, magic, sizeof magic, &start.size))
        return us_fail(error, stream->trouble.status, "%s", stream->trouble.message);
    if (!us_header_begin(&input->header, stream->name, start, error)) {
        memcpy(input->foreign_start, magic, start.size);
        input->foreign_start_size = start.size;
        return false;
    }
    stream->offset = start.size;
    if (input->header.is_pipe_form)
        return true;
    if (!stream->is_seekable) {
        if (!move_to_temporary_file(input, stream, start, error))
            return false;
        file_size = input->total_size;
    }
    return us_header_read_file(&input->header, stream, file_size, error);
}

/* simpleperf announces the ids of threads that it attached to later. */
static bool add_late_ids(struct events *events, struct bytes body)
{
    for (struct cursor cursor = cursor_at(body, sizeof(uint64_t)); cursor_left(&cursor);) {
        uint64_t index = cursor_u64(&cursor);
        struct bytes id = cursor_bytes(&cursor, sizeof(uint64_t));
        if (index < events->list.count && !us_events_add_ids(events, events->list.items[index], id))
            return false;
    }
    return true;
}

/* Queues a record, or gives it to the header. Returns false if memory ran out. */
static bool sort_out(struct perf_input *input, const struct stored_record *stored)
{
    const struct record *record = &stored->record;
    switch (record->type) {
    case RECORD_SAMPLE:
    case RECORD_MMAP:
    case RECORD_MMAP2:
    case RECORD_COMM:
    case RECORD_FORK:
    case RECORD_EXIT:
    case RECORD_THROTTLE:
    case RECORD_LOST:
    case RECORD_LOST_SAMPLES:
    case RECORD_SWITCH:
    case RECORD_SWITCH_CPU_WIDE:
    case RECORD_KSYMBOL:
    case RECORD_CALLCHAIN_DEFERRED:
    case RECORD_EVENT_TYPE:
    case RECORD_STACK_PIECE:
    case RECORD_BUILD_ID: {
        uint64_t time = us_record_time(&input->header.events, record);
        input->header_is_complete |= record->type == RECORD_SAMPLE;
        input->lane->time = MAX(input->lane->time, time);
        return us_order_add(&input->order, stored, time, &input->lane->stream);
    }
    case RECORD_FINISHED_ROUND:
        return input->lanes.count > 1 ||
               us_order_end_round(&input->order, input->order.newest_time);
    case RECORD_SIMPLEPERF_EVENT_ID:
        us_input_remember(input, stored);
        return add_late_ids(&input->header.events, record->body);
    case RECORD_SIMPLEPERF_KALLSYMS:
    case RECORD_SIMPLEPERF_SPLIT:
    case RECORD_SIMPLEPERF_SPLIT_END:
    case RECORD_SIMPLEPERF_TRACING_DATA:
        return input->header_is_complete || us_simpleperf_add_record(&input->header, record);
    default:
        if (!input->header_is_complete && record->type >= RECORD_ATTR)
            us_input_remember(input, stored);
        /* Of a file's header, only simpleperf's tracing data comes as a record. */
        return input->header_is_complete ||
               (!input->header.is_pipe_form && record->type != RECORD_TRACING_DATA) ||
               us_header_add_record(&input->header, record);
    }
}

/* Goes on with the file that is furthest behind. Returns false if memory ran out. */
static bool change_lane(struct perf_input *input)
{
    input->lane = NULL;
    input->done_size = 0;
    for (size_t i = 0; i < input->lanes.count; i++) {
        struct lane *lane = &input->lanes.items[i];
        input->done_size += lane->stream.offset;
        if (!lane->stream.has_ended && (!input->lane || lane->time < input->lane->time))
            input->lane = lane;
    }
    input->size_in_round += input->size_in_turn;
    input->size_in_turn = 0;
    if (!input->lane) {
        input->has_ended = true;
        input->order.promised_time = UINT64_MAX;
        return us_order_end_round(&input->order, UINT64_MAX);
    }
    /* Threads write no rounds, but each file is nearly in order. */
    if (input->lanes.count == 1 || input->size_in_round < SIZE_OF_MADE_UP_ROUND)
        return true;
    input->size_in_round = 0;
    return us_order_end_round(&input->order, input->lane->time);
}

static bool advance(struct perf_input *input)
{
    struct stored_record stored;
    struct stream *stream = &input->lane->stream;
    if (input->size_in_turn < SIZE_OF_TURN && us_stream_next(stream, &stored)) {
        input->size_in_turn += RECORD_HEADER_SIZE + stored.record.body.size;
        return sort_out(input, &stored) || us_fail_memory(&input->failure);
    }
    if (input->size_in_turn < SIZE_OF_TURN && !stream->has_ended)
        return false; /* It was interrupted. */
    /* After damage, the earlier records are still good. Other trouble fails the whole reading. */
    if (stream->trouble.status && stream->trouble.status != UNSPOOL_ERROR_FORMAT) {
        input->failure = stream->trouble;
        return false;
    }
    return change_lane(input) || us_fail_memory(&input->failure);
}

/* perf record --threads writes a folder: the header to "data", the samples to "data.0" and on. */
static bool is_in_folder_of_threads(const char *name)
{
    struct text first = {0};
    us_text_format(&first, "%s.0", name);
    bool is_part =
        strcmp(us_path_base_name(name), "data") == 0 && access(us_text_string(&first), F_OK) == 0;
    us_text_free(&first);
    return is_part;
}

bool us_input_open(struct perf_input *input, const char *name, int descriptor, bool may_map,
                   unspool_error *error)
{
    *input = (struct perf_input){.pool.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .header.stored.names.lock = PTHREAD_MUTEX_INITIALIZER};
    clock_gettime(CLOCK_REALTIME, &input->opened_at);
    struct stat status = {0};
    bool is_open;
    if (descriptor >= 0)
        is_open = add_lane(input, name, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), &status, error);
    else if (stat(name, &status) == 0 && S_ISDIR(status.st_mode))
        is_open = add_lanes_of_folder(input, name, &status, error);
    else if (is_in_folder_of_threads(name))
        is_open = us_fail(error, UNSPOOL_ERROR_FORMAT,
                          "%s: it is one part of a recording; name its folder", name);
    else
        is_open = add_lane(input, name, open(name, O_RDONLY | O_CLOEXEC), &status, error);
    if (!is_open || !read_header(input, (uint64_t)status.st_size, error))
        return false;
    for (size_t i = 0; i < input->lanes.count; i++)
        input->lanes.items[i].stream.may_map = may_map && input->lanes.items[i].stream.is_seekable;
    input->lane = input->lanes.items;
    input->name = input->lane->stream.name;
    input->modified = status.st_mtime;
    input->is_rereadable = S_ISREG(status.st_mode);

    while (!input->header_is_complete && !input->has_ended && !order_has_next(&input->order)) {
        if (!advance(input))
            return us_fail(error, input->failure.status, "%s", input->failure.message);
    }
    input->header_is_complete = true;
    return input->header.events.list.count ||
           us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its header is damaged or cut short", name);
}

struct stream *us_input_stream(const struct perf_input *input)
{
    return &input->lanes.items->stream;
}

int us_input_descriptor(const struct perf_input *input)
{
    return input->lanes.items->stream.descriptor;
}

bool us_input_next(struct perf_input *input, struct stored_record *stored)
{
    while (!order_has_next(&input->order)) {
        if (input->has_ended)
            return false;
        input->lane->stream.must_not_wait = input->must_not_wait;
        if (!advance(input))
            return false;
    }
    if (!us_order_next(&input->order, stored, &input->failure))
        return false;
    if (input->is_remembering)
        us_input_remember(input, stored);
    return true;
}

void us_input_allow_interruption(struct perf_input *input, const atomic_bool *interruption)
{
    for (size_t i = 0; i < input->lanes.count; i++)
        input->lanes.items[i].stream.interruption = interruption;
}

void us_input_check_mappings(struct perf_input *input)
{
    /* Each check is a system call, and a large machine has hundreds of files. */
    for (size_t left = input->has_ended && !order_has_next(&input->order) ? input->lanes.count : 1;
         left--;) {
        const struct lane *lane = &input->lanes.items[input->check_count++ % input->lanes.count];
        if (!us_stream_is_intact(&lane->stream))
            fail_as_changed(&lane->stream, &input->failure);
    }
}

bool us_input_read_ahead(struct perf_input *input)
{
    return input->lane && us_stream_read_ahead(&input->lane->stream);
}

void us_input_warn(const struct perf_input *input, const struct warner *warner)
{
    bool is_cut = input->header.is_unfinished;
    if (is_cut)
        us_warn(warner,
                "%s: the recorder did not finish it; every whole sample is used, but binaries "
                "cannot be checked by build id",
                input->name);
    if (input->header.has_early_features)
        us_warn(warner,
                "%s: the recorder did not finish it, so it is partial; every sample in it is used",
                input->name);
    for (size_t i = 0; i < input->lanes.count; i++) {
        const unspool_error *trouble = &input->lanes.items[i].stream.trouble;
        if (trouble->status)
            us_warn(warner, "%s; every whole sample before that is used", trouble->message);
        is_cut |= trouble->status != UNSPOOL_OK;
    }
    if (input->header.lacks_features && !is_cut)
        us_warn(warner, "%s: cut short after its samples; build ids and event names may be missing",
                input->name);
    if (input->header.simpleperf.files.is_damaged && !is_cut)
        us_warn(warner, "%s: some of its symbol tables are damaged or too large, and left out",
                input->name);
    if (input->header.stored.has_damage && !is_cut)
        us_warn(warner, "%s: some of its stored names are damaged or too many, and left out",
                input->name);
    us_warn_of_doubted_build_ids(&input->header, input->name, warner);
    if (input->order.late_count)
        us_warn(warner, "%s: %" PRIu64 " records were stored too late to be put in time order",
                input->name, input->order.late_count);
}

void us_input_close(struct perf_input *input)
{
    us_input_forget_samples(input);
    free(input->recent.items);
    us_order_free(&input->order);
    for (size_t i = 0; i < input->lanes.count; i++)
        us_stream_close(&input->lanes.items[i].stream);
    free(input->lanes.items);
    us_text_free(&input->history);
    us_header_free(&input->header);
    us_block_pool_free(&input->pool);
}
