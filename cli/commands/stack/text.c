/* The output of `unspool stack` for people. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stack.h"

/* ---- Frames ---- */

static void write_source(FILE *stream, const unspool_source_frame *source)
{
    write_plain_text(stream, source->function ? source->function : "??");
    if (source->file) {
        fputs_unlocked(" at ", stream);
        write_plain_text(stream, source->file);
        if (source->line)
            fprintf(stream, ":%" PRIu32, source->line);
    }
}

static void write_level(FILE *stream, struct level level)
{
    const unspool_thread_frame *frame = level.frame;
    fprintf(stream, "  #%-3zu 0x%012" PRIx64 " ", level.number, frame->address);
    write_source(stream, &level.source);
    fputs_unlocked(" (", stream);
    if (frame->module_name) {
        write_plain_text(stream, frame->module_name);
        if (has_offset(frame))
            fprintf(stream, "+0x%" PRIx64, frame->offset);
        fputs_unlocked(", ", stream);
    }
    fprintf(stream, "%s%s)\n", level.is_inlined ? "inlined" : unspool_method_name(frame->method),
            rests_on_scan(frame) ? ", a guess" : "");
}

/* These take the number of their first line, and return that of the next. */

static size_t write_frame(FILE *stream, const unspool_thread_frame *frame, size_t number)
{
    for (uint32_t i = 0; i < count_levels(frame); i++)
        write_level(stream, level_of(frame, i, number++));
    return number;
}

static size_t write_fold(FILE *stream, size_t first, size_t number, size_t repeats)
{
    if (number - first == 1)
        fprintf(stream, "  ... #%zu repeats %zu more times\n", first, repeats);
    else
        fprintf(stream, "  ... #%zu to #%zu repeat %zu more times\n", first, number - 1, repeats);
    return number + (number - first) * repeats;
}

void write_frames_as_text(FILE *stream, const unspool_thread *thread, bool folds)
{
    for (size_t depth = 0, number = 0; depth < thread->frame_count && !ferror_unlocked(stream);) {
        struct cycle cycle = folds ? find_cycle(thread, depth) : (struct cycle){1, 0};
        size_t first = number;
        for (size_t i = 0; i < cycle.period; i++)
            number = write_frame(stream, unspool_thread_frame_at(thread, depth + i), number);
        if (cycle.repeats)
            number = write_fold(stream, first, number, cycle.repeats);
        depth += cycle.period * (1 + cycle.repeats);
    }
    fprintf(stream, "  end: %s\n", unspool_end_name(thread->end));
}

/* ---- Threads ---- */

static bool continues_range(const unspool_thread *last, const unspool_thread *next)
{
    return next->id == last->id + 1 && !compare_texts(last->name, next->name);
}

/* As in: 7 "main", 9-40 "worker" */
static void print_ids(const struct group_member *member)
{
    for (; member; member = member->next) {
        const struct group_member *first = member;
        while (member->next && continues_range(member->thread, member->next->thread))
            member = member->next;
        printf("%" PRIu64, first->thread->id);
        if (member != first)
            printf("-%" PRIu64, member->thread->id);
        if (first->thread->name) {
            fputs(" \"", stdout);
            print_plain_text(first->thread->name);
            putchar('"');
        }
        if (member->next)
            fputs(", ", stdout);
    }
}

/* As Go writes it, as in: [chan receive, 12 minutes] */
static void print_state(const struct group_member *group)
{
    const unspool_thread *first = group->thread;
    uint64_t seconds = first->waited_seconds;
    for (const struct group_member *member = group; member; member = member->next)
        seconds =
            member->thread->waited_seconds < seconds ? member->thread->waited_seconds : seconds;
    fputs(" [", stdout);
    print_plain_text(first->wait_reason ? first->wait_reason : first->state);
    if (first->wait_reason && strcmp(first->state, "waiting") != 0) {
        fputs(", ", stdout);
        print_plain_text(first->state);
    }
    if (seconds >= 60)
        printf(", %" PRIu64 " minutes", seconds / 60);
    putchar(']');
    if (first->thread_id && !group->next)
        printf(" on thread %" PRIu64, first->thread_id);
}

static void print_creator(const struct group_member *group)
{
    const unspool_thread *first = group->thread;
    while (group && group->thread->parent_id == first->parent_id)
        group = group->next;
    fputs("  created by ", stdout);
    write_source(stdout, &first->creator);
    if (first->parent_id && !group)
        printf(" in goroutine %" PRIu64, first->parent_id);
    putchar('\n');
}

static void print_group(const struct group_member *group, bool folds)
{
    const unspool_thread *thread = group->thread;
    if (group->next)
        printf("%zu %s: ", group->group_size, thread->state ? "goroutines" : "threads");
    else
        fputs(thread->state ? "Goroutine " : "Thread ", stdout);
    print_ids(group);
    if (thread->state)
        print_state(group);
    if (thread->crash)
        printf(" crashed: %s", thread->crash);
    if (thread->remark) {
        fputs(thread->state ? ", " : " ", stdout);
        print_plain_text(thread->remark);
    }
    putchar('\n');
    write_frames_as_text(stdout, thread, folds);
    if (thread->creator.function)
        print_creator(group);
}

static bool print_list(const unspool_threads *threads, list_fn *at, const struct stack_style *style)
{
    size_t count = 0;
    while (at(threads, count))
        count++;
    struct group_member *members = calloc(count + 1, sizeof *members);
    for (size_t i = 0; members && i < count; i++)
        members[i].thread = at(threads, i);
    bool is_ready = members && (!style->groups || group_threads(members, count));
    for (size_t i = 0; is_ready && i < count && !ferror(stdout); i++) {
        if (style->groups && !members[i].group_size)
            continue;
        if (members[i].thread != unspool_threads_at(threads, 0))
            putchar('\n');
        print_group(&members[i], style->folds);
    }
    free(members);
    return is_ready;
}

/* ---- What else a dump says ---- */

static void print_crash(const unspool_dump_info *dump, const unspool_thread *thread)
{
    printf("Crash: %s", dump->crash_reason);
    if (dump->crash_detail)
        printf(" (%s)", dump->crash_detail);
    if (dump->has_crash_address)
        printf(" at 0x%" PRIx64, dump->crash_address);
    printf(" in thread %" PRIu64 "\n", thread->id);
}

static void print_system(const unspool_dump_info *dump)
{
    printf("System: %s", dump->system);
    if (dump->system_version) {
        putchar(' ');
        print_plain_text(dump->system_version);
    }
    printf(", %s", name_of_arch(dump->arch));
    if (dump->processor_count)
        printf(", %" PRIu32 " processor%s", dump->processor_count,
               dump->processor_count == 1 ? "" : "s");
    if (dump->pid)
        printf("; process %" PRIu64, dump->pid);
    putchar('\n');
    struct tm parts;
    char date[64];
    if (dump->time && gmtime_r(&(time_t){(time_t)dump->time}, &parts) &&
        strftime(date, sizeof date, "%F %T", &parts))
        printf("Time: %s UTC\n", date);
}

static void print_module(const unspool_dump_module *module)
{
    printf("Module: 0x%012" PRIx64 "-0x%012" PRIx64 " symbols: %-10s ", module->base,
           module->base + module->size, unspool_symbol_state_name(module->symbols));
    print_plain_text(module->path);
    if (module->version)
        printf(" %s", module->version);
    if (module->code_id)
        printf(" (%s)", module->code_id);
    putchar('\n');
}

static void print_dump_info(const unspool_threads *threads)
{
    const unspool_dump_info *dump = unspool_threads_dump_info(threads);
    if (!dump)
        return;
    putchar('\n');
    if (dump->crash_reason)
        print_crash(dump, unspool_threads_at(threads, 0));
    print_system(dump);
    const unspool_dump_module *module;
    for (size_t i = 0; (module = unspool_threads_module_at(threads, i)); i++)
        print_module(module);
}

bool print_stacks_as_text(const unspool_threads *threads, const struct stack_style *style)
{
    if (!print_list(threads, unspool_threads_at, style) ||
        !print_list(threads, unspool_threads_goroutine_at, style))
        return false;
    print_dump_info(threads);
    return true;
}
