// Changes to an executable graph.
#pragma once

#include "common.h"

CASE(a_change_applies_to_later_launches_only) {
    Buffer<> a(COUNT), b(COUNT);
    Stream stream;
    Graph graph;
    Node kernel = add_update(graph, {}, a, 1), copy;
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, b, a, 64, ON_DEVICE));
    Executable executable(graph);
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaGraphExecKernelNodeSetParams(executable, kernel, Update(a, 2)));
    OK(cudaGraphExecMemcpyNodeSetParams1D(executable, copy, b + 100, a, 64, ON_DEVICE));
    executable.run(stream);
    for (unsigned add : {1, 2}) {
        model_update(a.model, add);
        std::copy_n(a.model.begin(), 16, b.model.begin() + 100 * (add - 1));
    }
    EXPECT_MODEL(b);
}

CASE(a_disabled_node_keeps_its_place) {
    Buffer<> a(COUNT);
    Graph graph;
    Node middle = add_update(graph, {add_update(graph, {}, a, 1)}, a, 2);
    Node empty = add_empty(graph, {add_update(graph, {middle}, a, 3)});
    Executable executable(graph);
    for (unsigned enable : {0, 1}) {
        unsigned enabled;
        OK(cudaGraphNodeSetEnabled(executable, middle, enable));
        OK(cudaGraphNodeGetEnabled(executable, middle, &enabled));
        EXPECT_EQ(enabled, enable);
        executable.run();
    }
    for (unsigned add : {1, 3, 1, 2, 3}) model_update(a.model, add);
    EXPECT_MODEL(a);
    EXPECT_EQ(cudaGraphNodeSetEnabled(executable, empty, 0), cudaErrorInvalidValue);
}

CASE(a_graph_of_the_same_shape_updates_it) {
    Buffer<> a(COUNT), b(COUNT);
    Stream stream;
    Graph first(stream, [&] { issue_update(a, 1, stream), issue_update(a, 2, stream); });
    Graph second(stream, [&] {
        issue_update(b, 3, stream);
        mirror<<<blocks(COUNT), 128, 0, stream>>>(b, a, COUNT);
    });
    Graph shorter(stream, [&] { issue_update(a, 4, stream); });
    Graph filling(stream, [&] { issue_update(a, 5, stream), cudaMemsetAsync(a, 0, 4, stream); });
    cudaGraphInstantiateParams params = {cudaGraphInstantiateFlagUpload | cudaGraphInstantiateFlagAutoFreeOnLaunch, stream};
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiateWithParams(&executable, first, &params));
    unsigned long long flags;
    OK(cudaGraphExecGetFlags(executable, &flags));
    Codes codes;
    CODE(flags, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    cudaGraphExecUpdateResultInfo info;
    CODE(cudaGraphExecUpdate(executable, second, &info), 0);
    CODE(cudaGraphExecUpdate(executable, shorter, &info), cudaErrorGraphExecUpdateFailure);
    CODE(info.result, cudaGraphExecUpdateErrorTopologyChanged);
    CODE(cudaGraphExecUpdate(executable, filling, &info), cudaErrorGraphExecUpdateFailure);
    CODE(info.result, cudaGraphExecUpdateErrorNodeTypeChanged);
    EXPECT(info.errorNode == nodes_of(filling)[1]);
    CODE(cudaGraphExecUpdate(executable, second, &info), 0);
    OK(cudaGraphLaunch(executable, 0));
    OK(cudaGraphExecDestroy(executable));
    model_update(b.model, 3);
    model_mirror(b.model, a.model);
    EXPECT_MODEL(a);
}
