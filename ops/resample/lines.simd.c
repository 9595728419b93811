/* Products and sums are rounded apart, as TensorFlow's are. */
#include "ops/resample/lines.h"

TN_INLINE void mix(float *to, const float *first, const float *second, float share, size_t size) {
  size_t i = 0;
  for (; i + TN_LANES <= size; i += TN_LANES) {
    tn_floats start = tn_load(first + i);
    tn_store(to + i, start + (tn_load(second + i) - start) * share);
  }
  if (size - i > 4) {
    tn_floats start = tn_load_first(first + i, size - i);
    tn_store_first(to + i, start + (tn_load_first(second + i, size - i) - start) * share, size - i);
    return;
  }
#pragma GCC unroll 4
  for (; i < size; i++) to[i] = first[i] + (second[i] - first[i]) * share;
}

TN_INLINE void blend_runs(float *to, const float *from, size_t size, const tn_resampled_axis *axis, size_t begin,
                          size_t end) {
  for (const tn_tap *tap = axis->taps + 2 * begin, *last = axis->taps + 2 * end; tap < last; tap += 2, to += size)
    mix(to, from + tap[0].input * size, from + tap[1].input * size, tap[1].weight, size);
}

TN_INLINE void weigh_runs(float *to, const float *from, size_t size, const tn_resampled_axis *axis, size_t begin,
                          size_t end) {
  for (size_t output = begin; output < end; output++, to += size) {
    const tn_tap *first = axis->taps + output * axis->most_taps, *last = first + axis->counts[output];
    size_t i = 0;
    for (; i + TN_LANES <= size; i += TN_LANES) {
      tn_floats sum = {0};
      for (const tn_tap *tap = first; tap < last; tap++) sum += tn_load(from + tap->input * size + i) * tap->weight;
      tn_store(to + i, sum);
    }
#pragma GCC unroll 3
    for (; i < size; i++) {
      float sum = 0;
      for (const tn_tap *tap = first; tap < last; tap++) sum += from[tap->input * size + i] * tap->weight;
      to[i] = sum;
    }
  }
}

/* Grey and colour pixels get loops of their own. */
#define DEFINE_LOOP(name)                                                                                              \
  static void name(float *to, const float *from, size_t size, const tn_resampled_axis *axis, size_t begin,             \
                   size_t end) {                                                                                       \
    switch (size) {                                                                                                    \
    case 1: name##_runs(to, from, 1, axis, begin, end); break;                                                         \
    case 3: name##_runs(to, from, 3, axis, begin, end); break;                                                         \
    default: name##_runs(to, from, size, axis, begin, end);                                                            \
    }                                                                                                                  \
  }

DEFINE_LOOP(blend)
DEFINE_LOOP(weigh)

const tn_line_loops TN_SIMD_NAME(tn_line_loops) = {blend, weigh, mix};
