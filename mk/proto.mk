# Each schema under formats/ becomes a header, included as "formats/FOLDER/NAME.pb-c.h", and a part of the library.

PROTOC_C ?= protoc-c
SCHEMAS := $(wildcard formats/*/*.proto)
GENERATED += $(SCHEMAS:%.proto=$(BUILD)/generated/%.pb-c.h)
LIBRARY_OBJECTS += $(SCHEMAS:%.proto=$(BUILD)/obj/%.pb-c.o)

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	@mkdir -p $(BUILD)/generated
	$(call step,generate) $(PROTOC_C) --c_out=$(BUILD)/generated $<

$(BUILD)/obj/%.pb-c.o: $(BUILD)/generated/%.pb-c.c $(GENERATED)
	@mkdir -p $(@D)
	$(call step,compile) $(COMPILE) $(PRIVATE_FLAGS) $(LIBRARY_FLAGS) -DNDEBUG -c $< -o $@

# The compiler takes the generated headers for the system's, and so leaves them out of what it says an object needs.
$(filter $(BUILD)/obj/formats/% $(BUILD)/obj/callbacks/%,$(LIBRARY_OBJECTS)): $(GENERATED)
