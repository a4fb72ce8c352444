// A stencil with halos of 32 KiB and next to no work, so that a step's time is all launches, copies and events.
#pragma once

#include "../suite/support/clock.h"
#include "../suite/support/slices.h"

namespace halo {

// The field also has a fixed row at each end.
constexpr int ROWS = 16, WIDTH = 8192, THREADS = 1024, BATCH_STEPS = 100;

__global__ void add_neighbours(const unsigned* __restrict__ in, unsigned* __restrict__ out) {
    int first = (blockIdx.x + 1) * WIDTH + threadIdx.x;
    for (int i = 0; i < WIDTH; i += THREADS) out[first + i] = in[first + i - WIDTH] + 3 * in[first + i + WIDTH];
}

// Each row is a multiple of one pattern, so the host need only follow the factors.
inline std::vector<unsigned> field_after(int steps) {
    std::vector<unsigned> factors(ROWS + 2), field;
    for (int row = 0; row < ROWS + 2; row++) factors[row] = 2 * row * row + 1;
    for (int step = 0; step < steps; step++) {
        std::vector<unsigned> old = factors;
        for (int row = 1; row <= ROWS; row++) factors[row] = old[row - 1] + 3 * old[row + 1];
    }
    for (unsigned factor : factors)
        for (int x = 0; x < WIDTH; x++) field.push_back(factor * (2 * x + 1));
    return field;
}

class Program {
    std::vector<unsigned> host = field_after(0);
    Array<unsigned> field{host.data(), host.size()}, next{host.data(), host.size()};
    int steps = 0;

public:
    static constexpr int BATCH_STEPS = halo::BATCH_STEPS;

    Program(double, Schedule) {}

    void step() {
        add_neighbours<<<ROWS, THREADS>>>(field, next);
        std::swap(field, next);
        steps++;
    }

    bool is_right() {
        field.download(host.data(), host.size());
        return host == field_after(steps);
    }
};

// On each slice's one stream: wait for the neighbours, fetch their edges, launch, and record an event.
class Twin {
    struct Part {
        Range own;
        Array<unsigned> fields[2];
        Event done[2];

        Part(const Slice& slice, const std::vector<unsigned>& host) : own(slice.share(ROWS)) {
            for (auto& field : fields) field = upload(slice, &host[own.first * WIDTH], (own.size() + 2) * WIDTH);
        }

        // Side 0 is towards the first slice.
        unsigned* edge(int field, int side) const { return fields[field] + (side ? own.size() : 1) * WIDTH; }
        unsigned* halo(int field, int side) const { return fields[field] + (side ? own.size() + 1 : 0) * WIDTH; }
    };

    Slices& slices;
    std::vector<unsigned> host = field_after(0);
    std::deque<Part> parts = slices.make<Part>(host);
    Staging<unsigned> staging{slices, size_t(slices.size()) * 4 * WIDTH};
    int steps = 0;

    unsigned* staged(int index, int field, int side) { return staging + (index * 4 + field * 2 + side) * WIDTH; }

public:
    static constexpr int BATCH_STEPS = halo::BATCH_STEPS;

    Twin(double, Schedule, Slices& slices) : slices(slices) {}

    void step() {
        int from = steps % 2, to = 1 - from;
        for (const Slice& slice : slices) {
            Part& part = parts[slice.enter().index];
            slice.for_neighbours([&](int side, int other) {
                if (steps == 0) return;
                parts[other].done[from].hold(slice.main);
                unsigned* edge = slices.is_staged ? staged(other, from, !side) : parts[other].edge(from, !side);
                slices.deliver(part.halo(from, side), edge, WIDTH, slice.main);
            });
            add_neighbours<<<part.own.size(), THREADS, 0, slice.main>>>(part.fields[from], part.fields[to]);
            slice.for_neighbours([&](int side, int) {
                if (slices.is_staged) copy_async(staged(slice.index, to, side), part.edge(to, side), WIDTH, slice.main);
            });
            part.done[to].record(slice.main);
        }
        steps++;
    }

    bool is_right() {
        for (const Slice& slice : slices) {
            Part& part = parts[slice.enter().index];
            copy_async(&host[(part.own.first + 1) * WIDTH], part.edge(steps % 2, 0), part.own.size() * WIDTH,
                       slice.main);
        }
        slices.wait();
        return host == field_after(steps);
    }
};

}  // namespace halo
