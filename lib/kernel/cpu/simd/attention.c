/* Attention's forward pass. A task is a run of queries of one head. It takes the keys block by block, and scales down
 * what it has summed so far whenever a larger score turns up. */
#include "kernel/cpu/simd/attention_tile.h"

enum { MOST_QUERIES = 16 * RN_TILE_QUERIES, FEWEST_QUERIES = 2 * RN_TILE_QUERIES, QUERIES_WORTH_PACKING = 3 };

typedef struct {
    RnPackedTable table;
    int64_t task_queries, tasks_of_head, tasks, bundle;
    char *scratch;
    size_t scratch_size; /* for each piece */
} Job;

typedef struct {
    RnScoreTile tile;
    float *packed_values;
    RnSubmatrix values;
    /* For each query of the task, of the keys so far. The sums are of exp(score - largest). */
    float *largest;
    RnVec *sums;
    float *outputs;
} Task;

static Task carve_task(const Job *job, RnCarver *carver) {
    Task task = {.tile = RN_PER_ISA(carve_tile)(&job->table, carver)};
    task.packed_values = rn_carve_floats(carver, RN_TILE_KEYS * task.tile.value_width);
    task.largest = rn_carve_floats(carver, job->task_queries);
    task.sums = rn_carve(carver, job->task_queries, sizeof *task.sums);
    task.outputs = rn_carve_floats(carver, job->task_queries * task.tile.value_width);
    return task;
}

/* In these, `place` is that of the tile's first query in the task. */
static void raise_largest(const Task *task, int64_t place) {
    const RnScoreTile *tile = &task->tile;
    for (int64_t r = 0, i = place; r < tile->queries; r++, i++) {
        if (tile->first_key == 0) {
            task->largest[i] = tile->largest[r];
            task->sums[i] = rn_vec_zero();
        } else if (tile->largest[r] > task->largest[i]) {
            const RnVec factor = rn_vec_exp(rn_vec_splat(task->largest[i] - tile->largest[r]));
            float *output = task->outputs + i * tile->value_width;
            for (int64_t d = 0; d < tile->value_width; d += RN_LANES)
                rn_vec_store(output + d, rn_vec_load(output + d) * factor);
            task->largest[i] = tile->largest[r];
            task->sums[i] *= factor;
        }
    }
}

/* Replaces `n` vectors of scores by their weights. `dropout` is optional, and has the index `first` for key 0. */
RN_INLINE void weigh(int n, int64_t key, int64_t lanes, float *scores, float largest, RnVec *sum,
                     const RnDropout *dropout, uint32_t first) {
    (void)lanes; /* the scores are whole vectors */
    RnVec weights[RN_BUNDLE];
    RN_FOR_VECTORS (v, n)
        weights[v] = (rn_vec_load(scores + key + v * RN_LANES) - largest) * (float)M_LOG2E;
    rn_vecs_exp2(n, weights, weights);
    RN_FOR_VECTORS (v, n)
        *sum += weights[v];
    if (dropout)
        RN_FOR_VECTORS (v, n)
            weights[v] *= rn_vec_keep_from(dropout, first + (uint32_t)key, v * RN_LANES, dropout->scale);
    RN_FOR_VECTORS (v, n)
        rn_vec_store(scores + key + v * RN_LANES, weights[v]);
}

RN_INLINE void exponentiate(const Task *task, int64_t place, bool drops) {
    const RnScoreTile *tile = &task->tile;
    const RnDropout dropout = tile->call->dropout;
    const int64_t keys = rn_whole_vectors(tile->keys), columns = tile->call->keys->longest;
    for (int64_t r = 0; r < tile->queries; r++) {
        const int64_t output = rn_tile_output(tile, tile->first_query + r);
        const uint32_t first = rn_dropout_index(&dropout, output, tile->first_key, columns);
        const float largest = task->largest[place + r];
        float *scores = tile->scores + r * RN_SCORE_STRIDE;
        RnVec sum = task->sums[place + r];
        RN_IN_BUNDLES(keys, weigh, scores, largest, &sum, drops ? &dropout : NULL, first);
        task->sums[place + r] = sum;
    }
}

static void take_values(Task *task, int64_t queries) {
    const RnScoreTile *tile = &task->tile;
    task->values = rn_tile_block(tile, &tile->call->v, tile->call->value_dim);
    if (queries <= RN_TILE_QUERIES && tile->value_width == tile->call->value_dim && !tile->table->rounds)
        return;
    RN_PER_ISA(pack_block)(tile, task->values, false, task->packed_values, tile->value_width);
    task->values.data = task->packed_values;
    task->values.stride = tile->value_width;
}

static void attend_to_block(Task *task, int64_t begin, int64_t end) {
    RnScoreTile *tile = &task->tile;
    take_values(task, end - begin);
    const int64_t first = tile->call->causal ? RN_MAX(begin, tile->first_key) : begin;
    for (int64_t query = first; query < end; query += RN_TILE_QUERIES) {
        const int64_t next = query + RN_TILE_QUERIES;
        rn_tile_expect_queries(tile, (RnHeadRows){tile->sequence, tile->head, query, end - query}, NULL, tile->call->y);
        rn_tile_expect_queries(tile, (RnHeadRows){tile->sequence, tile->head, next, end - next}, tile->call->q.data,
                               NULL);
        RN_PER_ISA(score_tile)(tile, query, RN_MIN(RN_TILE_QUERIES, end - query));
        raise_largest(task, query - begin);
        if (tile->call->dropout.threshold)
            exponentiate(task, query - begin, true);
        else
            exponentiate(task, query - begin, false);
        rn_tile_multiply(tile, (RnTileProduct){tile->queries, tile->value_width, tile->keys, tile->scores,
                                               RN_SCORE_STRIDE, 1, task->values.data, task->values.stride,
                                               task->outputs + (query - begin) * tile->value_width, tile->value_width,
                                               tile->first_key > 0});
    }
}

RN_INLINE void store_outputs(RnDtype dtype, const Task *task, int64_t begin, int64_t end, bool has_keys) {
    const RnAttention *a = task->tile.call;
    const RnTarget y = {a->y, false};
    const int64_t dim = a->value_dim;
    for (int64_t i = 0; i < end - begin; i++) {
        const int64_t output = rn_tile_output(&task->tile, begin + i);
        const float sum = has_keys ? rn_vec_sum(task->sums[i]) : 1, factor = 1 / sum;
        const float *from = task->outputs + i * task->tile.value_width;
        for (int64_t d = 0; d < dim; d += RN_LANES)
            rn_vec_set(y, dtype, output * dim + d, has_keys ? rn_vec_load(from + d) * factor : rn_vec_zero(), dim - d);
        if (a->log_sums)
            a->log_sums[output] = has_keys ? task->largest[i] + logf(sum) : 0;
    }
}

/* None if the sequence is too short to have this task. */
static RnHeadRows queries_of_task(const Job *job, int64_t index) {
    const RnAttention *a = job->table.call;
    const int64_t pair = index / job->tasks_of_head, sequence = pair / a->heads;
    const int64_t queries = rn_layout_length(a->queries, sequence);
    const int64_t size = rn_even_part(queries, job->task_queries, RN_TILE_QUERIES);
    /* The last queries first, since they see the most keys. */
    const int64_t first = (job->tasks_of_head - 1 - index % job->tasks_of_head) * size;
    return (RnHeadRows){sequence, pair % a->heads, first, RN_MAX(0, RN_MIN(size, queries - first))};
}

static int64_t keys_of_task(const RnAttention *a, RnHeadRows queries) {
    return a->causal ? queries.first + queries.count : rn_layout_length(a->keys, queries.sequence);
}

/* Empty past the last key. */
static RnHeadRows block_of_task(const RnAttention *a, RnHeadRows queries, int64_t first_key) {
    const int64_t keys = keys_of_task(a, queries), size = rn_even_part(keys, RN_TILE_KEYS, 4 * RN_LANES);
    return (RnHeadRows){queries.sequence, queries.head, first_key, RN_MIN(size, keys - first_key)};
}

static void do_task(Task *task, RnHeadRows queries, RnHeadRows next_queries) {
    RnScoreTile *tile = &task->tile;
    const RnAttention *a = tile->call;
    tile->sequence = queries.sequence;
    tile->head = queries.head;
    for (RnHeadRows block = block_of_task(a, queries, 0); block.count > 0;) {
        rn_tile_take_keys(tile, block.first, block.count);
        block = block_of_task(a, queries, block.first + block.count);
        if (block.count > 0) {
            rn_tile_expect_keys(tile, block, a->k.data, a->v.data);
        } else if (next_queries.count > 0) {
            rn_tile_expect_queries(tile, next_queries, a->q.data, NULL);
            rn_tile_expect_keys(tile, block_of_task(a, next_queries, 0), a->k.data, a->v.data);
        }
        attend_to_block(task, queries.first, queries.first + queries.count);
    }
    RN_FOR_DTYPE(a->dtype, store_outputs, task, queries.first, queries.first + queries.count,
                 keys_of_task(a, queries) > 0);
}

/* A thread takes several tasks at a time, so that it knows what to prefetch. */
static void do_bundle(const void *context, RnRange span) {
    const Job *job = context;
    const int64_t begin = span.begin * job->bundle, end = RN_MIN(begin + job->bundle, job->tasks);
    Task task = carve_task(job, &(RnCarver){job->scratch + span.piece * job->scratch_size, 0});
    for (int64_t index = begin; index < end; index++) {
        const RnHeadRows queries = queries_of_task(job, index);
        if (queries.count > 0)
            do_task(&task, queries, index + 1 < end ? queries_of_task(job, index + 1) : (RnHeadRows){0});
    }
}

static size_t carve_job(Job *job, const RnDevice *device, const RnAttention *a, void *workspace) {
    RnCarver carver = {workspace, 0}, measure = {0};
    job->table = RN_PER_ISA(carve_table)(device, a, false, &carver);
    carve_task(job, &measure);
    job->scratch_size = measure.used;
    job->scratch = rn_carve(&carver, device->threads, job->scratch_size);
    return carver.used;
}

void RN_PER_ISA(attention)(RnDevice *device, const RnAttention *a) {
    if (a->coarse && a->dtype != RN_BF16 && RN_PER_ISA(attend_coarsely)(device, a))
        return;
    if (a->queries->longest < QUERIES_WORTH_PACKING && !RN_PER_ISA(attends_rounded)(device, a)) {
        RN_PER_ISA(attention_by_rows)(device, a);
        return;
    }
    /* Long tasks pack keys less often, but each thread should get several. */
    const int64_t fair = rn_round_up(a->queries->rows * a->heads / (4 * device->threads), RN_TILE_QUERIES);
    Job job = {.task_queries = RN_MIN(MOST_QUERIES, RN_MAX(FEWEST_QUERIES, fair))};
    job.tasks_of_head = rn_divide_up(a->queries->longest, job.task_queries);
    job.tasks = a->queries->count * a->heads * job.tasks_of_head;
    job.bundle = 1 + job.tasks / (16 * device->threads);
    void *workspace = rn_device_workspace(device, carve_job(&job, device, a, NULL));
    if (!workspace)
        return;
    carve_job(&job, device, a, workspace);
    RN_PER_ISA(pack_table)(device, &job.table);
    const int64_t cost =
        (RN_MIN(a->queries->longest, job.task_queries) / 8 + 2) * a->keys->longest * (a->key_dim + a->value_dim);
    rn_parallel_each(device, rn_divide_up(job.tasks, job.bundle), job.bundle * cost, do_bundle, &job);
}
