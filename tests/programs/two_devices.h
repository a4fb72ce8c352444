// Kernels on the first device and the last.
#pragma once

#include "device_pair.h"
#include "kernels.h"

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
