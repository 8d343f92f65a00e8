# The command, installing, and their tests.
PREFIX ?= /usr/local
# The system's gdb looks only under /usr.
GDB_AUTO_LOAD ?= $(if $(filter /usr/local,$(PREFIX)),/usr,$(PREFIX))/share/gdb/auto-load
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
CLI := target/release/eastio
DEB := target/eastio_$(VERSION)_amd64.deb
CLI_TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard cli/tests/*.c)) $(BUILD)/bench/servers/threads
INSTALLER = DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' GDB_AUTO_LOAD='$(GDB_AUTO_LOAD)' VERSION='$(VERSION)' \
	LIB='$(LIB)' CLI='$(CLI)' cli/packaging/install.sh

.PHONY: cli install uninstall deb test-cli test-install
cli: $(CLI)

$(CLI): $(LIB) FORCE
	@cargo build --release --locked -p eastio-cli --no-default-features --features command

# Under sudo there is often no cargo, and then what `make cli` built is installed.
install: $(if $(shell command -v cargo),$(CLI))
	@$(INSTALLER) install

uninstall:
	@$(INSTALLER) uninstall

deb:
	@rm -rf target/deb
	@$(MAKE) --no-print-directory install DESTDIR='$(abspath target/deb)' PREFIX=/usr
	@cli/packaging/deb.sh target/deb '$(VERSION)' $(DEB)

# Needs Python, gdb, memcached, perf, strace, tmux, and the right to ptrace. ONLY picks tests by name.
test-cli: $(CLI) $(CLI_TEST_PROGRAMS)
	@EASTIO=$(CLI) PROGRAMS=$(BUILD) timeout 600 python3 -m unittest discover -s cli/tests $(if $(ONLY),-k '$(ONLY)')

# Needs root, for a mount namespace in which the package is installed, and cmake, git and pkg-config.
test-install: deb $(CLI_TEST_PROGRAMS)
	@timeout 1800 cli/tests/installs.sh $(DEB) '$(VERSION)' $(BUILD)/bench/servers/threads

$(BUILD)/cli/tests/%: cli/tests/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $< -o $@
