/* Elementwise float32 loops. The last, partial vector goes through the same arithmetic as the others. */
#include "ops/math/define.h"
#include "ops/math/functions.h"

/* An operand as vectors: a repeated one is read from `copies` again and again. */
typedef struct operand {
  const float *at;
  size_t step;
} operand;

TN_INLINE operand open_operand(const void *data, unsigned is_repeated, float copies[TN_LANES]) {
  if (!is_repeated) return (operand){data, TN_LANES};
  tn_store(copies, tn_splat(*(const float *)data));
  return (operand){copies, 0};
}

TN_INLINE tn_floats next_vector(operand *from, size_t count) {
  tn_floats value = count == TN_LANES ? tn_load(from->at) : tn_load_first(from->at, count);
  if (count == TN_LANES) from->at += from->step;
  return value;
}

/* `statements` make the vector `result` from `lanes` elements. */
#define EACH_VECTOR(...)                                                                                               \
  float *to = out;                                                                                                     \
  for (; count >= TN_LANES; count -= TN_LANES, to += TN_LANES) {                                                       \
    const size_t lanes = TN_LANES;                                                                                     \
    __VA_ARGS__;                                                                                                       \
    tn_store(to, result);                                                                                              \
  }                                                                                                                    \
  if (count) {                                                                                                         \
    const size_t lanes = count;                                                                                        \
    __VA_ARGS__;                                                                                                       \
    tn_store_first(to, result, lanes);                                                                                 \
  }                                                                                                                    \
  return true;

#define OPERAND(name, data, number)                                                                                    \
  float name##_copies[TN_LANES];                                                                                       \
  operand name = open_operand(data, repeats >> (number)&1, name##_copies)

#define VECTOR_UNARY(name, expression)                                                                                 \
  LOOP(name##_loop) {                                                                                                  \
    operand xs = {a, TN_LANES};                                                                                        \
    EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), result = (expression))                                          \
  }

/* For a long chain of steps that each wait for the last: two such chains take turns. */
#define IN_PAIRS(expression)                                                                                           \
  operand xs = {a, TN_LANES};                                                                                          \
  for (; count >= 2 * TN_LANES; count -= 2 * TN_LANES, out = (float *)out + 2 * TN_LANES) {                            \
    tn_floats x = next_vector(&xs, TN_LANES), first = (expression);                                                    \
    x = next_vector(&xs, TN_LANES);                                                                                    \
    tn_store((float *)out + TN_LANES, (expression));                                                                   \
    tn_store(out, first);                                                                                              \
  }                                                                                                                    \
  EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), result = (expression))

#define PAIRED_UNARY(name, expression)                                                                                 \
  LOOP(name##_loop) { IN_PAIRS(expression); }

#define VECTOR_BINARY(name, expression)                                                                                \
  LOOP(name##_loop) {                                                                                                  \
    OPERAND(xs, a, 0);                                                                                                 \
    OPERAND(ys, b, 1);                                                                                                 \
    EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), y = next_vector(&ys, lanes), result = (expression))             \
  }

VECTOR_UNARY(abs, magnitude(x))
VECTOR_UNARY(atan, vector_atan2(x, tn_splat(1)))
VECTOR_UNARY(ceil, -vector_floor(-x))
VECTOR_UNARY(cos, vector_cos(x))
VECTOR_UNARY(elu, tn_blend(x < 0, negative_expm1(x), x))
VECTOR_UNARY(erf, vector_erf(x))
VECTOR_UNARY(erfc, vector_erfc(x))
VECTOR_UNARY(exp, vector_exp(x))
VECTOR_UNARY(expm1, vector_expm1(x))
VECTOR_UNARY(floor, vector_floor(x))
VECTOR_UNARY(log, vector_log(x))
VECTOR_UNARY(log1p, vector_log1p(x))
VECTOR_UNARY(negate, -x)
VECTOR_UNARY(reciprocal, 1 / x)
VECTOR_UNARY(relu, tn_raise(ZEROS, x))
VECTOR_UNARY(relu6, tn_lower(tn_splat(6), tn_raise(ZEROS, x)))
VECTOR_UNARY(round, vector_round(x))
VECTOR_UNARY(rsqrt, 1 / vector_sqrt(x))
VECTOR_UNARY(selu, tn_blend(x < 0, negative_expm1(x) * (float)SELU_SCALED_ALPHA, (float)SELU_SCALE *x))
PAIRED_UNARY(sigmoid, vector_sigmoid(x))
VECTOR_UNARY(sign, tn_blend(is_nan(x), x, zero_where(x == 0, with_sign_of(tn_splat(1), x))))
VECTOR_UNARY(sin, vector_sin(x))
VECTOR_UNARY(softplus, vector_softplus(x))
VECTOR_UNARY(softsign, x / (1 + magnitude(x)))
VECTOR_UNARY(sqrt, vector_sqrt(x))
VECTOR_UNARY(square, (x) * (x))
PAIRED_UNARY(tanh, vector_tanh(x))

VECTOR_BINARY(add, x + y)
VECTOR_BINARY(atan2, vector_atan2(x, y))
VECTOR_BINARY(divide, x / y)
VECTOR_BINARY(divide_no_nan, zero_where(y == 0, x / y))
VECTOR_BINARY(floor_divide, vector_floor(x / y))
VECTOR_BINARY(maximum, larger(x, y))
VECTOR_BINARY(minimum, smaller(x, y))
VECTOR_BINARY(multiply, (x) * (y))
VECTOR_BINARY(multiply_no_nan, zero_where(y == 0, (x) * (y)))
VECTOR_BINARY(power, vector_pow(x, y))
VECTOR_BINARY(squared_difference, (x - y) * (x - y))
VECTOR_BINARY(subtract, x - y)

VECTOR_BINARY(elu_grad, tn_blend(y < 0, (y + 1) * x, x))
VECTOR_BINARY(relu_grad, (x)*zero_where(~(y > 0), tn_splat(1)))
VECTOR_BINARY(relu6_grad, (x)*zero_where(~((y > 0) & (y < 6)), tn_splat(1)))
VECTOR_BINARY(selu_grad, (x)*tn_blend(y < 0, y + (float)SELU_SCALED_ALPHA, tn_splat((float)SELU_SCALE)))
VECTOR_BINARY(softplus_grad, (x)*vector_sigmoid(y))
VECTOR_BINARY(softsign_grad, x / ((1 + magnitude(y)) * (1 + magnitude(y))))
VECTOR_BINARY(reciprocal_grad, -y *(x *x))
VECTOR_BINARY(rsqrt_grad, -0.5f * (y * x) * (x * x))
VECTOR_BINARY(sigmoid_grad, (y) * (x) * (1 - x))
VECTOR_BINARY(sqrt_grad, 0.5f * y / x)
VECTOR_BINARY(tanh_grad, (y) * (1 - x * x))
VECTOR_BINARY(leaky_relu_grad, tn_blend(y > 0, x, (float)*(const double *)c *x))

COMPARISONS(QUICK_BINARY, loop, float)

LOOP(leaky_relu_loop) {
  operand xs = {a, TN_LANES};
  float slope = (float)*(const double *)b;
  EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), result = tn_blend(x > 0, x, slope * x))
}

/* A gate is a long chain of steps that each wait for the last, and a CPU overlaps few such chains. So it is made in
 * three short passes over a block: an argument, a function of that, and the product with x. */
static bool run_gate(size_t count, float *out, const float *x, const void *constant, const tn_loop passes[3]) {
  enum { BLOCK = 1024 };
  _Alignas(TN_ALIGNMENT) float y[BLOCK];
  for (size_t first = 0; first < count; first += BLOCK) {
    size_t length = TN_MIN(BLOCK, count - first);
    passes[0](length, y, x + first, constant, NULL, 0);
    passes[1](length, y, y, NULL, NULL, 0);
    passes[2](length, out + first, x + first, y, constant, 0);
  }
  return true;
}

#define GATED(name, ...)                                                                                               \
  LOOP(name##_loop) { return run_gate(count, out, a, b, (const tn_loop[]){__VA_ARGS__}); }

#define PRODUCT_WITH_GATE(name, second, constant, factor, gate)                                                        \
  LOOP(name##_loop) {                                                                                                  \
    operand xs = {a, TN_LANES}, ys = {second, TN_LANES};                                                               \
    if (*(const double *)(constant)) {                                                                                 \
      EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), y = next_vector(&ys, lanes), result = x * (gate) * (factor))  \
    }                                                                                                                  \
    EACH_VECTOR(tn_floats x = next_vector(&xs, lanes), y = next_vector(&ys, lanes), result = x * ((gate) * (factor)))  \
  }

TN_INLINE tn_floats erfc_gate(tn_floats x, tn_floats tail) {
  tn_floats gate = tn_blend(x < 0, tail, 2 - tail);
  if (TN_LIKELY(!true_lanes(x < -ERFC_REACH))) return gate;
  return tn_blend(x < -ERFC_REACH, vector_erfc(x * -(float)M_SQRT1_2), gate);
}

VECTOR_UNARY(erf_exponent, erf_exponent(x))
VECTOR_UNARY(erfc_exponent, erfc_exponent(x))
VECTOR_UNARY(exp2, bounded_exp2(x))
VECTOR_UNARY(cubic, (x + x * x * x * 0.044715f) * (float)TN_GELU_SLOPE)
PRODUCT_WITH_GATE(erf_product, b, c, .5f, 1 + with_sign_of(1 - y, x))
PRODUCT_WITH_GATE(erfc_product, b, c, .5f, erfc_gate(x, y))
PRODUCT_WITH_GATE(tanh_product, b, c, .5f, 1 + y)
PRODUCT_WITH_GATE(hard_swish, a, b, 1 / 6.f, tn_lower(tn_splat(6), tn_raise(ZEROS, y + 3)))
GATED(gelu_erf, erf_exponent_loop, exp2_loop, erf_product_loop)
GATED(gelu_erfc, erfc_exponent_loop, exp2_loop, erfc_product_loop)
GATED(gelu_tanh, cubic_loop, tanh_loop, tanh_product_loop)

LOOP(swish_loop) {
  float slope = (float)*(const double *)b;
  IN_PAIRS(x * vector_sigmoid(x * slope))
}

LOOP(clip_loop) {
  OPERAND(xs, a, 0);
  OPERAND(lows, b, 1);
  OPERAND(highs, c, 2);
  EACH_VECTOR(tn_floats capped = tn_lower(next_vector(&highs, lanes), next_vector(&xs, lanes)),
              result = tn_raise(next_vector(&lows, lanes), capped))
}

TN_INLINE tn_ints next_conditions(const uint8_t **from, size_t count, unsigned is_repeated) {
  tn_ints flags = {0};
  if (is_repeated) return flags - **from;
  const uint8_t *bytes = *from;
  *from += count;
#if TN_LANES == 16
  flags = (tn_ints)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((__mmask16)((1u << count) - 1), bytes));
#else
#if TN_LANES == 8
  if (count == TN_LANES) return -(tn_ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)bytes));
#endif
  for (size_t i = 0; i < count; i++) flags[i] = bytes[i];
#endif
  return -flags;
}

LOOP(select_loop) {
  const uint8_t *conditions = a;
  OPERAND(yes, b, 1);
  OPERAND(no, c, 2);
  EACH_VECTOR(tn_ints chosen = next_conditions(&conditions, lanes, repeats & 1);
              tn_floats result = tn_blend(chosen, next_vector(&yes, lanes), next_vector(&no, lanes)))
}

#ifdef __F16C__
LOOP(from_float16) {
  const uint16_t *from = a;
  float *to = out;
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(from + i))));
  for (; i < count; i++) to[i] = _cvtsh_ss(from[i]);
  return true;
}

LOOP(to_float16) {
  const float *from = a;
  uint16_t *to = out;
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm_storeu_si128((__m128i *)(to + i), _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  for (; i < count; i++) to[i] = _cvtss_sh(from[i], _MM_FROUND_TO_NEAREST_INT);
  return true;
}
#endif

typedef int32_t __attribute__((may_alias)) any_word;

/* With a constant `times`, the compiler makes shuffles of this. */
TN_INLINE void spread_few(size_t count, size_t times, const any_word *restrict from, any_word *restrict to) {
  for (size_t i = 0; i < count; i++)
    for (size_t j = 0; j < times; j++) to[i * times + j] = from[i];
}

static void spread(size_t count, size_t times, const void *in, void *out) {
  const any_word *from = in;
  any_word *to = out;
  switch (times) {
  case 2: spread_few(count, 2, from, to); break;
  case 3: spread_few(count, 3, from, to); break;
  case 4: spread_few(count, 4, from, to); break;
  default:
    for (size_t i = 0; i < count; i++, to += times) {
      tn_ints copies = (tn_ints){0} + from[i];
      for (size_t j = 0; j < times; j += TN_LANES) memcpy(to + j, &copies, sizeof copies);
    }
  }
}

const tn_vector_loops TN_SIMD_NAME(tn_math_loops) = {
    .operations =
        {
            [TN_ABS] = abs_loop,
            [TN_ATAN] = atan_loop,
            [TN_CEIL] = ceil_loop,
            [TN_COS] = cos_loop,
            [TN_ELU] = elu_loop,
            [TN_ERF] = erf_loop,
            [TN_ERFC] = erfc_loop,
            [TN_EXP] = exp_loop,
            [TN_EXPM1] = expm1_loop,
            [TN_FLOOR] = floor_loop,
            [TN_LEAKY_RELU] = leaky_relu_loop,
            [TN_LOG] = log_loop,
            [TN_LOG1P] = log1p_loop,
            [TN_NEGATE] = negate_loop,
            [TN_RECIPROCAL] = reciprocal_loop,
            [TN_RELU] = relu_loop,
            [TN_RELU6] = relu6_loop,
            [TN_ROUND] = round_loop,
            [TN_RSQRT] = rsqrt_loop,
            [TN_SELU] = selu_loop,
            [TN_SIGMOID] = sigmoid_loop,
            [TN_SIGN] = sign_loop,
            [TN_SIN] = sin_loop,
            [TN_SOFTPLUS] = softplus_loop,
            [TN_SOFTSIGN] = softsign_loop,
            [TN_SQRT] = sqrt_loop,
            [TN_SQUARE] = square_loop,
            [TN_TANH] = tanh_loop,
            [TN_GELU_ERF] = gelu_erf_loop,
            [TN_GELU_ERFC] = gelu_erfc_loop,
            [TN_GELU_TANH] = gelu_tanh_loop,
            [TN_HARD_SWISH] = hard_swish_loop,
            [TN_SWISH] = swish_loop,
            [TN_ADD] = add_loop,
            [TN_ATAN2] = atan2_loop,
            [TN_DIVIDE] = divide_loop,
            [TN_DIVIDE_NO_NAN] = divide_no_nan_loop,
            [TN_EQUAL] = equal_loop,
            [TN_FLOOR_DIVIDE] = floor_divide_loop,
            [TN_GREATER] = greater_loop,
            [TN_GREATER_EQUAL] = greater_equal_loop,
            [TN_LESS] = less_loop,
            [TN_LESS_EQUAL] = less_equal_loop,
            [TN_MAXIMUM] = maximum_loop,
            [TN_MINIMUM] = minimum_loop,
            [TN_MULTIPLY] = multiply_loop,
            [TN_MULTIPLY_NO_NAN] = multiply_no_nan_loop,
            [TN_NOT_EQUAL] = not_equal_loop,
            [TN_POWER] = power_loop,
            [TN_SQUARED_DIFFERENCE] = squared_difference_loop,
            [TN_SUBTRACT] = subtract_loop,
            [TN_ELU_GRAD] = elu_grad_loop,
            [TN_LEAKY_RELU_GRAD] = leaky_relu_grad_loop,
            [TN_RECIPROCAL_GRAD] = reciprocal_grad_loop,
            [TN_RELU_GRAD] = relu_grad_loop,
            [TN_RELU6_GRAD] = relu6_grad_loop,
            [TN_RSQRT_GRAD] = rsqrt_grad_loop,
            [TN_SELU_GRAD] = selu_grad_loop,
            [TN_SIGMOID_GRAD] = sigmoid_grad_loop,
            [TN_SOFTPLUS_GRAD] = softplus_grad_loop,
            [TN_SOFTSIGN_GRAD] = softsign_grad_loop,
            [TN_SQRT_GRAD] = sqrt_grad_loop,
            [TN_TANH_GRAD] = tanh_grad_loop,
            [TN_CLIP] = clip_loop,
            [TN_SELECT] = select_loop,
        },
#ifdef __F16C__
    .from_float16 = from_float16,
    .to_float16 = to_float16,
#endif
    .spread = spread,
};
