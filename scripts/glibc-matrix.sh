#!/usr/bin/env bash
# Runs the c-tests on other versions of glibc, each through its own loader.
#
#   glibc-matrix.sh fetch VERSION...   unpack into the cache; VERSION/lib then holds the loader and libc
#   glibc-matrix.sh sites VERSION...   fetch, and check the planned patches against objdump
#   glibc-matrix.sh test VERSION...    all that, then build and run the c-tests natively and preloaded
#
# Needs micromamba, and apt for the versions that come from Debian. The system's libc is never touched.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/debian.sh
source scripts/debian.sh
# shellcheck source=scripts/matrix.sh
source scripts/matrix.sh

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/eastio-glibc
readonly TOOLCHAIN=$CACHE/toolchain
readonly OLDEST=2.28
# Where each version comes from: conda-forge, a Debian release, or Debian's source package.
declare -rA ORIGINS=([2.28]=conda [2.31]=bullseye [2.34]=conda [2.36]=bookworm [2.39]=conda [2.41]=trixie
    [2.42]=source [2.43]=sid [2.44]=experimental)
readonly CONDA_TARGET=x86_64-conda-linux-gnu
SYSTEM=$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)
readonly SYSTEM

die() {
    echo "glibc-matrix: $*" >&2
    exit 2
}

# conda_create PREFIX PACKAGE...
conda_create() {
    command -v micromamba >/dev/null || die "micromamba is not on PATH; it fetches $2"
    rm -rf "$1"
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# For a version that Debian keeps only as source. Takes a few minutes, and needs bison and gawk.
build_from_source() {
    local version=$1 home=$2 release
    release=$(debian apt-cache showsrc glibc | sed -n "s/^Version: \($version-.*\)/\1/p" | sort -V | tail -n 1)
    [[ $release ]] || die "Debian no longer has the source of glibc $version"
    debian apt-get source --download-only --tar-only "glibc=$release"
    tar -C "$debian_state" -xf "$debian_state"/glibc_*.orig.tar.xz
    sed -i 's/\bmanual\b//' "$debian_state/glibc-$version/Makeconfig" # Debian leaves the manual out.
    mkdir -p "$debian_state/build"
    (cd "$debian_state/build" && "../glibc-$version/configure" --prefix=/usr --disable-werror --enable-cet CXX=false &&
        make --jobs="$(nproc)" && make install "DESTDIR=$home/root") >"$home/build.log" 2>&1 ||
        die "cannot build glibc $version; see $home/build.log"
}

# The link is made last, so that an interrupted fetch is done again.
fetch() {
    local home=$CACHE/$1 libraries
    [[ -e $home/lib ]] && return
    echo "fetching glibc $1"
    rm -rf "$home" && mkdir -p "$home"
    case ${ORIGINS[$1]:-} in
    '') die "unknown version '$1'; choose from $(printf '%s\n' "${!ORIGINS[@]}" | sort -V | xargs)" ;;
    conda) conda_create "$home/root" "sysroot_linux-64=$1" ;;
    source) debian_open "$home/apt" sid && build_from_source "$1" "$home" && debian_close ;;
    *) debian_open "$home/apt" "${ORIGINS[$1]}" && debian_unpack libc6 "$home/root" && debian_close ;;
    esac
    libraries=$(cd "$home" && dirname "$(find root -name libc.so.6 | sed -n 1p)")
    grep -aq "release version $1\b" "$home/$libraries/libc.so.6" || die "${ORIGINS[$1]} no longer has glibc $1"
    ln -s "$libraries" "$home/lib"
}

# Prints the prefix of a compiler whose libc, libstdc++ and libgcc_s all run on the oldest glibc.
oldest_compiler() {
    [[ -x $TOOLCHAIN/bin/$CONDA_TARGET-g++ ]] ||
        conda_create "$TOOLCHAIN" "sysroot_linux-64=$OLDEST" gxx_impl_linux-64=12 >&2
    echo "$TOOLCHAIN/bin/$CONDA_TARGET-"
}

# What the system's compiler links runs only on the system's glibc and newer ones.
flavour_for() {
    if printf '%s\n' "$SYSTEM" "$1" | sort --check=quiet --version-sort; then echo system; else echo oldest; fi
}

# build FLAVOUR: the library and the c-tests, into target/glibc-FLAVOUR.
build() {
    local target=target/glibc-$1 compiler=
    [[ $1 == system ]] || compiler=$(oldest_compiler)
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=${compiler}gcc CARGO_TARGET_DIR=$target \
        make --no-print-directory --silent --jobs="$(nproc)" all c-tests \
        "LIB=$target/release/libeastio.so" "BUILD=$target/c" "CC=${compiler}gcc" "CXX=${compiler}g++"
}

check_sites() {
    GLIBC_DIRECTORY=$CACHE/$1/lib cargo test --locked --quiet --test sites -- --ignored --nocapture
}

run_tests() {
    local libraries=$CACHE/$1/lib flavour
    local loader=$libraries/ld-linux-x86-64.so.2
    flavour=$(flavour_for "$1")
    [[ $flavour == system ]] || libraries+=:$TOOLCHAIN/lib # pthread_cancel loads libgcc_s by name
    EASTIO_TEST_LOADER="$loader --library-path $libraries" scripts/run-tests.sh \
        --build "target/glibc-$flavour/c" --library "target/glibc-$flavour/release/libeastio.so"
}

read -ra versions <<<"$(tr , ' ' <<<"${*:2}")"
[[ ${1:-} =~ ^(fetch|sites|test)$ && ${#versions[@]} -gt 0 ]] || die "usage: $0 fetch|sites|test VERSION..."
for version in "${versions[@]}"; do fetch "$version"; done
[[ $1 != fetch ]] || exit 0
for version in "${versions[@]}"; do check_sites "$version"; done
[[ $1 == test ]] || exit 0

for flavour in $(for version in "${versions[@]}"; do flavour_for "$version"; done | sort -u); do
    build "$flavour"
done
for_each_version glibc run_tests "${versions[@]}"
