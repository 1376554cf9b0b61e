#include "data/batch_rule.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"

const RnOptionSpec rn_batching_options[] = {
    RN_OPT_VALUE(RnBatching, batch_size,
                 .help = "limit of a batch's sequences times its longest length: a number, or a dict by data key"),
    RN_OPT_VALUE(RnBatching, packed_batch_size, .help = "limit of the sum of a batch's lengths; may be a dict too"),
    RN_OPT_INT(RnBatching, max_seqs, .help = "limit of the sequences in a batch; -1 for none"),
    RN_OPT_VALUE(RnBatching, min_seq_length, .help = "leave out shorter sequences: a number, or a dict by data key"),
    RN_OPT_VALUE(RnBatching, max_seq_length, .help = "leave out longer sequences: a number, or a dict by data key"),
    RN_OPT_VALUE(RnBatching, chunking,
                 .help = "cut sequences into chunks: a size, (size, step) or \"size:step\"; both may be dicts by key"),
    RN_OPT_VALUE(RnBatching, min_chunk_size, .help = "leave out shorter chunks: a number, or a dict by data key"),
    {0},
};

static const int64_t HUGE_LIMIT = INT64_MAX / 4;

static RnKeyRule *find_key(const RnBatchRule *rule, const char *name) {
    for (size_t i = 0; i < rule->keys.count; i++)
        if (strcmp(rule->keys.items[i].name, name) == 0)
            return &rule->keys.items[i];
    return NULL;
}

typedef struct {
    const char *name;
    size_t field;       /* in RnKeyRule */
    bool is_minimum;    /* a fraction rounds up */
    bool is_batch_size; /* must be positive, and may name a key that this dataset lacks */
} Setting;

static bool set_number(RnKeyRule *key, Setting setting, const RnValue *value, RnError *err) {
    if (value->kind == RN_VALUE_NONE)
        return true;
    const double number = rn_value_is_number(value) ? rn_value_number(value) : NAN;
    if (!(number >= (setting.is_batch_size ? 1 : 0)))
        return rn_fail_at(err, value, "%s is %s, expected a positive number or a dict of them", setting.name,
                          rn_value_brief(value).text);
    const double whole = setting.is_minimum ? ceil(number) : floor(number);
    const int64_t limit = whole < (double)HUGE_LIMIT ? (int64_t)whole : HUGE_LIMIT;
    memcpy((char *)key + setting.field, &limit, sizeof limit);
    return true;
}

/* A model's batch_size also serves datasets that lack its targets, so there only a near miss is taken for a mistake. */
static bool check_absent_key(const RnBatchRule *rule, Setting setting, const RnValue *name, RnError *err) {
    RnNearest nearest = {.wanted = name->kind == RN_VALUE_STRING ? name->string : "?"};
    for (size_t i = 0; i < rule->keys.count; i++)
        rn_nearest_offer(&nearest, rule->keys.items[i].name);
    if (setting.is_batch_size && (!nearest.best || nearest.distance > 1))
        return true;
    rn_fail_unknown(err, "data key", &nearest);
    rn_wrap(err, "%s", setting.name);
    return rn_wrap_at(err, name);
}

static bool set(RnBatchRule *rule, Setting setting, const RnValue *value, const RnSchema *counted, RnError *err) {
    if (!value)
        return true;
    if (value->kind != RN_VALUE_DICT) {
        for (size_t i = 0; i < rule->keys.count; i++)
            if ((!counted || rn_schema_find(counted, rule->keys.items[i].name)) &&
                !set_number(&rule->keys.items[i], setting, value, err))
                return false;
        return true;
    }
    for (size_t i = 0; i < value->count; i++) {
        RnKeyRule *key = value->keys[i]->kind == RN_VALUE_STRING ? find_key(rule, value->keys[i]->string) : NULL;
        if (key ? !set_number(key, setting, value->items[i], err)
                : !check_absent_key(rule, setting, value->keys[i], err))
            return false;
    }
    return true;
}

#define SETTING(text, member, ...) ((Setting){.name = (text), .field = offsetof(RnKeyRule, member), __VA_ARGS__})

static bool parse_chunking_text(const char *text, RnValue *size, RnValue *step) {
    char *end;
    size->integer = strtoll(text, &end, 10);
    if (end != text && *end == ':')
        step->integer = strtoll(end + 1, &end, 10);
    return end != text && *end == '\0';
}

static bool set_chunking(RnBatchRule *rule, const RnValue *chunking, const RnSchema *counted, RnError *err) {
    RnValue parsed_size = {.kind = RN_VALUE_INT}, parsed_step = {.kind = RN_VALUE_INT};
    const RnValue *size = chunking, *step = NULL;
    if (rn_value_is(chunking, RN_VALUE_LIST) && chunking->count == 2) {
        size = chunking->items[0];
        step = chunking->items[1];
    } else if (rn_value_is(chunking, RN_VALUE_STRING) &&
               parse_chunking_text(chunking->string, &parsed_size, &parsed_step)) {
        size = &parsed_size;
        step = &parsed_step;
    }
    if (!set(rule, SETTING("chunking", chunk_size), size, counted, err) ||
        !set(rule, SETTING("chunking", chunk_step), step, counted, err))
        return false;
    for (size_t i = 0; i < rule->keys.count; i++) {
        RnKeyRule *key = &rule->keys.items[i];
        key->chunk_step = key->chunk_step ? key->chunk_step : key->chunk_size;
        rule->has_chunks |= key->chunk_size > 0;
    }
    return true;
}

bool rn_batch_rule_init(RnBatchRule *rule, const RnBatching *batching, const RnSchema *schema, const RnSchema *counted,
                        RnError *err) {
    *rule = (RnBatchRule){.max_seqs = batching->max_seqs};
    for (size_t i = 0; i < schema->keys.count; i++)
        if (!schema->keys.items[i].is_text)
            RN_PUSH(&rule->keys, (RnKeyRule){.name = schema->keys.items[i].name});
    return set(rule, SETTING("batch_size", batch_size, .is_batch_size = true), batching->batch_size, counted, err) &&
           set(rule, SETTING("packed_batch_size", packed_batch_size, .is_batch_size = true),
               batching->packed_batch_size, counted, err) &&
           set(rule, SETTING("min_seq_length", min_length, .is_minimum = true), batching->min_seq_length, counted,
               err) &&
           set(rule, SETTING("max_seq_length", max_length), batching->max_seq_length, counted, err) &&
           set(rule, SETTING("min_chunk_size", min_chunk_size, .is_minimum = true), batching->min_chunk_size, counted,
               err) &&
           set_chunking(rule, batching->chunking, counted, err);
}

/* -1 for what has no length, and so is under no limit. */
static int64_t length_of(const RnKeyRule *key, const RnRecord *record) {
    const RnArray *array = rn_record_array(record, key->name);
    return array && array->ndim > 0 ? array->shape[0] : -1;
}

bool rn_batch_rule_accepts(const RnBatchRule *rule, const RnRecord *record) {
    for (size_t i = 0; i < rule->keys.count; i++) {
        const RnKeyRule *key = &rule->keys.items[i];
        const int64_t length = key->min_length || key->max_length ? length_of(key, record) : -1;
        if (length >= 0 && (length < key->min_length || (key->max_length && length > key->max_length)))
            return false;
    }
    return true;
}

bool rn_batch_rule_count_chunks(const RnBatchRule *rule, const RnRecord *record, int64_t *count, RnError *err) {
    const RnKeyRule *first = NULL;
    *count = 1;
    for (size_t i = 0; rule->has_chunks && i < rule->keys.count; i++) {
        const RnKeyRule *key = &rule->keys.items[i];
        const int64_t length = length_of(key, record), shortest = RN_MAX(key->min_chunk_size, 1);
        if (key->chunk_size == 0 || length < 0)
            continue;
        const int64_t chunks =
            RN_MIN(length, key->chunk_size) < shortest ? 0 : (length - shortest) / key->chunk_step + 1;
        if (first && chunks != *count)
            return rn_fail(err,
                           "sequence \"%s\": chunking gives %" PRId64 " chunks of \"%s\" and %" PRId64
                           " of \"%s\", expected equal numbers",
                           record->tag, *count, first->name, chunks, key->name);
        first = key;
        *count = chunks;
    }
    return true;
}

static int64_t chunk_length(const RnKeyRule *key, int64_t length, int64_t chunk) {
    return key->chunk_size > 0 && length > 0 ? RN_MIN(key->chunk_size, length - chunk * key->chunk_step) : length;
}

RnArray rn_batch_rule_chunk(const RnBatchRule *rule, const RnNamedArray *entry, int64_t chunk) {
    RnArray view = entry->array;
    const RnKeyRule *key = rule->has_chunks && view.ndim > 0 ? find_key(rule, entry->name) : NULL;
    if (key && key->chunk_size > 0) {
        view.data = (char *)view.data + (size_t)(chunk * key->chunk_step) * rn_array_row_bytes(&view);
        view.shape[0] = chunk_length(key, view.shape[0], chunk);
    }
    return view;
}

bool rn_batch_rule_admit(RnBatchRule *rule, const RnRecord *record, int64_t chunk, size_t count) {
    bool fits = rule->max_seqs <= 0 || (int64_t)count < rule->max_seqs;
    /* A refusal ends the batch, so the sums may be spoilt by it. */
    for (size_t i = 0; i < rule->keys.count; i++) {
        RnKeyRule *key = &rule->keys.items[i];
        const int64_t length = RN_MAX(chunk_length(key, length_of(key, record), chunk), 0);
        key->longest = count == 0 ? length : RN_MAX(key->longest, length);
        key->total = count == 0 ? length : key->total + length;
        fits &= key->batch_size == 0 || key->longest <= key->batch_size / (int64_t)(count + 1);
        fits &= key->packed_batch_size == 0 || key->total <= key->packed_batch_size;
    }
    return fits || count == 0;
}
