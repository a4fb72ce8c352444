// Work for which it matters where it runs. Each case checks its results; the harness runs one at a
// time, and reads from the report what was split, moved and copied.
#include "kernels.h"

constexpr int N = 3 * 4 * 128 * 64;  // whole blocks for two, three and four devices

void copy_and_fill(int rounds) {
    Buffer<> data(N), other(N);
    Pinned pinned{Words(N)};
    Stream stream;
    for (int round = 0; round <= rounds; round++) {
        launch_update(data, 1);
        EXPECT_MODEL(data);
        data.model = fresh_data(N);
        data.upload();
        launch_update(data, 2);
        OK(cudaMemcpy(other, data, data.bytes(), ON_DEVICE));
        other.model = data.model;
        OK(cudaMemset2D(other + 1, 512, round, 40, N / 128));
        for (int row = 0; row < N; row += 128) memset(&other.model[row + 1], round, 40);
        launch_update(other, 3);
        OK(cudaDeviceSynchronize());
        OK(cudaMemcpyAsync(pinned, other, other.bytes(), TO_HOST, stream));
        OK(cudaMemcpyAsync(data, pinned, other.bytes(), TO_DEVICE, stream));
        OK(cudaStreamSynchronize(stream));
        EXPECT_SAME(pinned.words(), data.model = other.model);
    }
}

CASE(one_round_of_copies_and_fills) { copy_and_fill(1); }
CASE(four_rounds_of_copies_and_fills) { copy_and_fill(4); }

KERNEL churn(unsigned* data, int rounds) {
    unsigned x = data[thread_index()];
    for (int i = 0; i < rounds; i++) x = x * x + i;
    data[thread_index()] = x;
}

void launch_churn(Buffer<>& data, int rounds) {
    churn<<<blocks(data.model.size(), 32), 32>>>(data, rounds);
    OK(cudaGetLastError());
    for (unsigned& x : data.model)
        for (int i = 0; i < rounds; i++) x = x * x + i;
}

CASE(single_blocks_on_separate_buffers) {
    Buffer<> a(32), b(32), c(32), d(32);
    for (auto* data : {&a, &b, &c, &d}) launch_churn(*data, 200000);
    launch_mirror(a, b);
    launch_mirror(b, c);
    launch_mirror(c, d);
    EXPECT_MODEL(d);
}

CASE(single_blocks_on_one_buffer) {
    Buffer<> data(32);
    for (int round = 0; round < 4; round++) launch_churn(data, 200000);
    EXPECT_MODEL(data);
}

CASE(three_long_launches) {
    Buffer<> data(N);
    for (int round = 0; round < 3; round++) launch_churn(data, 2000);
    EXPECT_MODEL(data);
}

CASE(one_update) {
    Buffer<> data(N);
    launch_update(data, 1);
    EXPECT_MODEL(data);
}

KERNEL look_back(const unsigned* in, unsigned* out, int back) {
    int i = thread_index();
    unsigned before = __ldcs(in + i - back);
    out[i] = i < back ? 0 : before;
}

CASE(a_kernel_reads_before_the_first_allocation_and_drops_the_values) {
    Buffer<> in(N), out(N);
    look_back<<<blocks(N), 128>>>(in, out, 256);
    for (int i = 0; i < N; i++) out.model[i] = i < 256 ? 0 : in.model[i - 256];
    EXPECT_MODEL(out);
}

CASE(a_graph_of_two_kernels_is_launched_three_times) {
    Buffer<> a(N), b(N);
    Stream stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    update<<<blocks(N), 128, 0, stream>>>(a, N, 1);
    mirror<<<blocks(N), 128, 0, stream>>>(a, b, N);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    for (int round = 0; round < 3; round++) {
        OK(cudaGraphLaunch(executable, stream));
        model_update(a.model, 1);
        model_mirror(a.model, b.model);
    }
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(b);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
