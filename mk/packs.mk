# Packs are the plugins in ops/NAME/ whose ops need another library; see docs/packs.md. Each has a pack.mk that sets
#   PACK_MODULES_NAME   what pkg-config must find for the pack to be built
#   PACK_LIBS_NAME      any further libraries
#   PACK_PACKAGES       += the Debian packages that `make setup` installs for it

PACKS := $(patsubst ops/%/pack.mk,%,$(wildcard ops/*/pack.mk))
include $(PACKS:%=ops/%/pack.mk)
BUILT_PACKS := $(foreach pack,$(PACKS),$(shell $(PKG_CONFIG) --exists $(PACK_MODULES_$(pack)) 2>/dev/null && echo $(pack)))
PACK_PLUGINS := $(BUILT_PACKS:%=$(BUILD)/libtenon_%.so)
PLUGINS += $(PACK_PLUGINS)
all: $(PACK_PLUGINS)
ops-page: $(PACK_PLUGINS)

pack_flags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(PACK_MODULES_$(1))))

# C++ is only for a shim around a library that has no C interface.
$(BUILD)/obj/%.o: %.cc
	@mkdir -p $(@D)
	$(call step,compile) $(subst -std=c11,-x c++ -std=c++17,$(COMPILE)) $(PRIVATE_FLAGS) $(LIBRARY_FLAGS) -c $< -o $@

define pack_rule
PACK_OBJECTS_$(1) := $(call objects_of,$(wildcard ops/$(1)/*.c)) $(patsubst %.cc,$(BUILD)/obj/%.o,$(wildcard ops/$(1)/*.cc))
$$(PACK_OBJECTS_$(1)): PRIVATE_FLAGS = $$(call pack_flags,$(1))
$(BUILD)/libtenon_$(1).so: $$(PACK_OBJECTS_$(1)) $(BUILD)/libtenon.so
	$$(call step,link) $$(LINK) -shared $$(PACK_OBJECTS_$(1)) -L$(BUILD) -ltenon -Wl,-rpath,'$$$$ORIGIN' \
	  -Wl,--version-script=mk/pack.exports $$(shell $(PKG_CONFIG) --libs $(PACK_MODULES_$(1))) $(PACK_LIBS_$(1)) -lm -o $$@
endef
$(foreach pack,$(BUILT_PACKS),$(eval $(call pack_rule,$(pack))))
