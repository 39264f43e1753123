# `make help` lists the targets.
BUILD ?= build
CFLAGS ?= -O2 -g
VERSION := 0.1.0
ABI := 0
DEPS := $(CURDIR)/.deps

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Werror
LANGUAGE := -std=c11 -D_GNU_SOURCE -I. -I$(BUILD) -I$(BUILD)/frontend
INSTRUMENT := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) -fPIC -fvisibility=hidden -pthread $(WARNINGS) $(INSTRUMENT) $(CFLAGS)
LINK = $(CC) -pthread $(INSTRUMENT) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
LIBS := -ljansson -lelf -ldw -lxxhash -ldl -lm

LIBRARY_FOLDERS := $(filter-out runtime/compile/worker, \
    $(shell find support ir frontend passes codegen sim runtime reference library -type d))
LIBRARY_SOURCES := $(wildcard $(LIBRARY_FOLDERS:%=%/*.c))
GRAMMARS := $(wildcard $(LIBRARY_FOLDERS:%=%/*.[ly]))
EMBEDDED := $(wildcard codegen/*.hip cli/explain/*.css cli/explain/*.js)
IN_HEADERS := $(shell sed -n 's/^.include "\(.*\)\.inc"/\1/p' codegen/header/embed.c)
COMMAND_SOURCES := $(filter-out cli/main.c,$(wildcard cli/*.c cli/explain/*.c))
SUITE_SOURCES := $(wildcard tests/*/test_*.c tests/*/*/test_*.c)

objects = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES) $(GRAMMARS))
GENERATED := $(patsubst %,$(BUILD)/%.inc,$(EMBEDDED) $(IN_HEADERS) cli/fetch_rocm.py) \
    $(patsubst %.y,$(BUILD)/%.h,$(filter %.y,$(GRAMMARS)))
SUITES := $(SUITE_SOURCES:%.c=$(BUILD)/%)
INTERNAL := $(BUILD)/libinternal.a
WORKER := $(BUILD)/tilec-worker
WORKER_DIR ?= $(abspath $(BUILD))
KERNELS := $(BUILD)/kernels

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.SUFFIXES:
.PHONY: all help clean setup demo test suites test-library test-sanitized test-threads test-models \
    bench fuzz-readers format lint FORCE

all: $(BUILD)/tilec $(BUILD)/libtilec.so $(BUILD)/libtilec.a $(WORKER)

help:
	@echo 'make                  the command and the libraries, in $(BUILD)/'
	@echo 'make setup            install what is missing'
	@echo 'make demo             set up, build, and run attention against a reference'
	@echo 'make install          into PREFIX (/usr/local), under DESTDIR; uninstall undoes it'
	@echo 'make dist             the release archive, in $(BUILD)/'
	@echo 'make wheel            the Python package, in $(BUILD)/wheel/'
	@echo 'make test             set up, build, and run every suite'
	@echo 'make suites           only run them; ONLY=sim or ONLY=cli/test_run picks some'
	@echo 'make test-library     the kernel library in full: mixed features, every target'
	@echo 'make test-gpu         the library and the fuzzer on the GPU that is here'
	@echo 'make test-kfd         only the tests on the real HIP runtime, over a mock driver'
	@echo 'make test-mutants     plant faults in the library, and count those that tilec check finds'
	@echo 'make test-llvm        the library and the fuzzer through clang-22; test-llvm-23 for gfx1170'
	@echo 'make test-nvrtc       every library kernel compiles for sm_80 and sm_90a, if NVRTC is here'
	@echo 'make test-install     the archive and make install, used from C, CMake and mingw-w64'
	@echo 'make test-released    programs, kernels and files of the released commit still work'
	@echo 'make test-sanitized   the suites under ASan and UBSan'
	@echo 'make test-threads     the suite for threads under ThreadSanitizer'
	@echo 'make test-python      the Python package and its installation (fetches PyTorch)'
	@echo 'make test-yardstick   the checks and the sweep of make bench-kernels (fetches Triton)'
	@echo 'make test-models      GPT-2 and SmolLM2 against PyTorch (fetches them), and every transformers model'
	@echo 'make bench            every benchmark: kernels, compiling, launching, the simulator'
	@echo 'make bench-kernels    only the kernels, beside Triton (fetches it); BENCH=--help for less'
	@echo 'make bench-gpu        on the GPU that is here, beside PyTorch and Triton; BENCH=--help'
	@echo 'make fuzz             random programs against the reference: FUZZ_COUNT from FUZZ_SEED'
	@echo 'make fuzz-planted     show that the fuzzer catches faults planted in a copy'
	@echo 'make fuzz-readers     libFuzzer on each file reader, for FUZZ_SECONDS each'
	@echo 'make format, lint     apply clang-format; check the style of C and Python'

# On every core, unless -j was given.
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# These goals need no comgr on a machine with an NVIDIA GPU. All others use the simulator.
GPU_GOALS := all setup demo install test-gpu bench-gpu
SIMULATED_GOALS = $(filter-out $(GPU_GOALS),$(MAKECMDGOALS))
setup:
	@scripts/setup.sh tools
	@$(MAKE) -s $(PARALLEL) $(BUILD)/tilec
	@scripts/setup.sh $(if $(SIMULATED_GOALS),rocm,compiler) $(BUILD)/tilec \
	    $(if $(filter test%,$(SIMULATED_GOALS)),--force)

demo: setup
	@echo 'building'
	@$(MAKE) -s $(PARALLEL) all $(BUILD)/examples/host/attention
	$(BUILD)/examples/host/attention

test: setup
	@tests/total.sh $(MAKE) -s -k $(PARALLEL) --output-sync=target all suites

clean:
	rm -rf $(BUILD)

# ---- Objects

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) $(DEFINES) -MMD -MP -c $< -o $@

$(BUILD)/%.c $(BUILD)/%.h: %.y
	@mkdir -p $(@D)
	bison -Wall -Werror --defines=$(BUILD)/$*.h -o $(BUILD)/$*.c $<

$(BUILD)/%.c: %.l
	@mkdir -p $(@D)
	flex -o $@ $<

$(call objects,$(GRAMMARS)): %.o: %.c | $(GENERATED)
	$(COMPILE) -Wno-unused-function -Wno-unused-parameter -Wno-unused-but-set-variable \
	    -Wno-sign-compare -Wno-missing-prototypes -MMD -MP -c $< -o $@

# A text file as comma-separated bytes, with no NUL at the end.
$(BUILD)/%.inc: %
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

# Rewritten only when it changes. The hash keeps one build from using another's cache entries.
HASHED := $(sort $(LIBRARY_SOURCES) $(GRAMMARS) $(EMBEDDED) $(wildcard runtime/compile/worker/* \
    $(foreach folder,$(LIBRARY_FOLDERS),$(folder)/*.h $(folder)/*.def)))
$(BUILD)/runtime/compile/locate.o $(BUILD)/runtime/installation.o: $(BUILD)/build_facts.h
$(BUILD)/build_facts.h: FORCE
	@mkdir -p $(@D)
	@printf '#define TILEC_%s "%s"\n' VERSION $(VERSION) WORKER_DIR '$(WORKER_DIR)' DEPS_DIR '$(DEPS)' \
	    KERNELS_DIR '$(abspath $(KERNELS))' SOURCE_HASH $$(cat $(HASHED) | sha256sum | cut -c -32) > $@.$$$$; \
	if cmp -s $@.$$$$ $@; then rm $@.$$$$; else mv $@.$$$$ $@; fi

# ---- What is shipped

$(BUILD)/tilec: $(BUILD)/cli/main.o $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) -o $@

$(WORKER): $(call objects,$(wildcard runtime/compile/worker/*.c) $(wildcard support/*.c))
	$(LINK) $^ $(LIBS) -o $@

# What `tilec --library-dir` names: the library's kernels and the two examples, as links.
KERNEL_FILES := $(shell find library examples -name '*.tile' -o -name '*.defaults.json')
KERNEL_LINKS := $(patsubst examples/%,$(KERNELS)/%,$(KERNEL_FILES:library/%=$(KERNELS)/%))
$(KERNEL_LINKS): $(KERNELS)/%: | $$(wildcard library/$$* examples/$$*)
	@mkdir -p $(@D)
	@ln -sfr $| $@
all suites $(WORKER): | $(KERNEL_LINKS)

link_shared = $(LINK) -shared -Wl,-soname,libtilec.so.$(ABI),--version-script=runtime/exports.map \
    $(1) $(LIBS) -o $(2)
$(BUILD)/libtilec.so.$(VERSION): $(LIBRARY_OBJECTS) runtime/exports.map | $(WORKER)
	$(call link_shared,$(LIBRARY_OBJECTS),$@)

$(BUILD)/libtilec.so: $(BUILD)/libtilec.so.$(VERSION)
	ln -sf $(<F) $@.$(ABI)
	ln -sf $(<F) $@

# One object with only the tilec_ names global, so that none clashes with a program's own.
define link_static
$(CC) -r -nostdlib $(1) -o $(2:.a=.o)
objcopy --localize-hidden $(3) $(2:.a=.o)
@rm -f $(2)
$(AR) rcs $(2) $(2:.a=.o)
endef
$(BUILD)/libtilec.a: $(LIBRARY_OBJECTS) | $(WORKER)
	$(call link_static,$^,$@)

include library/library.mk
include packaging/install.mk

# The examples see only what a user's program does.
HOST_EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/host/*.c))
$(HOST_EXAMPLES): $(BUILD)/%: %.c $(BUILD)/libtilec.so
	@mkdir -p $(@D)
	$(LINK) $(WARNINGS) -Iruntime $< -L$(BUILD) -Wl,-rpath,'$$ORIGIN/../..' -ltilec -lm -o $@

GPT2 := $(BUILD)/examples/gpt2/gpt2
LLAMA := $(BUILD)/examples/llama/llama
$(GPT2): $(wildcard examples/gpt2/*.[ch])
$(LLAMA): $(wildcard examples/llama/*.[ch])
$(GPT2) $(LLAMA): $(wildcard examples/decoding/*.[ch]) $(BUILD)/libtilec.so
	@mkdir -p $(@D)
	$(LINK) $(WARNINGS) -Iruntime $(filter %.c,$^) -L$(BUILD) -Wl,-rpath,'$$ORIGIN/../..' -ltilec \
	    -ljansson -lm -o $@

# With every symbol visible, for the command and the tests.
$(INTERNAL): $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES))
	@rm -f $@
	@$(AR) qcsT $@ $^

# ---- Tests

TEST_CACHE ?= $(abspath $(BUILD))/test-cache
TEST_DEFINES = -DBUILD_DIR='"$(BUILD)"' -DTEST_CACHE='"$(TEST_CACHE)"'
$(BUILD)/tests/%.o $(BUILD)/bench/%.o: DEFINES = $(TEST_DEFINES)

$(BUILD)/libtests.a: $(call objects,$(wildcard tests/*.c))
	@rm -f $@
	@$(AR) qcsT $@ $^

helpers_of = $(call objects,$(filter-out $(SUITE_SOURCES),$(wildcard $(dir $(1))*.c)))
$(SUITES): $(BUILD)/%: $(BUILD)/%.o $$(call helpers_of,$$*) $(BUILD)/libtests.a $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) $$(pkg-config --libs check) -o $@

DOUBLES := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/doubles/*.c))
$(DOUBLES): %.so: %.o $(INTERNAL)
	$(LINK) -shared $^ $(LIBS) -o $@

RUNS := $(patsubst tests/%.c,run/%,$(SUITE_SOURCES))
.PHONY: $(RUNS)
suites: $(if $(ONLY),$(filter $(ONLY:%=run/%%),$(RUNS)),$(RUNS))
$(RUNS): run/%: $(BUILD)/tests/%
	@$<
$(filter run/runtime/% run/cli/% run/examples/% run/passes/%,$(RUNS)): $(BUILD)/tilec $(DOUBLES)
run/library/fmha/test_interface: $(HOST_EXAMPLES) $(DOUBLES)
run/runtime/test_library: $(BUILD)/libtilec.a $(HOST_EXAMPLES)
run/library/test_gemm_call: $(DOUBLES)
run/library/test_gpt2: $(GPT2)
run/library/test_llama: $(LLAMA)

# With TEST_WIDE set, these suites add the cases that take too long for `make test`.
LIBRARY_RUNS := $(filter run/library/%,$(RUNS))
test-library: setup
	@TEST_WIDE=1 tests/total.sh $(MAKE) -s -k $(PARALLEL) --output-sync=target all $(LIBRARY_RUNS)

# The sanitized builds share this one's cache, since comgr itself is not under test.
SANITIZED = tests/total.sh $(MAKE) -s -k $(PARALLEL) --output-sync=target \
    CFLAGS='-O1 -g' TEST_CACHE=$(TEST_CACHE)
# Up to GCC 13, LeakSanitizer crashes if a loaded library's thread-local block happens to start 16
# bytes into a page (google/sanitizers, issue 1322). It still scans those blocks without the hook.
test-sanitized: export ASAN_OPTIONS := $(ASAN_OPTIONS):intercept_tls_get_addr=0
test-sanitized:
	@+$(SANITIZED) BUILD=$(BUILD)/asan SANITIZE=address,undefined suites
test-threads:
	@+$(SANITIZED) BUILD=$(BUILD)/tsan SANITIZE=thread run/runtime/test_threads

test-models: setup
	@$(MAKE) -s $(PARALLEL) python $(GPT2) $(LLAMA)
	@scripts/setup.sh python models $(TORCH_REQUIREMENTS)
	$(DEPS)/models/bin/python tests/models/gguf_formats.py $(BUILD)/tilec
	$(DEPS)/models/bin/python tests/models/gpt2_attention.py $(BUILD)/tilec
	$(DEPS)/models/bin/python tests/models/decoding.py $(GPT2)
	$(DEPS)/models/bin/python tests/models/decoding.py $(LLAMA)
	TEST_MODELS=1 $(PYTEST) -s -m models tests/python/test_transformers.py
	HF_HUB_OFFLINE=1 $(PACKAGE_PYTHON) tests/python/architectures.py

include $(wildcard tests/*.mk tests/*/*.mk)
include python/python.mk

# ---- Fuzzing the readers

FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
READERS ?= tile ir arrays json code_object
FUZZED := $(BUILD)/fuzz/tests/readers
$(READERS:%=$(BUILD)/tests/readers/%): $(BUILD)/%: $$(call objects,$$(wildcard $$*.c $$*_mutator.c)) \
    $(BUILD)/tests/readers/reader.o $(INTERNAL)
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

fuzz-readers: all
	@scripts/setup.sh packages clang libclang-rt-dev
	@$(MAKE) -s $(PARALLEL) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' SANITIZE=fuzzer-no-link,address,undefined \
	    CFLAGS='-O1 -g -D__SANITIZE_ADDRESS__ -Wno-error' $(READERS:%=$(FUZZED)/%)
	@set -e; for reader in $(READERS); do \
	    tests/readers/seed.sh $$reader $(FUZZED)/$$reader.corpus $(BUILD)/tilec; \
	    $(FUZZED)/$$reader -max_total_time=$(FUZZ_SECONDS) -timeout=20 -verbosity=0 -print_final_stats=1 \
	        -artifact_prefix=$(FUZZED)/$$reader. $(FUZZED)/$$reader.corpus; \
	done

# ---- Benchmarks

BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))
$(BENCHMARKS): %: %.o $(INTERNAL) | $(WORKER) $(DOUBLES)
	$(LINK) $^ $(LIBS) -o $@

PROBE := $(BUILD)/bench/yardstick/probe.so
$(PROBE): $(call objects,$(wildcard bench/yardstick/*.c)) $(INTERNAL) | $(WORKER)
	$(LINK) -shared $^ $(LIBS) -o $@

include bench/gpu/gpu.mk

BENCH_PYTHON := $(DEPS)/bench/bin/python
.PHONY: bench-kernels
bench-kernels: $(PROBE) $(BUILD)/tilec | $(KERNEL_LINKS)
	@scripts/setup.sh python bench triton numpy
	@$(BENCH_PYTHON) -m bench.yardstick --build $(BUILD) $(BENCH)

bench: setup
	@$(MAKE) -s $(PARALLEL) all $(BENCHMARKS) $(PROBE)
	@scripts/setup.sh packages python3 llvm-22
	@status=0; python3 bench/hot_loops.py $(BUILD)/tilec || status=1; \
	$(MAKE) -s bench-kernels || status=1; \
	for benchmark in $(BENCHMARKS); do $$benchmark || status=1; done; exit $$status

# ---- Style

C_FILES = $(shell find $(LIBRARY_FOLDERS) cli python tests bench examples -name '*.[ch]' | sort -u)
format:
	clang-format -i $(C_FILES)

# clang-tidy 14 knows no _Float16 on x86, which the host examples use.
lint: $$(addprefix tidy/,$$(filter-out examples/%,$$(filter %.c,$$(C_FILES))))
	@clang-format --dry-run --Werror $(C_FILES)
	@scripts/setup.sh python lint ruff mypy numpy
	$(DEPS)/lint/bin/ruff check -q . && $(DEPS)/lint/bin/ruff format -q --check . && $(DEPS)/lint/bin/mypy

tidy/%: $(GENERATED) $(BUILD)/build_facts.h FORCE
	@report=$$(clang-tidy --quiet $* -- $(LANGUAGE) $(TEST_DEFINES) 2>&1) || { echo "$$report"; exit 1; }

OBJECT_FOLDERS := $(LIBRARY_FOLDERS) runtime/compile/worker cli cli/explain tests tests/* tests/library/fmha \
    bench bench/* examples/*
-include $(wildcard $(OBJECT_FOLDERS:%=$(BUILD)/%/*.d))
