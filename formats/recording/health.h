/* Scans of a tensor's numbers. */
#ifndef TENON_FORMATS_RECORDING_HEALTH_H
#define TENON_FORMATS_RECORDING_HEALTH_H

#include "executor/tensor/tensor.h"
#include "ops/simd.h"
#include <tenon/numerics.h>

typedef struct tn_tally {
  double minimum, maximum;
  long double sum; /* that of finite doubles may not fit a double */
  uint64_t nans, negative_infinities, positive_infinities, negatives, zeros;
} tn_tally;

/* By the type of the numbers, so none for the complex types. */
typedef struct tn_scans {
  void (*tally[TN_DTYPE_LIMIT])(const void *numbers, size_t count, tn_tally *tally);
  /* The place of the first NaN, or else of the first infinity; `count` if there is none. Float types only. */
  size_t (*find[TN_DTYPE_LIMIT])(const void *numbers, size_t count, bool nan);
} tn_scans;

TN_SIMD_DECLARE(const tn_scans, tn_health_scans);

/* The type of an element's numbers, and how many it has. */
static inline tn_dtype tn_part_dtype(tn_dtype dtype) {
  if (dtype == TN_COMPLEX64) return TN_FLOAT32;
  return dtype == TN_COMPLEX128 ? TN_FLOAT64 : dtype;
}
static inline size_t tn_part_count(tn_dtype dtype) { return tn_dtype_in(dtype, TN_COMPLEXES) ? 2 : 1; }

/* For a concrete tensor of a plain type. */
tn_health tn_health_of(const tn_context *context, const tn_tensor *tensor);

/* Whether a tensor of any type holds a NaN, or else an infinity; stores the place of the first among its numbers. */
bool tn_find_special(const tn_context *context, const tn_tensor *tensor, bool nan, size_t *place);

/* One of a concrete, plain tensor's numbers. */
double tn_part_at(const tn_tensor *tensor, size_t place);

#endif
