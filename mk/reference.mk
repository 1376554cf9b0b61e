# rn-reference(5) is written by a program that walks the library's option tables.
REFERENCE := $(BUILD)/man/rn-reference.5

$(BUILD)/write-reference: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tools/reference/*.c)) $(LIBRARY)
	$(call SAY,LD)$(LINK) $^ $(RN_LDLIBS) $(LDLIBS) -o $@

$(REFERENCE): $(BUILD)/write-reference
	@mkdir -p $(@D)
	$(call SAY,GEN)$< >$@

all: $(REFERENCE)
