// Streams, events and host functions.
#pragma once

#include "../kernels.h"

CASE(a_launch_returns_while_its_kernel_runs) {
    Pinned flag(Words{0});
    Stream stream;
    wait_for<<<1, 1, 0, stream>>>(flag);
    cudaError_t launched = cudaGetLastError(), running = cudaStreamQuery(stream);
    *(volatile unsigned*)flag.handle = 1;
    OK(launched);
    EXPECT_EQ(running, cudaErrorNotReady);
    OK(cudaStreamSynchronize(stream));
    OK(cudaStreamQuery(stream));
}

CASE(async_calls_return_while_their_stream_is_held) {
    load_kernels();
    Buffer<> a(5000), b(5000);
    Pinned in(Words(5000)), out(Words(5000));
    Stream stream;
    Event done;
    Gate gate(stream);
    OK(cudaMemcpyAsync(a, in, a.bytes(), TO_DEVICE, stream));
    a.model = fresh_data(5000);
    memcpy(in, a.model.data(), a.bytes());  // pinned memory is read when the copy runs
    OK(cudaMemsetAsync(a + 10, 0, 400, stream));
    memset(&a.model[10], 0, 400);
    launch_update(a, 1, stream);
    OK(cudaMemcpyAsync(b, a, a.bytes(), ON_DEVICE, stream));
    OK(cudaMemcpyAsync(out, b, a.bytes(), TO_HOST, stream));
    OK(cudaEventRecord(done, stream));
    EXPECT_EQ(cudaEventQuery(done), cudaErrorNotReady);
    EXPECT_SAME(out.words(), Words(5000));
    gate.open();
    OK(cudaEventSynchronize(done));
    EXPECT_SAME(out.words(), a.model);
}

CASE(the_legacy_stream_and_blocking_streams_wait_for_each_other) {
    load_kernels();
    Buffer<> a(5000);
    Stream first(cudaStreamDefault), second(cudaStreamDefault);
    Gate gate(first);
    launch_update(a, 1, first);
    launch_update(a, 2, cudaStreamLegacy);
    launch_update(a, 3, second);
    EXPECT_EQ(cudaStreamQuery(second), cudaErrorNotReady);
    gate.open();
    EXPECT_MODEL(a);
}

CASE(a_non_blocking_stream_passes_the_legacy_stream) {
    load_kernels();
    Buffer<> a(5000);
    Stream stream;
    unsigned flags;
    OK(cudaStreamGetFlags(stream, &flags));
    EXPECT_EQ(flags, cudaStreamNonBlocking);
    Gate gate(cudaStreamLegacy);
    launch_update(a, 1, stream);
    OK(cudaStreamSynchronize(stream));
    gate.open();
    EXPECT_MODEL(a);
}

CASE(a_wait_is_for_the_record_that_came_before_it) {
    load_kernels();
    Buffer<> a(5000);
    Stream producer, consumer, idle;
    Event event(cudaEventDisableTiming), never_recorded;
    Gate gate(producer);
    launch_update(a, 1, producer);
    OK(cudaEventRecord(event, producer));
    OK(cudaStreamWaitEvent(consumer, event));
    OK(cudaStreamWaitEvent(consumer, never_recorded));
    OK(cudaEventRecord(event, idle));
    launch_update(a, 2, consumer);
    EXPECT_EQ(cudaStreamQuery(consumer), cudaErrorNotReady);
    gate.open();
    OK(cudaStreamSynchronize(consumer));
    EXPECT_MODEL(a);
}

CASE(elapsed_time_needs_two_finished_timing_events) {
    Stream stream;
    Event start, stop, untimed(cudaEventDisableTiming);
    float ms;
    OK(cudaEventQuery(start));
    EXPECT_EQ(cudaEventElapsedTime(&ms, start, stop), cudaErrorInvalidResourceHandle);
    OK(cudaEventRecord(start, stream));
    OK(cudaEventRecord(untimed, stream));
    OK(cudaEventSynchronize(untimed));
    EXPECT_EQ(cudaEventElapsedTime(&ms, start, untimed), cudaErrorInvalidResourceHandle);
    Gate gate(stream);
    OK(cudaEventRecord(stop, stream));
    EXPECT_EQ(cudaEventElapsedTime(&ms, start, stop), cudaErrorNotReady);
    gate.open();
    OK(cudaEventSynchronize(stop));
    OK(cudaEventElapsedTime(&ms, start, stop));
    EXPECT(ms > 0);
}

CASE(a_host_function_runs_between_its_neighbours) {
    Buffer<> a(5000);
    Pinned host(Words(5000));
    Stream stream;
    launch_update(a, 1, stream);
    OK(cudaMemcpyAsync(host, a, a.bytes(), TO_HOST, stream));
    auto reverse = [](void* data) { std::reverse((unsigned*)data, (unsigned*)data + 5000); };
    OK(cudaLaunchHostFunc(stream, reverse, host));
    reverse(a.model.data());
    OK(cudaMemcpyAsync(a, host, a.bytes(), TO_DEVICE, stream));
    launch_update(a, 2, stream);
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(a);
}

CASE(work_outlives_its_stream) {
    Buffer<> a(1 << 18);
    {
        Stream stream;
        for (int i = 0; i < 8; i++) launch_update(a, i, stream);
    }
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(a);
}
