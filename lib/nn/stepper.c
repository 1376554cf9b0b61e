#include "nn/stepper.h"

#include "nn/graph.h"
#include "nn/weight_bits.h"

#include <math.h>
#include <string.h>

enum { USUAL_BEAM = 8, LEAST_PREPARED_BYTES = 112 << 20 };

struct RnStepper {
    RnPass *pass;
    const RnModule *output, *labels;
    bool *inside;           /* the nodes that depend on the labels */
    bool *joint;            /* of a transducer: those of them that are lattices behind the joint */
    RnModules joined;       /* what those read */
    const RnModule *result; /* of a step */
    bool *shown;            /* in the place of what the pass wants */
    int64_t beam;

    RnTape tape; /* its own, so that steps can be dropped whatever else the pass computes meanwhile */
    RnArena lasting;
    RnTapeMark begun;
    RnRun *run;
};

static bool is_lattice(const RnModule *module) {
    return module->shape.labels && module->shape.frames;
}

static bool find_inside(RnStepper *stepper, RnError *err) {
    const RnModules *modules = &stepper->pass->run.network->modules;
    bool *needed = rn_alloc(modules->count, sizeof *needed);
    rn_module_mark_reads(stepper->output, needed, false);
    const RnModule *fault = NULL;
    for (size_t i = 0; i < modules->count; i++) {
        const RnModule *module = modules->items[i];
        const RnInput *input = rn_module_as_input(module);
        if (!needed[module->node->id])
            continue;
        if (input && input->form == RN_INPUT_BOS && !stepper->labels)
            stepper->labels = module;
        else if (module->mixes_labels || (input && module->shape.labels))
            fault = fault ? fault : module;
        stepper->inside[i] = module->shape.labels && !module->parent;
    }
    free(needed);
    if (fault)
        return rn_fail(err, "%s cannot run one label at a time, since %s needs labels that are yet to come",
                       stepper->output->path, fault->path);
    if (!stepper->labels || !stepper->output->shape.labels || stepper->output->is_diagnostic)
        return rn_fail(err, "%s is %s, expected a node over the labels of a bos:KEY", stepper->output->path,
                       rn_shape_describe(&stepper->output->shape).text);
    return true;
}

static bool find_joint(RnStepper *stepper, const RnModule *module, RnError *err) {
    const RnModules *modules = &stepper->pass->run.network->modules;
    const RnModule *node = module->node;
    if (!is_lattice(module)) {
        for (size_t i = 0; i < stepper->joined.count; i++)
            if (stepper->joined.items[i] == module)
                return true;
        RN_PUSH(&stepper->joined, modules->items[module->id]);
        stepper->result = !stepper->result && module->shape.labels ? module : stepper->result;
        return true;
    }
    if (stepper->joint[node->id])
        return true;
    stepper->joint[node->id] = true;
    for (size_t i = 0; i < modules->count; i++)
        if (modules->items[i]->node == node && (modules->items[i]->follows_frames || node->type == &rn_module_previous))
            return rn_fail(err, "%s cannot run one frame at a time, since %s needs other frames or labels",
                           stepper->output->path, modules->items[i]->path);
    for (size_t i = 0; i < node->reads.count; i++)
        if (!find_joint(stepper, node->reads.items[i], err))
            return false;
    return true;
}

RnStepper *rn_stepper_new(RnPass *pass, const char *output, RnError *err) {
    if (!rn_pass_want(pass, output, err))
        return NULL;
    const RnNetwork *network = pass->run.network;
    RnStepper *stepper = RN_NEW(RnStepper);
    stepper->pass = pass;
    stepper->output = rn_network_find(network, output);
    stepper->inside = rn_alloc(network->modules.count, sizeof *stepper->inside);
    stepper->joint = rn_alloc(network->modules.count, sizeof *stepper->joint);
    stepper->shown = rn_alloc(network->modules.count, sizeof *stepper->shown);
    stepper->shown[stepper->output->id] = true;
    stepper->beam = USUAL_BEAM;
    rn_tape_init(&stepper->tape, pass->tape.device, pass->tape.profile);
    stepper->tape.logit_count = rn_axes_channels(&stepper->output->shape.axes);
    /* The decoder takes the memory that the encoder has given back. */
    stepper->tape.heap.lender = &pass->tape.heap;
    if (!is_lattice(stepper->output))
        stepper->result = stepper->output;
    if (find_inside(stepper, err) && (stepper->result || find_joint(stepper, stepper->output, err)))
        return stepper;
    rn_stepper_free(stepper);
    return NULL;
}

void rn_stepper_free(RnStepper *stepper) {
    if (!stepper)
        return;
    rn_tape_free(&stepper->tape);
    rn_arena_free(&stepper->lasting);
    free(stepper->inside);
    free(stepper->joint);
    free(stepper->shown);
    free(stepper->joined.items);
    free(stepper);
}

void rn_stepper_expect(RnStepper *stepper, int64_t beam) {
    stepper->beam = beam;
}

/* All sequences share a step's reading of the weights, so a large decoder is worth more memory. */
double rn_stepper_batch_seconds(const RnStepper *stepper) {
    RnRun *run = &stepper->pass->run;
    double rate = 0, weights = 0;
    for (size_t i = 0; i < run->network->modules.count; i++) {
        const RnModule *module = run->network->modules.items[i];
        const RnCall call = {.run = run, .tape = run->tape, .module = module, .beam = stepper->beam};
        if (!stepper->inside[module->node->id])
            continue;
        if (module->type->prepared_rate)
            rate += module->type->prepared_rate(module->self, &call);
        for (size_t j = 0; !module->shares && j < module->params.count; j++)
            weights += (double)module->params.items[j]->count * rn_weight_bits(&module->params.items[j]->tensor) / 8;
    }
    return rate > 0 ? fmax(LEAST_PREPARED_BYTES, weights / 3) / rate : INFINITY;
}

bool rn_stepper_begin(RnStepper *stepper, RnError *err) {
    RnPass *pass = stepper->pass;
    rn_run_outer_values(&pass->run, stepper->inside);
    if (!rn_pass_check(pass, &pass->tape, err))
        return false;
    rn_tape_reset(&stepper->tape);
    rn_arena_reset(&stepper->lasting);
    stepper->tape.tags = pass->tape.tags;
    stepper->run = rn_run_inner(&pass->run, stepper->inside, true, stepper->beam);
    stepper->run->tape = &stepper->tape;
    stepper->run->wanted = stepper->shown;
    stepper->run->steps =
        rn_steps_new(&stepper->tape, &stepper->lasting, pass->run.root, 2 * pass->run.network->modules.count);
    stepper->begun = rn_tape_mark(&stepper->tape);
    return rn_pass_check(pass, &pass->tape, err) && rn_pass_check(pass, &stepper->tape, err);
}

void rn_stepper_restart(RnStepper *stepper) {
    rn_steps_forget(stepper->run->steps, 2 * stepper->run->network->modules.count);
}

bool rn_stepper_takes_runs(const RnStepper *stepper) {
    const RnSteps *steps = stepper->run->steps;
    return steps->first > 0 && !steps->has_read_slot && stepper->joined.count == 0;
}

void rn_stepper_show(RnStepper *stepper, const char *output, bool shown) {
    stepper->shown[rn_network_find(stepper->pass->run.network, output)->id] = shown;
}

const RnTensor *rn_stepper_shown(const RnStepper *stepper, const char *output) {
    return stepper->run->values[rn_network_find(stepper->run->network, output)->id];
}

int64_t rn_stepper_frames(const RnStepper *stepper, int64_t sequence) {
    const RnRun *outer = &stepper->pass->run;
    int64_t frames = 0;
    for (size_t i = 0; i < outer->network->modules.count; i++) {
        const RnModules *reads = &outer->network->modules.items[i]->reads;
        for (size_t j = 0; stepper->inside[i] && j < reads->count; j++)
            if (reads->items[j]->shape.frames && !stepper->inside[reads->items[j]->node->id])
                frames = RN_MAX(frames, rn_layout_length(outer->values[reads->items[j]->id]->layout, sequence));
    }
    return frames;
}

static void drop_last_call(RnStepper *stepper) {
    rn_tape_release(&stepper->tape, stepper->begun);
    memset(stepper->run->values, 0, stepper->run->network->modules.count * sizeof *stepper->run->values);
}

RnTensor *rn_stepper_step(RnStepper *stepper, const int32_t *parents, const int32_t *labels, int64_t count,
                          int32_t *first, RnError *err) {
    RnRun *run = stepper->run;
    RnTape *tape = &stepper->tape;
    drop_last_call(stepper);
    /* The first step takes the memory and loads the kernels that the others use. */
    const bool is_graph = tape->device->begin_graph && run->steps->count > run->steps->root->rows;
    if (is_graph)
        tape->device->begin_graph(tape->device);
    rn_steps_advance(run->steps, parents, count);
    *first = run->steps->first;
    int32_t *copy = RN_HOST_ARRAY(tape, int32_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (labels[i] < 0 || labels[i] >= stepper->labels->shape.classes)
            rn_tape_fail(tape, "%s has no label %d", stepper->labels->path, labels[i]);
        copy[i] = labels[i];
    }
    run->values[stepper->labels->id] = rn_op_labels(tape, run->steps->layout, (RnAxes){0}, copy);
    rn_run_keep_previous(run);
    for (size_t i = 0; i < stepper->joined.count; i++)
        if (stepper->joined.items[i]->shape.labels)
            rn_steps_keep(run->steps, rn_output_slot(stepper->joined.items[i]),
                          rn_run_value(run, stepper->joined.items[i]));
    RnTensor *result = rn_run_value(run, stepper->result);
    if (is_graph)
        tape->device->end_graph(tape->device);
    return rn_pass_check(stepper->pass, tape, err) ? result : NULL;
}

/* A node's row at one frame for each hypothesis, as a lattice of one frame. */
static RnTensor *at_frames(RnStepper *stepper, RnTensor *x, const RnLayout *lattice, const int32_t *frames) {
    int32_t *index = rn_tape_owners(&stepper->tape, lattice->parent);
    for (int64_t i = 0; i < lattice->rows; i++) {
        if (frames[i] < 0 || frames[i] >= rn_layout_length(x->layout, index[i]))
            rn_tape_fail(&stepper->tape, "sequence \"%s\" has no frame %d", stepper->tape.tags[index[i]], frames[i]);
        index[i] = x->layout->offsets[index[i]] + frames[i];
    }
    return rn_op_gather(&stepper->tape, x, lattice, lattice->rows, index, 0);
}

RnTensor *rn_stepper_join(RnStepper *stepper, const int32_t *hypotheses, const int32_t *frames, int64_t count,
                          RnError *err) {
    RnRun *run = stepper->run;
    drop_last_call(stepper);
    run->steps->layout = NULL;
    const RnLayout *layout = rn_steps_layout(run->steps, hypotheses, count);
    const RnLayout *lattice = rn_tape_layout(&stepper->tape, layout, count, NULL);
    for (size_t i = 0; i < stepper->joined.count; i++) {
        const RnModule *read = stepper->joined.items[i];
        if (read->shape.labels)
            run->values[read->id] =
                rn_steps_read(run->steps, rn_output_slot(read), hypotheses, layout, read->shape.axes, NULL);
        else if (read->shape.frames)
            run->values[read->id] = at_frames(stepper, run->outer->values[read->id], lattice, frames);
    }
    RnTensor *result = rn_run_value(run, stepper->output);
    return rn_pass_check(stepper->pass, &stepper->tape, err) ? result : NULL;
}
