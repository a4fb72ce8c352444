#pragma once

#include "../driver.h"

#define INVALID(...) EXPECT_EQ((__VA_ARGS__), CUDA_ERROR_INVALID_VALUE)

inline CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream;
    OK(CU(cuStreamCreate)(&stream, flags));
    return stream;
}

inline int device_attribute(CUdevice_attribute which) {
    int value;
    OK(CU(cuDeviceGetAttribute)(&value, which, last_device()));
    return value;
}

// Zeroed, pinned words that the host and the device both see.
struct Flags {
    volatile uint64_t* host;

    Flags() {
        OK(CU(cuMemHostAlloc)((void**)&host, 64, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE));
        memset((void*)host, 0, 64);
    }
    CUdeviceptr operator[](int index) const { return CUdeviceptr(host + index); }
};

// The pause gives a stream that was wrongly let through the time to finish.
inline bool is_held(CUstream stream) {
    usleep(10000);
    return CU(cuStreamQuery)(stream) == CUDA_ERROR_NOT_READY;
}
