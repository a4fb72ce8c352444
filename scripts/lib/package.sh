# What the tarball and the wheel share.

source scripts/lib/install.sh

# build_with_licenses FOLDER: makes the release build, and copies to FOLDER the licences of the crates
# that went into it, and of the C code that they carry.
build_with_licenses() {
    local manifests manifest crate
    need_rust
    manifests=$(cargo build --release --locked --workspace --exclude troika-tests --exclude troika-benches \
        --message-format json-render-diagnostics | grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4 | sort -u) ||
        die "the release build failed"
    while read -r manifest; do
        crate=${manifest%/*}
        [[ $crate != "$(pwd -P)"/* || $crate == */registry/* ]] || continue
        (cd "$crate" && find . -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
            -exec install -D -m 644 {} "$1/${crate##*/}/{}" \;)
        # A crate that ships no text still names its licence and its authors.
        [[ -d $1/${crate##*/} ]] || install -D -m 644 -t "$1/${crate##*/}" "$manifest"
    done <<<"$manifests"
}
