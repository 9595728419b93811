/* Ragged tensors: flat values under levels of row splits. */
#include "executor/base/invariant.h"
#include "ops/sparse/sparse.h"
#include <math.h>
#include <string.h>

static tn_status check_vectors(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(TN_UNKNOWN)));
  return TN_OK;
}

/* The length of one range. Floats divide in their own type, as they do in TensorFlow. */
static tn_status measure_range(tn_call *call, const size_t *at, int64_t *length) {
  tn_tensor *const *inputs = call->inputs;
  double start = tn_tensor_number(inputs[0], at[0]), limit = tn_tensor_number(inputs[1], at[1]);
  double delta = tn_tensor_number(inputs[2], at[2]), steps = (limit - start) / delta;
  TN_REQUIRE(call, delta != 0, "a delta is 0");
  if (inputs[0]->dtype == TN_FLOAT32) steps = ((float)limit - (float)start) / (float)delta;
  if (inputs[0]->dtype == TN_INT64) {
    long double span = (long double)tn_index_at(inputs[1], at[1]) - (long double)tn_index_at(inputs[0], at[0]);
    steps = (double)ceill(span / (long double)tn_index_at(inputs[2], at[2]));
  }
  TN_REQUIRE(call, steps < 0x1p62, "a range from %g to %g by %g has too many elements", start, limit, delta);
  *length = steps > 0 ? (int64_t)ceil(steps) : 0;
  return TN_OK;
}

#define FILL_RANGE(type)                                                                                               \
  for (int64_t i = splits[row]; i < splits[row + 1]; i++) {                                                            \
    type *out = (type *)values + i;                                                                                    \
    *out = i == splits[row] ? ((const type *)tn_input_data(call, 0))[at[0]]                                            \
                            : out[-1] + ((const type *)tn_input_data(call, 2))[at[2]];                                 \
  }

static tn_status run_range(tn_call *call) {
  int64_t rows = TN_UNKNOWN;
  for (size_t i = 0; i < 3; i++) {
    TN_TRY(tn_require_ranks(call, i, 0, 1));
    if (!tn_input_shape(call, i).rank) continue;
    TN_TRY(tn_require_shape(call, i, TN_SHAPE(rows)));
    rows = (int64_t)tn_input_size(call, i);
  }
  if (rows < 0) rows = 1;
  int64_t *splits = tn_new_places(call, (size_t)rows + 1);
  if (!splits) return tn_call_status(call);
  size_t at[3];
  splits[0] = 0;
  for (size_t row = 0; row < (size_t)rows; row++) {
    for (size_t i = 0; i < 3; i++) at[i] = tn_input_shape(call, i).rank ? row : 0;
    TN_TRY(measure_range(call, at, &splits[row + 1]));
    TN_TRY(tn_dims_add(call, splits[row], splits[row + 1], &splits[row + 1]));
  }
  TN_TRY(tn_give_integers(call, 0, TN_SHAPE(rows + 1), splits));
  void *values = tn_call_allocate(call, 1, TN_SHAPE(splits[rows]));
  if (!values) return tn_call_status(call);
  for (size_t row = 0; row < (size_t)rows; row++) {
    for (size_t i = 0; i < 3; i++) at[i] = tn_input_shape(call, i).rank ? row : 0;
    switch (call->inputs[0]->dtype) {
    case TN_FLOAT32: FILL_RANGE(float) break;
    case TN_FLOAT64: FILL_RANGE(double) break;
    case TN_INT32: FILL_RANGE(uint32_t) break;
    default: FILL_RANGE(uint64_t)
    }
  }
  return TN_OK;
}

static tn_status check_gather(tn_call *call) {
  size_t levels = call->input_count - 2, last = call->output_count - 1;
  tn_shape values = tn_input_shape(call, levels), indices = tn_input_shape(call, levels + 1);
  TN_TRY(tn_require_ranks(call, levels, 1, TN_MAX_RANK));
  TN_REQUIRE(call, indices.rank < 0 || last == levels + indices.rank - 1,
             "OUTPUT_RAGGED_RANK must be PARAMS_RAGGED_RANK plus the rank of indices, less one");
  TN_TRY(check_vectors(call));
  tn_dims dims;
  tn_dims_copy(&dims, values);
  dims.items[0] = TN_UNKNOWN;
  return tn_call_set_shape(call, last, tn_dims_shape(&dims));
}

/* Replaces rows of one level by the rows below them, and gives their splits as `output`, if there is such a one. */
static tn_status descend(tn_call *call, const int64_t *splits, const int64_t **rows, int64_t *count, ptrdiff_t output) {
  int64_t *ends = tn_new_places(call, (size_t)*count + 1);
  if (!ends) return tn_call_status(call);
  ends[0] = 0;
  for (int64_t i = 0; i < *count; i++)
    TN_TRY(tn_dims_add(call, ends[i], splits[(*rows)[i] + 1] - splits[(*rows)[i]], &ends[i + 1]));
  int64_t *below = tn_new_places(call, (size_t)ends[*count]);
  if (!below) return tn_call_status(call);
  for (int64_t i = 0; i < *count; i++)
    for (int64_t j = ends[i]; j < ends[i + 1]; j++) below[j] = splits[(*rows)[i]] + j - ends[i];
  if (output >= 0) TN_TRY(tn_give_integers(call, (size_t)output, TN_SHAPE(*count + 1), ends));
  *rows = below;
  *count = ends[*count];
  return TN_OK;
}

static tn_status run_gather(tn_call *call) {
  size_t levels = call->input_count - 2;
  const int64_t *splits[TN_MAX_RANK], *rows = tn_input_places(call, levels + 1);
  if (!rows) return tn_call_status(call);
  TN_TRY(tn_read_splits(call, levels, splits));
  tn_shape shape = tn_input_shape(call, levels + 1);
  int64_t count = (int64_t)tn_input_size(call, levels + 1), length = (int64_t)tn_input_size(call, 0) - 1;
  for (int64_t i = 0; i < count; i++)
    TN_REQUIRE(call, rows[i] >= 0 && rows[i] < length,
               "indices[%" PRId64 "] is %" PRId64 ", which is not in [0, %" PRId64 ")", i, rows[i], length);
  for (int axis = 1; axis < shape.rank; axis++) TN_TRY(tn_give_even_splits(call, (size_t)axis - 1, shape, axis));
  for (size_t i = 0; i < levels; i++) TN_TRY(descend(call, splits[i], &rows, &count, (ptrdiff_t)i + shape.rank - 1));
  return tn_compose_give(call, call->output_count - 1,
                         tn_compose_take(call, call->inputs[levels], rows, (size_t)count));
}

static tn_status check_to_sparse(tn_call *call) {
  int rank = tn_input_shape(call, call->input_count - 1).rank;
  int64_t all = rank < 0 ? TN_UNKNOWN : rank + (int64_t)call->input_count - 1;
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, all)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN)));
  return tn_call_set_shape(call, 2, TN_SHAPE(all));
}

static tn_status run_to_sparse(tn_call *call) {
  int levels = (int)call->input_count - 1;
  const int64_t *splits[TN_MAX_RANK];
  TN_TRY(tn_read_splits(call, call->input_count - 1, splits));
  const tn_tensor *values = call->inputs[levels];
  tn_dims dims;
  tn_dims_copy(&dims, TN_SHAPE((int64_t)tn_input_size(call, 0) - 1));
  for (int level = 0; level < levels; level++) {
    int64_t longest = 0;
    for (size_t i = 1; i < tn_input_size(call, (size_t)level); i++)
      longest = TN_MAX(longest, splits[level][i] - splits[level][i - 1]);
    dims.items[dims.rank++] = longest;
  }
  tn_dims_append(&dims, values->shape, 1, values->shape.rank);
  int64_t count = (int64_t)values->count, rows[TN_MAX_RANK] = {0};
  int64_t *entry = tn_call_allocate(call, 0, TN_SHAPE(count, dims.rank));
  if (!entry) return tn_call_status(call);
  for (int64_t i = 0; i < count; i++, entry += dims.rank) {
    int64_t place = i;
    for (int axis = dims.rank - 1; axis > levels; axis--) {
      entry[axis] = place % dims.items[axis];
      place /= dims.items[axis];
    }
    for (int level = levels; level--;) {
      while (splits[level][rows[level] + 1] <= place) rows[level]++;
      entry[level + 1] = place - splits[level][rows[level]];
      place = rows[level];
    }
    entry[0] = place;
  }
  TN_TRY(tn_compose_give(call, 1, tn_compose_reshape(call, values, TN_SHAPE(count))));
  return tn_give_integers(call, 2, TN_SHAPE(dims.rank), dims.items);
}

/* RaggedTensorToTensor has these inputs, then a partition for each level, perhaps after the number of rows. */
enum { SHAPE, VALUES, DEFAULT, PARTITIONS };

static bool is_partition_by(const tn_call *call, size_t input, const char *type) {
  tn_string given = ((const tn_string *)tn_call_attr(call, "row_partition_types")->as.items)[input - PARTITIONS];
  return tn_string_is(given, type);
}

static size_t first_level(const tn_call *call) {
  return PARTITIONS + is_partition_by(call, PARTITIONS, "FIRST_DIM_SIZE");
}

/* What `shape` and the values tell of the result's shape. */
static tn_status read_dense_shape(tn_call *call, tn_dims *dims) {
  TN_REQUIRE(call, tn_call_attr(call, "row_partition_types")->count == call->input_count - PARTITIONS,
             "row_partition_types must name each of row_partition_tensors");
  size_t levels = call->input_count - first_level(call);
  TN_REQUIRE(call, levels >= 1 && levels < TN_MAX_RANK, "a ragged tensor cannot have %zu levels", levels);
  TN_TRY(tn_require_ranks(call, VALUES, 1, TN_MAX_RANK - (int)levels));
  tn_shape values = tn_input_shape(call, VALUES);
  dims->rank = TN_UNKNOWN;
  if (values.rank < 0) return TN_OK;
  tn_dims_copy(dims, tn_shape_of_rank((int)levels + 1));
  tn_dims_append(dims, values, 1, values.rank);
  tn_integers given;
  TN_TRY(tn_read_dims(call, SHAPE, -1, &given));
  if (!given.is_known || !tn_input_shape(call, SHAPE).rank) return TN_OK;
  TN_REQUIRE(call, tn_shape_compatible(tn_dims_shape(dims), tn_integers_shape(&given)),
             "shape is %s, but the ragged tensor has %s", TN_INTEGERS_TEXT(&given), TN_SHAPE_TEXT(tn_dims_shape(dims)));
  for (int i = 0; i < dims->rank; i++) dims->items[i] = TN_MAX(dims->items[i], given.items[i]);
  return TN_OK;
}

static tn_status check_to_dense(tn_call *call) {
  tn_dims dims;
  TN_TRY(read_dense_shape(call, &dims));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

/* Reads a partition of `rows` rows as row splits. */
static tn_status read_level(tn_call *call, size_t input, int64_t rows, const int64_t **splits) {
  TN_TRY(tn_require_rank(call, input, 1));
  const int64_t *given = tn_input_places(call, input);
  size_t count = tn_input_size(call, input);
  if (!given) return tn_failure(call->scope);
  if (is_partition_by(call, input, "ROW_SPLITS")) {
    TN_REQUIRE(call, rows >= 0 && count == (size_t)rows + 1, "%s must split %" PRId64 " rows",
               TN_INPUT_NAME(call, input), rows);
    *splits = given;
    return tn_require_splits(call, given, count, given[count - 1]);
  }
  TN_REQUIRE(call, is_partition_by(call, input, "VALUE_ROWIDS") && input > PARTITIONS,
             "a partition must be ROW_SPLITS, or VALUE_ROWIDS after the number of rows is known");
  int64_t *ends = tn_new_places(call, (size_t)rows + 1);
  if (!ends) return tn_failure(call->scope);
  size_t at = 0;
  ends[0] = 0;
  for (int64_t row = 0; row < rows; row++) {
    while (at < count && given[at] == row) at++;
    ends[row + 1] = (int64_t)at;
  }
  TN_REQUIRE(call, at == count, "the row ids of %s must be sorted and below %" PRId64, TN_INPUT_NAME(call, input),
             rows);
  *splits = ends;
  return TN_OK;
}

typedef struct densifying {
  const int64_t *splits[TN_MAX_RANK], *dims;
  size_t levels, bytes; /* of one value */
  const char *values;
  char *dense;
} densifying;

/* Copies row `row` of a level to slice `place` of the result's axis of that number. What does not fit is left out. */
static void place_row(const densifying *d, size_t level, int64_t row, int64_t place) {
  int64_t first = d->splits[level][row], room = d->dims[level + 1];
  int64_t length = TN_MIN(d->splits[level][row + 1] - first, room);
  if (level + 1 == d->levels) {
    memcpy(d->dense + place * room * d->bytes, d->values + first * d->bytes, length * d->bytes);
    return;
  }
  for (int64_t i = 0; i < length; i++) place_row(d, level + 1, first + i, place * room + i);
}

static tn_status run_to_dense(tn_call *call) {
  tn_dims dims;
  TN_TRY(read_dense_shape(call, &dims));
  size_t first = first_level(call);
  const tn_tensor *values = call->inputs[VALUES];
  densifying d = {.dims = dims.items, .levels = call->input_count - first, .values = values->data};
  TN_ASSERT(d.levels >= 1 && dims.rank != TN_UNKNOWN);
  int64_t rows = (int64_t)tn_input_size(call, PARTITIONS) - 1;
  if (first > PARTITIONS) {
    TN_TRY(tn_require_single(call, PARTITIONS));
    rows = tn_index_at(call->inputs[PARTITIONS], 0);
  }
  TN_REQUIRE(call, rows >= 0, "the number of rows is negative");
  if (dims.items[0] < 0) dims.items[0] = rows;
  int64_t placed_rows = TN_MIN(rows, dims.items[0]);
  for (size_t level = 0; level < d.levels; level++) {
    TN_TRY(read_level(call, first + level, rows, &d.splits[level]));
    int64_t longest = 0;
    for (int64_t i = 0; i < rows; i++) longest = TN_MAX(longest, d.splits[level][i + 1] - d.splits[level][i]);
    if (dims.items[level + 1] < 0) dims.items[level + 1] = longest;
    rows = d.splits[level][rows];
  }
  TN_REQUIRE(call, rows <= values->shape.dims[0], "the partitions need %" PRId64 " values", rows);

  tn_tensor *shape = tn_compose_integers(call, TN_SHAPE(values->shape.rank - 1), values->shape.dims + 1);
  const tn_tensor *padding = TN_COMPOSE(call, "BroadcastTo", call->inputs[DEFAULT], shape);
  d.dense = padding ? tn_call_allocate(call, 0, tn_dims_shape(&dims)) : NULL;
  if (!d.dense) return tn_call_status(call);
  d.bytes = tn_tensor_bytes(padding);
  tn_repeat_bytes(d.dense, tn_tensor_bytes(call->outputs[0]), padding->data, d.bytes);
  for (int64_t row = 0; call->outputs[0]->count && row < placed_rows; row++) place_row(&d, 0, row, row);
  return TN_OK;
}

#define TYPES "{numbers, bool, string}"
#define SPLITS "Tsplits: {indices} = int64"

static const tn_op_def ops[] = {
    TN_SPARSE_OP("RaggedRange", "starts: T, limits: T, deltas: T", "rt_nested_splits: Tsplits, rt_dense_values: T",
                 "T: {float32, float64, indices} = int32, " SPLITS, check_vectors, run_range),
    TN_SPARSE_OP("RaggedGather",
                 "params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, indices: Tindices",
                 "output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues",
                 "Tvalues: " TYPES ", Tindices: {indices}, " SPLITS
                 ", PARAMS_RAGGED_RANK: int, OUTPUT_RAGGED_RANK: int",
                 check_gather, run_gather),
    TN_SPARSE_OP("RaggedTensorToSparse", "rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T",
                 "sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
                 "RAGGED_RANK: int, T: " TYPES ", " SPLITS, check_to_sparse, run_to_sparse),
    TN_SPARSE_OP(
        "RaggedTensorToTensor",
        "shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors * Tindex",
        "result: T",
        "T: " TYPES ", Tindex: {indices}, Tshape: {indices}, num_row_partition_tensors: int, "
        "row_partition_types: list(string)",
        check_to_dense, run_to_dense),
};

tn_status tn_register_ragged_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
