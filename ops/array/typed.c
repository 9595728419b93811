#include "executor/op/call.h"
#include "executor/run/dispatch.h"
#include <tenon/array.h>

/* An int64 vector for an op to read, or NULL. */
static tn_tensor *vector_of(tn_scope *s, tn_shape values, const char *name) {
  if (values.rank < 0 || (values.rank && !values.dims)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "%s must be a list of numbers of a known length", name);
    return NULL;
  }
  return tn_tensor_copy(s, TN_INT64, TN_SHAPE(values.rank), values.dims);
}

/* Like every typed call, these must keep the error that made an input NULL, so they make nothing after one. */
static tn_tensor *apply_with_vector(tn_scope *s, const char *op_type, tn_tensor *x, tn_shape values, const char *name) {
  return tn_apply_literal(s, op_type, TN_LIST(x, x ? vector_of(s, values, name) : NULL), TN_NO_ATTRS);
}

static tn_tensor *axis_of(tn_scope *s, int axis) { return tn_tensor_copy(s, TN_INT32, TN_SCALAR, &(int32_t){axis}); }

tn_tensor *tn_reshape(tn_scope *s, tn_tensor *x, tn_shape shape) {
  return apply_with_vector(s, "Reshape", x, shape, "the shape");
}

tn_tensor *tn_transpose(tn_scope *s, tn_tensor *x, tn_shape order) {
  return apply_with_vector(s, "Transpose", x, order, "the order");
}

tn_tensor *tn_slice(tn_scope *s, tn_tensor *x, tn_shape begin, tn_shape size) {
  tn_tensor *first = x ? vector_of(s, begin, "begin") : NULL;
  return tn_apply_literal(s, "Slice", TN_LIST(x, first, first ? vector_of(s, size, "size") : NULL), TN_NO_ATTRS);
}

tn_tensor *tn_gather(tn_scope *s, tn_tensor *x, tn_tensor *indices, int axis) {
  return tn_apply_literal(s, "GatherV2", TN_LIST(x, indices, x && indices ? axis_of(s, axis) : NULL), TN_NO_ATTRS);
}

tn_tensor *tn_concat(tn_scope *s, tn_list values, int axis) {
  bool are_given = s && (values.items || !values.count);
  for (size_t i = 0; are_given && i < values.count; i++) are_given = values.items[i] != NULL;
  if (!are_given) {
    tn_fail_null(s, "a value to concatenate");
    return NULL;
  }
  /* TensorFlow's files may not hold a concatenation of one value. */
  if (values.count == 1) return tn_apply_literal(s, "Identity", values, TN_NO_ATTRS);
  tn_tensor *few[16];
  tn_tensor **inputs = values.count < TN_COUNT_OF(few) ? few : tn_allocate(s, values.count + 1, sizeof *inputs);
  if (!inputs) return NULL;
  for (size_t i = 0; i < values.count; i++) inputs[i] = values.items[i];
  inputs[values.count] = axis_of(s, axis);
  tn_tensor *result = tn_apply_literal(s, "ConcatV2", (tn_list){values.count + 1, inputs}, TN_NO_ATTRS);
  if (inputs != few) tn_free(s->context, inputs);
  return result;
}

tn_tensor *tn_stack(tn_scope *s, tn_list values, int axis) {
  return tn_apply_literal(s, "Pack", values, TN_ATTRS(tn_attr_int("axis", axis)));
}

tn_tensor *tn_shape_of(tn_scope *s, tn_tensor *x) { return tn_apply_literal(s, "Shape", TN_LIST(x), TN_NO_ATTRS); }

tn_tensor *tn_ensure_shape(tn_scope *s, tn_tensor *x, tn_shape shape) {
  return tn_apply_literal(s, "EnsureShape", TN_LIST(x), TN_ATTRS(tn_attr_shape("shape", shape)));
}
