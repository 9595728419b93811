/* Slices, writing into them, and reversals: each takes evenly spaced indices along every dimension. */
#include "executor/run/edit.h"
#include "ops/array/move.h"
#include "ops/array/register.h"
#include <string.h>

typedef struct index_range {
  int64_t first, count, step;
} index_range;

static index_range whole(int64_t dim) { return (index_range){0, dim, 1}; }

/* Plans the copy of one range of each dimension of input 0, whose shape is known, to an output of that shape. */
static tn_status plan_ranges(tn_call *call, tn_shape input, const index_range *ranges, tn_shape shape) {
  if (!tn_dims_product(shape, 0, shape.rank)) return TN_OK;
  tn_move move;
  tn_move_start_dense(&move, 0, input);
  for (int i = 0; i < input.rank; i++) {
    tn_move_axis *axis = &move.axes[i];
    move.from += ranges[i].first * axis->from;
    axis->count = ranges[i].count;
    if (axis->count > 1) axis->from *= ranges[i].step;
  }
  tn_move_pack(&move);
  return tn_plan_only_move(call, &move, shape);
}

static tn_status check_slice(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers begin, size;
  TN_TRY(tn_read_vector(call, 1, &begin));
  TN_TRY(tn_read_vector(call, 2, &size));
  TN_TRY(tn_match_rank(call, &begin, "begin", &input));
  TN_TRY(tn_match_rank(call, &size, "size", &input));

  int64_t dims[TN_MAX_RANK];
  index_range ranges[TN_MAX_RANK];
  for (int i = 0; i < input.rank; i++) {
    int64_t dim = input.dims[i], limit = dim < 0 ? INT64_MAX : dim;
    int64_t first = begin.is_known ? begin.items[i] : 0, count = size.is_known ? size.items[i] : -1;
    TN_REQUIRE(call, first >= 0 && first <= limit, "begin[%d] is %" PRId64 ", which is outside shape %s", i, first,
               TN_SHAPE_TEXT(input));
    TN_REQUIRE(call, count >= -1 && count <= limit - first,
               "size[%d] is %" PRId64 ", but must be -1 or fit shape %s from index %" PRId64, i, count,
               TN_SHAPE_TEXT(input), first);
    dims[i] = count == -1 && dim >= 0 && begin.is_known && size.is_known ? dim - first : count;
    ranges[i] = (index_range){first, dims[i], 1};
  }
  tn_shape shape = {input.rank, dims};
  TN_TRY(tn_call_set_shape(call, 0, shape));
  return begin.is_known && size.is_known && tn_shape_is_known(call->inputs[0]->shape)
             ? plan_ranges(call, input, ranges, shape)
             : TN_OK;
}

/* The subscripts of x[1:, ..., None, 2]. Bit i of a mask is about entry i. */
typedef struct subscripts {
  int count;
  tn_integers begin, end, strides;
  uint64_t open_begin, open_end, ellipsis, new_axis, shrink;
} subscripts;

static bool has(uint64_t mask, int entry) { return mask >> entry & 1; }

static tn_status read_subscripts(tn_call *call, subscripts *given) {
  tn_integers *vectors[] = {&given->begin, &given->end, &given->strides};
  static const char *const names[] = {"begin", "end", "strides"};
  given->count = TN_UNKNOWN;
  for (size_t i = 0; i < 3; i++) {
    TN_TRY(tn_read_vector(call, i + 1, vectors[i]));
    if (vectors[i]->count < 0) continue;
    TN_REQUIRE(call, given->count < 0 || given->count == vectors[i]->count,
               "begin, end and strides must be equally long, but %s has %d entries instead of %d", names[i],
               vectors[i]->count, given->count);
    given->count = vectors[i]->count;
  }
  uint64_t ellipsis = (uint32_t)tn_call_int(call, "ellipsis_mask");
  TN_REQUIRE(call, !(ellipsis & (ellipsis - 1)), "ellipsis_mask is %" PRIu64 ", but a slice has at most one ellipsis",
             ellipsis);
  /* Where masks disagree, an ellipsis wins over a new axis, and that over a single index. */
  uint64_t entries = (UINT64_C(1) << TN_MAX(given->count, 0)) - 1;
  given->ellipsis = ellipsis & entries;
  given->new_axis = (uint64_t)tn_call_int(call, "new_axis_mask") & entries & ~ellipsis;
  given->shrink = (uint64_t)tn_call_int(call, "shrink_axis_mask");
  given->open_begin = (uint64_t)tn_call_int(call, "begin_mask");
  given->open_end = (uint64_t)tn_call_int(call, "end_mask");
  return TN_OK;
}

/* A bound as Python takes it: from the end if negative, and cut to what a walk in that direction can reach. */
static int64_t clamp_bound(int64_t bound, int64_t dim, bool forwards) {
  if (bound < 0) bound += dim;
  return forwards ? TN_MIN(TN_MAX(bound, 0), dim) : TN_MIN(TN_MAX(bound, -1), dim - 1);
}

/* The indices that an entry picks from a dimension; their count is TN_UNKNOWN if it cannot be told yet. */
static tn_status resolve_entry(tn_call *call, const subscripts *given, int entry, int64_t dim, index_range *range) {
  int64_t step = given->strides.is_known ? given->strides.items[entry] : 1;
  TN_REQUIRE(call, step != 0, "strides[%d] must not be 0", entry);
  *range = (index_range){0, TN_UNKNOWN, step};
  if (has(given->shrink, entry)) {
    TN_REQUIRE(call, step > 0, "strides[%d] is %" PRId64 ", but must be positive for a single index", entry, step);
    range->count = 1;
    if (!given->begin.is_known || dim < 0) return TN_OK;
    int64_t index = given->begin.items[entry];
    TN_REQUIRE(call, index >= -dim && index < dim,
               "index %" PRId64 " at begin[%d] is out of range for a dimension of %" PRId64, index, entry, dim);
    range->first = index < 0 ? index + dim : index;
    return TN_OK;
  }
  bool open_begin = has(given->open_begin, entry), open_end = has(given->open_end, entry), forwards = step > 0;
  if (dim < 0 || !given->strides.is_known || !(open_begin || given->begin.is_known) ||
      !(open_end || given->end.is_known))
    return TN_OK;
  int64_t before_all = forwards ? INT64_MIN : INT64_MAX, past_all = forwards ? INT64_MAX : INT64_MIN;
  int64_t first = clamp_bound(open_begin ? before_all : given->begin.items[entry], dim, forwards);
  int64_t end = clamp_bound(open_end ? past_all : given->end.items[entry], dim, forwards);
  int64_t last = forwards ? end - 1 : end + 1;
  bool is_empty = forwards ? end <= first : end >= first;
  range->first = first;
  range->count = is_empty ? 0 : (last - first) / step + 1;
  return TN_OK;
}

/* What subscripts pick from a tensor. */
typedef struct selection {
  index_range ranges[TN_MAX_RANK]; /* for each of the tensor's dimensions */
  tn_dims dims;                    /* of the slice */
  int axes[2 * TN_MAX_RANK];       /* for each of those, the tensor's that it runs along; -1 for a new one */
  bool is_known;
} selection;

static void pick(selection *picked, int axis) {
  picked->axes[picked->dims.rank] = axis;
  /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the entries never name more axes than there are */
  picked->dims.items[picked->dims.rank++] = axis < 0 ? 1 : picked->ranges[axis].count;
}

static tn_status select_by_subscripts(tn_call *call, tn_shape input, selection *picked) {
  subscripts given;
  TN_TRY(read_subscripts(call, &given));
  picked->is_known = given.begin.is_known && given.end.is_known && given.strides.is_known && tn_shape_is_known(input);
  picked->dims.rank = TN_UNKNOWN;
  if (input.rank < 0 || given.count < 0) return TN_OK;
  int indexed = given.count - __builtin_popcountll(given.ellipsis | given.new_axis);
  TN_REQUIRE(call, indexed <= input.rank, "%d indices are too many for shape %s", indexed, TN_SHAPE_TEXT(input));

  for (int i = 0; i < input.rank; i++) picked->ranges[i] = whole(input.dims[i]);
  picked->dims.rank = 0;
  int axis = 0;
  for (int entry = 0; entry < given.count; entry++) {
    if (has(given.ellipsis, entry)) {
      for (int left = input.rank - indexed; left; left--) pick(picked, axis++);
    } else if (has(given.new_axis, entry)) {
      pick(picked, -1);
    } else {
      TN_TRY(resolve_entry(call, &given, entry, input.dims[axis], &picked->ranges[axis]));
      if (!has(given.shrink, entry)) pick(picked, axis);
      axis++;
    }
  }
  while (axis < input.rank) pick(picked, axis++);
  return TN_OK;
}

static tn_status check_strided_slice(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  selection picked;
  TN_TRY(select_by_subscripts(call, input, &picked));
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&picked.dims)));
  return picked.is_known ? plan_ranges(call, input, picked.ranges, tn_dims_shape(&picked.dims)) : TN_OK;
}

/* For a kernel: copies an input, broadcast to the shape of a selection, to its place in `target`. */
static tn_status write_selection(tn_call *call, tn_tensor *target, const selection *picked, size_t input) {
  tn_shape value = call->inputs[input]->shape, slice = tn_dims_shape(&picked->dims);
  TN_REQUIRE(call, target->dtype == call->inputs[input]->dtype, "the variable holds %s, but the value is %s",
             tn_dtype_name(target->dtype), tn_dtype_name(call->inputs[input]->dtype));
  for (int back = 1; back <= value.rank; back++) {
    int64_t dim = tn_shape_dim(value, -back);
    TN_REQUIRE(call, dim == 1 || (back <= slice.rank && dim == tn_shape_dim(slice, -back)),
               "%s has shape %s, which does not fit the slice's, %s", TN_INPUT_NAME(call, input), TN_SHAPE_TEXT(value),
               TN_SHAPE_TEXT(slice));
  }
  if (!tn_dims_product(slice, 0, slice.rank)) return TN_OK;
  int64_t from_steps[TN_MAX_RANK], to_steps[TN_MAX_RANK];
  tn_dense_steps(value, from_steps);
  tn_dense_steps(target->shape, to_steps);
  tn_move move;
  tn_move_start(&move, (ptrdiff_t)input);
  /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): in a kernel, every range is known */
  for (int i = 0; i < target->shape.rank; i++) move.to += picked->ranges[i].first * to_steps[i];
  for (int i = 0; i < slice.rank; i++) {
    int64_t count = slice.dims[i];
    if (count == 1) continue;
    int axis = picked->axes[i], own = i + value.rank - slice.rank;
    int64_t from = own >= 0 && value.dims[own] > 1 ? from_steps[own] : 0;
    int64_t to = picked->ranges[axis].step * to_steps[axis];
    if (to < 0) { /* a move goes forwards through its output */
      move.from += (count - 1) * from;
      move.to += (count - 1) * to;
    }
    tn_move_along(&move, count, to < 0 ? -from : from, to < 0 ? -to : to);
  }
  /* The move is planned and run as by an op whose output is the target. */
  tn_call writer = {.inputs = call->inputs,
                    .input_count = call->input_count,
                    .outputs = &target,
                    .expected = &target,
                    .output_count = 1,
                    .use = call->use,
                    .scope = call->scope,
                    .arena = call->arena,
                    .stage = TN_STAGE_RUN_CHECK};
  TN_TRY(tn_plan_move(&writer, &move));
  return tn_run_moves(&writer);
}

static tn_status write_subscripted(tn_call *call, tn_tensor *target) {
  selection picked;
  TN_TRY(select_by_subscripts(call, target->shape, &picked));
  return write_selection(call, target, &picked, 4);
}

/* The values are left to the kernel, so that a plan need not check the op again for each new position. */
static tn_status check_subscripts(tn_call *call) {
  for (size_t i = 1; i <= 3; i++) TN_TRY(tn_require_rank(call, i, 1));
  return call->output_count ? tn_check_like_input(call) : TN_OK;
}

static tn_status run_slice_update(tn_call *call) { return tn_call_edit_input(call, write_subscripted); }
static tn_status run_slice_assign(tn_call *call) { return tn_call_edit_variable(call, write_subscripted); }

static tn_status check_slice_gradient(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_read_dims(call, 0, 0, &dims));
  return tn_call_set_shape(call, 0, tn_integers_shape(&dims));
}

static tn_status run_slice_gradient(tn_call *call) {
  tn_tensor *output = call->outputs[0];
  selection picked;
  TN_TRY(select_by_subscripts(call, output->shape, &picked));
  TN_TRY(tn_require_shape(call, 4, tn_dims_shape(&picked.dims)));
  memset(output->data, 0, tn_tensor_bytes(output));
  return write_selection(call, output, &picked, 4);
}

/* XLA's slices: a box of known `sizes`, which is moved inside the tensor if it would stick out. */
static tn_status select_box(tn_call *call, tn_shape input, size_t starts_input, tn_shape sizes, selection *picked) {
  tn_integers starts;
  TN_TRY(tn_read_vector(call, starts_input, &starts));
  TN_TRY(tn_match_rank(call, &starts, "the start", &input));
  picked->is_known = starts.is_known && tn_shape_is_known(input) && tn_shape_is_known(sizes);
  bool fits = sizes.rank < 0 || input.rank < 0 || sizes.rank == input.rank;
  for (int i = 0; fits && i < TN_MIN(input.rank, sizes.rank); i++)
    fits = input.dims[i] < 0 || sizes.dims[i] <= input.dims[i];
  TN_REQUIRE(call, fits, "a slice of shape %s does not fit in shape %s", TN_SHAPE_TEXT(sizes), TN_SHAPE_TEXT(input));
  picked->dims.rank = 0;
  for (int i = 0; picked->is_known && i < input.rank; i++) {
    int64_t first = TN_MAX(starts.items[i], 0), last_first = input.dims[i] - sizes.dims[i];
    picked->ranges[i] = (index_range){TN_MIN(first, last_first), sizes.dims[i], 1};
    pick(picked, i);
  }
  return TN_OK;
}

static tn_status check_dynamic_slice(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers sizes;
  selection picked;
  TN_TRY(tn_read_dims(call, 2, 0, &sizes));
  TN_TRY(select_box(call, input, 1, tn_integers_shape(&sizes), &picked));
  TN_TRY(tn_call_set_shape(call, 0, tn_integers_shape(&sizes)));
  return picked.is_known && tn_shape_is_known(input)
             ? plan_ranges(call, input, picked.ranges, tn_integers_shape(&sizes))
             : TN_OK;
}

static tn_status write_box(tn_call *call, tn_tensor *target) {
  selection picked;
  TN_TRY(select_box(call, target->shape, 2, call->inputs[1]->shape, &picked));
  return write_selection(call, target, &picked, 1);
}

static tn_status run_dynamic_update(tn_call *call) { return tn_call_edit_input(call, write_box); }

static tn_status check_reverse(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  tn_integers axes;
  TN_TRY(tn_read_vector(call, 1, &axes));
  TN_TRY(tn_call_set_shape(call, 0, input));
  if (input.rank < 0 || !axes.is_known) return TN_OK;
  index_range ranges[TN_MAX_RANK];
  for (int i = 0; i < input.rank; i++) ranges[i] = whole(input.dims[i]);
  for (int i = 0; i < axes.count; i++) {
    int axis;
    TN_TRY(tn_wrap_axis(call, axes.items[i], input.rank, &axis));
    TN_REQUIRE(call, ranges[axis].step == 1, "axis %s names dimension %d twice", TN_INTEGERS_TEXT(&axes), axis);
    ranges[axis] = (index_range){input.dims[axis] - 1, input.dims[axis], -1};
  }
  return tn_shape_is_known(input) ? plan_ranges(call, input, ranges, input) : TN_OK;
}

#define SUBSCRIPTS "begin: Index, end: Index, strides: Index"
#define MASKS                                                                                                          \
  "begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0"
#define WRITTEN "T: {numbers, bool, string}, "

static const tn_op_def ops[] = {
    TN_MOVING_OP("Slice", "input: T, begin: Index, size: Index", "output: T", "T: type, Index: {indices}", check_slice),
    TN_MOVING_OP("StridedSlice", "input: T, " SUBSCRIPTS, "output: T", "T: type, Index: {int16, indices}, " MASKS,
                 check_strided_slice),
    TN_ARRAY_OP("StridedSliceGrad", "shape: Index, " SUBSCRIPTS ", dy: T", "output: T",
                WRITTEN "Index: {indices}, " MASKS, check_slice_gradient, run_slice_gradient),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "TensorStridedSliceUpdate", "input: T, " SUBSCRIPTS ", value: T", "output: T",
              WRITTEN "Index: {indices}, " MASKS, check_subscripts, run_slice_update),
    TN_OP_ROW(TN_EDITS_VARIABLE, "ResourceStridedSliceAssign", "ref: resource, " SUBSCRIPTS ", value: T", NULL,
              WRITTEN "Index: {indices}, " MASKS, check_subscripts, run_slice_assign),
    TN_MOVING_OP("XlaDynamicSlice", "input: T, start_indices: Tindices, size_indices: Tindices", "output: T",
                 "T: type, Tindices: {indices}", check_dynamic_slice),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "XlaDynamicUpdateSlice", "input: T, update: T, indices: Tindices", "output: T",
              WRITTEN "Tindices: {indices}", tn_check_like_input, run_dynamic_update),
    TN_MOVING_OP("ReverseV2", "tensor: T, axis: Tidx", "output: T",
                 "Tidx: {indices} = int32, T: {numbers, bool, string}", check_reverse),
};

tn_status tn_register_slice_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
