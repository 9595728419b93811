/* Between float32 and integers that stand for (integer - zero) * scale. */
#ifndef TENON_OPS_QUANTIZE_LINEAR_LOOPS_H
#define TENON_OPS_QUANTIZE_LINEAR_LOOPS_H

#include "executor/tensor/tensor.h"
#include "ops/simd.h"

/* Each element has its own scale and zero if `varies`; otherwise all have the first. */
typedef void (*tn_linear_loop)(size_t count, void *to, const void *from, const float *scales, const void *zeros,
                               bool varies);

/* By the integers' type. Quantising rounds ties to even and saturates; NaN becomes the lowest integer. */
typedef struct tn_linear_loops {
  tn_linear_loop quantize[TN_DTYPE_LIMIT], dequantize[TN_DTYPE_LIMIT];
} tn_linear_loops;

TN_SIMD_DECLARE(const tn_linear_loops, tn_linear_loops);

#endif
