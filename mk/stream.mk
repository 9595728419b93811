# libtenon_stream, which sees the core's public headers alone.

STREAM_SCHEMA := callbacks/stream/event
STREAM_OBJECTS := $(call objects_of,$(wildcard callbacks/stream/*.c)) $(BUILD)/obj/$(STREAM_SCHEMA).pb-c.o
STREAM_LIBS := $(shell $(PKG_CONFIG) --libs libnghttp2 libprotobuf-c 2>/dev/null)

all: $(BUILD)/libtenon_stream.so $(BUILD)/libtenon_stream.a

$(STREAM_OBJECTS): $(BUILD)/generated/$(STREAM_SCHEMA).pb-c.h
$(STREAM_OBJECTS): EXTRA_FLAGS += $(shell $(PKG_CONFIG) --cflags libnghttp2 2>/dev/null)

$(BUILD)/libtenon_stream.so.$(VERSION): $(STREAM_OBJECTS) $(BUILD)/libtenon.so
	$(call step,link) $(LINK) -shared -Wl,-soname,libtenon_stream.so.$(ABI) $(STREAM_OBJECTS) -L$(BUILD) -ltenon \
	  -Wl,-rpath,'$$ORIGIN' $(STREAM_LIBS) -o $@

$(BUILD)/libtenon_stream.a: $(STREAM_OBJECTS)
	@rm -f $@
	$(call step,archive) $(AR) qcs $@ $^

CLI_LIBS += -ltenon_stream
LIBS_examples/streaming = -ltenon_stream
LIBS_bench/stream = -ltenon_stream
LIBS_tests/callbacks/stream = $(STREAM_LIBS)
$(BUILD)/tenon $(BUILD)/examples/streaming $(BUILD)/bench/stream: $(BUILD)/libtenon_stream.so
$(BUILD)/tests/callbacks/stream/suite: $(STREAM_OBJECTS)
