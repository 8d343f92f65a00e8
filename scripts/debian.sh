# Sourced by scripts that need packages from another Debian release. They come from the system's
# mirror, and neither the system's packages nor apt's own state are touched.
# shellcheck shell=bash

# debian_open STATE RELEASE: makes `debian apt-get ...` and `debian apt-cache ...` look at that release.
debian_open() {
    local mirror
    # shellcheck disable=SC2016 # apt expands this, not the shell
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ $mirror ]] || die "apt knows no Debian mirror; run apt-get update"
    debian_state=$1
    mkdir -p "$1/lists/partial"
    printf '%s %s %s main\n' deb "$mirror" "$2" deb-src "$mirror" "$2" >"$1/sources.list"
    debian apt-get update
}

# Downloads go to STATE.
debian() {
    (cd "$debian_state" && "$1" -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD" \
        -o APT::Sandbox::User="$(id -un)" "${@:2}")
}

# debian_unpack PACKAGE DIRECTORY
debian_unpack() {
    debian apt-get download "$1"
    dpkg-deb --extract "$debian_state/$1"_*.deb "$2"
}

debian_close() {
    rm -rf "$debian_state"
}
