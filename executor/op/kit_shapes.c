/* The kit's axes and dimensions; the contracts are in <tenon/kit.h>. */
#include "executor/op/call.h"

tn_shape tn_shape_of_rank(int rank) {
  __extension__ static const int64_t unknown[3 * TN_MAX_RANK] = {[0 ... 3 * TN_MAX_RANK - 1] = TN_UNKNOWN};
  return (tn_shape){rank, unknown};
}

tn_status tn_wrap_axis(tn_call *call, int64_t given, int rank, int *axis) {
  *axis = TN_UNKNOWN;
  if (rank < 0) return TN_OK;
  TN_REQUIRE(call, given >= -rank && given < rank, "axis %" PRId64 " is out of range [%d, %d)", given, -rank, rank);
  *axis = (int)(given < 0 ? given + rank : given);
  return TN_OK;
}

static __attribute__((cold, noinline)) tn_status name_shape(tn_call *call, tn_shape shape) {
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "%s for shape %s", tn_error_message(call->scope),
                      TN_SHAPE_TEXT(shape));
}

tn_status tn_resolve_axis(tn_call *call, int64_t given, tn_shape shape, int *axis) {
  return tn_wrap_axis(call, given, shape.rank, axis) ? name_shape(call, shape) : TN_OK;
}

tn_status tn_dims_add(tn_call *call, int64_t a, int64_t b, int64_t *sum) {
  *sum = TN_UNKNOWN;
  TN_REQUIRE(call, a < 0 || b < 0 || tn_size_add(a, b, sum), "a dimension of %" PRId64 " + %" PRId64 " is too large", a,
             b);
  return TN_OK;
}

tn_status tn_dims_multiply(tn_call *call, int64_t a, int64_t b, int64_t *product) {
  *product = a && b ? TN_UNKNOWN : 0;
  TN_REQUIRE(call, a < 0 || b < 0 || tn_size_multiply(a, b, product),
             "a dimension of %" PRId64 " * %" PRId64 " is too large", a, b);
  return TN_OK;
}

void tn_dims_copy(tn_dims *dims, tn_shape shape) {
  dims->rank = shape.rank;
  for (int i = 0; i < shape.rank; i++) dims->items[i] = shape.dims[i];
}

void tn_dims_with(tn_dims *dims, tn_shape shape, int axis, int64_t dim) {
  dims->rank = TN_MIN(shape.rank, 0);
  if (shape.rank < 0) return;
  tn_dims_append(dims, shape, 0, axis);
  dims->items[dims->rank++] = dim;
  tn_dims_append(dims, shape, axis, shape.rank);
}

void tn_dims_without(tn_dims *dims, tn_shape shape, int axis) {
  dims->rank = TN_MIN(shape.rank, 0);
  if (shape.rank < 0) return;
  tn_dims_append(dims, shape, 0, axis);
  tn_dims_append(dims, shape, axis + 1, shape.rank);
}
