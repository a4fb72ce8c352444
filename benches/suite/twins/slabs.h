// Both stencils: each slice has a slab of layers between two halos. Its urgent stream computes the slab's two outer
// layers and exchanges them, while its main stream computes the rest.
#pragma once

#include "../programs/wave.h"
#include "../support/slices.h"

// Of a slab with its halos, `Kernels::edges` computes layers 1 and `last`.
// `Kernels::inside` is the single-GPU launch, which computes all layers but the outer two.
template <class Kernels>
class Slabs {
    struct Part {
        // In the whole field, the lower halo is layer `own.first`.
        Range own;
        Array<float> fields[2];
        Event inside_done, edges_done, sent[2];

        Part(const Slice& slice, const Wave& it) : own(slice.share(it.n - 2)) {
            if (own.size() < 3) fail("the problem is too small for so many devices");
            size_t cells = (own.size() + 2) * it.layer;
            fields[0] = upload(slice, it.field + own.first * it.layer, cells);
            fields[1] = Array<float>(cells);
            CUDA(cudaMemsetAsync(fields[1], 0, cells * sizeof(float), slice.main));
            inside_done.record(slice.main);
        }

        // Side 0 is towards the first slice.
        size_t edge(int side) const { return side ? own.size() : 1; }
        size_t halo(int side) const { return side ? own.size() + 1 : 0; }
    };

    Wave& it;
    Slices& slices;
    std::deque<Part> parts;
    Staging<float> staging;
    int steps = 0;

    float* staged_edge(int index, int side, int field) { return staging + (index * 4 + side * 2 + field) * it.layer; }

    void receive(const Slice& slice, int field) {
        Part& part = parts[slice.index];
        slice.for_neighbours([&](int side, int other) {
            // At first there is nothing to receive, but the neighbour must have cleared the field that we send to.
            parts[other].sent[field].hold(slice.urgent);
            if (!slices.is_staged || steps == 0) return;
            float* halo = part.fields[field] + part.halo(side) * it.layer;
            slices.deliver(halo, staged_edge(other, !side, field), it.layer, slice.urgent);
        });
    }

    void send(const Slice& slice, int field) {
        Part& part = parts[slice.index];
        slice.for_neighbours([&](int side, int other) {
            const float* edge = part.fields[field] + part.edge(side) * it.layer;
            float* halo = parts[other].fields[field] + parts[other].halo(!side) * it.layer;
            if (slices.is_staged) copy_async(staged_edge(slice.index, side, field), edge, it.layer, slice.urgent);
            else slices.deliver(halo, edge, it.layer, slice.urgent);
        });
        part.sent[field].record(slice.urgent);
    }

public:
    Slabs(Wave& it, Slices& slices)
        : it(it), slices(slices), parts(slices.make<Part>(it)), staging(slices, slices.size() * 4 * it.layer) {
        for (const Slice& slice : slices) parts[slice.index].sent[0].record(slice.enter().main);
    }

    void step() {
        int from = steps % 2, to = 1 - from;
        for (const Slice& slice : slices) {
            Part& part = parts[slice.enter().index];
            float *in = part.fields[from], *out = part.fields[to];
            receive(slice, from);
            part.inside_done.hold(slice.urgent);
            part.edges_done.hold(slice.main);

            Kernels::edges(in, out, it.n, part.own.size(), slice.urgent);
            part.edges_done.record(slice.urgent);
            Kernels::inside(in + it.layer, out + it.layer, it.n, part.own.size(), slice.main);
            part.inside_done.record(slice.main);
            send(slice, to);
        }
        steps++;
    }

    // The field's first and last layers never change.
    void download() {
        for (const Slice& slice : slices) {
            Part& part = parts[slice.enter().index];
            part.edges_done.hold(slice.main);
            copy_async<float>(it.field + (part.own.first + 1) * it.layer, part.fields[steps % 2] + it.layer,
                              part.own.size() * it.layer, slice.main);
        }
    }
};
