/* The parts of a product with packed weights, for the files in simd/.
 *
 * The inputs are first prepared in strips of RN_STRIP_ROWS rows. A strip has one word of each row for each line of the
 * weights. For int8, each block's lines have before them a word that undoes the weights' offset, and behind them the
 * block's scale. A tile multiplies a strip with one panel or two. */
#pragma once

#include "kernel/cpu/simd.h"
#include "kernel/cpu/vec_bytes.h"
#include "kernel/overlap.h"

enum {
    RN_STRIP_ROWS = RN_LANES > 4 ? RN_LANES * 3 / 4 : RN_REGISTERS / 8,
    RN_BLOCK_LINES = RN_PACKED_BLOCK / 4, /* of int8 */
    RN_CHUNK_ROWS = 96,
    RN_TILE_LINES =
        1024, /* of a panel at a time. They stay in the level 2 cache, and most sums need no second round. */
    RN_SUMS_COLUMNS = 256,
    RN_SUMS_STRIDE = RN_SUMS_COLUMNS + 16, /* so that a tile's rows fall into different sets of the cache */
};

/* What is multiplied, and with which instructions. */
typedef enum { RN_FLOATS, RN_WIDENED_PAIRS, RN_ROUNDED_PAIRS, RN_BYTE_PAIRS, RN_BYTE_DOTS } RnArithmetic;

/* A single row reads memory fastest in one panel. But with bfloat16, its sums would wait for themselves for longer. */
RN_INLINE int rn_tile_panels(RnArithmetic arithmetic, int64_t rows) {
    const bool takes_two = rows == 1 ? arithmetic == RN_WIDENED_PAIRS : RN_LANES == RN_PACKED_COLUMNS;
    return takes_two ? 2 : 1;
}

/* The words of a strip for so many lines of the weights. */
static inline int64_t rn_strip_words(RnArithmetic arithmetic, int64_t lines) {
    if (arithmetic == RN_BYTE_PAIRS || arithmetic == RN_BYTE_DOTS)
        return lines / RN_BLOCK_LINES * (RN_BLOCK_LINES + 2) * RN_STRIP_ROWS;
    return lines * (arithmetic == RN_WIDENED_PAIRS ? 2 : 1) * RN_STRIP_ROWS;
}

/* May spoil RN_LANES words behind the strip. */
void RN_PER_ISA(prepare_strip)(RnArithmetic arithmetic, const RnPackedWeights *weights,
                               const float *const rows[RN_STRIP_ROWS], uint32_t *strip);
/* The same for a product of one row, which is much less work. The strip's other rows are left as they are. */
void RN_PER_ISA(prepare_single_row)(RnArithmetic arithmetic, const RnPackedWeights *weights, const float *row,
                                    uint32_t *strip);

typedef struct {
    const uint32_t *strip, *weights;
    int64_t next_bank, next_panel; /* in words */
    int64_t lines;                 /* whole blocks */
    float *sums;                   /* with RN_SUMS_STRIDE. Rows past those that are asked for may be written too. */
    int64_t next_sums;             /* those of the second panel */
    bool adds;
    /* Weights to fetch meanwhile. In bytes: how far each bank goes on for each of its lines, and where the others are.
     */
    const char *ahead;
    int64_t ahead_step, ahead_bank, ahead_panel;
} RnPackedTile;
typedef void RnPackedTileKernel(const RnPackedTile *tile);
RnPackedTileKernel *RN_PER_ISA(find_packed_tile)(RnArithmetic arithmetic, int64_t rows);
/* Makes a tile of bfloat16 one of floats, whose weights lie in `room`. */
void RN_PER_ISA(widen_tile)(RnPackedTile *tile, int panels, uint32_t *room);
/* Likewise adds to a tile of floats the one that is `later` lines on. Both may have factors for their lines. */
void RN_PER_ISA(join_tile)(RnPackedTile *tile, int panels, int64_t later, const float *factors, uint32_t *room);

/* How rows are multiplied with a run of the weights' lines. */
typedef struct {
    const RnPackedWeights *weights;
    int64_t first_line, lines;
    int64_t joined_line;                      /* if not 0, the lines from this one on are added to those */
    RnArithmetic arithmetic, tile_arithmetic; /* they differ if bfloat16 is widened once for all strips */
    int64_t tile_panels, tile_lines, strip_words;
    int64_t fewest_rows; /* of a tile */
    bool has_few_rows;
} RnPackedPass;
/* `rows` are those of the whole product. */
RnPackedPass RN_PER_ISA(plan_pass)(const RnDevice *device, const RnPackedWeights *weights, int64_t rows,
                                   int64_t first_line, int64_t lines);

/* At most RN_CHUNK_ROWS prepared rows. */
typedef struct {
    int64_t rows, group;
    uint32_t *strips;
    float *sums; /* with RN_SUMS_STRIDE, and whole strips */
    bool adds;
    uint32_t *room; /* for a tile's weights in floats */
    const float *y; /* optional: where the group's results for these rows will go */
    int64_t y_stride;
} RnPackedRows;
/* For panels of at most RN_SUMS_COLUMNS. */
void RN_PER_ISA(add_up)(const RnPackedPass *pass, const RnPackedRows *rows, RnRange panels);

/* A product goes through one pass, or for pairs of rows (overlap.h) through these. */
enum { RN_SHARED_PASS, RN_FIRST_PASS, RN_SECOND_PASS, RN_PAIR_PASSES };
/* Prepares one strip of each. `room` has floats for three windows for each row of a strip. */
void RN_PER_ISA(prepare_pairs)(const RnPackedProduct *call, const RnOverlap *overlap, const RnRowPair *pairs,
                               int64_t count, int64_t group, uint32_t *const strips[RN_PAIR_PASSES], float *room);
