/* What libsndfile lets pass: files that are shorter than their headers say. */
#pragma once

#include "data/audio/sound.h"

typedef struct {
    /* If not 0, the place of a WAV's length that stayed a placeholder, and what it should have been. */
    uint64_t placeholder_offset;
    uint8_t true_length[4];
    bool length_is_estimate; /* an MP3 with no table of contents */
} RnContainer;

/* Copies what the file has of these bytes, and fills the rest with zeros. */
RN_MUST_USE bool rn_sound_file_read(const RnSoundFile *file, uint64_t offset, size_t size, void *into, RnError *err);
RN_MUST_USE bool rn_container_check(const RnSoundFile *file, RnContainer *container, RnError *err);
