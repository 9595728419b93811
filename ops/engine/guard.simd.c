#include "ops/engine/guard.h"

TN_INLINE tn_ints hazards_of(tn_floats x) {
  tn_ints bits = (tn_ints)x, magnitude = bits & INT32_MAX;
  return ((magnitude > (tn_ints)tn_splat(TN_LARGEST_ORDINARY)) & TN_HAZARD_LARGE) |
         ((magnitude == 0) & TN_HAZARD_ZERO) | ((bits == INT32_MIN) & TN_HAZARD_MINUS_ZERO);
}

static unsigned find_hazards(const float *x, size_t count) {
  size_t whole = count - count % TN_LANES;
  tn_floats rest = tn_splat(1);
  memcpy(&rest, x + whole, (count - whole) * sizeof *x);
  tn_ints found = hazards_of(rest);
  for (size_t i = 0; i < whole; i += TN_LANES) found |= hazards_of(tn_load(x + i));
  unsigned hazards = 0;
  for (int lane = 0; lane < TN_LANES; lane++) hazards |= (unsigned)found[lane];
  return hazards;
}

const tn_hazard_finder TN_SIMD_NAME(tn_find_hazards) = find_hazards;
