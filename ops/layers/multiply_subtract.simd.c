#include "ops/layers/fake_quantize.h"
#include "ops/math/define.h"
#include <math.h>

LOOP(multiply_subtract) {
  const float *x = a, *y = b, *z = c;
  float *to = out;
  if (repeats) {
    float scale = *y, zero = *z;
    EACH_ELEMENT { to[i] = fmaf(x[i], scale, -zero); }
  } else {
    EACH_ELEMENT { to[i] = fmaf(x[i], y[i], -z[i]); }
  }
  return true;
}

const tn_loop TN_SIMD_NAME(tn_multiply_subtract) = multiply_subtract;
