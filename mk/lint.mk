# make lint         clang-format and clang-tidy on all C code, the direction of includes, and one effect to a statement
# make lint-python  ruff on all Python, and mypy on what is not a test
# make format       rewrites the C files as clang-format wants them
# FILES="a.c b.h" limits lint and format to those; clang-tidy sees a header through the sources that include it.

C_FILES := $(sort $(shell find include executor ops formats callbacks cli python examples bench tests -name '*.[ch]' \
  -not -path 'tests/released/[0-9]*'))
CHOSEN_FILES := $(or $(FILES),$(C_FILES))
PYTHON_FILES = $(sort $(shell find python examples bench tests -name '*.py' -o -name '*.pyi'))
CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy
RUFF ?= ruff
MYPY ?= mypy

# The steps that the analyzer may take in one function. Its own bound of 225,000 costs several times as much.
ANALYZER_NODES ?= 20000

.PHONY: lint lint-format lint-tidy lint-layers lint-statements lint-python format
lint: lint-format lint-layers lint-statements lint-tidy

format:
	$(CLANG_FORMAT) -i $(CHOSEN_FILES)

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(CHOSEN_FILES)

lint-layers:
	@awk -f mk/layers.awk $(C_FILES)

# The first two lines hold the check itself to its sample.
lint-statements: SAMPLE := tests/lint/statements.txt
lint-statements:
	@[ "$$(awk -f mk/statements.awk $(SAMPLE))" = "$$(grep -Hno '// .*' $(SAMPLE) | sed 's|//||')" ] || \
	  { echo "mk/statements.awk misjudges $(SAMPLE)" >&2; exit 1; }
	@awk -f mk/statements.awk $(CHOSEN_FILES)

lint-tidy: $(patsubst %.c,$(BUILD)/lint/%.ok,$(filter %.c,$(CHOSEN_FILES)))

$(BUILD)/lint/%.ok: %.c .clang-tidy $(filter %.h,$(C_FILES)) \
  | $(patsubst %.proto,$(BUILD)/generated/%.pb-c.h,$(shell find formats callbacks -name '*.proto'))
	@mkdir -p $(@D)
	$(call step,lint) $(CLANG_TIDY) --quiet $< -- $(PUBLIC_FLAGS) $(PRIVATE_FLAGS) -Wcomma \
	  -DBUILD_DIR='"$(BUILD)"' -DTEST_CC='"cc"' -DTN_ISA=portable -fno-caret-diagnostics \
	  -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES) $(TIDY_FLAGS)
	@touch $@

$(BUILD)/lint/examples/first_page.ok: TIDY_FLAGS = -Wno-unused-parameter

lint-python:
	$(RUFF) check $(PYTHON_FILES)
	$(MYPY) $(filter-out tests/%,$(PYTHON_FILES))
