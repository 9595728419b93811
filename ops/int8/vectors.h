/* What differs between the levels of kernels.simd.c.
 *
 *   dot          adds to each lane the products of the elements of two words
 *   load_bytes   gives each lane one byte
 *   to_integers  rounds ties to even; a value is below 2^31, and may be cut to MOST_STEPS in size
 *   to_bytes     adds the zero to a span of integers, and saturates them
 */
#ifndef TENON_OPS_INT8_VECTORS_H
#define TENON_OPS_INT8_VECTORS_H

#include "ops/int8/kernels.h"

enum { SPAN = TN_INT8_SPAN, SPAN_CHANNELS = SPAN * TN_LANES, MOST_STEPS = 256 };

typedef uint32_t words __attribute__((vector_size(TN_LANES * 4)));
typedef uint8_t bytes __attribute__((vector_size(SPAN_CHANNELS)));

#define UNROLLED _Pragma("GCC unroll 16")

TN_INLINE words load_words(const void *from) {
  words value;
  memcpy(&value, from, sizeof value);
  return value;
}

TN_INLINE void store_words(void *to, words value) { memcpy(to, &value, sizeof value); }

TN_INLINE words repeat_word(const char *from) {
#if TN_LANES == 8
  words repeated; /* on AMD's CPUs, only the broadcast of a float takes no vector unit */
  __asm__("vbroadcastss %1, %0" : "=x"(repeated) : "m"(*(const char(*)[4])from));
  return repeated;
#else
  uint32_t word;
  memcpy(&word, from, sizeof word);
  return word + (words){0};
#endif
}

/* The place may be past the end, where no pointer may point. */
TN_INLINE void fetch_ahead(const void *from, size_t distance, bool is_needed_soon) {
  const void *place = (const void *)((uintptr_t)from + distance); // NOLINT(performance-no-int-to-ptr)
  if (is_needed_soon)
    __builtin_prefetch(place);
  else
    __builtin_prefetch(place, 0, 2);
}

TN_INLINE tn_floats to_floats(words value) { return __builtin_convertvector((tn_ints)value, tn_floats); }

#if TN_LANES == 16
TN_INLINE __mmask64 first_bytes(size_t count) { return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX; }
TN_INLINE bytes load_span(const uint8_t *from, size_t count) {
  return (bytes)_mm512_maskz_loadu_epi8(first_bytes(count), from);
}
TN_INLINE void store_span(uint8_t *to, bytes value, size_t count) {
  _mm512_mask_storeu_epi8(to, first_bytes(count), (__m512i)value);
}
#else
/* Copies fewer bytes than a span has, without a call. */
TN_INLINE void copy_few(uint8_t *to, const uint8_t *from, size_t count) {
  UNROLLED for (size_t size = SPAN_CHANNELS / 2; size; size /= 2) {
    if (!(count & size)) continue;
    memcpy(to, from, size);
    to += size;
    from += size;
  }
}
TN_INLINE bytes load_span(const uint8_t *from, size_t count) {
  bytes whole, part = {0};
  if (count < sizeof whole) {
    copy_few((uint8_t *)&part, from, count);
    return part;
  }
  memcpy(&whole, from, sizeof whole);
  return whole;
}
TN_INLINE void store_span(uint8_t *to, bytes value, size_t count) {
  if (count >= sizeof value) {
    memcpy(to, &value, sizeof value);
    return;
  }
  bytes part = value;
  copy_few(to, (const uint8_t *)&part, count);
}
#endif

/* The x86 instructions are spelled out, since GCC copies and spills the sums around their intrinsics. */
#if TN_LANES == 16
enum { DEPTH = 4, INPUT_FLIP = 0, PANEL_VECTORS = 4, TILE_ROWS = 6 };

TN_INLINE words dot(words sums, words inputs, words weights) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
}
TN_INLINE words load_bytes(const uint8_t *from) {
  return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
}
TN_INLINE words load_few_bytes(const uint8_t *from, size_t count) {
  return (words)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)first_bytes(count), from));
}
TN_INLINE words to_integers(tn_floats value) { return (words)_mm512_cvtps_epi32(value); }

/* Packing and unpacking work within quarters of a vector. This puts the channels in order after one, or for the other.
 */
TN_INLINE __m512i cross_quarters(__m512i value) {
  return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), value);
}

/* Gives each channel a word of its bytes in three spans, the first lowest and the last twice. */
TN_INLINE void interleave(words to[SPAN], bytes first, bytes second, bytes third) {
  __m512i a = cross_quarters((__m512i)first), b = cross_quarters((__m512i)second), c = cross_quarters((__m512i)third);
  __m512i low = _mm512_unpacklo_epi8(a, b), high = _mm512_unpackhi_epi8(a, b);
  to[0] = (words)_mm512_unpacklo_epi16(low, _mm512_unpacklo_epi8(c, c));
  to[1] = (words)_mm512_unpackhi_epi16(low, _mm512_unpacklo_epi8(c, c));
  to[2] = (words)_mm512_unpacklo_epi16(high, _mm512_unpackhi_epi8(c, c));
  to[3] = (words)_mm512_unpackhi_epi16(high, _mm512_unpackhi_epi8(c, c));
}
TN_INLINE bytes to_bytes(const words values[SPAN], int32_t zero) {
  __m512i zeros = _mm512_set1_epi16((short)zero);
  __m512i low = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)values[0], (__m512i)values[1]), zeros);
  __m512i high = _mm512_adds_epi16(_mm512_packs_epi32((__m512i)values[2], (__m512i)values[3]), zeros);
  return (bytes)cross_quarters(_mm512_packus_epi16(low, high));
}
TN_INLINE bytes larger_bytes(bytes a, bytes b) { return (bytes)_mm512_max_epu8((__m512i)a, (__m512i)b); }

/* The table is taken as 128 pairs, which permutes of 16 bits can pick from. */
TN_INLINE __m512i look_up_halves(__m512i indices, const uint8_t *table) {
  __m512i pairs = _mm512_srli_epi16(indices, 1);
  __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pairs, _mm512_loadu_si512(table + 64));
  __m512i high = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pairs, _mm512_loadu_si512(table + 192));
  __m512i pair = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)), low, high);
  return _mm512_mask_srli_epi16(pair, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), pair, 8);
}
TN_INLINE void arrange_table(uint8_t *arranged, const uint8_t *table) { memcpy(arranged, table, 256); }
TN_INLINE bytes look_up_span(bytes indices, const uint8_t *table) {
  __m512i even = look_up_halves((__m512i)indices, table);
  __m512i odd = look_up_halves(_mm512_srli_epi16((__m512i)indices, 8), table);
  return (bytes)_mm512_mask_blend_epi8(0xaaaaaaaaaaaaaaaa, even, _mm512_slli_epi16(odd, 8));
}

#elif TN_LANES == 8
/* The product of bytes would saturate its sums, so the elements have 16 bits. */
enum { DEPTH = 2, INPUT_FLIP = 0, PANEL_VECTORS = 2, TILE_ROWS = 6 };

TN_INLINE words dot(words sums, words inputs, words weights) {
  words products;
  __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(inputs), "x"(weights));
  return sums;
}
TN_INLINE words load_bytes(const uint8_t *from) {
  return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}
TN_INLINE words to_integers(tn_floats value) { return (words)_mm256_cvtps_epi32(value); }
TN_INLINE bytes to_bytes(const words values[SPAN], int32_t zero) {
  __m256i zeros = _mm256_set1_epi16((short)zero);
  __m256i low = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]), zeros);
  __m256i high = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]), zeros);
  return (bytes)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
TN_INLINE bytes larger_bytes(bytes a, bytes b) { return (bytes)_mm256_max_epu8((__m256i)a, (__m256i)b); }

/* A shuffle picks from a row of 16, or gives 0 for a negative index. So with the index counting down, an element gets
 * all the rows up to its own in its half of the table; each row is stored as its difference from the one before. */
TN_INLINE void arrange_table(uint8_t *arranged, const uint8_t *table) {
  for (size_t i = 0; i < 256; i++) arranged[i] = i % 128 < 16 ? table[i] : table[i] ^ table[i - 16];
}
TN_INLINE bytes look_up_span(bytes indices, const uint8_t *table) {
  __m256i at = (__m256i)(indices & 127), halves[2] = {{0}};
  UNROLLED for (size_t row = 0; row < 8; row++) {
    UNROLLED for (size_t half = 0; half < 2; half++) {
      __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table + 8 * half + row));
      halves[half] ^= _mm256_shuffle_epi8(entries, at);
    }
    at = _mm256_sub_epi8(at, _mm256_set1_epi8(16));
    __asm__("" : "+x"(at)); /* or GCC keeps a constant for each row */
  }
  return (bytes)_mm256_blendv_epi8(halves[0], halves[1], (__m256i)indices);
}

#elif defined(TN_INT8_DOT)
enum { DEPTH = 4, INPUT_FLIP = 0x80, PANEL_VECTORS = 4, TILE_ROWS = 5 };

TN_INLINE words dot(words sums, words inputs, words weights) {
  return (words)vdotq_s32((int32x4_t)sums, (int8x16_t)inputs, (int8x16_t)weights);
}
TN_INLINE words load_bytes(const uint8_t *from) {
  return (words)vmovl_u16(vget_low_u16(vmovl_u8(vget_low_u8((uint8x16_t)repeat_word((const char *)from)))));
}
TN_INLINE words to_integers(tn_floats value) { return (words)vcvtnq_s32_f32(value); }
TN_INLINE bytes to_bytes(const words values[SPAN], int32_t zero) {
  int16x8_t zeros = vdupq_n_s16((int16_t)zero);
  int16x8_t low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32((int32x4_t)values[0]), (int32x4_t)values[1]), zeros);
  int16x8_t high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32((int32x4_t)values[2]), (int32x4_t)values[3]), zeros);
  return (bytes)vqmovun_high_s16(vqmovun_s16(low), high);
}
TN_INLINE bytes larger_bytes(bytes a, bytes b) { return (bytes)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }
TN_INLINE void arrange_table(uint8_t *arranged, const uint8_t *table) { memcpy(arranged, table, 256); }
TN_INLINE bytes look_up_span(bytes indices, const uint8_t *table) {
  uint8x16_t found = vdupq_n_u8(0);
  UNROLLED for (size_t first = 0; first < 256; first += 64) found =
      vqtbx4q_u8(found, vld1q_u8_x4(table + first), (uint8x16_t)(indices - (uint8_t)first));
  return (bytes)found;
}

#else
enum { DEPTH = 2, INPUT_FLIP = 0, PANEL_VECTORS = 2, TILE_ROWS = 4 };

TN_INLINE words upper_half(words both) { return (words)((tn_ints)both >> 16); }
TN_INLINE words dot(words sums, words inputs, words weights) {
  return sums + upper_half(inputs << 16) * upper_half(weights << 16) + upper_half(inputs) * upper_half(weights);
}
TN_INLINE words load_bytes(const uint8_t *from) { return (words){from[0], from[1], from[2], from[3]}; }

/* Adding this much leaves no bits for a fraction. */
TN_INLINE words to_integers(tn_floats value) {
  value = tn_lower(tn_splat(MOST_STEPS), tn_raise(tn_splat(-MOST_STEPS), value));
  return (words) __builtin_convertvector(value + 0x1.8p23f - 0x1.8p23f, tn_ints);
}
TN_INLINE bytes to_bytes(const words values[SPAN], int32_t zero) {
  bytes result;
  for (size_t i = 0; i < SPAN_CHANNELS; i++) {
    int32_t value = (int32_t)values[i / TN_LANES][i % TN_LANES] + zero;
    value = TN_MAX(value, 0);
    result[i] = (uint8_t)TN_MIN(value, UINT8_MAX);
  }
  return result;
}
TN_INLINE bytes larger_bytes(bytes a, bytes b) { return b ^ ((a ^ b) & (bytes)(a > b)); }
TN_INLINE void arrange_table(uint8_t *arranged, const uint8_t *table) { memcpy(arranged, table, 256); }
TN_INLINE bytes look_up_span(bytes indices, const uint8_t *table) {
  for (size_t i = 0; i < SPAN_CHANNELS; i++) indices[i] = table[indices[i]];
  return indices;
}
#endif

#if TN_LANES != 16
TN_INLINE words load_few_bytes(const uint8_t *from, size_t count) {
  if (count >= TN_LANES) return load_bytes(from);
  uint8_t few[SPAN_CHANNELS] = {0};
  copy_few(few, from, count);
  return load_bytes(few);
}
#endif

/* How many of `count` channels lie in vector `v`, which has some. */
TN_INLINE size_t lanes_in(size_t count, size_t v) { return TN_MIN(count - v * TN_LANES, (size_t)TN_LANES); }

/* Vector `v` of the `vectors` that `count` bytes take. */
TN_INLINE words load_vector(const uint8_t *from, size_t v, size_t vectors, size_t count) {
  return v + 1 < vectors ? load_bytes(from + v * TN_LANES) : load_few_bytes(from + v * TN_LANES, lanes_in(count, v));
}

TN_INLINE tn_floats steps_of(words stored, tn_int8_grid grid) {
  return to_floats((stored ^ grid.flip) - (uint32_t)grid.zero);
}

/* A tn_int8_rounding, in registers. Its lower bound costs less on the bytes. */
typedef struct rounder {
  tn_floats high;
  bytes least, flip;
  int32_t zero;
} rounder;

TN_INLINE words round_below(const rounder *r, tn_floats value) { return to_integers(tn_lower(r->high, value)); }

TN_INLINE rounder rounder_of(tn_int8_rounding rounding) {
  rounder r = {.high = tn_splat(TN_MIN(rounding.high, MOST_STEPS)), .zero = rounding.zero};
  words low = round_below(&r, tn_splat(TN_MAX(rounding.low, -MOST_STEPS)));
  r.least = to_bytes((words[SPAN]){low, low, low, low}, r.zero);
  r.flip += rounding.flip;
  return r;
}

TN_INLINE void store_bytes(uint8_t *to, const rounder *r, const words values[SPAN], size_t count) {
  store_span(to, larger_bytes(to_bytes(values, r->zero), r->least) ^ r->flip, count);
}

/* Calls `function(..., vectors, count)` with the number of vectors as a constant, and the count too if it is whole. */
#define BY_VECTORS(count, function, ...)                                                                               \
  do {                                                                                                                 \
    if ((count) >= SPAN_CHANNELS)                                                                                      \
      function(__VA_ARGS__, 4, SPAN_CHANNELS);                                                                         \
    else if ((count) > 3 * TN_LANES)                                                                                   \
      function(__VA_ARGS__, 4, count);                                                                                 \
    else if ((count) > 2 * TN_LANES)                                                                                   \
      function(__VA_ARGS__, 3, count);                                                                                 \
    else if ((count) > TN_LANES)                                                                                       \
      function(__VA_ARGS__, 2, count);                                                                                 \
    else                                                                                                               \
      function(__VA_ARGS__, 1, count);                                                                                 \
  } while (0)

#endif
