# The benchmark of matrix products and convolutions.
$(BUILD)/bench/kernels: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard bench/kernels/*.c)) $(LIBRARY)
	@mkdir -p $(@D)
	$(call SAY,LD)$(LINK) $^ $(RN_LDLIBS) $(LDLIBS) -o $@

.PHONY: bench-kernels
bench-kernels: $(BUILD)/bench/kernels ## time matrix products and convolutions, beside oneDNN and OpenBLAS
	$< $(ARGS)
