/* Solves, factors and diagonals. A factor is right if the factors multiply back to the input. */
#include "tests/support/support.h"
#include <math.h>

TENON_SUITE(linalg);

static const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128};
static const int64_t sides[] = {1, 3, 8, 70};
#define FOR_EACH(type, name, items)                                                                                    \
  for (const type *name = items; name < (items) + sizeof(items) / sizeof *(items); name++)
#define ON(name) TN_ATTRS(tn_attr_bool(name, true))
#define OFF(name) TN_ATTRS(tn_attr_bool(name, false))
#define APPLY(op, ...) tn_op_apply(s, op, TN_LIST(__VA_ARGS__), TN_NO_ATTRS)
#define FLOATS(shape, ...) tensor_of(TN_FLOAT32, shape, __VA_ARGS__)
#define MATRIX(...) tensor_of(TN_FLOAT64, TN_SHAPE(2, 2), __VA_ARGS__)

static bool is_complex(tn_dtype dtype) { return dtype == TN_COMPLEX64 || dtype == TN_COMPLEX128; }

static tn_tensor *random_batch(tn_dtype dtype, int64_t rows, int64_t columns) {
  tn_shape shape = TN_SHAPE(2, rows, columns);
  if (!is_complex(dtype)) return random_tensor(dtype, shape, -1, 1);
  tn_tensor *pairs =
      random_tensor(dtype == TN_COMPLEX64 ? TN_FLOAT32 : TN_FLOAT64, TN_SHAPE(4 * rows * columns), -1, 1);
  return tn_tensor_copy(s, dtype, shape, tn_tensor_data(pairs));
}

static tn_tensor *times(tn_tensor *a, bool adjoint_a, tn_tensor *b, bool adjoint_b) {
  return tn_op_apply(s, "BatchMatMulV2", TN_LIST(a, b),
                     TN_ATTRS(tn_attr_bool("adj_x", adjoint_a), tn_attr_bool("adj_y", adjoint_b)));
}

static tn_tensor *product(tn_tensor *a, tn_tensor *b) { return times(a, false, b, false); }
static tn_tensor *integer(int value) { return tn_tensor_scalar(s, TN_INT32, value); }

static tn_tensor *identity(tn_dtype dtype, int64_t n, double scale) {
  tn_tensor *zeros = tn_tensor_copy(s, dtype, TN_SHAPE(2, n), NULL);
  return APPLY("MatrixDiag", tn_add(s, zeros, tn_tensor_scalar(s, dtype, scale)));
}

static tn_tensor *invertible(tn_dtype dtype, int64_t n) {
  return tn_add(s, random_batch(dtype, n, n), identity(dtype, n, (double)n + 1));
}

static tn_tensor *band_of(tn_tensor *a, int lower, int upper) {
  return APPLY("MatrixBandPart", a, integer(lower), integer(upper));
}

static void assert_near(tn_tensor *got, tn_tensor *expected) {
  assert_made(got);
  tn_dtype dtype = tn_tensor_dtype(expected);
  assert_close(got, expected, dtype == TN_FLOAT32 || dtype == TN_COMPLEX64 ? 1e-3 : 1e-10);
}

Test(linalg, solutions_multiply_back) {
  FOR_EACH(tn_dtype, dtype, dtypes) FOR_EACH(int64_t, n, sides) for (int flags = 0; flags < 4; flags++) {
    bool adjoint = flags & 1, lower = flags & 2;
    tn_tensor *a = invertible(*dtype, *n), *b = random_batch(*dtype, *n, 3);
    tn_attrs both = TN_ATTRS(tn_attr_bool("adjoint", adjoint), tn_attr_bool("lower", lower)), one = {1, both.items};
    tn_tensor *x = tn_op_apply(s, lower ? "MatrixSolve" : "BatchMatrixSolve", TN_LIST(a, b), one);
    assert_near(times(a, adjoint, x, false), b);
    x = tn_op_apply(s, lower ? "MatrixInverse" : "BatchMatrixInverse", TN_LIST(a), one);
    assert_near(times(a, adjoint, x, false), identity(*dtype, *n, 1));
    x = tn_op_apply(s, lower ? "MatrixTriangularSolve" : "BatchMatrixTriangularSolve", TN_LIST(a, b), both);
    assert_near(times(band_of(a, lower ? -1 : 0, lower ? 0 : -1), adjoint, x, false), b);
    if (*n == 1) continue;

    tn_tensor *zero = tn_tensor_scalar(s, *dtype, 0);
    tn_attrs by_rows = TN_ATTRS(tn_attr_string("align", "LEFT_RIGHT"));
    tn_tensor *k = tensor_of(TN_INT32, TN_SHAPE(2), -lower, !lower);
    x = tn_op_apply(s, "MatrixDiagPartV3", TN_LIST(a, k, zero), by_rows);
    x = tn_op_apply(s, "BandedTriangularSolve", TN_LIST(x, b), both);
    assert_near(times(band_of(a, lower, !lower), adjoint, x, false), b);
    x = tn_op_apply(s, "MatrixDiagPartV3", TN_LIST(a, tensor_of(TN_INT32, TN_SHAPE(2), -1, 1), zero), by_rows);
    assert_near(product(band_of(a, 1, 1), APPLY("TridiagonalSolve", x, b)), b);
    tn_scope_reset(s);
  }
}

Test(linalg, a_triangular_solve_broadcasts_both_ways) {
  tn_tensor *a = FLOATS(TN_SHAPE(2, 1, 1, 1), 2, 4), *b = FLOATS(TN_SHAPE(3, 1, 1), 4, 8, 16);
  assert_same(APPLY("MatrixTriangularSolve", a, b), FLOATS(TN_SHAPE(2, 3, 1, 1), 2, 4, 8, 1, 2, 4));
  assert_error(!APPLY("MatrixSolve", a, b), "[2, 1, 1, 1]", "be equal");
}

Test(linalg, least_squares) {
  FOR_EACH(tn_dtype, dtype, dtypes) for (int flags = 0; flags < 4; flags++) {
    tn_tensor *a = random_batch(*dtype, flags & 1 ? 9 : 2, 4), *b = random_batch(*dtype, flags & 1 ? 9 : 2, 3);
    double weight = flags & 2 ? 0.5 : 0;
    tn_tensor *x =
        tn_op_apply(s, flags ? "MatrixSolveLs" : "BatchMatrixSolveLs",
                    TN_LIST(a, b, tn_tensor_scalar(s, TN_FLOAT64, weight)), flags & 2 ? ON("fast") : OFF("fast"));
    assert_near(product(tn_add(s, times(a, true, a, false), identity(*dtype, 4, weight)), x), times(a, true, b, false));
  }
  tn_list deficient = TN_LIST(MATRIX(1, 0, 1, 0), MATRIX(1, 2, 3, 4), tn_tensor_scalar(s, TN_FLOAT64, 0));
  assert_near(tn_op_apply(s, "MatrixSolveLs", deficient, OFF("fast")), MATRIX(2, 3, 0, 0));
  assert_error(!tn_op_apply(s, "MatrixSolveLs", deficient, TN_NO_ATTRS), "rank-deficient");
}

Test(linalg, factors_of_square_matrices_multiply_back) {
  FOR_EACH(tn_dtype, dtype, dtypes) FOR_EACH(int64_t, n, sides) {
    tn_tensor *a = random_batch(*dtype, *n, *n), *out[2];
    tn_tensor *definite = tn_add(s, times(a, false, a, true), identity(*dtype, *n, 1)),
              *half = band_of(definite, -1, 0);
    tn_tensor *l = APPLY(*n == 1 ? "BatchCholesky" : "Cholesky", half);
    assert_near(times(l, false, l, true), definite);
    assert_ok(
        tn_op_call(s, *n == 1 ? "BatchSelfAdjointEigV2" : "SelfAdjointEigV2", TN_LIST(half), TN_NO_ATTRS, 2, out));
    assert_near(times(product(out[1], APPLY("MatrixDiag", out[0])), false, out[1], true), definite);
    tn_tensor *values = out[0];
    assert_ok(tn_op_call(s, "SelfAdjointEigV2", TN_LIST(half), OFF("compute_v"), 2, out));
    assert_near(out[0], values);

    assert_ok(tn_op_call(s, "Lu", TN_LIST(a), TN_NO_ATTRS, 2, out));
    l = APPLY("MatrixSetDiag", band_of(out[0], -1, 0), APPLY("MatrixDiagPart", identity(*dtype, *n, 1)));
    assert_near(product(l, band_of(out[0], 0, -1)),
                tn_op_apply(s, "GatherV2", TN_LIST(a, out[1], integer(1)), TN_ATTRS(tn_attr_int("batch_dims", 1))));

    tn_dtype wide = *dtype == TN_FLOAT32 || *dtype == TN_COMPLEX64 ? TN_COMPLEX64 : TN_COMPLEX128;
    assert_ok(tn_op_call(s, "Eig", TN_LIST(a), TN_ATTRS(tn_attr_type("Tout", wide)), 2, out));
    assert_near(product(out[1], APPLY("MatrixDiag", out[0])), product(tn_cast(s, a, wide), out[1]));

    a = invertible(*dtype, *n);
    tn_tensor *root = APPLY("MatrixSquareRoot", a);
    assert_near(product(root, root), a);
    if (is_complex(*dtype)) assert_near(APPLY("MatrixExponential", APPLY("MatrixLogarithm", a)), a);
    tn_scope_reset(s);
  }
}

Test(linalg, factors_of_oblong_matrices_multiply_back) {
  FOR_EACH(tn_dtype, dtype, dtypes) FOR_EACH(int64_t, m, sides) FOR_EACH(int64_t, n, sides) {
    tn_tensor *a = random_batch(*dtype, *m, *n), *out[3];
    for (int full = 0; full < 2; full++) {
      tn_attrs attrs = full ? ON("full_matrices") : TN_NO_ATTRS;
      assert_ok(tn_op_call(s, "Qr", TN_LIST(a), attrs, 2, out));
      assert_near(product(out[0], band_of(out[1], 0, -1)), a);
      int64_t left = full || *m < *n ? *m : *n, right = full ? *n : left;
      assert_near(times(out[0], true, out[0], false), identity(*dtype, left, 1));
      assert_ok(tn_op_call(s, "Svd", TN_LIST(a), attrs, 3, out));
      tn_tensor *middle = APPLY("MatrixDiagV2", out[0], integer(0), integer((int)left), integer((int)right),
                                tn_tensor_scalar(s, *dtype, 0));
      assert_near(times(product(out[1], middle), false, out[2], true), a);
      assert_near(times(out[2], true, out[2], false), identity(*dtype, right, 1));
    }
    tn_tensor *values = out[0];
    assert_ok(tn_op_call(s, "BatchSvd", TN_LIST(a), OFF("compute_uv"), 3, out));
    assert_near(out[0], values);
    tn_scope_reset(s);
  }
}

/* The working memory is sized by a formula, which these shapes strain. */
Test(linalg, very_long_and_very_wide_matrices) {
  static const int64_t shapes[][3] = {{1, 9000, 1},  {9000, 1, 1}, {1, 1, 9000},
                                      {2, 300, 300}, {17, 900, 1}, {900, 17, 1}};
  FOR_EACH(tn_dtype, dtype, dtypes) for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
    tn_tensor *a = random_batch(*dtype, shapes[i][0], shapes[i][1]),
              *b = random_batch(*dtype, shapes[i][0], shapes[i][2]);
    tn_list system = TN_LIST(a, b, tn_tensor_scalar(s, TN_FLOAT64, 0));
    assert_near(tn_op_apply(s, "MatrixSolveLs", system, OFF("fast")),
                tn_op_apply(s, "MatrixSolveLs", system, ON("fast")));
    tn_tensor *out[3];
    assert_ok(tn_op_call(s, "Svd", TN_LIST(a), TN_NO_ATTRS, 3, out));
    assert_near(times(product(out[1], APPLY("MatrixDiag", out[0])), false, out[2], true), a);
    assert_ok(tn_op_call(s, "Qr", TN_LIST(a), TN_NO_ATTRS, 2, out));
    assert_near(product(out[0], out[1]), a);
    tn_scope_reset(s);
  }
}

/* Small matrices do not go to LAPACK. */
Test(linalg, spectra_of_degenerate_and_badly_scaled_matrices) {
  for (int trial = 0; trial < 1500; trial++, tn_scope_reset(s)) {
    int64_t n = 1 + (int64_t)random_below(trial % 10 ? 6 : 32);
    double items[32 * 32], scale = pow(10, 150 * ((double)random_below(5) - 2));
    for (int64_t i = 0; i < n * n; i++) {
      items[i] = random_below(3) ? 0 : (double)random_below(3) - 1;
      if (trial % 3 == 0) items[i] *= pow(10, -(double)random_below(200));
    }
    tn_tensor *a = tensor_from(TN_FLOAT64, TN_SHAPE(n, n), items), *out[3];
    tn_tensor *factor = tn_tensor_scalar(s, TN_FLOAT64, scale);
    tn_tensor *ones = APPLY("Diag", APPLY("OnesLike", APPLY("DiagPart", a)));
    assert_ok(tn_op_call(s, "Svd", TN_LIST(APPLY("Mul", a, factor)), TN_NO_ATTRS, 3, out));
    assert_near(times(product(out[1], APPLY("Diag", APPLY("RealDiv", out[0], factor))), false, out[2], true), a);
    assert_near(times(out[1], true, out[1], false), ones);
    a = tn_add(s, a, times(a, true, ones, false));
    assert_ok(tn_op_call(s, "SelfAdjointEigV2", TN_LIST(APPLY("Mul", a, factor)), TN_NO_ATTRS, 2, out));
    assert_near(times(product(out[1], APPLY("Diag", APPLY("RealDiv", out[0], factor))), false, out[1], true), a);
    assert_near(times(out[1], true, out[1], false), ones);
  }
}

Test(linalg, known_values) {
  tn_tensor *out[2];
  assert_near(APPLY("MatrixDeterminant", MATRIX(1, 2, 3, 4)), tn_tensor_scalar(s, TN_FLOAT64, -2));
  assert_same(APPLY("BatchMatrixDeterminant", tensor_of(TN_FLOAT16, TN_SHAPE(2, 2, 2), 1, 2, 2, 4, 0, 1, 3, 0)),
              tensor_of(TN_FLOAT16, TN_SHAPE(2), 0, -3));
  tn_tensor *vast = APPLY("Diag", tensor_of(TN_FLOAT64, TN_SHAPE(4), 1e200, -1e200, 1e-200, 1e-200));
  assert_near(APPLY("MatrixDeterminant", vast), tn_tensor_scalar(s, TN_FLOAT64, -1));
  assert_ok(tn_op_call(s, "LogMatrixDeterminant", TN_LIST(FLOATS(TN_SHAPE(2, 1, 1), -2, 0)), TN_NO_ATTRS, 2, out));
  assert_same(out[0], FLOATS(TN_SHAPE(2), -1, 0));
  assert_same(out[1], FLOATS(TN_SHAPE(2), log(2), -INFINITY));
  assert_near(APPLY("MatrixExponential", MATRIX(0, 3, -3, 0)), MATRIX(cos(3), sin(3), -sin(3), cos(3)));
  for (int i = 0; i < 2; i++)
    assert_same(APPLY("Abs", APPLY(i ? "SelfAdjointEig" : "BatchSelfAdjointEig", MATRIX(5, 0, 0, 2))),
                tensor_of(TN_FLOAT64, TN_SHAPE(3, 2), 2, 5, 0, 1, 1, 0));
  assert_ok(tn_op_call(s, "Eig", TN_LIST(MATRIX(-5, 1, 0, 2)), TN_ATTRS(tn_attr_type("Tout", TN_COMPLEX128)), 2, out));
  assert_near(APPLY("ComplexAbs", tn_cast(s, out[0], TN_COMPLEX64)), FLOATS(TN_SHAPE(2), 2, 5));
  assert_same(APPLY("TridiagonalMatMul", FLOATS(TN_SHAPE(1, 2), 2, NAN), FLOATS(TN_SHAPE(1, 2), 1, 4),
                    FLOATS(TN_SHAPE(1, 2), NAN, 3), FLOATS(TN_SHAPE(2, 1), 10, 1)),
              FLOATS(TN_SHAPE(2, 1), 12, 34));
  for (const tn_dtype *dtype =
           (tn_dtype[]){TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64, TN_INT8, TN_INT16, TN_INT32, TN_INT64, 0};
       *dtype; dtype++)
    assert_same(APPLY("Cross", tensor_of(*dtype, TN_SHAPE(3), 1, 2, 3), tensor_of(*dtype, TN_SHAPE(3), 4, 5, 7)),
                tensor_of(*dtype, TN_SHAPE(3), -1, 5, -3));
}

Test(linalg, matrices_that_have_no_answer) {
  assert_same(APPLY("Cholesky", MATRIX(1, 2, 2, 1)), MATRIX(NAN, 0, NAN, NAN));
  assert_same(APPLY("MatrixSquareRoot", MATRIX(-1, 0, 0, 1)), MATRIX(NAN, NAN, NAN, NAN));
  assert_error(!APPLY("MatrixInverse", MATRIX(1, 2, 2, 4)), "the matrix is not invertible");
  assert_error(!APPLY("MatrixInverse", FLOATS(TN_SHAPE(3, 1, 1), 1, 0, 0)), "matrix 1 of the batch is not invertible");
  assert_error(!APPLY("Cholesky", FLOATS(TN_SHAPE(1, 2), 1, 2)), "[1, 2]", "square");
  assert_same(APPLY("MatrixDeterminant", tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2, 0, 0), NULL)),
              FLOATS(TN_SHAPE(2), 1, 1));
  assert_shape(APPLY("MatrixInverse", tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, 3, 3), NULL)), "[0, 3, 3]");
}

Test(linalg, nan_and_infinity_give_no_finite_answer_and_no_hang) {
  static const struct {
    const char *op;
    size_t outputs;
  } ops[] = {{"Svd", 3}, {"SelfAdjointEigV2", 2}, {"MatrixSquareRoot", 1}, {"MatrixExponential", 1}, {"Qr", 2},
             {"Lu", 2},  {"MatrixDeterminant", 1}};
  FOR_EACH(tn_dtype, dtype, dtypes)
  FOR_EACH(int64_t, n, sides) for (size_t i = 0; i < 2 * sizeof ops / sizeof *ops; i++) {
    if (*n == 1) continue;
    tn_tensor *a = tn_add(s, random_batch(*dtype, *n, *n), tn_tensor_scalar(s, *dtype, i & 1 ? NAN : INFINITY)),
              *out[3];
    tn_status status = tn_op_call(s, ops[i / 2].op, TN_LIST(a), TN_NO_ATTRS, ops[i / 2].outputs, out);
    cr_assert(status == TN_INVALID_ARGUMENT || !isfinite(tn_tensor_number(out[0], 0)), "%s", ops[i / 2].op);
    tn_scope_reset(s);
  }
}

Test(linalg, diagonals) {
  tn_tensor *a = FLOATS(TN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6), *nine = tn_tensor_scalar(s, TN_FLOAT32, 9);
  tn_tensor *k = tensor_of(TN_INT32, TN_SHAPE(2), -1, 2), *pair = FLOATS(TN_SHAPE(2), 7, 8);
  tn_tensor *left = APPLY("MatrixDiagPartV2", a, k, nine), *right = APPLY("MatrixDiagPartV3", a, k, nine);
  assert_same(left, FLOATS(TN_SHAPE(4, 2), 3, 9, 2, 6, 1, 5, 4, 9));
  assert_same(right, FLOATS(TN_SHAPE(4, 2), 9, 3, 2, 6, 1, 5, 4, 9));
  assert_same(APPLY("MatrixDiagV3", right, k, integer(-1), integer(3), nine), a);
  assert_same(APPLY("MatrixSetDiagV2", tn_negate(s, a), left, k), a);
  assert_same(APPLY("MatrixSetDiagV3", a, pair, integer(1)), FLOATS(TN_SHAPE(2, 3), 1, 7, 3, 4, 5, 8));
  assert_same(APPLY("BatchMatrixSetDiag", a, pair), FLOATS(TN_SHAPE(2, 3), 7, 2, 3, 4, 8, 6));
  assert_same(APPLY("MatrixDiagV3", pair, integer(-1), integer(-1), integer(-1), nine),
              FLOATS(TN_SHAPE(3, 3), 9, 9, 9, 7, 9, 9, 9, 8, 9));
  assert_same(APPLY("BatchMatrixDiag", pair), FLOATS(TN_SHAPE(2, 2), 7, 0, 0, 8));
  assert_shape(APPLY("Diag", a), "[2, 3, 2, 3]");
  assert_same(APPLY("DiagPart", APPLY("Diag", a)), a);
  tn_tensor *words = tn_tensor_copy(s, TN_STRING, TN_SHAPE(2), (tn_string[]){{1, "a"}, {2, "bc"}});
  assert_same(APPLY("BatchMatrixDiagPart", APPLY("MatrixDiag", words)), words);
  assert_error(!APPLY("MatrixDiagPartV3", a, integer(3), nine), "from 3 to 3", "[2, 3]");
  assert_error(!APPLY("MatrixSetDiagV3", a, pair, integer(2)), "diagonal must have shape [1]");
  assert_error(!APPLY("MatrixDiagV3", pair, integer(0), integer(3), integer(3), nine), "num_rows is 3");
  assert_error(!APPLY("DiagPart", a), "halves");
}

static tn_status whiten(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *a = inputs.items[0], *factors[3];
  tn_status status = tn_op_call(t, "Svd", TN_LIST(a), TN_NO_ATTRS, 3, factors);
  if (status != TN_OK) return status;
  tn_tensor *values = tn_op_apply(t, "MatrixDiag", TN_LIST(factors[0]), TN_NO_ATTRS);
  tn_tensor *root = tn_op_apply(t, "Cholesky", TN_LIST(values), TN_NO_ATTRS);
  outputs[0] = tn_op_apply(t, "MatrixTriangularSolve", TN_LIST(root, values), TN_NO_ATTRS);
  return outputs[0] ? TN_OK : tn_error_code(t);
}

Test(linalg, plans_and_threads_change_no_bit) {
  reopen_context((tn_context_options){.threads = 3});
  for (int rank_is_known = 0; rank_is_known < 2; rank_is_known++) {
    tn_shape shape = rank_is_known ? TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN, 4) : (tn_shape){TN_UNKNOWN, NULL};
    tn_graph *graph = tn_graph_trace(s, "whiten", whiten, NULL, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, shape, "a")), 1);
    tn_tensor *all = random_tensor(TN_FLOAT32, TN_SHAPE(500, 5, 4), -1, 1), *alone = NULL;
    tn_tensor *together = tn_graph_apply(s, graph, TN_LIST(all));
    assert_made(together);
    for (int i = 0; i < 500; i += 71) {
      assert_ok(whiten(s, TN_LIST(APPLY("GatherV2", all, integer(i), integer(0))), &alone, NULL));
      assert_same(APPLY("GatherV2", together, integer(i), integer(0)), alone);
    }
  }
}

static tn_status whiten_one(void) {
  tn_tensor *a = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 2), (float[]){0, 4}), *got = NULL;
  tn_status status = a ? whiten(s, TN_LIST(a), &got, NULL) : tn_error_code(s);
  if (status == TN_OK) cr_assert_eq(tn_tensor_number(got, 0), 2);
  return status;
}

Test(linalg, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(whiten_one), 3); }
