# Checks against outside programs. They need Python and a Debian system, and install what they lack.
GLIBC ?= 2.28 2.31 2.34 2.36 2.39 2.41 2.42 2.43
KERNELS ?= 5.10 6.1 6.12
ROUNDS ?= 3

.PHONY: test-servers test-runtimes conformance test-glibc test-kernels test-symbols test-layers docs

# make test-servers [SERVERS="mariadb java"] [WORKERS="1 4"] [AUDIT=1]
test-servers: $(LIB)
	@python3 -m scripts.servers.suite --preload $(LIB) $(if $(WORKERS),--workers '$(WORKERS)') $(if $(AUDIT),--audit) $(SERVERS)

# make test-runtimes [RUNTIMES="node slapd"] [PUBLISH=1]
test-runtimes: $(LIB)
	@python3 -m scripts.runtimes --preload $(LIB) $(if $(filter-out 0,$(PUBLISH)),--publish) $(RUNTIMES)

# make conformance [ONLY='*cancel*'] [WORKERS="1 4"] [ROUNDS=3]
conformance: $(LIB)
	@python3 -m scripts.conformance --preload $(LIB) --rounds '$(ROUNDS)' \
		$(if $(WORKERS),--workers '$(WORKERS)') $(if $(ONLY),--only '$(ONLY)')

# make test-glibc [GLIBC="2.28 2.41"]
test-glibc:
	@scripts/glibc-matrix.sh test $(GLIBC)

# make test-kernels [KERNELS=5.10] [MODES=native,8] [ONLY=signals/]
test-kernels: $(LIB)
	@$(MAKE) --no-print-directory -j"$$(nproc)" c-tests
	@scripts/kernel-matrix.sh $(LIB) $(BUILD) '$(KERNELS)' $(if $(MODES),--modes '$(MODES)') $(ONLY)

test-symbols: $(LIB)
	@scripts/check-symbols.sh $(LIB)

test-layers:
	@python3 -m unittest --quiet scripts.test_layers
	@python3 -m scripts.layers

# Rewrites the generated part of docs/compatibility.md.
docs:
	@UPDATE_DOCS=1 cargo test --locked --quiet --test compatibility
