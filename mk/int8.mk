# ops/int8/levels.c picks these kernels only on a CPU that has VNNI too.
$(BUILD)/obj/ops/int8/%.avx512.o: EXTRA_FLAGS += -mavx512vnni
# Tuned for no CPU in particular, GCC parks integers in vector registers, and splits loads.
$(BUILD)/obj/ops/int8/%.avx2.o $(BUILD)/obj/ops/int8/%.avx512.o: EXTRA_FLAGS += -mtune=icelake-server
# Packing is written for the compiler to vectorise.
$(BUILD)/obj/ops/int8/product.o: EXTRA_FLAGS += $(if $(SANITIZE),,-O3)
