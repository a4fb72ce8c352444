// Large grids whose contents the host can check without a copy of them.
#pragma once

#include "../kernels.h"

constexpr size_t MIB = 1 << 20;
constexpr int WIDTH = 4096;  // of a row, in uint4
constexpr size_t ROW_BYTES = WIDTH * sizeof(uint4);

__device__ inline uint4 mix(uint4 a, unsigned k, uint4 b) {
    return {a.x * k + b.x, a.y * k + b.y, a.z * k + b.z, a.w * k + b.w};
}
__device__ inline size_t cell() { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }

// Word `x` of row `y` is `factors[y] * (2 * x + 1)`. Every kernel here is linear, so the factors
// are all that the host has to model.
KERNEL spread(const unsigned* factors, uint4* out) {
    unsigned odd = cell() % WIDTH * 8 + 1;
    out[cell()] = mix({odd, odd + 2, odd + 4, odd + 6}, factors[cell() / WIDTH], {});
}

KERNEL stencil(const uint4* in, uint4* out, size_t cells) {
    uint4 sum = in[cell()];
    if (cell() >= WIDTH) sum = mix(in[cell() - WIDTH], 2, sum);
    if (cell() + WIDTH < cells) sum = mix(in[cell() + WIDTH], 4, sum);
    out[cell()] = sum;
}

KERNEL triple(uint4* data) { data[cell()] = mix(data[cell()], 3, {}); }

// Nothing says what it touches.
KERNEL opaque(uint4* const* table) { (*table)[cell()] = mix((*table)[cell()], 5, {}); }

// Rows in memory that somebody else owns.
struct Grid {
    uint4* data;
    Words factors;

    Grid(void* memory, size_t bytes) : data((uint4*)memory), factors(fresh_data(bytes / ROW_BYTES)) {
        for (unsigned& factor : factors) factor |= 1;
    }
    size_t cells() const { return factors.size() * WIDTH; }
    unsigned launch_blocks() const { return cells() / 256; }

    // It takes no device memory, of which there may be none left.
    void upload() {
        Words rows(PIECE * WIDTH * 4);
        each_piece([&](size_t first, size_t count) {
            unsigned* word = rows.data();
            for (size_t y = first; y < first + count; y++)
                for (unsigned x = 0, factor = factors[y]; x < WIDTH * 4; x++) *word++ = factor * (2 * x + 1);
            OK(cudaMemcpy(data + first * WIDTH, rows.data(), count * ROW_BYTES, TO_DEVICE));
        });
    }
    void compute() {
        Buffer<> table(factors.size());
        table.model = factors;
        table.upload();
        spread<<<launch_blocks(), 256>>>(table, data);
        OK(cudaGetLastError());
    }
    void scale(cudaStream_t stream = 0) {
        triple<<<launch_blocks(), 256, 0, stream>>>(data);
        OK(cudaGetLastError());
        for (unsigned& factor : factors) factor *= 3;
    }
    void scale_opaquely() {
        Pinned table(Words(2));
        memcpy(table, &data, sizeof data);
        opaque<<<launch_blocks(), 256>>>((uint4**)table.handle);
        OK(cudaDeviceSynchronize());
        for (unsigned& factor : factors) factor *= 5;
    }
    void step_from(const Grid& in) {
        stencil<<<launch_blocks(), 256>>>(in.data, data, cells());
        OK(cudaGetLastError());
        const Words& old = in.factors;
        for (size_t y = 0; y < old.size(); y++)
            factors[y] = old[y] + (y > 0 ? 2 * old[y - 1] : 0) + (y + 1 < old.size() ? 4 * old[y + 1] : 0);
    }
    void check() const {
        Words rows(PIECE * WIDTH * 4);
        each_piece([&](size_t first, size_t count) {
            OK(cudaMemcpy(rows.data(), data + first * WIDTH, count * ROW_BYTES, TO_HOST));
            const unsigned* word = rows.data();
            for (size_t y = first; y < first + count; y++) {
                unsigned wrong = 0;
                for (unsigned x = 0, factor = factors[y]; x < WIDTH * 4; x++) wrong |= *word++ ^ factor * (2 * x + 1);
                if (wrong) fail(__FILE__, __LINE__, "row " + std::to_string(y) + " is wrong");
            }
        });
    }

private:
    // Odd, so that copies straddle every kind of boundary in the memory.
    static constexpr size_t PIECE = 101;

    template <class Body>
    void each_piece(Body body) const {
        for (size_t y = 0; y < factors.size(); y += PIECE) body(y, std::min(PIECE, factors.size() - y));
    }
};

struct OwnGrid : Grid {
    explicit OwnGrid(size_t bytes) : Grid(nullptr, bytes) { OK(cudaMalloc(&data, bytes)); }
    OwnGrid(const OwnGrid&) = delete;
    ~OwnGrid() { cudaFree(data); }
};
