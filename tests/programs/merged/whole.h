// Launches that run whole, between split ones: they must see current data and leave no stale replica.
#pragma once

#include "expectations.h"

KERNEL last_block_adds(const unsigned* in, volatile unsigned* partial, unsigned* done, unsigned* sum) {
    partial[blockIdx.x] = in[blockIdx.x];
    __threadfence();
    if (atomicInc(done, gridDim.x - 1) != gridDim.x - 1) return;
    for (int block = 0; block < gridDim.x; block++) *sum += partial[block];
}

CASE(blocks_signal_each_other) {
    Buffer<> in(1000), partial(1000), done(1), sum(1);
    OK(cudaMemset(done, 0, 4));
    scatter(in);
    LAUNCH(WHOLE, last_block_adds, 1000, 1, in, partial, done, sum);
    for (unsigned value : in.model) sum.model[0] += value;
    EXPECT_MODEL(sum);
}

KERNEL through_table(unsigned* const* table, int n) {
    int i = thread_index();
    if (i < n) table[1][i] += table[0][i];
}

CASE(pointers_loaded_from_memory_reach_buffers_that_are_no_argument) {
    Buffer<> in(N), out(N);
    Buffer<size_t> table(2);
    table.model = {size_t(in.handle), size_t(out.handle)};
    table.upload();
    for (int round = 0; round < 2; round++) {
        scatter(in);
        LAUNCH(WHOLE, through_table, blocks(N), 128, (unsigned**)table.handle, N);
        for (int i = 0; i < N; i++) out.model[i] += in.model[i];
        EXPECT_EVERYWHERE(out);
    }
}

CASE(pinned_memory_changes_without_a_call) {
    Buffer<> out(N);
    Pinned in(fresh_data(N));
    for (int round = 0; round < 2; round++) {
        memcpy(in, fresh_data(N).data(), in.bytes());
        scatter(out);
        LAUNCH(WHOLE, mirror, blocks(N), 128, in, out, N);
        model_mirror(in.words(), out.model);
        EXPECT_EVERYWHERE(out);
    }
}
