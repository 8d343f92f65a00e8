#!/usr/bin/env bash
# Runs the c-tests on Debian's kernels, each booted under QEMU with eight emulated CPUs and no network.
#
#   kernel-matrix.sh LIBRARY BUILD 'VERSION...' [ARGUMENT OF run-tests.sh]...
#
# Needs qemu-system-x86, busybox-static and cpio. The emulated processor also has protection keys.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/debian.sh
source scripts/debian.sh
# shellcheck source=scripts/matrix.sh
source scripts/matrix.sh

readonly CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/eastio-kernels
declare -rA RELEASES=([5.10]=bullseye [6.1]=bookworm [6.12]=trixie)
readonly CPUS=8 LIMIT_SECONDS=3600
# The tests use kernel TLS and a second kind of stream socket where they can.
readonly MODULES=(tls gcm ghash-generic gf128mul ctr)

die() {
    echo "kernel-matrix: $*" >&2
    exit 2
}

# The image is moved last, so that an interrupted fetch is done again.
fetch() {
    local home=$CACHE/$1 package module
    [[ -e $home/vmlinuz ]] && return
    [[ ${RELEASES[$1]:-} ]] || die "unknown version '$1'; choose from $(printf '%s\n' "${!RELEASES[@]}" | sort -V | xargs)"
    echo "fetching Linux $1"
    rm -rf "$home" && mkdir -p "$home/modules"
    debian_open "$home/apt" "${RELEASES[$1]}"
    package=$(debian apt-cache depends linux-image-amd64 | grep -om1 'linux-image-[0-9][^ ]*')
    debian_unpack "$package" "$home/apt/root"
    for module in "${MODULES[@]}"; do
        find "$home/apt/root" -name "$module.ko*" -exec cp {} "$home/modules" \;
    done
    find "$home/modules" -name '*.xz' -exec unxz {} +
    mv "$home"/apt/root/boot/vmlinuz-* "$home/vmlinuz"
    debian_close
}

# Copies files into the guest's root under their own paths, with the libraries that they need.
add_with_libraries() {
    {
        printf '%s\n' "$@"
        { ldd "$@" 2>/dev/null || true; } | grep -oP '^\s.*?\K/\S+(?= \()'
    } | sort -u | xargs cp --parents --dereference --target-directory "$root"
}

make_root() {
    local tool programs
    mkdir -p "$root"/{busybox,dev,etc,proc,sys,tmp}
    cp "$(command -v busybox)" "$root/busybox/busybox"
    mapfile -t programs < <(find "$build/c-tests" -type f -executable)
    for tool in bash env grep realpath sh timeout; do programs+=("$(PATH=/bin type -P "$tool")"); done
    # glibc and the tests load these by name.
    mapfile -tO "${#programs[@]}" programs < <(/sbin/ldconfig -p | grep -oP 'x86-64.* \K/\S+/lib(gcc_s|jemalloc)\.so\S*')
    add_with_libraries "$library" "$library.0" "${programs[@]}"
    cp --parents --recursive "$PWD/c-tests" "$PWD/scripts/run-tests.sh" "$root"
    cat >"$root/init" <<END
#!/bin/bash
/busybox/busybox --install -s /busybox
export PATH=/bin:/busybox EASTIO_TEST_SECONDS=600 EASTIO_TEST_EMULATED=1
mount -t proc proc /proc && mount -t sysfs sysfs /sys && mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm && mount -t devpts devpts /dev/pts && mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd && chmod 1777 /tmp && ifconfig lo up && ulimit -Hn 524288
for module in /modules/gf128mul.ko /modules/*.ko; do insmod "\$module" 2>/dev/null; done
uname -r
bash $(printf '%q ' "$PWD/scripts/run-tests.sh" --library "$library" --build "$build" --modes "native,$CPUS" "$@")
echo "guest status \$?"
reboot -f
END
    chmod +x "$root/init"
}

boot() {
    rm -rf "$root/modules" && cp --recursive "$CACHE/$1/modules" "$root"
    (cd "$root" && find . | cpio --quiet --create --format newc --owner 0:0) >"$work/initramfs"
    timeout --foreground "$LIMIT_SECONDS" qemu-system-x86_64 -accel tcg -cpu max,la57=off -smp "$CPUS" -m 6G -nic none \
        -nodefaults -display none -serial stdio -no-reboot -kernel "$CACHE/$1/vmlinuz" -initrd "$work/initramfs" \
        -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off tsc=reliable' </dev/null |
        stdbuf -oL tr -d '\r' | tee "$work/console"
    grep -qx 'guest status 0' "$work/console"
}

(($# >= 3)) || die "usage: $0 LIBRARY BUILD 'VERSION...' [ARGUMENT OF run-tests.sh]..."
library=$(realpath "$1") build=$(realpath "$2")
read -ra versions <<<"${3//,/ }"
((${#versions[@]})) || die "no kernel version is named"
for tool in qemu-system-x86_64 busybox cpio; do
    command -v "$tool" >/dev/null || die "$tool is missing; install qemu-system-x86, busybox-static and cpio"
done
for version in "${versions[@]}"; do fetch "$version"; done

work=$(mktemp -d) && root=$work/root
trap 'rm -rf "$work"' EXIT
make_root "${@:4}"
for_each_version Linux boot "${versions[@]}"
