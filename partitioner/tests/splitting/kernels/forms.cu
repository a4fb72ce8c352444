// Ways to write an index, each in a kernel whose exact footprint is easy to state.
#include <cuda_pipeline_primitives.h>

#include "common.h"

#define U ((unsigned)X)
#define WIDE ((size_t)blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(shifted) { out[X] = in[X >> 2]; }

KERNEL(shifted_by_argument) { out[X] = in[X >> d]; }

KERNEL(masked) { out[X] = in[X & 63]; }

KERNEL(rounded_down) { out[X] = in[X & ~63]; }

KERNEL(divided) { out[X] = in[X / 7]; }

KERNEL(divided_unsigned) { out[X] = in[U / 7]; }

KERNEL(divided_wide) { out[X] = in[WIDE / 7]; }

KERNEL(divided_wide_signed) { out[X] = in[((long)WIDE - 700) / 7 + 100]; }

KERNEL(divided_by_argument) { out[X] = in[X / h]; }

KERNEL(divided_wide_by_argument) { out[X] = in[WIDE / (size_t)h]; }

// As libraries divide by a number that is known at launch. This one is 7.
KERNEL(divided_by_multiplying) { out[X] = in[(__umulhi(U, 0x24924925) + U) >> 3]; }

KERNEL(modulo) { out[X] = in[X % 7]; }

KERNEL(modulo_unsigned) { out[X] = in[U % 7]; }

KERNEL(modulo_wide) { out[X] = in[WIDE % 7]; }

KERNEL(modulo_argument) { out[X] = in[X % h]; }

KERNEL(padding_rows) { out[X] = in[X / 100 * 128 + X % 100]; }

KERNEL(padding_wide_rows) { out[X] = in[WIDE / 100 * 128 + WIDE % 100]; }

KERNEL(multiplied_in_24_bits) { out[X] = in[__mul24(blockIdx.x, blockDim.x) + threadIdx.x]; }

KERNEL(multiplied_in_24_bits_unsigned) { out[X] = in[__umul24(blockIdx.x, blockDim.x) + threadIdx.x]; }

KERNEL(butterfly) { out[X] = in[X ^ (1 << d)]; }

KERNEL(by_warp_and_lane) {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    out[X] = in[X / warpSize * warpSize + lane];
}

KERNEL(staged_asynchronously) {
    __shared__ float tile[128];
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[X], sizeof(float));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[X] = tile[threadIdx.x];
}

KERNEL(clamped) { out[X] = in[min(X + 5, w - 1)] + in[max(X - 5, 0)]; }

KERNEL(reflected) { out[X] = in[X + 5 < w ? X + 5 : 2 * w - 2 - (X + 5)] + in[abs(X - 5)]; }

KERNEL(periodic_by_mask) { out[X] = in[(X + 1) & 1023]; }

KERNEL(periodic_by_choice) { out[X] = in[X == 1023 ? 0 : X + 1]; }

KERNEL(periodic_by_modulo) { out[X] = in[(X + 1) % (int)(gridDim.x * blockDim.x)]; }

KERNEL(reversed) { out[X] = in[1023 - X]; }

KERNEL(wrapping_round) { out[X] = in[(unsigned short)(X + 65000)]; }

KERNEL(wrapping_back) { out[X] = in[U * ~0u + 1023]; }

KERNEL(bounded_data) { out[X] = in[min(max(INDICES[X], 0), 99)]; }

KERNEL(guarded_data) {
    int at = INDICES[X];
    out[X] = at >= 0 && at < 100 ? in[at] : 0;
}

KERNEL(data_modulo) { out[X] = in[(unsigned)INDICES[X] % 100]; }

KERNEL(data_modulo_argument) { out[X] = in[(unsigned)INDICES[X] % h]; }

__constant__ float taps[5];

KERNEL(filtered) {
    float sum = 0;
    for (int tap = 0; tap < h - 2; tap++) sum += taps[tap] * in[X + tap];
    out[X] = sum;
}

__constant__ float even[2], odd[2];

KERNEL(choosing_a_table) { out[X] = in[X] * (d ? even : odd)[X & 1]; }

KERNEL(stencil_from_one_index) {
    int x = X % 32, y = X / 32;
    out[y * 32 + x] = x > 0 && y > 0 ? in[(y - 1) * 32 + x] + in[y * 32 + x - 1] : 0;
}

KERNEL(striding_over_rows_and_columns) {
    for (int i = X; i < 1024; i += gridDim.x * blockDim.x) out[i / h * h + i % h] = in[i / h];
}

KERNEL(transposed_from_one_index) { out[X] = in[X % 32 * 100 + X / 32]; }
