// Stream memory operations as nodes.
#pragma once

#include <cuda.h>

#include "../dynamic.h"
#include "common.h"

#define SYMBOL_OF(function) #function
#define DRIVER(function) ((decltype(&function))library_symbol("libcuda.so.1", SYMBOL_OF(function)))

CASE(value_waits_and_writes_are_captured) {
    Buffer<> a(COUNT);
    load_kernels();
    Pinned flags({0, 0, 0, 0});
    auto at = [&](int word) { return CUdeviceptr(flags + word); };
    Stream stream;
    Graph graph(stream, [&] {
        OK(DRIVER(cuStreamWaitValue32)(stream, at(0), 5, CU_STREAM_WAIT_VALUE_EQ));
        issue_update(a, 1, stream);
        OK(DRIVER(cuStreamWriteValue64)(stream, at(2), 7ull << 32 | 6, 0));
    });
    Node write = nodes_of(graph)[2];
    CUDA_BATCH_MEM_OP_NODE_PARAMS params;
    OK(DRIVER(cuGraphBatchMemOpNodeGetParams)(write, &params));
    EXPECT(params.count == 1 && params.paramArray->writeValue.address == at(2));
    Executable executable(graph);
    OK(cudaGraphLaunch(executable, stream));
    usleep(20000);
    Words held = flags.words();
    *(volatile unsigned*)flags.handle = 5;
    OK(cudaStreamSynchronize(stream));
    EXPECT_SAME(held, Words(4, 0));
    EXPECT_SAME(flags.words(), (Words{5, 0, 6, 7}));

    CUstreamBatchMemOpParams changed = *params.paramArray;
    changed.writeValue.value64 = 9;
    params.paramArray = &changed;
    OK(DRIVER(cuGraphExecBatchMemOpNodeSetParams)(executable, write, &params));
    executable.run(stream);
    EXPECT_SAME(flags.words(), (Words{5, 0, 9, 0}));
    for (unsigned add : {1, 1}) model_update(a.model, add);
    EXPECT_MODEL(a);
}
