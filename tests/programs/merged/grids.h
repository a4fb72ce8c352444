// Shapes of grids, and of what their parts touch.
#pragma once

#include "expectations.h"

KERNEL number_cells(unsigned* data, int nx, int ny, int nz, int pitch) {
    int x = thread_index();
    int y = blockIdx.y * blockDim.y + threadIdx.y, z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < nx && y < ny && z < nz) data[(z * ny + y) * pitch + x] += x + 1000 * y + 1000000 * z;
}

CASE(ragged_grids_of_every_rank_leave_the_padding_alone) {
    const int shapes[][3] = {{1001, 1, 1}, {5, 333, 1}, {3, 2, 77}, {131, 67, 1}, {37, 21, 19}, {17, 1, 1}};
    for (auto& shape : shapes) {
        int nx = shape[0], ny = shape[1], nz = shape[2], pitch = nx + 5;
        Buffer<> data(pitch * ny * nz + 1000);
        scatter(data);
        dim3 grid(blocks(nx, 8), blocks(ny, 4), blocks(nz, 2));
        LAUNCH(SPLIT, number_cells, grid, dim3(8, 4, 2), data, nx, ny, nz, pitch);
        for (int z = 0; z < nz; z++)
            for (int y = 0; y < ny; y++)
                for (int x = 0; x < nx; x++) data.model[(z * ny + y) * pitch + x] += x + 1000 * y + 1000000 * z;
        EXPECT_EVERYWHERE(data);
    }
}

KERNEL describe_grid(unsigned* out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    out[block] = block + 1000 * (gridDim.x + 10 * gridDim.y + 100 * gridDim.z);
}

CASE(a_part_sees_the_whole_grid) {
    Buffer<> out(7 * 5 * 9);
    LAUNCH(SPLIT, describe_grid, dim3(7, 5, 9), 1, out);
    for (int i = 0; i < 7 * 5 * 9; i++) out.model[i] = i + 957000;
    EXPECT_MODEL(out);
}

KERNEL grid_stride(unsigned* data, int n) {
    for (int i = thread_index(); i < n; i += gridDim.x * blockDim.x) data[i] = data[i] * 7 + i;
}

CASE(grid_stride_loops_interleave_the_parts) {
    Buffer<> data(N);
    for (int grid : {6, 13, 100}) {
        scatter(data);
        LAUNCH(SPLIT, grid_stride, grid, 64, data, N);
        for (int i = 0; i < N; i++) data.model[i] = data.model[i] * 7 + i;
    }
    EXPECT_EVERYWHERE(data);
}

CASE(a_grid_may_be_one_block_or_mostly_idle) {
    Buffer<> data(N);
    scatter(data);
    LAUNCH(WHOLE, grid_stride, 1, 64, data, N);
    for (int i = 0; i < N; i++) data.model[i] = data.model[i] * 7 + i;
    for (int n : {100, 0, -5}) {
        LAUNCH(EITHER, update, 64, 128, data, n, 2);
        for (int i = 0; i < n; i++) data.model[i] = data.model[i] * 3 + 2;
    }
    EXPECT_EVERYWHERE(data);
}

KERNEL transpose(const unsigned* in, unsigned* out, int rows, int cols) {
    __shared__ unsigned tile[16][17];
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
    if (x < cols && y < rows) tile[threadIdx.y][threadIdx.x] = in[y * cols + x];
    __syncthreads();
    x = blockIdx.y * 16 + threadIdx.x, y = blockIdx.x * 16 + threadIdx.y;
    if (x < rows && y < cols) out[y * rows + x] = tile[threadIdx.x][threadIdx.y];
}

CASE(a_transpose_turns_rows_into_columns) {
    const int rows = 150, cols = 91;
    Buffer<> in(rows * cols), out(rows * cols);
    for (int round = 0; round < 2; round++) {
        scatter(in);
        LAUNCH(SPLIT, transpose, dim3(blocks(cols, 16), blocks(rows, 16)), dim3(16, 16), in, out, rows, cols);
        for (int i = 0; i < rows * cols; i++) out.model[i % cols * rows + i / cols] = in.model[i];
        EXPECT_EVERYWHERE(out);
    }
}

KERNEL prefix_sums(const unsigned* in, unsigned* out, int n) {
    int i = thread_index();
    if (i >= n) return;
    unsigned sum = 0;
    for (int j = 0; j <= i; j++) sum += in[j];
    out[i] = sum;
}

CASE(a_loop_bound_may_depend_on_the_thread) {
    Buffer<> in(1001), out(1001);
    scatter(in);
    LAUNCH(SPLIT, prefix_sums, blocks(1001), 128, in, out, 1001);
    for (unsigned i = 0, sum = 0; i < 1001; i++) out.model[i] = sum += in.model[i];
    EXPECT_MODEL(out);
}

KERNEL add_to_bytes(unsigned char* data) { data[thread_index()] += 1; }

CASE(parts_may_meet_inside_a_word) {
    Buffer<unsigned char> data(33 * 13 + 2);
    for (int round = 0; round < 3; round++) {
        LAUNCH(SPLIT, add_to_bytes, 13, 33, data + round);
        for (int i = 0; i < 33 * 13; i++) data.model[round + i] += 1;
    }
    EXPECT_MODEL(data);
}
