/* Ops that work on each matrix of a batch, through LAPACK. An op's function sees one set of matrices at a time, by
 * columns and in double precision, real or complex, unless it has routines for float32. */
#ifndef TENON_OPS_LINALG_BATCH_H
#define TENON_OPS_LINALG_BATCH_H

#include <complex.h>
#include <float.h>
#include <tenon/kit.h>

enum { TN_MOST_MATRICES = 4, TN_MOST_ROUTINES = 3 };

/* Up to this side, a call of LAPACK takes longer than a plain loop takes for the arithmetic. */
enum { TN_SMALL_SIDE = 6 };

typedef struct tn_matrix {
  double *at; /* pairs if it is complex, and floats if it is single */
  int rows, columns;
  bool is_complex, is_single;
} tn_matrix;

static inline size_t tn_matrix_index(tn_matrix a, int row, int column) {
  return (size_t)column * (size_t)a.rows + (size_t)row;
}

static inline double complex tn_matrix_get(tn_matrix a, int row, int column) {
  size_t index = tn_matrix_index(a, row, column);
  if (a.is_single) return ((float *)a.at)[index];
  return a.is_complex ? ((double complex *)a.at)[index] : a.at[index];
}

/* A real matrix takes the real part. */
static inline void tn_matrix_set(tn_matrix a, int row, int column, double complex value) {
  size_t index = tn_matrix_index(a, row, column);
  if (a.is_complex)
    ((double complex *)a.at)[index] = value;
  else if (a.is_single)
    ((float *)a.at)[index] = (float)creal(value);
  else
    a.at[index] = creal(value);
}

static inline void tn_swap_numbers(double *a, double *b) {
  double kept = *a;
  *a = *b;
  *b = kept;
}

/* Fills a matrix with one value, and its diagonal with another. */
void tn_matrix_fill(tn_matrix a, double complex value, double complex diagonal);

/* Copies the corner that both have. */
void tn_matrix_copy(tn_matrix to, tn_matrix from);

void tn_matrix_clear_upper(tn_matrix a);
bool tn_matrix_is_finite(tn_matrix a); /* of doubles */

/* One item of the batch. */
typedef struct tn_problem {
  const struct tn_method *method;
  const void *settings; /* as given to tn_linalg_run */
  tn_dtype dtype;
  bool is_complex, is_single;
  tn_matrix in[TN_MOST_MATRICES];  /* which may be changed */
  tn_matrix out[TN_MOST_MATRICES]; /* unset; a vector is one row, and a scalar has one element */
  void *routines[TN_MOST_ROUTINES];
  char *spare, *end;
} tn_problem;

static inline double tn_problem_precision(const tn_problem *problem) {
  return problem->dtype == TN_FLOAT64 || problem->dtype == TN_COMPLEX128 ? DBL_EPSILON : FLT_EPSILON;
}

typedef struct tn_method {
  /* Fills or replaces the outputs. Returns NULL, or what is wrong with the matrix, to follow "the matrix". */
  const char *(*solve)(tn_problem *problem);
  size_t matrices; /* the leading inputs that are batches */
  int copies;      /* of input 0 that it needs room for, LAPACK's workspace included */
  bool is_complex; /* even for real tensors */
  const char *real_routines[TN_MOST_ROUTINES], *complex_routines[TN_MOST_ROUTINES];
  const char *single_routines[TN_MOST_ROUTINES]; /* optional, where the speed is worth it */
} tn_method;

/* Unset working memory: `count` elements of `size` bytes; a matrix; and all that is left, as LAPACK's `work`. */
void *tn_problem_take(tn_problem *problem, size_t count, size_t size);
tn_matrix tn_problem_matrix(tn_problem *problem, int rows, int columns);
double *tn_problem_workspace(const tn_problem *problem, int *length);

/* Calls one of the method's routines, whose arguments are all pointers; TN_INT makes one. */
#define TN_LAPACK(problem, routine, ...)                                                                               \
  tn_lapack_call((problem)->routines[routine], sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *),                 \
                 (const void *[]){__VA_ARGS__})
#define TN_INT(value) (&(int){value})
void tn_lapack_call(void *routine, size_t count, const void *const *arguments);

/* For a check: requires a batch of matrices, or of square ones, and gives its parts as far as they are known. */
typedef struct tn_matrices {
  tn_shape batch;
  int64_t rows, columns;
} tn_matrices;

tn_status tn_read_matrices(tn_call *call, size_t input, tn_matrices *found);
tn_status tn_read_squares(tn_call *call, size_t input, tn_matrices *found);

/* For a kernel: whether input 0 holds real matrices of at most that many columns. */
bool tn_has_small_matrices(const tn_call *call, int most);

/* Sets an output to `batch` followed by `item`. */
tn_status tn_set_batch_shape(tn_call *call, size_t output, tn_shape batch, tn_shape item);

/* A whole check, for an op that takes square matrices and gives the same. */
tn_status tn_check_squares(tn_call *call);

/* The whole kernel. Output 0 tells the batch, after which it has `item_rank` dimensions. Inputs broadcast to it. */
tn_status tn_linalg_run(tn_call *call, const tn_method *method, int item_rank, const void *settings);

#define TN_LINALG_OP(...) TN_OP_ROW(TN_OP_BORROWS, __VA_ARGS__)
#define TN_LINALG_TYPES "T: {floats, complexes}"

/* The table of each file. */
tn_status tn_register_diagonal_ops(tn_scope *s);
tn_status tn_register_factor_ops(tn_scope *s);
tn_status tn_register_matrix_function_ops(tn_scope *s);
tn_status tn_register_solve_ops(tn_scope *s);
tn_status tn_register_spectrum_ops(tn_scope *s);

#endif
