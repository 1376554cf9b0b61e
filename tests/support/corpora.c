#include "support/corpora.h"

#include "base/log.h"

#include <inttypes.h>
#include <unistd.h>

static RnTestEpoch last;

int rn_test_enter_folder(void **state) {
    (void)state;
    return chdir(rn_test_folder());
}

static void keep_line(void *log, RnLogLevel level, const char *line) {
    if (level != RN_LOG_DEBUG)
        rn_buffer_format(log, "%s\n", line);
}

static void forget_last(void) {
    while (last.records.count > 0)
        rn_record_free(&last.records.items[--last.records.count]);
    rn_schema_free(&last.schema);
    rn_buffer_clear(&last.faults);
    rn_buffer_clear(&last.log);
}

const RnTestEpoch *rn_test_epoch(const char *argument, const RnDatasetContext *context, int64_t epoch) {
    forget_last();
    rn_log_set_sink(keep_line, &last.log);
    RnError err = {0};
    RnDataset *dataset = rn_dataset_open_argument(argument, context ? context : &(RnDatasetContext){0}, &err);
    const bool ok = dataset && rn_dataset_begin_epoch(dataset, epoch, &err);
    if (ok)
        rn_schema_merge(&last.schema, rn_dataset_schema(dataset));
    else
        rn_buffer_format(&last.faults, "%s\n", err.message);
    RnRecord record = {0};
    for (RnNext next; ok && (next = rn_dataset_next(dataset, &record, &err)) != RN_NEXT_END;) {
        RnRecord copy = {0};
        if (next != RN_NEXT_ERROR && rn_record_copy(&copy, &record, &err))
            RN_PUSH(&last.records, copy);
        else
            rn_buffer_format(&last.faults, "%s\n", err.message);
    }
    rn_record_free(&record);
    rn_dataset_close(dataset);
    return &last;
}

const RnRecord *rn_test_records(const char *argument, size_t count) {
    assert_string_equal(rn_buffer_text(&rn_test_epoch(argument, NULL, 1)->faults), "");
    assert_int_equal(last.records.count, count);
    return last.records.items;
}

const char *rn_test_fault(const char *argument) {
    assert_true(rn_test_epoch(argument, NULL, 1)->faults.size > 0);
    return rn_arena_strdup(rn_test_arena(), last.faults.data);
}

const char *rn_test_listing(const char *argument) {
    static const char *const texts[] = {"source", "raw", "speaker"};
    RnBuffer out = {0};
    rn_test_epoch(argument, NULL, 1);
    for (size_t i = 0; i < last.records.count; i++) {
        const RnRecord *record = &last.records.items[i];
        rn_buffer_add_text(&out, record->tag);
        if (rn_record_array(record, "data"))
            rn_buffer_format(&out, "|%" PRId64, rn_record_array(record, "data")->shape[0]);
        for (size_t k = 0; k < RN_COUNT(texts); k++)
            if (rn_record_text(record, texts[k]))
                rn_buffer_format(&out, "|%s", rn_record_text(record, texts[k])->text);
        rn_buffer_add_char(&out, '\n');
    }
    const char *listing = rn_arena_format(rn_test_arena(), "%s%s", rn_buffer_text(&out), rn_buffer_text(&last.faults));
    rn_buffer_free(&out);
    return listing;
}

char *rn_test_wav(const char *name, const int16_t *samples, size_t count, uint32_t rate, uint32_t channels) {
    enum { RIFF = 0x46464952, WAVE = 0x45564157, FMT = 0x20746d66, DATA = 0x61746164, PCM = 1, BITS = 16 };
    const uint32_t size = (uint32_t)(count * sizeof *samples), frame = 2 * channels;
    const uint32_t header[RN_TEST_WAV_HEADER_SIZE / 4] = {
        RIFF, size + 36, WAVE, FMT, 16, PCM | channels << 16, rate, rate * frame, frame | BITS << 16, DATA, size};
    char *bytes = rn_arena_alloc(rn_test_arena(), sizeof header + size, 1);
    memcpy(bytes, header, sizeof header);
    memcpy(bytes + sizeof header, samples, size);
    rn_test_file_bytes(name, bytes, sizeof header + size);
    return bytes;
}

char *rn_test_ramp(const char *name, size_t count) {
    int16_t *samples = rn_arena_alloc(rn_test_arena(), count + 1, sizeof *samples);
    for (size_t i = 0; i < count; i++)
        samples[i] = (int16_t)i;
    return rn_test_wav(name, samples, count, 8000, 1);
}
