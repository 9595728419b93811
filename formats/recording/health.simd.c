#include "formats/recording/health.h"
#include "executor/tensor/half.h"
#include <math.h>

enum {
  BLOCK = 8192, /* numbers that are summed up together; a count of them fits 16 bits */
  RUN = 32      /* vectors that are added in their own precision */
};

typedef double doubles __attribute__((vector_size(TN_LANES * 4)));
typedef int64_t longs __attribute__((vector_size(TN_LANES * 4)));

/* Each count_* adds one to the lanes of `n` where the comparison holds. */
#if TN_LANES == 16
#define count_floats(n, x, relation, predicate)                                                                        \
  (tn_ints) _mm512_mask_sub_epi32((__m512i)n, _mm512_cmp_ps_mask(x, tn_splat(0), predicate), (__m512i)n,               \
                                  _mm512_set1_epi32(-1))
#define count_doubles(n, x, relation, predicate)                                                                       \
  (longs) _mm512_mask_sub_epi64((__m512i)n, _mm512_cmp_pd_mask(x, (doubles){0}, predicate), (__m512i)n,                \
                                _mm512_set1_epi64(-1))
#define lower_doubles _mm512_min_pd
#define raise_doubles _mm512_max_pd
#else
#define count_floats(n, x, relation, predicate) ((n) - (tn_ints)((x)relation 0))
#define count_doubles(n, x, relation, predicate) ((n) - (longs)((x)relation 0))
#if TN_LANES == 8
#define lower_doubles _mm256_min_pd
#define raise_doubles _mm256_max_pd
#else
#define lower_doubles(a, b) CHOOSE(doubles, longs, (a) < (b), a, b)
#define raise_doubles(a, b) CHOOSE(doubles, longs, (a) > (b), a, b)
#endif
#endif

#define CHOOSE(vector, masks, mask, yes, no) (vector)(((masks)(mask) & (masks)(yes)) | (~(masks)(mask) & (masks)(no)))

static void tally_one(double x, tn_tally *tally) {
  if (isnan(x)) {
    tally->nans++;
  } else if (isinf(x)) {
    ++*(x < 0 ? &tally->negative_infinities : &tally->positive_infinities);
  } else {
    tally->minimum = TN_MIN(tally->minimum, x);
    tally->maximum = TN_MAX(tally->maximum, x);
    tally->sum += x;
    tally->negatives += x < 0;
    tally->zeros += x == 0;
  }
}

/* A block is first taken to be all finite and, if it starts so, to have no negative number, as after a Relu. Its sum
 * and its minimum then prove that or not; only if not is it read again, at last with masks. That pass scales what it
 * adds, so that finite numbers cannot overflow. */
#define DEFINE_FLOAT_TALLY(name, real, vector, masks, lower, raise, count_where)                                       \
  enum { name##_lanes = sizeof(vector) / sizeof(real) };                                                               \
                                                                                                                       \
  TN_INLINE bool name##_any_negative(vector x) {                                                                       \
    bool any = false;                                                                                                  \
    for (int lane = 0; lane < name##_lanes; lane++) any |= x[lane] < 0;                                                \
    return any;                                                                                                        \
  }                                                                                                                    \
                                                                                                                       \
  TN_INLINE void name##_merge(vector low, vector high, masks negatives, masks zeros, tn_tally *tally) {                \
    real least = low[0], most = high[0];                                                                               \
    int64_t negative = 0, zero = 0;                                                                                    \
    _Pragma("omp simd reduction(min : least) reduction(max : most) reduction(+ : negative, zero)") for (int lane = 0;  \
                                                                                                        lane <         \
                                                                                                        name##_lanes;  \
                                                                                                        lane++) {      \
      least = TN_MIN(least, low[lane]);                                                                                \
      most = TN_MAX(most, high[lane]);                                                                                 \
      negative += negatives[lane];                                                                                     \
      zero += zeros[lane];                                                                                             \
    }                                                                                                                  \
    tally->minimum = TN_MIN(tally->minimum, least);                                                                    \
    tally->maximum = TN_MAX(tally->maximum, most);                                                                     \
    tally->negatives += (uint64_t)negative;                                                                            \
    tally->zeros += (uint64_t)zero;                                                                                    \
  }                                                                                                                    \
                                                                                                                       \
  TN_INLINE bool name##_if_plain(const real *numbers, size_t count, bool has_negatives, tn_tally *tally) {             \
    vector low = (real)INFINITY - (vector){0}, high = -low, total = {0};                                               \
    masks negatives = {0}, zeros = {0};                                                                                \
    for (size_t at = 0; at < count;) {                                                                                 \
      vector sum = {0};                                                                                                \
      for (size_t end = TN_MIN(count, at + RUN * name##_lanes); at < end; at += 2 * name##_lanes) {                    \
        vector x, y;                                                                                                   \
        memcpy(&x, numbers + at, sizeof x);                                                                            \
        memcpy(&y, numbers + at + name##_lanes, sizeof y);                                                             \
        low = lower(low, lower(x, y));                                                                                 \
        high = raise(high, raise(x, y));                                                                               \
        sum += x + y;                                                                                                  \
        if (has_negatives) negatives = count_where(negatives, x, <, _CMP_LT_OQ);                                       \
        if (has_negatives) negatives = count_where(negatives, y, <, _CMP_LT_OQ);                                       \
        zeros = count_where(zeros, x, ==, _CMP_EQ_OQ);                                                                 \
        zeros = count_where(zeros, y, ==, _CMP_EQ_OQ);                                                                 \
      }                                                                                                                \
      total += sum;                                                                                                    \
    }                                                                                                                  \
    double sum = 0;                                                                                                    \
    _Pragma("omp simd reduction(+ : sum)") for (int lane = 0; lane < name##_lanes; lane++) sum += total[lane];         \
    if (!isfinite(sum) || (!has_negatives && name##_any_negative(low))) return false;                                  \
    tally->sum += sum;                                                                                                 \
    name##_merge(low, high, negatives, zeros, tally);                                                                  \
    return true;                                                                                                       \
  }                                                                                                                    \
                                                                                                                       \
  static void name##_with_masks(const real *numbers, size_t count, tn_tally *tally) {                                  \
    const vector infinity = (real)INFINITY - (vector){0};                                                              \
    vector low = infinity, high = -infinity, sum = {0};                                                                \
    masks negatives = {0}, zeros = {0}, nans = {0}, lowest = {0}, highest = {0};                                       \
    for (size_t at = 0; at < count; at += name##_lanes) {                                                              \
      vector x;                                                                                                        \
      memcpy(&x, numbers + at, sizeof x);                                                                              \
      masks finite = (masks)(x > -infinity) & (masks)(x < infinity);                                                   \
      vector kept = (vector)(finite & (masks)x);                                                                       \
      low = lower(low, CHOOSE(vector, masks, finite, x, infinity));                                                    \
      high = raise(high, CHOOSE(vector, masks, finite, x, -infinity));                                                 \
      sum += kept * ((real)0.5 / BLOCK);                                                                               \
      negatives -= (masks)(kept < 0);                                                                                  \
      zeros -= (masks)(x == 0);                                                                                        \
      nans += 1 + (masks)(x <= infinity);                                                                              \
      lowest -= (masks)(x == -infinity);                                                                               \
      highest -= (masks)(x == infinity);                                                                               \
    }                                                                                                                  \
    name##_merge(low, high, negatives, zeros, tally);                                                                  \
    for (int lane = 0; lane < name##_lanes; lane++) {                                                                  \
      tally->sum += (long double)sum[lane] * (2 * BLOCK);                                                              \
      tally->nans += (uint64_t)nans[lane];                                                                             \
      tally->negative_infinities += (uint64_t)lowest[lane];                                                            \
      tally->positive_infinities += (uint64_t)highest[lane];                                                           \
    }                                                                                                                  \
  }                                                                                                                    \
                                                                                                                       \
  static void name(const void *data, size_t count, tn_tally *tally) {                                                  \
    const real *numbers = data;                                                                                        \
    size_t whole = count - count % (2 * name##_lanes);                                                                 \
    for (size_t at = 0; at < whole; at += BLOCK) {                                                                     \
      size_t length = TN_MIN((size_t)BLOCK, whole - at);                                                               \
      vector first;                                                                                                    \
      memcpy(&first, numbers + at, sizeof first);                                                                      \
      bool seems_unsigned = !tally->negatives && !name##_any_negative(first);                                          \
      if (seems_unsigned && name##_if_plain(numbers + at, length, false, tally)) continue;                             \
      if (!name##_if_plain(numbers + at, length, true, tally)) name##_with_masks(numbers + at, length, tally);         \
    }                                                                                                                  \
    for (size_t at = whole; at < count; at++) tally_one(numbers[at], tally);                                           \
  }

DEFINE_FLOAT_TALLY(tally_float32, float, tn_floats, tn_ints, tn_lower, tn_raise, count_floats)
DEFINE_FLOAT_TALLY(tally_float64, double, doubles, longs, lower_doubles, raise_doubles, count_doubles)

static void tally_widened(const uint16_t *halves, size_t count, bool is_bfloat16, tn_tally *tally) {
  _Alignas(TN_ALIGNMENT) float wide[2048];
  for (size_t at = 0; at < count; at += TN_COUNT_OF(wide)) {
    size_t length = TN_MIN(TN_COUNT_OF(wide), count - at), i = 0;
    if (is_bfloat16)
      for (; i < length; i++) wide[i] = tn_bfloat16_to_float(halves[at + i]);
#if TN_LANES == 16
    for (; i + 16 <= length; i += 16)
      tn_store(wide + i, _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(halves + at + i))));
#elif TN_LANES == 8
    for (; i + 8 <= length; i += 8)
      tn_store(wide + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(halves + at + i))));
#endif
    for (; i < length; i++) wide[i] = tn_float16_to_float(halves[at + i]);
    tally_float32(wide, length, tally);
  }
}

static void tally_float16(const void *data, size_t count, tn_tally *tally) { tally_widened(data, count, false, tally); }
static void tally_bfloat16(const void *data, size_t count, tn_tally *tally) { tally_widened(data, count, true, tally); }

#define DEFINE_INTEGER_TALLY(name, integer, sum_type, counter)                                                         \
  static void name(const void *data, size_t count, tn_tally *tally) {                                                  \
    for (size_t at = 0; at < count; at += BLOCK) {                                                                     \
      const integer *numbers = (const integer *)data + at;                                                             \
      size_t length = TN_MIN((size_t)BLOCK, count - at);                                                               \
      integer low = numbers[0], high = numbers[0];                                                                     \
      sum_type sum = 0;                                                                                                \
      counter zeros = 0, positives = 0;                                                                                \
      _Pragma(                                                                                                         \
          "omp simd reduction(min : low) reduction(max : high) reduction(+ : sum, zeros, positives)") for (size_t i =  \
                                                                                                               0;      \
                                                                                                           i < length; \
                                                                                                           i++) {      \
        integer x = numbers[i];                                                                                        \
        low = TN_MIN(low, x);                                                                                          \
        high = TN_MAX(high, x);                                                                                        \
        sum += (sum_type)x;                                                                                            \
        zeros += x == 0;                                                                                               \
        positives += x > 0;                                                                                            \
      }                                                                                                                \
      tally->minimum = TN_MIN(tally->minimum, (double)low);                                                            \
      tally->maximum = TN_MAX(tally->maximum, (double)high);                                                           \
      tally->sum += sum;                                                                                               \
      tally->zeros += zeros;                                                                                           \
      tally->negatives += length - zeros - positives;                                                                  \
    }                                                                                                                  \
  }

DEFINE_INTEGER_TALLY(tally_int8, int8_t, int32_t, uint16_t)
DEFINE_INTEGER_TALLY(tally_uint8, uint8_t, int32_t, uint16_t)
DEFINE_INTEGER_TALLY(tally_int16, int16_t, int32_t, uint16_t)
DEFINE_INTEGER_TALLY(tally_uint16, uint16_t, int32_t, uint16_t)
DEFINE_INTEGER_TALLY(tally_int32, int32_t, int64_t, uint32_t)
DEFINE_INTEGER_TALLY(tally_uint32, uint32_t, int64_t, uint32_t)
DEFINE_INTEGER_TALLY(tally_int64, int64_t, double, uint64_t)
DEFINE_INTEGER_TALLY(tally_uint64, uint64_t, double, uint64_t)

/* Without its sign, a float's bits order as its magnitude does, with infinity and then the NaNs on top. Adding the gap
 * between the least that is wanted and the sign bit carries into that bit exactly for those. */
#define DEFINE_FIND(name, word, infinity)                                                                              \
  static size_t name(const void *data, size_t count, bool nan) {                                                       \
    typedef word __attribute__((may_alias)) bits;                                                                      \
    const bits *numbers = data;                                                                                        \
    const word magnitude = (word)-1 / 2, gap = (word)(magnitude - (infinity) + !nan);                                  \
    for (size_t at = 0; at < count; at += BLOCK) {                                                                     \
      size_t end = TN_MIN(count, at + BLOCK);                                                                          \
      word carries = 0;                                                                                                \
      _Pragma("GCC unroll 4") for (size_t i = at; i < end; i++) carries |= (word)((numbers[i] & magnitude) + gap);     \
      if (carries <= magnitude) continue;                                                                              \
      for (size_t i = at; i < end; i++)                                                                                \
        if (nan ? (numbers[i] & magnitude) > (infinity) : (numbers[i] & magnitude) == (infinity)) return i;            \
    }                                                                                                                  \
    return count;                                                                                                      \
  }

DEFINE_FIND(find_float16, uint16_t, 0x7c00)
DEFINE_FIND(find_bfloat16, uint16_t, 0x7f80)
DEFINE_FIND(find_float32, uint32_t, 0x7f800000u)
DEFINE_FIND(find_float64, uint64_t, 0x7ff0000000000000u)

const tn_scans TN_SIMD_NAME(tn_health_scans) = {
    .tally = {[TN_FLOAT16] = tally_float16,
              [TN_BFLOAT16] = tally_bfloat16,
              [TN_FLOAT32] = tally_float32,
              [TN_FLOAT64] = tally_float64,
              [TN_BOOL] = tally_uint8,
              [TN_INT8] = tally_int8,
              [TN_UINT8] = tally_uint8,
              [TN_INT16] = tally_int16,
              [TN_UINT16] = tally_uint16,
              [TN_INT32] = tally_int32,
              [TN_UINT32] = tally_uint32,
              [TN_INT64] = tally_int64,
              [TN_UINT64] = tally_uint64},
    .find = {[TN_FLOAT16] = find_float16,
             [TN_BFLOAT16] = find_bfloat16,
             [TN_FLOAT32] = find_float32,
             [TN_FLOAT64] = find_float64},
};
