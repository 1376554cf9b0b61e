/* References of the losses that sum over alignments. Each spells its lattice out as arcs, for one forward-backward. */
#include "kernel/cpu/ref/common.h"

#include <math.h>

/* Taking an arc emits `label` from a row of the logits. */
typedef struct {
    int64_t from, to, row, label;
    double score;
} Arc;

/* Paths lead from node 0 to the nodes from `first_final` on. No arc into a node comes after one out of it. */
typedef struct {
    int64_t frames, label_count, rows, nodes, first_final, arc_count;
    const int32_t *labels;
    Arc *arcs;
} Lattice;

typedef void Topology(const RnFullSum *a, Lattice *lattice);

/* After t frames, state s is node t * states + s. Odd states have just emitted a label, and even ones a blank. */
static void connect_ctc(const RnFullSum *a, Lattice *l) {
    const int64_t states = 2 * l->label_count + 1;
    l->nodes = (l->frames + 1) * states;
    l->first_final = l->nodes - RN_MIN(states, 2);
    for (int64_t t = 0; t < l->frames; t++)
        for (int64_t s = 0; s < states; s++) {
            const int64_t label = s % 2 ? l->labels[s / 2] : a->blank;
            const bool may_skip = s % 2 && s >= 3 && label != l->labels[s / 2 - 1];
            for (int64_t from = RN_MAX(s - 1 - may_skip, 0); from <= s; from++)
                l->arcs[l->arc_count++] = (Arc){t * states + from, (t + 1) * states + s, t, label, 0};
        }
}

/* State 0 is the start, and state s > 0 emits label s - 1. */
static void connect_hmm(const RnFullSum *a, Lattice *l) {
    const int64_t states = l->label_count + 1;
    l->nodes = (l->frames + 1) * states;
    l->first_final = l->nodes - 1;
    for (int64_t t = 0; t < l->frames; t++)
        for (int64_t s = 1; s < states; s++) {
            const int64_t from = t * states + s, label = l->labels[s - 1];
            l->arcs[l->arc_count++] = (Arc){from, from + states, t, label, a->loop_score};
            l->arcs[l->arc_count++] = (Arc){from - 1, from + states, t, label, t ? a->forward_score : 0};
        }
}

/* A node for each row, and one for the end. */
static void connect_transducer(const RnFullSum *a, Lattice *l) {
    l->nodes = l->rows + 1;
    l->first_final = l->rows;
    for (int64_t row = 0; row < l->rows; row++) {
        if (row / l->frames < l->label_count)
            l->arcs[l->arc_count++] = (Arc){row, row + l->frames, row, l->labels[row / l->frames], 0};
        if (row % l->frames < l->frames - 1 || row == l->rows - 1)
            l->arcs[l->arc_count++] = (Arc){row, row + 1, row, a->blank, 0};
    }
}

static double log_add(double a, double b) {
    if (a == -INFINITY || b == -INFINITY)
        return a == -INFINITY ? b : a;
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

/* Returns the log of the sum over all paths, and turns each arc's score into the log of its share in that sum. */
static double forward_backward(Lattice *l, double *alpha, double *beta) {
    for (int64_t n = 0; n < l->nodes; n++) {
        alpha[n] = n == 0 ? 0 : -INFINITY;
        beta[n] = n >= l->first_final ? 0 : -INFINITY;
    }
    for (const Arc *arc = l->arcs; arc < l->arcs + l->arc_count; arc++)
        alpha[arc->to] = log_add(alpha[arc->to], alpha[arc->from] + arc->score);
    for (int64_t i = l->arc_count - 1; i >= 0; i--)
        beta[l->arcs[i].from] = log_add(beta[l->arcs[i].from], beta[l->arcs[i].to] + l->arcs[i].score);
    for (Arc *arc = l->arcs; arc < l->arcs + l->arc_count; arc++)
        arc->score += alpha[arc->from] + beta[arc->to] - beta[0];
    return beta[0];
}

static void sum_sequence(RnDevice *device, const RnFullSum *a, Topology *connect, Lattice *l, int64_t sequence,
                         int64_t first_row) {
    const int64_t most_nodes = (l->frames + 1) * (2 * l->label_count + 1), count = l->rows * a->classes;
    const size_t doubles = (size_t)(2 * most_nodes + 2 * l->rows + count);
    double *alpha = rn_device_workspace(device, doubles * sizeof(double) + 3 * (size_t)most_nodes * sizeof(Arc));
    if (!alpha)
        return;
    double *beta = alpha + most_nodes, *log_sums = beta + most_nodes, *visits = log_sums + l->rows;
    double *emitted = visits + l->rows;
    l->arcs = (Arc *)(emitted + count);
    connect(a, l);

    const float *logits = a->logits + first_row * a->classes;
    for (int64_t row = 0; row < l->rows; row++)
        log_sums[row] = rn_ref_log_sum_exp(logits + row * a->classes, a->classes);
    for (Arc *arc = l->arcs; arc < l->arcs + l->arc_count; arc++)
        arc->score += logits[arc->row * a->classes + arc->label] - log_sums[arc->row];
    const double total = forward_backward(l, alpha, beta);
    a->losses[sequence] = total == -INFINITY ? 0 : (float)-total;

    for (double *sum = visits; sum < emitted + count; sum++)
        *sum = 0;
    for (const Arc *arc = l->arcs; total != -INFINITY && arc < l->arcs + l->arc_count; arc++) {
        visits[arc->row] += exp(arc->score);
        emitted[arc->row * a->classes + arc->label] += exp(arc->score);
    }
    for (int64_t i = 0; i < count; i++) {
        const double expected = visits[i / a->classes] * exp(logits[i] - log_sums[i / a->classes]);
        rn_ref_put_if_wanted(a->dlogits, first_row * a->classes + i, a->weight * (expected - emitted[i]));
    }
}

static void sum_batch(RnDevice *device, const RnFullSum *a, Topology *connect) {
    int64_t first_row = 0;
    for (int64_t s = 0; s < a->frames->count; s++) {
        Lattice lattice = {rn_layout_length(a->frames, s), rn_layout_length(a->labels, s),
                           .labels = a->targets + a->labels->offsets[s]};
        lattice.rows = lattice.frames * (connect == connect_transducer ? lattice.label_count + 1 : 1);
        sum_sequence(device, a, connect, &lattice, s, first_row);
        first_row += lattice.rows;
    }
}

void rn_ref_ctc(RnDevice *device, const RnFullSum *a) {
    sum_batch(device, a, connect_ctc);
}

void rn_ref_hmm(RnDevice *device, const RnFullSum *a) {
    sum_batch(device, a, connect_hmm);
}

void rn_ref_transducer(RnDevice *device, const RnFullSum *a) {
    sum_batch(device, a, connect_transducer);
}
