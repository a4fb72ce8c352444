// Kernels whose blocks meet in memory, or seem to.
#include <cassert>
#include <cuda/atomic>

#include "common.h"

#define INTS ((int *)out)
#define WORDS ((unsigned *)out)
#define LONGS ((unsigned long long *)out)

KERNEL(sum) {
    if (X < w) atomicAdd(out, in[X]);
}

KERNEL(sum_of_doubles) { atomicAdd((double *)out, in[X]); }

KERNEL(statistics) {
    atomicSub(INTS, INDICES[X]);
    atomicMin(INTS + 1, INDICES[X]);
    atomicMax(WORDS + 2, INDICES[X]);
    atomicAnd(INTS + 3, INDICES[X]);
    atomicOr(LONGS + 2, INDICES[X]);
    atomicXor(INTS + 6, INDICES[X]);
    atomicInc(WORDS + 7, ~0u);
    atomicDec(WORDS + 8, ~0u);
}

KERNEL(relaxed_count) {
    cuda::atomic_ref<int, cuda::thread_scope_device>(*INTS).fetch_add(1, cuda::memory_order_relaxed);
}

KERNEL(releasing_count) {
    cuda::atomic_ref<int, cuda::thread_scope_device>(*INTS).fetch_add(1, cuda::memory_order_release);
}

KERNEL(histogram_of_bytes) { atomicAdd(&INTS[((const unsigned char *)in)[X]], 1); }

KERNEL(histogram) { atomicAdd(&INTS[INDICES[X]], 1); }

KERNEL(histogram_through_shared_memory) {
    __shared__ int bins[32];
    if (threadIdx.x < 32) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[INDICES[X] & 31], 1);
    __threadfence_block();
    __syncthreads();
    if (threadIdx.x < 32) atomicAdd(&INTS[threadIdx.x], ((volatile int *)bins)[threadIdx.x]);
}

KERNEL(sums_of_three) { atomicAdd(&out[X / 3], in[X]); }

KERNEL(tickets_per_block) { ((int *)aux)[X] = atomicAdd(&INTS[blockIdx.x], 1); }

KERNEL(tickets) { ((int *)aux)[X] = atomicAdd(INTS, 1); }

KERNEL(wrapping_count) { atomicInc(WORDS, 7); }

KERNEL(swapping_if_equal) { atomicCAS(INTS, X, X + 1); }

KERNEL(two_operations) {
    atomicAdd(INTS, 1);
    atomicMax(INTS, X);
}

KERNEL(two_types) {
    atomicMin(INTS, X);
    atomicMin(WORDS, X);
}

KERNEL(resetting_and_counting) {
    if (X == 0) *INTS = 0;
    atomicAdd(INTS, 1);
}

KERNEL(looking_before_counting) {
    if (INDICES[X] > *INTS) atomicMax(INTS, INDICES[X]);
}

KERNEL(scatter) { out[INDICES[X]] = in[X]; }

KERNEL(scatter_by_exchange) { atomicExch(&out[INDICES[X]], in[X]); }

KERNEL(scatter_and_add) { out[INDICES[X]] += in[X]; }

KERNEL(scatter_vectors) { ((float4 *)out)[INDICES[X]] = ((const float4 *)in)[X]; }

KERNEL(scatter_vectors_and_scalars) {
    ((float4 *)out)[INDICES[X]] = ((const float4 *)in)[X];
    out[INDICES[X + 1]] = 1;
}

KERNEL(scatter_words_and_bytes) {
    out[INDICES[X]] = in[X];
    ((char *)out)[INDICES[X + 1]] = 1;
}

KERNEL(flagging_a_change) {
    if (X < w && out[X] != in[X]) out[X] = in[X], *(bool *)aux = true;
}

KERNEL(flagging_once) {
    if (in[X] > 0 && !*INTS) *INTS = 1;
}

KERNEL(keeping_the_greatest) {
    if (in[X] > *out) *out = in[X];
}

KERNEL(overlapping_by_one) { out[X] = out[X + 1] = in[X]; }

KERNEL(gather) { out[X] = in[INDICES[X]]; }

KERNEL(polling_by_index) {
    while (__ldcg(&out[INDICES[X]]) == 0) {}
    out[X] = 1;
}

KERNEL(red_black) {
    if (X < 1 || Y < 1 || X >= w - 1 || Y >= h - 1 || (X + Y) % 2 != d) return;
    int at = Y * w + X;
    out[at] = out[at - 1] + out[at + 1] + out[at - w] + out[at + w];
}

KERNEL(gauss_seidel) {
    if (X < 1 || Y < 1 || X >= w - 1 || Y >= h - 1) return;
    int at = Y * w + X;
    out[at] = out[at - 1] + out[at + 1] + out[at - w] + out[at + w];
}

// Each block fills one tile of an antidiagonal from the row above it and the column to its left.
KERNEL(wavefront) {
    float *tile = out + (gridDim.x - 1 - blockIdx.x) * 8 * w + blockIdx.x * 8;
    if (threadIdx.x >= 8) return;
    float edge = tile[1 + threadIdx.x] + tile[(1 + threadIdx.x) * w];
    for (int y = 1; y <= 8; y++) tile[y * w + 1 + threadIdx.x] = edge;
}

KERNEL(symmetrizing) {
    for (int x = X + 1; x < w; x++) out[x * w + X] = out[X * w + x] += in[x];
}

KERNEL(eliminating) {
    if (X > d && Y > d && X < w && Y < w) out[Y * w + X] -= out[Y * w + d] * out[d * w + X];
}

KERNEL(overshooting) { out[X] = in[X - 1] + in[X + 1]; }

KERNEL(overshooting_backwards) { out[X] = in[w - X]; }

KERNEL(asserting) {
    assert(in[X] >= 0);
    out[X] = in[X];
}

KERNEL(idly_timed) {
    clock_t start = clock();
    out[X] = in[X];
}

KERNEL(stencil_with_residual) {
    if (X < 1 || Y < 1 || X >= w - 1 || Y >= h - 1) return;
    int at = Y * w + X;
    out[at] = in[at - 1] + in[at + 1] + in[at - w] + in[at + w];
    atomicAdd((float *)aux, out[at] - in[at]);
}
