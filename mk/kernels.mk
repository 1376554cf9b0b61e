# The CPU kernels. Each file in simd/ is compiled once for each instruction set of the target.
TARGET_CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ISAS_x86_64 := avx512 avx2
ISAS_aarch64 := neon
ISAS := $(ISAS_$(TARGET_CPU)) baseline
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl
isa_flags = -DRN_ISA=$(1) -DRN_ISA_$(1) $(ISA_FLAGS_$(1))
# Contracting only where the source says so keeps a loop's body and its tail rounding alike. Tracking variables
# through unrolled vector code is what takes a compiler longest, so debugging information is limited to lines.
SIMD_CFLAGS ?= $(if $(SANITIZE),,-O3) -ffp-contract=off $(if $(filter -g%,$(CFLAGS)),-g1)

SIMD_SOURCES := $(filter lib/kernel/cpu/simd/%,$(LIB_SOURCES))
REF_SOURCES := $(filter lib/kernel/cpu/ref/%,$(LIB_SOURCES))
LIB_SOURCES := $(filter-out $(SIMD_SOURCES) $(REF_SOURCES),$(LIB_SOURCES))
SIMD_OBJECTS := $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/obj/%.$(isa).o))

define simd_rule
$(BUILD)/obj/%.$(1).o: %.c $(BUILD)/flags
	@mkdir -p $$(@D)
	$$(call SAY,CC)$$(COMPILE) $$(SIMD_CFLAGS) $(call isa_flags,$(1)) $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call simd_rule,$(isa))))

# One object, because the tables' weak references would not pull members out of an archive.
LIB_OBJECTS += $(BUILD)/obj/cpu_kernels.o
$(BUILD)/obj/cpu_kernels.o: $(SIMD_OBJECTS) $(REF_SOURCES:%.c=$(BUILD)/obj/%.o)
	$(call SAY,LD)$(CC) -r -nostdlib $^ -o $@

tidy/lib/kernel/cpu/simd/%: TIDY_FLAGS += $(call isa_flags,$(firstword $(ISAS)))

# oneDNN and OpenBLAS are loaded at run time, so the build needs neither. WITHOUT=blas never loads them.
ifeq ($(filter blas all,$(WITHOUT)),)
FEATURES += blas
RN_CPPFLAGS += -DRN_HAVE_BLAS
endif
DEBIAN_PACKAGES += libdnnl-dev libopenblas-openmp-dev
