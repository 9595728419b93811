/* For an op that is a short sequence of other ops. One function serves as its kernel and, on specs, as its check.
 * What these make lasts until the op is done. Each passes a NULL on, so only the last step needs a test. Callbacks do
 * not see the steps. The op cannot be TN_OP_BORROWS. */
#ifndef TENON_OPS_COMPOSE_H
#define TENON_OPS_COMPOSE_H

#include "executor/op/call.h"

#define TN_COMPOSED_OP(name, inputs, outputs, attrs, steps)                                                            \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, inputs, outputs, attrs, tn_check_composed, steps)
tn_status tn_check_composed(tn_call *call);

/* Runs the built-in op that a string literal names, and stores its first `count` outputs; or returns the first. */
tn_status tn_compose_all(tn_call *call, const char *op, tn_list inputs, tn_attrs attrs, size_t count,
                         tn_tensor **outputs);
tn_tensor *tn_compose(tn_call *call, const char *op, tn_list inputs, tn_attrs attrs);
#define TN_COMPOSE(call, op, ...) tn_compose(call, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)

/* A tensor whose elements are still to be written; a scalar; and int64 values. */
tn_tensor *tn_compose_new(tn_call *call, tn_dtype dtype, tn_shape shape);
tn_tensor *tn_compose_number(tn_call *call, tn_dtype dtype, double value);
tn_tensor *tn_compose_integers(tn_call *call, tn_shape shape, const int64_t *values);

/* `x` under another shape, which is known if `x` is concrete; and as another type. Neither copies without need. */
tn_tensor *tn_compose_reshape(tn_call *call, const tn_tensor *x, tn_shape shape);
tn_tensor *tn_compose_cast(tn_call *call, tn_tensor *x, tn_dtype dtype);

/* The slices of a concrete `x` at `count` places of its first axis. */
tn_tensor *tn_compose_take(tn_call *call, tn_tensor *x, const int64_t *places, size_t count);

/* One or more tensors, joined along their first axis. */
tn_tensor *tn_compose_concat(tn_call *call, tn_list parts);

/* Makes `result` an output, or in a check its shape. */
tn_status tn_compose_give(tn_call *call, size_t output, const tn_tensor *result);

#endif
