# make test-aarch64   cross-compiles the core, and runs its suites under qemu-user; on Debian. ONLY picks a folder.

SYSROOT := $(CURDIR)/build-aarch64/sysroot
SYSROOT_LIBDIR := $(SYSROOT)/usr/lib/aarch64-linux-gnu
SYSROOT_BLAS := $(SYSROOT_LIBDIR)/openblas-pthread

.PHONY: test-aarch64
test-aarch64: $(SYSROOT)/unpacked
	@sh mk/setup.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	$(MAKE) suites BUILD=build-aarch64 CC='aarch64-linux-gnu-gcc --sysroot=$(SYSROOT)' AR=aarch64-linux-gnu-ar \
	  PKG_CONFIG='PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(SYSROOT_LIBDIR)/pkgconfig:$(SYSROOT_BLAS)/pkgconfig $(PKG_CONFIG)' \
	  LDFLAGS=-Wl,-rpath-link,$(SYSROOT_LIBDIR):$(SYSROOT_BLAS) \
	  EMULATOR='qemu-aarch64 -L $(SYSROOT) -E LD_LIBRARY_PATH=$(SYSROOT_BLAS) -E OPENBLAS_NUM_THREADS=1' \
	  SUITE_NEEDS='$$(HOST_PLUGINS)' SKIP_SUITES='cli docs'

$(SYSROOT)/unpacked:
	sh mk/sysroot.sh $(SYSROOT) arm64 libc6-dev libffi-dev libopenblas-pthread-dev libprotobuf-c-dev libcriterion-dev \
	  zlib1g libgsl27 libfftw3-double3
	@touch $@
