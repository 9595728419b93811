/* The float32 vector kernels of this folder. */
#ifndef TENON_OPS_NN_KERNELS_H
#define TENON_OPS_NN_KERNELS_H

#include "ops/nn/window.h"
#include "ops/simd.h"

typedef enum tn_activation {
  TN_ACTIVATION_NONE,
  TN_ACTIVATION_CLAMP,     /* min(max(x, low), high); of two zeros, x stays */
  TN_ACTIVATION_SLOPE,     /* max(x, 0) + slope * min(x, 0) */
  TN_ACTIVATION_ABS_SLOPE, /* max(x, 0) + slope * (x - |x|) * gain, which makes NaN of infinity */
  TN_ACTIVATION_LEAK,      /* x above zero, else slope * x */
  TN_ACTIVATION_COUNT
} tn_activation;

enum { TN_MOST_STAGES = 8 };

/* What becomes of each sum: its stages in turn, with a residual added among them, and then the activation. A stage is
 * x * scale + shift, rounded as tn_fma is, or x / scale. All zero, it leaves the sums as they are. */
typedef struct tn_epilogue {
  const float *terms;    /* rows of one for each channel: the scales and the shifts of each stage, then the slopes */
  const float *residual; /* laid out as the output; may be NULL */
  size_t stages, early_stages; /* in all, and before the residual */
  unsigned divisions;          /* a bit for each early stage that is one */
  tn_activation activation;
  float low, high, gain;
} tn_epilogue;

/* Some channels of some neighbouring outputs. */
typedef struct tn_block {
  float *output; /* the whole of it */
  size_t stride; /* its channels */
  size_t first_pixel, pixels;
  size_t first_channel, channels;
  const tn_epilogue *epilogue;
} tn_block;

/* A block's sums. The terms of pixel i are a grid of runs from corners[i] + offset on. Tiles run past the
 * last pixel, so TN_SPARE_CORNERS more corners follow it. */
typedef struct tn_sums {
  tn_block block;
  const float *const *corners;
  size_t offset;
  size_t run_rows, run_columns, run_length;
  size_t row_step, column_step;
  const float *weights;   /* of the block's first channel */
  size_t weight_stride;   /* for dots: between channels */
  size_t weight_run_step; /* for dots: between runs */
  bool has_far_weights;   /* so those that follow the block's are fetched meanwhile */
  bool continues;         /* for a panel: the output holds the sums of earlier terms */
} tn_sums;

/* The whole operands of a product of a few rows. */
typedef struct tn_rows {
  const float *input, *weights;
  size_t depth, weight_stride;
  bool skips_zeros; /* may leave out the inputs that are zero: no weight would make NaN of one */
} tn_rows;

/* Squares of 2 x 2 or 4 x 4 outputs of a 3 x 3 window. Each is made from one product for each point of a grid. */
static inline size_t tn_square_points(size_t side) { return (side + 2) * (side + 2); }

typedef struct tn_square {
  size_t image, y, x; /* of its first output */
} tn_square;

typedef struct tn_squares {
  const tn_square *items;
  size_t count, side;
  const tn_window *window;
  float *points;                  /* [point][square][channel] */
  size_t point_step, square_step; /* the latter is whole vectors */
} tn_squares;

/* The channels of one pixel's pooling window, clipped to the image. */
typedef struct tn_pool_patch {
  const void *corner;
  size_t rows, columns, channels;
  size_t row_step; /* in elements */
} tn_pool_patch;

enum {
  TN_QUAD = 4,
  TN_FEW_ROWS = 3,
  TN_DOT_CHANNELS = 4,
  TN_SPARE_CORNERS = 7,
  TN_ROW_MULTIPLE = 24 /* of every tile's height */
};

typedef struct tn_nn_kernels {
  size_t lanes;
  size_t panel_vectors; /* the width that runs best; a width of 3 is always there */

  /* The weights are whole vectors, whatever the number of channels. */
  void (*panel)(const tn_sums *sums);
  /* Likewise, but a vector has TN_QUAD terms for each of its channels. Each run is padded to whole quads.
   * NULL where a vector is one quad, since dots do the same. */
  void (*quads)(const tn_sums *sums);
  /* At most TN_DOT_CHANNELS channels, with no epilogue. */
  void (*dots)(const tn_sums *sums);
  /* Each channel has its own input, and each run is one tap. */
  void (*depthwise)(const tn_sums *sums);
  /* All of at most TN_FEW_ROWS pixels. */
  void (*rows)(const tn_block *block, const tn_rows *rows);
  /* Whole output rows with at least `lanes` channels. Along x, the stride is 1 or 2 and there is no dilation. */
  void (*depthwise_3x3)(const tn_block *block, const tn_window *window, const float *input, const float *weights);
  /* Whole output rows, with no dilation and strides of 1 or 2. The window is 5 or 7 wide, and at most 7 high. */
  void (*depthwise_wide)(const tn_block *block, const tn_window *window, const float *input, const float *weights);
  /* As `pack`, from the 9 taps of [rows, count] weights to the points, which lie `point_step` apart. */
  void (*pack_points)(float *to, const float *from, size_t rows, size_t count, size_t stride, size_t point_step,
                      size_t side);
  /* From inputs to points; and from points to finished outputs, which is false if a sum was not finite. */
  void (*spread_squares)(const tn_squares *squares, const float *input);
  bool (*gather_squares)(const tn_squares *squares, const tn_block *block);
  /* Applies the epilogue to sums that lie in the output. */
  void (*finish)(const tn_block *block);
  /* Copies [rows, count] floats with the given stride into rows of whole vectors, padded with zeros. */
  void (*pack)(float *to, const float *from, size_t rows, size_t count, size_t stride);
  bool (*are_finite)(const float *values, size_t count);

  void (*pool_max)(const tn_pool_patch *patch, void *output);
  void (*pool_mean)(const tn_pool_patch *patch, void *output);
  /* output = (input - mean) * scale + offset, where `terms` has a row of `stride` floats for each of the three. */
  void (*normalize)(float *output, const float *input, const float *terms, size_t stride, size_t count);
} tn_nn_kernels;

TN_SIMD_DECLARE(const tn_nn_kernels, tn_nn_kernels);

static inline const tn_nn_kernels *tn_nn_kernels_of(const tn_call *call) {
  return TN_SIMD_PICK(call->scope->context, tn_nn_kernels);
}

#endif
