/* Loops along an axis in plain C. Of those for float32, folds.simd.c has quicker `rows` and `columns`. */
#include "ops/math/define.h"
#include <math.h>

#define PLUS(x, y) ((x) + (y))
#define TIMES(x, y) ((x) * (y))

#define FOLD(name, type, neutral, COMBINE)                                                                             \
  static void name##_rows(size_t count, size_t length, const void *in, void *out) {                                    \
    const type *row = in;                                                                                              \
    for (size_t i = 0; i < count; i++, row += length) {                                                                \
      type even = length ? row[0] : (neutral);                                                                         \
      size_t j = 1;                                                                                                    \
      if (length >= 4) { /* two chains hide half the latency */                                                        \
        type odd = row[1];                                                                                             \
        for (j = 2; j + 2 <= length; j += 2) {                                                                         \
          even = COMBINE(even, row[j]);                                                                                \
          odd = COMBINE(odd, row[j + 1]);                                                                              \
        }                                                                                                              \
        even = COMBINE(even, odd);                                                                                     \
      }                                                                                                                \
      for (; j < length; j++) even = COMBINE(even, row[j]);                                                            \
      ((type *)out)[i] = even;                                                                                         \
    }                                                                                                                  \
  }                                                                                                                    \
  static void name##_columns(size_t count, size_t length, size_t stride, const void *in, void *out) {                  \
    const type *row = in;                                                                                              \
    type *totals = out;                                                                                                \
    memcpy(totals, row, count * sizeof(type));                                                                         \
    while (--length) {                                                                                                 \
      row += stride;                                                                                                   \
      EACH_ELEMENT totals[i] = COMBINE(totals[i], row[i]);                                                             \
    }                                                                                                                  \
  }

/* `wide` holds the running result. */
#define SCAN(name, type, wide, neutral, COMBINE)                                                                       \
  static void name##_scan(size_t length, ptrdiff_t stride, bool exclusive, const void *in, void *out) {                \
    wide total = neutral;                                                                                              \
    for (ptrdiff_t at = 0; length--; at += stride) {                                                                   \
      wide before = total;                                                                                             \
      total = COMBINE(total, ((const type *)in)[at]);                                                                  \
      ((type *)out)[at] = (type)(exclusive ? before : total);                                                          \
    }                                                                                                                  \
  }

#define LOCATE(name, type, neutral, beats)                                                                             \
  static size_t name##_locate(size_t length, size_t stride, const void *in) {                                          \
    type best = neutral;                                                                                               \
    size_t position = 0;                                                                                               \
    for (size_t i = 0; i < length; i++) {                                                                              \
      type value = ((const type *)in)[i * stride];                                                                     \
      position = value beats best ? i : position;                                                                      \
      best = value beats best ? value : best;                                                                          \
    }                                                                                                                  \
    return position;                                                                                                   \
  }

#define ARITHMETIC(suffix, type)                                                                                       \
  FOLD(sum_##suffix, type, 0, PLUS)                                                                                    \
  FOLD(product_##suffix, type, 1, TIMES)                                                                               \
  SCAN(sum_##suffix, type, type, 0, PLUS)                                                                              \
  SCAN(product_##suffix, type, type, 1, TIMES)

#define ORDERED(suffix, type, least, greatest, MAX, MIN)                                                               \
  FOLD(max_##suffix, type, least, MAX)                                                                                 \
  FOLD(min_##suffix, type, greatest, MIN)                                                                              \
  LOCATE(max_##suffix, type, least, >)                                                                                 \
  LOCATE(min_##suffix, type, greatest, <)

ARITHMETIC(32, uint32_t) /* unsigned, so that signed integers wrap */
ARITHMETIC(64, uint64_t)
ARITHMETIC(f64, double)
ARITHMETIC(c128, double _Complex)
ORDERED(bool, uint8_t, 0, 1, TN_MAX, TN_MIN)
ORDERED(i32, int32_t, INT32_MIN, INT32_MAX, TN_MAX, TN_MIN)
ORDERED(i64, int64_t, INT64_MIN, INT64_MAX, TN_MAX, TN_MIN)
ORDERED(u64, uint64_t, 0, UINT64_MAX, TN_MAX, TN_MIN)
ORDERED(f64, double, -INFINITY, INFINITY, LARGER, SMALLER)
SCAN(sum_f32, float, double, 0, PLUS)
SCAN(product_f32, float, float, 1, TIMES)
LOCATE(max_f32, float, -INFINITY, >)
LOCATE(min_f32, float, INFINITY, <)

#define SCANS(name)                                                                                                    \
  { name##_rows, name##_columns, name##_scan, NULL }
#define LOCATES(name)                                                                                                  \
  { name##_rows, name##_columns, NULL, name##_locate }
#define ARITHMETIC_LOOPS(suffix) [TN_FOLD_SUM] = SCANS(sum_##suffix), [TN_FOLD_PRODUCT] = SCANS(product_##suffix)
#define ORDERED_LOOPS(suffix) [TN_FOLD_MAX] = LOCATES(max_##suffix), [TN_FOLD_MIN] = LOCATES(min_##suffix)

const tn_fold_loops tn_plain_folds[TN_DTYPE_LIMIT][TN_FOLD_COUNT] = {
    [TN_BOOL] = {ORDERED_LOOPS(bool)},
    [TN_INT32] = {ARITHMETIC_LOOPS(32), ORDERED_LOOPS(i32)},
    [TN_INT64] = {ARITHMETIC_LOOPS(64), ORDERED_LOOPS(i64)},
    [TN_UINT64] = {ARITHMETIC_LOOPS(64), ORDERED_LOOPS(u64)},
    [TN_FLOAT32] = {[TN_FOLD_SUM].scan = sum_f32_scan,
                    [TN_FOLD_PRODUCT].scan = product_f32_scan,
                    [TN_FOLD_MAX].locate = max_f32_locate,
                    [TN_FOLD_MIN].locate = min_f32_locate},
    [TN_FLOAT64] = {ARITHMETIC_LOOPS(f64), ORDERED_LOOPS(f64)},
    [TN_COMPLEX128] = {ARITHMETIC_LOOPS(c128)},
};

void tn_softmax_f64(size_t count, size_t length, bool logarithm, const void *in, void *out) {
  const double *from = in;
  for (double *to = out; count--; from += length, to += length) {
    double top, sum = 0;
    max_f64_rows(1, length, from, &top);
    for (size_t i = 0; i < length; i++) {
      double shifted = from[i] - top, power = exp(shifted);
      to[i] = logarithm ? shifted : power;
      sum += power;
    }
    double log_sum = logarithm ? log(sum) : 0;
    for (size_t i = 0; i < length; i++) to[i] = logarithm ? to[i] - log_sum : to[i] / sum;
  }
}
