// The field of both stencils: a standing wave, zero at the edges. A step only scales it, so every cell can be checked.
#pragma once

#include "../support/result.h"

struct Wave {
    static constexpr int BATCH_STEPS = 10;

    // A sine along one axis. It is short enough that a halo one step old shows.
    struct Axis {
        double angle;
        std::vector<float> values;

        Axis(int n, double near) : angle(std::max(1.0, std::round(near * (n - 1) / M_PI)) * M_PI / (n - 1)), values(n) {
            for (int i = 1; i < n - 1; i++) values[i] = std::sin(angle * i);
        }
    };

    // The field is `n` layers, which are rows or planes, of `layer` cells.
    int n, dimensions;
    size_t layer;
    float* field;
    std::vector<float> along, across;
    // The mean of a cell's neighbours, over its own value.
    double neighbours = 0;

    Wave(Arena& arena, int n, int dimensions) : n(n), dimensions(dimensions), across{1} {
        for (int i = 0; i < dimensions; i++) {
            Axis axis(n, 0.15 + 0.05 * i);
            neighbours += std::cos(axis.angle) / dimensions;
            along = axis.values;
            if (i + 1 == dimensions) break;
            std::vector<float> wider;
            for (float outer : axis.values)
                for (float inner : across) wider.push_back(outer * inner);
            across = wider;
        }
        layer = across.size();
        field = arena.take<float>(cells());
        // Adding zero turns the edges' -0 into the +0 that a cleared array has there.
        in_parallel(n, [&](size_t first, size_t end) {
            for (size_t z = first; z < end; z++)
                for (size_t i = 0; i < layer; i++) field[z * layer + i] = along[z] * across[i] + 0.f;
        });
    }

    size_t cells() const { return n * layer; }
    std::string size() const { return std::to_string(n) + "^" + std::to_string(dimensions); }
    Result result() const { return Result::exact().with(field, cells()); }

    bool has_amplitude(double amplitude) const {
        return for_all(n, [&](size_t z) {
            float height = amplitude * along[z];
            int wrong = 0;
            for (size_t i = 0; i < layer; i++) wrong += !(std::abs(field[z * layer + i] - height * across[i]) < 1e-5f);
            return wrong == 0;
        });
    }
};

// Either stencil on one device.
template <auto launch>
struct WholeWave {
    Wave& it;
    Array<float> field{it.field, it.cells()}, next{it.cells()};

    explicit WholeWave(Wave& it) : it(it) { CUDA(cudaMemset(next, 0, it.cells() * sizeof(float))); }

    void step() {
        launch(field, next, it.n, it.n, 0);
        std::swap(field, next);
    }

    void download() { field.download(it.field, it.cells()); }
};
