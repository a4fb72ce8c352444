// Jacobi's iteration for Laplace's equation on a square, with fixed edges.
#pragma once

#include "wave.h"

namespace jacobi {

constexpr int BLOCK_X = 64, BLOCK_Y = 8;

__device__ inline void relax_cell(const float* __restrict__ in, float* __restrict__ out, int width, int x, int y) {
    int i = y * width + x;
    if (x > 0 && x < width - 1) out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

__global__ void relax(const float* __restrict__ in, float* __restrict__ out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y > 0 && y < height - 1) relax_cell(in, out, width, x, y);
}

inline void launch(const float* in, float* out, int width, int height, cudaStream_t stream = 0) {
    dim3 grid(ceil_div(width, BLOCK_X), ceil_div(height, BLOCK_Y));
    relax<<<grid, dim3(BLOCK_X, BLOCK_Y), 0, stream>>>(in, out, width, height);
}

struct Problem : Wave {
    Problem(Arena& arena, double scale) : Wave(arena, scaled(12288, std::sqrt(scale), 64, 64), 2) {}
    bool is_right(int steps) const { return has_amplitude(std::pow(neighbours, steps)); }
};

using Single = WholeWave<launch>;

}  // namespace jacobi
