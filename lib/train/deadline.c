#include "train/deadline.h"

#include "base/log.h"
#include "train/slurm.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_RESERVE = 120, SECONDS_BETWEEN_QUESTIONS = 10 };

static void ask(RnDeadline *deadline) {
    const double left = rn_slurm_seconds_left();
    deadline->last_asked = rn_seconds();
    if (!isnan(left))
        deadline->end = deadline->last_asked + left;
}

void rn_deadline_init(RnDeadline *deadline, const RnSaveOptions *options) {
    *deadline = (RnDeadline){.end = NAN, .last_chance = NAN};
    if (options && options->stop_for_resubmission_when_low_time_left) {
        deadline->factor = options->stop_for_resubmission_safety_factor;
        ask(deadline);
        if (isnan(deadline->end) && getenv("SLURM_JOB_ID"))
            rn_log(RN_LOG_WARNING, "neither squeue nor SLURM_JOB_END_TIME tells the job's time limit");
    }
    deadline->end = isnan(deadline->end) ? INFINITY : deadline->end;
    deadline->reserve = fmax(fmin(MOST_RESERVE, (deadline->end - rn_seconds()) / 10), 1); /* Slurm counts in seconds */
}

bool rn_deadline_is_near(RnDeadline *deadline) {
    if (isinf(deadline->end))
        return false;
    const double now = rn_seconds();
    deadline->longest_wait = fmax(deadline->longest_wait, now - deadline->last_chance);
    deadline->last_chance = now;
    return deadline->end - now <
           deadline->reserve + deadline->factor * (deadline->longest_wait + deadline->longest_save);
}

bool rn_deadline_allows_epoch(RnDeadline *deadline, double epoch_seconds) {
    if (isfinite(deadline->end) && rn_seconds() - deadline->last_asked > SECONDS_BETWEEN_QUESTIONS)
        ask(deadline);
    return deadline->end - rn_seconds() >= deadline->factor * epoch_seconds;
}
