/* Elementwise loops in plain C: all types but float32, and what float32 needs beside its vector code. */
#include "ops/math/define.h"
#include "ops/math/special.h"
#include <complex.h>
#include <math.h>

typedef float complex complex64;
typedef double complex complex128;

/* Integers wrap, by way of their unsigned twins. Dividing by -1 is set apart, since the least value would trap. */
#define IS_MINUS_ONE(type, y) ((type)-1 < 1 && (y) == (type)-1)
#define IS_NEGATIVE(x) ((x) < 1 && (x) != 0)
#define SHIFT_COUNT(y) (IS_NEGATIVE(y) ? 0 : (int)TN_MIN((double)(y), *(const double *)c - 1))
#define ROUNDS_UP(x, y) ((x) % (y) != 0 && IS_NEGATIVE(x) != IS_NEGATIVE(y))

static uint64_t integer_power(uint64_t base, uint64_t exponent) {
  uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) result *= base;
  return result;
}

#define INTEGER_LOOPS(DEFINE, suffix, type, twin)                                                                      \
  COMPARISONS(DEFINE, suffix, type)                                                                                    \
  DEFINE(maximum_##suffix, type, type, TN_MAX(x, y))                                                                   \
  DEFINE(minimum_##suffix, type, type, TN_MIN(x, y))                                                                   \
  UNARY(relu_##suffix, type, type, x > 0 ? x : 0)                                                                      \
  UNARY(relu6_##suffix, type, type, TN_MIN(TN_MAX(x, (type)0), (type)6))                                               \
  BINARY(relu_grad_##suffix, type, type, y > 0 ? x : 0)                                                                \
  BINARY(relu6_grad_##suffix, type, type, y > 0 && y < 6 ? x : 0)                                                      \
  TERNARY(clip_##suffix, type, type, TN_MAX(TN_MIN(x, z), y))                                                          \
  BINARY(shift_right_##suffix, type, type, x >> SHIFT_COUNT(y))                                                        \
  BINARY(shift_left_##suffix, type, twin, (twin)x << SHIFT_COUNT(y))                                                   \
  CHECKED_BINARY(divide_##suffix, type, twin, y, IS_MINUS_ONE(type, y) ? -(twin)x : (twin)(x / y))                     \
  CHECKED_BINARY(floor_divide_##suffix, type, twin, y,                                                                 \
                 IS_MINUS_ONE(type, y) ? -(twin)x : (twin)(x / y - ROUNDS_UP(x, y)))                                   \
  CHECKED_BINARY(floor_mod_##suffix, type, type, y, IS_MINUS_ONE(type, y) ? 0 : x % y + ROUNDS_UP(x, y) * y)

#define SIGNED_LOOPS(suffix, type, twin)                                                                               \
  UNARY(abs_##suffix, type, twin, x < 0 ? -(twin)x : (twin)x)                                                          \
  UNARY(sign_##suffix, type, type, (x > 0) - (x < 0))                                                                  \
  CHECKED_BINARY(truncate_mod_##suffix, type, type, y, y == -1 ? 0 : x % y)                                            \
  CHECKED_BINARY(power_##suffix, type, twin, y >= 0, (twin)integer_power((uint64_t)x, (uint64_t)y))

/* These give the same bits with or without a sign. */
#define BIT_LOOPS(bits, type)                                                                                          \
  QUICK_BINARY(add_##bits, type, type, x + y)                                                                          \
  QUICK_BINARY(subtract_##bits, type, type, x - y)                                                                     \
  QUICK_BINARY(multiply_##bits, type, type, (x) * (y))                                                                 \
  BINARY(squared_difference_##bits, type, type, (x - y) * (x - y))                                                     \
  BINARY(and_##bits, type, type, (x) & (y))                                                                            \
  BINARY(or_##bits, type, type, x | y)                                                                                 \
  BINARY(xor_##bits, type, type, x ^ y)                                                                                \
  UNARY(invert_##bits, type, type, ~x)                                                                                 \
  UNARY(negate_##bits, type, type, -x)                                                                                 \
  UNARY(square_##bits, type, type, (x) * (x))                                                                          \
  UNARY(round_##bits, type, type, x)

INTEGER_LOOPS(QUICK_BINARY, i32, int32_t, uint32_t)
INTEGER_LOOPS(BINARY, i64, int64_t, uint64_t)
INTEGER_LOOPS(BINARY, u64, uint64_t, uint64_t)
SIGNED_LOOPS(i32, int32_t, uint32_t)
SIGNED_LOOPS(i64, int64_t, uint64_t)
BIT_LOOPS(32, uint32_t)
BIT_LOOPS(64, uint64_t)

#define FLOAT_LOOPS(DEFINE, suffix, type, floor, trunc, fmod)                                                          \
  static type floor_mod_of_##suffix(type x, type y) {                                                                  \
    type rest = fmod(x, y);                                                                                            \
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;                                                       \
  }                                                                                                                    \
  COMPARISONS(BINARY, suffix, type)                                                                                    \
  DEFINE(add_##suffix, type, type, x + y)                                                                              \
  DEFINE(subtract_##suffix, type, type, x - y)                                                                         \
  DEFINE(multiply_##suffix, type, type, (x) * (y))                                                                     \
  DEFINE(divide_##suffix, type, type, x / y)                                                                           \
  BINARY(maximum_##suffix, type, type, LARGER(x, y))                                                                   \
  BINARY(minimum_##suffix, type, type, SMALLER(x, y))                                                                  \
  BINARY(floor_divide_##suffix, type, type, floor(x / y))                                                              \
  BINARY(truncate_divide_##suffix, type, type, trunc(x / y))                                                           \
  BINARY(floor_mod_##suffix, type, type, floor_mod_of_##suffix(x, y))                                                  \
  UNARY(negate_##suffix, type, type, -x)                                                                               \
  UNARY(is_nan_##suffix, type, uint8_t, x != x)                                                                        \
  UNARY(is_inf_##suffix, type, uint8_t, isinf(x) != 0)                                                                 \
  UNARY(is_finite_##suffix, type, uint8_t, isfinite(x) != 0)

FLOAT_LOOPS(BINARY, f32, float, floorf, truncf, fmodf)
FLOAT_LOOPS(QUICK_BINARY, f64, double, floor, trunc, fmod)

/* A NaN as a bound is no bound. */
static double clip(double x, double low, double high) {
  double capped = high < x ? high : x;
  return low > capped ? low : capped;
}

UNARY(abs_f64, double, double, fabs(x))
UNARY(ceil_f64, double, double, ceil(x))
UNARY(floor_f64, double, double, floor(x))
UNARY(truncate_f64, double, double, trunc(x))
UNARY(round_f64, double, double, rint(x))
UNARY(sign_f64, double, double, x != x ? x : (x > 0) - (x < 0))
UNARY(erf_f64, double, double, erf(x))
UNARY(erfc_f64, double, double, erfc(x))
UNARY(lgamma_f64, double, double, tn_log_gamma(x))
UNARY(relu_f64, double, double, x < 0 ? 0 : x)
UNARY(relu6_f64, double, double, clip(x, 0, 6))
UNARY(leaky_relu_f64, double, double, x > 0 ? x : *(const double *)b * x)
UNARY(elu_f64, double, double, x < 0 ? expm1(x) : x)
UNARY(selu_f64, double, double, x < 0 ? expm1(x) * SELU_SCALED_ALPHA : SELU_SCALE * x)
UNARY(softplus_f64, double, double, (x > 0 ? x : 0) + log1p(exp(-fabs(x))))
UNARY(softsign_f64, double, double, x / (1 + fabs(x)))
UNARY(sigmoid_f64, double, double, x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)))
BINARY(atan2_f64, double, double, atan2(x, y))
BINARY(truncate_mod_f64, double, double, fmod(x, y))
BINARY(squared_difference_f64, double, double, (x - y) * (x - y))
TERNARY(clip_f64, double, double, clip(x, y, z))

BINARY(elu_grad_f64, double, double, y < 0 ? (y + 1) * x : x)
BINARY(relu_grad_f64, double, double, (x) * (y > 0))
BINARY(relu6_grad_f64, double, double, (x) * (y > 0 && y < 6))
BINARY(selu_grad_f64, double, double, (x) * (y < 0 ? y + SELU_SCALED_ALPHA : SELU_SCALE))
BINARY(softplus_grad_f64, double, double, x / (1 + exp(-y)))
BINARY(softsign_grad_f64, double, double, x / ((1 + fabs(y)) * (1 + fabs(y))))
BINARY(reciprocal_grad_f64, double, double, -y *(x *x))
BINARY(rsqrt_grad_f64, double, double, -0.5 * (y * x) * (x * x))
BINARY(sigmoid_grad_f64, double, double, (y) * (x) * (1 - x))
BINARY(sqrt_grad_f64, double, double, 0.5 * y / x)
BINARY(tanh_grad_f64, double, double, (y) * (1 - x * x))
BINARY(leaky_relu_grad_f64, double, double, y > 0 ? x : *(const double *)c * x)

/* The two functions that C lacks for complex numbers, written so that small arguments keep their digits. */
static complex128 cexpm1(complex128 z) {
  double half_sine = sin(cimag(z) / 2);
  if (!(fabs(creal(z)) < 1)) return cexp(z) - 1;
  return __builtin_complex(expm1(creal(z)) * cos(cimag(z)) - 2 * half_sine * half_sine, exp(creal(z)) * sin(cimag(z)));
}

static complex128 clog1p(complex128 z) {
  double re = creal(z), im = cimag(z);
  if (!(fabs(re) + fabs(im) < 0.5)) return clog(1 + z);
  return __builtin_complex(log1p(re * (2 + re) + im * im) / 2, atan2(im, 1 + re));
}

/* `c` is the prefix of the C library's names. */
#define ANALYTIC_LOOPS(suffix, type, c)                                                                                \
  UNARY(acos_##suffix, type, type, c##acos(x))                                                                         \
  UNARY(acosh_##suffix, type, type, c##acosh(x))                                                                       \
  UNARY(asin_##suffix, type, type, c##asin(x))                                                                         \
  UNARY(asinh_##suffix, type, type, c##asinh(x))                                                                       \
  UNARY(atan_##suffix, type, type, c##atan(x))                                                                         \
  UNARY(atanh_##suffix, type, type, c##atanh(x))                                                                       \
  UNARY(cos_##suffix, type, type, c##cos(x))                                                                           \
  UNARY(cosh_##suffix, type, type, c##cosh(x))                                                                         \
  UNARY(exp_##suffix, type, type, c##exp(x))                                                                           \
  UNARY(expm1_##suffix, type, type, c##expm1(x))                                                                       \
  UNARY(log_##suffix, type, type, c##log(x))                                                                           \
  UNARY(log1p_##suffix, type, type, c##log1p(x))                                                                       \
  UNARY(reciprocal_##suffix, type, type, 1 / x)                                                                        \
  UNARY(rsqrt_##suffix, type, type, 1 / c##sqrt(x))                                                                    \
  UNARY(sin_##suffix, type, type, c##sin(x))                                                                           \
  UNARY(sinh_##suffix, type, type, c##sinh(x))                                                                         \
  UNARY(sqrt_##suffix, type, type, c##sqrt(x))                                                                         \
  UNARY(square_##suffix, type, type, (x) * (x))                                                                        \
  UNARY(tan_##suffix, type, type, c##tan(x))                                                                           \
  UNARY(tanh_##suffix, type, type, c##tanh(x))                                                                         \
  BINARY(power_##suffix, type, type, y == 0 ? 1 : c##pow(x, y))                                                        \
  BINARY(divide_no_nan_##suffix, type, type, y == 0 ? 0 : x / y)                                                       \
  BINARY(multiply_no_nan_##suffix, type, type, y == 0 ? 0 : (x) * (y))                                                 \
  BINARY(x_divide_y_##suffix, type, type, x == 0 ? 0 : x / y)                                                          \
  BINARY(x_log_y_##suffix, type, type, x == 0 ? 0 : c##log(y) * x)                                                     \
  BINARY(x_log1p_y_##suffix, type, type, x == 0 ? 0 : c##log1p(y) * x)

ANALYTIC_LOOPS(f64, double, )
ANALYTIC_LOOPS(c128, complex128, c)

#define COMPLEX_LOOPS(suffix, type, part)                                                                              \
  BINARY(add_##suffix, type, type, x + y)                                                                              \
  BINARY(subtract_##suffix, type, type, x - y)                                                                         \
  BINARY(multiply_##suffix, type, type, (x) * (y))                                                                     \
  BINARY(complex_##suffix, part, type, __builtin_complex(x, y))                                                        \
  UNARY(conjugate_##suffix, type, type, __builtin_complex(__real__ x, -__imag__ x))                                    \
  UNARY(real_part_##suffix, type, part, __real__ x)                                                                    \
  UNARY(imaginary_part_##suffix, type, part, __imag__ x)

COMPLEX_LOOPS(c64, complex64, float)
COMPLEX_LOOPS(c128, complex128, double)

static double squared_norm(complex128 z) { return creal(z) * creal(z) + cimag(z) * cimag(z); }

/* No square of a float overflows a double. As in cabsf, an infinite part outweighs a NaN. */
static float magnitude_c64(complex64 z) {
  float root = (float)sqrt(squared_norm(z));
  bool is_infinite = (fabsf(crealf(z)) == INFINITY) | (fabsf(cimagf(z)) == INFINITY);
  return is_infinite ? INFINITY : root;
}

UNARY(abs_c64, complex64, float, magnitude_c64(x))
UNARY(abs_c128, complex128, double, cabs(x))
UNARY(angle_c128, complex128, double, carg(x))
UNARY(negate_c128, complex128, complex128, -x)
UNARY(sigmoid_c128, complex128, complex128, 1 / (1 + cexp(-x)))
UNARY(sign_c128, complex128, complex128, x == 0 ? 0 : x / cabs(x))
BINARY(divide_c128, complex128, complex128, x / y)
BINARY(equal_c128, complex128, uint8_t, x == y)
BINARY(not_equal_c128, complex128, uint8_t, x != y)
BINARY(squared_difference_c128, complex128, complex128, squared_norm(x - y))
BINARY(reciprocal_grad_c128, complex128, complex128, -y *conj(x *x))
BINARY(rsqrt_grad_c128, complex128, complex128, -0.5 * y * conj(x * x * x))
BINARY(sigmoid_grad_c128, complex128, complex128, (y) * (x) * (1 - x))
BINARY(sqrt_grad_c128, complex128, complex128, 0.5 * y / conj(x))
BINARY(tanh_grad_c128, complex128, complex128, (y) * (1 - x * x))

UNARY(not_bool, uint8_t, uint8_t, x ^ 1)
QUICK_BINARY(and_bool, uint8_t, uint8_t, (x) & (y))
QUICK_BINARY(or_bool, uint8_t, uint8_t, x | y)
BINARY(equal_bool, uint8_t, uint8_t, x == y)
BINARY(not_equal_bool, uint8_t, uint8_t, x != y)

static bool same_bytes(tn_string x, tn_string y) {
  return x.length == y.length && (!x.length || !memcmp(x.bytes, y.bytes, x.length));
}

BINARY(equal_string, tn_string, uint8_t, same_bytes(x, y))
BINARY(not_equal_string, tn_string, uint8_t, !same_bytes(x, y))
BINARY(pair_strings, tn_string, tn_string_pair, ((tn_string_pair){x, y}))

/* Selecting needs only the size of an element. */
#define SELECT(size)                                                                                                   \
  LOOP(select_##size) {                                                                                                \
    for (size_t i = 0; i < count; i++) {                                                                               \
      const char *yes = (const char *)b + STEP(1) * i * size, *no = (const char *)c + STEP(2) * i * size;              \
      memmove((char *)out + i * size, ((const uint8_t *)a)[STEP(0) * i] ? yes : no, size);                             \
    }                                                                                                                  \
    return true;                                                                                                       \
  }
SELECT(1)
SELECT(2)
SELECT(4)
SELECT(8)
SELECT(16)

#define F64(name) [TN_FLOAT64] = name##_f64
#define C128(name) [TN_COMPLEX128] = name##_c128
#define FLOATS(name) [TN_FLOAT32] = name##_f32, F64(name)
#define COMPLEXES(name) [TN_COMPLEX64] = name##_c64, C128(name)
#define ANALYTIC(name) F64(name), C128(name)
#define SIGNED(name) [TN_INT32] = name##_i32, [TN_INT64] = name##_i64
#define INTEGERS(name) SIGNED(name), [TN_UINT64] = name##_u64
#define BITS(name) [TN_INT32] = name##_32, [TN_UINT32] = name##_32, [TN_INT64] = name##_64, [TN_UINT64] = name##_64
#define EQUALITY(name) FLOATS(name), INTEGERS(name), C128(name), [TN_BOOL] = name##_bool, [TN_STRING] = name##_string
#define SELECT_POINTER (sizeof(void *) == 4 ? select_4 : select_8)
#define SELECT_STRING (sizeof(tn_string) == 8 ? select_8 : select_16)

const tn_loop tn_plain_loops[TN_OPERATION_COUNT][TN_DTYPE_LIMIT] = {
    [TN_ABS] = {F64(abs), SIGNED(abs)},
    [TN_ACOS] = {ANALYTIC(acos)},
    [TN_ACOSH] = {ANALYTIC(acosh)},
    [TN_ANGLE] = {C128(angle)},
    [TN_ASIN] = {ANALYTIC(asin)},
    [TN_ASINH] = {ANALYTIC(asinh)},
    [TN_ATAN] = {ANALYTIC(atan)},
    [TN_ATANH] = {ANALYTIC(atanh)},
    [TN_CEIL] = {F64(ceil)},
    [TN_COMPLEX_ABS] = {COMPLEXES(abs)},
    [TN_CONJUGATE] = {COMPLEXES(conjugate)},
    [TN_COS] = {ANALYTIC(cos)},
    [TN_COSH] = {ANALYTIC(cosh)},
    [TN_ELU] = {F64(elu)},
    [TN_ERF] = {F64(erf)},
    [TN_ERFC] = {F64(erfc)},
    [TN_EXP] = {ANALYTIC(exp)},
    [TN_EXPM1] = {ANALYTIC(expm1)},
    [TN_FLOOR] = {F64(floor)},
    [TN_IMAGINARY_PART] = {COMPLEXES(imaginary_part)},
    [TN_INVERT] = {BITS(invert)},
    [TN_IS_FINITE] = {FLOATS(is_finite)},
    [TN_IS_INF] = {FLOATS(is_inf)},
    [TN_IS_NAN] = {FLOATS(is_nan)},
    [TN_LEAKY_RELU] = {F64(leaky_relu)},
    [TN_LGAMMA] = {F64(lgamma)},
    [TN_LOG] = {ANALYTIC(log)},
    [TN_LOG1P] = {ANALYTIC(log1p)},
    [TN_NEGATE] = {FLOATS(negate), BITS(negate), C128(negate)},
    [TN_NOT] = {[TN_BOOL] = not_bool},
    [TN_REAL_PART] = {COMPLEXES(real_part)},
    [TN_RECIPROCAL] = {ANALYTIC(reciprocal)},
    [TN_RELU] = {F64(relu), INTEGERS(relu)},
    [TN_RELU6] = {F64(relu6), INTEGERS(relu6)},
    [TN_ROUND] = {F64(round), BITS(round)},
    [TN_RSQRT] = {ANALYTIC(rsqrt)},
    [TN_SELU] = {F64(selu)},
    [TN_SIGMOID] = {ANALYTIC(sigmoid)},
    [TN_SIGN] = {F64(sign), SIGNED(sign), C128(sign)},
    [TN_SIN] = {ANALYTIC(sin)},
    [TN_SINH] = {ANALYTIC(sinh)},
    [TN_SOFTPLUS] = {F64(softplus)},
    [TN_SOFTSIGN] = {F64(softsign)},
    [TN_SQRT] = {ANALYTIC(sqrt)},
    [TN_SQUARE] = {ANALYTIC(square), BITS(square)},
    [TN_TAN] = {ANALYTIC(tan)},
    [TN_TANH] = {ANALYTIC(tanh)},
    [TN_TRUNCATE] = {F64(truncate)},

    [TN_ADD] = {FLOATS(add), BITS(add), COMPLEXES(add), [TN_STRING] = pair_strings},
    [TN_AND] = {BITS(and), [TN_BOOL] = and_bool},
    [TN_ATAN2] = {F64(atan2)},
    [TN_COMPLEX] = {[TN_FLOAT32] = complex_c64, [TN_FLOAT64] = complex_c128},
    [TN_DIVIDE] = {FLOATS(divide), INTEGERS(divide), C128(divide)},
    [TN_DIVIDE_NO_NAN] = {ANALYTIC(divide_no_nan)},
    [TN_EQUAL] = {EQUALITY(equal)},
    [TN_FLOOR_DIVIDE] = {FLOATS(floor_divide), INTEGERS(floor_divide)},
    [TN_FLOOR_MOD] = {FLOATS(floor_mod), INTEGERS(floor_mod)},
    [TN_GREATER] = {FLOATS(greater), INTEGERS(greater)},
    [TN_GREATER_EQUAL] = {FLOATS(greater_equal), INTEGERS(greater_equal)},
    [TN_LESS] = {FLOATS(less), INTEGERS(less)},
    [TN_LESS_EQUAL] = {FLOATS(less_equal), INTEGERS(less_equal)},
    [TN_MAXIMUM] = {FLOATS(maximum), INTEGERS(maximum)},
    [TN_MINIMUM] = {FLOATS(minimum), INTEGERS(minimum)},
    [TN_MULTIPLY] = {FLOATS(multiply), BITS(multiply), COMPLEXES(multiply)},
    [TN_MULTIPLY_NO_NAN] = {ANALYTIC(multiply_no_nan)},
    [TN_NOT_EQUAL] = {EQUALITY(not_equal)},
    [TN_OR] = {BITS(or), [TN_BOOL] = or_bool},
    [TN_POWER] = {ANALYTIC(power), SIGNED(power)},
    [TN_SHIFT_LEFT] = {INTEGERS(shift_left)},
    [TN_SHIFT_RIGHT] = {INTEGERS(shift_right)},
    [TN_SQUARED_DIFFERENCE] = {ANALYTIC(squared_difference), BITS(squared_difference)},
    [TN_SUBTRACT] = {FLOATS(subtract), BITS(subtract), COMPLEXES(subtract)},
    [TN_TRUNCATE_DIVIDE] = {FLOATS(truncate_divide), INTEGERS(divide)},
    [TN_TRUNCATE_MOD] = {F64(truncate_mod), SIGNED(truncate_mod)},
    [TN_X_DIVIDE_Y] = {ANALYTIC(x_divide_y)},
    [TN_X_LOG1P_Y] = {ANALYTIC(x_log1p_y)},
    [TN_X_LOG_Y] = {ANALYTIC(x_log_y)},
    [TN_XOR] = {BITS(xor)},
    [TN_ELU_GRAD] = {F64(elu_grad)},
    [TN_LEAKY_RELU_GRAD] = {F64(leaky_relu_grad)},
    [TN_RECIPROCAL_GRAD] = {ANALYTIC(reciprocal_grad)},
    [TN_RELU_GRAD] = {F64(relu_grad), INTEGERS(relu_grad)},
    [TN_RELU6_GRAD] = {F64(relu6_grad), INTEGERS(relu6_grad)},
    [TN_RSQRT_GRAD] = {ANALYTIC(rsqrt_grad)},
    [TN_SELU_GRAD] = {F64(selu_grad)},
    [TN_SIGMOID_GRAD] = {ANALYTIC(sigmoid_grad)},
    [TN_SOFTPLUS_GRAD] = {F64(softplus_grad)},
    [TN_SOFTSIGN_GRAD] = {F64(softsign_grad)},
    [TN_SQRT_GRAD] = {ANALYTIC(sqrt_grad)},
    [TN_TANH_GRAD] = {ANALYTIC(tanh_grad)},

    [TN_CLIP] = {F64(clip), INTEGERS(clip)},
    // clang-format off
    [TN_SELECT] = {
        [TN_BOOL] = select_1, [TN_INT8] = select_1, [TN_UINT8] = select_1,
        [TN_INT16] = select_2, [TN_UINT16] = select_2, [TN_FLOAT16] = select_2, [TN_BFLOAT16] = select_2,
        [TN_INT32] = select_4, [TN_UINT32] = select_4, [TN_FLOAT32] = select_4,
        [TN_INT64] = select_8, [TN_UINT64] = select_8, [TN_FLOAT64] = select_8, [TN_COMPLEX64] = select_8,
        [TN_COMPLEX128] = select_16,
        [TN_RESOURCE] = SELECT_POINTER, [TN_VARIANT] = SELECT_POINTER, [TN_STRING] = SELECT_STRING},
    // clang-format on
};
