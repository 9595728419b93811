/* Joining tensors along an axis, and taking one apart. */
#include "ops/array/move.h"
#include "ops/array/register.h"

/* A tensor of a known shape, seen as rows that are cut into parts along one axis. */
typedef struct cut {
  tn_shape shape;
  int64_t rows, length, inner;
  int64_t taken; /* along the axis, by the parts so far */
} cut;

static cut cut_along(tn_shape shape, int axis) {
  return (cut){shape, tn_dims_product(shape, 0, axis), shape.dims[axis], tn_dims_product(shape, axis + 1, shape.rank),
               0};
}

/* Plans the copy of the next part, of that length, from an input into output 0. */
static tn_status plan_join(tn_call *call, cut *whole, size_t input, int64_t length) {
  tn_move move;
  tn_move_start(&move, (ptrdiff_t)input);
  move.to = whole->taken * whole->inner;
  tn_move_along(&move, whole->rows, length * whole->inner, whole->length * whole->inner);
  tn_move_along(&move, length * whole->inner, 1, 1);
  whole->taken += length;
  return length == whole->length ? tn_plan_only_move(call, &move, whole->shape) : tn_plan_move(call, &move);
}

/* Plans the copy of the next part of an input to an output of that shape. */
static tn_status plan_part(tn_call *call, cut *whole, size_t input, size_t output, int64_t length, tn_shape shape) {
  tn_move move;
  tn_move_start(&move, (ptrdiff_t)input);
  move.output = output;
  move.from = whole->taken * whole->inner;
  tn_move_along(&move, whole->rows, whole->length * whole->inner, length * whole->inner);
  tn_move_along(&move, length * whole->inner, 1, 1);
  whole->taken += length;
  return call->output_count == 1 ? tn_plan_only_move(call, &move, shape) : tn_plan_move(call, &move);
}

/* All that `count` inputs from `first` on tell of their common shape. They may differ along `free_axis`. */
static tn_status merge_shapes(tn_call *call, size_t first, size_t count, int free_axis, tn_dims *merged,
                              bool *are_known) {
  merged->rank = TN_UNKNOWN;
  *are_known = true;
  for (size_t i = 0; i < count; i++) {
    tn_shape shape = call->inputs[first + i]->shape;
    *are_known &= tn_shape_is_known(shape);
    if (shape.rank < 0) continue;
    if (merged->rank < 0) tn_dims_copy(merged, shape);
    bool fits = shape.rank == merged->rank;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
      if (axis == free_axis || shape.dims[axis] < 0) continue;
      if (merged->items[axis] < 0) merged->items[axis] = shape.dims[axis];
      fits = merged->items[axis] == shape.dims[axis];
    }
    TN_REQUIRE(call, fits, "values[%zu] has shape %s, which does not go with %s%s", i, TN_SHAPE_TEXT(shape),
               TN_SHAPE_TEXT(tn_dims_shape(merged)), free_axis < 0 ? "" : "; they may differ only along the axis");
  }
  return TN_OK;
}

static tn_status check_concat_of(tn_call *call, size_t first, size_t axis_input) {
  size_t count = call->input_count - 1;
  TN_REQUIRE(call, count > 0, "there are no values to concatenate");
  tn_integers given;
  TN_TRY(tn_read_integer(call, axis_input, &given));
  int rank = TN_UNKNOWN, axis;
  for (size_t i = 0; i < count && rank < 0; i++) rank = call->inputs[first + i]->shape.rank;
  TN_REQUIRE(call, rank != 0, "scalars cannot be concatenated; stack them instead");
  if (rank < 0 || !given.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(rank));
  TN_TRY(tn_wrap_axis(call, given.items[0], rank, &axis));

  tn_dims dims;
  bool are_known;
  TN_TRY(merge_shapes(call, first, count, axis, &dims, &are_known));
  dims.items[axis] = 0;
  for (size_t i = first; i < first + count; i++)
    TN_TRY(tn_dims_add(call, dims.items[axis], tn_shape_dim(call->inputs[i]->shape, axis), &dims.items[axis]));
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&dims)));
  if (!are_known) return TN_OK;
  cut whole = cut_along(tn_dims_shape(&dims), axis);
  for (size_t i = first; i < first + count; i++) TN_TRY(plan_join(call, &whole, i, call->inputs[i]->shape.dims[axis]));
  return TN_OK;
}

static tn_status check_concat(tn_call *call) { return check_concat_of(call, 1, 0); }
static tn_status check_concat_v2(tn_call *call) { return check_concat_of(call, 0, call->input_count - 1); }

static tn_status check_pack(tn_call *call) {
  TN_REQUIRE(call, call->input_count > 0, "there are no values to stack");
  tn_dims item, dims;
  bool are_known;
  int axis;
  TN_TRY(merge_shapes(call, 0, call->input_count, -1, &item, &are_known));
  if (item.rank < 0) return TN_OK;
  TN_TRY(tn_wrap_axis(call, tn_call_int(call, "axis"), item.rank + 1, &axis));
  tn_dims_with(&dims, tn_dims_shape(&item), axis, (int64_t)call->input_count);
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&dims)));
  if (!are_known) return TN_OK;
  cut whole = cut_along(tn_dims_shape(&dims), axis);
  for (size_t i = 0; i < call->input_count; i++) TN_TRY(plan_join(call, &whole, i, 1));
  return TN_OK;
}

static tn_status check_unpack(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  if (input.rank < 0) return TN_OK;
  int axis;
  TN_TRY(tn_wrap_axis(call, tn_call_int(call, "axis"), input.rank, &axis));
  TN_REQUIRE(call, input.dims[axis] < 0 || input.dims[axis] == (int64_t)call->output_count,
             "num is %zu, but must equal dimension %d of shape %s", call->output_count, axis, TN_SHAPE_TEXT(input));
  tn_dims dims;
  tn_dims_without(&dims, input, axis);
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, tn_dims_shape(&dims)));
  if (!tn_shape_is_known(input)) return TN_OK;
  cut whole = cut_along(input, axis);
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(plan_part(call, &whole, 0, i, 1, tn_dims_shape(&dims)));
  return TN_OK;
}

/* Finds the axis of a split. If that is TN_UNKNOWN, the outputs have been given what is known of their shapes. */
static tn_status read_split_axis(tn_call *call, size_t input, size_t axis_input, int *axis) {
  int rank = call->inputs[input]->shape.rank;
  tn_integers given;
  TN_REQUIRE(call, call->output_count > 0, "num_split must be at least 1");
  TN_TRY(tn_read_integer(call, axis_input, &given));
  if (rank >= 0 && given.is_known) return tn_wrap_axis(call, given.items[0], rank, axis);
  *axis = TN_UNKNOWN;
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, tn_shape_of_rank(rank)));
  return TN_OK;
}

/* Each part has its length in `sizes`; or `rest`, if that holds -1 or is NULL. */
static tn_status plan_split(tn_call *call, size_t input, int axis, const tn_tensor *sizes, int64_t rest) {
  tn_shape shape = call->inputs[input]->shape;
  bool is_known = tn_shape_is_known(shape) && rest >= 0;
  cut whole = cut_along(is_known ? shape : TN_SHAPE(0), is_known ? axis : 0);
  tn_dims dims;
  tn_dims_copy(&dims, shape);
  for (size_t i = 0; i < call->output_count; i++) {
    int64_t length = sizes ? tn_index_at(sizes, i) : -1;
    dims.items[axis] = length < 0 ? rest : length;
    TN_TRY(tn_call_set_shape(call, i, tn_dims_shape(&dims)));
    if (is_known) TN_TRY(plan_part(call, &whole, input, i, dims.items[axis], tn_dims_shape(&dims)));
  }
  return TN_OK;
}

static tn_status check_split(tn_call *call) {
  int axis;
  TN_TRY(tn_require_rank(call, 0, 0));
  TN_TRY(read_split_axis(call, 1, 0, &axis));
  if (axis < 0) return TN_OK;
  tn_shape shape = call->inputs[1]->shape;
  int64_t dim = shape.dims[axis], parts = (int64_t)call->output_count;
  TN_REQUIRE(call, dim < 0 || dim % parts == 0, "num_split is %" PRId64 ", but must divide dimension %d of shape %s",
             parts, axis, TN_SHAPE_TEXT(shape));
  return plan_split(call, 1, axis, NULL, dim < 0 ? TN_UNKNOWN : dim / parts);
}

static tn_status check_split_v(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape, sizes_shape = call->inputs[1]->shape;
  TN_REQUIRE(call, tn_shape_compatible(sizes_shape, TN_SHAPE((int64_t)call->output_count)),
             "size_splits has shape %s, but must be a vector of num_split = %zu sizes", TN_SHAPE_TEXT(sizes_shape),
             call->output_count);
  int axis;
  TN_TRY(read_split_axis(call, 0, 2, &axis));
  if (axis < 0) return TN_OK;
  const tn_tensor *sizes = tn_call_value(call, 1);
  if (!sizes) return plan_split(call, 0, axis, NULL, TN_UNKNOWN);

  int64_t dim = shape.dims[axis], total = 0;
  bool has_rest = false;
  for (size_t i = 0; i < sizes->count; i++) {
    int64_t size = tn_index_at(sizes, i);
    TN_REQUIRE(call, size >= 0 || (size == -1 && !has_rest),
               "size_splits[%zu] is %" PRId64 ", but only one size may be -1 and none less", i, size);
    has_rest |= size < 0;
    TN_TRY(tn_dims_add(call, total, TN_MAX(size, 0), &total));
  }
  TN_REQUIRE(call, dim < 0 || (has_rest ? total <= dim : total == dim),
             "size_splits add up to %" PRId64 ", which does not fit dimension %d of shape %s", total, axis,
             TN_SHAPE_TEXT(shape));
  return plan_split(call, 0, axis, sizes, dim < 0 ? TN_UNKNOWN : dim - total);
}

static const tn_op_def ops[] = {
    TN_MOVING_OP("Concat", "concat_dim: int32, values: N * T", "output: T", "N: int, T: type", check_concat),
    TN_MOVING_OP("ConcatV2", "values: N * T, axis: Tidx", "output: T", "N: int, T: type, Tidx: {indices} = int32",
                 check_concat_v2),
    TN_MOVING_OP("Pack", "values: N * T", "output: T", "N: int, T: type, axis: int = 0", check_pack),
    TN_MOVING_OP("Unpack", "value: T", "output: num * T", "num: int, T: type, axis: int = 0", check_unpack),
    TN_MOVING_OP("Split", "split_dim: int32, value: T", "output: num_split * T", "num_split: int, T: type",
                 check_split),
    TN_MOVING_OP("SplitV", "value: T, size_splits: Tlen, split_dim: int32", "output: num_split * T",
                 "num_split: int, T: type, Tlen: {int8, indices} = int64", check_split_v),
};

tn_status tn_register_join_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
