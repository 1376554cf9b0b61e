/* The innermost loops of matrix products. */
#include "kernel/cpu/product.h"
#include "kernel/cpu/vec_bfloat16.h"

enum {
    RUN = 4 * RN_LINE, /* floats that are prefetched at a time */
    MOST_RUNS = 128,   /* for one tile */
};

typedef struct {
    const float *a, *b;
    float *y;
    int64_t y_stride;
    int64_t columns;
    bool add;
    /* Prefetched one by one between the multiplications: a burst of them would stall those. */
    const float **runs;
    int64_t run_count, gap;
} Tile;
typedef void TileKernel(const RnBlockProduct *block, Tile *tile);
typedef RnVec MultiplyAdd(RnVec a, RnVec b, RnVec c);

/* Returns how many steps will be left when the next run is due. */
RN_INLINE int64_t prefetch_run(Tile *tile, int64_t left) {
    const float *run = tile->runs[--tile->run_count];
    RN_UNROLL
    for (int i = 0; i < RUN; i += RN_LINE)
        __builtin_prefetch(run + i, 0, 2);
    return tile->run_count > 0 ? left - tile->gap : 0;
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

RN_INLINE void multiply_tile(int rows, int vectors, MultiplyAdd *multiply_add, const RnBlockProduct *block,
                             Tile *tile) {
    RnVec sums[RN_TILE_ROWS][RN_TILE_VECTORS];
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = rn_vec_zero();

    const int64_t a_stride = block->a_stride, a_step = block->a_step, b_step = block->b_step;
    const float *a = tile->a, *b = tile->b;
    int64_t next_prefetch = tile->run_count > 0 ? block->k : 0;
    for (int64_t left = block->k; left > 0; left--, a += a_step, b += b_step) {
        if (__builtin_expect(left == next_prefetch, 0))
            next_prefetch = prefetch_run(tile, left);
        add_step(rows, vectors, multiply_add, a, a_stride, b, sums);
    }

    const RnTarget y = {tile->y, tile->add};
    const int64_t y_stride = tile->y_stride, last = tile->columns - (vectors - 1) * RN_LANES;
    RN_UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int r = i / vectors, v = i % vectors;
        rn_vec_put(y, r * y_stride + v * RN_LANES, sums[r][v], v < vectors - 1 ? RN_LANES : last);
    }
}

// clang-format off
#define FOR_EACH_HEIGHT(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if RN_REGISTERS == 32
#define FOR_EACH_SHAPE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2) FOR_EACH_HEIGHT(X, 3) FOR_EACH_HEIGHT(X, 4)
#else
#define FOR_EACH_SHAPE(X) FOR_EACH_HEIGHT(X, 1) FOR_EACH_HEIGHT(X, 2)
#endif

#define DEFINE_FLOAT(rows, vectors) \
    static void float_##rows##_by_##vectors(const RnBlockProduct *block, Tile *tile) { \
        multiply_tile(rows, vectors, rn_vec_fma, block, tile); \
    }
#define LIST_FLOAT(rows, vectors) float_##rows##_by_##vectors,
FOR_EACH_SHAPE(DEFINE_FLOAT)

#ifdef RN_BFLOAT16
#define DEFINE_PAIRS(rows, vectors) \
    RN_BFLOAT16 static void pairs_##rows##_by_##vectors(const RnBlockProduct *block, Tile *tile) { \
        multiply_tile(rows, vectors, rn_pairs_dot, block, tile); \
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

static void run_tile(const RnBlockProduct *block, Tile *tile, int64_t rows) {
    tile->gap = 8 * tile->run_count <= block->k ? 8 : 4 * tile->run_count <= block->k ? 4 : 2;
    kernels[block->bfloat16][(tile->columns - 1) / RN_LANES * RN_TILE_ROWS + rows - 1](block, tile);
}

/* The tile's part of a matrix of the result's shape. Where tiles are narrower than a run, one does it for several. */
static void prefetch_rows(Tile *tile, const float *matrix, int64_t start, int64_t stride, int64_t column,
                          int64_t rows) {
    if (!matrix || column % RUN != 0)
        return;
    for (int64_t r = 0; r < rows; r++)
        tile->runs[tile->run_count + r] = matrix + start + r * stride;
    tile->run_count += rows;
}

static void run_tile_and_finish(const RnBlockProduct *block, Tile *tile, int64_t row, int64_t column, int64_t rows) {
    RnLastStep finish = *block->finish;
    finish.row += row;
    finish.column += column;
    const RnEpilogue *e = finish.epilogue;
    const float *const matrices[] = {finish.y.data, e->factor, e->residual, e->slope};
    for (size_t i = 0; block->streams && i < RN_COUNT(matrices); i++)
        prefetch_rows(tile, matrices[i], finish.row * finish.stride + finish.column, finish.stride, column, rows);

    _Alignas(64) float sums[RN_TILE_ROWS * RN_PANEL];
    const int64_t columns = tile->columns;
    for (int64_t r = 0; tile->add && r < rows; r++) {
        const float *earlier = block->y.data + (row + r) * block->y_stride + column;
        for (int64_t c = 0; c < columns; c += RN_LANES)
            rn_vec_store(sums + r * RN_PANEL + c, rn_vec_load_part(earlier + c, columns - c));
    }
    tile->y = sums;
    tile->y_stride = RN_PANEL;
    tile->columns = rn_round_up(columns, RN_LANES);
    run_tile(block, tile, rows);
    RN_PER_ISA(finish_block)(&finish, sums, RN_PANEL, rows, columns);
}

typedef struct {
    RnUpcoming left;
    int64_t column, runs_per_tile;
} Prefetcher;

static Prefetcher start_prefetching(const RnBlockProduct *block, RnUpcoming upcoming) {
    if (upcoming.rows == 0)
        return (Prefetcher){0};
    const int64_t tiles = rn_divide_up(block->m, RN_TILE_ROWS) * rn_divide_up(block->n, RN_PANEL);
    const int64_t runs = rn_divide_up(upcoming.rows * rn_divide_up(upcoming.columns, RUN), RN_MAX(tiles, 1));
    return (Prefetcher){upcoming, 0, RN_MIN(runs, (MOST_RUNS - 4 * RN_TILE_ROWS) / 2)};
}

static void prefetch_some(Tile *tile, Prefetcher *p) {
    for (int64_t i = 0; i < p->runs_per_tile && p->left.rows > 0; i++) {
        tile->runs[tile->run_count++] = p->left.data + p->column;
        p->column += RUN;
        if (p->column >= p->left.columns) {
            p->column = 0;
            p->left.data += p->left.stride;
            p->left.rows--;
        }
    }
}

/* A tile of very few rows would wait for its own sums, so the last two share what is left. */
static int64_t tile_height(int64_t left) {
    return left <= RN_TILE_ROWS ? left : left < 2 * RN_TILE_ROWS ? (left + 1) / 2 : RN_TILE_ROWS;
}

RN_INLINE void multiply_at(const RnBlockProduct *block, Prefetcher ahead[2], int64_t row, int64_t rows,
                           int64_t column) {
    const float *runs[MOST_RUNS];
    Tile tile = {block->a + row * block->a_stride,
                 block->b + column / RN_PANEL * block->b_panel_stride,
                 .y_stride = block->y_stride,
                 .columns = RN_MIN(RN_PANEL, block->n - column),
                 .add = block->y.add,
                 .runs = runs};
    if (block->streams && !block->finish)
        prefetch_rows(&tile, block->y.data, row * block->y_stride + column, block->y_stride, column, rows);
    prefetch_some(&tile, &ahead[0]);
    prefetch_some(&tile, &ahead[1]);
    if (block->finish) {
        run_tile_and_finish(block, &tile, row, column, rows);
    } else {
        tile.y = block->y.data + row * block->y_stride + column;
        run_tile(block, &tile, rows);
    }
}

/* Either a tile's rows of a stay in the level 1 cache while the panels pass, or a narrow panel does while the rows
 * pass. The second is better where a is transposed, since a tile then uses only a part of each of its lines. */
void RN_PER_ISA(multiply_block)(const RnBlockProduct *block) {
    Prefetcher ahead[] = {start_prefetching(block, block->upcoming[0]), start_prefetching(block, block->upcoming[1])};
    const int64_t sweep = (int)RN_PANEL <= (int)RN_LINE && block->a_step != 1 ? RN_PANEL : block->n;
    for (int64_t first = 0; first < block->n; first += sweep) {
        for (int64_t row = 0, rows; row < block->m; row += rows) {
            rows = tile_height(block->m - row);
            for (int64_t column = first; column < first + sweep; column += RN_PANEL)
                multiply_at(block, ahead, row, rows, column);
        }
    }
}
