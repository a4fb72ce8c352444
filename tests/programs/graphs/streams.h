// Stream attributes, and batches of copies.
#pragma once

#include "common.h"

CASE(stream_attributes_are_kept_and_copied) {
    Stream stream, other;
    cudaStreamAttrValue value = {}, got = {};
    Codes codes;
    CODE(cudaStreamGetAttribute(stream, cudaStreamAttributeSynchronizationPolicy, &got), 0);
    CODE(got.syncPolicy, -1);
    value.syncPolicy = cudaSyncPolicyYield;
    CODE(cudaStreamSetAttribute(stream, cudaStreamAttributeSynchronizationPolicy, &value), 0);
    CODE(cudaStreamCopyAttributes(other, stream), 0);
    CODE(cudaStreamGetAttribute(other, cudaStreamAttributeSynchronizationPolicy, &got), 0);
    CODE(got.syncPolicy, cudaSyncPolicyYield);
    CODE(cudaStreamGetAttribute(other, cudaLaunchAttributeCooperative, &got), cudaErrorInvalidValue);
    int least, greatest, priority;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    value.priority = greatest;
    CODE(cudaStreamSetAttribute(stream, cudaStreamAttributePriority, &value), 0);
    CODE(cudaStreamGetPriority(stream, &priority), 0);
    CODE(priority, greatest);
}

CASE(a_batch_copies_in_every_direction) {
    Buffer<> a(COUNT), b(COUNT), c(COUNT);
    Pinned out(fresh_data(COUNT));
    Words in = fresh_data(COUNT);
    Stream stream;
    launch_update(a, 1, stream);
    void* to[] = {b, out, c};
    const void* from[] = {a, a, in.data()};
    size_t sizes[] = {64, a.bytes(), a.bytes()}, firsts[] = {0, 2};
    cudaMemcpyAttributes attributes[] = {{cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderDuringApiCall}};
    OK(cudaMemcpyBatchAsync(to, from, sizes, 3, attributes, firsts, 2, stream));
    c.model = in;
    std::fill(in.begin(), in.end(), 0);
    OK(cudaStreamSynchronize(stream));
    std::copy_n(a.model.begin(), 16, b.model.begin());
    EXPECT_MODEL(b);
    EXPECT_MODEL(c);
    EXPECT_SAME(out.words(), a.model);
    Codes codes;
    CODE(cudaMemcpyBatchAsync(to, from, sizes, 3, attributes, firsts, 2, 0), cudaErrorInvalidValue);
    CODE(cudaMemcpyBatchAsync(to, from, sizes, 3, attributes, firsts + 1, 1, stream), cudaErrorInvalidValue);
}

CASE(a_batch_copies_volumes) {
    Buffer<unsigned char> a(COUNT), b(COUNT);
    Stream stream;
    cudaMemcpy3DBatchOp volume = {};
    volume.src.type = volume.dst.type = cudaMemcpyOperandTypePointer;
    volume.src.op.ptr = {a.handle, 32, 8};
    volume.dst.op.ptr = {b.handle, 0, 0};
    volume.extent = make_cudaExtent(5, 3, 4);
    volume.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    OK(cudaMemcpy3DBatchAsync(1, &volume, 0, stream));
    OK(cudaStreamSynchronize(stream));
    for (int i = 0; i < 60; i++) b.model[i] = a.model[i / 15 * 256 + i / 5 % 3 * 32 + i % 5];
    EXPECT_MODEL(b);
}
