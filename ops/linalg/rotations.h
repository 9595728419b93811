/* Spectra of small real matrices, by plane rotations. LAPACK takes longer to set such a problem up than to solve it.
 * The elements must be finite. Both give false if they do not converge to the relative `precision`. */
#ifndef TENON_OPS_LINALG_ROTATIONS_H
#define TENON_OPS_LINALG_ROTATIONS_H

#include "ops/linalg/batch.h"

enum { TN_MOST_ROTATED = 32 }; /* rows of `a` */

/* Finds the singular values of the square `a`, falling, and multiplies the first columns of `u` and `v` by its vectors.
 * Those two may be empty. */
bool tn_rotate_to_singular_values(tn_matrix a, double *values, tn_matrix u, tn_matrix v, double precision);

/* Finds the eigenvalues of the symmetric matrix whose lower triangle `a` has, rising. `vectors` may be empty. */
bool tn_rotate_to_eigenvalues(tn_matrix a, double *values, tn_matrix vectors, double precision);

#endif
