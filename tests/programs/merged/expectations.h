// Launches that say what should become of them. The harness holds the report to the totals.
#pragma once

#include <array>
#include <map>
#include <mutex>

#include "../kernels.h"

// EITHER is for a launch that may be split or not, and only has to be right.
enum Plan { SPLIT, WHOLE, EITHER };

inline std::map<std::string, std::array<int, 3>> expectations;

inline void expect(Plan plan, const char* kernel) {
    static std::mutex mutex;
    std::lock_guard<std::mutex> lock(mutex);
    expectations[kernel][plan]++;
}

inline void print_expectations() {
    for (auto& [kernel, n] : expectations)
        printf("expect: %s %d %d %d\n", kernel.c_str(), n[SPLIT], n[WHOLE], n[EITHER]);
}

#define LAUNCH(plan, kernel, grid, block, ...) \
    do {                                       \
        kernel<<<grid, block>>>(__VA_ARGS__);  \
        OK(cudaGetLastError());                \
        expect(plan, #kernel);                 \
    } while (0)

// A length that is no multiple of a block, a warp or a number of devices.
constexpr int N = 10007;

// Leaves each device with the only current copy of its share of `data`.
inline void scatter(Buffer<>& data, cudaStream_t stream = 0, Plan plan = SPLIT) {
    launch_update(data, 1, stream);
    expect(plan, "update");
}

inline void split_mirror(const Buffer<>& in, Buffer<>& out, cudaStream_t stream = 0, Plan plan = SPLIT) {
    launch_mirror(in, out, stream);
    expect(plan, "mirror");
}

// Checks `data` as the host reads it, and as a split launch does. That leaves replicas of it on
// other devices, which the next write has to invalidate.
#define EXPECT_EVERYWHERE(data)             \
    do {                                    \
        Buffer<> seen((data).model.size()); \
        split_mirror(data, seen);           \
        EXPECT_MODEL(seen);                 \
        EXPECT_MODEL(data);                 \
    } while (0)
