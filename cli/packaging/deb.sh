#!/usr/bin/env bash
# deb.sh TREE VERSION PACKAGE: packs what `make install PREFIX=/usr` put in TREE.
set -euo pipefail
umask 022

readonly tree=$1 version=$2 package=$3
readonly binaries=("$tree/usr/bin/eastio" "$tree/usr/lib/libeastio.so.$version")
strip --strip-debug "${binaries[@]}"
gzip -9n "$tree"/usr/share/man/man1/*.1
install -D -m 644 -t "$tree/usr/share/doc/eastio" docs/*.md
cat LICENSE-MIT LICENSE-APACHE >"$tree/usr/share/doc/eastio/copyright"
glibc=$(readelf --version-info "${binaries[@]}" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)

mkdir "$tree/DEBIAN"
echo "activate-noawait ldconfig" >"$tree/DEBIAN/triggers"
cat >"$tree/DEBIAN/control" <<CONTROL
Package: eastio
Version: $version
Architecture: amd64
Maintainer: The eastio project
Section: libs
Priority: optional
Installed-Size: $(du -sk "$tree/usr" | cut -f 1)
Depends: libc6 (>= $glibc), libgcc-s1
Suggests: gdb
Description: runs the threads of an unmodified program as fibers
 Holds the library to preload, its header, the eastio command and a gdb script.
CONTROL
dpkg-deb --root-owner-group --build "$tree" "$package"
