/* libsndfile steps over damaged frames of an MP3, stops after the first of several joined files, and takes the length
 * of one without a table of contents from the size of its first frame. So the frames are counted here. */
#pragma once

#include "data/audio/container.h"

bool rn_mp3_has_magic(const uint8_t head[static 4]);
RN_MUST_USE bool rn_mp3_check(const RnSoundFile *file, double start_seconds, RnContainer *container, RnError *err);
