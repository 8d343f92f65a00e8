# Long-running searches for faults. Each program is built from the sources in its directory;
# those in signals/ serve two.
SCRIPTS ?= 2000
SEED ?= 1
REPLAY ?= $(wildcard tests/stress/differential/kept/*.script)
SOAK_SECONDS ?= 30
CONNECTIONS ?= 2000

# SUBJECT=native leaves the library out, which checks the stress programs themselves.
SUBJECT ?= $(LIB)
STRESS_LIB := $(filter $(LIB),$(SUBJECT))
STRESS_ENV := $(if $(WORKERS),EASTIO_WORKERS='$(WORKERS)')
STRESS_PROGRAMS := differential soak faults

stress_objects = $(patsubst %.cc,$(BUILD)/%.o,$(wildcard tests/stress/$1/*.cc))
$(foreach name,$(STRESS_PROGRAMS),$(eval $(BUILD)/tests/stress/$(name)/$(name): $(call stress_objects,$(name))))
$(BUILD)/tests/stress/differential/differential $(BUILD)/tests/stress/soak/soak: $(call stress_objects,signals)

$(foreach name,$(STRESS_PROGRAMS),$(BUILD)/tests/stress/$(name)/$(name)):
	@$(CXX) $(CXXFLAGS) $^ -o $@

$(BUILD)/tests/stress/%.o: tests/stress/%.cc
	@mkdir -p $(@D)
	@echo "compiling $<"
	@$(CXX) $(CXXFLAGS) -std=gnu++17 -MMD -MP -c $< -o $@

-include $(wildcard $(BUILD)/tests/stress/*/*.d)

.PHONY: differential soak test-faults

# make differential [SCRIPTS=N] [SEED=N] [WORKERS=N] [REPLAY=FILE]
differential: $(BUILD)/tests/stress/differential/differential $(STRESS_LIB)
	@$(STRESS_ENV) $< $(SUBJECT) '$(SEED)' '$(SCRIPTS)' $(REPLAY)

# make soak [SOAK_SECONDS=N] [CONNECTIONS=N] [SEED=N] [WORKERS=N]
soak: $(BUILD)/tests/stress/soak/soak $(STRESS_LIB)
	@$(STRESS_ENV) $< $(SUBJECT) '$(SEED)' '$(SOAK_SECONDS)' '$(CONNECTIONS)'

# make test-faults [WORKERS=N] [ONLY='RLIMIT*']; needs root, for chroot and RLIMIT_NPROC
test-faults: $(BUILD)/tests/stress/faults/faults $(STRESS_LIB)
	@$(STRESS_ENV) $< $(SUBJECT) '$(or $(ONLY),*)'
