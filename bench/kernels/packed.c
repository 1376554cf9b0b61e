/* Products with packed weights, as inference has them. */
#include <stdio.h>

#include "bench.h"
#include "kernel/packed.h"

typedef struct {
    int64_t rows, in, out;
    RnUnaryOp activation;
} Shape;

typedef struct {
    Shape shape;
    RnDtype dtype;
} Product;

/* The pool's bits serve as weights of any dtype, since the time does not depend on them. */
static void run(Bench *bench, RnDevice *device, const void *context) {
    const Product *product = context;
    const Shape s = product->shape;
    RnPackedWeights weights = {{1, 1, s.in, s.out, false}, product->dtype, .input_norm = 100};
    weights.words = (uint32_t *)bench_operand(bench, RN_PACKED_BANKS * rn_packed_bank_words(&weights));
    weights.scales = weights.dtype == RN_I8 ? bench_operand(bench, s.out) : NULL;
    RnPackedProduct call = {&weights, s.rows, .x = bench_operand(bench, s.rows * s.in)};
    call.epilogue = (RnEpilogue){bench_operand(bench, s.out), .activation = s.activation};
    call.y = bench_operand(bench, s.rows * s.out);
    device->packed->multiply(device, &call);
}

void bench_packed(Bench *bench) {
    static const char *const activations[RN_UNARY_COUNT] = {
        [RN_IDENTITY] = "", [RN_SWISH] = ", swish", [RN_GELU] = ", GELU"};
    static const RnDtype dtypes[] = {RN_F32, RN_I8};
    static const Shape shapes[] = {{870, 1024, 4096, RN_SWISH}, {870, 4096, 1024, RN_IDENTITY},
                                   {1160, 768, 3072, RN_GELU},  {1160, 768, 768, RN_IDENTITY},
                                   {4000, 1536, 512, RN_GELU},  {1500, 512, 1536, RN_IDENTITY},
                                   {6, 512, 2048, RN_GELU}};
    for (size_t d = 0; d < RN_COUNT(dtypes); d++) {
        for (const Shape *s = shapes; s < shapes + RN_COUNT(shapes); s++) {
            char name[64];
            snprintf(name, sizeof name, "%ld rows, %ld to %ld: %s%s", (long)s->rows, (long)s->in, (long)s->out,
                     rn_dtype_name(dtypes[d]), activations[s->activation]);
            bench_row(bench, name, 2.0 * (double)(s->rows * s->in * s->out), 1, run, &(Product){*s, dtypes[d]});
        }
    }
}
