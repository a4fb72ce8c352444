// Launches whose parts write the same bytes: private copies for atomics, and twins for stores.
#pragma once

#include <climits>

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
        LAUNCH(SPLIT, histogram, blocks(N), 128, in, bins, N);
        for (unsigned value : in.model) bins.model[value % 1000]++;
        EXPECT_EVERYWHERE(bins);
    }
}

// nvcc 12 builds for a GPU that cannot add doubles atomically.
using Wide = std::conditional_t<CUDART_VERSION >= 13000, double, unsigned long long>;

struct Totals {
    Wide sum, zero;
    long long least, most;
    unsigned long long count;
    float small_sum;
    int lowest, highest;
    unsigned smallest, all, any, parity;
};

KERNEL add_up(const unsigned* in, Totals* totals, int n) {
    int i = thread_index();
    if (i >= n) return;
    atomicAdd(&totals->sum, Wide(in[i]));
    atomicAdd(&totals->zero, Wide(-0.0));
    atomicMin(&totals->least, (long long)in[i] << 20);
    atomicMax(&totals->most, -1 - ((long long)in[i] << 20));
    atomicAdd(&totals->count, (unsigned long long)in[i]);
    atomicAdd(&totals->small_sum, float(in[i] % 16));
    atomicMin(&totals->lowest, int(in[i] >> 1));
    atomicMax(&totals->highest, -1 - int(in[i] >> 1));
    atomicMin(&totals->smallest, in[i] | 1u << 31);
    atomicAnd(&totals->all, in[i] | 0xff00ff);
    atomicOr(&totals->any, in[i] & 0xff00ff);
    atomicXor(&totals->parity, in[i]);
}

// The values are such that a copy which started from zero, or from the old value, would show.
CASE(every_reduction_starts_from_its_identity) {
    Buffer<> in(N);
    Buffer<unsigned char> memory(sizeof(Totals));
    Totals t{5, Wide(-0.0), LLONG_MAX, LLONG_MIN, 7, 3, INT_MAX, INT_MIN, ~0u, ~0u, 1 << 30, 9};
    memcpy(memory.model.data(), &t, sizeof t);
    memory.upload();
    for (int round = 0; round < 2; round++) {
        scatter(in);
        LAUNCH(SPLIT, add_up, blocks(N), 128, in, (Totals*)memory.handle, N);
        for (unsigned x : in.model) {
            t.sum += x, t.count += x, t.small_sum += x % 16;
            t.least = std::min(t.least, (long long)x << 20);
            t.most = std::max(t.most, -1 - ((long long)x << 20));
            t.lowest = std::min(t.lowest, int(x >> 1));
            t.highest = std::max(t.highest, -1 - int(x >> 1));
            t.smallest = std::min(t.smallest, x | 1u << 31);
            t.all &= x | 0xff00ff, t.any |= x & 0xff00ff, t.parity ^= x;
        }
    }
    memcpy(memory.model.data(), &t, offsetof(Totals, parity) + sizeof t.parity);
    EXPECT_MODEL(memory);
}

KERNEL count_into(const unsigned* in, unsigned* bins, int n, unsigned count) {
    int i = thread_index();
    if (i < n) atomicAdd(&bins[in[i] % count], 1);
}

CASE(two_streams_count_into_the_same_bins) {
    constexpr unsigned BINS = 1500007;  // more than home takes in at once
    Buffer<> left(N), right(N), bins(BINS);
    Stream one, other;
    for (int round = 0; round < 3; round++) {
        count_into<<<blocks(N), 128, 0, one>>>(left, bins, N, BINS);
        count_into<<<blocks(N), 128, 0, other>>>(right, bins, N, BINS);
        for (auto* in : {&left, &right}) {
            expect(SPLIT, "count_into");
            for (unsigned value : in->model) bins.model[value % BINS]++;
        }
    }
    OK(cudaStreamSynchronize(one));
    OK(cudaStreamSynchronize(other));
    EXPECT_MODEL(bins);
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
    LAUNCH(SPLIT, permute, blocks(N / 2), 128, in, index, out, N / 2);
    for (int i = 0; i < N / 2; i++) out.model[index.model[i]] = in.model[i];
    EXPECT_EVERYWHERE(out);
}

template <class T>
__device__ void put(const unsigned* index, T* out, T value) {
    out[index[thread_index()]] = value;
}
KERNEL put_1(const unsigned* index, unsigned char* out) { put<unsigned char>(index, out, thread_index()); }
KERNEL put_2(const unsigned* index, unsigned short* out) { put<unsigned short>(index, out, thread_index()); }
KERNEL put_8(const unsigned* index, size_t* out) { put<size_t>(index, out, thread_index()); }
KERNEL put_16(const unsigned* index, uint4* out) { put(index, out, make_uint4(thread_index(), 0, 0, 0)); }

CASE(a_scatter_merges_elements_of_every_width) {
    Buffer<> index(1024);
    for (int i = 0; i < 1024; i++) index.model[i] = i * 4099 % N;
    index.upload();
    for (size_t width : {1, 2, 8, 16}) {
        Buffer<unsigned char> out(N * width);
        if (width == 1) LAUNCH(SPLIT, put_1, 8, 128, index, out);
        if (width == 2) LAUNCH(SPLIT, put_2, 8, 128, index, (unsigned short*)out.handle);
        if (width == 8) LAUNCH(SPLIT, put_8, 8, 128, index, (size_t*)out.handle);
        if (width == 16) LAUNCH(SPLIT, put_16, 8, 128, index, (uint4*)out.handle);
        for (size_t i = 0; i < 1024; i++) {
            size_t value[2] = {i, 0};
            memcpy(&out.model[index.model[i] * width], value, width);
        }
        EXPECT_MODEL(out);
    }
}

KERNEL claim(unsigned* winner) { *winner = 1u << blockIdx.x; }

CASE(racing_stores_leave_one_whole_value) {
    Buffer<> winner(1);
    OK(cudaMemset(winner, 0, 4));
    LAUNCH(SPLIT, claim, 32, 32, winner);
    EXPECT_EQ(__builtin_popcount(winner.download()[0]), 1);
}

KERNEL flag_if_any(const unsigned* in, unsigned* flag, unsigned wanted) {
    if (in[thread_index()] == wanted) *flag = 1;
}

CASE(any_block_may_be_the_one_that_sets_a_flag) {
    Buffer<> in(4096), flag(1);
    for (int where : {0, 2000, 4095}) {
        OK(cudaMemset(flag, 0, 4));
        LAUNCH(SPLIT, flag_if_any, 32, 128, in, flag, in.model[where]);
        EXPECT_EQ(flag.download()[0], 1);
    }
}
