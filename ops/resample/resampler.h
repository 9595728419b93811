/* The one resampler. An op says, for each axis apart, which inputs make each output; this does the rest. */
#ifndef TENON_OPS_RESAMPLE_RESAMPLER_H
#define TENON_OPS_RESAMPLE_RESAMPLER_H

#include "executor/op/call.h"

typedef enum tn_resampling {
  TN_RESAMPLE_PICK,  /* an output is a copy of its one tap, in any type */
  TN_RESAMPLE_BLEND, /* it lies between two taps, at the share of the way that is the second one's weight */
  TN_RESAMPLE_WEIGH  /* it is the weighted sum of its taps */
} tn_resampling;

typedef struct tn_tap {
  size_t input;
  float weight;
} tn_tap;

typedef struct tn_resampled_axis {
  size_t inputs, outputs; /* both positive */
  size_t most_taps;       /* of one output: 1 to pick, 2 to blend */
  tn_tap *taps;           /* those of output i start at i * most_taps */
  size_t *counts;         /* of each output's taps; only to weigh */
} tn_resampled_axis;

/* For images with their channels last. With channels first, take each channel as an image. */
typedef struct tn_resampler {
  tn_resampling method;
  size_t pixel_bytes; /* of float32 channels, unless it picks */
  tn_resampled_axis y, x;
  float *lines;
} tn_resampler;

/* Takes the call's memory for a resampler whose method and sizes are set. The caller then fills in the taps. */
tn_status tn_resampler_allocate(tn_call *call, tn_resampler *resampler);

/* Resamples `count` images, on the context's threads. */
void tn_resample(const tn_call *call, const tn_resampler *resampler, const void *from, void *to, size_t count);

/* The input under a position that counts in pixels, or the nearest one. */
static inline size_t tn_input_under(const tn_resampled_axis *axis, float position) {
  if (position >= (float)axis->inputs) return axis->inputs - 1;
  return position > 0 ? TN_MIN((size_t)position, axis->inputs - 1) : 0;
}

/* Keys's cubic, whose slope at a distance of 1 is `a`. */
static inline float tn_cubic_weight(double x, double a) {
  if (x >= 2) return 0;
  return (float)(x >= 1 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : ((a + 2) * x - (a + 3)) * x * x + 1);
}

/* Sets the taps of an output to blend the two inputs around a position. */
void tn_blend_at(const tn_resampled_axis *axis, size_t output, float position);

/* Scales an output's weights so that they add up to 1; or to zero, if their sum is next to nothing. */
void tn_normalize_taps(const tn_resampled_axis *axis, size_t output);

#endif
