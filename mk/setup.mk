# make setup      installs the Debian or Ubuntu packages that are missing; other targets may follow it

SYSTEM_PACKAGES := build-essential pkg-config libffi-dev libopenblas-dev libprotobuf-c-dev protobuf-c-compiler \
  libcriterion-dev zlib1g-dev libgsl-dev libfftw3-dev libsamplerate0 libcminpack1 libsqlite3-0 libglib2.0-0 \
  libnghttp2-dev libdnnl-dev locales cmake clang

.PHONY: setup install-packages
setup: ; @:

# The Makefile asks pkg-config and the compiler while it is read. So the packages are installed on the way to an
# included file: make brings that up to date before any target, even with -j, and then reads everything again.
ifneq ($(filter setup,$(MAKECMDGOALS)),)
ifeq ($(MAKE_RESTARTS)$(call has_flag,n),)
include $(BUILD)/setup.done
$(BUILD)/setup.done: install-packages
	@mkdir -p $(@D) && touch $@
endif
else ifeq ($(shell $(PKG_CONFIG) --exists $(PACKAGES) openblas && echo yes)$(filter clean,$(MAKECMDGOALS)),)
$(warning $(PKG_CONFIG) does not find all of $(PACKAGES) openblas; on Debian or Ubuntu, `make setup` installs them)
endif

install-packages:
	@sh mk/setup.sh $(SYSTEM_PACKAGES) $(PACK_PACKAGES)
