/* Shorthand for the suites of array ops. */
#ifndef TENON_TESTS_OPS_ARRAY_HELPERS_H
#define TENON_TESTS_OPS_ARRAY_HELPERS_H

#include "tests/support/support.h"

#define APPLY(op, ...) tn_op_apply(s, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)
#define APPLY_WITH(op, attrs, ...) tn_op_apply(s, op, TN_LIST(__VA_ARGS__), attrs)

/* An int64 vector; an int64 matrix of two columns; and int32 tensors of that shape, or of one value. */
#define VECTOR(...) vector_of(TN_SHAPE(__VA_ARGS__))
#define PAIRS(...) tn_reshape(s, VECTOR(__VA_ARGS__), TN_SHAPE(-1, 2))
#define INTS(shape, ...) tn_tensor_copy(s, TN_INT32, shape, (const int32_t[]){__VA_ARGS__})
#define INT(value) INTS(TN_SCALAR, value)

static inline tn_tensor *vector_of(tn_shape values) {
  return tn_tensor_copy(s, TN_INT64, TN_SHAPE(values.rank), values.dims);
}

/* The int32 numbers 0, 1, 2... under a shape. */
static inline tn_tensor *counting(tn_shape shape) {
  int32_t count = 1;
  for (int i = 0; i < shape.rank; i++) count *= (int32_t)shape.dims[i];
  return tn_reshape(s, APPLY("Range", INT(0), INT(count), INT(1)), shape);
}

#endif
