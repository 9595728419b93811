/* The rarer elementwise functions, against the C library and at the edges of their domains. */
#include "tests/ops/math/shared.h"
#include <complex.h>

TENON_SUITE(rare_functions);

enum { COUNT = 70 };

static double reciprocal(double x) { return 1 / x; }
static double complex complex_reciprocal(double complex z) { return 1 / z; }

static const struct {
  const char *op_type;
  double low, high;
  double (*real)(double);
  double complex (*in_the_plane)(double complex);
} unary[] = {{"Acos", -1, 1, acos, cacos},
             {"Acosh", 1, 50, acosh, cacosh},
             {"Asin", -1, 1, asin, casin},
             {"Atanh", -.99, .99, atanh, catanh},
             {"Cosh", -9, 9, cosh, ccosh},
             {"Sinh", -9, 9, sinh, csinh},
             {"Inv", .1, 9, reciprocal, complex_reciprocal},
             {"Lgamma", -6, 40, lgamma, NULL},
             {"Rint", -99, 99, rint, NULL}};

static void check_reals(void) {
  static const struct {
    tn_dtype dtype;
    double tolerance;
  } types[] = {{TN_FLOAT16, 2e-3}, {TN_FLOAT32, 2e-6}, {TN_FLOAT64, 1e-14}};
  for (size_t i = 0; i < COUNT_OF(unary); i++)
    for (size_t k = 0; k < COUNT_OF(types); k++) {
      tn_tensor *x = random_tensor(types[k].dtype, TN_SHAPE(COUNT), unary[i].low, unary[i].high);
      double expected[COUNT];
      for (size_t j = 0; j < COUNT; j++) expected[j] = unary[i].real(tn_tensor_number(x, j));
      assert_close(apply(unary[i].op_type, x), tensor_from(types[k].dtype, TN_SHAPE(COUNT), expected),
                   types[k].tolerance);
    }
}

Test(rare_functions, agree_with_the_c_library) { on_each_context(check_reals); }

Test(rare_functions, agree_with_it_in_the_complex_plane) {
  const double complex points[] = {.5 + .25 * I, -2 + I, 3 - .5 * I, -.125 - 4 * I};
  tn_tensor *z = tn_tensor_copy(s, TN_COMPLEX128, TN_SHAPE(COUNT_OF(points)), points);
  for (size_t i = 0; i < COUNT_OF(unary); i++) {
    if (!unary[i].in_the_plane) continue;
    double complex expected[COUNT_OF(points)];
    for (size_t j = 0; j < COUNT_OF(points); j++) expected[j] = unary[i].in_the_plane(points[j]);
    assert_close(apply(unary[i].op_type, z), tn_tensor_copy(s, TN_COMPLEX128, tn_tensor_shape(z), expected), 1e-14);
  }
}

static void check_edges(void) {
  assert_close(apply("Acos", floats(1, -1, 1.5, NAN)), floats(0, M_PI, NAN, NAN), 1e-6);
  assert_close(apply("Asin", floats(1, -1, -1.5)), floats(M_PI_2, -M_PI_2, NAN), 1e-6);
  assert_same(apply("Acosh", floats(1, .5, INFINITY)), floats(0, NAN, INFINITY));
  assert_same(apply("Atanh", floats(1, -1, 2)), floats(INFINITY, -INFINITY, NAN));
  assert_same(apply("Cosh", floats(0, 100, -100)), floats(1, INFINITY, INFINITY));
  assert_identical(apply("Sinh", floats(-0., 100, -100)), floats(-0., INFINITY, -INFINITY), "Sinh");
  assert_identical(apply("Inv", floats(0, -0., -INFINITY)), floats(INFINITY, -INFINITY, -0.), "Inv");
  assert_same(apply("Lgamma", floats(1, 2, 0, -3)), floats(0, 0, INFINITY, INFINITY));
  assert_identical(apply("Rint", floats(.5, 1.5, 2.5, -.5, -3.5, 1e20)), floats(0, 2, 2, -0., -4, 1e20), "Rint");
}

Test(rare_functions, hold_at_the_edges_of_their_domains) { on_each_context(check_edges); }

Test(rare_functions, a_zero_x_gives_zero_whatever_y_is) {
  tn_tensor *x = floats(0, 0, 0, 3, 3, NAN);
  assert_same(apply("Xdivy", x, floats(0, NAN, 2, 2, 0, 1)), floats(0, 0, 0, 1.5, INFINITY, NAN));
  assert_close(apply("Xlog1py", x, floats(-1, NAN, -2, 1, -1, 1)), floats(0, 0, 0, 3 * M_LN2, -INFINITY, NAN), 1e-6);
  assert_close(apply("Xlog1py", floats(1e10), floats(1e-10)), floats(1), 1e-6);
}

Test(rare_functions, a_truncated_remainder_has_the_sign_of_the_dividend) {
  assert_same(apply("TruncateMod", ints(7, -7, 7, -7, INT32_MIN), ints(3, 3, -3, -3, -1)), ints(1, -1, 1, -1, 0));
  assert_same(apply("TruncateMod", floats(7.5, -7.5, 1), floats(-2, 2, 0)), floats(1.5, -1.5, NAN));
  assert_error(!apply("TruncateMod", ints(1), ints(0)), "TruncateMod", "zero");
}

Test(rare_functions, the_first_bias_add_adds_along_the_last_axis) {
  tn_tensor *value = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 2, 3, 4);
  assert_same(apply("BiasAddV1", value, floats(10, 20)), tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 11, 22, 13, 24));
  assert_error(!apply("BiasAddV1", value, floats(1, 2, 3)), "BiasAddV1");
}
