/* Ragged tensors, or their rows, packed into variants, as a loop over the rows needs them. */
#include "ops/sparse/sparse.h"

/* The row splits of each level, as int64, and then the values. */
typedef struct packed {
  tn_object object;
  size_t levels;
  tn_tensor *parts[];
} packed;

static void finish_packed(tn_object *object) {
  packed *ragged = (packed *)object;
  for (size_t i = 0; i <= ragged->levels; i++) tn_release(ragged->parts[i]);
}

static const tn_class packed_class = {.name = "ragged tensor", .finish = finish_packed};

/* Packs the rows [first, end) of what lies under `levels` of splits. The call holds the result. */
static packed *pack_rows(tn_call *call, const int64_t *const *splits, size_t levels, int64_t first, int64_t end) {
  tn_scope *s = call->scope;
  packed *ragged = tn_object_new(s, &packed_class, sizeof *ragged + (levels + 1) * sizeof *ragged->parts);
  if (!tn_arena_adopt(s, call->arena, ragged)) return NULL;
  ragged->levels = levels;
  for (size_t level = 0; level < levels; level++) {
    ragged->parts[level] = tn_tensor_new(s, TN_INT64, TN_SHAPE(end - first + 1));
    if (!ragged->parts[level]) return NULL;
    int64_t *own = ragged->parts[level]->data;
    for (int64_t i = first; i <= end; i++) own[i - first] = splits[level][i] - splits[level][first];
    first = splits[level][first];
    end = splits[level][end];
  }
  const tn_tensor *values = call->inputs[call->input_count - 1];
  tn_dims dims;
  tn_dims_copy(&dims, values->shape);
  dims.items[0] = end - first;
  size_t start = (size_t)(first * tn_dims_product(values->shape, 1, values->shape.rank));
  tn_tensor *rows = tn_tensor_view(s, values, start, tn_dims_shape(&dims));
  ragged->parts[levels] = rows ? tn_tensor_keep(s, rows) : NULL;
  tn_release(rows);
  return ragged->parts[levels] ? ragged : NULL;
}

static tn_status check_pack(tn_call *call) {
  TN_REQUIRE(call, tn_call_int(call, "RAGGED_RANK") == (int64_t)call->input_count - 1 && call->input_count,
             "the inputs must be RAGGED_RANK row splits, and the values");
  for (size_t i = 0; i + 1 < call->input_count; i++)
    TN_REQUIRE(call, call->inputs[i]->dtype == TN_INT32 || call->inputs[i]->dtype == TN_INT64,
               "row splits must be int32 or int64");
  return tn_call_set_shape(call, 0, tn_shape_of_rank(tn_call_bool(call, "batched_input")));
}

static tn_status run_pack(tn_call *call) {
  size_t levels = call->input_count - 1;
  const int64_t *splits[TN_MAX_RANK];
  TN_TRY(tn_read_splits(call, levels, splits));
  bool by_rows = tn_call_bool(call, "batched_input");
  TN_REQUIRE(call, levels || !by_rows, "only a ragged tensor can be packed by its rows");
  int64_t rows = tn_input_shape(call, 0).dims[0] - (levels > 0), count = by_rows ? rows : 1;
  packed **items = tn_call_allocate(call, 0, by_rows ? TN_SHAPE(rows) : TN_SCALAR);
  if (!items) return tn_call_status(call);
  for (int64_t i = 0; i < count; i++) {
    items[i] = by_rows ? pack_rows(call, splits + 1, levels - 1, splits[0][i], splits[0][i + 1])
                       : pack_rows(call, splits, levels, 0, rows);
    if (!items[i]) return tn_call_status(call);
  }
  return TN_OK;
}

static tn_status check_unpack(tn_call *call) {
  for (size_t i = 0; i + 1 < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(TN_UNKNOWN)));
  return TN_OK;
}

/* Gives one level of all the items' splits, one after the other. Level -1 is that of the items themselves. */
static tn_status give_level(tn_call *call, size_t output, const packed *const *items, size_t count, ptrdiff_t level) {
  tn_blob joined = {0};
  int64_t total = 0;
  TN_TRY(tn_blob_append(call, &joined, &total, sizeof total));
  for (size_t i = 0; i < count; i++) {
    const tn_tensor *part = items[i]->parts[TN_MAX(level, 0)];
    const int64_t rows[] = {0, part->shape.dims[0] - (items[i]->levels > 0)}, *own = level < 0 ? rows : part->data;
    for (size_t j = 1; j < (level < 0 ? 2 : part->count); j++) {
      TN_TRY(tn_dims_add(call, total, own[j] - own[j - 1], &total));
      TN_TRY(tn_blob_append(call, &joined, &total, sizeof total));
    }
  }
  return tn_give_integers(call, output, TN_SHAPE((int64_t)(joined.length / sizeof total)), (int64_t *)joined.bytes);
}

static tn_status run_unpack(tn_call *call) {
  const packed *const *items = tn_input_data(call, 0);
  tn_shape shape = tn_input_shape(call, 0);
  size_t count = tn_input_size(call, 0), last = call->output_count - 1;
  bool stacks = !last && shape.rank == 1;
  TN_REQUIRE(call, stacks || last >= (size_t)shape.rank, "output_ragged_rank is less than the rank of the input");
  size_t levels = stacks ? 0 : last - (size_t)shape.rank;
  tn_dtype dtype = tn_call_output_dtype(call, last);
  tn_tensor **values = tn_call_memory(call, count, sizeof *values);
  if (!values) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) {
    TN_REQUIRE(call,
               tn_object_as(items[i], &packed_class) && items[i]->levels == levels &&
                   items[i]->parts[levels]->dtype == dtype,
               "element %zu is not a ragged tensor of %s with %zu levels", i, tn_dtype_name(dtype), levels);
    values[i] = items[i]->parts[levels];
  }
  for (int axis = 1; axis < shape.rank; axis++) TN_TRY(tn_give_even_splits(call, (size_t)axis - 1, shape, axis));
  for (ptrdiff_t level = shape.rank && !stacks ? -1 : 0; level < (ptrdiff_t)levels; level++)
    TN_TRY(give_level(call, (size_t)(shape.rank + level), items, count, level));
  if (!count) return tn_call_allocate(call, last, TN_SHAPE(0)) ? TN_OK : tn_call_status(call);
  if (stacks) return tn_compose_give(call, last, tn_compose(call, "Pack", (tn_list){count, values}, TN_NO_ATTRS));
  return tn_compose_give(call, last, tn_compose_concat(call, (tn_list){count, values}));
}

#define TYPES "Tvalues: {numbers, bool, string}, Tsplits: {indices} = int64"

/* The splits and the values are one list here, since there may be no splits. */
static const tn_op_def ops[] = {
    TN_SPARSE_OP("RaggedTensorToVariant", "parts: _Tparts", "encoded_ragged: variant",
                 "RAGGED_RANK: int, " TYPES ", batched_input: bool, _Tparts: list({numbers, bool, string})", check_pack,
                 run_pack),
    TN_SPARSE_OP("RaggedTensorFromVariant", "encoded_ragged: variant",
                 "output_nested_splits: output_ragged_rank * Tsplits, output_dense_values: Tvalues",
                 "input_ragged_rank: int, output_ragged_rank: int, " TYPES, check_unpack, run_unpack),
};

tn_status tn_register_ragged_variant_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
