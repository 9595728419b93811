# make check-onnx    runs ONNX's own tests, and random nodes against ONNX Runtime; PYTHON must have both

LIST_ONNX_OPS := $(BUILD)/tests/docs/programs/list_onnx_ops
TEST_NEEDS += $(LIST_ONNX_OPS)

.PHONY: check-onnx onnx-ops-page
check-onnx: all
	@status=0; for check in $(wildcard tests/onnx/check_*.py); do \
	  echo "$$check"; BUILD_DIR=$(BUILD) $(PYTHON) -B $$check || status=1; done; exit $$status

ops-page: onnx-ops-page
onnx-ops-page: $(LIST_ONNX_OPS)
	$< > docs/onnx-ops.md.new && mv docs/onnx-ops.md.new docs/onnx-ops.md

$(LIST_ONNX_OPS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libtenon.a
	@mkdir -p $(@D)
	$(call step,link) $(LINK) $^ $(LIBS) -o $@
