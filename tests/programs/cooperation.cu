// Kernels whose blocks wait for each other, and kernels that reach a module's variables.
#include <cooperative_groups.h>

#include "kernels.h"

// Each step reads what a distant block wrote in the one before.
KERNEL rotate(unsigned* from, unsigned* to, int steps) {
    auto grid = cooperative_groups::this_grid();
    __shared__ unsigned own;
    if (threadIdx.x == 0) own = blockIdx.x;
    unsigned i = grid.thread_rank(), n = grid.size();
    for (int step = 0; step < steps; step++) {
        grid.sync();
        to[i] = from[(n - 1 - i + step) % n] * 3 + own;
        unsigned* written = to;
        to = from, from = written;
    }
}

KERNEL is_cooperative(unsigned* out) { *out = cooperative_groups::this_grid().is_valid(); }

static int largest_grid(int threads) {
    int device, supported, multiprocessors, blocks;
    OK(cudaGetDevice(&device));
    OK(cudaDeviceGetAttribute(&supported, cudaDevAttrCooperativeLaunch, device));
    EXPECT_EQ(supported, 1);
    OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, rotate, threads, 0));
    return blocks * multiprocessors;
}

CASE(the_largest_cooperative_grid_synchronises_and_a_larger_is_refused) {
    for (int threads : {32, 200, 1024}) {
        int grid = largest_grid(threads), n = grid * threads, steps = 6;
        Buffer<> a(n), b(n);
        void* arguments[] = {&a.handle, &b.handle, &steps};
        EXPECT_EQ(cudaLaunchCooperativeKernel((void*)rotate, grid + 1, threads, arguments),
                  cudaErrorCooperativeLaunchTooLarge);
        OK(cudaLaunchCooperativeKernel((void*)rotate, grid, threads, arguments));
        for (int step = 0; step < steps; step++) {
            for (int i = 0; i < n; i++) b.model[i] = a.model[(n - 1 - i + step) % n] * 3 + i / threads;
            a.model.swap(b.model);
        }
        EXPECT_MODEL(a);
    }
}

CASE(an_attribute_makes_a_launch_cooperative) {
    Buffer<> out(1);
    cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    cudaLaunchConfig_t config = {1, 1, 0, nullptr, &attribute, 1};
    OK(cudaLaunchKernelEx(&config, is_cooperative, out.handle));
    EXPECT_SAME(out.download(), Words{1});
}

__device__ unsigned hidden[4] = {1, 2, 3, 4};
KERNEL hand_out(unsigned** out) { *out = hidden; }
KERNEL read_hidden(unsigned* out) { out[thread_index()] = hidden[threadIdx.x]; }

CASE(a_variable_can_be_copied_by_the_address_that_a_kernel_gave) {
    Buffer<unsigned long long> address(1);
    Buffer<> out(4 * 8);
    hand_out<<<1, 1>>>((unsigned**)address.handle);
    auto variable = (unsigned*)address.download()[0];
    Words words(4), fresh = fresh_data(4);
    OK(cudaMemcpy(words.data(), variable, 16, TO_HOST));
    EXPECT_SAME(words, (Words{1, 2, 3, 4}));
    read_hidden<<<8, 4>>>(out);
    OK(cudaMemcpy(variable, fresh.data(), 16, TO_DEVICE));
    read_hidden<<<8, 4>>>(out);
    for (int i = 0; i < 4 * 8; i++) out.model[i] = fresh[i % 4];
    EXPECT_MODEL(out);
}

CASE(the_size_of_a_bank_may_be_asked_for) {
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    OK(cudaFuncSetSharedMemConfig((void*)rotate, cudaSharedMemBankSizeEightByte));
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
