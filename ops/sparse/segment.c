/* The one segment reduction, and the ops that are nothing else. */
#include "ops/sparse/sparse.h"
#include <float.h>
#include <math.h>
#include <string.h>

/* What a segment is before its first row. */
static tn_tensor *start_value(tn_call *call, const tn_segmenting *job) {
  static const double largest[TN_DTYPE_LIMIT] = {
      [TN_FLOAT16] = 65504, [TN_BFLOAT16] = 0x1.fep127, [TN_FLOAT32] = FLT_MAX, [TN_FLOAT64] = DBL_MAX};
  tn_dtype dtype = job->data->dtype;
  if (job->fold == TN_MULTIPLY) return tn_compose_number(call, dtype, 1);
  if (job->fold == TN_ADD || job->is_empty_zero) return tn_compose_number(call, dtype, 0);
  bool is_lowest = job->fold == TN_MAXIMUM;
  if (tn_dtype_in(dtype, TN_FLOATS)) return tn_compose_number(call, dtype, largest[dtype] * (is_lowest ? -1 : 1));
  tn_tensor *value = tn_compose_new(call, dtype, TN_SCALAR);
  uint64_t lowest = tn_dtype_in(dtype, TN_SIGNED) ? UINT64_C(1) << (8 * tn_dtype_sizes[dtype] - 1) : 0;
  if (value) tn_store_integer(value->data, dtype, 0, is_lowest ? lowest : ~lowest);
  return value;
}

static tn_tensor *divide_by_counts(tn_call *call, const tn_segmenting *job, tn_tensor *sums, const int64_t *counts) {
  tn_tensor *divisors = tn_compose_new(call, TN_FLOAT64, TN_SHAPE(job->segments, 1));
  if (!divisors) return NULL;
  for (int64_t i = 0; i < job->segments; i++)
    ((double *)divisors->data)[i] = pow((double)TN_MAX(counts[i], 1), job->count_power);
  return TN_COMPOSE(call, "Div", sums, tn_compose_cast(call, divisors, sums->dtype));
}

/* The result as a matrix, in a type that has loops. */
static tn_tensor *fold_rows(tn_call *call, const tn_segmenting *job, size_t width) {
  const tn_context *context = call->scope->context;
  tn_dtype dtype = job->data->dtype;
  while (!*tn_loop_entry(context, job->fold, dtype, width)) dtype = tn_wider_dtype(dtype);
  tn_loop fold = *tn_loop_entry(context, job->fold, dtype, width);
  tn_loop multiply = *tn_loop_entry(context, TN_MULTIPLY, dtype, width);
  size_t size = tn_dtype_sizes[dtype], row_bytes = width * size;
  const char *rows = tn_tensor_data(tn_compose_cast(call, job->data, dtype));
  const char *weights = tn_tensor_data(tn_compose_cast(call, job->weights, dtype));
  const char *start = tn_tensor_data(tn_compose_cast(call, start_value(call, job), dtype));
  tn_tensor *result = tn_compose_new(call, dtype, TN_SHAPE(job->segments, (int64_t)width));
  if (!rows || (job->weights && !weights) || !start || !result) return NULL;
  if (!result->count) return result;
  char *weighted = tn_call_memory(call, width, size), *out = result->data;
  int64_t *counts = tn_arena_zeroed(call->scope, call->arena, (size_t)job->segments, sizeof *counts);
  if (!weighted || !counts) return NULL;

  tn_repeat_bytes(out, tn_tensor_bytes(result), start, size);
  for (size_t i = 0; i < job->count; i++) {
    int64_t id = job->ids[i];
    if (id < 0) continue;
    if (i % 1024 == 0 && tn_call_poll(call)) return NULL;
    const char *row = rows + (job->picks ? (size_t)job->picks[i] : i) * row_bytes;
    char *segment = out + (size_t)id * row_bytes;
    if (weights) multiply(width, weighted, row, weights + i * size, NULL, 1 << 1);
    if (job->is_empty_zero && !counts[id])
      memcpy(segment, row, row_bytes);
    else
      fold(width, segment, segment, weights ? weighted : row, NULL, 0);
    counts[id]++;
  }
  return job->count_power ? divide_by_counts(call, job, result, counts) : result;
}

static tn_shape shape_of_result(tn_dims *dims, int64_t segments, tn_shape data, int row_axis) {
  if (data.rank < 0 || row_axis < 0) return TN_ANY_SHAPE;
  tn_dims_copy(dims, TN_SHAPE(segments));
  tn_dims_append(dims, data, row_axis, data.rank);
  return tn_dims_shape(dims);
}

tn_tensor *tn_fold_segments(tn_call *call, const tn_segmenting *job) {
  tn_shape shape = job->data->shape;
  tn_dims dims;
  tn_tensor *result = fold_rows(call, job, (size_t)tn_dims_product(shape, job->row_axis, shape.rank));
  return tn_compose_reshape(call, tn_compose_cast(call, result, job->data->dtype),
                            shape_of_result(&dims, job->segments, shape, job->row_axis));
}

/* The inputs are the data, the rows to pick if `picks`, the ids, and perhaps the number of segments. */
typedef struct segment_kind {
  tn_operation fold;
  bool is_sorted, picks;
  double count_power;
} segment_kind;

static tn_status read_segment_count(tn_call *call, const segment_kind *kind, int64_t *segments) {
  tn_integers count = {.items = {TN_UNKNOWN}};
  if (call->input_count > 2u + kind->picks) TN_TRY(tn_read_integer(call, call->input_count - 1, &count));
  TN_REQUIRE(call, !count.is_known || count.items[0] >= 0, "num_segments is negative");
  *segments = count.items[0];
  return TN_OK;
}

static tn_status check_segments(tn_call *call) {
  const segment_kind *kind = tn_call_user(call);
  size_t ids_input = 1 + kind->picks;
  tn_shape data = tn_input_shape(call, 0), ids = tn_input_shape(call, ids_input);
  if (kind->is_sorted) {
    TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
    TN_TRY(tn_require_rank(call, ids_input, 1));
  }
  tn_dims dims;
  TN_TRY(kind->picks ? tn_require_shape(call, 1, ids) : tn_shape_of_slices(call, 0, 1, &dims));
  int64_t segments;
  TN_TRY(read_segment_count(call, kind, &segments));
  return tn_call_set_shape(call, 0, shape_of_result(&dims, segments, data, kind->is_sorted ? 1 : ids.rank));
}

static tn_status run_segments(tn_call *call) {
  const segment_kind *kind = tn_call_user(call);
  size_t ids_input = 1 + kind->picks;
  tn_segmenting job = {.fold = kind->fold,
                       .data = call->inputs[0],
                       .row_axis = tn_input_shape(call, ids_input).rank,
                       .count = tn_input_size(call, ids_input),
                       .ids = tn_input_places(call, ids_input),
                       .picks = kind->picks ? tn_input_places(call, 1) : NULL,
                       .count_power = kind->count_power};
  if (!job.ids || (kind->picks && !job.picks)) return tn_call_status(call);
  TN_TRY(read_segment_count(call, kind, &job.segments));
  if (job.segments == TN_UNKNOWN) {
    int64_t last = job.count ? job.ids[job.count - 1] : -1;
    job.segments = TN_MIN(last, INT64_MAX - 1) + 1;
    job.is_empty_zero = true;
  }
  for (size_t i = 0; i < job.count; i++) {
    TN_REQUIRE(call, !kind->is_sorted || job.ids[i] >= (i ? job.ids[i - 1] : 0),
               "segment_ids[%zu] is %" PRId64 ", but the ids must be sorted and not negative", i, job.ids[i]);
    TN_REQUIRE(call, job.ids[i] < job.segments, "segment_ids[%zu] is %" PRId64 ", which is not in [0, %" PRId64 ")", i,
               job.ids[i], job.segments);
    TN_REQUIRE(call, !job.picks || (job.picks[i] >= 0 && job.picks[i] < job.data->shape.dims[0]),
               "indices[%zu] is %" PRId64 ", which is not in [0, %" PRId64 ")", i, job.picks[i],
               job.data->shape.dims[0]);
  }
  return tn_compose_give(call, 0, tn_fold_segments(call, &job));
}

static tn_status check_gradient(tn_call *call) {
  tn_integers rows;
  tn_dims dims;
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
  TN_TRY(tn_require_rank(call, 1, 1));
  TN_TRY(tn_require_shape(call, 2, tn_input_shape(call, 1)));
  TN_TRY(tn_read_integer(call, 3, &rows));
  TN_REQUIRE(call, !rows.is_known || rows.items[0] >= 0, "output_dim0 is negative");
  return tn_call_set_shape(call, 0, shape_of_result(&dims, rows.items[0], tn_input_shape(call, 0), 1));
}

/* Each segment's gradient goes to the rows that were picked for it. */
static tn_status run_gradient(tn_call *call) {
  tn_segmenting job = {TN_ADD,
                       call->inputs[0],
                       1,
                       tn_input_size(call, 1),
                       tn_input_places(call, 1),
                       tn_input_places(call, 2),
                       .segments = tn_index_at(call->inputs[3], 0)};
  int64_t segments = job.data->shape.dims[0];
  int64_t *counts = tn_arena_zeroed(call->scope, call->arena, (size_t)segments, sizeof *counts);
  tn_tensor *shares = tn_compose_new(call, TN_FLOAT64, TN_SHAPE((int64_t)job.count));
  if (!job.ids || !job.picks || !counts || !shares) return tn_call_status(call);
  for (size_t i = 0; i < job.count; i++) {
    TN_REQUIRE(call, job.ids[i] >= 0 && job.ids[i] < job.segments && job.picks[i] >= 0 && job.picks[i] < segments,
               "element %zu of indices or of segment_ids is out of range", i);
    counts[job.picks[i]]++;
  }
  for (size_t i = 0; i < job.count; i++)
    ((double *)shares->data)[i] = pow((double)counts[job.picks[i]], -*(const double *)tn_call_user(call));
  job.weights = shares;
  return tn_compose_give(call, 0, tn_fold_segments(call, &job));
}

#define SEGMENT_OP(name, inputs, attrs, ...)                                                                           \
  TN_SPARSE_OP(name, inputs, "output: T", attrs, check_segments, run_segments,                                         \
               .user = (void *)&(const segment_kind){__VA_ARGS__})
#define IDS "data: T, segment_ids: Tindices"
#define PICKED "data: T, indices: Tidx, segment_ids: Tsegmentids"
#define COUNT ", num_segments: Tnumsegments"
#define COUNT_TYPE ", Tnumsegments: {indices} = int32"
#define PICKED_TYPES ", Tsegmentids: {indices} = int32, sparse_gradient: bool = false"

#define PLAIN_OPS(name, types, fold)                                                                                   \
  SEGMENT_OP("Segment" name, IDS, "T: {" types "}, Tindices: {indices}", fold, .is_sorted = true),                     \
      SEGMENT_OP("UnsortedSegment" name, IDS COUNT, "T: {" types "}, Tindices: {int16, indices}" COUNT_TYPE, fold,     \
                 .is_sorted = false)
#define PICKING_OPS(name, types, power)                                                                                \
  SEGMENT_OP("SparseSegment" name, PICKED, "T: {" types "}, Tidx: {indices} = int32" PICKED_TYPES, TN_ADD, true, true, \
             power),                                                                                                   \
      SEGMENT_OP("SparseSegment" name "WithNumSegments", PICKED COUNT,                                                 \
                 "T: {" types "}, Tidx: {indices} = int32" COUNT_TYPE PICKED_TYPES, TN_ADD, true, true, power),        \
      TN_SPARSE_OP("SparseSegment" name "Grad",                                                                        \
                   "grad: T, indices: Tidx, segment_ids: Tsegmentids, output_dim0: int32", "output: T",                \
                   "T: {floats}, Tidx: {indices} = int32, Tsegmentids: {indices} = int32", check_gradient,             \
                   run_gradient, .user = (void *)&(const double){power})

static const tn_op_def ops[] = {
    PLAIN_OPS("Sum", "numbers", TN_ADD),
    PLAIN_OPS("Prod", "numbers", TN_MULTIPLY),
    PLAIN_OPS("Max", "reals", TN_MAXIMUM),
    PLAIN_OPS("Min", "reals", TN_MINIMUM),
    SEGMENT_OP("SegmentMean", IDS, "T: {numbers}, Tindices: {indices}", TN_ADD, .is_sorted = true, .count_power = 1),
    PICKING_OPS("Sum", "reals", 0),
    PICKING_OPS("Mean", "floats", 1),
    PICKING_OPS("SqrtN", "floats", 0.5),
};

tn_status tn_register_segment_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
