/* The float32 vector functions against the C library's doubles. */
#include "tests/ops/math/shared.h"
#include <float.h>

TENON_SUITE(functions);

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return x > 100 ? x : log1p(exp(x)); }
static double softsign(double x) { return x / (1 + fabs(x)); }
static double elu(double x) { return x < 0 ? expm1(x) : x; }
static double selu(double x) { return 1.0507009873554805 * (x < 0 ? 1.6732632423543772 * expm1(x) : x); }
static double rsqrt(double x) { return 1 / sqrt(x); }
static double reciprocal(double x) { return 1 / x; }
static double relu(double x) { return x < 0 ? 0 : x; }
static double relu6(double x) { return x > 6 ? 6 : relu(x); }
static double sign(double x) { return isnan(x) ? x : (x > 0) - (x < 0); }

static const struct {
  const char *op_type;
  double (*reference)(double);
  double ulps;
} functions[] = {
    {"Exp", exp, 1.5},   {"Expm1", expm1, 2.5}, {"Log", log, 1.5},
    {"Log1p", log1p, 2}, {"Tanh", tanh, 3},     {"Sigmoid", sigmoid, 3},
    {"Erf", erf, 2},     {"Erfc", erfc, 5},     {"Sin", sin, 2},
    {"Cos", cos, 2},     {"Atan", atan, 2.5},   {"Softplus", softplus, 3},
    {"Elu", elu, 2},     {"Selu", selu, 3},     {"Softsign", softsign, 2},
    {"Sqrt", sqrt, 0.5}, {"Rsqrt", rsqrt, 1.5}, {"Reciprocal", reciprocal, 0.5},
    {"Floor", floor, 0}, {"Ceil", ceil, 0},     {"Round", rint, 0},
    {"Abs", fabs, 0},    {"Relu", relu, 0},     {"Relu6", relu6, 0},
    {"Sign", sign, 0},   {"Tan", tan, 1},       {"Asinh", asinh, 1},
};

static const float specials[] = {0,        -0.f,         INFINITY,       -INFINITY,   NAN,          FLT_MIN,
                                 -FLT_MIN, FLT_TRUE_MIN, -FLT_TRUE_MIN,  FLT_MAX,     -FLT_MAX,     1,
                                 -1,       0.5f,         -0.5f,          2,           -2,           3,
                                 -3,       2.5f,         88.7f,          88.8f,       -103.9f,      -104.1f,
                                 1e5f,     0x1p23f,      0x1p23f - 0.5f, (float)M_PI, (float)M_PI_2};

/* Any bits, or a number of ordinary size. */
static float random_float(void) {
  if (random_below(2)) return (float)(random_between(-1, 1) * (random_below(2) ? 4 : 110));
  uint32_t bits = (uint32_t)random_below(UINT64_C(1) << 32);
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static bool is_near(float got, double exact, double ulps) {
  float rounded = (float)exact;
  if (isnan(exact) || isinf(rounded)) return isnan(exact) ? isnan(got) : got == rounded;
  if (!signbit(got) != !signbit(exact)) return false;
  double ulp = fabs(exact) < FLT_MIN ? FLT_TRUE_MIN : ldexp(1, ilogb(exact) - 23);
  return fabs(got - exact) <= ulps * ulp;
}

enum { SAMPLES = 20003 };

static void check_unary(void) {
  static float x[SAMPLES];
  for (size_t i = 0; i < SAMPLES; i++) x[i] = i < COUNT_OF(specials) ? specials[i] : random_float();
  tn_tensor *input = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(SAMPLES), x);
  for (size_t f = 0; f < COUNT_OF(functions); f++) {
    const float *y = tn_tensor_data(apply(functions[f].op_type, input));
    assert_made(y);
    for (size_t i = 0; i < SAMPLES; i++)
      if (!is_near(y[i], functions[f].reference(x[i]), functions[f].ulps))
        cr_assert_fail("%s(%a) is %a, not %a", functions[f].op_type, x[i], y[i], functions[f].reference(x[i]));
  }
}

Test(functions, are_within_a_few_ulps_with_special_values_exact) { on_each_context(check_unary); }

static void check_binary(void) {
  static float x[SAMPLES], y[SAMPLES];
  const size_t count = COUNT_OF(specials);
  for (size_t i = 0; i < SAMPLES; i++) {
    x[i] = i < count * count ? specials[i / count] : random_float();
    y[i] = i < count * count ? specials[i % count] : random_float();
  }
  tn_tensor *a = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(SAMPLES), x),
            *b = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(SAMPLES), y);
  const float *powers = tn_tensor_data(apply("Pow", a, b)), *angles = tn_tensor_data(apply("Atan2", a, b));
  cr_assert(powers && angles);
  for (size_t i = 0; i < SAMPLES; i++) {
    double first = x[i], second = y[i];
    /* What a signalling NaN gives with 1 or 0 is left open. */
    if (!is_near(powers[i], pow(first, second), 1.5) && (i < count * count || !isunordered(first, second)))
      cr_assert_fail("Pow(%a, %a) is %a", first, second, powers[i]);
    if (!is_near(angles[i], atan2(first, second), 3)) cr_assert_fail("Atan2(%a, %a) is %a", first, second, angles[i]);
  }
  assert_same(apply("Pow", floats(10, 3, 2, 49, 0, 7), floats(4, 15, -20, 0.5, 1.5, 1)),
              floats(10000, 14348907, 0x1p-20, 7, 0, 7));
}

Test(functions, of_two_arguments_are_too) { on_each_context(check_binary); }

static void check_position(void) {
  enum { COUNT = 53 };
  static const char *const binary[] = {"Pow", "Atan2", "Maximum", "Minimum", "FloorDiv", "RealDiv", "Less"};
  float x[COUNT], y[COUNT];
  for (size_t i = 0; i < COUNT; i++) {
    x[i] = i % 2 ? specials[i / 2] : random_float();
    y[i] = i % 3 ? specials[random_below(COUNT_OF(specials))] : random_float();
  }
  for (size_t f = 0; f < COUNT_OF(functions) + COUNT_OF(binary); f++) {
    size_t arity = f < COUNT_OF(functions) ? 1 : 2;
    const char *op_type = arity == 1 ? functions[f].op_type : binary[f - COUNT_OF(functions)];
    tn_tensor *whole[] = {tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(COUNT), x),
                          tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(COUNT), y)};
    tn_tensor *together = tn_op_apply(s, op_type, (tn_list){arity, whole}, TN_NO_ATTRS);
    for (size_t i = 0; i < COUNT; i++) {
      tn_tensor *one[] = {floats(x[i]), floats(y[i])};
      assert_identical(tn_op_apply(s, op_type, (tn_list){arity, one}, TN_NO_ATTRS),
                       vector_of(tn_tensor_dtype(together), tn_tensor_number(together, i)), op_type);
    }
  }
}

Test(functions, give_an_element_the_same_result_wherever_it_stands) { on_each_context(check_position); }

Test(functions, of_other_float_types_agree) {
  static const struct {
    tn_dtype dtype;
    double tolerance;
  } types[] = {{TN_FLOAT64, 1e-14}, {TN_FLOAT16, 1e-3}, {TN_BFLOAT16, 8e-3}};
  enum { COUNT = 1100 };
  for (size_t t = 0; t < COUNT_OF(types); t++)
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
      tn_tensor *x = random_tensor(types[t].dtype, TN_SHAPE(COUNT), -7, 7);
      double expected[COUNT];
      for (size_t i = 0; i < COUNT; i++) expected[i] = functions[f].reference(tn_tensor_number(x, i));
      assert_close(apply(functions[f].op_type, x), tensor_from(types[t].dtype, TN_SHAPE(COUNT), expected),
                   types[t].tolerance);
    }
}
