/* The only way to OpenBLAS, which is loaded when an op first needs it. See "OpenBLAS" in docs/embedding.md. */
#ifndef TENON_OPS_BLAS_H
#define TENON_OPS_BLAS_H

#include <cblas.h>
#include <tenon/kernel.h>

#define TN_BLAS_FUNCTIONS(X)                                                                                           \
  X(cblas_sgemv)                                                                                                       \
  X(cblas_dgemv)                                                                                                       \
  X(cblas_sgemm)                                                                                                       \
  X(cblas_dgemm)                                                                                                       \
  X(cblas_cgemm)                                                                                                       \
  X(cblas_zgemm)                                                                                                       \
  X(openblas_get_num_threads)

typedef struct tn_blas {
#define TN_BLAS_FIELD(name) __typeof__(name) *(name);
  TN_BLAS_FUNCTIONS(TN_BLAS_FIELD)
#undef TN_BLAS_FIELD
} tn_blas;

/* Loads the library if need be, from any thread. Both give NULL if it is missing; the second then fails the op. */
const tn_blas *tn_blas_load(void);
const tn_blas *tn_blas_require(tn_call *call);

/* Any other function, such as one of LAPACK; or NULL, and the op fails. */
void *tn_blas_find(tn_call *call, const char *name);

/* These are for a library that has loaded. Calls into it stand between enter and leave, which keep it on this thread
 * unless the program has given it threads of its own. */
bool tn_blas_has_threads(void);
int tn_blas_enter(void);
void tn_blas_leave(int entered);

#endif
