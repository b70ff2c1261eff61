/* The stack of a crash: first as addresses, and then with names, as `unspool stack` shows it. */
#include "base/file.h"
#include "crash/crash.h"
#include "self/machine.h"
#include "self/self.h"

enum {
    /* What is shown of a stack that is deeper than WHOLE_DEPTH. */
    INNER_FRAMES = 64,
    OUTER_FRAMES = 32,
    DEEPEST_WALK = 1 << 23,
    ADDRESS_DIGITS = 12,
    ADDRESS_COLUMN = 7,
};

/* ---- Walking ---- */

/* The inner frames have fixed slots. The rest share a ring, which ends up with the outermost. */
static unspool_frame *frame_at(struct crash_stack *stack, size_t depth)
{
    return &stack->frames[depth < INNER_FRAMES ? depth
                                               : INNER_FRAMES + (depth - INNER_FRAMES) %
                                                                    (WHOLE_DEPTH - INNER_FRAMES)];
}

static size_t next_shown(const struct crash_stack *stack, size_t depth)
{
    return stack->depth > WHOLE_DEPTH && depth + 1 == INNER_FRAMES ? stack->depth - OUTER_FRAMES
                                                                   : depth + 1;
}

static bool keep_frame(void *context, const unspool_frame *frame)
{
    struct crash_stack *stack = context;
    *frame_at(stack, stack->depth) = *frame;
    stack->has_doubts |=
        frame->method != UNSPOOL_METHOD_REGISTERS && frame->method != NATIVE_METHOD;
    return ++stack->depth < DEEPEST_WALK;
}

static void walk(struct crash_report *report, void *lender)
{
    struct crash_stack *stack = &report->stack;
    struct self *self = report->settings->self;
    stack->depth = 0;
    stack->end = UNSPOOL_END_NONE;
    stack->has_doubts = false;
    us_self_borrow_code(self, lender);
    stack->end = us_self_walk(self, report->context, keep_frame, stack);
    stack->has_doubts |= stack->end != UNSPOOL_END_ROOT;
}

/* The code that the program has registered lies in its heap, so it may be corrupt. */
void us_crash_walk(struct crash_report *report)
{
    struct self *lender = current_self();
    if (!lender || !us_crash_try(walk, report, lender))
        us_crash_try(walk, report, NULL);
}

/* ---- Lines ---- */

struct shown_frame {
    size_t depth;
    const unspool_frame *frame;
    unspool_location location;
};

static void locate(struct crash_report *report, void *context)
{
    struct shown_frame *shown = context;
    us_self_locate(report->settings->self, shown->frame, &shown->location);
}

/* The loader keeps libraries' paths in the program's heap, so reading one may fault. */
static void find_frame(struct crash_report *report, size_t depth, struct shown_frame *shown)
{
    shown->depth = depth;
    shown->frame = frame_at(&report->stack, depth);
    shown->location.size = sizeof shown->location;
    if (!us_crash_try(locate, report, shown))
        shown->location = (unspool_location){0};
}

static void add_source(struct crash_report *report, const unspool_source_frame *source)
{
    us_crash_add(report, " ");
    us_crash_add(report, source->function && *source->function ? source->function : "??");
    if (source->file && *source->file) {
        us_crash_add(report, " at ");
        us_crash_add(report, source->file);
        if (source->line) {
            us_crash_add(report, ":");
            us_crash_add_decimal(report, source->line);
        }
    }
}

/* `source` may be NULL. */
static void write_line(struct crash_report *report, const struct shown_frame *shown,
                       const unspool_source_frame *source, bool is_inlined)
{
    us_crash_add(report, "  #");
    us_crash_add_decimal(report, shown->depth);
    do
        us_crash_add(report, " ");
    while (report->line_size < ADDRESS_COLUMN);
    us_crash_add(report, "0x");
    us_crash_add_hex(report, shown->frame->address, ADDRESS_DIGITS);
    if (source)
        add_source(report, source);
    us_crash_add(report, " (");
    if (*shown->location.module) {
        us_crash_add(report, us_path_base_name(shown->location.module));
        us_crash_add(report, "+0x");
        us_crash_add_hex(report, shown->location.link_address, 1);
        us_crash_add(report, ", ");
    }
    us_crash_add(report, is_inlined ? "inlined" : unspool_method_name(shown->frame->method));
    us_crash_add(report, ")");
    us_crash_end_line(report);
}

static void write_named_frame(struct crash_report *report, const struct shown_frame *shown)
{
    unspool_source_frame sources[UNSPOOL_MAX_SOURCE_FRAMES];
    unspool_source_info info;
    us_self_symbolize(report->settings->self, shown->frame,
                      UNSPOOL_WANT_FUNCTIONS | UNSPOOL_WANT_LINES, sources, COUNT_OF(sources),
                      &info);
    if (!info.frame_count)
        sources[info.frame_count++] = (unspool_source_frame){0};
    for (size_t i = 0; i < info.frame_count; i++)
        write_line(report, shown, &sources[i], i + 1 < info.frame_count);
}

static void write_stack(struct crash_report *report, bool with_names)
{
    struct crash_stack *stack = &report->stack;
    for (size_t depth = 0, next; depth < stack->depth && !report->has_lost_output; depth = next) {
        struct shown_frame shown;
        find_frame(report, depth, &shown);
        if (with_names)
            write_named_frame(report, &shown);
        else
            write_line(report, &shown, NULL, false);
        if ((next = next_shown(stack, depth)) > depth + 1) {
            us_crash_add(report, "  ... ");
            us_crash_add_decimal(report, next - depth - 1);
            us_crash_add(report, " frames are left out");
            us_crash_end_line(report);
        }
    }
    us_crash_add(report, "  end: ");
    us_crash_add(report,
                 stack->end ? unspool_end_name(stack->end) : "the walk crashed or was stuck");
    us_crash_end_line(report);
}

static void write_module(struct crash_report *report, const unspool_location *location)
{
    us_crash_add(report, "  ");
    us_crash_add(report, location->module);
    us_crash_add(report, location->build_id_size ? " (build id " : " (no build id");
    for (size_t i = 0; i < location->build_id_size; i++)
        us_crash_add_hex(report, location->build_id[i], 2);
    us_crash_add(report, ")");
    us_crash_end_line(report);
}

static void write_heading(struct crash_report *report, const char *heading)
{
    us_crash_add(report, heading);
    us_crash_end_line(report);
}

static void write_modules(struct crash_report *report)
{
    uint64_t written[WHOLE_DEPTH]; /* The hashes of their paths. */
    size_t count = 0;
    write_heading(report, "Modules:");
    for (size_t depth = 0; depth < report->stack.depth; depth = next_shown(&report->stack, depth)) {
        struct shown_frame shown;
        find_frame(report, depth, &shown);
        written[count] = us_hash_bytes(bytes_of_string(shown.location.module));
        size_t first = 0;
        while (written[first] != written[count])
            first++;
        if (first == count && *shown.location.module) {
            write_module(report, &shown.location);
            count++;
        }
    }
}

/* ---- The parts of a report ---- */

void us_crash_begin_report(struct crash_report *report, const void *context)
{
    report->settings = us_crash_settings();
    report->context = context;
    report->has_lost_output = false;
    report->line_size = 0;
}

void us_crash_write_addresses(struct crash_report *report)
{
    us_crash_walk(report);
    write_stack(report, false);
    write_modules(report);
}

static void write_names(struct crash_report *report, void *context)
{
    (void)context;
    write_heading(report, "With names:");
    write_stack(report, true);
}

bool us_crash_write_names(struct crash_report *report)
{
    report->settings->self->options = report->settings->naming;
    return us_crash_try(write_names, report, NULL);
}

void us_crash_write_outcome(struct crash_report *report, enum naming_outcome outcome)
{
    static const char *const reasons[] = {
        [NAMING_CRASHED] = "Names are missing: naming crashed",
        [NAMING_TIMED_OUT] = "Names are missing: the time limit has passed",
        [NAMING_NOT_STARTED] = "Names are missing: no process could be started to find them",
    };
    report->line_size = 0;
    if (outcome != NAMING_DONE)
        write_heading(report, reasons[outcome]);
}
