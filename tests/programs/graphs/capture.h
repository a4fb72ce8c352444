// What capture records.
#pragma once

#include "common.h"

CASE(capture_runs_nothing_and_each_launch_runs_it_all) {
    Buffer<> a(COUNT), b(COUNT);
    Pinned in(fresh_data(COUNT)), out(fresh_data(COUNT));
    std::atomic<int> calls{0};
    Stream stream;
    Graph graph(stream, [&] {
        OK(cudaMemcpyAsync(a, in, a.bytes(), TO_DEVICE, stream));
        OK(cudaMemsetAsync(a + 16, 1, 64, stream));
        issue_update(a, 7, stream);
        mirror<<<blocks(COUNT), 128, 0, stream>>>(a, b, COUNT);
        OK(cudaMemcpy2DAsync(out, 256, b, 256, 256, COUNT / 64, TO_HOST, stream));
        OK(cudaLaunchHostFunc(stream, count_call, &calls));
    });
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(a);
    EXPECT_EQ(calls, 0);
    EXPECT_EQ(nodes_of(graph).size(), 6);
    EXPECT_EQ(edge_count(graph), 5);
    Executable executable(graph);
    for (int launch = 1; launch <= 3; launch++) {
        a.model = fresh_data(COUNT);
        memcpy(in, a.model.data(), a.bytes());
        executable.run(stream);
        memset(&a.model[16], 1, 64);
        model_update(a.model, 7);
        model_mirror(a.model, b.model);
        EXPECT_SAME(out.words(), b.model);
        EXPECT_EQ(calls, launch);
    }
}

CASE(events_fork_and_join_a_capture) {
    Buffer<> a(COUNT), b(COUNT);
    Stream stream, side;
    Graph graph(stream, [&] {
        issue_update(a, 1, stream);
        follow(side, stream);
        cudaStreamCaptureStatus status;
        OK(cudaStreamIsCapturing(side, &status));
        EXPECT_EQ(status, cudaStreamCaptureStatusActive);
        issue_update(a, 2, stream);
        issue_update(b, 3, side);
        follow(stream, side);
        mirror<<<blocks(COUNT), 128, 0, stream>>>(b, a, COUNT);
    });
    EXPECT_EQ(nodes_of(graph).size(), 4);
    EXPECT_EQ(edge_count(graph), 4);
    Executable executable(graph);
    for (int i = 0; i < 20; i++) {
        OK(cudaGraphLaunch(executable, side));
        model_update(a.model, 1);
        model_update(a.model, 2);
        model_update(b.model, 3);
        model_mirror(b.model, a.model);
    }
    OK(cudaStreamSynchronize(side));
    EXPECT_MODEL(a);
}

CASE(a_node_can_be_spliced_into_a_capture) {
    Buffer<> a(COUNT);
    Graph graph;
    Stream stream;
    Node first = add_update(graph, {}, a, 1);
    OK(cudaStreamBeginCaptureToGraph(stream, graph, &first, nullptr, 1, cudaStreamCaptureModeThreadLocal));
    issue_update(a, 2, stream);
    cudaStreamCaptureStatus status;
    unsigned long long id = 0;
    cudaGraph_t capturing, ended;
    const Node* last;
    size_t count;
    OK(cudaStreamGetCaptureInfo(stream, &status, &id, &capturing, &last, nullptr, &count));
    Node spliced = add_update(capturing, Nodes(last, last + count), a, 3);
    OK(cudaStreamUpdateCaptureDependencies(stream, &spliced, nullptr, 1, cudaStreamSetCaptureDependencies));
    issue_update(a, 4, stream);
    OK(cudaStreamEndCapture(stream, &ended));
    EXPECT(status == cudaStreamCaptureStatusActive && id != 0 && count == 1);
    EXPECT(capturing == graph && ended == graph);
    EXPECT_EQ(edge_count(graph), 3);
    Executable(graph).run();
    for (unsigned add : {1, 2, 3, 4}) model_update(a.model, add);
    EXPECT_MODEL(a);
}

CASE(external_events_become_nodes) {
    Buffer<> a(COUNT);
    load_kernels();
    Stream stream, before, after;
    Event start, end;
    Graph graph(stream, [&] {
        OK(cudaStreamWaitEvent(stream, start, cudaEventWaitExternal));
        issue_update(a, 2, stream);
        OK(cudaEventRecordWithFlags(end, stream, cudaEventRecordExternal));
    });
    EXPECT_EQ(type_of(nodes_of(graph)[0]), cudaGraphNodeTypeWaitEvent);
    cudaEvent_t recorded;
    OK(cudaGraphEventRecordNodeGetEvent(nodes_of(graph)[2], &recorded));
    EXPECT(recorded == end);
    Executable executable(graph);
    OK(cudaGraphUpload(executable, stream));
    Gate gate(before);
    launch_update(a, 1, before);
    OK(cudaEventRecord(start, before));
    OK(cudaGraphLaunch(executable, stream));
    model_update(a.model, 2);
    OK(cudaStreamWaitEvent(after, end));
    launch_update(a, 3, after);
    gate.open();
    OK(cudaStreamSynchronize(after));
    EXPECT_MODEL(a);
}

CASE(the_per_thread_stream_can_be_captured) {
    Buffer<> a(COUNT);
    Graph graph(cudaStreamPerThread, [&] { launch_update(a, 5, cudaStreamPerThread); });
    Executable(graph).run(cudaStreamPerThread);
    EXPECT_MODEL(a);
}

CASE(a_capture_spans_devices) {
    if (device_count() < 2) throw Skip{"(one device)"};
    int last = device_count() - 1;
    Buffer<> here(COUNT);
    Stream stream;
    OK(cudaSetDevice(0));
    Buffer<> there(COUNT);
    Stream remote;
    Event done(cudaEventDisableTiming);
    OK(cudaSetDevice(last));
    Graph graph(stream, [&] {
        issue_update(here, 1, stream);
        OK(cudaMemcpyAsync(there, here, here.bytes(), cudaMemcpyDefault, stream));
        follow(remote, stream);
        OK(cudaSetDevice(0));
        issue_update(there, 2, remote);
        OK(cudaMemcpyAsync(here, there, here.bytes(), cudaMemcpyDefault, remote));
        OK(cudaEventRecord(done, remote));
        OK(cudaSetDevice(last));
        OK(cudaStreamWaitEvent(stream, done));
    });
    Executable executable(graph);
    for (cudaStream_t on : {stream.handle, remote.handle, stream.handle}) {
        OK(cudaGraphLaunch(executable, on));
        model_update(here.model, 1);
        model_update(here.model, 2);
    }
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(here);
}
