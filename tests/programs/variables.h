// Module variables, and a kernel that uses both kinds.
#pragma once

#include "kernels.h"

__device__ unsigned total = 7;
__constant__ unsigned weights[4] = {1, 2, 3, 4};

KERNEL add_weights() { total += weights[0] + weights[3]; }

inline unsigned read_total() {
    unsigned value;
    OK(cudaMemcpyFromSymbol(&value, total, sizeof value));
    return value;
}

inline void write_variables(unsigned new_total, unsigned last_weight) {
    OK(cudaMemcpyToSymbol(total, &new_total, 4));
    OK(cudaMemcpyToSymbol(weights, &last_weight, 4, 12));
}
