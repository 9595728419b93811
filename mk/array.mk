# The copy loops are written for the compiler to vectorise.
$(BUILD)/obj/ops/array/move_loops.o: EXTRA_FLAGS += $(if $(SANITIZE),,-O3)
