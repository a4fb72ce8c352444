#!/usr/bin/env bash
# Compiles an example with stock nvcc, and runs it on one device and then merged across all of them.
#
#     scripts/demo.sh [--devices SPEC] [nbody|gemm|stencil [ARGUMENTS...]]
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/tools.sh

devices=cpu/2
if [[ ${1:-} == --devices ]]; then
    devices=${2:?--devices needs a value, such as cpu/2}
    shift 2
fi
(($#)) || set -- nbody 16384 30
example=$1
shift
[[ $example =~ ^(nbody|gemm|stencil)$ ]] || die "unknown example \`$example\`. Choose nbody, gemm or stencil."

need_rust
need_nvcc 13.0
[[ $devices != *cpu* ]] || need_clang
cargo build --release
compile_example "$TROIKA_TEST_NVCC13" "$example" "$TARGET/demo"

output=$(mktemp)
trap 'rm -f "$output"' EXIT
arguments=("$@")
run() {
    printf '\n$ troika run %s -- %s %s\n' "$*" "$example" "${arguments[*]}"
    "$TARGET/release/troika" run "$@" -- "$TARGET/demo/$example" "${arguments[@]}" | tee "$output"
}

run --devices "$devices"
one=$(example_time <"$output")
run --devices "$devices" --merge
merged=$(example_time <"$output")
awk -v one="$one" -v merged="$merged" -v devices="$devices" \
    'BEGIN { printf "\nspeed-up: %.2fx merged, against one device of %s\n", one / merged, devices }'
