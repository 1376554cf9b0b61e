/* References of the losses of single frames. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

static double wanted_probability(const RnCrossEntropy *a, int64_t row, int64_t label) {
    return label == a->targets[row] ? 1.0 - a->smoothing : a->smoothing / (double)(a->classes - 1);
}

void rn_ref_cross_entropy(RnDevice *device, const RnCrossEntropy *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++) {
        const float *x = a->logits + r * a->classes;
        const double log_sum = rn_ref_log_sum_exp(x, a->classes), right = exp(x[a->targets[r]] - log_sum);
        double loss = 0, mass = 0, wrong = 0;
        for (int64_t c = 0; c < a->classes; c++) {
            const double wanted = wanted_probability(a, r, c);
            loss += wanted == 0 ? 0 : wanted * (log_sum - x[c]);
            mass += wanted;
            wrong += c == a->targets[r] ? 0 : exp(x[c] - log_sum);
        }
        const double focus = pow(wrong, a->focal_gamma);
        const double focus_slope = a->focal_gamma == 0 || wrong == 0 ? 0 : a->focal_gamma * focus / wrong;
        a->losses[r] = (float)(focus * loss);
        for (int64_t c = 0; c < a->classes; c++) {
            const double p = exp(x[c] - log_sum), dwrong = right * (c == a->targets[r] ? -wrong : p);
            const double dloss = mass * p - wanted_probability(a, r, c);
            const double through_focus = focus_slope == 0 ? 0 : loss * focus_slope * dwrong;
            rn_ref_put_if_wanted(a->dlogits, r * a->classes + c, a->weight * (focus * dloss + through_focus));
        }
    }
}

void rn_ref_frame_error(RnDevice *device, const RnCrossEntropy *a) {
    (void)device;
    for (int64_t r = 0; r < a->rows; r++)
        a->losses[r] = rn_ref_next_largest(a->logits + r * a->classes, a->classes, -1) != a->targets[r];
}
