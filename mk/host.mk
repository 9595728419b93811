# The example plugin, and what the tests of host calls load and compile.

HOST_PLUGINS := $(BUILD)/examples/plugin/libsignal.so $(BUILD)/tests/ops/host/libother_abi.so
TEST_NEEDS += $(HOST_PLUGINS)
examples: $(BUILD)/examples/plugin/libsignal.so

# They take the library's functions from the program that loads them, as the suites hold a copy of their own.
$(BUILD)/examples/plugin/libsignal.so: $(BUILD)/obj/examples/plugin/signal.o
$(BUILD)/tests/ops/host/libother_abi.so: $(BUILD)/obj/tests/ops/host/plugins/other_abi.o
$(HOST_PLUGINS):
	@mkdir -p $(@D)
	$(call step,link) $(LINK) -shared $^ -o $@

$(BUILD)/obj/tests/ops/host/test_signatures.o: EXTRA_FLAGS += -DTEST_CC='"$(CC)"'

# Each of these loops is a few instructions around a call, and a third slower where it straddles a cache line.
$(BUILD)/obj/ops/host/direct.o $(BUILD)/obj/bench/host.o: EXTRA_FLAGS += -falign-loops=64
