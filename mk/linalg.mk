# The rotations of columns are left to the compiler's vectoriser.
$(BUILD)/obj/ops/linalg/rotations.o: EXTRA_FLAGS += $(if $(SANITIZE),,-O3)
