/* Reports for people. Both append lines of text, in which names are escaped. */
#pragma once

#include "ckpt/recipe.h"

/* A line for each tensor with its statistics, a total, and the metadata cut short. Warns of NaN and infinity. */
RN_MUST_USE bool rn_ckpt_list(const RnCkptSource *source, RnBuffer *report, RnError *err);

/* Two numbers agree if |a - b| <= absolute + relative * |b|, or if both are NaN. */
typedef struct {
    double absolute, relative;
} RnTolerance;

/* Compares two checkpoints, or two tensor streams sequence by sequence, and reports a line for each name. If they
 * differ it fails, naming the first tensor that does. */
RN_MUST_USE bool rn_ckpt_compare(const RnCkptRecipe *recipe, const char *const names[2], RnTolerance tolerance,
                                 RnBuffer *report, RnError *err);

/* Appends a name, in quotes if it is not plain, and blanks up to the width in characters. Returns its own width. */
size_t rn_ckpt_report_name(RnBuffer *report, const char *name, size_t width);
enum { RN_CKPT_MAX_NAME_COLUMN = 64 };
