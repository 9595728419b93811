/* An engine gives what its fallback would: after any steps, and with NaN, infinities and -0 anywhere. */
#include "tests/ops/engine/common.h"
#include <math.h>

TENON_SUITE(guard);

static void start(void) {
  load_backends();
  assert_ok(tn_engines_require(s, true));
}

static tn_tensor *pair(double first, double second) { return tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), first, second); }

static void assert_alike(const tn_tensor *got, const tn_tensor *expected, double tolerance, const char *what) {
  assert_made(got);
  for (size_t i = 0; i < tn_tensor_count(expected); i++) {
    double a = tn_tensor_number(got, i), b = tn_tensor_number(expected, i);
    bool is_close = isfinite(b) && fabs(a - b) <= tolerance * (1 + fabs(b));
    cr_assert(a == b ? !signbit(a) == !signbit(b) : is_close || (isnan(a) && isnan(b)), "%s: element %zu is %g, not %g",
              what, i, a, b);
  }
}

typedef struct step {
  const char *op_type;
  const double *operand; /* or NULL */
} step;

#define WITH(op_type, number)                                                                                          \
  {                                                                                                                    \
    op_type, &(const double) { number }                                                                                \
  }
#define ALONE(op_type)                                                                                                 \
  { op_type, NULL }

typedef struct example {
  step steps[5]; /* after a product with the identity */
  double input[2], expected[2];
} example;

static tn_status follow_steps(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *y = tn_matmul(t, inputs.items[0], tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 0, 0, 1));
  for (const step *next = user; next->op_type; next++) {
    tn_tensor *both[] = {y, next->operand ? tn_tensor_scalar(t, TN_FLOAT32, *next->operand) : NULL};
    y = tn_op_apply(t, next->op_type, (tn_list){next->operand ? 2 : 1, both}, TN_NO_ATTRS);
  }
  outputs[0] = y;
  return TN_OK;
}

static void try_examples(const example *examples, size_t count, bool is_ordinary) {
  start();
  for (const example *e = examples; e < examples + count; e++)
    for (tn_precision precision = TN_PRECISION_FP32; precision <= TN_PRECISION_INT8; precision++) {
      tn_convert_options options = spied(precision);
      options.ranges = &(tn_range){"x", -4, 4};
      options.range_count = precision == TN_PRECISION_INT8;
      tn_graph *converted = convert_into(trace(follow_steps, (void *)e->steps, TN_SHAPE(1, 2), 1), &options, NULL);
      tn_tensor *x = pair(e->input[0], e->input[1]);
      char what[32];
      snprintf(what, sizeof what, "example %td in %s", e - examples, tn_precision_name(precision));
      assert_alike(tn_graph_apply(s, converted, TN_LIST(x)), pair(e->expected[0], e->expected[1]),
                   precision == TN_PRECISION_INT8 ? .02 : 1e-5, what);
      cr_assert(!is_ordinary || uses_back_end(converted, x), "%s", what);
    }
  cr_assert_str_eq(warnings(), "");
}

Test(guard, steps_of_one_kind_keep_their_own_arguments) {
  const example examples[] = {
      {{ALONE("Relu"), WITH("Mul", 2), WITH("AddV2", 1)}, {4, -4}, {9, 1}},
      {{ALONE("Relu6"), WITH("Mul", 2), WITH("Minimum", 3)}, {4, -4}, {3, 0}},
      {{ALONE("LeakyRelu"), ALONE("Relu")}, {4, -4}, {4, 0}},
      {{ALONE("Tanh"), WITH("Mul", 2), WITH("Sub", 3)}, {4, 0}, {-1.001341, -3}},
      {{ALONE("Square"), ALONE("Sqrt"), ALONE("Relu")}, {4, -4}, {4, 4}},
      {{ALONE("Relu"), ALONE("Neg")}, {4, -4}, {-4, -0.}},
  };
  try_examples(examples, COUNT_OF(examples), true);
}

Test(guard, what_is_made_inside_or_fed_comes_out) {
  const example examples[] = {
      {{ALONE("Sqrt"), ALONE("Relu")}, {-4, 4}, {NAN, 2}},
      {{ALONE("Relu"), WITH("RealDiv", 0), ALONE("Relu6")}, {-4, 4}, {NAN, 6}},
      {{ALONE("Relu"), WITH("Mul", 1e38), WITH("Mul", 0), ALONE("Tanh")}, {-4, 4}, {0, NAN}},
      {{ALONE("Relu"), WITH("Mul", 1e20), ALONE("Square"), ALONE("Softmax")}, {-4, 4}, {NAN, NAN}},
      {{WITH("Mul", 1e38), ALONE("Relu")}, {-4, 4}, {0, INFINITY}},
      {{WITH("AddV2", -INFINITY), ALONE("Abs")}, {-4, 4}, {INFINITY, INFINITY}},
      {{ALONE("Relu")}, {INFINITY, 1}, {INFINITY, NAN}},
      {{ALONE("Relu6")}, {NAN, 1}, {NAN, NAN}},
      {{ALONE("Relu"), ALONE("Neg"), ALONE("Tanh")}, {-4, 0}, {-0., -0.}},
      {{ALONE("Relu"), ALONE("Neg"), ALONE("Relu")}, {-4, 4}, {-0., 0}},
  };
  try_examples(examples, COUNT_OF(examples), false);
}

Test(guard, int8_does_not_clamp_a_root_into_being) {
  start();
  tn_convert_options options = spied(TN_PRECISION_INT8);
  options.ranges = &(tn_range){"x", 0, 4};
  options.range_count = 1;
  step steps[] = {ALONE("Sqrt"), ALONE("Relu"), {0}};
  tn_graph *converted = convert_into(trace(follow_steps, steps, TN_SHAPE(1, 2), 1), &options, NULL);
  assert_same(tn_graph_apply(s, converted, TN_LIST(pair(-4, 4))), pair(NAN, 2));
  cr_assert(uses_back_end(converted, pair(1, 4)));
}

static tn_status deep(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = inputs.items[0];
  for (int i = 0; i < 70; i++)
    outputs[0] = tn_relu(t, tn_matmul(t, outputs[0], tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 0, 0, 16)));
  return TN_OK;
}

Test(guard, a_deep_network_runs_until_it_overflows) {
  start();
  tn_convert_options options = spied(TN_PRECISION_BF16);
  tn_graph *converted = convert_into(trace(deep, NULL, TN_SHAPE(1, 2), 1), &options, NULL);
  cr_assert(uses_back_end(converted, pair(3, 0)));
  assert_same(tn_graph_apply(s, converted, TN_LIST(pair(3, 1))), pair(NAN, NAN));
}

/* Small whole numbers, whose sums are exact in any order; and now and then another kind. */
static tn_tensor *numbers(tn_shape shape, uint64_t rarity) {
  static const float odd[] = {-0.f, -0.f, -0.f, NAN, INFINITY, -INFINITY, 0x1p31f, 0x1p127f};
  float values[32];
  for (size_t i = 0; i < COUNT_OF(values); i++) values[i] = (float)random_below(5) - 2;
  if (!random_below(rarity)) values[random_below(4)] = odd[random_below(COUNT_OF(odd))];
  return tn_tensor_copy(s, TN_FLOAT32, shape, values);
}

static tn_tensor *any_op(tn_scope *t, tn_tensor *x, tn_tensor *earlier) {
  static const char *const unary[] = {"Relu", "Relu6", "Neg", "Abs", "Square", "Sqrt", "Elu", "Tanh"};
  static const char *const binary[] = {"AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"};
  tn_tensor *both[] = {x, x};
  switch (random_below(12)) {
  case 0: return tn_conv2d(t, x, numbers(TN_SHAPE(1, 1, 4, 4), 30), 1, TN_PADDING_SAME);
  case 1: return tn_depthwise_conv2d(t, x, numbers(TN_SHAPE(1, 2, 4, 1), 30), 1, TN_PADDING_SAME);
  case 2: return (random_below(2) ? tn_max_pool : tn_avg_pool)(t, x, 2, 1, TN_PADDING_SAME);
  case 3:
    return tn_op_apply(t, "LeakyRelu", TN_LIST(x), TN_ATTRS(tn_attr_float("alpha", (double)random_below(3) / 2 - .5)));
  case 4: both[random_below(2)] = earlier; break;
  case 5:
  case 6: both[random_below(2)] = numbers(TN_SCALAR, 6); break;
  case 7: both[random_below(2)] = numbers(TN_SHAPE(4), 10); break;
  default: return tn_op_apply(t, unary[random_below(COUNT_OF(unary))], TN_LIST(x), TN_NO_ATTRS);
  }
  return tn_op_apply(t, binary[random_below(COUNT_OF(binary))], (tn_list){2, both}, TN_NO_ATTRS);
}

static tn_status any_graph(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *values[7] = {inputs.items[0]};
  size_t count = 2 + random_below(COUNT_OF(values) - 1);
  for (size_t i = 1; i < count; i++) values[i] = any_op(t, values[i - 1], values[random_below(i)]);
  outputs[0] = values[count - 1];
  return TN_OK;
}

Test(guard, random_graphs_agree_with_their_originals) {
  start();
  tn_convert_options options = spied(TN_PRECISION_FP32);
  options.min_nodes = 1;
  int seeds = 300, served = 0;
  for (int seed = 0; seed < seeds; seed++, tn_scope_reset(s)) {
    seed_random((uint64_t)seed);
    tn_graph *graph = trace(any_graph, NULL, TN_SHAPE(1, 2, 2, 4), 1), *converted = convert_into(graph, &options, NULL);
    char what[32];
    snprintf(what, sizeof what, "seed %d", seed);
    for (int i = 0; i < 4; i++) {
      tn_tensor *x = numbers(TN_SHAPE(1, 2, 2, 4), 2);
      assert_alike(tn_graph_apply(s, converted, TN_LIST(x)), tn_graph_apply(s, graph, TN_LIST(x)), 1e-4, what);
      served += uses_back_end(converted, x);
    }
  }
  cr_assert_gt(served, seeds, "the back end must give a good share of the results");
}
