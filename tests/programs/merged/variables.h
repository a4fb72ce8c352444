// Module variables, which parts see in other copies of the module.
#pragma once

#include "expectations.h"

__constant__ unsigned factor;
__device__ unsigned history[N];

KERNEL use_variables(unsigned* data) {
    int i = thread_index();
    if (i < N) data[i] = history[i] += data[i] * factor;
}

CASE(module_variables_stay_one_object) {
    Buffer<> data(N);
    Words model(N), got(N);
    for (unsigned value : {3, 11}) {
        scatter(data);
        OK(cudaMemcpyToSymbol(factor, &value, 4));
        LAUNCH(SPLIT, use_variables, blocks(N), 128, data);
        for (int i = 0; i < N; i++) data.model[i] = model[i] += data.model[i] * value;
        EXPECT_EVERYWHERE(data);
    }
    OK(cudaMemcpyFromSymbol(got.data(), history, N * 4));
    EXPECT_SAME(got, model);
}

__device__ unsigned step_size, visits;

KERNEL set_step(unsigned value) { step_size = value; }

KERNEL take_step(unsigned* data) {
    int i = thread_index();
    if (i >= N) return;
    data[i] += step_size;
    atomicAdd(&visits, 1);
}

KERNEL add_visits(unsigned* data) {
    if (thread_index() < N) data[thread_index()] += visits;
}

CASE(what_one_kernel_writes_to_a_variable_the_next_reads) {
    Buffer<> data(N);
    unsigned seen = 0, total = 0;
    OK(cudaMemcpyToSymbol(visits, &seen, 4));
    for (unsigned value : {5, 8, 13}) {
        LAUNCH(WHOLE, set_step, 1, 1, value);
        LAUNCH(SPLIT, take_step, blocks(N), 128, data);
        LAUNCH(SPLIT, add_visits, blocks(N), 128, data);
        total += N;
        for (unsigned& word : data.model) word += value + total;
    }
    LAUNCH(WHOLE, add_visits, 1, 128, data);
    for (int i = 0; i < 128; i++) data.model[i] += total;
    EXPECT_MODEL(data);
    OK(cudaMemcpyFromSymbol(&seen, visits, 4));
    EXPECT_EQ(seen, total);
}

CASE(a_variable_changes_through_its_address) {
    Buffer<> data(N);
    unsigned *address, three = 3;
    OK(cudaGetSymbolAddress((void**)&address, history));
    OK(cudaMemcpyToSymbol(factor, &three, 4));
    OK(cudaMemset(address, 0, N * 4));
    Words model(N), got(N);
    for (int round = 0; round < 2; round++) {
        LAUNCH(SPLIT, use_variables, blocks(N), 128, data);
        for (int i = 0; i < N; i++) data.model[i] = model[i] += data.model[i] * 3;
        LAUNCH(WHOLE, update, blocks(N), 128, address, N, 7);
        model_update(model, 7);
    }
    EXPECT_MODEL(data);
    OK(cudaMemcpy(got.data(), address, N * 4, TO_HOST));
    EXPECT_SAME(got, model);
}

KERNEL mark_through(const unsigned* in_history, unsigned* out) {
    int i = thread_index();
    history[i] = 1;
    out[in_history + i - history] = 7;
}

CASE(a_pointer_into_a_written_variable_gives_an_index) {
    Buffer<> out(1024);
    unsigned* address;
    OK(cudaGetSymbolAddress((void**)&address, history));
    scatter(out);
    LAUNCH(WHOLE, mark_through, 8, 128, address, out);
    std::fill(out.model.begin(), out.model.end(), 7);
    EXPECT_EVERYWHERE(out);
}

KERNEL scale_by_factor(unsigned* data) {
    if (thread_index() < N) data[thread_index()] = data[thread_index()] * factor + 1;
}

CASE(a_constant_changes_between_queued_launches_of_two_streams) {
    Buffer<> data(N), values(8);
    Stream streams[2];
    Event done;
    for (int round = 0; round < 8; round++) {
        cudaStream_t stream = streams[round % 2];
        OK(cudaStreamWaitEvent(stream, done));
        OK(cudaMemcpyToSymbolAsync(factor, values + round, 4, 0, ON_DEVICE, stream));
        scale_by_factor<<<blocks(N), 128, 0, stream>>>(data);
        expect(SPLIT, "scale_by_factor");
        OK(cudaEventRecord(done, stream));
        for (unsigned& word : data.model) word = word * values.model[round] + 1;
    }
    OK(cudaEventSynchronize(done));
    EXPECT_MODEL(data);
}

__device__ unsigned cells[N];

KERNEL point_to_cells(unsigned** table) {
    if (thread_index() < N) table[thread_index()] = &cells[thread_index()];
}

CASE(a_stored_address_is_that_of_the_variable_itself) {
    Buffer<size_t> table(N);
    unsigned* address;
    LAUNCH(EITHER, point_to_cells, blocks(N), 128, (unsigned**)table.handle);
    OK(cudaGetSymbolAddress((void**)&address, cells));
    for (int i = 0; i < N; i++) table.model[i] = size_t(address + i);
    EXPECT_MODEL(table);
}
