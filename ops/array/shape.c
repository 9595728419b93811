/* Ops that tell a shape, compute with one, or give the same bytes another. */
#include "executor/op/call.h"
#include "ops/array/register.h"
#include <string.h>

static tn_status forward_as(tn_call *call, tn_shape shape) {
  return tn_shape_is_known(call->inputs[0]->shape) && tn_shape_is_known(shape) ? tn_call_forward(call, 0, 0, shape)
                                                                               : tn_call_set_shape(call, 0, shape);
}

/* The product of the positive dimensions, or TN_UNKNOWN if it is too large. */
static int64_t positive_product(tn_shape shape, bool *has_zero) {
  int64_t product = 1;
  *has_zero = false;
  for (int i = 0; i < shape.rank; i++) {
    *has_zero |= shape.dims[i] == 0;
    if (shape.dims[i] > 0 && !tn_size_multiply(product, shape.dims[i], &product)) return TN_UNKNOWN;
  }
  return product;
}

static tn_status check_reshape(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers wanted;
  TN_TRY(tn_read_dims(call, 1, -1, &wanted));
  tn_shape shape = {wanted.count, wanted.items};
  if (!wanted.is_known) return tn_call_set_shape(call, 0, shape);

  int open = -1;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] >= 0) continue;
    TN_REQUIRE(call, open < 0, "shape %s has more than one -1", TN_INTEGERS_TEXT(&wanted));
    open = i;
  }
  bool is_empty, wants_empty;
  int64_t have = positive_product(input, &is_empty), want = positive_product(shape, &wants_empty);
  TN_REQUIRE(call, want > 0, "shape %s has too many elements", TN_INTEGERS_TEXT(&wanted));
  if (!tn_shape_is_known(input)) return tn_call_set_shape(call, 0, shape);

  bool divides = open >= 0 ? have % want == 0 : have == want;
  bool fits = is_empty ? wants_empty || open >= 0 : !wants_empty && divides;
  TN_REQUIRE(call, fits, "cannot reshape %s, which has %zu elements, to %s", TN_SHAPE_TEXT(input),
             call->inputs[0]->count, TN_INTEGERS_TEXT(&wanted));
  /* Beside a 0, the -1 takes up what the other dimensions leave. */
  if (open >= 0) wanted.items[open] = is_empty && !wants_empty ? 0 : have / want;
  return tn_call_forward(call, 0, 0, shape);
}

static tn_status check_expand_dims(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers dim;
  TN_TRY(tn_read_integer(call, 1, &dim));
  if (input.rank < 0) return TN_OK;
  int axis = 0;
  if (dim.is_known) TN_TRY(tn_wrap_axis(call, dim.items[0], input.rank + 1, &axis));
  tn_dims dims;
  tn_dims_with(&dims, dim.is_known ? input : tn_shape_of_rank(input.rank), axis, dim.is_known ? 1 : TN_UNKNOWN);
  return forward_as(call, tn_dims_shape(&dims));
}

static tn_status check_squeeze(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  const tn_attr *listed = tn_call_attr(call, "squeeze_dims");
  if (input.rank < 0 || (!listed->count && !tn_shape_is_known(input))) return TN_OK;
  bool is_listed[TN_MAX_RANK] = {false};
  for (size_t i = 0; i < listed->count; i++) {
    int axis;
    TN_TRY(tn_wrap_axis(call, listed->as.integers[i], input.rank, &axis));
    TN_REQUIRE(call, input.dims[axis] == 1 || input.dims[axis] < 0,
               "cannot squeeze dimension %d of shape %s, which is not 1", axis, TN_SHAPE_TEXT(input));
    is_listed[axis] = true;
  }
  int64_t dims[TN_MAX_RANK];
  int rank = 0;
  for (int i = 0; i < input.rank; i++)
    if (listed->count ? !is_listed[i] : input.dims[i] != 1) dims[rank++] = input.dims[i];
  return forward_as(call, (tn_shape){rank, dims});
}

static tn_status check_shape(tn_call *call) {
  for (size_t i = 0; i < call->input_count; i++) {
    tn_shape shape = call->inputs[i]->shape;
    TN_TRY(tn_shape_is_known(shape) ? tn_give_integers(call, i, TN_SHAPE(shape.rank), shape.dims)
                                    : tn_call_set_shape(call, i, TN_SHAPE(shape.rank)));
  }
  return TN_OK;
}

static tn_status give_scalar(tn_call *call, int64_t value) {
  return value < 0 ? tn_call_set_shape(call, 0, TN_SCALAR) : tn_give_integers(call, 0, TN_SCALAR, &value);
}

static tn_status check_size(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  return give_scalar(call, tn_shape_is_known(input->shape) ? (int64_t)input->count : TN_UNKNOWN);
}

static tn_status check_rank(tn_call *call) { return give_scalar(call, call->inputs[0]->shape.rank); }

static tn_status check_broadcast_args(tn_call *call) {
  tn_integers a, b;
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 1));
  TN_TRY(tn_read_dims(call, 0, 0, &a));
  TN_TRY(tn_read_dims(call, 1, 0, &b));
  int rank = a.count < 0 || b.count < 0 ? TN_UNKNOWN : TN_MAX(a.count, b.count);
  if (!a.is_known || !b.is_known) return tn_call_set_shape(call, 0, TN_SHAPE(rank));
  int64_t dims[TN_MAX_RANK];
  for (int back = 1; back <= rank; back++) {
    int64_t x = back <= a.count ? a.items[a.count - back] : 1, y = back <= b.count ? b.items[b.count - back] : 1;
    TN_REQUIRE(call, x == y || x == 1 || y == 1, "shapes %s and %s do not broadcast", TN_INTEGERS_TEXT(&a),
               TN_INTEGERS_TEXT(&b));
    dims[rank - back] = x == 1 ? y : x;
  }
  return tn_give_integers(call, 0, TN_SHAPE(rank), dims);
}

static tn_status check_bitcast(tn_call *call) {
  const tn_tensor *input = call->inputs[0];
  tn_dtype dtype = tn_call_output_dtype(call, 0);
  int from = tn_dtype_sizes[input->dtype], to = tn_dtype_sizes[dtype];
  if (dtype == input->dtype) return forward_as(call, input->shape);
  if (input->shape.rank < 0) return TN_OK;
  tn_dims dims;
  tn_dims_copy(&dims, input->shape);
  if (from > to) dims.items[dims.rank++] = from / to;
  if (from < to) {
    int64_t last = dims.rank ? dims.items[--dims.rank] : 0;
    TN_REQUIRE(call, last < 0 || last == to / from,
               "to make %s from %s, the last dimension must be %d, but the shape is %s", tn_dtype_name(dtype),
               tn_dtype_name(input->dtype), to / from, TN_SHAPE_TEXT(input->shape));
  }
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status run_bitcast(tn_call *call) {
  memcpy(tn_call_output(call, 0), call->inputs[0]->data, tn_tensor_bytes(call->inputs[0]));
  return TN_OK;
}

#define CHECK_ONLY(...) TN_ARRAY_OP(__VA_ARGS__, NULL)
#define RESHAPE(...) TN_OP_ROW(TN_OP_BORROWS | TN_OP_RESHAPES, __VA_ARGS__, NULL)

static const tn_op_def ops[] = {
    RESHAPE("Reshape", "tensor: T, shape: Tshape", "output: T", "T: type, Tshape: {indices} = int32", check_reshape),
    RESHAPE("ExpandDims", "input: T, dim: Tdim", "output: T", "T: type, Tdim: {indices} = int32", check_expand_dims),
    RESHAPE("Squeeze", "input: T", "output: T", "T: type, squeeze_dims: list(int) = []", check_squeeze),
    CHECK_ONLY("Shape", "input: T", "output: out_type", "T: type, out_type: {indices} = int32", check_shape),
    CHECK_ONLY("ShapeN", "input: N * T", "output: N * out_type", "N: int, T: type, out_type: {indices} = int32",
               check_shape),
    CHECK_ONLY("Size", "input: T", "output: out_type", "T: type, out_type: {indices} = int32", check_size),
    CHECK_ONLY("Rank", "input: T", "output: int32", "T: type", check_rank),
    CHECK_ONLY("BroadcastArgs", "s0: T, s1: T", "r0: T", "T: {indices} = int32", check_broadcast_args),
    TN_ARRAY_OP("Bitcast", "input: T", "output: type", "T: {numbers}, type: {numbers}", check_bitcast, run_bitcast),
};

tn_status tn_register_shape_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
