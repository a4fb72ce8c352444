// cuBLAS between kernels of our own, on the last device. cuBLAS hands our handles to private tables
// of the real driver, and its kernels have no PTX.
#include "dynamic.h"
#include "kernels.h"

constexpr int N = 256;
constexpr const char* CUBLAS = "libcublas.so.13";

// Declared here because nvcc may be installed without cuBLAS's headers.
using Handle = void*;
using Create = int (*)(Handle*);
using SetStream = int (*)(Handle, cudaStream_t);
using Sgemm = int (*)(Handle, int, int, int, int, int, const float*, const float*, int, const float*, int,
                      const float*, float*, int);
using Destroy = int (*)(Handle);

KERNEL add_one(float* data) { data[thread_index()] += 1; }

CASE(sgemm_sees_and_feeds_our_kernels) {
    if (!dlopen(CUBLAS, RTLD_NOW)) throw Skip{"(libcublas.so.13 is not on the library path)"};
    Buffer<float> a(N * N), b(N * N), c(N * N);
    for (auto* matrix : {&a, &b}) {
        Bytes small = fresh_data<unsigned char>(N * N);  // small integers multiply exactly
        for (int i = 0; i < N * N; i++) matrix->model[i] = small[i] % 8;
        matrix->upload();
    }
    Stream stream;
    Handle handle;
    OK(((Create)library_symbol(CUBLAS, "cublasCreate_v2"))(&handle));
    auto sgemm = (Sgemm)library_symbol(CUBLAS, "cublasSgemm_v2");
    for (cudaStream_t on : {cudaStream_t(0), stream.handle}) {
        const float one = 1, zero = 0;
        OK(((SetStream)library_symbol(CUBLAS, "cublasSetStream_v2"))(handle, on));
        add_one<<<N, N, 0, on>>>(a);
        OK(sgemm(handle, 0, 0, N, N, N, &one, a, N, b, N, &zero, c, N));
        add_one<<<N, N, 0, on>>>(c);
        OK(cudaStreamSynchronize(on));
        for (float& value : a.model) value += 1;
        for (int i = 0; i < N * N; i++) {
            const float *row = &a.model[i % N], *column = &b.model[i / N * N];
            float sum = 1;
            for (int k = 0; k < N; k++) sum += row[k * N] * column[k];
            c.model[i] = sum;
        }
        EXPECT_MODEL(c);
    }
    OK(((Destroy)library_symbol(CUBLAS, "cublasDestroy_v2"))(handle));
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
