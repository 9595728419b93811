# The loops over channels are written for the compiler to vectorise, and floorf for it to inline.
$(BUILD)/obj/ops/onnx/sample.o: EXTRA_FLAGS += $(if $(SANITIZE),,-O3 -fno-trapping-math)
