#include "tests/ops/array/helpers.h"
#include <math.h>

TENON_SUITE(random);

static tn_tensor *draw(tn_scope *scope, const char *op_type, tn_dtype dtype, int64_t seed) {
  return tn_op_apply(scope, op_type, TN_LIST(VECTOR(200, 100)),
                     TN_ATTRS(tn_attr_type("dtype", dtype), tn_attr_int("seed", seed)));
}

static void assert_spread(const char *op_type, tn_dtype dtype, double low, double high, double mean, double square) {
  tn_tensor *x = tn_cast(s, draw(s, op_type, dtype, 0), TN_FLOAT64);
  tn_health health;
  assert_ok(tn_tensor_health(s, x, &health));
  cr_assert(!health.nans && health.minimum >= low && health.maximum <= high, "%s", op_type);
  cr_assert_float_eq(health.mean, mean, 0.03, "%s", op_type);
  cr_assert_float_eq(tn_tensor_number(tn_mean(s, tn_multiply(s, x, x), TN_ALL_AXES), 0), square, 0.04, "%s", op_type);
}

Test(random, each_op_has_its_distribution) {
  const tn_dtype dtypes[] = {TN_FLOAT16, TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64};
  for (size_t i = 0; i < 4; i++) {
    assert_spread("RandomUniform", dtypes[i], 0, 1 - 1e-16, 0.5, 1 / 3.);
    assert_spread("RandomStandardNormal", dtypes[i], -6, 6, 0, 1);
    assert_spread("TruncatedNormal", dtypes[i], -2, 2, 0, 0.774);
  }
}

static tn_status draw_twice(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *seed) {
  (void)inputs;
  for (int i = 0; i < 2; i++) outputs[i] = draw(scope, "RandomUniform", TN_FLOAT64, *(int64_t *)seed);
  return TN_OK;
}

static void draw_four(int64_t seed, double numbers[4]) {
  reopen_context((tn_context_options)TN_CONTEXT_OPTIONS_INIT);
  tn_graph *graph = tn_graph_trace(s, "draw_twice", draw_twice, &seed, TN_NO_TENSORS, 2);
  tn_tensor *got[4];
  for (int i = 0; i < 4; i += 2) assert_ok(tn_graph_call(s, graph, TN_NO_TENSORS, 2, got + i));
  for (int i = 0; i < 4; i++) numbers[i] = tn_tensor_number(got[i], 0);
}

Test(random, nodes_runs_and_seeds_differ_and_a_new_context_repeats_them) {
  double numbers[8], again[4];
  draw_four(1, numbers);
  draw_four(2, numbers + 4);
  draw_four(1, again);
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < i; j++) cr_assert_neq(numbers[i], numbers[j]);
  for (int i = 0; i < 4; i++) cr_assert_eq(again[i], numbers[i]);
}

Test(random, integers_classes_and_orders_are_drawn_afresh_and_within_their_bounds) {
  tn_tensor *integers = APPLY("RandomUniformInt", VECTOR(400), INT(-2), INT(2));
  tn_tensor *classes = APPLY("Multinomial", tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 0, -INFINITY, log(3)), INT(400));
  tn_tensor *order = APPLY("RandomShuffle", counting(TN_SHAPE(400)));
  assert_made(order);
  size_t tally[4] = {0}, drawn[3] = {0};
  for (size_t i = 0; i < 400; i++) {
    cr_assert(tn_tensor_number(integers, i) >= -2 && tn_tensor_number(integers, i) < 2);
    tally[(int)tn_tensor_number(integers, i) + 2]++;
    drawn[(int)tn_tensor_number(classes, i)]++;
  }
  for (size_t i = 0; i < 4; i++) cr_assert(tally[i] > 60 && tally[i] < 140);
  cr_assert(drawn[0] > 60 && drawn[0] < 140 && drawn[0] + drawn[2] == 400);
  assert_made(APPLY("InvertPermutation", order));
  tn_tensor *again = APPLY("RandomShuffle", counting(TN_SHAPE(400)));
  cr_assert_arr_neq(tn_tensor_data(order), tn_tensor_data(again), 400 * sizeof(int32_t));
}

Test(random, reading_a_generator_moves_its_counter_on) {
  tn_tensor *state = tn_variable_new(s, VECTOR(-1, 0, 7), "state"), *two = tn_tensor_scalar(s, TN_UINT64, 2);
  assert_same(APPLY("RngReadAndSkip", state, INT(1), two), VECTOR(-1, 0, 7));
  assert_same(APPLY("RngReadAndSkip", state, INT(1), two), VECTOR(511, 1, 7));
}
