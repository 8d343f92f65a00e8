#!/usr/bin/env bash
# installs.sh PACKAGE VERSION SERVER: installs in each of the three ways, outside the checkout, and uses the result.
set -euo pipefail

# The package goes onto overlays in a mount namespace, so the machine stays as it was.
if [[ $1 != --inside ]]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    unshare --mount "$0" --inside "$scratch" "$@"
    exit
fi
readonly checkout=$PWD scratch=$2 package=$PWD/$3 version=$4
cp -r "$5" cli/tests/consumer "$scratch"
cd "$scratch"
server=''
trap '[[ -z $server ]] || kill "$server"' EXIT

# expect PATTERN COMMAND...
expect() {
    local said
    said=$("${@:2}" 2>&1) || true
    if [[ ! $said =~ $1 ]]; then
        printf 'FAIL: %s\nexpected /%s/, got:\n%s\n' "${*:2}" "$1" "$said" >&2
        exit 1
    fi
}

# serve EASTIO LAUNCHER...: leaves an unmodified server running, with one connection on a fiber.
serve() {
    local port reply
    [[ -z $server ]] || kill "$server"
    exec 3< <(exec "${@:2}" ./threads echo 64)
    server=$!
    read -r -t 20 -u 3 port
    exec 4<>"/dev/tcp/127.0.0.1/$port"
    echo hello >&4
    read -r -t 20 -u 4 reply
    expect '^hello$' echo "$reply"
    expect '"bound":1,.*"fibers":2,' "$1" stats "$server" --format json
}

build_against() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs "eastio = $version")
    gcc consumer/version.c -o version "${flags[@]}" -Wl,-rpath,"$1/lib"
    expect "^$version$" ./version
    expect 'NEEDED.*\[libeastio\.so\.[0-9]+\]' readelf -d version
    cmake --fresh -S consumer -B built -DCMAKE_PREFIX_PATH="$1" >/dev/null
    cmake --build built >/dev/null
    expect "^$version$" built/version
}

mkdir layers
mount -t tmpfs tmpfs layers
for directory in usr etc var; do
    mkdir -p layers/$directory/{upper,work}
    mount -t overlay overlay -o "lowerdir=/$directory,upperdir=layers/$directory/upper,workdir=layers/$directory/work" /$directory
done

echo "--- make install"
make -s -C "$checkout" install PREFIX="$scratch/prefix"
serve prefix/bin/eastio prefix/bin/eastio run --
build_against "$scratch/prefix"
expect 'stack.-size' cat prefix/share/man/man1/eastio-run.1
expect 'complete .*eastio' bash -c 'source prefix/share/bash-completion/completions/eastio.bash && complete -p eastio'
make -s -C "$checkout" uninstall PREFIX="$scratch/prefix"
make -s -C "$checkout" install DESTDIR="$scratch/staged here"
expect '^prefix=/usr/local' cat "staged here/usr/local/lib/pkgconfig/eastio.pc"
make -s -C "$checkout" uninstall DESTDIR="$scratch/staged here"
expect '^$' find prefix "staged here" ! -type d

echo "--- the package"
dpkg --install "$package" >/dev/null
serve eastio env LD_PRELOAD=libeastio.so
expect 'threads +(parked|running)' gdb -nx -batch -p "$server" -ex 'info fibers'
build_against /usr
dpkg --purge eastio >/dev/null

echo "--- cargo install"
cargo install --quiet --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" --root cargo eastio-cli
export XDG_CACHE_HOME=$scratch/cache
serve cargo/bin/eastio cargo/bin/eastio run --
copy=$(echo cache/eastio/*/libeastio.so.*)
rm "$copy" && echo damaged >"$copy"
serve cargo/bin/eastio cargo/bin/eastio run --
chmod o+w cache
expect 'another user can change .*/cache$' cargo/bin/eastio run true
chmod o-w cache && chown 65534 cache/eastio
expect 'another user can change .*/cache/eastio$' cargo/bin/eastio run true
echo "All three ways of installing work"
