#!/usr/bin/env bash
# Checks that the library imports and exports only what hooks/symbols/ lists, and that no import is
# used by the runtime, which can be entered from inside libc.
#
#   check-symbols.sh LIBRARY
set -euo pipefail
export LC_ALL=C

if [[ $# != 1 || ! -f $1 ]]; then
    echo "usage: $0 LIBRARY, a file that make has built" >&2
    exit 2
fi
readonly LIBRARY=$1
TOP=$(dirname "$0")/..
readonly TOP HEADER=$TOP/hooks/include/eastio.h
# The hooks, the standard library that only they link, and the C start-up files, which have no lines.
readonly MAY_USE_LIBC='(^|/)hooks/src/|/redhook-[^/]*/|/library/(std|panic_abort)/|^/rust/deps/|^\?|^crtstuff'
# rustix finds the vDSO through these, at the first reading of a clock, before the gate opens.
readonly BEFORE_THE_GATE='^dlsym .*/rustix-[^/]*/src/weak\.rs|^strlen .*/rustix-[^/]*/src/backend/linux_raw/vdso\.rs'

listed() {
    grep -v -e '^#' -e '^$' "$TOP/hooks/symbols/$1.txt"
}

declared() {
    [[ ! -f $HEADER ]] || gcc -E -P "$HEADER" | grep -oP '\beastio_\w+(?=\s*\((?!\*))'
}

symbols() {
    nm --dynamic --format=just-symbols --without-symbol-versions "$1" "$LIBRARY"
}

# compare KIND EXPECTED FOUND
compare() {
    diff --unchanged-line-format= --old-line-format="missing $1: %L" --new-line-format="unlisted $1: %L" \
        <(sort -u <<<"$2") <(sort -u <<<"$3")
}

# Prints "SYMBOL FILE:LINE" for each use of an import. Code inlined from core counts as its caller's.
uses() {
    local found
    found=$(objdump --disassemble --no-show-raw-insn "$LIBRARY" |
        sed -nE '/<_Unwind_Resume@/d; s/^ *([0-9a-f]+):.*<(\w+)@(plt|GLIBC_[0-9.]+|GCC_[0-9.]+)>$/\1 \2/p')
    cut -d' ' -f1 <<<"$found" | addr2line --addresses --inlines --exe "$LIBRARY" |
        awk 'NR == FNR { symbol[NR] = $2; next }
             /^0x/ { use++; is_placed = 0; next }
             !is_placed && !/\/library\/(core|alloc)\// { print symbol[use], $1; is_placed = 1 }' <(echo "$found") -
}

status=0
compare import "$(listed imports)" "$(symbols --undefined-only)" || status=1
compare export "$(listed exports && declared)" "$(symbols --defined-only)" || status=1

all_uses=$(uses)
if ! grep -q 'hooks/src/' <<<"$all_uses"; then
    echo "cannot tell who uses the imports: $LIBRARY has no line tables"
    status=1
fi
while read -r symbol place; do
    if ! [[ $place =~ $MAY_USE_LIBC || "$symbol $place" =~ $BEFORE_THE_GATE ]]; then
        echo "the runtime uses $symbol at $place"
        status=1
    fi
done <<<"$all_uses"

((status != 0)) || echo "symbols: as listed, and none of $(wc -l <<<"$all_uses") uses of an import is the runtime's"
exit "$status"
