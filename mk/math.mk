# These loops are left to the compiler's vectoriser, which may turn a choice between floats into a blend only if it need
# not keep floating-point traps.
$(BUILD)/obj/ops/math/plain.o $(BUILD)/obj/ops/math/cast.o $(BUILD)/obj/ops/math/folds.o \
  $(ISAS:%=$(BUILD)/obj/ops/math/loops.%.o) $(ISAS:%=$(BUILD)/obj/ops/math/folds.%.o): \
  EXTRA_FLAGS += $(if $(SANITIZE),,-O3) -fno-trapping-math
