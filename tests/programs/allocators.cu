// Stream-ordered pools and virtual memory.
#include <cuda.h>

#include "dynamic.h"
#include "two_devices.h"
#include "virtual_memory.h"

constexpr int N = 5000;

static void fill_update_and_check(unsigned* memory, size_t count, cudaStream_t stream) {
    Words model = fresh_data(count), seen(count);
    OK(cudaMemcpyAsync(memory, model.data(), count * 4, TO_DEVICE, stream));
    update<<<blocks(count), 128, 0, stream>>>(memory, count, 3);
    model_update(model, 3);
    OK(cudaMemcpyAsync(seen.data(), memory, count * 4, TO_HOST, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT_SAME(seen, model);
}

static cudaMemPool_t new_pool(int device) {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    cudaMemPool_t pool;
    OK(cudaMemPoolCreate(&pool, &properties));
    return pool;
}

static unsigned long long figure(cudaMemPool_t pool, cudaMemPoolAttr which) {
    unsigned long long value;
    OK(cudaMemPoolGetAttribute(pool, which, &value));
    return value;
}

CASE(a_block_is_not_reused_by_another_stream_before_its_last_use) {
    load_kernels();
    Stream held, other;
    Buffer<> out(N);
    Pinned input(fresh_data(N));
    unsigned *first, *second;
    OK(cudaMallocAsync(&first, N * 4, held));
    OK(cudaMemcpyAsync(first, input, N * 4, TO_DEVICE, held));
    OK(cudaMallocAsync(&second, N * 4, other));  // the pool need not grow behind the gate
    OK(cudaFreeAsync(second, other));
    {
        Gate gate(held);
        mirror<<<blocks(N), 128, 0, held>>>(first, out, N);
        OK(cudaFreeAsync(first, held));
        for (int i = 0; i < 2; i++) {
            unsigned* fresh;
            OK(cudaMallocAsync(&fresh, N * 4, other));
            OK(cudaMemsetAsync(fresh, 0, N * 4, other));
            if (i == 0) second = fresh; else OK(cudaFreeAsync(fresh, other));
        }
    }
    OK(cudaFreeAsync(second, other));
    OK(cudaDeviceSynchronize());
    model_mirror(input.words(), out.model);
    EXPECT_MODEL(out);
}

CASE(a_pool_keeps_what_its_threshold_allows) {
    cudaMemPool_t pool = new_pool(last());
    Stream stream;
    unsigned long long everything = ~0ull, zero = 0;
    OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &everything));
    for (int round = 0; round < 20; round++) {
        unsigned* memory;
        OK(cudaMallocFromPoolAsync(&memory, 16 << 20, pool, stream));
        EXPECT_EQ(figure(pool, cudaMemPoolAttrUsedMemCurrent), 16 << 20);
        OK(cudaFreeAsync(memory, stream));
    }
    OK(cudaStreamSynchronize(stream));
    EXPECT_EQ(figure(pool, cudaMemPoolAttrUsedMemCurrent), 0);
    EXPECT_EQ(figure(pool, cudaMemPoolAttrUsedMemHigh), 16 << 20);
    auto kept = figure(pool, cudaMemPoolAttrReservedMemCurrent);
    EXPECT(kept >= 16 << 20 && kept <= 64 << 20);
    OK(cudaMemPoolTrimTo(pool, 0));
    EXPECT_EQ(figure(pool, cudaMemPoolAttrReservedMemCurrent), 0);
    OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero));
    EXPECT_EQ(figure(pool, cudaMemPoolAttrUsedMemHigh), 0);
    EXPECT_EQ(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &everything), cudaErrorInvalidValue);
    OK(cudaMemPoolDestroy(pool));
}

CASE(memory_outlives_its_pool_and_any_call_frees_it) {
    cudaMemPool_t pool = new_pool(last()), standard, current;
    OK(cudaDeviceGetDefaultMemPool(&standard, last()));
    EXPECT_EQ(cudaMemPoolDestroy(standard), cudaErrorInvalidValue);
    OK(cudaDeviceSetMemPool(last(), pool));
    unsigned *pooled, *plain;
    OK(cudaMallocAsync(&pooled, N * 4, 0));
    EXPECT(figure(pool, cudaMemPoolAttrUsedMemCurrent) >= N * 4);
    OK(cudaMemPoolDestroy(pool));
    OK(cudaDeviceGetMemPool(&current, last()));
    EXPECT(current == standard);
    fill_update_and_check(pooled, N, 0);
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, pooled));
    EXPECT_EQ(attributes.device, last());
    OK(cudaFree(pooled));
    OK(cudaMalloc(&plain, 4));
    OK(cudaFreeAsync(plain, 0));
    OK(cudaDeviceSynchronize());
}

CASE(freeing_a_pools_memory_waits_for_no_stream) {
    Stream held;
    unsigned* memory;
    OK(cudaMallocAsync(&memory, N * 4, 0));
    OK(cudaDeviceSynchronize());
    Gate gate(held);
    OK(cudaFree(memory));
    EXPECT_EQ(cudaStreamQuery(held), cudaErrorNotReady);
}

CASE(a_pool_can_be_opened_to_a_peer) {
    need_two_devices();
    cudaMemPool_t pool = new_pool(0);
    Stream stream;
    unsigned *before, *after;
    OK(cudaMallocFromPoolAsync(&before, N * 4, pool, stream));
    cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, last()}, cudaMemAccessFlagsProtReadWrite};
    cudaMemAccessFlags flags;
    OK(cudaMemPoolGetAccess(&flags, pool, &access.location));
    EXPECT_EQ(flags, cudaMemAccessFlagsProtNone);
    OK(cudaMemPoolSetAccess(pool, &access, 1));
    OK(cudaMemPoolGetAccess(&flags, pool, &access.location));
    EXPECT_EQ(flags, cudaMemAccessFlagsProtReadWrite);
    OK(cudaMallocFromPoolAsync(&after, 4 << 20, pool, stream));
    for (unsigned* memory : {before, after}) {
        fill_update_and_check(memory, N, stream);
        OK(cudaFreeAsync(memory, stream));
    }
    OK(cudaMemPoolDestroy(pool));
}

// A reservation of `count` granules.
struct Addresses {
    CUdeviceptr start;
    size_t granule, count;

    static CUmemAllocationProp on(int device) {
        CUmemAllocationProp properties = {};
        properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
        return properties;
    }
    explicit Addresses(size_t count) : count(count) {
        OK(cudaFree(0));
        need_virtual_memory();
        auto properties = on(last());
        OK(CU(cuMemGetAllocationGranularity)(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
        OK(CU(cuMemAddressReserve)(&start, count * granule, 0, 0, 0));
    }
    CUdeviceptr at(size_t index) const { return start + index * granule; }
    CUmemGenericAllocationHandle create(int device) const {
        auto properties = on(device);
        CUmemGenericAllocationHandle handle;
        OK(CU(cuMemCreate)(&handle, granule, &properties, 0));
        return handle;
    }
    void map(size_t index, CUmemGenericAllocationHandle handle) const {
        OK(CU(cuMemMap)(at(index), granule, 0, handle, 0));
    }
    void open_to(int device) const { open_to(device, 0, count); }
    void open_to(int device, size_t first, size_t granules) const {
        CUmemAccessDesc access = {on(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        OK(CU(cuMemSetAccess)(at(first), granules * granule, &access, 1));
    }
    void release() const {
        OK(CU(cuMemUnmap)(start, count * granule));
        OK(CU(cuMemAddressFree)(start, count * granule));
    }
};

CASE(one_range_may_be_striped_across_devices) {
    Addresses range(3);
    for (size_t i = 0; i < 3; i++) {
        auto handle = range.create(i == 1 ? last() : 0);
        range.map(i, handle);
        OK(CU(cuMemRelease)(handle));
    }
    range.open_to(last());
    auto* words = (unsigned*)range.start;
    size_t count = 3 * range.granule / 4;

    // Rows of an odd pitch, so that one straddles each seam.
    size_t pitch = 4100, rows = count * 4 / pitch;
    Bytes model(count * 4, 0x11), seen(count * 4);
    OK(cudaMemset(words, 0x11, count * 4));
    OK(cudaMemset2D(words, pitch, 0x22, 4000, rows));
    for (size_t row = 0; row < rows; row++) memset(&model[row * pitch], 0x22, 4000);
    OK(cudaMemcpy(seen.data(), words, count * 4, TO_HOST));
    EXPECT_SAME(seen, model);

    fill_update_and_check(words + 5, count - 9, 0);
    cudaPointerAttributes attributes;
    OK(cudaPointerGetAttributes(&attributes, (void*)range.at(1)));
    EXPECT_EQ(attributes.device, last());
    range.release();
}

CASE(two_mappings_of_one_memory_agree) {
    Addresses range(2);
    auto handle = range.create(0);
    range.map(0, handle);
    range.map(1, handle);
    range.open_to(last());
    Words model = fresh_data(N), seen(N);
    OK(cudaMemcpy((void*)range.at(0), model.data(), N * 4, TO_DEVICE));
    update<<<blocks(N), 128>>>((unsigned*)range.at(0), N, 1);
    model_update(model, 1);
    OK(cudaMemcpy(seen.data(), (void*)range.at(1), N * 4, TO_HOST));
    EXPECT_SAME(seen, model);

    CUdeviceptr first;
    OK(CU(cuPointerGetAttribute)(&first, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, range.at(1)));
    EXPECT(first == range.start);
    CUmemGenericAllocationHandle again;
    OK(CU(cuMemRetainAllocationHandle)(&again, (void*)(range.at(1) + 8)));
    EXPECT(again == handle);
    OK(CU(cuMemRelease)(again));
    OK(CU(cuMemRelease)(handle));
    range.release();
}

// Updates the words of some granules, by a kernel and in the model.
static void update_granules(const Addresses& range, size_t first, Words& model, unsigned add) {
    update<<<blocks(model.size()), 128>>>((unsigned*)range.at(first), model.size(), add);
    model_update(model, add);
}

static void expect_words(CUdeviceptr start, const Words& model) {
    Words seen(model.size());
    OK(cudaMemcpy(seen.data(), (void*)start, seen.size() * 4, TO_HOST));
    EXPECT_SAME(seen, model);
}

// Maps memory at a granule, and adds its new words to the model.
static void extend(const Addresses& range, size_t index, CUmemGenericAllocationHandle handle, Words& model) {
    range.map(index, handle);
    range.open_to(last(), index, 1);
    Words fresh = fresh_data(range.granule / 4);
    OK(cudaMemcpy((void*)range.at(index), fresh.data(), range.granule, TO_DEVICE));
    model.insert(model.end(), fresh.begin(), fresh.end());
}

CASE(a_mapped_pool_grows_and_shrinks_between_launches) {
    Addresses range(4);
    Words model;
    for (size_t i = 0; i < 3; i++) {
        auto handle = range.create(last());
        extend(range, i, handle, model);
        OK(CU(cuMemRelease)(handle));
        update_granules(range, 0, model, i);
    }
    Buffer<> plain(model.size());
    mirror<<<blocks(model.size()), 128>>>((unsigned*)range.start, plain, model.size());
    model_mirror(model, plain.model);
    EXPECT_MODEL(plain);

    OK(CU(cuMemUnmap)(range.at(2), range.granule));
    model.resize(2 * range.granule / 4);
    update_granules(range, 0, model, 4);
    expect_words(range.start, model);
    OK(CU(cuMemUnmap)(range.start, 2 * range.granule));
    OK(CU(cuMemAddressFree)(range.start, 4 * range.granule));
}

CASE(stores_follow_their_memory_to_other_addresses) {
    Addresses first(1), second(1);
    auto handle = first.create(last());
    Words model;
    extend(first, 0, handle, model);
    update_granules(first, 0, model, 1);

    second.map(0, handle);
    second.open_to(last());
    expect_words(second.start, model);
    update_granules(second, 0, model, 2);
    expect_words(first.start, model);

    OK(CU(cuMemUnmap)(first.start, first.granule));
    update_granules(second, 0, model, 3);
    second.release();
    first.map(0, handle);
    first.open_to(last());
    expect_words(first.start, model);
    first.release();
    OK(CU(cuMemRelease)(handle));
}

KERNEL update_pages(unsigned* start, const unsigned* pages, int n) {
    int i = thread_index();
    if (i < n) start[size_t(pages[blockIdx.y]) * n + i] = start[size_t(pages[blockIdx.y]) * n + i] * 3 + 5;
}

CASE(an_index_may_cross_a_hole_between_mappings) {
    Addresses range(3);
    Words models[2];
    for (size_t i : {0, 1}) {
        auto handle = range.create(last());
        extend(range, 2 * i, handle, models[i]);
        OK(CU(cuMemRelease)(handle));
        update_granules(range, 2 * i, models[i], 1);
    }
    Buffer<> pages(2);
    pages.model = {0, 2};
    pages.upload();
    int n = range.granule / 4;
    update_pages<<<dim3(blocks(n), 2), 128>>>((unsigned*)range.start, pages, n);
    for (size_t i : {0, 1}) {
        model_update(models[i], 5);
        expect_words(range.at(2 * i), models[i]);
    }
    // One call unmaps both, and passes over the hole.
    OK(CU(cuMemUnmap)(range.start, 3 * range.granule));
    OK(CU(cuMemAddressFree)(range.start, 3 * range.granule));
}

CASE(virtual_memory_refuses_what_does_not_fit) {
    Addresses range(1);
    auto properties = Addresses::on(last());
    CUmemGenericAllocationHandle handle = range.create(last()), other;
    EXPECT_EQ(CU(cuMemCreate)(&other, range.granule + 1, &properties, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemMap)(range.start + 4096, range.granule, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
    range.map(0, handle);
    EXPECT_EQ(CU(cuMemMap)(range.start, range.granule, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_EQ(CU(cuMemAddressFree)(range.start, range.granule), CUDA_ERROR_INVALID_VALUE);
    unsigned long long flags;
    OK(CU(cuMemGetAccess)(&flags, &properties.location, range.start));
    EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    range.open_to(last());
    OK(CU(cuMemGetAccess)(&flags, &properties.location, range.start));
    EXPECT_EQ(flags, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    OK(CU(cuMemRelease)(handle));
    range.release();
}

CASE(mapped_memory_keeps_its_contents_over_a_reset) {
    Addresses range(1);
    auto handle = range.create(last());
    Words model;
    extend(range, 0, handle, model);
    update_granules(range, 0, model, 1);
    OK(cudaDeviceReset());
    OK(cudaFree(0));
    expect_words(range.start, model);
    range.release();
    OK(CU(cuMemRelease)(handle));
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
