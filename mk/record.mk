# The integer loops of the health scan are left to the compiler to vectorise.
$(foreach isa,$(ISAS),$(BUILD)/obj/formats/recording/health.$(isa).o): EXTRA_FLAGS += -O3 -fopenmp-simd
