/* What the *.simd.c files of this folder share. */
#ifndef TENON_OPS_NN_VECTORS_H
#define TENON_OPS_NN_VECTORS_H

#include "ops/nn/kernels.h"

#define IS_PORTABLE (TN_LANES == 4 && TN_REGISTERS == 16)

/* A loop with a constant bound, unrolled so that the arrays that it indexes live in registers. */
#define UNROLLED(index, count) _Pragma("GCC unroll 24") for (size_t index = 0; index < (count); index++)

/* Hides what the compiler knows of an integer or a pointer. Left alone, it works out every address of a tile ahead of
 * the loops, runs out of registers, and spends more on moving them about than on the sums. */
#define FORGET(value) __asm__ volatile("" : "+r"(value))

/* Or on x86 the compiler loads a vector again for each use. */
#if TN_LANES > 4
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

void TN_SIMD_NAME(tn_nn_panel)(const tn_sums *sums);
void TN_SIMD_NAME(tn_nn_quads)(const tn_sums *sums);
void TN_SIMD_NAME(tn_nn_dots)(const tn_sums *sums);
void TN_SIMD_NAME(tn_nn_rows)(const tn_block *block, const tn_rows *rows);
void TN_SIMD_NAME(tn_nn_depthwise)(const tn_sums *sums);
void TN_SIMD_NAME(tn_nn_depthwise_3x3)(const tn_block *block, const tn_window *window, const float *input,
                                       const float *weights);
void TN_SIMD_NAME(tn_nn_depthwise_wide)(const tn_block *block, const tn_window *window, const float *input,
                                        const float *weights);
void TN_SIMD_NAME(tn_nn_pack_points)(float *to, const float *from, size_t rows, size_t count, size_t stride,
                                     size_t point_step, size_t side);
void TN_SIMD_NAME(tn_nn_spread_squares)(const tn_squares *squares, const float *input);
bool TN_SIMD_NAME(tn_nn_gather_squares)(const tn_squares *squares, const tn_block *block);
void TN_SIMD_NAME(tn_nn_finish)(const tn_block *block);

/* Starts to bring a line into the second cache. The address need not be that of anything. */
TN_INLINE void fetch_ahead(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr): it may lie past any object
}

/* The portable level goes lane by lane, which is too much code to repeat for each row of a tile. */
#if IS_PORTABLE
#define PARTIAL static __attribute__((noinline, unused))
#else
#define PARTIAL TN_INLINE
#endif
PARTIAL tn_floats load_part(const float *from, size_t count) { return tn_load_first(from, count); }
PARTIAL void store_part(float *to, tn_floats value, size_t count) { tn_store_first(to, value, count); }

/* As tn_load_first and tn_store_first, which are slow on some CPUs, only where a vector is partial. */
TN_INLINE tn_floats load_some(const float *from, size_t count) {
  return TN_LANES != 16 && count == TN_LANES ? tn_load(from) : load_part(from, count);
}

TN_INLINE void store_some(float *to, tn_floats value, size_t count) {
  if (TN_LANES != 16 && count == TN_LANES)
    tn_store(to, value);
  else
    store_part(to, value, count);
}

TN_INLINE tn_floats clamp(tn_floats x, tn_floats low, tn_floats high) { return tn_lower(high, tn_raise(low, x)); }

TN_INLINE tn_floats apply_slope(tn_floats x, tn_floats slope) {
  return tn_raise(tn_splat(0), x) + slope * tn_lower(tn_splat(0), x);
}

TN_INLINE tn_floats apply_abs_slope(tn_floats x, tn_floats slope, float gain) {
  return tn_raise(tn_splat(0), x) + slope * (x - (tn_floats)((tn_ints)x & INT32_MAX)) * gain;
}

/* Vector `column` of a row of `width`, of which the last has `last` lanes. */
TN_INLINE tn_floats load_cell(const float *row, size_t column, size_t width, size_t last) {
  return column + 1 < width ? tn_load(row + column * TN_LANES) : load_some(row + column * TN_LANES, last);
}

#define CELL tile[row * width + column]

/* `scales` are those of the tile's first channel, and the shifts lie `stride` after them. */
TN_INLINE void stage_tile(tn_floats *tile, size_t height, size_t width, size_t last, const float *scales, size_t stride,
                          bool divides) {
  if (TN_UNLIKELY(divides)) {
    UNROLLED (column, width) {
      tn_floats scale = load_cell(scales, column, width, last);
      UNROLLED (row, height) CELL /= scale;
    }
    return;
  }
  UNROLLED (column, width) {
    tn_floats scale = load_cell(scales, column, width, last), shift = load_cell(scales + stride, column, width, last);
    UNROLLED (row, height) CELL = tn_fma(CELL, scale, shift);
  }
}

TN_INLINE void activate_tile(tn_floats *tile, size_t height, size_t width, size_t last, const tn_epilogue *epilogue,
                             const float *slopes) {
  if (epilogue->activation == TN_ACTIVATION_CLAMP) {
    UNROLLED (column, width)
      UNROLLED (row, height) CELL = tn_raise(tn_splat(epilogue->low), CELL);
    if (epilogue->high == __builtin_inff()) return;
    UNROLLED (column, width)
      UNROLLED (row, height) CELL = tn_lower(tn_splat(epilogue->high), CELL);
  } else if (epilogue->activation == TN_ACTIVATION_LEAK) {
    UNROLLED (column, width) {
      tn_floats slope = load_cell(slopes, column, width, last);
      UNROLLED (row, height) CELL = tn_blend(CELL > 0, CELL, slope * CELL);
    }
  } else if (epilogue->activation == TN_ACTIVATION_SLOPE) {
    UNROLLED (column, width) {
      tn_floats slope = load_cell(slopes, column, width, last);
      UNROLLED (row, height) CELL = apply_slope(CELL, slope);
    }
  } else {
    UNROLLED (column, width) {
      tn_floats slope = load_cell(slopes, column, width, last);
      UNROLLED (row, height) CELL = apply_abs_slope(CELL, slope, epilogue->gain);
    }
  }
}

/* Applies the epilogue to a tile of sums, [height, width] vectors of which the last in each row has `last` lanes, and
 * stores at most `rows` of its rows. */
TN_INLINE void finish_tile(tn_floats *tile, size_t height, size_t width, size_t rows, size_t last,
                           const tn_block *block, size_t pixel, size_t channel) {
  const tn_epilogue *epilogue = block->epilogue;
  size_t stride = block->stride, start = (block->first_pixel + pixel) * stride + channel;
  size_t stage = 0, term = channel;
  for (; stage < epilogue->early_stages; stage++, term += 2 * stride)
    stage_tile(tile, height, width, last, epilogue->terms + term, stride, epilogue->divisions >> stage & 1);
  if (epilogue->residual) {
    const float *residual = epilogue->residual + start;
    UNROLLED (row, height) {
      UNROLLED (column, width) CELL += load_cell(residual, column, width, last);
      residual += row + 1 < rows ? stride : 0;
      FORGET(residual);
    }
    for (; stage < epilogue->stages; stage++, term += 2 * stride)
      stage_tile(tile, height, width, last, epilogue->terms + term, stride, false);
  }
  if (epilogue->activation) activate_tile(tile, height, width, last, epilogue, epilogue->terms + term);
  float *output = block->output + start;
  UNROLLED (row, height) {
    UNROLLED (column, width - 1) tn_store(output + column * TN_LANES, CELL);
    store_some(output + (width - 1) * TN_LANES, tile[row * width + width - 1], last);
    if (row + 1 == rows) break;
    output += stride;
    FORGET(output);
  }
}

#undef CELL

#endif
