# make python         lays the package out in $(BUILD)/python, for PYTHONPATH; PYTHON names the interpreter
# make test-python    runs tests/python with its pytest; PYTEST_FLAGS adds to the command
# make bench-python   the speed rows; that of models needs onnxruntime
# A part adds a shared library to the package with PYTHON_LIBRARIES +=.

PYTHON ?= python3
PYTHON_PACKAGE := $(BUILD)/python/tenon
PYTHON_OBJECTS := $(call objects_of,$(wildcard python/core/*.c))
PYTHON_SOURCES := $(wildcard python/tenon/*.py python/tenon/*.pyi) python/tenon/py.typed
PYTHON_LIBRARIES += $(BUILD)/libtenon.so.$(ABI)
# A wheel does without those of these that cannot be built: it tries `python-extras`, then sets SKIP_UNBUILT.
PYTHON_EXTRAS = $(PLUGINS) $(BUILD)/libtenon_stream.so.$(ABI) $(BUILD)/tenon

# Asked only by the recipes that need it, so that nothing else needs Python.
PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_paths()["include"])')
PYTHON_FLAGS = -isystem $(or $(dir $(wildcard $(PYTHON_INCLUDE)/Python.h)), \
  $(error $(PYTHON) has no Python.h; on Debian or Ubuntu, install python3-dev))

.PHONY: python python-extras test-python bench-python
$(PYTHON_OBJECTS): PRIVATE_FLAGS = $(PYTHON_FLAGS)
$(BUILD)/lint/python/core/%.ok: PRIVATE_FLAGS = $(PYTHON_FLAGS)
$(BUILD)/libtenon.so.$(ABI) $(BUILD)/libtenon_stream.so.$(ABI): %.$(ABI): % ;

$(BUILD)/_core.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/libtenon.so
	$(call step,link) $(LINK) -shared $(PYTHON_OBJECTS) -L$(BUILD) -ltenon -Wl,-rpath,'$$ORIGIN' -o $@

# Later parts add to the lists too. All lies in one folder, where each library finds the others. A copy takes the place
# of the old file, which a running program may have mapped.
PYTHON_CONTENTS = $(PYTHON_SOURCES) $(BUILD)/_core.abi3.so $(PYTHON_LIBRARIES) \
  $(if $(SKIP_UNBUILT),$(wildcard $(PYTHON_EXTRAS)),$(PYTHON_EXTRAS))
.SECONDEXPANSION:
python-extras: $$(PYTHON_EXTRAS)
python: $$(PYTHON_CONTENTS)
	@mkdir -p $(PYTHON_PACKAGE)
	@find $(PYTHON_PACKAGE) -maxdepth 1 -type f $(patsubst %,! -name %,$(notdir $^)) -delete
	@cp --dereference --update --remove-destination $^ $(PYTHON_PACKAGE)

test-python: python $(BUILD)/examples/demo/libtones.so $(BUILD)/tests/python/libhosts.so
	PYTHONPATH=$(abspath $(BUILD)/python) BUILD=$(abspath $(BUILD)) CC='$(CC)' CFLAGS='$(CFLAGS)' \
	  $(PYTHON) -B -m pytest $(PYTEST_FLAGS)

bench-python: python
	@PYTHONPATH=$(BUILD)/python $(PYTHON) -B bench/python.py

$(BUILD)/tests/python/libhosts.so: $(BUILD)/obj/tests/python/hosts.o
	@mkdir -p $(@D)
	$(call step,link) $(LINK) -shared $< -pthread -o $@
