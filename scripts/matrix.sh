# Sourced by the scripts that run the c-tests on several versions of something.
# shellcheck shell=bash

# for_each_version NAME COMMAND VERSION...: runs COMMAND on each, and fails at the end if any did.
for_each_version() {
    local version failed=()
    for version in "${@:3}"; do
        echo "== $1 $version"
        "$2" "$version" || failed+=("$version")
    done
    echo "$1 versions: $(($# - 2 - ${#failed[@]})) passed, ${#failed[@]} failed${failed[*]:+ (${failed[*]})}"
    ((${#failed[@]} == 0))
}
