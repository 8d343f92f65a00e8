BENCH_BUILD := $(BUILD)/bench
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*/*.c))

.PHONY: demo bench bench-programs
demo: $(LIB) $(addprefix $(BENCH_BUILD)/,servers/threads tools/load tools/on-cpu)
	@scripts/demo.sh $(LIB) $(BENCH_BUILD)

# BENCH holds the driver's options: make bench BENCH=--help
bench: $(LIB) bench-programs
	@python3 -m scripts.bench $(BENCH)

bench-programs: $(BENCH_PROGRAMS)

$(BENCH_PROGRAMS): $(BUILD)/%: %.c $(wildcard bench/*.h bench/*/*.h)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Ibench $< -o $@ $(BENCH_FLAGS)

$(BENCH_BUILD)/threads/openmp: BENCH_FLAGS := -fopenmp

# scripts/servers asks for this one itself, so that only the real servers need OpenSSL's headers.
$(BENCH_BUILD)/tools/replay: bench/tools/replay/main.c $(wildcard bench/*.h bench/tools/*.h bench/tools/replay/*.h)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Ibench $< -o $@ -lssl -lcrypto -lm

# Programs in bench/api/ use the C API.
BENCH_API_PROGRAMS := $(filter $(BENCH_BUILD)/api/%,$(BENCH_PROGRAMS))
$(BENCH_API_PROGRAMS): $(LIB)
$(BENCH_API_PROGRAMS): BENCH_FLAGS := -Ihooks/include -L$(dir $(LIB)) -leastio -Wl,-rpath,$(abspath $(dir $(LIB)))
