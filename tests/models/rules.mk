.PHONY: test-loom test-loom-mutations

# A model that fails may abort, which loses captured output.
test-loom:
	@cargo test --locked --manifest-path tests/models/Cargo.toml --target-dir target/models -- \
		--test-threads=1 --nocapture

# Breaks the shipped code in a copy, one way at a time, and expects a model to notice.
test-loom-mutations:
	@tests/models/mutate.sh
