// cublasSgemm and its family.
#pragma once

#include "matrix.h"

inline int sgemm(void* handle, const Matrix& a, const Matrix& b, const float* factors, const Matrix& c) {
    return blas("Sgemm_v2", handle, PLAIN, PLAIN, c.rows, c.columns, a.columns, factors, a.at(), a.leading, b.at(),
                b.leading, factors + 1, c.at(), c.leading);
}

inline void multiply(void* handle, const Matrix& a, const Matrix& b, float beta, Matrix& c) {
    const float factors[] = {1, beta};
    OK(sgemm(handle, a, b, factors, c));
    model_product(1, {a}, {b}, beta, c);
}

CASE(each_type_is_multiplied_in_each_form) {
    Blas handle;
    const int m = 67, n = 139, k = 13;
    for (auto [name, type] : {std::pair{"Sgemm_v2", F32}, {"Dgemm_v2", F64}, {"Cgemm_v2", C32}, {"Zgemm_v2_64", C64}, {"Hgemm", F16}})
        for (auto [of_a, of_b] : {std::pair{PLAIN, PLAIN}, {TRANSPOSED, ADJOINT}, {ADJOINT, PLAIN}, {PLAIN, TRANSPOSED}}) {
            Matrix a(type, of_a ? k : m, of_a ? m : k), b(type, of_b ? n : k, of_b ? k : n), c(type, m, n);
            Number alpha(2, type == C32 || type == C64), beta = -3;
            OK(blas(name, handle.handle, of_a, of_b, m, n, k, Factor(type, alpha).bytes, a.at(), a.leading, b.at(), b.leading,
                    Factor(type, beta).bytes, c.at(), c.leading));
            model_product(alpha, {a, of_a}, {b, of_b}, beta, c);
            c.expect_model();
        }
}

CASE(types_are_mixed) {
    struct Types {
        Type in, out, factor;
        int compute;
    };
    Blas handle;
    const int m = 96, n = 160, k = 32;
    for (Types t : {Types{F16, F32, F32, IN_F32}, {F16, F16, F32, IN_F32}, {F16, F16, F16, IN_F16}, {BF16, BF16, F32, IN_F32},
                    {BF16, F32, F32, IN_F32}, {I8, I32, I32, IN_I32}, {F32, F32, F32, IN_TF32}, {F64, F64, F64, F64}}) {
        Matrix a(t.in, k, m, 1, k), b(t.in, k, n, 1, k), c(t.out, m, n);
        Factor one(t.factor, 1);
        OK(blas("GemmEx", handle.handle, TRANSPOSED, PLAIN, m, n, k, one.bytes, a.at(), t.in, k, b.at(), t.in, k, one.bytes,
                c.at(), t.out, c.leading, t.compute, ANY_ALGORITHM));
        model_product(1, {a, TRANSPOSED}, {b}, 1, c);
        c.expect_model();
    }
}

CASE(large_and_narrow_products_are_right) {
    Blas handle;
    for (auto [m, n, k] : {std::tuple{300, 270, 260}, {1500, 1, 70}, {3, 1500, 5}, {64, 64, 9000}, {70, 70, 0}}) {
        Matrix a(F32, m, std::max(k, 1)), b(F32, std::max(k, 1), n), c(F32, m, n);
        a.columns = k;
        multiply(handle, a, b, 2, c);
        c.expect_model();
    }
}

CASE(a_beta_of_zero_ignores_what_was_there) {
    Blas handle;
    Matrix a(F32, 130, 9), b(F32, 9, 130), c(F32, 130, 130, 1, 130);
    OK(cudaMemset(c.at(), 0xff, c.memory.bytes()));
    multiply(handle, a, b, 0, c);
    c.expect_model();
}

CASE(factors_may_be_on_the_device) {
    Blas handle;
    OK(blas("SetPointerMode_v2", handle.handle, 1));
    Matrix a(F32, 130, 9), b(F32, 9, 130), c(F32, 130, 130), factors(F32, 200, 1, 1, 200);
    factors.set(198, 0, 0, 3), factors.set(199, 0, 0, -2);
    factors.upload();
    OK(sgemm(handle, a, b, (float*)factors.at() + 198, c));
    model_product(3, {a}, {b}, -2, c);
    c.expect_model();
}

CASE(batches_may_be_apart_shared_or_interleaved) {
    Blas handle;
    const int m = 40, n = 72, k = 16, batch = 8;
    const float alpha = 1, beta = 1;
    for (int layout = 0; layout < 3; layout++) {
        Matrix a(F32, m, k, batch, 0, layout == 1 ? 0 : -1), b(F32, k, n, batch);
        Matrix c(F32, m, n, batch, layout == 2 ? m * batch : 0, layout == 2 ? m : -1);
        OK(blas("SgemmStridedBatched", handle.handle, PLAIN, PLAIN, m, n, k, &alpha, a.at(), a.leading, a.stride, b.at(),
                b.leading, b.stride, &beta, c.at(), c.leading, c.stride, batch));
        OK(blas("GemmStridedBatchedEx_64", handle.handle, PLAIN, PLAIN, m, n, k, &alpha, a.at(), F32, a.leading, a.stride, b.at(),
                F32, b.leading, b.stride, &beta, c.at(), F32, c.leading, c.stride, batch, IN_F32, ANY_ALGORITHM));
        for (int i = 0; i < batch; i++) model_product(2, {a, PLAIN, i}, {b, PLAIN, i}, 1, c, i);
        c.expect_model();
    }
}

CASE(a_batch_may_step_to_another_allocation) {
    Blas handle;
    const double alpha = 1, beta = 1;
    Matrix a(F64, 70, 8), b(F64, 8, 70, 2), one(F64, 70, 70), other(F64, 70, 70);
    Matrix &low = one.at() < other.at() ? one : other, &high = one.at() < other.at() ? other : one;
    OK(blas("DgemmStridedBatched", handle.handle, PLAIN, PLAIN, 70, 70, 8, &alpha, a.at(), a.leading, 0, b.at(), b.leading,
            b.stride, &beta, low.at(), low.leading, (double*)high.at() - (double*)low.at(), 2));
    model_product(1, {a}, {b, PLAIN, 0}, 1, low);
    model_product(1, {a}, {b, PLAIN, 1}, 1, high);
    low.expect_model(), high.expect_model();
}

KERNEL copy_words(const uint64_t* from, uint64_t* to) { to[blockIdx.x] = from[blockIdx.x]; }

CASE(a_kernel_may_write_the_lists_of_a_batch) {
    Blas handle;
    const int m = 40, n = 72, k = 16, batch = 6;
    const float alpha = 1, beta = -1;
    for (bool is_even : {true, false}) {
        Matrix a(F32, m, k, batch), b(F32, k, n, batch), c(F32, m, n, batch);
        Buffer<uint64_t> source(3 * batch), lists(3 * batch);
        for (int i = 0; i < batch; i++) {
            int of_a = is_even ? i : i / 3, of_c = is_even ? i : (i + 4) % batch;
            source.model[i] = (uint64_t)a.at(of_a);
            source.model[batch + i] = (uint64_t)b.at(i);
            source.model[2 * batch + i] = (uint64_t)c.at(of_c);
            model_product(alpha, {a, PLAIN, of_a}, {b, PLAIN, i}, beta, c, of_c);
        }
        source.upload();
        copy_words<<<3 * batch, 1>>>(source, lists);
        uint64_t *of_a = lists, *of_b = of_a + batch, *of_c = of_b + batch;
        OK(is_even ? blas("SgemmBatched", handle.handle, PLAIN, PLAIN, m, n, k, &alpha, of_a, a.leading, of_b, b.leading, &beta,
                          of_c, c.leading, batch)
                   : blas("GemmBatchedEx", handle.handle, PLAIN, PLAIN, m, n, k, &alpha, of_a, F32, a.leading, of_b, F32,
                          b.leading, &beta, of_c, F32, c.leading, batch, IN_F32, ANY_ALGORITHM));
        c.expect_model();
    }
}

// Each result is the next one's left operand, of which every part needs all.
CASE(products_feed_each_other_on_several_threads) {
    on_threads(3, [](int) {
        use_last_device();
        Blas handle;
        Stream stream;
        Matrix x(F32, 128, 128), y(F32, 128, 128), shift(F32, 128, 128), workspace(F32, 1024, 64);
        for (int i = 0; i < 128 * 128; i++) shift.set(i % 128, i / 128, 0, (i % 128 + 37) % 128 == i / 128);
        shift.upload();
        OK(blas("SetStream_v2", handle.handle, stream.handle));
        OK(blas("SetWorkspace_v2", handle.handle, workspace.at(), workspace.memory.bytes()));
        for (int step = 0; step < 3; step++) {
            multiply(handle, x, shift, 1, y);
            multiply(handle, y, shift, 0, x);
        }
        OK(cudaStreamSynchronize(stream));
        x.expect_model();
    });
}

CASE(a_small_product_leaves_the_copies_of_other_matrices) {
    Blas handle;
    Matrix a(F32, 128, 256), b(F32, 256, 128), c(F32, 128, 128), p(F32, 8, 8), q(F32, 8, 8), r(F32, 8, 8);
    for (int step = 0; step < 10; step++) {
        multiply(handle, a, b, 1, c);
        multiply(handle, p, q, 1, r);
    }
    c.expect_model(), r.expect_model();
}

CASE(pinned_memory_is_an_operand) {
    Blas handle;
    Matrix a(F32, 70, 8), b(F32, 8, 70), c(F32, 70, 70);
    Pinned host{Words(a.memory.bytes() / 4)};
    memcpy(host, a.memory.model.data(), host.bytes());
    const float factors[] = {1, 0};
    OK(blas("SgemmEx", handle.handle, PLAIN, PLAIN, 70, 70, 8, factors, host.handle, F32, a.leading, b.at(), F32, b.leading,
            factors + 1, c.at(), F32, c.leading));
    model_product(1, {a}, {b}, 0, c);
    c.expect_model();
}

CASE(destroying_a_handle_waits_for_its_work) {
    const int n = 400;
    const float factors[] = {1, 0};
    Pinned ones{Words(n * n, 0x3f800000)}, result{Words(n * n)};
    {
        Blas handle;
        OK(blas("SgemmEx", handle.handle, PLAIN, PLAIN, n, n, n, factors, ones.handle, F32, n, ones.handle, F32, n, factors + 1,
                result.handle, F32, n));
    }
    EXPECT_EQ(decode(F32, result.handle + n * n - 1).real(), n);
}

CASE(bad_sizes_are_refused_and_empty_ones_do_nothing) {
    Blas handle;
    Matrix a(F32, 70, 70), c(F32, 70, 70);
    const float one = 1;
    auto call = [&](int operation, int m, int leading) {
        return blas("Sgemm_v2", handle.handle, operation, PLAIN, m, 70, 70, &one, a.at(), leading, a.at(), a.leading, &one, c.at(), c.leading);
    };
    EXPECT_EQ(call(PLAIN, 70, 69), INVALID_VALUE);
    EXPECT_EQ(call(PLAIN, -1, 70), INVALID_VALUE);
    EXPECT_EQ(call(9, 70, 70), INVALID_VALUE);
    OK(call(PLAIN, 0, 70));
    c.expect_model();
}

CASE(matrices_and_vectors_are_set_and_got) {
    Blas handle;
    Buffer<> device(40);
    Words host = fresh_data(40), back(40), expected(40);
    OK(blas("SetMatrix", 3, 4, 4, host.data(), 5, device.handle, 6));
    // A new thread has no context yet.
    on_threads(1, [&](int) { OK(blas("SetVector", 4, 4, host.data(), 2, device.handle + 30, 3)); });
    for (int i = 0; i < 12; i++) device.model[i / 3 * 6 + i % 3] = host[i / 3 * 5 + i % 3];
    for (int i = 0; i < 4; i++) device.model[30 + 3 * i] = host[2 * i];
    EXPECT_MODEL(device);
    OK(blas("GetVector", 5, 4, device.handle, 1, back.data(), 1));
    OK(blas("GetMatrixAsync", 2, 3, 4, device.handle, 7, back.data() + 10, 4, 0));
    OK(cudaDeviceSynchronize());
    std::copy_n(device.model.begin(), 5, expected.begin());
    for (int i = 0; i < 6; i++) expected[10 + i / 2 * 4 + i % 2] = device.model[i / 2 * 7 + i % 2];
    EXPECT_SAME(back, expected);
}

CASE(products_go_on_after_a_reset) {
    for (int life = 0; life < 2; life++) {
        OK(cudaDeviceReset());
        use_last_device();
        Blas handle;
        Matrix a(F32, 130, 9), b(F32, 9, 130), c(F32, 130, 130);
        multiply(handle, a, b, 1, c);
        c.expect_model();
    }
}
