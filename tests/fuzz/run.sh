#!/usr/bin/env bash
# Usage: run.sh SECONDS [TARGET...]
# Runs the named fuzz targets, or all, for so many seconds each. Corpora and failing inputs stay under target/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly CRATE=tests/fuzz

die() {
    echo "fuzz: $*" >&2
    exit 2
}

[[ ${1:-} =~ ^\ *([1-9][0-9]*)\ *$ ]] || die "the seconds must be a whole number above 0, not '${1:-}'"
readonly SECONDS_EACH=${BASH_REMATCH[1]}
shift
cargo +nightly fuzz --version >/dev/null || die "needs Rust nightly and 'cargo install cargo-fuzz'"

targets=${*:-$(cargo +nightly fuzz list --fuzz-dir "$CRATE")}
for target in $targets; do
    home=target/fuzz/$target
    mkdir -p "$home/corpus"
    options=(-max_total_time="$SECONDS_EACH" -timeout=10 -artifact_prefix="$home/"
        -verbosity=0 -print_funcs=0 -print_final_stats=1)
    [[ ! -f $CRATE/$target.dict ]] || options+=(-dict="$CRATE/$target.dict")
    # The input is a process's memory, and a short one holds nothing to follow.
    [[ $target != memory ]] || options+=(-max_len=8192 -len_control=0)
    echo "== $target"
    # The targets are safe Rust, and their assertions find the faults.
    cargo +nightly fuzz run --sanitizer none --debug-assertions --codegen-units 16 --fuzz-dir "$CRATE" \
        --target-dir target/fuzz/build "$target" "$home/corpus" -- "${options[@]}"
done
