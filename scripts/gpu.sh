#!/usr/bin/env bash
# Tests and benchmarks for a machine that has an NVIDIA GPU and no toolchain.
#
#     scripts/gpu.sh pack [bin|tests|bench]...     build target/gpu or those parts, on a machine with Rust
#     scripts/gpu.sh run [tests|bench] [FILTER]    run from it, in a copy of the repository
#     scripts/gpu.sh run tests --suites A,B [FILTER]
#     scripts/gpu.sh run bench suite|overheads [OPTION...]
#     scripts/gpu.sh run record [FAMILY...]        write tests/records anew from the GPU
#
# FILTER is part of a test's name, such as `gemm` or `on_gpu_4`; for benchmarks it is `gemm`, `nbody`
# or a device spec. `suite` and `overheads` need only the parts `bin` and `bench`, which is built for
# TROIKA_BENCH_ARCH, or sm_90.
source "$(dirname "$0")/lib/common.sh"

shopt -s extglob

BUNDLE=$PWD/target/gpu

pack_bin() {
    local new=$1
    need_rust
    mkdir "$new/bin"
    cargo build --release
    strip -o "$new/bin/troika" "$TARGET/release/troika"
    strip -o "$new/bin/libcuda.so" "$TARGET/release/libcuda.so"
    strip -o "$new/bin/libnvidia-ml.so" "$TARGET/release/libnvidia_ml.so"
    strip -o "$new/bin/libtroika_preload.so" "$TARGET/release/libtroika_preload.so"
    ln -s libcuda.so "$new/bin/libcuda.so.1"
    ln -s libnvidia-ml.so "$new/bin/libnvidia-ml.so.1"
}

pack_tests() {
    local new=$1 executable name
    need_rust
    need_nvcc 13.0
    need_nvcc 12.9
    mkdir "$new/tests"
    cargo test -p troika-tests --no-run --message-format json-render-diagnostics |
        sed -n '/"kind":\["test"\]/s/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r executable; do
            name=${executable##*/}
            strip -o "$new/tests/${name%-*}" "$executable"
        done

    say "Compiling the CUDA programs"
    cargo run --quiet -p troika-tests --bin build-programs -- "$new/programs"
    strip "$new"/programs/*/*
    strip -o "$new/programs/vectors" "$TARGET/debug/vectors"
}

pack_bench() {
    local name
    for name in suite overheads; do
        compile_benchmark $name "${TROIKA_BENCH_ARCH:-sm_90}" "$1/bench/$name-13/$name"
    done
    strip "$1"/bench/*/*
}

pack() {
    source scripts/lib/bench.sh
    local new=$BUNDLE.new part
    (($#)) || { rm -rf "$BUNDLE" && set -- bin tests bench; }
    for part; do
        [[ $part == @(bin|tests|bench) ]] || die "unknown \`$part\`. Choose bin, tests or bench."
        rm -rf "$new"
        mkdir -p "$new" "$BUNDLE"
        "pack_$part" "$new"
        # Most programs hold the same static cudart, which a large window stores once.
        (cd "$new" && tar -c -- *) | xz --lzma2=preset=1,dict=128MiB >"$BUNDLE/$part.tar.xz"
    done
    rm -rf "$new"
    say "target/gpu holds $(du -sm "$BUNDLE" | cut -f1) MiB"
}

unpack() {
    local part
    for part; do
        [[ -f $BUNDLE/$part.tar.xz ]] || die "target/gpu has no $part. Build it with: scripts/gpu.sh pack $part"
        tar -C "$BUNDLE" -xf "$BUNDLE/$part.tar.xz"
    done
}

# run_one LOGS SUITE TEST: prints a line when the test ends, and its log if it fails or skips.
run_one() {
    local log=$1/${2##*/}::$3 verdict=ok start=$SECONDS
    timeout -k 5 400 "$2" --exact "$3" >"$log" 2>&1 || verdict=FAILED
    {
        [[ $verdict == ok ]] || cat "$log"
        echo "$verdict ${log##*/} ($((SECONDS - start)) s)" | tee -a "$1/verdicts"
        grep SKIPPED "$log" | tee -a "$1/verdicts"
    } >"$log.said"
    cat "$log.said"
}
export -f run_one

# run_suites LOGS FILTER JOBS SUITE...: runs that many tests at once, of the suites that are `chosen`.
run_suites() {
    local suite
    for suite in "${@:4}"; do
        [[ -z $chosen || ,$chosen, == *,"${suite##*/}",* ]] || continue
        # Only the tests that name a GPU: the others need clang.
        "$suite" --list "$2" | sed -n "s|^\(.*on_gpu.*\): test$|$suite\n\1|p"
    done | xargs -r -d '\n' -n 2 -P "$3" bash -c 'run_one "$@"' - "$1"
}

run_tests() {
    local chosen= suite
    if [[ ${1:-} == --suites ]]; then
        chosen=${2:?--suites needs a list}
        shift 2
    fi
    for suite in ${chosen//,/ }; do
        [[ -x $BUNDLE/tests/$suite ]] || die "there is no suite \`$suite\`"
    done
    local filter=${1:-on_gpu} jobs=${TROIKA_TEST_JOBS:-$(nproc)} logs
    logs=$(mktemp -d)
    touch "$logs/verdicts"
    # Processes take turns on the GPU, so with many more at once each would seem to hang.
    run_suites "$logs" "$filter" "$jobs" "$BUNDLE"/tests/!(bad_calls|faults|instructions|ordering|pooled)
    # Each of these tests uses every core.
    run_suites "$logs" "$filter" 1 "$BUNDLE"/tests/instructions
    # A kernel's fault holds up other processes, and one case's stacks take a third of an H100's memory.
    run_suites "$logs" "$filter" 2 "$BUNDLE"/tests/faults
    # These make many contexts, and the driver makes one at a time.
    run_suites "$logs" "$filter" 4 "$BUNDLE"/tests/{bad_calls,ordering}
    # Pinning much host memory holds them up too.
    run_suites "$logs" "$filter" "$jobs" "$BUNDLE"/tests/pooled
    summary+=("$(grep -c '^ok' "$logs/verdicts" || true) tests passed")
    mapfile -t -O ${#summary[@]} summary < <(grep -v '^ok' "$logs/verdicts" | sort -u)
    [[ -s $logs/verdicts ]] || summary+=("no GPU test matches \`$filter\`")
    [[ -s $logs/verdicts ]] && ! grep -q '^FAILED' "$logs/verdicts" || failed=1
    rm -rf "$logs"
}

run_bench() {
    local arguments=(nvidia:0/2 nvidia:0/4) table
    case ${1:-} in
    "") ;;
    gemm | nbody) arguments=(--only "$1" "${arguments[@]}") ;;
    *) arguments=("$1") ;;
    esac
    if ! table=$(benches/speedup.sh "${arguments[@]}"); then
        summary+=("a benchmark FAILED")
        failed=1
    fi
    summary+=("$table")
    [[ -z ${1:-} ]] || return 0
    if ! table=$(benches/links.sh nvidia:0/2); then
        summary+=("the benchmark of links FAILED")
        failed=1
    fi
    summary+=("$table")
    if ! table=$(benches/placement.sh nvidia:0/2 nvidia:0/2@staged nvidia:0/3+1); then
        summary+=("the benchmark of placement FAILED")
        failed=1
    fi
    summary+=("$table")
    if ! table=$(benches/matmul.sh nvidia:0/2 nvidia:0/2@staged nvidia:0/4); then
        summary+=("the benchmark of PyTorch's products FAILED")
        failed=1
    fi
    summary+=("$table")
}

run() {
    export TROIKA_TEST_BIN=$BUNDLE/bin/troika TROIKA_TEST_PROGRAMS=$BUNDLE/programs TROIKA_TEST_GPU=1
    export RUST_BACKTRACE=0
    # For cuBLAS. The toolkit's stub of libcuda is in a subdirectory, so it stays out of the way.
    local toolkit=/usr/local/cuda/lib64 summary=() failed=0
    [[ ! -d $toolkit ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit

    if [[ ${1:-} == bench && ${2:-} == @(suite|overheads) ]]; then
        unpack bin bench
        TROIKA_TEST_PROGRAMS=$BUNDLE/bench exec "benches/$2.sh" "${@:3}"
    fi
    unpack bin tests
    case ${1:-} in
    tests) run_tests "${@:2}" ;;
    bench) run_bench "${2:-}" ;;
    record) "$BUNDLE/programs/vectors" record "${@:2}" || failed=1 ;;
    "")
        run_tests
        run_bench
        ;;
    *) die "unknown \`$1\`. Choose tests, bench or record." ;;
    esac
    printf '\n== Summary, after %d s\n' $SECONDS
    ! have nvidia-smi || timeout 10 nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || true
    printf '%s\n' "${summary[@]}"
    exit $failed
}

case ${1:-} in
pack) pack "${@:2}" ;;
run) run "${@:2}" ;;
*) die "usage: scripts/gpu.sh pack [PART...] | run [tests|bench] [FILTER] | run record [FAMILY...]" ;;
esac
