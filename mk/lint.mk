# The linters. FILES="..." limits them to some files.
FILES ?= $(shell git ls-files --cached --others --exclude-standard)
LINT_FILES = $(wildcard $(FILES))
with_shebang = $(shell awk '/^$(HASH)!.*[ \/]($(1))$$/ { print FILENAME } { nextfile }' $(LINT_FILES) /dev/null)
HASH := \#
C_FILES = $(filter %.c %.h %.cc %.cu %.cuh,$(LINT_FILES))
SHELL_FILES = $(sort $(filter %.sh %.bash %.bats,$(LINT_FILES)) $(call with_shebang,sh|bash))
PYTHON_FILES = $(sort $(filter %.py,$(LINT_FILES)) $(call with_shebang,python3))
# The examples' .py files are configs.
TYPED_FILES = $(filter-out tests/% examples/%.py,$(PYTHON_FILES))
MAN_PAGES = $(filter man/%,$(LINT_FILES))
# A file that needs more flags adds them with `tidy/PATH: TIDY_FLAGS += ...`.
TIDY_FLAGS = $(RN_CPPFLAGS) -Itests -std=c11 -fopenmp-simd $(filter-out -Werror,$(filter -W%,$(RN_CFLAGS)))

# Debian 12 has no ruff. The versions are fixed because new ones find new faults in old code.
PYTHON_LINTERS := ruff==0.17.8 mypy==2.5.0
export PATH := $(abspath $(BUILD))/linters/bin:$(PATH)

.PHONY: deps-lint
deps-lint: ## install the linters
	scripts/install-packages clang-format clang-tidy shellcheck mandoc python3-venv
	python3 -m venv $(BUILD)/linters
	$(BUILD)/linters/bin/pip install --quiet --disable-pip-version-check $(PYTHON_LINTERS)

.PHONY: lint format lint-format lint-tidy lint-shell lint-python lint-man lint-layers
lint: lint-format lint-tidy lint-shell lint-python lint-man lint-layers ## run every linter

format: ## format the C and Python sources
	$(if $(C_FILES),@clang-format -i $(C_FILES))
	$(if $(PYTHON_FILES),@ruff format -q $(PYTHON_FILES))

lint-format:
	$(if $(C_FILES),@clang-format --dry-run --Werror $(C_FILES))

ifneq ($(filter lint lint-tidy,$(MAKECMDGOALS)),)
lint-tidy: $(addprefix tidy/,$(filter %.c,$(LINT_FILES)))
endif
tidy/%: FORCE | $(GENERATED)
	@output=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) 2>&1) || { echo "$$output"; exit 1; }

lint-shell:
	$(if $(SHELL_FILES),@shellcheck -x $(SHELL_FILES))

lint-python:
	$(if $(PYTHON_FILES),@ruff check -q $(PYTHON_FILES) && ruff format -q --diff $(PYTHON_FILES))
	$(if $(TYPED_FILES),@mypy --no-error-summary --cache-dir $(BUILD)/mypy $(TYPED_FILES))

lint-man:
	$(if $(MAN_PAGES),@mandoc -T lint -W warning $(MAN_PAGES))

lint-layers:
	@scripts/check-layers
