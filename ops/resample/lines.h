/* The resampler's vector loops. */
#ifndef TENON_OPS_RESAMPLE_LINES_H
#define TENON_OPS_RESAMPLE_LINES_H

#include "ops/resample/resampler.h"
#include "ops/simd.h"

typedef struct tn_line_loops {
  /* Each makes outputs [begin, end) of an axis from inputs that are runs of `size` floats. Output `begin` goes to `to`.
   */
  void (*blend)(float *to, const float *from, size_t size, const tn_resampled_axis *axis, size_t begin, size_t end);
  void (*weigh)(float *to, const float *from, size_t size, const tn_resampled_axis *axis, size_t begin, size_t end);
  /* Goes `share` of the way from one run to another. */
  void (*mix)(float *to, const float *first, const float *second, float share, size_t size);
} tn_line_loops;

TN_SIMD_DECLARE(const tn_line_loops, tn_line_loops);

#endif
