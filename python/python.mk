# The Python package. docs/python.md is its manual.
PYTHON ?= python3
PYTHON_INCLUDE = $(shell '$(PYTHON)' -c 'import sysconfig; print(sysconfig.get_path("include"))')
NATIVE_OBJECTS := $(call objects,$(wildcard python/native/*.c))
PACKAGE := $(BUILD)/package/tilec
WHEELS := $(BUILD)/wheel
TORCH_PYTHON := $(DEPS)/models/bin/python
TORCH_REQUIREMENTS := numpy torch transformers diffusers pytest gguf

.PHONY: python python-binaries wheel test-python

$(NATIVE_OBJECTS): DEFINES = -isystem '$(PYTHON_INCLUDE)'
# PyTorch's exceptions pass through it, and must run its clean-up.
$(call objects,python/native/gate.c): DEFINES += -fexceptions
tidy/python/%: TEST_DEFINES += -isystem '$(PYTHON_INCLUDE)'
-include $(NATIVE_OBJECTS:.o=.d)

# All of the package that is not Python source: the parts of an installation that it needs, in the
# same places, and the extension. With DT_RPATH, LD_LIBRARY_PATH cannot bring in another libtilec.
# USE_FETCHED_ROCM takes the checkout's own binaries instead, which also look for comgr in .deps.
python-binaries: all $(NATIVE_OBJECTS)
	@rm -rf $(PACKAGE) && mkdir -p $(PACKAGE)/lib $(PACKAGE)/share/tilec $(PACKAGE)/libexec/tilec
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && \
	    $(MAKE) -s --no-print-directory install DESTDIR="$$stage" PREFIX=/usr/local LIBDIR=lib \
	        WITH_ROCM=no >/dev/null && \
	    tar -C "$$stage/usr/local" -ch bin lib/libtilec.so.$(ABI) libexec/tilec/tilec-worker \
	        share/tilec/kernels | tar -C $(PACKAGE) -x
	$(if $(USE_FETCHED_ROCM),objcopy -S $(BUILD)/tilec $(PACKAGE)/bin/tilec && \
	    objcopy -S $(BUILD)/libtilec.so $(PACKAGE)/lib/libtilec.so.$(ABI))
	$(LINK) -s -shared $(NATIVE_OBJECTS) $(PACKAGE)/lib/libtilec.so.$(ABI) \
	    -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib' -o $(PACKAGE)/_native.abi3.so

# The package for PYTHONPATH, with links to its sources, so that edits to them take effect at once.
python: USE_FETCHED_ROCM = yes
python: python-binaries
	@cp -rs "$(CURDIR)"/python/tilec/. $(PACKAGE)

# auditwheel adds the shared libraries that a user's machine may lack.
wheel: setup
	@scripts/setup.sh python wheel hatchling auditwheel patchelf
	@rm -rf $(WHEELS) && mkdir -p $(WHEELS)
	@export PATH="$(DEPS)/wheel/bin:$$PATH" TILEC_BUILD=$(BUILD); \
	{ python -m hatchling build -t wheel -d $(WHEELS)/plain && \
	    python -m auditwheel repair -w $(WHEELS) $(WHEELS)/plain/*.whl; } >$(WHEELS)/log 2>&1 || \
	    { cat $(WHEELS)/log >&2; exit 1; }
	@rm -r $(WHEELS)/plain $(WHEELS)/log
	@ls $(WHEELS)/*.whl

PACKAGE_PYTHON = PYTHONPATH=$(abspath $(dir $(PACKAGE))) TILEC_CACHE_DIR=$(TEST_CACHE) \
    $(TORCH_PYTHON)
PYTEST = $(PACKAGE_PYTHON) -m pytest -q

test-python: wheel
	@scripts/setup.sh python models $(TORCH_REQUIREMENTS)
	@$(MAKE) -s $(PARALLEL) python $(KFD)
	TEST_WHEEL=$$(ls $(abspath $(WHEELS))/*.whl) $(PYTEST) tests/python \
	    --ignore tests/python/test_hip.py $(PYTEST_OPTIONS)
	$(PYTEST_ON_HIP)
