/* Cancelling a profiler, and going on, with a recording that comes through a pipe. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
#include <unspool/profile.h>
#include <unspool/samples.h>

#include "perf/events.h"
#include "perf/writing.h"
#include "unit.h"

enum {
    ATTRIBUTE_SIZE = 64,
    PERIOD = 1000000,
};

struct live {
    int pipe_ends[2];
    struct text unsent;
    unspool_recording *recording;
    sem_t committed; /* Posted for each batch of samples that the profiler has added. */
};

/* A sample is released by the second end of a round after it. */
static void add_samples(struct live *live, size_t count)
{
    while (count--) {
        size_t start = begin_record(&live->unsent, RECORD_SAMPLE, MISC_MODE_USER);
        text_add_u64(&live->unsent, 0x1000);
        end_record(&live->unsent, start);
    }
    for (int round = 0; round < 2; round++)
        end_record(&live->unsent, begin_record(&live->unsent, RECORD_FINISHED_ROUND, 0));
}

static void send_bytes(struct live *live, size_t count)
{
    assert_int_equal(write(live->pipe_ends[1], live->unsent.data, count), count);
    live->unsent.size -= count;
    memmove(live->unsent.data, live->unsent.data + count, live->unsent.size);
}

static void post_commit(void *live, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    sem_post(&((struct live *)live)->committed);
}

static void open_live(struct live *live, size_t first_samples)
{
    *live = (struct live){0};
    assert_int_equal(pipe2(live->pipe_ends, O_NONBLOCK), 0);
    assert_int_equal(sem_init(&live->committed, 0, 0), 0);
    struct text *out = &live->unsent;
    text_add_string(out, "PERFILE2");
    text_add_u64(out, PIPE_HEADER_SIZE);
    size_t start = begin_record(out, RECORD_ATTR, 0);
    add_pair(out, EVENT_TYPE_SOFTWARE, ATTRIBUTE_SIZE);
    text_add(out, (uint64_t[ATTRIBUTE_SIZE / 8 - 1]){0, PERIOD, SAMPLE_IP}, ATTRIBUTE_SIZE - 8);
    end_record(out, start);
    add_samples(live, first_samples);
    send_bytes(live, out->size);

    unspool_recording_options options = {sizeof options, .progress = post_commit,
                                         .progress_context = live, .jobs = 3};
    live->recording = unspool_recording_from_descriptor("pipe", live->pipe_ends[0], &options, NULL);
    assert_non_null(live->recording);
}

static void close_live(struct live *live)
{
    unspool_recording_close(live->recording);
    close(live->pipe_ends[0]);
    sem_destroy(&live->committed);
    us_text_free(&live->unsent);
}

static void assert_sample_count(const unspool_profiler *profiler, uint64_t count)
{
    unspool_profile *profile = unspool_profiler_copy_profile(profiler, NULL);
    assert_non_null(profile);
    assert_int_equal(profile->sample_count, count);
    assert_int_equal(profile->total, count * PERIOD);
    unspool_profile_free(profile);
}

struct canceller {
    struct live *live;
    unspool_profiler *profiler;
};

static void *cancel_after_first_batch(void *context)
{
    const struct canceller *canceller = context;
    sem_wait(&canceller->live->committed);
    unspool_profiler_cancel(canceller->profiler);
    return NULL;
}

TEST(another_thread_ends_a_wait_and_feeding_goes_on_within_a_record)
{
    struct live live;
    open_live(&live, 5);
    unspool_profiler *profiler = unspool_profiler_new(live.recording, NULL, NULL);
    pthread_t thread;
    struct canceller canceller = {&live, profiler};
    assert_int_equal(pthread_create(&thread, NULL, cancel_after_first_batch, &canceller), 0);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_CANCELLED);
    pthread_join(thread, NULL);
    assert_sample_count(profiler, 5);

    /* The next feeding is cancelled while it holds two samples and part of a third. */
    add_samples(&live, 2);
    size_t whole_size = live.unsent.size;
    add_samples(&live, 1);
    send_bytes(&live, whole_size + 11);
    assert_int_equal(pthread_create(&thread, NULL, cancel_after_first_batch, &canceller), 0);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_CANCELLED);
    pthread_join(thread, NULL);
    assert_sample_count(profiler, 7);

    send_bytes(&live, live.unsent.size);
    close(live.pipe_ends[1]);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_ENDED);
    assert_sample_count(profiler, 8);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_ENDED);
    unspool_profiler_reset(profiler);
    assert_sample_count(profiler, 0);
    unspool_profiler_free(profiler);
    close_live(&live);
}

TEST(a_cancellation_before_a_feeding_stops_only_that_one)
{
    struct live live;
    open_live(&live, 5);
    unspool_profiler *profiler = unspool_profiler_new(live.recording, NULL, NULL);
    unspool_profiler_cancel(profiler);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_CANCELLED);
    assert_sample_count(profiler, 0);
    assert_int_equal(unspool_profiler_feed(profiler, 3, NULL), UNSPOOL_FEEDING_REACHED_LIMIT);
    assert_sample_count(profiler, 3);
    close(live.pipe_ends[1]);
    unspool_profiler_free(profiler);
    close_live(&live);
}

static bool append(void *text, const void *data, size_t size)
{
    text_add(text, data, size);
    return true;
}

TEST(a_window_keeps_the_last_intervals_and_can_be_written)
{
    struct live live;
    open_live(&live, 15);
    unspool_profiler_options options = {sizeof options, .flags = UNSPOOL_PROFILER_WRITABLE};
    unspool_profiler *profiler = unspool_profiler_new(live.recording, &options, NULL);
    for (uint64_t count = 1; count <= 4; count *= 2) {
        unspool_profiler_feed(profiler, count, NULL);
        assert_true(unspool_profiler_set_aside(profiler, 2, NULL));
    }
    unspool_profiler_feed(profiler, 8, NULL);
    assert_sample_count(profiler, 2 + 4 + 8);
    unspool_profiler_reset(profiler);
    assert_sample_count(profiler, 2 + 4);

    struct text folded = {0};
    assert_true(unspool_profiler_write(profiler, NULL, append, &folded, NULL));
    assert_string_equal(us_text_string(&folded), ":-1;[unknown] 6000000\n");
    us_text_free(&folded);
    assert_true(unspool_profiler_set_aside(profiler, 0, NULL));
    assert_sample_count(profiler, 0);
    close(live.pipe_ends[1]);
    unspool_profiler_free(profiler);
    close_live(&live);
}

TEST(a_profiler_of_folded_stacks_can_be_written)
{
    static const char stacks[] = "main;work 3\n";
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], stacks, strlen(stacks)), strlen(stacks));
    close(ends[1]);
    unspool_recording *recording = unspool_recording_from_descriptor("pipe", ends[0], NULL, NULL);
    unspool_profiler_options options = {sizeof options, .flags = UNSPOOL_PROFILER_WRITABLE};
    unspool_profiler *profiler = unspool_profiler_new(recording, &options, NULL);
    assert_int_equal(unspool_profiler_feed(profiler, 0, NULL), UNSPOOL_FEEDING_ENDED);

    struct text folded = {0};
    assert_true(unspool_profiler_write(profiler, NULL, append, &folded, NULL));
    assert_string_equal(us_text_string(&folded), stacks);
    us_text_free(&folded);
    unspool_profiler_free(profiler);
    unspool_recording_close(recording);
    close(ends[0]);
}

TEST(what_a_profiler_has_not_kept_is_refused)
{
    struct live live;
    open_live(&live, 1);
    unspool_profiler *profiler = unspool_profiler_new(live.recording, NULL, NULL);
    unspool_error error;
    assert_null(unspool_profiler_copy_groups(profiler, UNSPOOL_GROUP_BY_LINE, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_ARGUMENT);
    assert_null(unspool_profiler_copy_groups(profiler, UINT64_C(1) << 40, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_UNSUPPORTED);
    assert_false(unspool_profiler_write(profiler, NULL, append, NULL, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_ARGUMENT);
    close(live.pipe_ends[1]);
    unspool_profiler_free(profiler);
    close_live(&live);
}

TEST(samples_come_before_the_recording_ends_and_it_is_used_only_once)
{
    struct live live;
    open_live(&live, 2);
    assert_non_null(unspool_recording_next_sample(live.recording, NULL));
    assert_non_null(unspool_recording_next_sample(live.recording, NULL));
    unspool_error error;
    assert_null(unspool_profiler_new(live.recording, NULL, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_ARGUMENT);
    close(live.pipe_ends[1]);
    for (int again = 0; again < 2; again++) {
        assert_null(unspool_recording_next_sample(live.recording, &error));
        assert_int_equal(error.status, UNSPOOL_OK);
    }
    close_live(&live);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_thread_ends_a_wait_and_feeding_goes_on_within_a_record),
        cmocka_unit_test(a_cancellation_before_a_feeding_stops_only_that_one),
        cmocka_unit_test(a_window_keeps_the_last_intervals_and_can_be_written),
        cmocka_unit_test(a_profiler_of_folded_stacks_can_be_written),
        cmocka_unit_test(what_a_profiler_has_not_kept_is_refused),
        cmocka_unit_test(samples_come_before_the_recording_ends_and_it_is_used_only_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
