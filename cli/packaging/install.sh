#!/usr/bin/env bash
# `make install` and `make uninstall`. Both work from one list of files.
set -euo pipefail
umask 022

readonly root=$DESTDIR$PREFIX soname=libeastio.so.${VERSION%%.*} file=libeastio.so.$VERSION
readonly auto_load=$DESTDIR$GDB_AUTO_LOAD$PREFIX/lib/$file-gdb.py
readonly templates=(lib/pkgconfig/eastio.pc lib/cmake/eastio/eastio-config{,-version}.cmake)
readonly generated=(
    man/man1/eastio{,-run,-doctor,-dump,-top,-stats,-generate}.1 eastio/eastio-gdb.py
    bash-completion/completions/eastio.bash zsh/site-functions/_eastio fish/vendor_completions.d/eastio.fish
)

# fill TEMPLATE DESTINATION
fill() {
    local text
    text=$(<"cli/packaging/$1.in")
    text=${text//@PREFIX@/"$PREFIX"} text=${text//@VERSION@/"$VERSION"} text=${text//@SONAME@/"$soname"}
    install -D -m 644 /dev/stdin "$2" <<<"$text"
}

put() {
    if [[ ! -f $CLI || ! -f $LIB ]]; then
        echo "install: nothing is built, and there is no cargo here: run 'make cli' first" >&2
        exit 1
    fi
    install -D -m 755 "$CLI" "$root/bin/eastio"
    install -D -m 644 "$LIB" "$root/lib/$file"
    ln -sf "$file" "$root/lib/$soname"
    ln -sf "$soname" "$root/lib/libeastio.so"
    install -D -m 644 hooks/include/eastio.h "$root/include/eastio.h"
    for path in "${templates[@]}"; do fill "${path##*/}" "$root/$path"; done
    fill auto-load.py "$auto_load"
    "$CLI" generate "$root/share"
}

remove() {
    rm -f "$root"/{bin/eastio,include/eastio.h,lib/{libeastio.so,"$soname","$file"}} "$auto_load" \
        "${templates[@]/#/"$root/"}" "${generated[@]/#/"$root/share/"}"
    rm -df "$root/lib/cmake/eastio" "$root/share/eastio"
}

if [[ $PREFIX != /* ]]; then
    echo "$1: PREFIX must be an absolute path, not '$PREFIX'" >&2
    exit 2
fi
if [[ $1 == install ]]; then put; else remove; fi
if [[ -z $DESTDIR && $EUID == 0 ]]; then /sbin/ldconfig; fi
echo "eastio $VERSION: $1ed in $root"
