# make interop    checks files in both directions against TensorFlow, which PYTHON must have
# make interop-ops    only compares the rows of the ops with its registry, which is quick

PYTHON ?= python3

.PHONY: interop interop-ops
interop-ops: ops-page
	@BUILD_DIR=$(BUILD) TF_CPP_MIN_LOG_LEVEL=3 $(PYTHON) -B tests/interop/check_ops.py

interop: all $(BUILD)/tests/interop/saver
	@status=0; for check in $(wildcard tests/interop/check_*.py); do \
	  echo "$$check"; BUILD_DIR=$(BUILD) TF_CPP_MIN_LOG_LEVEL=3 $(PYTHON) -B $$check || status=1; done; exit $$status

$(BUILD)/tests/interop/saver: $(call objects_of,tests/interop/saver.c tests/formats/traced.c) $(BUILD)/libtenon.a
	@mkdir -p $(@D)
	$(call step,link) $(LINK) $^ $(LIBS) -o $@
