/* Matrix products of any numeric type but the 16-bit floats. */
#ifndef TENON_OPS_NN_GEMM_H
#define TENON_OPS_NN_GEMM_H

#include <tenon/kernel.h>

/* OpenBLAS counts in an int. */
#define TN_GEMM_MAX_SIZE INT32_MAX

/* c[rows, columns] = a[rows, depth] b[depth, columns]. No size is 0. */
typedef struct tn_gemm {
  tn_dtype dtype;
  size_t rows, columns, depth;
  size_t a_stride, b_stride, c_stride; /* between the rows as they are stored, in elements */
  bool transpose_a, transpose_b;
  bool conjugate; /* whatever is transposed */
} tn_gemm;

/* Fails the op if that type needs OpenBLAS and it is missing. Integers and float32 can do with a plain loop. */
tn_status tn_gemm_require(tn_call *call, tn_dtype dtype);

/* Whether there is OpenBLAS. Like the question below, it loads the library, so ask last. */
bool tn_gemm_is_fast(void);

/* Whether OpenBLAS splits a product of that type over threads of its own. */
bool tn_gemm_uses_threads(tn_dtype dtype);

/* For a type that has passed tn_gemm_require. Integers wrap around. */
void tn_gemm_run(const tn_gemm *gemm, const void *a, const void *b, void *c);

#endif
