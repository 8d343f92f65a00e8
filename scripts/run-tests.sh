#!/usr/bin/env bash
# Runs the programs of c-tests/ natively and preloaded, and counts their cases.
set -euo pipefail

usage() {
    cat <<'END'
Usage: scripts/run-tests.sh [OPTION]... [FILTER]...
Runs the programs whose GROUP/NAME contains a FILTER, or all. Build them with `make c-tests`.

  --modes LIST    "native", numbers of workers, and "poll" for EASTIO_POLLER=poll (default: native,1,2,4,poll)
  --library PATH  the library to preload (default: target/release/libeastio.so)
  --checked PATH  a library with debug assertions, to preload in one more mode
  --build DIR     the BUILD that make was given (default: target/c)
  --jobs N        programs to run at once (default: 2)
  --cargo         run the Rust tests too
  --verbose       show the output of programs that pass

EASTIO_TEST_LOADER is a command to put before each program, such as another C library's loader.
EASTIO_TEST_SECONDS is the time limit of one case (default: 60).
END
}

die() {
    echo "run-tests.sh: $*" >&2
    exit 2
}

top=$(realpath "$(dirname "$0")/..")
modes=native,1,2,4,poll library=$top/target/release/libeastio.so build=$top/target/c
jobs=2 checked="" cargo=false verbose=false filters=()
while (($#)); do
    case $1 in
    --modes | --library | --checked | --build | --jobs)
        (($# > 1)) || die "$1 needs a value"
        printf -v "${1#--}" %s "$2"
        shift
        ;;
    --cargo) cargo=true ;;
    --verbose) verbose=true ;;
    -h | --help) usage && exit ;;
    -*) die "unknown option $1; try --help" ;;
    *) filter=${1#c-tests/} && filters+=("${filter%.c*}") ;;
    esac
    shift
done

[[ $jobs =~ ^[1-9][0-9]*$ ]] || die "--jobs $jobs is not a positive number"
IFS=', ' read -ra mode_list <<<"${modes,,}"
((${#mode_list[@]})) || die "--modes is empty"
for mode in "${mode_list[@]}"; do
    [[ $mode =~ ^(native|poll|[1-9][0-9]*)$ ]] || die "mode '$mode' is not native, poll or a number of workers"
    [[ $mode == native || -f $library ]] || die "$library is missing; run make"
done
library=$(realpath -m "$library")
if [[ $checked ]]; then
    checked=$(realpath -e "$checked") || die "the checked library is missing; run make test"
    mode_list+=(checked)
fi
read -ra loader <<<"${EASTIO_TEST_LOADER:-}"

programs=()
shopt -s nullglob
for source in "$top"/c-tests/*/*.{c,cc}; do
    name=${source#"$top"/c-tests/} && name=${name%.*}
    [[ $name == support/* || $name == */lib* ]] && continue
    for filter in "${filters[@]:-}"; do
        [[ $name == *"$filter"* ]] && programs+=("$name") && break
    done
done
((${#programs[@]})) || die "no program matches: ${filters[*]}"

logs=$(mktemp -d)
trap 'rm -rf "$logs"' EXIT

# Each log has a line "ok CASE", "skip CASE" or "FAIL CASE" for each case. A program with its own
# main() is one case, decided by its exit status.
finish_log() {
    local title=$1 log=$2 status=$3
    if ((status == 0)); then
        grep -aqE '^(ok|skip) ' "$log" || echo "ok $title" >>"$log"
    else
        grep -aq '^FAIL ' "$log" || echo "FAIL $title: exit status $status" >>"$log"
    fi
    if $verbose; then
        printf -- '--- %s\n%s\n' "$title" "$(<"$log")"
    elif ((status != 0)); then
        printf -- '--- %s\n%s\n' "$title" "$(grep -av '^ok ' "$log")"
    fi
}

run_program() {
    local name=$1 mode=$2 log=$logs/${1//\//-}.$2 status=0 title="$1, native"
    local settings=(EASTIO_TEST_FIBERS=0)
    if [[ $mode == checked ]]; then
        title="$name, with debug assertions"
        settings=(EASTIO_TEST_FIBERS=1 EASTIO_WORKERS=2 "LD_PRELOAD=$checked")
    elif [[ $mode != native ]]; then
        local setting=EASTIO_WORKERS=$mode
        [[ $mode != poll ]] || setting=EASTIO_POLLER=poll
        title="$name, $setting"
        settings=(EASTIO_TEST_FIBERS=1 "$setting" "LD_PRELOAD=$library")
    fi
    timeout --foreground --kill-after 5 600 env "${settings[@]}" "${loader[@]}" "$build/c-tests/$name" \
        </dev/null >>"$log" 2>&1 || status=$?
    finish_log "$title" "$log" "$status"
}

run_cargo() {
    local status=0
    (cd "$top" && cargo test --workspace --no-fail-fast) >"$logs/cargo" 2>&1 || status=$?
    sed -Ei 's/^test (.*) \.\.\. ok$/ok \1/; s/^test (.*) \.\.\. FAILED$/FAIL \1/' "$logs/cargo"
    finish_log "cargo test" "$logs/cargo" "$status"
}

if $cargo; then
    echo "Running the Rust tests"
    run_cargo
fi
running=0
for mode in "${mode_list[@]}"; do
    echo "Running ${#programs[@]} programs, mode $mode"
    for name in "${programs[@]}"; do
        if ((running++ >= jobs)); then wait -n; fi
        run_program "$name" "$mode" &
    done
done
wait

count() { cat "$logs"/* | grep -ac "^$1 " || true; }
failed=$(count FAIL) skipped=$(count skip)
summary="$(count ok) passed, $failed failed"
((skipped == 0)) || summary+=", $skipped skipped"
echo "$summary"
((failed == 0))
