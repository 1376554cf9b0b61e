/* Launching kernels, and the shapes of work that most of them have. No sum uses atomics, so results repeat. */
#pragma once

#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

#include "kernel/cuda/cuda.h"

#define RN_DEVICE __device__ __forceinline__ static
#define RN_FULL_WARP 0xffffffffu

enum { RN_WARP = 32, RN_BLOCK = 256 };

RN_ANY_DEVICE int64_t rn_divide_up(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

#ifdef __CUDACC__
/* The bytes that the launch asked for, aligned to 128. */
RN_DEVICE void *rn_dynamic_shared() {
    extern __shared__ __align__(128) char dynamic_shared[];
    return dynamic_shared;
}
#endif

/* An empty grid is no work. */
template <typename... Parameters, typename... Arguments>
static void rn_launch(RnDevice *device, void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                      const Arguments &...arguments) {
    if (grid.x == 0 || grid.y == 0 || grid.z == 0 || rn_cuda_has_failed(device))
        return;
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.dynamicSmemBytes = shared_bytes;
    config.stream = rn_cuda_of(device)->stream;
    if (shared_bytes > 32 * 1024) /* with its static part, it may pass the 48 KiB that need no asking */
        rn_cuda_check(device,
                      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared_bytes),
                      "asking for shared memory");
    rn_cuda_check(device, cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <typename T> static T *rn_scratch(RnDevice *device, RnScratchLevel level, int64_t count) {
    return (T *)rn_cuda_scratch(device, level, (size_t)count * sizeof(T));
}

template <typename Work> __global__ static void __launch_bounds__(RN_BLOCK) rn_each_kernel(int64_t count, Work work) {
    const int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        work(i);
}

/* work(i), on a thread each. */
template <typename Work> static void rn_for_each(RnDevice *device, int64_t count, Work work) {
    const int64_t block = RN_MIN(rn_divide_up(count, RN_WARP) * RN_WARP, (int64_t)RN_BLOCK);
    rn_launch(device, rn_each_kernel<Work>, (unsigned)rn_divide_up(count, RN_BLOCK), (unsigned)block, 0, count, work);
}

template <int STEP, typename Work> struct RnElementWork {
    int64_t steps;
    Work work;
    __device__ void operator()(int64_t i) const {
        const int64_t row = i / steps;
        work(row, (i - row * steps) * STEP);
    }
};

/* work(row, column) for every STEP-th column, on a thread each. */
template <int STEP = 1, typename Work>
static void rn_for_each_element(RnDevice *device, int64_t rows, int64_t columns, Work work) {
    const int64_t steps = rn_divide_up(columns, STEP);
    rn_for_each(device, rows * steps, RnElementWork<STEP, Work>{steps, work});
}

/* A team is the threads that share a row: one, a warp or a block, along x. */
template <typename Work> __global__ static void __launch_bounds__(RN_BLOCK) rn_row_kernel(int64_t rows, Work work) {
    const int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    if (row < rows)
        work(row);
}

/* work(row), on all threads of a team whose size suits `columns`. */
template <typename Work> static void rn_for_each_row(RnDevice *device, int64_t rows, int64_t columns, Work work) {
    const unsigned size = columns <= 8 ? 1 : columns <= 1024 ? RN_WARP : RN_BLOCK, teams = RN_BLOCK / size;
    rn_launch(device, rn_row_kernel<Work>, (unsigned)rn_divide_up(rows, teams), dim3(size, teams), 0, rows, work);
}

/* This thread's share of a row. */
#define RN_FOR_TEAM(i, count) for (int64_t i = threadIdx.x; (i) < (count); (i) += blockDim.x)

RN_DEVICE void rn_team_wait() {
    if (blockDim.x > RN_WARP)
        __syncthreads();
    else if (blockDim.x == RN_WARP)
        __syncwarp();
}

struct RnPair {
    float first, second;
};

/* The operations of folds. All are commutative, so every lane of a warp comes to the same bits. */
struct RnSum {
    template <typename T> __device__ T operator()(T a, T b) const {
        return a + b;
    }
    __device__ RnPair operator()(RnPair a, RnPair b) const {
        return {a.first + b.first, a.second + b.second};
    }
};

struct RnLargest { /* NaN wins */
    template <typename T> __device__ T operator()(T a, T b) const {
        return b > a || b != b ? b : a;
    }
};

template <typename T, typename Op> RN_DEVICE T rn_warp_fold(T value, Op op) {
    for (int distance = RN_WARP / 2; distance > 0; distance /= 2) {
        int words[sizeof(T) / 4];
        memcpy(words, &value, sizeof value);
        for (int &word : words)
            word = __shfl_xor_sync(RN_FULL_WARP, word, distance);
        T other;
        memcpy(&other, words, sizeof other);
        value = op(value, other);
    }
    return value;
}

/* All threads of the team call this, and all get the result. */
template <typename T, typename Op> RN_DEVICE T rn_team_fold(T value, Op op) {
    if (blockDim.x == 1)
        return value;
    value = rn_warp_fold(value, op);
    if (blockDim.x == RN_WARP)
        return value;
    __shared__ T of_warps[RN_WARP];
    if (threadIdx.x % RN_WARP == 0)
        of_warps[threadIdx.x / RN_WARP] = value;
    __syncthreads();
    value = of_warps[0];
    for (unsigned warp = 1; warp < blockDim.x / RN_WARP; warp++)
        value = op(value, of_warps[warp]);
    __syncthreads();
    return value;
}

RN_DEVICE void rn_put(RnTarget target, int64_t index, float value) {
    target.data[index] = target.add ? target.data[index] + value : value;
}
