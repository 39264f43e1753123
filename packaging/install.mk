# Installing, and the release archive. docs/install.md is the manual.
PREFIX ?= /usr/local
LIBDIR ?= lib
WITH_ROCM ?= yes
ARCHIVE_NAME = tilec-$(VERSION)-linux-$(shell uname -m)
ARCHIVE = $(BUILD)/$(ARCHIVE_NAME).tar.gz

.PHONY: install uninstall dist staged-binaries test-install

INSTALLER = VERSION=$(VERSION) ABI=$(ABI) LIBS='$(LIBS)' PREFIX="$(PREFIX)" LIBDIR="$(LIBDIR)" \
    DESTDIR="$(DESTDIR)" packaging/install.sh

# Linking happens in a temporary folder, so `sudo make install` leaves nothing of root's in build/.
install: all
	@$(INSTALLER) check
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && \
	    $(MAKE) -s --no-print-directory staged-binaries STAGE="$$stage" && \
	    $(INSTALLER) install "$$stage" $(if $(filter yes,$(WITH_ROCM)),'$(DEPS)/rocm')

uninstall:
	@$(INSTALLER) uninstall

STAGED_OBJECTS = $(filter-out %/installation.o,$(LIBRARY_OBJECTS)) $(STAGE)/installation.o
staged-binaries:
	$(COMPILE) -DTILEC_LIBDIR="\"$(PREFIX)/$(LIBDIR)\"" -c runtime/installation.c -o $(STAGE)/installation.o
	$(LINK) -s $(call objects,cli/main.c $(COMMAND_SOURCES)) $(STAGED_OBJECTS) $(LIBS) -o $(STAGE)/tilec
	$(call link_shared,$(STAGED_OBJECTS),$(STAGE)/libtilec.so) -s
	$(call link_static,$(STAGED_OBJECTS),$(STAGE)/libtilec.a,--strip-debug)
	objcopy --strip-all $(WORKER) $(STAGE)/tilec-worker

dist: all
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && \
	    $(MAKE) -s --no-print-directory install DESTDIR="$$stage" PREFIX=/usr/local LIBDIR=lib \
	        WITH_ROCM=no >/dev/null && \
	    mv "$$stage/usr/local" "$$stage/$(ARCHIVE_NAME)" && \
	    tar -C "$$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$$stage/archive" \
	        $(ARCHIVE_NAME) && \
	    mv "$$stage/archive" $(ARCHIVE)
	@echo $(ARCHIVE)

test-install: setup
	@scripts/setup.sh packages cmake groff-base gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32
	@$(MAKE) -s $(PARALLEL) dist $(BUILD)/tests/doubles/hip.so
	@MAKE='$(MAKE)' tests/install/run.sh $(ARCHIVE) $(DEPS) $(BUILD)/tests/doubles/hip.so
