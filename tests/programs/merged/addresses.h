// Pointers that alias, point inside or outside an allocation, or are used as values.
#pragma once

#include "expectations.h"

KERNEL add_shifted(const unsigned* in, unsigned* out, int n, int shift) {
    int i = thread_index();
    if (i < n) out[i] += in[i + shift];
}

CASE(arguments_may_alias_and_point_anywhere) {
    Buffer<> data(2 * N + 3), other(N);
    scatter(data);
    LAUNCH(SPLIT, add_shifted, blocks(N), 128, data, data, N, 0);
    for (int i = 0; i < N; i++) data.model[i] *= 2;
    LAUNCH(SPLIT, add_shifted, blocks(N), 128, data + 1, data + N + 2, N, 0);
    for (int i = 0; i < N; i++) data.model[N + 2 + i] += data.model[1 + i];
    // One past the end with a negative index, then before the start as 1-based code has it.
    LAUNCH(EITHER, add_shifted, blocks(N), 128, data + 2 * N + 3, other, N, -N);
    LAUNCH(EITHER, add_shifted, blocks(N), 128, data - 1, other, N, 1);
    for (int i = 0; i < N; i++) other.model[i] += data.model[N + 3 + i] + data.model[i];
    EXPECT_EVERYWHERE(data);
    EXPECT_MODEL(other);
}

KERNEL reverse_in_place(unsigned* data, int n) {
    int i = thread_index();
    if (i >= n / 2) return;
    unsigned low = data[i];
    data[i] = data[n - 1 - i];
    data[n - 1 - i] = low;
}

CASE(a_part_may_own_both_ends) {
    Buffer<> data(N);
    scatter(data);
    LAUNCH(SPLIT, reverse_in_place, blocks(N / 2), 128, data, N);
    std::reverse(data.model.begin(), data.model.end());
    EXPECT_EVERYWHERE(data);
}

KERNEL relax(unsigned* data, int pairs, int colour) {
    int i = 2 * thread_index() + 1 + colour;
    if (thread_index() < pairs) data[i] += data[i - 1] ^ data[i + 1];
}

CASE(red_black_sweeps_read_between_their_writes) {
    Buffer<> data(2 * N + 2);
    for (int sweep = 0; sweep < 4; sweep++) {
        LAUNCH(SPLIT, relax, blocks(N), 128, data, N, sweep % 2);
        for (int i = 1 + sweep % 2; i <= 2 * N; i += 2) data.model[i] += data.model[i - 1] ^ data.model[i + 1];
    }
    EXPECT_EVERYWHERE(data);
}

struct View {
    int n;
    const unsigned* in;
    unsigned long long tag;
    unsigned* out;
};

KERNEL through_struct(View view) {
    int i = thread_index();
    if (i < view.n) view.out[i] = view.in[view.n - 1 - i] + unsigned(view.tag >> 16);
}

CASE(struct_fields_are_rebased_only_if_they_are_addresses) {
    Buffer<> in(N), out(N);
    scatter(in);
    auto tag = (unsigned long long)in.handle;  // an integer that looks like a pointer
    LAUNCH(SPLIT, through_struct, blocks(N), 128, View{N, in, tag, out});
    for (int i = 0; i < N; i++) out.model[i] = in.model[N - 1 - i] + unsigned(tag >> 16);
    EXPECT_EVERYWHERE(out);
}

KERNEL store_addresses(size_t* out) { out[thread_index()] = size_t(&out[thread_index()]); }

CASE(a_stored_address_is_the_programs_own) {
    Buffer<size_t> out(16 * 32);
    LAUNCH(EITHER, store_addresses, 16, 32, out);
    for (int i = 0; i < 16 * 32; i++) out.model[i] = size_t(out + i);
    EXPECT_MODEL(out);
}

KERNEL up_to_end(unsigned* begin, const unsigned* end, const unsigned* optional) {
    unsigned* p = begin + thread_index();
    if (p < end) *p += unsigned(end - p) + (optional ? *optional : 1);
}

CASE(pointers_may_be_compared_subtracted_or_null) {
    Buffer<> data(N), extra(1);
    LAUNCH(EITHER, up_to_end, blocks(N), 128, data, data + N, nullptr);
    LAUNCH(EITHER, up_to_end, blocks(N), 128, data, data + N, extra);
    for (int i = 0; i < N; i++) data.model[i] += 2 * (N - i) + 1 + extra.model[0];
    EXPECT_EVERYWHERE(data);
}

KERNEL choose_buffer(const unsigned* even, const unsigned* odd, unsigned* out) {
    int i = thread_index();
    out[i] = (out[i] % 2 ? odd : even)[i];
}

CASE(the_data_may_choose_the_pointer) {
    Buffer<> even(4096), odd(4096), out(4096);
    scatter(even);
    EXPECT_EVERYWHERE(odd);
    scatter(odd);
    LAUNCH(EITHER, choose_buffer, 32, 128, even, odd, out);
    for (int i = 0; i < 4096; i++) out.model[i] = (out.model[i] % 2 ? odd : even).model[i];
    EXPECT_MODEL(out);
}

KERNEL wrapping_reads(const unsigned* in, unsigned* out, unsigned step) {
    unsigned i = thread_index();
    out[i] = in[(unsigned short)(i + 65000)] + in[i * step + 60000] + in[(i * 77) % 65521];
}

CASE(an_index_may_wrap) {
    Buffer<> in(65536), out(4096);
    scatter(in);
    LAUNCH(EITHER, wrapping_reads, 32, 128, in, out, -3u);
    for (unsigned i = 0; i < 4096; i++)
        out.model[i] = in.model[(i + 65000) % 65536] + in.model[60000 - 3 * i] + in.model[i * 77 % 65521];
    EXPECT_MODEL(out);
}

KERNEL gather(const unsigned* in, const unsigned* index, unsigned* out, int n) {
    int i = thread_index();
    if (i < n) out[i] = in[index[i] % n];
}

KERNEL gather_biased(const unsigned* from, const unsigned* indices, unsigned* out) {
    out[thread_index()] = from[indices[thread_index()]];
}

// The first two arrays are neighbours, so the biased pointer lies in the first.
CASE(a_pointer_may_be_biased_into_another_allocation) {
    Buffer<> before(384), from(384), indices(384), out(384);
    scatter(from);
    for (unsigned i = 0; i < 384; i++) indices.model[i] = 300 + 383 - i, out.model[i] = from.model[383 - i];
    indices.upload();
    LAUNCH(EITHER, gather_biased, 12, 32, from.handle - 300, indices, out);
    EXPECT_MODEL(out);
}

CASE(a_gather_may_read_anything) {
    Buffer<> in(N), index(N), out(N);
    for (int round = 0; round < 2; round++) {
        scatter(in);
        LAUNCH(EITHER, gather, blocks(N), 128, in, index, out, N);
        for (int i = 0; i < N; i++) out.model[i] = in.model[index.model[i] % N];
        EXPECT_MODEL(out);
    }
}
