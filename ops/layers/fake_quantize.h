/* The evenly spaced values to which fake quantisation rounds. */
#ifndef TENON_OPS_LAYERS_FAKE_QUANTIZE_H
#define TENON_OPS_LAYERS_FAKE_QUANTIZE_H

#include "ops/math/loops.h"

/* x becomes round((min(max(x, low), high) - shift) * inverse_step - zero) * step. */
typedef struct tn_grid {
  double low, high, shift, inverse_step, zero, step;
} tn_grid;

/* That of the FakeQuantWithMinMax ops, whose range is nudged so as to hold 0. They round halves up. */
tn_grid tn_nudged_grid(float min, float max, int bits, bool is_narrow);

/* a * b - c in float32, rounded once. Either b and c are both repeated, or no operand is. */
TN_SIMD_DECLARE(const tn_loop, tn_multiply_subtract);

#endif
