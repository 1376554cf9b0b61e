# Installing and packaging. The programs find their plug-ins in ../lib/rn, so only PREFIX moves them.
PREFIX ?= /usr/local
PYTHONDIR ?= $(shell packaging/python-folder '$(PREFIX)' 2>/dev/null || echo '$(PREFIX)/lib/python3/dist-packages')
ROOT = "$(DESTDIR)$(PREFIX)"
COMPLETIONS = $(ROOT)/share/bash-completion/completions
MANUALS = $(wildcard man/*) $(REFERENCE)
MODULES = $(wildcard python/*.py)
# In an archive there is no git to tell sources from what a demo left behind.
DOCUMENTS = README.md LICENSE $(shell git ls-files docs examples 2>/dev/null | grep . || find docs examples -type f)

$(BUILD)/obj/lib/api/%.o $(BUILD)/obj/tests/api/%.o: private RN_CPPFLAGS += -Iinclude
tidy/%: TIDY_FLAGS += -Iinclude

.PHONY: install uninstall dist deb
install: all ## install into PREFIX (/usr/local), below DESTDIR if that is set
	install -D -t $(ROOT)/bin $(PROGRAMS:%=$(BUILD)/bin/%)
	install -d $(ROOT)/lib/rn $(ROOT)/lib/pkgconfig $(COMPLETIONS)
	for plugin in $(TRAIN_PLUGINS) $(CUDA_LIBRARY); do [ ! -e $$plugin ] || install -m 644 $$plugin $(ROOT)/lib/rn || exit; done
	install -m 644 $(LIBRARY) $(ROOT)/lib
	install -m 644 -D -t $(ROOT)/include include/rn.h
	sed -e 's|@PREFIX@|$(subst $() ,\\ ,$(PREFIX))|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBS@|$(strip $(filter -pthread -fsanitize%,$(RN_LDFLAGS)) $(RN_LDLIBS))|' packaging/rn.pc.in | \
		install -m 644 /dev/stdin $(ROOT)/lib/pkgconfig/rn.pc
	for page in $(MANUALS); do install -m 644 -D -t $(ROOT)/share/man/man$${page##*.} $$page || exit; done
	for program in $(PROGRAMS); do install -m 644 packaging/completion.bash $(COMPLETIONS)/$$program || exit; done
	$(if $(MODULES),install -m 644 -D -t "$(DESTDIR)$(PYTHONDIR)" $(MODULES))
	@for file in $(DOCUMENTS); do \
		install -m $$([ -x $$file ] && echo 755 || echo 644) -D $$file $(ROOT)/share/doc/rn/$$file || exit; done

uninstall: ## remove what install put there
	rm -f $(addprefix $(ROOT)/bin/,$(PROGRAMS)) $(addprefix $(COMPLETIONS)/,$(PROGRAMS))
	rm -f $(ROOT)/lib/librn.a $(ROOT)/lib/pkgconfig/rn.pc $(ROOT)/include/rn.h
	for page in $(notdir $(MANUALS)); do rm -f $(ROOT)/share/man/man$${page##*.}/$$page; done
	for module in $(basename $(notdir $(MODULES))); do \
		rm -f "$(DESTDIR)$(PYTHONDIR)"/$$module.py "$(DESTDIR)$(PYTHONDIR)"/__pycache__/$$module.*.pyc; done
	rm -rf $(ROOT)/lib/rn $(ROOT)/share/doc/rn

dist: ## write the last commit to build/rn-VERSION.tar.gz
	@mkdir -p $(BUILD)
	git archive --prefix=rn-$(VERSION)/ -o $(BUILD)/rn-$(VERSION).tar.gz HEAD

deb: all ## write a Debian package into build/
	rm -rf $(BUILD)/deb
	umask 022; $(MAKE) --no-print-directory --silent install DESTDIR=$(abspath $(BUILD))/deb PREFIX=/usr \
		PYTHONDIR=/usr/lib/python3/dist-packages
	umask 022; packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

test: $(BUILD)/tests/recognize
$(BUILD)/tests/recognize: $(BUILD)/obj/tests/api/recognize.o $(LIBRARY)
	@mkdir -p $(@D)
	$(call SAY,LD)$(LINK) $^ $(RN_LDLIBS) $(LDLIBS) -o $@

# The tests of tests/release copy one build of the archive, which is unoptimised to save time.
QUICK_BUILD := CFLAGS=-O0 SIMD_CFLAGS= WERROR=1 WITHOUT='cuda simd'
.PHONY: test-release
test-release: all dist ## test the last commit's installs, reduced builds and docs; ONLY=REGEX picks test files
	rm -rf $(BUILD)/unpacked && mkdir $(BUILD)/unpacked
	tar -xf $(BUILD)/rn-$(VERSION).tar.gz --strip-components=1 -C $(BUILD)/unpacked
	$(QUICK_BUILD) MAKEFLAGS= $(MAKE) --silent -C $(BUILD)/unpacked BUILD=build
	@$(QUICK_BUILD) $(RUN_TESTS) $(sort $(wildcard tests/release/*.bats))
