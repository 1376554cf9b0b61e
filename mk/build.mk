# librn.a and the programs.
COMPILE = $(CC) $(RN_CPPFLAGS) $(CPPFLAGS) $(RN_CFLAGS) $(CFLAGS) -MMD -MP -c
LINK = $(CC) $(RN_LDFLAGS) $(LDFLAGS)
LIB_OBJECTS += $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
ifeq ($(V),)
SAY = @printf '  %-4s %s\n' $(1) $@;
endif

.PHONY: all clean FORCE
all: $(LIBRARY) $(PROGRAMS:%=$(BUILD)/bin/%) ## build the library and the programs

# $(call remember,TEXT) rewrites the target only when TEXT changed, so what depends on it is rebuilt just then.
remember = @mkdir -p $(@D); echo '$(subst ','\'',$(1))' >$@.new; if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
BUILD_FLAGS := $(CC) $(VERSION) $(CPPFLAGS) $(RN_CFLAGS) $(CFLAGS) $(SIMD_CFLAGS) $(RN_LDFLAGS) $(LDFLAGS) $(LDLIBS)
FEATURE_FLAGS := $(RN_CPPFLAGS) $(RN_LDLIBS)
$(BUILD)/flags: FORCE
	$(call remember,$(BUILD_FLAGS))
$(BUILD)/features: FORCE
	$(call remember,$(FEATURE_FLAGS))
$(BUILD)/members: FORCE
	$(call remember,$(LIB_OBJECTS))

# A library that comes or goes changes only the sources that ask for it, or that include a header that does.
ASKS_FOR_LIBRARY := $(addprefix -e ,RN_HAVE_ $(shell grep -rl --include='*.h' RN_HAVE_ lib tests | cut -d / -f 2-))
$(patsubst %.c,$(BUILD)/obj/%.o,$(shell grep -rlF --include='*.c' $(ASKS_FOR_LIBRARY) lib cmd tests)): $(BUILD)/features

$(BUILD)/obj/%.o: %.c $(BUILD)/flags | $(GENERATED)
	@mkdir -p $(@D)
	$(call SAY,CC)$(COMPILE) $< -o $@

# `q` appends, so objects of the same name from different folders all get in.
$(LIBRARY): $(LIB_OBJECTS) $(BUILD)/members
	@rm -f $@
	$(call SAY,AR)$(AR) qcs $@ $(LIB_OBJECTS)

define program
$(BUILD)/bin/$(1): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard cmd/$(1)/*.c)) $(LIBRARY)
	@mkdir -p $$(@D)
	$$(call SAY,LD)$$(LINK) $$^ $$(RN_LDLIBS) $$(LDLIBS) -o $$@
endef
$(foreach name,$(PROGRAMS),$(eval $(call program,$(name))))

clean: ## remove what was built
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
