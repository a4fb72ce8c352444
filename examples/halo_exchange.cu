// The stencil on two GPUs. Each owns half of the rows, and after every step sends its edge row to
// the other by peer copy. Events order the two streams; the host waits only at the end.
//
//     nvcc halo_exchange.cu -o halo_exchange && ./halo_exchange [ROWS] [COLUMNS] [STEPS]
#include "jacobi.h"

// One GPU's rows. The first and the last are read-only: the field's boundary, or a halo.
struct Half {
    int first_row, rows;
    int edge_row, halo_row;  // the row that it sends, and the row that it receives
    float* buffer[2];
    cudaStream_t stream;
    cudaEvent_t sent[2];
};

int main(int argc, char** argv) {
    int rows = argument(argc, argv, 1, 1024), cols = argument(argc, argv, 2, rows);
    int steps = argument(argc, argv, 3, 50);
    int devices;
    CUDA(cudaGetDeviceCount(&devices));
    if (devices < 2 || rows < 4) {
        fprintf(stderr, "halo_exchange needs 2 GPUs and 4 rows, and has %d and %d\n", devices, rows);
        return 2;
    }
    printf("halo_exchange: %d x %d\n", rows, cols);

    std::vector<float> start = noise(size_t(rows) * cols, 1, 1, 100);
    size_t width = cols;
    int middle = rows / 2;
    Half halves[2] = {{0, middle + 1, middle - 1, middle}, {middle - 1, rows - middle + 1, 1, 0}};
    for (int d = 0; d < 2; d++) {
        Half& half = halves[d];
        CUDA(cudaSetDevice(d));
        CUDA(cudaStreamCreate(&half.stream));
        auto first = start.begin() + half.first_row * width;
        for (int b = 0; b < 2; b++) {
            half.buffer[b] = upload(std::vector<float>(first, first + half.rows * width));
            CUDA(cudaEventCreateWithFlags(&half.sent[b], cudaEventDisableTiming));
        }
        CUDA(cudaDeviceSynchronize());
    }

    auto begin = std::chrono::steady_clock::now();
    for (int step = 0; step < steps; step++) {
        int in = step % 2, out = 1 - in;
        for (int d = 0; d < 2; d++) {
            Half &half = halves[d], &other = halves[1 - d];
            CUDA(cudaSetDevice(d));
            // Our halo has arrived, and the other GPU has finished reading the one that we replace.
            if (step > 0) CUDA(cudaStreamWaitEvent(half.stream, other.sent[in]));
            launch_jacobi(half.buffer[in], half.buffer[out], half.rows, cols, half.stream);
            CUDA(cudaGetLastError());
            CUDA(cudaMemcpyPeerAsync(other.buffer[out] + other.halo_row * width, 1 - d,
                                     half.buffer[out] + half.edge_row * width, d,
                                     width * sizeof(float), half.stream));
            CUDA(cudaEventRecord(half.sent[out], half.stream));
        }
    }
    for (Half& half : halves) CUDA(cudaStreamSynchronize(half.stream));
    std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - begin;
    printf("time: %.3f ms for %d steps\n", elapsed.count(), steps);

    std::vector<float> result(start.size());
    for (int d = 0; d < 2; d++) {
        Half& half = halves[d];
        int own_rows = half.rows - 1, skip = half.halo_row == 0 ? 1 : 0;
        CUDA(cudaSetDevice(d));
        CUDA(cudaMemcpy(&result[(half.first_row + skip) * width], half.buffer[steps % 2] + skip * width,
                        own_rows * width * sizeof(float), cudaMemcpyDeviceToHost));
        for (int b = 0; b < 2; b++) {
            CUDA(cudaFree(half.buffer[b]));
            CUDA(cudaEventDestroy(half.sent[b]));
        }
        CUDA(cudaStreamDestroy(half.stream));
    }
    return check_jacobi(result, start, rows, cols, steps);
}
