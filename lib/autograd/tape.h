/* The tape owns one batch's tensors, and records the ops that made them so that gradients can be taken.
 *
 * The first failure sticks: after it no kernel is launched and new tensors have no data. So code that builds on the
 * tape checks nothing, and whoever drives it asks rn_tape_check() at the end. */
#pragma once

#include "autograd/heap.h"
#include "autograd/profile.h"

typedef struct RnTape RnTape;
typedef struct RnOp RnOp;

enum { RN_MAX_INPUTS = 6 };
typedef struct {
    RnTensor *at[RN_MAX_INPUTS]; /* any may be NULL */
} RnInputs;
#define RN_INPUTS(...) ((RnInputs){{__VA_ARGS__}})

/* Adds to the inputs' gradients. It owns the output's gradient, and may change it. */
typedef void RnBackward(RnTape *tape, const RnOp *op);

struct RnOp {
    RnBackward *backward;
    RnTensor *output; /* NULL: the op runs whatever has a gradient */
    RnInputs inputs;
    void *saved;
    const char *path;
    size_t blocks_end;
};

typedef struct {
    void *data;
    size_t bytes;
    bool pinned;
} RnBlock;

typedef struct {
    uint64_t key;
    RnBlock block;
} RnConstant;

/* A product whose launch is put off until the next one, in case that is the norm of its result. */
typedef struct {
    RnMatmul product; /* none if y.data is NULL */
    const char *path;
} RnHeldProduct;

typedef struct {
    bool is_open;
    void *waiting; /* what the first layer's op has saved */
} RnLstmPair;

struct RnTape {
    RnDevice *device;
    RnProfile *profile;
    const char *path;        /* of the module that is running, for errors and the profile */
    const char *const *tags; /* of the batch's sequences, for errors; may be NULL */
    bool recording;
    bool check_finite;        /* in the backward pass */
    bool without_chance;      /* as in RnPassMode */
    bool has_hidden_reads;    /* an op reads more than its inputs, so the counts of uses cannot be trusted */
    RnDtype activations;      /* what products give, and others may keep; see ops.h */
    bool has_rounded_weights; /* the parameters' copies in bfloat16 are up to date */
    int64_t logit_count;      /* a packed linear layer with so many outputs gives them digests */
    uint64_t random_key, draws;
    RnError error;
    RnHeldProduct held;
    RnLstmPair lstm_pair;

    RnArena arena;
    RnHeap heap;
    RN_LIST(RnBlock) blocks;
    RN_LIST(RnOp) ops;
    RN_LIST(RnConstant) constants;
};

void rn_tape_init(RnTape *tape, RnDevice *device, RnProfile *profile);
void rn_tape_reset(RnTape *tape); /* drops the tensors, the ops and the error */
void rn_tape_free(RnTape *tape);

static inline bool rn_tape_failed(const RnTape *tape) {
    return tape->error.kind != RN_ERROR_NONE;
}
void rn_tape_fail(RnTape *tape, const char *format, ...) RN_PRINTF(2, 3);
/* Also takes up an error of the device's. */
RN_MUST_USE bool rn_tape_check(RnTape *tape, RnError *err);

/* RN_LAUNCH(tape, fill, flops, .y = y, .count = n) calls a kernel; RN_LAUNCH_WITH takes a pointer to its arguments. */
#define RN_KERNEL(name, Arguments)                                                                                     \
    typedef Arguments RnArgumentsOf_##name;                                                                            \
    void rn_launch_##name(RnTape *tape, double flops, const Arguments *arguments);
#include "kernel/kernels.def"
#undef RN_KERNEL
#define RN_LAUNCH_WITH(tape, name, flops, arguments) rn_launch_##name(tape, flops, arguments)
#define RN_LAUNCH(tape, name, flops, ...) rn_launch_##name(tape, flops, &(const RnArgumentsOf_##name){__VA_ARGS__})
/* For the product of an op that is recorded, so that no sweep takes its memory. */
void rn_launch_product_later(RnTape *tape, const RnMatmul *product);
void rn_launch_held_product(RnTape *tape);
/* Together with the held product, if it can be. */
void rn_launch_norm_after_product(RnTape *tape, const RnLayerNorm *norm);
/* Of two LSTM layers between these, the first may wait so that both are launched at once. Nothing between them may read
 * its output. Not for the host. */
void rn_begin_lstm_pair(RnTape *tape);
void rn_end_lstm_pair(RnTape *tape);
/* `data` is as `from` describes it, and `target` as `to` does. Only their dtypes and paddings differ. */
void rn_tape_convert(RnTape *tape, const RnTensor *from, const float *data, const RnTensor *to, RnTarget target);

/* Memory. Nothing is zeroed but the host's. */
#define RN_HOST_ARRAY(tape, Type, count) ((Type *)rn_arena_alloc(&(tape)->arena, (size_t)(count), sizeof(Type)))
void *rn_tape_take(RnTape *tape, int64_t count); /* for `count` floats or labels */
/* Outside the blocks that marks and sweeps know: it lasts until it is given to the heap, or the tape is reset. */
void *rn_tape_take_lasting(RnTape *tape, int64_t count);
RnTensor *rn_tape_view(RnTape *tape, const RnLayout *layout, int64_t rows, RnAxes axes, void *data);
RnTensor *rn_tape_tensor(RnTape *tape, const RnLayout *layout, int64_t rows, RnAxes axes);
RnTensor *rn_tape_tensor_like(RnTape *tape, const RnTensor *x); /* like the two above, of float32 */
RnTensor *rn_tape_typed_tensor(RnTape *tape, RnDtype dtype, const RnLayout *layout, int64_t rows, RnAxes axes);
/* How many floats of memory a tensor's data takes, and so its gradient or slope. */
int64_t rn_tensor_floats(const RnTensor *x);
/* `host` holds `count` floats or labels in the tape's arena, and must not change. The result outlives sweeps. */
const void *rn_tape_upload(RnTape *tape, const void *host, int64_t count);
/* Waits for the device. NULL after a failure. */
void *rn_tape_download(RnTape *tape, const void *data, int64_t count);
/* A table that is computed once on the host, and stays on the device until the tape is freed. `recipe` identifies it,
 * byte for byte together with `make`. */
typedef void RnConstantMaker(const void *recipe, void *table);
void *rn_tape_constant(RnTape *tape, RnConstantMaker *make, const void *recipe, size_t recipe_size, int64_t count);

typedef struct {
    size_t blocks, ops;
    RnArenaMark arena;
} RnTapeMark;
RnTapeMark rn_tape_mark(const RnTape *tape);
/* Drops all that was made since the mark. */
void rn_tape_release(RnTape *tape, RnTapeMark mark);
void rn_tape_release_blocks(RnTape *tape, size_t first); /* the device memory alone */
/* Unless an op was recorded since the mark, frees the device memory taken since, but for `kept` and what is pinned. */
void rn_tape_sweep(RnTape *tape, RnTapeMark mark, const RnTensor *kept);
void rn_tape_pin(RnTape *tape, RnTensor *tensor);

/* The key for the next call site that wants random bits. */
uint64_t rn_tape_draw(RnTape *tape);

/* Recording. rn_tape_record() returns the output, and copies what is saved. It asserts that no input is
 * bfloat16. An op that knows that dtype calls the second, and only the conversion may read padded rows. */
bool rn_tape_will_record(const RnTape *tape, RnInputs inputs);
RnTensor *rn_tape_record(RnTape *tape, RnBackward *backward, RnTensor *output, RnInputs inputs, const void *saved,
                         size_t saved_size);
RnTensor *rn_tape_record_typed(RnTape *tape, RnBackward *backward, RnTensor *output, RnInputs inputs, const void *saved,
                               size_t saved_size);
RnTensor *rn_tape_record_conversion(RnTape *tape, RnBackward *backward, RnTensor *output, RnTensor *input);
/* Where a tensor's gradient goes; nowhere if it is NULL or needs none. The second is for kernels that always add. */
RnTarget rn_tape_gradient(RnTape *tape, RnTensor *x);
float *rn_tape_gradient_sum(RnTape *tape, RnTensor *x);
/* Adds one tensor's gradient to that of another of its size and dtype, by handing the memory over where it can. */
void rn_tape_pass_gradient(RnTape *tape, RnTensor *from, RnTensor *to);

/* Runs the ops since the mark backwards, and frees their memory as it goes. `done`, if set, hears of each parameter
 * whose last op has run. */
typedef void RnParameterDone(void *context, RnTensor *parameter);
void rn_tape_backward(RnTape *tape, RnTapeMark mark, RnParameterDone *done, void *context);
bool rn_tape_is_finite(RnTape *tape, const float *data, int64_t count);        /* waits for the device */
bool rn_tape_is_finite_as(RnTape *tape, const RnTensor *x, const float *data); /* x's data or gradient */
