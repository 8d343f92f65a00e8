LIB := target/release/libeastio.so
CHECKED_LIB := target/checked/libeastio.so
BUILD := target/c
CFLAGS := -O2 -g -Wall -Wextra -Werror -pthread -D_GNU_SOURCE
CXXFLAGS := $(CFLAGS)

.PHONY: all clean FORCE
all: $(LIB)

# The library has its own cargo call, so that other packages' features stay out of it.
$(LIB): FORCE
	@cargo build --release --locked -p eastio-hooks
	@ln -sf $(@F) $@.0

$(CHECKED_LIB): FORCE
	@cargo build --profile checked --locked -p eastio-hooks

clean:
	rm -rf target

-include hooks/rules.mk c-tests/rules.mk bench/rules.mk scripts/rules.mk cli/rules.mk tests/stress/rules.mk tests/fuzz/rules.mk tests/models/rules.mk
