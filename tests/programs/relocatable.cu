// A program of two objects, built with -rdc=true.
#include <cuda.h>

#include "dynamic.h"
#include "kernels.h"
#if 0  // compiled apart, and named here so that a change to it rebuilds the program
#include "relocatable/other.cu"
#endif

extern __device__ unsigned factor;
__device__ unsigned scaled(unsigned x);
cudaError_t set_other_own(unsigned value);

static __device__ unsigned own = 7;

extern "C" __global__ void scale(unsigned* data) {
    data[thread_index()] = scaled(data[thread_index()]) + own + factor;
}

static void expect_scaled(Buffer<>& data, unsigned factor, unsigned other_own) {
    for (unsigned& word : data.model) word = word * factor + other_own + 7 + factor;
    EXPECT_MODEL(data);
}

CASE(a_kernel_uses_another_objects_function_and_variables) {
    Buffer<> data(256);
    scale<<<8, 32>>>(data);
    expect_scaled(data, 3, 1000);
    unsigned five = 5;
    OK(cudaMemcpyToSymbol(factor, &five, sizeof five));
    OK(set_other_own(2000));
    scale<<<8, 32>>>(data);
    expect_scaled(data, 5, 2000);
}

#define CU(function) ((decltype(&function))library_symbol("libcuda.so.1", #function))

static void check_module(CUmodule module) {
    Buffer<> data(256);
    void* arguments[] = {&data.handle};
    CUfunction function;
    OK(CU(cuModuleGetFunction)(&function, module, "scale"));
    OK(CU(cuLaunchKernel)(function, 8, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
    expect_scaled(data, 3, 1000);
}

// The host's linker marks the ends of the program's data, and of the section with the objects' fatbins.
extern unsigned long long __data_start[], _edata[];
extern char __start___nv_relfatbin[], __stop___nv_relfatbin[];

CASE(the_programs_own_wrapper_loads_as_a_library) {
    auto wrapper = std::find(__data_start, _edata, 0x2466243b1);  // version 2, and the magic number
    EXPECT(wrapper != _edata);
    CUlibrary library;
    CUmodule module;
    OK(cudaFree(nullptr));
    OK(CU(cuLibraryLoadData)(&library, wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(CU(cuLibraryGetModule)(&module, library));
    check_module(module);
}

CASE(the_objects_fatbins_link_at_run_time) {
    OK(cudaFree(nullptr));
    CUlinkState link;
    void* image;
    OK(CU(cuLinkCreate_v2)(0, nullptr, nullptr, &link));
    for (char* fatbin = __start___nv_relfatbin; fatbin < __stop___nv_relfatbin;) {
        size_t bytes = 16 + ((size_t*)fatbin)[1];
        OK(CU(cuLinkAddData_v2)(link, CU_JIT_INPUT_FATBINARY, fatbin, bytes, nullptr, 0, nullptr, nullptr));
        fatbin += bytes;
    }
    OK(CU(cuLinkComplete)(link, &image, nullptr));
    CUmodule module;
    OK(CU(cuModuleLoadData)(&module, image));
    OK(CU(cuLinkDestroy)(link));
    check_module(module);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
