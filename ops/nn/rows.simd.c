/* Products of so few rows that the time goes into fetching the weights, which are therefore read in the order that they
 * lie, a few of their rows at a time. */
#include "executor/tensor/half.h"
#include "ops/nn/vectors.h"

enum { TERMS = 8, PICKED = 256 };

/* The sums of one row. Those of the partial vector are kept apart, since a partial store is slow to read back. */
typedef struct row_sums {
  float *whole;
  size_t whole_count, rest;
  tn_floats tail;
} row_sums;

TN_INLINE row_sums start_row(const tn_block *block, size_t row) {
  size_t rest = block->channels % TN_LANES;
  row_sums sums = {block->output + row * block->stride + block->first_channel, block->channels - rest, rest,
                   tn_splat(0)};
  for (size_t i = 0; i < sums.whole_count; i += TN_LANES) tn_store(sums.whole + i, sums.tail);
  return sums;
}

TN_INLINE void end_row(const row_sums *sums) {
  if (sums->rest) tn_store_first(sums->whole + sums->whole_count, sums->tail, sums->rest);
}

TN_INLINE tn_floats sum_terms(const tn_floats *inputs, const float *const *weights, size_t at, size_t terms,
                              size_t count) {
  tn_floats sum = inputs[0] * (count == TN_LANES ? tn_load(weights[0] + at) : tn_load_first(weights[0] + at, count));
  UNROLLED (k, terms - 1) {
    const float *from = weights[k + 1] + at;
    sum = tn_fma(inputs[k + 1], count == TN_LANES ? tn_load(from) : tn_load_first(from, count), sum);
  }
  return sum;
}

/* Adds `terms` inputs times their rows of weights: the rows that `picked` numbers, or else the first ones. */
TN_INLINE void add_terms(row_sums *sums, const float *input, const float *weights, size_t stride,
                         const uint32_t *picked, size_t terms) {
  tn_floats inputs[TERMS];
  const float *rows[TERMS];
  UNROLLED (k, terms) {
    inputs[k] = tn_splat(input[k]);
    rows[k] = weights + (picked ? picked[k] : k) * stride;
  }
  float *whole = sums->whole;
  size_t count = sums->whole_count;
  for (size_t i = 0; i < count; i += TN_LANES)
    tn_store(whole + i, tn_load(whole + i) + sum_terms(inputs, rows, i, terms, TN_LANES));
  if (sums->rest) sums->tail += sum_terms(inputs, rows, count, terms, sums->rest);
}

TN_INLINE void multiply_rows(const tn_block *block, const tn_rows *rows, size_t count) {
  row_sums sums[TN_FEW_ROWS];
  size_t depth = rows->depth, stride = rows->weight_stride, k = 0;
  const float *input = rows->input, *weights = rows->weights + block->first_channel;
  for (size_t row = 0; row < count; row++) sums[row] = start_row(block, row);
  for (; k + TERMS <= depth; k += TERMS)
    for (size_t row = 0; row < count; row++)
      add_terms(&sums[row], input + row * depth + k, weights + k * stride, stride, NULL, TERMS);
  for (; k < depth; k++)
    for (size_t row = 0; row < count; row++)
      add_terms(&sums[row], input + row * depth + k, weights + k * stride, stride, NULL, 1);
  for (size_t row = 0; row < count; row++) end_row(&sums[row]);
}

static bool has_many_zeros(const float *input, size_t depth) {
  tn_ints zeros = {0};
  for (size_t k = 0; k + TN_LANES <= depth; k += TN_LANES) zeros -= tn_load(input + k) == 0;
  size_t count = 0;
  for (size_t lane = 0; lane < TN_LANES; lane++) count += (size_t)zeros[lane];
  return count > depth / 4;
}

/* After a Relu, about half of the inputs are zero, and their weights need not be fetched. */
static void multiply_sparse_row(const tn_block *block, const tn_rows *rows) {
  row_sums sums = start_row(block, 0);
  const float *input = rows->input, *weights = rows->weights + block->first_channel;
  size_t stride = rows->weight_stride;
  for (size_t first = 0; first < rows->depth; first += PICKED) {
    float values[PICKED + TERMS];
    uint32_t picked[PICKED + TERMS];
    size_t count = 0;
    for (size_t k = first, end = TN_MIN(rows->depth, first + PICKED); k < end; k++) {
      values[count] = input[k];
      picked[count] = (uint32_t)k;
      count += tn_float_bits(input[k]) << 1 != 0;
    }
    if (!count) continue;
    for (size_t i = count; i < count + TERMS; i++) {
      values[i] = 0;
      picked[i] = picked[count - 1];
    }
    for (size_t i = 0; i < count; i += TERMS) add_terms(&sums, values + i, weights, stride, picked + i, TERMS);
  }
  end_row(&sums);
}

void TN_SIMD_NAME(tn_nn_rows)(const tn_block *block, const tn_rows *rows) {
  if (block->pixels > 1)
    multiply_rows(block, rows, block->pixels);
  else if (rows->skips_zeros && has_many_zeros(rows->input, rows->depth))
    multiply_sparse_row(block, rows);
  else
    multiply_rows(block, rows, 1);
  TN_SIMD_NAME(tn_nn_finish)(block);
}
