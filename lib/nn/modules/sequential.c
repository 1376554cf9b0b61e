#include "nn/module.h"

typedef struct {
    const RnValue *layers;
} Sequential;

static const RnOptionSpec options[] = {
    RN_OPT_VALUE(Sequential, layers, .required = true, .help = "a list of dicts with a class, named 0, 1 and so on"),
    {0},
};

static void init(void *self, RnBuild *build) {
    const RnValue *layers = ((Sequential *)self)->layers;
    if (!rn_value_is(layers, RN_VALUE_LIST)) {
        rn_build_fail(build, "layers is %s, expected a list", layers ? rn_value_brief(layers).text : "None");
        return;
    }
    const RnShape *shape = build->in;
    for (size_t i = 0; i < layers->count && !rn_build_failed(build); i++)
        shape = &RN_CHILD(build, rn_arena_format(build->arena, "%zu", i), NULL, shape, .spec = layers->items[i])->shape;
    *build->out = *shape;
}

static RnTensor *forward(const void *self, const RnCall *call) {
    (void)self;
    const RnTapeMark mark = rn_tape_mark(call->tape);
    RnTensor *x = call->x;
    for (size_t i = 0; i < call->module->children.count; i++) {
        x = rn_call(call, call->module->children.items[i], x);
        rn_tape_sweep(call->tape, mark, x);
    }
    return x;
}

const RnModuleType rn_module_sequential = {.help = "Sub-modules, each applied to the result of the one before.",
                                           .size = sizeof(Sequential),
                                           .options = options,
                                           .init = init,
                                           .forward = forward,
                                           .takes_labels = true,
                                           .is_stack = true};
