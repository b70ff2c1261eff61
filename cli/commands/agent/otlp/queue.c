#include "queue.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct message {
    char *data;
    size_t size;
    size_t plain_size;     /* Before compression, which is what a collector's limit counts. */
    uint64_t sample_count; /* Of the whole interval. */
};

/* ---- Making a message ---- */

static bool write_message(unspool_recording *recording, const unspool_profile_options *options,
                          struct message *message, unspool_error *error)
{
    *error = (unspool_error){UNSPOOL_ERROR_NO_MEMORY, "out of memory"};
    FILE *stream = open_memstream(&message->data, &message->size);
    if (!stream)
        return false;
    bool is_written =
        unspool_recording_write_profile(recording, options, write_to_stream, stream, error);
    if (fclose(stream) != 0 || !message->data || !is_written)
        return false;
    /* The last four bytes of a gzip stream are its uncompressed size. */
    uint32_t plain_size = (uint32_t)message->size;
    if (options->flags & UNSPOOL_PROFILE_COMPRESSED && message->size >= sizeof plain_size)
        memcpy(&plain_size, message->data + message->size - sizeof plain_size, sizeof plain_size);
    message->plain_size = plain_size;
    unspool_recording_summary summary = {.size = sizeof summary};
    unspool_recording_get_summary(recording, &summary);
    message->sample_count = summary.samples;
    return true;
}

/* Makes the message for the next part. The caller frees its data, even after a failure. */
static bool make_message(const struct otlp_queue *queue, struct message *message,
                         unspool_error *error)
{
    const struct otlp_progress *progress = &queue->progress;
    const char *name = progress->interval.name;
    int file =
        openat(progress->folder->descriptor, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) {
        bool may_pass = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
        error->status = may_pass ? UNSPOOL_ERROR_NO_MEMORY : UNSPOOL_ERROR_IO;
        return set_error(error, "%s", strerror(errno));
    }
    const unspool_recording_options opening = {.size = sizeof opening, .jobs = 1};
    unspool_profile_options options = queue->settings->profile;
    options.part = progress->part;
    options.part_count = progress->part_count;
    unspool_recording *recording = unspool_recording_from_descriptor(name, file, &opening, error);
    bool is_made = recording && write_message(recording, &options, message, error);
    unspool_recording_close(recording);
    close(file);
    return is_made;
}

/* ---- Moving through an interval ---- */

static bool can_split(const struct otlp_progress *progress, const struct message *message)
{
    return message->plain_size > SMALLEST_OTLP_LIMIT &&
           progress->part_count < message->sample_count && progress->part_count <= UINT32_MAX / 2;
}

static void split_part(struct otlp_progress *progress)
{
    progress->part *= 2;
    progress->part_count *= 2;
}

/* Once both halves of a split part are sent, the next part has the size from before the split. */
static void finish_part(struct otlp_progress *progress)
{
    progress->part++;
    while (progress->part % 2 == 0 && progress->part_count % 2 == 0) {
        progress->part /= 2;
        progress->part_count /= 2;
    }
}

/* An interval is counted and logged once for all of its parts. Not even --quiet hides that. */
static void give_up(struct otlp_queue *queue, const char *reason)
{
    struct otlp_progress *progress = &queue->progress;
    if (queue->last_given_up == progress->interval.number)
        return;
    queue->last_given_up = progress->interval.number;
    fail("gave up sending %s%s (%" PRIu64 " so far): %s",
         progress->part_count > 1 ? "some of " : "", progress->interval.name, ++progress->given_up,
         reason);
}

static void log_remark(struct otlp_queue *queue, const struct otlp_answer *answer)
{
    const struct shared_options *shared = queue->progress.folder->shared;
    const char *url = shown_otlp_url(queue->client), *remark = answer->remark.message;
    bool has_failed = answer->outcome == OTLP_TRY_LATER;
    if (strcmp(remark, queue->last_remark.message) == 0)
        return;
    if (has_failed)
        warn_user(shared, "cannot send to %s yet, so intervals wait in the folder: %s", url,
                  remark);
    else if (*remark)
        warn_user(shared, "%s says: %s", url, remark);
    else if (queue->last_remark.status)
        warn_user(shared, "%s takes intervals again", url);
    queue->last_remark = answer->remark;
    queue->last_remark.status = has_failed ? UNSPOOL_ERROR_IO : UNSPOOL_OK;
}

static void send_message(struct otlp_queue *queue, const struct message *message,
                         struct otlp_answer *answer)
{
    struct otlp_progress *progress = &queue->progress;
    if (message->plain_size > queue->most_bytes && can_split(progress, message)) {
        split_part(progress);
        return;
    }
    if (message->plain_size)
        post_otlp(queue->client, message->data, message->size, answer);
    if (answer->outcome == OTLP_TOO_LARGE && can_split(progress, message)) {
        queue->most_bytes = message->plain_size / 4 * 3;
        split_part(progress);
        return;
    }
    if (answer->outcome == OTLP_TOO_LARGE || answer->outcome == OTLP_REFUSED)
        give_up(queue, answer->remark.message);
    else if (message->plain_size)
        log_remark(queue, answer);
    if (answer->outcome == OTLP_ACCEPTED && message->plain_size)
        queue->sent_bytes += message->size;
    if (answer->outcome != OTLP_TRY_LATER)
        finish_part(progress);
}

static void send_part(struct otlp_queue *queue, struct otlp_answer *answer)
{
    struct message message = {0};
    *answer = (struct otlp_answer){.outcome = OTLP_ACCEPTED};
    unspool_error error;
    if (make_message(queue, &message, &error)) {
        send_message(queue, &message, answer);
    } else if (error.status == UNSPOOL_ERROR_NO_MEMORY) {
        *answer = (struct otlp_answer){OTLP_TRY_LATER, .remark = error};
        log_remark(queue, answer);
    } else {
        give_up(queue, error.message);
        queue->progress.part = queue->progress.part_count;
    }
    free(message.data);
}

static void begin_interval(struct otlp_queue *queue, const struct interval_file *interval)
{
    struct otlp_progress *progress = &queue->progress;
    uint64_t missing = progress->interval.number ? interval->number - last_done(progress) - 1 : 0;
    progress->given_up += missing;
    if (missing)
        fail("gave up sending %" PRIu64 " interval%s before %s (%" PRIu64
             " so far): no longer in the folder",
             missing, missing == 1 ? "" : "s", interval->name, progress->given_up);
    progress->interval = *interval;
    progress->part = 0;
    progress->part_count = 1;
    save_otlp_progress(progress);
}

void send_interval(struct otlp_queue *queue, const struct interval_file *interval,
                   struct otlp_answer *answer)
{
    struct otlp_progress *progress = &queue->progress;
    if (interval->number != progress->interval.number)
        begin_interval(queue, interval);
    bool was_refused = false;
    while (progress->part < progress->part_count) {
        send_part(queue, answer);
        if (answer->outcome == OTLP_TRY_LATER)
            return;
        was_refused |= answer->outcome == OTLP_REFUSED;
        save_otlp_progress(progress);
    }
    queue->sent_intervals += queue->last_given_up != interval->number;
    answer->outcome = was_refused ? OTLP_REFUSED : OTLP_ACCEPTED;
}
