#include "ops/sparse/sparse.h"
#include "ops/builtin.h"
#include <stdlib.h>
#include <string.h>

const int64_t *tn_input_places(tn_call *call, size_t input) {
  return tn_tensor_data(tn_compose_cast(call, call->inputs[input], TN_INT64));
}

tn_status tn_shape_of_slices(tn_call *call, size_t data_input, size_t ids_input, tn_dims *dims) {
  tn_shape data = tn_input_shape(call, data_input), ids = tn_input_shape(call, ids_input);
  dims->rank = TN_UNKNOWN;
  if (data.rank < 0 || ids.rank < 0) return TN_OK;
  TN_REQUIRE(call, ids.rank <= data.rank && tn_shape_compatible((tn_shape){ids.rank, data.dims}, ids),
             "the shape of %s, %s, must start with that of %s, %s", TN_INPUT_NAME(call, data_input),
             TN_SHAPE_TEXT(data), TN_INPUT_NAME(call, ids_input), TN_SHAPE_TEXT(ids));
  tn_dims_copy(dims, TN_SHAPE(TN_UNKNOWN));
  tn_dims_append(dims, data, ids.rank, data.rank);
  return TN_OK;
}

tn_status tn_read_sparse(tn_call *call, size_t indices, size_t values, size_t shape, tn_sparse *sparse) {
  TN_TRY(tn_require_rank(call, values, 1));
  TN_TRY(tn_require_rank(call, shape, 1));
  size_t count = tn_input_size(call, values), rank = tn_input_size(call, shape);
  TN_REQUIRE(call, rank <= TN_MAX_RANK, "a sparse tensor cannot have the rank %zu", rank);
  TN_TRY(tn_require_shape(call, indices, TN_SHAPE((int64_t)count, (int64_t)rank)));
  *sparse =
      (tn_sparse){count, (int)rank, tn_input_places(call, indices), tn_input_places(call, shape), call->inputs[values]};
  if (!sparse->indices || !sparse->dims) return tn_call_status(call);
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t dim = sparse->dims[axis];
    TN_REQUIRE(call, dim >= 0, "%s has the negative dimension %" PRId64, TN_INPUT_NAME(call, shape), dim);
    for (size_t i = 0; i < count; i++) {
      int64_t index = sparse->indices[i * rank + axis];
      TN_REQUIRE(call, index >= 0 && index < dim, "%s[%zu, %zu] is %" PRId64 ", which is not in [0, %" PRId64 ")",
                 TN_INPUT_NAME(call, indices), i, axis, index, dim);
    }
  }
  return TN_OK;
}

int tn_compare_indices(const int64_t *a, const int64_t *b, int rank) {
  for (int i = 0; i < rank; i++)
    if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
  return 0;
}

typedef struct comparer {
  int (*compare)(int64_t a, int64_t b, const void *user);
  const void *user;
} comparer;

static int compare_stably(const void *left, const void *right, void *user) {
  const comparer *by = user;
  int order = by->compare(*(const int64_t *)left, *(const int64_t *)right, by->user);
  return order ? order : tn_compare_indices(left, right, 1);
}

int64_t *tn_sorted_places(tn_call *call, size_t count, int (*compare)(int64_t a, int64_t b, const void *user),
                          const void *user) {
  int64_t *places = tn_new_places(call, count);
  if (!places) return NULL;
  bool is_sorted = true;
  for (int64_t i = 0; i < (int64_t)count; i++) {
    places[i] = i;
    is_sorted = is_sorted && (!i || compare(i - 1, i, user) <= 0);
  }
  if (!is_sorted) qsort_r(places, count, sizeof *places, compare_stably, &(comparer){compare, user});
  return places;
}

static int compare_entries(int64_t a, int64_t b, const void *user) {
  const tn_sparse *sparse = user;
  return tn_compare_indices(tn_sparse_row(sparse, a), tn_sparse_row(sparse, b), sparse->rank);
}

int64_t *tn_sparse_order(tn_call *call, const tn_sparse *sparse) {
  return tn_sorted_places(call, sparse->count, compare_entries, sparse);
}

tn_status tn_sparse_group(tn_call *call, tn_sparse *sparse, const int64_t **groups) {
  size_t rank = (size_t)sparse->rank, found = 0;
  int64_t *order = tn_sparse_order(call, sparse), *numbers = tn_new_places(call, sparse->count);
  int64_t *rows = tn_new_places(call, sparse->count * rank);
  if (!order || !numbers || !rows) return tn_call_status(call);
  for (size_t i = 0; i < sparse->count; i++) {
    if (!i || compare_entries(order[i - 1], order[i], sparse)) {
      memcpy(rows + found * rank, tn_sparse_row(sparse, order[i]), rank * sizeof *rows);
      found++;
    }
    numbers[order[i]] = (int64_t)found - 1;
  }
  *sparse = (tn_sparse){found, sparse->rank, rows, sparse->dims, NULL};
  *groups = numbers;
  return TN_OK;
}

tn_status tn_give_sparse(tn_call *call, size_t first, size_t step, const tn_sparse *sparse, const int64_t *order) {
  int64_t count = (int64_t)sparse->count, *indices = tn_call_allocate(call, first, TN_SHAPE(count, sparse->rank));
  if (!indices) return tn_call_status(call);
  for (int64_t i = 0; i < count; i++)
    memcpy(indices + i * sparse->rank, tn_sparse_row(sparse, order ? order[i] : i), sparse->rank * sizeof *indices);
  tn_tensor *values = order ? tn_compose_take(call, sparse->values, order, sparse->count) : sparse->values;
  TN_TRY(tn_compose_give(call, first + step, values));
  if (first + 2 * step >= call->output_count) return TN_OK;
  return tn_give_integers(call, first + 2 * step, TN_SHAPE(sparse->rank), sparse->dims);
}

tn_status tn_check_sparse_like(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 2));
  int64_t rank = tn_shape_dim(tn_input_shape(call, 0), 1);
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, rank)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN)));
  return call->output_count > 2 ? tn_call_set_shape(call, 2, TN_SHAPE(rank)) : TN_OK;
}

tn_status tn_require_splits(tn_call *call, const int64_t *splits, size_t count, int64_t length) {
  if (!splits) return tn_call_status(call);
  TN_REQUIRE(call, count && !splits[0], "row splits must start with 0");
  for (size_t i = 1; i < count; i++)
    TN_REQUIRE(call, splits[i - 1] <= splits[i], "row splits fall from %" PRId64 " to %" PRId64, splits[i - 1],
               splits[i]);
  TN_REQUIRE(call, splits[count - 1] == length, "row splits end at %" PRId64 ", but there are %" PRId64 " values",
             splits[count - 1], length);
  return TN_OK;
}

tn_status tn_read_splits(tn_call *call, size_t levels, const int64_t *splits[TN_MAX_RANK]) {
  TN_REQUIRE(call, levels < TN_MAX_RANK, "a ragged tensor cannot have %zu levels", levels);
  TN_TRY(tn_require_ranks(call, levels, 1, TN_MAX_RANK));
  for (size_t i = levels; i--;) {
    TN_TRY(tn_require_rank(call, i, 1));
    splits[i] = tn_input_places(call, i);
    int64_t below = tn_input_shape(call, i + 1).dims[0] - (i + 1 < levels);
    TN_TRY(tn_require_splits(call, splits[i], tn_input_size(call, i), below));
  }
  return TN_OK;
}

tn_status tn_give_even_splits(tn_call *call, size_t output, tn_shape shape, int axis) {
  int64_t rows = tn_dims_product(shape, 0, axis), *splits = tn_new_places(call, (size_t)rows + 1);
  if (!splits) return tn_call_status(call);
  for (int64_t i = 0; i <= rows; i++) splits[i] = i * shape.dims[axis];
  return tn_give_integers(call, output, TN_SHAPE(rows + 1), splits);
}

tn_status tn_register_sparse_ops(tn_scope *s) {
  TN_TRY(tn_register_segment_ops(s));
  TN_TRY(tn_register_count_ops(s));
  TN_TRY(tn_register_unique_ops(s));
  TN_TRY(tn_register_partition_ops(s));
  TN_TRY(tn_register_sparse_layout_ops(s));
  TN_TRY(tn_register_sparse_math_ops(s));
  TN_TRY(tn_register_set_ops(s));
  TN_TRY(tn_register_ragged_variant_ops(s));
  return tn_register_ragged_ops(s);
}
