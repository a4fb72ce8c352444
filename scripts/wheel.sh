#!/usr/bin/env bash
# Builds a wheel that has the licences of the crates in it. It needs maturin, on PATH or in MATURIN.
#
#     scripts/wheel.sh [FOLDER]    default: target/dist
folder=${1:+$(realpath -m -- "$1")}
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/package.sh

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: scripts/wheel.sh [FOLDER]"
maturin=${MATURIN:-maturin}
have "$maturin" || die "$maturin was not found. Install it with: pip install maturin"

# maturin packs what lies in the Python package.
licenses=$PWD/cli/wheel/troika/licenses
rm -rf "$licenses"
trap 'rm -rf "$licenses"' EXIT
build_with_licenses "$licenses"
"$maturin" build --release --out "${folder:-$TARGET/dist}"
