/* Reductions, and the ops along one axis. */
#include "tests/ops/math/shared.h"
#include <stdlib.h>

TENON_SUITE(reduce);

static tn_tensor *axis_of(int axis) { return tn_tensor_scalar(s, TN_INT32, axis); }

static double empty_total(const char *op_type) {
  if (!strcmp(op_type, "Max")) return -INFINITY;
  if (!strcmp(op_type, "Min")) return INFINITY;
  return !strcmp(op_type, "Prod") ? 1 : 0;
}

static double next_total(const char *op_type, double total, double value) {
  if (!strcmp(op_type, "Max")) return fmax(total, value);
  if (!strcmp(op_type, "Min")) return fmin(total, value);
  return !strcmp(op_type, "Prod") ? total * value : total + value;
}

/* With the reduced axes kept. */
static tn_tensor *reference_reduction(const char *op_type, const tn_tensor *x, unsigned reduced) {
  tn_shape shape = tn_tensor_shape(x);
  int64_t dims[5] = {1, 1, 1, 1, 1};
  size_t count = 1;
  for (int i = 0; i < shape.rank; i++) {
    dims[i] = reduced >> i & 1 ? 1 : shape.dims[i];
    count *= (size_t)dims[i];
  }
  double *totals = malloc(count * sizeof *totals);
  cr_assert_not_null(totals);
  for (size_t i = 0; i < count; i++) totals[i] = empty_total(op_type);
  for (size_t i = 0; i < tn_tensor_count(x); i++) {
    size_t at = 0, stride = 1, rest = i;
    for (int axis = shape.rank; axis-- > 0;) {
      at += rest % (size_t)shape.dims[axis] % (size_t)dims[axis] * stride;
      rest /= (size_t)shape.dims[axis];
      stride *= (size_t)dims[axis];
    }
    totals[at] = next_total(op_type, totals[at], tn_tensor_number(x, i));
  }
  tn_tensor *result = tensor_from(tn_tensor_dtype(x), (tn_shape){shape.rank, dims}, totals);
  free(totals);
  return result;
}

/* The elements are whole numbers, so any order of work gives the same result. */
static void check_reduction(const char *op_type, tn_dtype dtype, tn_shape shape, unsigned reduced) {
  tn_tensor *x = random_tensor(TN_INT32, shape, -100, 100);
  if (!strcmp(op_type, "Prod")) x = tn_select(s, tn_less(s, x, axis_of(0)), axis_of(-1), axis_of(1));
  x = tn_cast(s, x, dtype);
  double axes[5];
  int count = 0;
  for (int i = shape.rank - 1; i >= 0; i--)
    if (reduced >> i & 1) axes[count++] = random_below(2) ? i : i - shape.rank;
  tn_list inputs = TN_LIST(x, tensor_from(TN_INT64, TN_SHAPE(count), axes));
  assert_same(tn_op_apply(s, op_type, inputs, TN_ATTRS(tn_attr_bool("keep_dims", true))),
              reference_reduction(op_type, x, reduced));
  tn_scope_reset(s);
}

static void check_reductions(void) {
  static const char *const op_types[] = {"Sum", "Sum", "Prod", "Max", "Min"};
  static const tn_dtype types[] = {TN_FLOAT32, TN_FLOAT32, TN_FLOAT32, TN_FLOAT64, TN_FLOAT16, TN_INT32, TN_INT64};
  for (int round = 0; round < 300; round++) {
    int64_t dims[5];
    check_reduction(op_types[random_below(COUNT_OF(op_types))], types[random_below(COUNT_OF(types))],
                    random_shape(dims, 20000), (unsigned)random_below(32));
  }
  for (unsigned reduced = 1; reduced < 4; reduced++) check_reduction("Sum", TN_FLOAT32, TN_SHAPE(131, 2100), reduced);
}

Test(reduce, agrees_with_plain_loops) { on_each_context(check_reductions); }

static void check_long_sums(void) {
  enum { COUNT = 3 << 20 };
  tn_tensor *tenths = tn_add(s, zeros(COUNT / 3, 3), floats(0.1));
  assert_close(tn_sum(s, tenths, TN_ALL_AXES), tn_tensor_scalar(s, TN_FLOAT32, COUNT * (double)0.1f), 1e-6);
  assert_close(tn_multiply(s, tn_mean(s, tenths, TN_SHAPE(0)), floats(1000)), floats(100, 100, 100), 1e-6);
  assert_same(tn_sum(s, tn_cast(s, tn_add(s, zeros(5000), floats(1)), TN_FLOAT16), TN_SHAPE(0)),
              tn_tensor_scalar(s, TN_FLOAT16, 5000));
}

Test(reduce, long_sums_keep_their_digits) { on_each_context(check_long_sums); }

static tn_tensor *seeded_sum(int threads) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.threads = threads;
  reopen_context(options);
  seed_random(1);
  return tn_sum(s, random_tensor(TN_FLOAT32, TN_SHAPE(400000), -1, 1), TN_ALL_AXES);
}

Test(reduce, threads_do_not_change_a_sum) {
  double alone = tn_tensor_number(seeded_sum(1), 0);
  cr_assert_eq(tn_tensor_number(seeded_sum(3), 0), alone);
}

static void check_nan(void) {
  for (int length = 2; length < 150; length += 7)
    for (int at = 0; at < length; at += 5) {
      double values[150] = {0};
      values[at] = NAN;
      values[(at + 1) % length] = 1;
      tn_tensor *row = tensor_from(TN_FLOAT32, TN_SHAPE(length), values);
      assert_same(apply("Max", row, axis_of(0)), tn_tensor_scalar(s, TN_FLOAT32, NAN));
      assert_same(apply("Min", tn_add(s, tensor_from(TN_FLOAT32, TN_SHAPE(length, 1), values), zeros(2)), axis_of(0)),
                  floats(NAN, NAN));
      assert_same(tn_argmax(s, row, 0), tn_tensor_scalar(s, TN_INT64, (at + 1) % length));
      assert_same(tn_softmax(s, row), tn_add(s, row, floats(NAN)));
    }
}

Test(reduce, nan_reaches_extremes_but_not_their_positions) { on_each_context(check_nan); }

Test(reduce, nothing_reduces_to_the_neutral_element) {
  assert_same(tn_sum(s, zeros(0, 2), TN_SHAPE(0)), floats(0, 0));
  assert_same(tn_mean(s, zeros(0, 2), TN_SHAPE(0)), floats(NAN, NAN));
  assert_same(tn_mean(s, tn_cast(s, zeros(0, 1), TN_INT32), TN_SHAPE(0)), ints(0));
  assert_same(apply("Prod", zeros(1, 0), axis_of(1)), floats(1));
  assert_same(apply("Max", zeros(1, 0), axis_of(1)), floats(-INFINITY));
  assert_same(apply("Max", tn_cast(s, zeros(1, 0), TN_INT8), axis_of(1)), vector_of(TN_INT8, -128));
  assert_same(apply("Min", tn_cast(s, zeros(1, 0), TN_UINT32), axis_of(1)), vector_of(TN_UINT32, UINT32_MAX));
  assert_same(apply("All", tn_cast(s, zeros(1, 0), TN_BOOL), axis_of(1)), bools(1));
  assert_same(apply("Any", tn_cast(s, zeros(1, 0), TN_BOOL), axis_of(1)), bools(0));
  assert_shape(tn_sum(s, zeros(0, 2), TN_SHAPE(1)), "[0]");
  assert_same(tn_sum(s, floats(1, 2), TN_SCALAR), floats(1, 2));
}

Test(reduce, means_of_integers_do_not_overflow) {
  assert_same(tn_mean(s, ints(INT32_MAX, INT32_MAX, -4), TN_ALL_AXES), axis_of(1431655763));
  assert_same(tn_mean(s, vector_of(TN_INT8, -100, -101), TN_ALL_AXES), tn_tensor_scalar(s, TN_INT8, -100));
  assert_same(tn_sum(s, ints(INT32_MAX, 1), TN_ALL_AXES), axis_of(INT32_MIN));
}

Test(reduce, truth_values_and_complex_numbers) {
  tn_tensor *flags = tensor_of(TN_BOOL, TN_SHAPE(3, 2), 0, 0, 0, 1, 1, 1);
  assert_same(apply("Any", flags, axis_of(1)), bools(0, 1, 1));
  assert_same(apply("All", flags, axis_of(1)), bools(0, 0, 1));
  tn_tensor *z = apply("Complex", floats(1, 3), floats(2, 4));
  assert_same(apply("Imag", tn_mean(s, z, TN_ALL_AXES)), tn_tensor_scalar(s, TN_FLOAT32, 3));
  assert_same(apply("Real", apply("Prod", z, axis_of(0))), tn_tensor_scalar(s, TN_FLOAT32, -5));
}

Test(reduce, bad_axes_are_named) {
  assert_error(!tn_sum(s, zeros(2, 3), TN_SHAPE(2)), "Sum", "axis 2", "[2, 3]");
  assert_error(!tn_sum(s, zeros(2, 3), TN_SHAPE(INT64_MIN)), "out of range");
  assert_error(!tn_sum(s, zeros(2, 3), TN_SHAPE(0, -2)), "axis 0", "twice");
  assert_error(!tn_argmax(s, zeros(2, 0), 1), "empty");
  assert_error(!tn_argmax(s, axis_of(1), 0), "out of range");
  assert_error(!apply("Cumsum", zeros(2), ints(0)), "axis", "scalar");
  assert_error(!tn_softmax(s, tn_tensor_scalar(s, TN_FLOAT32, 1)), "scalar");
  assert_error(
      !tn_op_apply(s, "ArgMax", TN_LIST(zeros(40000), axis_of(0)), TN_ATTRS(tn_attr_type("output_type", TN_INT16))),
      "int16");
}

static tn_status sum_everything(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_sum(scope, inputs.items[0], TN_ALL_AXES);
  return TN_OK;
}

Test(reduce, partial_shapes_are_inferred) {
  tn_tensor *two_axes = tn_tensor_spec(s, TN_INT32, TN_SHAPE(2), NULL),
            *one_axis = tn_tensor_spec(s, TN_INT32, TN_SCALAR, NULL);
  tn_attrs keep = TN_ATTRS(tn_attr_bool("keep_dims", true));
  assert_shape(infer("Sum", TN_LIST(spec(-1, -1, 3), ints(1)), TN_NO_ATTRS), "[?, 3]");
  assert_shape(infer("Sum", TN_LIST(spec(-1, -1, 3), ints(1)), keep), "[?, 1, 3]");
  assert_shape(infer("Sum", TN_LIST(spec(4, 1, 3), two_axes), keep), "[?, 1, ?]");
  assert_shape(infer("Sum", TN_LIST(spec(4, 1, 3), two_axes), TN_NO_ATTRS), "[?]");
  assert_shape(infer("ArgMin", TN_LIST(spec(-1, 2, 3), axis_of(1)), TN_NO_ATTRS), "[?, 3]");
  assert_shape(infer("ArgMin", TN_LIST(spec(4, 2, 3), one_axis), TN_NO_ATTRS), "[?, ?]");
  assert_shape(infer("Cumsum", TN_LIST(spec(4, -1), one_axis), TN_NO_ATTRS), "[4, ?]");
  assert_shape(infer("LogSoftmax", TN_LIST(spec(4, -1)), TN_NO_ATTRS), "[4, ?]");
  tn_graph *graph =
      tn_graph_trace(s, "sum", sum_everything, NULL, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL)), 1);
  assert_same(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2, 1), 1, 2))),
              tn_tensor_scalar(s, TN_FLOAT32, 3));
}

static void check_lines(void) {
  static const tn_dtype types[] = {TN_FLOAT32, TN_FLOAT32, TN_FLOAT64, TN_INT16, TN_INT64};
  for (int round = 0; round < 60; round++) {
    size_t outer = 1 + random_below(round ? 4 : 40), length = 1 + random_below(70),
           inner = round % 2 ? 1 : 1 + random_below(40);
    tn_tensor *x = tn_cast(s, random_tensor(TN_INT32, TN_SHAPE(outer, length, inner), -20, 20),
                           types[random_below(COUNT_OF(types))]);
    bool exclusive = random_below(2), reverse = random_below(2);
    tn_tensor *highest = tn_argmax(s, x, -2), *lowest = apply("ArgMin", x, axis_of(1));
    tn_tensor *sums = tn_op_apply(s, "Cumsum", TN_LIST(x, axis_of(1)),
                                  TN_ATTRS(tn_attr_bool("exclusive", exclusive), tn_attr_bool("reverse", reverse)));
    for (size_t line = 0; line < outer * inner; line++) {
      size_t first = line / inner * length * inner + line % inner, high = 0, low = 0;
      double sum = 0;
      for (size_t i = 0; i < length; i++) {
        if (tn_tensor_number(x, first + i * inner) > tn_tensor_number(x, first + high * inner)) high = i;
        if (tn_tensor_number(x, first + i * inner) < tn_tensor_number(x, first + low * inner)) low = i;
        size_t at = first + (reverse ? length - 1 - i : i) * inner;
        if (tn_tensor_number(sums, at) != sum + (exclusive ? 0 : tn_tensor_number(x, at)))
          cr_assert_fail("sum %zu", at);
        sum += tn_tensor_number(x, at);
      }
      if (tn_tensor_number(highest, line) != (double)high || tn_tensor_number(lowest, line) != (double)low)
        cr_assert_fail("line %zu", line);
    }
    tn_scope_reset(s);
  }
  assert_same(apply("Cumprod", floats(2, 3, 4), axis_of(0)), floats(2, 6, 24));
}

Test(reduce, scans_and_positions_agree_with_plain_loops) { on_each_context(check_lines); }

static void check_softmax(void) {
  static const size_t lengths[] = {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 64, 65, 100, 1100};
  enum { ROWS = 35 };
  static double shares[ROWS * 1100], logarithms[ROWS * 1100];
  for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
    size_t length = lengths[i / 2];
    tn_dtype dtype = i % 2 ? TN_FLOAT32 : TN_FLOAT64;
    tn_shape shape = TN_SHAPE(ROWS, length);
    tn_tensor *x = random_tensor(dtype, shape, 500, 508); /* too large to exponentiate as floats */
    for (size_t first = 0; first < ROWS * length; first += length) {
      double sum = 0;
      for (size_t j = first; j < first + length; j++) sum += shares[j] = exp(tn_tensor_number(x, j));
      for (size_t j = first; j < first + length; j++) logarithms[j] = log(shares[j] /= sum);
    }
    assert_close(tn_softmax(s, x), tensor_from(dtype, shape, shares), 2e-7);
    assert_close(tn_log(s, tn_softmax(s, x)), tensor_from(dtype, shape, logarithms), 1e-6);
    assert_close(apply("LogSoftmax", x), tensor_from(dtype, shape, logarithms), 1e-6);
  }
  assert_same(tn_softmax(s, floats(-INFINITY, 3, 3, -1e9)), floats(0, 0.5, 0.5, 0));
  assert_same(apply("LogSoftmax", vector_of(TN_FLOAT16, -INFINITY, 3)), vector_of(TN_FLOAT16, -INFINITY, 0));
  assert_shape(tn_softmax(s, zeros(2, 0)), "[2, 0]");
}

Test(reduce, softmax_is_stable_and_takes_masks) { on_each_context(check_softmax); }

static tn_status reduce_halves(void) {
  tn_tensor *x = tn_cast(s, zeros(300, 2, 300), TN_FLOAT16);
  tn_tensor *mean = tn_mean(s, tn_softmax(s, x), TN_SHAPE(0, 2));
  if (!mean) return tn_error_code(s);
  cr_assert_float_eq(tn_tensor_number(mean, 1), 1. / 300, 1e-5);
  return TN_OK;
}

Test(reduce, survives_failed_allocations) { cr_assert_gt(fail_each_allocation(reduce_halves), 0); }
