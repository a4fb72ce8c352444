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
