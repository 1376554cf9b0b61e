/* A checkpoint in one safetensors file, with its checksum. */
#include "ckpt/checksum.h"
#include "ckpt/format.h"
#include "tensor/safetensors.h"

#include <inttypes.h>
#include <string.h>

enum { LENGTH_SIZE = 8 };

typedef struct {
    RnSafetensorsLayout layout;
    uint64_t data_start;
    bool *hashed; /* for each tensor, whether it is in the sum; NULL without a checksum */
    _Atomic uint64_t sum;
} Reader;

static bool recognise(const RnCkptFile *file) {
    const uint8_t *bytes = file->bytes.data;
    return file->bytes.size > LENGTH_SIZE && !memcmp(bytes + 4, "\0\0\0\0{", 5);
}

static bool check_size(const RnCkpt *ckpt, uint64_t size, RnError *err) {
    const Reader *reader = ckpt->state;
    uint64_t expected = reader->data_start + reader->layout.data_size;
    if (size == expected)
        return true;
    rn_fail(err, "file ends at byte %" PRIu64 ", expected %" PRIu64 "%s", size, expected,
            size > expected ? "; is it a stream of several records?" : "");
    for (size_t i = 0; i < ckpt->contents.arrays.count; i++) {
        const RnNamedArray *tensor = &ckpt->contents.arrays.items[i];
        if (reader->layout.offsets[i] + rn_array_bytes(&tensor->array) > size - reader->data_start)
            return rn_wrap(err, "tensor \"%s\"", tensor->name);
    }
    return false;
}

static bool open_file(RnCkpt *ckpt, const RnCkptFile *file, const RnCkptRequest *request, RnError *err) {
    (void)request;
    Reader *reader = ckpt->state;
    size_t header_size;
    if (!rn_safetensors_header_size(file->bytes.data, &header_size, err))
        return false;
    reader->data_start = LENGTH_SIZE + header_size;
    if (reader->data_start > file->bytes.size)
        return rn_fail(err, "file ends at byte %zu, expected a header up to %" PRIu64, file->bytes.size,
                       reader->data_start);
    const char *header = (const char *)file->bytes.data + LENGTH_SIZE;
    const RnValue *unknown;
    if (!rn_safetensors_parse_known(header, header_size, &ckpt->contents, &reader->layout, &unknown, err))
        return false;
    for (size_t i = 0; i < unknown->count; i++) {
        RnError why = {0};
        rn_fail(&why, "its dtype is %.40s, expected floats of 16 bits or more, integers or booleans",
                unknown->items[i]->string);
        if (!rn_ckpt_add_unreadable(ckpt, unknown->keys[i]->string, why.message, err))
            return false;
    }
    if (rn_record_text(&ckpt->contents, RN_CHECKSUM_KEY))
        reader->hashed = rn_arena_alloc(&ckpt->arena, ckpt->contents.arrays.count, sizeof *reader->hashed);
    return check_size(ckpt, file->bytes.size, err);
}

static uint64_t start_of(const RnCkpt *ckpt, size_t tensor) {
    const Reader *reader = ckpt->state;
    return reader->data_start + reader->layout.offsets[tensor];
}

static bool stream(RnCkpt *ckpt, size_t tensor, RnCkptSink sink, RnError *err) {
    Reader *reader = ckpt->state;
    const RnNamedArray *entry = &ckpt->contents.arrays.items[tensor];
    size_t size = rn_array_bytes(&entry->array);
    uint64_t start = start_of(ckpt, tensor);
    bool hashing = reader->hashed && !reader->hashed[tensor], ok = true;
    XXH64_state_t *hash = rn_checksum_start_tensor(entry);
    char *piece = rn_realloc(NULL, RN_MIN(size, (size_t)RN_CKPT_PIECE_SIZE), 1);
    for (size_t done = 0; ok && done < size; done += RN_CKPT_PIECE_SIZE) {
        size_t piece_size = RN_MIN(size - done, (size_t)RN_CKPT_PIECE_SIZE);
        ok = rn_descriptor_read_at(ckpt->descriptor, start + done, piece, piece_size, err) &&
             (!sink.take || sink.take(sink.context, piece, piece_size, err));
        if (ok && hashing)
            XXH64_update(hash, piece, piece_size);
    }
    free(piece);
    const uint64_t result = rn_checksum_finish(hash);
    if (ok && hashing) {
        reader->hashed[tensor] = true;
        reader->sum += result;
    }
    return ok;
}

static bool verify(RnCkpt *ckpt, RnError *err) {
    Reader *reader = ckpt->state;
    if (!reader->hashed)
        return true;
    for (size_t i = 0; i < ckpt->contents.arrays.count; i++)
        if (!reader->hashed[i] && !stream(ckpt, i, (RnCkptSink){0}, err))
            return false;
    RnChecksumText found = rn_checksum_text(reader->sum + rn_checksum_of_texts(&ckpt->contents));
    const char *expected = rn_record_text(&ckpt->contents, RN_CHECKSUM_KEY)->text;
    return !strcmp(found.text, expected) ||
           rn_fail(err, "damaged, or edited by another tool: the checksum is %s, expected %.40s", found.text, expected);
}

typedef struct {
    XXH64_state_t *hash;
    RnOutput *output; /* NULL to hash only */
} Writer;

static bool write_piece(void *context, const void *bytes, size_t size, RnError *err) {
    Writer *writer = context;
    for (size_t done = 0; done < size; done += RN_CKPT_PIECE_SIZE) {
        size_t piece_size = RN_MIN(size - done, (size_t)RN_CKPT_PIECE_SIZE);
        XXH64_update(writer->hash, (const char *)bytes + done, piece_size);
        if (writer->output && !rn_output_write(writer->output, (const char *)bytes + done, piece_size, err))
            return false;
    }
    return true;
}

typedef struct {
    const RnCkptSource *source;
    RnRecord header;
    size_t *tensors; /* the source's number for each of the header's */
    uint64_t checksum;
} Plan;

static bool write_data(Plan *plan, RnOutput *output, RnError *err) {
    plan->checksum = rn_checksum_of_texts(&plan->header);
    for (size_t i = 0; i < plan->header.arrays.count; i++) {
        Writer writer = {rn_checksum_start_tensor(&plan->header.arrays.items[i]), output};
        const bool ok =
            plan->source->stream(plan->source->context, plan->tensors[i], (RnCkptSink){write_piece, &writer}, err);
        plan->checksum += rn_checksum_finish(writer.hash);
        if (!ok)
            return false;
    }
    return true;
}

static bool write_header(Plan *plan, RnOutput *output, bool again, RnError *err) {
    RnChecksumText checksum = rn_checksum_text(plan->checksum);
    rn_record_set_text(&plan->header, RN_CHECKSUM_KEY, checksum.text, strlen(checksum.text));
    RnBuffer bytes = {0};
    rn_safetensors_header(&plan->header, &bytes);
    bool ok = bytes.size - LENGTH_SIZE <= RN_SAFETENSORS_MAX_HEADER ||
              rn_fail(err, "the header has %zu bytes, expected at most %d", bytes.size, RN_SAFETENSORS_MAX_HEADER);
    ok = ok && (again ? rn_output_patch(output, 0, bytes.data, bytes.size, err)
                      : rn_output_write(output, bytes.data, bytes.size, err));
    rn_buffer_free(&bytes);
    return ok;
}

bool rn_ckpt_write_safetensors(const RnCkptSource *source, size_t first, size_t count, RnOutput *output,
                               uint64_t *checksum, RnError *err) {
    const RnRecord *layout = source->layout;
    if (rn_record_array(layout, "__metadata__"))
        return rn_fail(err, "safetensors cannot hold a tensor named \"__metadata__\"; rename it");
    Plan plan = {.source = source, .header = {.tag = layout->tag}, .tensors = rn_alloc(count, sizeof(size_t))};
    for (size_t i = 0; i < layout->texts.count; i++)
        if (strcmp(layout->texts.items[i].name, RN_CHECKSUM_KEY) != 0)
            RN_PUSH(&plan.header.texts, layout->texts.items[i]);
    for (size_t width = sizeof(double); width; width /= 2) { /* widest first, which aligns them all */
        for (size_t i = first; i < first + count; i++) {
            if (rn_dtype_size(layout->arrays.items[i].array.dtype) == width) {
                plan.tensors[plan.header.arrays.count] = i;
                RN_PUSH(&plan.header.arrays, layout->arrays.items[i]);
            }
        }
    }
    /* The checksum comes before the data: a file gets it afterwards, and a pipe needs a pass beforehand. */
    bool patch = rn_output_can_patch(output);
    bool ok = (patch || (write_data(&plan, NULL, err) && rn_ckpt_source_verify(source, err))) &&
              write_header(&plan, output, false, err) && write_data(&plan, output, err) &&
              (!patch || write_header(&plan, output, true, err));
    *checksum = plan.checksum;
    rn_record_free(&plan.header);
    free(plan.tensors);
    return ok;
}

static bool save(const RnCkptSource *source, const char *path, RnError *err) {
    RnOutput *output = rn_output_open(path, err);
    uint64_t checksum;
    if (output && rn_ckpt_write_safetensors(source, 0, source->layout->arrays.count, output, &checksum, err) &&
        rn_ckpt_source_verify(source, err))
        return rn_output_commit(output, err);
    rn_output_abandon(output);
    return false;
}

typedef struct {
    const RnRecord *contents;
    RnFetch *fetch;
    void *context;
    char *piece;
} Fetcher;

enum { FETCH_SIZE = 1 << 20 };

static bool stream_fetched(void *context, size_t tensor, RnCkptSink sink, RnError *err) {
    const Fetcher *fetcher = context;
    const RnArray *array = &fetcher->contents->arrays.items[tensor].array;
    for (size_t done = 0, size = rn_array_bytes(array); done < size; done += FETCH_SIZE) {
        size_t piece_size = RN_MIN(size - done, (size_t)FETCH_SIZE);
        fetcher->fetch(fetcher->context, fetcher->piece, (const char *)array->data + done, piece_size);
        if (!sink.take(sink.context, fetcher->piece, piece_size, err))
            return false;
    }
    return true;
}

bool rn_ckpt_write(const RnRecord *contents, RnFetch *fetch, void *context, RnOutput *output, RnError *err) {
    Fetcher fetcher = {contents, fetch, context, fetch ? rn_realloc(NULL, FETCH_SIZE, 1) : NULL};
    RnCkptSource source =
        fetch ? (RnCkptSource){contents, stream_fetched, NULL, .context = &fetcher} : rn_record_source(contents);
    uint64_t checksum;
    bool ok = rn_ckpt_write_safetensors(&source, 0, contents->arrays.count, output, &checksum, err);
    free(fetcher.piece);
    return ok;
}

const RnCkptFormat rn_ckpt_format_safetensors = {
    .extensions = {".safetensors"},
    .recognise = recognise,
    .state_size = sizeof(Reader),
    .open = open_file,
    .stream = stream,
    .verify = verify,
    .save = save,
    .is_concurrent = true,
    .start_of = start_of,
};
