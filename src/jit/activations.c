#include "jit/activations.h"

#include "base/compiler.h"

struct guest_mark {
    const void *owner;
    const volatile struct guest_mark *self; /* Proves that a walk has found it. */
};

/* Each has one call site and one layout of its frame, which the compiler must not vary. */
KEPT_WHOLE UNSANITIZED bool unspool_call_guest(const void *owner, unspool_glue_fn *enter,
                                               void *argument)
{
    volatile struct guest_mark mark = {owner, &mark};
    bool result = enter(argument);
    mark.self = NULL;
    return result;
}

KEPT_WHOLE UNSANITIZED bool(unspool_call_host)(unspool_glue_fn *leave, void *argument)
{
    return unspool_after_call(leave(argument));
}

static KEPT_WHOLE UNSANITIZED bool measure_guest_mark(void *argument)
{
    struct marks *marks = argument;
    marks->guest_return = (uintptr_t)__builtin_return_address(0);
    const volatile struct guest_mark *mark = __builtin_dwarf_cfa();
    while (mark->self != mark || mark->owner != marks) {
        marks->owner_offset += sizeof(void *);
        mark = (const volatile struct guest_mark *)&mark->self;
    }
    return true;
}

static KEPT_WHOLE bool measure_host_mark(void *argument)
{
    ((struct marks *)argument)->host_return = (uintptr_t)__builtin_return_address(0);
    return true;
}

void us_measure_marks(struct marks *marks, uint64_t address_mask)
{
    *marks = (struct marks){0};
    unspool_call_guest(marks, measure_guest_mark, marks);
    unspool_call_host(measure_host_mark, marks);
    marks->guest_return &= address_mask;
    marks->host_return &= address_mask;
}

static bool is_in_chosen_module(const unspool_guest_options *options, const unspool_frame *frame)
{
    uint64_t instruction = frame->address - (frame->kind == UNSPOOL_ADDRESS_RETURN);
    for (size_t i = 0; i < options->module_count; i++) {
        if (options->modules[i].start <= instruction && instruction < options->modules[i].end)
            return true;
    }
    return !options->module_count;
}

/* Until it is settled, the tag of a frame that may have an owner is the filter. */
static void hold(struct owner_filter *filter, const unspool_frame *frame, bool may_have_owner)
{
    if (filter->options.owner && !may_have_owner)
        return;
    if (filter->count < filter->capacity) {
        filter->frames[filter->count] = *frame;
        filter->frames[filter->count].tag = may_have_owner ? filter : NULL;
    }
    filter->count++;
}

static void settle(struct owner_filter *filter, const void *owner)
{
    if (filter->options.owner && owner != filter->options.owner)
        filter->count = filter->settled;
    for (size_t i = filter->settled; i < MIN(filter->count, filter->capacity); i++)
        filter->frames[i].tag = filter->frames[i].tag ? owner : NULL;
    filter->settled = filter->count;
}

/* The frame just above a guest's mark is the glue that entered it. */
static void disown_glue(struct owner_filter *filter)
{
    if (filter->options.module_count || filter->count == filter->settled)
        return;
    if (filter->options.owner)
        filter->count--;
    else if (filter->count <= filter->capacity)
        filter->frames[filter->count - 1].tag = NULL;
}

unspool_end us_filter_frame(struct owner_filter *filter, const unspool_frame *frame)
{
    const struct marks *marks = filter->marks;
    bool is_return = frame->kind == UNSPOOL_ADDRESS_RETURN;
    bool is_guest_mark = is_return && frame->address == marks->guest_return;
    bool is_host_mark = is_return && frame->address == marks->host_return;
    if (is_guest_mark) {
        struct guest_mark mark;
        uint64_t address = frame->sp + marks->owner_offset;
        if (!filter->read(filter->read_context, address, &mark, sizeof mark) ||
            (uintptr_t)mark.self != address)
            return UNSPOOL_END_BAD_DATA;
        disown_glue(filter);
        settle(filter, mark.owner);
    } else if (is_host_mark || !is_return) {
        settle(filter, NULL); /* What lies above an interrupted frame is a signal handler. */
    }
    bool is_mark = is_guest_mark || is_host_mark;
    bool is_glue = filter->is_glue_next && !filter->options.module_count;
    hold(filter, frame, !is_mark && !is_glue && is_in_chosen_module(&filter->options, frame));
    if (is_mark || is_glue)
        filter->settled = filter->count;
    filter->is_glue_next = is_host_mark;
    return filter->settled > filter->capacity ? UNSPOOL_END_DEPTH_LIMIT : UNSPOOL_END_NONE;
}

size_t us_filter_finish(struct owner_filter *filter, unspool_end *end)
{
    settle(filter, NULL);
    if (filter->count > filter->capacity)
        *end = UNSPOOL_END_DEPTH_LIMIT;
    return MIN(filter->count, filter->capacity);
}
