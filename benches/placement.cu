// Workloads that ask different things of merged mode's cost model. Each prints a line with its
// name, its milliseconds after a warm-up of the same length, and a digest of its result.
//
//     nvcc placement.cu -o placement && ./placement [SIDE]
#include "../examples/example.h"

using Word = unsigned;

__device__ size_t thread_index() { return size_t(blockIdx.x) * blockDim.x + threadIdx.x; }

__global__ void number(Word* data) { data[thread_index()] = thread_index() * 2654435761u; }

__global__ void blur(const Word* in, Word* out, int side) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || y == 0 || x == side - 1 || y == side - 1) return;
    int i = y * side + x;
    out[i] = in[i - side] + in[i - 1] + 3 * in[i] + in[i + 1] + in[i + side];
}

__global__ void churn(Word* data, int rounds) {
    Word x = data[thread_index()];
    for (int i = 0; i < rounds; i++) x = x * x + i;
    data[thread_index()] = x;
}

// The later blocks have more to do.
__global__ void slope(Word* data) {
    Word x = data[thread_index()];
    for (int i = 0; i < 2000.0f * blockIdx.x / gridDim.x; i++) x = x * x + i;
    data[thread_index()] = x;
}

__global__ void count(const Word* in, Word* bins) {
    __shared__ Word own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = 0; i < 16; i++) atomicAdd(&own[in[(blockIdx.x * 16 + i) * 256 + threadIdx.x] >> 24], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__global__ void reverse(const Word* in, Word* out) {
    out[thread_index()] = in[size_t(gridDim.x) * blockDim.x - 1 - thread_index()] + 1;
}

template <class Step>
void measure(const char* name, size_t words, int steps, Step step) {
    Word *a, *b;
    for (Word** buffer : {&a, &b}) {
        CUDA(cudaMalloc(buffer, words * sizeof(Word)));
        number<<<words / 256, 256>>>(*buffer);
    }
    std::chrono::duration<double, std::milli> elapsed;
    for (int round = 0; round < 2; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < steps; i++) {
            i % 2 ? step(b, a) : step(a, b);
            if (i % 10 == 9) CUDA(cudaDeviceSynchronize());
        }
        CUDA(cudaGetLastError());
        CUDA(cudaDeviceSynchronize());
        elapsed = std::chrono::steady_clock::now() - start;
    }
    unsigned long long digest = 0;
    for (Word* buffer : {a, b}) {
        for (Word word : download(buffer, words)) digest = digest * 1000003 + word;
        CUDA(cudaFree(buffer));
    }
    printf("%s %.3f %016llx\n", name, elapsed.count(), digest);
}

int main(int argc, char** argv) {
    int side = ceil_div(argument(argc, argv, 1, 8192), 64) * 64;
    size_t words = size_t(side) * side;
    measure("stencil", words, 100, [&](Word* in, Word* out) {
        blur<<<dim3(side / 64, side / 4), dim3(64, 4)>>>(in, out, side);
    });
    measure("histogram", words, 100, [&](Word* in, Word* out) { count<<<words / 4096, 256>>>(in, out); });
    measure("uneven", words / 16, 60, [&](Word* in, Word*) { slope<<<words / 4096, 256>>>(in); });
    measure("independent", 256, 20, [&](Word* in, Word*) { churn<<<1, 256>>>(in, 64 * side); });
    measure("reversal", words, 100, [&](Word* in, Word* out) { reverse<<<words / 256, 256>>>(in, out); });
    measure("tiny", 4096, 5000, [&](Word* in, Word*) { churn<<<16, 256>>>(in, 1); });
}
