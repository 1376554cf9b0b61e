# Strings of spoken digits. `make` joins recordings of single digits, trains one model with four heads, and scores each
# search. The speech is espeak-ng's, unless FSDD names a folder with train.tsv, dev.tsv and test.tsv.
PACKAGES := espeak-ng python3-numpy
SEARCHES := ctc attention joint transducer
include ../experiment.mk

SINGLES := $(or $(FSDD),out/singles)
VOICES_train := m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 Andy Annie Denis linda max steph
VOICES_dev := m6 f4
VOICES_test := m7 f5 john belinda
JOIN_train := --rounds 12 --perturb
JOIN_test := --rounds 5

all: $(SEARCHES:%=out/%.hypotheses) out/aligned.ctm
	@awk -f compare-times.awk out/test.ctm out/aligned.ctm
	@for search in $(SEARCHES); do \
		printf '%-11s' $$search && rn-score out/test.tsv out/$$search.hypotheses | grep WER || exit; \
	done

out/singles/%.tsv: ../speak-digits | deps
	../speak-digits $(basename $@) $(VOICES_$*)

out/%.tsv: $(SINGLES)/%.tsv join-digits | deps
	./join-digits $(JOIN_$*) $< $(basename $@)

out/final.safetensors: digits.py out/train.tsv out/dev.tsv | $(BIN)/rn-train
	$(call train,$<)

out/%.hypotheses: out/final.safetensors out/test.tsv
	rn-forward --search $* $^ -o $@

out/aligned.ctm: out/final.safetensors out/test.tsv
	rn-forward --search align $^ -o $@
