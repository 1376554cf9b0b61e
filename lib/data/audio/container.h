/* What libsndfile lets pass: files that are shorter than their headers say. */
#pragma once

#include "data/audio/sound.h"

typedef struct {
    /* If not 0, the place of a placeholder, such as a WAV's length, and what libsndfile is to read there. */
    uint64_t patch_offset;
    uint8_t patch[4];
    /* libsndfile is to see the file end at `end`. It is told a size that may be larger, so that what it estimates from
     * that does not cut the audio short. */
    uint64_t end, apparent_size;
    int64_t frames; /* if not 0, in place of that estimate */
    bool length_is_estimate;
} RnContainer;

/* Copies what the file has of these bytes, and fills the rest with zeros. */
RN_MUST_USE bool rn_sound_file_read(const RnSoundFile *file, uint64_t offset, size_t size, void *into, RnError *err);
RN_MUST_USE bool rn_container_check(const RnSoundFile *file, RnContainer *container, RnError *err);
