/* Gathers the operands of attention, and transposes them on the way. */
#include "ops/nn/attention.h"
#include "ops/nn/vectors.h"

/* Exchanges the odd runs of `distance` lanes in `a` with the even ones in `b`. */
TN_INLINE void exchange_runs(tn_floats *a, tn_floats *b, int distance) {
  tn_floats x = *a, y = *b;
#if TN_LANES == 16
  const tn_ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  tn_ints even = lanes + (((lanes & distance) != 0) & (TN_LANES - distance));
  *a = _mm512_permutex2var_ps(x, (__m512i)even, y);
  *b = _mm512_permutex2var_ps(x, (__m512i)(even + distance), y);
#elif TN_LANES == 8
  if (distance == 1) {
    *a = _mm256_blend_ps(x, _mm256_moveldup_ps(y), 0xaa);
    *b = _mm256_blend_ps(_mm256_movehdup_ps(x), y, 0xaa);
  } else {
    *a = distance == 2 ? _mm256_shuffle_ps(x, y, 0x44) : _mm256_permute2f128_ps(x, y, 0x20);
    *b = distance == 2 ? _mm256_shuffle_ps(x, y, 0xee) : _mm256_permute2f128_ps(x, y, 0x31);
  }
#else
  *a = distance == 1 ? (tn_floats){x[0], y[0], x[2], y[2]} : (tn_floats){x[0], x[1], y[0], y[1]};
  *b = distance == 1 ? (tn_floats){x[1], y[1], x[3], y[3]} : (tn_floats){x[2], x[3], y[2], y[3]};
#endif
}

/* At most TN_LANES rows of as many columns, each of which lies together. */
TN_INLINE void turn_square(float *to, size_t width, const float *from, size_t step, size_t rows, size_t columns,
                           float scale) {
  tn_floats square[TN_LANES];
  UNROLLED (i, TN_LANES) square[i] = i < columns ? load_some(from + i * step, rows) * scale : tn_splat(0);
  UNROLLED (level, (size_t)__builtin_ctz(TN_LANES))
    UNROLLED (i, TN_LANES)
      if (!(i >> level & 1)) exchange_runs(&square[i], &square[i + ((size_t)1 << level)], 1 << level);
  UNROLLED (i, TN_LANES)
    if (i < rows) tn_store(to + i * width, square[i]);
}

static void gather_columns(float *to, size_t width, const float *from, size_t step, size_t rows, size_t columns,
                           float scale) {
  for (size_t column = 0; column < columns; column += TN_LANES)
    for (size_t row = 0; row < rows; row += TN_LANES) {
      float *square = to + row * width + column;
      const float *source = from + column * step + row;
      if (row + TN_LANES <= rows && column + TN_LANES <= columns)
        turn_square(square, width, source, step, TN_LANES, TN_LANES, scale);
      else
        turn_square(square, width, source, step, TN_MIN(TN_LANES, rows - row), columns - column, scale);
    }
}

static void gather(float *to, const float *from, tn_stride rows, tn_stride columns, float scale) {
  size_t count = (size_t)columns.count, width = tn_round_up(count, TN_LANES), rest = count % TN_LANES;
  if (columns.step != 1 && rows.step == 1) {
    gather_columns(to, width, from, (size_t)columns.step, (size_t)rows.count, count, scale);
    return;
  }
  for (int64_t row = 0; row < rows.count; row++, from += rows.step, to += width) {
    if (columns.step != 1) {
      for (size_t i = 0; i < width; i++) to[i] = i < count ? from[i * (size_t)columns.step] * scale : 0;
      continue;
    }
    for (size_t i = 0; i < count - rest; i += TN_LANES) tn_store(to + i, tn_load(from + i) * scale);
    if (rest) tn_store(to + count - rest, tn_load_first(from + count - rest, rest) * scale);
  }
}

const tn_gather_loop TN_SIMD_NAME(tn_attention_gather) = gather;
