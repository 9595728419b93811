# make ops-page   writes docs/ops.md from the registry

TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/embedding/programs/*.c)) $(BUILD)/tests/docs/programs/list_ops
TEST_NEEDS += $(TEST_PROGRAMS)
$(TEST_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libtenon.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK_PROGRAM) -Wl,-rpath,'$$ORIGIN/../../..'

.PHONY: ops-page
ops-page: $(BUILD)/tests/docs/programs/list_ops
	$< > docs/ops.md.new && mv docs/ops.md.new docs/ops.md

# tests/embedding/test_writes.c stands between the library and these.
WRITING_CALLS := write pwrite posix_fallocate ftruncate fsync mkdir rename renameat renameat2
LIBS_tests/embedding := $(foreach name,$(WRITING_CALLS),-Wl$(comma)--wrap=$(name))

$(BUILD)/examples/real_time: $(BUILD)/obj/examples/demo/tones.o
