/* Vector code chosen at run time. A file named *.simd.c is compiled once per instruction set, and names what it exports
 * with TN_SIMD_NAME. Others declare that with TN_SIMD_DECLARE and pick the context's version with TN_SIMD_PICK:
 *
 *   const loop_table TN_SIMD_NAME(tn_loops) = {...};          in loops.simd.c
 *   TN_SIMD_DECLARE(const loop_table, tn_loops);              in a header
 *   const loop_table *loops = TN_SIMD_PICK(context, tn_loops);
 */
#ifndef TENON_OPS_SIMD_H
#define TENON_OPS_SIMD_H

#include "executor/base/context.h"
#include <string.h>

static inline const void *tn_simd_choose(const tn_context *context, const void *portable, const void *avx2,
                                         const void *best) {
  if (context->options.vectors == TN_VECTORS_PORTABLE) return portable;
  return context->options.vectors == TN_VECTORS_AVX2 ? avx2 : best;
}

#ifdef __x86_64__
#define TN_SIMD_DECLARE(type, name) extern type name##_portable, name##_avx2, name##_avx512
#define TN_SIMD_PICK(context, name)                                                                                    \
  ((__typeof__(name##_portable) *)tn_simd_choose(context, &name##_portable, &name##_avx2, &name##_avx512))
#elif defined(__aarch64__)
#define TN_SIMD_DECLARE(type, name) extern type name##_portable, name##_neon
#define TN_SIMD_PICK(context, name)                                                                                    \
  ((__typeof__(name##_portable) *)tn_simd_choose(context, &name##_portable, &name##_neon, &name##_neon))
#else
#define TN_SIMD_DECLARE(type, name) extern type name##_portable
#define TN_SIMD_PICK(context, name)                                                                                    \
  ((__typeof__(name##_portable) *)tn_simd_choose(context, &name##_portable, &name##_portable, &name##_portable))
#endif

#ifdef TN_ISA
#define TN_SIMD_PASTE(name, isa) name##_##isa
#define TN_SIMD_EXPAND(name, isa) TN_SIMD_PASTE(name, isa)
#define TN_SIMD_NAME(name) TN_SIMD_EXPAND(name, TN_ISA)

#if defined(__AVX512F__)
#include <immintrin.h>
#define TN_LANES 16
#define TN_REGISTERS 32
#elif defined(__AVX2__)
#include <immintrin.h>
#define TN_LANES 8
#define TN_REGISTERS 16
#elif defined(TN_NEON)
#include <arm_neon.h>
#define TN_LANES 4
#define TN_REGISTERS 32
#else
#define TN_LANES 4
#define TN_REGISTERS 16
#endif

typedef float tn_floats __attribute__((vector_size(TN_LANES * 4)));
typedef int32_t tn_ints __attribute__((vector_size(TN_LANES * 4)));

#define TN_INLINE static inline __attribute__((always_inline, unused))

TN_INLINE tn_floats tn_load(const float *from) {
  tn_floats value;
  memcpy(&value, from, sizeof value);
  return value;
}

TN_INLINE void tn_store(float *to, tn_floats value) { memcpy(to, &value, sizeof value); }

/* Subtracting zero keeps the sign of -0, which adding would not. */
TN_INLINE tn_floats tn_splat(float value) { return value - (tn_floats){0}; }

/* `mask` comes from a comparison. */
TN_INLINE tn_floats tn_blend(tn_ints mask, tn_floats yes, tn_floats no) {
  return (tn_floats)((mask & (tn_ints)yes) | (~mask & (tn_ints)no));
}

/* tn_fma is a * b + c, rounded once where the CPU can. tn_raise(floor, x) and tn_lower(ceiling, x) keep a NaN in x.
 * The *_first functions touch only `count` <= TN_LANES elements; the other lanes load as zero. */
#if TN_LANES == 16
TN_INLINE tn_floats tn_fma(tn_floats a, tn_floats b, tn_floats c) { return _mm512_fmadd_ps(a, b, c); }
TN_INLINE tn_floats tn_raise(tn_floats floor, tn_floats x) { return _mm512_max_ps(floor, x); }
TN_INLINE tn_floats tn_lower(tn_floats ceiling, tn_floats x) { return _mm512_min_ps(ceiling, x); }
TN_INLINE tn_floats tn_load_first(const float *from, size_t count) {
  return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}
TN_INLINE void tn_store_first(float *to, tn_floats value, size_t count) {
  _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), value);
}
#elif TN_LANES == 8
TN_INLINE tn_floats tn_fma(tn_floats a, tn_floats b, tn_floats c) { return _mm256_fmadd_ps(a, b, c); }
TN_INLINE tn_floats tn_raise(tn_floats floor, tn_floats x) { return _mm256_max_ps(floor, x); }
TN_INLINE tn_floats tn_lower(tn_floats ceiling, tn_floats x) { return _mm256_min_ps(ceiling, x); }
TN_INLINE __m256i tn_first_lanes(size_t count) { return (__m256i)((tn_ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }
TN_INLINE tn_floats tn_load_first(const float *from, size_t count) {
  return _mm256_maskload_ps(from, tn_first_lanes(count));
}
TN_INLINE void tn_store_first(float *to, tn_floats value, size_t count) {
  _mm256_maskstore_ps(to, tn_first_lanes(count), value);
}
#else
#ifdef TN_NEON
TN_INLINE tn_floats tn_fma(tn_floats a, tn_floats b, tn_floats c) { return vfmaq_f32(c, a, b); }
TN_INLINE tn_floats tn_load_first(const float *from, size_t count) {
  if (count == TN_LANES) return tn_load(from);
  return (tn_floats){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
#else
TN_INLINE tn_floats tn_fma(tn_floats a, tn_floats b, tn_floats c) { return a * b + c; }
TN_INLINE tn_floats tn_load_first(const float *from, size_t count) {
  tn_floats value = {0};
  for (size_t i = 0; i < count; i++) value[i] = from[i];
  return value;
}
#endif
/* Not NEON's maximum and minimum, which would lose x of two zeros. */
TN_INLINE tn_floats tn_raise(tn_floats floor, tn_floats x) { return tn_blend(floor > x, floor, x); }
TN_INLINE tn_floats tn_lower(tn_floats ceiling, tn_floats x) { return tn_blend(ceiling < x, ceiling, x); }
TN_INLINE void tn_store_first(float *to, tn_floats value, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = value[i];
}
#endif
#endif

#endif
