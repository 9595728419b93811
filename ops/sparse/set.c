/* Operations on sets and sequences, whose members lie along the last axis of a dense or sparse tensor. */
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

static int compare_values(const members *all, int64_t a, int64_t b) {
  if (all->values->dtype != TN_STRING) {
    int64_t left = tn_index_at(all->values, (size_t)a), right = tn_index_at(all->values, (size_t)b);
    return (left > right) - (left < right);
  }
  tn_string left = ((const tn_string *)all->values->data)[a], right = ((const tn_string *)all->values->data)[b];
  int order = memcmp(left.bytes, right.bytes, TN_MIN(left.length, right.length));
  return order ? order : (left.length > right.length) - (left.length < right.length);
}

static int compare_sets(int64_t a, int64_t b, const void *user) {
  const members *all = user;
  return tn_compare_indices(set_of(all, a), set_of(all, b), all->first.rank - 1);
}

static int compare_members(int64_t a, int64_t b, const void *all) {
  int order = compare_sets(a, b, all);
  return order ? order : compare_values(all, a, b);
}

/* Joins the operands' values, and stores their members in an order. */
static tn_status sort_members(tn_call *call, members *all, int (*compare)(int64_t, int64_t, const void *),
                              int64_t **order) {
  TN_REQUIRE(call, all->first.rank >= 2 && all->first.rank == all->second.rank,
             "the operands must have one rank, of at least 2");
  all->values = tn_compose_concat(call, TN_LIST(all->first.values, all->second.values));
  *order = all->values ? tn_sorted_places(call, all->values->count, compare, all) : NULL;
  return *order ? TN_OK : tn_failure(call->scope);
}

enum { IN_FIRST = 1, IN_SECOND = 2, IN_BOTH = 3 };

static tn_status run_sets(tn_call *call) {
  /* For each choice of set_operation, the places where a member of the result may have been. */
  static const unsigned wanted[] = {1 << IN_FIRST, 1 << IN_SECOND, 1 << IN_BOTH, ~0u};
  members all;
  TN_TRY(read_sets(call, 0, call->input_count == 6, &all.first));
  TN_TRY(read_sets(call, call->input_count == 6 ? 3 : 1, call->input_count > 2, &all.second));
  int rank = all.first.rank, last = rank - 1;
  int64_t *order;
  TN_TRY(sort_members(call, &all, compare_members, &order));
  TN_REQUIRE(call, !tn_compare_indices(all.first.dims, all.second.dims, last),
             "the operands must have the same shape but for the last dimension");
  size_t count = all.values->count;
  int64_t *indices = tn_new_places(call, count * rank), *picks = tn_new_places(call, count), dims[TN_MAX_RANK];
  if (!indices || !picks) return tn_call_status(call);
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

/* Makes a zeroed output with an element for each set that either operand has room for. */
static void *allocate_by_sets(tn_call *call, const members *all, int64_t dims[TN_MAX_RANK]) {
  for (int i = 0; i < all->first.rank - 1; i++) dims[i] = TN_MAX(all->first.dims[i], all->second.dims[i]);
  void *output = tn_call_allocate(call, 0, (tn_shape){all->first.rank - 1, dims});
  return output ? memset(output, 0, tn_tensor_bytes(call->outputs[0])) : NULL;
}

static int64_t place_of_set(const members *all, const int64_t *dims, int64_t member) {
  int64_t place = 0;
  for (int i = 0; i < all->first.rank - 1; i++) place = place * dims[i] + set_of(all, member)[i];
  return place;
}

static tn_status run_sizes(tn_call *call) {
  members all;
  int64_t *order, dims[TN_MAX_RANK];
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &all.first));
  all.second = all.first;
  TN_TRY(sort_members(call, &all, compare_members, &order));
  int32_t *sizes = allocate_by_sets(call, &all, dims);
  if (!sizes) return tn_call_status(call);
  for (size_t i = 0; i < all.values->count; i++)
    sizes[place_of_set(&all, dims, order[i])] += !i || compare_members(order[i - 1], order[i], &all);
  return TN_OK;
}

/* Levenshtein's distance between two runs of members. `row` has room for one more than the second. */
static tn_status measure(tn_call *call, const members *all, const int64_t *run, size_t first, size_t second,
                         int64_t *row) {
  for (size_t j = 0; j <= second; j++) row[j] = (int64_t)j;
  for (size_t i = 0; i < first; i++) {
    TN_TRY(tn_call_poll(call));
    int64_t diagonal = row[0]++;
    for (size_t j = 1; j <= second; j++) {
      int64_t replaced = diagonal + (compare_values(all, run[i], run[first + j - 1]) != 0);
      int64_t moved = 1 + TN_MIN(row[j], row[j - 1]);
      diagonal = row[j];
      row[j] = TN_MIN(replaced, moved);
    }
  }
  return TN_OK;
}

static tn_status run_distances(tn_call *call) {
  members all;
  int64_t *order, dims[TN_MAX_RANK];
  TN_TRY(tn_read_sparse(call, 0, 1, 2, &all.first));
  TN_TRY(tn_read_sparse(call, 3, 4, 5, &all.second));
  TN_TRY(sort_members(call, &all, compare_sets, &order));
  float *distances = allocate_by_sets(call, &all, dims);
  int64_t *row = tn_new_places(call, all.second.count + 1);
  if (!distances || !row) return tn_call_status(call);
  for (size_t start = 0, end = 0; start < all.values->count; start = end) {
    size_t guessed = 0;
    for (; end < all.values->count && !compare_sets(order[start], order[end], &all); end++)
      guessed += (size_t)order[end] < all.first.count;
    size_t length = end - start - guessed;
    TN_TRY(measure(call, &all, order + start, guessed, length, row));
    float scale = tn_call_bool(call, "normalize") ? (float)length : 1;
    distances[place_of_set(&all, dims, order[start])] = (float)row[length] / scale;
  }
  return TN_OK;
}

#define MEMBERS "T: {signed, uint8, uint16, string}"
#define SPARSE(name) name "_indices: int64, " name "_values: T, " name "_shape: int64"
#define SET_OP(name, inputs)                                                                                           \
  TN_SPARSE_OP(name, inputs, SPARSE("result"),                                                                         \
               "set_operation: {'a-b', 'b-a', 'intersection', 'union'}, validate_indices: bool = true, " MEMBERS,      \
               check_sets, run_sets)

static const tn_op_def ops[] = {
    SET_OP("DenseToDenseSetOperation", "set1: T, set2: T"),
    SET_OP("DenseToSparseSetOperation", "set1: T, " SPARSE("set2")),
    SET_OP("SparseToSparseSetOperation", SPARSE("set1") ", " SPARSE("set2")),
    TN_SPARSE_OP("SetSize", SPARSE("set"), "size: int32", "validate_indices: bool = true, " MEMBERS, NULL, run_sizes),
    TN_SPARSE_OP("EditDistance", SPARSE("hypothesis") ", " SPARSE("truth"), "output: float32",
                 "normalize: bool = true, " MEMBERS, NULL, run_distances),
};

tn_status tn_register_set_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
