// Which devices and calls a trap reaches. Each case ends its contexts, so it has a process to itself.
#include "kernels.h"

KERNEL trap_if(bool traps) {
    if (traps) __trap();
}

// Device 0 waits for the first of two kernels on device 1. Returns what device 0 then says.
static cudaError_t wait_for_the_first_of(bool first_traps, bool second_traps) {
    OK(cudaSetDevice(0));
    Stream waiter;
    OK(cudaSetDevice(1));
    trap_if<<<1, 1>>>(false);
    Stream stream;
    Event between;
    Gate gate(stream);
    trap_if<<<1, 1, 0, stream>>>(first_traps);
    OK(cudaEventRecord(between, stream));
    trap_if<<<1, 1, 0, stream>>>(second_traps);
    OK(cudaStreamWaitEvent(waiter, between));
    gate.open();
    EXPECT(cudaStreamSynchronize(stream) != cudaSuccess);
    OK(cudaSetDevice(0));
    return cudaStreamSynchronize(waiter);
}

CASE(a_device_that_waited_for_it_fails_too) { EXPECT(wait_for_the_first_of(true, false) != cudaSuccess); }

CASE(a_device_that_waited_for_earlier_work_goes_on) { OK(wait_for_the_first_of(false, true)); }

KERNEL trap_in_block(unsigned* out, unsigned block) {
    if (blockIdx.x == block) __trap();
    out[thread_index()] = 1;
}

// `first` is the first call to learn of a trap in one end of a grid. All the others must then say the same.
static void learn_of_a_trap(unsigned block, int first) {
    Buffer<> out(16 * 32);
    Stream stream;
    Event after;
    trap_in_block<<<16, 32, 0, stream>>>(out, block);
    cudaEventRecord(after, stream);
    auto ask = [&](int call) {
        switch (call) {
            case 0: return cudaStreamSynchronize(stream);
            case 1: return cudaStreamQuery(stream);
            case 2: return cudaEventSynchronize(after);
            case 3: return cudaEventQuery(after);
            default: return cudaMemcpyAsync(out.model.data(), out, out.bytes(), TO_HOST, stream);
        }
    };
    cudaError_t error;
    while ((error = ask(first)) == cudaErrorNotReady) usleep(100);
    EXPECT_EQ(error, cudaErrorLaunchFailure);
    for (int call = 0; call < 5; call++) EXPECT_EQ(ask(call), error);
}

CASE(each_call_learns_of_a_trap_in_the_first_or_the_last_block) {
    for (unsigned block : {0, 15})
        for (int first = 0; first < 5; first++) {
            learn_of_a_trap(block, first);
            OK(cudaDeviceReset());
        }
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
