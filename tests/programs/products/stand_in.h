// What only Troika's own cuBLAS is held to.
#pragma once

#include <fenv.h>

#include "classic.h"

CASE(the_stand_in_refuses_what_it_cannot_run) {
    if (!has_stand_in) return;
    Blas handle;
    Matrix a(F32, 70, 70), c(F32, 70, 70);
    const float factors[] = {1, 1};
    EXPECT_EQ(blas("Saxpy_v2", handle.handle, 70, factors, a.at(), 1, c.at(), 1), NOT_SUPPORTED);
    c.columns = 71;
    EXPECT_EQ(sgemm(handle, a, a, factors, c), EXECUTION_FAILED);
    c.columns = 70;
    if (device_count() > 1) {
        OK(cudaSetDevice(0));
        Blas elsewhere;
        EXPECT_EQ(sgemm(elsewhere, a, a, factors, c), EXECUTION_FAILED);
        OK(cudaDeviceEnablePeerAccess(device_count() - 1, 0));
        multiply(elsewhere, a, a, 1, c);
        OK(cudaDeviceSynchronize());
        OK(cudaDeviceDisablePeerAccess(device_count() - 1));
        use_last_device();
    }
    c.expect_model();
}

// A thread takes its creator's rounding mode, so this tells most when it is the only case.
CASE(a_product_rounds_to_nearest_whatever_the_program_does) {
    if (!has_stand_in) return;
    fesetround(FE_UPWARD);
    Blas handle;
    Stream stream;
    OK(blas("SetStream_v2", handle.handle, stream.handle));
    const float factors[] = {1, 0};
    Buffer<float> data(5);
    data.model = {1, 0x1p-30f, 1, 1, 0};
    data.upload();
    float* at = data;
    OK(blas("Sgemm_v2", handle.handle, PLAIN, PLAIN, 1, 1, 2, factors, at, 1, at + 2, 2, factors + 1, at + 4, 1));
    OK(cudaStreamSynchronize(stream));
    fesetround(FE_TONEAREST);
    EXPECT(data.download()[4] == 1);
}
