#include "profile/model_dates.h"

#include "base/posix/clock.h"

void us_date_model(struct model *model, const struct sample_source *source)
{
    const struct recording_origin *origin = &source->origin;
    if (origin->is_watched) {
        model->end_time = monotonic_time();
        model->unix_time_offset = time_by_clock(CLOCK_REALTIME) - model->end_time;
        if (!model->start_time)
            model->start_time = MIN(origin->began - model->unix_time_offset, model->end_time);
    } else if (model->last_time) {
        model->start_time = model->first_time;
        model->end_time = model->last_time;
        model->unix_time_offset =
            (origin->ended ? origin->ended : time_by_clock(CLOCK_REALTIME)) - model->last_time;
    }
}
