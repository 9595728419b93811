/* Singular values and eigenvalues. LAPACK iterates for these, so it is never given a NaN or an infinity. */
#include "ops/linalg/rotations.h"
#include <math.h>
#include <stdlib.h>

/* TensorFlow too uses rotations up to here, so the vectors get its signs. */
enum { MOST_ROTATED_COLUMNS = 15 };

static const char not_finite[] = "holds a NaN or an infinity", not_converging[] = "made the iteration fail to converge";

static tn_matrix take_reals(tn_problem *p, int count) {
  return (tn_matrix){tn_problem_take(p, (size_t)count, sizeof(double)), 1, count, false, false};
}

/* Vectors that were not asked for are empty. */
static tn_status set_vectors_shape(tn_call *call, size_t output, const char *attr, tn_shape batch, tn_shape item) {
  return tn_call_bool(call, attr) ? tn_set_batch_shape(call, output, batch, item)
                                  : tn_call_set_shape(call, output, TN_SHAPE(0));
}

/* An oblong matrix first gives up a square triangle, by QR with pivoting along its longer side. */
static const char *svd_by_rotations(tn_problem *p) {
  tn_matrix a = p->in[0], square = a;
  bool is_wide = a.rows < a.columns;
  tn_matrix longer = p->out[is_wide ? 2 : 1], shorter = p->out[is_wide ? 1 : 2];
  tn_matrix_fill(longer, 0, 1);
  tn_matrix_fill(shorter, 0, a.rows == a.columns);
  if (is_wide) {
    a = tn_problem_matrix(p, a.columns, a.rows);
    for (int j = 0; j < a.columns; j++)
      for (int i = 0; i < a.rows; i++) tn_matrix_set(a, i, j, tn_matrix_get(p->in[0], j, i));
  }
  if (a.rows != a.columns) {
    int n = a.columns, order[MOST_ROTATED_COLUMNS] = {0}, length = 0, info = 0; /* only a bad argument would set it */
    square = tn_problem_matrix(p, n, n);
    double scales[MOST_ROTATED_COLUMNS], *work = tn_problem_workspace(p, &length);
    TN_LAPACK(p, 0, &a.rows, &n, a.at, &a.rows, order, scales, work, &length, &info);
    for (int j = 0; j < n; j++)
      for (int i = 0; i < n; i++)
        tn_matrix_set(square, is_wide ? j : i, is_wide ? i : j, i <= j ? tn_matrix_get(a, i, j) : 0);
    for (int j = 0; j < shorter.columns; j++) tn_matrix_set(shorter, order[j] - 1, j, 1);
    tn_matrix_copy(longer, a);
    if (longer.columns) TN_LAPACK(p, 1, &a.rows, &longer.columns, &n, longer.at, &a.rows, scales, work, &length, &info);
  }
  bool is_done = tn_rotate_to_singular_values(square, p->out[0].at, p->out[1], p->out[2], tn_problem_precision(p));
  return is_done ? NULL : not_converging;
}

static const char *svd(tn_problem *p) {
  tn_matrix a = p->in[0], u = p->out[1], v = p->out[2];
  int side = TN_MIN(a.rows, a.columns), length = 0, info = 0;
  if (!side || !tn_matrix_is_finite(a)) {
    for (int i = 0; i < 3; i++) tn_matrix_fill(p->out[i], side ? NAN : 0, side ? NAN : 1);
    return NULL;
  }
  if (!p->is_complex && a.columns <= MOST_ROTATED_COLUMNS) return svd_by_rotations(p);
  const char *wanted = u.columns > side || v.columns > side ? "A" : "S";
  if (!u.columns) wanted = "N";
  tn_matrix values = p->out[0] = take_reals(p, side), adjoint = tn_problem_matrix(p, v.columns, v.rows);
  int *integers = tn_problem_take(p, 8 * (size_t)side, sizeof(int));
  size_t real_count = (size_t)side * (5 * (size_t)TN_MAX(a.rows, a.columns) + 7);
  void *reals = p->is_complex ? tn_problem_take(p, real_count, sizeof(double)) : NULL;
  double *work = tn_problem_workspace(p, &length);
  TN_LAPACK(p, 0, wanted, &a.rows, &a.columns, a.at, &a.rows, values.at, u.at, &a.rows, adjoint.at,
            TN_INT(TN_MAX(adjoint.rows, 1)), work, &length, reals ? reals : integers, reals ? integers : &info, &info);
  for (int j = 0; j < v.columns; j++)
    for (int i = 0; i < v.rows; i++) tn_matrix_set(v, i, j, conj(tn_matrix_get(adjoint, j, i)));
  return info ? not_converging : NULL;
}

static tn_status check_svd(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_matrices(call, 0, &a));
  int64_t side = TN_MIN(a.rows, a.columns);
  bool is_full = tn_call_bool(call, "full_matrices");
  TN_TRY(tn_set_batch_shape(call, 0, a.batch, TN_SHAPE(side)));
  TN_TRY(set_vectors_shape(call, 1, "compute_uv", a.batch, TN_SHAPE(a.rows, is_full ? a.rows : side)));
  return set_vectors_shape(call, 2, "compute_uv", a.batch, TN_SHAPE(a.columns, is_full ? a.columns : side));
}

static tn_status run_svd(tn_call *call) {
  static const tn_method method = {svd, 1, 5, false, {"dgesdd_"}, {"zgesdd_"}, {NULL}};
  static const tn_method oblong = {svd, 1, 2, false, {"dgeqp3_", "dorgqr_"}, {NULL}, {NULL}};
  static const tn_method square = {.solve = svd, .matrices = 1};
  if (!tn_has_small_matrices(call, MOST_ROTATED_COLUMNS)) return tn_linalg_run(call, &method, 1, NULL);
  tn_shape shape = tn_input_shape(call, 0);
  return tn_linalg_run(call, tn_shape_dim(shape, -1) == tn_shape_dim(shape, -2) ? &square : &oblong, 1, NULL);
}

/* Replaces the input by the vectors. Of it, it reads the lower triangle. */
static const char *diagonalize(tn_problem *p, tn_matrix values, bool wants_vectors) {
  tn_matrix a = p->in[0];
  tn_matrix_clear_upper(a);
  if (!tn_matrix_is_finite(a)) return not_finite;
  if (!p->routines[0]) {
    p->in[0] = tn_problem_matrix(p, a.rows, wants_vectors ? a.rows : 0);
    return tn_rotate_to_eigenvalues(a, values.at, p->in[0], tn_problem_precision(p)) ? NULL : not_converging;
  }
  int integer_count = 5 * a.rows + 3, real_count = (2 * a.rows + 5) * a.rows + 1, length = 0, info = 0;
  int *integers = tn_problem_take(p, (size_t)integer_count, sizeof(int));
  double *reals = take_reals(p, p->is_complex ? real_count : 0).at, *work = tn_problem_workspace(p, &length);
  const char *wanted = wants_vectors ? "V" : "N";
  if (p->is_complex)
    TN_LAPACK(p, 0, wanted, "L", &a.rows, a.at, &a.rows, values.at, work, &length, reals, &real_count, integers,
              &integer_count, &info);
  else
    TN_LAPACK(p, 0, wanted, "L", &a.rows, a.at, &a.rows, values.at, work, &length, integers, &integer_count, &info);
  return info ? not_converging : NULL;
}

static const char *self_adjoint_eig(tn_problem *p) {
  bool wants_vectors = p->out[1].columns;
  p->out[0] = take_reals(p, p->in[0].rows);
  const char *reason = diagonalize(p, p->out[0], wants_vectors);
  p->out[1] = p->in[0];
  return reason;
}

static tn_status check_eig(tn_call *call) {
  tn_matrices a;
  TN_TRY(tn_read_squares(call, 0, &a));
  TN_TRY(tn_set_batch_shape(call, 0, a.batch, TN_SHAPE(a.rows)));
  return set_vectors_shape(call, 1, "compute_v", a.batch, TN_SHAPE(a.rows, a.rows));
}

static tn_status run_self_adjoint_eig(tn_call *call) {
  static const tn_method method = {self_adjoint_eig, 1, 3, false, {"dsyevd_"}, {"zheevd_"}, {NULL}};
  static const tn_method small = {.solve = self_adjoint_eig, .matrices = 1, .copies = 1};
  return tn_linalg_run(call, tn_has_small_matrices(call, TN_MOST_ROTATED) ? &small : &method, 1, NULL);
}

/* The first version gives the values in one row, and below them the vectors. */
static const char *stacked_eig(tn_problem *p) {
  tn_matrix a = p->in[0], values = take_reals(p, a.rows);
  const char *reason = diagonalize(p, values, true);
  if (reason) return reason;
  tn_matrix_copy(p->out[0], values);
  for (int j = 0; j < a.rows; j++)
    for (int i = 0; i < a.rows; i++) tn_matrix_set(p->out[0], i + 1, j, tn_matrix_get(a, i, j));
  return NULL;
}

static tn_status check_stacked_eig(tn_call *call) {
  tn_matrices a;
  int64_t rows = 0;
  TN_TRY(tn_read_squares(call, 0, &a));
  TN_TRY(tn_dims_add(call, a.rows, 1, &rows));
  return tn_set_batch_shape(call, 0, a.batch, TN_SHAPE(rows, a.rows));
}

static tn_status run_stacked_eig(tn_call *call) {
  static const tn_method method = {stacked_eig, 1, 3, false, {"dsyevd_"}, {"zheevd_"}, {NULL}};
  return tn_linalg_run(call, &method, 2, NULL);
}

typedef struct ranked {
  double modulus;
  int place;
} ranked;

static int compare_ranked(const void *left, const void *right) {
  const ranked *a = left, *b = right;
  return a->modulus == b->modulus ? a->place - b->place : (a->modulus > b->modulus) - (a->modulus < b->modulus);
}

/* In the order of rising modulus, as in TensorFlow. */
static const char *eig(tn_problem *p) {
  tn_matrix a = p->in[0];
  if (!tn_matrix_is_finite(a)) return not_finite;
  bool wants_vectors = p->out[1].columns;
  int n = a.rows, length = 0, info = 0;
  tn_matrix values = tn_problem_matrix(p, 1, n), vectors = tn_problem_matrix(p, n, n);
  ranked *order = tn_problem_take(p, (size_t)n, sizeof *order);
  double *reals = take_reals(p, 2 * n).at, *work = tn_problem_workspace(p, &length);
  TN_LAPACK(p, 0, "N", wants_vectors ? "V" : "N", &n, a.at, &n, values.at, vectors.at, &n, vectors.at, &n, work,
            &length, reals, &info);
  if (info) return not_converging;
  for (int j = 0; j < n; j++) order[j] = (ranked){cabs(tn_matrix_get(values, 0, j)), j};
  qsort(order, (size_t)n, sizeof *order, compare_ranked);
  for (int j = 0; j < n; j++) {
    tn_matrix_set(p->out[0], 0, j, tn_matrix_get(values, 0, order[j].place));
    for (int i = 0; wants_vectors && i < n; i++)
      tn_matrix_set(p->out[1], i, j, tn_matrix_get(vectors, i, order[j].place));
  }
  return NULL;
}

static tn_status run_eig(tn_call *call) {
  static const tn_method method = {eig, 1, 1, true, {NULL}, {"zgeev_"}, {NULL}};
  return tn_linalg_run(call, &method, 1, NULL);
}

#define SVD(name)                                                                                                      \
  TN_LINALG_OP(name, "input: T", "s: T, u: T, v: T",                                                                   \
               "compute_uv: bool = true, full_matrices: bool = false, " TN_LINALG_TYPES, check_svd, run_svd)
#define SELF_ADJOINT_EIG(name)                                                                                         \
  TN_LINALG_OP(name, "input: T", "e: T, v: T", "compute_v: bool = true, " TN_LINALG_TYPES, check_eig,                  \
               run_self_adjoint_eig)
#define STACKED_EIG(name) TN_LINALG_OP(name, "input: T", "output: T", "T: {floats}", check_stacked_eig, run_stacked_eig)

static const tn_op_def ops[] = {
    SVD("Svd"),
    SVD("BatchSvd"),
    SELF_ADJOINT_EIG("SelfAdjointEigV2"),
    SELF_ADJOINT_EIG("BatchSelfAdjointEigV2"),
    STACKED_EIG("SelfAdjointEig"),
    STACKED_EIG("BatchSelfAdjointEig"),
    TN_LINALG_OP("Eig", "input: T", "e: Tout, v: Tout",
                 "compute_v: bool = true, " TN_LINALG_TYPES ", Tout: {complexes}", check_eig, run_eig),
};

tn_status tn_register_spectrum_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }
