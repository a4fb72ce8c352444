// A kernel of each kind, for `troika explain`. None is launched.
#include <cstdio>

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T>
__global__ void scale(const T* in, T* out, T factor, int n) {
    int i = thread_index();
    if (i < n) out[i] = factor * in[i];
}
template __global__ void scale(const double*, double*, double, int);

struct Matrix {
    int width;
    float* data;
};

__device__ __noinline__ float element(Matrix m, int row, int column) { return m.data[row * m.width + column]; }

__global__ void row_sums(Matrix m, float* sums) {
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < m.width; k++) sum += element(m, thread_index(), k);
    sums[thread_index()] = sum;
}

__global__ void fixed_tile(float* out) { out[blockIdx.x * 64 + threadIdx.x] += 1; }

__global__ void between(float* begin, float* end) {
    float* p = begin + thread_index();
    if (p < end) *p = 0;
}

__global__ void gather(const float* table, const int* index, float* out) { out[thread_index()] = table[index[thread_index()]]; }

__global__ void scatter(short* out, const int* index) { out[index[thread_index()]] = thread_index(); }

__device__ unsigned bins[256];

__global__ void histogram(const unsigned char* in) { atomicAdd(&bins[in[thread_index()]], 1); }

__global__ void tickets(int* next, int* out) { out[thread_index()] = atomicAdd(next, 1); }

__global__ void shift_in_place(float* data) { data[thread_index()] = data[thread_index() + 1]; }

__global__ void fenced(float* out) {
    out[thread_index()] = 1;
    __threadfence();
}

__global__ void chatty() { printf("%d\n", thread_index()); }

__global__ void indirect(float** rows) { rows[blockIdx.x][threadIdx.x] = 0; }

int main() {}
