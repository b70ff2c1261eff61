#include "perf/data/preview.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/posix/clock.h"
#include "perf/retelling.h"

enum {
    SENT_AT_ONCE = 256 << 10,
    LONGEST_POLL_MILLISECONDS = 50,
    MILLISECONDS_BEFORE_PREVIEW = 300, /* Most waits are shorter, and cost nothing more. */
};

/* One second reading. It gets the recording through a pipe, from the thread that is waiting. */
struct preview {
    struct previewer *previewer;
    int pipe_ends[2];
    pthread_t thread;
    bool has_thread;

    struct text unsent;
    size_t sent_size; /* Of `unsent`. */
    uint64_t offset;  /* In the recording: where `unsent` ends. */

    struct perf_source source;
    struct profiler profiler;
    uint64_t stored_side_band; /* How many side-band records to skip: the file has them. */
    bool has_kernel_build_id;
    struct text records;
};

struct previewer {
    const struct data_request *request;
    preview_output_fn *output;
    void *context;

    pthread_mutex_t lock; /* Guards all that follows, and the calls of `output`. */
    struct preview *preview;
    bool is_current; /* The file's last records are that preview's. */
    bool has_failed;
    uint64_t stored_side_band;
    uint64_t waiting_since; /* In milliseconds. 0 if nothing has waited since the last write. */
};

/* ---- The preview's own thread ---- */

/* The preview has one thread, so this may keep state. */
static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    struct preview *preview = context;
    us_render_records(NULL, batch, workspace, out);
    if (batch->kernel.build_id_size && !preview->has_kernel_build_id) {
        add_build_id_record(out, true, kernel_build_id(&batch->kernel), KERNEL_PATH);
        preview->has_kernel_build_id = true;
    }
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct preview *preview = context;
    struct text *records = &preview->records;
    records->size = 0;
    for (struct cursor rest = cursor_at(rendered, 2 * sizeof(uint64_t)); cursor_left(&rest);) {
        struct record record = cursor_record(&rest);
        if (preview->stored_side_band && record.type != RECORD_SAMPLE && record.type < RECORD_ATTR)
            preview->stored_side_band--;
        else
            add_record(records, &record);
    }
    struct previewer *previewer = preview->previewer;
    pthread_mutex_lock(&previewer->lock);
    bool goes_on = previewer->is_current && !records->failed;
    if (goes_on && !previewer->output(previewer->context, records)) {
        previewer->has_failed = true;
        goes_on = false;
    }
    pthread_mutex_unlock(&previewer->lock);
    return goes_on || us_fail(error, UNSPOOL_ERROR_IO, "the preview has ended");
}

static void *run(void *context)
{
    struct preview *preview = context;
    struct perf_source *source = &preview->source;
    const struct perf_source *first = preview->previewer->request->source;
    if (!us_perf_source_open(source, first->base.name, preview->pipe_ends[0], false, NULL))
        return NULL;
    keep_all_records(source);
    us_input_allow_interruption(&source->reader.input, &preview->profiler.is_cancelled);
    profiler_feed_all(
        &preview->profiler,
        &(struct sink){preview, render, commit, .skips_names = true, .keeps_steps = true}, NULL);
    return NULL;
}

/* ---- The thread that is waiting ---- */

static void free_preview(struct preview *preview)
{
    if (!preview)
        return;
    preview->profiler.is_cancelled = true;
    if (preview->pipe_ends[1] >= 0)
        close(preview->pipe_ends[1]);
    if (preview->has_thread)
        pthread_join(preview->thread, NULL);
    if (preview->pipe_ends[0] >= 0) /* It stays open until now, so that no write raises SIGPIPE. */
        close(preview->pipe_ends[0]);
    us_profiler_free(&preview->profiler);
    us_perf_source_close(&preview->source);
    us_text_free(&preview->unsent);
    us_text_free(&preview->records);
    free(preview);
}

static bool open_pipe(int ends[2])
{
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0;
}

/* Returns NULL if it cannot be done. */
static struct preview *start_preview(struct previewer *previewer)
{
    const struct data_request *request = previewer->request;
    struct preview *preview = calloc(1, sizeof *preview);
    if (!preview)
        return NULL;
    preview->previewer = previewer;
    preview->stored_side_band = previewer->stored_side_band;
    preview->pipe_ends[0] = preview->pipe_ends[1] = -1;
    unspool_recording_options options = {.size = sizeof options,
                                         .locator = request->profiler->options.locator,
                                         .jobs = 1,
                                         .max_frames = request->profiler->options.max_frames};
    if (us_profiler_init(&preview->profiler, &options, &preview->source.base, NULL) &&
        us_input_retell(&request->source->reader.input, &preview->unsent, &preview->offset) &&
        open_pipe(preview->pipe_ends)) {
        us_profiler_set_budget(&preview->profiler, DEFAULT_MEMORY_BUDGET);
        preview->has_thread = pthread_create(&preview->thread, NULL, run, preview) == 0;
    }
    if (preview->has_thread)
        return preview;
    free_preview(preview);
    return NULL;
}

/*
 * Passes on what has arrived, for as long as that does not hold up the recorder. Returns false if
 * the first reading has already used up some of it.
 */
static bool feed(struct preview *preview, const struct perf_input *input)
{
    struct text *unsent = &preview->unsent;
    for (;;) {
        if (preview->sent_size == unsent->size) {
            unsent->size = preview->sent_size = 0;
            ssize_t size = text_reserve(unsent, SENT_AT_ONCE)
                               ? us_input_peek(input, preview->offset, unsent->data, SENT_AT_ONCE)
                               : 0;
            if (size <= 0)
                return size == 0;
            unsent->size = (size_t)size;
            preview->offset += unsent->size;
        }
        struct pollfd pipes[] = {{.fd = preview->pipe_ends[1], .events = POLLOUT},
                                 {.fd = us_input_descriptor(input), .events = POLLIN}};
        poll(pipes, COUNT_OF(pipes), LONGEST_POLL_MILLISECONDS);
        ssize_t sent = write(preview->pipe_ends[1], unsent->data + preview->sent_size,
                             unsent->size - preview->sent_size);
        if (sent <= 0)
            return true;
        preview->sent_size += (size_t)sent;
    }
}

static bool has_waited_long(struct previewer *previewer)
{
    uint64_t now = monotonic_time() / MILLISECOND;
    previewer->waiting_since = previewer->waiting_since ? previewer->waiting_since : now;
    return now - previewer->waiting_since >= MILLISECONDS_BEFORE_PREVIEW;
}

static void on_wait(void *context)
{
    struct previewer *previewer = context;
    pthread_mutex_lock(&previewer->lock);
    if (!previewer->is_current && previewer->preview) {
        struct preview *ended = previewer->preview;
        previewer->preview = NULL;
        pthread_mutex_unlock(&previewer->lock); /* Its thread may need the lock in order to end. */
        free_preview(ended);
        pthread_mutex_lock(&previewer->lock);
    }
    if (!previewer->preview && !previewer->has_failed && has_waited_long(previewer)) {
        previewer->preview = start_preview(previewer);
        previewer->is_current = previewer->preview != NULL;
        previewer->waiting_since = 0;
    }
    struct preview *preview = previewer->preview;
    pthread_mutex_unlock(&previewer->lock);

    if (preview && !feed(preview, &previewer->request->source->reader.input)) {
        us_previewer_pause(previewer);
        us_previewer_resume(previewer, 0);
    }
}

/* ---- The first reading's writer ---- */

struct previewer *us_previewer_new(const struct data_request *request, preview_output_fn *output,
                                   void *context)
{
    struct previewer *previewer = malloc(sizeof *previewer);
    if (!previewer)
        return NULL;
    *previewer = (struct previewer){request, output, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    /* A preview would not know which samples are left out. */
    bool keeps_all = !request->profiler->filter.is_set;
    for (size_t i = 0; i < perf_source_header(request->source)->events.list.count; i++)
        keeps_all &= request->source->events[i].is_wanted;
    if (keeps_all)
        us_input_watch_waits(&request->source->reader.input, on_wait, previewer);
    return previewer;
}

bool us_previewer_pause(struct previewer *previewer)
{
    pthread_mutex_lock(&previewer->lock);
    if (previewer->is_current && !previewer->has_failed) {
        previewer->preview->profiler.is_cancelled = true;
        previewer->has_failed = !previewer->output(previewer->context, NULL);
    }
    previewer->is_current = false;
    return !previewer->has_failed;
}

void us_previewer_resume(struct previewer *previewer, size_t side_band_count)
{
    previewer->stored_side_band += side_band_count;
    previewer->waiting_since = 0;
    pthread_mutex_unlock(&previewer->lock);
}

void us_previewer_free(struct previewer *previewer)
{
    if (!previewer)
        return;
    us_input_watch_waits(&previewer->request->source->reader.input, NULL, NULL);
    free_preview(previewer->preview);
    pthread_mutex_destroy(&previewer->lock);
    free(previewer);
}
