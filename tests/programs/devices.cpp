// The devices as the driver and NVML show them. NVML has no header in a minimal toolkit.
#include <sys/wait.h>

#include "driver.h"

using Nvml = void*;
struct NvmlMemory {
    unsigned long long total, free, used;
};
struct NvmlPci {
    char old_id[16];
    int domain, bus, device, product[2];
    char id[32];
};

template <class... Arguments>
int nvml(const char* name, Arguments... arguments) {
    return ((int (*)(Arguments...))library_symbol("libnvidia-ml.so.1", name))(arguments...);
}

static std::string name_of(int device) {
    char name[256];
    OK(CU(cuDeviceGetName)(name, sizeof name, device));
    return name;
}

static std::string uuid_of(int device) {
    CUuuid uuid;
    OK(CU(cuDeviceGetUuid)(&uuid, device));
    std::string text = "GPU";
    for (int i = 0; i < 16; i++) {
        char digits[4];
        snprintf(digits, sizeof digits, "-%02x", (unsigned char)uuid.bytes[i]);
        text += digits + !(i == 0 || i == 4 || i == 6 || i == 8 || i == 10);
    }
    return text;
}

static size_t memory_of(int device) {
    size_t bytes;
    OK(CU(cuDeviceTotalMem)(&bytes, device));
    return bytes;
}

static Nvml handle_of(int device) {
    Nvml handle;
    OK(nvml("nvmlDeviceGetHandleByUUID", uuid_of(device).c_str(), &handle));
    return handle;
}

static void use(int device) {
    CUcontext context;
    OK(CU(cuDevicePrimaryCtxRetain)(&context, device));
    OK(CU(cuCtxSetCurrent)(context));
}

// First, while CUDA has not started.
CASE(a_child_can_use_cuda_after_nvml_has_counted) {
    unsigned count;
    EXPECT_EQ(nvml("nvmlDeviceGetCount_v2", &count), 1);
    OK(nvml("nvmlInit_v2"));
    OK(nvml("nvmlDeviceGetCount_v2", &count));
    if (fork() == 0) {
        CUdeviceptr memory;
        OK(CU(cuInit)(0));
        use(0);
        _exit(CU(cuMemAlloc)(&memory, 4096));
    }
    int status;
    wait(&status);
    EXPECT_EQ(status, 0);
    OK(nvml("nvmlShutdown"));
}

CASE(the_driver_lists_its_devices) {
    CUresult started = CU(cuInit)(0);
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    printf("init: %d\nvariable: %s\n", started, visible ? visible : "unset");
    for (int device = 0; !started && device < device_count(); device++) {
        printf("name: %s\nuuid: %s\n", name_of(device).c_str(), uuid_of(device).c_str());
        printf("memory: %zu\n", memory_of(device));
        int rank;
        if (device) OK(CU(cuDeviceGetP2PAttribute)(&rank, CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, 0, device));
        if (device) printf("rank: %d\n", rank);
    }
}

CASE(nvml_agrees_with_the_driver) {
    unsigned count, index;
    OK(CU(cuInit)(0));
    OK(nvml("nvmlInit_v2"));
    OK(nvml("nvmlDeviceGetCount_v2", &count));
    printf("nvml: %u\n", count);
    Nvml found;
    EXPECT_EQ(nvml("nvmlDeviceGetHandleByIndex_v2", count, &found), 2);
    for (int device = 0; device < device_count(); device++) {
        Nvml handle = handle_of(device);
        OK(nvml("nvmlDeviceGetIndex", handle, &index));
        OK(nvml("nvmlDeviceGetHandleByIndex_v2", index, &found));
        EXPECT(found == handle);

        char text[96];
        OK(nvml("nvmlDeviceGetName", handle, text, 96));
        EXPECT(text == name_of(device));
        EXPECT_EQ(nvml("nvmlDeviceGetUUID", handle, text, 40), 7);
        OK(nvml("nvmlDeviceGetUUID", handle, text, 96));
        EXPECT(text == uuid_of(device));

        NvmlPci pci;
        OK(CU(cuDeviceGetPCIBusId)(text, 96, device));
        OK(nvml("nvmlDeviceGetPciInfo_v3", handle, &pci));
        EXPECT(strcasecmp(pci.old_id, text) == 0 && strcasecmp(pci.id + 4, text) == 0);
        OK(nvml("nvmlDeviceGetHandleByPciBusId_v2", text, &found));
        EXPECT(found == handle);

        int major, minor, expected;
        OK(nvml("nvmlDeviceGetCudaComputeCapability", handle, &major, &minor));
        OK(CU(cuDeviceGetAttribute)(&expected, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
        EXPECT_EQ(major, expected);

        for (int peer = 0; peer < device; peer++) {
            int status;
            OK(CU(cuDeviceCanAccessPeer)(&expected, device, peer));
            OK(nvml("nvmlDeviceGetP2PStatus", handle, handle_of(peer), 0, &status));
            EXPECT_EQ(status == 0, expected);
        }
    }
}

CASE(each_device_has_the_memory_that_it_states) {
    OK(CU(cuInit)(0));
    OK(nvml("nvmlInit_v2"));
    for (int device = 0; device < device_count(); device++) {
        size_t total = memory_of(device), free, stated;
        if (total > 1 << 30) throw Skip{"it is for small devices"};
        use(device);
        CUdeviceptr first, second;
        OK(CU(cuMemAlloc)(&first, total / 4 * 3));
        EXPECT_EQ(CU(cuMemAlloc)(&second, total / 2), CUDA_ERROR_OUT_OF_MEMORY);
        OK(CU(cuMemGetInfo)(&free, &stated));
        EXPECT(stated == total && free == total / 4);
        NvmlMemory memory;
        OK(nvml("nvmlDeviceGetMemoryInfo", handle_of(device), &memory));
        EXPECT(memory.total == total && memory.free == free && memory.used == total - free);
        OK(CU(cuMemFree)(first));
        OK(CU(cuMemAlloc)(&second, total / 2));
    }
}

CASE(a_parameter_buffer_may_end_early) {
    OK(CU(cuInit)(0));
    use(0);
    std::string ptx = COUNT_PTX;
    ptx.insert(ptx.find("value)") + 5, ", .param .align 8 .b8 unread[1024]");
    Module module(ptx.c_str());
    struct {
        CUdeviceptr out;
        unsigned value, unread[5];
    } params = {0, 7, {}};
    OK(CU(cuMemAlloc)(&params.out, 4));
    size_t size = sizeof params;
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &params, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    OK(CU(cuLaunchKernel)(module.count(), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
    unsigned got;
    OK(CU(cuMemcpyDtoH)(&got, params.out, 4));
    EXPECT_EQ(got, 7);
}

int main(int argc, char** argv) {
    return run_cases(argc, argv, [] {});
}
