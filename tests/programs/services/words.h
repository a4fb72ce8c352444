// Stream memory operations.
#include "common.h"

CASE(a_wait_holds_its_stream_until_the_comparison_is_true) {
    EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS), 1);
    EXPECT_EQ(device_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR), 1);
    const uint64_t HIGH = 1ull << 40;
    const struct {
        int bits;
        unsigned how;
        uint64_t value, holds, releases;
    } waits[] = {
        {32, CU_STREAM_WAIT_VALUE_GEQ, 5, 4 + HIGH, 6},
        {32, CU_STREAM_WAIT_VALUE_GEQ, 0xfffffff0, 0xffffffef, 3},  // it wraps round
        {32, CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5 + HIGH},
        {32, CU_STREAM_WAIT_VALUE_AND, 6, 9, 4},
        {32, CU_STREAM_WAIT_VALUE_NOR, 0xfffffff0, 0xf, 0xe},
        {64, CU_STREAM_WAIT_VALUE_GEQ, HIGH, HIGH - 1, HIGH},
        {64, CU_STREAM_WAIT_VALUE_EQ, 5, 5 + HIGH, 5},
        {64, CU_STREAM_WAIT_VALUE_AND, HIGH, HIGH - 1, 3 * HIGH},
        {64, CU_STREAM_WAIT_VALUE_NOR, ~HIGH, HIGH, 0},
    };
    CUstream stream = new_stream();
    Flags flags;
    for (auto [bits, how, value, holds, releases] : waits) {
        flags.host[0] = holds;
        OK(bits == 32 ? CU(cuStreamWaitValue32)(stream, flags[0], value, how)
                      : CU(cuStreamWaitValue64)(stream, flags[0], value, how));
        bool held = is_held(stream);
        flags.host[0] = releases;
        OK(CU(cuStreamSynchronize)(stream));
        EXPECT(held);
    }
}

CASE(a_write_that_is_issued_later_releases_a_kernel) {
    CUstream waiter = new_stream(), writer = new_stream();
    CUfunction count = Module().count();
    check_count_function(count);
    CUdeviceptr words;
    OK(CU(cuMemAlloc)(&words, 16));
    OK(CU(cuMemsetD32)(words, 9, 4));
    OK(CU(cuCtxSynchronize)());
    check_count([&](void** parameters) {
        OK(CU(cuStreamWaitValue32)(waiter, words, 7, CU_STREAM_WAIT_VALUE_EQ));
        OK(CU(cuLaunchKernel)(count, 8, 1, 1, 32, 1, 1, 0, waiter, parameters, nullptr));
        EXPECT(is_held(waiter));
        OK(CU(cuStreamWriteValue64)(writer, words + 8, 2ull << 32 | 1, 0));
        OK(CU(cuStreamWriteValue32)(writer, words, 7, 0));
        return CU(cuStreamSynchronize)(waiter);
    });
    EXPECT_SAME(download<unsigned>(words, 4), (Words{7, 9, 1, 2}));
}

CASE(a_batch_runs_in_order) {
    CUstream stream = new_stream();
    Flags flags;
    CUstreamBatchMemOpParams batch[4] = {};
    batch[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flags[0], {11}};
    batch[1].memoryBarrier = {CU_STREAM_MEM_OP_BARRIER, CU_STREAM_MEMORY_BARRIER_TYPE_SYS};
    batch[2].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_64, flags[1], {1}};
    batch[3].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_64, flags[2], {13}};
    OK(CU(cuStreamBatchMemOp)(stream, 4, batch, 0));
    while (flags.host[0] != 11) usleep(100);
    bool held = is_held(stream) && flags.host[2] == 0;
    flags.host[1] = 1;
    OK(CU(cuStreamSynchronize)(stream));
    EXPECT(held);
    EXPECT_EQ(flags.host[2], 13);
}

CASE(the_first_version_works_where_the_device_says_so) {
    auto write = (decltype(&cuStreamWriteValue32))library_symbol("libcuda.so.1", "cuStreamWriteValue32");
    Flags flags;
    bool supported = device_attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1);
    EXPECT_EQ(write(nullptr, flags[0], 3, 0), supported ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED);
    OK(CU(cuCtxSynchronize)());
    EXPECT_EQ(flags.host[0], supported ? 3 : 0);
}

CASE(bad_memory_operations_are_refused) {
    CUstream stream = new_stream();
    Flags flags;
    INVALID(CU(cuStreamWriteValue32)(stream, 0, 1, 0));
    INVALID(CU(cuStreamWriteValue32)(stream, flags[0] + 2, 1, 0));
    INVALID(CU(cuStreamWriteValue64)(stream, flags[0] + 4, 1, 0));
    INVALID(CU(cuStreamWriteValue32)(stream, flags[0], 1, 0x100));
    INVALID(CU(cuStreamWaitValue32)(stream, flags[0], 0, 0x100));
    CUstreamBatchMemOpParams batch[2] = {};
    batch[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, flags[0], {1}};
    INVALID(CU(cuStreamBatchMemOp)(stream, 1, batch, 1));
    OK(CU(cuStreamBatchMemOp)(stream, 0, batch, 0));
    INVALID(CU(cuStreamBatchMemOp)(stream, 2, batch, 0));
    OK(CU(cuStreamSynchronize)(stream));
    EXPECT_EQ(flags.host[0], 0);
}
