# The kernel cases of tests/kernels. They register themselves, so a program links their objects and not an archive.
KERNEL_CASE_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard tests/kernels/*.c)))

$(BUILD)/tests/unit/kernel/test_cases: $(BUILD)/obj/tests/unit/kernel/test_cases.o $(KERNEL_CASE_OBJECTS) \
		$(BUILD)/tests/support.a $(LIBRARY)
	@mkdir -p $(@D)
	$(call SAY,LD)$(LINK) $^ -lcmocka $(RN_LDLIBS) $(LDLIBS) -o $@
