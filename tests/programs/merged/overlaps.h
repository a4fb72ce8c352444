// Parts whose regions overlap, though what they do is independent.
#pragma once

#include <cassert>

#include "expectations.h"

KERNEL look_up(const unsigned* table, const unsigned* index, unsigned* out, int n) {
    int i = thread_index();
    if (i < n) out[i] = table[index[i]];
}

KERNEL put_back(const unsigned* in, const unsigned* index, unsigned* out, int n) {
    int i = thread_index();
    if (i < n) out[index[i]] += in[i];
}

CASE(arrays_may_be_carved_from_one_pool) {
    Buffer<> pool(3 * N);
    unsigned *index = pool, *table = pool + N, *out = pool + 2 * N;
    Words& model = pool.model;
    for (int i = 0; i < N; i++) model[i] = i * 4099 % N;
    pool.upload();
    for (int round = 0; round < 2; round++) {
        LAUNCH(SPLIT, look_up, blocks(N), 128, table, index, out, N);
        for (int i = 0; i < N; i++) model[2 * N + i] = model[N + model[i]];
        LAUNCH(SPLIT, put_back, blocks(N), 128, out, index, table, N);
        for (int i = 0; i < N; i++) model[N + model[i]] += model[2 * N + i];
    }
    EXPECT_EVERYWHERE(pool);
}

constexpr int TILES = 12, SIDE = 8 * TILES + 1;

// Each block fills one tile of an antidiagonal, from the row above it and the column to its left.
KERNEL fill_tiles(unsigned* grid, int first_column, int diagonal) {
    int column = first_column + blockIdx.x;
    unsigned* tile = grid + (diagonal - column) * 8 * SIDE + column * 8;
    for (int y = 1; y <= 8; y++) tile[y * SIDE + 1 + threadIdx.x] = tile[1 + threadIdx.x] * 3 + tile[y * SIDE];
}

CASE(a_wavefront_reads_the_diagonal_before_it) {
    Buffer<> grid(SIDE * SIDE);
    for (int diagonal = 0; diagonal < 2 * TILES - 1; diagonal++) {
        int first = std::max(0, diagonal - TILES + 1), count = std::min(diagonal, TILES - 1) - first + 1;
        LAUNCH(count > 1 ? SPLIT : WHOLE, fill_tiles, count, 8, grid, first, diagonal);
    }
    for (int y = 1; y < SIDE; y++)
        for (int x = 1; x < SIDE; x++)
            grid.model[y * SIDE + x] = grid.model[(y - 1) / 8 * 8 * SIDE + x] * 3 + grid.model[y * SIDE + (x - 1) / 8 * 8];
    EXPECT_EVERYWHERE(grid);
}

KERNEL count_per_block(unsigned* counts, unsigned* last) {
    assert(counts[blockIdx.x] != 0xdeadbeef);
    if (atomicAdd(&counts[blockIdx.x], 1) % blockDim.x == 0) last[blockIdx.x] = blockIdx.x;
}

CASE(atomics_within_a_part_may_use_their_results) {
    Buffer<> counts(40), last(40);
    scatter(last, 0, EITHER);
    LAUNCH(SPLIT, count_per_block, 40, 32, counts, last);
    for (int i = 0; i < 40; i++) counts.model[i] += 32, last.model[i] = i;
    EXPECT_MODEL(counts);
    EXPECT_MODEL(last);
}
