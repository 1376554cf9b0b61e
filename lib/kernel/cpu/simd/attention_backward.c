/* Attention's backward pass, which computes the weights again from log_sums.
 *
 * The blocks of keys of all heads and sequences are laid end to end, and cut into runs of equal cost, one for each
 * thread. A block gives the whole of its dk and dv. Sums that cross runs are kept for each run, and added up in order
 * afterwards: the gradients of the table and the biases, and dq of a sequence that an earlier run began. */
#include "kernel/cpu/simd/attention_tile.h"

enum { FEWEST_KEYS = 64 };

/* dq of a sequence that is summed aside, such as the one in whose middle a run starts. */
typedef struct {
    int64_t sequence, head;
    int64_t queries; /* 0 if there is none */
} Spill;

typedef struct {
    RnPackedTable table;
    int64_t key_width;
    int64_t block_keys, head_cost;
    int runs;
    char *scratch;
    size_t scratch_size;
    Spill *spills;
    float *spilled; /* [runs, longest queries, key_width] */
    /* [run + head, places of the table and then the two biases, key_width]. Later runs never have earlier heads. */
    float *shared;
    int64_t shared_size, spilled_size;
} Job;

typedef struct {
    RnScoreTile tile;
    float *keys, *values_by_column, *dkeys, *dvalues; /* of the block */
    float *dy, *dscores, *dcontent, *dposition;       /* of the tile; the last two are dq's shares */
    float *shared;
    /* Where dq of the sequence goes. */
    RnTarget dq;
    int64_t dq_stride;
    /* dq in bfloat16 is summed here over the run's blocks of a sequence, and only then rounded. */
    float *held_dq; /* [longest queries, key_width] */
    Spill held;
} Run;

static Run carve_run(const Job *job, RnCarver *carver) {
    Run run = {.tile = RN_PER_ISA(carve_tile)(&job->table, carver)};
    const int64_t key_width = run.tile.key_width, value_width = run.tile.value_width;
    run.keys = rn_carve_floats(carver, RN_TILE_KEYS * key_width);
    run.values_by_column = rn_carve_floats(carver, value_width * RN_SCORE_STRIDE);
    run.dkeys = rn_carve_floats(carver, RN_TILE_KEYS * key_width);
    run.dvalues = rn_carve_floats(carver, RN_TILE_KEYS * value_width);
    run.dy = rn_carve_floats(carver, RN_TILE_QUERIES * value_width);
    run.dscores = rn_carve_floats(carver, RN_TILE_QUERIES * RN_SCORE_STRIDE);
    run.dcontent = rn_carve_floats(carver, RN_TILE_QUERIES * key_width);
    run.dposition = rn_carve_floats(carver, RN_TILE_QUERIES * key_width);
    const RnAttention *a = job->table.call;
    run.held_dq = rn_carve_floats(carver, a->dtype == RN_BF16 ? a->queries->longest * key_width : 0);
    return run;
}

RN_INLINE void put_rows_as(RnDtype dtype, RnSubmatrix from, RnTarget to, int64_t offset, int64_t stride) {
    for (int64_t r = 0; to.data && r < from.rows; r++)
        for (int64_t d = 0; d < from.columns; d += RN_LANES)
            rn_vec_set(to, dtype, offset + r * stride + d, rn_vec_load(from.data + r * from.stride + d),
                       from.columns - d);
}

static void put_rows(RnDtype dtype, RnSubmatrix from, RnTarget to, int64_t offset, int64_t stride) {
    RN_FOR_DTYPE(dtype, put_rows_as, from, to, offset, stride);
}

/* Packs dy, and gives for each row the weighted mean of its weights' gradients, which is dy y. */
RN_INLINE void take_dy(RnDtype dtype, const Run *run, float means[RN_TILE_QUERIES]) {
    const RnScoreTile *tile = &run->tile;
    const int64_t dim = tile->call->value_dim;
    for (int64_t r = 0; r < tile->queries; r++) {
        const int64_t first = rn_tile_output(tile, tile->first_query + r) * dim;
        const float *dy = tile->call->dy, *y = tile->call->y;
        float *to = run->dy + r * tile->value_width;
        RnVec sum = rn_vec_zero();
        for (int64_t d = 0; d < dim; d += RN_LANES) {
            const RnVec gradient = rn_vec_get(dy, dtype, first + d, dim - d);
            sum = rn_vec_fma(gradient, rn_vec_get(y, dtype, first + d, dim - d), sum);
            rn_vec_store(to + d, gradient);
        }
        means[r] = rn_vec_sum(sum);
    }
}

/* Turns the scores into weights after dropout, and the gradients of those into the gradients of the scores. With
 * relative positions they also go into the band, shifted back. */
RN_INLINE void softmax_backward(const Run *run, const float *means, bool relative) {
    const RnScoreTile *tile = &run->tile;
    const RnDropout dropout = tile->call->dropout;
    const int64_t keys = tile->keys, first_key = tile->first_key, columns = tile->call->keys->longest;
    for (int64_t r = 0; r < tile->queries; r++) {
        const int64_t output = rn_tile_output(tile, tile->first_query + r);
        const float log_sum = tile->call->log_sums[output], mean = means[r];
        float *scores = tile->scores + r * RN_SCORE_STRIDE, *dscores = run->dscores + r * RN_SCORE_STRIDE;
        float *band = tile->band + r * RN_BAND_STRIDE;
        for (int64_t j = 0; relative && j < RN_TILE_QUERIES + RN_LANES; j += RN_LANES) {
            rn_vec_store(band + j, rn_vec_zero());
            rn_vec_store(band + rn_whole_vectors(keys) + j, rn_vec_zero());
        }
        band += relative ? rn_tile_shift(tile, r) : 0;
        for (int64_t j = 0; j < keys; j += RN_LANES) {
            const RnVec weight = rn_vec_exp(rn_vec_load(scores + j) - log_sum);
            const RnVec kept = weight * rn_vec_dropout(&dropout, output, first_key + j, columns);
            const RnVec dscore = rn_vec_fma(kept, rn_vec_load(dscores + j), weight * -mean);
            rn_vec_store(scores + j, kept);
            rn_vec_store(dscores + j, dscore);
            if (relative)
                rn_vec_store(band + j, dscore);
        }
    }
}

/* Makes rows of the tile, which have served as a left operand, a right one. */
static const float *turn_right(const RnScoreTile *tile, float *rows, int64_t width) {
    RN_PER_ISA(pack_operand)(tile->table->rounds, (RnSubmatrix){rows, width, tile->queries, width}, false, rows, width);
    return rows;
}

static void band_backward(const Run *run) {
    const RnScoreTile *tile = &run->tile;
    const RnPackedTable *table = tile->table;
    const int64_t lowest = rn_tile_shift(tile, tile->queries - 1);
    const int64_t surplus = table->rounds ? lowest % 2 : 0; /* pairs start at an even place */
    const int64_t width = tile->key_width, distances = tile->keys + tile->queries - 1 + surplus;
    const int64_t first = lowest - surplus, place = tile->band_start + first;
    const float *rows =
        table->by_row + rn_operand_rows(table, tile->head % table->copies * table->places + place) * width;
    rn_tile_multiply(tile, (RnTileProduct){tile->queries, width, distances, tile->band + first, RN_BAND_STRIDE, 1, rows,
                                           width, run->dposition, width, false});
    if (!tile->call->dtable)
        return;
    const float *queries = turn_right(tile, tile->position_queries, width);
    rn_tile_multiply(tile, (RnTileProduct){distances, width, tile->queries, tile->band + first, 1, RN_BAND_STRIDE,
                                           queries, width, run->shared + place * width, width, true});
}

/* Adds up the two shares of dq, and sums each for its bias. */
static void store_dq(const Run *run) {
    const RnScoreTile *tile = &run->tile;
    const int64_t dim = tile->call->key_dim, width = tile->key_width, rows = tile->queries, stride = run->dq_stride;
    const int64_t first = tile->first_query * stride;
    const bool relative = tile->table->copies > 0;
    const float scale = tile->call->scale;
    const RnTarget dq = run->dq;
    float *biases = run->shared + tile->table->places * width;
    for (int64_t d = 0; d < dim; d += RN_LANES) {
        RnVec content_sum = rn_vec_zero(), position_sum = rn_vec_zero();
        for (int64_t r = 0; r < rows; r++) {
            const RnVec content = rn_vec_load(run->dcontent + r * width + d) * scale;
            const RnVec position = relative ? rn_vec_load(run->dposition + r * width + d) * scale : rn_vec_zero();
            content_sum += content;
            position_sum += position;
            if (dq.data)
                rn_vec_put(dq, first + r * stride + d, content + position, dim - d);
        }
        rn_vec_store(biases + d, rn_vec_load(biases + d) + content_sum);
        rn_vec_store(biases + width + d, rn_vec_load(biases + width + d) + position_sum);
    }
}

static void do_tile(const Run *run) {
    const RnScoreTile *tile = &run->tile;
    const int64_t queries = tile->queries, keys = tile->keys, key_width = tile->key_width;
    const int64_t value_width = tile->value_width;
    float means[RN_TILE_QUERIES];
    RN_FOR_DTYPE(tile->call->dtype, take_dy, run, means);
    rn_tile_multiply(tile,
                     (RnTileProduct){queries, rn_whole_vectors(keys), tile->call->value_dim, run->dy, value_width, 1,
                                     run->values_by_column, RN_SCORE_STRIDE, run->dscores, RN_SCORE_STRIDE, false});
    if (tile->table->copies) {
        softmax_backward(run, means, true);
        band_backward(run);
    } else {
        softmax_backward(run, means, false);
    }
    const float *dy = turn_right(tile, run->dy, value_width);
    const float *content = turn_right(tile, tile->content_queries, key_width);
    rn_tile_multiply(tile, (RnTileProduct){keys, value_width, queries, tile->scores, 1, RN_SCORE_STRIDE, dy,
                                           value_width, run->dvalues, value_width, true});
    rn_tile_multiply(tile, (RnTileProduct){keys, key_width, queries, run->dscores, 1, RN_SCORE_STRIDE, content,
                                           key_width, run->dkeys, key_width, true});
    rn_tile_multiply(tile, (RnTileProduct){queries, key_width, keys, run->dscores, RN_SCORE_STRIDE, 1, run->keys,
                                           key_width, run->dcontent, key_width, false});
    store_dq(run);
}

static void expect_tile(const RnScoreTile *tile, int64_t sequence, int64_t first) {
    const RnAttention *a = tile->call;
    const RnHeadRows rows = {sequence, tile->head, first, rn_layout_length(a->queries, sequence) - first};
    rn_tile_expect_queries(tile, rows, a->dq.data, a->y);
    rn_tile_expect_queries(tile, rows, a->q.data, a->dy);
}

/* `next` is the block after this one, if there is one. */
static void do_block(Run *run, int64_t first_key, int64_t keys, RnHeadRows next) {
    RnScoreTile *tile = &run->tile;
    const RnAttention *a = tile->call;
    const int64_t queries = rn_layout_length(a->queries, tile->sequence);
    if (keys == 0) {
        for (int64_t i = 0; run->dq.data && !run->dq.add && i < queries; i++)
            memset(run->dq.data + i * run->dq_stride, 0, a->key_dim * sizeof(float));
        return;
    }
    rn_tile_take_keys(tile, first_key, keys);
    const RnSubmatrix block_keys = rn_tile_block(tile, &a->k, a->key_dim);
    const RnSubmatrix block_values = rn_tile_block(tile, &a->v, a->value_dim);
    RN_PER_ISA(pack_block)(tile, block_keys, false, run->keys, tile->key_width);
    RN_PER_ISA(pack_block)(tile, block_values, true, run->values_by_column, RN_SCORE_STRIDE);
    memset(run->dkeys, 0, keys * tile->key_width * sizeof(float));
    memset(run->dvalues, 0, keys * tile->value_width * sizeof(float));
    rn_tile_expect_keys(tile, next, a->k.data, a->v.data);
    rn_tile_expect_keys(tile, (RnHeadRows){tile->sequence, tile->head, first_key, keys}, a->dk.data, a->dv.data);
    for (int64_t query = a->causal ? first_key : 0; query < queries; query += RN_TILE_QUERIES) {
        if (query + RN_TILE_QUERIES < queries)
            expect_tile(tile, tile->sequence, query + RN_TILE_QUERIES);
        else if (next.count > 0)
            expect_tile(tile, next.sequence, a->causal ? next.first : 0);
        RN_PER_ISA(score_tile)(tile, query, RN_MIN(RN_TILE_QUERIES, queries - query));
        do_tile(run);
    }
    const int64_t row = a->keys->offsets[tile->sequence] + first_key;
    put_rows(a->dtype, (RnSubmatrix){run->dkeys, tile->key_width, keys, a->key_dim}, a->dk,
             rn_heads_offset(&a->k, row, tile->head), a->k.row_stride);
    put_rows(a->dtype, (RnSubmatrix){run->dvalues, tile->value_width, keys, a->value_dim}, a->dv,
             rn_heads_offset(&a->v, row, tile->head), a->v.row_stride);
}

/* Walks over the blocks of a head. A sequence without keys has one that is empty. Starts zeroed. */
typedef struct {
    int64_t sequence, first_key, keys, cost;
} Block;

static bool next_block(const Job *job, Block *block) {
    const RnAttention *a = job->table.call;
    block->first_key += block->keys;
    if (block->cost && block->first_key == rn_layout_length(a->keys, block->sequence))
        *block = (Block){.sequence = block->sequence + 1};
    if (block->sequence == a->keys->count)
        return false;
    const int64_t keys = rn_layout_length(a->keys, block->sequence);
    block->keys = RN_MIN(keys - block->first_key, rn_even_part(keys, job->block_keys, FEWEST_KEYS));
    const int64_t unseen = a->causal ? block->first_key + block->keys / 2 : 0;
    block->cost = (rn_layout_length(a->queries, block->sequence) - unseen + 8) * (block->keys + RN_TILE_QUERIES);
    return true;
}

/* Where a run starts and ends among the summed costs. */
static RnRange costs_of_run(const Job *job, int index) {
    return rn_range_of(job->head_cost * job->table.call->heads, index, job->runs);
}

static RnRange heads_of_run(const Job *job, int index) {
    const RnRange costs = costs_of_run(job, index);
    return (RnRange){costs.begin / job->head_cost, rn_divide_up(costs.end, job->head_cost), index};
}

static void release_dq(Run *run) {
    const RnAttention *a = run->tile.call;
    const RnSubmatrix rows = {run->held_dq, run->tile.key_width, run->held.queries, a->key_dim};
    const int64_t offset = rn_heads_offset(&a->q, a->queries->offsets[run->held.sequence], run->held.head);
    put_rows(a->dtype, rows, a->dq, offset, a->q.row_stride);
}

static void aim_dq(const Job *job, int index, Run *run, const Block *block, bool starts_run) {
    const RnAttention *a = job->table.call;
    if (block->first_key == 0 && a->dtype == RN_BF16) {
        release_dq(run);
        run->held = (Spill){block->sequence, run->tile.head, rn_layout_length(a->queries, block->sequence)};
        run->dq = (RnTarget){run->held_dq, false};
        run->dq_stride = job->key_width;
    } else if (block->first_key == 0) {
        const int64_t offset = rn_heads_offset(&a->q, a->queries->offsets[block->sequence], run->tile.head);
        run->dq = (RnTarget){a->dq.data ? a->dq.data + offset : NULL, a->dq.add};
        run->dq_stride = a->q.row_stride;
    } else if (starts_run) {
        job->spills[index] = (Spill){block->sequence, run->tile.head, rn_layout_length(a->queries, block->sequence)};
        run->dq = (RnTarget){job->spilled + index * job->spilled_size, true};
        run->dq_stride = job->key_width;
        memset(run->dq.data, 0, job->spills[index].queries * job->key_width * sizeof(float));
    } else {
        run->dq.add = true;
    }
}

static void do_run(const void *context, RnRange span) {
    const Job *job = context;
    const int index = (int)span.begin;
    const RnRange costs = costs_of_run(job, index), heads = heads_of_run(job, index);
    Run run = carve_run(job, &(RnCarver){job->scratch + index * job->scratch_size, 0});
    bool is_first = true;
    job->spills[index] = (Spill){0};
    for (int64_t head = heads.begin; head < heads.end; head++) {
        run.tile.head = head;
        run.shared = job->shared + (index + head) * job->shared_size;
        memset(run.shared, 0, job->shared_size * sizeof(float));
        Block block = {0};
        for (int64_t before = head * job->head_cost; next_block(job, &block); before += block.cost) {
            const int64_t middle = before + block.cost / 2;
            if (middle < costs.begin || middle >= costs.end)
                continue;
            run.tile.sequence = block.sequence;
            aim_dq(job, index, &run, &block, is_first);
            Block next = block;
            const int64_t next_keys = next_block(job, &next) ? next.keys : 0;
            do_block(&run, block.first_key, block.keys, (RnHeadRows){next.sequence, head, next.first_key, next_keys});
            is_first = false;
        }
    }
    release_dq(&run);
}

/* An item is a place of the table, or one of the two biases after them. */
static void add_shared(const void *context, RnRange span) {
    const Job *job = context;
    const RnPackedTable *table = &job->table;
    const RnAttention *a = table->call;
    float *const biases[] = {a->dcontent_bias, a->dposition_bias};
    for (int index = 0; index < job->runs; index++) {
        const RnRange heads = heads_of_run(job, index);
        for (int64_t head = heads.begin; head < heads.end; head++)
            for (int64_t place = span.begin; place < span.end; place++) {
                const float *sums = job->shared + (index + head) * job->shared_size + place * job->key_width;
                const RnSubmatrix row = {sums, 0, 1, a->key_dim};
                if (place < table->distances)
                    put_rows(RN_F32, row, (RnTarget){a->dtable, true},
                             rn_heads_offset(&a->relative.table, a->relative.centre - table->origin + place, head), 0);
                else if (place >= table->places)
                    put_rows(RN_F32, row, (RnTarget){biases[place - table->places], true}, head * a->key_dim, 0);
            }
    }
}

/* An item is a position. */
static void add_spills(const void *context, RnRange span) {
    const Job *job = context;
    const RnAttention *a = job->table.call;
    for (int index = 0; index < job->runs; index++) {
        const Spill *spill = &job->spills[index];
        const RnSubmatrix rows = {job->spilled + index * job->spilled_size + span.begin * job->key_width,
                                  job->key_width, RN_MIN(span.end, spill->queries) - span.begin, a->key_dim};
        const int64_t row = a->queries->offsets[spill->sequence] + span.begin;
        put_rows(a->dtype, rows, (RnTarget){a->dq.data, true}, rn_heads_offset(&a->q, row, spill->head),
                 a->q.row_stride);
    }
}

static void plan_runs(Job *job, const RnDevice *device, const RnAttention *a) {
    /* Large blocks waste less of the band, but each thread should get several. */
    const int64_t fair = rn_round_up(a->keys->rows * a->heads / (4 * device->threads) + 1, FEWEST_KEYS);
    job->block_keys = RN_MIN(RN_TILE_KEYS, fair);
    int64_t blocks = 0;
    for (Block block = {0}; next_block(job, &block); blocks++)
        job->head_cost += block.cost;
    job->runs =
        rn_parallel_pieces(device, blocks * a->heads, job->head_cost / blocks * (a->key_dim + a->value_dim) / 3);
}

static size_t carve_job(Job *job, const RnDevice *device, const RnAttention *a, void *workspace) {
    RnCarver carver = {workspace, 0}, measure = {0};
    job->table = RN_PER_ISA(carve_table)(device, a, true, &carver);
    carve_run(job, &measure);
    job->scratch_size = measure.used;
    job->scratch = rn_carve(&carver, job->runs, job->scratch_size);
    job->spills = rn_carve(&carver, job->runs, sizeof *job->spills);
    job->spilled_size = a->queries->longest * job->key_width;
    job->spilled = rn_carve_floats(&carver, job->runs * job->spilled_size);
    job->shared_size = (job->table.places + 2) * job->key_width;
    job->shared = rn_carve_floats(&carver, (job->runs + a->heads) * job->shared_size);
    return carver.used;
}

void RN_PER_ISA(attention_backward)(RnDevice *device, const RnAttention *a) {
    if (a->keys->count == 0 || a->heads == 0)
        return;
    Job job = {.table.call = a, .key_width = rn_whole_vectors(a->key_dim)};
    plan_runs(&job, device, a);
    void *workspace = rn_device_workspace(device, carve_job(&job, device, a, NULL));
    if (!workspace)
        return;
    carve_job(&job, device, a, workspace);
    RN_PER_ISA(pack_table)(device, &job.table);
    rn_parallel_each(device, job.runs, RN_WHOLE_PIECE, do_run, &job);
    rn_parallel_for(device, job.table.places + 2, (job.runs + a->heads) * a->key_dim, add_shared, &job);
    rn_parallel_for(device, a->queries->longest, job.runs * a->key_dim, add_spills, &job);
}
