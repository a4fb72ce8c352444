// Built with every runtime: static and shared, with a legacy and a per-thread default stream.
#include "variables.h"

CASE(the_default_stream_keeps_its_order) {
    on_threads(3, [](int) {
        use_last_device();
        Buffer<> a(5000), b(5000);
        Pinned out(Words(5000));
        Event done;
        launch_update(a, 1);
        OK(cudaMemsetAsync(a + 100, 0, 400));
        memset(&a.model[100], 0, 400);
        launch_mirror(a, b);
        OK(cudaMemcpyAsync(out, b, b.bytes(), TO_HOST));
        OK(cudaEventRecord(done));
        OK(cudaEventSynchronize(done));
        EXPECT_SAME(out.words(), b.model);
    });
}

CASE(threads_share_the_default_stream_only_if_it_is_legacy) {
    load_kernels();
    Buffer<> a(5000);
    Gate gate(0);
    on_threads(1, [&](int) {
        use_last_device();
        launch_update(a, 1);
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
        OK(cudaStreamSynchronize(0));
#else
        EXPECT_EQ(cudaStreamQuery(0), cudaErrorNotReady);
#endif
    });
    gate.open();
    EXPECT_MODEL(a);
}

CASE(the_per_thread_stream_waits_for_the_legacy_stream) {
    load_kernels();
    Buffer<> a(5000);
    Gate gate(cudaStreamLegacy);
    launch_update(a, 1, cudaStreamLegacy);
    launch_update(a, 2, cudaStreamPerThread);
    EXPECT_EQ(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
    gate.open();
    EXPECT_MODEL(a);
}

CASE(symbols_are_found) {
    write_variables(100, 40);
    add_weights<<<1, 1>>>();
    EXPECT_EQ(read_total(), 141);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
