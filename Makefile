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

LIBRARY_FOLDERS := support ir frontend passes codegen runtime runtime/sim
LIBRARY_SOURCES := $(wildcard $(LIBRARY_FOLDERS:%=%/*.c))
GRAMMARS := $(wildcard frontend/*.l frontend/*.y)
EMBEDDED := $(wildcard codegen/*.hip)
COMMAND_SOURCES := $(filter-out cli/main.c,$(wildcard cli/*.c))
SUITE_SOURCES := $(wildcard tests/*/test_*.c)

objects = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_SOURCES) $(GRAMMARS))
GENERATED := $(EMBEDDED:%=$(BUILD)/%.inc) $(if $(wildcard frontend/parser.y),$(BUILD)/frontend/parser.h)
SUITES := $(SUITE_SOURCES:%.c=$(BUILD)/%)
INTERNAL := $(BUILD)/libinternal.a
WORKER := $(BUILD)/tilec-worker
WORKER_DIR ?= $(abspath $(BUILD))

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.SUFFIXES:
.PHONY: all help clean suites test-sanitized format FORCE

all: $(WORKER) $(if $(wildcard passes/passes.c),$(BUILD)/tilec $(BUILD)/libtilec.so $(BUILD)/libtilec.a,$(INTERNAL))

help:
	@echo 'make                         the command and the libraries, in $(BUILD)/'
	@echo 'make -j suites               run every suite; ONLY=sim or ONLY=sim/test_lds picks some'
	@echo 'make -j test-sanitized       the same under ASan and UBSan'
	@echo 'make format                  apply clang-format'

clean:
	rm -rf $(BUILD)

# ---- Objects

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) $(DEFINES) -MMD -MP -c $< -o $@

$(BUILD)/frontend/parser.c $(BUILD)/frontend/parser.h &: frontend/parser.y
	@mkdir -p $(@D)
	bison -Wall -Werror --defines=$(BUILD)/frontend/parser.h -o $(BUILD)/frontend/parser.c $<

$(BUILD)/frontend/scanner.c: frontend/scanner.l
	@mkdir -p $(@D)
	flex -o $@ $<

$(BUILD)/frontend/parser.o $(BUILD)/frontend/scanner.o: %.o: %.c | $(GENERATED)
	$(COMPILE) -Wno-unused-function -Wno-unused-parameter -Wno-unused-but-set-variable \
	    -Wno-sign-compare -Wno-missing-prototypes -MMD -MP -c $< -o $@

# A text file as comma-separated bytes, with no NUL at the end.
$(BUILD)/%.inc: %
	@mkdir -p $(@D)
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@

# Rewritten only when it changes. The hash keeps one build from using another's cache entries.
HASHED := $(sort $(LIBRARY_SOURCES) $(GRAMMARS) $(EMBEDDED) $(wildcard runtime/worker/* \
    $(foreach folder,$(LIBRARY_FOLDERS),$(folder)/*.h $(folder)/*.def)))
$(BUILD)/runtime/locate.o: $(BUILD)/build_facts.h
$(BUILD)/build_facts.h: FORCE
	@mkdir -p $(@D)
	@printf '#define TILEC_%s "%s"\n' VERSION $(VERSION) WORKER_DIR '$(WORKER_DIR)' DEPS_DIR '$(DEPS)' \
	    SOURCE_HASH $$(cat $(HASHED) | sha256sum | cut -c -32) > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

# ---- What is shipped

$(BUILD)/tilec: $(BUILD)/cli/main.o $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) -o $@

$(WORKER): $(call objects,$(wildcard runtime/worker/*.c) support/arena.c support/files.c)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/libtilec.so.$(VERSION): $(LIBRARY_OBJECTS) runtime/exports.map | $(WORKER)
	$(LINK) -shared -Wl,-soname,libtilec.so.$(ABI),--version-script=runtime/exports.map \
	    $(LIBRARY_OBJECTS) $(LIBS) -o $@

$(BUILD)/libtilec.so: $(BUILD)/libtilec.so.$(VERSION)
	ln -sf $(<F) $@.$(ABI)
	ln -sf $(<F) $@

# One object with only the tilec_ names global, so that none clashes with a program's own.
$(BUILD)/libtilec.a: $(LIBRARY_OBJECTS) | $(WORKER)
	$(CC) -r -nostdlib $^ -o $(BUILD)/libtilec.o
	objcopy --localize-hidden $(BUILD)/libtilec.o
	@rm -f $@
	$(AR) rcs $@ $(BUILD)/libtilec.o

# With every symbol visible, for the command and the tests.
$(INTERNAL): $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES))
	@rm -f $@
	@$(AR) qcsT $@ $^

# ---- Tests

$(BUILD)/tests/%.o: DEFINES = -DBUILD_DIR='"$(BUILD)"'

$(BUILD)/libtests.a: $(call objects,$(wildcard tests/*.c))
	@rm -f $@
	@$(AR) qcsT $@ $^

helpers_of = $(call objects,$(filter-out $(SUITE_SOURCES),$(wildcard $(dir $(1))*.c)))
$(SUITES): $(BUILD)/%: $(BUILD)/%.o $$(call helpers_of,$$*) $(BUILD)/libtests.a $(INTERNAL) | $(WORKER)
	$(LINK) $^ $(LIBS) $$(pkg-config --libs check) -o $@

RUNS := $(patsubst tests/%.c,run/%,$(filter tests/$(ONLY)%,$(SUITE_SOURCES)))
.PHONY: $(RUNS)
suites: $(RUNS)
$(RUNS): run/%: $(BUILD)/tests/%
	@$<

test-sanitized:
	$(MAKE) BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g' suites

C_FILES = $(shell git ls-files -co --exclude-standard '*.c' '*.h')
format:
	clang-format -i $(C_FILES)

OBJECT_FOLDERS := $(LIBRARY_FOLDERS) runtime/worker cli tests tests/* bench examples/*
-include $(wildcard $(OBJECT_FOLDERS:%=$(BUILD)/%/*.d))
