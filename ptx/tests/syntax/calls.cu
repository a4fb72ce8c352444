#include <cassert>
#include <cstdio>

struct Pair { double a; int b; };

__device__ int counts[4] = {1, 2, 3, 4};
__device__ int *third = &counts[2];
__constant__ float scale = 2.5f;

__device__ __noinline__ Pair twice(Pair p) { return {p.a * 2, p.b * 2}; }
__device__ __noinline__ Pair halve(Pair p) { return {p.a / 2, p.b / 2}; }
__device__ Pair (*steps[2])(Pair) = {twice, halve};

extern "C" __global__ void __launch_bounds__(64) calls(Pair *pairs, cudaTextureObject_t texture) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = tex2D<float>(texture, 1.f, 2.f) * scale;
    __syncthreads();
    Pair p = twice(steps[threadIdx.x & 1](pairs[threadIdx.x]));
    assert(p.b != *third);
    printf("%d %f\n", p.b, staged[1]);
    pairs[threadIdx.x] = twice(p);
}
