#!/usr/bin/env bash
# Builds the driver with ThreadSanitizer, and runs the sixteen threads of tests/programs/ordering.cu
# on it: explicit and merged, direct and staged, on the CPU. It needs nightly Rust:
#
#     rustup toolchain install nightly --component rust-src
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/tools.sh

need_nvcc 13.0
need_clang

host=$(rustc +nightly --print host-tuple)
out=$TARGET/thread-sanitizer
# The standard library is built too, or its locks would be invisible.
RUSTFLAGS=-Zsanitizer=thread cargo +nightly build -Zbuild-std --target "$host" --target-dir "$out" -p troika-driver

# The sanitizer's runtime has to be in the program, and to match the compiler that made the library.
runtime=$(echo "$(rustc +nightly --print target-libdir)"/librustc-*_rt.tsan.a)
"$TROIKA_TEST_NVCC13" tests/programs/ordering.cu -o "$out/ordering" \
    -Xlinker "--export-dynamic,--whole-archive,$runtime,--no-whole-archive"

export LD_LIBRARY_PATH=$out/$host/debug TROIKA_DEVICES=cpu/2
# It gives each case ten times as long.
export TROIKA_TEST_EMULATED=1

# Kernels are not instrumented, so the order that a polling one makes would look like a race.
read -ra cases <<<"$("$out/ordering" --list | grep ^sixteen_threads | xargs)"

for merge in off always; do
    for link in direct staged; do
        say "TROIKA_MERGE=$merge TROIKA_LINK=$link"
        # A report brings the journal in. Its locks could hide a race, so half of the runs have none.
        report=
        [[ $link == staged ]] || report=$out/report.json
        TROIKA_MERGE=$merge TROIKA_LINK=$link TROIKA_REPORT=$report TROIKA_QUIET=1 "$out/ordering" "${cases[@]}"
    done
done
say "No race was reported."
