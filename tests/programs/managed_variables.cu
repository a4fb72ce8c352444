// `__managed__` variables. They tie a module to one slice, so they have a program to themselves.
#include "kernels.h"

__managed__ unsigned total = 5;
__managed__ unsigned table[256];
__device__ unsigned launches;

KERNEL scale_table() { table[thread_index()] *= total; }
KERNEL add_launches() { total += ++launches; }

CASE(the_host_and_a_kernel_share_a_managed_variable) {
    EXPECT_EQ(total, 5);
    Words data = fresh_data(256), copied(256);
    std::copy(data.begin(), data.end(), table);
    scale_table<<<8, 32>>>();
    OK(cudaDeviceSynchronize());
    for (unsigned& word : data) word *= 5;
    EXPECT_SAME(Words(table, table + 256), data);
    OK(cudaMemcpyFromSymbol(copied.data(), table, sizeof table));
    EXPECT_SAME(copied, data);
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, table));
    EXPECT_EQ(attributes.type, cudaMemoryTypeManaged);
}

CASE(devices_share_managed_variables_and_no_others) {
    total = 0;
    for (int device = 0; device < device_count(); device++) {
        OK(cudaSetDevice(device));
        add_launches<<<1, 1>>>();
        OK(cudaDeviceSynchronize());
    }
    EXPECT_EQ(total, device_count());
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
