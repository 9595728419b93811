#include "tests/ops/array/helpers.h"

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
