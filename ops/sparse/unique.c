/* Finding equal slices through a hash table. The two zeros are equal, and NaN equals nothing. */
#include "ops/sparse/sparse.h"
#include <math.h>
#include <string.h>

/* A tensor seen as [outer, length, inner]; a slice is all that has one index along the length. */
typedef struct slices {
  const tn_tensor *tensor;
  size_t outer, length, inner;
} slices;

static slices slices_of(const tn_tensor *tensor, int axis) {
  tn_shape shape = tensor->shape;
  return (slices){tensor, (size_t)tn_dims_product(shape, 0, axis), (size_t)shape.dims[axis],
                  (size_t)tn_dims_product(shape, axis + 1, shape.rank)};
}

/* Bytes that are the same exactly when elements are equal; they may lie in `number`. NULL for NaN. */
static tn_string identity_of(const slices *all, size_t slice, size_t element, double *number) {
  const tn_tensor *tensor = all->tensor;
  size_t at = all->outer == 1 ? slice * all->inner + element
                              : (element / all->inner * all->length + slice) * all->inner + element % all->inner;
  size_t size = tn_dtype_sizes[tensor->dtype];
  if (tensor->dtype == TN_STRING) return ((const tn_string *)tensor->data)[at];
  if (!tn_dtype_in(tensor->dtype, TN_FLOATS)) return (tn_string){size, (const char *)tensor->data + at * size};
  *number = tn_tensor_number(tensor, at) + 0.0;
  return (tn_string){sizeof *number, isnan(*number) ? NULL : (const char *)number};
}

/* False if the slice holds NaN. */
static bool hash_slice(const slices *all, size_t slice, uint64_t *hash) {
  *hash = 0;
  for (size_t i = 0; i < all->outer * all->inner; i++) {
    double number;
    tn_string identity = identity_of(all, slice, i, &number);
    if (identity.length && !identity.bytes) return false;
    *hash = tn_hash_mix(*hash, tn_hash_bytes(identity.bytes, identity.length));
  }
  return true;
}

static bool are_equal(const slices *a, size_t in_a, const slices *b, size_t in_b) {
  for (size_t i = 0; i < a->outer * a->inner; i++) {
    double numbers[2];
    tn_string left = identity_of(a, in_a, i, &numbers[0]), right = identity_of(b, in_b, i, &numbers[1]);
    if (left.length != right.length) return false;
    if (left.length && (!left.bytes || !right.bytes || memcmp(left.bytes, right.bytes, left.length) != 0)) return false;
  }
  return true;
}

/* The first of each different slice of `known`. */
typedef struct finder {
  slices known;
  const tn_context *context;
  tn_table table;
} finder;

static void free_finder(void *user) {
  finder *f = user;
  tn_table_free(f->context, &f->table);
}

/* The slice of `known` that equals one of `all`, or -1. */
static int64_t find(const finder *f, const slices *all, size_t slice, uint64_t hash) {
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&f->table, hash, &cursor, &index);)
    if (are_equal(&f->known, index, all, slice)) return index;
  return -1;
}

/* Also stores, for each slice, the first that equals it. */
static tn_status make_finder(tn_call *call, slices known, finder **made, int64_t **firsts) {
  TN_REQUIRE(call, known.length <= INT32_MAX, "cannot number %zu slices", known.length);
  finder *f = tn_call_memory(call, 1, sizeof *f);
  *firsts = tn_new_places(call, known.length);
  if (!f || !*firsts) return tn_call_status(call);
  *f = (finder){known, call->scope->context, {0}};
  TN_TRY(tn_call_defer(call, f, free_finder));
  for (size_t i = 0; i < known.length; i++) {
    TN_TRY(tn_scope_poll(call->scope));
    uint64_t hash;
    bool is_number = hash_slice(&known, i, &hash);
    int64_t first = is_number ? find(f, &known, i, hash) : -1;
    if (first < 0 && is_number) TN_TRY(tn_table_add(call->scope, &f->table, hash, (uint32_t)i));
    (*firsts)[i] = first < 0 ? (int64_t)i : first;
  }
  *made = f;
  return TN_OK;
}

static tn_status read_axis(tn_call *call, int *axis) {
  tn_integers given = {.is_known = true};
  if (call->input_count > 1) TN_TRY(tn_read_vector(call, 1, &given));
  TN_REQUIRE(call, given.count <= 1, "axis must be empty or have one element");
  *axis = given.is_known ? 0 : TN_UNKNOWN;
  if (!given.count) return tn_require_rank(call, 0, 1);
  return given.is_known ? tn_resolve_axis(call, given.items[0], tn_input_shape(call, 0), axis) : TN_OK;
}

static tn_status check_unique(tn_call *call) {
  int axis;
  TN_TRY(read_axis(call, &axis));
  tn_shape x = call->input_count > 1 ? tn_input_shape(call, 0) : TN_SHAPE(tn_shape_dim(tn_input_shape(call, 0), 0));
  tn_dims dims;
  tn_dims_copy(&dims, axis < 0 ? tn_shape_of_rank(x.rank) : x);
  if (axis >= 0) dims.items[axis] = TN_UNKNOWN;
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&dims)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(axis < 0 ? TN_UNKNOWN : tn_shape_dim(x, axis))));
  return call->output_count > 2 ? tn_call_set_shape(call, 2, TN_SHAPE(TN_UNKNOWN)) : TN_OK;
}

static tn_status run_unique(tn_call *call) {
  int axis;
  TN_TRY(read_axis(call, &axis));
  slices all = slices_of(call->inputs[0], axis);
  finder *f;
  int64_t *numbers, found = 0;
  TN_TRY(make_finder(call, all, &f, &numbers));
  int64_t *places = tn_new_places(call, all.length), *counts = tn_new_places(call, all.length);
  if (!places || !counts) return tn_call_status(call);
  for (int64_t i = 0; i < (int64_t)all.length; i++) {
    if (numbers[i] == i) {
      places[found] = i;
      counts[found] = 0;
      numbers[i] = found++;
    } else {
      numbers[i] = numbers[numbers[i]];
    }
    counts[numbers[i]]++;
  }
  tn_tensor *picks = tn_compose_integers(call, TN_SHAPE(found), places);
  tn_tensor *along = tn_compose_number(call, TN_INT32, axis);
  TN_TRY(tn_compose_give(call, 0, TN_COMPOSE(call, "GatherV2", call->inputs[0], picks, along)));
  TN_TRY(tn_give_integers(call, 1, TN_SHAPE((int64_t)all.length), numbers));
  return call->output_count > 2 ? tn_give_integers(call, 2, TN_SHAPE(found), counts) : TN_OK;
}

static tn_status check_difference(tn_call *call) {
  for (size_t i = 0; i < 2; i++) {
    TN_TRY(tn_require_rank(call, i, 1));
    TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(TN_UNKNOWN)));
  }
  return TN_OK;
}

static tn_status run_difference(tn_call *call) {
  slices x = slices_of(call->inputs[0], 0);
  finder *f;
  int64_t *unused, *places = tn_new_places(call, x.length), found = 0;
  if (!places) return tn_call_status(call);
  TN_TRY(make_finder(call, slices_of(call->inputs[1], 0), &f, &unused));
  for (size_t i = 0; i < x.length; i++) {
    uint64_t hash;
    if (!hash_slice(&x, i, &hash) || find(f, &x, i, hash) < 0) places[found++] = (int64_t)i;
  }
  TN_TRY(tn_compose_give(call, 0, tn_compose_take(call, call->inputs[0], places, (size_t)found)));
  return tn_give_integers(call, 1, TN_SHAPE(found), places);
}

#define TYPES "T: {reals, bool, string}, "
#define AXIS "Taxis: {indices} = int64, "
#define INDEX "out_idx: {indices} = int32"

static const tn_op_def ops[] = {
    TN_SPARSE_OP("Unique", "x: T", "y: T, idx: out_idx", TYPES INDEX, check_unique, run_unique),
    TN_SPARSE_OP("UniqueV2", "x: T, axis: Taxis", "y: T, idx: out_idx", TYPES AXIS INDEX, check_unique, run_unique),
    TN_SPARSE_OP("UniqueWithCounts", "x: T", "y: T, idx: out_idx, count: out_idx", TYPES INDEX, check_unique,
                 run_unique),
    TN_SPARSE_OP("UniqueWithCountsV2", "x: T, axis: Taxis", "y: T, idx: out_idx, count: out_idx", TYPES AXIS INDEX,
                 check_unique, run_unique),
    TN_SPARSE_OP("ListDiff", "x: T, y: T", "out: T, idx: out_idx", TYPES INDEX, check_difference, run_difference),
};

tn_status tn_register_unique_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
