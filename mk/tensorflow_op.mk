# The op plugin for TensorFlow, which needs neither TensorFlow nor Python to build; see docs/training.md.

TENSORFLOW_OP_OBJECTS := $(call objects_of,$(wildcard python/op/*.c))
PYTHON_LIBRARIES += $(BUILD)/libtenon_tensorflow.so

$(TENSORFLOW_OP_OBJECTS): PRIVATE_FLAGS =

# TensorFlow keeps pointers into it, so it is never unloaded.
$(BUILD)/libtenon_tensorflow.so: $(TENSORFLOW_OP_OBJECTS) $(BUILD)/libtenon.so
	$(call step,link) $(LINK) -shared $(TENSORFLOW_OP_OBJECTS) -L$(BUILD) -ltenon -Wl,-rpath,'$$ORIGIN' -Wl,-z,nodelete \
	  -ldl -pthread -o $@
