// Kernels for cuda.rs. Every parameter is 64 bits wide.
#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void

KERNEL gemm(const float *a, const float *b, float *c, long n) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int base = 0; base < n; base += 16) {
        tile_a[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
        tile_b[y][x] = column < n && base + y < n ? b[(base + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += tile_a[y][k] * tile_b[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

__device__ __noinline__ unsigned block_sum(unsigned value) {
    extern __shared__ unsigned partial[];
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    value = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++) value += partial[warp];
    return value;
}

KERNEL collatz(unsigned *total, long count) {
    unsigned steps = 0;
    for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        for (long n = i + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    steps = block_sum(steps);
    if (threadIdx.x == 0) atomicAdd(total, steps);
}

struct Span { int *data; short length; };
__device__ __noinline__ Span reversed(Span span) {
    for (int i = 0, j = span.length - 1; i < j; i++, j--) {
        int held = span.data[i];
        span.data[i] = span.data[j];
        span.data[j] = held;
    }
    return span;
}
__device__ __noinline__ Span shortened(Span span) { return {span.data + 1, short(span.length - 1)}; }
__device__ Span (*operations[])(Span) = {reversed, shortened};

// One generic pointer is to local, shared, global or heap memory, depending on the thread.
KERNEL spaces(int *scratch, int *out) {
    __shared__ int shared[40][4];
    int local[4], t = threadIdx.x;
    int *heap = (int *)malloc(16), *places[] = {local, shared[t], scratch + 4 * t, heap};
    int *data = places[t % 4];
    for (int i = 0; i < 4; i++) data[i] = 10 * t + i;
    Span span = operations[t / 4 % 2](reversed({data, 4}));
    out[t] = span.data[0] + 1000 * span.length + 10000 * __isShared(data) + 20000 * __isLocal(data);
    free(heap);
}

KERNEL mathematics(double *values) {
    double *own = values + 6 * threadIdx.x, x = own[0];
    own[0] = sin(x), own[1] = pow(x, 1.5), own[2] = log(x);
    own[3] = cosf(x), own[4] = expf(1 / x), own[5] = fmodf(x, 3);
}

KERNEL asserts(long limit) {
    if (threadIdx.x == 0 && limit == 99) printf("block %d of %s\n", blockIdx.x, "asserts");
    assert(blockIdx.x * blockDim.x + threadIdx.x != limit);
}
