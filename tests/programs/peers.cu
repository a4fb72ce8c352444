// The first device and the last. With one device they are the same, which still checks the cases
// themselves against NVIDIA's driver.
#include "device_pair.h"
#include "variables.h"

// More than three staging chunks of 4 MiB, and not a multiple of one.
constexpr size_t LARGE = (13 << 20) / 4 + 3;

CASE(each_device_has_its_own_variables) {
    for (int d = 0; d <= last(); d++) {
        OK(cudaSetDevice(d));
        EXPECT_EQ(read_total(), 7);
        write_variables(1000 * d, 10 * d);
    }
    for (int d = 0; d <= last(); d++) {
        OK(cudaSetDevice(d));
        add_weights<<<1, 1>>>();
    }
    for (int d = 0; d <= last(); d++) {
        OK(cudaSetDevice(d));
        EXPECT_EQ(read_total(), 1010 * d + 1);
    }
}

CASE(a_peer_copy_orders_itself_against_both_devices) {
    auto from = on<Buffer<>>(0, LARGE);
    auto to = on<Buffer<>>(last(), LARGE);
    launch_update(to, 1);
    OK(cudaSetDevice(0));
    launch_update(from, 2);
    OK(cudaMemcpyPeer((char*)to.handle + 3, last(), (char*)from.handle + 1, 0, from.bytes() - 9));
    memcpy((char*)to.model.data() + 3, (char*)from.model.data() + 1, from.bytes() - 9);
    launch_update(from, 3);
    EXPECT_MODEL(from);
    OK(cudaSetDevice(last()));
    launch_update(to, 4);
    EXPECT_MODEL(to);
}

static void copy_then_event_then_consumer(int source, int destination) {
    auto to = on<Buffer<>>(destination, LARGE);
    Stream consumer;
    load_kernels();
    auto from = on<Buffer<>>(source, LARGE);
    Stream producer;
    Event copied(cudaEventDisableTiming);
    load_kernels();
    OK(cudaMemcpyPeerAsync(to, destination, from, source, 4, producer));  // sets the link up
    OK(cudaStreamSynchronize(producer));

    Gate gate(producer);
    launch_update(from, 1, producer);
    OK(cudaMemcpyPeerAsync(to, destination, from, source, from.bytes(), producer));
    to.model = from.model;
    OK(cudaEventRecord(copied, producer));
    launch_update(from, 2, producer);  // must not reach the copy
    OK(cudaSetDevice(destination));
    OK(cudaStreamWaitEvent(consumer, copied));
    launch_update(to, 3, consumer);
    EXPECT_EQ(cudaStreamQuery(consumer), cudaErrorNotReady);
    cudaGetLastError();
    gate.open();
    OK(cudaStreamSynchronize(consumer));
    EXPECT_MODEL(to);
    OK(cudaStreamSynchronize(producer));
    EXPECT_MODEL(from);
}

CASE(a_consumer_behind_an_event_sees_all_of_an_async_copy) {
    copy_then_event_then_consumer(0, last());
    copy_then_event_then_consumer(last(), 0);
}

CASE(copies_in_both_directions_at_once_stay_apart) {
    auto a = on<Buffer<>>(0, LARGE), a_inbox = on<Buffer<>>(0, LARGE);
    Stream a_stream;
    auto b = on<Buffer<>>(last(), LARGE), b_inbox = on<Buffer<>>(last(), LARGE);
    Stream b_stream;
    // Each copy runs on a stream of its destination.
    OK(cudaMemcpyPeerAsync(b_inbox, last(), a, 0, a.bytes(), b_stream));
    OK(cudaSetDevice(0));
    OK(cudaMemcpyPeerAsync(a_inbox, 0, b, last(), b.bytes(), a_stream));
    OK(cudaStreamSynchronize(a_stream));
    OK(cudaStreamSynchronize(b_stream));
    EXPECT_SAME(a_inbox.download(), b.model);
    EXPECT_SAME(b_inbox.download(), a.model);
}

CASE(a_plain_copy_crosses_devices) {
    auto from = on<Buffer<>>(0, 5000);
    auto to = on<Buffer<>>(last(), 5000);
    OK(cudaMemcpy(to, from, from.bytes(), cudaMemcpyDefault));
    EXPECT_SAME(to.download(), from.model);
}

CASE(a_held_device_does_not_hold_another) {
    need_two_devices();
    auto a = on<Buffer<>>(last(), 5000);
    load_kernels();
    auto gate = on<Gate>(0, cudaStreamLegacy);
    OK(cudaSetDevice(last()));
    launch_update(a, 1);
    OK(cudaDeviceSynchronize());
    EXPECT_MODEL(a);
    OK(cudaSetDevice(0));
    EXPECT_EQ(cudaStreamQuery(0), cudaErrorNotReady);
}

CASE(an_event_is_recorded_only_on_its_own_device) {
    need_two_devices();
    auto event = on<Event>(0);
    auto stream = on<Stream>(last());
    EXPECT_EQ(cudaEventRecord(event, stream), cudaErrorInvalidResourceHandle);
}

CASE(peer_access_is_what_the_device_says_it_is) {
    need_two_devices();
    auto theirs = on<Buffer<>>(0, 5000);
    auto ours = on<Buffer<>>(last(), 5000);
    int can;
    OK(cudaDeviceCanAccessPeer(&can, last(), 0));
    printf("peer access: %d\n", can);
    if (!can) return EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessUnsupported);
    OK(cudaDeviceEnablePeerAccess(0, 0));
    launch_mirror(theirs, ours);
    EXPECT_MODEL(ours);
    EXPECT_EQ(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
    OK(cudaDeviceDisablePeerAccess(0));
    EXPECT_EQ(cudaDeviceDisablePeerAccess(0), cudaErrorPeerAccessNotEnabled);
}

CASE(resetting_one_device_spares_the_other) {
    need_two_devices();
    auto a = on<Buffer<>>(0, 5000);
    write_variables(55, 0);
    OK(cudaSetDevice(last()));
    write_variables(66, 0);
    OK(cudaDeviceReset());
    EXPECT_EQ(read_total(), 7);
    OK(cudaSetDevice(0));
    EXPECT_EQ(read_total(), 55);
    launch_update(a, 1);
    EXPECT_MODEL(a);
}

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
