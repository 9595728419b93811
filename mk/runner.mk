# make test-threads    the threaded tests under ThreadSanitizer
# make suites          the suites side by side under -j; ONLY picks a folder, and SKIP_SUITES leaves folders out

# Where Criterion's runner cannot start, tests/runner/ takes its place. TESTS then holds patterns for SUITE/NAME.
ifneq ($(findstring thread,$(SANITIZE))$(EMULATOR),)
$(ALL_SUITES:%=$(BUILD)/%/suite): $(BUILD)/obj/tests/runner/runner.o
TEST_FLAGS = $(TESTS:%='%')
else
RUNNER_LIBS := -lcriterion
endif

SUITE_NEEDS = all $(EXAMPLES) $(TEST_NEEDS)
SUITE_RUNS := $(addprefix run-,$(filter-out $(SKIP_SUITES:%=tests/%),$(SUITES)))

.PHONY: test-threads suites $(SUITE_RUNS)
suites: $(SUITE_RUNS)

.SECONDEXPANSION:
$(SUITE_RUNS): run-%: $(BUILD)/%/suite $$(SUITE_NEEDS)
	$(EMULATOR) $< $(TEST_FLAGS)

THREADED_TESTS := *thread* *cancel* *lock* *at_once* *overlap* *worker* */splits_* calls/a_host_may_call_* \
  batch/leading_dimensions_* elementwise/broadcasts_* fuse/a_large_layer_* moves/transpose sending/* faults/a_*

# OpenBLAS is not instrumented, so its own threads would give false reports.
test-threads:
	OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 $(MAKE) suites SANITIZE=thread SKIP_SUITES='docs fuzz' \
	  TESTS='$(or $(TESTS),$(THREADED_TESTS))'
