# From a table of recordings to a word error rate. This is `make demo`. espeak-ng speaks the digits, and the test has
# other voices than the training. FSDD=FOLDER takes the Free Spoken Digit Dataset instead.
PACKAGES := espeak-ng
include ../experiment.mk

VOICES_train := m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 Andy Annie Denis linda max steph
VOICES_dev := m6
VOICES_test := m7 f4 f5 john belinda

OUT := out/$(if $(FSDD),fsdd,espeak)
DATA := $(if $(and $(FSDD),$(wildcard $(FSDD)/train.tsv)),$(FSDD),$(OUT))

all: $(OUT)/final.safetensors $(DATA)/test.tsv
	rn-dump-dataset $(DATA)/test.tsv | rn-forward --search ctc $< | rn-score $(DATA)/test.tsv -

$(OUT)/final.safetensors: digits.py $(DATA)/train.tsv $(DATA)/dev.tsv | $(BIN)/rn-train
	$(call train,$< ++train $(DATA)/train.tsv ++dev $(DATA)/dev.tsv ++model $(OUT)/model ++learning_rate_file $(OUT)/rates)

out/espeak/%.tsv: | deps
	../speak-digits $(basename $@) $(VOICES_$*)

out/fsdd/%.tsv:
	@mkdir -p $(@D)
	./list-fsdd $* $(FSDD) >$@
