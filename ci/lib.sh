# shellcheck shell=bash
# Shared by the scripts here: where things are, and getting the tools that are missing.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${COLLFORGE_CACHE:-${XDG_CACHE_HOME:-${HOME:-$root/build}/.cache}/collforge}

die() {
    echo "error: $*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

offline() {
    local value=${COLLFORGE_OFFLINE:-}
    [[ ! ${value,,} =~ ^(|0|false|no|off)$ ]]
}

# need COMMAND_OR_HEADER:DEBIAN_PACKAGE...
# System packages are installed only as root. Anyone else is told the command.
need() {
    local item packages=()
    for item; do
        have "${item%%:*}" || [[ -e /usr/include/${item%%:*} ]] || packages+=("${item#*:}")
    done
    ((${#packages[@]})) || return 0
    if ((EUID != 0)) || offline || ! have apt-get; then
        die "tools are missing; on Debian or Ubuntu: sudo apt-get install ${packages[*]}"
    fi
    echo "note: installing ${packages[*]}" >&2
    (
        flock 9
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${packages[@]}"
    ) 9<"$root/ci/lib.sh" >&2
}

# Puts the pinned Python tools of ci/requirements.txt in front of PATH.
need_python_tools() {
    local venv
    # Debian's python3 alone cannot make a virtual environment.
    python3 -c 'import ensurepip' 2>/dev/null || need ensurepip:python3-venv
    venv=$cache/python-$(sha256sum <"$root/ci/requirements.txt" | cut -c1-12)
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $venv/complete ]] && "$venv/bin/python" -c 'import pytest' && exit
        ! offline || die "COLLFORGE_OFFLINE is set, and the tools of ci/requirements.txt are missing"
        echo "note: fetching the tools of ci/requirements.txt into $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --requirement "$root/ci/requirements.txt" >&2
        touch "$venv/complete"
    ) 9<"$cache"
    PATH=$venv/bin:$PATH
}

# need_conda_tool NAME VERSION
# Puts a program from conda-forge on PATH, unless one is there. Fails if it cannot be had.
need_conda_tool() {
    local conda folder=$cache/$1-$2
    ! have "$1" || return 0
    mkdir -p "$cache"
    (
        flock 9
        [[ ! -e $folder/complete ]] || exit 0
        conda=$(command -v micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}" | head -n 1)
        [[ $conda ]] && ! offline || exit 1
        echo "note: fetching $1 into $folder" >&2
        quietly "$conda" create --yes --prefix "$folder" --override-channels --channel conda-forge \
            "$1=$2" && touch "$folder/complete"
    ) 9<"$cache" && PATH=$PATH:$folder/bin
}

have_cmake_and_ninja() {
    have ninja && have cmake &&
        cmake --version | awk 'NR == 1 { split($3, v, "."); exit !(v[1] * 100 + v[2] >= 325) }'
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# For a machine without CMake or Ninja, which the builder then fetches.
compile_builder_directly() {
    local version major minor patch sources
    version=$(<VERSION)
    IFS=. read -r major minor patch <<<"$version"
    mkdir -p build/bin build/direct/collforge build/share/collforge
    sed -e "s/@PROJECT_VERSION@/$version/" -e "s/@PROJECT_VERSION_MAJOR@/$major/" \
        -e "s/@PROJECT_VERSION_MINOR@/$minor/" -e "s/@PROJECT_VERSION_PATCH@/$patch/" \
        cmake/templates/version.h.in >build/direct/collforge/version.h
    echo "$root" >build/share/collforge/source-path
    mapfile -t sources < <(find base builder -name '*.c')
    cc -std=c11 -D_GNU_SOURCE -I. -Ibase/include -Ibuild/direct "${sources[@]}" -ldl \
        -o build/direct/new
    mv build/direct/new build/bin/collforge
}

# Builds build/bin/collforge for this machine, whatever CC and CFLAGS say about the packages.
build_builder() {
    need cc:gcc g++:g++ readelf:binutils flock:util-linux
    mkdir -p "$root/build/builder"
    (
        flock 9
        cd "$root" || exit
        unset CC CFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE
        if have_cmake_and_ninja; then
            # A second try mends the cache of a checkout that has moved, or of a run that was cut.
            cmake --preset builder &>/dev/null || quietly cmake --preset builder --fresh
            cmake --build --preset builder >&2
        else
            compile_builder_directly
        fi
    ) 9<"$root/build/builder"
}

# What ci/test and ci/lint both need. The builder fetches a toolkit, CMake and Ninja if need be.
need_test_tools() {
    need cmocka.h:libcmocka-dev infiniband/verbs.h:libibverbs-dev
    need_python_tools
    build_builder
    "$root/build/bin/collforge" fetch --archs 9.0 --package none >&2
    have_cmake_and_ninja || PATH=$(printf '%s:' "$cache"/{cmake-*/cmake/data,{cmake,ninja}-*}/bin)$PATH
}
