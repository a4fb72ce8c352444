#!/usr/bin/env bash
# Times copies between the two devices of each SPEC: on either route, as fast as they go and held to
# a stated speed.
#
#     benches/links.sh cpu/2 nvidia:0/2
#
# A wrong copy is a failure, and a slow one is not. TROIKA_TEST_BIN and TROIKA_TEST_PROGRAMS name
# prebuilt binaries.
source "$(dirname "$0")/../scripts/lib/common.sh"
source scripts/lib/bench.sh

(($#)) || die "usage: benches/links.sh SPEC..."
need_troika
need_program links benches/links.cu
topology=$(mktemp --suffix=.toml)
trap 'rm -f "$topology"' EXIT

# measure SPEC MEBIBYTES ROUTE [GB/S MICROSECONDS]: prints a row.
measure() {
    local options=(--devices "$1" --link "$3") figures
    if (($# > 3)); then
        printf 'version = 1\n[[device]]\ncount = 2\n[[link]]\nbandwidth = "%s GB/s"\nlatency = "%s us"\n' \
            "$4" "$5" >"$topology"
        options+=(--topology "$topology")
    fi
    figures=$(timeout -k 5 60 "$troika" run "${options[@]}" -- "$program" "$2") || return 1
    echo "$1 $3 ${4:--} ${5:--} $figures" | awk '{
        aim = $3 != "-" ? $3 : $5 < $6 ? $5 : $6
        printf "%-11s %-7s %7s %8.2f %9.2f %8.2f %5.0f%% %9.2f %9s %9.1f\n",
            $1, $2, $3, $5, $6, $7, 100 * $7 / aim, $8, $4, $9
    }'
}

export LC_ALL=C
echo "GB/s, medians of 5. The percentage is of the stated speed, or else of the slower host direction."
printf '%-11s %-7s %7s %8s %9s %8s %6s %9s %9s %9s\n' \
    devices route stated "to host" "from host" peer "" "4 streams" "stated us" "4 B, us"
status=0
for spec in "$@"; do
    case $spec in
    cpu*) mebibytes=64 limits=("0.5 500") ;;
    *) mebibytes=256 limits=("22 12" "5 200") ;;
    esac
    for route in staged direct; do
        for limit in "" "${limits[@]}"; do
            read -ra stated <<<"$limit"
            measure "$spec" $mebibytes $route "${stated[@]}" || status=1
        done
    done
done
exit $status
