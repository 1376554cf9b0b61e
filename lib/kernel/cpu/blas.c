#include "kernel/cpu/blas.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

#include "kernel/cpu/cpu.h"

typedef int DnnlSgemm(char transpose_a, char transpose_b, int64_t m, int64_t n, int64_t k, float alpha, const float *a,
                      int64_t a_stride, const float *b, int64_t b_stride, float beta, float *c, int64_t c_stride);
typedef void CblasSgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a,
                        int a_stride, const float *b, int b_stride, float beta, float *c, int c_stride);

typedef void SetThreads(int count);

struct RnBlas {
    const char *name, *title, *package, *symbol;
    const char *files[2];
    bool (*call)(void *function, const RnMatmul *p);
    /* Once loaded. */
    void *_Atomic function;
    SetThreads *_Atomic set_threads_of_caller;
};

static bool call_onednn(void *function, const RnMatmul *p) {
    return ((DnnlSgemm *)function)(p->a.transposed ? 'T' : 'N', p->b.transposed ? 'T' : 'N', p->m, p->n, p->k, 1,
                                   p->a.data, p->a.stride, p->b.data, p->b.stride, p->y.add, p->y.data,
                                   p->y_stride) == 0;
}

static bool call_openblas(void *function, const RnMatmul *p) {
    enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED = 112 };
    ((CblasSgemm *)function)(ROW_MAJOR, p->a.transposed ? TRANSPOSED : AS_IT_IS,
                             p->b.transposed ? TRANSPOSED : AS_IT_IS, (int)p->m, (int)p->n, (int)p->k, 1, p->a.data,
                             (int)p->a.stride, p->b.data, (int)p->b.stride, p->y.add, p->y.data, (int)p->y_stride);
    return true;
}

static RnBlas onednn = {"onednn",           "oneDNN", "libdnnl-dev", "dnnl_sgemm", {"libdnnl.so.3", "libdnnl.so.2"},
                        .call = call_onednn};
static RnBlas openblas = {"openblas",    "OpenBLAS",           "libopenblas-openmp-dev",
                          "cblas_sgemm", {"libopenblas.so.0"}, .call = call_openblas};

static bool load(RnBlas *blas, RnError *err) {
#ifdef RN_HAVE_BLAS
    for (size_t i = 0; !blas->function && i < RN_COUNT(blas->files) && blas->files[i]; i++) {
        void *library = dlopen(blas->files[i], RTLD_LAZY | RTLD_LOCAL);
        if (!library)
            continue;
        /* The library's own threads would compete with ours. */
        SetThreads *set_threads_of_all = (SetThreads *)dlsym(library, "openblas_set_num_threads");
        if (set_threads_of_all)
            set_threads_of_all(1);
        blas->set_threads_of_caller = (SetThreads *)dlsym(library, "omp_set_num_threads");
        blas->function = dlsym(library, blas->symbol);
    }
    return blas->function || rn_fail(err, "%s is not installed (Debian: %s)", blas->title, blas->package);
#else
    return rn_fail_not_built(err, blas->title, blas->package);
#endif
}

const RnBlas *rn_blas_load(const char *name, RnError *err) {
    RnBlas *blas = strcmp(name, onednn.name) == 0 ? &onednn : strcmp(name, openblas.name) == 0 ? &openblas : NULL;
    if (!blas)
        rn_fail(err, "found \"%s\", expected \"own\", \"%s\" or \"%s\"", name, onednn.name, openblas.name);
    return blas && load(blas, err) ? blas : NULL;
}

const RnBlas *rn_blas_load_any(void) {
    RnError ignored = {0};
#ifdef __x86_64__ /* elsewhere, oneDNN's sgemm is plain C */
    if (load(&onednn, &ignored))
        return &onednn;
#endif
    return load(&openblas, &ignored) ? &openblas : NULL;
}

const char *rn_blas_title(const RnBlas *blas) {
    return blas->title;
}

/* The libraries refuse rows that overlap, and CBLAS counts in int. */
static bool is_ordinary(RnMatrix matrix, int64_t rows, int64_t columns) {
    return matrix.stride >= (matrix.transposed ? rows : columns) && matrix.stride <= INT_MAX &&
           RN_MAX(rows, columns) <= INT_MAX;
}

const RnBlas *rn_blas_for(const RnDevice *device, const RnMatmul *call) {
    enum { SMALLEST = 16 }; /* below this, the libraries' packing and starting up cost more than they save */
    const bool suits =
        device->precision != RN_PRECISION_BFLOAT16 && RN_MIN(call->m, RN_MIN(call->n, call->k)) >= SMALLEST &&
        is_ordinary(call->a, call->m, call->k) && is_ordinary(call->b, call->k, call->n) && call->y_stride <= INT_MAX;
    return suits ? ((const RnCpuDevice *)device)->blas : NULL;
}

bool rn_blas_multiply(const RnBlas *blas, const RnMatmul *call) {
    if (blas->set_threads_of_caller)
        blas->set_threads_of_caller(1);
    return blas->call(blas->function, call);
}
