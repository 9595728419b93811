/* One engine for convolutions and matrix products: a matrix product is a convolution with a window of one element, and
 * a depthwise convolution is one with a group per channel. Padding counts as zeros, so it turns an infinite weight into
 * NaN on every path. While all is finite, the order of each sum does not depend on the number of threads. */
#ifndef TENON_OPS_NN_PRODUCT_H
#define TENON_OPS_NN_PRODUCT_H

#include "ops/math/loops.h"
#include "ops/nn/kernels.h"

typedef enum tn_product_method {
  TN_PRODUCT_EMPTY,          /* no outputs, or sums of nothing */
  TN_PRODUCT_GEMM,           /* patches gathered for ops/nn/gemm.h */
  TN_PRODUCT_ROWS,           /* a few rows against weights that are read once, in order */
  TN_PRODUCT_PANELS,         /* vectors along the output channels */
  TN_PRODUCT_QUADS,          /* vectors of a few output channels by four terms */
  TN_PRODUCT_SQUARES,        /* panels on the Winograd transform of a 3 x 3 window */
  TN_PRODUCT_DOTS,           /* vectors along the sums: few output channels, or a few rows against transposed weights */
  TN_PRODUCT_DEPTHWISE_ANY,  /* vectors along the channels */
  TN_PRODUCT_DEPTHWISE_3X3,  /* likewise, sliding along rows with no padded copy */
  TN_PRODUCT_DEPTHWISE_WIDE, /* likewise, on patches of one vector of channels */
} tn_product_method;

/* A block of outputs that lie together: all but its first axis longer than 1 are whole. */
typedef struct tn_box {
  size_t images, rows, columns;
} tn_box;

/* A sum's terms as a grid of runs that each lie together in the input. */
typedef struct tn_runs {
  size_t rows, columns, length;
} tn_runs;

typedef struct tn_product {
  /* Set by the caller: */
  tn_dtype dtype; /* a working type */
  tn_window window;
  size_t groups, outputs; /* `outputs` counts the channels of all groups */
  bool is_transposed;     /* the weights are [outputs, depth], not [depth, outputs]; only for one tap and one group */
  bool allows_large_squares; /* which round even on small whole numbers */

  /* Set by tn_product_plan: */
  tn_product_method method;
  const tn_nn_kernels *kernels;
  size_t pixels, depth; /* the outputs of one channel, and the terms of each sum */
  size_t group_outputs;
  tn_runs runs;
  /* A kernel takes a block of one group's channels at a time: a panel, or a few that share their dots. */
  size_t blocks, block_width;
  size_t vector_channels; /* in one vector of weights */
  size_t padded_run;      /* the length of a run of packed weights */
  size_t side;            /* of its squares */
  size_t slice_length;    /* of the terms that a panel sums in one go; 0 for all */
  size_t wider_blocks;    /* the first few have one vector more */
  size_t threads;
  tn_box box;                     /* of one task */
  size_t box_count, parts;        /* each box is `parts` tasks, which share out its channels */
  size_t band_rows, band_columns; /* of the padded copy of one image of a box; 0 if the input is read in place */
  size_t scratch_size;            /* elements of scratch memory for each thread */
  size_t packed_size;             /* floats of repacked weights; 0 if they are read in place */

  /* Set by tn_product_prepare: */
  const float *packed;
  bool skips_zeros;
  bool has_rows_in_panels; /* TN_PRODUCT_ROWS reads what TN_PRODUCT_PANELS would, with the same sums as ever */
} tn_product;

/* A function too long for the kernels to hold. It follows the epilogue, on outputs that are still in a cache. */
typedef struct tn_curve {
  tn_loop loop; /* of one operand; or NULL */
  double constant;
} tn_curve;

typedef struct tn_product_data {
  const void *input, *weights;
  void *output;
  tn_epilogue epilogue; /* for float32 only */
  tn_curve curve;       /* likewise */
} tn_product_data;

/* The product of a [rows, depth] matrix and a [depth, columns] one, still to be planned. */
tn_product tn_product_of_matrices(tn_dtype dtype, size_t rows, size_t depth, size_t columns, bool is_transposed);

static inline bool tn_product_is_matrix(const tn_product *product) {
  return product->groups == 1 && tn_window_is_plain(&product->window);
}

/* Whether its method could be TN_PRODUCT_SQUARES. */
bool tn_product_may_have_squares(const tn_product *product);

/* Chooses a method, for at most `threads` threads. All sizes are known. */
tn_status tn_product_plan(tn_call *call, tn_product *product, size_t threads);

/* For `prepare`: packs input number `weights` once, if it is constant and the method gains by it. */
tn_status tn_product_prepare(tn_call *call, tn_product *product, size_t weights);

/* The same where nothing else in the kernel reads the weights, so that the plan may let them go once they are packed.
 */
tn_status tn_product_prepare_alone(tn_call *call, tn_product *product, size_t weights);

/* Some rows of `width` pixels from one image of a product that was planned for one thread and without squares. `y` is
 * their own axis. It has the same sums, and needs no more scratch memory. */
tn_product tn_product_strip(const tn_product *whole, tn_window_axis y, size_t width);

/* The bytes of aligned scratch memory that a run needs. */
size_t tn_product_scratch_bytes(const tn_product *product);
void tn_product_run(const tn_call *call, const tn_product *product, const tn_product_data *data, void *scratch);

/* Runs with scratch memory from the call. */
tn_status tn_product_compute(tn_call *call, const tn_product *product, const tn_product_data *data);

/* Shared by the planner, the packer and the runner: */

/* Squares are transformed this many at a time. The last chunk takes in a few that would be left over. */
enum { TN_SQUARE_CHUNK = TN_ROW_MULTIPLE, TN_MOST_SQUARES = TN_SQUARE_CHUNK + 8 };

/* The floats from one point of a chunk to the next. The odd cache line keeps the points out of each other's sets. */
static inline size_t tn_product_point_step(const tn_product *product, size_t channels) {
  return TN_MOST_SQUARES * tn_round_up(channels, product->kernels->lanes) + TN_ALIGNMENT / sizeof(float);
}

/* Whether the weights are too many to stay in the nearer caches from one chunk of pixels to the next. */
static inline bool tn_product_has_far_weights(const tn_product *product) {
  return product->depth * product->outputs > (size_t)64 * 1024;
}

/* The first channel of a block within its group; for the block after the last, a number at or past the group's end. */
static inline size_t tn_product_block_start(const tn_product *product, size_t block) {
  return block * product->block_width + TN_MIN(block, product->wider_blocks) * product->vector_channels;
}

/* The floats of packed weights before a block. */
static inline size_t tn_product_block_offset(const tn_product *product, size_t group, size_t start) {
  size_t channels = group * tn_round_up(product->group_outputs, product->vector_channels) + start;
  return channels * product->runs.rows * product->runs.columns * product->padded_run;
}

void tn_product_pack(const tn_product *product, const float *weights, float *packed);

#endif
