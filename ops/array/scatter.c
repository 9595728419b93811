/* Putting slices in place by index, the inverse of the gathers: into a tensor, a variable or zeros. */
#include "executor/run/edit.h"
#include "executor/tensor/elements.h"
#include "ops/array/register.h"
#include <string.h>

typedef enum combiner { REPLACE, ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, GREATEST } combiner;

typedef enum indexing {
  BY_TUPLES,      /* the last axis of the indices names a slice */
  BY_ROWS,        /* each index names a row, and the updates may be one scalar */
  BY_WRAPPED_ROWS /* each index names a row, modulo their number */
} indexing;

/* An op's user data. The updates are the input after the indices. */
typedef struct scatter_kind {
  combiner combiner;
  indexing indexing;
  size_t indices_input;
} scatter_kind;

/* Arithmetic. `step` is 0 for a scalar. */

typedef void (*combining)(combiner how, void *into, const void *updates, size_t count, size_t step);

#define EACH(type, wide, load, store, result)                                                                          \
  for (size_t i = 0; i < count; i++) {                                                                                 \
    wide a = load(((type *)into)[i]), b = load(((const type *)updates)[i * step]);                                     \
    ((type *)into)[i] = store(result);                                                                                 \
  }

/* Sums and products are worked out as `ring`, in which integers wrap around. */
#define COMBINING(name, type, wide, ring, load, store, quotient, is_less)                                              \
  static void name(combiner how, void *into, const void *updates, size_t count, size_t step) {                         \
    switch (how) {                                                                                                     \
    case ADD: EACH(type, ring, load, store, a + b) break;                                                              \
    case SUBTRACT: EACH(type, ring, load, store, a - b) break;                                                         \
    case MULTIPLY: EACH(type, ring, load, store, (a) * (b)) break;                                                     \
    case DIVIDE: EACH(type, wide, load, store, quotient) break;                                                        \
    case LEAST: EACH(type, wide, load, store, is_less(b, a) ? b : a) break;                                            \
    default: EACH(type, wide, load, store, is_less(a, b) ? b : a)                                                      \
    }                                                                                                                  \
  }
#define LESS(a, b) ((a) < (b))
#define UNORDERED(a, b) false
#define SIGNED(name, type)                                                                                             \
  COMBINING(name, type, type, uint64_t, , (type), b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b), LESS)
#define UNSIGNED(name, type) COMBINING(name, type, type, uint64_t, , (type), a / b, LESS)
#define FLOATING(name, type, is_less) COMBINING(name, type, type, type, , , a / b, is_less)
#define HALF(name, load, store) COMBINING(name, uint16_t, float, float, load, store, a / b, LESS)

/* NOLINTBEGIN(bugprone-signed-char-misuse, bugprone-branch-clone): int8 is a number, and complex ones have no order */
SIGNED(combine_int8, int8_t)
SIGNED(combine_int16, int16_t)
SIGNED(combine_int32, int32_t)
SIGNED(combine_int64, int64_t)
UNSIGNED(combine_uint8, uint8_t)
UNSIGNED(combine_uint16, uint16_t)
UNSIGNED(combine_uint32, uint32_t)
UNSIGNED(combine_uint64, uint64_t)
FLOATING(combine_float32, float, LESS)
FLOATING(combine_float64, double, LESS)
FLOATING(combine_complex64, float _Complex, UNORDERED)
FLOATING(combine_complex128, double _Complex, UNORDERED)
HALF(combine_float16, tn_float16_to_float, tn_float_to_float16)
HALF(combine_bfloat16, tn_bfloat16_to_float, tn_float_to_bfloat16)
/* NOLINTEND(bugprone-signed-char-misuse, bugprone-branch-clone) */

/* The sum and the greater of two truths are their "or". */
static void combine_bool(combiner how, void *into, const void *updates, size_t count, size_t step) {
  EACH(bool, bool, , , how == LEAST ? a && b : a || b)
}

static const combining combinings[TN_DTYPE_LIMIT] = {
    [TN_INT8] = combine_int8,       [TN_INT16] = combine_int16,         [TN_INT32] = combine_int32,
    [TN_INT64] = combine_int64,     [TN_UINT8] = combine_uint8,         [TN_UINT16] = combine_uint16,
    [TN_UINT32] = combine_uint32,   [TN_UINT64] = combine_uint64,       [TN_FLOAT32] = combine_float32,
    [TN_FLOAT64] = combine_float64, [TN_COMPLEX64] = combine_complex64, [TN_COMPLEX128] = combine_complex128,
    [TN_FLOAT16] = combine_float16, [TN_BFLOAT16] = combine_bfloat16,   [TN_BOOL] = combine_bool};

/* Geometry */

static tn_status check_updates(tn_call *call, tn_shape target) {
  const scatter_kind *kind = tn_call_user(call);
  tn_shape indices = call->inputs[kind->indices_input]->shape, updates = call->inputs[kind->indices_input + 1]->shape;
  bool has_tuples = kind->indexing == BY_TUPLES;
  TN_REQUIRE(call, target.rank != 0 && !(has_tuples && indices.rank == 0),
             "neither the output nor indices may be a scalar");
  int64_t depth = has_tuples ? tn_shape_dim(indices, -1) : 1;
  if (target.rank < 0 || indices.rank < 0 || depth < 0 || (kind->indexing == BY_ROWS && updates.rank == 0))
    return TN_OK;
  TN_REQUIRE(call, depth <= target.rank, "tuples of %" PRId64 " indices are too long for shape %s", depth,
             TN_SHAPE_TEXT(target));
  tn_dims wanted;
  tn_dims_copy(&wanted, (tn_shape){indices.rank - has_tuples, indices.dims});
  tn_dims_append(&wanted, target, (int)depth, target.rank);
  TN_REQUIRE(call, tn_shape_compatible(updates, tn_dims_shape(&wanted)), "updates has shape %s, but must have %s",
             TN_SHAPE_TEXT(updates), TN_SHAPE_TEXT(tn_dims_shape(&wanted)));
  return TN_OK;
}

static tn_status check_into_tensor(tn_call *call) {
  TN_TRY(check_updates(call, call->inputs[0]->shape));
  return tn_check_like_input(call);
}

static tn_status check_into_variable(tn_call *call) {
  return check_updates(call, tn_tensor_shape(tn_tensor_content(call->inputs[0])));
}

static tn_status check_into_zeros(tn_call *call) {
  tn_integers dims;
  TN_TRY(tn_require_rank(call, 2, 1));
  TN_TRY(tn_read_dims(call, 2, 0, &dims));
  TN_TRY(check_updates(call, tn_integers_shape(&dims)));
  return tn_call_set_shape(call, 0, tn_integers_shape(&dims));
}

/* Stores the number of the slice that each tuple names, or SIZE_MAX for a bad one that is to be ignored. */
static tn_status find_places(tn_call *call, tn_shape target, int depth, size_t count, size_t *places) {
  const scatter_kind *kind = tn_call_user(call);
  const tn_tensor *indices = call->inputs[kind->indices_input];
  for (size_t i = 0; i < count; i++) {
    places[i] = 0;
    for (int axis = 0; axis < depth && places[i] != SIZE_MAX; axis++) {
      size_t at = i * (size_t)depth + (size_t)axis;
      int64_t index = tn_index_at(indices, at), dim = target.dims[axis];
      if (kind->indexing == BY_WRAPPED_ROWS && dim) index = (index % dim + dim) % dim;
      bool is_inside = index >= 0 && index < dim;
      TN_REQUIRE(call, is_inside || tn_call_is(call, "bad_indices_policy", "IGNORE"),
                 "index %" PRId64 ", element %zu of indices, is not in [0, %" PRId64 ")", index, at, dim);
      places[i] = is_inside ? places[i] * (size_t)dim + (size_t)index : SIZE_MAX;
    }
  }
  return TN_OK;
}

static tn_status check_divisors(tn_call *call, const tn_tensor *updates) {
  for (size_t i = 0; tn_dtype_in(updates->dtype, TN_INTEGERS) && i < updates->count; i++)
    TN_REQUIRE(call, tn_tensor_integer(updates, i) != 0, "element %zu of updates is 0, which cannot divide an integer",
               i);
  return TN_OK;
}

static tn_status scatter(tn_call *call, tn_tensor *target) {
  const scatter_kind *kind = tn_call_user(call);
  const tn_tensor *indices = call->inputs[kind->indices_input], *updates = call->inputs[kind->indices_input + 1];
  TN_REQUIRE(call, target->dtype == updates->dtype, "the variable holds %s, but updates is %s",
             tn_dtype_name(target->dtype), tn_dtype_name(updates->dtype));
  TN_TRY(check_updates(call, target->shape));
  bool has_tuples = kind->indexing == BY_TUPLES;
  int depth = has_tuples ? (int)tn_shape_dim(indices->shape, -1) : 1;
  size_t count = (size_t)tn_dims_product(indices->shape, 0, indices->shape.rank - has_tuples);
  size_t length = (size_t)tn_dims_product(target->shape, depth, target->shape.rank);
  if (!count || !length) return TN_OK;
  if (kind->combiner == DIVIDE) TN_TRY(check_divisors(call, updates));
  size_t *places = tn_call_memory(call, count, sizeof *places);
  if (!places) return tn_call_status(call);
  TN_TRY(find_places(call, target->shape, depth, count, places));

  size_t size = tn_dtype_sizes[target->dtype], bytes = length * size, step = updates->shape.rank > 0;
  for (size_t i = 0; i < count; i++) {
    if (places[i] == SIZE_MAX) continue;
    char *to = (char *)target->data + places[i] * bytes;
    const char *from = (const char *)updates->data + i * step * bytes;
    if (kind->combiner != REPLACE)
      combinings[target->dtype](kind->combiner, to, from, length, step);
    else if (step)
      memcpy(to, from, bytes);
    else
      tn_repeat_bytes(to, bytes, from, size);
  }
  return TN_OK;
}

static tn_status run_into_tensor(tn_call *call) { return tn_call_edit_input(call, scatter); }
static tn_status run_into_variable(tn_call *call) { return tn_call_edit_variable(call, scatter); }

static tn_status run_into_zeros(tn_call *call) {
  memset(call->outputs[0]->data, 0, tn_tensor_bytes(call->outputs[0]));
  return scatter(call, call->outputs[0]);
}

#define KIND(...)                                                                                                      \
  .user = (void *)&(const scatter_kind) { __VA_ARGS__ }
#define ANY "{numbers, bool, string}"
#define POLICY "bad_indices_policy: {'', 'DEFAULT', 'ERROR', 'IGNORE'} = ''"
#define TUPLES(types) "T: " types ", Tindices: {int16, uint16, indices}, " POLICY

#define INTO_TENSOR(name, first, types, how)                                                                           \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, first ": T, indices: Tindices, updates: T", "output: T", TUPLES(types),         \
            check_into_tensor, run_into_tensor, KIND(how, BY_TUPLES, 1))
#define INTO_ROWS(name, types, how)                                                                                    \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, "x: T, i: int32, v: T", "y: T", "T: " types, check_into_tensor,                 \
            run_into_tensor, KIND(how, BY_WRAPPED_ROWS, 1))
#define INTO_VARIABLE(name, types, how)                                                                                \
  TN_OP_ROW(TN_EDITS_VARIABLE, name, "ref: resource, indices: Tindices, updates: T", NULL,                             \
            "T: " types ", Tindices: {indices}, use_locking: bool = true, " POLICY, check_into_variable,               \
            run_into_variable, KIND(how, BY_TUPLES, 1))
#define INTO_VARIABLE_ROWS(name, types, how)                                                                           \
  TN_OP_ROW(TN_EDITS_VARIABLE, name, "resource: resource, indices: Tindices, updates: dtype", NULL,                    \
            "dtype: " types ", Tindices: {indices}", check_into_variable, run_into_variable, KIND(how, BY_ROWS, 1))

static const tn_op_def ops[] = {
    TN_ARRAY_OP("ScatterNd", "indices: Tindices, updates: T, shape: Tindices", "output: T", TUPLES("{numbers, bool}"),
                check_into_zeros, run_into_zeros, KIND(ADD, BY_TUPLES, 0)),
    INTO_TENSOR("TensorScatterUpdate", "tensor", ANY, REPLACE),
    INTO_TENSOR("TensorScatterAdd", "tensor", "{numbers, bool}", ADD),
    INTO_TENSOR("TensorScatterSub", "tensor", "{numbers}", SUBTRACT),
    INTO_TENSOR("TensorScatterMin", "tensor", "{reals, bool}", LEAST),
    INTO_TENSOR("TensorScatterMax", "tensor", "{reals, bool}", GREATEST),
    INTO_TENSOR("ScatterNdNonAliasingAdd", "input", "{numbers, bool}", ADD),
    INTO_ROWS("InplaceUpdate", ANY, REPLACE),
    INTO_ROWS("InplaceAdd", "{numbers}", ADD),
    INTO_ROWS("InplaceSub", "{numbers}", SUBTRACT),
    INTO_VARIABLE("ResourceScatterNdUpdate", ANY, REPLACE),
    INTO_VARIABLE("ResourceScatterNdAdd", "{numbers}", ADD),
    INTO_VARIABLE("ResourceScatterNdSub", "{numbers}", SUBTRACT),
    INTO_VARIABLE("ResourceScatterNdMin", "{reals}", LEAST),
    INTO_VARIABLE("ResourceScatterNdMax", "{reals}", GREATEST),
    INTO_VARIABLE_ROWS("ResourceScatterUpdate", ANY, REPLACE),
    INTO_VARIABLE_ROWS("ResourceScatterAdd", "{numbers}", ADD),
    INTO_VARIABLE_ROWS("ResourceScatterSub", "{numbers}", SUBTRACT),
    INTO_VARIABLE_ROWS("ResourceScatterMul", "{numbers}", MULTIPLY),
    INTO_VARIABLE_ROWS("ResourceScatterDiv", "{numbers}", DIVIDE),
    INTO_VARIABLE_ROWS("ResourceScatterMin", "{reals}", LEAST),
    INTO_VARIABLE_ROWS("ResourceScatterMax", "{reals}", GREATEST),
};

tn_status tn_register_scatter_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
