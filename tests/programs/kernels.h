// The kernels that most cases need, each with the same operation on the host's model.
#pragma once

#include "resources.h"

#define KERNEL extern "C" __global__ void

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// In place. Two of these do not commute, so a wrong order shows.
KERNEL update(unsigned* data, int n, unsigned add) {
    int i = thread_index();
    if (i < n) data[i] = data[i] * 3 + add;
}

inline void model_update(Words& data, unsigned add) {
    for (unsigned *p = data.data(), *end = p + data.size(); p < end; p++) *p = *p * 3 + add;
}

// Each part of the grid reads what the opposite part of an `update` wrote.
KERNEL mirror(const unsigned* in, unsigned* out, int n) {
    int i = thread_index();
    if (i < n) out[i] = out[i] * 5 + in[n - 1 - i];
}

inline void model_mirror(const Words& in, Words& out) {
    const unsigned* from = in.data() + out.size();
    for (unsigned *p = out.data(), *end = p + out.size(); p < end; p++) *p = *p * 5 + *--from;
}

KERNEL wait_for(const volatile unsigned* flag) {
    while (*flag == 0) {}
}

inline void launch_update(Buffer<>& data, unsigned add, cudaStream_t stream = 0) {
    int n = data.model.size();
    update<<<blocks(n), 128, 0, stream>>>(data, n, add);
    OK(cudaGetLastError());
    model_update(data.model, add);
}

inline void launch_mirror(const Buffer<>& in, Buffer<>& out, cudaStream_t stream = 0) {
    int n = out.model.size();
    mirror<<<blocks(n), 128, 0, stream>>>(in, out, n);
    OK(cudaGetLastError());
    model_mirror(in.model, out.model);
}

// Loads `update` and `mirror` on the current device.
inline void load_kernels() {
    Buffer<> a(1024), b(1024);
    launch_update(a, 1);
    launch_mirror(a, b);
    OK(cudaDeviceSynchronize());
}

// Cases start on the last device, where a forgotten ordinal shows, with no error pending.
inline void use_last_device() {
    OK(cudaSetDevice(device_count() - 1));
    cudaGetLastError();
}
