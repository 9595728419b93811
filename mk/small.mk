# Code that runs once for a model, a prototype or a report is compiled for size.
COLD_SOURCES := formats/model/% formats/onnx/% formats/tensorflow/saved_model.c ops/layout/% callbacks/instrument.c \
  $(patsubst %,formats/recording/%.c,compare export json open pairing reader tfdbg2) \
  $(patsubst %,ops/engine/%.c,convert emit flatten judge layer% observe segment) \
  $(patsubst %,ops/host/%.c,bind compare library parse% resolve scan)
$(call objects_of,$(filter $(COLD_SOURCES),$(LIBRARY_SOURCES))): EXTRA_FLAGS += $(if $(SANITIZE),,-Os)

# The tables of ops are mostly pointers, whose relocations shrink to a bitmap where the C library reads that form.
# Only GNU ld is trusted with it: mold 1 writes a library that does not load.
GLIBC_MINOR := $(shell echo __GLIBC_MINOR__ | $(CC) -include features.h -E -P - 2>/dev/null | tail -n 1)
PACKED_RELOCATIONS := $(shell [ "$(GLIBC_MINOR)" -ge 36 ] 2>/dev/null && \
  $(CC) $(LDFLAGS) -Wl,--version 2>/dev/null | grep -q "^GNU ld" && echo -Wl,-z,pack-relative-relocs)
