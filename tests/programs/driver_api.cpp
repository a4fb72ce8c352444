// The driver API. Every case also holds on NVIDIA's driver.
#include <set>

#include "driver.h"

static CUcontext current() {
    CUcontext context;
    OK(CU(cuCtxGetCurrent)(&context));
    return context;
}

static CUcontext create_context(CUdevice device) {
    CUcontext context;
#if CUDA_VERSION >= 13000
    OK(CU(cuCtxCreate)(&context, nullptr, 0, device));
#else
    OK(CU(cuCtxCreate)(&context, 0, device));
#endif
    return context;
}

CASE(devices_have_distinct_identities) {
    std::set<std::string> uuids, buses;
    for (CUdevice device = 0; device < device_count(); device++) {
        CUuuid uuid;
        char bus[32];
        CUdevice found;
        OK(CU(cuDeviceGetUuid)(&uuid, device));
        OK(CU(cuDeviceGetPCIBusId)(bus, sizeof bus, device));
        OK(CU(cuDeviceGetByPCIBusId)(&found, bus));
        EXPECT_EQ(found, device);
        EXPECT(uuids.emplace(uuid.bytes, sizeof uuid.bytes).second);
        EXPECT(buses.emplace(bus).second);
    }
    CUdevice beyond;
    EXPECT_EQ(CU(cuDeviceGet)(&beyond, device_count()), CUDA_ERROR_INVALID_DEVICE);
    printf("devices: %d\n", device_count());
}

CASE(each_thread_has_its_own_context_stack) {
    CUcontext primary = current();
    on_threads(1, [&](int) {
        CUdeviceptr memory;
        CUcontext popped;
        EXPECT(current() == nullptr);
        EXPECT_EQ(CU(cuMemAlloc)(&memory, 4), CUDA_ERROR_INVALID_CONTEXT);
        CUcontext created = create_context(0);
        EXPECT(created != primary && current() == created);
        OK(CU(cuCtxPushCurrent)(primary));
        CUdevice device;
        OK(CU(cuCtxGetDevice)(&device));
        EXPECT_EQ(device, last_device());
        on_threads(1, [](int) { EXPECT(current() == nullptr); });
        OK(CU(cuCtxPopCurrent)(&popped));
        EXPECT(popped == primary && current() == created);
        check_count_function(Module().count());
        OK(CU(cuCtxDestroy)(created));
        EXPECT(current() == nullptr);
        EXPECT_EQ(CU(cuCtxPopCurrent)(&popped), CUDA_ERROR_INVALID_CONTEXT);
    });
    EXPECT(current() == primary);
}

CASE(a_device_has_one_primary_context) {
    CUcontext again;
    unsigned flags;
    int active;
    OK(CU(cuDevicePrimaryCtxRetain)(&again, last_device()));
    EXPECT(again == current());
    OK(CU(cuDevicePrimaryCtxRelease)(last_device()));
    OK(CU(cuDevicePrimaryCtxGetState)(last_device(), &flags, &active));
    EXPECT_EQ(active, 1);
}

CASE(a_primary_context_that_was_reset_works_once_it_is_retained) {
    CUstream stream;
    CUdeviceptr memory;
    OK(CU(cuStreamCreate)(&stream, 0));
    OK(CU(cuDevicePrimaryCtxReset)(last_device()));
    EXPECT_EQ(CU(cuStreamQuery)(stream), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EXPECT_EQ(CU(cuMemAlloc)(&memory, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EXPECT_EQ(CU(cuMemFree)(0), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    use_primary_context();
    check_count_function(Module().count());
}

CASE(a_kernel_has_attributes_on_a_device_that_was_reset) {
    CUlibrary library;
    CUkernel kernel;
    int threads;
    OK(CU(cuLibraryLoadData)(&library, COUNT_PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(CU(cuLibraryGetKernel)(&kernel, library, "count"));
    OK(CU(cuDevicePrimaryCtxReset)(last_device()));
    OK(CU(cuKernelGetAttribute)(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel, last_device()));
    EXPECT_EQ(threads, 1024);
    OK(CU(cuLibraryUnload)(library));
}

CASE(each_load_of_a_module_has_its_own_variables) {
    Module first, second;
    CUdeviceptr in_first, in_second;
    size_t size;
    OK(CU(cuModuleGetGlobal)(&in_first, &size, first.handle, "answer"));
    OK(CU(cuModuleGetGlobal)(&in_second, nullptr, second.handle, "answer"));
    EXPECT_EQ(size, 4);
    OK(CU(cuMemsetD32)(in_first, 5, 1));
    EXPECT_EQ(download<unsigned>(in_first, 1)[0], 5);
    EXPECT_EQ(download<unsigned>(in_second, 1)[0], 42);
    OK(CU(cuModuleUnload)(first.handle));
    check_count_function(second.count());
    OK(CU(cuModuleUnload)(second.handle));
}

CASE(parameters_may_come_in_one_buffer_or_through_a_config) {
    CUfunction count = Module().count();
    check_count([&](void** parameters) {
        size_t size = 12;
        void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters[0], CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                         CU_LAUNCH_PARAM_END};
        return CU(cuLaunchKernel)(count, 8, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra);
    });
    check_count([&](void** parameters) {
        CUlaunchConfig config = {8, 1, 1, 32, 1, 1, 0, nullptr, nullptr, 0};
        return CU(cuLaunchKernelEx)(&config, count, parameters, nullptr);
    });
}

CASE(a_library_serves_every_device) {
    CUlibrary library;
    CUkernel kernel;
    OK(CU(cuLibraryLoadData)(&library, COUNT_PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(CU(cuLibraryGetKernel)(&kernel, library, "count"));
    for (CUdevice device = 0; device < device_count(); device++) {
        CUcontext context;
        CUfunction function;
        CUdeviceptr answer;
        OK(CU(cuDevicePrimaryCtxRetain)(&context, device));
        OK(CU(cuCtxSetCurrent)(context));
        check_count_function((CUfunction)kernel);
        OK(CU(cuKernelGetFunction)(&function, kernel));
        check_count_function(function);
        OK(CU(cuLibraryGetGlobal)(&answer, nullptr, library, "answer"));
        EXPECT_EQ(download<unsigned>(answer, 1)[0], 42);
        OK(CU(cuMemsetD32)(answer, 0, 1));
        OK(CU(cuCtxSynchronize)());
    }
    EXPECT_EQ(CU(cuLibraryGetKernel)(&kernel, library, "absent"), CUDA_ERROR_NOT_FOUND);
    OK(CU(cuLibraryUnload)(library));
}

// Each of the four fills of one width writes its own part of an allocation.
template <class T, class Fill, class FillAsync, class Fill2D, class Fill2DAsync>
static void check_fills(Fill fill, FillAsync fill_async, Fill2D fill_2d, Fill2DAsync fill_2d_async) {
    constexpr size_t ROW = 512, PITCH = ROW * sizeof(T);
    std::vector<T> model = fresh_data<T>(ROW * 16), value = fresh_data<T>(4);
    CUdeviceptr base;
    OK(CU(cuMemAlloc)(&base, PITCH * 16));
    OK(CU(cuMemcpyHtoD)(base, model.data(), PITCH * 16));
    auto filled = [&](size_t row, size_t rows, T with) {
        for (size_t y = row; y < row + rows; y++) std::fill_n(&model[y * ROW + 3], 101, with);
        return base + row * PITCH + 3 * sizeof(T);
    };
    OK(fill(filled(0, 1, value[0]), value[0], 101));
    OK(fill_async(filled(1, 1, value[1]), value[1], 101, nullptr));
    OK(fill_2d(filled(2, 5, value[2]), PITCH, value[2], 101, 5));
    OK(fill_2d_async(filled(8, 7, value[3]), PITCH, value[3], 101, 7, nullptr));
    EXPECT_SAME(download<T>(base, model.size()), model);
    if (sizeof(T) > 1) EXPECT_EQ(fill(base + 1, 0, 1), CUDA_ERROR_INVALID_VALUE);
    OK(CU(cuMemFree)(base));
}

CASE(fills_of_every_width) {
    check_fills<unsigned char>(CU(cuMemsetD8), CU(cuMemsetD8Async), CU(cuMemsetD2D8), CU(cuMemsetD2D8Async));
    check_fills<unsigned short>(CU(cuMemsetD16), CU(cuMemsetD16Async), CU(cuMemsetD2D16),
                                CU(cuMemsetD2D16Async));
    check_fills<unsigned>(CU(cuMemsetD32), CU(cuMemsetD32Async), CU(cuMemsetD2D32), CU(cuMemsetD2D32Async));
}

CASE(a_2d_copy_honours_its_origins) {
    CUdeviceptr device, base;
    size_t pitch, size;
    OK(CU(cuMemAllocPitch)(&device, &pitch, 100, 20, 4));
    OK(CU(cuMemGetAddressRange)(&base, &size, device + pitch));
    EXPECT(base == device && size >= pitch * 20);
    OK(CU(cuMemsetD8)(device, 0, pitch * 20));
    Bytes host = fresh_data<unsigned char>(70 * 20), model(pitch * 20);
    CUDA_MEMCPY2D copy = {};
    copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = host.data(), copy.srcPitch = 70;
    copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.dstDevice = device, copy.dstPitch = pitch;
    copy.srcXInBytes = 5, copy.srcY = 2, copy.dstXInBytes = 11, copy.dstY = 7;
    copy.WidthInBytes = 60, copy.Height = 9;
    OK(CU(cuMemcpy2D)(&copy));
    for (int y = 0; y < 9; y++) memcpy(&model[(7 + y) * pitch + 11], &host[(2 + y) * 70 + 5], 60);
    EXPECT_SAME(download<unsigned char>(device, model.size()), model);
    OK(CU(cuMemFree)(device));
}

CASE(entry_points_are_found_by_name_and_version) {
    void *legacy, *per_thread, *absent = nullptr;
    CUdriverProcAddressQueryResult result;
    auto find = CU(cuGetProcAddress);
    OK(find("cuLaunchKernel", &legacy, CUDA_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &result));
    EXPECT_EQ(result, CU_GET_PROC_ADDRESS_SUCCESS);
    OK(find("cuLaunchKernel", &per_thread, CUDA_VERSION, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, &result));
    EXPECT(legacy && per_thread && legacy != per_thread);
    find("cuNoSuchFunction", &absent, CUDA_VERSION, 0, &result);
    EXPECT(absent == nullptr && result == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    EXPECT(library_symbol("libcuda.so", "cuInit") != nullptr);
}

CASE(errors_have_their_documented_codes) {
    Module module;
    CUfunction function;
    CUdeviceptr pointer;
    CUmodule broken;
    const char* name;
    EXPECT_EQ(CU(cuModuleGetFunction)(&function, module.handle, "absent"), CUDA_ERROR_NOT_FOUND);
    EXPECT_EQ(CU(cuModuleGetGlobal)(&pointer, nullptr, module.handle, "absent"), CUDA_ERROR_NOT_FOUND);
    EXPECT_EQ(CU(cuModuleLoadData)(&broken, ".version 7.0\n.target sm_52\n.entry {{"), CUDA_ERROR_INVALID_PTX);
    EXPECT_EQ(CU(cuMemAlloc)(&pointer, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemAlloc)(nullptr, 4), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuLaunchKernel)(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_EQ(CU(cuLaunchKernel)(module.count(), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr),
              CUDA_ERROR_INVALID_VALUE);
    OK(CU(cuGetErrorName)(CUDA_ERROR_NOT_FOUND, &name));
    EXPECT(strcmp(name, "CUDA_ERROR_NOT_FOUND") == 0);
    EXPECT_EQ(CU(cuGetErrorName)(CUresult(998), &name), CUDA_ERROR_INVALID_VALUE);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_primary_context); }
