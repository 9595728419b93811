#include "ops/nn/gemm.h"
#include "executor/tensor/tensor.h"
#include "ops/blas.h"
#include <string.h>

/* Signed and unsigned integers wrap alike, so one loop serves each width. */
#define PLAIN_PRODUCT(name, type, wide)                                                                                \
  static void name(const tn_gemm *gemm, const type *a, const type *b, type *c) {                                       \
    size_t a_row = gemm->transpose_a ? 1 : gemm->a_stride, a_step = gemm->transpose_a ? gemm->a_stride : 1;            \
    size_t b_step = gemm->transpose_b ? 1 : gemm->b_stride, b_column = gemm->transpose_b ? gemm->b_stride : 1;         \
    size_t columns = gemm->columns;                                                                                    \
    for (size_t row = 0; row < gemm->rows; row++, c += gemm->c_stride) {                                               \
      memset(c, 0, columns * sizeof *c);                                                                               \
      for (size_t k = 0; k < gemm->depth; k++) {                                                                       \
        wide factor = a[row * a_row + k * a_step];                                                                     \
        for (size_t i = 0; i < columns; i++) c[i] = (type)(c[i] + factor * b[k * b_step + i * b_column]);              \
      }                                                                                                                \
    }                                                                                                                  \
  }

PLAIN_PRODUCT(multiply_8, uint8_t, uint32_t)
PLAIN_PRODUCT(multiply_16, uint16_t, uint32_t)
PLAIN_PRODUCT(multiply_32, uint32_t, uint32_t)
PLAIN_PRODUCT(multiply_64, uint64_t, uint64_t)
PLAIN_PRODUCT(multiply_floats, float, float)

static void multiply_integers(const tn_gemm *gemm, const void *a, const void *b, void *c) {
  switch (tn_dtype_sizes[gemm->dtype]) {
  case 1: multiply_8(gemm, a, b, c); break;
  case 2: multiply_16(gemm, a, b, c); break;
  case 4: multiply_32(gemm, a, b, c); break;
  default: multiply_64(gemm, a, b, c);
  }
}

/* gemm packs its operands first, which takes several times as long as one row's arithmetic. */
static void multiply_row(const tn_blas *blas, const tn_gemm *gemm, const void *a, const void *b, void *c) {
  CBLAS_TRANSPOSE form = gemm->transpose_b ? CblasNoTrans : CblasTrans;
  int height = (int)(gemm->transpose_b ? gemm->columns : gemm->depth);
  int width = (int)(gemm->transpose_b ? gemm->depth : gemm->columns);
  int a_step = gemm->transpose_a ? (int)gemm->a_stride : 1, b_stride = (int)gemm->b_stride;
  /* Some versions scale the old contents by 0, which would keep a NaN. */
  memset(c, 0, gemm->columns * tn_dtype_sizes[gemm->dtype]);
  if (gemm->dtype == TN_FLOAT32)
    blas->cblas_sgemv(CblasRowMajor, form, height, width, 1, b, b_stride, a, a_step, 1, c, 1);
  else
    blas->cblas_dgemv(CblasRowMajor, form, height, width, 1, b, b_stride, a, a_step, 1, c, 1);
}

static void multiply_matrices(const tn_blas *blas, const tn_gemm *gemm, const void *a, const void *b, void *c) {
  CBLAS_TRANSPOSE flipped = gemm->conjugate && tn_dtype_in(gemm->dtype, TN_COMPLEXES) ? CblasConjTrans : CblasTrans;
  CBLAS_TRANSPOSE a_form = gemm->transpose_a ? flipped : CblasNoTrans;
  CBLAS_TRANSPOSE b_form = gemm->transpose_b ? flipped : CblasNoTrans;
  int m = (int)gemm->rows, n = (int)gemm->columns, k = (int)gemm->depth;
  int lda = (int)gemm->a_stride, ldb = (int)gemm->b_stride, ldc = (int)gemm->c_stride;
  switch (gemm->dtype) {
  case TN_FLOAT32: blas->cblas_sgemm(CblasRowMajor, a_form, b_form, m, n, k, 1, a, lda, b, ldb, 0, c, ldc); break;
  case TN_FLOAT64: blas->cblas_dgemm(CblasRowMajor, a_form, b_form, m, n, k, 1, a, lda, b, ldb, 0, c, ldc); break;
  case TN_COMPLEX64:
    blas->cblas_cgemm(CblasRowMajor, a_form, b_form, m, n, k, (float[]){1, 0}, a, lda, b, ldb, (float[]){0, 0}, c, ldc);
    break;
  default:
    blas->cblas_zgemm(CblasRowMajor, a_form, b_form, m, n, k, (double[]){1, 0}, a, lda, b, ldb, (double[]){0, 0}, c,
                      ldc);
  }
}

tn_status tn_gemm_require(tn_call *call, tn_dtype dtype) {
  if (dtype == TN_FLOAT32 || tn_dtype_in(dtype, TN_INTEGERS) || tn_blas_require(call)) return TN_OK;
  return tn_call_status(call);
}

bool tn_gemm_is_fast(void) { return tn_blas_load() != NULL; }

bool tn_gemm_uses_threads(tn_dtype dtype) {
  return !tn_dtype_in(dtype, TN_INTEGERS) && tn_blas_load() && tn_blas_has_threads();
}

void tn_gemm_run(const tn_gemm *gemm, const void *a, const void *b, void *c) {
  if (tn_dtype_in(gemm->dtype, TN_INTEGERS)) {
    multiply_integers(gemm, a, b, c);
    return;
  }
  const tn_blas *blas = tn_blas_load();
  if (!blas) {
    multiply_floats(gemm, a, b, c);
    return;
  }
  int entered = tn_blas_enter();
  if (gemm->rows == 1 && tn_dtype_in(gemm->dtype, TN_FLOATS))
    multiply_row(blas, gemm, a, b, c);
  else
    multiply_matrices(blas, gemm, a, b, c);
  tn_blas_leave(entered);
}
