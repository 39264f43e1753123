#!/bin/bash
# Installs what is missing, or says exactly what to install.
#   setup.sh tools               what building and testing need, from the system's packages
#   setup.sh packages NAME...    these Debian packages
#   setup.sh rocm WORKER         comgr and the HIP runtime, unless an installed ROCm will do
#   setup.sh compiler WORKER     the same, unless the only GPU is NVIDIA's and NVRTC works
#   setup.sh python NAME REQUIREMENT...   a virtual environment in .deps/NAME
set -euo pipefail
cd "$(dirname "$0")/.."
deps=$PWD/.deps
rocm_packages=(rocm-comgr=6.3.3 hip-runtime-amd=6.3.3)

stop() {
    printf 'setup: %s\n' "$1" >&2
    shift
    printf '    %s\n' "$@" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

install_packages() {
    [ $# -gt 0 ] || return 0
    have apt-get || stop "install these packages (named as in Debian), then try again:" "$*"
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    [ "$(id -u)" = 0 ] || [ -t 0 ] || as_root+=(-n)
    echo "setup: installing $*"
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@" >/dev/null ||
        stop "cannot install packages; run this as root, then try again:" "apt-get install $*"
}

ensure_packages() {
    local missing=()
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed" ]] || missing+=("$package")
    done
    install_packages "${missing[@]}"
}

ensure_tools() {
    local missing=()
    for tool in cc:build-essential flex:flex bison:bison pkg-config:pkg-config objcopy:binutils; do
        have "${tool%:*}" || missing+=("${tool#*:}")
    done
    for header in stdio.h:libc6-dev check.h:check jansson.h:libjansson-dev gelf.h:libelf-dev \
        elfutils/libdw.h:libdw-dev xxhash.h:libxxhash-dev dlpack/dlpack.h:libdlpack-dev; do
        cc -E -include "${header%:*}" -x c /dev/null >/dev/null 2>&1 || missing+=("${header#*:}")
    done
    install_packages "${missing[@]}"
}

# Whether the first comgr in the search order of runtime/locate.c works.
comgr_works() {
    local worker=$1 folders=() listed=()
    if [ -n "${TILEC_COMGR:-}" ]; then
        "$worker" "$TILEC_COMGR" probe gfx1201 3>/dev/null ||
            stop "TILEC_COMGR names a library that cannot be used; unset it, or mend it:" "$TILEC_COMGR"
        return
    fi
    for prefix in "$deps/rocm" "${XDG_DATA_HOME:-${HOME:-}/.local/share}/tilec/rocm" "${ROCM_PATH:-}" /opt/rocm "${CONDA_PREFIX:-}"; do
        [ -z "$prefix" ] || folders+=("$prefix/lib")
    done
    IFS=: read -ra listed <<<"${LD_LIBRARY_PATH:-}"
    for folder in "${folders[@]}" "${listed[@]}" /usr/local/lib /usr/lib/x86_64-linux-gnu /usr/lib64 /usr/lib; do
        for library in "$folder"/libamd_comgr.so.{3,2}; do
            [ -e "$library" ] || continue
            "$worker" "$library" probe gfx1201 3>/dev/null 2>/dev/null && return 0
            echo "setup: $library is too old, or broken"
            return 1
        done
    done
    return 1
}

ensure_rocm() {
    comgr_works "$1" && return
    local conda=
    for tool in conda mamba micromamba; do
        if have $tool; then conda=$tool; fi
    done
    [ -n "$conda" ] || stop "tilec needs comgr with LLVM 19 or later. Install one of these, then try again:" \
        "ROCm 6.4 or later: https://rocm.docs.amd.com" \
        "micromamba, which fetches comgr into .deps/: https://mamba.readthedocs.io"
    echo "setup: fetching ${rocm_packages[*]} into .deps/rocm with $conda"
    rm -rf "$deps/rocm"
    mkdir -p "$deps"
    if ! $conda create -q -y -p "$deps/rocm" --override-channels -c conda-forge "${rocm_packages[@]}" >"$deps/rocm.log" 2>&1 ||
        ! comgr_works "$1"; then
        tail -n 5 "$deps/rocm.log" >&2
        rm -rf "$deps/rocm"
        stop "cannot fetch comgr. Install ROCm 6.4 or later, or get this to work:" \
            "$conda create -p $deps/rocm -c conda-forge ${rocm_packages[*]}"
    fi
}

ensure_compiler() {
    if [ -e /dev/nvidiactl ] && [ ! -e /dev/kfd ] &&
        "$(dirname "$1")/tilec" examples/matmul.tile --target sm_80 --variant fast -o /dev/null; then
        return
    fi
    ensure_rocm "$1"
}

ensure_python() {
    local folder=$deps/$1
    shift
    [ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || ensure_packages python3-venv
    echo "setup: installing $* into $folder"
    python3 -m venv "$folder"
    "$folder/bin/pip" install -q --disable-pip-version-check "$@" ||
        stop "cannot install Python packages; get this to work, then try again:" "$folder/bin/pip install $*"
    echo "$*" >"$folder/installed"
}

case ${1:-} in
tools) ensure_tools ;;
packages) ensure_packages "${@:2}" ;;
rocm) ensure_rocm "$2" ;;
compiler) ensure_compiler "$2" ;;
python) ensure_python "${@:2}" ;;
*) stop "usage:" "$(sed -n '3,7s/^# *//p' scripts/setup.sh)" ;;
esac
