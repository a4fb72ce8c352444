// Makes each probe once. They run in child processes, since some crash NVIDIA's driver or spoil their context.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>

#include "probe.h"

// What a probe gave, in memory that the processes share: a code, `crash` or `hang`, or `unmade` if its
// arguments could not be made. A second code, after a slash, is that of the work which it started.
struct Outcome {
    char text[24];
};

struct Trial {
    const Probe* probe;
    Outcome* outcome;
    Arguments words;
};

// Makes probes of one moment, until one of them changes the state that the others need.
class Worker {
public:
    [[noreturn]] static void run(std::vector<Trial> trials) {
        static Worker* self = new Worker{std::move(trials)};
        if (self->moment == LATE) atexit([] { self->make_calls(); });
        alarm(scaled(60, 600));
        self->prepare();
        if (self->moment == LATE) exit(0);
        self->make_calls();
    }

private:
    std::vector<Trial> trials;
    Moment moment;
    CUcontext current = nullptr;

    explicit Worker(std::vector<Trial> trials) : trials(std::move(trials)), moment(this->trials[0].probe->moment) {}

    static bool make_arguments(Trial& trial) try {
        trial.words = trial.probe->good_arguments();
        if (trial.probe->fault) trial.words[trial.probe->position] = trial.probe->fault();
        return true;
    } catch (const Failure& failure) {
        fprintf(stderr, "%s %s: %s\n", trial.probe->symbol.c_str(), trial.probe->label.c_str(), failure.what.c_str());
        strcpy(trial.outcome->text, "unmade");
        return false;
    }

    void prepare() {
        if (moment != EARLY) start_driver();
        if (moment != USUAL)
            for (Trial& trial : trials) make_arguments(trial);
        if (moment == UNBOUND) OK(CU(cuCtxSetCurrent)(nullptr));
        if (moment == DESTROYED || moment == ORPHANED) destroy_a_context();
        if (moment != EARLY) OK(CU(cuCtxGetCurrent)(&current));
    }

    void destroy_a_context() {
        CUcontext doomed = new_context();
        std::map<std::string, Word> orphans;
        for (Trial& trial : trials) {
            if (moment != ORPHANED || *trial.outcome->text) continue;
            std::string kind = trial.probe->kind(trial.probe->position);
            if (!orphans.count(kind)) orphans[kind] = made_in(doomed, kind);
            trial.words[trial.probe->position] = orphans[kind];
        }
        if (moment == DESTROYED) OK(CU(cuCtxSetCurrent)(doomed));
        on_threads(1, [&](int) { OK(CU(cuCtxDestroy)(doomed)); });
    }

    [[noreturn]] void make_calls() {
        for (Trial& trial : trials) {
            alarm(scaled(20, 400));
            if (*trial.outcome->text || (moment == USUAL && !make_arguments(trial))) continue;
            strcpy(trial.outcome->text, "crash");
            int code = trial.probe->call(trial.words), later = 0;
            CUcontext now = nullptr;
            int status = CU(cuCtxGetCurrent)(&now);
            bool is_unchanged = moment == EARLY || moment == LATE ? status != 0 || now == current : now == current;
            if (is_unchanged && (moment == USUAL || moment == ORPHANED)) {
                size_t size;
                later = CU(cuCtxSynchronize)();
                is_unchanged = !later && !CU(cuMemGetAddressRange)(nullptr, &size, good("memory"));
            }
            snprintf(trial.outcome->text, sizeof trial.outcome->text, later ? "%d/%d" : "%d", code, later);
            if (!is_unchanged || (moment == EARLY && status != CUDA_ERROR_NOT_INITIALIZED)) break;
        }
        _exit(0);
    }
};

// Starts workers until each trial has an outcome.
inline bool finish(std::vector<Trial> trials) {
    while (!trials.empty()) {
        pid_t child = fork();
        if (child == 0) Worker::run(trials);
        int status;
        waitpid(child, &status, 0);
        size_t before = trials.size();
        auto done = std::stable_partition(trials.begin(), trials.end(), [](Trial& it) { return !*it.outcome->text; });
        for (auto it = done; it != trials.end(); it++)
            if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM && !strcmp(it->outcome->text, "crash"))
                strcpy(it->outcome->text, "hang");
        trials.erase(done, trials.end());
        if (trials.size() == before) {
            // Preparing it killed the worker.
            if (trials[0].probe->moment != USUAL) return false;
            strcpy(trials[0].outcome->text, "unmade");
            trials.erase(trials.begin());
        }
    }
    return true;
}

// Prints `SYMBOL LABEL=OUTCOME...` for each call. The usual moment's probes are shared among `jobs` processes.
inline int sweep(const std::vector<Probe>& probes, int jobs) {
    auto* outcomes = (Outcome*)mmap(nullptr, probes.size() * sizeof(Outcome), PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const rlimit none = {};
    setrlimit(RLIMIT_CORE, &none);
    std::map<size_t, std::vector<Trial>> batches;
    for (size_t i = 0; i < probes.size(); i++)
        batches[probes[i].moment == USUAL ? LATE + 1 + i * jobs / probes.size() : size_t(probes[i].moment)].push_back(
            {&probes[i], &outcomes[i]});
    for (auto& batch : batches)
        if (fork() == 0) _exit(!finish(batch.second));
    int failures = 0;
    for (int status; wait(&status) > 0;) failures += status != 0;
    for (size_t i = 0; i < probes.size(); i++) {
        if (i == 0 || probes[i].symbol != probes[i - 1].symbol) printf("%s", probes[i].symbol.c_str());
        bool is_last = i + 1 == probes.size() || probes[i + 1].symbol != probes[i].symbol;
        printf(" %s=%s%s", probes[i].label.c_str(), outcomes[i].text, is_last ? "\n" : "");
    }
    return failures;
}
