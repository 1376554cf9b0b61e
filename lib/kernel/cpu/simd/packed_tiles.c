/* The innermost loops of products with packed weights. Every sum runs along the depth in order, whatever the tile. */
#include "kernel/cpu/packed_product.h"
#include "kernel/cpu/vec_bfloat16.h"

#define FOR_EACH_ROW RN_UNROLL for (int r = 0; r < rows; r++)
#define FOR_EACH_VECTOR RN_UNROLL for (int v = 0; v < vectors; v++)

enum { PANEL_VECTORS = RN_PACKED_COLUMNS / RN_LANES, MOST_VECTORS = 2 * PANEL_VECTORS };

typedef RnVec MultiplyAdd(RnVec inputs, RnVec weights, RnVec sums);
typedef RnBits AddBytes(RnBits sums, RnBits weights, RnBits inputs);
typedef RnBits Total(RnBits sums);

RN_INLINE RnBits load_weights(const RnPackedTile *tile, int bank, int v) {
    const uint32_t *line = tile->weights + bank * tile->next_bank;
    RnBits words;
    memcpy(&words, line + v / PANEL_VECTORS * tile->next_panel + v % PANEL_VECTORS * RN_LANES, sizeof words);
    return words;
}

RN_INLINE RnBits load_input(const RnPackedTile *tile, int r) {
    return rn_bits_splat(tile->strip[r]);
}

RN_INLINE float *sums_at(const RnPackedTile *tile, int r, int v) {
    return tile->sums + r * RN_SUMS_STRIDE + v / PANEL_VECTORS * tile->next_sums + v % PANEL_VECTORS * RN_LANES;
}

/* A single row fetches only a few lines ahead, so those may go straight to the level 1 cache. */
RN_INLINE void fetch(const char *line, int rows) {
    if (rows == 1)
        __builtin_prefetch(line, 0, 3);
    else
        __builtin_prefetch(line, 0, 2);
}

RN_INLINE void fetch_line(const RnPackedTile *tile, int bank, int rows, int vectors) {
    const char *ahead = tile->ahead + bank * tile->ahead_bank;
    fetch(ahead, rows);
    if (vectors > PANEL_VECTORS)
        fetch(ahead + tile->ahead_panel, rows);
}

RN_INLINE void next_line(RnPackedTile *tile, int bank) {
    if (bank < RN_PACKED_BANKS - 1)
        return;
    tile->ahead += tile->ahead_step;
    tile->weights += RN_PACKED_COLUMNS;
}

/* With `halves` 2, a word of weights is two bfloat16, which are widened in turn. */
RN_INLINE void multiply_floats(int rows, int vectors, int halves, MultiplyAdd *multiply_add, RnPackedTile tile) {
    const volatile RnBits upper_halves = rn_bits_splat(0xffff0000u); /* AVX2 has no register left for it */
    RnVec sums[RN_STRIP_ROWS][MOST_VECTORS], weights[MOST_VECTORS];
    FOR_EACH_ROW FOR_EACH_VECTOR sums[r][v] = tile.adds ? rn_vec_load(sums_at(&tile, r, v)) : rn_vec_zero();
    for (int64_t left = tile.lines; left > 0; left -= RN_PACKED_BANKS) {
        RN_UNROLL
        for (int step = 0; step < RN_PACKED_BANKS * halves; step++, tile.strip += RN_STRIP_ROWS) {
            const int bank = step / halves, half = step % halves;
            FOR_EACH_VECTOR {
                const RnBits words = load_weights(&tile, bank, v);
                weights[v] = (RnVec)(halves == 1 ? words : half == 0 ? words << 16 : words & upper_halves);
            }
            FOR_EACH_ROW {
                const RnVec input = (RnVec)load_input(&tile, r);
                FOR_EACH_VECTOR sums[r][v] = multiply_add(input, weights[v], sums[r][v]);
            }
            __asm__ volatile("" ::: "memory"); /* loading the words again leaves registers for the sums */
            if (half == halves - 1) {
                fetch_line(&tile, bank, rows, vectors);
                next_line(&tile, bank);
            }
        }
    }
    FOR_EACH_ROW FOR_EACH_VECTOR rn_vec_store(sums_at(&tile, r, v), sums[r][v]);
}

/* Leaves the strip at the block's scales. */
RN_INLINE void sum_block(int rows, int vectors, AddBytes *add, bool fetches, RnPackedTile *tile,
                         RnBits sums[RN_STRIP_ROWS][MOST_VECTORS]) {
    RnBits weights[MOST_VECTORS];
    FOR_EACH_ROW FOR_EACH_VECTOR sums[r][v] = load_input(tile, r);
    tile->strip += RN_STRIP_ROWS;
    RN_UNROLL
    for (int line = 0; line < RN_BLOCK_LINES; line++, tile->strip += RN_STRIP_ROWS) {
        const int bank = line % RN_PACKED_BANKS;
        FOR_EACH_VECTOR weights[v] = load_weights(tile, bank, v);
        FOR_EACH_ROW {
            const RnBits input = load_input(tile, r);
            FOR_EACH_VECTOR sums[r][v] = add(sums[r][v], weights[v], input);
            FOR_EACH_VECTOR RN_KEEP_IN_REGISTER(sums[r][v]);
        }
        if (fetches)
            fetch_line(tile, bank, rows, vectors);
        next_line(tile, bank);
    }
}

/* The registers hold the integer sums of one block, and the float sums stay in memory. */
RN_INLINE void multiply_bytes_into_memory(int rows, int vectors, AddBytes *add, Total *total, RnPackedTile tile) {
    if (!tile.adds)
        FOR_EACH_ROW FOR_EACH_VECTOR rn_vec_store(sums_at(&tile, r, v), rn_vec_zero());
    for (int64_t left = tile.lines; left > 0; left -= RN_BLOCK_LINES, tile.strip += RN_STRIP_ROWS) {
        RnBits block[RN_STRIP_ROWS][MOST_VECTORS];
        sum_block(rows, vectors, add, true, &tile, block);
        FOR_EACH_ROW {
            const RnVec scale = (RnVec)load_input(&tile, r);
            FOR_EACH_VECTOR {
                float *to = sums_at(&tile, r, v);
                rn_vec_store(to, rn_vec_fma(rn_vec_from_bits(total(block[r][v])), scale, rn_vec_load(to)));
            }
        }
    }
}

RN_INLINE void multiply_bytes_in_registers(int rows, int vectors, AddBytes *add, Total *total, bool fetches,
                                           RnPackedTile tile) {
    RnVec sums[RN_STRIP_ROWS][MOST_VECTORS];
    FOR_EACH_ROW FOR_EACH_VECTOR sums[r][v] = tile.adds ? rn_vec_load(sums_at(&tile, r, v)) : rn_vec_zero();
    for (int64_t left = tile.lines; left > 0; left -= RN_BLOCK_LINES, tile.strip += RN_STRIP_ROWS) {
        RnBits block[RN_STRIP_ROWS][MOST_VECTORS];
        sum_block(rows, vectors, add, fetches, &tile, block);
        FOR_EACH_ROW {
            const RnVec scale = (RnVec)load_input(&tile, r);
            FOR_EACH_VECTOR sums[r][v] = rn_vec_fma(rn_vec_from_bits(total(block[r][v])), scale, sums[r][v]);
        }
    }
    FOR_EACH_ROW FOR_EACH_VECTOR rn_vec_store(sums_at(&tile, r, v), sums[r][v]);
}

/* AVX-512 has registers for both kinds of sums of half a strip. That is 1.5 times as fast as adding to memory. */
RN_INLINE void multiply_bytes(int rows, int vectors, AddBytes *add, Total *total, RnPackedTile tile) {
    const bool has_registers = RN_LANES == RN_PACKED_COLUMNS;
    if (!has_registers) {
        multiply_bytes_into_memory(rows, vectors, add, total, tile);
        return;
    }
    const int upper = rows <= RN_STRIP_ROWS / 2 ? rows : rows / 2;
    multiply_bytes_in_registers(upper, vectors, add, total, true, tile);
    tile.strip += upper;
    tile.sums += (ptrdiff_t)upper * RN_SUMS_STRIDE;
    if (upper < rows)
        multiply_bytes_in_registers(rows - upper, vectors, add, total, false, tile);
}

RN_INLINE RnBits add_pairs(RnBits sums, RnBits weights, RnBits inputs) {
    return (RnBits)((RnHalves)sums + rn_bytes_pair_products(weights, inputs));
}

RN_INLINE RnBits total_of_pairs(RnBits sums) {
    return rn_halves_sum((RnHalves)sums);
}

/* A strip that is not full takes the lowest of these that holds it: with AVX-512, 1, 4, 6, 8 or 12 rows. */
enum { HEIGHTS = 5 };
#define SIXTHS(index) ((index) == HEIGHTS - 1 ? 6 : (index) + 1)
#define HEIGHT(index) ((index) == 0 ? 1 : RN_MAX(2, (RN_STRIP_ROWS * SIXTHS(index) + 5) / 6))

#define TILE(name, arithmetic, index, attributes, loop, ...)                                                           \
    attributes static void name##_##index(const RnPackedTile *tile) {                                                  \
        loop(HEIGHT(index), rn_tile_panels(arithmetic, HEIGHT(index)) * PANEL_VECTORS, __VA_ARGS__, *tile);            \
    }
#define TILES(name, arithmetic, ...)                                                                                   \
    TILE(name, arithmetic, 0, __VA_ARGS__)                                                                             \
    TILE(name, arithmetic, 1, __VA_ARGS__)                                                                             \
    TILE(name, arithmetic, 2, __VA_ARGS__) TILE(name, arithmetic, 3, __VA_ARGS__) TILE(name, arithmetic, 4, __VA_ARGS__)
#define LIST(name) name##_0, name##_1, name##_2, name##_3, name##_4

TILES(floats, RN_FLOATS, , multiply_floats, 1, rn_vec_fma)
TILES(widened_pairs, RN_WIDENED_PAIRS, , multiply_floats, 2, rn_vec_fma)
TILES(byte_pairs, RN_BYTE_PAIRS, , multiply_bytes, add_pairs, total_of_pairs)
#ifdef RN_BFLOAT16
TILES(rounded_pairs, RN_ROUNDED_PAIRS, RN_BFLOAT16, multiply_floats, 1, rn_pairs_dot)
#endif
#ifdef RN_DOT
RN_INLINE RnBits total_of_dots(RnBits sums) {
    return sums;
}

TILES(byte_dots, RN_BYTE_DOTS, RN_DOT, multiply_bytes, rn_bytes_dot, total_of_dots)
#endif

RnPackedTileKernel *RN_PER_ISA(find_packed_tile)(RnArithmetic arithmetic, int64_t rows) {
    static RnPackedTileKernel *const kernels[][HEIGHTS] = {
        [RN_FLOATS] = {LIST(floats)},
        [RN_WIDENED_PAIRS] = {LIST(widened_pairs)},
        [RN_BYTE_PAIRS] = {LIST(byte_pairs)},
#ifdef RN_BFLOAT16
        [RN_ROUNDED_PAIRS] = {LIST(rounded_pairs)},
#endif
#ifdef RN_DOT
        [RN_BYTE_DOTS] = {LIST(byte_dots)},
#endif
    };
    int index = 0;
    while (index < HEIGHTS - 1 && HEIGHT(index) < rows)
        index++;
    return kernels[arithmetic][index];
}

void RN_PER_ISA(widen_tile)(RnPackedTile *tile, int panels, uint32_t *room) {
    const int64_t bank = 2 * tile->lines / RN_PACKED_BANKS * RN_PACKED_COLUMNS, panel = RN_PACKED_BANKS * bank;
    for (int p = 0; p < panels; p++) {
        for (size_t line = 0; line < (size_t)tile->lines; line++) {
            const uint32_t *from = tile->weights + p * tile->next_panel + rn_packed_line_at(tile->next_bank, line);
            uint32_t *even = room + p * panel + rn_packed_line_at(bank, 2 * line);
#pragma omp simd
            for (int c = 0; c < RN_PACKED_COLUMNS; c++) {
                const uint32_t pair = from[c];
                even[c] = pair << 16;
                even[bank + c] = pair & 0xffff0000u;
            }
        }
    }
    tile->weights = room;
    tile->next_bank = bank;
    tile->next_panel = panel;
    tile->lines *= 2;
    tile->ahead_step = (tile->ahead_step + 1) / 2;
}

void RN_PER_ISA(join_tile)(RnPackedTile *tile, int panels, int64_t later, const float *factors, uint32_t *room) {
    const int64_t bank = tile->lines / RN_PACKED_BANKS * RN_PACKED_COLUMNS, panel = RN_PACKED_BANKS * bank;
    const int64_t gap = rn_packed_line_at(tile->next_bank, (size_t)later);
    for (int p = 0; p < panels; p++) {
        for (size_t line = 0; line < (size_t)tile->lines; line++) {
            const uint32_t *from = tile->weights + p * tile->next_panel + rn_packed_line_at(tile->next_bank, line);
            uint32_t *to = room + p * panel + rn_packed_line_at(bank, line);
            RN_FOR_VECTORS (v, PANEL_VECTORS) {
                const RnVec own = rn_vec_load((const float *)from + v * RN_LANES);
                const RnVec other = rn_vec_load((const float *)from + gap + v * RN_LANES);
                const RnVec sum = factors ? own * factors[line] + other * factors[(size_t)later + line] : own + other;
                rn_vec_store((float *)to + v * RN_LANES, sum);
            }
        }
    }
    tile->weights = room;
    tile->next_bank = bank;
    tile->next_panel = panel;
}
