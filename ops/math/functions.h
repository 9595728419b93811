/* Functions of float32 vectors, for *.simd.c files. A lane's result depends on that lane alone. The polynomials are
 * minimax fits, highest power first, on the ranges given beside them. */
#ifndef TENON_OPS_MATH_FUNCTIONS_H
#define TENON_OPS_MATH_FUNCTIONS_H

#include "ops/simd.h"
#include <float.h>
#include <math.h>

typedef uint32_t unsigned_lanes __attribute__((vector_size(TN_LANES * 4)));
typedef double double_lanes __attribute__((vector_size(TN_LANES * 8)));

/* Adding this rounds a small float to an integer, which the low bits of the sum then hold. */
#define ROUNDER 0x1.8p23f
#define LOG2_E 1.44269502f
#define LN2_HIGH 0.693359375f /* so short that its product with an exponent is exact */
#define LN2_LOW (-2.12194440e-4f)
#define ZEROS ((tn_floats){0})

#define POLYNOMIAL(x, ...) horner(x, (const float[]){__VA_ARGS__}, TN_COUNT_OF(((const float[]){__VA_ARGS__})))

TN_INLINE tn_floats horner(tn_floats x, const float *coefficients, size_t count) {
  tn_floats sum = tn_splat(coefficients[0]);
#pragma GCC unroll 12
  for (size_t i = 1; i < count; i++) sum = tn_fma(sum, x, tn_splat(coefficients[i]));
  return sum;
}

/* Bit i is set if lane i of a comparison is true. */
TN_INLINE unsigned true_lanes(tn_ints mask) {
#if TN_LANES == 16
  return _mm512_movepi32_mask((__m512i)mask);
#elif TN_LANES == 8
  return (unsigned)_mm256_movemask_ps((__m256)mask);
#elif defined(__SSE__)
  return (unsigned)__builtin_ia32_movmskps((tn_floats)mask);
#else
  return (unsigned)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
#endif
}

TN_INLINE tn_floats magnitude(tn_floats x) { return (tn_floats)((tn_ints)x & INT32_MAX); }

/* Sets the sign bit of `value` where `x` has it. */
TN_INLINE tn_floats with_sign_of(tn_floats value, tn_floats x) {
  return (tn_floats)((tn_ints)value | ((tn_ints)x & INT32_MIN));
}

TN_INLINE tn_floats zero_where(tn_ints mask, tn_floats x) { return (tn_floats)(~mask & (tn_ints)x); }
TN_INLINE tn_ints is_nan(tn_floats x) { return x != x; } // NOLINT(misc-redundant-expression): true for NaN

/* A NaN on either side wins; of two equals, the first. */
TN_INLINE tn_floats larger(tn_floats x, tn_floats y) { return tn_blend(is_nan(y), y, tn_raise(y, x)); }
TN_INLINE tn_floats smaller(tn_floats x, tn_floats y) { return tn_blend(is_nan(y), y, tn_lower(y, x)); }

#if TN_LANES == 16
TN_INLINE tn_floats vector_sqrt(tn_floats x) { return _mm512_sqrt_ps(x); }
TN_INLINE tn_floats vector_round(tn_floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT); }
TN_INLINE tn_floats vector_floor(tn_floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF); }
#elif TN_LANES == 8
TN_INLINE tn_floats vector_sqrt(tn_floats x) { return _mm256_sqrt_ps(x); }
TN_INLINE tn_floats vector_round(tn_floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT); }
TN_INLINE tn_floats vector_floor(tn_floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEG_INF); }
#elif defined(TN_NEON)
TN_INLINE tn_floats vector_sqrt(tn_floats x) { return vsqrtq_f32(x); }
TN_INLINE tn_floats vector_round(tn_floats x) { return vrndnq_f32(x); }
TN_INLINE tn_floats vector_floor(tn_floats x) { return vrndmq_f32(x); }
#else
TN_INLINE tn_floats vector_sqrt(tn_floats x) { return (tn_floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
TN_INLINE tn_floats vector_round(tn_floats x) {
  return tn_blend(magnitude(x) < 0x1p23f, with_sign_of((magnitude(x) + 0x1p23f) - 0x1p23f, x), x);
}
TN_INLINE tn_floats vector_floor(tn_floats x) {
  tn_floats nearest = vector_round(x);
  return tn_blend(nearest > x, nearest - 1, nearest);
}
#endif

/* 2^n, for an integer from -126 to 127. */
TN_INLINE tn_floats power_of_two(tn_floats n) { return (tn_floats)((unsigned_lanes)(n + (ROUNDER + 127)) << 23); }

/* x * 2^n, rounded once, for x near 1 and an integer of at most 250 in size. */
TN_INLINE tn_floats scale(tn_floats x, tn_floats n) {
#if TN_LANES == 16
  return _mm512_scalef_ps(x, n);
#else
  tn_floats half = tn_fma(n, tn_splat(0.5f), tn_splat(ROUNDER)) - ROUNDER;
  return x * power_of_two(half) * power_of_two(n - half);
#endif
}

/* Splits e^x into 2^n * (1 + the result). */
TN_INLINE tn_floats split_exp(tn_floats x, tn_floats *n) {
  *n = tn_fma(x, tn_splat(LOG2_E), tn_splat(ROUNDER)) - ROUNDER;
  tn_floats r = tn_fma(*n, tn_splat(-LN2_LOW), tn_fma(*n, tn_splat(-LN2_HIGH), x));
  /* (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2 */
  return tn_fma(r * r, POLYNOMIAL(r, 0.00138706749f, 0.00836626533f, 0.0416674353f, 0.166665465f, 0.49999997f), r);
}

/* For x <= 89. Lanes that would give 0 are kept out of the arithmetic, because CPUs are slow to underflow. */
TN_INLINE tn_floats bounded_exp(tn_floats x) {
#if TN_LANES == 16
  tn_floats n, rest = split_exp(x, &n);
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, tn_splat(-104), _CMP_NLT_UQ), rest + 1, n);
#else
  tn_ints vanishes = x < -104.0f;
  tn_floats n, rest = split_exp(zero_where(vanishes, x), &n);
  return zero_where(vanishes, scale(rest + 1, n));
#endif
}

TN_INLINE tn_floats vector_exp(tn_floats x) { return bounded_exp(tn_lower(tn_splat(89), x)); }

/* For x from -80 to 80; loses the sign of a zero. */
TN_INLINE tn_floats bounded_expm1(tn_floats x) {
  tn_floats n, rest = split_exp(x, &n), power = power_of_two(n);
  return tn_fma(power, rest, power - 1);
}

TN_INLINE tn_floats vector_expm1(tn_floats x) {
  tn_floats result = with_sign_of(bounded_expm1(tn_lower(tn_splat(20), tn_raise(tn_splat(-20), x))), x);
  return true_lanes(x > 20) ? tn_blend(x > 20, vector_exp(x), result) : result;
}

/* For x <= 0 or NaN; other lanes are to be ignored. */
TN_INLINE tn_floats negative_expm1(tn_floats x) { return bounded_expm1(tn_raise(tn_splat(-20), -magnitude(x))); }

TN_INLINE tn_floats vector_tanh(tn_floats x) {
  tn_floats size = tn_lower(tn_splat(10), magnitude(x)), grown = bounded_expm1(size + size);
  return with_sign_of(grown / (grown + 2), x);
}

TN_INLINE tn_floats vector_sigmoid(tn_floats x) {
  tn_floats small = bounded_exp(-magnitude(x));
#if TN_LANES == 16
  return _mm512_mask_mov_ps(tn_splat(1), _mm512_cmp_ps_mask(x, ZEROS, _CMP_LT_OQ), small) / (small + 1);
#else
  return tn_blend(x < 0, small, tn_splat(1)) / (small + 1);
#endif
}

/* Splits a positive normal x into 2^exponent times the result, which lies between sqrt(1/2) and sqrt(2). */
TN_INLINE tn_floats split_log(tn_floats x, tn_floats *exponent) {
  tn_ints shift = (tn_ints)((unsigned_lanes)x - 0x3f3504f3) >> 23;
  *exponent = __builtin_convertvector(shift, tn_floats);
  return (tn_floats)((unsigned_lanes)x - ((unsigned_lanes)shift << 23));
}

TN_INLINE tn_ints is_positive_normal(tn_floats x) { return (unsigned_lanes)x - 0x00800000 < 0x7f000000; }

/* log(x * 2^shift) for a positive normal x. */
TN_INLINE tn_floats normal_log(tn_floats x, tn_floats shift) {
  tn_floats exponent, f = split_log(x, &exponent) - 1;
  exponent += shift;
  /* (log(1 + f) - f) / f^2 */
  tn_floats curve = POLYNOMIAL(f, -0.0763854906f, 0.12764892f, -0.131601483f, 0.142012626f, -0.166233167f, 0.200012505f,
                               -0.250008225f, 0.333333313f, -0.5f);
  return tn_fma(exponent, tn_splat(LN2_HIGH), f + tn_fma(f * f, curve, exponent * LN2_LOW));
}

TN_INLINE tn_floats vector_log(tn_floats x) {
  if (TN_LIKELY(!true_lanes(~is_positive_normal(x)))) return normal_log(x, -ZEROS);
  tn_ints is_small = x < FLT_MIN;
  tn_floats result = normal_log(tn_blend(is_small, x * 0x1p24f, x), zero_where(~is_small, tn_splat(-24)));
  tn_floats special = tn_blend(x == 0, tn_splat(-INFINITY), tn_blend(x < 0, tn_splat(NAN), x));
  return tn_blend((x > 0) & (x < INFINITY), result, special);
}

/* Adds back, to first order, what rounding 1 + x has lost. */
TN_INLINE tn_floats vector_log1p(tn_floats x) {
  tn_floats sum = x + 1, lost = zero_where(~is_positive_normal(sum), (x - (sum - 1)) / sum);
  return tn_blend(sum == 1, x, vector_log(sum) + lost);
}

TN_INLINE tn_floats vector_softplus(tn_floats x) {
  return tn_raise(ZEROS, x) + vector_log1p(bounded_exp(-magnitude(x)));
}

/* For |x| <= 1: erf(x) / x - 1, in x^2. */
TN_INLINE tn_floats small_erf(tn_floats x) {
  tn_floats excess = POLYNOMIAL(x * x, 7.80690316e-05f, -0.00079978531f, 0.0051871622f, -0.0268533472f, 0.112835787f,
                                -0.37612626f, 0.128379166f);
  return tn_fma(x, excess, x);
}

TN_INLINE tn_floats vector_erf(tn_floats x) {
  tn_floats beyond = tn_lower(tn_splat(4), magnitude(x)) - 1;
  /* log(erfc(1 + beyond)), from 0 to 3 */
  tn_floats exponent =
      POLYNOMIAL(beyond, -0.00115696806f, 0.00904631894f, -0.0410471484f, -0.843218088f, -2.63895988f, -1.84960556f);
  tn_floats n, rest = split_exp(exponent, &n);
  return tn_blend(beyond > 0, with_sign_of(tn_fma(-power_of_two(n), rest + 1, tn_splat(1)), x), small_erf(x));
}

TN_INLINE tn_floats vector_erfc(tn_floats x) {
  tn_floats a = tn_lower(tn_splat(10.25f), magnitude(x)), square = a * a;
  tn_floats head = (tn_floats)((tn_ints)a & ~0xfff); /* its square is exact */
  tn_floats lost = tn_fma(a - head, a + head, head * head - square);
  /* erfc(a) * e^(a^2) * (a + 1/2), in (a - 2) / (a + 2) */
  tn_floats tail =
      POLYNOMIAL((a - 2) / (a + 2), -0.000201651783f, -0.000617833575f, 0.000657047494f, 0.00431921612f,
                 -0.00402923999f, -0.0271035209f, 0.0820273682f, -0.083015494f, -0.0463819616f, 0.638489187f);
  tail = tn_fma(-tail, lost, tail) / (a + 0.5f) * bounded_exp(-square);
  return tn_blend(a < 0.5f, 1 - small_erf(x), tn_blend(x < 0, 2 - tail, tail));
}

/* 2^x, for x from -120 to 0. */
TN_INLINE tn_floats bounded_exp2(tn_floats x) {
  tn_floats n = (x + ROUNDER) - ROUNDER;
  tn_floats near_one = POLYNOMIAL(x - n, 0.00132647266f, 0.00967151254f, 0.0555073374f, 0.240222421f, 0.693146978f, 1);
#if TN_LANES == 16
  return scale(near_one, n);
#else
  return near_one * power_of_two(n);
#endif
}

/* log2(erfc(|x| / sqrt(2))), weighted by that erfc, which from 6 on is lost beside 1. */
TN_INLINE tn_floats erf_exponent(tn_floats x) {
  tn_floats a = tn_lower(tn_splat(6), magnitude(x));
  return a * POLYNOMIAL(a, 4.66224053e-06f, -2.28744387e-05f, -0.000515253652f, 0.00752125969f, -0.0527776468f,
                        -0.459130402f, -1.15111208f);
}

/* The same up to ERFC_REACH, to about the error that rounding x / sqrt(2) makes. */
#define ERFC_REACH 5.5f
TN_INLINE tn_floats erfc_exponent(tn_floats x) {
  tn_floats a = tn_lower(tn_splat(ERFC_REACH), magnitude(x));
  return a * POLYNOMIAL(a, 1.37239907e-07f, -3.41190146e-06f, 3.34994475e-05f, -0.000135590259f, -0.00029006273f,
                        0.00728876505f, -0.0526611093f, -0.459154189f, -1.15111089f);
}

/* sin(|x| + quarters * pi / 2). Arguments too large for the short reduction go to the C library. */
TN_INLINE tn_floats shifted_sine(tn_floats x, uint32_t quarters) {
  tn_floats a = magnitude(x), rounded = tn_fma(a, tn_splat(0.636619772f), tn_splat(ROUNDER)), n = rounded - ROUNDER;
#ifdef __FMA__
  tn_floats r = tn_fma(n, tn_splat(0x1.777a5cp-25f), tn_fma(n, tn_splat(-0x1.921fb6p0f), a));
  r = tn_fma(n, tn_splat(0x1.ee59dap-50f), r);
#else
  double_lanes wide_n = __builtin_convertvector(n, double_lanes);
  double_lanes wide_r = __builtin_convertvector(a, double_lanes) - wide_n * 0x1.921fb544p0;
  tn_floats r = __builtin_convertvector(wide_r - wide_n * 0x1.0b4611a626331p-34, tn_floats);
#endif
  /* For |r| <= 0.8, in r^2 */
  tn_floats square = r * r;
  tn_floats sine = tn_fma(r * square, POLYNOMIAL(square, -0.000195060231f, 0.0083320979f, -0.166666538f), r);
  tn_floats cosine = POLYNOMIAL(square, 2.44286457e-05f, -0.00138872908f, 0.0416666456f, -0.5f, 1);
  unsigned_lanes quadrant = (unsigned_lanes)rounded + quarters;
  tn_floats result = (tn_floats)((unsigned_lanes)tn_blend((quadrant & 1) != 0, cosine, sine) ^ (quadrant & 2) << 30);
  for (unsigned lanes = true_lanes(a > 1e5f); TN_UNLIKELY(lanes); lanes &= lanes - 1) {
    int lane = __builtin_ctz(lanes);
    result[lane] = quarters ? cosf(a[lane]) : sinf(a[lane]);
  }
  return result;
}

TN_INLINE tn_floats vector_cos(tn_floats x) { return shifted_sine(x, 1); }
TN_INLINE tn_floats vector_sin(tn_floats x) {
  return (tn_floats)((tn_ints)shifted_sine(x, 0) ^ ((tn_ints)x & INT32_MIN));
}

TN_INLINE tn_floats vector_atan2(tn_floats y, tn_floats x) {
  tn_floats across = magnitude(x), up = magnitude(y);
  tn_ints is_steep = up > across;
  tn_floats ratio = tn_blend(is_steep, across, up) / tn_blend(is_steep, up, across);
  ratio = tn_blend(up == across, zero_where(up == 0, tn_splat(1)), ratio); /* two zeros, or two infinities */
  /* (atan(ratio) - ratio) / ratio^3 up to 1, in ratio^2 */
  tn_floats square = ratio * ratio;
  tn_floats curve = POLYNOMIAL(square, 0.00292035984f, -0.0163665209f, 0.0432094261f, -0.0755199343f, 0.106658928f,
                               -0.142110243f, 0.199937686f, -0.333331525f);
  tn_floats angle = tn_fma(ratio * square, curve, ratio);
  angle = tn_blend(is_steep, (float)M_PI_2 - angle, angle);
  return with_sign_of(tn_blend((tn_ints)x < 0, (float)M_PI - angle, angle), y);
}

/* x^y for a positive normal x and a finite y, in doubles, so that a result that a float can hold comes out exact. The
 * compiler makes better vector code of these loops than of a vector type wider than a register. */
TN_INLINE tn_floats positive_power(tn_floats x, tn_floats y) {
  float mantissas[TN_LANES], exponents[TN_LANES], powers[TN_LANES], wholes[TN_LANES], rests[TN_LANES];
  tn_floats exponent;
  tn_store(mantissas, split_log(x, &exponent));
  tn_store(exponents, exponent);
  tn_store(powers, tn_lower(tn_splat(0x1p32f), tn_raise(tn_splat(-0x1p32f), y))); /* beyond, only 1^y is in range */
#pragma GCC unroll 1
  for (size_t i = 0; i < TN_LANES; i++) {
    double s = (mantissas[i] - 1.) / (mantissas[i] + 1.), s2 = s * s, s4 = s2 * s2;
    double atanh = s * ((1 + s2 * (1. / 3)) + s4 * ((1. / 5 + s2 * (1. / 7)) + s4 * (1. / 9 + s2 * (1. / 11))));
    double twos = (exponents[i] + atanh * (2 * M_LOG2E)) * powers[i], whole = (twos + 0x1.8p52) - 0x1.8p52;
    double r = (twos - whole) * M_LN2, r2 = r * r;
    double tail = (1. / 24 + r * (1. / 120)) + r2 * ((1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320));
    rests[i] = (float)((1 + r) + r2 * ((0.5 + r * (1. / 6)) + r2 * tail));
    wholes[i] = (float)whole;
  }
  return scale(tn_load(rests), tn_lower(tn_splat(200), tn_raise(tn_splat(-200), tn_load(wholes))));
}

/* Squares and cubes are multiplied out. Special arguments go to the C library. */
TN_INLINE tn_floats vector_pow(tn_floats x, tn_floats y) {
  tn_ints is_product = (y == 2) | (y == 3);
  tn_floats product = x * x * tn_blend(y == 2, tn_splat(1), x);
  if (!true_lanes(~is_product)) return product;
  tn_ints is_zero = ((tn_ints)x == 0) & (y > 0);
  tn_ints is_usual = is_positive_normal(x) & (magnitude(y) < INFINITY);
  tn_floats result = positive_power(tn_blend(is_usual, x, tn_splat(1)), zero_where(~is_usual, y));
  result = tn_blend(is_product, product, zero_where(is_zero, result));
  for (unsigned lanes = true_lanes(~(is_usual | is_zero | is_product)); lanes; lanes &= lanes - 1) {
    int lane = __builtin_ctz(lanes);
    result[lane] = powf(x[lane], y[lane]);
  }
  return result;
}

#endif
