/* Float32 loops along an axis: reductions, the positions of extremes, and softmax. */
#include "ops/math/define.h"
#include "ops/math/functions.h"

#if TN_LANES == 16
#define LANE_NUMBERS ((tn_ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#elif TN_LANES == 8
#define LANE_NUMBERS ((tn_ints){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define LANE_NUMBERS ((tn_ints){0, 1, 2, 3})
#endif

/* Exchanges the lanes that are `distance`, a power of two, apart. */
TN_INLINE tn_floats exchange(tn_floats x, int distance) {
#if TN_LANES == 16
  switch (distance) {
  case 1: return _mm512_permute_ps(x, 0xb1);
  case 2: return _mm512_permute_ps(x, 0x4e);
  case 4: return _mm512_shuffle_f32x4(x, x, 0xb1);
  default: return _mm512_shuffle_f32x4(x, x, 0x4e);
  }
#elif TN_LANES == 8
  switch (distance) {
  case 1: return _mm256_permute_ps(x, 0xb1);
  case 2: return _mm256_permute_ps(x, 0x4e);
  default: return _mm256_permute2f128_ps(x, x, 1);
  }
#else
  return distance == 1 ? (tn_floats){x[1], x[0], x[3], x[2]} : (tn_floats){x[2], x[3], x[0], x[1]};
#endif
}

/* The folds of tn_fold, and two cheaper ones that pass over a NaN in the elements. */
enum { LAX_MAX = TN_FOLD_COUNT, LAX_MIN };

TN_INLINE float neutral(int fold) {
  if (fold == TN_FOLD_SUM) return 0;
  if (fold == TN_FOLD_PRODUCT) return 1;
  return fold == TN_FOLD_MAX || fold == LAX_MAX ? -INFINITY : INFINITY;
}

TN_INLINE tn_floats combine(int fold, tn_floats total, tn_floats x) {
  switch (fold) {
  case TN_FOLD_SUM: return total + x;
  case TN_FOLD_PRODUCT: return total * x;
  case TN_FOLD_MAX: return larger(total, x);
  case TN_FOLD_MIN: return smaller(total, x);
  case LAX_MAX: return tn_raise(x, total);
  default: return tn_lower(x, total);
  }
}

/* Loads `count` <= TN_LANES elements, and fills the other lanes. */
TN_INLINE tn_floats load_padded(const float *from, size_t count, float padding) {
  return tn_blend(LANE_NUMBERS < (int32_t)count, tn_load_first(from, count), tn_splat(padding));
}

/* The fold of all lanes. */
TN_INLINE float fold_lanes(int fold, tn_floats x) {
#pragma GCC unroll 4
  for (int distance = 1; distance < TN_LANES; distance *= 2) x = combine(fold, x, exchange(x, distance));
  return x[0];
}

/* One step of fold_lanes for two vectors at once, whose results then take turns in runs of `distance` lanes. */
TN_INLINE tn_floats fold_pair(int fold, tn_floats a, tn_floats b, int distance) {
  tn_ints is_second = (LANE_NUMBERS & distance) != 0;
  return combine(fold, tn_blend(is_second, exchange(b, distance), a), tn_blend(is_second, b, exchange(a, distance)));
}

/* Folds a row into one vector. */
TN_INLINE tn_floats fold_vectors(int fold, size_t length, const float *row) {
  tn_floats a = tn_splat(neutral(fold));
  size_t i = 0;
  if (length >= 4 * TN_LANES) {
    tn_floats b = a, c = a, d = a;
    for (; i + 4 * TN_LANES <= length; i += 4 * TN_LANES) {
      a = combine(fold, a, tn_load(row + i));
      b = combine(fold, b, tn_load(row + i + TN_LANES));
      c = combine(fold, c, tn_load(row + i + 2 * TN_LANES));
      d = combine(fold, d, tn_load(row + i + 3 * TN_LANES));
    }
    a = combine(fold, combine(fold, a, b), combine(fold, c, d));
  }
  for (; i + TN_LANES <= length; i += TN_LANES) a = combine(fold, a, tn_load(row + i));
  if (i < length) a = combine(fold, a, load_padded(row + i, length - i, neutral(fold)));
  return a;
}

TN_INLINE float fold_row(int fold, size_t length, const float *row) {
  return fold_lanes(fold, fold_vectors(fold, length, row));
}

TN_INLINE float combine_one(int fold, float total, float x) {
  switch (fold) {
  case TN_FOLD_SUM: return total + x;
  case TN_FOLD_PRODUCT: return total * x;
  case LAX_MAX:
  case TN_FOLD_MAX: return LARGER(total, x);
  default: return SMALLER(total, x);
  }
}

/* With a constant `length`, the compiler gives each row a lane. */
TN_INLINE void fold_tiny_rows(int fold, size_t count, size_t length, const float *restrict in, float *restrict out) {
  for (size_t i = 0; i < count; i++) {
    float total = in[i * length];
    for (size_t j = 1; j < length; j++) total = combine_one(fold, total, in[i * length + j]);
    out[i] = total;
  }
}

/* Folds as many rows as there are lanes, each to the same bits as fold_row, with one shuffle step for each. */
TN_INLINE tn_floats fold_row_group(int fold, size_t length, const float *in) {
  tn_floats totals[TN_LANES];
  if (length < TN_LANES) {
#pragma GCC unroll 16
    for (int i = 0; i < TN_LANES; i++) {
      totals[i] = load_padded(in + i * length, length, neutral(fold));
      if (fold == TN_FOLD_SUM) totals[i] += ZEROS; /* a sum starts from 0, and so is never -0 */
    }
  } else {
#pragma GCC unroll 1
    for (int i = 0; i < TN_LANES; i++) totals[i] = fold_vectors(fold, length, in + i * length);
  }
#pragma GCC unroll 4
  for (int distance = 1; distance < TN_LANES; distance *= 2)
#pragma GCC unroll 8
    for (int i = 0; i < TN_LANES; i += 2 * distance)
      totals[i] = fold_pair(fold, totals[i], totals[i + distance], distance);
  return totals[0];
}

TN_INLINE void fold_rows(int fold, size_t count, size_t length, const float *in, float *out) {
  if (length == 2) {
    fold_tiny_rows(fold, count, 2, in, out);
  } else if (length == 3) {
    fold_tiny_rows(fold, count, 3, in, out);
  } else if (length == 4) {
    fold_tiny_rows(fold, count, 4, in, out);
  } else {
    size_t i = 0;
    for (; i + TN_LANES <= count; i += TN_LANES) tn_store(out + i, fold_row_group(fold, length, in + i * length));
    for (; i < count; i++) out[i] = fold_row(fold, length, in + i * length);
  }
}

TN_INLINE tn_floats load_lanes(const float *from, size_t lanes) {
  return lanes == TN_LANES ? tn_load(from) : tn_load_first(from, lanes);
}

TN_INLINE tn_floats fold_strip(int fold, size_t lanes, size_t length, size_t stride, const float *in) {
  tn_floats a = load_lanes(in, lanes);
  size_t i = 1;
  if (length >= 4) {
    tn_floats b = load_lanes(in + stride, lanes), c = load_lanes(in + 2 * stride, lanes),
              d = load_lanes(in + 3 * stride, lanes);
    for (i = 4; i + 4 <= length; i += 4) {
      a = combine(fold, a, load_lanes(in + i * stride, lanes));
      b = combine(fold, b, load_lanes(in + (i + 1) * stride, lanes));
      c = combine(fold, c, load_lanes(in + (i + 2) * stride, lanes));
      d = combine(fold, d, load_lanes(in + (i + 3) * stride, lanes));
    }
    a = combine(fold, combine(fold, a, b), combine(fold, c, d));
  }
  for (; i < length; i++) a = combine(fold, a, load_lanes(in + i * stride, lanes));
  return a;
}

/* Goes through bands of rows, so that memory is read nearly in order. */
TN_INLINE void fold_columns(int fold, size_t count, size_t length, size_t stride, const float *in, float *out) {
  size_t band = stride <= 64 ? length : 8;
  for (size_t first = 0; first < length; first += band) {
    size_t rows = TN_MIN(band, length - first), i = 0;
    const float *from = in + first * stride;
    for (; i + TN_LANES <= count; i += TN_LANES) {
      tn_floats strip = fold_strip(fold, TN_LANES, rows, stride, from + i);
      tn_store(out + i, first ? combine(fold, tn_load(out + i), strip) : strip);
    }
    if (i == count) continue;
    size_t lanes = (count - i) % TN_LANES;
    tn_floats strip = fold_strip(fold, lanes, rows, stride, from + i);
    tn_store_first(out + i, first ? combine(fold, tn_load_first(out + i, lanes), strip) : strip, lanes);
  }
}

#define FOLD(name, fold)                                                                                               \
  static void name##_rows(size_t count, size_t length, const void *in, void *out) {                                    \
    fold_rows(fold, count, length, in, out);                                                                           \
  }                                                                                                                    \
  static void name##_columns(size_t count, size_t length, size_t stride, const void *in, void *out) {                  \
    fold_columns(fold, count, length, stride, in, out);                                                                \
  }
FOLD(sum, TN_FOLD_SUM)
FOLD(product, TN_FOLD_PRODUCT)
FOLD(max, TN_FOLD_MAX)
FOLD(min, TN_FOLD_MIN)

TN_INLINE size_t locate(int fold, size_t length, const float *row) {
  float best = fold_row(fold, length, row);
  if (best == neutral(fold)) return 0;
  for (size_t i = 0;; i += TN_LANES) {
    unsigned found =
        true_lanes((length - i >= TN_LANES ? tn_load(row + i) : load_padded(row + i, length - i, NAN)) == best);
    if (found) return i + (size_t)__builtin_ctz(found);
  }
}

static size_t locate_max(size_t length, const float *row) { return locate(LAX_MAX, length, row); }
static size_t locate_min(size_t length, const float *row) { return locate(LAX_MIN, length, row); }

enum { SHORT_ROW = 64, SOFTMAX_BLOCK = 1024 };

/* Short rows would leave lanes idle, so a block of them is treated as one run of elements. */
static void short_softmax(size_t count, size_t length, bool logarithm, const float *in, float *out) {
  const tn_vector_loops *vector = &TN_SIMD_NAME(tn_math_loops);
  const tn_loop *loops = vector->operations;
  _Alignas(TN_ALIGNMENT) float per_row[SOFTMAX_BLOCK], per_element[SOFTMAX_BLOCK + 16];
  size_t block = SOFTMAX_BLOCK / length & ~(size_t)15;
  for (size_t first = 0; first < count; first += block) {
    size_t rows = TN_MIN(block, count - first), elements = rows * length;
    float *powers = logarithm ? per_element : out;
    fold_rows(LAX_MAX, rows, length, in, per_row);
    vector->spread(rows, length, per_row, per_element);
    loops[TN_SUBTRACT](elements, out, in, per_element, NULL, 0);
    loops[TN_EXP](elements, powers, out, NULL, NULL, 0);
    sum_rows(rows, length, powers, per_row);
    loops[logarithm ? TN_LOG : TN_RECIPROCAL](rows, per_row, per_row, NULL, NULL, 0);
    vector->spread(rows, length, per_row, per_element);
    loops[logarithm ? TN_SUBTRACT : TN_MULTIPLY](elements, out, out, per_element, NULL, 0);
    in += elements;
    out += elements;
  }
}

static void long_softmax(size_t length, bool logarithm, const float *in, float *out) {
  enum { RUN = 64 * TN_LANES }; /* elements that are summed as floats */
  float top = fold_row(LAX_MAX, length, in);
  size_t rest = length % TN_LANES, whole = length - rest;
  tn_floats last = rest ? load_padded(in + whole, rest, -INFINITY) - top : tn_splat(-INFINITY);
  tn_floats last_powers = rest ? bounded_exp(last) : ZEROS, sums = last_powers;
  double sum = 0;
  for (size_t first = 0; first < whole; first += RUN, sums = ZEROS) {
    for (size_t i = first, end = TN_MIN(whole, first + RUN); i < end; i += TN_LANES) {
      tn_floats shifted = tn_load(in + i) - top, powers = bounded_exp(shifted);
      tn_store(out + i, logarithm ? shifted : powers);
      sums += powers;
    }
    sum += fold_lanes(TN_FOLD_SUM, sums);
  }
  if (logarithm) {
    tn_floats log_sum = vector_log(tn_splat((float)sum));
    for (size_t i = 0; i < whole; i += TN_LANES) tn_store(out + i, tn_load(out + i) - log_sum);
    if (rest) tn_store_first(out + whole, last - log_sum, rest);
  } else {
    float share = 1 / (float)sum;
    for (size_t i = 0; i < whole; i += TN_LANES) tn_store(out + i, tn_load(out + i) * share);
    if (rest) tn_store_first(out + whole, last_powers * share, rest);
  }
}

/* A NaN among the logits needs no care: it reaches the sum, and so every result of its row. */
static void softmax(size_t count, size_t length, bool logarithm, const void *in, void *out) {
  if (length <= SHORT_ROW)
    short_softmax(count, length, logarithm, in, out);
  else
    for (size_t i = 0; i < count; i++)
      long_softmax(length, logarithm, (const float *)in + i * length, (float *)out + i * length);
}

const tn_vector_folds TN_SIMD_NAME(tn_math_folds) = {
    .folds = {[TN_FOLD_SUM] = {.rows = sum_rows, .columns = sum_columns},
              [TN_FOLD_PRODUCT] = {.rows = product_rows, .columns = product_columns},
              [TN_FOLD_MAX] = {.rows = max_rows, .columns = max_columns},
              [TN_FOLD_MIN] = {.rows = min_rows, .columns = min_columns}},
    .locate_max = locate_max,
    .locate_min = locate_min,
    .softmax = softmax,
};
