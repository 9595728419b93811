/* Products as tiles of sums that stay in registers until they are finished. */
#include "ops/nn/vectors.h"

enum { MAX_HEIGHT = 8, MAX_WIDTH = 4 };

/* The steps in one turn of a panel's loop. With AVX2's small tiles, counting each takes a fifth of the instructions. */
enum { TURN = TN_LANES == 8 ? 4 : 1 };

/* A place in the grid of runs. */
typedef struct run_cursor {
  size_t at, column, rows_left;
} run_cursor;

TN_INLINE run_cursor first_run(const tn_sums *sums) { return (run_cursor){sums->offset, 0, sums->run_rows}; }

TN_INLINE bool next_run(const tn_sums *sums, run_cursor *run) {
  FORGET(sums);
  if (TN_UNLIKELY(++run->column < sums->run_columns)) {
    run->at += sums->column_step;
    return true;
  }
  run->at += sums->row_step - (run->column - 1) * sums->column_step;
  run->column = 0;
  return --run->rows_left;
}

TN_INLINE void load_corners(const float **inputs, const tn_sums *sums, size_t pixel, size_t height) {
  const float *const *corners = sums->corners + pixel;
  FORGET(corners);
  UNROLLED (row, height) inputs[row] = corners[row];
}

/* The sums of neighbouring lanes: those of `a`, then those of `b`. */
TN_INLINE tn_floats add_pairs(tn_floats a, tn_floats b) {
#if TN_LANES == 16
  const tn_ints even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return _mm512_permutex2var_ps(a, (__m512i)even, b) + _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
#elif TN_LANES == 8
  return (tn_floats)_mm256_permute4x64_pd((__m256d)_mm256_hadd_ps(a, b), 0xd8);
#elif defined(TN_NEON)
  return vpaddq_f32(a, b);
#else
  return (tn_floats){a[0], a[2], b[0], b[2]} + (tn_floats){a[1], a[3], b[1], b[3]};
#endif
}

/* Adds up each 2^`levels` neighbouring lanes of `count` vectors, and leaves the totals in order at their start. */
TN_INLINE void add_lanes(tn_floats *vectors, size_t count, size_t levels) {
  UNROLLED (level, levels) {
    size_t left = (count + ((size_t)1 << level) - 1) >> level;
    UNROLLED (i, (left + 1) / 2) vectors[i] = add_pairs(vectors[2 * i], vectors[TN_MIN(2 * i + 1, left - 1)]);
  }
}

/* Panels: each input is spread over a vector and meets `width` vectors of output channels. In a panel of quads, four
 * inputs are spread at once, and each channel has a lane for each of them. */

TN_INLINE tn_floats spread_quad(const float *from, size_t count) {
#if TN_LANES == 16
  return _mm512_broadcast_f32x4(count == TN_QUAD ? _mm_loadu_ps(from) : _mm_maskz_loadu_ps((1u << count) - 1, from));
#elif TN_LANES == 8
  if (count == TN_QUAD) return _mm256_broadcast_ps((const __m128 *)from);
  __m128 quad = _mm_maskload_ps(from, _mm256_castsi256_si128(tn_first_lanes(count)));
  return _mm256_set_m128(quad, quad);
#else
  return load_some(from, count);
#endif
}

/* Spelled out, or GCC moves the sums from register to register between the steps of a turn. */
TN_INLINE tn_floats add_product(tn_floats sum, tn_floats a, tn_floats b) {
#if TN_LANES == 8
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
#else
  return tn_fma(a, b, sum);
#endif
}

TN_INLINE void panel_step(tn_floats *tile, const float *const *inputs, size_t at, const float *weights, size_t height,
                          size_t width, bool has_quads, size_t terms) {
  tn_floats factors[MAX_WIDTH];
  UNROLLED (column, width) factors[column] = tn_load(weights + column * TN_LANES);
  UNROLLED (row, height) {
#ifdef TN_NEON
    if (row == height / 2) __asm__ volatile(""); /* or GCC loads all the inputs first, and spills sums for them */
#endif
    tn_floats input = has_quads ? spread_quad(inputs[row] + at, terms) : tn_splat(inputs[row][at]);
    UNROLLED (column, width)
      tile[row * width + column] = add_product(tile[row * width + column], input, factors[column]);
  }
}

/* The rows of a tile lie too far apart for the CPU to foresee. */
TN_INLINE void fetch_rows(const float *all, const tn_block *block, size_t pixel, size_t height, size_t width) {
  uintptr_t at = (uintptr_t)(all + (block->first_pixel + pixel) * block->stride + block->first_channel);
  for (size_t row = 0; row < height; row++, at += block->stride * sizeof *all)
    UNROLLED (line, (width * TN_LANES + 15) / 16) fetch_ahead(at + line * 64);
}

TN_INLINE void load_tile(tn_floats *tile, size_t height, size_t width, const tn_block *block, size_t pixel) {
  const float *sums = block->output + (block->first_pixel + pixel) * block->stride + block->first_channel;
  UNROLLED (row, height) {
    UNROLLED (column, width)
      tile[row * width + column] = load_cell(sums, column, width, block->channels - (width - 1) * TN_LANES);
    sums += pixel + row + 1 < block->pixels ? block->stride : 0;
    FORGET(sums);
  }
}

/* With each step, `ahead` moves `pace` bytes through the weights that will be needed next. */
TN_INLINE void panel_tile(const tn_sums *sums, size_t pixel, size_t height, size_t width, bool has_quads,
                          uintptr_t *ahead, size_t pace) {
  if (!has_quads && sums->block.epilogue->residual)
    fetch_rows(sums->block.epilogue->residual, &sums->block, pixel, height, width);
  tn_floats tile[MAX_HEIGHT * MAX_WIDTH];
  UNROLLED (row, height)
    UNROLLED (column, width) tile[row * width + column] = tn_splat(0);
  if (!has_quads && TN_UNLIKELY(sums->continues)) load_tile(tile, height, width, &sums->block, pixel);
  const float *weights = sums->weights, *inputs[MAX_HEIGHT];
  size_t terms = has_quads ? TN_QUAD : 1;
  run_cursor run = first_run(sums);
  do {
    FORGET(sums);
    load_corners(inputs, sums, pixel, height);
    size_t at = run.at, rest = sums->run_length % terms;
    size_t end = at + sums->run_length - rest;
    for (; TURN > 1 && !has_quads && at + TURN <= end; at += TURN) {
      FORGET(at);
      *ahead += TURN * pace;
      UNROLLED (step, TURN) {
        if (width > 1 && step % 2 == 0) fetch_ahead(*ahead + step * 32);
        panel_step(tile, inputs, at + step, weights + step * width * TN_LANES, height, width, false, 1);
      }
      weights += TURN * width * TN_LANES;
    }
    for (; at != end; at += terms, weights += width * TN_LANES) {
      FORGET(at);
      if (!has_quads && width > 1) fetch_ahead(*ahead += pace);
      panel_step(tile, inputs, at, weights, height, width, has_quads, terms);
    }
    if (rest) {
      panel_step(tile, inputs, at, weights, height, width, true, rest);
      weights += width * TN_LANES;
    }
  } while (next_run(sums, &run));
  if (has_quads) {
    UNROLLED (row, height) {
      add_lanes(tile + row * width, width, 2);
      tile[row] = tile[row * width];
    }
    width = 1;
  }
  FORGET(sums);
  const tn_block *block = &sums->block;
  finish_tile(tile, height, width, block->pixels - pixel, block->channels - (width - 1) * TN_LANES, block, pixel,
              block->first_channel);
}

TN_INLINE void panel_tiles(const tn_sums *sums, size_t height, size_t width, bool has_quads) {
  size_t pixel = 0, pace = 0, step_bytes = width * sizeof(tn_floats);
  uintptr_t ahead = (uintptr_t)sums->weights;
  if (sums->has_far_weights) {
    size_t tiles = (sums->block.pixels + height - 1) / height;
    ahead += sums->run_rows * sums->run_columns * sums->run_length * step_bytes;
    pace = TN_MIN((step_bytes + tiles - 1) / tiles, (size_t)64);
  }
  size_t half = IS_PORTABLE ? 0 : height / 2; /* the portable level does without a second, lower tile */
  for (; pixel + half < sums->block.pixels; pixel += height)
    panel_tile(sums, pixel, height, width, has_quads, &ahead, pace);
  if (half && pixel < sums->block.pixels) panel_tile(sums, pixel, half, width, has_quads, &ahead, pace);
}

#if TN_REGISTERS == 32
#define EACH_TILE(use) use(1, 8) use(2, 8) use(3, 8) use(4, 6)
#else
#define EACH_TILE(use) use(1, 8) use(2, 6) use(3, 4)
#endif

#define PANEL(width, height)                                                                                           \
  static void panel_##width(const tn_sums *sums) { panel_tiles(sums, height, width, false); }
#define PANEL_NAME(width, height) panel_##width,
EACH_TILE(PANEL)
static void (*const panels[])(const tn_sums *) = {EACH_TILE(PANEL_NAME)};
void TN_SIMD_NAME(tn_nn_panel)(const tn_sums *sums) { panels[(sums->block.channels - 1) / TN_LANES](sums); }

#if TN_LANES > 4
#define QUADS(width, height)                                                                                           \
  static void quads_##width(const tn_sums *sums) { panel_tiles(sums, height, width, true); }
#define QUADS_NAME(width, height) quads_##width,
EACH_TILE(QUADS)
static void (*const quads[])(const tn_sums *) = {EACH_TILE(QUADS_NAME)};
void TN_SIMD_NAME(tn_nn_quads)(const tn_sums *sums) { quads[(sums->block.channels - 1) / (TN_LANES / TN_QUAD)](sums); }
#endif

/* Dots: a vector of inputs meets a vector of one channel's weights, and the lanes are added up at the end. */

enum { DOT_CELLS = TN_REGISTERS == 32 ? 16 : 8 };

TN_INLINE void dot_step(tn_floats *tile, const float *const *inputs, const float *const *weights, size_t at,
                        size_t height, size_t width, bool is_whole, size_t count) {
  tn_floats factors[TN_DOT_CHANNELS];
  UNROLLED (column, width)
    factors[column] = is_whole ? tn_load(weights[column] + at) : tn_load_first(weights[column] + at, count);
  UNROLLED (row, height) {
    tn_floats input = is_whole ? tn_load(inputs[row] + at) : tn_load_first(inputs[row] + at, count);
    if (width > 1) KEEP_IN_REGISTER(input);
    UNROLLED (column, width) tile[row * width + column] = tn_fma(input, factors[column], tile[row * width + column]);
  }
}

TN_INLINE void store_totals(const tn_block *block, const float *totals, size_t pixel, size_t height, size_t width) {
  size_t rows = TN_MIN(height, block->pixels - pixel), stride = block->stride;
  float *output = block->output + (block->first_pixel + pixel) * stride + block->first_channel;
  if (rows == height && stride == width && block->channels == width)
    memcpy(output, totals, height * width * sizeof *output);
  else if (block->channels == width)
    for (size_t row = 0; row < rows; row++) memcpy(output + row * stride, totals + row * width, width * sizeof *output);
  else /* one channel short */
    for (size_t row = 0; row < rows; row++)
      memcpy(output + row * stride, totals + row * width, (width - 1) * sizeof *output);
}

TN_INLINE void dot_tile(const tn_sums *sums, size_t pixel, size_t height, size_t width) {
  tn_floats tile[DOT_CELLS];
  UNROLLED (i, DOT_CELLS) tile[i] = tn_splat(0);
  const float *inputs[MAX_HEIGHT], *weights[TN_DOT_CHANNELS];
  size_t rest = sums->run_length % TN_LANES, next_block = width * sums->weight_stride * sizeof(float);
  FORGET(sums);
  UNROLLED (column, width)
    weights[column] = sums->weights + TN_MIN(column, sums->block.channels - 1) * sums->weight_stride;
  run_cursor run = first_run(sums);
  do {
    FORGET(sums);
    load_corners(inputs, sums, pixel, height);
    UNROLLED (row, height) inputs[row] += run.at;
    size_t at = 0;
    for (size_t whole = sums->run_length - rest; at != whole; at += TN_LANES) {
      if (height == 1) /* the time goes into fetching the weights, so those of the next block are sent for */
        UNROLLED (column, width) fetch_ahead((uintptr_t)(weights[column] + at) + next_block);
      dot_step(tile, inputs, weights, at, height, width, true, TN_LANES);
      FORGET(at);
    }
    if (rest) dot_step(tile, inputs, weights, at, height, width, false, rest);
    UNROLLED (column, width) weights[column] += sums->weight_run_step;
  } while (next_run(sums, &run));
  float totals[DOT_CELLS];
  add_lanes(tile, height * width, (size_t)__builtin_ctz(TN_LANES));
  UNROLLED (i, DOT_CELLS / TN_LANES) tn_store(totals + i * TN_LANES, tile[i]);
  FORGET(sums);
  store_totals(&sums->block, totals, pixel, height, width);
}

#define DOTS(name, width, height)                                                                                      \
  static __attribute__((noinline)) void name(const tn_sums *sums) {                                                    \
    for (size_t pixel = 0; pixel < sums->block.pixels; pixel += height) dot_tile(sums, pixel, height, width);          \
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
