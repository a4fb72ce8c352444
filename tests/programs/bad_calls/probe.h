// A call with one thing wrong: an argument, or the moment.
#pragma once

#include <sstream>

#include "arguments.h"
#include "calls.h"

enum Moment {
    USUAL,
    // Before `cuInit`.
    EARLY,
    // With no current context, or a destroyed one.
    UNBOUND,
    DESTROYED,
    // After the context of one argument has been destroyed.
    ORPHANED,
    // In an exit handler that was registered before `cuInit`.
    LATE,
};

using Arguments = std::array<Word, 12>;

struct Probe {
    std::string symbol, label;
    std::vector<std::string> arguments;
    Moment moment = USUAL;
    int position = -1;
    Make fault;

    std::string kind(int index) const { return arguments[index].substr(arguments[index][0] == '!'); }

    // All but the bad one, which comes last so that nothing new takes the place of a stale object.
    Arguments good_arguments() const {
        Arguments words = {};
        for (int i = 0; i < (int)arguments.size(); i++) {
            if (isdigit(arguments[i][0]))
                words[i] = std::stoull(arguments[i]);
            else if (moment == EARLY)
                words[i] = made_up(kind(i));
            else if (i != position)
                words[i] = arguments[i][0] == '!' ? kinds.at(kind(i)).create().word : good(kind(i));
        }
        return words;
    }

    int call(const Arguments& w) const {
        using W = Word;
        auto entry = (int (*)(W, W, W, W, W, W, W, W, W, W, W, W))library_symbol("libcuda.so.1", symbol.c_str());
        return entry(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
    }

private:
    static Word made_up(const std::string& kind) {
        try {
            if (!kinds.at(kind).is_shared) return good(kind);
        } catch (const Failure&) {
        }
        return zeros();
    }
};

inline void add_probes(std::vector<Probe>& probes, const std::string& symbol, const std::vector<std::string>& arguments) {
    const std::pair<const char*, Moment> moments[] = {
        {"good", USUAL}, {"early", EARLY}, {"unbound", UNBOUND}, {"destroyed", DESTROYED}, {"late", LATE}};
    for (auto [label, moment] : moments) probes.push_back({symbol, label, arguments, moment});
    const Probe usual = {symbol, "", arguments};
    for (int i = 0; i < (int)arguments.size(); i++) {
        if (isdigit(arguments[i][0])) continue;
        const Kind& kind = kinds.at(usual.kind(i));
        std::string prefix = std::to_string(i) + "." + usual.kind(i) + ".";
        for (auto& [name, make] : kind.faults) probes.push_back({symbol, prefix + name, arguments, USUAL, i, make});
        if (kind.has_context) probes.push_back({symbol, prefix + "orphan", arguments, ORPHANED, i});
    }
}

// Those of each call in the table, and of each of `symbols` with nothing but zeros.
inline std::vector<Probe> all_probes(const std::vector<std::string>& symbols) {
    define_kinds();
    std::vector<Probe> probes;
    std::istringstream lines(CALLS);
    for (std::string line, symbol; getline(lines, line);) {
        std::istringstream words(line);
        std::vector<std::string> arguments;
        if (!(words >> symbol)) continue;
        for (std::string word; words >> word;) arguments.push_back(word);
        add_probes(probes, symbol, arguments);
    }
    for (auto& symbol : symbols) {
        probes.push_back({symbol, "zeros"});
        probes.push_back({symbol, "zeros.early", {}, EARLY});
        probes.push_back({symbol, "zeros.late", {}, LATE});
    }
    return probes;
}

inline void start_driver() {
    CUcontext context;
    OK(CU(cuInit)(0));
    OK(CU(cuDevicePrimaryCtxRetain)(&context, 0));
    OK(CU(cuCtxSetCurrent)(context));
    good("context"), good("memory");
}
