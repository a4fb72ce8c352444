#!/usr/bin/env bash
# Builds a tarball that works wherever it is unpacked, and prints its path.
#
#     scripts/tarball.sh [FOLDER]    default: target/dist
folder=${1:+$(realpath -m -- "$1")}
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/package.sh

[[ $# -le 1 && ${1:-} != -* ]] || die "usage: scripts/tarball.sh [FOLDER]"
folder=${folder:-$TARGET/dist}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build_with_licenses "$scratch/licenses"
built=$TARGET/release
name=$("$built/troika" --version | tr ' ' -)-$(uname -m)-linux
root=$scratch/$name

# Not in lib itself: unpacked into /usr/local, they would replace NVIDIA's for every program.
install -D -t "$root/lib/troika" "$built"/{troika,libcuda.so,libtroika_preload.so}
install "$built/libnvidia_ml.so" "$root/lib/troika/libnvidia-ml.so"
ln -s libcuda.so "$root/lib/troika/libcuda.so.1"
ln -s libnvidia-ml.so "$root/lib/troika/libnvidia-ml.so.1"
mkdir "$root/bin"
ln -s ../lib/troika/troika "$root/bin/troika"

# generate FILE ARGUMENT...
generate() { "$built/troika" "${@:2}" | install -D -m 644 /dev/stdin "$root/share/$1"; }
generate man/man1/troika.1 man
generate bash-completion/completions/troika completions bash
generate zsh/site-functions/_troika completions zsh
generate fish/vendor_completions.d/troika.fish completions fish

install -D -m 644 -t "$root/share/doc/troika" README.md LICENSE-*
cp -r docs "$scratch/licenses" "$root/share/doc/troika"

mkdir -p "$folder"
tar -C "$scratch" --owner 0 --group 0 --mode go=rX --sort name -czf "$folder/$name.tar.gz" "$name"
echo "$folder/$name.tar.gz"
