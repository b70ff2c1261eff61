/* perf.data, and the text and logs that go with it. */
#include <unspool/profile.h>
#include <unspool/samples.h>

#include "fuzz.h"
#include "jit/jitdump.h"
#include "jit/perf_map.h"
#include "symbols/kallsyms.h"

static void use_samples(unspool_recording *recording, unspool_error *error)
{
    for (const unspool_sample *sample;
         (sample = unspool_recording_next_sample(recording, error));) {
        use_string(sample->thread_name);
        const unspool_sample_frame *frame;
        for (size_t i = 0; (frame = unspool_sample_frame_at(sample, i)); i++) {
            use_string(frame->module);
            use_string(frame->source_count ? frame->sources->function : NULL);
        }
    }
}

/* The budget is so small that the profiler evicts all that it can. */
static void use_profiles(unspool_recording *recording, unspool_error *error)
{
    unspool_profiler_options options = {sizeof options, .memory_budget = 1};
    unspool_profiler *profiler = unspool_profiler_new(recording, &options, error);
    while (profiler &&
           unspool_profiler_feed(profiler, 64, error) == UNSPOOL_FEEDING_REACHED_LIMIT) {
        unspool_profile_free(unspool_profiler_copy_profile(profiler, error));
        unspool_profiler_reset(profiler);
    }
    unspool_profiler_free(profiler);
}

void fuzz_recording(struct bytes input)
{
    static const char *const formats[] = {"folded", "pprof", "firefox", "data", "html", "otlp"};
    unspool_recording_options options = {
        .size = sizeof options,
        .locator = new_empty_locator(),
        .kallsyms = "/dev/null",
        .warn = use_message,
        .jobs = 1,
        .max_frames = 256, /* A small compressed file can hold hundreds of millions. */
        .flags = (input.size % 7 == 6 ? UNSPOOL_RECORDING_STITCH : 0) |
                 (input.size % 3 ? UNSPOOL_RECORDING_WAKERS : 0),
        .times = input.size % 13 == 12 ? ",1.15 1.2," : NULL,
    };
    unspool_error error = {0};
    unspool_recording *recording = unspool_recording_open(as_file(input), &options, &error);
    size_t choice = input.size / 8 % (2 * COUNT_OF(formats));
    if (recording && input.size % 11 >= 9) {
        (input.size % 11 == 9 ? use_samples : use_profiles)(recording, &error);
    } else if (recording && choice < COUNT_OF(formats)) {
        unspool_profile_options profile = {.size = sizeof profile, .format = formats[choice]};
        unspool_recording_write_profile(recording, &profile, use_output, NULL, &error);
    } else if (recording) {
        unspool_script_options script = {
            .size = sizeof script, .flags = choice % 2 ? 0 : 0x7f & ~UNSPOOL_SCRIPT_NO_STACKS};
        unspool_recording_write_script(recording, &script, use_output, NULL, &error);
    }
    use_message(NULL, error.message);
    unspool_recording_close(recording);
    unspool_locator_free(options.locator);
}

static void replay(struct jit_changes *changes)
{
    unspool_space *space = unspool_space_new(NULL);
    for (size_t i = 0; i < changes->list.count; i++) {
        const struct jit_change *change = &changes->list.items[i];
        unspool_code_line source;
        us_apply_jit_change(space, change, NULL, &(uint64_t){0});
        if (unspool_space_find_code(space, change->start + change->size / 2, &source)) {
            use_string(source.function);
            use_string(source.file);
        }
    }
    unspool_space_free(space);
    us_free_jit_changes(changes);
}

/* A log is read as it grows: first its front half, then the rest. */
void fuzz_perf_map(struct bytes input)
{
    struct jit_file file = {.path = as_file(bytes_slice(input, 0, input.size / 2)),
                            .warner.warn = use_message};
    struct jit_changes changes = {0};
    us_read_perf_map(&file, false, &changes);
    as_file(input);
    us_read_perf_map(&file, true, &changes);
    replay(&changes);
}

void fuzz_jitdump(struct bytes input)
{
    struct jitdump dump = {.file.path = as_file(bytes_slice(input, 0, input.size / 2)),
                           .file.warner.warn = use_message};
    struct jit_changes changes = {0};
    us_read_jitdump(&dump, false, &changes);
    as_file(input);
    us_read_jitdump(&dump, true, &changes);
    replay(&changes);
    us_free_jitdump(&dump);
}

void fuzz_kallsyms(struct bytes input)
{
    const char *path = as_file(input);
    for (int author = KALLSYMS_BY_ANYONE; author <= KALLSYMS_BY_KERNEL; author++) {
        struct kallsyms table = {0};
        bool is_read = us_kallsyms_read(&table, path, (enum kallsyms_author)author, "_text", NULL);
        for (size_t i = 0; is_read && i < table.runs.count; i++) {
            struct kernel_symbol symbol;
            us_kallsyms_before(&table, table.runs.items[i].address - 1, &symbol);
            use_output(NULL, symbol.name.data, symbol.name.size);
            use_output(NULL, symbol.module.data, symbol.module.size);
        }
        us_kallsyms_free(&table);
    }
}
