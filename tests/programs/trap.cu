// A trap ends the context, so this has a process to itself.
#include "kernels.h"

KERNEL trap_in_last_block(unsigned* out) {
    if (blockIdx.x == gridDim.x - 1) __trap();
    out[thread_index()] = 1;
}

CASE(the_error_from_a_trap_is_sticky) {
    Buffer<> a(16 * 32);
    trap_in_last_block<<<16, 32>>>(a);
    cudaError_t error = cudaDeviceSynchronize();
    EXPECT(error == cudaErrorLaunchFailure || error == cudaErrorIllegalInstruction);
    cudaGetLastError();
    void* memory;
    EXPECT_EQ(cudaMalloc(&memory, 4), error);
    EXPECT_EQ(cudaMemcpy(a.model.data(), a, 4, TO_HOST), error);
    update<<<1, 32>>>(a, 32, 1);
    EXPECT_EQ(cudaGetLastError(), error);
    EXPECT_EQ(cudaDeviceSynchronize(), error);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
