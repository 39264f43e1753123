# The differential fuzzer: make fuzz FUZZ_SEED=1 FUZZ_COUNT=5000
FUZZ_SEED ?= 1
FUZZ_COUNT ?= 5000

$(BUILD)/tilec-fuzz: $(BUILD)/tests/fuzz/driver/main.o $(call helpers_of,tests/fuzz/) $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) -o $@

.PHONY: fuzz fuzz-planted
fuzz: $(BUILD)/tilec-fuzz
	@mkdir -p $(BUILD)/fuzzed
	TILEC_CACHE_DIR=$(BUILD)/fuzzed/cache $< --seed $(FUZZ_SEED) --count $(FUZZ_COUNT) --save $(BUILD)/fuzzed

fuzz-planted: $(BUILD)/tilec-fuzz
	tests/fuzz/planted.sh $(BUILD)

-include $(BUILD)/tests/fuzz/driver/main.d
