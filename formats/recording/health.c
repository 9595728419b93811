#include "formats/recording/health.h"
#include <math.h>

tn_health tn_health_of(const tn_context *context, const tn_tensor *tensor) {
  size_t count = tensor->count * tn_part_count(tensor->dtype);
  tn_tally tally = {.minimum = INFINITY, .maximum = -INFINITY};
  TN_SIMD_PICK(context, tn_health_scans)->tally[tn_part_dtype(tensor->dtype)](tensor->data, count, &tally);

  uint64_t finite = count - tally.nans - tally.negative_infinities - tally.positive_infinities;
  tn_health health = {.minimum = NAN,
                      .maximum = NAN,
                      .mean = NAN,
                      .nans = tally.nans,
                      .negative_infinities = tally.negative_infinities,
                      .positive_infinities = tally.positive_infinities,
                      .negatives = tally.negatives,
                      .zeros = tally.zeros,
                      .positives = finite - tally.negatives - tally.zeros};
  if (finite) {
    /* Adding zero makes -0 into 0, which vector code of different widths would else disagree on. */
    health.minimum = tally.minimum + 0.0;
    health.maximum = tally.maximum + 0.0;
    double mean = (double)(tally.sum / finite);
    health.mean = TN_MIN(TN_MAX(mean, health.minimum), health.maximum);
  }
  return health;
}

tn_status tn_tensor_health(tn_scope *s, const tn_tensor *tensor, tn_health *health) {
  if (!s || !tensor || !health) return tn_fail_null(s, tensor ? "health" : "tensor");
  if (!tensor->data) return tn_fail(s, TN_INVALID_ARGUMENT, "only a concrete tensor has a health");
  if (!tn_dtype_in(tensor->dtype, TN_PLAIN))
    return tn_fail(s, TN_INVALID_ARGUMENT, "a %s tensor holds no numbers, so it has no health",
                   tn_dtype_name(tensor->dtype));
  *health = tn_health_of(s->context, tensor);
  return TN_OK;
}

bool tn_find_special(const tn_context *context, const tn_tensor *tensor, bool nan, size_t *place) {
  if (!tensor->data || !tn_dtype_in(tensor->dtype, TN_FLOATS | TN_COMPLEXES)) return false;
  size_t count = tensor->count * tn_part_count(tensor->dtype);
  *place = TN_SIMD_PICK(context, tn_health_scans)->find[tn_part_dtype(tensor->dtype)](tensor->data, count, nan);
  return *place < count;
}

double tn_part_at(const tn_tensor *tensor, size_t place) {
  switch (tn_part_dtype(tensor->dtype)) {
  case TN_FLOAT32: return ((const float *)tensor->data)[place];
  case TN_FLOAT64: return ((const double *)tensor->data)[place];
  default: return tn_tensor_number(tensor, place);
  }
}
