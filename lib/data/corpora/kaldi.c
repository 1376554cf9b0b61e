/* Kaldi's data folders. Each file is lines of "KEY VALUE". */
#include "data/corpora/columns.h"

#include "base/file.h"
#include "data/text/recognise.h"
#include "data/text/text_file.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    RnCorpus corpus;
    const char *path;
} Kaldi;

static const RnOptionSpec options[] = {
    RN_OPT_STRING(Kaldi, path, .required = true,
                  .help = "the folder with wav.scp, and perhaps text, segments and utt2spk"),
    RN_OPT_GROUP(Kaldi, corpus, rn_corpus_options),
    {0},
};

enum { KEY, VALUE, LINE, FIELD_COUNT };

typedef struct {
    const char *path; /* NULL if there is no such file */
    RnRows rows;
} Listing;

typedef struct {
    Kaldi *self;
    const RnDatasetSetup *setup;
    Listing recordings, segments, texts, speakers;
    RnArena arena; /* of one utterance */
} Folder;

static bool read_listing(const Folder *folder, const char *name, Listing *listing, RnError *err) {
    const char *path = rn_path_join(folder->setup->arena, folder->self->path, name);
    if (listing != &folder->recordings && !rn_file_exists(path))
        return true;
    listing->path = path;
    RnTextFile file;
    bool ok = rn_text_file_open(&file, path, err);
    for (RnSpan line, key; ok && rn_text_file_filled_line(&file, &line) && rn_span_next_word(&line, &key);) {
        int64_t earlier = -1;
        ok = (rn_utf8_check(line, err) || rn_text_file_wrap(&file, err)) &&
             rn_rows_add_keyed(&listing->rows, (RnSpan[]){key, rn_span_trim(line), RN_FIELD(file.line)}, FIELD_COUNT,
                               &earlier, err) &&
             (earlier < 0 ||
              rn_fail(err, "%s:%" PRId64 ": duplicate tag \"%.*s\"", path, file.line, RN_SPAN_BRIEF(key)));
    }
    rn_text_file_close(&file);
    return ok;
}

static bool look_up(Folder *folder, const Listing *listing, RnSpan key, RnSpan *value, RnError *err) {
    RnSpan fields[VALUE + 1];
    if (!listing->path)
        return true;
    if (!rn_rows_look_up(&listing->rows, key, fields, RN_COUNT(fields), &folder->arena, err))
        return false;
    *value = fields[VALUE];
    return value->text || rn_fail(err, "\"%.*s\" is not in %s", RN_SPAN_BRIEF(key), listing->path);
}

static bool read_segment(Folder *folder, RnSpan rest, RnUtterance *utterance, RnError *err) {
    const double kaldis_overshoot = 0.5;
    const RnSpan whole = rest;
    RnSpan recording, start, end;
    if (!rn_span_next_word(&rest, &recording) || !rn_span_next_word(&rest, &start) || !rn_span_next_word(&rest, &end) ||
        rest.size > 0)
        return rn_fail(err, "found \"%.*s\" after the tag, expected a recording, a start and an end",
                       RN_SPAN_BRIEF(whole));
    RnExcerpt *excerpt = &utterance->place.excerpt;
    double number;
    *excerpt = (RnExcerpt){.has_end = !rn_span_to_number(end, &number) || number != -1, .slack = kaldis_overshoot};
    if (!rn_seconds_parse(start, "the start", &excerpt->start, err) ||
        (excerpt->has_end && !rn_seconds_parse(end, "the end", &excerpt->end, err)))
        return false;
    return rn_excerpt_check(excerpt, err) && look_up(folder, &folder->recordings, recording, &utterance->audio, err);
}

/* Kaldi's paths are relative to the working directory. A folder that was passed on may have its files inside. */
static bool resolve_audio(Folder *folder, RnSpan *audio, RnError *err) {
    if (rn_span_ends(*audio, "|") || rn_span_starts(*audio, "|"))
        return rn_fail(err, "wav.scp has the command \"%.*s\", and commands are never run; name an audio file",
                       RN_SPAN_BRIEF(*audio));
    if (audio->size == 0)
        return rn_fail(err, "wav.scp names no audio file");
    const char *inside = rn_path_join(&folder->arena, folder->self->path, audio->text);
    if (audio->text[0] != '/' && !rn_file_exists(audio->text) && rn_file_exists(inside))
        *audio = rn_span(inside);
    return true;
}

static bool add_utterance(Folder *folder, const Listing *listing, int64_t row, RnError *err) {
    RnSpan fields[FIELD_COUNT];
    rn_arena_reset(&folder->arena);
    if (!rn_rows_get(&listing->rows, row, fields, FIELD_COUNT, &folder->arena, err))
        return false;
    RnUtterance utterance = {.tag = fields[KEY], .audio = fields[VALUE]};
    memcpy(&utterance.place.line, fields[LINE].text, sizeof utterance.place.line);
    const bool ok = (!folder->segments.path || read_segment(folder, fields[VALUE], &utterance, err)) &&
                    resolve_audio(folder, &utterance.audio, err) &&
                    look_up(folder, &folder->texts, utterance.tag, &utterance.text, err) &&
                    look_up(folder, &folder->speakers, utterance.tag, &utterance.speaker, err) &&
                    rn_corpus_add(&folder->self->corpus, &utterance, err);
    return ok || rn_wrap(err, "%s:%" PRId64, listing->path, utterance.place.line) ||
           rn_dataset_tolerate(folder->setup, err);
}

static bool check_text_has_audio(Folder *folder, const Listing *listing, int64_t row, RnError *err) {
    RnSpan key, value;
    rn_arena_reset(&folder->arena);
    return (rn_rows_get(&folder->texts.rows, row, &key, 1, &folder->arena, err) &&
            look_up(folder, listing, key, &value, err)) ||
           rn_wrap(err, "%s", folder->texts.path) || rn_dataset_tolerate(folder->setup, err);
}

static bool read_folder(Folder *folder, RnError *err) {
    if (!read_listing(folder, "wav.scp", &folder->recordings, err) ||
        !read_listing(folder, "segments", &folder->segments, err) ||
        !read_listing(folder, "text", &folder->texts, err) || !read_listing(folder, "utt2spk", &folder->speakers, err))
        return false;
    const Listing *listing = folder->segments.path ? &folder->segments : &folder->recordings;
    RnCorpus *corpus = &folder->self->corpus;
    corpus->listing = listing->path;
    corpus->has = (RnCorpusKeys){.audio = true, .text = folder->texts.path, .speaker = folder->speakers.path};
    for (int64_t row = 0; row < rn_rows_count(&listing->rows); row++)
        if (!add_utterance(folder, listing, row, err))
            return false;
    const bool has_spare_texts = rn_rows_count(&folder->texts.rows) > rn_corpus_count(corpus);
    for (int64_t row = 0; has_spare_texts && row < rn_rows_count(&folder->texts.rows); row++)
        if (!check_text_has_audio(folder, listing, row, err))
            return false;
    return true;
}

static bool open_kaldi(void *state, const RnDatasetSetup *setup, RnError *err) {
    Folder folder = {.self = state, .setup = setup};
    const bool ok = read_folder(&folder, err);
    rn_rows_free(&folder.recordings.rows);
    rn_rows_free(&folder.segments.rows);
    rn_rows_free(&folder.texts.rows);
    rn_rows_free(&folder.speakers.rows);
    rn_arena_free(&folder.arena);
    return ok && rn_corpus_finish(&folder.self->corpus, setup, folder.self->path, err);
}

static RnValue *recognise(RnArena *arena, const char *path, const uint8_t *head, size_t head_size) {
    (void)head_size;
    const bool is_kaldi =
        head ? strcmp(rn_path_name(path), "wav.scp") == 0 : rn_file_exists(rn_path_join(arena, path, "wav.scp"));
    return is_kaldi ? rn_recognised_as(arena, "KaldiDataset", "path", head ? rn_path_folder(arena, path) : path) : NULL;
}

const RnDatasetType rn_dataset_kaldi = {
    .name = "KaldiDataset",
    .help = "A Kaldi data folder. Commands in wav.scp are refused. See rn-table(5).",
    .size = sizeof(Kaldi),
    .options = options,
    .open = open_kaldi,
    .close = rn_corpus_close,
    .recognise = recognise,
    RN_CORPUS_METHODS,
};
