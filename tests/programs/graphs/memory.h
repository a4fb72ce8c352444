// Allocations that belong to a graph.
#pragma once

#include "common.h"

inline unsigned* add_allocation(cudaGraph_t graph, Node* node, cudaMemAccessDesc* peer = nullptr) {
    cudaMemAllocNodeParams params = {}, got;
    params.poolProps.allocType = cudaMemAllocationTypePinned;
    params.poolProps.location = {cudaMemLocationTypeDevice, device_count() - 1};
    params.accessDescs = peer;
    params.accessDescCount = peer != nullptr;
    params.bytesize = COUNT * 4;
    OK(cudaGraphAddMemAllocNode(node, graph, nullptr, 0, &params));
    OK(cudaGraphMemAllocNodeGetParams(*node, &got));
    EXPECT(got.dptr == params.dptr && got.bytesize == params.bytesize);
    return (unsigned*)params.dptr;
}

CASE(a_capture_allocates_and_frees_scratch_memory) {
    Buffer<> a(COUNT);
    Stream stream;
    Graph graph(stream, [&] {
        unsigned* scratch;
        OK(cudaMallocAsync(&scratch, a.bytes(), stream));
        OK(cudaMemcpyAsync(scratch, a, a.bytes(), ON_DEVICE, stream));
        mirror<<<blocks(COUNT), 128, 0, stream>>>(scratch, a, COUNT);
        OK(cudaFreeAsync(scratch, stream));
    });
    EXPECT_EQ(type_of(nodes_of(graph)[0]), cudaGraphNodeTypeMemAlloc);
    EXPECT_EQ(type_of(nodes_of(graph)[3]), cudaGraphNodeTypeMemFree);
    Executable executable(graph);
    for (int i = 0; i < 3; i++) {
        OK(cudaGraphLaunch(executable, stream));
        model_mirror(Words(a.model), a.model);
    }
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(a);
    Codes codes;
    cudaGraph_t clone;
    cudaGraphExec_t second;
    CODE(cudaGraphClone(&clone, graph), cudaErrorNotSupported);
    CODE(cudaGraphInstantiate(&second, graph), cudaErrorNotSupported);
    CODE(cudaGraphDestroyNode(nodes_of(graph)[1]), cudaErrorNotSupported);
}

CASE(an_allocation_lasts_until_it_is_freed) {
    Stream stream;
    unsigned* data;
    Codes codes;
    {
        Graph graph, freeing;
        Node allocation, fill, release;
        data = add_allocation(graph, &allocation);
        cudaMemsetParams sevens = {data, 0, 7, 4, COUNT, 1};
        OK(cudaGraphAddMemsetNode(&fill, graph, &allocation, 1, &sevens));
        OK(cudaGraphAddMemFreeNode(&release, freeing, nullptr, 0, data));
        Executable executable(graph);
        executable.run(stream);
        CODE(cudaGraphLaunch(executable, stream), cudaErrorInvalidValue);
        OK(cudaFreeAsync(data, stream));
        executable.run(stream);
        Executable(freeing).run(stream);
        executable.run(stream);
    }
    unsigned long long used;
    OK(cudaDeviceGraphMemTrim(device_count() - 1));
    OK(cudaDeviceGetGraphMemAttribute(device_count() - 1, cudaGraphMemAttrUsedMemCurrent, &used));
    EXPECT(used >= COUNT * 4);
    Words got(COUNT);
    OK(cudaMemcpy(got.data(), data, COUNT * 4, TO_HOST));
    EXPECT_SAME(got, Words(COUNT, 7));
    OK(cudaFree(data));
}

CASE(a_launch_can_free_the_last_ones_allocations) {
    Graph graph;
    Node allocation;
    unsigned* data = add_allocation(graph, &allocation);
    Executable executable(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    executable.run();
    executable.run();
    OK(cudaFree(data));
}

CASE(a_peer_uses_an_allocation_that_is_open_to_it) {
    if (device_count() < 2) throw Skip{"(one device)"};
    OK(cudaSetDevice(0));
    Buffer<> a(COUNT);
    Graph graph;
    Node allocation, copy;
    cudaMemAccessDesc peer = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtReadWrite};
    unsigned* data = add_allocation(graph, &allocation, &peer);
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &allocation, 1, data, a, a.bytes(), cudaMemcpyDefault));
    add_update(graph, {copy}, data, 8);
    Executable(graph).run();
    OK(cudaMemcpy(a, data, a.bytes(), cudaMemcpyDefault));
    OK(cudaFree(data));
    model_update(a.model, 8);
    EXPECT_MODEL(a);
}
