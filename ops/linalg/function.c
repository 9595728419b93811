/* The square root, logarithm and exponential of a matrix. All work in complex numbers. */
#include "ops/linalg/batch.h"
#include <math.h>

enum { GEMM, GEES, TERMS = 26, MOST_ROOTS = 64 };

/* The series are summed within this distance of their centres, where TERMS of them reach double precision. */
static const double radius = 0.25;

static void multiply(const tn_problem *p, tn_matrix c, tn_matrix a, const char *b_form, tn_matrix b) {
  static const double complex one = 1, zero = 0;
  TN_LAPACK(p, GEMM, "N", b_form, &a.rows, &a.rows, &a.rows, &one, a.at, &a.rows, b.at, &a.rows, &zero, c.at, &a.rows);
}

/* to = factor * from + shift * identity */
static void scale(tn_matrix to, tn_matrix from, double factor, double shift) {
  for (int j = 0; j < to.rows; j++)
    for (int i = 0; i < to.rows; i++)
      tn_matrix_set(to, i, j, factor * tn_matrix_get(from, i, j) + (i == j ? shift : 0));
}

/* The largest sum of a column of a - shift * identity. */
static double distance(tn_matrix a, double shift) {
  double largest = 0;
  for (int j = 0; j < a.rows; j++) {
    double sum = 0;
    for (int i = 0; i < a.rows; i++) sum += cabs(tn_matrix_get(a, i, j) - (i == j ? shift : 0));
    if (isnan(sum) || sum > largest) largest = sum;
  }
  return largest;
}

static void root_of_triangle(tn_matrix t) {
  for (int j = 0; j < t.rows; j++) {
    double complex *column = (double complex *)t.at + tn_matrix_index(t, 0, j);
    column[j] = csqrt(column[j]);
    for (int i = j - 1; i >= 0; i--) {
      const double complex *earlier = (double complex *)t.at + tn_matrix_index(t, 0, i);
      if (column[i] != 0) column[i] /= earlier[i] + column[j];
      for (int k = 0; k < i; k++) column[k] -= earlier[k] * column[i];
    }
  }
}

static void take_root(tn_problem *p, tn_matrix t) {
  (void)p;
  root_of_triangle(t);
}

/* Takes roots until the matrix is near the identity, and sums the series of log(1 + x) by Horner's rule. */
static void take_logarithm(tn_problem *p, tn_matrix t) {
  tn_matrix sum = p->out[0], product = tn_problem_matrix(p, t.rows, t.rows);
  int roots = 0;
  for (; roots < MOST_ROOTS && distance(t, 1) > radius; roots++) root_of_triangle(t);
  scale(t, t, 1, -1);
  tn_matrix_fill(product, 0, 0);
  for (int term = TERMS; term > 0; term--) {
    scale(sum, product, -1, 1.0 / term);
    multiply(p, product, t, "N", sum);
  }
  scale(t, product, roots < MOST_ROOTS ? ldexp(1, roots) : NAN, 0);
}

/* Applies a function to the triangle of the Schur form. A real matrix with no real result gives NaN. */
static const char *through_schur_form(tn_problem *p, void (*function)(tn_problem *, tn_matrix)) {
  tn_matrix t = p->in[0], result = p->out[0];
  int n = t.rows, length = 0, info = 0;
  tn_matrix_fill(result, NAN, NAN);
  if (!tn_matrix_is_finite(t)) return NULL;
  tn_matrix basis = tn_problem_matrix(p, n, n), values = tn_problem_matrix(p, n, 1), reals = tn_problem_matrix(p, n, 1);
  double *work = tn_problem_workspace(p, &length);
  TN_LAPACK(p, GEES, "V", "N", NULL, &n, t.at, &n, TN_INT(0), values.at, basis.at, &n, work, &length, reals.at, NULL,
            &info);
  if (info) return "made the iteration fail to converge";
  function(p, t);
  multiply(p, result, basis, "N", t);
  multiply(p, t, result, "C", basis);
  p->out[0] = t;
  if (p->dtype == TN_COMPLEX64 || p->dtype == TN_COMPLEX128) return NULL;
  double imaginary = 0;
  for (size_t i = 0; i < tn_matrix_index(t, 0, n); i++) imaginary = fmax(imaginary, fabs(t.at[2 * i + 1]));
  if (imaginary > 1e-6 * distance(t, 0)) tn_matrix_fill(t, NAN, NAN);
  return NULL;
}

static const char *square_root(tn_problem *p) { return through_schur_form(p, take_root); }
static const char *logarithm(tn_problem *p) { return through_schur_form(p, take_logarithm); }

/* Halves the matrix until it is small, sums the series, and squares the sum as often. */
static const char *exponential(tn_problem *p) {
  tn_matrix a = p->in[0], sum = p->out[0], product = tn_problem_matrix(p, a.rows, a.rows);
  double norm = distance(a, 0);
  int halvings = isfinite(norm) && norm > radius ? ilogb(norm) - ilogb(radius) + 1 : 0;
  scale(a, a, isfinite(norm) ? ldexp(1, -halvings) : NAN, 0);
  tn_matrix_fill(sum, 0, 1);
  for (int term = TERMS / 2; term > 0; term--) {
    multiply(p, product, a, "N", sum);
    scale(sum, product, 1.0 / term, 1);
  }
  for (int i = 0; i < halvings; i++) {
    multiply(p, product, sum, "N", sum);
    tn_matrix_copy(sum, product);
  }
  return NULL;
}

static tn_status run_function(tn_call *call, const char *(*solve)(tn_problem *)) {
  return tn_linalg_run(call, &(tn_method){solve, 1, 2, true, {NULL}, {"zgemm_", "zgees_"}, {NULL}}, 2, NULL);
}

static tn_status run_square_root(tn_call *call) { return run_function(call, square_root); }
static tn_status run_logarithm(tn_call *call) { return run_function(call, logarithm); }
static tn_status run_exponential(tn_call *call) { return run_function(call, exponential); }

static const tn_op_def ops[] = {
    TN_LINALG_OP("MatrixSquareRoot", "input: T", "output: T", TN_LINALG_TYPES, tn_check_squares, run_square_root),
    TN_LINALG_OP("MatrixLogarithm", "input: T", "output: T", "T: {complexes}", tn_check_squares, run_logarithm),
    TN_LINALG_OP("MatrixExponential", "input: T", "output: T", TN_LINALG_TYPES, tn_check_squares, run_exponential),
};

tn_status tn_register_matrix_function_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }
