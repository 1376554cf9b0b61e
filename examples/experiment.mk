# What the experiments share. Each one's Makefile sets PACKAGES, the Debian packages with its data, and includes this.
ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/..)
BIN ?= $(ROOT)/build/bin
export PATH := $(BIN):$(PATH)
SHELL := bash
.SHELLFLAGS := -o pipefail -c
MAKEFLAGS += --no-print-directory --no-builtin-rules
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.NOTPARALLEL:
.PHONY: all deps clean

deps:
	@$(ROOT)/scripts/install-packages $(PACKAGES)

clean:
	rm -rf out

out:
	mkdir -p $@

$(BIN)/rn-train:
	$(MAKE) -C $(ROOT)

# $(call train,CONFIG) trains, or goes on after an interruption, and links the target to the last checkpoint.
define train
rn-train $(1) $(TRAIN_FLAGS)
ln -sf "$$(cd $(@D) && printf '%s\n' model.[0-9][0-9][0-9].safetensors | tail -n 1)" $@
endef
