# The oneDNN plugin, which is built only where oneDNN is found. ONEDNN=PREFIX takes it from another place than the
# system's, such as a conda environment.

ONEDNN_FLAGS := $(if $(ONEDNN),-isystem $(ONEDNN)/include)
ONEDNN_LIBS := $(if $(ONEDNN),-L$(ONEDNN)/lib -Wl$(comma)-rpath$(comma)$(ONEDNN)/lib) -ldnnl
ONEDNN_PLUGIN := $(BUILD)/libtenon_onednn.so
ONEDNN_OBJECTS := $(call objects_of,$(wildcard ops/engine/onednn/*.c))
HAS_ONEDNN := $(shell echo 'int main(void) { return !dnnl_version(); }' | \
  $(CC) $(CPPFLAGS) $(ONEDNN_FLAGS) -include dnnl.h -x c - $(LDFLAGS) -Wl,--allow-shlib-undefined $(ONEDNN_LIBS) \
  -o /dev/null 2>/dev/null && echo yes)

ifneq ($(HAS_ONEDNN),)
PLUGINS += $(ONEDNN_PLUGIN)
all: $(ONEDNN_PLUGIN)
endif

$(ONEDNN_OBJECTS): PRIVATE_FLAGS = $(ONEDNN_FLAGS)
$(BUILD)/obj/ops/engine/onednn/narrow.o: EXTRA_FLAGS += -O3 -fno-trapping-math
$(ONEDNN_PLUGIN): $(ONEDNN_OBJECTS) $(BUILD)/libtenon.so
	$(call step,link) $(LINK) -shared $(ONEDNN_OBJECTS) -L$(BUILD) -ltenon -Wl,-rpath,'$$ORIGIN' \
	  $(ONEDNN_LIBS) -lm -ldl -pthread -o $@
