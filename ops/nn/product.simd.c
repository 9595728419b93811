/* The kernels that multiply: tiles of sums that stay in registers until they are finished. */
#include "ops/nn/vectors.h"

enum { MAX_HEIGHT = 8, MAX_WIDTH = 4 };

/* Rows past the block's end repeat its last, so that one tile serves any count. */
TN_INLINE void load_corners(const float **corners, size_t height, const tn_sums *sums, size_t pixel, size_t rows) {
  UNROLLED(row, height) corners[row] = sums->corners[pixel + TN_MIN(row, rows - 1)];
}

/* Panels: each input is spread over a vector and meets `width` vectors of output channels. */

TN_INLINE void panel_tile(const tn_sums *sums, size_t pixel, size_t rows, size_t height, size_t width) {
  const float *corners[MAX_HEIGHT], *weights = sums->weights;
  tn_floats tile[MAX_HEIGHT * MAX_WIDTH];
  size_t weight_stride = sums->weight_stride;
  load_corners(corners, height, sums, pixel, rows);
  UNROLLED(row, height) UNROLLED(column, width) tile[row * width + column] = tn_splat(0);
  size_t run_row = 0;
  do {
    size_t run = 0;
    do {
      size_t at = sums->offset + run_row * sums->row_step + run * sums->column_step, end = at + sums->run_length;
      do {
        tn_floats factors[MAX_WIDTH];
        UNROLLED(column, width) factors[column] = tn_load(weights + column * TN_LANES);
        UNROLLED(row, height) {
          tn_floats input = tn_splat(corners[row][at]);
          UNROLLED(column, width)
          tile[row * width + column] = tn_fma(input, factors[column], tile[row * width + column]);
        }
        weights += weight_stride;
      } while (++at != end);
    } while (++run != sums->run_columns);
  } while (++run_row != sums->run_rows);
  const tn_block *block = &sums->block;
  finish_tile(tile, height, width, rows, block->channels - (width - 1) * TN_LANES, block, pixel, block->first_channel);
}

#define PANEL(width, height)                                                                                           \
  static __attribute__((noinline)) void panel_##width(const tn_sums *sums) {                                           \
    size_t pixel = 0, count = sums->block.pixels;                                                                      \
    for (; pixel + height / 2 < count; pixel += height)                                                                \
      panel_tile(sums, pixel, TN_MIN(height, count - pixel), height, width);                                           \
    if (pixel < count) panel_tile(sums, pixel, count - pixel, height / 2, width);                                      \
  }

PANEL(1, 8)
#if TN_REGISTERS == 32
PANEL(2, 8)
PANEL(3, 8)
PANEL(4, 6)
static void (*const panels[])(const tn_sums *) = {panel_1, panel_2, panel_3, panel_4};
#else
PANEL(2, 6)
PANEL(3, 4)
static void (*const panels[])(const tn_sums *) = {panel_1, panel_2, panel_3};
#endif

void TN_SIMD_NAME(tn_nn_panel)(const tn_sums *sums) { panels[(sums->block.channels - 1) / TN_LANES](sums); }

/* Dots: a vector of inputs meets a vector of one channel's weights, and the lanes are added up at the end. */

/* Stores the total of each of `count` vectors: 8 of them, or TN_LANES if that is more. */
TN_INLINE void add_lanes(float *totals, tn_floats *vectors, size_t count) {
#if TN_LANES == 16
  const __m512i even = (__m512i)(tn_ints){0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  const __m512i odd = (__m512i)((tn_ints)even + 1);
  UNROLLED(level, 4) {
    size_t left = count >> level;
    UNROLLED(i, (left + 1) / 2) {
      tn_floats a = vectors[2 * i], b = vectors[TN_MIN(2 * i + 1, left - 1)];
      vectors[i] = _mm512_permutex2var_ps(a, even, b) + _mm512_permutex2var_ps(a, odd, b);
    }
  }
  tn_store(totals, vectors[0]);
#elif TN_LANES == 8
  (void)count;
  UNROLLED(i, 4) vectors[i] = _mm256_hadd_ps(vectors[2 * i], vectors[2 * i + 1]);
  tn_floats low = _mm256_hadd_ps(vectors[0], vectors[1]), high = _mm256_hadd_ps(vectors[2], vectors[3]);
  tn_store(totals, _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31));
#else
  UNROLLED(i, count) totals[i] = (vectors[i][0] + vectors[i][1]) + (vectors[i][2] + vectors[i][3]);
#endif
}

enum { DOT_CELLS = TN_LANES == 16 ? 16 : 8 };

TN_INLINE void dot_step(tn_floats *tile, const float *const *corners, size_t at, const float *const *weights,
                        size_t weight_at, size_t height, size_t width, bool is_whole, size_t count) {
  tn_floats factors[TN_DOT_CHANNELS];
  UNROLLED(column, width) {
    factors[column] =
        is_whole ? tn_load(weights[column] + weight_at) : tn_load_first(weights[column] + weight_at, count);
  }
  UNROLLED(row, height) {
    tn_floats input = is_whole ? tn_load(corners[row] + at) : tn_load_first(corners[row] + at, count);
#if TN_LANES > 4
    if (width > 1) __asm__("" : "+v"(input)); /* or the compiler loads it again for each use */
#endif
    UNROLLED(column, width) tile[row * width + column] = tn_fma(input, factors[column], tile[row * width + column]);
  }
}

TN_INLINE void dot_tile(const tn_sums *sums, size_t pixel, size_t rows, size_t height, size_t width) {
  const tn_block *block = &sums->block;
  const float *corners[MAX_HEIGHT], *weights[TN_DOT_CHANNELS];
  tn_floats tile[DOT_CELLS];
  size_t rest = sums->run_length % TN_LANES, whole = sums->run_length - rest, weight_at = 0;
  load_corners(corners, height, sums, pixel, rows);
  UNROLLED(column, width) weights[column] = sums->weights + TN_MIN(column, block->channels - 1) * sums->weight_stride;
  UNROLLED(i, DOT_CELLS) tile[i] = tn_splat(0);
  for (size_t run_row = 0; run_row < sums->run_rows; run_row++)
    for (size_t run = 0; run < sums->run_columns; run++, weight_at += sums->weight_run_step) {
      size_t at = sums->offset + run_row * sums->row_step + run * sums->column_step;
      for (size_t i = 0; i < whole; i += TN_LANES)
        dot_step(tile, corners, at + i, weights, weight_at + i, height, width, true, TN_LANES);
      if (rest) dot_step(tile, corners, at + whole, weights, weight_at + whole, height, width, false, rest);
    }

  float totals[DOT_CELLS];
  add_lanes(totals, tile, TN_MAX(height * width, 8));
  float *output = block->output + (block->first_pixel + pixel) * block->stride + block->first_channel;
  if (rows == height && block->stride == width && block->channels == width)
    memcpy(output, totals, height * width * sizeof *output);
  else if (block->channels == width)
    for (size_t row = 0; row < rows; row++)
      memcpy(output + row * block->stride, totals + row * width, width * sizeof *output);
  else /* one channel short */
    for (size_t row = 0; row < rows; row++)
      memcpy(output + row * block->stride, totals + row * width, (width - 1) * sizeof *output);
}

#define DOTS(name, width, height)                                                                                      \
  static __attribute__((noinline)) void name(const tn_sums *sums) {                                                    \
    for (size_t pixel = 0, count = sums->block.pixels; pixel < count; pixel += height)                                 \
      dot_tile(sums, pixel, TN_MIN(height, count - pixel), height, width);                                             \
  }

DOTS(dots_1, 1, 8)
DOTS(dots_2, 2, DOT_CELLS / 2)
DOTS(dots_4, 4, DOT_CELLS / 4)
DOTS(dots_of_one_row, 4, 1)

void TN_SIMD_NAME(tn_nn_dots)(const tn_sums *sums) {
  if (sums->block.channels == 1)
    dots_1(sums);
  else if (sums->block.channels == 2)
    dots_2(sums);
  else if (sums->block.pixels == 1)
    dots_of_one_row(sums);
  else
    dots_4(sums);
}

/* Rows: so few that the time goes into fetching the weights, which are therefore read in the order that they lie. */

enum { ROW_TERMS = 8 };

TN_INLINE tn_floats row_terms(const tn_floats *inputs, const float *weights, size_t stride, size_t terms,
                              size_t count) {
  tn_floats sum = inputs[0] * (count == TN_LANES ? tn_load(weights) : tn_load_first(weights, count));
  UNROLLED(k, terms - 1) {
    weights += stride;
    sum = tn_fma(inputs[k + 1], count == TN_LANES ? tn_load(weights) : tn_load_first(weights, count), sum);
  }
  return sum;
}

/* The partial vector's sum is kept apart, since a partial store is slow to read back. */
TN_INLINE void row_step(float *output, tn_floats *tail, const float *input, const float *weights, size_t stride,
                        size_t whole, size_t rest, size_t terms) {
  tn_floats inputs[ROW_TERMS];
  UNROLLED(k, terms) inputs[k] = tn_splat(input[k]);
  for (size_t i = 0; i < whole; i += TN_LANES)
    tn_store(output + i, tn_load(output + i) + row_terms(inputs, weights + i, stride, terms, TN_LANES));
  if (rest) *tail += row_terms(inputs, weights + whole, stride, terms, rest);
}

void TN_SIMD_NAME(tn_nn_rows)(const tn_block *block, const float *input, size_t depth, const float *weights) {
  size_t stride = block->stride, rest = block->channels % TN_LANES, whole = block->channels - rest;
  weights += block->first_channel;
  for (size_t pixel = block->first_pixel; pixel < block->first_pixel + block->pixels; pixel++) {
    float *output = block->output + pixel * stride + block->first_channel;
    const float *row = input + pixel * depth;
    tn_floats tail = tn_splat(0);
    size_t k = 0;
    for (size_t i = 0; i < whole; i += TN_LANES) tn_store(output + i, tail);
    for (; k + ROW_TERMS <= depth; k += ROW_TERMS)
      row_step(output, &tail, row + k, weights + k * stride, stride, whole, rest, ROW_TERMS);
    for (; k < depth; k++) row_step(output, &tail, row + k, weights + k * stride, stride, whole, rest, 1);
    if (rest) tn_store_first(output + whole, tail, rest);
  }
  TN_SIMD_NAME(tn_nn_finish)(block, block->output);
}
