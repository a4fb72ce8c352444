// Times a stencil over two grids of MIB mebibytes each, which need not fit one device.
//
//     troika run --devices nvidia:0/4 --memory 2GiB --merge=always -- ./pooled MIB
#include <chrono>

#include "../tests/programs/pooled/grid.h"

// Prints the time since the last lap, which did `what` `count` times.
static void lap(const char* what, int count = 1) {
    static std::chrono::steady_clock::time_point last;
    OK(cudaDeviceSynchronize());
    std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - last;
    if (what) printf("%s: %.2f ms\n", what, taken.count() / count);
    last = std::chrono::steady_clock::now();
}

static void iterate(Grid& a, Grid& b, int steps) {
    for (int step = 0; step < steps; step += 2) {
        stencil<<<a.launch_blocks(), 256>>>(a.data, b.data, a.cells());
        stencil<<<a.launch_blocks(), 256>>>(b.data, a.data, a.cells());
    }
}

int main(int argc, char** argv) try {
    size_t bytes = (argc > 1 ? atol(argv[1]) : 3200) * MIB;
    load_kernels();
    lap(nullptr);
    OwnGrid a(bytes), b(bytes);
    lap("allocating");
    a.compute();
    lap(nullptr);
    iterate(a, b, 2);
    lap("the first two steps");
    iterate(a, b, 20);
    lap("a later step", 20);
    a.scale_opaquely();
    lap("an opaque kernel");
    a.scale_opaquely();
    lap("the same again");
} catch (const Failure& failure) {
    return fprintf(stderr, "%s\n", failure.what.c_str()), 1;
}
