# Each tests/unit/**/test_*.c is a cmocka program, linked with tests/support. Each tests/cli/*.bats tests programs.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests/unit -name 'test_*.c')))
CLI_TESTS := $(sort $(wildcard tests/cli/*.bats))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(shell find tests/support -name '*.c')))

$(BUILD)/obj/tests/%.o: RN_CPPFLAGS += -Itests

$(BUILD)/tests/support.a: $(TEST_SUPPORT)
	@mkdir -p $(@D); rm -f $@
	$(call SAY,AR)$(AR) qcs $@ $^

$(BUILD)/tests/unit/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/tests/support.a $(LIBRARY)
	@mkdir -p $(@D)
	$(call SAY,LD)$(LINK) $^ -lcmocka $(RN_LDLIBS) $(LDLIBS) -o $@

RUN_TESTS = RN_BUILD=$(abspath $(BUILD)) RN_FEATURES='$(FEATURES)' RN_SANITIZE='$(SANITIZE)' ONLY='$(ONLY)' tests/run

.PHONY: test test-sanitized
test: all $(UNIT_TESTS) ## run the tests; ONLY=REGEX picks test files by path
	@$(RUN_TESTS) $(UNIT_TESTS) $(CLI_TESTS)

test-sanitized: ## run the tests under ASan and UBSan
	$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized SANITIZE=address,undefined CFLAGS='-Og -g1' \
		CHECKING_CFLAGS=-O2 test
