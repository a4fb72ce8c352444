// Advice on managed memory.
#include "common.h"

constexpr size_t PAGE = 4096;
constexpr CUmemLocation HOST = {CU_MEM_LOCATION_TYPE_HOST, 0};

inline CUmemLocation on_device(int ordinal) { return {CU_MEM_LOCATION_TYPE_DEVICE, ordinal}; }

inline CUdeviceptr managed_pages(size_t count) {
    CUdeviceptr start;
    OK(CU(cuMemAllocManaged)(&start, count * PAGE, CU_MEM_ATTACH_GLOBAL));
    return start;
}

inline int range_attribute(CUmem_range_attribute which, CUdeviceptr start, size_t bytes) {
    int value;
    OK(CU(cuMemRangeGetAttribute)(&value, 4, which, start, bytes));
    return value;
}
#define RANGE(which, start, bytes) range_attribute(CU_MEM_RANGE_ATTRIBUTE_##which, start, bytes)

// CUDA 12's header gives these two names to the versions that take an ordinal.
#if CUDA_VERSION < 13000
#define cuMemAdvise cuMemAdvise_v2
#define cuMemPrefetchAsync cuMemPrefetchAsync_v2
#endif

CASE(advice_holds_for_whole_pages) {
    CUdeviceptr m = managed_pages(4);
    int last = last_device();
    EXPECT_EQ(RANGE(READ_MOSTLY, m, PAGE), 0);
    OK(CU(cuMemAdvise)(m + 8, PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, HOST));
    EXPECT_EQ(RANGE(READ_MOSTLY, m, 2 * PAGE), 1);
    EXPECT_EQ(RANGE(READ_MOSTLY, m, 2 * PAGE + 1), 0);
    OK(CU(cuMemAdvise)(m, 1, CU_MEM_ADVISE_UNSET_READ_MOSTLY, HOST));
    EXPECT_EQ(RANGE(READ_MOSTLY, m, 2 * PAGE), 0);
    EXPECT_EQ(RANGE(READ_MOSTLY, m + PAGE, PAGE), 1);

    OK(CU(cuMemAdvise)(m, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, on_device(last)));
    OK(CU(cuMemAdvise)(m + PAGE, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, on_device(last)));
    OK(CU(cuMemAdvise)(m + 2 * PAGE, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, HOST));
    EXPECT_EQ(RANGE(PREFERRED_LOCATION, m, 2 * PAGE), last);
    EXPECT_EQ(RANGE(PREFERRED_LOCATION_TYPE, m, 2 * PAGE), CU_MEM_LOCATION_TYPE_DEVICE);
    EXPECT_EQ(RANGE(PREFERRED_LOCATION_ID, m, 2 * PAGE), last);
    EXPECT_EQ(RANGE(PREFERRED_LOCATION, m + 2 * PAGE, PAGE), CU_DEVICE_CPU);
    EXPECT_EQ(RANGE(PREFERRED_LOCATION, m, 3 * PAGE), CU_DEVICE_INVALID);
    EXPECT_EQ(RANGE(PREFERRED_LOCATION_TYPE, m, 3 * PAGE), CU_MEM_LOCATION_TYPE_INVALID);
    OK(CU(cuMemAdvise)(m, PAGE, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, HOST));
    EXPECT_EQ(RANGE(PREFERRED_LOCATION, m, PAGE), CU_DEVICE_INVALID);

    OK(CU(cuMemAdvise)(m, 4 * PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, on_device(last)));
    OK(CU(cuMemAdvise)(m, PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, HOST));
    std::vector<int> accessors(3);
    int read_mostly = -1;
    void* outs[] = {accessors.data(), &read_mostly};
    size_t sizes[] = {12, 4};
    CUmem_range_attribute which[] = {CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY};
    OK(CU(cuMemRangeGetAttributes)(outs, sizes, which, 2, m, 2 * PAGE));
    EXPECT_SAME(accessors, (std::vector<int>{last, CU_DEVICE_INVALID, CU_DEVICE_INVALID}));
    EXPECT_EQ(read_mostly, 0);

    OK(CU(cuMemFree)(m));
    EXPECT_EQ(RANGE(READ_MOSTLY, managed_pages(4) + PAGE, PAGE), 0);
}

CASE(a_prefetch_is_remembered_and_keeps_the_data) {
    CUdeviceptr m = managed_pages(2);
    CUstream stream = new_stream();
    Words data = fresh_data(PAGE / 2);
    memcpy((void*)m, data.data(), 2 * PAGE);
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, m, PAGE), CU_DEVICE_INVALID);
    OK(CU(cuMemPrefetchAsync)(m, 2 * PAGE, on_device(last_device()), 0, stream));
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, m, 2 * PAGE), last_device());
    OK(CU(cuMemPrefetchAsync)(m, PAGE, HOST, 0, stream));
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION_TYPE, m, PAGE), CU_MEM_LOCATION_TYPE_HOST);
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, m, 2 * PAGE), CU_DEVICE_INVALID);
    OK(CU(cuStreamAttachMemAsync)(stream, m, 0, CU_MEM_ATTACH_SINGLE));
    OK(CU(cuStreamAttachMemAsync)(stream, m, 2 * PAGE, CU_MEM_ATTACH_GLOBAL));
    OK(CU(cuStreamSynchronize)(stream));
    EXPECT_SAME(download<unsigned>(m, PAGE / 2), data);
}

#if CUDA_VERSION >= 13000
CASE(a_batch_of_prefetches_takes_each_location_in_turn) {
    CUstream stream = new_stream();
    CUdeviceptr starts[] = {managed_pages(1), managed_pages(1), managed_pages(1)};
    size_t sizes[] = {PAGE, PAGE, PAGE}, firsts[] = {0, 2};
    CUmemLocation places[] = {on_device(last_device()), HOST};
    OK(CU(cuMemDiscardBatchAsync)(starts, sizes, 3, 0, stream));
    OK(CU(cuMemPrefetchBatchAsync)(starts, sizes, 3, places, firsts, 2, 0, stream));
    OK(CU(cuStreamSynchronize)(stream));
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, starts[1], PAGE), last_device());
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, starts[2], PAGE), CU_DEVICE_CPU);
    OK(CU(cuMemDiscardAndPrefetchBatchAsync)(starts, sizes, 3, places, firsts, 1, 0, stream));
    OK(CU(cuStreamSynchronize)(stream));
    EXPECT_EQ(RANGE(LAST_PREFETCH_LOCATION, starts[2], PAGE), last_device());
    INVALID(CU(cuMemPrefetchBatchAsync)(starts, sizes, 2, places, firsts, 2, 0, stream));
    INVALID(CU(cuMemPrefetchBatchAsync)(starts, sizes, 3, places, firsts, 2, 0, nullptr));
    INVALID(CU(cuMemDiscardBatchAsync)(starts, sizes, 3, 1, stream));
    INVALID(CU(cuMemDiscardBatchAsync)(starts, sizes, 3, 0, nullptr));
}
#endif

CASE(bad_advice_is_refused) {
    CUdeviceptr m = managed_pages(2), plain;
    CUstream stream = new_stream();
    OK(CU(cuMemAlloc)(&plain, PAGE));
    int value[2];
    INVALID(CU(cuMemAdvise)(plain, PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, HOST));
    INVALID(CU(cuMemAdvise)(m, 0, CU_MEM_ADVISE_SET_READ_MOSTLY, HOST));
    INVALID(CU(cuMemAdvise)(m, 3 * PAGE, CU_MEM_ADVISE_SET_READ_MOSTLY, HOST));
    INVALID(CU(cuMemAdvise)(m, PAGE, CUmem_advise(7), HOST));
    INVALID(CU(cuMemAdvise)(m, PAGE, CU_MEM_ADVISE_SET_ACCESSED_BY, {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}));
    INVALID(CU(cuMemAdvise)(m, PAGE, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, on_device(device_count())));
    EXPECT_EQ(CU(cuMemPrefetchAsync)(m, PAGE, on_device(device_count()), 0, stream), CUDA_ERROR_INVALID_DEVICE);
    INVALID(CU(cuMemPrefetchAsync)(plain, PAGE, HOST, 0, stream));
    INVALID(CU(cuMemPrefetchAsync)(m, 0, HOST, 0, stream));
    INVALID(CU(cuMemPrefetchAsync)(m, PAGE, HOST, 1, stream));
    INVALID(CU(cuMemRangeGetAttribute)(value, 8, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, m, PAGE));
    INVALID(CU(cuMemRangeGetAttribute)(value, 4, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, plain, PAGE));
    INVALID(CU(cuStreamAttachMemAsync)(stream, plain, 0, CU_MEM_ATTACH_GLOBAL));
    INVALID(CU(cuStreamAttachMemAsync)(stream, m, PAGE, CU_MEM_ATTACH_GLOBAL));
    INVALID(CU(cuStreamAttachMemAsync)(stream, m, 0, 3));
    INVALID(CU(cuStreamAttachMemAsync)(nullptr, m, 0, CU_MEM_ATTACH_SINGLE));
}
