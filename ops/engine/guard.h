/* Back ends are fast because they do not care for NaN, infinities and the sign of zero: clamps, pools and quantization
 * make numbers of them. So a network is proved free of those where it can be, and elsewhere its values are looked at
 * on each run. If one is amiss, the fallback gives the result. */
#ifndef TENON_OPS_ENGINE_GUARD_H
#define TENON_OPS_ENGINE_GUARD_H

#include "executor/base/scope.h"
#include "ops/simd.h"
#include <tenon/backend.h>

#define TN_LARGEST_ORDINARY 0x1p32f

/* What may be amiss with an element. NaN counts as large. */
enum { TN_HAZARD_LARGE = 1, TN_HAZARD_ZERO = 2, TN_HAZARD_MINUS_ZERO = 4 };

typedef struct tn_guarded {
  size_t count;
  unsigned hazards; /* that it must not hold */
} tn_guarded;

typedef struct tn_guard {
  bool never_passes;  /* for the sake of some constant */
  size_t count;       /* of the network's inputs and outputs */
  tn_guarded *values; /* for each of those */
} tn_guard;

/* Fills the guard, in `arena`. The inner values that it looks at become further outputs, listed in `scratch`. */
tn_status tn_guard_make(tn_scope *s, tn_arena *arena, tn_arena *scratch, tn_network *network, tn_guard *guard);

/* Whether the values from `first` up to `end` are free of their hazards. `data` starts with the first input. */
bool tn_guard_passes(const tn_context *context, const tn_guard *guard, float *const *data, size_t first, size_t end);

/* Gives all the hazards that some floats hold. */
typedef unsigned (*tn_hazard_finder)(const float *x, size_t count);
TN_SIMD_DECLARE(const tn_hazard_finder, tn_find_hazards);

#endif
