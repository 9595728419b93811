/* Layer norm and RMS norm, as one step of a plan. Its arithmetic is that of the ops which it stands for, to the bit. */
#ifndef TENON_OPS_MATH_NORMALIZE_H
#define TENON_OPS_MATH_NORMALIZE_H

#include "ops/math/loops.h"

/* With d = x - mean and s = sqrt(mean(d^2) + epsilon) for each row. The forms differ once something overflows. */
typedef enum tn_normalize_form {
  TN_NORMALIZE_MULTIPLYING, /* d * (1 / s) * scale + offset */
  TN_NORMALIZE_DIVIDING,    /* d / s * scale + offset */
  TN_NORMALIZE_FOLDED,      /* x * f + (offset - mean * f), with f = 1 / s * scale */
} tn_normalize_form;

enum { TN_LONGEST_NORMALIZED = 256 * TN_ROW_PIECE };

typedef struct tn_normalizing {
  size_t length; /* of a row */
  tn_normalize_form form;
  bool centers; /* or else the mean is taken for 0 */
  float epsilon;
  const float *scale, *offset; /* rows; the folded form has both, and the others none, a scale, or both */
} tn_normalizing;

/* `out` is apart from `in`. */
typedef void (*tn_normalize_loop)(const tn_normalizing *how, size_t rows, const float *in, float *out);

TN_SIMD_DECLARE(const tn_normalize_loop, tn_normalize);

#endif
