/* The arithmetic on 8-bit values. Sums are exact, and all that follows them is rounded alike, so every level gives the
 * same bits. An int8 is read and written as the uint8 that is 128 more; zero points are given in that form. */
#ifndef TENON_OPS_INT8_KERNELS_H
#define TENON_OPS_INT8_KERNELS_H

#include "ops/nn/window.h"
#include "ops/simd.h"

enum {
  TN_INT8_SPAN = 4,    /* vectors of channels that are finished together */
  TN_INT8_COLUMNS = 32 /* of a depthwise strip, at most */
};

/* Where words hold 16-bit values, a 3 x 3 convolution is done in Winograd's form, which is exact in integers: a square
 * of 2 x 2 outputs takes 16 products in place of 36. The packed weights have a run for each of the 16 points. */
enum { TN_INT8_POINTS = 16, TN_INT8_SQUARES = 30 /* that are worked on together, at most */ };

/* The bytes of one point of one square. */
static inline size_t tn_int8_point_bytes(size_t channels) { return tn_round_up(channels * sizeof(int16_t), 32); }

/* From one point to the next: a little more than it needs, so that they fall into different sets of the cache. */
static inline size_t tn_int8_point_step(size_t point_bytes) { return TN_INT8_SQUARES * point_bytes + TN_ALIGNMENT; }

/* What turns a stored byte into that uint8, and back. */
static inline uint8_t tn_int8_flip(tn_dtype dtype) { return dtype == TN_INT8 ? 0x80 : 0; }

/* Bytes that stand for (byte - zero) * scale. */
typedef struct tn_int8_grid {
  float scale;
  int32_t zero;
  uint8_t flip;
} tn_int8_grid;

/* The last step to bytes: a value is clamped, rounded, moved by the zero and saturated. */
typedef struct tn_int8_rounding {
  float low, high;
  int32_t zero;
  uint8_t flip;
} tn_int8_rounding;

/* A sum becomes sum * scale + shift + residual; then, if it is negative, that times its slope. */
typedef struct tn_int8_ending {
  const float *scales, *shifts, *slopes; /* by channel; the slopes may be NULL */
  const void *residual;                  /* laid out as the output; may be NULL */
  bool has_float_residual;
  bool leaks; /* the slope is a LeakyRelu's, whose zeros differ from those of max(x, 0) + slope * min(x, 0) */
  tn_int8_grid residual_grid; /* of floats, only the scale counts */
  tn_int8_rounding rounding;  /* of floats, only the bounds count */
  tn_dtype dtype;             /* of the output; TN_INT32 for the sums as they are */
  bool is_plain;              /* the output and any residual are uint8, and saturating is all that they need */
  void *output;
} tn_int8_ending;

/* A word is 32 bits of neighbouring inputs or weights, which one lane multiplies and adds up. The words of one output
 * lie in runs. Packed weights are, for each group, panels of [words, vectors, lanes]. */
typedef struct tn_int8_weights {
  size_t passes;         /* over the runs: a weight that a word cannot hold is the sum of several */
  const int32_t *words;  /* packed */
  const int32_t *totals; /* of each output channel's weights */
} tn_int8_weights;

/* One run of a product. */
typedef struct tn_int8_job {
  const tn_window *window;
  size_t outputs, groups;
  size_t run_count, run_words;
  const size_t *run_offsets; /* in bytes of staged input */
  tn_int8_weights weights;
  tn_int8_grid input_grid; /* but for its scale */
  tn_int8_ending ending;
} tn_int8_job;

/* Whole rows of outputs, with their padded input in the form that `stage` gives. */
typedef struct tn_int8_band {
  const char *input;
  size_t first_pixel, pixels;
  size_t pixel_step, row_step; /* in bytes */
  size_t first_span, end_span; /* numbered through all groups */
  char *points;                /* room for those of TN_INT8_SQUARES, in Winograd's form; else NULL */
} tn_int8_band;

/* The outputs of a depthwise product in some rows and columns of one image, for one span of channels. */
typedef struct tn_int8_strip {
  const uint8_t *image;
  size_t first_pixel; /* of the image */
  size_t channel, row, rows, column, columns;
  int32_t *scratch; /* for tn_int8_strip_vectors */
} tn_int8_strip;

/* How many staged positions a row of a strip has, and how many vectors the whole strip needs. */
static inline size_t tn_int8_strip_width(const tn_window_axis *x, size_t row_words, size_t depth) {
  return (TN_INT8_COLUMNS - 1) * (size_t)x->stride + (row_words - 1) * depth * (size_t)x->dilation + 1;
}

static inline size_t tn_int8_strip_vectors(const tn_window *window, size_t row_words, size_t depth) {
  return (size_t)tn_window_span(&window->y, 1) * tn_int8_strip_width(&window->x, row_words, depth) * TN_INT8_SPAN;
}

/* a * a.scale + b * b.scale, or a * b * a.scale, of bytes less their zeros. */
typedef struct tn_int8_pairing {
  bool multiplies;
  tn_int8_grid a, b;
  tn_int8_rounding rounding;
} tn_int8_pairing;

typedef struct tn_int8_kernels {
  size_t lanes, panel_vectors;
  size_t depth;       /* the elements of a word: 4 bytes, or 2 of 16 bits */
  uint8_t input_flip; /* if products take their inputs as int8 */

  void (*stage)(void *to, const uint8_t *from, size_t count, uint8_t flip);
  void (*multiply)(const tn_int8_job *job, const tn_int8_band *band);
  void (*depthwise)(const tn_int8_job *job, const tn_int8_strip *strip);

  /* Multiplies by `factor` and rounds. False if an element is NaN or past `largest` in size. */
  bool (*quantize)(uint8_t *to, const float *from, size_t count, float factor, tn_int8_rounding rounding,
                   float largest);
  void (*look_up)(uint8_t *to, const uint8_t *from, size_t count, const uint8_t table[256]);
  /* Each row of `a` meets the same `count` elements of `b`. */
  void (*pair)(uint8_t *to, const uint8_t *a, const uint8_t *b, size_t rows, size_t count, const tn_int8_pairing *how);
  /* Stores the sum of each column, less the zeros, times the scale. */
  void (*add_rows)(float *to, const uint8_t *from, size_t rows, size_t count, tn_int8_grid grid);
  /* Stores the largest of the rows. */
  void (*largest)(uint8_t *to, const uint8_t *const *rows, size_t row_count, size_t count, uint8_t flip);
} tn_int8_kernels;

TN_SIMD_DECLARE(const tn_int8_kernels, tn_int8_kernels);
extern const tn_int8_kernels tn_int8_kernels_dot;

const tn_int8_kernels *tn_int8_kernels_for(const tn_context *context);

#endif
