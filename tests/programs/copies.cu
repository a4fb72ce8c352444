// Copies, fills and events between the first device and the last. No case launches a kernel, so the
// devices may be of any kinds. With one device they are the same.
#include <memory>

#include "device_pair.h"

// More than a ring of four staging chunks of 4 MiB, and not a multiple of one.
constexpr size_t LARGE = (17 << 20) / 4 + 3, SMALL = 5000;

static void fill(Buffer<>& buffer, int byte, cudaStream_t stream) {
    OK(cudaMemsetAsync(buffer, byte, buffer.bytes(), stream));
    memset(buffer.model.data(), byte, buffer.bytes());
}

static void copy(Buffer<>& to, const Buffer<>& from, cudaStream_t stream) {
    OK(cudaMemcpyAsync(to, from, from.bytes(), cudaMemcpyDefault, stream));
    to.model = from.model;
}

static void expect_held(cudaStream_t stream) {
    usleep(20000);
    EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    cudaGetLastError();
}

// A case whose body runs from the first device to the last, and back.
#define BOTH_WAYS(name)                     \
    static void name##_from(int, int);      \
    CASE(name) {                            \
        name##_from(0, last());             \
        name##_from(last(), 0);             \
    }                                       \
    static void name##_from(int a, int b)

BOTH_WAYS(a_consumer_behind_an_event_sees_all_of_a_slow_copy) {
    auto to = on<Buffer<>>(b, LARGE), result = on<Buffer<>>(b, LARGE);
    Stream consumer;
    auto from = on<Buffer<>>(a, LARGE);
    Stream producer;
    Event copied(cudaEventDisableTiming);
    Gate gate(producer);
    copy(to, from, producer);
    OK(cudaEventRecord(copied, producer));
    fill(from, 1, producer);
    OK(cudaSetDevice(b));
    OK(cudaStreamWaitEvent(consumer, copied));
    copy(result, to, consumer);
    expect_held(consumer);
    gate.open();
    OK(cudaStreamSynchronize(consumer));
    EXPECT_MODEL(result);
}

BOTH_WAYS(a_wait_is_for_the_record_that_came_before_it) {
    auto waiter = on<Stream>(b);
    auto early = on<Stream>(a), late = on<Stream>(a);
    Event event, unrecorded;
    Gate first(early);
    OK(cudaEventRecord(event, early));
    OK(cudaStreamWaitEvent(waiter, unrecorded));
    OK(cudaStreamWaitEvent(waiter, event));
    OK(cudaEventRecord(event, late));
    OK(cudaEventSynchronize(event));
    expect_held(waiter);

    Gate second(early);
    OK(cudaEventRecord(event, early));
    first.open();
    OK(cudaStreamSynchronize(waiter));
}

BOTH_WAYS(a_device_does_not_wait_for_a_copy_in_anothers_held_stream) {
    need_two_devices();
    auto theirs = on<Buffer<>>(b, SMALL);
    auto ours = on<Buffer<>>(a, SMALL), back = on<Buffer<>>(a, SMALL);
    Stream stream;
    Gate gate(stream);
    copy(theirs, ours, stream);
    copy(back, theirs, stream);
    OK(cudaSetDevice(b));
    OK(cudaDeviceSynchronize());
    gate.open();
    OK(cudaSetDevice(a));
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(back);
}

BOTH_WAYS(freeing_the_source_waits_for_a_copy_in_anothers_stream) {
    auto from = on<Buffer<>>(b, SMALL);
    auto to = on<Buffer<>>(a, SMALL);
    Stream stream;
    Gate gate(stream);
    copy(to, from, stream);
    auto opener = std::async(std::launch::async, [&] { gate.open(); });
    OK(cudaSetDevice(b));
    OK(cudaFree(from));
    from.handle = nullptr;
    Buffer<> reuse(SMALL);
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(to);
}

struct Flow {
    Buffer<> from, to;
    Stream stream;
    Flow(int a, int b, size_t count) : from(on<Buffer<>>(a, count)), to(on<Buffer<>>(b, count)) {}
};

static bool is_cpu(int device) {
    cudaDeviceProp properties;
    OK(cudaGetDeviceProperties(&properties, device));
    return strstr(properties.name, "CPU");
}

CASE(held_streams_do_not_hold_up_a_copy) {
    // NVIDIA's own driver lets a few held streams hold up all the others.
    int count = is_cpu(0) && is_cpu(last()) ? 24 : 1;
    std::vector<std::unique_ptr<Flow>> held;
    for (int i = 0; i < count; i++) held.push_back(std::make_unique<Flow>(0, last(), SMALL));
    Flow free(0, last(), LARGE);
    {
        std::vector<std::unique_ptr<Gate>> gates;
        for (auto& flow : held) {
            gates.push_back(std::make_unique<Gate>(flow->stream));
            copy(flow->to, flow->from, flow->stream);
        }
        copy(free.to, free.from, free.stream);
        OK(cudaStreamSynchronize(free.stream));
        // The last to be issued is the first to run.
        while (!gates.empty()) gates.pop_back();
    }
    EXPECT_MODEL(free.to);
    for (auto& flow : held) EXPECT_MODEL(flow->to);
}

CASE(many_streams_copy_at_once) {
    std::vector<std::unique_ptr<Flow>> flows;
    for (int i = 0; i < 20; i++)
        flows.push_back(std::make_unique<Flow>(i % 2 * last(), (i + 1) % 2 * last(), 300000 + i));
    Stream starter;
    Event start;
    Gate gate(starter);
    OK(cudaEventRecord(start, starter));
    for (int round = 0; round < 2; round++)
        for (auto& flow : flows) {
            OK(cudaStreamWaitEvent(flow->stream, start));
            if (round == 0) copy(flow->to, flow->from, flow->stream);
            else copy(flow->from, flow->to, flow->stream);
        }
    gate.open();
    for (auto& flow : flows) OK(cudaStreamSynchronize(flow->stream));
    for (auto& flow : flows) EXPECT_MODEL(flow->to), EXPECT_MODEL(flow->from);
}

BOTH_WAYS(host_memory_of_one_device_is_pinned_for_the_other) {
    auto pinned = on<Pinned>(a, fresh_data(SMALL));
    Words registered(SMALL);
    OK(cudaHostRegister(registered.data(), pinned.bytes(), cudaHostRegisterPortable));
    auto buffer = on<Buffer<>>(b, SMALL);
    for (int device : {a, b}) {
        auto stream = on<Stream>(device);
        Gate gate(stream);
        OK(cudaMemcpyAsync(buffer, pinned, pinned.bytes(), TO_DEVICE, stream));
        OK(cudaMemcpyAsync(registered.data(), buffer, pinned.bytes(), TO_HOST, stream));
        Words later = fresh_data(SMALL);
        memcpy(pinned, later.data(), pinned.bytes());
        gate.open();
        OK(cudaStreamSynchronize(stream));
        EXPECT_SAME(registered, later);
    }
    OK(cudaHostUnregister(registered.data()));
}

BOTH_WAYS(a_synchronous_peer_copy_comes_between_the_work_of_both_devices) {
    auto to = on<Buffer<>>(b, SMALL), result = on<Buffer<>>(b, SMALL);
    auto from = on<Buffer<>>(a, SMALL);
    Gate gate(cudaStreamLegacy);
    fill(from, 2, 0);
    auto opener = std::async(std::launch::async, [&] { gate.open(); });
    OK(cudaMemcpyPeer(to, b, from, a, from.bytes()));
    to.model = from.model;
    auto made_later = on<Stream>(b, cudaStreamDefault);
    copy(result, to, made_later);
    OK(cudaStreamSynchronize(made_later));
    EXPECT_MODEL(result);
    OK(cudaSetDevice(a));
}

// Bytes of a row, rows of a plane and planes.
struct Box {
    size_t x, y, z;
    size_t words() const { return x * y * z / 4; }
    size_t at(Box p) const { return (p.z * y + p.y) * x + p.x; }
};

static void model_box(Buffer<>& to, Box to_size, Box to_at, Buffer<>& from, Box from_size, Box from_at, Box box) {
    for (size_t z = 0; z < box.z; z++)
        for (size_t y = 0; y < box.y; y++)
            memcpy((char*)to.model.data() + to_size.at(to_at) + to_size.at({0, y, z}),
                   (char*)from.model.data() + from_size.at(from_at) + from_size.at({0, y, z}), box.x);
}

BOTH_WAYS(rows_cross_devices) {
    Box from_size{4096, 1500, 1}, to_size{3072, 1500, 1};
    auto to = on<Buffer<>>(b, to_size.words());
    auto from = on<Buffer<>>(a, from_size.words());
    Stream stream;
    OK(cudaMemcpy2DAsync(to, 3072, from, 4096, 3001, 1499, cudaMemcpyDefault, stream));
    OK(cudaStreamSynchronize(stream));
    model_box(to, to_size, {}, from, from_size, {}, {3001, 1499, 1});
    OK(cudaMemcpy2D(to + 1, 3072, from + 9, 4096, 5, 1500, ON_DEVICE));
    model_box(to, to_size, {4}, from, from_size, {36}, {5, 1500, 1});
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(to);
}

BOTH_WAYS(volumes_cross_devices) {
    Box from_size{512, 20, 40}, to_size{1024, 20, 40};
    auto to = on<Buffer<>>(b, to_size.words());
    auto from = on<Buffer<>>(a, from_size.words());
    Stream stream;
    cudaMemcpy3DPeerParms copy{};
    copy.srcDevice = a, copy.srcPtr = {from.handle, 512, 512, 20};
    copy.dstDevice = b, copy.dstPtr = {to.handle, 1024, 1024, 20};
    bool async = false;
    // Parts of planes, whole planes, and a row of each plane.
    for (Box box : {Box{101, 7, 30}, Box{300, 20, 9}, Box{64, 1, 33}, Box{77, 3, 5}}) {
        Box from_at{3, 20 - box.y, 2}, to_at{9, 0, 40 - box.z};
        copy.srcPos = {from_at.x, from_at.y, from_at.z}, copy.dstPos = {to_at.x, to_at.y, to_at.z};
        copy.extent = {box.x, box.y, box.z};
        OK((async = !async) ? cudaMemcpy3DPeerAsync(&copy, stream) : cudaMemcpy3DPeer(&copy));
        OK(cudaDeviceSynchronize());
        model_box(to, to_size, to_at, from, from_size, from_at, box);
        EXPECT_MODEL(to);
    }
    copy.extent.depth++;
    EXPECT_EQ(cudaMemcpy3DPeer(&copy), cudaErrorInvalidValue);
    EXPECT_MODEL(to);
}

CASE(bad_peer_copies_are_refused) {
    auto to = on<Buffer<>>(last(), SMALL);
    auto from = on<Buffer<>>(0, SMALL);
    EXPECT_EQ(cudaMemcpyPeer(to, last() + 1, from, 0, 4), cudaErrorInvalidDevice);
    EXPECT_EQ(cudaMemcpyPeerAsync(to, last(), from, -1, 4), cudaErrorInvalidDevice);
    EXPECT_EQ(cudaMemcpyPeer(to, last(), from, 0, 64 << 20), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpyPeerAsync(nullptr, last(), from, 0, 4), cudaErrorInvalidValue);
    EXPECT_EQ(cudaMemcpy2D(to, 8, from, 16, 12, 2, ON_DEVICE), cudaErrorInvalidPitchValue);
    OK(cudaMemcpyPeer(to, last(), from, 0, 0));
    EXPECT_MODEL(to);
}

#if CUDART_VERSION >= 13000
CASE(batches_cross_devices) {
    auto to = on<Buffer<>>(last(), SMALL), box = on<Buffer<>>(last(), SMALL);
    auto from = on<Buffer<>>(0, SMALL);
    Stream stream;
    Words pageable = fresh_data(1000);
    void* targets[] = {to, to + 2000, to + 4000};
    const void* sources[] = {from + 1000, from, pageable.data()};
    size_t sizes[] = {4000, 4000, 4000}, firsts[] = {0, 2};
    cudaMemcpyAttributes attributes[] = {{cudaMemcpySrcAccessOrderStream}, {cudaMemcpySrcAccessOrderDuringApiCall}};
    std::copy_n(&from.model[1000], 1000, &to.model[0]);
    std::copy_n(&from.model[0], 1000, &to.model[2000]);
    std::copy_n(&pageable[0], 1000, &to.model[4000]);
    OK(cudaMemcpyBatchAsync(targets, sources, sizes, 3, attributes, firsts, 2, stream));
    pageable.assign(1000, 0);

    cudaMemcpy3DBatchOp op{};
    op.src.type = op.dst.type = cudaMemcpyOperandTypePointer;
    op.src.op.ptr = {from.handle, 100, 10}, op.dst.op.ptr = {box.handle};
    op.extent = {40, 5, 6}, op.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    OK(cudaMemcpy3DBatchAsync(1, &op, 0, stream));
    model_box(box, {40, 5, 6}, {}, from, {100, 10, 6}, {}, {40, 5, 6});
    OK(cudaStreamSynchronize(stream));
    EXPECT_MODEL(to);
    EXPECT_MODEL(box);

    EXPECT_EQ(cudaMemcpyBatchAsync(targets, sources, sizes, 3, attributes, firsts, 2, 0), cudaErrorInvalidValue);
    op.srcAccessOrder = cudaMemcpySrcAccessOrderInvalid;
    EXPECT_EQ(cudaMemcpy3DBatchAsync(1, &op, 0, stream), cudaErrorInvalidValue);
}
#endif

BOTH_WAYS(copies_go_on_after_either_device_is_reset) {
    if (a == b) throw Skip{"(one device)"};
    for (int device : {a, b, a}) {
        {
            Flow flow(a, b, SMALL);
            copy(flow.to, flow.from, flow.stream);
            OK(cudaStreamSynchronize(flow.stream));
            EXPECT_MODEL(flow.to);
        }
        OK(cudaSetDevice(device));
        OK(cudaDeviceReset());
    }
}

int main(int argc, char** argv) {
    return run_cases(argc, argv, [] { cudaGetLastError(); });
}
