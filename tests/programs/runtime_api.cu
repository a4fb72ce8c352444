// The runtime API on one device. Every case also holds on NVIDIA's driver.
#include "runtime_api/errors.h"
#include "runtime_api/launches.h"
#include "runtime_api/memory.h"
#include "runtime_api/streams.h"

int main(int argc, char** argv) { return run_cases(argc, argv, use_last_device); }
