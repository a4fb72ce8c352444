// Device functions that nvcc leaves as calls.
#pragma once

#include "expectations.h"

#define CALLED __device__ __noinline__

CALLED int called_thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

struct Span {
    unsigned* data;
    int count;
    signed char step;
};

struct Neighbours {
    unsigned left, right;
};

CALLED Neighbours neighbours(Span in, int i) { return {in.data[max(i - 1, 0)], in.data[min(i + 1, in.count - 1)]}; }

CALLED void advance(Span span, int& i) {
    span.data[i] = span.data[i] * 3 + span.step;
    i += gridDim.x * blockDim.x;
}

KERNEL call_with_structs(Span in, Span out) {
    for (int i = called_thread_index(); i < out.count; advance(out, i)) {
        Neighbours both = neighbours(in, i);
        out.data[i] += both.left + 2 * both.right;
    }
}

CASE(callees_access_memory_and_read_the_grid) {
    Buffer<> in(N), out(N);
    scatter(in);
    LAUNCH(SPLIT, call_with_structs, 30, 128, Span{in, N, 0}, Span{out, N, -7});
    for (int i = 0; i < N; i++) {
        unsigned sum = out.model[i] + in.model[std::max(i - 1, 0)] + 2 * in.model[std::min(i + 1, N - 1)];
        out.model[i] = sum * 3 - 7;
    }
    EXPECT_EVERYWHERE(out);
}

CALLED unsigned sum_of_block(unsigned value) {
    __shared__ unsigned values[128];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    unsigned sum = 0;
    for (int k = 0; k < 128; k++) sum += values[k];
    return sum;
}

KERNEL call_twice(unsigned* data) {
    int i = called_thread_index();
    data[i] += sum_of_block(sum_of_block(data[i]));
}

CASE(a_callee_has_shared_memory_and_barriers) {
    Buffer<> data(128 * 9);
    LAUNCH(SPLIT, call_twice, 9, 128, data);
    for (int block = 0; block < 9; block++) {
        unsigned sum = 0;
        for (int k = 0; k < 128; k++) sum += data.model[128 * block + k];
        for (int k = 0; k < 128; k++) data.model[128 * block + k] += 128 * sum;
    }
    EXPECT_EVERYWHERE(data);
}
