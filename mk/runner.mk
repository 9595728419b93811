# make test-threads    under ThreadSanitizer, the tests that start a thread or a command in the plain build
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

# The leak check of gcc 12 can crash on the thread-local data of a library that was loaded late, such as OpenBLAS.
# A leak is found after its test has passed, and then Criterion heeds only a crash.
export ASAN_OPTIONS ?= intercept_tls_get_addr=0:abort_on_error=1

.PHONY: test-threads suites $(SUITE_RUNS)
suites: $(SUITE_RUNS)

.SECONDEXPANSION:
$(SUITE_RUNS): run-%: $(BUILD)/%/suite $$(SUITE_NEEDS)
	$(call step,test) $(if $(LISTS),xargs --no-run-if-empty --arg-file=$(LISTS)/$*/threaded) $(EMULATOR) $< $(TEST_FLAGS)

# tests/support/ stands in front of these, in context.c and threads.c.
SUITE_WRAPS := $(foreach name,criterion_internal_test_main pthread_create system popen posix_spawn,-Wl$(comma)--wrap=$(name))

# Runs a suite, and leaves beside it the list of its tests that started a thread or a command, if all passed.
run_listing_threads = { list=$(abspath $(BUILD))/$(1)/threaded; rm -f $$list; : >$$list.new; \
  TENON_THREADED=$$list.new $(BUILD)/$(1)/suite && mv $$list.new $$list; }

$(BUILD)/%/threaded: $(BUILD)/%/suite | $$(SUITE_NEEDS)
	$(call step,list) $(call run_listing_threads,$*)

THREAD_CFLAGS ?= -O1 -g

# OpenBLAS is not instrumented, so its own threads would give false reports.
test-threads: $(if $(TESTS),,$(SUITE_RUNS:run-%=$(BUILD)/%/threaded))
	@OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 $(MAKE) suites SANITIZE=thread \
	  CFLAGS='$(THREAD_CFLAGS)' LISTS=$(if $(TESTS),,$(BUILD))
