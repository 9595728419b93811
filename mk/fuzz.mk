# make fuzz       runs libFuzzer on each target of tests/fuzz in turn; TARGET=csv picks one, SECONDS=300 is the CPU time of each
# New inputs go to build-fuzz/corpus/TARGET, and those that fail to build-fuzz/finds/. It needs clang.

FUZZ_BUILD := build-fuzz
FUZZ_CC ?= clang
FUZZ_TARGETS = $(or $(TARGET),$(notdir $(wildcard tests/fuzz/corpus/*)))
FUZZ_SOURCES := $(filter-out tests/fuzz/test_%,$(wildcard tests/fuzz/*.c)) tests/fuzz/driver/main.c
SECONDS ?= 300

.PHONY: fuzz fuzzer
fuzzer:
	@$(MAKE) --no-print-directory CC='$(FUZZ_CC)' BUILD=$(FUZZ_BUILD) SANITIZE=address,undefined \
	  CFLAGS='-O1 -gline-tables-only -Wno-pass-failed -fsanitize=fuzzer-no-link' $(FUZZ_BUILD)/fuzzer \
	  $(if $(HAS_ONEDNN),$(FUZZ_BUILD)/$(notdir $(ONEDNN_PLUGIN)))

fuzz: fuzzer
	@for target in $(FUZZ_TARGETS); do \
	  mkdir -p $(FUZZ_BUILD)/corpus/$$target $(FUZZ_BUILD)/finds; \
	  OPENBLAS_NUM_THREADS=1 $(FUZZ_BUILD)/fuzzer --target=$$target --cpu-seconds=$(SECONDS) -timeout=25 \
	    -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/finds/$$target- $(FUZZ_FLAGS) \
	    $(FUZZ_BUILD)/corpus/$$target tests/fuzz/corpus/$$target || exit 1; done

# The image pack is linked in, all but its entry point.
FUZZ_IMAGE_OBJECTS = $(filter-out %/plugin.o,$(PACK_OBJECTS_image))
FUZZ_LIBS = $(STREAM_LIBS) $(shell $(PKG_CONFIG) --libs $(PACK_MODULES_image))

.SECONDEXPANSION:
$(BUILD)/fuzzer: $(call objects_of,$(FUZZ_SOURCES)) $$(LIBRARY_OBJECTS) $$(STREAM_OBJECTS) $$(FUZZ_IMAGE_OBJECTS)
	$(call step,link) $(LINK) -fsanitize=fuzzer -rdynamic $^ $(FUZZ_LIBS) $(LIBS) -o $@

LIBS_tests/fuzz = $(FUZZ_LIBS)
$(BUILD)/tests/fuzz/suite: $$(STREAM_OBJECTS) $$(FUZZ_IMAGE_OBJECTS)
$(BUILD)/obj/tests/fuzz/models.o $(BUILD)/obj/tests/fuzz/stream.o: $$(GENERATED) $$(STREAM_OBJECTS)

$(BUILD)/obj/tests/fuzz/slack.o: EXTRA_FLAGS += -O1

# The targets' own branches would only distract the fuzzer.
$(FUZZ_BUILD)/obj/tests/fuzz/%.o: EXTRA_FLAGS += -fno-sanitize=fuzzer-no-link -O1
# Optimised with every check in them, the unrolled tiles take clang many minutes to compile.
$(foreach isa,$(ISAS),$(FUZZ_BUILD)/obj/ops/nn/%.$(isa).o): EXTRA_FLAGS += -O0 -fno-sanitize=undefined,fuzzer-no-link
