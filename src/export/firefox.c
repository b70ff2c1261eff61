/*
 * The Firefox Profiler's processed format, in version 49, which later ones upgrade. Each thread has
 * its own tables there, so each gets the rows that it uses, under new numbers.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/posix/clock.h"
#include "base/sort.h"
#include "export/firefox_waits.h"
#include "export/formats.h"
#include "export/json.h"

enum {
    RESOURCE_LIBRARY = 1,
};

/* A thread's rows of one of the model's tables. */
struct subset {
    uint32_t *rows; /* Maps the model's id to the thread's row plus one. */
    uint32_t *ids;
    size_t count;
};

enum table {
    NODES,
    FRAMES,
    FUNCTIONS,
    BINARIES,
    STRINGS,
    TABLE_COUNT
};

struct thread_sample {
    uint64_t thread;
    const struct model_sample *sample;
};

static uint32_t row_of(struct subset *subset, uint32_t id)
{
    if (!subset->rows[id]) {
        subset->ids[subset->count++] = id;
        subset->rows[id] = (uint32_t)subset->count;
    }
    return subset->rows[id] - 1;
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* A stack must come after its prefix, as it does in the model. */
static void choose_nodes(const struct model *model, const struct thread_sample *samples,
                         size_t count, struct subset *nodes)
{
    for (size_t i = 0; i < count; i++) {
        for (uint32_t id = samples[i].sample->node; id != NO_ID && !nodes->rows[id];
             id = model->nodes.items[id].parent)
            row_of(nodes, id);
    }
    qsort(nodes->ids, nodes->count, sizeof *nodes->ids, compare_ids);
    for (uint32_t row = 0; row < nodes->count; row++)
        nodes->rows[nodes->ids[row]] = row + 1;
}

static void add_milliseconds(struct text *out, uint64_t nanoseconds)
{
    us_text_add_decimal(out, nanoseconds / MILLISECOND, 0, ' ');
    text_add_char(out, '.');
    us_text_add_decimal(out, nanoseconds % MILLISECOND, 6, '0');
}

static void add_or_null(struct text *out, bool exists, int64_t value)
{
    if (exists)
        json_number(out, value);
    else
        text_add_string(out, "null");
}

static void begin_table(struct text *out, const char *name, size_t length)
{
    json_member(out, name, "{");
    json_key(out, "length");
    json_number(out, (int64_t)length);
}

/* Ends a table with columns that have one value in every row. `names` is comma-separated. */
static void end_table(struct text *out, size_t length, const char *names, const char *value)
{
    for (struct cursor rest = cursor_over(bytes_of_string(names)); cursor_left(&rest);) {
        char name[32];
        struct bytes word = cursor_until(&rest, ',');
        snprintf(name, sizeof name, "%.*s", (int)word.size, (const char *)word.data);
        JSON_COLUMN(out, name, length, text_add_string(out, value));
    }
    text_add_char(out, '}');
}

static void add_samples(const struct model *model, const struct thread_sample *samples,
                        size_t count, bool has_waits, struct subset *nodes, struct text *out)
{
    bool weighs_time = model_weighs_time(model, model->weight);
    begin_table(out, "samples", count);
    json_string_member(out, "weightType", weighs_time ? "tracing-ms" : "samples");
    JSON_NUMBERS(out, "stack", count, row_of(nodes, samples[row].sample->node));
    JSON_COLUMN(out, "time", count,
                add_milliseconds(out, samples[row].sample->time - model->first_time));
    if (weighs_time)
        JSON_COLUMN(out, "weight", count,
                    add_milliseconds(out, samples[row].sample->weights[model->weight]));
    else
        JSON_NUMBERS(out, "weight", count, samples[row].sample->weights[model->weight]);
    if (has_waits)
        JSON_NUMBERS(out, "threadCPUDelta", count,
                     samples[row].sample->state == UNSPOOL_THREAD_RUNNING
                         ? samples[row].sample->weights[WEIGHT_OWN] / 1000
                         : 0);
    end_table(out, count, "", "");
}

/* Writing each table picks the rows that the later tables need. */
static void add_tables(const struct model *model, struct subset *subsets, struct text *out)
{
#define ROW(table, field) model->field.items[subsets[table].ids[row]]
#define CATEGORY(frame) model->functions.items[(frame).function].category
    size_t count = subsets[NODES].count;
    begin_table(out, "stackTable", count);
    JSON_COLUMN(out, "prefix", count,
                add_or_null(out, ROW(NODES, nodes).parent != NO_ID,
                            ROW(NODES, nodes).parent != NO_ID
                                ? row_of(&subsets[NODES], ROW(NODES, nodes).parent)
                                : 0));
    JSON_NUMBERS(out, "frame", count, row_of(&subsets[FRAMES], ROW(NODES, nodes).frame));
    JSON_NUMBERS(out, "category", count, CATEGORY(model->frames.items[ROW(NODES, nodes).frame]));
    end_table(out, count, "subcategory", "0");

    begin_table(out, "frameTable", count = subsets[FRAMES].count);
    JSON_NUMBERS(out, "func", count, row_of(&subsets[FUNCTIONS], ROW(FRAMES, frames).function));
    JSON_NUMBERS(out, "address", count,
                 ROW(FRAMES, frames).address - 1 < INT32_MAX ? (int64_t)ROW(FRAMES, frames).address
                                                             : -1);
    JSON_NUMBERS(out, "inlineDepth", count, ROW(FRAMES, frames).depth);
    JSON_NUMBERS(out, "category", count, CATEGORY(ROW(FRAMES, frames)));
    JSON_NUMBERS(out, "subcategory", count, 0);
    JSON_COLUMN(out, "line", count,
                add_or_null(out, ROW(FRAMES, frames).line, ROW(FRAMES, frames).line));
    end_table(out, count, "nativeSymbol,innerWindowID,implementation,column", "null");

    begin_table(out, "funcTable", count = subsets[FUNCTIONS].count);
    JSON_NUMBERS(out, "name", count, row_of(&subsets[STRINGS], ROW(FUNCTIONS, functions).name));
    JSON_COLUMN(out, "fileName", count,
                add_or_null(out, ROW(FUNCTIONS, functions).file,
                            row_of(&subsets[STRINGS], ROW(FUNCTIONS, functions).file)));
    JSON_NUMBERS(out, "resource", count,
                 ROW(FUNCTIONS, functions).binary == NO_ID
                     ? -1
                     : (int64_t)row_of(&subsets[BINARIES], ROW(FUNCTIONS, functions).binary));
    JSON_COLUMN(out, "isJS", count, text_add_string(out, "false"));
    JSON_COLUMN(out, "relevantForJS", count, text_add_string(out, "false"));
    end_table(out, count, "lineNumber,columnNumber", "null");

    begin_table(out, "resourceTable", count = subsets[BINARIES].count);
    JSON_NUMBERS(out, "lib", count, subsets[BINARIES].ids[row]);
    JSON_NUMBERS(out, "name", count, row_of(&subsets[STRINGS], ROW(BINARIES, binaries).path));
    JSON_NUMBERS(out, "type", count, RESOURCE_LIBRARY);
    end_table(out, count, "host", "null");

    JSON_COLUMN(out, "stringArray", subsets[STRINGS].count,
                us_text_add_json(out, ROW(STRINGS, strings)));
    begin_table(out, "nativeSymbols", 0);
    end_table(out, 0, "libIndex,address,name,functionSize", "");
    begin_table(out, "markers", 0);
    end_table(out, 0, "data,name,startTime,endTime,phase,category", "");
}

/* A thread appears once for each name that it has had, and each time needs another tid. */
static void add_thread(const struct model *model, const struct thread_sample *samples, size_t count,
                       bool is_repeat, bool has_waits, struct subset *subsets, struct text *out)
{
    const struct model_thread *thread = &model->threads.items[samples->thread];
    json_separate(out);
    us_text_format(out, "{\"pid\":\"%" PRId32 "\",\"tid\":\"%" PRId32, thread->pid, thread->tid);
    us_text_format(out, is_repeat ? ".%" PRIu64 "\"" : "\"", samples->thread);
    json_string_member(out, "name", model->strings.items[thread->name]);
    if (thread->pid == thread->tid)
        json_string_member(out, "processName", model->strings.items[thread->name]);
    json_member(out, "isMainThread", thread->pid == thread->tid ? "true" : "false");
    text_add_string(
        out, ",\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
             "\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[]");
    choose_nodes(model, samples, count, &subsets[NODES]);
    add_samples(model, samples, count, has_waits, &subsets[NODES], out);
    add_tables(model, subsets, out);
    text_add_char(out, '}');
    for (struct subset *subset = subsets; subset < subsets + TABLE_COUNT; subset++) {
        while (subset->count)
            subset->rows[subset->ids[--subset->count]] = 0;
    }
}

static void add_threads(struct model *model, bool has_waits, struct text *out)
{
    const size_t sizes[] = {model->nodes.count, model->frames.count, model->functions.count,
                            model->binaries.count, model->strings.count};
    struct subset subsets[TABLE_COUNT] = {0};
    struct map seen = {0};
    size_t count = model->samples.count;
    struct thread_sample *samples = calloc(count + 1, sizeof *samples);
    for (size_t i = 0; samples && i < count; i++)
        samples[i] =
            (struct thread_sample){model->samples.items[i].thread, &model->samples.items[i]};
    bool has_memory = samples && us_sort_by_key(samples, count, sizeof *samples);
    for (size_t i = 0; has_memory && i < TABLE_COUNT; i++) {
        subsets[i].rows = calloc(2 * sizes[i] + 1, sizeof(uint32_t));
        has_memory = subsets[i].rows != NULL;
        subsets[i].ids = has_memory ? subsets[i].rows + sizes[i] : NULL;
    }
    json_member(out, "threads", "[");
    for (size_t first = 0, end = 0; has_memory && first < count; first = end) {
        while (end < count && samples[end].thread == samples[first].thread)
            end++;
        uint32_t tid = (uint32_t)model->threads.items[samples[first].thread].tid;
        add_thread(model, samples + first, end - first, us_map_get(&seen, tid), has_waits, subsets,
                   out);
        has_memory = us_map_put(&seen, tid, model);
    }
    text_add_char(out, ']');
    model->is_out_of_memory |= !has_memory;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        free(subsets[i].rows);
    us_map_free(&seen);
    free(samples);
}

/* Breakpad's id is the build id's first 16 bytes, read as a GUID, and an age of 0. */
static void add_library(const struct model *model, const struct model_binary *binary,
                        struct text *out)
{
    static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    const char *path = model->strings.items[binary->path],
               *id = model->strings.items[binary->build_id];
    char breakpad[2 * sizeof order + 2] = "";
    for (size_t i = 0; i <= 2 * sizeof order; i++) {
        size_t from = i < 2 * sizeof order ? 2 * (size_t)order[i / 2] + i % 2 : SIZE_MAX;
        breakpad[i] = (char)(from >= strlen(id) ? '0'
                             : id[from] >= 'a'  ? id[from] - 'a' + 'A'
                                                : id[from]);
    }
    text_add_string(out, "{\"arch\":\"\"");
    json_string_member(out, "name", us_path_base_name(path));
    json_string_member(out, "path", path);
    json_string_member(out, "debugName", us_path_base_name(path));
    json_string_member(out, "debugPath", path);
    json_string_member(out, "breakpadId", breakpad);
    json_string_member(out, "codeId", id);
    text_add_char(out, '}');
}

static void write_profile(struct model *model, struct text *out)
{
    static const char *const categories[][2] = {
        [CATEGORY_USER] = {"User", "yellow"},       [CATEGORY_KERNEL] = {"Kernel", "orange"},
        [CATEGORY_JIT] = {"JIT", "green"},          [CATEGORY_MARKER] = {"Other", "grey"},
        [CATEGORY_LANGUAGE] = {"Language", "blue"}, [CATEGORY_RUNNABLE] = {"Runnable", "red"},
        [CATEGORY_IDLE] = {"Idle", "transparent"},
    };
    bool has_waits = model_has_waits(model);
    if (has_waits && !us_mark_waits_for_firefox(model))
        return;
    bool has_period = !has_waits && model->samples.count && model_weighs_time(model, WEIGHT_OWN) &&
                      model->samples.items->weights[WEIGHT_OWN];
    text_add_string(
        out,
        "{\"meta\":{\"version\":24,\"preprocessedProfileVersion\":49,\"processType\":0,"
        "\"stackwalk\":1,"
        "\"symbolicated\":true,\"markerSchema\":[],\"startTime\":0,\"usesOnlyOneStackType\":true,"
        "\"sourceCodeIsNotOnSearchfox\":true,\"doesNotUseFrameImplementation\":true");
    json_string_member(out, "product",
                       model->samples.count ? model->strings.items[model->threads.items->name]
                                            : "unspool");
    json_key(out, "interval");
    add_milliseconds(out, has_period ? model->samples.items->weights[WEIGHT_OWN] : MILLISECOND);
    if (has_waits)
        json_member(out, "sampleUnits",
                    "{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"\\u00b5s\"}");
    JSON_COLUMN(out, "categories", has_waits ? COUNT_OF(categories) : CATEGORY_RUNNABLE,
                us_text_format(out,
                               "{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
                               categories[row][0], categories[row][1]));
    text_add_char(out, '}');
    JSON_COLUMN(out, "libs", model->binaries.count,
                add_library(model, &model->binaries.items[row], out));
    add_threads(model, has_waits, out);
    text_add_string(out, "}\n");
}

bool us_write_firefox(const struct export_request *request, unspool_error *error)
{
    struct model_format format = {write_profile, .needs_timeline = true,
                                  .is_gzipped = request->is_compressed};
    return us_write_model(request, format, error);
}
