// Graphs made node by node.
#pragma once

#include <fstream>
#include <sstream>

#include "../dynamic.h"
#include "common.h"

CASE(nodes_give_their_parameters_back) {
    Buffer<> a(COUNT);
    Graph graph;
    Node kernel = add_update(graph, {}, a, 9), fill, copy, host;
    cudaKernelNodeParams launch;
    OK(cudaGraphKernelNodeGetParams(kernel, &launch));
    EXPECT(launch.func == (void*)update && launch.gridDim.x == blocks(COUNT));
    EXPECT_EQ(*(unsigned*)launch.kernelParams[2], 9);
    unsigned add = 10;
    void* pointers[] = {launch.kernelParams[0], launch.kernelParams[1], &add};
    launch.kernelParams = pointers;
    OK(cudaGraphKernelNodeSetParams(kernel, &launch));

    cudaMemsetParams rows = {a.handle, 64, 0xabcd, 2, 4, 3}, got_rows;
    OK(cudaGraphAddMemsetNode(&fill, graph, &kernel, 1, &rows));
    OK(cudaGraphMemsetNodeGetParams(fill, &got_rows));
    EXPECT(got_rows.pitch == 64 && got_rows.value == 0xabcd && got_rows.width == 4 && got_rows.height == 3);
    got_rows.value = 0x1234;
    OK(cudaGraphMemsetNodeSetParams(fill, &got_rows));

    Pinned out(Words(COUNT, 0));
    cudaMemcpy3DParms volume = {}, got_volume;
    volume.srcPtr = make_cudaPitchedPtr(a, 256, 256, 8);
    volume.dstPtr = make_cudaPitchedPtr(out, 256, 256, 8);
    volume.extent = make_cudaExtent(256, 8, 2);
    volume.kind = TO_HOST;
    OK(cudaGraphAddMemcpyNode(&copy, graph, &fill, 1, &volume));
    OK(cudaGraphMemcpyNodeGetParams(copy, &got_volume));
    EXPECT(got_volume.dstPtr.ptr == out && got_volume.extent.depth == 2);
    got_volume.extent.depth = 8;
    OK(cudaGraphMemcpyNodeSetParams(copy, &got_volume));

    std::atomic<int> calls{0};
    cudaHostNodeParams call = {count_call, &calls}, got_call;
    OK(cudaGraphAddHostNode(&host, graph, &copy, 1, &call));
    OK(cudaGraphHostNodeGetParams(host, &got_call));
    EXPECT(got_call.fn == count_call && got_call.userData == &calls);

    Executable(graph).run();
    model_update(a.model, 10);
    for (int i : {0, 1, 16, 17, 32, 33}) a.model[i] = 0x12341234;
    EXPECT_SAME(out.words(), a.model);
    EXPECT_EQ(calls, 1);
}

CASE(one_call_adds_a_node_of_any_type) {
    Buffer<> a(COUNT), b(COUNT);
    Graph graph;
    Update launch(a, 4);
    Node last = add_empty(graph);
    auto add = [&](cudaGraphNodeParams& params) {
        Node before = last;
        OK(cudaGraphAddNode(&last, graph, &before, nullptr, 1, &params));
        EXPECT_EQ(type_of(last), params.type);
    };
    cudaGraphNodeParams fill = {cudaGraphNodeTypeMemset}, kernel = {cudaGraphNodeTypeKernel},
                        copy = {cudaGraphNodeTypeMemcpy};
    fill.memset = {a.handle, 0, 6, 4, 100, 1};
    add(fill);
    kernel.kernel.func = (void*)update;
    kernel.kernel.gridDim = launch.params.gridDim;
    kernel.kernel.blockDim = launch.params.blockDim;
    kernel.kernel.kernelParams = launch.pointers;
    add(kernel);
    Node changed = last;
    launch.add = 5;
    OK(cudaGraphNodeSetParams(changed, &kernel));
    copy.memcpy.copyParams.srcPtr = make_cudaPitchedPtr(a, a.bytes(), a.bytes(), 1);
    copy.memcpy.copyParams.dstPtr = make_cudaPitchedPtr(b, a.bytes(), a.bytes(), 1);
    copy.memcpy.copyParams.extent = make_cudaExtent(a.bytes(), 1, 1);
    copy.memcpy.copyParams.kind = ON_DEVICE;
    add(copy);
    Executable executable(graph);
    for (unsigned expected : {5, 6}) {
        executable.run();
        std::fill_n(a.model.begin(), 100, 6);
        model_update(a.model, expected);
        EXPECT_SAME(b.download(), a.model);
        launch.add = 6;
        OK(cudaGraphExecNodeSetParams(executable, changed, &kernel));
    }
}

CASE(edges_are_added_listed_and_removed) {
    Buffer<> data(COUNT);
    Graph graph;
    Node a = add_update(graph, {}, data, 1), b = add_update(graph, {}, data, 2), c = add_empty(graph, {a, b});
    Node listed[4] = {c, c, c, c}, ends[4];
    size_t count = 4;
    OK(cudaGraphGetRootNodes(graph, listed, &count));
    Codes codes;
    CODE(count, 2);
    CODE(std::minmax(listed[0], listed[1]) == std::minmax(a, b), true);
    CODE(listed[2] == nullptr, true);
    count = 4;
    OK(cudaGraphNodeGetDependencies(c, listed, nullptr, &count));
    CODE(count == 2 && listed[0] == a && listed[1] == b, true);

    cudaGraphExec_t executable;
    CODE(cudaGraphAddDependencies(graph, &a, &c, nullptr, 1), cudaErrorInvalidValue);
    CODE(cudaGraphAddDependencies(graph, &a, &a, nullptr, 1), cudaErrorInvalidValue);
    CODE(cudaGraphRemoveDependencies(graph, &a, &b, nullptr, 1), cudaErrorInvalidValue);
    CODE(cudaGraphAddDependencies(graph, &c, &a, nullptr, 1), 0);
    CODE(cudaGraphInstantiate(&executable, graph), cudaErrorInvalidValue);
    CODE(cudaGraphRemoveDependencies(graph, &c, &a, nullptr, 1), 0);
    OK(cudaGraphDestroyNode(c));
    EXPECT_EQ(edge_count(graph), 0);

    // The first version of these calls, which programs built before CUDA 13 use.
    using Change = int (*)(cudaGraph_t, Node*, Node*, size_t);
    using List = int (*)(cudaGraph_t, Node*, Node*, size_t*);
    auto list = (List)library_symbol("libcuda.so.1", "cuGraphGetEdges");
    OK(((Change)library_symbol("libcuda.so.1", "cuGraphAddDependencies"))(graph, &b, &a, 1));
    OK(list(graph, listed, ends, &(count = 4)));
    EXPECT(count == 1 && listed[0] == b && ends[0] == a);
    Executable(graph).run();
    model_update(data.model, 2);
    model_update(data.model, 1);
    EXPECT_MODEL(data);

    OK(cudaGraphRemoveDependencies(graph, &b, &a, nullptr, 1));
    cudaGraphEdgeData early = {cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic}, got;
    OK(cudaGraphAddDependencies(graph, &a, &b, &early, 1));
    CODE(list(graph, listed, ends, &(count = 4)), cudaErrorLossyQuery);
    OK(cudaGraphNodeGetDependentNodes(a, listed, &got, &(count = 1)));
    EXPECT(listed[0] == b && got.type == early.type && got.from_port == early.from_port);
}

CASE(bad_nodes_are_refused_when_they_are_added) {
    Buffer<> a(COUNT);
    Graph graph, other;
    Node node, foreign = add_empty(other), own = add_empty(graph), twice[] = {own, own};
    Update huge(a, 1);
    huge.params.blockDim = 2048;
    cudaMemsetParams odd = {a.handle, 0, 0, 3, 4, 1};
    cudaKernelNodeParams launch;
    Codes codes;
    CODE(cudaGraphAddEmptyNode(&node, graph, &foreign, 1), cudaErrorInvalidValue);
    CODE(cudaGraphAddEmptyNode(&node, graph, twice, 2), cudaErrorInvalidValue);
    CODE(cudaGraphAddKernelNode(&node, graph, nullptr, 0, huge), cudaErrorInvalidValue);
    CODE(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &odd), cudaErrorInvalidValue);
    CODE(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, a, a + 4, 1 << 30, ON_DEVICE), cudaErrorInvalidValue);
    CODE(cudaGraphKernelNodeGetParams(own, &launch), cudaErrorInvalidValue);
    EXPECT_EQ(nodes_of(graph).size(), 1);
}

CASE(clones_and_children_are_copies) {
    Buffer<> a(COUNT);
    Graph inner, outer;
    Node original = add_update(inner, {add_update(inner, {}, a, 2)}, a, 3), child, in_clone;
    Node first = add_update(outer, {}, a, 1);
    OK(cudaGraphAddChildGraphNode(&child, outer, &first, 1, inner));
    add_update(outer, {child}, a, 4);
    OK(cudaGraphKernelNodeSetParams(original, Update(a, 99)));
    cudaGraph_t clone, embedded;
    OK(cudaGraphClone(&clone, outer));
    OK(cudaGraphNodeFindInClone(&in_clone, child, clone));
    OK(cudaGraphChildGraphNodeGetGraph(in_clone, &embedded));
    OK(cudaGraphKernelNodeSetParams(nodes_of(embedded)[0], Update(a, 20)));
    Executable changed(clone), executable(outer);
    OK(cudaGraphDestroy(clone));
    executable.run();
    changed.run();
    OK(cudaGraphExecChildGraphNodeSetParams(executable, child, inner));
    executable.run();
    for (unsigned add : {1, 2, 3, 4, 1, 20, 3, 4, 1, 2, 99, 4}) model_update(a.model, add);
    EXPECT_MODEL(a);
}

CASE(kernel_nodes_keep_their_attributes) {
    Buffer<> a(COUNT);
    Graph graph;
    Node node = add_update(graph, {}, a, 1), other = add_update(graph, {node}, a, 2);
    cudaKernelNodeAttrValue value = {}, got = {};
    value.memSyncDomain = cudaLaunchMemSyncDomainRemote;
    OK(cudaGraphKernelNodeSetAttribute(node, cudaLaunchAttributeMemSyncDomain, &value));
    OK(cudaGraphKernelNodeSetParams(node, Update(a, 3)));
    OK(cudaGraphKernelNodeCopyAttributes(other, node));
    OK(cudaGraphKernelNodeGetAttribute(other, cudaLaunchAttributeMemSyncDomain, &got));
    EXPECT_EQ(got.memSyncDomain, cudaLaunchMemSyncDomainRemote);
    Executable(graph).run();
    for (unsigned add : {3, 2}) model_update(a.model, add);
    EXPECT_MODEL(a);
}

CASE(a_graph_prints_itself) {
    Buffer<> a(COUNT);
    Graph graph;
    add_empty(graph, {add_update(graph, {}, a, 1)});
    char path[] = "/tmp/troika-graph-XXXXXX";
    close(mkstemp(path));
    OK(cudaGraphDebugDotPrint(graph, path, cudaGraphDebugDotFlagsVerbose));
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    unlink(path);
    for (const char* part : {"digraph", "update", "->"}) EXPECT(text.str().find(part) != std::string::npos);
}
