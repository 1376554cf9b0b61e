#include "transcribe/queue.h"

#include "base/log.h"
#include "base/progress.h"

enum { MOST_ENTRIES = 256 };

void rn_queue_tell_held_failure(const RnPieceQueue *self) {
    if (self->failures == 1)
        rn_log(RN_LOG_WARNING, "%s", self->first_failure.message);
}

void rn_queue_note_failure(void *queue, const RnError *fault) {
    RnPieceQueue *self = queue;
    if (self->failures == 0) {
        self->first_failure = *fault;
    } else {
        rn_progress_end();
        rn_queue_tell_held_failure(self);
        rn_log(RN_LOG_WARNING, "%s", fault->message);
    }
    self->failures++;
}

bool rn_queue_report_failures(const RnPieceQueue *self, RnError *err) {
    if (self->failures == 1)
        *err = self->first_failure;
    else if (self->failures > 1)
        rn_fail(err, "%zu recordings could not be transcribed", self->failures);
    return self->failures == 0;
}

/* Where the batch has failed, `passage` is NULL, and the piece is decoded alone to see whether it was at fault. */
static bool write_piece(RnPieceQueue *self, const RnPiece *piece, int channel, RnPassage *passage, RnError *err) {
    if (self->has_failed)
        return true;
    RnError fault = {0};
    passage = passage ? passage : rn_transcriber_run(self->transcriber, piece, 1, &fault);
    if (passage) {
        passage->channel = channel;
        return rn_transcript_add(self->writer, passage, err);
    }
    if (rn_deferred_has_lost_file(self->transcriber->model->deferred)) {
        *err = fault; /* no later recording would do better */
        return false;
    }
    self->has_failed = true;
    rn_wrap(&fault, "recording \"%s\"", self->tag);
    rn_queue_note_failure(self, &fault);
    return true;
}

static bool write_bound(RnPieceQueue *self, RnQueued *entry, RnError *err) {
    if (entry->kind == RN_QUEUED_END) {
        const bool is_whole = entry->is_whole && !self->has_failed;
        self->done += is_whole;
        return rn_transcript_end(self->writer, is_whole, err);
    }
    const RnTranscriptHead head = entry->head;
    free(self->tag);
    self->tag = (char *)head.tag;
    entry->head.tag = NULL;
    self->has_failed = false;
    return rn_transcript_begin(self->writer, head, err);
}

static void empty(RnPieceQueue *self) {
    for (size_t i = 0; i < self->entries.count; i++)
        free((char *)self->entries.items[i].head.tag);
    for (size_t i = 0; i < self->piece_count; i++)
        rn_piece_free(&self->pieces[i]);
    self->entries.count = self->piece_count = 0;
    self->seconds = 0;
}

bool rn_queue_flush(RnPieceQueue *self, RnError *err) {
    RnPassage *passages = NULL;
    if (self->piece_count > 1)
        passages = rn_transcriber_run(self->transcriber, self->pieces, self->piece_count, &(RnError){0});
    bool ok = true;
    for (size_t i = 0, piece = 0; ok && i < self->entries.count; i++) {
        RnQueued *entry = &self->entries.items[i];
        if (entry->kind == RN_QUEUED_PIECE) {
            ok = write_piece(self, &self->pieces[piece], entry->channel, passages ? &passages[piece] : NULL, err);
            piece++;
        } else {
            ok = write_bound(self, entry, err);
        }
    }
    empty(self);
    return ok;
}

bool rn_queue_add(RnPieceQueue *self, RnPiece piece, int channel, RnError *err) {
    const bool fits = rn_transcriber_fits(self->transcriber, self->piece_count + 1, self->seconds + piece.seconds);
    const bool ok = fits || rn_queue_flush(self, err);
    self->pieces[self->piece_count++] = piece;
    self->seconds += piece.seconds;
    RN_PUSH(&self->entries, (RnQueued){.kind = RN_QUEUED_PIECE, .channel = channel});
    return ok;
}

void rn_queue_begin(RnPieceQueue *self, RnTranscriptHead head) {
    head.tag = rn_strdup(head.tag);
    RN_PUSH(&self->entries, (RnQueued){.kind = RN_QUEUED_BEGIN, .head = head});
}

bool rn_queue_end(RnPieceQueue *self, bool is_whole, RnError *err) {
    RN_PUSH(&self->entries, (RnQueued){.kind = RN_QUEUED_END, .is_whole = is_whole});
    return (self->piece_count > 0 && self->entries.count < MOST_ENTRIES) || rn_queue_flush(self, err);
}

void rn_queue_free(RnPieceQueue *self) {
    empty(self);
    free(self->entries.items);
    free(self->tag);
}
