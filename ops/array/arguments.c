#include "ops/array/arguments.h"
#include <stdio.h>
#include <string.h>

const char *tn_integers_format(const tn_integers *vector, char *buffer, size_t size) {
  size_t length = (size_t)snprintf(buffer, size, "[");
  for (int i = 0; i < vector->count && length < size; i++)
    length += (size_t)snprintf(buffer + length, size - length, "%s%" PRId64, i ? ", " : "", vector->items[i]);
  if (length + 1 < size)
    memcpy(buffer + length, "]", 2);
  else
    memcpy(buffer + size - 5, "...]", 5);
  return buffer;
}

static tn_status read_items(tn_call *call, size_t input, const char *name, int64_t count, int width,
                            tn_integers *result) {
  TN_REQUIRE(call, count <= TN_MAX_RANK, "%s has %" PRId64 " entries, but no tensor has more than %d dimensions", name,
             count, TN_MAX_RANK);
  const tn_tensor *value = count ? tn_call_value(call, input) : NULL;
  result->count = (int)count;
  result->is_known = value || !count;
  for (int i = 0; i < count * width; i++) result->items[i] = value ? tn_index_at(value, (size_t)i) : TN_UNKNOWN;
  return TN_OK;
}

tn_status tn_require_rank(tn_call *call, size_t input, const char *name, int rank) {
  tn_shape shape = call->inputs[input]->shape;
  TN_REQUIRE(call, shape.rank < 0 || shape.rank == rank, "%s must have rank %d, but has shape %s", name, rank,
             TN_SHAPE_TEXT(shape));
  return TN_OK;
}

tn_status tn_require_single(tn_call *call, size_t input, const char *name) {
  tn_shape shape = call->inputs[input]->shape;
  for (int i = 0; i < shape.rank; i++)
    TN_REQUIRE(call, shape.dims[i] == 1 || shape.dims[i] < 0, "%s must be a single value, but has shape %s", name,
               TN_SHAPE_TEXT(shape));
  return TN_OK;
}

tn_status tn_read_integer(tn_call *call, size_t input, const char *name, tn_integers *result) {
  TN_TRY(tn_require_single(call, input, name));
  return read_items(call, input, name, 1, 1, result);
}

tn_status tn_read_vector(tn_call *call, size_t input, const char *name, tn_integers *result) {
  TN_TRY(tn_require_rank(call, input, name, 1));
  return read_items(call, input, name, tn_shape_dim(call->inputs[input]->shape, 0), 1, result);
}

tn_status tn_read_dims(tn_call *call, size_t input, const char *name, int64_t least, tn_integers *result) {
  TN_TRY(call->inputs[input]->shape.rank == 0 ? tn_read_integer(call, input, name, result)
                                              : tn_read_vector(call, input, name, result));
  for (int i = 0; result->is_known && i < result->count; i++)
    TN_REQUIRE(call, result->items[i] >= least, "%s is %s, but no dimension may be below %" PRId64, name,
               TN_INTEGERS_TEXT(result), least);
  return TN_OK;
}

tn_status tn_read_pairs(tn_call *call, size_t input, const char *name, tn_integers *result) {
  tn_shape shape = call->inputs[input]->shape;
  TN_REQUIRE(call, tn_shape_compatible(shape, TN_SHAPE(TN_UNKNOWN, 2)),
             "%s must be a matrix of 2 columns, but has shape %s", name, TN_SHAPE_TEXT(shape));
  TN_TRY(read_items(call, input, name, tn_shape_dim(shape, 0), 2, result));
  for (int i = 0; result->is_known && i < 2 * result->count; i++)
    TN_REQUIRE(call, result->items[i] >= 0, "%s[%d, %d] is %" PRId64 ", but must not be negative", name, i / 2, i % 2,
               result->items[i]);
  return TN_OK;
}

tn_shape tn_shape_of_rank(int rank) {
  __extension__ static const int64_t unknown[TN_MAX_RANK] = {[0 ... TN_MAX_RANK - 1] = TN_UNKNOWN};
  return (tn_shape){rank, unknown};
}

tn_status tn_match_rank(tn_call *call, const tn_integers *vector, const char *name, tn_shape *shape) {
  if (shape->rank < 0) *shape = tn_shape_of_rank(vector->count);
  TN_REQUIRE(call, vector->count < 0 || vector->count == shape->rank,
             "%s has %d entries, but needs one for each dimension of shape %s", name, vector->count,
             TN_SHAPE_TEXT(*shape));
  return TN_OK;
}

tn_status tn_wrap_axis(tn_call *call, int64_t given, int rank, int *axis) {
  TN_REQUIRE(call, given >= -rank && given < rank, "axis %" PRId64 " is not in [%d, %d)", given, -rank, rank);
  *axis = (int)(given < 0 ? given + rank : given);
  return TN_OK;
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
  dims->rank = 0;
  tn_dims_append(dims, shape, 0, axis);
  dims->items[dims->rank++] = dim;
  tn_dims_append(dims, shape, axis, shape.rank);
}

void tn_dims_without(tn_dims *dims, tn_shape shape, int axis) {
  dims->rank = 0;
  tn_dims_append(dims, shape, 0, axis);
  tn_dims_append(dims, shape, axis + 1, shape.rank);
}

void tn_store_integer(void *elements, tn_dtype dtype, size_t at, uint64_t value) {
  switch (tn_dtype_sizes[dtype]) {
  case 1: ((uint8_t *)elements)[at] = (uint8_t)value; break;
  case 2: ((uint16_t *)elements)[at] = (uint16_t)value; break;
  case 4: ((uint32_t *)elements)[at] = (uint32_t)value; break;
  default: ((uint64_t *)elements)[at] = value;
  }
}

tn_status tn_give_integers(tn_call *call, size_t output, tn_shape shape, const int64_t *values) {
  tn_dtype dtype = tn_call_output_dtype(call, output);
  size_t count = (size_t)tn_dims_product(shape, 0, shape.rank);
  for (size_t i = 0; dtype == TN_INT32 && i < count; i++)
    TN_REQUIRE(call, values[i] <= INT32_MAX, "the result %" PRId64 " does not fit int32; ask for int64", values[i]);
  tn_tensor *result = tn_tensor_new(call->scope, dtype, shape);
  for (size_t i = 0; result && i < count; i++) tn_store_integer(result->data, dtype, i, (uint64_t)values[i]);
  return tn_call_give(call, output, result);
}
