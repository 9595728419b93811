/* Lays weights out in the order that the kernels read them. */
#include "executor/run/plan.h"
#include "executor/tensor/mapping.h"
#include "ops/nn/product.h"

/* Weights in a mapped file may lie at any address. */
typedef float loose_float __attribute__((aligned(1)));

/* Run by run and step by step, each step `width` channels of `terms` terms. What lies past the weights is zero. */
static void pack_block(const tn_product *product, const loose_float *weights, size_t count, size_t width, size_t terms,
                       float *packed) {
  size_t term_step = product->is_transposed ? 1 : product->outputs;
  size_t channel_step = product->is_transposed ? product->depth : 1, length = product->runs.length;
  for (size_t run = 0; run < product->runs.rows * product->runs.columns; run++, weights += length * term_step)
    for (size_t first = 0; first < length; first += terms)
      for (size_t channel = 0; channel < width; channel++)
        for (size_t k = first; k < first + terms; k++)
          *packed++ = channel < count && k < length ? weights[k * term_step + channel * channel_step] : 0;
}

/* The plain panel of a transposed matrix. */
static void pack_columns(const loose_float *weights, size_t depth, size_t count, size_t width, float *packed) {
  for (size_t k = 0; k < depth; k++, packed += width) {
    for (size_t channel = 0; channel < count; channel++) packed[channel] = weights[channel * depth + k];
    for (size_t channel = count; channel < width; channel++) packed[channel] = 0;
  }
}

void tn_product_pack(const tn_product *product, const float *weights, float *packed) {
  const tn_nn_kernels *kernels = product->kernels;
  size_t inputs = (size_t)product->window.channels, terms = kernels->lanes / product->vector_channels;
  /* For dots, each channel's weights lie together. */
  bool is_dots = product->method == TN_PRODUCT_DOTS;
  for (size_t group = 0; group < product->groups; group++)
    for (size_t block = 0; block < (is_dots ? product->group_outputs : product->blocks); block++) {
      size_t start = is_dots ? block : tn_product_block_start(product, block);
      size_t width = is_dots ? 1 : tn_product_block_start(product, block + 1) - start;
      size_t count = TN_MIN(width, product->group_outputs - start), first = group * product->group_outputs + start;
      const float *from = weights + first * (product->is_transposed ? product->depth : 1);
      float *to = packed + tn_product_block_offset(product, group, start);
      if (product->method == TN_PRODUCT_SQUARES) /* point by point, each as the panels of a matrix */
        kernels->pack_points(packed + start * inputs, from, inputs, count, product->outputs,
                             product->packed_size / tn_square_points(product->side), product->side);
      else if (terms > 1)
        pack_block(product, from, count, width, terms, to);
      else if (product->is_transposed)
        pack_columns(from, product->depth, count, width, to);
      else
        kernels->pack(to, from, product->depth, count, product->outputs);
    }
}

enum { NEAR_FLOATS = 256 * 1024 };

/* A copy with aligned rows halves the time of a product of a few rows, unless the weights come from beyond the second
 * cache. The sums are the same either way. */
static size_t aligned_rows_size(const tn_product *product, const tn_tensor *weights) {
  size_t lanes = product->kernels->lanes, size = product->depth * tn_round_up(product->outputs, lanes);
  bool is_aligned =
      product->outputs % lanes == 0 &&
      (tn_mapping_of(weights) || (uintptr_t)weights->data % (lanes * sizeof(float)) == 0); /* its copy will be */
  return is_aligned || size > NEAR_FLOATS || product->outputs < lanes / 2 ? 0 : size;
}

typedef struct packing {
  const tn_product *product;
  const tn_tensor *weights;
} packing;

static void make_packed(void *into, const void *user) {
  const tn_product *product = ((const packing *)user)->product;
  const float *weights = ((const packing *)user)->weights->data;
  if (product->method == TN_PRODUCT_ROWS)
    product->kernels->pack(into, weights, product->depth, product->outputs, product->outputs);
  else
    tn_product_pack(product, weights, into);
}

static void make_is_finite(void *into, const void *user) {
  const packing *of = user;
  *(bool *)into = of->product->kernels->are_finite(of->weights->data, of->weights->count);
}

/* Large weights must come out of their file in any case. Where a later call may have more rows, they go straight into
 * the panels that it will need, so that it finds them ready and there is no second copy. */
static tn_status prepare_rows_in_panels(tn_call *call, tn_product *product, size_t weights) {
  enum { SOME_ROWS = 4 * TN_FEW_ROWS };
  tn_product panels = tn_product_of_matrices(TN_FLOAT32, SOME_ROWS, product->depth, product->outputs, false);
  TN_TRY(tn_product_plan(call, &panels, 1));
  if (panels.method != TN_PRODUCT_PANELS) return TN_OK;
  TN_TRY(tn_product_prepare(call, &panels, weights));
  product->packed = panels.packed;
  product->has_rows_in_panels = panels.packed != NULL;
  product->blocks = panels.blocks;
  product->block_width = panels.block_width;
  product->wider_blocks = panels.wider_blocks;
  return TN_OK;
}

tn_status tn_product_prepare(tn_call *call, tn_product *product, size_t weights) {
  bool has_rows = product->method == TN_PRODUCT_ROWS;
  if (!product->packed_size && !has_rows) return TN_OK;
  packing of = {product, tn_call_value(call, weights)};
  if (!of.weights || of.weights->dtype != TN_FLOAT32) return TN_OK;
  /* Picking the inputs takes as long as a short row of weights. */
  if (has_rows && product->pixels == 1 && product->outputs >= 64) {
    const bool *is_finite =
        tn_call_shared(call, &(tn_recipe){1u << weights, .bytes = sizeof(bool), .make = make_is_finite, .user = &of});
    if (!is_finite) return tn_call_status(call);
    product->skips_zeros = *is_finite;
  }
  if (has_rows && of.weights->count > NEAR_FLOATS && tn_mapping_of(of.weights) && tn_call_shapes_vary(call))
    return prepare_rows_in_panels(call, product, weights);
  size_t size = has_rows ? aligned_rows_size(product, of.weights) : product->packed_size;
  if (!size) return TN_OK;
  const size_t layout[] = {product->method,      product->groups,        product->outputs, product->depth,
                           product->runs.length, product->is_transposed, product->blocks};
  product->packed =
      tn_call_shared(call, &(tn_recipe){1u << weights, layout, sizeof layout, size * sizeof(float), make_packed, &of});
  return product->packed ? TN_OK : tn_call_status(call);
}

tn_status tn_product_prepare_alone(tn_call *call, tn_product *product, size_t weights) {
  TN_TRY(tn_product_prepare(call, product, weights));
  /* Squares go back to the plain weights when they meet an infinity. */
  if (product->packed && product->method != TN_PRODUCT_SQUARES) tn_call_spare_input(call, weights);
  return TN_OK;
}
