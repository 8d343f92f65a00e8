// Stands in for a Go runtime that has no build id, by the header that Go's linker puts among the variables.
__attribute__((aligned(16))) char go_build_info[32] = "\xff Go buildinf:\x08\x02";
