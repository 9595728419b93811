# For tests/released: programs that see the headers of release 0.1 alone, linked with today's libraries.

RELEASE := tests/released/0.1
RELEASED_EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard $(RELEASE)/examples/*.c))
RELEASED_PROGRAMS := $(RELEASED_EXAMPLES) $(BUILD)/$(RELEASE)/every_struct $(BUILD)/$(RELEASE)/libsignal.so
$(BUILD)/tests/released/suite: | $(RELEASED_PROGRAMS)

$(RELEASED_EXAMPLES): $(BUILD)/%: %.c
$(BUILD)/$(RELEASE)/examples/real_time: $(RELEASE)/examples/demo/tones.c
$(BUILD)/$(RELEASE)/every_struct: tests/released/programs/every_struct.c
$(BUILD)/$(RELEASE)/libsignal.so: $(RELEASE)/examples/plugin/signal.c

# They are not linked again when the libraries change, as a user's programs are not.
$(RELEASED_PROGRAMS): | $(BUILD)/libtenon.so $(BUILD)/libtenon_stream.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK) -std=c11 -O0 -D_GNU_SOURCE -I$(RELEASE)/include $(if $(filter %.so,$@),-shared -fPIC) $^ \
	  -L$(BUILD) -ltenon_stream -ltenon -Wl,-rpath,$(abspath $(BUILD)) -lm -pthread -o $@
