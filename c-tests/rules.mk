# Every c-tests/GROUP/NAME.c or NAME.cc is a program, and every libNAME.c a shared object.
# To build against another C library, set BUILD, CC, CXX, TEST_CFLAGS and TEST_LDFLAGS.
TEST_SOURCES := $(filter-out c-tests/support/%,$(wildcard c-tests/*/*.c c-tests/*/*.cc))
TEST_PLUGINS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard c-tests/*/lib*.c))
TEST_PROGRAMS := $(filter-out $(TEST_PLUGINS:.so=),$(addprefix $(BUILD)/,$(basename $(TEST_SOURCES))))
TEST_LINKED := $(filter $(BUILD)/c-tests/api/% $(BUILD)/c-tests/examples/%,$(TEST_PROGRAMS))
TEST_HEADERS := $(wildcard c-tests/*/*.h hooks/include/*.h)
TEST_SUPPORT := $(BUILD)/c-tests/support/libsupport.a
TEST_FLAGS = -Ic-tests/support -Ihooks/include $(TEST_CFLAGS)
TEST_LIBS = $(TEST_SUPPORT) $(TEST_LDFLAGS) -ldl -lrt -lm

.PHONY: c-tests test
c-tests: $(TEST_PROGRAMS) $(TEST_PLUGINS)

test: $(LIB) $(CHECKED_LIB)
	@$(MAKE) --no-print-directory -j"$$(nproc)" c-tests
	@scripts/run-tests.sh --cargo --build $(BUILD) --library $(LIB) --checked $(CHECKED_LIB)

$(TEST_LINKED): TEST_LIBS += -L$(dir $(LIB)) -Wl,-rpath,$(abspath $(dir $(LIB))) -leastio
$(TEST_LINKED): | $(LIB)

# An archive, so that a program with its own main() takes only the helpers.
$(TEST_SUPPORT): $(patsubst %.c,$(BUILD)/%.o,$(wildcard c-tests/support/*.c))
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/c-tests/support/%.o: c-tests/support/%.c $(wildcard c-tests/support/*.h)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(TEST_FLAGS) -c -o $@ $<

$(BUILD)/c-tests/%.so: c-tests/%.c $(TEST_HEADERS)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(TEST_FLAGS) -shared -fPIC -o $@ $< $(TEST_LDFLAGS)

$(BUILD)/c-tests/%: c-tests/%.c $(TEST_SUPPORT) $(TEST_HEADERS)
	@mkdir -p $(@D) && echo "CC  $<"
	@$(CC) $(CFLAGS) $(TEST_FLAGS) -o $@ $< $(TEST_LIBS)

$(BUILD)/c-tests/%: c-tests/%.cc $(TEST_SUPPORT) $(TEST_HEADERS)
	@mkdir -p $(@D) && echo "CXX $<"
	@$(CXX) $(CXXFLAGS) $(TEST_FLAGS) -o $@ $< $(TEST_LIBS)
