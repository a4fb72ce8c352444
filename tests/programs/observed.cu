// A short merged job to be watched, which then ends in the way that its argument names.
//
//     observed [STEPS] [ENDING]
#include <fenv.h>
#include <signal.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "resources.h"

constexpr int WORDS = 12 * 1024;

template <class T>
__global__ void blend(const T* in, T* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) out[i] = in[i - 1] + 3 * in[i + 1];
}

__global__ void stamp(unsigned* data) { data[threadIdx.x] = 0; }

struct sigaction replaced;

void pass_on(int signal, siginfo_t* information, void* context) {
    if (replaced.sa_flags & SA_SIGINFO) replaced.sa_sigaction(signal, information, context);
}

// Whether a thread sleeps with the signal blocked, as it does in that signal's handler.
bool has_blocked(long thread, int signal) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    std::string word, state, mask = "0";
    while (status >> word)
        if (word == "State:" || word == "SigBlk:") status >> (word == "State:" ? state : mask);
    return state == "S" && std::stoull(mask, nullptr, 16) >> (signal - 1) & 1;
}

constexpr int TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

// Whether sums round upwards, and no exception that would trap has been recorded.
bool is_strict() {
    volatile float tiny = 0x1p-30f;
    return 1 + tiny > 1 && !fetestexcept(TRAPS);
}

int end(const std::string& how, const char* self) {
    if (how == "fail") return 3;
    if (how == "abort") abort();
    if (how == "segv") *(volatile int*)8 = 1;
    if (how == "term") kill(getpid(), SIGTERM);
    if (how == "crash_aside") {
        // The main thread returns while the other is in the signal's handler.
        static std::atomic<long> crashing;
        std::thread([] { crashing = gettid(), abort(); }).detach();
        while (!crashing || !has_blocked(crashing, SIGABRT)) {}
    }
    if (how == "strict") return !is_strict();
    if (how == "wait") pause();
    if (how == "spawn") return system((std::string("exec ") + self + " 3").c_str());
    if (how == "fork" && fork() == 0) exit(0);
    if (how == "fork") wait(nullptr);
    if (how == "handle") {
        struct sigaction own = {};
        own.sa_sigaction = pass_on, own.sa_flags = SA_SIGINFO;
        sigaction(SIGTERM, &own, &replaced);
        raise(SIGTERM);
    }
    return 0;
}

int main(int argc, char** argv) {
    if (argc > 2 && argv[2] == std::string("strict")) feenableexcept(TRAPS), fesetround(FE_UPWARD);
    Buffer<> small(32), a(WORDS), b(WORDS);
    unsigned *in = a, *out = b;
    stamp<<<1, 32>>>(small);
    for (int step = 0; step < (argc > 1 ? atoi(argv[1]) : 20); step++, std::swap(in, out))
        blend<<<blocks(WORDS), 128>>>(in, out, WORDS);
    OK(cudaDeviceSynchronize());
    a.download();
    puts("done");
    fflush(stdout);
    return argc > 2 ? end(argv[2], argv[0]) : 0;
}
