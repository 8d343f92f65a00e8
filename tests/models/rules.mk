.PHONY: test-loom test-loom-mutations

test-loom:
	@cargo test --locked --manifest-path tests/models/Cargo.toml --target-dir target/models

# Breaks the shipped code in a copy, one way at a time, and expects a model to notice.
test-loom-mutations:
	@tests/models/mutate.sh
