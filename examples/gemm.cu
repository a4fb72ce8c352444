// C = A * B for square matrices of any size, tiled through shared memory.
//
//     nvcc gemm.cu -o gemm && ./gemm [SIZE] [LAUNCHES]
#include "example.h"

constexpr int TILE = 16;

__global__ void gemm(const float* a, const float* b, float* c, int n) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int base = 0; base < n; base += TILE) {
        tile_a[ty][tx] = row < n && base + tx < n ? a[row * n + base + tx] : 0;
        tile_b[ty][tx] = base + ty < n && col < n ? b[(base + ty) * n + col] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (row < n && col < n) c[row * n + col] = sum;
}

// Multiples of 1/4 in [-1, 1]: their products add up exactly in a float, in any order.
static std::vector<float> matrix(int n, uint64_t seed) {
    std::vector<float> m = noise(size_t(n) * n, seed, -4.5f, 4.5f);
    for (float& value : m) value = std::round(value) / 4;
    return m;
}

static std::vector<double> times(const std::vector<float>& m, const std::vector<double>& x) {
    size_t n = x.size();
    std::vector<double> y(n);
    const double* column = x.data();
    for (size_t i = 0; i < n; i++) {
        const float* row = &m[i * n];
        double sum = 0;
        for (size_t j = 0; j < n; j++) sum += row[j] * column[j];
        y[i] = sum;
    }
    return y;
}

int main(int argc, char** argv) {
    int n = argument(argc, argv, 1, 512), launches = argument(argc, argv, 2, 5);
    printf("gemm: %d x %d\n", n, n);

    std::vector<float> a = matrix(n, 1), b = matrix(n, 2);
    float *device_a = upload(a), *device_b = upload(b);
    float* device_c = upload(std::vector<float>(a.size(), NAN));

    dim3 grid(ceil_div(n, TILE), ceil_div(n, TILE)), block(TILE, TILE);
    time_launches(launches, [&] { gemm<<<grid, block>>>(device_a, device_b, device_c, n); });
    std::vector<float> c = download(device_c, a.size());

    // Freivalds' check, C x = A (B x), covers every element of C in O(n^2). With integers in x it
    // is exact.
    std::vector<double> x;
    for (float value : noise(n, 3, 1, 4096)) x.push_back(std::floor(value));
    std::vector<double> got = times(c, x), expected = times(a, times(b, x));
    Check check;
    for (int row = 0; row < n; row++) check.value(row, got[row], expected[row], 0);

    for (float* buffer : {device_a, device_b, device_c}) CUDA(cudaFree(buffer));
    return check.finish();
}
