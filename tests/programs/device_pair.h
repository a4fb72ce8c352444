// Cases that use the first device and the last. With one device they are the same, which still
// checks the cases themselves against NVIDIA's driver.
#pragma once

#include "resources.h"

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
