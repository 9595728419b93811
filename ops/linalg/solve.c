/* Inverses, and systems of equations: general, triangular, banded, and in the sense of least squares. */
#include "ops/linalg/batch.h"
#include "ops/math/program.h"
#include <math.h>
#include <string.h>

typedef struct settings {
  bool is_adjoint, is_lower, perturbs;
  double regularizer;
} settings;

static const char singular[] = "is not invertible";
static const double complex one = 1, zero = 0; /* a real routine reads their first halves */

static tn_status run_with(tn_call *call, const tn_method *method) {
  settings given = {.is_adjoint = tn_call_bool(call, "adjoint"),
                    .is_lower = tn_call_bool(call, "lower"),
                    .perturbs = tn_call_bool(call, "perturb_singular"),
                    .regularizer = tn_tensor_number(tn_input(call, 2), 0)};
  return tn_linalg_run(call, method, 2, &given);
}

static const char *form_of(const tn_problem *p) { return ((const settings *)p->settings)->is_adjoint ? "C" : "N"; }

/* The last batch among the inputs is the right-hand side, with `rows` rows. The result has `unknowns`. */
static tn_status check_right_side(tn_call *call, size_t input, tn_shape batch, int64_t rows, int64_t unknowns,
                                  bool broadcasts) {
  tn_matrices b;
  int64_t dims[TN_MAX_RANK];
  TN_TRY(tn_read_matrices(call, input, &b));
  TN_REQUIRE(call, !tn_dims_differ(rows, b.rows), "rhs has shape %s, but must have %" PRId64 " rows for %s of shape %s",
             TN_SHAPE_TEXT(tn_input_shape(call, input)), rows, TN_INPUT_NAME(call, 0),
             TN_SHAPE_TEXT(tn_input_shape(call, 0)));
  bool fits = broadcasts ? tn_broadcast_shapes((tn_shape[]){batch, b.batch}, 2, dims, &batch)
                         : tn_shape_compatible(batch, b.batch);
  TN_REQUIRE(call, fits, "%s has shape %s and rhs %s, but all axes before the last two must %s", TN_INPUT_NAME(call, 0),
             TN_SHAPE_TEXT(tn_input_shape(call, 0)), TN_SHAPE_TEXT(tn_input_shape(call, input)),
             broadcasts ? "broadcast" : "be equal");
  if (!broadcasts) batch = tn_shape_merge(batch, b.batch, dims);
  return tn_set_batch_shape(call, 0, batch, TN_SHAPE(unknowns, b.columns));
}

static tn_status check_square_system(tn_call *call, bool broadcasts) {
  tn_matrices a;
  TN_TRY(tn_read_squares(call, 0, &a));
  return check_right_side(call, 1, a.batch, a.rows, a.rows, broadcasts);
}

static tn_status check_solve(tn_call *call) { return check_square_system(call, false); }
static tn_status check_triangular(tn_call *call) { return check_square_system(call, true); }

/* Gaussian elimination with partial pivoting. False at a zero pivot. */
static bool eliminate(double *a, size_t n, double *x, size_t columns) {
  for (size_t k = 0; k < n; k++) {
    double *pivots = a + k * n;
    size_t best = k;
    for (size_t i = k + 1; i < n; i++)
      if (fabs(pivots[i]) > fabs(pivots[best])) best = i;
    if (pivots[best] == 0) return false;
    tn_swap_numbers(&pivots[k], &pivots[best]);
    for (size_t i = k + 1; i < n; i++) pivots[i] /= pivots[k];
    for (size_t j = k + 1; j < n + columns; j++) {
      double *column = j < n ? a + j * n : x + (j - n) * n;
      tn_swap_numbers(&column[k], &column[best]);
      for (size_t i = k + 1; i < n; i++) column[i] -= pivots[i] * column[k];
    }
  }
  for (size_t k = n; k-- > 0;)
    for (double *column = x; column < x + columns * n; column += n) {
      column[k] /= a[k * n + k];
      for (size_t i = 0; i < k; i++) column[i] -= a[k * n + i] * column[k];
    }
  return true;
}

static const char *solve_small(tn_matrix a, tn_matrix x, bool is_adjoint) {
  for (int j = 0; is_adjoint && j < a.rows; j++)
    for (int i = 0; i < j; i++) tn_swap_numbers(a.at + tn_matrix_index(a, i, j), a.at + tn_matrix_index(a, j, i));
  return eliminate(a.at, (size_t)a.rows, x.at, (size_t)x.columns) ? NULL : singular;
}

/* With no right-hand side, the identity is one. */
static const char *solve_general(tn_problem *p) {
  if (p->method->matrices == 2)
    p->out[0] = p->in[1];
  else
    tn_matrix_fill(p->out[0], 0, 1);
  tn_matrix a = p->in[0], x = p->out[0];
  if (!p->routines[0]) return solve_small(a, x, ((const settings *)p->settings)->is_adjoint);
  int info = 0, *pivots = tn_problem_take(p, (size_t)a.rows, sizeof(int));
  TN_LAPACK(p, 0, &a.rows, &a.rows, a.at, &a.rows, pivots, &info);
  if (info) return singular;
  TN_LAPACK(p, 1, form_of(p), &a.rows, &x.columns, a.at, &a.rows, pivots, x.at, &x.rows, &info);
  return NULL;
}

static tn_status run_solve(tn_call *call) {
  size_t count = tn_call_inputs(call).count;
  if (tn_has_small_matrices(call, TN_SMALL_SIDE))
    return run_with(call, &(tn_method){.solve = solve_general, .matrices = count});
  return run_with(
      call,
      &(tn_method){
          solve_general, count, 0, false, {"dgetrf_", "dgetrs_"}, {"zgetrf_", "zgetrs_"}, {"sgetrf_", "sgetrs_"}});
}

static const char *solve_triangular(tn_problem *p) {
  tn_matrix a = p->in[0], x = p->out[0] = p->in[1];
  const char *half = ((const settings *)p->settings)->is_lower ? "L" : "U";
  TN_LAPACK(p, 0, "L", half, form_of(p), "N", &x.rows, &x.columns, p->is_single ? (const void *)&(float){1} : &one,
            a.at, &a.rows, x.at, &x.rows);
  return NULL;
}

static tn_status run_triangular(tn_call *call) {
  return run_with(call, &(tn_method){solve_triangular, 2, 0, false, {"dtrsm_"}, {"ztrsm_"}, {"strsm_"}});
}

/* By the normal equations of the shorter side, as TensorFlow does. */
static const char *fit_quickly(tn_problem *p) {
  tn_matrix a = p->in[0], b = p->in[1], x = p->out[0];
  int side = TN_MIN(a.rows, a.columns), other = TN_MAX(a.rows, a.columns), info = 0;
  tn_matrix_fill(x, 0, 0);
  if (!side) return NULL;
  bool is_tall = a.rows >= a.columns;
  tn_matrix gram = tn_problem_matrix(p, side, side);
  tn_matrix_fill(gram, 0, ((const settings *)p->settings)->regularizer);
  TN_LAPACK(p, 0, "L", is_tall ? "C" : "N", &side, &other, &one, a.at, &a.rows, &one, gram.at, &side);
  if (!is_tall) TN_LAPACK(p, 2, "L", &side, &b.columns, gram.at, &side, b.at, &side, &info);
  TN_LAPACK(p, 1, "C", "N", &x.rows, &x.columns, &a.rows, &one, a.at, &a.rows, b.at, &b.rows, &zero, x.at, &x.rows);
  if (is_tall) TN_LAPACK(p, 2, "L", &side, &x.columns, gram.at, &side, x.at, &side, &info);
  return info ? "is rank-deficient or ill-conditioned; give l2_regularizer a positive value, or set fast to false"
              : NULL;
}

/* The solution of least norm, whatever the rank. */
static const char *fit_robustly(tn_problem *p) {
  tn_matrix a = p->in[0], x = p->out[0];
  int side = TN_MIN(a.rows, a.columns), rank = 0, length = 0, info = 0; /* only a bad argument would set it */
  bool is_finite = tn_matrix_is_finite(a) && tn_matrix_is_finite(p->in[1]);
  double otherwise = is_finite ? 0 : NAN;
  tn_matrix_fill(x, otherwise, otherwise);
  if (!side || !is_finite) return NULL;
  tn_matrix b = tn_problem_matrix(p, TN_MAX(a.rows, a.columns), x.columns);
  tn_matrix_fill(b, 0, 0);
  tn_matrix_copy(b, p->in[1]);
  int *pivots = memset(tn_problem_take(p, (size_t)a.columns, sizeof(int)), 0, (size_t)a.columns * sizeof(int));
  double least = side * tn_problem_precision(p);
  double *reals = tn_problem_take(p, 2 * (size_t)a.columns, sizeof(double)), *work = tn_problem_workspace(p, &length);
  TN_LAPACK(p, 0, &a.rows, &a.columns, &b.columns, a.at, &a.rows, b.at, &b.rows, pivots, &least, &rank, work, &length,
            p->is_complex ? (void *)reals : &info, &info);
  tn_matrix_copy(x, b);
  return NULL;
}

static tn_status check_fit(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_matrices(call, 0, &a));
  TN_TRY(tn_require_rank(call, 2, 0));
  return check_right_side(call, 1, a.batch, a.rows, a.columns, false);
}

static tn_status run_fit(tn_call *call) {
  static const tn_method quick = {
      fit_quickly, 2, 1, false, {"dsyrk_", "dgemm_", "dposv_"}, {"zherk_", "zgemm_", "zposv_"}, {NULL}};
  static const tn_method robust = {fit_robustly, 2, 1, false, {"dgelsy_"}, {"zgelsy_"}, {NULL}};
  double regularizer = tn_tensor_number(tn_input(call, 2), 0);
  TN_REQUIRE(call, regularizer >= 0, "l2_regularizer is %g, but must not be negative", regularizer);
  return run_with(call, tn_call_bool(call, "fast") ? &quick : &robust);
}

/* TensorFlow's bands have a column for each row of the matrix, and LAPACK's one for each column. So they are LAPACK's
 * bands of the transpose, upside down. */
static const char *solve_banded(tn_problem *p) {
  const settings *given = p->settings;
  tn_matrix bands = p->in[0], x = p->out[0] = p->in[1], turned = tn_problem_matrix(p, bands.rows, bands.columns);
  for (int j = 0; j < bands.columns; j++)
    for (int i = 0; i < bands.rows; i++) tn_matrix_set(turned, bands.rows - 1 - i, j, conj(tn_matrix_get(bands, i, j)));
  for (int j = 0; j < x.columns; j++)
    TN_LAPACK(p, 0, given->is_lower ? "U" : "L", given->is_adjoint ? "N" : "C", "N", &x.rows, TN_INT(bands.rows - 1),
              turned.at, &turned.rows, x.at + (tn_matrix_index(x, 0, j) << x.is_complex), TN_INT(1));
  return NULL;
}

static tn_status check_banded(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_matrices(call, 0, &a));
  TN_REQUIRE(call, a.rows != 0 && (a.columns < 0 || a.rows <= a.columns),
             "matrix has shape %s, but must have at least one band, and no more bands than columns",
             TN_SHAPE_TEXT(tn_input_shape(call, 0)));
  return check_right_side(call, 1, a.batch, a.columns, a.columns, true);
}

static tn_status run_banded(tn_call *call) {
  return run_with(call, &(tn_method){solve_banded, 2, 1, false, {"dtbsv_"}, {"ztbsv_"}, {NULL}});
}

static double *take_diagonal(tn_problem *p, int row, int first) {
  tn_matrix diagonal = tn_problem_matrix(p, p->in[0].columns, 1);
  for (int i = first; i < diagonal.rows; i++) tn_matrix_set(diagonal, i - first, 0, tn_matrix_get(p->in[0], row, i));
  return diagonal.at;
}

static const char *solve_tridiagonal(tn_problem *p) {
  tn_matrix x = p->out[0] = p->in[1];
  double *above = take_diagonal(p, 0, 0), *middle = take_diagonal(p, 1, 0), *below = take_diagonal(p, 2, 1);
  int info = 0;
  TN_LAPACK(p, 0, &x.rows, &x.columns, below, middle, above, x.at, &x.rows, &info);
  if (info && ((const settings *)p->settings)->perturbs) return "is singular, and perturb_singular is not supported";
  if (info) tn_matrix_fill(x, NAN, NAN);
  return NULL;
}

static tn_status check_tridiagonal(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_matrices(call, 0, &a));
  TN_REQUIRE(call, !tn_dims_differ(a.rows, 3), "diagonals has shape %s, but must hold 3 diagonals for each matrix",
             TN_SHAPE_TEXT(tn_input_shape(call, 0)));
  return check_right_side(call, 1, a.batch, a.columns, a.columns, false);
}

static tn_status run_tridiagonal(tn_call *call) {
  return run_with(call, &(tn_method){solve_tridiagonal, 2, 1, false, {"dgtsv_"}, {"zgtsv_"}, {NULL}});
}

static double complex times(const tn_problem *p, int diagonal, int row, double complex value) {
  double complex factor = tn_matrix_get(p->in[diagonal], 0, row);
  return p->is_complex ? factor * value : creal(factor) * creal(value);
}

static const char *multiply_tridiagonal(tn_problem *p) {
  tn_matrix b = p->in[3];
  for (int j = 0; j < b.columns; j++)
    for (int i = 0; i < b.rows; i++) {
      double complex sum = times(p, 1, i, tn_matrix_get(b, i, j));
      if (i > 0) sum += times(p, 2, i, tn_matrix_get(b, i - 1, j));
      if (i + 1 < b.rows) sum += times(p, 0, i, tn_matrix_get(b, i + 1, j));
      tn_matrix_set(p->out[0], i, j, sum);
    }
  return NULL;
}

static tn_status check_tridiagonal_product(tn_call *call) {
  for (size_t i = 0; i < 3; i++) {
    tn_matrices a;
    TN_TRY(tn_read_matrices(call, i, &a));
    TN_REQUIRE(call, !tn_dims_differ(a.rows, 1), "%s has shape %s, but must have one row for each matrix",
               TN_INPUT_NAME(call, i), TN_SHAPE_TEXT(tn_input_shape(call, i)));
    TN_TRY(tn_require_shape(call, i, tn_input_shape(call, 0)));
    if (i == 0) TN_TRY(check_right_side(call, 3, a.batch, a.columns, a.columns, false));
  }
  return TN_OK;
}

static tn_status run_tridiagonal_product(tn_call *call) {
  return tn_linalg_run(call, &(tn_method){.solve = multiply_tridiagonal, .matrices = 4}, 2, NULL);
}

#define ADJOINT "adjoint: bool = false, " TN_LINALG_TYPES
#define INVERSE(name) TN_LINALG_OP(name, "input: T", "output: T", ADJOINT, tn_check_squares, run_solve)
#define SOLVE(name) TN_LINALG_OP(name, "matrix: T, rhs: T", "output: T", ADJOINT, check_solve, run_solve)
#define TRIANGULAR(name, ...)                                                                                          \
  TN_LINALG_OP(name, "matrix: T, rhs: T", "output: T", "lower: bool = true, " ADJOINT, __VA_ARGS__)
#define FIT(name)                                                                                                      \
  TN_LINALG_OP(name, "matrix: T, rhs: T, l2_regularizer: float64", "output: T", TN_LINALG_TYPES ", fast: bool = true", \
               check_fit, run_fit)

static const tn_op_def ops[] = {
    INVERSE("MatrixInverse"),
    INVERSE("BatchMatrixInverse"),
    SOLVE("MatrixSolve"),
    SOLVE("BatchMatrixSolve"),
    TRIANGULAR("MatrixTriangularSolve", check_triangular, run_triangular),
    TRIANGULAR("BatchMatrixTriangularSolve", check_triangular, run_triangular),
    TRIANGULAR("BandedTriangularSolve", check_banded, run_banded),
    FIT("MatrixSolveLs"),
    FIT("BatchMatrixSolveLs"),
    TN_LINALG_OP("TridiagonalSolve", "diagonals: T, rhs: T", "output: T",
                 "partial_pivoting: bool = true, perturb_singular: bool = false, " TN_LINALG_TYPES, check_tridiagonal,
                 run_tridiagonal),
    TN_LINALG_OP("TridiagonalMatMul", "superdiag: T, maindiag: T, subdiag: T, rhs: T", "output: T", TN_LINALG_TYPES,
                 check_tridiagonal_product, run_tridiagonal_product),
};

tn_status tn_register_solve_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }
