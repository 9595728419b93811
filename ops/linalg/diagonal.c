/* Making, reading and replacing diagonals; and the cross product. */
#include "executor/op/call.h"
#include "executor/tensor/elements.h"
#include "ops/linalg/batch.h"
#include <string.h>

/* The diagonals from `upper` down to `lower` of some matrices. Packed, each is a row of `length`, and a shorter one
 * lies at the row's left or right end. */
typedef struct band {
  int64_t rows, columns, lower, upper, length;
  bool is_upper_right, is_lower_right;
} band;

static void copy_element(char *to, const char *from, size_t size) {
  if (size == 4)
    memcpy(to, from, 4);
  else if (size == 8)
    memcpy(to, from, 8);
  else
    memcpy(to, from, size);
}

static void copy_band(const band *b, size_t matrix_count, size_t size, char *to, const char *from, bool packs) {
  int64_t row_start = 0;
  for (int64_t start = 0; start < (int64_t)matrix_count; start += b->rows * b->columns)
    for (int64_t k = b->upper; k >= b->lower; k--, row_start += b->length) {
      int64_t count = TN_MIN(b->rows + TN_MIN(k, 0), b->columns - TN_MAX(k, 0));
      bool is_right = k > 0 ? b->is_upper_right : b->is_lower_right;
      int64_t packed = row_start + (is_right ? b->length - count : 0), spread = start + (k > 0 ? k : -k * b->columns);
      for (int64_t i = 0; i < count; i++, packed++, spread += b->columns + 1)
        copy_element(to + (size_t)(packs ? packed : spread) * size, from + (size_t)(packs ? spread : packed) * size,
                     size);
    }
}

static size_t element_size(const tn_call *call) { return tn_dtype_size(tn_call_output_dtype(call, 0)); }

/* The kernel of all that make or read diagonals. The rest of the output is the padding value, if there is one. */
static tn_status move_band(tn_call *call, bool packs) {
  const band *b = tn_call_params(call, sizeof *b);
  const tn_tensor *padding = tn_input(call, tn_first_input(call, "padding_value"));
  size_t size = element_size(call), bytes = call->outputs[0]->count * size;
  char *output = tn_call_output(call, 0);
  if (!bytes) return TN_OK;
  static const char zero[sizeof(double complex)];
  tn_repeat_bytes(output, bytes, padding ? tn_tensor_data(padding) : zero, size);
  if (tn_input_size(call, 0))
    copy_band(b, packs ? tn_input_size(call, 0) : bytes / size, size, output, tn_input_data(call, 0), packs);
  return TN_OK;
}

static tn_status run_spread(tn_call *call) { return move_band(call, false); }
static tn_status run_pack(tn_call *call) { return move_band(call, true); }

static tn_status run_set(tn_call *call) {
  size_t count = tn_input_size(call, 0), size = element_size(call);
  if (!count) return TN_OK;
  char *output = memcpy(tn_call_output(call, 0), tn_input_data(call, 0), count * size);
  copy_band(tn_call_params(call, sizeof(band)), count, size, output, tn_input_data(call, 1), false);
  return TN_OK;
}

static tn_status keep_band(tn_call *call, band b) {
  band *kept = tn_call_params(call, sizeof b);
  if (!kept) return tn_call_status(call);
  *kept = b;
  return TN_OK;
}

/* Reads `k` and `align`, where the op has them, and checks the padding value. */
static tn_status read_band(tn_call *call, band *b, bool *is_known) {
  size_t k_input = tn_first_input(call, "k"), padding = tn_first_input(call, "padding_value");
  tn_integers k = {.count = 1, .is_known = true};
  if (tn_input(call, k_input)) TN_TRY(tn_read_dims(call, k_input, INT32_MIN, &k));
  if (tn_input(call, padding)) TN_TRY(tn_require_rank(call, padding, 0));
  TN_REQUIRE(call, k.count != 0 && k.count <= 2, "k has %d elements, but must have one or two", k.count);
  *is_known = k.is_known;
  *b = (band){.is_upper_right = tn_call_is(call, "align", "RIGHT_LEFT") || tn_call_is(call, "align", "RIGHT_RIGHT"),
              .is_lower_right = tn_call_is(call, "align", "LEFT_RIGHT") || tn_call_is(call, "align", "RIGHT_RIGHT")};
  if (!k.is_known) return TN_OK;
  b->lower = k.items[0];
  b->upper = k.items[k.count - 1];
  TN_REQUIRE(call, b->lower <= b->upper, "k is %s, but its first diagonal must not lie above its second",
             TN_INTEGERS_TEXT(&k));
  return TN_OK;
}

/* Reads `num_rows` or `num_cols`, where -1 leaves the choice to the op. */
static tn_status read_side(tn_call *call, size_t input, int64_t *side, bool *is_known) {
  tn_integers given = {.count = 1, .is_known = true, .items = {-1}};
  if (tn_input(call, input)) {
    TN_TRY(tn_require_rank(call, input, 0));
    TN_TRY(tn_read_integer(call, input, &given));
  }
  *side = given.items[0];
  *is_known &= given.is_known;
  return TN_OK;
}

static tn_status choose_sides(tn_call *call, band *b) {
  int64_t least_rows = 0, least_columns = 0;
  TN_TRY(tn_dims_add(call, b->length, -TN_MIN(b->upper, 0), &least_rows));
  TN_TRY(tn_dims_add(call, b->length, TN_MAX(b->lower, 0), &least_columns));
  if (b->rows == -1 && b->columns == -1) b->rows = b->columns = TN_MAX(least_rows, least_columns);
  if (b->rows == -1) b->rows = least_rows;
  if (b->columns == -1) b->columns = least_columns;
  TN_REQUIRE(call,
             b->rows >= least_rows && b->columns >= least_columns &&
                 (b->rows == least_rows || b->columns == least_columns),
             "num_rows is %" PRId64 " and num_cols %" PRId64 ", but these diagonals need at least %" PRId64
             " and %" PRId64 ", and exactly that for one of them",
             b->rows, b->columns, least_rows, least_columns);
  return TN_OK;
}

static tn_status check_spread(tn_call *call) {
  band b;
  bool is_known = false;
  TN_TRY(read_band(call, &b, &is_known));
  int item_rank = b.lower < b.upper ? 2 : 1;
  tn_shape shape = tn_input_shape(call, 0);
  TN_TRY(tn_require_ranks(call, 0, item_rank, TN_MAX_RANK));
  if (!is_known || shape.rank < 0) return TN_OK;
  TN_REQUIRE(call, item_rank == 1 || !tn_dims_differ(tn_shape_dim(shape, -2), b.upper - b.lower + 1),
             "diagonal has shape %s, but k names %" PRId64 " diagonals", TN_SHAPE_TEXT(shape), b.upper - b.lower + 1);
  TN_TRY(read_side(call, 2, &b.rows, &is_known));
  TN_TRY(read_side(call, 3, &b.columns, &is_known));
  b.length = tn_shape_dim(shape, -1);
  if (is_known && b.length >= 0)
    TN_TRY(choose_sides(call, &b));
  else
    b.rows = b.columns = TN_UNKNOWN;
  TN_TRY(tn_set_batch_shape(call, 0, (tn_shape){shape.rank - item_rank, shape.dims}, TN_SHAPE(b.rows, b.columns)));
  return keep_band(call, b);
}

/* Finds the band of input 0, and the shape that it has when packed. */
static tn_status find_packed_shape(tn_call *call, tn_dims *packed) {
  band b;
  tn_matrices a;
  bool is_known = false;
  TN_TRY(tn_read_matrices(call, 0, &a));
  TN_TRY(read_band(call, &b, &is_known));
  tn_dims_copy(packed, is_known ? a.batch : tn_shape_of_rank(TN_UNKNOWN));
  if (packed->rank < 0) return TN_OK;
  b.rows = a.rows;
  b.columns = a.columns;
  b.length = TN_UNKNOWN;
  if (a.rows >= 0 && a.columns >= 0) {
    TN_REQUIRE(call,
               (!b.lower || (-a.rows < b.lower && b.lower < a.columns)) &&
                   (!b.upper || (-a.rows < b.upper && b.upper < a.columns)),
               "k names the diagonals from %" PRId64 " to %" PRId64 ", which input of shape %s does not all have",
               b.lower, b.upper, TN_SHAPE_TEXT(tn_input_shape(call, 0)));
    b.length = TN_MIN(a.rows + TN_MIN(b.upper, 0), a.columns - TN_MAX(b.lower, 0));
  }
  if (b.lower < b.upper) packed->items[packed->rank++] = b.upper - b.lower + 1;
  packed->items[packed->rank++] = b.length;
  return keep_band(call, b);
}

static tn_status check_pack(tn_call *call) {
  tn_dims packed;
  TN_TRY(find_packed_shape(call, &packed));
  return tn_call_set_shape(call, 0, tn_dims_shape(&packed));
}

static tn_status check_set(tn_call *call) {
  tn_dims packed;
  TN_TRY(find_packed_shape(call, &packed));
  TN_TRY(tn_require_shape(call, 1, tn_dims_shape(&packed)));
  return tn_check_like_input(call);
}

/* Diag and DiagPart treat a whole tensor as one diagonal. */
static tn_status keep_whole_diagonal(tn_call *call, tn_shape shape) {
  int64_t length = tn_shape_is_known(shape) ? tn_dims_product(shape, 0, shape.rank) : 0;
  return keep_band(call, (band){.rows = length, .columns = length, .length = length});
}

static tn_status check_diag(tn_call *call) {
  tn_shape shape = tn_input_shape(call, 0);
  TN_TRY(tn_require_ranks(call, 0, 1, TN_MAX_RANK / 2));
  TN_TRY(tn_set_batch_shape(call, 0, shape, shape));
  return keep_whole_diagonal(call, shape);
}

static tn_status check_diag_part(tn_call *call) {
  tn_shape shape = tn_input_shape(call, 0);
  if (shape.rank < 0) return TN_OK;
  TN_TRY(tn_require_ranks(call, 0, 2, TN_MAX_RANK));
  int64_t dims[TN_MAX_RANK];
  tn_shape front = {shape.rank / 2, shape.dims}, back = {shape.rank - front.rank, shape.dims + front.rank};
  TN_REQUIRE(call, tn_shape_compatible(front, back), "input has shape %s, but its two halves must be the same",
             TN_SHAPE_TEXT(shape));
  TN_TRY(tn_call_set_shape(call, 0, tn_shape_merge(front, back, dims)));
  return keep_whole_diagonal(call, front);
}

static tn_status check_cross(tn_call *call) {
  int64_t dims[TN_MAX_RANK];
  TN_TRY(tn_require_shape(call, 1, tn_input_shape(call, 0)));
  tn_shape shape = tn_shape_merge(tn_input_shape(call, 0), tn_input_shape(call, 1), dims);
  TN_REQUIRE(call, shape.rank != 0 && !tn_dims_differ(tn_shape_dim(shape, -1), 3),
             "a and b have shape %s, but their last dimension must be 3", TN_SHAPE_TEXT(shape));
  return tn_call_set_shape(call, 0, shape);
}

/* Signed and unsigned integers wrap alike. */
#define CROSS(type, load, store)                                                                                       \
  for (size_t at = 0; at < count; at += 3) {                                                                           \
    const type *a = (const type *)left + at, *b = (const type *)right + at;                                            \
    type *c = (type *)product + at;                                                                                    \
    c[0] = store(load(a[1]) * load(b[2]) - load(a[2]) * load(b[1]));                                                   \
    c[1] = store(load(a[2]) * load(b[0]) - load(a[0]) * load(b[2]));                                                   \
    c[2] = store(load(a[0]) * load(b[1]) - load(a[1]) * load(b[0]));                                                   \
  }                                                                                                                    \
  return TN_OK

static tn_status run_cross(tn_call *call) {
  const void *left = tn_input_data(call, 0), *right = tn_input_data(call, 1);
  void *product = tn_call_output(call, 0);
  size_t count = tn_input_size(call, 0);
  switch (tn_call_output_dtype(call, 0)) {
  case TN_FLOAT16: CROSS(uint16_t, tn_float16_to_float, tn_float_to_float16);
  case TN_BFLOAT16: CROSS(uint16_t, tn_bfloat16_to_float, tn_float_to_bfloat16);
  case TN_FLOAT32: CROSS(float, (float), (float));
  case TN_FLOAT64: CROSS(double, (double), (double));
  case TN_INT8:
  case TN_UINT8: CROSS(uint8_t, (uint32_t), (uint8_t));
  case TN_INT16:
  case TN_UINT16: CROSS(uint16_t, (uint32_t), (uint16_t));
  case TN_INT32:
  case TN_UINT32: CROSS(uint32_t, (uint32_t), (uint32_t));
  default: CROSS(uint64_t, (uint64_t), (uint64_t));
  }
}

#define ANY_TYPE "T: {numbers, bool, string}"
#define ALIGNED ANY_TYPE ", align: {'LEFT_RIGHT', 'RIGHT_LEFT', 'LEFT_LEFT', 'RIGHT_RIGHT'} = 'RIGHT_LEFT'"
#define SPREAD(name, more, attrs) TN_LINALG_OP(name, "diagonal: T" more, "output: T", attrs, check_spread, run_spread)
#define PACK(name, more, attrs) TN_LINALG_OP(name, "input: T" more, "diagonal: T", attrs, check_pack, run_pack)
#define SET(name, more, attrs) TN_LINALG_OP(name, "input: T, diagonal: T" more, "output: T", attrs, check_set, run_set)

static const tn_op_def ops[] = {
    TN_LINALG_OP("Diag", "diagonal: T", "output: T", "T: {numbers}", check_diag, run_spread),
    TN_LINALG_OP("DiagPart", "input: T", "diagonal: T", "T: {numbers}", check_diag_part, run_pack),
    SPREAD("MatrixDiag", "", ANY_TYPE),
    SPREAD("BatchMatrixDiag", "", ANY_TYPE),
    SPREAD("MatrixDiagV2", ", k: int32, num_rows: int32, num_cols: int32, padding_value: T", ANY_TYPE),
    SPREAD("MatrixDiagV3", ", k: int32, num_rows: int32, num_cols: int32, padding_value: T", ALIGNED),
    PACK("MatrixDiagPart", "", ANY_TYPE),
    PACK("BatchMatrixDiagPart", "", ANY_TYPE),
    PACK("MatrixDiagPartV2", ", k: int32, padding_value: T", ANY_TYPE),
    PACK("MatrixDiagPartV3", ", k: int32, padding_value: T", ALIGNED),
    SET("MatrixSetDiag", "", ANY_TYPE),
    SET("BatchMatrixSetDiag", "", ANY_TYPE),
    SET("MatrixSetDiagV2", ", k: int32", ANY_TYPE),
    SET("MatrixSetDiagV3", ", k: int32", ALIGNED),
    TN_LINALG_OP("Cross", "a: T, b: T", "product: T", "T: {reals}", check_cross, run_cross),
};

tn_status tn_register_diagonal_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }
