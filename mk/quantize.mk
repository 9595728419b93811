# These loops are written for the compiler to vectorise.
$(BUILD)/obj/ops/quantize/linear_loops.%.o: EXTRA_FLAGS += $(if $(SANITIZE),,-O3 -fno-trapping-math)
