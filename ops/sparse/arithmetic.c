/* Arithmetic on sparse tensors. */
#include "ops/sparse/sparse.h"
#include <string.h>

static tn_status check_product(tn_call *call) {
  TN_TRY(tn_require_shape(call, 2, TN_SHAPE(2)));
  TN_TRY(tn_require_rank(call, 3, 2));
  int64_t columns = tn_shape_dim(tn_input_shape(call, 3), !tn_call_bool(call, "adjoint_b"));
  return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, columns));
}

static tn_tensor *conjugate(tn_call *call, tn_tensor *x) {
  return x && tn_dtype_in(x->dtype, TN_COMPLEXES) ? TN_COMPOSE(call, "Conj", x) : x;
}

static tn_status run_product(tn_call *call) {
  tn_sparse a;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &a));
  bool is_turned = tn_call_bool(call, "adjoint_a");
  tn_tensor *b = call->inputs[3], *values = is_turned ? conjugate(call, a.values) : a.values;
  if (tn_call_bool(call, "adjoint_b"))
    b = conjugate(call, TN_COMPOSE(call, "Transpose", b, tn_compose_integers(call, TN_SHAPE(2), (int64_t[]){1, 0})));
  int64_t *rows = tn_new_places(call, a.count), *picks = tn_new_places(call, a.count);
  if (!b || !values || !rows || !picks) return tn_call_status(call);
  TN_REQUIRE(call, a.dims[!is_turned] == b->shape.dims[0], "a has %" PRId64 " columns, but b has %" PRId64 " rows",
             a.dims[!is_turned], b->shape.dims[0]);
  for (size_t i = 0; i < a.count; i++) {
    rows[i] = a.indices[2 * i + is_turned];
    picks[i] = a.indices[2 * i + !is_turned];
  }
  tn_segmenting job = {TN_ADD, b, 1, a.count, rows, picks, values, .segments = a.dims[is_turned]};
  return tn_compose_give(call, 0, tn_fold_segments(call, &job));
}

static tn_status check_like_dense(tn_call *call) { return tn_call_set_shape(call, 0, tn_input_shape(call, 3)); }

static tn_status run_add_to_dense(tn_call *call) {
  tn_sparse a;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &a));
  TN_TRY(tn_require_shape(call, 3, (tn_shape){a.rank, a.dims}));
  return tn_compose_give(call, 0, TN_COMPOSE(call, "TensorScatterAdd", call->inputs[3], call->inputs[0], a.values));
}

static tn_status check_like_values(tn_call *call) { return tn_call_set_shape(call, 0, tn_input_shape(call, 1)); }

/* Each entry meets its element of the dense input, which broadcasts. */
static tn_status run_with_dense(tn_call *call) {
  tn_sparse sparse;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  const tn_tensor *dense = call->inputs[3];
  int skipped = sparse.rank - dense->shape.rank;
  bool fits = skipped >= 0;
  for (int i = 0; fits && i < dense->shape.rank; i++)
    fits = dense->shape.dims[i] == 1 || dense->shape.dims[i] == sparse.dims[skipped + i];
  TN_REQUIRE(call, fits, "the dense shape %s does not broadcast to the sparse one, %s", TN_SHAPE_TEXT(dense->shape),
             TN_SHAPE_TEXT(((tn_shape){sparse.rank, sparse.dims})));
  int64_t *places = tn_arena_zeroed(call->scope, call->arena, sparse.count, sizeof *places);
  if (!places) return tn_call_status(call);
  for (int64_t i = 0; i < (int64_t)sparse.count; i++)
    for (int axis = 0; axis < dense->shape.rank; axis++)
      places[i] =
          places[i] * dense->shape.dims[axis] + tn_sparse_row(&sparse, i)[skipped + axis] % dense->shape.dims[axis];
  tn_tensor *flat = tn_compose_reshape(call, dense, TN_SHAPE((int64_t)dense->count));
  tn_tensor *met = tn_compose_take(call, flat, places, sparse.count);
  return tn_compose_give(call, 0, TN_COMPOSE(call, tn_call_user(call), sparse.values, met));
}

/* Folds `values` by the groups of tn_sparse_group. */
static tn_tensor *fold_groups(tn_call *call, tn_operation fold, tn_tensor *values, const int64_t *groups,
                              size_t group_count) {
  if (!values) return NULL;
  tn_segmenting job = {fold, values, 1, values->count, groups, .segments = (int64_t)group_count, .is_empty_zero = true};
  return tn_fold_segments(call, &job);
}

/* Makes `sparse` the different indices along the axes that are not `reduced`, whose dimensions go to `dims`. */
static tn_status group_by_rest(tn_call *call, tn_sparse *sparse, uint64_t reduced, bool keeps_dims, int64_t *dims,
                               const int64_t **groups) {
  int64_t *indices = tn_new_places(call, sparse->count * sparse->rank), *next = indices;
  if (!indices) return tn_call_status(call);
  int rank = 0;
  for (int axis = 0; axis < sparse->rank; axis++)
    if (keeps_dims || !(reduced >> axis & 1)) dims[rank++] = reduced >> axis & 1 ? 1 : sparse->dims[axis];
  for (int64_t i = 0; i < (int64_t)sparse->count; i++)
    for (int axis = 0; axis < sparse->rank; axis++)
      if (keeps_dims || !(reduced >> axis & 1)) *next++ = reduced >> axis & 1 ? 0 : tn_sparse_row(sparse, i)[axis];
  *sparse = (tn_sparse){sparse->count, rank, indices, dims, NULL};
  return tn_sparse_group(call, sparse, groups);
}

static tn_status run_reduce(tn_call *call) {
  tn_sparse sparse;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  uint64_t reduced = 0;
  for (size_t i = 0; i < tn_input_size(call, 3); i++) {
    int axis;
    TN_TRY(tn_wrap_axis(call, tn_index_at(call->inputs[3], i), sparse.rank, &axis));
    reduced |= UINT64_C(1) << axis;
  }
  int64_t dims[TN_MAX_RANK];
  const int64_t *groups = NULL;
  TN_TRY(group_by_rest(call, &sparse, reduced, tn_call_bool(call, "keep_dims"), dims, &groups));
  sparse.values = fold_groups(call, *(const tn_operation *)tn_call_user(call), call->inputs[1], groups, sparse.count);
  if (call->output_count > 1) return tn_give_sparse(call, 0, 1, &sparse, NULL);
  tn_tensor *indices = tn_compose_integers(call, TN_SHAPE((int64_t)sparse.count, sparse.rank), sparse.indices);
  tn_tensor *shape = tn_compose_integers(call, TN_SHAPE(sparse.rank), dims);
  tn_tensor *zero = tn_compose_number(call, call->inputs[1]->dtype, 0);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "SparseToDense", indices, shape, sparse.values, zero));
}

/* As in TensorFlow, the results come in row-major order, whatever order the entries had. */
static tn_status run_softmax(tn_call *call) {
  tn_sparse sparse;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &sparse));
  TN_REQUIRE(call, sparse.rank >= 2, "the sparse tensor must have a rank of at least 2");
  size_t count = sparse.count;
  int64_t dims[TN_MAX_RANK];
  const int64_t *groups = NULL, *order = tn_sparse_order(call, &sparse);
  if (!order) return tn_call_status(call);
  TN_TRY(group_by_rest(call, &sparse, UINT64_C(1) << (sparse.rank - 1), false, dims, &groups));
  tn_tensor *x = call->inputs[1], *most = fold_groups(call, TN_MAXIMUM, x, groups, sparse.count);
  x = TN_COMPOSE(call, "Exp", TN_COMPOSE(call, "Sub", x, tn_compose_take(call, most, groups, count)));
  tn_tensor *sums = fold_groups(call, TN_ADD, x, groups, sparse.count);
  x = TN_COMPOSE(call, "RealDiv", x, tn_compose_take(call, sums, groups, count));
  return tn_compose_give(call, 0, tn_compose_take(call, x, order, count));
}

/* Applies the row's op at each index that either of two sparse tensors has. A sum of two entries that is less than the
 * threshold, if there is one, is left out. */
static tn_status run_union(tn_call *call) {
  tn_sparse a, b;
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &a));
  TN_TRY(tn_read_sparse(call, 3, 4, 5, &b));
  TN_REQUIRE(call, a.rank == b.rank && !tn_compare_indices(a.dims, b.dims, a.rank), "a_shape and b_shape differ");
  tn_tensor *indices = tn_compose_concat(call, TN_LIST(call->inputs[0], call->inputs[3]));
  if (!indices) return tn_call_status(call);
  tn_sparse both = {a.count + b.count, a.rank, indices->data, a.dims, NULL};
  const int64_t *groups = NULL;
  TN_TRY(tn_sparse_group(call, &both, &groups));
  both.values = TN_COMPOSE(call, tn_call_user(call), fold_groups(call, TN_ADD, a.values, groups, both.count),
                           fold_groups(call, TN_ADD, b.values, groups + a.count, both.count));
  if (call->input_count == 6) return tn_give_sparse(call, 0, 1, &both, NULL);

  TN_TRY(tn_require_rank(call, 6, 0));
  tn_tensor *sizes = tn_dtype_in(a.values->dtype, TN_COMPLEXES)
                         ? tn_compose(call, "ComplexAbs", TN_LIST(tn_compose_cast(call, both.values, TN_COMPLEX128)),
                                      TN_ATTRS(tn_attr_type("Tout", TN_FLOAT64)))
                         : TN_COMPOSE(call, "Abs", tn_compose_cast(call, both.values, TN_FLOAT64));
  int64_t *kept = tn_arena_zeroed(call->scope, call->arena, both.count, sizeof *kept), all = (int64_t)both.count;
  if (!sizes || !kept) return tn_call_status(call);
  for (size_t i = 0; i < a.count + b.count; i++) kept[groups[i]]++;
  both.count = 0;
  for (int64_t i = 0; i < all; i++)
    if (kept[i] < 2 || tn_tensor_number(sizes, (size_t)i) >= tn_tensor_number(call->inputs[6], 0))
      kept[both.count++] = i;
  return tn_give_sparse(call, 0, 1, &both, kept);
}

#define ONE "sp_indices: int64, sp_values: T, sp_shape: int64"
#define TWO "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
#define RESULT "output_indices: int64, output_values: T"
#define DENSE_OP(name, op)                                                                                             \
  TN_SPARSE_OP(name, ONE ", dense: T", "output: T", "T: {numbers}", check_like_values, run_with_dense, .user = op)
#define REDUCE_OP(name, outputs, types, fold)                                                                          \
  TN_SPARSE_OP(name, "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32", outputs,      \
               "keep_dims: bool = false, T: {" types "}", NULL, run_reduce,                                            \
               .user = (void *)&(const tn_operation){fold})

static const tn_op_def ops[] = {
    TN_SPARSE_OP("SparseTensorDenseMatMul", "a_indices: Tindices, a_values: T, a_shape: int64, b: T", "product: T",
                 "T: {numbers}, Tindices: {indices} = int64, adjoint_a: bool = false, adjoint_b: bool = false",
                 check_product, run_product),
    TN_SPARSE_OP("SparseTensorDenseAdd", "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T", "output: T",
                 "T: {numbers}, Tindices: {indices}", check_like_dense, run_add_to_dense),
    DENSE_OP("SparseDenseCwiseAdd", "AddV2"),
    DENSE_OP("SparseDenseCwiseMul", "Mul"),
    DENSE_OP("SparseDenseCwiseDiv", "Div"),
    REDUCE_OP("SparseReduceSum", "output: T", "numbers", TN_ADD),
    REDUCE_OP("SparseReduceMax", "output: T", "reals", TN_MAXIMUM),
    REDUCE_OP("SparseReduceSumSparse", RESULT ", output_shape: int64", "numbers", TN_ADD),
    REDUCE_OP("SparseReduceMaxSparse", RESULT ", output_shape: int64", "reals", TN_MAXIMUM),
    TN_SPARSE_OP("SparseSoftmax", ONE, "output: T", "T: {floats}", check_like_values, run_softmax),
    TN_SPARSE_OP("SparseAdd", TWO ", thresh: Treal", "sum_indices: int64, sum_values: T, sum_shape: int64",
                 "T: {numbers}, Treal: {reals}", tn_check_sparse_like, run_union, .user = "AddV2"),
    TN_SPARSE_OP("SparseSparseMaximum", TWO, RESULT, "T: {reals}", tn_check_sparse_like, run_union, .user = "Maximum"),
    TN_SPARSE_OP("SparseSparseMinimum", TWO, RESULT, "T: {reals}", tn_check_sparse_like, run_union, .user = "Minimum"),
};

tn_status tn_register_sparse_math_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
