# make interop    checks files in both directions against TensorFlow, which PYTHON must have

PYTHON ?= python3

.PHONY: interop
interop: all
	@status=0; for check in $(wildcard tests/interop/check_*.py); do \
	  echo "$$check"; BUILD_DIR=$(BUILD) TF_CPP_MIN_LOG_LEVEL=3 $(PYTHON) -B $$check || status=1; done; exit $$status
