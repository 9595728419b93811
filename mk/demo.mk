# make demo       a trained model reads telephone keys from audio; KEYS=123 dials others

KEYS ?= 5550142
DEMO := $(BUILD)/examples/demo/demo $(BUILD)/examples/demo/libtones.so
TEST_NEEDS += $(DEMO)
LIBS_examples/demo/demo = -Wl,-rpath,'$$ORIGIN/../..'

.PHONY: demo
demo: all $(DEMO)
	@$(BUILD)/examples/demo/demo examples/demo/dial.pb '$(KEYS)'

$(BUILD)/examples/demo/demo: $(call objects_of,$(wildcard examples/demo/*.c)) $(BUILD)/libtenon.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK_PROGRAM)

$(BUILD)/examples/demo/libtones.so: $(BUILD)/obj/examples/demo/tones.o
	@mkdir -p $(@D)
	$(call step,link) $(LINK) -shared $< -lm -o $@

# bench/command.c runs the demo's model, and with `make bench MODELS=folder` some public ones.
bench: $(DEMO)
ifeq ($(MODELS),)
unexport MODELS
else
export MODELS
endif

# Its hook has no use for `user`.
$(BUILD)/obj/examples/first_page.o: EXTRA_FLAGS += -Wno-unused-parameter
