#include "train/checkpoints/saver.h"

#include "train/checkpoints/contents.h"
#include "train/checkpoints/tensor_file.h"
#include "train/checkpoints/torch_groups.h"

#include <math.h>
#include <unistd.h>

bool rn_saver_init(RnSaver *saver, RnArena *arena, const RnSaveOptions *options, RnError *err) {
    saver->options = options;
    return rn_retention_read(arena, options->cleanup_old_models, &saver->retention, err);
}

bool rn_saver_lock(RnSaver *saver, RnError *err) {
    const char *paths[] = {saver->options->model, saver->options->learning_rate_file};
    for (size_t i = 0; i < RN_COUNT(paths); i++) {
        if (!paths[i] || (i > 0 && rn_has_prefix(paths[i], "/dev/")))
            continue;
        saver->locks[i] = rn_lock_take(paths[i], err);
        if (!saver->locks[i])
            return false;
        rn_model_files_sweep(paths[i]);
    }
    return true;
}

void rn_saver_free(RnSaver *saver) {
    rn_publisher_free(&saver->publisher);
    for (size_t i = 0; i < RN_COUNT(saver->locks); i++)
        rn_lock_release(saver->locks[i]);
}

static RnTensorFile begin_file(const RnTrainState *state, int64_t epoch) {
    RnTensorFile file = {.device = state->learner->device, .step = state->progress->position.step};
    rn_contents_add_moment(&file.record, epoch, file.step);
    return file;
}

static bool write_file(RnSaver *saver, RnTensorFile *file, const char *path, RnError *err) {
    rn_tensor_file_open(file, &saver->publisher.work, path);
    rn_tensor_file_fill(file);
    return rn_tensor_file_check(file, err);
}

bool rn_saver_save_position(RnSaver *saver, const RnTrainState *state, RnError *err) {
    if (!saver->options->model)
        return true;
    if (!rn_publisher_wait(&saver->publisher, err))
        return false;
    RnTensorFile file = begin_file(state, state->progress->position.epoch);
    rn_contents_add_model(&file.record, state, state->learner->params->values);
    rn_contents_add_optimizer(&file.record, state);
    rn_contents_add_position(&file.record, state->progress);
    if (!write_file(saver, &file, rn_model_files_resume_path(&saver->publisher.work.arena, saver->options->model), err))
        return false;
    rn_publisher_start(&saver->publisher);
    return true;
}

static bool write_model(RnSaver *saver, const RnTrainState *state, int64_t epoch, float *trainable, const char *path,
                        RnError *err) {
    RnTensorFile file = begin_file(state, epoch);
    rn_contents_add_model(&file.record, state, trainable);
    return write_file(saver, &file, path, err);
}

static RnTensorFile describe_optimizer(const RnTrainState *state, int64_t epoch) {
    RnTensorFile file = begin_file(state, epoch);
    rn_contents_add_optimizer(&file.record, state);
    rn_torch_groups_describe(state->config, &file.record);
    return file;
}

static bool check_is_new(const char *path, RnError *err) {
    return !rn_file_exists(path) || rn_fail(err, "%s has appeared since this run began, and is not overwritten", path);
}

/* Whoever waits for the model's file may read it at once, so here too it comes last. */
static bool write_for_returnn(RnSaver *saver, const RnTrainState *state, int64_t epoch, RnStored *stored,
                              RnError *err) {
    RnArena *arena = &saver->publisher.work.arena;
    *stored =
        (RnStored){.epoch = epoch,
                   .model = rn_model_files_path(arena, saver->options->model, epoch, RN_TORCH_MODEL_FILE),
                   .optimizer = rn_model_files_path(arena, saver->options->model, epoch, RN_TORCH_OPTIMIZER_FILE)};
    if (!check_is_new(stored->model, err))
        return false;
    RnTensorFile optimizer = describe_optimizer(state, epoch);
    if (!rn_tensor_file_save_now(&optimizer, stored->optimizer, err))
        return false;
    RnTensorFile model = begin_file(state, epoch);
    rn_contents_add_model(&model.record, state, state->learner->params->values);
    if (rn_tensor_file_save_now(&model, stored->model, err))
        return true;
    unlink(stored->optimizer);
    return false;
}

/* The model comes last, since its name is what commits the epoch. On the CPU, the files are filled side by side. */
static bool write_checkpoint(RnSaver *saver, const RnTrainState *state, int64_t epoch, RnStored *stored, RnError *err) {
    if (saver->options->checkpoint_format == RN_SAVE_PT)
        return write_for_returnn(saver, state, epoch, stored, err);
    RnArena *arena = &saver->publisher.work.arena;
    const char *model = saver->options->model;
    float *average = rn_optimizer_average(state->learner->optimizer);
    *stored = (RnStored){epoch, rn_model_files_path(arena, model, epoch, RN_MODEL_FILE),
                         rn_model_files_path(arena, model, epoch, RN_OPTIMIZER_FILE),
                         average ? rn_model_files_path(arena, model, epoch, RN_AVERAGE_FILE) : NULL};
    if (!check_is_new(stored->model, err))
        return false;
    RnTensorFile optimizer = describe_optimizer(state, epoch);
    rn_tensor_file_open(&optimizer, &saver->publisher.work, stored->optimizer);
    pthread_t thread;
    const bool in_thread = state->learner->device->is_host && state->learner->device->threads > 1 &&
                           pthread_create(&thread, NULL, rn_tensor_file_fill, &optimizer) == 0;
    if (!in_thread)
        rn_tensor_file_fill(&optimizer);
    const bool ok = (in_thread || optimizer.output) &&
                    (!average || write_model(saver, state, epoch, average, stored->average, err)) &&
                    write_model(saver, state, epoch, state->learner->params->values, stored->model, err);
    if (in_thread)
        pthread_join(thread, NULL);
    return rn_tensor_file_check(&optimizer, err) && ok;
}

static void plan_deletion(RnPublication *work, const char *path) {
    if (path)
        RN_PUSH(&work->deletions, path);
}

static void plan_link(RnSaver *saver, const RnTrainState *state, RnStoredList stored, const bool *stays) {
    RnPublication *work = &saver->publisher.work;
    if (!saver->links_best || !stored.count)
        return;
    const RnHistory *history = &state->progress->history;
    const char *measure = rn_schedule_measure(state->schedule, history, state->progress->position.epoch);
    const int64_t since = rn_history_comparable_since(history, measure, stored.items[stored.count - 1].epoch);
    double least = INFINITY;
    for (size_t i = 0; i < stored.count; i++) {
        const double score = rn_epoch_score(rn_history_find(history, stored.items[i].epoch), measure);
        if (stays[i] && stored.items[i].epoch >= since && score < least) {
            least = score;
            work->link_target = rn_path_name(stored.items[i].model);
            const char *ending = saver->options->checkpoint_format == RN_SAVE_PT ? RN_TORCH_MODEL_FILE : RN_MODEL_FILE;
            work->link_path = rn_arena_format(&work->arena, "%s.best%s", saver->options->model, ending);
        }
    }
}

static void plan_tidying(RnSaver *saver, const RnTrainState *state, RnStoredList stored) {
    RnPublication *work = &saver->publisher.work;
    bool *stays = rn_arena_alloc(&work->arena, stored.count + 1, sizeof *stays);
    rn_retention_choose(&saver->retention, stored, &state->progress->history, stays);
    plan_link(saver, state, stored, stays);
    for (size_t i = 0; i < stored.count; i++) {
        /* Two states stay, in case the newer one gets damaged. Older ones that are there were kept on purpose. */
        if (!stays[i] || (stored.count - i == 3 && !saver->options->apply_cleanup_old_models_to_optim_states))
            plan_deletion(work, stored.items[i].optimizer);
        if (!stays[i]) {
            plan_deletion(work, stored.items[i].average);
            plan_deletion(work, stored.items[i].model);
        }
    }
}

/* The new files then reuse its pages, which is much faster than taking fresh ones, and crowds out no data. */
static void uncache_last(RnStoredList stored) {
    if (stored.count == 0)
        return;
    const RnStored *last = &stored.items[stored.count - 1];
    rn_file_uncache(last->optimizer);
    rn_file_uncache(last->average);
    rn_file_uncache(last->model);
}

static bool plan_checkpoints(RnSaver *saver, const RnTrainState *state, bool with_checkpoint, RnError *err) {
    RnPublication *work = &saver->publisher.work;
    RnStoredList stored;
    if (!rn_model_files_list(&work->arena, saver->options->model, &stored, err))
        return false;
    if (with_checkpoint) {
        uncache_last(stored);
        state->progress->position.saved_epoch = state->progress->position.epoch - 1;
        if (!write_checkpoint(saver, state, state->progress->position.saved_epoch, &stored.items[stored.count++], err))
            return false;
        plan_deletion(work, rn_model_files_resume_path(&work->arena, saver->options->model));
    }
    plan_tidying(saver, state, stored);
    return true;
}

bool rn_saver_save_epoch(RnSaver *saver, const RnTrainState *state, bool with_checkpoint, RnError *err) {
    if (!rn_publisher_wait(&saver->publisher, err))
        return false;
    if (saver->options->model && !plan_checkpoints(saver, state, with_checkpoint, err))
        return false;
    RnPublication *work = &saver->publisher.work;
    work->text_path = saver->options->learning_rate_file;
    if (work->text_path)
        rn_history_write(&state->progress->history, &work->text);
    rn_publisher_start(&saver->publisher);
    return true;
}
