# Tuned for no CPU in particular, GCC parks integers in vector registers, which the tiles of sums need for themselves.
$(BUILD)/obj/ops/nn/%.avx2.o $(BUILD)/obj/ops/nn/%.avx512.o: EXTRA_FLAGS += -mtune=icelake-server

LIBS_bench/nn = $(shell $(PKG_CONFIG) --libs openblas)
