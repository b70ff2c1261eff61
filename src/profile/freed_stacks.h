/* Samples in the kernel, of threads whose memory an exec or an exit has freed. */
#ifndef UNSPOOL_PROFILE_FREED_STACKS_H
#define UNSPOOL_PROFILE_FREED_STACKS_H

#include "profile/source.h"

/*
 * For such a sample, whose frames end the batch's: sets its end to UNSPOOL_END_NO_USER_STACK, and
 * drops any user frames that came from the old program's registers. Other samples stay as they are.
 */
void us_check_user_stack(struct batch *batch, struct sample *sample, const struct capture *capture,
                         size_t first_user_frame);

#endif
