// Good work on a few buffers and streams, with bad calls aimed at them in between. A refusal must give the code that
// it gives alone, and change nothing.
#pragma once

#include <fstream>
#include <numeric>
#include <random>

#include "probe.h"

class Sequence {
public:
    // The file has `SYMBOL LABEL CODE` on each line.
    Sequence(unsigned seed, const char* path) : random(seed) {
        std::map<std::pair<std::string, std::string>, int> codes;
        std::ifstream file(path);
        for (std::string symbol, label; file >> symbol >> label;) file >> codes[{symbol, label}];
        for (Probe& probe : all_probes({}))
            if (auto code = codes.find({probe.symbol, probe.label}); probe.fault && code != codes.end())
                refusals.push_back({probe, code->second});
        start_driver();
        for (CUstream& stream : streams) OK(CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
        for (Buffer& buffer : buffers) create(buffer);
    }

    void play(int steps) {
        alarm(scaled(100, 1000));
        for (int step = 0; step < steps; step++) below(2) ? refuse() : work();
        for (Buffer& buffer : buffers) check(buffer, streams[0]);
        printf("refused: %d\n", refused);
    }

private:
    static constexpr unsigned WORDS = SIZE / 4;

    struct Buffer {
        CUdeviceptr address;
        Words model;
        // Follows its last use.
        CUevent used;
    };
    struct Refusal {
        Probe probe;
        int code;
    };

    std::mt19937 random;
    std::vector<Refusal> refusals;
    std::array<Buffer, 4> buffers;
    std::array<CUstream, 3> streams;
    int refused = 0;

    size_t below(size_t count) { return random() % count; }

    template <class All>
    auto& any(All& all) {
        return all[below(all.size())];
    }

    void refuse() {
        shared["memory"] = any(buffers).address;
        shared["stream"] = (Word)any(streams);
        size_t index = below(refusals.size());
        auto& [probe, expected] = refusals[index];
        Arguments words = probe.good_arguments();
        // A neighbour is often the same call with another argument wrong.
        const Probe& other = refusals[(index + below(16)) % refusals.size()].probe;
        bool has_two = other.symbol == probe.symbol && other.position != probe.position;
        if (has_two) words[other.position] = other.fault();
        words[probe.position] = probe.fault();
        int code = probe.call(words);
        if (has_two ? code == 0 || code == CUDA_ERROR_UNKNOWN : code != expected)
            throw Failure{probe.symbol + " " + probe.label + (has_two ? " with " + other.label : "") + " gave " +
                          std::to_string(code) + ", not " + std::to_string(expected)};
        refused++;
    }

    static void create(Buffer& buffer) {
        buffer = {allocate(SIZE).word, fresh_data(WORDS)};
        OK(CU(cuEventCreate)(&buffer.used, 0));
        OK(CU(cuMemcpyHtoD)(buffer.address, buffer.model.data(), SIZE));
        OK(CU(cuEventRecord)(buffer.used, nullptr));
    }

    static void check(const Buffer& buffer, CUstream stream) {
        Words found(WORDS);
        OK(CU(cuStreamWaitEvent)(stream, buffer.used, 0));
        OK(CU(cuMemcpyDtoHAsync)(found.data(), buffer.address, SIZE, stream));
        OK(CU(cuStreamSynchronize)(stream));
        EXPECT_SAME(found, buffer.model);
    }

    void work() {
        Buffer &to = any(buffers), &from = any(buffers);
        CUstream& stream = any(streams);
        unsigned value = random(), count = 1 + below(WORDS);
        for (Buffer* buffer : {&to, &from}) OK(CU(cuStreamWaitEvent)(stream, buffer->used, 0));
        switch (below(8)) {
        case 0:
            OK(CU(cuMemsetD32Async)(to.address, value, count, stream));
            std::fill_n(to.model.begin(), count, value);
            break;
        case 1:
            if (&to == &from) break;
            OK(CU(cuMemcpyDtoDAsync)(to.address, from.address, count * 4, stream));
            std::copy_n(from.model.begin(), count, to.model.begin());
            break;
        case 2:
        case 3: {
            unsigned blocks = (count + 31) / 32;
            void* parameters[] = {&to.address, &value};
            OK(CU(cuLaunchKernel)(good_as<CUfunction>("function"), blocks, 1, 1, 32, 1, 1, 0, stream, parameters, nullptr));
            std::iota(to.model.begin(), to.model.begin() + blocks * 32, value);
            break;
        }
        case 4:
            check(to, stream);
            OK(CU(cuEventDestroy)(to.used));
            OK(CU(cuMemFree)(to.address));
            EXPECT_EQ(CU(cuMemFree)(to.address), CUDA_ERROR_INVALID_VALUE);
            return create(to);
        case 5:
            // Its work goes on.
            OK(CU(cuStreamDestroy)(stream));
            EXPECT_EQ(CU(cuStreamDestroy)(stream), CUDA_ERROR_INVALID_HANDLE);
            return OK(CU(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING));
        default:
            return check(to, stream);
        }
        for (Buffer* buffer : {&to, &from}) OK(CU(cuEventRecord)(buffer->used, stream));
    }
};
