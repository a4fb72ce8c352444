// Ends, forks, unloads the driver or is interrupted, with work in flight. Its argument says how.
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

#include <thread>

#include "kernels.h"

// It is split like any other, and would take years.
KERNEL grind(unsigned* data, long rounds) {
    unsigned x = data[thread_index()];
    for (long i = 0; i < rounds; i++) x = x * x + i;
    data[thread_index()] = x;
}

volatile sig_atomic_t caught;

// The library's threads and exit handler outlive the program's only handle on it.
int unload() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    void* context;
    OK(((int (*)(unsigned))dlsym(library, "cuInit"))(0));
    OK(((int (*)(void**, int))dlsym(library, "cuDevicePrimaryCtxRetain"))(&context, 0));
    OK(dlclose(library));
    usleep(100'000);
    return 0;
}

int run(const std::string& how) {
    if (how == "unload") return unload();
    auto& data = *new Buffer<>(1024);
    launch_update(data, 1);
    if (how == "fork") {
        if (fork() == 0) {
            void* memory;
            exit(cudaMalloc(&memory, 4) == cudaErrorInitializationError ? 0 : 1);
        }
        int status;
        wait(&status);
        launch_update(data, 2);
        EXPECT_MODEL(data);
        return status != 0;
    }
    if (how == "handle") {
        struct sigaction action = {};
        action.sa_handler = [](int) { caught = 1; };
        sigaction(SIGINT, &action, nullptr);
        // Without SA_RESTART, each signal breaks whatever system call it meets.
        std::atomic<bool> done{false};
        std::thread sender([&] {
            while (!done) kill(getpid(), SIGINT), usleep(200);
        });
        for (int round = 0; round < 200 || !caught; round++) {
            launch_update(data, round);
            OK(cudaDeviceSynchronize());
        }
        done = true;
        sender.join();
        EXPECT_MODEL(data);
        return 0;
    }

    grind<<<8, 128>>>(data, 1L << 60);
    OK(cudaGetLastError());
    if (how == "exit_aside") std::thread([] { usleep(100'000), exit(7); }).detach();
    if (how == "interrupt") std::thread([] { usleep(100'000), kill(getpid(), SIGINT); }).detach();
    if (how != "exit") cudaDeviceSynchronize();
    return 7;
}

int main(int, char** argv) {
    // A shell ignores it in what it starts in the background.
    signal(SIGINT, SIG_DFL);
    return run(argv[1]);
}
