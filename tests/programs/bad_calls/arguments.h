// The kinds of argument that the calls take.
#pragma once

#include <sys/mman.h>

#include <array>

#include "kind.h"

// The size of an allocation, and of a good call's work on it.
constexpr Word SIZE = 4096, PART = 256;
constexpr Word GRANULE = 2 << 20, HUGE = 1ull << 60, UNKNOWN = 1 << 30;

inline Word host_pages(int protection = PROT_READ | PROT_WRITE) {
    return (Word)mmap(nullptr, 16 * SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

inline void nothing() {}

inline void define_numbers() {
    number("device", 0, {{"negative", Word(-3)}, {"beyond", 64}});
    number("flags", 0, {{"unknown", UNKNOWN}});
    number("attach", CU_MEM_ATTACH_GLOBAL, {{"zero", 0}, {"unknown", UNKNOWN}});
    number("choice", 1, {{"unknown", 9999}});
    number("size", SIZE, {{"zero", 0}, {"huge", HUGE}, {"most", ~0ull}});
    number("small", SIZE, {{"zero", 0}});
    number("bytes", PART, {{"zero", 0}, {"over", SIZE + 1}, {"huge", HUGE}, {"most", ~0ull}});
    number("words", PART / 4, {{"zero", 0}, {"over", SIZE / 4 + 1}, {"wrapping", (1ull << 62) + 1}});
    number("pitch", 512, {{"zero", 0}, {"narrow", 8}, {"odd", 513}, {"over", SIZE}, {"most", ~3ull}});
    number("height", 2, {{"zero", 0}, {"over", 9}, {"most", ~0ull}});
    number("granule", GRANULE, {{"zero", 0}, {"uneven", GRANULE + SIZE}, {"huge", HUGE}});
    number("room", 64, {{"zero", 0}, {"negative", Word(-1)}});
    number("blocks", 1, {{"zero", 0}, {"over", 1u << 31}});
    number("layers", 1, {{"zero", 0}, {"over", 65536}});
    number("threads", 32, {{"zero", 0}, {"over", 1025}, {"most", ~0u}});
    number("rows", 1, {{"zero", 0}, {"many", 33}});
    number("shared", 0, {{"over", 49153}, {"most", ~0u}});
    number("index", 0, {{"over", 2}});
    number("callback", (Word)nothing, {{"null", 0}});
    number("name", (Word) "count", {{"null", 0}, {"absent", (Word) "absent"}, {"empty", (Word) ""}});
    number("variable", (Word) "answer", {{"null", 0}, {"absent", (Word) "absent"}, {"kernel", (Word) "count"}});
    number("image", (Word)COUNT_PTX, {{"null", 0}, {"text", (Word) "this is no module, and it is not short"}});
    number("path", (Word) "/nonexistent/module", {{"null", 0}, {"folder", (Word) "/"}, {"empty", (Word) "/dev/null"}});
    number("bus", (Word) "0000:ff:1f.0", {{"null", 0}, {"text", (Word) "none"}});
    kinds["out"] = {[] { return Object{kept(std::array<Word, 64>{})}; }, {{"null", constant(0)}}};
}

inline Object allocate(Word bytes) {
    CUdeviceptr made;
    OK(CU(cuMemAlloc)(&made, bytes));
    return {made, [=] { OK(CU(cuMemFree)(made)); }};
}

// Memory, which can also be given by a pointer into it, or be of the wrong sort.
inline void memory(const std::string& name, Life life, std::function<Object()> create, std::vector<std::string> others) {
    auto& faults = object(name, life, create).faults;
    faults.emplace_back("odd", [=] { return good(name) + 1; });
    faults.emplace_back("last", [=] { return good(name) + SIZE - 4; });
    faults.emplace_back("wild", [] { return good("wild"); });
    for (auto& other : others) faults.emplace_back(other, [=] { return kinds.at(other).create().word; });
}

inline void define_memory() {
    kinds["wild"] = {[] { return Object{host_pages(PROT_NONE)}; }, {}, true};
    kinds["host"] = {[] { return Object{host_pages()}; }, {{"null", constant(0)}}};
    // The work leaves this one, but not its rounded size.
    kinds["short"] = {[] { return allocate(PART - 4); }};
    memory("memory", OF_CONTEXT, [] { return allocate(SIZE); }, {"host", "pinned", "short"});
    memory("pinned", OF_CONTEXT, [] {
        void* made;
        OK(CU(cuMemHostAlloc)(&made, SIZE, CU_MEMHOSTALLOC_DEVICEMAP));
        return Object{(Word)made, [=] { OK(CU(cuMemFreeHost)(made)); }};
    }, {"host", "memory", "registered"});
    memory("managed", OF_CONTEXT, [] {
        CUdeviceptr made;
        OK(CU(cuMemAllocManaged)(&made, SIZE, CU_MEM_ATTACH_GLOBAL));
        return Object{made, [=] { OK(CU(cuMemFree)(made)); }};
    }, {"memory"});
    memory("registered", OF_CONTEXT, [] {
        void* made = (void*)host_pages();
        OK(CU(cuMemHostRegister)(made, SIZE, 0));
        return Object{(Word)made, [=] { OK(CU(cuMemHostUnregister)(made)); }};
    }, {"pinned", "memory"});
    memory("pooled", OF_PROCESS, [] {
        CUdeviceptr made;
        OK(CU(cuMemAllocAsync)(&made, SIZE, nullptr));
        return Object{made, [=] {
            OK(CU(cuMemFreeAsync)(made, nullptr));
            OK(CU(cuStreamSynchronize)(nullptr));
        }};
    }, {"host", "pinned", "managed"});
    kinds["fresh"] = kinds["host"];
    for (std::string other : {"registered", "pinned", "memory", "wild"})
        kinds["fresh"].faults.emplace_back(other, [=] { return good(other); });

    object("reserved", OF_PROCESS, [] {
        CUdeviceptr made;
        OK(CU(cuMemAddressReserve)(&made, GRANULE, 0, 0, 0));
        return Object{made, [=] { OK(CU(cuMemAddressFree)(made, GRANULE)); }};
    });
    object("mapped", OF_PROCESS, [] {
        CUdeviceptr made = kinds.at("reserved").create().word;
        OK(CU(cuMemMap)(made, GRANULE, 0, kinds.at("physical").create().word, 0));
        return Object{made, [=] { OK(CU(cuMemUnmap)(made, GRANULE)); }};
    }).faults.emplace_back("memory", [] { return good("memory"); });
    kinds["reserved"].faults.emplace_back("mapped", [] { return kinds.at("mapped").create().word; });
    kinds["reserved"].faults.emplace_back("inside", [] { return good("reserved") + SIZE; });
}

// Something that `find` takes from a new `owner`, and that ends with it.
template <class T, class Owner, class Find>
void part(const std::string& name, Life life, const std::string& owner, Find find) {
    object(name, life, [=] {
        Object whole = kinds.at(owner).create();
        T found;
        OK(find(&found, (Owner)whole.word, "count"));
        return Object{(Word)found, whole.destroy};
    }).faults.emplace_back("foreign", zeros);
}

#define MAKING(function, ...) [](auto* out) { return CU(function)(out, __VA_ARGS__); }
#define ENDING(function) [](auto made) { return CU(function)(made); }

inline void define_handles() {
    // The primary context, and another one.
    auto end_context = ENDING(cuCtxDestroy);
    handle<CUcontext>("peer", OF_PROCESS, [](CUcontext* out) { return *out = new_context(), 0; }, end_context)
        .faults[1].second = [] {
        static Word destroyed = (good("peer"), stale("peer"));
        return destroyed;
    };
    kinds["context"] = kinds["peer"];
    kinds["context"].create = [] {
        CUcontext current;
        OK(CU(cuCtxGetCurrent)(&current));
        return Object{(Word)current};
    };
    kinds["peer"].faults.emplace_back("primary", [] { return good("context"); });

    handle<CUstream>("stream", OF_CONTEXT, MAKING(cuStreamCreate, 0), ENDING(cuStreamDestroy))
        .faults.emplace_back("legacy", constant((Word)CU_STREAM_LEGACY));
    handle<CUevent>("event", OF_CONTEXT, [](CUevent* out) {
        OK(CU(cuEventCreate)(out, 0));
        OK(CU(cuEventRecord)(*out, nullptr));
        return CU(cuEventSynchronize)(*out);
    }, ENDING(cuEventDestroy)).faults.emplace_back("unrecorded", [] {
        CUevent made;
        OK(CU(cuEventCreate)(&made, 0));
        return (Word)made;
    });
    handle<CUmodule>("module", OF_CONTEXT, MAKING(cuModuleLoadData, COUNT_PTX), ENDING(cuModuleUnload));
    handle<CUlibrary>("library", OF_PROCESS, MAKING(cuLibraryLoadData, COUNT_PTX, nullptr, nullptr, 0, nullptr, nullptr, 0),
                      ENDING(cuLibraryUnload));
    part<CUfunction, CUmodule>("function", OF_CONTEXT, "module", [](auto... all) { return CU(cuModuleGetFunction)(all...); });
    part<CUkernel, CUlibrary>("kernel", OF_PROCESS, "library", [](auto... all) { return CU(cuLibraryGetKernel)(all...); });
    handle<CUlinkState>("link", OF_CONTEXT, [](CUlinkState* out) { return CU(cuLinkCreate)(0, nullptr, nullptr, out); },
                        ENDING(cuLinkDestroy));
    handle<CUmemoryPool>("pool", OF_PROCESS, MAKING(cuMemPoolCreate, good_as<CUmemPoolProps*>("pooling")),
                         ENDING(cuMemPoolDestroy));
    handle<CUmemGenericAllocationHandle>("physical", OF_PROCESS,
                                         MAKING(cuMemCreate, GRANULE, good_as<CUmemAllocationProp*>("backing"), 0),
                                         ENDING(cuMemRelease));
    handle<CUarray>("array", OF_CONTEXT, MAKING(cuArrayCreate, good_as<CUDA_ARRAY_DESCRIPTOR*>("shape")),
                    ENDING(cuArrayDestroy));
    handle<CUtexObject>("texture", OF_CONTEXT,
                        MAKING(cuTexObjectCreate, good_as<CUDA_RESOURCE_DESC*>("resource"),
                               good_as<CUDA_TEXTURE_DESC*>("sampling"), nullptr),
                        ENDING(cuTexObjectDestroy));
    handle<CUgraph>("graph", OF_PROCESS, MAKING(cuGraphCreate, 0), ENDING(cuGraphDestroy));
    handle<CUgraphNode>("node", OF_PROCESS,
                        MAKING(cuGraphAddKernelNode, good_as<CUgraph>("graph"), nullptr, 0,
                               good_as<CUDA_KERNEL_NODE_PARAMS*>("launching")),
                        ENDING(cuGraphDestroyNode));
    handle<CUgraphExec>("executable", OF_PROCESS, [](CUgraphExec* out) {
        return CU(cuGraphInstantiate)(out, (CUgraph)kinds.at("graph").create().word, 0);
    }, ENDING(cuGraphExecDestroy));
}

// Fields that the descriptions of 2D and 3D copies have in common.
template <class T>
void define_copy(const std::string& name, void (*fill)(T&), std::vector<std::pair<std::string, void (*)(T&)>> faults) {
    faults.insert(faults.end(), {
        {"empty", [](T& it) { it.WidthInBytes = 0; }},
        {"wide", [](T& it) { it.WidthInBytes = 513; }},
        {"tall", [](T& it) { it.Height = 9; }},
        {"right", [](T& it) { it.dstXInBytes = 511; }},
        {"low", [](T& it) { it.dstY = 7; }},
        {"wrapping", [](T& it) { it.dstY = 1ull << 55; }},
        {"untyped", [](T& it) { it.srcMemoryType = CUmemorytype(0); }},
        {"sourceless", [](T& it) { it.srcHost = nullptr; }},
        {"freed", [](T& it) { it.dstDevice = stale("memory"); }},
        {"arrayless", [](T& it) { it.dstMemoryType = CU_MEMORYTYPE_ARRAY; }},
    });
    structure<T>(name, fill, faults);
}

template <class T>
void upload_rows(T& it) {
    it.srcMemoryType = CU_MEMORYTYPE_HOST, it.srcHost = good_as<void*>("host"), it.srcPitch = 512;
    it.dstMemoryType = CU_MEMORYTYPE_DEVICE, it.dstDevice = good("memory"), it.dstPitch = 512;
    it.WidthInBytes = PART, it.Height = 2;
}

// A structure whose `location` is the first device.
template <class T>
void define_located(const std::string& name, void (*fill)(T&)) {
    structure<T>(name, fill, {{"nowhere", [](T& it) { it.location.type = CU_MEM_LOCATION_TYPE_INVALID; }},
                              {"beyond", [](T& it) { it.location.id = 64; }},
                              {"blank", [](T& it) { it = {}; }}});
}

inline void define_structures() {
    using Pointers = std::array<void*, 2>;
    structure<Pointers>("parameters", [](Pointers& it) { it = {(void*)kept(good("memory")), (void*)kept(Word(1))}; }, {});
    structure<CUlaunchConfig>("config", [](CUlaunchConfig& it) { it = {1, 1, 1, 32, 1, 1}; },
                              {{"empty", [](auto& it) { it.gridDimY = 0; }},
                               {"over", [](auto& it) { it.blockDimZ = 65, it.blockDimX = 1; }},
                               {"unlisted", [](auto& it) { it.numAttrs = 1; }},
                               {"unknown", [](auto& it) {
                                    it.numAttrs = 1;
                                    it.attrs = (CUlaunchAttribute*)kept(CUlaunchAttribute{CUlaunchAttributeID(9999)});
                                }}});
    using Launching = CUDA_KERNEL_NODE_PARAMS;
    structure<Launching>("launching", [](Launching& it) {
        it = {good_as<CUfunction>("function"), 1, 1, 1, 32, 1, 1, 0, good_as<void**>("parameters")};
    }, {{"empty", [](auto& it) { it.gridDimX = 0; }},
        {"over", [](auto& it) { it.blockDimX = 1025; }},
        {"shared", [](auto& it) { it.sharedMemBytes = 49153; }},
        {"nameless", [](auto& it) { it.func = nullptr; }},
        {"bare", [](auto& it) { it.kernelParams = nullptr; }}});
    using Filling = CUDA_MEMSET_NODE_PARAMS;
    structure<Filling>("filling", [](Filling& it) { it = {good("memory"), 512, 7, 4, 16, 2}; },
                       {{"element", [](auto& it) { it.elementSize = 3; }},
                        {"tall", [](auto& it) { it.height = 9; }},
                        {"empty", [](auto& it) { it.width = 0; }},
                        {"freed", [](auto& it) { it.dst = stale("memory"); }}});
    define_copy<CUDA_MEMCPY2D>("plane", upload_rows, {});
    define_copy<CUDA_MEMCPY3D>("volume", [](auto& it) { upload_rows(it), it.srcHeight = it.dstHeight = 4, it.Depth = 2; },
                               {{"deep", [](auto& it) { it.Depth = 3; }}, {"level", [](auto& it) { it.dstLOD = 1; }}});

    constexpr CUmemLocationType DEVICE = CU_MEM_LOCATION_TYPE_DEVICE;
    define_located<CUmemPoolProps>("pooling", [](auto& it) { it.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, it.location.type = DEVICE; });
    define_located<CUmemAllocationProp>("backing", [](auto& it) { it.type = CU_MEM_ALLOCATION_TYPE_PINNED, it.location.type = DEVICE; });
    define_located<CUmemAccessDesc>("access", [](auto& it) { it = {{DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}; });
    number("location", DEVICE, {{"nowhere", 0}, {"beyond", 64ull << 32 | DEVICE}});

    using Shape = CUDA_ARRAY_DESCRIPTOR;
    structure<Shape>("shape", [](Shape& it) { it = {SIZE / 4, 0, CU_AD_FORMAT_FLOAT, 1}; },
                     {{"empty", [](auto& it) { it.Width = 0; }},
                      {"huge", [](auto& it) { it.Width = it.Height = 1ull << 40; }},
                      {"format", [](auto& it) { it.Format = CUarray_format(9999); }},
                      {"channels", [](auto& it) { it.NumChannels = 3; }}});
    using Resource = CUDA_RESOURCE_DESC;
    structure<Resource>("resource", [](Resource& it) {
        it.resType = CU_RESOURCE_TYPE_LINEAR;
        it.res.linear = {allocate(SIZE).word, CU_AD_FORMAT_FLOAT, 1, SIZE};
    }, {{"untyped", [](auto& it) { it.resType = CUresourcetype(9); }},
        {"odd", [](auto& it) { it.res.linear.devPtr += 4; }},
        {"arrayless", [](auto& it) { it = {CU_RESOURCE_TYPE_ARRAY}; }}});
    structure<CUDA_TEXTURE_DESC>("sampling", [](auto&) {}, {});
}

inline void define_kinds() {
    define_numbers();
    define_memory();
    define_handles();
    define_structures();
}
