# The compiler makes vector code of these loops.
$(BUILD)/obj/ops/layers/pool.o $(foreach isa,$(ISAS),$(BUILD)/obj/ops/layers/multiply_subtract.$(isa).o): \
  EXTRA_FLAGS += $(if $(SANITIZE),,-O3 -fno-trapping-math)
