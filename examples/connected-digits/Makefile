# Strings of spoken digits. `make` joins recordings of single digits, trains one model with four heads, and scores each
# search. The speech is espeak-ng's, unless FSDD names a folder with train.tsv, dev.tsv and test.tsv.
PACKAGES := espeak-ng python3-numpy
SEARCHES := ctc attention joint transducer
include ../experiment.mk

OUT := out/$(if $(FSDD),fsdd,espeak)
SINGLES := $(or $(FSDD),out/singles)
VOICES_train := m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 Andy Annie Denis linda max steph
VOICES_dev := m6 f4
VOICES_test := m7 f5 john belinda
JOIN_train := --rounds 12 --perturb
JOIN_test := --rounds 5

all: $(SEARCHES:%=$(OUT)/%.hypotheses) $(OUT)/aligned.ctm
	@awk -f compare-times.awk $(OUT)/test.ctm $(OUT)/aligned.ctm
	@for search in $(SEARCHES); do \
		printf '%-11s' $$search && rn-score $(OUT)/test.tsv $(OUT)/$$search.hypotheses | grep WER || exit; \
	done

out/singles/%.tsv: ../speak-digits | deps
	../speak-digits $(basename $@) $(VOICES_$*)

$(OUT)/%.tsv: $(SINGLES)/%.tsv join-digits | deps
	./join-digits $(JOIN_$*) $< $(basename $@)

$(OUT)/final.safetensors: digits.py $(OUT)/train.tsv $(OUT)/dev.tsv | $(BIN)/rn-train
	cd $(@D) && $(call train,../../$<)

$(OUT)/%.hypotheses: $(OUT)/final.safetensors $(OUT)/test.tsv
	rn-forward --search $* $^ -o $@

$(OUT)/aligned.ctm: $(OUT)/final.safetensors $(OUT)/test.tsv
	rn-forward --search align $^ -o $@
