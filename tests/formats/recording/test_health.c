#include "formats/recording/health.h"
#include "tests/support/support.h"
#include <float.h>
#include <math.h>
#include <stdlib.h>

TENON_SUITE(health);

static tn_health by_plain_loop(const tn_tensor *tensor) {
  tn_health h = {.minimum = NAN, .maximum = NAN};
  long double sum = 0;
  for (size_t i = 0; i < tn_tensor_count(tensor); i++) {
    double x = tn_tensor_number(tensor, i);
    h.nans += isnan(x) != 0;
    h.negative_infinities += x == -INFINITY;
    h.positive_infinities += x == INFINITY;
    if (!isfinite(x)) continue;
    h.minimum = fmin(h.minimum, x);
    h.maximum = fmax(h.maximum, x);
    sum += x;
    h.negatives += x < 0;
    h.zeros += x == 0;
    h.positives += x > 0;
  }
  h.mean = (double)(sum / (h.negatives + h.zeros + h.positives));
  return h;
}

static void check_health(const tn_tensor *tensor) {
  tn_health got, expected = by_plain_loop(tensor);
  assert_ok(tn_tensor_health(s, tensor, &got));
  cr_assert(got.nans == expected.nans && got.negative_infinities == expected.negative_infinities &&
                got.positive_infinities == expected.positive_infinities && got.negatives == expected.negatives &&
                got.zeros == expected.zeros && got.positives == expected.positives,
            "%s of %zu", tn_dtype_name(tn_tensor_dtype(tensor)), tn_tensor_count(tensor));
  if (isnan(expected.mean)) {
    cr_assert(isnan(got.minimum) && isnan(got.maximum) && isnan(got.mean));
    return;
  }
  cr_assert(got.minimum == expected.minimum && got.maximum == expected.maximum);
  cr_assert_leq(fabs(got.mean - expected.mean), 2e-6 * fmax(fabs(got.minimum), fabs(got.maximum)));
}

static void check_search(const tn_tensor *tensor, bool nan) {
  size_t expected = 0, count = tn_tensor_count(tensor), got;
  while (expected < count && fpclassify(tn_tensor_number(tensor, expected)) != (nan ? FP_NAN : FP_INFINITE)) expected++;
  cr_assert_eq(tn_find_special(context, tensor, nan, &got) ? got : count, expected);
}

static tn_tensor *sprinkled(tn_dtype dtype, size_t count) {
  const double lows[] = {-100, -1, 0};
  bool is_float = tn_dtype_in(dtype, TN_FLOATS);
  double *values = calloc(count + 1, sizeof *values),
         low = tn_dtype_in(dtype, TN_FLOATS | TN_SIGNED) ? lows[random_below(3)] : 0;
  for (size_t i = 0; i < count; i++) values[i] = random_between(low, dtype == TN_BOOL ? 2 : 120);
  for (size_t i = 0; i < count && !is_float; i++) values[i] = floor(values[i]);
  const double specials[] = {0, -0.0, NAN, -NAN, INFINITY, -INFINITY};
  for (uint64_t left = count ? random_below(5) : 0; left > 0; left--)
    values[random_below(count)] = specials[random_below(is_float ? 6 : 1)];
  tn_tensor *tensor = tensor_from(dtype, TN_SHAPE((int64_t)count), values);
  free(values);
  return tensor;
}

Test(health, matches_a_plain_loop_for_each_type_and_vector_level) {
  for (tn_vectors vectors = TN_VECTORS_PORTABLE; vectors <= TN_VECTORS_AVX512; vectors++) {
    reopen_context((tn_context_options){.size = sizeof(tn_context_options), .vectors = vectors});
    for (tn_dtype dtype = TN_FLOAT32; dtype <= TN_UINT64; dtype++)
      for (int round = 0; round < 24 && tn_dtype_in(dtype, TN_REALS | 1 << TN_BOOL); round++) {
        size_t longest = round % 8 ? 200 : 20000;
        tn_tensor *tensor = sprinkled(dtype, round < 2 ? (size_t)round : random_below(longest));
        check_health(tensor);
        check_search(tensor, true);
        check_search(tensor, false);
        tn_scope_reset(s);
      }
  }
}

Test(health, holds_at_the_ends_of_each_range_and_for_a_constant) {
  enum { COUNT = 20000 };
  const struct {
    tn_dtype dtype;
    double value;
  } cases[] = {{TN_FLOAT32, FLT_MAX}, {TN_FLOAT64, -DBL_MAX}, {TN_FLOAT32, NAN},      {TN_FLOAT32, 0.1},
               {TN_FLOAT16, 65504},   {TN_UINT16, 65535},     {TN_INT32, INT32_MIN},  {TN_INT8, -128},
               {TN_INT64, -0x1p63},   {TN_UINT64, 0x1p63},    {TN_FLOAT32, INFINITY}, {TN_UINT8, 0}};
  static double values[COUNT];
  for (tn_vectors vectors = TN_VECTORS_PORTABLE; vectors <= TN_VECTORS_AVX512; vectors++) {
    reopen_context((tn_context_options){.size = sizeof(tn_context_options), .vectors = vectors});
    for (size_t i = 0; i < TN_COUNT_OF(cases); i++) {
      for (size_t j = 0; j < COUNT; j++) values[j] = j == 7 && isfinite(cases[i].value) ? 0 : cases[i].value;
      check_health(tensor_from(cases[i].dtype, TN_SHAPE(COUNT), values));
    }
  }
}

Test(health, counts_both_parts_of_a_complex_number_and_refuses_what_has_no_numbers) {
  tn_health h;
  assert_ok(tn_tensor_health(s, tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(2), (float[]){1, NAN, -3, 8}), &h));
  cr_assert(h.nans == 1 && h.minimum == -3 && h.maximum == 8 && h.mean == 2);
  assert_error(tn_tensor_health(s, tn_tensor_string(s, "a"), &h) != TN_OK, "string");
  assert_error(tn_tensor_health(s, tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, NULL), &h) != TN_OK, "concrete");
}
