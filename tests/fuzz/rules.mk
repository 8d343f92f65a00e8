# Both need a nightly toolchain and cargo-fuzz.
FUZZ_SECONDS ?= 600
CLI_FUZZ_SECONDS ?= 20

.PHONY: fuzz fuzz-cli

# make fuzz [FUZZ_SECONDS=600], for each target
fuzz:
	@tests/fuzz/run.sh '$(FUZZ_SECONDS)'

# Only the command's reader of process memory.
fuzz-cli:
	@tests/fuzz/run.sh '$(CLI_FUZZ_SECONDS)' memory
