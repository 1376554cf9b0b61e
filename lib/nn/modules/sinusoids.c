#include "nn/modules/sinusoids.h"

#include <math.h>

typedef struct {
    int64_t dim, reach;
    double decay;
} Recipe;

static void make(const void *recipe, void *table) {
    const Recipe *r = recipe;
    const int64_t half = r->dim / 2;
    float *centre = (float *)table + (r->reach - 1) * r->dim;
    for (int64_t i = 0; i < half; i++) {
        const double frequency = exp(-r->decay * (double)i);
        for (int64_t p = 0; p < r->reach; p++) {
            const float sine = (float)sin(frequency * (double)p), cosine = (float)cos(frequency * (double)p);
            centre[-p * r->dim + i] = -sine;
            centre[p * r->dim + i] = sine;
            centre[p * r->dim + half + i] = centre[-p * r->dim + half + i] = cosine;
        }
    }
}

float *rn_sinusoids(RnTape *tape, int64_t dim, double base, double span, int64_t reach) {
    /* Sizes double, so that a run keeps few tables. */
    Recipe recipe = {.dim = dim, .reach = 32, .decay = log(base) / span};
    while (recipe.reach < reach)
        recipe.reach *= 2;
    float *table = rn_tape_constant(tape, make, &recipe, sizeof recipe, (2 * recipe.reach - 1) * dim);
    return table ? table + (recipe.reach - 1) * dim : NULL;
}
