# Installs conda-forge packages into the user's cache, without root.

TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/troika/tools

apt_install() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    say "Installing $* with apt"
    { "${sudo[@]}" apt-get update && "${sudo[@]}" apt-get install -y "$@"; } >&2 ||
        die "could not install $*. Install them and run this again."
}

# apt_unpack DIR PACKAGE...: unpacks packages, and those that they lack, without root.
apt_unpack() (
    cd "$1" && shift &&
        apt-get install --simulate --reinstall --no-install-recommends "$@" |
        awk '$1 == "Inst" { print $2 }' | xargs apt-get download &&
        printf '%s\n' ./*.deb | xargs -I DEB dpkg -x DEB .
)

need_rust() {
    have cargo || die "cargo is not on PATH. Install Rust, or run: . ~/.cargo/env"
    have cc || apt_install gcc libc6-dev ca-certificates # Rust links with cc
}

# conda_create PREFIX PACKAGE...
conda_create() {
    local prefix=$1 client
    shift
    for client in micromamba mamba conda; do
        if have $client; then
            $client create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
            return
        fi
    done
    # With few cores, rattler's parallel downloads stall each other until they time out.
    printf '[concurrency]\ndownloads = 1\n' >"$TOOLS/rattler/config.toml"
    RATTLER_HOME=$TOOLS/rattler "$TOOLS/rattler/bin/rattler" create --prefix "$prefix" --channel conda-forge "$@"
}

# With no conda client on the machine, cargo builds the conda project's own.
need_conda_client() {
    have micromamba || have mamba || have conda || [[ -x $TOOLS/rattler/bin/rattler ]] && return
    need_rust
    say "Building rattler, a conda client. This takes a few minutes, once; having micromamba avoids it."
    (
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        if ! have cmake || ! have make; then # for its solver
            apt_unpack "$scratch" cmake make || apt_install cmake make
            export PATH=$scratch/usr/bin:$PATH
            export LD_LIBRARY_PATH=$scratch/usr/lib/$(cc -print-multiarch)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        fi
        cargo install rattler-bin --version 0.5.14 --locked --debug --root "$TOOLS/rattler" \
            --no-default-features --features rustls --config profile.dev.debug=false --target-dir "$scratch/target"
    ) >&2 || die "could not build rattler. Install micromamba and run this again."
}

# install_tool NAME PROBE PACKAGE...
# Makes $TOOLS/NAME a link to a new environment, once `PROBE PREFIX` has accepted that. An
# interrupted install leaves no link, so nothing takes it for a tool. Returns 1 if the probe fails.
install_tool() {
    local name=$1 probe=$2 prefix=$TOOLS/envs/$1 status=0
    shift 2
    need_conda_client
    mkdir -p "$TOOLS/envs"
    {
        flock 9
        if ! "$probe" "$TOOLS/$name"; then # another run may have installed it while we waited
            say "Installing $name into $TOOLS"
            rm -rf "${TOOLS:?}/$name" "$prefix"
            conda_create "$prefix" "$@" >&2 || die "could not install $* from conda-forge"
            "$probe" "$prefix" && ln -s "envs/$name" "$TOOLS/$name" || status=1
        fi
    } 9>"$TOOLS/envs/$name.lock"
    return $status
}
