/* Lays weights out in the order that the kernels read them. */
#include "ops/nn/product.h"

/* Run by run and step by step, each step `width` channels of `terms` terms. What lies past the weights is zero. */
static void pack_block(const tn_product *product, const float *weights, size_t count, size_t width, size_t terms,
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
static void pack_columns(const float *weights, size_t depth, size_t count, size_t width, float *packed) {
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
                             product->packed_size / TN_SQUARE_POINTS);
      else if (terms > 1)
        pack_block(product, from, count, width, terms, to);
      else if (product->is_transposed)
        pack_columns(from, product->depth, count, width, to);
      else
        kernels->pack(to, from, product->depth, count, product->outputs);
    }
}

/* A copy with aligned rows halves the time of a product of a few rows, unless the weights come from beyond the second
 * cache. The sums are the same either way. */
static size_t aligned_rows_size(const tn_product *product, const void *weights) {
  enum { NEAR_FLOATS = 256 * 1024 };
  size_t lanes = product->kernels->lanes, size = product->depth * tn_round_up(product->outputs, lanes);
  bool is_aligned = product->outputs % lanes == 0 && (uintptr_t)weights % (lanes * sizeof(float)) == 0;
  return is_aligned || size > NEAR_FLOATS || product->outputs < lanes / 2 ? 0 : size;
}

/* The steps of an unrolled loop share their weights, and so what is made of them. */
typedef struct prepared {
  float *packed;
  bool skips_zeros;
} prepared;

static prepared *prepare_weights(tn_call *call, const tn_product *product, const tn_tensor *weights) {
  const tn_nn_kernels *kernels = product->kernels;
  bool has_rows = product->method == TN_PRODUCT_ROWS;
  size_t size = has_rows ? aligned_rows_size(product, weights->data) : product->packed_size;
  prepared *made = tn_call_memory(call, 1, sizeof *made);
  if (!made) return NULL;
  /* Picking the inputs takes as long as a short row of weights. */
  *made = (prepared){.skips_zeros =
                         has_rows && product->outputs >= 64 && kernels->are_finite(weights->data, weights->count)};
  if (!size) return made;
  if (!(made->packed = tn_call_memory(call, size, sizeof(float)))) return NULL;
  if (has_rows)
    kernels->pack(made->packed, weights->data, product->depth, product->outputs, product->outputs);
  else
    tn_product_pack(product, weights->data, made->packed);
  return made;
}

tn_status tn_product_prepare(tn_call *call, tn_product *product, size_t weights) {
  if (!product->packed_size && product->method != TN_PRODUCT_ROWS) return TN_OK;
  const tn_tensor *value = tn_call_value(call, weights);
  if (!value || value->dtype != TN_FLOAT32) return TN_OK;
  const size_t layout[] = {(uintptr_t)value->data, product->method,      product->groups,       product->outputs,
                           product->depth,         product->runs.length, product->is_transposed};
  void **shared = tn_call_shared(call, layout, sizeof layout);
  if (!shared || (!*shared && !(*shared = prepare_weights(call, product, value)))) return tn_call_status(call);
  const prepared *found = *shared;
  product->packed = found->packed;
  product->skips_zeros = found->skips_zeros;
  return TN_OK;
}
