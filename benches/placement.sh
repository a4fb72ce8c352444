#!/usr/bin/env bash
# Times the workloads of placement.cu on the first device of each SPEC, and merged in both ways.
#
#     benches/placement.sh SPEC[@LINK]...
#
# A figure is the median of three runs, which alternate. Every run's results must be the same.
# TROIKA_TEST_BIN and TROIKA_TEST_PROGRAMS name prebuilt binaries.
source "$(dirname "$0")/../scripts/lib/common.sh"
source scripts/lib/bench.sh

(($#)) || die "usage: benches/placement.sh SPEC[@LINK]..."
need_troika
need_program placement_bench benches/placement.cu
[[ $* != *cpu* ]] || need_clang

echo "| Devices | Workload | One, ms | \`--merge=always\` | \`--merge\` |"
echo "|---|---|---|---|---|"
for spec; do
    link=auto side=8192
    [[ $spec != *@* ]] || link=${spec#*@}
    [[ $spec != cpu* ]] || side=1024
    for _ in 1 2 3; do
        for mode in one always auto; do
            merge=("--merge=$mode")
            [[ $mode != one ]] || merge=()
            timeout 120 "$troika" run --devices "${spec%@*}" --link "$link" "${merge[@]}" -- "$program" $side |
                sed "s/^/$mode /" || exit 1
        done
    done | awk -v spec="$spec" '
        function median(key, a, b, c) {
            a = time[key, 1]; b = time[key, 2]; c = time[key, 3]
            return a > b ? (b > c ? b : a > c ? c : a) : (a > c ? a : b > c ? c : b)
        }
        !($2 in digest) { digest[$2] = $4; names[++count] = $2 }
        digest[$2] "" != $4 "" { print "error: " $2 " is wrong in mode " $1 > "/dev/stderr"; failed = 1 }
        { time[$1 $2, ++runs[$1 $2]] = $3 + 0 }
        END {
            for (i = 1; i <= count; i++) {
                one = median("one" names[i])
                printf "| `%s` | %s | %.1f | %.2fx | %.2fx |\n", spec, names[i], one,
                    one / median("always" names[i]), one / median("auto" names[i])
            }
            exit failed
        }'
done
