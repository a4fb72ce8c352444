// Writes that cover only part of a buffer whose pieces are spread over the devices.
#pragma once

#include "expectations.h"

KERNEL store_every(unsigned* out, int n, int stride) {
    int i = thread_index();
    if (i < n) out[i * stride] = i;
}

CASE(strided_stores_keep_what_lies_between) {
    Buffer<> data(3 * N);
    for (int stride : {3, 2, 1}) {
        scatter(data);
        LAUNCH(SPLIT, store_every, blocks(N), 128, data + 1, N, stride);
        for (int i = 0; i < N; i++) data.model[1 + i * stride] = i;
        EXPECT_EVERYWHERE(data);
    }
}

// Runs backwards, so that a part writes where another device has the current values.
KERNEL store_if_odd(const unsigned* in, unsigned* out, int n) {
    int i = thread_index();
    if (i < n && in[i] % 2) out[n - 1 - i] = in[i];
}

CASE(a_store_that_is_skipped_keeps_the_old_value) {
    Buffer<> in(N), out(N);
    for (int round = 0; round < 2; round++) {
        scatter(in);
        scatter(out);
        LAUNCH(SPLIT, store_if_odd, blocks(N), 128, in, out, N);
        for (int i = 0; i < N; i++)
            if (in.model[i] % 2) out.model[N - 1 - i] = in.model[i];
    }
    EXPECT_EVERYWHERE(out);
}

KERNEL store_some(unsigned* out, int n, int loops) {
    int i = thread_index(), j = n - 1 - i;
    if (i < n && threadIdx.x != 5 && i % 7 != 0)
        for (int k = 0; k < loops; k++) out[k * n + j] = i;
}

CASE(guards_and_empty_loops_leave_holes) {
    Buffer<> out(2 * N);
    for (int loops : {0, 2}) {
        scatter(out);
        LAUNCH(EITHER, store_some, blocks(N), 128, out, N, loops);
        for (int i = 0; i < N; i++)
            for (int k = 0; k < loops && i % 128 != 5 && i % 7 != 0; k++) out.model[k * N + N - 1 - i] = i;
        EXPECT_EVERYWHERE(out);
    }
}

CASE(partial_copies_and_fills_reach_every_replica) {
    Buffer<> data(N), other(N);
    auto spread = [&] {
        scatter(data);
        scatter(other);
        split_mirror(data, other);
    };
    Words host = fresh_data(4000);

    spread();
    OK(cudaMemcpy(data + 2999, host.data(), 4000 * 4, TO_DEVICE));
    std::copy(host.begin(), host.end(), &data.model[2999]);
    EXPECT_EVERYWHERE(data);

    spread();
    OK(cudaMemset((char*)data.handle + 9001, 0x5a, 22222));
    memset((char*)data.model.data() + 9001, 0x5a, 22222);
    EXPECT_EVERYWHERE(data);

    spread();
    OK(cudaMemcpy(data + 11, other + 3000, 7000 * 4, ON_DEVICE));
    std::copy_n(&other.model[3000], 7000, &data.model[11]);
    EXPECT_EVERYWHERE(data);

    spread();
    OK(cudaMemset2D(data + 3, 400, 0, 40, 99));
    OK(cudaMemcpy2D(data + 50, 400, other + 1, 360, 80, 99, ON_DEVICE));
    for (int y = 0; y < 99; y++) {
        std::fill_n(&data.model[y * 100 + 3], 10, 0);
        std::copy_n(&other.model[y * 90 + 1], 20, &data.model[y * 100 + 50]);
    }
    EXPECT_EVERYWHERE(data);

    spread();
    OK(cudaMemcpy(host.data(), data + 3001, 4000 * 4, TO_HOST));
    EXPECT_SAME(host, Words(&data.model[3001], &data.model[7001]));
    OK(cudaMemcpy2D(host.data(), 160, data + 7, 400, 160, 100, TO_HOST));
    for (int i = 0; i < 4000; i++) EXPECT_EQ(host[i], data.model[i / 40 * 100 + 7 + i % 40]);
}

CASE(a_new_allocation_inherits_nothing) {
    for (int round = 0; round < 8; round++) {
        Buffer<> a(N + round / 2 * 4096), b(N + round / 2 * 4096);
        split_mirror(a, b);
        EXPECT_MODEL(b);
        scatter(a);  // still in flight when it is freed
    }
}
