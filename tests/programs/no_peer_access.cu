// A kernel on the last device uses memory of the first without access, or faults. That ends the context,
// so each case has a process to itself.
#include "two_devices.h"

static void expect_illegal_address() {
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    void* memory;
    EXPECT_EQ(cudaMalloc(&memory, 4), cudaErrorIllegalAddress);
}

CASE(access_was_never_enabled) {
    auto theirs = on<Buffer<>>(0, 100);
    OK(cudaSetDevice(last()));
    update<<<1, 128>>>(theirs, 100, 1);
    expect_illegal_address();
}

CASE(access_was_disabled_again) {
    auto theirs = on<Buffer<>>(0, 100);
    {
        PeerAccess access(last(), 0);
        launch_update(theirs, 1);
    }
    update<<<1, 128>>>(theirs, 100, 1);
    expect_illegal_address();
}

CASE(access_to_a_device_does_not_open_its_pool) {
    unsigned* theirs;
    OK(cudaSetDevice(0));
    OK(cudaMallocAsync(&theirs, 400, 0));
    OK(cudaDeviceSynchronize());
    PeerAccess access(last(), 0);
    update<<<1, 128>>>(theirs, 100, 1);
    expect_illegal_address();
}

KERNEL update_indirectly(unsigned* const* where) { **where += 1; }

CASE(the_pointer_is_loaded_from_memory) {
    auto theirs = on<Buffer<>>(0, 100);
    auto table = on<Buffer<size_t>>(last(), 1);
    table.model = {size_t(theirs.handle)};
    table.upload();
    update_indirectly<<<1, 1>>>((unsigned**)table.handle);
    expect_illegal_address();
}

KERNEL trap_now() { __trap(); }

// The staging buffer still holds the first copy's bytes when the second is skipped.
CASE(a_copy_from_a_device_that_has_faulted_fails) {
    auto first = on<Buffer<>>(last(), 100), second = on<Buffer<>>(last(), 100);
    auto ours = on<Buffer<>>(0, 100);
    Stream stream;
    OK(cudaMemcpyPeerAsync(ours, 0, first, last(), 400, stream));
    {
        Gate gate(stream);
        OK(cudaMemcpyPeerAsync(ours, 0, second, last(), 400, stream));
        OK(cudaSetDevice(last()));
        trap_now<<<1, 1>>>();
        EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
    }
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
