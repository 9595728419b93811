/* The kernels that make one pass over their data, and the table of them all. */
#include "ops/nn/ops.h"
#include "ops/nn/vectors.h"

static void finish_pixels(const tn_block *block) {
  size_t end = block->first_channel + block->channels;
  for (size_t pixel = 0; pixel < block->pixels; pixel++) {
    const float *row = block->output + (block->first_pixel + pixel) * block->stride;
    size_t channel = block->first_channel;
    for (; channel + 4 * TN_LANES <= end; channel += 4 * TN_LANES) {
      tn_floats tile[4];
      UNROLLED (column, 4) tile[column] = tn_load(row + channel + column * TN_LANES);
      finish_tile(tile, 1, 4, 1, TN_LANES, block, pixel, channel);
    }
    for (; channel < end; channel += TN_LANES) {
      size_t count = TN_MIN(TN_LANES, end - channel);
      tn_floats sum = load_some(row + channel, count);
      finish_tile(&sum, 1, 1, 1, count, block, pixel, channel);
    }
  }
}

enum { WIDE_PIXEL = 4 * TN_LANES };

static void repeat_terms(float *repeated, const float *terms, size_t rows, size_t channels, size_t times) {
  for (size_t row = 0; row < rows; row++, terms += channels, repeated += times * channels)
    for (size_t channel = 0; channel < channels; channel++) {
      float term = terms[channel];
      for (size_t i = 0; i < times; i++) repeated[i * channels + channel] = term;
    }
}

/* Takes several narrow pixels as one wide one, and returns how many it has done. */
static size_t finish_narrow_pixels(const tn_block *block) {
  size_t channels = block->stride, start = block->first_pixel * channels;
  /* Evened out, since each pixel that is left over takes longer than a wide one. */
  size_t times = block->pixels / tn_nn_divide_up(block->pixels, WIDE_PIXEL / channels);
  float terms[(2 * TN_MOST_STAGES + 1) * WIDE_PIXEL];
  tn_epilogue epilogue = *block->epilogue;
  repeat_terms(terms, epilogue.terms, 2 * epilogue.stages + 1, channels, times);
  epilogue.terms = terms;
  if (epilogue.residual) epilogue.residual += start;
  tn_block wide = {.output = block->output + start,
                   .stride = times * channels,
                   .pixels = block->pixels / times,
                   .channels = times * channels,
                   .epilogue = &epilogue};
  finish_pixels(&wide);
  return wide.pixels * times;
}

void TN_SIMD_NAME(tn_nn_finish)(const tn_block *block) {
  const tn_epilogue *epilogue = block->epilogue;
  if (!epilogue->stages && !epilogue->residual && !epilogue->activation) return;
  tn_block rest = *block;
  if (block->channels == block->stride && block->stride <= WIDE_PIXEL / 2 && block->pixels >= WIDE_PIXEL) {
    size_t done = finish_narrow_pixels(block);
    rest.first_pixel += done;
    rest.pixels -= done;
  }
  finish_pixels(&rest);
}

static void pack(float *to, const float *from, size_t rows, size_t count, size_t stride) {
  size_t rest = count % TN_LANES, whole = count - rest;
  for (size_t row = 0; row < rows; row++, from += stride) {
    for (size_t i = 0; i < whole; i += TN_LANES, to += TN_LANES) tn_store(to, tn_load(from + i));
    if (!rest) continue;
    tn_store(to, tn_load_first(from + whole, rest));
    to += TN_LANES;
  }
}

static bool are_finite(const float *values, size_t count) {
  tn_ints faults = {0};
  for (size_t i = 0; i < count; i += TN_LANES) faults |= load_some(values + i, TN_MIN(TN_LANES, count - i)) * 0 != 0;
  for (size_t lane = 0; lane < TN_LANES; lane++)
    if (faults[lane]) return false;
  return true;
}

TN_INLINE void pool_vectors(const tn_pool_patch *patch, float *output, size_t channel, size_t width, size_t last,
                            bool is_max) {
  tn_floats results[4];
  tn_ints nans[4] = {{0}}; /* kept apart, so that each maximum waits for one instruction */
  UNROLLED (i, width) results[i] = tn_splat(is_max ? -__builtin_inff() : 0);
  for (size_t y = 0; y < patch->rows; y++) {
    const float *input = (const float *)patch->corner + y * patch->row_step + channel;
    for (size_t x = 0; x < patch->columns; x++, input += patch->channels)
      UNROLLED (i, width) {
        tn_floats value = load_cell(input, i, width, last);
        results[i] = is_max ? tn_raise(value, results[i]) : results[i] + value;
        nans[i] |= value != value; // NOLINT(misc-redundant-expression): true for NaN
      }
  }
  tn_floats size = tn_splat((float)(patch->rows * patch->columns));
  UNROLLED (i, width) {
    tn_floats result = is_max ? tn_blend(nans[i], tn_splat(__builtin_nanf("")), results[i]) : results[i] / size;
    store_some(output + channel + i * TN_LANES, result, i + 1 < width ? TN_LANES : last);
  }
}

TN_INLINE void pool(const tn_pool_patch *patch, float *output, bool is_max) {
  size_t channel = 0, channels = patch->channels;
  for (; channel + 4 * TN_LANES <= channels; channel += 4 * TN_LANES)
    pool_vectors(patch, output, channel, 4, TN_LANES, is_max);
  for (; channel + TN_LANES < channels; channel += 2 * TN_LANES)
    pool_vectors(patch, output, channel, 2, TN_MIN(TN_LANES, channels - channel - TN_LANES), is_max);
  if (channel < channels) pool_vectors(patch, output, channel, 1, channels - channel, is_max);
}

static void pool_max(const tn_pool_patch *patch, void *output) { pool(patch, output, true); }
static void pool_mean(const tn_pool_patch *patch, void *output) { pool(patch, output, false); }

static void normalize(float *output, const float *input, const float *terms, size_t stride, size_t count) {
  for (size_t i = 0; i < count; i += TN_LANES) {
    size_t lanes = TN_MIN(TN_LANES, count - i);
    tn_floats deviation = load_some(input + i, lanes) - load_some(terms + i, lanes);
    tn_floats scale = load_some(terms + stride + i, lanes), offset = load_some(terms + 2 * stride + i, lanes);
    store_some(output + i, tn_fma(deviation, scale, offset), lanes);
  }
}

const tn_nn_kernels TN_SIMD_NAME(tn_nn_kernels) = {
    .lanes = TN_LANES,
    .panel_vectors = TN_REGISTERS == 32 ? 4 : 2,
    .panel = TN_SIMD_NAME(tn_nn_panel),
#if TN_LANES > 4
    .quads = TN_SIMD_NAME(tn_nn_quads),
#endif
    .dots = TN_SIMD_NAME(tn_nn_dots),
    .depthwise = TN_SIMD_NAME(tn_nn_depthwise),
    .rows = TN_SIMD_NAME(tn_nn_rows),
    .depthwise_3x3 = TN_SIMD_NAME(tn_nn_depthwise_3x3),
    .depthwise_wide = TN_SIMD_NAME(tn_nn_depthwise_wide),
    .pack_points = TN_SIMD_NAME(tn_nn_pack_points),
    .spread_squares = TN_SIMD_NAME(tn_nn_spread_squares),
    .gather_squares = TN_SIMD_NAME(tn_nn_gather_squares),
    .finish = TN_SIMD_NAME(tn_nn_finish),
    .pack = pack,
    .are_finite = are_finite,
    .pool_max = pool_max,
    .pool_mean = pool_mean,
    .normalize = normalize,
};
