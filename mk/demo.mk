.PHONY: demo
demo: all ## train a recogniser of spoken digits and print its error rate; FSDD=FOLDER uses that real corpus
	$(MAKE) -C examples/digits BIN=$(abspath $(BUILD))/bin $(if $(FSDD),FSDD=$(abspath $(FSDD)))
