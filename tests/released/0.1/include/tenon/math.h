/* Typed calls for the common arithmetic ops; tn_op_apply issues the others. Each names the op that it issues.
 *
 * The operands of an op have one type, and their shapes broadcast as in NumPy. Integers wrap around. */
#ifndef TENON_MATH_H
#define TENON_MATH_H

#include <tenon/graph.h>

/* AddV2, Sub, Mul and Neg. */
TN_API tn_tensor *tn_add(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_subtract(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_multiply(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_negate(tn_scope *s, tn_tensor *x);

/* RealDiv; or Div for integers, which rounds toward zero and fails on a zero in `y`. */
TN_API tn_tensor *tn_divide(tn_scope *s, tn_tensor *x, tn_tensor *y);

/* Maximum and Minimum. A NaN on either side gives NaN. */
TN_API tn_tensor *tn_maximum(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_minimum(tn_scope *s, tn_tensor *x, tn_tensor *y);

/* Less, Greater and Equal, which give TN_BOOL. Equal also compares strings. */
TN_API tn_tensor *tn_less(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_greater(tn_scope *s, tn_tensor *x, tn_tensor *y);
TN_API tn_tensor *tn_equal(tn_scope *s, tn_tensor *x, tn_tensor *y);

/* SelectV2: the element of `x` where `condition`, of TN_BOOL, is true, else that of `y`. */
TN_API tn_tensor *tn_select(tn_scope *s, tn_tensor *condition, tn_tensor *x, tn_tensor *y);

/* Abs, Sqrt, Exp, Log, Tanh, Sigmoid and Relu. */
TN_API tn_tensor *tn_abs(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_sqrt(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_exp(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_log(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_tanh(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_sigmoid(tn_scope *s, tn_tensor *x);
TN_API tn_tensor *tn_relu(tn_scope *s, tn_tensor *x);

/* Softmax, along the last axis. */
TN_API tn_tensor *tn_softmax(tn_scope *s, tn_tensor *logits);

/* Cast, between any numeric types and TN_BOOL. A float goes to an integer by rounding toward zero. */
TN_API tn_tensor *tn_cast(tn_scope *s, tn_tensor *x, tn_dtype dtype);

/* Sum and Mean over the listed axes, which are dropped; negative ones count from the end. As in
 * tn_sum(s, x, TN_SHAPE(0, -1)). TN_ALL_AXES gives a scalar. */
#define TN_ALL_AXES TN_ANY_SHAPE
TN_API tn_tensor *tn_sum(tn_scope *s, tn_tensor *x, tn_shape axes);
TN_API tn_tensor *tn_mean(tn_scope *s, tn_tensor *x, tn_shape axes);

/* ArgMax: the position of the first greatest element along `axis`, as TN_INT64. */
TN_API tn_tensor *tn_argmax(tn_scope *s, tn_tensor *x, int axis);

#endif
