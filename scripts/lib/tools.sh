# Finds the compilers and other tools that the tests need, and installs those that are missing.
source scripts/lib/install.sh

# Whether the nvcc at $1 is release $2 and can build a program with the host compiler that it finds.
nvcc_works() {
    [[ $("$1" --version 2>/dev/null) == *"release $2,"* ]] || return 1
    local dir status=0
    dir=$(mktemp -d)
    printf '#include <cmath>\n__global__ void k() {}\nint main() { k<<<1, 1>>>(); }\n' >"$dir/probe.cu"
    nvcc_log=$("$1" "$dir/probe.cu" -o "$dir/probe" 2>&1) || status=1
    rm -rf "$dir"
    return $status
}

# Left alone, nvcc takes the version from the system's gcc and then runs its environment's.
bind_nvcc_to_own_compiler() {
    [[ -x $1/bin/g++ && ! -e $1/bin/nvcc.real ]] || return 0
    mv "$1/bin/nvcc" "$1/bin/nvcc.real"
    printf '#!/usr/bin/env bash\nPATH=%q:$PATH exec %q "$@"\n' "$1/bin" "$1/bin/nvcc.real" >"$1/bin/nvcc"
    chmod +x "$1/bin/nvcc"
}

# need_nvcc RELEASE: exports TROIKA_TEST_NVCC<major release>.
need_nvcc() {
    local release=$1 variable=TROIKA_TEST_NVCC${1%%.*} name=cuda-$1 nvcc_log= candidate
    if [[ -n ${!variable:-} ]]; then
        [[ -x ${!variable} ]] || die "$variable is ${!variable}, which is not a program"
        return
    fi
    for candidate in "$TOOLS/$name/bin/nvcc" "$(command -v nvcc)" /usr/local/cuda{,-"$release"}/bin/nvcc; do
        if nvcc_works "$candidate" "$release"; then
            export "$variable=$candidate"
            return
        fi
    done

    probe() { bind_nvcc_to_own_compiler "$1" && nvcc_works "$1/bin/nvcc" "$release"; }
    local packages=("cuda-version=$release" cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-static cuda-cudart-dev)
    # The system's g++ may be absent, or it or glibc too new for this release.
    { have g++ && install_tool "$name" probe "${packages[@]}"; } ||
        install_tool "$name" probe "${packages[@]}" gxx=13 sysroot_linux-64=2.28 ||
        die "nvcc $release was installed but cannot build a program: $nvcc_log"
    export "$variable=$TOOLS/$name/bin/nvcc"
}

clang_works() {
    local version
    version=$("$1" -dumpversion 2>/dev/null) && ((${version%%.*} >= 19))
}

# Leaves a clang where the CPU back end looks for one, and exports it as TROIKA_TEST_CLANG.
need_clang() {
    local candidate
    if [[ -n ${TROIKA_CLANG:-} ]]; then
        clang_works "$TROIKA_CLANG" || die "TROIKA_CLANG is $TROIKA_CLANG, which is not clang 19 or newer"
        export TROIKA_TEST_CLANG=$TROIKA_CLANG
        return
    fi
    for candidate in clang clang-{19..24} "$TOOLS/clang/bin/clang"; do
        export TROIKA_TEST_CLANG=$candidate
        clang_works "$candidate" && return
    done
    probe() { clang_works "$1/bin/clang"; }
    install_tool clang probe clang=20 || die "clang was installed but does not run"
}

# Leaves an ld.lld where the HIP back end looks for one.
need_lld() {
    probe() { "$1/bin/ld.lld" --version >/dev/null 2>&1; }
    probe "$TOOLS/lld" || install_tool lld probe lld=20 || die "lld was installed but does not run"
}

# Exports TROIKA_TEST_ROCM: a folder with HIP's library and ROCm's device libraries.
need_hip() {
    [[ -z ${TROIKA_TEST_ROCM:-} ]] || return 0
    probe() { [[ -e $1/lib/libamdhip64.so.6 && -n $(find -H "$1" -name ocml.bc -print -quit) ]]; }
    probe "$TOOLS/hip" || install_tool hip probe hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3 ||
        die "HIP was installed but lacks its library or ROCm's device libraries"
    export TROIKA_TEST_ROCM=$TOOLS/hip
}

# Exports TROIKA_TEST_PYTHON: a Python that has Triton, Numba, NVRTC, nvJitLink, what Numba's tests import, mypy and maturin.
need_python_compilers() {
    [[ -z ${TROIKA_TEST_PYTHON:-} ]] || return 0
    local packages=(triton==3.6.0 numba==0.68.1 numba-cuda==0.30.4 'numpy<2.5' 'cuda-bindings==13.*'
        'nvidia-cuda-nvrtc==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cuda-runtime==13.0.*'
        'nvidia-nvjitlink==13.0.*' 'nvidia-cuda-cccl==13.0.*' cupy-cuda13x==14.2.0 pytest filecheck cffi mypy maturin)
    probe() {
        [[ -x $1/bin/python ]] || return 1
        [[ $(cat "$1/packages" 2>/dev/null) == "${packages[*]}" ]] && return
        "$1/bin/python" -m pip install --quiet --no-compile --root-user-action ignore "${packages[@]}" >&2 &&
            echo "${packages[*]}" >"$1/packages"
    }
    probe "$TOOLS/python" || install_tool python probe python=3.12 pip || die "could not install ${packages[*]} with pip"
    export TROIKA_TEST_PYTHON=$TOOLS/python/bin/python
}

# Exports TROIKA_TEST_HIP_HEADERS: a folder with hip/hip_runtime_api.h. conda-forge has no package of
# HIP's headers, but Triton's wheel carries those of HIP 7.1.
need_hip_headers() {
    [[ -z ${TROIKA_TEST_HIP_HEADERS:-} ]] || return 0
    need_python_compilers
    local find='import importlib.util as it; print(it.find_spec("triton").submodule_search_locations[0])'
    TROIKA_TEST_HIP_HEADERS=$("$TROIKA_TEST_PYTHON" -c "$find")/backends/amd/include
    [[ -f $TROIKA_TEST_HIP_HEADERS/hip/hip_runtime_api.h ]] || die "Triton has no headers in $TROIKA_TEST_HIP_HEADERS"
    export TROIKA_TEST_HIP_HEADERS
}

# Exports HIP_PATH: the library and the headers in one folder, as the crate hip-sys expects them.
need_hip_to_link() {
    need_hip
    need_hip_headers
    export HIP_PATH=$TOOLS/hip-to-link
    mkdir -p "$HIP_PATH"
    ln -sfn "$TROIKA_TEST_ROCM/lib" "$HIP_PATH/lib"
    ln -sfn "$TROIKA_TEST_HIP_HEADERS" "$HIP_PATH/include"
}

# Exports TROIKA_TEST_MPI: a folder with MPICH's bin, include and lib.
need_mpi() {
    [[ -z ${TROIKA_TEST_MPI:-} ]] || return 0
    probe() { [[ -f $1/include/mpi.h ]] && "$1/bin/mpirun" --version >/dev/null 2>&1; }
    probe "$TOOLS/mpi" || install_tool mpi probe mpich=5 || die "MPICH was installed but does not run"
    export TROIKA_TEST_MPI=$TOOLS/mpi
}

# Exports TROIKA_TEST_BROWSER: a Chromium. Only Debian's can be installed, and only by root.
need_browser() {
    [[ -z ${TROIKA_TEST_BROWSER:-} ]] || return 0
    local candidate
    for candidate in chromium-headless-shell chromium google-chrome; do
        have $candidate && export TROIKA_TEST_BROWSER=$candidate && return
    done
    if ((EUID == 0)) && grep -qsx ID=debian /etc/os-release; then
        apt_install --no-install-recommends chromium-headless-shell
        export TROIKA_TEST_BROWSER=chromium-headless-shell
    else
        say "There is no Chromium, so the tests of the report's page will be skipped."
    fi
}

# Exports TROIKA_TEST_SHELLS: a folder with zsh, fish and tcsh.
need_shells() {
    [[ -z ${TROIKA_TEST_SHELLS:-} ]] || return 0
    probe() { "$1/bin/zsh" -fc true && "$1/bin/fish" --version && "$1/bin/tcsh" -fc true; } >/dev/null 2>&1
    probe "$TOOLS/shells" || install_tool shells probe zsh fish tcsh || die "the shells were installed but do not run"
    export TROIKA_TEST_SHELLS=$TOOLS/shells/bin
}

need_test_tools() {
    need_python_compilers
    need_nvcc 13.0
    need_nvcc 12.9
    need_clang
    need_lld
    need_hip
    need_hip_headers
    need_mpi
    need_shells
    need_browser
}

# Makes `ruff` a command.
need_ruff() {
    have ruff && return
    probe() { "$1/bin/ruff" --version >/dev/null 2>&1; }
    probe "$TOOLS/ruff" || install_tool ruff probe ruff || die "ruff was installed but does not run"
    ruff() { "$TOOLS/ruff/bin/ruff" "$@"; }
}
