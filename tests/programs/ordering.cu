// Many threads at once, and copies that release a polling kernel. With one device, the first and
// the last are the same.
#include <cuda.h>

#include "dynamic.h"
#include "two_devices.h"

constexpr int THREADS = 16, ROUNDS = 4;

// Makes, uses and destroys memory, streams and events in the current context. `shared` may be another's.
static void work(int thread, int round, const Buffer<>& shared, cudaEvent_t ready) {
    size_t count = 1000 + 300 * thread;
    Buffer<> a(count), b(count);
    Pinned out{Words(count)};
    Stream first, second(round % 2 ? cudaStreamDefault : cudaStreamNonBlocking);
    Event updated;
    OK(cudaStreamWaitEvent(first, ready));
    OK(cudaMemcpyAsync(a, shared, a.bytes(), cudaMemcpyDefault, first));
    std::copy_n(shared.model.begin(), count, a.model.begin());
    launch_update(a, round, first);
    OK(cudaEventRecord(updated, first));
    OK(cudaStreamWaitEvent(second, updated));
    launch_mirror(a, b, second);
    void* pooled;
    OK(cudaMallocAsync(&pooled, b.bytes(), second));
    OK(cudaMemcpyAsync(pooled, b, b.bytes(), ON_DEVICE, second));
    OK(cudaMemcpyAsync(out, pooled, b.bytes(), TO_HOST, second));
    OK(cudaFreeAsync(pooled, second));
    OK(round == thread % ROUNDS ? cudaDeviceSynchronize() : cudaStreamSynchronize(second));
    EXPECT_SAME(out.words(), b.model);
}

// `enter` makes a context of the device current, or gives null to leave its primary one so.
template <class Enter>
static void crowd(Enter enter) {
    auto shared = on<Buffer<>>(0, 1000 + 300 * THREADS);
    Stream maker;
    Event ready;
    launch_update(shared, 1, maker);
    OK(cudaEventRecord(ready, maker));
    // The threads start the other devices' primary contexts at once, too.
    on_threads(THREADS, [&](int thread) {
        for (int round = 0; round < ROUNDS; round++) {
            int device = (thread + round) % device_count();
            OK(cudaSetDevice(device));
            CUcontext primary, popped, own = enter(thread, round, device);
            if (!own) {
                OK(CU(cuDevicePrimaryCtxRetain)(&primary, device));
                OK(CU(cuCtxPushCurrent)(primary));
            }
            work(thread, round, shared, ready);
            OK(CU(cuCtxPopCurrent)(&popped));
            EXPECT(popped == (own ? own : primary));
            OK(own ? CU(cuCtxDestroy)(own) : CU(cuDevicePrimaryCtxRelease)(device));
        }
    });
}

CASE(sixteen_threads_share_the_primary_contexts) {
    crowd([](int, int, int) { return CUcontext(); });
}

// A kernel on the first device polls the last word that a copy from `source` brings, in a stream of
// `sender`. Behind the kernel waits a copy to the last device.
static void release(const unsigned* source, size_t count, int sender) {
    auto result = on<Buffer<>>(last(), 1);
    auto releasing = on<Stream>(sender);
    auto target = on<Buffer<>>(0, count);
    Stream polling;
    unsigned* flag = target + count - 1;
    for (int byte : {1, 0}) {  // The first round only loads the kernel, which may wait for the device.
        OK(cudaMemsetAsync(flag, byte, 4, polling));
        OK(cudaStreamSynchronize(polling));
        wait_for<<<1, 1, 0, polling>>>(flag);
        OK(cudaGetLastError());
    }
    OK(cudaMemcpyAsync(result, flag, 4, cudaMemcpyDefault, polling));
    cudaError_t state = cudaStreamQuery(polling);
    OK(cudaSetDevice(sender));
    OK(cudaMemcpyAsync(target, source, target.bytes(), cudaMemcpyDefault, releasing));
    wait_for_both();
    EXPECT_EQ(state, cudaErrorNotReady);
    EXPECT_EQ(result.download()[0], 0x07070707);
}

CASE(a_copy_from_the_host_releases_a_polling_kernel) {
    for (size_t count : {1, 100000}) {
        Words pageable(count, 0x07070707);
        Pinned pinned(pageable);
        for (int sender : {0, last()}) release(pinned, count, sender), release(pageable.data(), count, sender);
    }
}

static void release_from(int owner, size_t count, int sender) {
    auto source = on<Buffer<>>(owner, count);
    OK(cudaMemset(source, 7, source.bytes()));
    OK(cudaDeviceSynchronize());
    release(source, count, sender);
}

CASE(a_copy_from_either_device_releases_a_polling_kernel) {
    for (int owner : {last(), 0})
        for (int sender : {0, last()}) release_from(owner, 1, sender);
    // More than a ring of four staging chunks of 4 MiB.
    if (last() > 0) release_from(last(), (17 << 20) / 4, 0);
}

// A second context ends a merged device's splitting for good, so this comes last.
CASE(sixteen_threads_make_and_destroy_contexts) {
    crowd([](int thread, int round, int device) {
        CUcontext own = nullptr;
        if (round == thread / ROUNDS) OK(CU(cuCtxCreate)(&own, nullptr, 0, device));
        return own;
    });
}

int main(int argc, char** argv) {
    return run_cases(argc, argv, [] { cudaGetLastError(); });
}
