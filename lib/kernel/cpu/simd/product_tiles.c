/* The innermost loops of matrix products. */
#include "kernel/cpu/product.h"
#include "kernel/cpu/vec_bfloat16.h"

enum {
    RUN = 4 * RN_LINE, /* floats that are prefetched at a time */
    MOST_RUNS = 96,    /* of one matrix during one span */
    MOST_MATRICES = 6,
    SPAN = 4 * RUN, /* columns whose tiles share their preparations and one call of the epilogue */
    SUMS_STRIDE = SPAN + RN_LINE,
};

/* y = a b + earlier */
typedef struct {
    const float *a, *b;
    int64_t a_stride, a_step, b_step, k;
    RnStretches stretches;
    const float *earlier; /* optional */
    float *y;
    int64_t earlier_stride, y_stride;
    int64_t last_columns; /* of the last vector */
    /* Prefetched one by one between the multiplications: a burst of them would stall those. */
    const float **runs;
    int64_t run_count, gap;
} Tile;
typedef void TileKernel(const Tile *tile);
typedef RnVec MultiplyAdd(RnVec a, RnVec b, RnVec c);

RN_INLINE void prefetch_run(const float *run) {
    RN_UNROLL
    for (int i = 0; i < RUN; i += RN_LINE)
        __builtin_prefetch(run + i, 0, 2);
}

RN_INLINE void add_step(int rows, int vectors, MultiplyAdd *multiply_add, const float *a, int64_t a_stride,
                        const float *b, RnVec sums[RN_TILE_ROWS][RN_TILE_VECTORS]) {
    RnVec b_row[RN_TILE_VECTORS];
    RN_UNROLL
    for (int v = 0; v < vectors; v++)
        b_row[v] = rn_vec_load(b + v * RN_LANES);
    RN_UNROLL
    for (int r = 0; r < rows; r++) {
        const RnVec factor = rn_vec_load_splat(a + r * a_stride);
        RN_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = multiply_add(factor, b_row[v], sums[r][v]);
    }
}

RN_INLINE void store_tile(int rows, int vectors, int64_t last_columns, const Tile *tile,
                          RnVec sums[RN_TILE_ROWS][RN_TILE_VECTORS]) {
    const float *earlier = tile->earlier;
    float *y = tile->y;
    const int64_t earlier_stride = tile->earlier_stride, y_stride = tile->y_stride;
    if (earlier) {
        RN_UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            const int r = i / vectors, v = i % vectors;
            sums[r][v] += rn_vec_load_part(earlier + r * earlier_stride + v * RN_LANES,
                                           v < vectors - 1 ? RN_LANES : last_columns);
        }
    }
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int r = i / vectors, v = i % vectors;
        rn_vec_store_part(y + r * y_stride + v * RN_LANES, sums[r][v], v < vectors - 1 ? RN_LANES : last_columns);
    }
}

RN_INLINE void multiply_tile(int rows, int vectors, MultiplyAdd *multiply_add, const Tile *tile) {
    RnVec sums[RN_TILE_ROWS][RN_TILE_VECTORS];
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = rn_vec_zero();

    const int64_t a_stride = tile->a_stride, a_step = tile->a_step, b_step = tile->b_step;
    const float *a = tile->a, *b = tile->b;
    for (int64_t done = 0, run = 0; done < tile->k; done += tile->stretches.length) {
        for (int64_t left = tile->stretches.length, steps; left > 0;) {
            steps = run + 1 < tile->run_count ? RN_MIN(left, tile->gap) : left;
            left -= steps;
            if (run < tile->run_count)
                prefetch_run(tile->runs[run++]);
            do {
                add_step(rows, vectors, multiply_add, a, a_stride, b, sums);
                a += a_step;
                b += b_step;
            } while (--steps > 0);
        }
        a += tile->stretches.a_skip;
        b += tile->stretches.b_skip;
    }
    if (tile->last_columns == RN_LANES)
        store_tile(rows, vectors, RN_LANES, tile, sums);
    else
        store_tile(rows, vectors, tile->last_columns % RN_LANES, tile, sums);
}

// clang-format off
#define FOR_EACH_HEIGHT(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if RN_REGISTERS == 32
#define FOR_EACH_SHAPE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2) FOR_EACH_HEIGHT(X, 3) FOR_EACH_HEIGHT(X, 4)
#else
#define FOR_EACH_SHAPE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2)
#endif

#define DEFINE_FLOAT(rows, vectors) \
    static void float_##rows##_by_##vectors(const Tile *tile) { \
        multiply_tile(rows, vectors, rn_vec_fma, tile); \
    }
#define LIST_FLOAT(rows, vectors) float_##rows##_by_##vectors,
FOR_EACH_SHAPE(DEFINE_FLOAT)

#ifdef RN_BFLOAT16
#define DEFINE_PAIRS(rows, vectors) \
    RN_BFLOAT16 static void pairs_##rows##_by_##vectors(const Tile *tile) { \
        multiply_tile(rows, vectors, rn_pairs_dot, tile); \
    }
#define LIST_PAIRS(rows, vectors) pairs_##rows##_by_##vectors,
FOR_EACH_SHAPE(DEFINE_PAIRS)
#endif

static TileKernel *const kernels[2][RN_TILE_VECTORS * RN_TILE_ROWS] = {
    {FOR_EACH_SHAPE(LIST_FLOAT)},
#ifdef RN_BFLOAT16
    {FOR_EACH_SHAPE(LIST_PAIRS)},
#endif
};
// clang-format on

typedef struct {
    const float *data;
    uint32_t stride, runs_per_row;
    float rows_per_run;
    int64_t listed, total, runs_per_span;
} Prefetcher;

typedef struct {
    Prefetcher matrices[MOST_MATRICES];
    int count;
} Prefetchers;

static void expect(Prefetchers *ahead, const RnBlockProduct *block, RnUpcoming upcoming) {
    if (upcoming.rows <= 0 || upcoming.columns <= 0)
        return;
    const int64_t spans = rn_divide_up(block->m, RN_TILE_ROWS) * rn_divide_up(block->n, SPAN);
    const int64_t runs_per_row = rn_divide_up(upcoming.columns, RUN), total = upcoming.rows * runs_per_row;
    ahead->matrices[ahead->count++] = (Prefetcher){.data = upcoming.data,
                                                   .stride = (uint32_t)upcoming.stride,
                                                   .runs_per_row = (uint32_t)runs_per_row,
                                                   .rows_per_run = 1 / (float)runs_per_row,
                                                   .total = total,
                                                   .runs_per_span = RN_MIN(rn_divide_up(total, spans), MOST_RUNS)};
}

/* A matrix of the result's shape is fetched one row of tiles ahead, which is into the block below at the end. */
static void expect_result(Prefetchers *ahead, const RnBlockProduct *block, const float *matrix, int64_t start,
                          int64_t stride) {
    if (!matrix)
        return;
    const RnDtype dtype = block->finish ? block->finish_dtype : RN_F32;
    const float *next = rn_elements_from(matrix, dtype, start + RN_TILE_ROWS * stride);
    expect(ahead, block,
           stride == block->n ? rn_upcoming(next, dtype, 1, block->m * block->n, 0)
                              : rn_upcoming(next, dtype, block->m, block->n, stride));
}

static void start_prefetching(Prefetchers *ahead, const RnBlockProduct *block) {
    ahead->count = 0;
    const RnLastStep *finish = block->finish;
    if (block->streams && finish) {
        const RnEpilogue *e = finish->epilogue;
        const float *const matrices[] = {finish->y.data, e->factor, e->residual, e->slope};
        for (size_t i = 0; i < RN_COUNT(matrices); i++)
            expect_result(ahead, block, matrices[i], finish->row * finish->stride + finish->column, finish->stride);
    } else if (block->streams) {
        expect_result(ahead, block, block->y.data, 0, block->y_stride);
    }
    expect(ahead, block, block->upcoming[0]);
    expect(ahead, block, block->upcoming[1]);
}

/* RN_LANES of them. One by one, this would take a fortieth of a product's time. A wrong address does no harm. */
RN_INLINE void locate_runs(const Prefetcher *p, int64_t first, const float **runs) {
    typedef uintptr_t Addresses __attribute__((vector_size(RN_LANES * sizeof(uintptr_t))));
    const RnBits number = rn_bits_iota() + (uint32_t)first;
    const RnBits row = (RnBits) __builtin_convertvector((rn_vec_from_bits(number) + 0.5f) * p->rows_per_run, RnSigned);
    const RnBits offset = row * p->stride + (number - row * p->runs_per_row) * RUN;
    const Addresses addresses = __builtin_convertvector(offset, Addresses) * sizeof(float) + (uintptr_t)p->data;
    memcpy(runs, &addresses, sizeof addresses);
}

/* Returns how many there are, and spoils up to RN_LANES more. */
static int64_t list_runs(Prefetchers *ahead, const float **runs) {
    int64_t count = 0;
    for (Prefetcher *p = ahead->matrices; p < ahead->matrices + ahead->count; p++) {
        const int64_t taken = RN_MIN(p->runs_per_span, p->total - p->listed);
        for (int64_t i = 0; i < taken; i += RN_LANES)
            locate_runs(p, p->listed + i, runs + count + i);
        p->listed += taken;
        count += taken;
    }
    return count;
}

/* The tiles of `columns` columns side by side, from the given one on. They share its runs, and leave its b after them.
 */
static void multiply_span(const RnBlockProduct *block, Tile *tile, int64_t rows, int64_t columns) {
    int64_t runs_left = tile->run_count;
    const int64_t runs_per_tile = (uint32_t)(runs_left * RN_PANEL + columns - 1) / (uint32_t)columns;
    tile->gap = RN_MAX(2, (uint32_t)tile->stretches.length / (uint32_t)(runs_per_tile + 1));
    for (int64_t left = columns; left > 0; left -= RN_PANEL) {
        const int64_t last_vector = (RN_MIN(left, RN_PANEL) - 1) / RN_LANES;
        tile->last_columns = RN_MIN(left, RN_PANEL) - last_vector * RN_LANES;
        tile->run_count = RN_MIN(runs_left, runs_per_tile);
        kernels[block->bfloat16][last_vector * RN_TILE_ROWS + rows - 1](tile);
        tile->runs += tile->run_count;
        runs_left -= tile->run_count;
        tile->b += block->b_panel_stride;
        tile->y += RN_PANEL;
        tile->earlier = tile->earlier ? tile->earlier + RN_PANEL : NULL;
    }
}

static void finish_span(const RnBlockProduct *block, const float *sums, int64_t row, int64_t rows, int64_t column,
                        int64_t columns) {
    RnLastStep finish = *block->finish;
    finish.row += row;
    finish.column += column;
    rn_finish_block_as(block->finish_dtype, &finish, sums, SUMS_STRIDE, rows, columns);
}

/* A tile's rows of a stay in the level 1 cache while the panels pass. */
void RN_PER_ISA(multiply_block)(const RnBlockProduct *block) {
    if (block->m == 0 || block->n == 0)
        return;
    _Alignas(64) float sums[RN_TILE_ROWS * SUMS_STRIDE];
    const float *runs[MOST_MATRICES * MOST_RUNS + RN_LANES];
    Prefetchers ahead;
    start_prefetching(&ahead, block);
    Tile tile = {.a_stride = block->a_is_tiled ? 1 : block->a_stride,
                 .b_step = block->b_step,
                 .k = block->k,
                 .stretches = block->stretches.length ? block->stretches : (RnStretches){.length = block->k},
                 .earlier_stride = block->y_stride,
                 .y_stride = block->finish ? SUMS_STRIDE : block->y_stride};
    for (int64_t row = 0, rows; row < block->m; row += rows) {
        rows = rn_tile_height(block->m - row);
        tile.a = block->a + row * (block->a_is_tiled ? block->k : block->a_stride);
        tile.a_step = block->a_is_tiled ? rows : block->a_step;
        tile.b = block->b;
        for (int64_t column = 0; column < block->n; column += SPAN) {
            const int64_t columns = RN_MIN(SPAN, block->n - column), at = row * block->y_stride + column;
            tile.earlier = block->y.add ? block->y.data + at : NULL;
            tile.y = block->finish ? sums : block->y.data + at;
            tile.runs = runs;
            tile.run_count = list_runs(&ahead, runs);
            multiply_span(block, &tile, rows, columns);
            if (block->finish)
                finish_span(block, sums, row, rows, column, columns);
        }
    }
}
