# A whole `make test` fails if an op of the library or of $(PLUGINS) is run by no test. The suites link their own build
# of executor/op/ and run/, which reports each kernel that it enters to tests/support/ops_run.c.

OPS_REPORT := $(BUILD)/tests/ops_run/report
OP_MARKS := $(abspath $(BUILD))/ops-run
RUNNING_OBJECTS := $(call objects_of,$(call sources_under,executor/op executor/run))
COUNTS_OPS = $(if $(ONLY)$(TEST_FLAGS),,yes)

$(BUILD)/obj/noting/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(call step,compile) $(COMPILE) $(PRIVATE_FLAGS) $(LIBRARY_FLAGS) -DTN_NOTES_OP_RUNS -c $< -o $@

$(OPS_REPORT): $(BUILD)/obj/tests/ops_run/report.o $(BUILD)/libtenon.so
	@mkdir -p $(@D)
	$(call step,link) $(LINK_PROGRAM) -Wl,-rpath,'$$ORIGIN/../..'

# The fuzz targets run any op, and know no right answer.
library_for = $(if $(filter tests/fuzz,$(1)),$(LIBRARY_OBJECTS), \
  $(filter-out $(RUNNING_OBJECTS),$(LIBRARY_OBJECTS)) $(RUNNING_OBJECTS:$(BUILD)/obj/%=$(BUILD)/obj/noting/%))
