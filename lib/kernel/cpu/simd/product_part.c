/* One thread's share of a product. A block of b is packed so that it stays in the thread's level 2 cache, and all the
 * rows of a pass by it, in strips. Threads share no packed data, so they never wait for each other. */
#include "kernel/cpu/product_part.h"
#include "kernel/cpu/vec_bfloat16.h"
#include <stdlib.h>
#define TUNE(name, value)                                                                                              \
    ({                                                                                                                 \
        static int64_t v = -1;                                                                                         \
        if (v < 0)                                                                                                     \
            v = getenv(name) ? atol(getenv(name)) : (value);                                                           \
        v;                                                                                                             \
    })

enum {
    STRIP = 48, /* rows of a: whole tiles, and whole vectors when it is transposed */
    WIDEST_BLOCK = 2048,
};
#define BLOCK_FLOATS TUNE("BF", 128 * 1024)
#define DEEPEST TUNE("KC", 512)
#define DEEPEST_TRANSPOSED TUNE("KT", 256)
#define FEW_ROWS TUNE("FEW", 12)

typedef struct {
    int64_t depth, width; /* of b */
    int64_t elements;     /* along k once packed, up to whole cache lines */
} Blocking;

static int64_t packed_depth(const RnProductPart *part, int64_t k) {
    return part->bfloat16 ? rn_divide_up(k, 2) : k;
}

/* The size of equal steps of at most `most`, in multiples of `unit`. */
static int64_t even_step(int64_t count, int64_t most, int64_t unit) {
    const int64_t steps = RN_MAX(1, rn_divide_up(count, most));
    return rn_round_up(RN_MAX(1, rn_divide_up(count, steps)), unit);
}

static int64_t deepest_block(const RnProductPart *part) {
    return (part->a.transposed ? DEEPEST_TRANSPOSED : DEEPEST) * (part->bfloat16 ? 2 : 1);
}

/* The depth does not depend on m or n, so neither does the order of a sum. */
static Blocking choose_blocking(const RnProductPart *part) {
    const int64_t depth = even_step(part->k, deepest_block(part), 2 * RN_LINE);
    const int64_t elements = packed_depth(part, depth);
    const int64_t widest = RN_MIN(WIDEST_BLOCK, BLOCK_FLOATS / elements / RN_PANEL * RN_PANEL);
    return (Blocking){depth, even_step(part->n, widest, RN_PANEL), elements};
}

size_t RN_PER_ISA(product_scratch)(const RnProductPart *part) {
    /* Bounds rather than choose_blocking(), whose even steps may be longer for a smaller part. */
    const int64_t elements = packed_depth(part, RN_MIN(deepest_block(part), rn_round_up(part->k + 1, 2 * RN_LINE)));
    return (size_t)(RN_MIN(BLOCK_FLOATS, elements * rn_round_up(part->n, RN_PANEL)) + STRIP * (elements + RN_LINE));
}

bool RN_PER_ISA(product_keeps_sums)(const RnProductPart *part) {
    return part->k > deepest_block(part);
}

/* Points the block at a strip of a, which is packed first if the tiles cannot read it well where it is. */
static void take_strip(const RnProductPart *part, RnMatrix a, int64_t k, float *strip, RnBlockProduct *block) {
    if (a.transposed) {
        const RnPacking packing = {{a.data, a.stride, false}, k, block->m, strip, STRIP, .bfloat16 = part->bfloat16};
        RN_PER_ISA(pack_panels)(&packing);
        block->a = strip;
        block->a_stride = 1;
        block->a_step = STRIP;
        return;
    }
    block->a = a.data;
    block->a_stride = a.stride;
    block->a_step = 1;
#ifdef RN_BFLOAT16
    if (part->bfloat16) {
        block->a = strip;
        block->a_stride = rn_round_up(block->k, RN_LINE) + RN_LINE;
        RN_PER_ISA(pack_pairs)(a, block->m, k, strip, block->a_stride);
    }
#endif
}

static RnUpcoming upcoming_strip(const RnProductPart *part, int64_t row, int64_t start, int64_t k) {
    const int64_t rows = RN_MIN(STRIP, part->m - row);
    if (rows <= 0)
        return (RnUpcoming){part->a.data, 0, 0, 0};
    const RnMatrix a = rn_matrix_at(part->a, row, start);
    return a.transposed ? (RnUpcoming){a.data, k, rows, a.stride} : (RnUpcoming){a.data, rows, k, a.stride};
}

/* Packing does not pay for very few rows. In place, the last vector of a row must be whole. */
static bool reads_b_in_place(const RnProductPart *part, int64_t n) {
    return part->m <= FEW_ROWS && n % RN_LANES == 0 && !part->b.transposed && !part->bfloat16 && !part->column_sums;
}

static void take_block(const RnProductPart *part, int64_t start, int64_t k, int64_t column, float *panels,
                       RnBlockProduct *block) {
    const RnMatrix b = rn_matrix_at(part->b, start, column);
    if (reads_b_in_place(part, block->n)) {
        block->b = b.data;
        block->b_step = b.stride;
        block->b_panel_stride = RN_PANEL;
        return;
    }
    /* Summing each block by itself keeps long sums accurate. */
    _Alignas(64) float sums[WIDEST_BLOCK];
    if (part->column_sums)
        memset(sums, 0, (size_t)block->n * sizeof *sums);
    const RnPacking packing = {b, k, block->n, panels, RN_PANEL, part->column_sums ? sums : NULL, part->bfloat16};
    RN_PER_ISA(pack_panels)(&packing);
    for (int64_t c = 0; part->column_sums && c < block->n; c++)
        part->column_sums[column + c] += sums[c];
    block->b = panels;
    block->b_step = RN_PANEL;
    block->b_panel_stride = block->k * RN_PANEL;
}

static void multiply_by_block(const RnProductPart *part, int64_t start, int64_t k, int64_t column, int64_t n,
                              float *strip, float *panels) {
    RnBlockProduct block = {.n = n, .k = packed_depth(part, k), .y_stride = part->y_stride, .bfloat16 = part->bfloat16};
    take_block(part, start, k, column, panels, &block);
    RnFinish finish = part->finish;
    finish.column += column;
    block.finish = finish.epilogue && start + k == part->k ? &finish : NULL;
    block.y.add = part->y.add || start > 0;
    for (int64_t row = 0; row < part->m; row += STRIP, finish.row += STRIP) {
        block.m = RN_MIN(STRIP, part->m - row);
        block.y.data = part->y.data + row * part->y_stride + column;
        block.upcoming = upcoming_strip(part, row + STRIP, start, k);
        take_strip(part, rn_matrix_at(part->a, row, start), k, strip, &block);
        RN_PER_ISA(multiply_block)(&block);
    }
}

void RN_PER_ISA(multiply_part)(const RnProductPart *part, float *scratch) {
    const Blocking blocking = choose_blocking(part);
    float *panels = scratch + STRIP * (blocking.elements + RN_LINE);
    for (int64_t column = 0, n; column < part->n; column += n) {
        const int64_t left = part->n - column;
        n = RN_MIN(left, blocking.width);
        if (part->m <= STRIP && part->b.transposed)
            n = RN_MIN(n, RN_PANEL); /* used at once, while it is still in the level 1 cache */
        else if (n > RN_PANEL && !reads_b_in_place(part, n) && reads_b_in_place(part, RN_PANEL))
            n -= n % RN_PANEL; /* only the ragged end needs packing */
        for (int64_t start = 0; start < part->k; start += blocking.depth)
            multiply_by_block(part, start, RN_MIN(blocking.depth, part->k - start), column, n, scratch, panels);
    }
}
