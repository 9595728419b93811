/* Ops that move the entries of sparse tensors, and leave their values as they are. */
#include "ops/sparse/sparse.h"
#include <string.h>

static tn_status check_to_dense(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_require_ranks(call, 0, 0, 2));
  TN_TRY(tn_require_rank(call, 1, 1));
  TN_TRY(tn_require_ranks(call, 2, 0, 1));
  TN_TRY(tn_require_rank(call, 3, 0));
  TN_TRY(tn_read_dims(call, 1, 0, &dims));
  return tn_call_set_shape(call, 0, tn_integers_shape(&dims));
}

static tn_status run_to_dense(tn_call *call) {
  tn_shape given = tn_input_shape(call, 0), shape = call->outputs[0]->shape;
  const tn_tensor *values = call->inputs[2];
  int64_t count = given.rank ? given.dims[0] : 1, rank = given.rank == 2 ? given.dims[1] : 1, previous = -1;
  TN_REQUIRE(call, rank == shape.rank, "each entry has %" PRId64 " indices, but the output has the shape %s", rank,
             TN_SHAPE_TEXT(shape));
  if (values->shape.rank) TN_TRY(tn_require_shape(call, 2, TN_SHAPE(count)));
  char *dense = tn_call_output(call, 0);
  size_t size = tn_dtype_sizes[values->dtype];
  tn_repeat_bytes(dense, tn_tensor_bytes(call->outputs[0]), tn_input_data(call, 3), size);
  bool must_rise = tn_call_bool(call, "validate_indices");
  for (int64_t i = 0; i < count; i++) {
    int64_t place = 0;
    for (int axis = 0; axis < rank; axis++) {
      int64_t index = tn_index_at(call->inputs[0], (size_t)(i * rank + axis));
      TN_REQUIRE(call, index >= 0 && index < shape.dims[axis],
                 "entry %" PRId64 " has the index %" PRId64 ", which is out of bounds for the shape %s", i, index,
                 TN_SHAPE_TEXT(shape));
      place = place * shape.dims[axis] + index;
    }
    TN_REQUIRE(call, !must_rise || place > previous, "entry %" PRId64 " is %s", i,
               place == previous ? "repeated" : "out of order");
    previous = place;
    memcpy(dense + place * size, (const char *)values->data + (values->shape.rank ? i * size : 0), size);
  }
  return TN_OK;
}

static tn_status check_reshape(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 1))));
  TN_TRY(tn_require_rank(call, 2, 1));
  int64_t rank = tn_shape_dim(tn_input_shape(call, 2), 0);
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0), rank)));
  return tn_call_set_shape(call, 1, TN_SHAPE(rank));
}

/* Works out the one dimension of `to` that may be -1. */
static tn_status complete_dims(tn_call *call, const tn_integers *from, tn_integers *to) {
  int64_t elements = 1, known = 1, *open = NULL;
  for (int i = 0; i < from->count; i++) TN_TRY(tn_dims_multiply(call, elements, from->items[i], &elements));
  for (int i = 0; i < to->count; i++) {
    TN_REQUIRE(call, to->items[i] >= 0 || !open, "only one dimension of new_shape may be -1");
    if (to->items[i] < 0)
      open = &to->items[i];
    else
      TN_TRY(tn_dims_multiply(call, known, to->items[i], &known));
  }
  TN_REQUIRE(call, open ? known && elements % known == 0 : known == elements, "the shape %s cannot become %s",
             TN_INTEGERS_TEXT(from), TN_INTEGERS_TEXT(to));
  if (open) *open = elements / known;
  return TN_OK;
}

static tn_status run_reshape(tn_call *call) {
  tn_integers from, to;
  TN_TRY(tn_read_dims(call, 1, 0, &from));
  TN_TRY(tn_read_dims(call, 2, -1, &to));
  TN_TRY(complete_dims(call, &from, &to));
  const int64_t *old = tn_input_data(call, 0);
  int64_t *indices = tn_call_output(call, 0);
  for (int64_t i = 0; i < tn_input_shape(call, 0).dims[0]; i++) {
    int64_t place = 0;
    for (int axis = 0; axis < from.count; axis++) {
      int64_t index = old[i * from.count + axis];
      TN_REQUIRE(call, index >= 0 && index < from.items[axis], "entry %" PRId64 " is out of bounds for the shape %s", i,
                 TN_INTEGERS_TEXT(&from));
      place = (int64_t)((uint64_t)place * (uint64_t)from.items[axis] + (uint64_t)index);
    }
    for (int axis = to.count; axis--;) {
      indices[i * to.count + axis] = place % to.items[axis];
      place /= to.items[axis];
    }
  }
  memcpy(tn_call_output(call, 1), to.items, (size_t)to.count * sizeof *to.items);
  return TN_OK;
}

/* The entries of a ragged tensor have one index, and it has one dimension; both come without that axis. */
static tn_status check_fill_rows(tn_call *call) {
  bool is_ragged = tn_call_user(call);
  TN_TRY(tn_require_rank(call, 0, 2 - is_ragged));
  TN_TRY(tn_require_rank(call, 1, 1));
  TN_TRY(tn_require_rank(call, 2, 1 - is_ragged));
  TN_TRY(tn_require_rank(call, 3, 0));
  int64_t count = tn_shape_dim(tn_input_shape(call, 0), 0), rank = tn_shape_dim(tn_input_shape(call, 0), -1);
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(count)));
  if (!is_ragged) TN_TRY(tn_require_shape(call, 2, TN_SHAPE(rank)));
  TN_TRY(tn_call_set_shape(call, 0, is_ragged ? TN_SHAPE(TN_UNKNOWN) : TN_SHAPE(TN_UNKNOWN, rank)));
  for (size_t i = 1; i < 4; i++) TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(i == 3 ? count : TN_UNKNOWN)));
  return TN_OK;
}

static tn_status run_fill_rows(tn_call *call) {
  size_t count = tn_input_size(call, 1), rank = tn_input_size(call, 2), size = tn_dtype_sizes[call->inputs[1]->dtype];
  const int64_t *old = tn_input_data(call, 0);
  int64_t rows = rank ? tn_index_at(call->inputs[2], 0) : -1, total = 0;
  TN_REQUIRE(call, rows >= 0, "the number of rows must be given, and not negative");
  bool *is_empty = tn_call_allocate(call, 2, TN_SHAPE(rows));
  int64_t *next = is_empty ? tn_arena_zeroed(call->scope, call->arena, (size_t)rows, sizeof *next) : NULL;
  int64_t *moved_to = tn_call_allocate(call, 3, TN_SHAPE((int64_t)count));
  if (!next || !moved_to) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) {
    int64_t row = old[i * rank];
    TN_REQUIRE(call, row >= 0 && row < rows, "entry %zu has the row %" PRId64 ", which is not in [0, %" PRId64 ")", i,
               row, rows);
    next[row]++;
  }
  for (int64_t row = 0; row < rows; row++) {
    int64_t length = next[row];
    is_empty[row] = !length;
    next[row] = total;
    total += TN_MAX(length, 1);
  }
  int64_t *indices = tn_call_allocate(call, 0, tn_call_user(call) ? TN_SHAPE(total) : TN_SHAPE(total, (int64_t)rank));
  char *values = tn_call_allocate(call, 1, TN_SHAPE(total));
  if (!indices || !values) return tn_call_status(call);
  for (int64_t row = 0; row < rows; row++) {
    if (!is_empty[row]) continue;
    memset(indices + next[row] * rank, 0, rank * sizeof *indices);
    indices[next[row] * rank] = row;
    memcpy(values + next[row] * size, tn_input_data(call, 3), size);
  }
  for (size_t i = 0; i < count; i++) {
    moved_to[i] = next[old[i * rank]]++;
    memcpy(indices + moved_to[i] * rank, old + i * rank, rank * sizeof *indices);
    memcpy(values + moved_to[i] * size, (const char *)tn_input_data(call, 1) + i * size, size);
  }
  return TN_OK;
}

static tn_status give_in_order(tn_call *call, const tn_sparse *sparse) {
  const int64_t *order = tn_sparse_order(call, sparse);
  return order ? tn_give_sparse(call, 0, 1, sparse, order) : tn_call_status(call);
}

static tn_status run_reorder(tn_call *call) {
  tn_sparse sparse;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  return give_in_order(call, &sparse);
}

static tn_status run_concat(tn_call *call) {
  size_t lists = call->input_count / 3;
  tn_sparse all, part;
  int axis;
  TN_TRY(tn_read_sparse(call, 0, lists, 2 * lists, &all));
  TN_TRY(tn_wrap_axis(call, tn_call_int(call, "concat_dim"), all.rank, &axis));
  int64_t dims[TN_MAX_RANK];
  memcpy(dims, all.dims, (size_t)all.rank * sizeof *dims);
  dims[axis] = 0;
  tn_blob indices = {0};
  for (size_t i = 0; i < lists; i++) {
    TN_TRY(tn_read_sparse(call, i, lists + i, 2 * lists + i, &part));
    bool fits = part.rank == all.rank;
    for (int j = 0; fits && j < all.rank; j++) fits = j == axis || part.dims[j] == dims[j];
    TN_REQUIRE(call, fits, "shapes[%zu] differs from shapes[0] outside dimension %d", i, axis);
    int64_t offset = dims[axis], *moved = tn_blob_extend(call, &indices, tn_tensor_bytes(call->inputs[i]));
    if (!moved) return tn_call_status(call);
    TN_TRY(tn_dims_add(call, offset, part.dims[axis], &dims[axis]));
    memcpy(moved, part.indices, tn_tensor_bytes(call->inputs[i]));
    for (size_t j = 0; j < part.count; j++) moved[j * all.rank + axis] += offset;
  }
  tn_tensor *values = tn_compose_concat(call, tn_input_list(call, "values"));
  if (!values) return tn_call_status(call);
  return give_in_order(call, &(tn_sparse){values->count, all.rank, (const int64_t *)indices.bytes, dims, values});
}

/* Gives the entries that lie in a box, counted from its corner. */
static tn_status give_box(tn_call *call, const tn_sparse *whole, const int64_t *start, const int64_t *sizes,
                          size_t output) {
  int64_t dims[TN_MAX_RANK], *indices = tn_new_places(call, whole->count * whole->rank);
  int64_t *picks = tn_new_places(call, whole->count);
  if (!indices || !picks) return tn_call_status(call);
  for (int axis = 0; axis < whole->rank; axis++)
    dims[axis] = TN_MIN(sizes[axis], TN_MAX(whole->dims[axis] - start[axis], 0));
  tn_sparse box = {0, whole->rank, indices, dims, whole->values};
  for (size_t i = 0; i < whole->count; i++) {
    bool is_inside = true;
    for (size_t axis = 0, at = i * whole->rank; axis < (size_t)whole->rank; axis++, at++) {
      indices[at] = whole->indices[at] - start[axis];
      is_inside &= indices[at] >= 0 && indices[at] < dims[axis];
    }
    if (is_inside) picks[box.count++] = (int64_t)i;
  }
  return tn_give_sparse(call, output, call->output_count / 3, &box, picks);
}

static tn_status run_slice(tn_call *call) {
  tn_sparse sparse;
  tn_integers start, sizes;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  TN_TRY(tn_require_shape(call, 3, TN_SHAPE(sparse.rank)));
  TN_TRY(tn_require_shape(call, 4, TN_SHAPE(sparse.rank)));
  TN_TRY(tn_read_dims(call, 3, 0, &start));
  TN_TRY(tn_read_dims(call, 4, 0, &sizes));
  return give_box(call, &sparse, start.items, sizes.items, 0);
}

/* The first pieces are one longer, where the dimension does not divide. */
static tn_status run_split(tn_call *call) {
  tn_sparse sparse;
  int axis;
  TN_TRY(tn_read_sparse(call, 1, 2, 3, &sparse));
  TN_TRY(tn_read_axis(call, 0, tn_shape_of_rank(sparse.rank), &axis));
  int64_t pieces = (int64_t)call->output_count / 3, length = sparse.dims[axis], start[TN_MAX_RANK] = {0};
  TN_REQUIRE(call, pieces >= 1 && pieces <= length, "num_split must be from 1 to %" PRId64, length);
  int64_t sizes[TN_MAX_RANK];
  memcpy(sizes, sparse.dims, (size_t)sparse.rank * sizeof *sizes);
  for (int64_t i = 0; i < pieces; i++) {
    sizes[axis] = length / pieces + (i < length % pieces);
    TN_TRY(give_box(call, &sparse, start, sizes, (size_t)i));
    start[axis] += sizes[axis];
  }
  return TN_OK;
}

#define TYPES "T: {numbers, bool, string}"
#define RESULT "output_indices: int64, output_values: T"
#define FILLED "output_values: T, empty_row_indicator: bool, reverse_index_map: int64"

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "SparseToDense",
              "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T", "dense: T",
              "validate_indices: bool = true, " TYPES ", Tindices: {indices}", check_to_dense, run_to_dense),
    TN_OP_ROW(TN_OP_BORROWS, "SparseReshape", "input_indices: int64, input_shape: int64, new_shape: int64",
              "output_indices: int64, output_shape: int64", NULL, check_reshape, run_reshape),
    TN_SPARSE_OP("SparseFillEmptyRows", "indices: int64, values: T, dense_shape: int64, default_value: T",
                 "output_indices: int64, " FILLED, TYPES, check_fill_rows, run_fill_rows),
    TN_SPARSE_OP("RaggedFillEmptyRows", "value_rowids: int64, values: T, nrows: int64, default_value: T",
                 "output_value_rowids: int64, " FILLED, TYPES, check_fill_rows, run_fill_rows, .user = "ragged"),
    TN_SPARSE_OP("SparseReorder", "input_indices: int64, input_values: T, input_shape: int64", RESULT, TYPES,
                 tn_check_sparse_like, run_reorder),
    TN_SPARSE_OP("SparseConcat", "indices: N * int64, values: N * T, shapes: N * int64", RESULT ", output_shape: int64",
                 "concat_dim: int, N: int, " TYPES, tn_check_sparse_like, run_concat),
    TN_SPARSE_OP("SparseSlice", "indices: int64, values: T, shape: int64, start: int64, size: int64",
                 RESULT ", output_shape: int64", TYPES, tn_check_sparse_like, run_slice),
    TN_SPARSE_OP("SparseSplit", "split_dim: int64, indices: int64, values: T, shape: int64",
                 "output_indices: num_split * int64, output_values: num_split * T, output_shape: num_split * int64",
                 "num_split: int, " TYPES, NULL, run_split),
};

tn_status tn_register_sparse_layout_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
