/* Operations on sets. The last axis of a dense or sparse tensor holds a set's members. */
#include "ops/sparse/sparse.h"
#include <string.h>

/* Reads a sparse operand, or a dense one as a sparse one that has every entry. */
static tn_status read_sets(tn_call *call, size_t input, bool is_sparse, tn_sparse *sets) {
  if (is_sparse) return tn_read_sparse(call, input, input + 1, input + 2, sets);
  const tn_tensor *dense = call->inputs[input];
  tn_shape shape = dense->shape;
  int64_t *indices = tn_new_places(call, dense->count * shape.rank);
  *sets = (tn_sparse){dense->count, shape.rank, indices, shape.dims,
                      tn_compose_reshape(call, dense, TN_SHAPE((int64_t)dense->count))};
  if (!indices || !sets->values) return tn_call_status(call);
  for (int64_t i = 0; i < (int64_t)dense->count; i++) {
    int64_t rest = i;
    for (int axis = shape.rank; axis--; rest /= shape.dims[axis])
      indices[i * shape.rank + axis] = rest % shape.dims[axis];
  }
  return TN_OK;
}

/* The members of both operands, numbered through. */
typedef struct members {
  tn_sparse first, second;
  tn_tensor *values;
} members;

static const int64_t *set_of(const members *all, int64_t member) {
  int64_t in_second = member - (int64_t)all->first.count;
  return in_second < 0 ? tn_sparse_row(&all->first, member) : tn_sparse_row(&all->second, in_second);
}

static int compare_members(int64_t a, int64_t b, const void *user) {
  const members *all = user;
  int order = tn_compare_indices(set_of(all, a), set_of(all, b), all->first.rank - 1);
  if (order) return order;
  if (all->values->dtype != TN_STRING) {
    int64_t left = tn_index_at(all->values, (size_t)a), right = tn_index_at(all->values, (size_t)b);
    return (left > right) - (left < right);
  }
  tn_string left = ((const tn_string *)all->values->data)[a], right = ((const tn_string *)all->values->data)[b];
  order = memcmp(left.bytes, right.bytes, TN_MIN(left.length, right.length));
  return order ? order : (left.length > right.length) - (left.length < right.length);
}

enum { IN_FIRST = 1, IN_SECOND = 2, IN_BOTH = 3 };

static tn_status run_sets(tn_call *call) {
  /* For each choice of set_operation, the places where a member of the result may have been. */
  static const unsigned wanted[] = {1 << IN_FIRST, 1 << IN_SECOND, 1 << IN_BOTH, ~0u};
  members all;
  TN_TRY(read_sets(call, 0, call->input_count == 6, &all.first));
  TN_TRY(read_sets(call, call->input_count == 6 ? 3 : 1, call->input_count > 2, &all.second));
  int rank = all.first.rank, last = rank - 1;
  TN_REQUIRE(call, rank >= 2 && rank == all.second.rank && !tn_compare_indices(all.first.dims, all.second.dims, last),
             "both operands must have a rank of at least 2, and the same shape but for the last dimension");
  all.values = tn_join_vectors(call, TN_LIST(all.first.values, all.second.values));
  size_t count = all.first.count + all.second.count;
  int64_t *order = all.values ? tn_sorted_places(call, count, compare_members, &all) : NULL;
  int64_t *indices = tn_new_places(call, count * rank), *picks = tn_new_places(call, count), dims[TN_MAX_RANK];
  if (!order || !indices || !picks) return tn_call_status(call);
  memcpy(dims, all.first.dims, (size_t)last * sizeof *dims);
  dims[last] = 0;
  size_t found = 0;
  unsigned keeps = wanted[tn_call_choice(call, "set_operation")], seen = 0;
  for (size_t i = 0; i < count; i++) {
    seen |= (size_t)order[i] < all.first.count ? IN_FIRST : IN_SECOND;
    if (i + 1 < count && !compare_members(order[i], order[i + 1], &all)) continue;
    if (keeps >> seen & 1) {
      int64_t *entry = memcpy(indices + found * rank, set_of(&all, order[i]), (size_t)last * sizeof *indices);
      entry[last] = found && !tn_compare_indices(entry - rank, entry, last) ? entry[-1] + 1 : 0;
      dims[last] = TN_MAX(dims[last], entry[last] + 1);
      picks[found++] = order[i];
    }
    seen = 0;
  }
  tn_sparse result = {found, rank, indices, dims, tn_compose_take(call, all.values, picks, found)};
  return tn_give_sparse(call, 0, 1, &result, NULL);
}

static tn_status check_sets(tn_call *call) {
  for (size_t i = 0; i < 3; i++) TN_TRY(tn_call_set_shape(call, i, tn_shape_of_rank(i ? 1 : 2)));
  return TN_OK;
}

#define SPARSE(name) name "_indices: int64, " name "_values: T, " name "_shape: int64"
#define SET_OP(name, inputs)                                                                                           \
  TN_SPARSE_OP(name, inputs, SPARSE("result"),                                                                         \
               "set_operation: {'a-b', 'b-a', 'intersection', 'union'}, validate_indices: bool = true, "               \
               "T: {signed, uint8, uint16, string}",                                                                   \
               check_sets, run_sets)

static const tn_op_def ops[] = {
    SET_OP("DenseToDenseSetOperation", "set1: T, set2: T"),
    SET_OP("DenseToSparseSetOperation", "set1: T, " SPARSE("set2")),
    SET_OP("SparseToSparseSetOperation", SPARSE("set1") ", " SPARSE("set2")),
};

tn_status tn_register_set_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
