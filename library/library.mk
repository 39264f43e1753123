# The library's calls carry their kernels within libtilec: every file here is a row of tilec_file.
BUNDLED := $(sort $(shell find library/fmha library/gemm -name '*.tile' -o -name '*.defaults.json'))

# The folders are prerequisites so that removing a file counts as a change.
$(BUILD)/library/bundle.inc: $(BUNDLED) $(sort $(dir $(BUNDLED))) library/library.mk
	@mkdir -p $(@D)
	@for file in $(BUNDLED); do \
	    echo "{\"$${file#library/}\", (const unsigned char[]){"; \
	    od -An -v -tu1 $$file | sed 's/[0-9][0-9]*/&,/g'; \
	    echo "0}, $$(wc -c < $$file)},"; \
	done > $@
$(BUILD)/library/kernels.o tidy/library/kernels.c: $(BUILD)/library/bundle.inc
