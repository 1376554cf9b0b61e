/* The generator is that of Matsumoto and Nishimura (1998), with their seeding of 2002. */
#include "data/numpy_random.h"

#include <assert.h>
#include <pthread.h>

enum { N = RN_MT_WORDS, MIDDLE = 397 };

static uint32_t spread(uint32_t word) {
    return word ^ word >> 30;
}

void rn_numpy_random_seed(RnNumpyRandom *random, uint32_t seed) {
    random->words[0] = seed;
    for (uint32_t i = 1; i < N; i++)
        random->words[i] = 1812433253U * spread(random->words[i - 1]) + i;
    random->next = N;
}

static RnNumpyRandom before_any_key;

static void seed_before_any_key(void) {
    rn_numpy_random_seed(&before_any_key, 19650218U);
}

/* Each word depends on the one before, which stays in a register. Word 0 is set only at the end. */
void rn_numpy_random_seed_array(RnNumpyRandom *random, const uint32_t *key, size_t count) {
    assert(count > 0);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, seed_before_any_key);
    *random = before_any_key;
    uint32_t *words = random->words, i = 1, last = words[0];
    for (size_t turn = 0, j = 0; turn < RN_MAX((size_t)N, count); turn++, j = j + 1 < count ? j + 1 : 0) {
        words[i] = last = (words[i] ^ spread(last) * 1664525U) + (key[j] + (uint32_t)j);
        i = i + 1 < N ? i + 1 : 1;
    }
    for (int turn = 1; turn < N; turn++) {
        words[i] = last = (words[i] ^ spread(last) * 1566083941U) - i;
        i = i + 1 < N ? i + 1 : 1;
    }
    words[0] = 0x80000000U;
}

/* Each word is renewed just before its use, so a generator that is seeded for a few numbers does little work. */
uint32_t rn_numpy_random_bits(RnNumpyRandom *random) {
    const int i = random->next == N ? 0 : random->next;
    uint32_t *words = random->words;
    const uint32_t joined = (words[i] & 0x80000000U) | (words[i + 1 < N ? i + 1 : 0] & 0x7fffffffU);
    uint32_t bits = words[i + MIDDLE < N ? i + MIDDLE : i + MIDDLE - N] ^ joined >> 1 ^ (joined & 1 ? 0x9908b0dfU : 0);
    words[i] = bits;
    random->next = i + 1;
    bits ^= bits >> 11;
    bits ^= bits << 7 & 0x9d2c5680U;
    bits ^= bits << 15 & 0xefc60000U;
    return bits ^ bits >> 18;
}

double rn_numpy_random_sample(RnNumpyRandom *random) {
    const uint64_t high = rn_numpy_random_bits(random) >> 5, low = rn_numpy_random_bits(random) >> 6;
    return (double)(high << 26 | low) * 0x1p-53;
}

/* [0, last]: keeps the low bits that `last` needs, and draws again while they are too large. */
static uint64_t up_to(RnNumpyRandom *random, uint64_t last) {
    if (last == 0)
        return 0;
    const uint64_t mask = UINT64_MAX >> __builtin_clzll(last);
    uint64_t value;
    do {
        value = rn_numpy_random_bits(random);
        if (last > UINT32_MAX)
            value = value << 32 | rn_numpy_random_bits(random);
        value &= mask;
    } while (value > last);
    return value;
}

int64_t rn_numpy_random_randint(RnNumpyRandom *random, int64_t low, int64_t high) {
    assert(low < high);
    return (int64_t)((uint64_t)low + up_to(random, (uint64_t)high - (uint64_t)low - 1));
}

size_t rn_numpy_random_choice(RnNumpyRandom *random, const double *weights, size_t count) {
    double total = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i];
    const double point = rn_numpy_random_sample(random);
    for (size_t i = 0; i + 1 < count; i++) {
        sum += weights[i];
        if (point < sum / total)
            return i;
    }
    return count - 1;
}

static void swap(int64_t *a, int64_t *b) {
    const int64_t held = *a;
    *a = *b;
    *b = held;
}

void rn_numpy_random_shuffle(RnNumpyRandom *random, int64_t *items, size_t count) {
    for (size_t left = count; left > 1; left--)
        swap(&items[left - 1], &items[up_to(random, left - 1)]);
}

void rn_numpy_random_permutation(RnNumpyRandom *random, int64_t *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        items[i] = (int64_t)i;
    rn_numpy_random_shuffle(random, items, count);
}

void rn_python_random_seed(RnNumpyRandom *random, int64_t seed) {
    const uint64_t magnitude = seed < 0 ? -(uint64_t)seed : (uint64_t)seed;
    const uint32_t key[] = {(uint32_t)magnitude, (uint32_t)(magnitude >> 32)};
    rn_numpy_random_seed_array(random, key, key[1] ? 2 : 1);
}

/* Python keeps the high bits, and as many as the limit itself has. */
uint64_t rn_python_random_below(RnNumpyRandom *random, uint64_t limit) {
    const int width = 64 - __builtin_clzll(limit);
    uint64_t value;
    do {
        value = rn_numpy_random_bits(random);
        if (width <= 32)
            value >>= 32 - width;
        else
            value |= (uint64_t)(rn_numpy_random_bits(random) >> (64 - width)) << 32;
    } while (value >= limit);
    return value;
}

void rn_python_random_shuffle(RnNumpyRandom *random, int64_t *items, size_t count) {
    for (size_t left = count; left > 1; left--)
        swap(&items[left - 1], &items[rn_python_random_below(random, left)]);
}
