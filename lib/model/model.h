/* A trained model, ready to run: a checkpoint's weights, network, vocabularies and audio settings, on a device. */
#pragma once

#include "audio/front_end.h"
#include "ckpt/ckpt.h"
#include "config/config.h"
#include "data/dataset.h"
#include "model/deferred.h"
#include "nn/pass.h"

typedef struct {
    const char *checkpoint;
    RnStrings configs; /* with none, the config is the one in the checkpoint */
    const RnOverride *overrides;
    size_t override_count;
    const char *dtype; /* in which to keep the matrices, as in model/weights.h; NULL for the file's */
    bool needs_vocab;  /* if nothing else has one, take it from the config's training set */
    bool may_be_brief; /* the run starts at once and may soon be over, so see model/deferred.h */
} RnModelSource;

typedef struct {
    const char *path;
    RnConfig config;
    /* A config from a checkpoint is data: nothing that it names is opened or run. These options of its `search` were
     * taken out for that reason. */
    RnValue *withheld;
    RnSchema schema;         /* the data keys, as far as they are known */
    bool schema_is_complete; /* otherwise rn_model_load() needs a dataset's */

    /* After rn_model_load(). */
    RnNetwork *network;
    RnPass *pass;

    RnDtype dtype;
    bool may_be_brief;
    RnDeferred *deferred;
    RnCkpt *ckpt;
    RnArena arena;
} RnModel;

/* Reads the checkpoint and the config. */
RN_MUST_USE RnModel *rn_model_open(const RnModelSource *source, RnError *err);
/* The device that the config asks for. A checkpoint's own config does not ask: it tells of the machine that trained. */
RN_MUST_USE RnDevice *rn_model_open_device(RnModel *model, int threads, RnError *err);
/* Builds the network, and puts the weights on the device, which is borrowed. What the model's schema leaves out comes
 * from `data`, which may be NULL. */
RN_MUST_USE bool rn_model_load(RnModel *model, const RnSchema *data, RnDevice *device, RnError *err);
/* The data key that a recording goes to: "data", else the first with audio settings. NULL if there is none. */
const RnKey *rn_model_audio_key(const RnModel *model);
/* Makes that key from recordings, as training did. `options` is a dataset's `audio`, or NULL. The caller closes the
 * result, before it frees the model. */
RN_MUST_USE RnFrontEnd *rn_model_open_front_end(RnModel *model, const RnValue *options, RnError *err);
void rn_model_free(RnModel *model); /* accepts NULL */
