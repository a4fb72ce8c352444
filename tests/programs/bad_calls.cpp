// Calls with something wrong, on the first device.
//
//     bad_calls sweep JOBS [SYMBOL | -WORD]...   what each gives, and each SYMBOL for nothing but zeros;
//                                                without the probes whose labels have a WORD
//     bad_calls random SEED STEPS FILE           good work among the refusals that FILE lists
#include "bad_calls/sequence.h"
#include "bad_calls/sweep.h"

int main(int argc, char** argv) try {
    std::string mode = argc > 2 ? argv[1] : "";
    if (mode == "random" && argc == 5) return Sequence(atoi(argv[2]), argv[4]).play(atoi(argv[3])), 0;
    if (mode != "sweep") return fputs("see the first lines of bad_calls.cpp\n", stderr), 2;
    std::vector<std::string> symbols, unwanted;
    for (int i = 3; i < argc; i++) *argv[i] == '-' ? unwanted.push_back(argv[i] + 1) : symbols.push_back(argv[i]);
    std::vector<Probe> probes = all_probes(symbols);
    for (auto& word : unwanted) {
        auto has_word = [&](Probe& it) { return it.label.find(word) != std::string::npos; };
        probes.erase(std::remove_if(probes.begin(), probes.end(), has_word), probes.end());
    }
    return sweep(probes, atoi(argv[2]));
} catch (const Failure& failure) {
    fprintf(stderr, "%s\n", failure.what.c_str());
    return 1;
}
