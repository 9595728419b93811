/* Counting values into bins. */
#include "ops/sparse/sparse.h"
#include <math.h>

/* Sums `weights`, or ones if it is NULL, at `ids`, into a tensor of that shape. */
static tn_status give_bins(tn_call *call, tn_shape shape, const int64_t *ids, size_t count, tn_tensor *weights) {
  tn_dtype dtype = tn_call_output_dtype(call, 0);
  tn_segmenting job = {.fold = TN_ADD, .data = weights, .count = count, .ids = ids};
  TN_TRY(tn_dims_multiply(call, shape.dims[0], shape.rank > 1 ? shape.dims[1] : 1, &job.segments));
  if (weights) {
    job.row_axis = weights->shape.rank;
  } else {
    job.data = tn_compose_number(call, dtype, 1);
    job.picks = tn_arena_zeroed(call->scope, call->arena, count, sizeof *job.picks);
    if (!job.data || !job.picks) return tn_call_status(call);
  }
  tn_tensor *bins = tn_compose_reshape(call, tn_fold_segments(call, &job), shape);
  if (tn_call_bool(call, "binary_output")) bins = TN_COMPOSE(call, "Minimum", bins, tn_compose_number(call, dtype, 1));
  return tn_compose_give(call, 0, bins);
}

/* The last two inputs are the number of bins and the weights. */
static tn_status read_size(tn_call *call, int64_t *size) {
  tn_integers given;
  TN_TRY(tn_read_integer(call, call->input_count - 2, &given));
  TN_REQUIRE(call, !given.is_known || given.items[0] >= 0, "size is negative");
  *size = given.items[0];
  return TN_OK;
}

/* `ids` holds each value's row, and becomes its bin. With `rows` unknown, the output is a vector. */
static tn_status count_by_rows(tn_call *call, size_t values_input, int64_t rows, int64_t *ids) {
  const tn_tensor *values = call->inputs[values_input];
  tn_tensor *weights = call->inputs[call->input_count - 1];
  int64_t size, all;
  TN_TRY(read_size(call, &size));
  TN_TRY(tn_dims_multiply(call, rows, size, &all));
  if (weights->count) TN_TRY(tn_require_shape(call, call->input_count - 1, values->shape));
  for (size_t i = 0; i < values->count; i++) {
    int64_t value = tn_index_at(values, i);
    TN_REQUIRE(call, value >= 0, "value %zu is %" PRId64 ", but none may be negative", i, value);
    ids[i] = value < size ? ids[i] * size + value : -1;
  }
  bool is_weighted = weights->count && !tn_call_bool(call, "binary_output");
  return give_bins(call, rows < 0 ? TN_SHAPE(size) : TN_SHAPE(rows, size), ids, values->count,
                   is_weighted ? weights : NULL);
}

static tn_status set_bins_shape(tn_call *call, int64_t rank, int64_t rows) {
  int64_t size;
  TN_TRY(read_size(call, &size));
  TN_REQUIRE(call, rank <= 2, "only a vector or a matrix can be counted, but the rank is %" PRId64, rank);
  if (rank < 0) return TN_OK;
  return tn_call_set_shape(call, 0, rank == 2 ? TN_SHAPE(rows, size) : TN_SHAPE(size));
}

static tn_status check_flat(tn_call *call) { return set_bins_shape(call, 1, 0); }

static tn_status check_dense(tn_call *call) {
  tn_shape shape = tn_input_shape(call, 0);
  return set_bins_shape(call, shape.rank, shape.rank == 2 ? shape.dims[0] : 0);
}

static tn_status count_dense(tn_call *call, bool has_rows) {
  const tn_tensor *values = call->inputs[0];
  int64_t *ids = tn_new_places(call, values->count);
  if (!ids) return tn_call_status(call);
  for (size_t i = 0; i < values->count; i++) ids[i] = has_rows ? (int64_t)i / values->shape.dims[1] : 0;
  return count_by_rows(call, 0, has_rows ? values->shape.dims[0] : TN_UNKNOWN, ids);
}

static tn_status run_flat(tn_call *call) { return count_dense(call, false); }
static tn_status run_dense(tn_call *call) { return count_dense(call, tn_input_shape(call, 0).rank == 2); }

static tn_status check_sparse(tn_call *call) {
  TN_TRY(tn_require_rank(call, 2, 1));
  return set_bins_shape(call, tn_shape_dim(tn_input_shape(call, 2), 0), TN_UNKNOWN);
}

static tn_status run_sparse(tn_call *call) {
  tn_sparse sparse;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  int64_t *ids = tn_new_places(call, sparse.count);
  if (!ids) return tn_call_status(call);
  for (size_t i = 0; i < sparse.count; i++) ids[i] = sparse.rank == 2 ? sparse.indices[2 * i] : 0;
  return count_by_rows(call, 1, sparse.rank == 2 ? sparse.dims[0] : TN_UNKNOWN, ids);
}

static tn_status check_ragged(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  return set_bins_shape(call, 2, TN_UNKNOWN);
}

static tn_status run_ragged(tn_call *call) {
  const int64_t *splits = tn_input_data(call, 0);
  int64_t rows = (int64_t)tn_input_size(call, 0) - 1, *ids = tn_new_places(call, tn_input_size(call, 1));
  if (!ids) return tn_call_status(call);
  TN_TRY(tn_require_splits(call, splits, tn_input_size(call, 0), (int64_t)tn_input_size(call, 1)));
  for (int64_t row = 0; row < rows; row++)
    for (int64_t i = splits[row]; i < splits[row + 1]; i++) ids[i] = row;
  return count_by_rows(call, 1, rows, ids);
}

static tn_status check_histogram(tn_call *call) {
  tn_integers bins;
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(2)));
  TN_TRY(tn_read_integer(call, 2, &bins));
  TN_REQUIRE(call, !bins.is_known || bins.items[0] > 0, "nbins must be positive");
  return tn_call_set_shape(call, 0, TN_SHAPE(bins.items[0]));
}

static tn_status run_histogram(tn_call *call) {
  const tn_tensor *values = call->inputs[0];
  double low = tn_tensor_number(call->inputs[1], 0), high = tn_tensor_number(call->inputs[1], 1);
  TN_REQUIRE(call, low < high, "value_range must rise, but is [%g, %g]", low, high);
  int64_t bins = tn_index_at(call->inputs[2], 0), *ids = tn_new_places(call, values->count);
  if (!ids) return tn_call_status(call);
  double step = high / (double)bins - low / (double)bins;
  for (size_t i = 0; i < values->count; i++) {
    double value = tn_tensor_number(values, i);
    TN_REQUIRE(call, !isnan(value), "values[%zu] is NaN", i);
    ids[i] = (int64_t)fmin(fmax(value, low) / step - low / step, (double)(bins - 1));
  }
  return give_bins(call, TN_SHAPE(bins), ids, values->count, NULL);
}

#define COUNTED "T: {indices, float32, float64}"
#define COUNTING_OP(name, inputs, check, run)                                                                          \
  TN_SPARSE_OP(name, inputs ", size: Tidx, weights: T", "output: T",                                                   \
               "Tidx: {indices}, " COUNTED ", binary_output: bool = false", check, run)

static const tn_op_def ops[] = {
    TN_SPARSE_OP("Bincount", "arr: int32, size: int32, weights: T", "bins: T", COUNTED, check_flat, run_flat),
    COUNTING_OP("DenseBincount", "input: Tidx", check_dense, run_dense),
    COUNTING_OP("SparseBincount", "indices: int64, values: Tidx, dense_shape: int64", check_sparse, run_sparse),
    COUNTING_OP("RaggedBincount", "splits: int64, values: Tidx", check_ragged, run_ragged),
    TN_SPARSE_OP("HistogramFixedWidth", "values: T, value_range: T, nbins: int32", "out: dtype",
                 COUNTED ", dtype: {indices} = int32", check_histogram, run_histogram),
};

tn_status tn_register_count_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
