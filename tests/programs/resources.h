// Runtime API objects that free themselves, and a gate that holds a stream until the host opens it.
#pragma once

#include <cuda_runtime.h>

#include "cases.h"

constexpr auto TO_DEVICE = cudaMemcpyHostToDevice;
constexpr auto TO_HOST = cudaMemcpyDeviceToHost;
constexpr auto ON_DEVICE = cudaMemcpyDeviceToDevice;

inline int device_count() {
    int count;
    OK(cudaGetDeviceCount(&count));
    return count;
}

inline unsigned blocks(size_t n, unsigned block = 128) { return (n + block - 1) / block; }

// Converts to the handle that it owns.
template <class Handle>
struct Owner {
    Handle handle{};
    Owner() = default;
    Owner(const Owner&) = delete;
    operator Handle() const { return handle; }
};

// Device memory, and a model on the host of what it should hold. Both start as the same fresh data.
template <class T = unsigned>
struct Buffer : Owner<T*> {
    std::vector<T> model;

    explicit Buffer(size_t count) : model(fresh_data<T>(count)) {
        OK(cudaMalloc(&this->handle, bytes()));
        upload();
    }
    ~Buffer() { cudaFree(this->handle); }
    size_t bytes() const { return model.size() * sizeof(T); }

    void upload() {
        OK(cudaMemcpy(this->handle, model.data(), bytes(), TO_DEVICE));
        OK(cudaStreamSynchronize(0));  // a copy from pageable memory may return before it lands
    }
    std::vector<T> download() const {
        std::vector<T> host(model.size());
        OK(cudaMemcpy(host.data(), this->handle, bytes(), TO_HOST));
        return host;
    }
};
#define EXPECT_MODEL(buffer) EXPECT_SAME((buffer).download(), (buffer).model)

struct Pinned : Owner<unsigned*> {
    size_t count;

    explicit Pinned(const Words& data) : count(data.size()) {
        OK(cudaHostAlloc(&handle, bytes(), cudaHostAllocMapped | cudaHostAllocPortable));
        memcpy(handle, data.data(), bytes());
    }
    ~Pinned() { cudaFreeHost(handle); }
    size_t bytes() const { return count * sizeof(unsigned); }
    Words words() const { return Words(handle, handle + count); }
};

struct Stream : Owner<cudaStream_t> {
    explicit Stream(unsigned flags = cudaStreamNonBlocking) { OK(cudaStreamCreateWithFlags(&handle, flags)); }
    ~Stream() { cudaStreamDestroy(handle); }
};

struct Event : Owner<cudaEvent_t> {
    explicit Event(unsigned flags = cudaEventDefault) { OK(cudaEventCreateWithFlags(&handle, flags)); }
    ~Event() { cudaEventDestroy(handle); }
};

// Holds a stream in a host function. A call that wrongly waits for that stream never returns.
// Loading a kernel may wait for the device, so launch each once before closing a gate.
class Gate {
    std::atomic<bool> opened{false};
    cudaStream_t stream;

public:
    explicit Gate(cudaStream_t stream) : stream(stream) {
        auto wait = [](void* gate) {
            while (!static_cast<Gate*>(gate)->opened) usleep(200);
        };
        OK(cudaLaunchHostFunc(stream, wait, this));
    }
    ~Gate() {
        open();
        cudaStreamSynchronize(stream);
    }
    // The pause gives work that was wrongly let past the gate the time to do its damage.
    void open() {
        if (!opened) usleep(20000);
        opened = true;
    }
};
