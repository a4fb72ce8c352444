// cuBLAS under stream capture, on the last device.
#include "dynamic.h"
#include "graphs/common.h"

CASE(cublas_is_captured) {
    constexpr const char* CUBLAS = "libcublas.so.13";
    if (!dlopen(CUBLAS, RTLD_NOW)) throw Skip{"(libcublas.so.13 is not on the library path)"};
    using Sgemm = int (*)(void*, int, int, int, int, int, const float*, const float*, int, const float*, int,
                          const float*, float*, int);
    constexpr int N = 128;
    Buffer<float> ones(N * N), sum(N * N);
    for (auto* matrix : {&ones, &sum}) {
        matrix->model.assign(N * N, 1);
        matrix->upload();
    }
    Stream stream;
    void* handle;
    OK(((int (*)(void**))library_symbol(CUBLAS, "cublasCreate_v2"))(&handle));
    OK(((int (*)(void*, cudaStream_t))library_symbol(CUBLAS, "cublasSetStream_v2"))(handle, stream));
    const float one = 1;
    auto sgemm = (Sgemm)library_symbol(CUBLAS, "cublasSgemm_v2");
    Graph graph(stream, [&] { OK(sgemm(handle, 0, 0, N, N, N, &one, ones, N, ones, N, &one, sum, N)); });
    Executable executable(graph);
    for (int i = 0; i < 3; i++) executable.run(stream);
    sum.model.assign(N * N, 1 + 3 * N);
    EXPECT_MODEL(sum);
    OK(((int (*)(void*))library_symbol(CUBLAS, "cublasDestroy_v2"))(handle));
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
