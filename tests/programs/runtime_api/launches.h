// Devices, launches and module variables.
#pragma once

#include "../variables.h"

CASE(the_properties_describe_a_usable_device) {
    cudaDeviceProp p;
    OK(cudaGetDeviceProperties(&p, device_count() - 1));
    EXPECT(p.name[0] != 0 && p.major >= 5 && p.multiProcessorCount > 0 && p.totalGlobalMem > 0);
    EXPECT_EQ(p.warpSize, 32);
    EXPECT_EQ(p.maxThreadsPerBlock, 1024);
    EXPECT_EQ(p.sharedMemPerBlock, 48 << 10);
    EXPECT_EQ(p.unifiedAddressing, 1);
    int multiprocessors, resident;
    OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device_count() - 1));
    EXPECT_EQ(multiprocessors, p.multiProcessorCount);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, update, 128, 0));
    EXPECT(resident >= 1);
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, update));
    EXPECT_EQ(attributes.maxThreadsPerBlock, 1024);
}

struct Padded {
    char c;
    double d;
    short s;
};

KERNEL add_parameters(char c, long long wide, short s, Padded padded, float f, unsigned* out) {
    *out = unsigned(c + (wide >> 32) + s + padded.c + padded.d + padded.s + f);
}

CASE(parameters_of_every_size_keep_their_place) {
    Buffer<> out(1);
    add_parameters<<<1, 1>>>(1, 20ll << 32, 300, {4, 50000, 6000}, 700000, out);
    EXPECT_EQ(out.download()[0], 756325);
}

KERNEL block_sums(const unsigned* in, unsigned* sums, unsigned* sum) {
    extern __shared__ unsigned of_warp[];
    unsigned value = in[thread_index()];
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int warp = 1; warp < blockDim.x / 32; warp++) value += of_warp[warp];
    sums[blockIdx.x] = value;
    atomicAdd(sum, value);
}

CASE(full_blocks_use_dynamic_shared_memory_shuffles_and_atomics) {
    Buffer<> in(9 * 1024), sums(9), sum(1);
    block_sums<<<9, 1024, 32 * 4>>>(in, sums, sum);
    sums.model.assign(9, 0);
    for (int i = 0; i < 9 * 1024; i++) sums.model[i / 1024] += in.model[i], sum.model[0] += in.model[i];
    EXPECT_MODEL(sums);
    EXPECT_MODEL(sum);
}

CASE(module_variables_are_shared_by_host_and_kernel) {
    write_variables(100, 40);
    add_weights<<<1, 1>>>();
    EXPECT_EQ(read_total(), 141);
    unsigned* address;
    size_t size;
    OK(cudaGetSymbolAddress((void**)&address, total));
    OK(cudaGetSymbolSize(&size, weights));
    EXPECT_EQ(size, 16);
    update<<<4, 32>>>(address, 1, 2);
    EXPECT_EQ(read_total(), 141 * 3 + 2);
}

CASE(a_reset_frees_memory_and_restores_variables) {
    char* memory;
    OK(cudaMalloc(&memory, 64 << 20));
    write_variables(100, 40);
    OK(cudaDeviceReset());
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, memory + (32 << 20)));
    EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
    add_weights<<<1, 1>>>();
    EXPECT_EQ(read_total(), 7 + 1 + 4);
    Buffer<> a(5000);
    launch_update(a, 1);
    EXPECT_MODEL(a);
}

CASE(threads_launch_at_the_same_time) {
    on_threads(4, [](int) {
        use_last_device();
        Buffer<> a(3000);
        Stream stream;
        for (int i = 0; i < 50; i++) launch_update(a, i, stream);
        OK(cudaStreamSynchronize(stream));
        EXPECT_MODEL(a);
    });
}
