/* The typed calls of <tenon/math.h>. */
#include "executor/op/call.h"
#include "executor/run/dispatch.h"
#include <tenon/math.h>

#define UNARY(function, op_type)                                                                                       \
  tn_tensor *function(tn_scope *s, tn_tensor *x) { return tn_apply_literal(s, op_type, TN_LIST(x), TN_NO_ATTRS); }
#define BINARY(function, op_type)                                                                                      \
  tn_tensor *function(tn_scope *s, tn_tensor *x, tn_tensor *y) {                                                       \
    return tn_apply_literal(s, op_type, TN_LIST(x, y), TN_NO_ATTRS);                                                   \
  }

BINARY(tn_add, "AddV2")
BINARY(tn_subtract, "Sub")
BINARY(tn_multiply, "Mul")
BINARY(tn_divide, x &&tn_dtype_in(x->dtype, TN_INTEGERS) ? "Div" : "RealDiv")
BINARY(tn_maximum, "Maximum")
BINARY(tn_minimum, "Minimum")
BINARY(tn_less, "Less")
BINARY(tn_greater, "Greater")
BINARY(tn_equal, "Equal")
UNARY(tn_negate, "Neg")
UNARY(tn_abs, "Abs")
UNARY(tn_sqrt, "Sqrt")
UNARY(tn_exp, "Exp")
UNARY(tn_log, "Log")
UNARY(tn_tanh, "Tanh")
UNARY(tn_sigmoid, "Sigmoid")
UNARY(tn_relu, "Relu")

tn_tensor *tn_softmax(tn_scope *s, tn_tensor *logits) {
  return tn_apply_literal(s, "Softmax", TN_LIST(logits), TN_NO_ATTRS);
}

tn_tensor *tn_select(tn_scope *s, tn_tensor *condition, tn_tensor *x, tn_tensor *y) {
  return tn_apply_literal(s, "SelectV2", TN_LIST(condition, x, y), TN_NO_ATTRS);
}

tn_tensor *tn_cast(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
  return tn_apply_literal(s, "Cast", TN_LIST(x), TN_ATTRS(tn_attr_type("DstT", dtype)));
}

static tn_tensor *reduce(tn_scope *s, const char *op_type, tn_tensor *x, tn_shape axes) {
  int64_t all[TN_MAX_RANK];
  if (axes.rank == TN_UNKNOWN) {
    if (x && x->shape.rank == TN_UNKNOWN)
      x = tn_apply_literal(s, "Reshape", TN_LIST(x, tn_tensor_copy(s, TN_INT32, TN_SHAPE(1), &(int32_t){-1})),
                           TN_NO_ATTRS);
    axes = (tn_shape){x ? x->shape.rank : 0, all};
    for (int i = 0; i < axes.rank; i++) all[i] = i;
  }
  tn_tensor *listed = x ? tn_tensor_copy(s, TN_INT64, TN_SHAPE(axes.rank), axes.dims) : NULL;
  return tn_apply_literal(s, op_type, TN_LIST(x, listed), TN_NO_ATTRS);
}

tn_tensor *tn_sum(tn_scope *s, tn_tensor *x, tn_shape axes) { return reduce(s, "Sum", x, axes); }
tn_tensor *tn_mean(tn_scope *s, tn_tensor *x, tn_shape axes) { return reduce(s, "Mean", x, axes); }

tn_tensor *tn_argmax(tn_scope *s, tn_tensor *x, int axis) {
  return tn_apply_literal(s, "ArgMax", TN_LIST(x, x ? tn_tensor_scalar(s, TN_INT32, axis) : NULL), TN_NO_ATTRS);
}
