// Kernels that must run whole, one for each reason, unless the runtime can share or keep constants.
#include <cstdio>

#include "common.h"

__device__ float weights[4] = {1, 2, 3, 4};
__device__ float total;
__device__ volatile int go;
__constant__ float factor;

KERNEL(histogram) { atomicAdd(&out[INDICES[X]], 1); }

KERNEL(volatile_copy) { out[X] = ((const volatile float *)in)[X]; }

KERNEL(fenced) {
    out[X] = in[X];
    __threadfence();
}

KERNEL(timed) { out[X] = clock64(); }

KERNEL(printing) {
    if (d) printf("%d\n", X);
    out[X] = in[X];
}

KERNEL(textured) { out[X] = tex1Dfetch<float>((cudaTextureObject_t)n, X); }

extern "C" __global__ void __cluster_dims__(2) clustered(float *out) { out[X] = 1; }

KERNEL(weighted) { out[X] = weights[X % 4]; }

KERNEL(scaled) { out[X] = factor * in[X]; }

KERNEL(setting_total) { total = in[0]; }

KERNEL(reading_total) { out[X] = total; }

KERNEL(glancing_at_a_variable) { out[X] = go; }

KERNEL(chasing) { out[X] = *((float *const *)in)[X]; }

KERNEL(walking_a_list) {
    for (float *const *node = (float *const *)in; node; node = (float *const *)*node) out[X] += 1;
}

KERNEL(storing_a_pointer) { ((const float **)out)[X] = in[X] > 0 ? in + X : in; }

KERNEL(sharing_a_pointer) {
    __shared__ size_t address;
    if (threadIdx.x == 0) address = (size_t)in;
    __syncthreads();
    out[X] = in[X] + address;
}

KERNEL(hashing_a_pointer) { out[X] = in[X] + ((size_t)in >> 22 & 7); }

KERNEL(comparing_with_a_number) { out[X] = (size_t)(in + X) < n ? in[X] : 0; }

struct Table {
    float *arrays[3];
    int w, h, d;
    size_t n;
};

extern "C" __global__ void indexing_its_arguments(const __grid_constant__ Table table) {
    table.arrays[0][X] = (size_t)table.arrays[table.d];
}

KERNEL(scatter) { out[INDICES[X]] = in[X]; }

KERNEL(setting_a_flag) {
    if (in[X] > 0) *out = 1;
}

KERNEL(shifting_in_place) { out[X] = out[X + 1]; }

KERNEL(wrapping_index) { out[(unsigned char)X] = in[X]; }

KERNEL(waiting) {
    while (*(const volatile float *)in == 0) {}
}

KERNEL(waiting_past_the_cache) {
    while (__ldcg(in) == 0) {}
    out[X] = 1;
}

KERNEL(streaming_past_the_cache) {
    for (int i = X; i < w; i += gridDim.x * blockDim.x) out[i] = __ldcg(in + i) + 1;
}

__noinline__ __device__ int peek(float *flag) { return atomicAdd((int *)flag, 0); }

KERNEL(waiting_in_a_callee) {
    while (peek(out) == 0) {}
}

KERNEL(peeking_once) { out[X] = peek(out); }

KERNEL(counting_in_a_loop) {
    for (int i = 0; i < w; i++) atomicAdd(out, in[i]);
}
