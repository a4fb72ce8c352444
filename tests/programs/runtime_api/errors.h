// Calls that must fail, and leave the device usable.
#pragma once

#include "../kernels.h"

// Which of the two codes a bad shape gets depends on the runtime's version.
inline bool launch_was_refused() {
    cudaError_t error = cudaGetLastError();
    return error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue;
}

CASE(bad_launches_run_nothing) {
    Buffer<> a(5000);
    update<<<1, 1025>>>(a, 5000, 1);
    EXPECT(launch_was_refused());
    update<<<1, dim3(1, 1, 65)>>>(a, 5000, 1);
    EXPECT(launch_was_refused());
    update<<<0, 32>>>(a, 5000, 1);
    EXPECT(launch_was_refused());
    update<<<dim3(1, 65536), 32>>>(a, 5000, 1);
    EXPECT(launch_was_refused());
    update<<<8, 32, 1 << 20>>>(a, 5000, 1);
    EXPECT(launch_was_refused());
    launch_update(a, 2);
    EXPECT_MODEL(a);
}

CASE(bad_pointers_and_sizes_are_refused) {
    Buffer<> a(1 << 20);
    Words host(2 << 20);
    void* memory;
    EXPECT_EQ(cudaMalloc(&memory, size_t(1) << 50), cudaErrorMemoryAllocation);
    EXPECT_EQ(cudaFree(host.data()), cudaErrorInvalidValue);
    EXPECT_EQ(cudaFree(a + 64), cudaErrorInvalidValue);
    EXPECT_EQ(cudaFreeHost(host.data()), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpy(a, host.data(), 2 * a.bytes(), TO_DEVICE), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpy(host.data(), a, 2 * a.bytes(), TO_HOST), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpy(nullptr, host.data(), 4, TO_DEVICE), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemset(a, 0, 2 * a.bytes()), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpy2D(a, 16, host.data(), 64, 32, 4, TO_DEVICE), cudaErrorInvalidPitchValue);
    OK(cudaMalloc(&memory, 256));
    OK(cudaFree(memory));
    EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
    EXPECT_MODEL(a);
}

CASE(bad_devices_and_handles_are_refused) {
    EXPECT_EQ(cudaSetDevice(device_count()), cudaErrorInvalidDevice);
    EXPECT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
    EXPECT_EQ(cudaEventRecord(nullptr), cudaErrorInvalidResourceHandle);
    EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidResourceHandle);
    OK(cudaGetLastError());
}
