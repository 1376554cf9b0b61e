#include "kernels/harness.h"

#include <inttypes.h>
#include <math.h>

/* The logits, and their gradient: unwanted, in their place, or apart. */
static const float *place_logits(RnCaseRun *t, const float *host, int64_t count, RnTarget *dlogits) {
    const int64_t form = rn_case_int(t, 0, 4);
    if (form >= 3)
        return dlogits->data = rn_case_inout_from(t, "dlogits in place", host, count);
    if (form >= 1)
        *dlogits = rn_case_target(t, "dlogits", count);
    return rn_case_input_from(t, host, count);
}

static RnCrossEntropy draw_frames(RnCaseRun *t) {
    const bool large = t->round % 8 == 7;
    RnCrossEntropy a = {.classes = large ? RN_CASE_PICK(t, 2, 9, 501, 8000) : RN_CASE_PICK(t, 2, 1 + t->round % 67)};
    a.rows = rn_case_int(t, 0, t->small && large ? 2 : 20) + (large ? (t->small ? 1500 : 50000) / a.classes : 0);
    a.targets = rn_case_indices(t, a.rows, 0, (int32_t)a.classes - 1);
    rn_case_note(t, "%" PRId64 " x %" PRId64, a.rows, a.classes);
    return a;
}

RN_KERNEL_CASE(cross_entropy_with_smoothing_and_focus, 160) {
    RnCrossEntropy a = draw_frames(t);
    a.smoothing = rn_case_flip(t) ? 0.1f : 0;
    a.focal_gamma = 0.5f * (float)RN_CASE_PICK(t, 0, 0, 1, 4);
    a.weight = rn_case_float(t, 0.1f, 2);
    const float centre = (float)RN_CASE_PICK(t, 0, 300), spread = (float)RN_CASE_PICK(t, 1, 5, 60);
    a.losses = rn_case_output(t, "losses", a.rows);
    const float *logits = rn_case_host_floats(t, a.rows * a.classes, centre - spread, centre + spread);
    t->tolerance.absolute = a.focal_gamma ? 2e-5 : 1e-6;
    a.logits = place_logits(t, logits, a.rows * a.classes, &a.dlogits);
    RN_CASE_RUN(t, cross_entropy, &a);
}

RN_KERNEL_CASE(cross_entropy_takes_masked_classes, 8) {
    RnCrossEntropy a = {.rows = 5, .classes = RN_CASE_PICK(t, 3, 40), .weight = 1};
    float *logits = rn_case_host_floats(t, a.rows * a.classes, -3, 3);
    for (int64_t row = 0; row < a.rows; row++)
        logits[row * a.classes] = -INFINITY;
    a.targets = rn_case_indices(t, a.rows, 1, (int32_t)a.classes - 1);
    a.losses = rn_case_output(t, "losses", a.rows);
    a.logits = place_logits(t, logits, a.rows * a.classes, &a.dlogits);
    RN_CASE_RUN(t, cross_entropy, &a);
}

RN_KERNEL_CASE(frame_error_takes_the_first_largest, 64) {
    RnCrossEntropy a = draw_frames(t);
    float *logits = rn_case_host_floats(t, a.rows * a.classes, 0, 2);
    for (int64_t i = 0; i < a.rows * a.classes; i++)
        logits[i] = logits[i] < 0.1f ? NAN : rintf(logits[i]);
    a.logits = rn_case_input_from(t, logits, a.rows * a.classes);
    a.targets = rn_case_indices(t, a.rows, 0, (int32_t)RN_MIN(a.classes - 1, 3));
    a.losses = rn_case_output(t, "losses", a.rows);
    RN_CASE_RUN(t, frame_error, &a);
}

typedef enum { CTC, HMM, TRANSDUCER } Topology;

static RnFullSum draw_lattices(RnCaseRun *t, const RnLayout *frames, const RnLayout *labels, int64_t classes) {
    RnFullSum a = {frames, labels, classes, .weight = rn_case_float(t, 0.1f, 2)};
    a.blank = rn_case_flip(t) ? 0 : (int32_t)classes - 1;
    a.loop_score = rn_case_float(t, -1, 0);
    a.forward_score = rn_case_float(t, -1, 0);
    a.targets = rn_case_indices(t, labels->rows, a.blank == 0, (int32_t)classes - 1 - (a.blank != 0));
    a.losses = rn_case_output(t, "losses", frames->count);
    return a;
}

static int64_t count_rows(const RnFullSum *a, Topology topology) {
    int64_t rows = 0;
    for (int64_t s = 0; s < a->frames->count; s++)
        rows += rn_layout_length(a->frames, s) * (topology == TRANSDUCER ? rn_layout_length(a->labels, s) + 1 : 1);
    return rows;
}

static void run_full_sum(RnCaseRun *t, Topology topology, RnFullSum *a, const float *logits) {
    rn_case_note(t, "topology %d, %" PRId64 " frames, %" PRId64 " labels, %" PRId64 " classes", topology,
                 a->frames->rows, a->labels->rows, a->classes);
    a->logits = place_logits(t, logits, count_rows(a, topology) * a->classes, &a->dlogits);
    if (topology == CTC)
        RN_CASE_RUN(t, ctc, a);
    else if (topology == HMM)
        RN_CASE_RUN(t, hmm, a);
    else
        RN_CASE_RUN(t, transducer, a);
}

RN_KERNEL_CASE(full_sums_of_ragged_batches, 120) {
    const Topology topology = (Topology)(t->round % 3);
    const bool large = t->round % 8 == 7 && !t->small;
    const int64_t count = rn_case_int(t, large ? 4 : 0, 5);
    const int64_t classes = large && topology != TRANSDUCER ? 501 : RN_CASE_PICK(t, 2, 3, 16, 37);
    const RnLayout *frames = rn_case_layout(t, count, 0, large ? 70 : 12);
    RnFullSum a = draw_lattices(t, frames, rn_case_layout(t, count, 0, large ? 30 : 6), classes);
    run_full_sum(t, topology, &a, rn_case_host_floats(t, count_rows(&a, topology) * classes, -4, 4));
}

/* Early in training one class takes nearly all the mass. The paths that matter are then less likely, at any one frame,
 * than others by more than even a double can hold. */
RN_KERNEL_CASE(full_sums_stay_accurate_over_long_sequences, 3) {
    const Topology topology = (Topology)t->round;
    const int32_t frames = !t->small ? 3000 : topology == TRANSDUCER ? 8 : 330;
    const int32_t labels = t->small ? 270 : topology == TRANSDUCER ? 30 : 100;
    RnFullSum a = draw_lattices(t, rn_case_layout_from(t, &frames, 1), rn_case_layout_from(t, &labels, 1), 7);
    const int64_t rows = count_rows(&a, topology);
    float *logits = rn_case_host_floats(t, rows * a.classes, -3, 3);
    for (int64_t row = 0; row < rows; row++)
        logits[row * a.classes + a.blank] += 25;
    t->tolerance.absolute = 1e-4;
    run_full_sum(t, topology, &a, logits);
}

RN_KERNEL_CASE(full_sums_take_masked_classes, 24) {
    const Topology topology = (Topology)(t->round % 3);
    const RnLayout *frames = rn_case_layout(t, 4, 3, 8);
    RnFullSum a = draw_lattices(t, frames, rn_case_layout(t, 4, 1, 3), 4);
    const int64_t rows = count_rows(&a, topology);
    float *logits = rn_case_host_floats(t, rows * a.classes, -3, 3);
    for (int64_t row = 0; row < rows; row++)
        logits[row * a.classes + rn_case_int(t, 0, 3)] = -INFINITY;
    run_full_sum(t, topology, &a, logits);
}

RN_KERNEL_CASE(full_sums_never_hide_a_nan, 3) {
    const Topology topology = (Topology)t->round;
    const RnLayout *frames = rn_case_layout(t, 2, 6, 8);
    RnFullSum a = draw_lattices(t, frames, rn_case_layout(t, 2, 2, 3), 4);
    float *logits = rn_case_host_floats(t, count_rows(&a, topology) * a.classes, -3, 3);
    logits[9] = NAN;
    a.logits = rn_case_input_from(t, logits, count_rows(&a, topology) * a.classes);
    t->allows_nan = true;
    const RnKernels *kernels = &t->device->kernels;
    (topology == CTC ? kernels->ctc : topology == HMM ? kernels->hmm : kernels->transducer)(t->device, &a);
}
