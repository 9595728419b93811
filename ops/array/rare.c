/* Older spellings of array ops, and arithmetic on shapes and indices. */
#include "ops/array/register.h"
#include "ops/compose.h"
#include <string.h>

static tn_status compose_accumulate(tn_call *call) {
  return tn_compose_give(call, 0, tn_compose(call, "AddN", tn_call_inputs(call), TN_NO_ATTRS));
}

static tn_status compose_copy(tn_call *call) { return tn_compose_give(call, 0, call->inputs[0]); }

static tn_status compose_parallel_concat(tn_call *call) {
  return tn_compose_give(call, 0, tn_compose_concat(call, tn_call_inputs(call)));
}

static tn_status compose_conjugate_transpose(tn_call *call) {
  tn_tensor *y = TN_COMPOSE(call, "Transpose", call->inputs[0], call->inputs[1]);
  return tn_compose_give(call, 0, tn_dtype_in(call->inputs[0]->dtype, TN_COMPLEXES) ? TN_COMPOSE(call, "Conj", y) : y);
}

/* Always zeros, so that a run can be repeated. */
static tn_status compose_empty(tn_call *call) {
  tn_tensor *zero = tn_tensor_copy(tn_call_scope(call), tn_call_output_dtype(call, 0), TN_SCALAR, NULL);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "Fill", call->inputs[0], zero));
}

static tn_status run_reverse(tn_call *call) {
  int64_t axes[TN_MAX_RANK], count = 0;
  int rank = tn_input_shape(call, 0).rank;
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(rank)));
  for (int i = 0; i < rank; i++)
    if (((const bool *)tn_input_data(call, 1))[i]) axes[count++] = i;
  tn_tensor *reversed = tn_compose_integers(call, TN_SHAPE(count), axes);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "ReverseV2", call->inputs[0], reversed));
}

static tn_status check_lin_space(tn_call *call) {
  tn_integers count;
  for (size_t i = 0; i < 3; i++) TN_TRY(tn_require_rank(call, i, 0));
  TN_TRY(tn_read_integer(call, 2, &count));
  TN_REQUIRE(call, !count.is_known || count.items[0] > 0, "num must be positive");
  return tn_call_set_shape(call, 0, TN_SHAPE(count.items[0]));
}

static tn_status run_lin_space(tn_call *call) {
  int64_t count = tn_index_at(call->inputs[2], 0);
  double start = tn_tensor_number(call->inputs[0], 0), stop = tn_tensor_number(call->inputs[1], 0);
  tn_tensor *points = tn_compose_new(call, TN_FLOAT64, TN_SHAPE(count));
  if (!points) return tn_call_status(call);
  double *items = points->data;
  items[count - 1] = stop;
  items[0] = start;
  for (int64_t i = 1; i < count - 1; i++) items[i] = start + (stop - start) / (double)(count - 1) * (double)i;
  return tn_compose_give(call, 0, tn_compose_cast(call, points, call->inputs[0]->dtype));
}

/* The ops on shapes below do their work in `check`, once the values are known. */

static tn_status check_concat_offset(tn_call *call) {
  tn_integers first, dims;
  int axis;
  TN_TRY(tn_read_vector(call, 1, &first));
  TN_TRY(tn_read_axis(call, 0, tn_shape_of_rank(first.count), &axis));
  int64_t offsets[TN_MAX_RANK] = {0};
  bool is_known = axis >= 0;
  for (size_t i = 0; i < call->output_count; i++) {
    TN_TRY(tn_require_shape(call, i + 1, TN_SHAPE(first.count)));
    TN_TRY(tn_read_dims(call, i + 1, 0, &dims));
    is_known &= dims.is_known;
    if (!is_known) {
      TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(first.count)));
      continue;
    }
    for (int j = 0; j < dims.count; j++)
      TN_REQUIRE(call, j == axis || dims.items[j] == first.items[j], "the shapes %s and %s differ outside dimension %d",
                 TN_INTEGERS_TEXT(&first), TN_INTEGERS_TEXT(&dims), axis);
    TN_TRY(tn_give_integers(call, i, TN_SHAPE(dims.count), offsets));
    TN_TRY(tn_dims_add(call, offsets[axis], dims.items[axis], &offsets[axis]));
  }
  return TN_OK;
}

/* The axes along which each of two shapes is broadcast. A 1 that both have counts for both, unless they are equal. */
static tn_status check_broadcast_axes(tn_call *call) {
  tn_integers shapes[2];
  for (size_t i = 0; i < 2; i++) {
    TN_TRY(tn_require_rank(call, i, 1));
    TN_TRY(tn_read_dims(call, i, 0, &shapes[i]));
    TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(TN_UNKNOWN)));
  }
  if (!shapes[0].is_known || !shapes[1].is_known) return TN_OK;
  int rank = TN_MAX(shapes[0].count, shapes[1].count);
  if (tn_shape_equal(tn_integers_shape(&shapes[0]), tn_integers_shape(&shapes[1]))) rank = 0;
  int64_t axes[2][TN_MAX_RANK], counts[2] = {0}, dims[2];
  for (int axis = 0; axis < rank; axis++) {
    for (size_t i = 0; i < 2; i++) {
      int at = axis - rank + shapes[i].count;
      dims[i] = at < 0 ? 1 : shapes[i].items[at];
      if (dims[i] == 1) axes[i][counts[i]++] = axis;
    }
    TN_REQUIRE(call, dims[0] == dims[1] || dims[0] == 1 || dims[1] == 1, "the shapes %s and %s do not broadcast",
               TN_INTEGERS_TEXT(&shapes[0]), TN_INTEGERS_TEXT(&shapes[1]));
  }
  TN_TRY(tn_give_integers(call, 0, TN_SHAPE(counts[0]), axes[0]));
  return tn_give_integers(call, 1, TN_SHAPE(counts[1]), axes[1]);
}

static tn_status check_unravel(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 1));
  tn_dims dims;
  tn_dims_with(&dims, tn_input_shape(call, 0), 0, tn_shape_dim(tn_input_shape(call, 1), 0));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status run_unravel(tn_call *call) {
  const tn_tensor *places = call->inputs[0], *output = call->outputs[0];
  tn_integers dims;
  TN_TRY(tn_read_dims(call, 1, 1, &dims));
  for (size_t i = 0; i < places->count; i++) {
    int64_t rest = tn_index_at(places, i);
    for (int axis = dims.count; rest >= 0 && axis--; rest /= dims.items[axis])
      tn_store_integer(output->data, output->dtype, axis * places->count + i, (uint64_t)(rest % dims.items[axis]));
    TN_REQUIRE(call, !rest, "index %" PRId64 " is out of bounds for the shape %s", tn_index_at(places, i),
               TN_INTEGERS_TEXT(&dims));
  }
  return TN_OK;
}

/* For each letter of the format `of`, its place in the format `in`. With `only_space`, N and C are left out of both. */
static tn_tensor *places_of_letters(tn_call *call, const char *of, const char *in, bool only_space) {
  tn_string letters = tn_call_string(call, of), order = tn_call_string(call, in);
  int64_t places[5], count = 0;
  bool is_sound = letters.length == order.length && (letters.length == 4 || letters.length == 5);
  for (size_t i = 0; is_sound && i < letters.length; i++) {
    const char *found = memchr(order.bytes, letters.bytes[i], order.length);
    is_sound = found && !memchr(letters.bytes, letters.bytes[i], i);
    if (!is_sound || (only_space && (*found == 'N' || *found == 'C'))) continue;
    places[count] = 0;
    for (const char *before = order.bytes; before < found; before++)
      places[count] += !only_space || (*before != 'N' && *before != 'C');
    count++;
  }
  if (is_sound) return tn_compose_integers(call, TN_SHAPE(count), places);
  tn_call_fail(call, TN_INVALID_ARGUMENT, "src_format and dst_format must order the same 4 or 5 letters");
  return NULL;
}

static tn_status run_dim_map(tn_call *call) {
  tn_tensor *x = call->inputs[0], *places = places_of_letters(call, "src_format", "dst_format", false);
  if (!places) return tn_call_status(call);
  tn_tensor *axes = TN_COMPOSE(call, "FloorMod", x, tn_compose_number(call, x->dtype, (double)tn_tensor_count(places)));
  return tn_compose_give(call, 0, TN_COMPOSE(call, "Gather", tn_compose_cast(call, places, x->dtype), axes));
}

static tn_status run_permute_vector(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 1, 2));
  bool only_space = (size_t)tn_input_shape(call, 0).dims[0] + 2 == tn_call_string(call, "src_format").length;
  tn_tensor *places = places_of_letters(call, "dst_format", "src_format", only_space);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "Gather", call->inputs[0], places));
}

#define VALUES "{numbers, bool, string}"
#define FORMAT_OP(name, run)                                                                                           \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, "x: T", "y: T",                                                                 \
            "T: {indices} = int32, src_format: string = 'NHWC', dst_format: string = 'NCHW'", tn_check_like_input,     \
            run)

static const tn_op_def ops[] = {
    TN_COMPOSED_OP("AccumulateNV2", "inputs: N * T", "sum: T", "N: int, T: {numbers}, shape: shape",
                   compose_accumulate),
    TN_COMPOSED_OP("ParallelConcat", "values: N * T", "output: T", "N: int, T: " VALUES ", shape: shape",
                   compose_parallel_concat),
    TN_COMPOSED_OP("ConjugateTranspose", "x: T, perm: Tperm", "y: T", "T: " VALUES ", Tperm: {indices} = int32",
                   compose_conjugate_transpose),
    TN_COMPOSED_OP("DeepCopy", "x: T", "y: T", "T: " VALUES, compose_copy),
    TN_COMPOSED_OP("Empty", "shape: int32", "output: dtype", "dtype: " VALUES ", init: bool = false", compose_empty),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "Reverse", "tensor: T, dims: bool", "output: T", "T: " VALUES, tn_check_like_input,
              run_reverse),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "LinSpace", "start: T, stop: T, num: Tidx", "output: T",
              "T: {floats}, Tidx: {indices} = int32", check_lin_space, run_lin_space),
    TN_OP_ROW(0, "ConcatOffset", "concat_dim: int32, shape: N * shape_type", "offset: N * shape_type",
              "N: int, shape_type: {indices} = int32", check_concat_offset, NULL),
    TN_OP_ROW(0, "BroadcastGradientArgs", "s0: T, s1: T", "r0: T, r1: T", "T: {indices} = int32", check_broadcast_axes,
              NULL),
    TN_ARRAY_OP("UnravelIndex", "indices: Tidx, dims: Tidx", "output: Tidx", "Tidx: {indices} = int32", check_unravel,
                run_unravel),
    FORMAT_OP("DataFormatDimMap", run_dim_map),
    FORMAT_OP("DataFormatVecPermute", run_permute_vector),
};

tn_status tn_register_rare_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
