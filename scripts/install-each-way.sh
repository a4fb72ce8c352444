#!/usr/bin/env bash
# Installs the working tree in each of the three ways, for the suite `install` to test:
#
#     scripts/install-each-way.sh /tmp/installs
#     TROIKA_TEST_INSTALLS=/tmp/installs scripts/test.sh --test install
#
# All three, and the tests, share one release build. With none yet, `cargo install --git` makes it.
folder=$(realpath -m -- "${1:?name a new or empty folder, outside the checkout}")
source "$(dirname "$0")/lib/common.sh"
source scripts/lib/tools.sh

mkdir -p "$folder"
[[ -z $(ls -A "$folder") ]] || die "$folder is not empty"
scratch=$(mktemp -d)
snapshot=troika-snapshot-$$
touch "$scratch/start"

sources() { git ls-files -z --cached --others --exclude-standard; }

clean_up() {
    # Cargo must not take the snapshot's build for that of a file edited meanwhile.
    sources | while read -r -d '' file; do
        [[ ! $file -nt $scratch/start ]] || touch "$file"
    done
    rm -rf "$scratch" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$snapshot"-*
}
trap clean_up EXIT

need_rust
# Cargo takes a git source never to change, and would install an earlier build as it is.
[[ ! -d $TARGET/release ]] || cargo build --release --locked -p troika
mkdir "$scratch/$snapshot"
sources | tar --null --files-from - --ignore-failed-read -c | tar -x -C "$scratch/$snapshot"
git -C "$scratch/$snapshot" init --quiet
git -C "$scratch/$snapshot" add --all
git -C "$scratch/$snapshot" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false \
    commit --quiet --no-verify --message Snapshot
cargo install --locked --git "file://$scratch/$snapshot" troika --root "$folder/cargo" --target-dir "$TARGET"

tarball=$(scripts/tarball.sh "$scratch")
mkdir "$folder/tarball"
tar -xf "$tarball" -C "$folder/tarball" --strip-components 1

need_python_compilers
MATURIN=${TROIKA_TEST_PYTHON%/*}/maturin scripts/wheel.sh "$scratch"
"$TROIKA_TEST_PYTHON" -m venv --without-pip "$folder/wheel"
"$TROIKA_TEST_PYTHON" -m pip --python "$folder/wheel" install --quiet --root-user-action ignore --no-index "$scratch"/*.whl
