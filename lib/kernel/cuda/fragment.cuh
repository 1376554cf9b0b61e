/* Products of small matrices inside a kernel, with operands of type T: on tensor cores for __nv_bfloat16, and with
 * plain multiply-adds for float. Sums are float either way. */
#pragma once

#include <cuda_bf16.h>
#include <mma.h>
#include <type_traits>

#include "kernel/cuda/launch.cuh"

enum { RN_FRAGMENT = 16 };

/* How an operand lies in memory. */
enum RnOrder { RN_BY_ROW, RN_BY_COLUMN };

/* 16 x 16 sums, spread over a warp, all of whose threads must make each call with the same arguments. Addresses are
 * aligned to 32 bytes and strides to 16, except those of float operands. */
template <typename T> struct RnFragment;

template <> struct RnFragment<float> {
    enum { SIZE = 8 }; /* two rows by four columns */
    struct {
        float x[SIZE];
    } sums;

    static __device__ int row(int i) {
        return threadIdx.x % RN_WARP / 4 + i / 4 * 8;
    }

    static __device__ int column(int i) {
        return threadIdx.x % 4 + i % 4 * 4;
    }

    template <RnOrder A, RnOrder B>
    __device__ void add_product(const float *a, int a_stride, const float *b, int b_stride) {
#pragma unroll
        for (int k = 0; k < RN_FRAGMENT; k++) {
            const float upper = a[A == RN_BY_ROW ? row(0) * a_stride + k : k * a_stride + row(0)];
            const float lower = a[A == RN_BY_ROW ? row(4) * a_stride + k : k * a_stride + row(4)];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float factor = b[B == RN_BY_ROW ? k * b_stride + column(i) : column(i) * b_stride + k];
                sums.x[i] += upper * factor;
                sums.x[i + 4] += lower * factor;
            }
        }
    }

    __device__ void load(const float *from, int stride) {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            sums.x[i] = from[row(i) * stride + column(i)];
    }

    __device__ void store(float *to, int stride) const {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            to[row(i) * stride + column(i)] = sums.x[i];
    }
};

template <> struct RnFragment<__nv_bfloat16> {
    using Sums = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float>;
    template <typename Use, RnOrder ORDER>
    using Operand = nvcuda::wmma::fragment<
        Use, 16, 16, 16, __nv_bfloat16,
        std::conditional_t<ORDER == RN_BY_ROW, nvcuda::wmma::row_major, nvcuda::wmma::col_major>>;
    enum { SIZE = Sums::num_elements };
    Sums sums;

    template <RnOrder A, RnOrder B>
    __device__ void add_product(const __nv_bfloat16 *a, int a_stride, const __nv_bfloat16 *b, int b_stride) {
        Operand<nvcuda::wmma::matrix_a, A> left;
        Operand<nvcuda::wmma::matrix_b, B> right;
        nvcuda::wmma::load_matrix_sync(left, a, a_stride);
        nvcuda::wmma::load_matrix_sync(right, b, b_stride);
        nvcuda::wmma::mma_sync(sums, left, right, sums);
    }

    __device__ void load(const float *from, int stride) {
        nvcuda::wmma::load_matrix_sync(sums, from, stride, nvcuda::wmma::mem_row_major);
    }

    __device__ void store(float *to, int stride) const {
        nvcuda::wmma::store_matrix_sync(to, sums, stride, nvcuda::wmma::mem_row_major);
    }
};

template <typename T> __device__ void rn_fragment_add(RnFragment<T> &to, const RnFragment<T> &from) {
#pragma unroll
    for (int i = 0; i < RnFragment<T>::SIZE; i++)
        to.sums.x[i] += from.sums.x[i];
}

/* An operand in shared memory. Its rows are padded so that a column spreads over the banks. */
template <typename T, int ROWS, int COLUMNS> struct alignas(32) RnOperandTile {
    enum { STRIDE = COLUMNS + (sizeof(T) == 2 ? 8 : 1) };
    T at[ROWS][STRIDE];
};

/* Where sums are stored in shared memory. */
template <int ROWS, int COLUMNS> struct alignas(32) RnSumTile {
    enum { STRIDE = COLUMNS + 8 };
    float at[ROWS][STRIDE];
};

/* ROWS x COLUMNS sums in the registers of a block of THREADS. They start as 0. */
template <typename T, int ROWS, int COLUMNS, int THREADS> class RnBlockSums {
    enum { WARPS = THREADS / RN_WARP, ACROSS = COLUMNS / RN_FRAGMENT, COUNT = ROWS / RN_FRAGMENT * ACROSS };
    RnFragment<T> fragments[(COUNT + WARPS - 1) / WARPS] = {};

    /* Calls visit(place in `fragments`, row, column) for each fragment of this warp. */
    template <typename Visit> static __device__ void for_each(Visit visit) {
#pragma unroll
        for (int i = 0; i * WARPS < COUNT; i++) {
            const int index = i * WARPS + threadIdx.x / RN_WARP;
            if (COUNT % WARPS == 0 || index < COUNT)
                visit(i, index / ACROSS * RN_FRAGMENT, index % ACROSS * RN_FRAGMENT);
        }
    }

  public:
    /* Adds a b, of which the first `depth` terms, rounded up to a fragment, are not 0. RN_BY_COLUMN transposes. */
    template <RnOrder A, RnOrder B, typename Left, typename Right>
    __device__ void add_product(const Left &a, const Right &b, int depth) {
        for (int k = 0; k < depth; k += RN_FRAGMENT)
            for_each([&](int i, int row, int column) {
                fragments[i].template add_product<A, B>(A == RN_BY_ROW ? &a.at[row][k] : &a.at[k][row], Left::STRIDE,
                                                        B == RN_BY_ROW ? &b.at[k][column] : &b.at[column][k],
                                                        Right::STRIDE);
            });
    }

    __device__ void add(const RnBlockSums &other) {
        for_each([&](int i, int, int) { rn_fragment_add(fragments[i], other.fragments[i]); });
    }

    template <typename Tile> __device__ void store(Tile &to) const {
        for_each([&](int i, int row, int column) { fragments[i].store(&to.at[row][column], Tile::STRIDE); });
    }

    /* Adds to dense rows in global memory. */
    __device__ void add_to(float *to) const {
        for_each([&](int i, int row, int column) {
            RnFragment<T> total;
            total.load(to + row * COLUMNS + column, COLUMNS);
            rn_fragment_add(total, fragments[i]);
            total.store(to + row * COLUMNS + column, COLUMNS);
        });
    }
};
