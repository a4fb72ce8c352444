// Times copies from the first device to the second, beside that pair's copies to and from the host.
//
//     links MEBIBYTES
//
// Prints GB/s to the host, from it, between the devices, and between them on four streams at once;
// then the microseconds of one small copy. Each is the median of five, and the data is checked.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define OK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(error)), exit(1)

constexpr int STREAMS = 4, SMALL_COPIES = 200;

template <class Work>
static double seconds(Work work) {
    double times[6];
    for (double& time : times) {
        auto start = std::chrono::steady_clock::now();
        work();
        OK(cudaDeviceSynchronize());
        time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times + 1, times + 6);  // the first is a warm-up
    return times[3];
}

int main(int argc, char** argv) {
    size_t bytes = size_t(argc > 1 ? atoi(argv[1]) : 256) << 20, part = bytes / STREAMS;
    char *from, *to, *host;
    OK(cudaSetDevice(1));
    OK(cudaMalloc(&to, bytes));
    OK(cudaHostAlloc(&host, bytes, cudaHostAllocPortable));
    memset(host, 0, bytes);
    double in = seconds([&] { OK(cudaMemcpyAsync(to, host, bytes, cudaMemcpyDefault)); });

    OK(cudaSetDevice(0));
    OK(cudaMalloc(&from, bytes));
    for (size_t i = 0; i < bytes; i++) host[i] = i % 251;
    OK(cudaMemcpy(from, host, bytes, cudaMemcpyDefault));
    cudaStream_t streams[STREAMS];
    for (auto& stream : streams) OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    double out = seconds([&] { OK(cudaMemcpyAsync(host, from, bytes, cudaMemcpyDefault)); });
    double one = seconds([&] { OK(cudaMemcpyPeerAsync(to, 1, from, 0, bytes, streams[0])); });
    double several = seconds([&] {
        for (int i = 0; i < STREAMS; i++)
            OK(cudaMemcpyPeerAsync(to + i * part, 1, from + i * part, 0, part, streams[i]));
    });
    double small = seconds([&] {
        for (int i = 0; i < SMALL_COPIES; i++) OK(cudaMemcpyPeerAsync(to, 1, from, 0, 4, streams[0]));
    });

    memset(host, 0, bytes);
    OK(cudaMemcpy(host, to, bytes, cudaMemcpyDefault));
    for (size_t i = 0; i < bytes; i++)
        if (host[i] != char(i % 251)) return fprintf(stderr, "byte %zu is wrong\n", i), 1;
    double gigabytes = bytes / 1e9;
    printf("%f %f %f %f %f\n", gigabytes / out, gigabytes / in, gigabytes / one, gigabytes / several,
           small / SMALL_COPIES * 1e6);
}
