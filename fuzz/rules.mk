FUZZ_SECONDS ?= 600

.PHONY: fuzz

# make fuzz [FUZZ_SECONDS=600], for each target
fuzz:
	@fuzz/run.sh '$(FUZZ_SECONDS)'
