// Allocation, copies and fills.
#pragma once

#include "../kernels.h"

CASE(allocations_are_aligned_and_apart) {
    Buffer<unsigned char> a(1), b(257), c(3 << 20);
    for (auto* buffer : {&a, &b, &c}) {
        EXPECT_EQ(size_t(buffer->handle) % 256, 0);
        EXPECT_MODEL(*buffer);
    }
    size_t free, total;
    OK(cudaMemGetInfo(&free, &total));
    EXPECT(0 < free && free + c.bytes() <= total);
    OK(cudaFree(nullptr));
}

CASE(copies_take_any_offset_and_length) {
    Buffer<unsigned char> a(10000), b(10000);
    for (size_t length : {0, 1, 3, 255, 4097}) {
        Bytes data = fresh_data<unsigned char>(length + 1);
        OK(cudaMemcpy(a + 7, data.data(), length, TO_DEVICE));
        memcpy(&a.model[7], data.data(), length);
        OK(cudaMemcpy(b + 1001, a + 5, length, ON_DEVICE));
        memcpy(&b.model[1001], &a.model[5], length);
        OK(cudaMemset(a + 5003, int(length), length));
        memset(&a.model[5003], int(length), length);
        EXPECT_MODEL(a);
        EXPECT_MODEL(b);
    }
}

CASE(the_default_kind_finds_the_direction) {
    Buffer<> a(1000), b(1000);
    Words in = fresh_data(1000), out(1000);
    OK(cudaMemcpy(a, in.data(), a.bytes(), cudaMemcpyDefault));
    OK(cudaMemcpy(b, a, a.bytes(), cudaMemcpyDefault));
    OK(cudaMemcpy(out.data(), b, a.bytes(), cudaMemcpyDefault));
    EXPECT_SAME(out, in);
}

inline void model_copy_2d(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                          size_t height) {
    for (size_t y = 0; y < height; y++)
        memcpy((char*)to + y * to_pitch, (const char*)from + y * from_pitch, width);
}

CASE(copies_and_fills_in_2d_leave_the_gaps_alone) {
    Buffer<unsigned char> a(512 * 40), b(1024 * 40);
    Bytes host = fresh_data<unsigned char>(301 * 40), host_model = host;
    Stream stream;
    OK(cudaMemcpy2D(a + 3, 512, host.data(), 301, 299, 37, TO_DEVICE));
    model_copy_2d(&a.model[3], 512, host.data(), 301, 299, 37);
    OK(cudaMemset2D(a + 512 + 17, 512, 0xa5, 33, 20));
    for (int y = 1; y <= 20; y++) memset(&a.model[y * 512 + 17], 0xa5, 33);
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy2DAsync(b + 1024 + 9, 1024, a + 1, 512, 111, 38, ON_DEVICE, stream));
    model_copy_2d(&b.model[1024 + 9], 1024, &a.model[1], 512, 111, 38);
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemcpy2D(&host[2], 301, b, 1024, 200, 39, TO_HOST));
    model_copy_2d(&host_model[2], 301, b.model.data(), 1024, 200, 39);
    EXPECT_MODEL(a);
    EXPECT_MODEL(b);
    EXPECT_SAME(host, host_model);
}

CASE(a_pitched_allocation_holds_every_row) {
    void* memory;
    size_t pitch;
    OK(cudaMallocPitch(&memory, &pitch, 333, 50));
    EXPECT(pitch >= 333 && pitch % 32 == 0);
    Bytes in = fresh_data<unsigned char>(333 * 50), out(in.size());
    OK(cudaMemset(memory, 0, pitch * 50));
    OK(cudaMemcpy2D(memory, pitch, in.data(), 333, 333, 50, TO_DEVICE));
    OK(cudaMemcpy2D(out.data(), 333, memory, pitch, 333, 50, TO_HOST));
    EXPECT_SAME(out, in);
    OK(cudaFree(memory));
}

CASE(a_pageable_source_is_free_once_an_async_copy_returns) {
    Buffer<> a(1 << 18);
    Stream stream;
    for (int round = 0; round < 4; round++) {
        Words source = fresh_data(a.model.size());
        launch_update(a, 1, stream);  // something for the copy to queue behind
        OK(cudaMemcpyAsync(a, source.data(), a.bytes(), TO_DEVICE, stream));
        a.model.assign(source.begin(), source.end());
        memset(source.data(), 0, a.bytes());
        OK(cudaStreamSynchronize(stream));
        EXPECT_MODEL(a);
    }
}

CASE(kernels_read_and_write_pinned_memory) {
    Words model = fresh_data(5000);
    Pinned pinned(model);
    unsigned* on_device;
    OK(cudaHostGetDevicePointer(&on_device, pinned, 0));
    for (int round = 0; round < 2; round++) {
        pinned[4999] = model[4999] = round;
        update<<<blocks(5000), 128>>>(on_device, 5000, 9);
        model_update(model, 9);
        OK(cudaDeviceSynchronize());
        EXPECT_SAME(pinned.words(), model);
    }
}

CASE(pointers_know_their_kind_and_device) {
    Buffer<> device(100);
    Pinned pinned(Words(100));
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, device + 50));
    EXPECT_EQ(attributes.type, cudaMemoryTypeDevice);
    EXPECT_EQ(attributes.device, device_count() - 1);
    EXPECT(attributes.devicePointer == device + 50);
    OK(cudaPointerGetAttributes(&attributes, pinned + 50));
    EXPECT_EQ(attributes.type, cudaMemoryTypeHost);
    OK(cudaPointerGetAttributes(&attributes, device.model.data()));
    EXPECT_EQ(attributes.type, cudaMemoryTypeUnregistered);
}

CASE(an_async_copy_from_host_to_host_has_finished_on_return) {
    Pinned to(Words{0});
    unsigned from = 0;
    Stream stream;
    auto write_late = [](void* word) {
        usleep(20000);
        *static_cast<unsigned*>(word) = 9;
    };
    OK(cudaLaunchHostFunc(stream, write_late, &from));
    OK(cudaMemcpyAsync(to, &from, 4, cudaMemcpyHostToHost, stream));
    EXPECT_EQ(to.words()[0], 9);
}
