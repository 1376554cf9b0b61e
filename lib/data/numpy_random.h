/* The numbers of NumPy's RandomState and of Python's `random`, both MT19937: RETURNN's orders and data come from them.
 */
#pragma once

#include "base/error.h"

enum { RN_MT_WORDS = 624 };

typedef struct {
    uint32_t words[RN_MT_WORDS];
    int next;
} RnNumpyRandom;

void rn_numpy_random_seed(RnNumpyRandom *random, uint32_t seed);                           /* RandomState(seed) */
void rn_numpy_random_seed_array(RnNumpyRandom *random, const uint32_t *key, size_t count); /* RandomState([...]) */
uint32_t rn_numpy_random_bits(RnNumpyRandom *random);
double rn_numpy_random_sample(RnNumpyRandom *random); /* random_sample(), rand() and Python's random(): [0, 1) */
/* [low, high). choice(n) without weights is randint(0, n). */
int64_t rn_numpy_random_randint(RnNumpyRandom *random, int64_t low, int64_t high);
/* choice(count, p=weights / sum(weights)). */
size_t rn_numpy_random_choice(RnNumpyRandom *random, const double *weights, size_t count);
void rn_numpy_random_shuffle(RnNumpyRandom *random, int64_t *items, size_t count);
void rn_numpy_random_permutation(RnNumpyRandom *random, int64_t *items, size_t count); /* of 0 to count - 1 */

/* Python's random.Random draws from the same generator in other ways. */
void rn_python_random_seed(RnNumpyRandom *random, int64_t seed);
uint64_t rn_python_random_below(RnNumpyRandom *random, uint64_t limit); /* randrange(limit); limit is not 0 */
void rn_python_random_shuffle(RnNumpyRandom *random, int64_t *items, size_t count);
