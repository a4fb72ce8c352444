// Cases that use the first device and the last. With one device they are the same, which still
// checks the cases themselves against NVIDIA's driver.
#pragma once

#include "kernels.h"

inline int last() { return device_count() - 1; }

inline void need_two_devices() {
    if (last() == 0) throw Skip{"(one device)"};
}

// Makes a T on `device`, which stays current.
template <class T, class... Arguments>
T on(int device, Arguments... arguments) {
    OK(cudaSetDevice(device));
    return T(arguments...);
}

// Makes `device` current, and lets its kernels use the memory of `owner` for a while.
struct PeerAccess {
    int device, owner;

    PeerAccess(int device, int owner) : device(device), owner(owner) {
        OK(cudaSetDevice(device));
        if (device != owner) OK(cudaDeviceEnablePeerAccess(owner, 0));
    }
    ~PeerAccess() {
        cudaSetDevice(device);
        if (device != owner) cudaDeviceDisablePeerAccess(owner);
    }
};

inline void wait_for_both() {
    for (int device : {0, last()}) {
        OK(cudaSetDevice(device));
        OK(cudaDeviceSynchronize());
    }
}
