/* OnnxOrder: the places of the slices of x along its first axis, from the least slice up. Slices compare as words do in
 * a dictionary. NaN is last, and equal slices keep their order. */
#include "ops/onnx/ops.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_elements(const tn_tensor *x, size_t i, size_t j) {
  if (x->dtype == TN_STRING) {
    tn_string a = ((const tn_string *)x->data)[i], b = ((const tn_string *)x->data)[j];
    int order = memcmp(a.bytes, b.bytes, TN_MIN(a.length, b.length));
    return order ? order : COMPARE(a.length, b.length);
  }
  if (x->dtype == TN_INT64) return COMPARE(tn_tensor_integer(x, i), tn_tensor_integer(x, j));
  if (x->dtype == TN_UINT64) return COMPARE((uint64_t)tn_tensor_integer(x, i), (uint64_t)tn_tensor_integer(x, j));
  double a = tn_tensor_number(x, i), b = tn_tensor_number(x, j);
  return isunordered(a, b) ? COMPARE(!!isnan(a), !!isnan(b)) : COMPARE(a, b);
}

static int compare_slices(const void *first, const void *second, void *user) {
  const tn_tensor *x = user;
  size_t i = (size_t)(*(const int64_t *)first), j = (size_t)(*(const int64_t *)second);
  for (size_t k = 0, length = x->count / (size_t)x->shape.dims[0]; k < length; k++) {
    int order = compare_elements(x, i * length + k, j * length + k);
    if (order) return order;
  }
  return COMPARE(i, j);
}

static tn_status check_order(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0)));
}

static tn_status run_order(tn_call *call) {
  int64_t *places = call->outputs[0]->data;
  for (size_t i = 0; i < call->outputs[0]->count; i++) places[i] = (int64_t)i;
  qsort_r(places, call->outputs[0]->count, sizeof *places, compare_slices, call->inputs[0]);
  return TN_OK;
}

tn_status tn_register_onnx_order_op(tn_scope *s) {
  static const tn_op_def op = TN_OP_ROW(TN_OP_BORROWS, "OnnxOrder", "x: T", "places: int64", "T: {reals, bool, string}",
                                        check_order, run_order);
  return tn_op_register_all(s, &op, 1);
}
