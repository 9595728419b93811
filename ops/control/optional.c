/* What differentiated and converted conditionals hold. An optional is a tensor list with an item for each component,
 * or with none. Since the components differ in type, each is itself in a list of one. */
#include "executor/tensor/elements.h"
#include "ops/array/list.h"
#include "ops/compose.h"
#include "ops/control/control.h"
#include <string.h>

static tn_status fill_list(tn_scope *s, tn_tensor_list *list, tn_list items) {
  TN_TRY(tn_tensor_list_resize(s, list, items.count));
  for (size_t i = 0; i < items.count; i++) TN_TRY(tn_tensor_list_set(s, list, i, items.items[i]));
  return TN_OK;
}

/* The caller owns the result. */
static tn_tensor *new_list(tn_scope *s, tn_dtype dtype, tn_list items) {
  tn_tensor_list *list = tn_tensor_list_new(s, dtype, TN_ANY_SHAPE);
  tn_tensor *box = list && !fill_list(s, list, items) ? tn_tensor_box(s, TN_VARIANT, list) : NULL;
  tn_release(list);
  return box;
}

static tn_status run_from_value(tn_call *call) {
  tn_tensor **boxes = tn_call_memory(call, call->input_count, sizeof(tn_tensor *));
  if (!boxes) return tn_call_status(call);
  for (size_t i = 0; i < call->input_count; i++) {
    tn_tensor *box = new_list(call->scope, call->inputs[i]->dtype, TN_LIST(call->inputs[i]));
    if (!(boxes[i] = tn_arena_adopt(call->scope, call->arena, box))) return tn_call_status(call);
  }
  return tn_call_give(call, 0, new_list(call->scope, TN_VARIANT, (tn_list){call->input_count, boxes}));
}

static const tn_tensor_list *list_in(const tn_tensor *box) {
  return box && box->dtype == TN_VARIANT && !box->shape.rank ? tn_tensor_unbox(box, &tn_tensor_list_class) : NULL;
}

/* The item of a list if it is a tensor of its own, or NULL. */
static const tn_tensor *item_of(const tn_tensor_list *list, size_t index) {
  if (!list || index >= list->count) return NULL;
  tn_list_span span = tn_tensor_list_span(list, index);
  return span.source && tn_shape_equal(span.shape, span.source->shape) ? span.source : NULL;
}

static tn_status run_has_value(tn_call *call) {
  const tn_tensor_list *optional = list_in(call->inputs[0]);
  TN_REQUIRE(call, optional, "the input is not an optional");
  *(bool *)call->outputs[0]->data = optional->count > 0;
  return TN_OK;
}

static tn_status check_get_value(tn_call *call) {
  const tn_attr *shapes = tn_call_attr(call, "output_shapes");
  TN_REQUIRE(call, shapes->count == call->output_count, "attr output_shapes must have a shape for each output");
  for (size_t i = 0; i < shapes->count; i++) TN_TRY(tn_call_set_shape(call, i, shapes->as.shapes[i]));
  return TN_OK;
}

static tn_status run_get_value(tn_call *call) {
  const tn_tensor_list *optional = list_in(call->inputs[0]);
  TN_REQUIRE(call, optional && optional->count, "the optional has no value");
  TN_REQUIRE(call, optional->count == call->output_count, "the optional has %zu components, not %zu", optional->count,
             call->output_count);
  for (size_t i = 0; i < call->output_count; i++) {
    const tn_tensor *component = item_of(list_in(item_of(optional, i)), 0);
    TN_REQUIRE(call, component, "the input is not an optional");
    TN_TRY(tn_call_set_output(call, i, component));
  }
  return TN_OK;
}

/* What a branch gives in place of a value that only the other one has. Nothing reads it. */
static tn_status run_fake_param(tn_call *call) {
  tn_shape shape = tn_call_attr(call, "shape")->as.shape;
  tn_dtype dtype = tn_call_output_dtype(call, 0);
  if (dtype == TN_VARIANT) return run_from_value(call);
  int64_t dims[TN_MAX_RANK];
  for (int axis = 0; axis < shape.rank; axis++) dims[axis] = TN_MAX(shape.dims[axis], 0);
  tn_tensor *blank = tn_compose_new(call, dtype, (tn_shape){TN_MAX(shape.rank, 0), dims});
  return tn_compose_give(call, 0, TN_COMPOSE(call, "ZerosLike", blank));
}

static tn_status check_fake_param(tn_call *call) {
  return tn_call_set_shape(call, 0, tn_call_attr(call, "shape")->as.shape);
}

static tn_status run_to_bool(tn_call *call) {
  *(bool *)call->outputs[0]->data = tn_is_true(call->inputs[0]);
  return TN_OK;
}

/* Picks the branch of a Case that is meant for a CPU; else the one after those that are named. */
static tn_status run_device_index(tn_call *call) {
  const tn_attr *names = tn_call_attr(call, "device_names");
  size_t index = 0;
  while (index < names->count && !tn_string_is(names->as.strings[index], "CPU")) index++;
  *(int32_t *)call->outputs[0]->data = (int32_t)index;
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "OptionalFromValue", "components: Toutput_types", "optional: variant",
              "Toutput_types: list(type)", tn_check_scalars, run_from_value),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "OptionalNone", NULL, "optional: variant", NULL, tn_check_scalars, run_from_value),
    TN_OP_ROW(0, "OptionalHasValue", "optional: variant", "has_value: bool", NULL, tn_check_scalars, run_has_value),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "OptionalGetValue", "optional: variant", "components: output_types",
              "output_types: list(type), output_shapes: list(shape)", check_get_value, run_get_value),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "FakeParam", NULL, "output: dtype",
              "dtype: {numbers, bool, string, variant}, shape: shape", check_fake_param, run_fake_param),
    TN_OP_ROW(TN_OP_BORROWS, "ToBool", "input: T", "output: bool", "T: {numbers, bool, string}", tn_check_scalars,
              run_to_bool),
    TN_OP_ROW(TN_OP_BORROWS, "DeviceIndex", NULL, "index: int32", "device_names: list(string)", tn_check_scalars,
              run_device_index),
};

tn_status tn_register_optional_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
