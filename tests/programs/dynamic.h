// Calls into a library opened by name at run time, as most frameworks open the driver.
#pragma once

#include <dlfcn.h>

#include "cases.h"

inline void* library_symbol(const char* library, const char* name) {
    void* handle = dlopen(library, RTLD_NOW);
    void* address = handle ? dlsym(handle, name) : nullptr;
    if (!address) fail(__FILE__, __LINE__, dlerror());
    return address;
}

// CU(cuMemAlloc)(...) calls the version that cuda.h chooses, here cuMemAlloc_v2.
#define NAME_OF(function) #function
#define CU(function) ((decltype(&function))library_symbol("libcuda.so.1", NAME_OF(function)))
