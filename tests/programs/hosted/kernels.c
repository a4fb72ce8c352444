// Runs kernels for Python, through ctypes, and for Java, through JNI. It needs no header of either, or of CUDA.
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <unistd.h>

static const char PTX[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".entry count(.param .u64 out) { .reg .b64 %d; ld.param.u64 %d, [out]; red.global.add.u32 [%d], 1; }";

#define CU(name, ...)                                                  \
    do {                                                               \
        int code = ((int (*)())dlsym(driver, #name))(__VA_ARGS__);     \
        if (code != 0) return -code;                                   \
    } while (0)

// Counts 8 blocks of 32 threads in a fresh context, or gives the error, negated. A bad pointer makes the kernel fault.
int count_threads(int has_bad_pointer) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *function, *memory;
    int count = 0;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxReset_v2, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
    CU(cuModuleLoadData, &module, PTX);
    CU(cuModuleGetFunction, &function, module, "count");
    CU(cuMemAlloc_v2, &memory, sizeof count);
    CU(cuMemcpyHtoD_v2, memory, &count, sizeof count);
    void *pointer = has_bad_pointer ? NULL : memory, *arguments[] = {&pointer};
    CU(cuLaunchKernel, function, 8, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL);
    CU(cuMemcpyDtoH_v2, &count, memory, sizeof count);
    return count;
}

int Java_Hosted_countThreads(void* environment, void* type, unsigned char has_bad_pointer) {
    return count_threads(has_bad_pointer);
}

void Java_Hosted_terminate(void* environment, void* type) { kill(getpid(), SIGTERM); }
