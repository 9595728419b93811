/* Ops that find a value's place in an order. */
#include "ops/array/register.h"
#include "ops/compose.h"
#include <math.h>

static bool is_less(const tn_tensor *a, size_t in_a, const tn_tensor *b, size_t in_b) {
  if (a->dtype == TN_FLOAT32) return ((const float *)a->data)[in_a] < ((const float *)b->data)[in_b];
  if (a->dtype == TN_UINT64) return ((const uint64_t *)a->data)[in_a] < ((const uint64_t *)b->data)[in_b];
  if (tn_dtype_in(a->dtype, TN_INTEGERS)) return tn_index_at(a, in_a) < tn_index_at(b, in_b);
  return tn_tensor_number(a, in_a) < tn_tensor_number(b, in_b);
}

static tn_status check_bound(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0), TN_UNKNOWN)));
  return tn_call_set_shape(call, 0, tn_input_shape(call, 1));
}

static tn_status find_bounds(tn_call *call, bool is_upper) {
  const tn_tensor *sorted = call->inputs[0], *values = call->inputs[1], *output = call->outputs[0];
  size_t length = (size_t)sorted->shape.dims[1];
  for (size_t i = 0; i < values->count; i++) {
    size_t row = i / (size_t)values->shape.dims[1] * length, low = 0;
    for (size_t left = length; left;) {
      size_t half = left / 2, middle = row + low + half;
      bool is_past = is_upper ? !is_less(values, i, sorted, middle) : is_less(sorted, middle, values, i);
      low += is_past ? half + 1 : 0;
      left = is_past ? left - half - 1 : half;
    }
    tn_store_integer(output->data, output->dtype, i, low);
  }
  return TN_OK;
}

static tn_status run_lower_bound(tn_call *call) { return find_bounds(call, false); }
static tn_status run_upper_bound(tn_call *call) { return find_bounds(call, true); }

/* The boundaries are float32, and so is the comparison unless the input is float64. */
static tn_status compose_buckets(tn_call *call) {
  const tn_attr *given = tn_call_attr(call, "boundaries");
  tn_tensor *x = call->inputs[0], *bounds = tn_compose_new(call, TN_FLOAT32, TN_SHAPE(1, (int64_t)given->count));
  if (!bounds) return tn_call_status(call);
  float *items = bounds->data;
  for (size_t i = 0; i < given->count; i++) {
    items[i] = (float)((const double *)given->as.items)[i];
    TN_REQUIRE(call, !i || !(items[i] < items[i - 1]), "the boundaries must be sorted");
  }
  if (call->stage == TN_STAGE_INFER) return tn_check_like_input(call);
  tn_dtype dtype = x->dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
  tn_tensor *row = tn_compose_reshape(call, tn_compose_cast(call, x, dtype), TN_SHAPE(1, (int64_t)x->count));
  tn_tensor *buckets = TN_COMPOSE(call, "UpperBound", tn_compose_cast(call, bounds, dtype), row);
  return tn_compose_give(call, 0, tn_compose_reshape(call, buckets, x->shape));
}

static tn_status check_in_top_k(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 2));
  int64_t rows = tn_shape_dim(tn_input_shape(call, 0), 0);
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(rows)));
  if (call->input_count > 2) TN_TRY(tn_require_rank(call, 2, 0));
  return tn_call_set_shape(call, 0, TN_SHAPE(rows));
}

/* A row with a value that is not finite has no top. */
static tn_status run_in_top_k(tn_call *call) {
  int64_t k = call->input_count > 2 ? tn_index_at(call->inputs[2], 0) : tn_call_int(call, "k");
  int64_t classes = tn_input_shape(call, 0).dims[1];
  const float *row = tn_input_data(call, 0);
  bool *is_among = tn_call_output(call, 0);
  for (size_t i = 0; i < tn_input_size(call, 1); i++, row += classes) {
    int64_t target = tn_index_at(call->inputs[1], i), higher = 0;
    bool is_sound = target >= 0 && target < classes && isfinite(row[target]);
    for (int64_t j = 0; is_sound && j < classes && higher <= k; j++) {
      is_sound = isfinite(row[j]);
      higher += row[j] > row[target];
    }
    is_among[i] = is_sound && higher < k;
  }
  return TN_OK;
}

static tn_status compose_top_k(tn_call *call) {
  tn_tensor *k = tn_compose_number(call, TN_INT32, (double)tn_call_int(call, "k")), *top[2];
  TN_TRY(tn_compose_all(call, "TopKV2", TN_LIST(call->inputs[0], k), TN_NO_ATTRS, 2, top));
  TN_TRY(tn_compose_give(call, 0, top[0]));
  return tn_compose_give(call, 1, top[1]);
}

static tn_status check_nth(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK));
  TN_TRY(tn_require_rank(call, 1, 0));
  tn_shape shape = tn_input_shape(call, 0);
  return tn_call_set_shape(call, 0, shape.rank < 0 ? shape : (tn_shape){shape.rank - 1, shape.dims});
}

static tn_status run_nth(tn_call *call) {
  int64_t n = tn_index_at(call->inputs[1], 0), length = tn_shape_dim(tn_input_shape(call, 0), -1);
  TN_REQUIRE(call, n >= 0 && n < length, "n is %" PRId64 ", which is not in [0, %" PRId64 ")", n, length);
  double place = (double)(tn_call_bool(call, "reverse") ? n : length - 1 - n);
  tn_tensor *top = TN_COMPOSE(call, "TopKV2", call->inputs[0], tn_compose_number(call, TN_INT32, place + 1));
  tn_tensor *last = tn_compose_number(call, TN_INT32, place), *axis = tn_compose_number(call, TN_INT32, -1);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "GatherV2", top, last, axis));
}

#define BOUND_OP(name, run)                                                                                            \
  TN_ARRAY_OP(name, "sorted_inputs: T, values: T", "output: out_type", "T: {reals}, out_type: {indices} = int32",      \
              check_bound, run)

static const tn_op_def ops[] = {
    BOUND_OP("LowerBound", run_lower_bound),
    BOUND_OP("UpperBound", run_upper_bound),
    TN_COMPOSED_OP("Bucketize", "input: T", "output: int32", "T: {indices, float32, float64}, boundaries: list(float)",
                   compose_buckets),
    TN_ARRAY_OP("InTopK", "predictions: float32, targets: T", "precision: bool", "k: int, T: {indices} = int32",
                check_in_top_k, run_in_top_k),
    TN_ARRAY_OP("InTopKV2", "predictions: float32, targets: T, k: T", "precision: bool", "T: {indices} = int32",
                check_in_top_k, run_in_top_k),
    TN_COMPOSED_OP("TopK", "input: T", "values: T, indices: int32", "k: int, sorted: bool = true, T: {reals}",
                   compose_top_k),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "NthElement", "input: T, n: int32", "values: T", "reverse: bool = false, T: {reals}",
              check_nth, run_nth),
};

tn_status tn_register_ordered_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
