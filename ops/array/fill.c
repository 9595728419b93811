/* Ops that fill a tensor with a value, a repeated pattern or a sequence. */
#include "executor/tensor/elements.h"
#include "ops/array/list.h"
#include "ops/array/move_loops.h"
#include "ops/array/register.h"
#include <math.h>

/* Plans to fill the output, if its shape is known, with zeros or with the one element of an input. */
static tn_status plan_fill(tn_call *call, ptrdiff_t source, tn_shape shape) {
  TN_TRY(tn_call_set_shape(call, 0, shape));
  if (!tn_shape_is_known(shape)) return TN_OK;
  tn_move move;
  tn_move_start(&move, source);
  tn_move_along(&move, tn_dims_product(shape, 0, shape.rank), 0, 1);
  return tn_plan_move(call, &move);
}

static tn_status check_fill(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_read_dims(call, 0, 0, &dims));
  TN_TRY(tn_require_single(call, 1));
  return plan_fill(call, 1, (tn_shape){dims.count, dims.items});
}

static tn_status check_zeros_like(tn_call *call) {
  if (call->inputs[0]->dtype == TN_VARIANT) return tn_check_on_lists(call);
  return plan_fill(call, TN_FROM_ZEROS, call->inputs[0]->shape);
}

static tn_status check_ones_like(tn_call *call) { return tn_call_set_shape(call, 0, call->inputs[0]->shape); }

static tn_status run_ones_like(tn_call *call) {
  tn_dtype dtype = call->inputs[0]->dtype;
  union {
    double doubles[2];
    float floats[4];
    uint64_t word64;
    uint32_t word32;
    uint16_t word16;
  } one = {{0}};
  if (dtype == TN_FLOAT32 || dtype == TN_COMPLEX64)
    one.floats[0] = 1;
  else if (tn_dtype_in(dtype, TN_FLOATS | TN_COMPLEXES))
    tn_store_real(&one, dtype, 0, 1);
  else
    tn_store_integer(&one, dtype, 0, 1);
  size_t size = tn_dtype_sizes[dtype];
  const tn_move_axis plane[2] = {{1, 0, 0}, {(int64_t)call->inputs[0]->count, 0, (int64_t)size}};
  tn_choose_plane_loop(plane, size)(tn_call_output(call, 0), (const char *)&one, plane, size);
  return TN_OK;
}

/* Plans to repeat input 0, whose dimensions divide the last ones of `shape`, until it fills that. */
static tn_status plan_repeats(tn_call *call, tn_shape shape) {
  tn_shape input = call->inputs[0]->shape;
  TN_TRY(tn_call_set_shape(call, 0, shape));
  if (!tn_shape_is_known(input) || !tn_shape_is_known(shape) || !tn_dims_product(shape, 0, shape.rank)) return TN_OK;
  int64_t steps[TN_MAX_RANK];
  tn_dense_steps(input, steps);
  tn_move move;
  tn_move_start(&move, 0);
  for (int i = 0, axis = input.rank - shape.rank; i < shape.rank; i++, axis++) {
    tn_move_along(&move, axis < 0 ? shape.dims[i] : shape.dims[i] / input.dims[axis], 0, 0);
    if (axis >= 0) tn_move_along(&move, input.dims[axis], steps[axis], 0);
  }
  tn_move_pack(&move);
  return tn_plan_only_move(call, &move, shape);
}

static tn_status check_tile(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers multiples;
  TN_TRY(tn_read_vector(call, 1, &multiples));
  TN_TRY(tn_match_rank(call, &multiples, "multiples", &input));
  if (!multiples.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(input.rank));
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < input.rank; i++) {
    TN_REQUIRE(call, multiples.items[i] >= 0, "multiples is %s, but must not be negative",
               TN_INTEGERS_TEXT(&multiples));
    TN_TRY(tn_dims_multiply(call, input.dims[i], multiples.items[i], &dims[i]));
  }
  return plan_repeats(call, (tn_shape){input.rank, dims});
}

static tn_status check_broadcast_to(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers dims;
  TN_TRY(tn_require_rank(call, 1, 1));
  TN_TRY(tn_read_dims(call, 1, 0, &dims));
  tn_shape shape = {dims.count, dims.items};
  if (shape.rank < 0) return TN_OK;
  bool fits = input.rank <= shape.rank;
  for (int back = 1; fits && dims.is_known && back <= input.rank; back++) {
    int64_t dim = input.dims[input.rank - back];
    fits = dim < 0 || dim == 1 || dim == shape.dims[shape.rank - back];
  }
  TN_REQUIRE(call, fits, "shape %s does not broadcast to %s", TN_SHAPE_TEXT(input), TN_SHAPE_TEXT(shape));
  return plan_repeats(call, shape);
}

typedef struct one_hot {
  size_t depth, inner;
} one_hot;

static tn_status check_one_hot(tn_call *call) {
  tn_shape indices = call->inputs[0]->shape;
  int64_t axis = tn_call_int(call, "axis");
  tn_integers depth;
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_TRY(tn_require_rank(call, 2, 0));
  TN_TRY(tn_require_rank(call, 3, 0));
  TN_TRY(tn_read_integer(call, 1, &depth));
  TN_REQUIRE(call, !depth.is_known || depth.items[0] >= 0, "depth is %" PRId64 ", but must not be negative",
             depth.items[0]);
  if (indices.rank < 0) return TN_OK;
  TN_REQUIRE(call, axis >= -1 && axis <= indices.rank, "axis %" PRId64 " is not in [-1, %d]", axis, indices.rank);
  if (axis < 0) axis = indices.rank;
  tn_dims dims;
  tn_dims_with(&dims, indices, (int)axis, depth.items[0]);
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&dims)));
  if (!tn_shape_is_known(tn_dims_shape(&dims))) return TN_OK;
  one_hot *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (one_hot){(size_t)depth.items[0], (size_t)tn_dims_product(indices, (int)axis, indices.rank)};
  return TN_OK;
}

static tn_status run_one_hot(tn_call *call) {
  const one_hot *params = call->params;
  const tn_tensor *indices = call->inputs[0], *on = call->inputs[2], *off = call->inputs[3];
  size_t size = tn_dtype_sizes[on->dtype], depth = params->depth, inner = params->inner;
  char *output = tn_call_output(call, 0);
  const tn_move_axis plane[2] = {{1, 0, 0}, {(int64_t)(indices->count * depth), 0, (int64_t)size}};
  tn_choose_plane_loop(plane, size)(output, off->data, plane, size);
  for (size_t i = 0; i < indices->count; i++) {
    uint64_t hot = (uint64_t)tn_index_at(indices, i);
    if (hot < depth) memcpy(output + ((i / inner * depth + hot) * inner + i % inner) * size, on->data, size);
  }
  return TN_OK;
}

/* The nearest value of a float type. Arithmetic in double, rounded after each step, is that type's own. */
static double round_to(tn_dtype dtype, double value) {
  switch (dtype) {
  case TN_FLOAT16: return tn_float16_to_float(tn_float_to_float16((float)value));
  case TN_BFLOAT16: return tn_bfloat16_to_float(tn_float_to_bfloat16((float)value));
  case TN_FLOAT32: return (float)value;
  default: return value;
  }
}

static tn_status count_real_range(tn_call *call, const tn_tensor *const *bounds, int64_t *count) {
  tn_dtype dtype = bounds[0]->dtype;
  double start = tn_tensor_number(bounds[0], 0), limit = tn_tensor_number(bounds[1], 0);
  double delta = tn_tensor_number(bounds[2], 0);
  TN_REQUIRE(call, delta > 0 ? start <= limit : delta < 0 && start >= limit,
             "delta %g does not lead from start %g to limit %g", delta, start, limit);
  double steps = ceil(fabs(round_to(dtype, round_to(dtype, limit - start) / delta)));
  TN_REQUIRE(call, steps < 0x1p63, "the range from %g to %g by %g has too many elements", start, limit, delta);
  *count = (int64_t)steps;
  return TN_OK;
}

static tn_status count_integer_range(tn_call *call, const tn_tensor *const *bounds, int64_t *count) {
  int64_t start = tn_index_at(bounds[0], 0), limit = tn_index_at(bounds[1], 0), delta = tn_index_at(bounds[2], 0);
  TN_REQUIRE(call, delta > 0 ? start <= limit : delta < 0 && start >= limit,
             "delta %" PRId64 " does not lead from start %" PRId64 " to limit %" PRId64, delta, start, limit);
  uint64_t distance = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
  uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
  TN_REQUIRE(call, tn_size_add(distance / step, (int)(distance % step != 0), count),
             "the range from %" PRId64 " to %" PRId64 " has too many elements", start, limit);
  return TN_OK;
}

static tn_status check_range(tn_call *call) {
  const tn_tensor *bounds[3];
  for (size_t i = 0; i < 3; i++) {
    TN_TRY(tn_require_single(call, i));
    bounds[i] = tn_call_value(call, i);
  }
  int64_t count = TN_UNKNOWN;
  if (bounds[0] && bounds[1] && bounds[2])
    TN_TRY((tn_dtype_in(bounds[0]->dtype, TN_FLOATS) ? count_real_range : count_integer_range)(call, bounds, &count));
  return tn_call_set_shape(call, 0, TN_SHAPE(count));
}

static tn_status run_range(tn_call *call) {
  void *output = tn_call_output(call, 0);
  size_t count = call->outputs[0]->count;
  tn_dtype dtype = call->inputs[0]->dtype;
  if (tn_dtype_in(dtype, TN_FLOATS)) {
    double start = tn_tensor_number(call->inputs[0], 0), delta = tn_tensor_number(call->inputs[2], 0);
    for (size_t i = 0; i < count; i++)
      tn_store_real(output, dtype, i, start + round_to(dtype, round_to(dtype, (double)i) * delta));
    return TN_OK;
  }
  uint64_t start = (uint64_t)tn_index_at(call->inputs[0], 0), delta = (uint64_t)tn_index_at(call->inputs[2], 0);
  if (dtype == TN_INT32)
    for (size_t i = 0; i < count; i++) ((uint32_t *)output)[i] = (uint32_t)(start + i * delta);
  else
    for (size_t i = 0; i < count; i++) tn_store_integer(output, dtype, i, start + i * delta);
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_MOVING_OP("Fill", "dims: index_type, value: T", "output: T", "T: type, index_type: {indices} = int32",
                 check_fill),
    TN_MOVING_OP("ZerosLike", "x: T", "y: T", "T: {numbers, bool, string, variant}", check_zeros_like),
    TN_MOVING_OP("Tile", "input: T, multiples: Tmultiples", "output: T", "T: type, Tmultiples: {indices} = int32",
                 check_tile),
    TN_MOVING_OP("BroadcastTo", "input: T, shape: Tidx", "output: T", "T: type, Tidx: {indices} = int32",
                 check_broadcast_to),
    TN_ARRAY_OP("OnesLike", "x: T", "y: T", "T: {numbers, bool}", check_ones_like, run_ones_like),
    TN_ARRAY_OP("OneHot", "indices: TI, depth: int32, on_value: T, off_value: T", "output: T",
                "axis: int = -1, T: type, TI: {uint8, int8, indices} = int64", check_one_hot, run_one_hot),
    TN_ARRAY_OP("Range", "start: Tidx, limit: Tidx, delta: Tidx", "output: Tidx",
                "Tidx: {floats, signed, uint16, uint32} = int32", check_range, run_range),
};

tn_status tn_register_fill_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
