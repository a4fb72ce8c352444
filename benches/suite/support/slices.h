// The devices of a twin: slices of one GPU, or ordinary CUDA devices. A kernel touches only its own slice's memory.
#pragma once

#include <deque>

#include "green.h"
#include "options.h"

struct Range {
    size_t first, end;
    size_t size() const { return end - first; }
};

struct Slice {
    int index, count;
    CUcontext context;
    int multiprocessors;
    // `urgent` has the highest priority, unless there is only one stream.
    cudaStream_t main, urgent;

    // Makes it current. Allocations, events and launches need that.
    const Slice& enter() const {
        DRIVER(cuCtxSetCurrent, context);
        return *this;
    }

    // Its share of `total` items, in multiples of `unit`.
    Range share(size_t total, size_t unit = 1) const {
        size_t units = ceil_div(total, unit);
        if (units < size_t(count)) fail("the problem is too small for so many devices");
        return {units * index / count * unit, std::min(units * (index + 1) / count * unit, total)};
    }

    // Visits the side and the index of each. Side 0 is towards the first slice.
    template <class Visit>
    void for_neighbours(Visit visit) const {
        if (index > 0) visit(0, index - 1);
        if (index + 1 < count) visit(1, index + 1);
    }
};

template <class T>
void copy_async(T* to, const T* from, size_t count, cudaStream_t stream) {
    if (count) CUDA(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream));
}

// Of the current slice.
class Event {
    cudaEvent_t event;

public:
    Event() { CUDA(cudaEventCreateWithFlags(&event, cudaEventDisableTiming)); }
    Event(const Event&) = delete;
    ~Event() { CUDA(cudaEventDestroy(event)); }
    void record(cudaStream_t stream) { CUDA(cudaEventRecord(event, stream)); }
    void hold(cudaStream_t stream) const { CUDA(cudaStreamWaitEvent(stream, event)); }
};

class Slices {
    std::vector<Slice> slices;
    int streams;

    void add(CUcontext context, int multiprocessors, int count) {
        Slice slice{int(slices.size()), count, context, multiprocessors};
        int least, greatest;
        slice.enter();
        DRIVER(cuCtxGetStreamPriorityRange, &least, &greatest);
        DRIVER(cuStreamCreateWithPriority, &slice.main, CU_STREAM_NON_BLOCKING, least);
        slice.urgent = slice.main;
        if (streams > 1) DRIVER(cuStreamCreateWithPriority, &slice.urgent, CU_STREAM_NON_BLOCKING, greatest);
        slices.push_back(slice);
    }

    void open_slices(int gpu, int count) {
        CUDA(cudaSetDevice(gpu));
        for (CUdevResource group : cut(gpu, count)) add(green_context(gpu, group), group.sm.smCount, count);
    }

    void open_devices() {
        int count, multiprocessors, can_access;
        CUDA(cudaGetDeviceCount(&count));
        for (int device = 0; device < count; device++) {
            CUDA(cudaSetDevice(device));
            CUcontext context;
            DRIVER(cuCtxGetCurrent, &context);
            CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
            for (int peer = 0; peer < count && !is_staged; peer++) {
                if (peer == device) continue;
                CUDA(cudaDeviceCanAccessPeer(&can_access, device, peer));
                if (can_access) CUDA(cudaDeviceEnablePeerAccess(peer, 0));
            }
            add(context, multiprocessors, count);
        }
    }

public:
    const bool is_staged;
    // Those that have reached one slice from another.
    size_t bytes_moved = 0;

    // By `--twin=direct|staged`, and `--slices=N` of `--gpu=I`, or with no slices every device.
    // Each gets one stream or two.
    Slices(const Options& options, int streams) : streams(streams), is_staged(options.text("twin") == "staged") {
        if (!is_staged && options.text("twin") != "direct") fail("--twin is direct or staged");
        int count = options.number("slices", 0, 64);
        // Streams that share one of the driver's 8 hardware queues would wait for each other.
        if (streams * count > 8) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
        count ? open_slices(options.number("gpu", 0, 64), count) : open_devices();
        if (size() < 2) fail("a twin needs two devices");
    }

    int size() const { return slices.size(); }
    const Slice& operator[](int index) const { return slices[index]; }
    auto begin() const { return slices.begin(); }
    auto end() const { return slices.end(); }

    // A `Part(slice, arguments...)` for each slice, made while it is current.
    template <class Part, class... Arguments>
    std::deque<Part> make(Arguments&&... arguments) const {
        std::deque<Part> parts;
        for (const Slice& slice : slices) parts.emplace_back(slice.enter(), arguments...);
        return parts;
    }

    // A copy that ends in one slice's memory, from another's or from where another staged it.
    template <class T>
    void deliver(T* to, const T* from, size_t count, cudaStream_t stream) {
        copy_async(to, from, count, stream);
        bytes_moved += count * sizeof(T);
    }

    void wait() const {
        CUDA(cudaGetLastError());
        for (const Slice& slice : slices) {
            slice.enter();
            CUDA(cudaStreamSynchronize(slice.urgent));
            CUDA(cudaStreamSynchronize(slice.main));
        }
    }
};

// An array of the current slice, which fills on its main stream.
template <class T>
Array<T> upload(const Slice& slice, const T* host, size_t count) {
    Array<T> array(count);
    copy_async<T>(array, host, count, slice.main);
    return array;
}

// The pinned memory of a staged link. It is null for a direct one.
template <class T>
class Staging {
    T* data = nullptr;

public:
    Staging(const Slices& slices, size_t count) {
        if (slices.is_staged) CUDA(cudaHostAlloc(&data, count * sizeof(T), cudaHostAllocPortable));
    }
    Staging(const Staging&) = delete;
    ~Staging() {
        if (data) CUDA(cudaFreeHost(data));
    }
    operator T*() const { return data; }
};
