// The driver API without the runtime.
#pragma once

#include <cuda.h>

#include "dynamic.h"

// Stores `value + index` in each thread's word.
constexpr char COUNT_PTX[] = R"(.version 7.0
.target sm_52
.address_size 64
.visible .global .align 4 .u32 answer = 42;
.visible .entry count(.param .u64 out, .param .u32 value) {
    .reg .b32 %r<6>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd0, [out];
    ld.param.u32 %r0, [value];
    cvta.to.global.u64 %rd1, %rd0;
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.s32 %r4, %r1, %r2, %r3;
    add.s32 %r5, %r4, %r0;
    mul.wide.u32 %rd2, %r4, 4;
    add.s64 %rd3, %rd1, %rd2;
    st.global.u32 [%rd3], %r5;
    ret;
}
)";

inline int device_count() {
    int count;
    OK(CU(cuDeviceGetCount)(&count));
    return count;
}

inline CUdevice last_device() {
    CUdevice device;
    OK(CU(cuDeviceGet)(&device, device_count() - 1));
    return device;
}

inline void use_primary_context() {
    CUcontext context;
    OK(CU(cuInit)(0));
    OK(CU(cuDevicePrimaryCtxRetain)(&context, last_device()));
    OK(CU(cuCtxSetCurrent)(context));
}

template <class T>
std::vector<T> download(CUdeviceptr from, size_t count) {
    std::vector<T> host(count);
    OK(CU(cuMemcpyDtoH)(host.data(), from, count * sizeof(T)));
    return host;
}

// Has `launch(parameters)` run `count` on 8 blocks of 32 threads, and checks what it wrote.
template <class Launch>
void check_count(Launch launch) {
    struct {
        CUdeviceptr out;
        unsigned value;
    } arguments = {0, fresh_data(1)[0]};
    OK(CU(cuMemAlloc)(&arguments.out, 256 * 4));
    void* parameters[] = {&arguments.out, &arguments.value};
    OK(launch(parameters));
    Words expected;
    for (unsigned i = 0; i < 256; i++) expected.push_back(arguments.value + i);
    EXPECT_SAME(download<unsigned>(arguments.out, 256), expected);
    OK(CU(cuMemFree)(arguments.out));
}

inline void check_count_function(CUfunction count) {
    check_count([&](void** parameters) {
        return CU(cuLaunchKernel)(count, 8, 1, 1, 32, 1, 1, 0, nullptr, parameters, nullptr);
    });
}

struct Module {
    CUmodule handle;
    explicit Module(const char* ptx = COUNT_PTX) { OK(CU(cuModuleLoadData)(&handle, ptx)); }
    CUfunction count() const {
        CUfunction function;
        OK(CU(cuModuleGetFunction)(&function, handle, "count"));
        return function;
    }
};
