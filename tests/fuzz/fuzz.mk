# The differential fuzzer: make fuzz FUZZ_SEED=1 FUZZ_COUNT=5000. Each job takes a run of seeds.
FUZZ_SEED ?= 1
FUZZ_COUNT ?= 5000
FUZZ_JOBS ?= $(shell nproc)
FUZZ_SHARE = $$((($(FUZZ_COUNT) + $(FUZZ_JOBS) - 1) / $(FUZZ_JOBS)))

$(BUILD)/tilec-fuzz: $(BUILD)/tests/fuzz/driver/main.o $(call helpers_of,tests/fuzz/) $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) -o $@

.PHONY: fuzz fuzz-planted
fuzz: $(BUILD)/tilec-fuzz
	@mkdir -p $(BUILD)/fuzzed
	seq $(FUZZ_SEED) $(FUZZ_SHARE) $$(($(FUZZ_SEED) + $(FUZZ_COUNT) - 1)) | \
	    TILEC_CACHE_DIR=$(BUILD)/fuzzed/cache xargs -P $(FUZZ_JOBS) -n 1 \
	    $< --count $(FUZZ_SHARE) --save $(BUILD)/fuzzed --seed

fuzz-planted: $(BUILD)/tilec-fuzz
	tests/fuzz/planted.sh $(BUILD)

-include $(BUILD)/tests/fuzz/driver/main.d
