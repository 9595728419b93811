# make lint         clang-format and clang-tidy on all C code, and the direction of includes
# make lint-python  ruff on all Python, and mypy on what is not a test
# make format       rewrites the C files as clang-format wants them

C_FILES := $(sort $(shell find include executor ops formats callbacks cli examples bench tests -name '*.[ch]'))
PYTHON_FILES = $(sort $(shell find examples bench tests -name '*.py'))
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
RUFF ?= ruff
MYPY ?= mypy

# The steps that the analyzer may take in one function. Its own bound of 225,000 costs several times as much.
ANALYZER_NODES ?= 20000

.PHONY: lint lint-format lint-tidy lint-layers lint-python format
lint: lint-format lint-layers lint-tidy

format:
	$(CLANG_FORMAT) -i $(C_FILES)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-layers:
	@awk -f mk/layers.awk $(C_FILES)

lint-tidy: $(patsubst %.c,$(BUILD)/lint/%.ok,$(filter %.c,$(C_FILES)))

$(BUILD)/lint/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) \
  | $(patsubst %.proto,$(BUILD)/generated/%.pb-c.h,$(shell find formats callbacks -name '*.proto'))
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(PUBLIC_FLAGS) $(PRIVATE_FLAGS) -DBUILD_DIR='"$(BUILD)"' -DTEST_CC='"cc"' \
	  -DTN_ISA=portable -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) $(TIDY_FLAGS)
	@touch $@

$(BUILD)/lint/examples/first_page.ok: TIDY_FLAGS = -Wno-unused-parameter

lint-python:
	$(RUFF) check $(PYTHON_FILES)
	$(MYPY) $(filter-out tests/%,$(PYTHON_FILES))
