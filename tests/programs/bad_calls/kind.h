// A kind of argument: how to make a good one, and the ways to make a bad one.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "../driver.h"

// Every argument of the driver travels in a register of this size.
using Word = uint64_t;
using Make = std::function<Word()>;

struct Object {
    Word word;
    std::function<void()> destroy = [] {};
};

struct Kind {
    std::function<Object()> create;
    std::vector<std::pair<std::string, Make>> faults;
    // Whether calls can use the same one, instead of each making its own.
    bool is_shared = false;
    // Whether it ends with its context.
    bool has_context = false;
};

inline std::map<std::string, Kind> kinds;
inline std::map<std::string, Word> shared;

inline Word good(const std::string& name) {
    const Kind& kind = kinds.at(name);
    if (!kind.is_shared) return kind.create().word;
    if (!shared.count(name)) shared[name] = kind.create().word;
    return shared[name];
}

template <class T>
T good_as(const std::string& name) {
    return (T)good(name);
}

inline Make constant(Word word) {
    return [=] { return word; };
}

// A copy that lasts as long as the process.
template <class T>
Word kept(const T& value) {
    static std::vector<std::unique_ptr<T>>& all = *new std::vector<std::unique_ptr<T>>;
    all.push_back(std::make_unique<T>(value));
    return (Word)all.back().get();
}

// Readable memory that is no object.
inline Word zeros() {
    alignas(4096) static char bytes[1 << 16];
    return (Word)memset(bytes, 0, sizeof bytes);
}

inline Word stale(const std::string& name) {
    Object object = kinds.at(name).create();
    object.destroy();
    return object.word;
}

inline CUcontext new_context() {
    CUcontext context;
    OK(CU(cuCtxCreate)(&context, nullptr, 0, 0));
    OK(CU(cuCtxPopCurrent)(nullptr));
    return context;
}

inline Word made_in(CUcontext context, const std::string& name) {
    OK(CU(cuCtxPushCurrent)(context));
    Word word = kinds.at(name).create().word;
    OK(CU(cuCtxPopCurrent)(nullptr));
    return word;
}

inline void number(const std::string& name, Word value, const std::vector<std::pair<std::string, Word>>& faults) {
    Kind& kind = kinds[name] = {[=] { return Object{value}; }};
    for (auto& [fault, word] : faults) kind.faults.emplace_back(fault, constant(word));
}

enum Life { OF_PROCESS, OF_CONTEXT };

// An object, which can be null, destroyed, or another context's.
inline Kind& object(const std::string& name, Life life, std::function<Object()> create) {
    Kind& kind = kinds[name] = {create, {{"null", constant(0)}, {"stale", [=] { return stale(name); }}}, true};
    kind.has_context = life == OF_CONTEXT;
    if (kind.has_context) kind.faults.emplace_back("elsewhere", [=] { return made_in(good_as<CUcontext>("peer"), name); });
    return kind;
}

// The same for a handle, which `create(&handle)` makes and `destroy(handle)` ends.
template <class T, class Create, class Destroy>
Kind& handle(const std::string& name, Life life, Create create, Destroy destroy) {
    Kind& kind = object(name, life, [=] {
        T made;
        OK(create(&made));
        return Object{(Word)made, [=] { OK(destroy(made)); }};
    });
    kind.faults.emplace_back("foreign", zeros);
    return kind;
}

// A pointer to a structure, which `fill` makes good and each of `faults` then spoils.
template <class T>
void structure(const std::string& name, void (*fill)(T&), const std::vector<std::pair<std::string, void (*)(T&)>>& faults) {
    auto make = [=](void (*spoil)(T&)) {
        T value = {};
        fill(value);
        spoil(value);
        return kept(value);
    };
    Kind& kind = kinds[name] = {[=] { return Object{make([](T&) {})}; }, {{"null", constant(0)}}};
    for (auto& fault : faults) kind.faults.emplace_back(fault.first, [=] { return make(fault.second); });
}
