// What the examples share: error checks, arguments, input data, timing and the verdict.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CUDA(call)                                                                            \
    do {                                                                                      \
        cudaError_t status = (call);                                                          \
        if (status != cudaSuccess) {                                                          \
            fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #call,                     \
                    cudaGetErrorName(status));                                                \
            exit(1);                                                                          \
        }                                                                                     \
    } while (0)

// The positive integer in argv[index], or `fallback` when there is none.
inline int argument(int argc, char** argv, int index, int fallback) {
    if (index >= argc) return fallback;
    char* end;
    long value = strtol(argv[index], &end, 10);
    if (*end != '\0' || value < 1 || value > INT32_MAX) {
        fprintf(stderr, "%s: `%s` is not a positive integer\n", argv[0], argv[index]);
        exit(2);
    }
    return int(value);
}

inline unsigned ceil_div(int n, int d) { return (n + d - 1) / d; }

// Repeatable noise in [low, high).
inline std::vector<float> noise(size_t count, uint64_t seed, float low, float high) {
    std::vector<float> values(count);
    for (float& value : values) {
        seed = seed * 6364136223846793005ull + 1442695040888963407ull;
        value = low + (high - low) * float(seed >> 40) / float(1 << 24);
    }
    return values;
}

template <class T>
T* upload(const std::vector<T>& host) {
    T* device;
    CUDA(cudaMalloc(&device, host.size() * sizeof(T)));
    CUDA(cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

template <class T>
std::vector<T> download(const T* device, size_t count) {
    std::vector<T> host(count);
    CUDA(cudaMemcpy(host.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
    return host;
}

constexpr int WARM_UP = 3;

// Calls `launch` WARM_UP times, then `count` times on the clock, and prints that wall-clock time.
template <class Launch>
void time_launches(int count, Launch launch) {
    auto run = [&](int times) {
        for (int i = 0; i < times; i++) launch();
        CUDA(cudaGetLastError());
        CUDA(cudaDeviceSynchronize());
    };
    run(WARM_UP);
    auto start = std::chrono::steady_clock::now();
    run(count);
    std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    printf("time: %.3f ms for %d launches\n", elapsed.count(), count);
}

// Compares values from the device with the host's.
class Check {
    size_t compared = 0, wrong = 0;

public:
    void value(size_t index, double got, double expected, double tolerance) {
        compared++;
        if (std::fabs(got - expected) <= tolerance) return;  // false for a NaN
        if (wrong++ < 5) fprintf(stderr, "element %zu is %.9g, not %.9g\n", index, got, expected);
    }

    // Prints the verdict and returns the exit status.
    int finish() const {
        bool ok = compared > 0 && wrong == 0;
        printf("check: %s (%zu of %zu values differ from the host's)\n", ok ? "ok" : "FAILED", wrong,
               compared);
        return ok ? 0 : 1;
    }
};
