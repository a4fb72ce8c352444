// The order in which a launch does its work.
#pragma once

#include "common.h"

KERNEL raise_flag(volatile unsigned* flag) { *flag = 1; }

CASE(a_polling_branch_is_released_by_another) {
    Pinned flag({1});
    Stream stream, side;
    wait_for<<<1, 1>>>(flag);
    raise_flag<<<1, 1>>>(flag);
    OK(cudaDeviceSynchronize());
    Graph graph(stream, [&] {
        follow(side, stream);
        wait_for<<<1, 1, 0, stream>>>(flag);
        raise_flag<<<1, 1, 0, side>>>(flag);
        follow(stream, side);
    });
    flag[0] = 0;
    Executable(graph).run(stream);
    EXPECT_EQ(flag[0], 1);
}

CASE(launches_of_one_graph_are_ordered_across_streams) {
    Buffer<> a(COUNT), b(COUNT);
    load_kernels();
    Stream first, second;
    Graph graph;
    add_update(graph, {}, a, 2);
    add_update(graph, {}, b, 2);
    Executable executable(graph);
    OK(cudaGraphUpload(executable, first));
    Gate gate(first);
    for (auto* buffer : {&a, &b}) launch_update(*buffer, 1, first);
    OK(cudaGraphLaunch(executable, first));
    OK(cudaGraphLaunch(executable, second));
    for (auto* buffer : {&a, &a, &b, &b}) model_update(buffer->model, 2);
    launch_mirror(b, a, second);
    gate.open();
    OK(cudaStreamSynchronize(second));
    EXPECT_MODEL(a);
}

CASE(pageable_memory_is_copied_at_each_launch) {
    Buffer<> a(COUNT);
    Words in(COUNT), out(COUNT);
    Stream stream;
    Graph graph(stream, [&] {
        OK(cudaMemcpyAsync(a, in.data(), a.bytes(), TO_DEVICE, stream));
        issue_update(a, 1, stream);
        OK(cudaMemcpyAsync(out.data(), a, a.bytes(), TO_HOST, stream));
    });
    Executable executable(graph);
    for (int launch = 0; launch < 2; launch++) {
        a.model = fresh_data(COUNT);
        std::copy(a.model.begin(), a.model.end(), in.begin());
        executable.run(stream);
        model_update(a.model, 1);
        EXPECT_SAME(out, a.model);
    }
}

CASE(a_pageable_copy_follows_a_host_node) {
    only_in_our_graphs();
    Buffer<> a(COUNT);
    Words host = a.model;
    auto change = [](void* host) { usleep(5000), model_update(*static_cast<Words*>(host), 1); };
    Stream stream;
    Graph graph(stream, [&] {
        OK(cudaLaunchHostFunc(stream, change, &host));
        OK(cudaMemcpyAsync(a, host.data(), a.bytes(), TO_DEVICE, stream));
        issue_update(a, 2, stream);
        OK(cudaMemcpyAsync(host.data(), a, a.bytes(), TO_HOST, stream));
    });
    Executable executable(graph);
    OK(cudaGraphLaunch(executable, stream));
    executable.run(stream);
    for (unsigned add : {1, 2, 1, 2}) model_update(a.model, add);
    EXPECT_SAME(host, a.model);
}

CASE(a_wide_graph_runs_every_branch) {
    constexpr int BRANCHES = 70;
    Buffer<> a(COUNT * BRANCHES);
    Graph graph;
    for (int i = 0; i < BRANCHES; i++) add_update(graph, {add_update(graph, {}, a + i * COUNT, 1)}, a + i * COUNT, 2);
    Executable(graph).run();
    for (unsigned add : {1, 2}) model_update(a.model, add);
    EXPECT_MODEL(a);
}

CASE(a_user_object_outlives_the_last_launch_that_needs_it) {
    static std::atomic<int> destroyed;
    Stream stream;
    cudaUserObject_t object;
    OK(cudaUserObjectCreate(&object, &destroyed, count_call, 1, cudaUserObjectNoDestructorSync));
    OK(cudaUserObjectRetain(object, 2));
    Buffer<> a(COUNT);
    load_kernels();
    cudaGraphExec_t executable;
    {
        Graph graph;
        add_update(graph, {}, a, 1);
        OK(cudaGraphRetainUserObject(graph, object, 2, cudaGraphUserObjectMove));
        OK(cudaGraphReleaseUserObject(graph, object));
        OK(cudaUserObjectRelease(object));
        OK(cudaGraphInstantiate(&executable, graph));
    }
    OK(cudaGraphUpload(executable, stream));
    Gate gate(stream);
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaGraphExecDestroy(executable));
    usleep(20000);
    EXPECT_EQ(destroyed, 0);
    gate.open();
    OK(cudaDeviceSynchronize());
    while (destroyed == 0) usleep(200);
    model_update(a.model, 1);
    EXPECT_MODEL(a);
}

CASE(a_graph_can_be_destroyed_after_its_device_is_reset) {
    only_in_our_graphs();
    cudaGraphExec_t executable;
    {
        Buffer<> a(COUNT), b(COUNT);
        Graph graph;
        add_update(graph, {}, a, 1);
        add_update(graph, {}, b, 1);
        OK(cudaGraphInstantiate(&executable, graph));
        OK(cudaGraphLaunch(executable, 0));
    }
    OK(cudaDeviceReset());
    Buffer<> a(COUNT);
    Stream stream;
    Graph graph(stream, [&] { launch_update(a, 1, stream); });
    OK(cudaGraphExecDestroy(executable));
    Executable(graph).run(stream);
    EXPECT_MODEL(a);
}
