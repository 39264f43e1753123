# Testing on a real GPU: make test-gpu, or only some of it with ONLY='library/fmha fuzz'.
GPU_SUITES := $(foreach folder,library examples language,$(filter $(BUILD)/tests/$(folder)/%,$(SUITES)))

.PHONY: gpu-tests test-gpu
gpu-tests: $(BUILD)/tilec $(BUILD)/tilec-fuzz $(GPU_SUITES) $(LLAMA)
test-gpu: setup
	@$(MAKE) -s $(PARALLEL) gpu-tests
	@TILEC_CACHE_DIR=$(TEST_CACHE) tests/gpu.sh $(BUILD) $(ONLY)

# Needs no GPU.
.PHONY: test-nvrtc
test-nvrtc: $(BUILD)/tests/library/test_defaults
	@TEST_NVRTC=1 CK_RUN_CASE=nvrtc $<
