# Pronunciations from spellings. `make` splits CMUdict, trains, decodes the test words and scores them.
PACKAGES := pocketsphinx-en-us
DICTIONARY ?= /usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict
include ../experiment.mk

all: out/test.hypotheses
	rn-score out/test.references $<

$(DICTIONARY): | deps

out/train.tsv: $(DICTIONARY) split.awk | out
	LC_ALL=C awk -v out=out -f split.awk $<

out/final.safetensors: g2p.py out/train.tsv | $(BIN)/rn-train
	$(call train,$<)

out/%.hypotheses: out/final.safetensors
	rn-forward --search attention $< out/$*.words -o $@
