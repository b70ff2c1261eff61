#include "profile/freed_stacks.h"

#include "profile/locations.h"

static bool is_mapped(const unspool_frame *frame)
{
    return ((const struct location *)frame->tag)->binary != NULL;
}

/*
 * Whether the user's frames came from the registers of the program before an exec. No record marks
 * the moment when those are replaced, and the old pc may happen to lie in the new program.
 */
static bool are_from_before_exec(const struct sample *sample, const struct capture *capture,
                                 const unspool_frame *frames, size_t count)
{
    if (sample->exec_stage == EXEC_DONE || !count)
        return false;
    if (!is_mapped(&frames[0]))
        return true;
    if ((count > 1 && is_mapped(&frames[1])) || sample->end == UNSPOOL_END_ROOT ||
        sample->end == UNSPOOL_END_DEPTH_LIMIT)
        return false;
    return sample->exec_stage == EXEC_MAPPING ||
           (capture->may_be_exec_or_exit &&
            (!size_of_copy(capture) || sample->end == UNSPOOL_END_BAD_DATA));
}

/* A kernel thread never had a user stack, and is left as it is. */
static bool is_stack_freed(const struct sample *sample, const struct capture *capture)
{
    if (capture->lacks_registers)
        return us_space_region_from(sample->space, LAYER_MAPPINGS, 0) != NULL;
    return capture->has_copy && !size_of_copy(capture) &&
           (capture->may_be_exec_or_exit || sample->has_exited);
}

void us_check_user_stack(struct batch *batch, struct sample *sample, const struct capture *capture,
                         size_t first_user_frame)
{
    bool are_stale = are_from_before_exec(sample, capture, batch->frames.items + first_user_frame,
                                          batch->frames.count - first_user_frame);
    if (are_stale)
        batch->frames.count = first_user_frame;
    if (are_stale || is_stack_freed(sample, capture))
        sample->end = UNSPOOL_END_NO_USER_STACK;
}
