#include "ckpt/format.h"

#include "base/inputs.h"
#include "base/temporary.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the order in which a name without extension finds them. */
static const RnCkptFormat *const formats[] = {&rn_ckpt_format_safetensors, &rn_ckpt_format_sharded,
                                              &rn_ckpt_format_torch, &rn_ckpt_format_npz};

static bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static const char *with_known_extension(RnArena *arena, const char *stem) {
    for (size_t i = 0; i < RN_COUNT(formats); i++) {
        for (const char *const *extension = formats[i]->extensions; *extension; extension++) {
            const char *path = rn_arena_format(arena, "%s%s", stem, *extension);
            if (is_file(path))
                return path;
        }
    }
    return NULL;
}

const char *rn_ckpt_find_file(RnArena *arena, const char *name) {
    static const char *const stem_ends[] = {"", "/model", "/pytorch_model"}; /* a folder, as Hugging Face saves it */
    const char *path = is_file(name) ? rn_arena_strdup(arena, name) : NULL;
    for (size_t i = 0; !path && i < RN_COUNT(stem_ends); i++)
        path = with_known_extension(arena, rn_arena_format(arena, "%s%s", name, stem_ends[i]));
    return path;
}

static bool is_tensorflow(RnArena *arena, const char *name) {
    return rn_has_suffix(name, ".index") || rn_has_suffix(name, ".meta") || strstr(rn_path_name(name), ".data-0000") ||
           is_file(rn_arena_format(arena, "%s.index", name));
}

static bool fail_tensorflow(RnError *err) {
    return rn_fail(err, "this is a TensorFlow checkpoint; export it as npz with: r = tf.train.load_checkpoint(PREFIX); "
                        "numpy.savez(\"model.npz\", **{k: r.get_tensor(k) for k in r.get_variable_to_shape_map()})");
}

static bool starts_with(const RnMapping *bytes, const char *text) {
    return bytes->size >= strlen(text) && !memcmp(bytes->data, text, strlen(text));
}

static bool fail_unknown_format(RnCkpt *ckpt, const RnMapping *bytes, RnError *err) {
    if (is_tensorflow(&ckpt->arena, ckpt->name))
        return fail_tensorflow(err);
    return rn_fail(err, "%s, expected a checkpoint: safetensors, PyTorch or npz",
                   !bytes->size                                    ? "the file is empty"
                   : starts_with(bytes, "version https://git-lfs") ? "this is only a Git LFS pointer"
                                                                   : "the format is unknown or the start is damaged");
}

static bool open_file(RnCkpt *ckpt, RnCkptFile *file, RnError *err) {
    bool standard = !strcmp(ckpt->name, "-");
    file->path = standard ? "standard input" : rn_ckpt_find_file(&ckpt->arena, ckpt->name);
    if (!file->path)
        return is_tensorflow(&ckpt->arena, ckpt->name) ? fail_tensorflow(err) : rn_fail(err, "no such checkpoint");
    ckpt->name = file->path;
    int descriptor = standard ? dup(STDIN_FILENO) : open(file->path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0)
        return rn_fail_errno(err, "cannot open");
    if (standard || (fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode))) {
        ckpt->descriptor = rn_temporary_copy(descriptor, err); /* a pipe cannot be read out of order */
        close(descriptor);
        if (ckpt->descriptor < 0)
            return false;
        file->path = rn_arena_format(&ckpt->arena, "/dev/fd/%d", ckpt->descriptor);
    } else {
        ckpt->descriptor = descriptor;
    }
    return rn_mapping_open(&file->bytes, file->path, err);
}

static bool open_zip(RnCkpt *ckpt, RnCkptFile *file, RnError *err) {
    bool is_zip = starts_with(&file->bytes, "PK\3\4") || starts_with(&file->bytes, "PK\5\6");
    if (is_zip && !rn_ckpt_format_safetensors.recognise(file))
        return (file->zip = ckpt->zip = rn_zip_open(file->path, err));
    return true;
}

static bool open_format(RnCkpt *ckpt, const RnCkptFile *file, const RnCkptRequest *request, RnError *err) {
    for (size_t i = 0; i < RN_COUNT(formats) && !ckpt->format; i++)
        if (formats[i]->recognise(file))
            ckpt->format = formats[i];
    if (!ckpt->format)
        return fail_unknown_format(ckpt, &file->bytes, err);
    ckpt->state = rn_arena_alloc(&ckpt->arena, 1, ckpt->format->state_size);
    if (!ckpt->format->open(ckpt, file, request, err))
        return false;
    const RnNamedText *version = rn_record_text(&ckpt->contents, "rn.format");
    if (!version || !strcmp(version->text, "1"))
        return true;
    if (!rn_int8_is_format(&ckpt->contents))
        return rn_fail(err, "its format is version %.20s, expected 1 or 2; it needs a newer rn", version->text);
    ckpt->has_int8 = !request->is_shard; /* a tensor's scales may lie in another */
    const RnCkptSource stored = rn_ckpt_stored_source(ckpt);
    return !ckpt->has_int8 || rn_int8_view_open(&ckpt->floats, &stored, err);
}

RnCkpt *rn_ckpt_open_as(const char *name, const RnCkptRequest *request, RnError *err) {
    RnCkpt *ckpt = RN_NEW(RnCkpt);
    ckpt->name = rn_arena_strdup(&ckpt->arena, name);
    ckpt->descriptor = -1;
    RnCkptFile file = {0};
    bool found = open_file(ckpt, &file, err) || rn_wrap_file(err, ckpt->name);
    bool ok = found && open_zip(ckpt, &file, err) &&
              (open_format(ckpt, &file, request, err) || rn_wrap_file(err, ckpt->name));
    rn_mapping_close(&file.bytes);
    if (ok)
        return ckpt;
    rn_ckpt_free(ckpt);
    return NULL;
}

RnCkpt *rn_ckpt_open_readable_lazily(const char *name, const char *key, RnError *err) {
    return rn_ckpt_open_as(name, &(RnCkptRequest){.key = key}, err);
}

static RnCkpt *if_all_readable(RnCkpt *ckpt, RnError *err) {
    if (!ckpt || ckpt->unreadable.count == 0)
        return ckpt;
    rn_fail(err, "tensor \"%s\": %s", ckpt->unreadable.items->name, ckpt->unreadable.items->reason);
    rn_wrap_file(err, ckpt->name);
    rn_ckpt_free(ckpt);
    return NULL;
}

RnCkpt *rn_ckpt_open_lazily(const char *name, const char *key, RnError *err) {
    return if_all_readable(rn_ckpt_open_readable_lazily(name, key, err), err);
}

bool rn_ckpt_add(RnCkpt *ckpt, const char *name, RnArray array, RnError *err) {
    if (!rn_map_insert(&ckpt->places, name, strlen(name), (int64_t)ckpt->contents.arrays.count))
        return rn_fail(err, "two tensors are named \"%s\"", name);
    array.data = NULL;
    rn_record_add(&ckpt->contents, name, array);
    return true;
}

bool rn_ckpt_add_unreadable(RnCkpt *ckpt, const char *name, const char *reason, RnError *err) {
    if (!rn_map_insert(&ckpt->places, name, strlen(name), -1))
        return rn_fail(err, "two tensors are named \"%s\"", name);
    RN_PUSH(&ckpt->unreadable,
            (RnUnreadableTensor){rn_arena_strdup(&ckpt->arena, name), rn_arena_strdup(&ckpt->arena, reason)});
    return true;
}

const RnUnreadableTensor *rn_ckpt_unreadable(const RnCkpt *ckpt, size_t *count) {
    *count = ckpt->unreadable.count;
    return ckpt->unreadable.items;
}

void rn_ckpt_leave_out(RnCkpt *ckpt, const char *kind, const char *name) {
    if (!ckpt->left_out)
        ckpt->left_out = rn_arena_format(&ckpt->arena, "%s %s", kind, name);
}

bool rn_ckpt_allow_replacing(const RnCkpt *ckpt, RnError *err) {
    if (ckpt->left_out)
        return rn_fail_as(err, RN_ERROR_USAGE, "-o would overwrite the input %s, and lose %s", ckpt->name,
                          ckpt->left_out);
    for (size_t i = 0; i < ckpt->shards.count; i++)
        if (!rn_ckpt_allow_replacing(ckpt->shards.items[i], err))
            return false;
    rn_overwrite_allow(ckpt->name);
    return true;
}

/* Tells the sink's errors from the file's, since only the latter are to name it. */
typedef struct {
    RnCkptSink sink;
    bool failed;
} Relay;

static bool relay_piece(void *context, const void *bytes, size_t size, RnError *err) {
    Relay *relay = context;
    relay->failed = size && !relay->sink.take(relay->sink.context, bytes, size, err);
    return !relay->failed;
}

static bool stream_tensor(void *context, size_t tensor, RnCkptSink sink, RnError *err) {
    RnCkpt *ckpt = context;
    Relay relay = {sink, false};
    if (ckpt->format->stream(ckpt, tensor, (RnCkptSink){relay_piece, &relay}, err))
        return true;
    return !relay.failed && rn_wrap_file(err, ckpt->name);
}

static bool verify(void *context, RnError *err) {
    RnCkpt *ckpt = context;
    return ckpt->unchecked || !ckpt->format->verify || ckpt->format->verify(ckpt, err) || rn_wrap_file(err, ckpt->name);
}

static bool locate(void *context, size_t tensor, RnCkptPlace *place) {
    const RnCkpt *ckpt = context;
    if (!ckpt->format->start_of)
        return false;
    *place = (RnCkptPlace){ckpt->descriptor, ckpt->format->start_of(ckpt, tensor)};
    return true;
}

RnCkptSource rn_ckpt_stored_source(RnCkpt *ckpt) {
    return (RnCkptSource){&ckpt->contents, stream_tensor, verify, ckpt, ckpt->format->is_concurrent, locate};
}

RnCkptSource rn_ckpt_source(RnCkpt *ckpt) {
    return ckpt->has_int8 ? rn_int8_view_source(&ckpt->floats) : rn_ckpt_stored_source(ckpt);
}

static RnCkpt *with_data(RnCkpt *ckpt, RnError *err) {
    if (!ckpt)
        return NULL;
    RnCkptSource source = rn_ckpt_source(ckpt);
    RnRecord *contents = ckpt->has_int8 ? &ckpt->floats.layout : &ckpt->contents;
    size_t i = 0;
    while (i < contents->arrays.count &&
           rn_ckpt_source_read(&source, i, &contents->arena, &contents->arrays.items[i].array, err))
        i++;
    if (i == contents->arrays.count && verify(ckpt, err))
        return ckpt;
    rn_ckpt_free(ckpt);
    return NULL;
}

RnCkpt *rn_ckpt_open(const char *name, const char *key, RnError *err) {
    return with_data(rn_ckpt_open_lazily(name, key, err), err);
}

RnCkpt *rn_ckpt_open_readable(const char *name, const char *key, RnError *err) {
    return with_data(rn_ckpt_open_readable_lazily(name, key, err), err);
}

RnCkpt *rn_ckpt_open_optimizer(const char *name, const RnCkpt *model, const RnValue *order, RnError *err) {
    const RnCkptRequest request = {.optimizer = true, .model = model ? rn_ckpt_contents(model) : NULL, .order = order};
    return with_data(if_all_readable(rn_ckpt_open_as(name, &request, err), err), err);
}

void rn_ckpt_ignore_checksum(RnCkpt *ckpt) {
    ckpt->unchecked = true;
}

const char *rn_ckpt_name(const RnCkpt *ckpt) {
    return ckpt->name;
}

const RnRecord *rn_ckpt_contents(const RnCkpt *ckpt) {
    return ckpt->has_int8 ? &ckpt->floats.layout : &ckpt->contents;
}

void rn_ckpt_free(RnCkpt *ckpt) {
    if (!ckpt)
        return;
    if (ckpt->format && ckpt->format->close)
        ckpt->format->close(ckpt);
    if (ckpt->descriptor >= 0)
        close(ckpt->descriptor);
    for (size_t i = 0; i < ckpt->shards.count; i++)
        rn_ckpt_free(ckpt->shards.items[i]);
    free(ckpt->shards.items);
    free(ckpt->unreadable.items);
    rn_zip_close(ckpt->zip);
    rn_int8_view_close(&ckpt->floats);
    rn_record_free(&ckpt->contents);
    rn_map_free(&ckpt->places);
    rn_arena_free(&ckpt->arena);
    free(ckpt);
}

bool rn_ckpt_source_save(const RnCkptSource *source, const char *path, uint64_t shard_size, RnError *err) {
    if (shard_size)
        return rn_ckpt_save_shards(source, path, shard_size, err);
    if (!strcmp(path, "-") || rn_has_prefix(path, "/dev/fd/") || !strcmp(path, "/dev/stdout") ||
        !strcmp(path, "/dev/null"))
        return rn_ckpt_format_safetensors.save(source, path, err);
    for (size_t i = 0; i < RN_COUNT(formats); i++)
        for (const char *const *extension = formats[i]->extensions; *extension; extension++)
            if (rn_has_suffix(path, *extension))
                return formats[i]->save(source, path, err);
    return rn_fail_as(err, RN_ERROR_USAGE, "cannot tell the format of %s, expected .safetensors, .pt or .npz", path);
}

bool rn_ckpt_save(const RnRecord *contents, const char *path, RnError *err) {
    RnCkptSource source = rn_record_source(contents);
    return rn_ckpt_source_save(&source, path, 0, err);
}
