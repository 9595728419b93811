/* Crossing features: for each row, every choice of one value from each column, joined or hashed. */
#include "text.h"

typedef struct column {
  const void *values;
  bool is_text, is_dense;
  int64_t *starts; /* of each row among the values, and their end */
  int64_t at;      /* the value that is chosen now */
} column;

typedef struct crossing {
  tn_call *call;
  size_t column_count;
  column *columns;
  int64_t row_count;
  tn_string separator;
  int64_t bucket_count;
  uint64_t hash_key;
  const int64_t *salt; /* of SparseCrossHashed, which has rules of its own; else NULL */
  bool is_strong;
} crossing;

static tn_status add_column(crossing *c, const tn_tensor *values, int64_t row_count, column **added) {
  TN_REQUIRE(c->call, row_count >= 0, "a column has %" PRId64 " rows", row_count);
  TN_REQUIRE(c->call, !c->column_count || row_count == c->row_count,
             "a column has %" PRId64 " rows, but the first has %" PRId64, row_count, c->row_count);
  c->row_count = row_count;
  *added = &c->columns[c->column_count++];
  **added = (column){.values = tn_tensor_data(values), .is_text = tn_tensor_dtype(values) == TN_STRING};
  (*added)->starts = tn_call_memory(c->call, (size_t)row_count + 1, sizeof(int64_t));
  return (*added)->starts ? TN_OK : tn_call_status(c->call);
}

static tn_status add_dense(crossing *c, size_t input) {
  TN_TRY(tn_require_rank(c->call, input, 2));
  tn_shape shape = tn_input_shape(c->call, input);
  column *added;
  TN_TRY(add_column(c, tn_input(c->call, input), shape.dims[0], &added));
  added->is_dense = true;
  for (int64_t row = 0; row <= c->row_count; row++) added->starts[row] = row * shape.dims[1];
  return TN_OK;
}

/* As in TensorFlow, the values end at the first one whose row is out of order. */
static tn_status add_sparse(crossing *c, size_t indices, size_t values, size_t shape) {
  tn_call *call = c->call;
  int64_t count = (int64_t)tn_input_size(call, values);
  TN_TRY(tn_require_rank(call, values, 1));
  TN_TRY(tn_require_shape(call, indices, TN_SHAPE(count, 2)));
  TN_TRY(tn_require_shape(call, shape, TN_SHAPE(2)));
  column *added;
  TN_TRY(add_column(c, tn_input(call, values), tn_tensor_integer(tn_input(call, shape), 0), &added));
  const int64_t *places = tn_input_data(call, indices);
  for (int64_t row = 0, at = 0; row <= c->row_count; row++) {
    added->starts[row] = at;
    while (at < count && places[2 * at] == row) at++;
  }
  return TN_OK;
}

static tn_status add_ragged(crossing *c, size_t values, size_t splits) {
  tn_call *call = c->call;
  TN_TRY(tn_require_rank(call, values, 1));
  TN_TRY(tn_require_rank(call, splits, 1));
  column *added;
  TN_TRY(add_column(c, tn_input(call, values), (int64_t)tn_input_size(call, splits) - 1, &added));
  for (int64_t row = 0, last = 0; row <= c->row_count; last = added->starts[row++]) {
    added->starts[row] = tn_tensor_integer(tn_input(call, splits), (size_t)row);
    TN_REQUIRE(call, added->starts[row] >= last && added->starts[row] <= (int64_t)tn_input_size(call, values),
               "%s is not sorted, or leads past the values", TN_INPUT_NAME(call, splits));
  }
  return TN_OK;
}

static uint64_t hash_of_value(const crossing *c, const column *of) {
  const int64_t *numbers = of->values;
  if (!of->is_text && (!c->salt || (of->is_dense && !c->is_strong))) return (uint64_t)numbers[of->at];
  /* TensorFlow hashes only the low half of a number. */
  tn_string text =
      of->is_text ? ((const tn_string *)of->values)[of->at] : (tn_string){4, (const char *)&numbers[of->at]};
  return c->is_strong ? keyed_hash(c->salt, text) : farm_fingerprint(text);
}

static uint64_t shift_mix(uint64_t word) { return word ^ word >> 47; }

static int64_t hash_of_choice(const crossing *c) {
  const uint64_t factor = 0xc6a4a7935bd1e995u;
  uint64_t hash = c->salt ? hash_of_value(c, c->columns) : c->hash_key;
  for (size_t i = c->salt != NULL; i < c->column_count; i++) {
    hash = (hash ^ factor ^ shift_mix(hash_of_value(c, &c->columns[i]) * factor) * factor) * factor;
    hash = shift_mix(shift_mix(hash) * factor);
  }
  return (int64_t)(hash % (uint64_t)(c->bucket_count > 0 ? c->bucket_count : INT64_MAX));
}

static tn_status join_choice(const crossing *c, tn_strings *joined) {
  for (const column *of = c->columns; of < c->columns + c->column_count; of++) {
    if (of > c->columns) TN_TRY(tn_blob_append(c->call, &joined->text, c->separator.bytes, c->separator.length));
    const tn_string *texts = of->values;
    TN_TRY(of->is_text ? tn_blob_append(c->call, &joined->text, texts[of->at].bytes, texts[of->at].length)
                       : tn_blob_printf(c->call, &joined->text, "%" PRId64, ((const int64_t *)of->values)[of->at]));
  }
  return tn_strings_end(c->call, joined);
}

/* The last column changes fastest. */
static void choose_next(crossing *c, int64_t row) {
  for (size_t i = c->column_count; i-- > 0;) {
    column *of = &c->columns[i];
    if (++of->at < of->starts[row + 1]) return;
    of->at = of->starts[row];
  }
}

/* Gives the crosses as an output, and stores where each row of them starts. */
static tn_status cross(crossing *c, size_t output, int64_t **row_starts) {
  tn_call *call = c->call;
  int64_t *starts = *row_starts = tn_call_memory(call, (size_t)c->row_count + 1, sizeof *starts);
  if (!starts) return tn_call_status(call);
  starts[0] = 0;
  for (int64_t row = 0; row < c->row_count; row++) {
    int64_t count = 1;
    for (const column *of = c->columns; of < c->columns + c->column_count; of++)
      TN_TRY(tn_dims_multiply(call, count, of->starts[row + 1] - of->starts[row], &count));
    TN_TRY(tn_dims_add(call, starts[row], count, &starts[row + 1]));
  }
  int64_t total = starts[c->row_count], *hashes = NULL;
  bool is_text = tn_call_output_dtype(call, output) == TN_STRING;
  if ((uint64_t)total > tn_call_options(call)->max_bytes / sizeof(tn_string))
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "%" PRId64 " crosses are past the limit (max_bytes)", total);
  if (!is_text && !(hashes = tn_call_allocate(call, output, TN_SHAPE(total)))) return tn_call_status(call);
  tn_strings joined = {0};
  for (int64_t row = 0; row < c->row_count; row++) {
    for (size_t i = 0; i < c->column_count; i++) c->columns[i].at = c->columns[i].starts[row];
    for (int64_t at = starts[row]; at < starts[row + 1]; at++) {
      if (hashes) hashes[at] = hash_of_choice(c);
      TN_TRY(hashes ? tn_call_poll(call) : join_choice(c, &joined));
      choose_next(c, row);
    }
  }
  return is_text ? tn_give_strings(call, output, TN_SHAPE(total), &joined) : TN_OK;
}

static tn_status start_crossing(tn_call *call, crossing *c) {
  *c = (crossing){.call = call,
                  .columns = tn_call_memory(call, tn_call_inputs(call).count, sizeof(column)),
                  .separator = {3, "_X_"},
                  .bucket_count = tn_call_int(call, "num_buckets"),
                  .hash_key = (uint64_t)tn_call_int(call, "hash_key")};
  return c->columns ? TN_OK : tn_call_status(call);
}

/* The elements of an input that only some of the ops have, or NULL. */
static const void *setting(tn_call *call, const char *name) {
  tn_list input = tn_input_list(call, name);
  return input.count ? tn_tensor_data(input.items[0]) : NULL;
}

static tn_status check_sparse_cross(tn_call *call) {
  TN_REQUIRE(call, tn_input_list(call, "values").count == tn_input_list(call, "indices").count,
             "there must be as many values as indices");
  static const char *const scalars[] = {"sep", "num_buckets", "strong_hash"};
  for (size_t i = 0; i < TN_COUNT_OF(scalars); i++)
    if (tn_input_list(call, scalars[i]).count) TN_TRY(tn_require_rank(call, tn_first_input(call, scalars[i]), 0));
  if (tn_input_list(call, "salt").count) TN_TRY(tn_require_shape(call, tn_first_input(call, "salt"), TN_SHAPE(2)));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, 2)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN)));
  return tn_call_set_shape(call, 2, TN_SHAPE(2));
}

static tn_status run_sparse_cross(tn_call *call) {
  crossing c;
  TN_TRY(start_crossing(call, &c));
  const tn_string *separator = setting(call, "sep");
  if (separator) c.separator = *separator;
  c.salt = setting(call, "salt");
  if (c.salt) {
    c.bucket_count = *(const int64_t *)setting(call, "num_buckets");
    c.is_strong = *(const bool *)setting(call, "strong_hash");
  }
  size_t sparse = tn_input_list(call, "values").count, dense = tn_input_list(call, "dense_inputs").count;
  for (size_t i = 0; i < sparse; i++) TN_TRY(add_sparse(&c, i, sparse + i, 2 * sparse + i));
  for (size_t i = 0; i < dense; i++) TN_TRY(add_dense(&c, 3 * sparse + i));
  int64_t *starts, *shape = tn_call_output(call, 2);
  TN_TRY(cross(&c, 1, &starts));
  int64_t *indices = tn_call_allocate(call, 0, TN_SHAPE(starts[c.row_count], 2));
  if (!indices) return tn_call_status(call);
  shape[0] = c.row_count;
  shape[1] = 0;
  for (int64_t row = 0; row < c.row_count; row++) {
    shape[1] = TN_MAX(shape[1], starts[row + 1] - starts[row]);
    for (int64_t at = starts[row]; at < starts[row + 1]; at++) {
      indices[2 * at] = row;
      indices[2 * at + 1] = at - starts[row];
    }
  }
  return TN_OK;
}

static tn_status check_ragged_cross(tn_call *call) {
  tn_string order = tn_call_string(call, "input_order");
  static const struct {
    char letter;
    const char *input;
  } lists[] = {{'R', "ragged_values"},
               {'R', "ragged_row_splits"},
               {'S', "sparse_indices"},
               {'S', "sparse_values"},
               {'D', "dense_inputs"}};
  for (size_t i = 0; i < order.length; i++)
    TN_REQUIRE(call, order.bytes[i] && strchr("RSD", order.bytes[i]), "input_order may hold only R, S and D");
  for (size_t i = 0; i < TN_COUNT_OF(lists); i++) {
    size_t count = 0;
    for (size_t k = 0; k < order.length; k++) count += order.bytes[k] == lists[i].letter;
    TN_REQUIRE(call, tn_input_list(call, lists[i].input).count == count, "input_order is for %zu %s", count,
               lists[i].input);
  }
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN)));
  return tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN));
}

static tn_status run_ragged_cross(tn_call *call) {
  crossing c;
  TN_TRY(start_crossing(call, &c));
  tn_string order = tn_call_string(call, "input_order");
  size_t ragged_count = tn_input_list(call, "ragged_values").count, sparse_count = (size_t)tn_call_int(call, "Nsparse");
  size_t ragged = 0, sparse = 2 * ragged_count, dense = sparse + 3 * sparse_count;
  for (size_t i = 0; i < order.length; i++) {
    if (order.bytes[i] == 'R') {
      TN_TRY(add_ragged(&c, ragged, ragged + ragged_count));
      ragged++;
    } else if (order.bytes[i] == 'S') {
      TN_TRY(add_sparse(&c, sparse, sparse + sparse_count, sparse + 2 * sparse_count));
      sparse++;
    } else {
      TN_TRY(add_dense(&c, dense++));
    }
  }
  int64_t *starts;
  TN_TRY(cross(&c, 0, &starts));
  return tn_give_integers(call, 1, TN_SHAPE(c.row_count + 1), starts);
}

#define FEATURE "{int64, string}"
#define COLUMNS "indices: N * int64, values: sparse_types, shapes: N * int64, dense_inputs: dense_types"
#define COLUMN_TYPES "sparse_types: list(" FEATURE "), dense_types: list(" FEATURE ")"
#define CROSSES(type) "output_indices: int64, output_values: " type ", output_shape: int64"
#define HASHING "hashed_output: bool, num_buckets: int, hash_key: int"

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "SparseCross", COLUMNS, CROSSES("out_type"),
              "N: int, " HASHING ", " COLUMN_TYPES ", out_type: " FEATURE ", internal_type: " FEATURE,
              check_sparse_cross, run_sparse_cross),
    TN_OP_ROW(0, "SparseCrossV2", COLUMNS ", sep: string", CROSSES("string"), "N: int, " COLUMN_TYPES,
              check_sparse_cross, run_sparse_cross),
    TN_OP_ROW(0, "SparseCrossHashed", COLUMNS ", num_buckets: int64, strong_hash: bool, salt: int64", CROSSES("int64"),
              "N: int, " COLUMN_TYPES, check_sparse_cross, run_sparse_cross),
    TN_OP_ROW(0, "RaggedCross",
              "ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
              "sparse_indices: Nsparse * int64, sparse_values: sparse_values_types, sparse_shape: Nsparse * int64, "
              "dense_inputs: dense_types",
              "output_values: out_values_type, output_row_splits: out_row_splits_type",
              "Nsparse: int, input_order: string, " HASHING ", ragged_values_types: list(" FEATURE
              "), ragged_splits_types: list({indices}), sparse_values_types: list(" FEATURE
              "), dense_types: list(" FEATURE "), out_values_type: " FEATURE ", out_row_splits_type: {indices}",
              check_ragged_cross, run_ragged_cross),
};

tn_status register_cross_ops(tn_scope *s) { return tn_pack_register(s, ops, TN_COUNT_OF(ops)); }
