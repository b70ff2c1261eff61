/*
 * Prologues and epilogues of generated code, where the frame pointer is still or again the
 * caller's. Such code may have its frame made by a call, or be entered in the middle, so only the
 * straight run of instructions ahead is trusted.
 */
#include "unwind/analysis/analysis.h"

enum {
    LONGEST_EDGE = 16, /* Instructions. */
};

/* Goes on as if the frame were left at once, through its record. */
static void leave_frame(struct tracker *tracker)
{
    const struct arch *arch = tracker->arch;
    struct instruction leave = {0};
    add_effect(&leave, EFFECT_SET, arch->sp, arch->fp, arch->word_size);
    add_effect(&leave, EFFECT_LOAD, arch->fp, arch->sp, -arch->word_size);
    if (arch_has_link_register(arch)) {
        add_effect(&leave, EFFECT_LOAD, arch->return_column, arch->sp, 0);
        add_effect(&leave, EFFECT_SET, arch->sp, arch->sp, arch->word_size);
    }
    us_tracker_apply(tracker, &leave);
}

bool us_analyse_frame_edge(const struct arch *arch, struct bytes code, struct tracker *tracker,
                           struct row *row)
{
    struct cursor cursor = cursor_over(code);
    us_tracker_begin(tracker, arch);
    for (int i = 0; i < LONGEST_EDGE; i++) {
        struct instruction instruction = {0};
        arch->decode(&cursor, 0, &instruction);
        if (cursor.failed)
            return false;
        if (instruction.flow == FLOW_RETURN)
            return us_row_before_return(tracker, row) && row->cfa.base == arch->sp;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH)
            return false;
        us_tracker_apply(tracker, &instruction);
        if (tracker->has_made_frame) {
            leave_frame(tracker);
            if (!us_row_before_return(tracker, row) || row->cfa.base != arch->sp)
                return false;
            /* The record need not top the frame, so this gives no more than a bound on sp. */
            if (arch->frame_record == FRAME_RECORD_ANYWHERE)
                row->method = UNSPOOL_METHOD_FRAME_POINTER;
            return true;
        }
    }
    return false;
}
