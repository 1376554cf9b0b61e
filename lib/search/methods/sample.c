/* Drawing from a decoder. A language model continues the labels that its record has. */
#include <string.h>

#include "base/map.h"
#include "search/methods/methods.h"

enum {
    MOST_PROMPT_ROWS = 64, /* in a step, beyond one row for each sample */
    GREEDY_CANDIDATES = 2, /* of which nearly always one may be drawn */
};

typedef struct {
    int32_t sequence;
    int32_t hypothesis, last_label; /* what its next step extends, and by what */
    RnHypothesis prompt;
    uint64_t key; /* of the seed, the tag and the sample's number, so that batching does not matter */
    RnLabels labels;
    double score;
} Sample;

typedef struct {
    int32_t label;
    float score;
    double weight;
} Choice;

typedef struct {
    RnSearch *search;
    Sample *samples;
    size_t total, live_count;
    int32_t *live;
    int32_t *owners, *parents, *labels, *picks; /* by row of the step */
    int32_t next_hypothesis;
    Choice *choices;
} Sampler;

static int compare_choices(const void *left, const void *right) {
    const Choice *a = left, *b = right;
    return a->score != b->score ? (a->score > b->score ? -1 : 1) : a->label - b->label;
}

static bool ends_sample(const RnSearch *search, int32_t label) {
    const RnInts stops = search->options.stop_labels;
    for (size_t i = 0; i < stops.count; i++)
        if (stops.items[i] == label)
            return true;
    return label == search->labels.end;
}

static bool may_draw(const RnSearch *search, int32_t label, bool is_first) {
    const bool is_allowed = !is_first || rn_search_may_begin_with(search, label);
    return is_allowed && (rn_search_emits(search, label) || ends_sample(search, label));
}

static int32_t draw(const Sampler *sampler, const float *scores, bool is_first, double uniform) {
    const RnSearch *search = sampler->search;
    const RnSearchOptions *options = &search->options;
    Choice *choices = sampler->choices, likeliest = {search->labels.end, NAN, 0};
    size_t count = 0;
    for (int32_t label = 0; label < search->head.classes; label++) {
        if (!may_draw(search, label, is_first))
            continue;
        choices[count++] = (Choice){label, scores[label], 0};
        if (!(scores[label] <= likeliest.score))
            likeliest = choices[count - 1];
    }
    if (options->temperature == 0 || count == 0)
        return likeliest.label;
    if (options->top_k > 0 || options->top_p < 1)
        qsort(choices, count, sizeof *choices, compare_choices);
    if (options->top_k > 0)
        count = RN_MIN(count, (size_t)options->top_k);
    double sum = 0; /* the weights are running sums */
    for (size_t i = 0; i < count; i++)
        choices[i].weight = sum += exp((choices[i].score - likeliest.score) / options->temperature);
    while (count > 1 && choices[count - 2].weight >= options->top_p * sum)
        count--;
    size_t drawn = 0;
    while (drawn + 1 < count && choices[drawn].weight <= uniform * choices[count - 1].weight)
        drawn++;
    return choices[drawn].label;
}

/* The label that a sample must take at this place, or -1 if it is free. */
static int32_t forced_label(const RnSearch *search, const Sample *sample, int64_t at) {
    if (at < sample->prompt.length)
        return sample->prompt.labels[at];
    const bool is_full = at >= rn_search_label_room(search);
    const bool is_long = at - sample->prompt.length >= rn_search_length_limit(search, sample->sequence);
    return is_full || is_long ? search->labels.end : -1;
}

/* Its label is -1 if the scores are too few to tell. */
static Choice choose(const Sampler *sampler, const Sample *sample, const RnScores *scores, int32_t row) {
    const int64_t at = (int64_t)sample->labels.count;
    const int32_t forced = forced_label(sampler->search, sample, at);
    if (forced >= 0)
        return (Choice){forced, scores->picked[row], 0};
    if (scores->all) {
        const float *all = scores->all + row * scores->classes;
        const int32_t label = draw(sampler, all, at == 0, rn_random_uniform(sample->key, (uint32_t)at));
        return (Choice){label, all[label], 0};
    }
    for (int64_t i = row * scores->best; i < (row + 1) * scores->best; i++)
        if (may_draw(sampler->search, scores->best_labels[i], at == 0))
            return (Choice){scores->best_labels[i], scores->best_scores[i], 0};
    return (Choice){-1, 0, 0};
}

/* A row for each live sample, and where the decoder allows it, more for those labels of its prompt that follow. */
static int32_t list_rows(Sampler *sampler) {
    int32_t rows = 0, spare = rn_stepper_takes_runs(sampler->search->stepper) ? MOST_PROMPT_ROWS : 0;
    for (size_t i = 0; i < sampler->live_count; i++) {
        const Sample *sample = &sampler->samples[sampler->live[i]];
        const int64_t at = (int64_t)sample->labels.count;
        const int32_t more = (int32_t)RN_MIN(RN_MAX(sample->prompt.length - at, 0), spare);
        for (int32_t j = 0; j <= more; j++, rows++) {
            sampler->owners[rows] = sampler->live[i];
            sampler->parents[rows] = j ? sampler->next_hypothesis + rows - 1 : sample->hypothesis;
            sampler->labels[rows] = j ? sample->prompt.labels[at + j - 1] : sample->last_label;
            sampler->picks[rows] = RN_MAX(forced_label(sampler->search, sample, at + j), 0);
        }
        spare -= more;
    }
    return rows;
}

static bool take_step(Sampler *sampler, RnError *err) {
    RnSearch *search = sampler->search;
    const int32_t rows = list_rows(sampler);
    int32_t first;
    RnScores scores;
    const RnTensor *logits = rn_stepper_step(search->stepper, sampler->parents, sampler->labels, rows, &first, err);
    RnScoreRequest request = {GREEDY_CANDIDATES, .all = search->options.temperature > 0, .picks = sampler->picks};
    if (!logits || !rn_scorer_read(&search->label_scorer, logits, request, &scores, err))
        return false;
    sampler->next_hypothesis = first + rows;
    sampler->live_count = 0;
    for (int32_t row = 0; row < rows; row++) {
        Sample *sample = &sampler->samples[sampler->owners[row]];
        request.all = request.all || choose(sampler, sample, &scores, row).label < 0;
        if (request.all && !scores.all && !rn_scorer_read(&search->label_scorer, logits, request, &scores, err))
            return false;
        const Choice choice = choose(sampler, sample, &scores, row);
        const int32_t label = choice.label;
        sample->score += choice.score;
        if (ends_sample(search, label) && (int64_t)sample->labels.count >= sample->prompt.length)
            continue;
        RN_PUSH(&sample->labels, label);
        sample->hypothesis = first + row;
        sample->last_label = label;
        if (row + 1 == rows || sampler->owners[row + 1] != sampler->owners[row])
            sampler->live[sampler->live_count++] = sampler->owners[row];
    }
    return true;
}

static Sampler start(RnSearch *search, size_t per_sequence) {
    RnArena *arena = &search->arena;
    const size_t total = search->count * per_sequence;
    Sampler sampler = {
        .search = search,
        .samples = rn_arena_alloc(arena, total, sizeof(Sample)),
        .total = total,
        .live_count = total,
        .live = rn_arena_alloc(arena, total, sizeof(int32_t)),
        .owners = rn_arena_alloc(arena, total + MOST_PROMPT_ROWS, sizeof(int32_t)),
        .parents = rn_arena_alloc(arena, total + MOST_PROMPT_ROWS, sizeof(int32_t)),
        .labels = rn_arena_alloc(arena, total + MOST_PROMPT_ROWS, sizeof(int32_t)),
        .picks = rn_arena_alloc(arena, total + MOST_PROMPT_ROWS, sizeof(int32_t)),
        .choices = rn_arena_alloc(arena, (size_t)search->head.classes, sizeof(Choice)),
    };
    for (size_t i = 0; i < total; i++) {
        const int32_t sequence = (int32_t)(i / per_sequence);
        const char *tag = search->records[sequence].tag;
        const uint64_t key = rn_random_fold((uint64_t)search->options.seed, rn_hash(tag, strlen(tag)));
        Sample *sample = &sampler.samples[i];
        *sample = (Sample){.sequence = sequence, .key = rn_random_fold(key, i % per_sequence)};
        if (search->results[sequence].hypotheses)
            sample->prompt = search->results[sequence].hypotheses[0];
        if (sample->prompt.length > 0 && sample->prompt.labels[sample->prompt.length - 1] == search->labels.end)
            sample->prompt.length--; /* a vocabulary's seq_postfix */
        sampler.live[i] = (int32_t)i;
    }
    return sampler;
}

bool rn_search_sample(RnSearch *search, RnError *err) {
    const size_t per_sequence = (size_t)RN_MAX(search->options.nbest, 1);
    Sampler sampler = start(search, per_sequence);
    int32_t first_state, first_label;
    rn_stepper_expect(search->stepper, (int64_t)per_sequence);
    bool ok = rn_stepper_begin(search->stepper, err) && rn_search_feed_prompt(search, &first_state, &first_label, err);
    for (size_t i = 0; ok && i < sampler.total; i++) {
        sampler.samples[i].hypothesis = first_state + sampler.samples[i].sequence;
        sampler.samples[i].last_label = first_label;
    }
    if (ok)
        sampler.next_hypothesis = first_state + (int32_t)search->count;
    while (ok && sampler.live_count > 0)
        ok = take_step(&sampler, err);
    RnHypothesis *drawn = rn_arena_alloc(&search->arena, sampler.total, sizeof *drawn);
    for (size_t i = 0; i < sampler.total; i++) {
        const RnLabels *labels = &sampler.samples[i].labels;
        drawn[i] =
            (RnHypothesis){.labels = rn_arena_copy(&search->arena, labels->items, labels->count * sizeof(int32_t)),
                           .length = (int64_t)labels->count,
                           .score = sampler.samples[i].score};
        free(labels->items);
    }
    for (size_t i = 0; i < search->count; i++)
        search->results[i] = (RnResult){.hypotheses = drawn + i * per_sequence, .count = (int64_t)per_sequence};
    return ok;
}
