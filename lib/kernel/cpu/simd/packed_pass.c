/* Takes a chunk of prepared rows through packed weights, tile by tile. */
#include "kernel/cpu/packed_product.h"

#include "kernel/cpu/cpu.h"
#include "kernel/cpu/vec_bfloat16.h"

enum {
    FEW_ROWS = 12,  /* so few wait for memory, and go through the weights in its order */
    LEAD = 256,     /* words that those fetch ahead, in each bank */
    MANY_ROWS = 48, /* so many pay for a copy of bfloat16 weights in floats */
    LINE_BYTES = RN_PACKED_COLUMNS * sizeof(uint32_t),
};

static RnArithmetic choose_arithmetic(const RnDevice *device, RnDtype dtype) {
    (void)device;
#ifdef RN_DOT
    if (dtype == RN_I8 && ((const RnCpuDevice *)device)->has_dot_products)
        return RN_BYTE_DOTS;
#endif
#ifdef RN_BFLOAT16
    if (dtype == RN_BF16 && device->precision == RN_PRECISION_BFLOAT16 && ((const RnCpuDevice *)device)->has_bfloat16)
        return RN_ROUNDED_PAIRS;
#endif
    return dtype == RN_I8 ? RN_BYTE_PAIRS : dtype == RN_BF16 ? RN_WIDENED_PAIRS : RN_FLOATS;
}

RnPackedPass RN_PER_ISA(plan_pass)(const RnDevice *device, const RnPackedWeights *weights, int64_t rows,
                                   int64_t first_line, int64_t lines) {
    const RnArithmetic arithmetic = choose_arithmetic(device, weights->dtype);
    const bool widens_once = arithmetic == RN_WIDENED_PAIRS && rows >= MANY_ROWS;
    const int64_t most = RN_TILE_LINES / (arithmetic == RN_WIDENED_PAIRS ? 2 : 1);
    const bool has_few_rows = rows <= FEW_ROWS;
    const int64_t rounds = has_few_rows ? 1 : rn_divide_up(lines, most);
    return (RnPackedPass){.weights = weights,
                          .first_line = first_line,
                          .lines = lines,
                          .arithmetic = arithmetic,
                          .tile_arithmetic = widens_once ? RN_FLOATS : arithmetic,
                          .tile_panels = rn_tile_panels(arithmetic, rows),
                          .tile_lines = rn_round_up(rn_divide_up(lines, rounds), RN_BLOCK_LINES),
                          .strip_words = rn_strip_words(arithmetic, lines),
                          /* A single row has a tile of another width, so one that is left over counts as two. */
                          .fewest_rows = RN_MIN(rows, 2),
                          .has_few_rows = has_few_rows};
}

typedef struct {
    RnPackedTileKernel *full, *last;
} Kernels;

/* A few lines before each tile of the last round, so that the epilogue's stores find them in the cache. */
RN_INLINE const float *fetch_results(const float *y, int64_t stride, int64_t next_panel) {
    for (int r = 0; r < RN_STRIP_ROWS; r++, y += stride) {
        __builtin_prefetch(y, 0, 2);
        if (RN_LANES == RN_PACKED_COLUMNS)
            __builtin_prefetch(y + next_panel, 0, 2);
    }
    return y;
}

static void multiply_strips(const RnPackedPass *pass, const RnPackedRows *rows, Kernels kernels, int64_t line,
                            const float *y, RnPackedTile tile) {
    const float *factors = pass->weights->input_factors ? pass->weights->input_factors + line : NULL;
    const int panels = (int)pass->tile_panels;
    if (pass->tile_arithmetic != pass->arithmetic)
        RN_PER_ISA(widen_tile)(&tile, panels, rows->room);
    if (pass->joined_line)
        RN_PER_ISA(join_tile)(&tile, panels, pass->joined_line, factors, rows->room);
    for (int64_t left = rows->rows; left > 0; left -= RN_STRIP_ROWS) {
        if (y)
            y = fetch_results(y, rows->y_stride, tile.next_sums);
        (left > RN_STRIP_ROWS ? kernels.full : kernels.last)(&tile);
        tile.strip += pass->strip_words;
        tile.sums += RN_STRIP_ROWS * RN_SUMS_STRIDE;
        tile.ahead += tile.lines / RN_PACKED_BANKS * tile.ahead_step;
    }
}

/* A tile of two panels takes one from each half of the run, so that both go on through memory in its order. While the
 * strips use a tile's weights, they fetch those of the next between them. */
void RN_PER_ISA(add_up)(const RnPackedPass *pass, const RnPackedRows *rows, RnRange panels) {
    const RnPackedWeights *weights = pass->weights;
    const int64_t lines = pass->lines, panel_words = rn_packed_panel_words(weights);
    const int64_t count = panels.end - panels.begin, tiles = pass->tile_panels == 2 ? (count + 1) / 2 : count;
    const uint32_t *first =
        rn_packed_panel(weights, rows->group, panels.begin) + rn_packed_line_at(0, (size_t)pass->first_line);
    const int64_t last_rows = RN_MAX((rows->rows - 1) % RN_STRIP_ROWS + 1, pass->fewest_rows);
    const Kernels kernels = {RN_PER_ISA(find_packed_tile)(pass->tile_arithmetic, RN_STRIP_ROWS),
                             RN_PER_ISA(find_packed_tile)(pass->tile_arithmetic, last_rows)};
    RnPackedTile tile = {.next_bank = rn_packed_bank_words(weights),
                         .next_sums = tiles * RN_PACKED_COLUMNS,
                         .ahead_step = rn_divide_up(LINE_BYTES, rn_divide_up(rows->rows, RN_STRIP_ROWS))};
    tile.ahead_bank = tile.next_bank * (int64_t)sizeof *first;
    for (int64_t line = 0; line < lines; line += tile.lines) {
        tile.strip = rows->strips + rn_strip_words(pass->arithmetic, line);
        tile.lines = RN_MIN(pass->tile_lines, lines - line);
        tile.adds = rows->adds || line > 0;
        const int64_t end = line + tile.lines;
        const int64_t next_round = end == lines ? count * panel_words : rn_packed_line_at(0, (size_t)end);
        for (int64_t i = 0; i < tiles; i++) {
            const int64_t at = i * panel_words + rn_packed_line_at(0, (size_t)line);
            const int64_t next = i + 1 < tiles ? at + panel_words : next_round;
            tile.weights = first + at;
            tile.next_panel = i + tiles < count ? tiles * panel_words : 0; /* the same again, into spare sums */
            tile.sums = rows->sums + i * RN_PACKED_COLUMNS;
            tile.ahead = (const char *)(first + (pass->has_few_rows ? at + LEAD : next));
            tile.ahead_panel = tile.next_panel * (int64_t)sizeof *first;
            const bool ends_sums = rows->y && end == lines && !pass->has_few_rows;
            multiply_strips(pass, rows, kernels, line,
                            ends_sums ? rows->y + (panels.begin + i) * RN_PACKED_COLUMNS : NULL, tile);
        }
    }
}
