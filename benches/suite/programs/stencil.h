// The heat equation in a cube, by a 7-point stencil, with fixed faces.
#pragma once

#include "wave.h"

namespace stencil {

constexpr int BLOCK_X = 32, BLOCK_Y = 4, BLOCK_Z = 4;
constexpr float RATE = 0.125f;

__device__ inline void diffuse_cell(const float* __restrict__ in, float* __restrict__ out, int n, int x, int y, int z) {
    if (x < 1 || x >= n - 1 || y < 1 || y >= n - 1) return;
    int plane = n * n, i = z * plane + y * n + x;
    float around = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] + in[i - plane] + in[i + plane];
    out[i] = fmaf(RATE, around, (1 - 6 * RATE) * in[i]);
}

__global__ void diffuse(const float* __restrict__ in, float* __restrict__ out, int n, int depth) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (z > 0 && z < depth - 1) diffuse_cell(in, out, n, x, y, z);
}

inline void launch(const float* in, float* out, int n, int depth, cudaStream_t stream = 0) {
    dim3 grid(ceil_div(n, BLOCK_X), ceil_div(n, BLOCK_Y), ceil_div(depth, BLOCK_Z));
    diffuse<<<grid, dim3(BLOCK_X, BLOCK_Y, BLOCK_Z), 0, stream>>>(in, out, n, depth);
}

struct Problem : Wave {
    Problem(Arena& arena, double scale) : Wave(arena, scaled(512, std::cbrt(scale), 16, 32), 3) {}
    bool is_right(int steps) const { return has_amplitude(std::pow(1 - 6 * RATE * (1 - neighbours), steps)); }
};

using Single = WholeWave<launch>;

}  // namespace stencil
