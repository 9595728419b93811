#include "tests/ops/nn/common.h"
#include <complex.h>
#include <math.h>

TENON_SUITE(matmul);

typedef struct sizes {
  int64_t rows, depth, columns;
  bool transpose_a, transpose_b;
} sizes;

static void multiply(double *c, const tn_tensor *a, size_t a_matrix, const tn_tensor *b, size_t b_matrix, sizes size) {
  int64_t m = size.rows, k = size.depth, n = size.columns;
  double *left = doubles(m * k), *right = doubles(k * n);
  for (int64_t i = 0; i < m * k; i++)
    left[i] = tn_tensor_number(a, a_matrix * m * k + (size.transpose_a ? i % k * m + i / k : i));
  for (int64_t i = 0; i < k * n; i++)
    right[i] = tn_tensor_number(b, b_matrix * k * n + (size.transpose_b ? i % n * k + i / n : i));
  for (int64_t row = 0; row < m; row++)
    for (int64_t term = 0; term < k; term++)
      for (int64_t column = 0; column < n; column++)
        c[row * n + column] += left[row * k + term] * right[term * n + column];
}

static void check_product(tn_dtype dtype, sizes size, bool spoils) {
  tn_tensor *a =
      small_integers(dtype, size.transpose_a ? TN_SHAPE(size.depth, size.rows) : TN_SHAPE(size.rows, size.depth));
  tn_tensor *b =
      small_integers(dtype, size.transpose_b ? TN_SHAPE(size.columns, size.depth) : TN_SHAPE(size.depth, size.columns));
  if (spoils) {
    a = spoiled(a);
    b = spoiled(b);
  }
  double *sums = doubles(size.rows * size.columns);
  multiply(sums, a, 0, b, 0, size);
  tn_tensor *expected = tensor_from(dtype, TN_SHAPE(size.rows, size.columns), sums);
  tn_attrs attrs =
      TN_ATTRS(tn_attr_bool("transpose_a", size.transpose_a), tn_attr_bool("transpose_b", size.transpose_b));
  assert_same(tn_op_apply(s, "MatMul", TN_LIST(a, b), attrs), expected);
  assert_same(apply_planned("MatMul", TN_LIST(a, b), attrs, 1), expected);
}

static sizes random_sizes(int64_t most) {
  sizes size = {.rows = from_to(0, one_of(3, 12, most))};
  size.depth = from_to(0, one_of(9, most));
  size.columns = from_to(0, one_of(4, 20, 2 * most));
  size.transpose_a = random_below(4) == 0;
  size.transpose_b = random_below(3) == 0;
  return size;
}

static void random_product(void) {
  tn_dtype dtype = random_below(4) ? TN_FLOAT32 : one_of(TN_FLOAT64, TN_FLOAT16, TN_BFLOAT16, TN_INT32, TN_INT64);
  sizes size = random_sizes(70);
  check_product(dtype, size, dtype == TN_FLOAT32 && random_below(4) == 0);
}

Test(matmul, agrees_with_the_definition) { for_each_level(150, random_product); }

/* Inputs that are zero may be skipped, but not when a weight would make NaN of them. */
static void sparse_row(void) {
  sizes size = {.rows = 1, .depth = from_to(16, one_of(40, 600))};
  size.columns = from_to(64, 100);
  double *row = doubles(size.depth), *sums = doubles(size.columns);
  for (int64_t i = from_to(0, size.depth); i > 0; i--) row[random_below(size.depth)] = (double)from_to(-3, 3);
  tn_tensor *a = tensor_from(TN_FLOAT32, TN_SHAPE(1, size.depth), row);
  tn_tensor *b = small_integers(TN_FLOAT32, TN_SHAPE(size.depth, size.columns));
  if (random_below(4) == 0) a = spoiled(a);
  if (random_below(3) == 0) b = spoiled(b);
  multiply(sums, a, 0, b, 0, size);
  assert_same(apply_planned("MatMul", TN_LIST(a, b), TN_NO_ATTRS, 1),
              tensor_from(TN_FLOAT32, TN_SHAPE(1, size.columns), sums));
}

Test(matmul, sparse_rows_agree_with_the_definition) { for_each_level(25, sparse_row); }

static void large_products(void) {
  check_product(TN_FLOAT32, (sizes){1, 600, 515, false, false}, false);
  check_product(TN_FLOAT32, (sizes){2, 515, 600, false, true}, false);
  check_product(TN_FLOAT32, (sizes){7, 500, 330, false, false}, false);
  check_product(TN_FLOAT32, (sizes){401, 66, 67, false, false}, false);
  check_product(TN_FLOAT32, (sizes){32, 2100, 33, false, true}, false);
  check_product(TN_INT32, (sizes){130, 100, 90, false, false}, false);
}

Test(matmul, splits_large_products) { for_each_level(1, large_products); }

static void random_batches(void) {
  sizes size = random_sizes(20);
  int64_t outer = from_to(0, 3), inner = from_to(1, 4);
  int64_t a_outer = one_of(1, outer), a_inner = one_of(1, inner), b_inner = a_inner == 1 ? inner : one_of(1, inner);
  int64_t b_outer = a_outer == 1 ? outer : 1;
  int64_t a_dims[] = {a_outer, a_inner, size.transpose_a ? size.depth : size.rows,
                      size.transpose_a ? size.rows : size.depth};
  int64_t b_dims[] = {b_outer, b_inner, size.transpose_b ? size.columns : size.depth,
                      size.transpose_b ? size.depth : size.columns};
  int skipped = b_outer == 1;
  tn_tensor *a = small_integers(TN_FLOAT32, (tn_shape){4, a_dims});
  tn_tensor *b = small_integers(TN_FLOAT32, (tn_shape){4 - skipped, b_dims + skipped});
  double *sums = doubles(outer * inner * size.rows * size.columns);
  for (int64_t i = 0; i < outer; i++)
    for (int64_t j = 0; j < inner; j++)
      multiply(sums + (i * inner + j) * size.rows * size.columns, a, i % a_outer * a_inner + j % a_inner, b,
               i % b_outer * b_inner + j % b_inner, size);
  tn_tensor *expected = tensor_from(TN_FLOAT32, TN_SHAPE(outer, inner, size.rows, size.columns), sums);
  tn_attrs attrs = TN_ATTRS(tn_attr_bool("adj_x", size.transpose_a), tn_attr_bool("adj_y", size.transpose_b));
  assert_same(tn_op_apply(s, "BatchMatMulV2", TN_LIST(a, b), attrs), expected);
  assert_same(apply_planned("BatchMatMulV2", TN_LIST(a, b), attrs, 1), expected);
}

Test(matmul, broadcasts_batches) { for_each_level(40, random_batches); }

static void many_pairs(void) {
  tn_tensor *a = small_integers(TN_FLOAT32, TN_SHAPE(24, 40, 30)),
            *b = small_integers(TN_FLOAT32, TN_SHAPE(24, 40, 35));
  double *sums = doubles(24 * 30 * 35);
  for (size_t i = 0; i < 24; i++) multiply(sums + i * 30 * 35, a, i, b, i, (sizes){30, 40, 35, true, false});
  assert_same(tn_op_apply(s, "BatchMatMul", TN_LIST(a, b), TN_ATTRS(tn_attr_bool("adj_x", true))),
              tensor_from(TN_FLOAT32, TN_SHAPE(24, 30, 35), sums));
}

Test(matmul, shares_pairs_among_threads) { for_each_level(1, many_pairs); }

static tn_status unrolled_loop(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *weights) {
  outputs[0] = inputs.items[0];
  for (int turn = 0; turn < 50; turn++) outputs[0] = tn_matmul(scope, outputs[0], weights);
  return TN_OK;
}

Test(matmul, packs_shared_weights_once) {
  enum { SIDE = 200, BYTES = SIDE * SIDE * sizeof(float) };
  double *identity = doubles((size_t)SIDE * SIDE);
  for (size_t i = 0; i < SIDE; i++) identity[i * SIDE + i] = 1;
  tn_tensor *weights = tensor_from(TN_FLOAT32, TN_SHAPE(SIDE, SIDE), identity);
  tn_tensor *x = small_integers(TN_FLOAT32, TN_SHAPE(8, SIDE));
  tn_graph *graph = tn_graph_trace(s, "loop", unrolled_loop, weights, TN_LIST(x), 1);
  size_t before = allocated_bytes();
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), x);
  cr_assert_lt(allocated_bytes() - before, (size_t)5 * BYTES);
}

Test(matmul, conjugates_adjoints_but_not_transposes) {
  tn_tensor *column = tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(2, 1), (float complex[]){1 + 2 * I, 3 * I});
  assert_same(tn_op_apply(s, "MatMul", TN_LIST(column, column), TN_ATTRS(tn_attr_bool("transpose_a", true))),
              tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(1, 1), (float complex[]){-12 + 4 * I}));
  assert_same(tn_op_apply(s, "BatchMatMulV2", TN_LIST(column, column), TN_ATTRS(tn_attr_bool("adj_x", true))),
              tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(1, 1), (float complex[]){14}));
  tn_tensor *wide = tn_tensor_copy(s, TN_COMPLEX128, TN_SHAPE(1, 2), (double complex[]){1 + 2 * I, 3 * I});
  assert_same(tn_op_apply(s, "BatchMatMulV2", TN_LIST(wide, wide), TN_ATTRS(tn_attr_bool("adj_y", true))),
              tn_tensor_copy(s, TN_COMPLEX128, TN_SHAPE(1, 1), (double complex[]){14}));
}

Test(matmul, wraps_integers_and_widens_mixed_ones) {
  tn_tensor *large = tensor_of(TN_INT32, TN_SHAPE(1, 1), 65537), *bytes = tensor_of(TN_UINT8, TN_SHAPE(1, 1), 200);
  assert_same(tn_matmul(s, large, large), tensor_of(TN_INT32, TN_SHAPE(1, 1), 131073));
  assert_same(tn_matmul(s, bytes, bytes), tensor_of(TN_UINT8, TN_SHAPE(1, 1), 64));
  tn_list mixed = TN_LIST(bytes, tensor_of(TN_INT8, TN_SHAPE(1, 2), -100, 2));
  assert_same(tn_op_apply(s, "BatchMatMulV3", mixed, TN_ATTRS(tn_attr_type("Tout", TN_INT32))),
              tensor_of(TN_INT32, TN_SHAPE(1, 2), -20000, 400));
  assert_error(!tn_op_apply(s, "BatchMatMulV3", mixed, TN_ATTRS(tn_attr_type("Tout", TN_COMPLEX64))), "uint8",
               "complex64");
}

Test(matmul, infers_partial_shapes) {
  assert_shape(infer("MatMul", TN_LIST(float_spec(TN_ANY_SHAPE), float_spec(TN_SHAPE(3, 5))), TN_NO_ATTRS), "[?, 5]");
  assert_shape(infer("BatchMatMulV2",
                     TN_LIST(float_spec(TN_SHAPE(-1, 1, -1, 2, -1)), float_spec(TN_SHAPE(-1, 7, 3, 5))), TN_NO_ATTRS),
               "[?, ?, 7, 2, 5]");
  tn_list half_known = TN_LIST(float_spec(TN_ANY_SHAPE), float_spec(TN_SHAPE(4, 3, 5)));
  assert_shape(infer("BatchMatMulV2", half_known, TN_NO_ATTRS), "[...]");
  assert_shape(infer("BatchMatMul", half_known, TN_NO_ATTRS), "[4, ?, 5]");
}

Test(matmul, names_shapes_that_do_not_fit) {
  tn_tensor *matrix = small_integers(TN_FLOAT32, TN_SHAPE(2, 3)), *row = small_integers(TN_FLOAT32, TN_SHAPE(3));
  tn_tensor *two = small_integers(TN_FLOAT32, TN_SHAPE(2, 3, 3)),
            *three = small_integers(TN_FLOAT32, TN_SHAPE(3, 3, 3));
  assert_error(!tn_matmul(s, matrix, matrix), "MatMul", "[2, 3]", "3 columns", "2 rows");
  assert_error(!tn_matmul(s, matrix, row), "[3]", "rank 2");
  assert_error(!tn_batch_matmul(s, matrix, row), "[3]", "at least 2");
  assert_error(!tn_batch_matmul(s, two, three), "[2, 3, 3]", "broadcast");
  assert_error(!tn_op_apply(s, "BatchMatMul", TN_LIST(matrix, two), TN_NO_ATTRS), "be equal");
}
