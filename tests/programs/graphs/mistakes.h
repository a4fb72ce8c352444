// What may not be done during a capture, and the codes that say so.
#pragma once

#include "common.h"

constexpr int INVALIDATED = cudaErrorStreamCaptureInvalidated;
constexpr int UNSUPPORTED = cudaErrorStreamCaptureUnsupported;

inline int begin(cudaStream_t stream, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    return cudaStreamBeginCapture(stream, mode);
}

inline int end(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    int code = cudaStreamEndCapture(stream, &graph);
    if (code == 0) cudaGraphDestroy(graph);
    return code;
}

// Makes `call` in a capture of `stream`, which it must invalidate if and only if it fails.
#define IN_CAPTURE(mode, call, expected)                 \
    CODE(begin(stream, cudaStreamCaptureMode##mode), 0); \
    CODE(call, expected);                                \
    CODE(end(stream), (expected) != 0 ? INVALIDATED : 0)

template <class Call>
int on_another_thread(Call call) {
    return std::async(std::launch::async, [&] { return use_last_device(), int(call()); }).get();
}

CASE(a_capturing_stream_refuses_what_it_cannot_record) {
    Buffer<> a(COUNT);
    Stream stream;
    Graph graph;
    add_update(graph, {}, a, 1);
    Executable executable(graph);
    Codes codes;
    IN_CAPTURE(Relaxed, cudaStreamSynchronize(stream), UNSUPPORTED);
    IN_CAPTURE(Relaxed, cudaStreamQuery(stream), UNSUPPORTED);
    IN_CAPTURE(Relaxed, cudaDeviceSynchronize(), UNSUPPORTED);
    IN_CAPTURE(Relaxed, cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, 0, 0), UNSUPPORTED);
    IN_CAPTURE(Relaxed, cudaGraphLaunch(executable, stream), UNSUPPORTED);
    // On slices this one is forwarded.
    void* managed;
    OK(cudaMallocManaged(&managed, 64));
    IN_CAPTURE(Relaxed, cudaStreamAttachMemAsync(stream, managed), UNSUPPORTED);
    OK(cudaFree(managed));

    CODE(begin(stream), 0);
    CODE(cudaStreamQuery(stream), UNSUPPORTED);
    cudaStreamCaptureStatus status;
    CODE(cudaStreamIsCapturing(stream, &status), 0);
    CODE(status, cudaStreamCaptureStatusInvalidated);
    CODE(cudaMemsetAsync(a, 0, 4, stream), INVALIDATED);
    CODE(end(stream), INVALIDATED);
    launch_update(a, 2, stream);
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(a);
}

CASE(the_mode_says_who_may_make_unsafe_calls) {
    Stream stream, other;
    Event event;
    OK(cudaEventRecord(event, other));
    OK(cudaDeviceSynchronize());
    void* memory[8] = {};
    auto relaxed = [&] {
        auto mode = cudaStreamCaptureModeRelaxed;
        cudaThreadExchangeStreamCaptureMode(&mode);
        int code = cudaMalloc(&memory[0], 64);
        cudaThreadExchangeStreamCaptureMode(&mode);
        return mode == cudaStreamCaptureModeRelaxed ? code : -1;
    };
    auto allocate = [&] { return cudaMalloc(&memory[1], 64); };
    Codes codes;
    IN_CAPTURE(Global, allocate(), UNSUPPORTED);
    IN_CAPTURE(ThreadLocal, allocate(), UNSUPPORTED);
    IN_CAPTURE(Global, on_another_thread(allocate), UNSUPPORTED);
    IN_CAPTURE(ThreadLocal, on_another_thread(allocate), 0);
    IN_CAPTURE(Relaxed, cudaMalloc(&memory[2], 64), 0);
    IN_CAPTURE(Global, relaxed(), 0);
    IN_CAPTURE(Global, cudaFree(memory[2]), UNSUPPORTED);
    IN_CAPTURE(Global, cudaMallocHost(&memory[3], 64), UNSUPPORTED);
    IN_CAPTURE(Global, cudaMallocManaged(&memory[4], 64), UNSUPPORTED);
    IN_CAPTURE(Global, cudaStreamSynchronize(other), UNSUPPORTED);
    IN_CAPTURE(Global, cudaStreamQuery(other), UNSUPPORTED);
    IN_CAPTURE(Global, cudaEventSynchronize(event), UNSUPPORTED);
    IN_CAPTURE(Global, cudaEventQuery(event), UNSUPPORTED);
    IN_CAPTURE(Relaxed, cudaStreamSynchronize(other), 0);
    for (void* each : memory) cudaFree(each);
}

CASE(the_legacy_stream_cannot_wait_for_a_capture) {
    Buffer<> a(COUNT);
    Codes codes;
    CODE(begin(cudaStreamLegacy), UNSUPPORTED);
    {
        Stream stream(cudaStreamDefault);
        IN_CAPTURE(Relaxed, cudaMemsetAsync(a, 0, 4, 0), cudaErrorStreamCaptureImplicit);
        IN_CAPTURE(Relaxed, cudaMemcpy(a, a + 1, 4, ON_DEVICE), cudaErrorStreamCaptureImplicit);
        cudaStreamCaptureStatus status;
        CODE(begin(stream), 0);
        CODE(cudaStreamIsCapturing(0, &status), cudaErrorStreamCaptureImplicit);
        CODE(end(stream), 0);
    }
    Stream stream;
    IN_CAPTURE(Global, cudaMemsetAsync(a, 0, 4, 0), 0);
    a.model[0] = 0;
    EXPECT_MODEL(a);
}

CASE(a_capture_ends_where_and_as_it_began) {
    Buffer<> a(COUNT);
    Stream stream, side;
    Codes codes;
    CODE(end(stream), cudaErrorIllegalState);
    CODE(begin(stream), 0);
    CODE(begin(stream), cudaErrorIllegalState);
    CODE(end(stream), 0);

    CODE(begin(stream), 0);
    follow(side, stream);
    issue_update(a, 1, side);
    CODE(end(stream), cudaErrorStreamCaptureUnjoined);
    CODE(cudaStreamSynchronize(side), 0);

    CODE(begin(stream), 0);
    follow(side, stream);
    CODE(end(side), cudaErrorStreamCaptureUnmatched);
    CODE(end(stream), INVALIDATED);

    CODE(begin(stream, cudaStreamCaptureModeRelaxed), 0);
    CODE(on_another_thread([&] { return end(stream); }), 0);
    CODE(begin(stream), 0);
    CODE(on_another_thread([&] { return end(stream); }), cudaErrorStreamCaptureWrongThread);
    CODE(end(stream), cudaErrorIllegalState);
    EXPECT_MODEL(a);
}

CASE(events_do_not_cross_the_edge_of_a_capture) {
    Stream stream, other;
    Event event, never_recorded, finished;
    Codes codes;
    CODE(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal), cudaErrorIllegalState);
    CODE(cudaStreamWaitEvent(stream, event, cudaEventWaitExternal), cudaErrorIllegalState);
    IN_CAPTURE(Relaxed, (cudaEventRecord(event, stream), cudaEventQuery(event)), cudaErrorCapturedEvent);
    IN_CAPTURE(Relaxed, cudaStreamWaitEvent(stream, never_recorded), 0);
    OK(cudaEventRecord(finished, other));
    OK(cudaEventSynchronize(finished));
    IN_CAPTURE(Relaxed, cudaStreamWaitEvent(stream, finished), cudaErrorStreamCaptureIsolation);
    CODE(begin(other, cudaStreamCaptureModeRelaxed), 0);
    CODE(cudaEventRecord(event, other), 0);
    IN_CAPTURE(Relaxed, cudaStreamWaitEvent(stream, event), cudaErrorStreamCaptureMerge);
    CODE(end(other), INVALIDATED);
}
