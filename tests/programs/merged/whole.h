// Launches that run whole, between split ones: they must see current data and leave no stale replica.
#pragma once

#include "expectations.h"

KERNEL histogram(const unsigned* in, unsigned* bins, int n) {
    int i = thread_index();
    if (i < n) atomicAdd(&bins[in[i] % 1000], 1);
}

CASE(atomics_count_every_block) {
    Buffer<> in(N), bins(1000);
    for (int round = 0; round < 2; round++) {
        scatter(in);
        scatter(bins);
        LAUNCH(WHOLE, histogram, blocks(N), 128, in, bins, N);
        for (unsigned value : in.model) bins.model[value % 1000]++;
        EXPECT_EVERYWHERE(bins);
    }
}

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

KERNEL permute(const unsigned* in, const unsigned* index, unsigned* out, int n) {
    int i = thread_index();
    if (i < n) out[index[i]] = in[i];
}

CASE(the_data_may_choose_where_to_write) {
    Buffer<> in(N / 2), index(N / 2), out(N);
    for (int i = 0; i < N / 2; i++) index.model[i] = i * 4099 % N;
    index.upload();
    scatter(in);
    scatter(out);
    EXPECT_EVERYWHERE(out);
    LAUNCH(WHOLE, permute, blocks(N / 2), 128, in, index, out, N / 2);
    for (int i = 0; i < N / 2; i++) out.model[index.model[i]] = in.model[i];
    EXPECT_EVERYWHERE(out);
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

__constant__ unsigned factor;
__device__ unsigned history[N];

KERNEL use_variables(unsigned* data) {
    int i = thread_index();
    if (i < N) data[i] = history[i] += data[i] * factor;
}

CASE(module_variables_stay_one_object) {
    Buffer<> data(N);
    Words model(N), got(N);
    for (unsigned value : {3, 11}) {
        scatter(data);
        OK(cudaMemcpyToSymbol(factor, &value, 4));
        LAUNCH(WHOLE, use_variables, blocks(N), 128, data);
        for (int i = 0; i < N; i++) data.model[i] = model[i] += data.model[i] * value;
        EXPECT_EVERYWHERE(data);
    }
    OK(cudaMemcpyFromSymbol(got.data(), history, N * 4));
    EXPECT_SAME(got, model);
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

KERNEL flag_if_any(const unsigned* in, unsigned* flag, unsigned wanted) {
    if (in[thread_index()] == wanted) *flag = 1;
}

CASE(any_block_may_be_the_one_that_sets_a_flag) {
    Buffer<> in(4096), flag(1);
    for (int where : {0, 2000, 4095}) {
        OK(cudaMemset(flag, 0, 4));
        LAUNCH(EITHER, flag_if_any, 32, 128, in, flag, in.model[where]);
        EXPECT_EQ(flag.download()[0], 1);
    }
}
