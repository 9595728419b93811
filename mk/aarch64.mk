# make test-aarch64   cross-compiles the core, and runs the suites below under qemu-user; on Debian.
# ONLY picks another folder, which must not need the command or a plugin.

# Those whose code depends on the processor: by its vectors, or by its way of calling a function.
ARM_SUITES := $(addprefix tests/ops/,nn math int8 quantize resample signal host)

ARM_ROOT := $(CURDIR)/build-aarch64/sysroot
ARM_ROOT_LIBDIR := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
ARM_ROOT_BLAS := $(ARM_ROOT_LIBDIR)/openblas-pthread

.PHONY: test-aarch64
test-aarch64: $(ARM_ROOT)/unpacked
	@sh mk/setup.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	$(MAKE) suites BUILD=build-aarch64 CC='aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT)' AR=aarch64-linux-gnu-ar \
	  PKG_CONFIG='PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) PKG_CONFIG_LIBDIR=$(ARM_ROOT_LIBDIR)/pkgconfig:$(ARM_ROOT_BLAS)/pkgconfig $(PKG_CONFIG)' \
	  CPPFLAGS='-DEMULATED -isystem $(ARM_ROOT)/usr/include/aarch64-linux-gnu -isystem $(ARM_ROOT)/usr/include' \
	  LDFLAGS=-Wl,-rpath-link,$(ARM_ROOT_LIBDIR):$(ARM_ROOT_BLAS) \
	  EMULATOR='qemu-aarch64 -L $(ARM_ROOT) -E LD_LIBRARY_PATH=$(ARM_ROOT_BLAS) -E OPENBLAS_NUM_THREADS=1' \
	  SUITE_NEEDS='$$(HOST_PLUGINS)' $(if $(ONLY),,SUITES='$(ARM_SUITES)') SKIP_SUITES='ops/engine ops/image ops/packs ops/text'

$(ARM_ROOT)/unpacked:
	sh mk/sysroot.sh $(ARM_ROOT) arm64 libc6-dev libffi-dev libopenblas-pthread-dev libprotobuf-c-dev libcriterion-dev \
	  zlib1g libgsl-dev libfftw3-double3 libsamplerate0 libcminpack1 libsqlite3-0 libglib2.0-0
	@touch $@
