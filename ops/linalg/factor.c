/* Cholesky, LU and QR factors, and determinants. */
#include "ops/linalg/batch.h"
#include <math.h>

/* As dpotrf. */
static int factor_small(double *a, int n) {
  for (int j = 0; j < n; j++) {
    double *column = a + (ptrdiff_t)j * n;
    for (int k = 0; k < j; k++)
      for (int i = j; i < n; i++) column[i] -= a[k * n + i] * a[k * n + j];
    if (column[j] <= 0) return j + 1;
    column[j] = sqrt(column[j]);
    for (int i = j + 1; i < n; i++) column[i] /= column[j];
  }
  return 0;
}

static const char *cholesky(tn_problem *p) {
  tn_matrix a = p->out[0] = p->in[0];
  int info = 0;
  if (p->routines[0])
    TN_LAPACK(p, 0, "L", &a.rows, a.at, &a.rows, &info);
  else
    info = factor_small(a.at, a.rows);
  if (info) tn_matrix_fill(a, NAN * (1 + I), NAN * (1 + I));
  tn_matrix_clear_upper(a);
  return NULL;
}

static tn_status run_cholesky(tn_call *call) {
  static const tn_method method = {cholesky, 1, 0, false, {"dpotrf_"}, {"zpotrf_"}, {NULL}},
                         small = {.solve = cholesky, .matrices = 1};
  return tn_linalg_run(call, tn_has_small_matrices(call, TN_SMALL_SIDE) ? &small : &method, 2, NULL);
}

static void swap_rows(tn_matrix a, int one, int other) {
  for (int j = 0; j < a.columns; j++) {
    double complex kept = tn_matrix_get(a, one, j);
    tn_matrix_set(a, one, j, tn_matrix_get(a, other, j));
    tn_matrix_set(a, other, j, kept);
  }
}

/* As zgetrf, which would choose other pivots than TensorFlow: it compares |re| + |im|, and not the modulus. */
static int factor_complex(tn_matrix a, int *pivots) {
  for (int k = 0; k < a.rows; k++) {
    double complex *column = (double complex *)a.at + tn_matrix_index(a, 0, k);
    int best = k;
    for (int i = k + 1; i < a.rows; i++)
      if (cabs(column[i]) > cabs(column[best])) best = i;
    if (column[best] == 0) return k + 1;
    pivots[k] = best + 1;
    swap_rows(a, k, best);
    for (int i = k + 1; i < a.rows; i++) column[i] /= column[k];
    for (int j = k + 1; j < a.rows; j++) {
      double complex *later = (double complex *)a.at + tn_matrix_index(a, 0, j);
      for (int i = k + 1; i < a.rows; i++) later[i] -= column[i] * later[k];
    }
  }
  return 0;
}

static const char *lu(tn_problem *p) {
  tn_matrix a = p->out[0] = p->in[0], order = {p->out[1].at, a.rows, 1, a.is_complex, false};
  int info = 0, *pivots = tn_problem_take(p, (size_t)a.rows, sizeof(int));
  if (a.is_complex)
    info = factor_complex(a, pivots);
  else
    TN_LAPACK(p, 0, &a.rows, &a.rows, a.at, &a.rows, pivots, &info);
  if (info) return "is not invertible";
  for (int i = 0; i < a.rows; i++) tn_matrix_set(order, i, 0, i);
  for (int i = 0; i < a.rows; i++) swap_rows(order, i, pivots[i] - 1);
  return NULL;
}

static tn_status check_lu(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_check_squares(call));
  TN_TRY(tn_read_squares(call, 0, &a));
  return tn_set_batch_shape(call, 1, a.batch, TN_SHAPE(a.rows));
}

static tn_status run_lu(tn_call *call) {
  static const tn_method method = {lu, 1, 0, false, {"dgetrf_"}, {NULL}, {NULL}};
  return tn_linalg_run(call, &method, 2, NULL);
}

/* Factors the input, and returns the sign of its permutation. */
static double factor_for_determinant(tn_problem *p) {
  tn_matrix a = p->in[0];
  int info = 0, *pivots = tn_problem_take(p, (size_t)a.rows, sizeof(int)); /* a zero pivot is no fault here */
  if (a.rows) TN_LAPACK(p, 0, &a.rows, &a.rows, a.at, &a.rows, pivots, &info);
  double sign = 1;
  for (int i = 0; i < a.rows; i++)
    if (pivots[i] != i + 1) sign = -sign;
  return sign;
}

/* The logarithm of the modulus of the diagonal's product, whose phase goes into `sign`. */
static double log_of_diagonal(tn_matrix a, double complex *sign) {
  double sum = 0;
  for (int i = 0; i < a.rows; i++) {
    double complex pivot = tn_matrix_get(a, i, i);
    double size = cabs(pivot);
    sum += log(size);
    *sign *= isinf(size) && !a.is_complex ? copysign(1, creal(pivot)) : pivot / size;
    if (size == 0) break; /* what follows may be anything */
  }
  if (sum == -INFINITY) *sign = 0;
  return sum;
}

static const char *log_determinant(tn_problem *p) {
  double complex sign = factor_for_determinant(p);
  tn_matrix_set(p->out[1], 0, 0, log_of_diagonal(p->in[0], &sign));
  tn_matrix_set(p->out[0], 0, 0, sign);
  return NULL;
}

static const char *determinant(tn_problem *p) {
  double complex sign = factor_for_determinant(p), product = sign;
  bool is_in_range = true;
  for (int i = 0; i < p->in[0].rows && is_in_range; i++) {
    product *= tn_matrix_get(p->in[0], i, i);
    is_in_range = isnormal(fabs(creal(product)) + fabs(cimag(product)));
  }
  if (!is_in_range) {
    double size = exp(log_of_diagonal(p->in[0], &sign));
    product = sign * size;
  }
  tn_matrix_set(p->out[0], 0, 0, product);
  return NULL;
}

static tn_status check_determinant(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_squares(call, 0, &a));
  for (size_t i = 0; i < tn_call_output_count(call); i++) TN_TRY(tn_call_set_shape(call, i, a.batch));
  return TN_OK;
}

static tn_status run_determinant(tn_call *call) {
  tn_method method = {tn_call_output_count(call) == 1 ? determinant : log_determinant,
                      1,
                      0,
                      false,
                      {"dgetrf_"},
                      {"zgetrf_"},
                      {"sgetrf_"}};
  return tn_linalg_run(call, &method, 0, NULL);
}

static const char *qr(tn_problem *p) {
  tn_matrix a = p->in[0], q = p->out[0], r = p->out[1];
  int rank = TN_MIN(a.rows, a.columns), length = 0, info = 0; /* only a bad argument would set it */
  double *scales = tn_problem_matrix(p, rank, 1).at, *work = tn_problem_workspace(p, &length);
  TN_LAPACK(p, 0, &a.rows, &a.columns, a.at, &a.rows, scales, work, &length, &info);
  for (int j = 0; j < r.columns; j++)
    for (int i = 0; i < r.rows; i++) tn_matrix_set(r, i, j, i <= j ? tn_matrix_get(a, i, j) : 0);
  tn_matrix_copy(q, a);
  TN_LAPACK(p, 1, &q.rows, &q.columns, &rank, q.at, &q.rows, scales, work, &length, &info);
  return NULL;
}

static tn_status check_qr(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_matrices(call, 0, &a));
  int64_t inner = tn_call_bool(call, "full_matrices") ? a.rows : TN_MIN(a.rows, a.columns);
  TN_TRY(tn_set_batch_shape(call, 0, a.batch, TN_SHAPE(a.rows, inner)));
  return tn_set_batch_shape(call, 1, a.batch, TN_SHAPE(inner, a.columns));
}

static tn_status run_qr(tn_call *call) {
  static const tn_method method = {
      qr, 1, 0, false, {"dgeqrf_", "dorgqr_"}, {"zgeqrf_", "zungqr_"}, {"sgeqrf_", "sorgqr_"}};
  return tn_linalg_run(call, &method, 2, NULL);
}

#define CHOLESKY(name) TN_LINALG_OP(name, "input: T", "output: T", TN_LINALG_TYPES, tn_check_squares, run_cholesky)
#define DETERMINANT(name, outputs)                                                                                     \
  TN_LINALG_OP(name, "input: T", outputs, TN_LINALG_TYPES, check_determinant, run_determinant)

static const tn_op_def ops[] = {
    CHOLESKY("Cholesky"),
    CHOLESKY("BatchCholesky"),
    DETERMINANT("MatrixDeterminant", "output: T"),
    DETERMINANT("BatchMatrixDeterminant", "output: T"),
    DETERMINANT("LogMatrixDeterminant", "sign: T, log_abs_determinant: T"),
    TN_LINALG_OP("Lu", "input: T", "lu: T, p: output_idx_type", TN_LINALG_TYPES ", output_idx_type: {indices} = int32",
                 check_lu, run_lu),
    TN_LINALG_OP("Qr", "input: T", "q: T, r: T", "full_matrices: bool = false, " TN_LINALG_TYPES, check_qr, run_qr),
};

tn_status tn_register_factor_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }
