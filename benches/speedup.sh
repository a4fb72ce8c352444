#!/usr/bin/env bash
# Times GEMM and n-body on one device of each SPEC, and merged across all of its devices.
#
#     benches/speedup.sh [--runs N] [--only gemm|nbody] SPEC...
#
# The two kinds of run alternate, so that drift hits both. A time is the example's own: the
# wall-clock time of its launches after a warm-up. Every run checks its result; a wrong one is a
# failure, and a slow one is not. TROIKA_TEST_BIN and TROIKA_TEST_PROGRAMS name prebuilt binaries.
source "$(dirname "$0")/../scripts/lib/common.sh"
source scripts/lib/bench.sh

runs=3
examples=(gemm nbody)
while [[ ${1:-} == --* ]]; do
    case "$1=${2:-}" in
    --runs=[1-9] | --runs=[1-9][0-9]) runs=$2 ;;
    --only=gemm | --only=nbody) examples=("$2") ;;
    *) die "bad option \`$1 ${2:-}\`" ;;
    esac
    shift 2
done
(($#)) || die "usage: benches/speedup.sh [--runs N] [--only gemm|nbody] SPEC..."

need_troika
programs=${TROIKA_TEST_PROGRAMS:-$TARGET/bench}
if [[ -z ${TROIKA_TEST_PROGRAMS:-} ]]; then
    need_nvcc 13.0
    for example in "${examples[@]}"; do
        compile_example "$TROIKA_TEST_NVCC13" "$example" "$programs/$example-13"
    done
fi
[[ $* != *cpu* ]] || need_clang

# Size and launches. On an H100, a GPU size is at least two full waves of blocks on every slice, and
# tens of milliseconds a launch.
workload() {
    case $1:$2 in
    gemm:cpu*) echo 768 10 ;;
    nbody:cpu*) echo 16384 30 ;;
    gemm:*) echo 4096 8 ;;
    nbody:*) echo 524288 2 ;;
    esac
}

# measure EXAMPLE SPEC OPTION...: prints the milliseconds of one checked run.
measure() {
    local example=$1 spec=$2 output arguments
    shift 2
    read -ra arguments < <(workload "$example" "$spec")
    if output=$(timeout -k 5 120 "$troika" run --devices "$spec" "$@" -- \
        "$programs/$example-13/$example" "${arguments[@]}") && [[ $output == *"check: ok"* ]]; then
        example_time <<<"$output"
    else
        say "FAILED: $example ${arguments[*]} on $spec $*"$'\n'"$output"
        return 1
    fi
}

# Prints the median, and the range as a percentage of it.
summarise() {
    printf '%s\n' "$@" | sort -g | awk '{ t[NR] = $1 } END {
        median = (t[int((NR + 1) / 2)] + t[int(NR / 2) + 1]) / 2
        print median, 100 * (t[NR] - t[1]) / median
    }'
}

compare() {
    local example=$1 spec=$2 one=() merged=() run
    for ((run = 0; run < runs; run++)); do
        one+=("$(measure "$example" "$spec")") || return 1
        merged+=("$(measure "$example" "$spec" --merge)") || return 1
    done
    echo "$spec $example $(workload "$example" "$spec") $(summarise "${one[@]}") $(summarise "${merged[@]}")" |
        awk '{ printf "%-12s %-6s %7d %8d %10.1f %6.1f%% %10.1f %6.1f%% %7.2fx\n", $1, $2, $3, $4, $5, $6, $7, $8, $5 / $7 }'
}

export LC_ALL=C
echo "Medians of $runs runs. Spread is the range over the median."
printf '%-12s %-6s %7s %8s %10s %7s %10s %7s %8s\n' devices kernel size launches "one, ms" spread "merged, ms" spread speed-up
status=0
for spec in "$@"; do
    for example in "${examples[@]}"; do
        compare "$example" "$spec" || status=1
    done
done
exit $status
