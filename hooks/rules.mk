HEADER := hooks/include/eastio.h
CBINDGEN ?= target/cbindgen/bin/cbindgen
GENERATE_HEADER = $(CBINDGEN) --quiet --config hooks/cbindgen.toml hooks/src/api/exports/mod.rs

.PHONY: header test-header
header: $(CBINDGEN)
	$(GENERATE_HEADER) --output $(HEADER)

test-header: $(CBINDGEN)
	$(GENERATE_HEADER) | diff -u $(HEADER) -
	$(CC) -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c $(HEADER)
	$(CXX) -std=c++17 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c++ $(HEADER)

target/cbindgen/bin/cbindgen:
	cargo install --quiet --locked --debug --root target/cbindgen cbindgen@0.29.4
