#!/usr/bin/env bash
# Shows that the models can fail: applies each line of mutations.txt to a copy of src/, and expects
# its model to fail. With an argument, only the lines that hold it.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly COPY=target/mutant
readonly CARGO=(cargo test --locked --quiet --manifest-path "$COPY/tests/models/Cargo.toml" --target-dir target/models)
ulimit -c 0 # loom aborts on a deadlock

die() {
    echo "mutate: $*" >&2
    exit 2
}

rm -rf "$COPY"
mkdir -p "$COPY/tests/models"
cp -r src "$COPY"
cp -r tests/models/{Cargo.toml,Cargo.lock,src} "$COPY/tests/models"

caught=0 missed=0
while read -r model _ file _ edit; do
    sed -e "$edit" "src/$file" >"$COPY/src/$file"
    cmp --silent "src/$file" "$COPY/src/$file" && die "'$edit' changes nothing in src/$file"
    "${CARGO[@]}" --no-run 2>"$COPY/log" || die "'$edit' does not compile: see $COPY/log"
    # Only a model's panic counts. One that no longer reaches its race has not seen anything go wrong.
    if RUST_BACKTRACE=0 "${CARGO[@]}" -- "$model" --nocapture &>"$COPY/log" ||
        ! grep --quiet 'panicked at' "$COPY/log" || grep --quiet 'the race went only one way' "$COPY/log"; then
        echo "MISSED $model: $edit"
        missed=$((missed + 1))
    else
        echo "caught $model: $(grep -m1 -A1 'panicked at' "$COPY/log" | sed -n 2p | cut -c1-60)"
        caught=$((caught + 1))
    fi
    cp "src/$file" "$COPY/src/$file"
done < <(grep -v '^#' tests/models/mutations.txt | grep -F -- "${1:-}")
echo "mutations: $caught caught, $missed missed"
((caught > 0 && missed == 0))
