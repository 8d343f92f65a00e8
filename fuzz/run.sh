#!/usr/bin/env bash
# Runs every fuzz target for so many seconds. Corpora and failing inputs stay under target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

die() {
    echo "fuzz: $*" >&2
    exit 2
}

[[ $# == 1 && $1 =~ ^\ *([1-9][0-9]*)\ *$ ]] || die "FUZZ_SECONDS must be a whole number above 0, not '$*'"
readonly SECONDS_EACH=${BASH_REMATCH[1]}
cargo +nightly fuzz --version >/dev/null || die "needs Rust nightly and 'cargo install cargo-fuzz'"

for directory in fuzz cli/fuzz; do
    [[ -f $directory/Cargo.toml ]] || continue
    for target in $(cargo +nightly fuzz list --fuzz-dir "$directory"); do
        home=target/fuzz/$target
        mkdir -p "$home/corpus"
        options=(-max_total_time="$SECONDS_EACH" -timeout=10 -artifact_prefix="$home/"
            -verbosity=0 -print_funcs=0 -print_final_stats=1)
        [[ ! -f $directory/$target.dict ]] || options+=(-dict="$directory/$target.dict")
        echo "== $directory: $target"
        # The targets are safe Rust, and their assertions find the faults.
        cargo +nightly fuzz run --sanitizer none --debug-assertions --codegen-units 16 --fuzz-dir "$directory" \
            --target-dir target/fuzz/build "$target" "$home/corpus" -- "${options[@]}"
    done
done
