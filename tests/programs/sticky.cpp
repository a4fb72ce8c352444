// What a context answers after a fault, and after the reset that ends it.
#include "services/common.h"

constexpr char TRAP_PTX[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry count() { trap; }";

CASE(every_call_returns_the_fault) {
    Module trap(TRAP_PTX), other;
    CUfunction function = trap.count();
    CUstream stream = new_stream();
    CUevent event;
    CUdeviceptr memory, more;
    CUmodule module;
    Flags flags;
    size_t size;
    void* host;
    int number;
    unsigned bits;
    CUdevice device;
    OK(CU(cuEventCreate)(&event, 0));
    OK(CU(cuMemAlloc)(&memory, 4));
    OK(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    CUresult fault = CU(cuCtxSynchronize)();
    EXPECT(fault == CUDA_ERROR_LAUNCH_FAILED || fault == CUDA_ERROR_ILLEGAL_INSTRUCTION);
#define FAULTS(...) EXPECT_EQ((__VA_ARGS__), fault)
    FAULTS(CU(cuMemAlloc)(&more, 4));
    FAULTS(CU(cuMemAllocManaged)(&more, 4, CU_MEM_ATTACH_GLOBAL));
    FAULTS(CU(cuMemAllocHost)(&host, 4));
    FAULTS(CU(cuMemHostRegister)(&number, 4, 0));
    FAULTS(CU(cuMemGetInfo)(&size, &size));
    FAULTS(CU(cuMemsetD32Async)(memory, 0, 1, stream));
    FAULTS(CU(cuMemcpyDtoH)(&number, memory, 4));
    FAULTS(CU(cuStreamWriteValue32)(stream, flags[0], 1, 0));
    FAULTS(CU(cuStreamQuery)(stream));
    FAULTS(CU(cuStreamSynchronize)(stream));
    FAULTS(CU(cuStreamWaitEvent)(stream, event, 0));
    FAULTS(CU(cuStreamGetFlags)(stream, &bits));
    FAULTS(CU(cuEventRecord)(event, stream));
    FAULTS(CU(cuEventQuery)(event));
    FAULTS(CU(cuEventSynchronize)(event));
    FAULTS(CU(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
    FAULTS(CU(cuFuncGetAttribute)(&number, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
    FAULTS(CU(cuFuncSetCacheConfig)(function, CU_FUNC_CACHE_PREFER_L1));
    FAULTS(CU(cuOccupancyMaxActiveBlocksPerMultiprocessor)(&number, function, 32, 0));
    FAULTS(CU(cuModuleLoadData)(&module, COUNT_PTX));
    FAULTS(CU(cuModuleGetGlobal)(&more, &size, other.handle, "answer"));
    FAULTS(CU(cuModuleGetFunction)(&function, other.handle, "count"));
    FAULTS(CU(cuCtxGetLimit)(&size, CU_LIMIT_STACK_SIZE));
    FAULTS(CU(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, 2048));
    FAULTS(CU(cuCtxGetStreamPriorityRange)(&number, &number));
    OK(CU(cuCtxGetFlags)(&bits));
    OK(CU(cuCtxGetDevice)(&device));
    FAULTS(CU(cuModuleUnload)(other.handle));
    FAULTS(CU(cuEventDestroy)(event));
    FAULTS(CU(cuStreamDestroy)(stream));
    FAULTS(CU(cuEventCreate)(&event, 0));
    FAULTS(CU(cuStreamCreate)(&stream, 0));
    FAULTS(CU(cuMemFreeHost)((void*)flags.host));
    FAULTS(CU(cuMemFree)(memory));
}

CASE(a_reset_ends_the_fault) {
    OK(CU(cuDevicePrimaryCtxReset)(last_device()));
    use_primary_context();
    check_count_function(Module().count());
}

int main(int argc, char** argv) {
    return run_cases(argc, argv, [] {
        static bool once = (use_primary_context(), true);
    });
}
