/* Small graphs, crossed with every way of converting them. */
#include "tests/ops/engine/common.h"
#include <math.h>

TENON_SUITE(harness);

enum { MAX_BATCH = 3 };

static tn_tensor *op(tn_scope *t, const char *name, const char *op_type, tn_list inputs) {
  return tn_op_apply(named(t, name), op_type, inputs, TN_NO_ATTRS);
}

static tn_tensor *dense(tn_scope *t, const char *name, tn_tensor *x, int64_t inputs, int64_t outputs) {
  return op(t, name, "MatMul", TN_LIST(x, weights(TN_SHAPE(inputs, outputs), (double)inputs)));
}

static tn_status convolutions(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *y = tn_conv2d(named(t, "conv"), inputs.items[0], weights(TN_SHAPE(3, 3, 3, 8), 27), 1, TN_PADDING_SAME);
  y = op(t, "bias", "BiasAdd", TN_LIST(y, weights(TN_SHAPE(8), 9)));
  tn_tensor *near_one = random_tensor(TN_FLOAT32, TN_SHAPE(8), .8, 1.2), *small = weights(TN_SHAPE(8), 25), *all[6];
  assert_ok(tn_op_call(named(t, "norm"), "FusedBatchNormV3", TN_LIST(y, near_one, small, small, near_one),
                       TN_ATTRS(tn_attr_bool("is_training", false)), 6, all));
  y = tn_relu(named(t, "relu"), all[0]);
  y = tn_max_pool(named(t, "pool"), y, 2, 2, TN_PADDING_VALID);
  outputs[0] = tn_depthwise_conv2d(named(t, "depthwise"), y, weights(TN_SHAPE(3, 3, 8, 1), 9), 1, TN_PADDING_SAME);
  return TN_OK;
}

static tn_status residual(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[1] = op(t, "tanh", "Tanh", TN_LIST(dense(t, "first", inputs.items[0], 6, 6)));
  tn_tensor *sum = op(t, "sum", "AddV2", TN_LIST(dense(t, "second", outputs[1], 6, 6), inputs.items[0]));
  outputs[0] = op(t, "softmax", "Softmax", TN_LIST(sum));
  return TN_OK;
}

/* One engine for all but "sin" would need its own output. */
static tn_status detour(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *a = op(t, "relu", "Relu", TN_LIST(dense(t, "first", inputs.items[0], 6, 5)));
  tn_tensor *gate = op(t, "gate", "Mul", TN_LIST(a, op(t, "sin", "Sin", TN_LIST(a))));
  outputs[0] = dense(t, "second", gate, 5, 4);
  return TN_OK;
}

/* "cos" is beside the engine and not in its way, although it comes later than the engine's first nodes. */
static tn_status side_input(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *a = dense(t, "first", inputs.items[0], 6, 6);
  outputs[0] = op(t, "sum", "Sub", TN_LIST(a, op(t, "cos", "Cos", inputs)));
  return TN_OK;
}

static tn_status flatten(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *y = tn_conv2d(named(t, "conv"), inputs.items[0], weights(TN_SHAPE(3, 3, 3, 2), 27), 2, TN_PADDING_VALID);
  tn_tensor *batch = tn_slice(t, tn_shape_of(t, y), TN_SHAPE(0), TN_SHAPE(1));
  tn_tensor *shape = tn_concat(t, TN_LIST(batch, tensor_of(TN_INT32, TN_SHAPE(1), 8)), 0);
  outputs[0] = dense(t, "dense", op(t, "flat", "Reshape", TN_LIST(y, shape)), 8, 3);
  return TN_OK;
}

typedef struct model {
  tn_body body;
  bool takes_images;
  size_t output_count;
  const char *engines;
  const char *edges; /* each node but the input and constants, with what it reads */
  tn_range ranges[2];
} model;

static const model models[] = {
    {convolutions, true, 1, "conv bias norm relu pool depthwise", "engine_0(x)", {{"x", -1, 1}, {"relu", 0, 3}}},
    {residual, false, 2, "first tanh second sum softmax", "engine_0(x)", {{"x", -1, 1}}},
    {detour,
     false,
     1,
     "first relu | gate second",
     "engine_0(x)sin(engine_0)engine_1(engine_0,sin)",
     {{"x", -1, 1}, {"gate", -2, 2}}},
    {side_input, false, 1, "first sum", "cos(x)engine_0(x,cos)", {{"x", -1, 1}}},
    {flatten, true, 1, "conv flat dense", "engine_0(x)", {{"x", -1, 1}, {"flat", -2, 2}}},
};

typedef struct way {
  tn_precision precision;
  bool is_static, is_offline, has_implicit_batch, has_given_ranges;
} way;

static tn_shape shape_for(const model *m, int64_t batch, int64_t dims[4]) {
  dims[0] = batch;
  dims[1] = dims[2] = 6;
  dims[3] = 3;
  return (tn_shape){m->takes_images ? 4 : 2, dims};
}

static tn_tensor *input_for(const model *m, int64_t batch) {
  return random_tensor(TN_FLOAT32, shape_for(m, batch, (int64_t[4]){0}), -1, 1);
}

static void assert_structure(const tn_graph *graph, const model *m, const way *w) {
  char text[256] = "";
  FILE *file = fmemopen(text, sizeof text, "w");
  for (size_t i = 1; i < tn_graph_version(graph); i++) {
    const tn_node *node = tn_graph_node(graph, i);
    if (strcmp(tn_node_op_type(node), "Identity") == 0) continue;
    size_t count;
    const tn_edge *edges = tn_node_inputs(node, &count);
    for (size_t k = 0; k < count; k++)
      fprintf(file, "%s%s%s%s", k ? "" : tn_node_name(node), k ? "," : "(",
              tn_node_name(tn_graph_node(graph, edges[k].node)), k + 1 == count ? ")" : "");
    if (strcmp(tn_node_op_type(node), TN_ENGINE_OP) != 0) continue;
    cr_assert_eq(tn_attrs_find(tn_node_attrs(node), "max_batch")->as.integer, w->has_implicit_batch ? MAX_BATCH : 0);
    cr_assert_str_eq(tn_attrs_find(tn_node_attrs(node), "precision")->as.string.bytes, tn_precision_name(w->precision));
  }
  fclose(file);
  cr_assert_str_eq(text, m->edges);
}

static void try_way(const model *m, const tn_graph *original, const way *w) {
  double tolerance = (const double[]){1e-5, 1e-2, 4e-2, 6e-2}[w->precision];
  tn_tensor *calibration[] = {input_for(m, 100), input_for(m, 60)}, *samples[] = {input_for(m, 2), input_for(m, 1)};
  tn_list batches[] = {{1, calibration}, {1, calibration + 1}}, sampled[] = {{1, samples}, {1, samples + 1}};
  tn_convert_options options = spied(w->precision);
  options.is_static = w->is_static;
  options.has_implicit_batch = w->has_implicit_batch;
  options.max_batch = w->has_implicit_batch ? MAX_BATCH : 0;
  options.samples = sampled;
  options.sample_count = w->has_implicit_batch ? 1 : 2;
  options.ranges = m->ranges;
  size_t range_count = m->ranges[1].name ? 2 : 1;
  options.range_count = w->has_given_ranges ? range_count : 0;
  options.calibration = batches;
  options.calibration_count = w->precision == TN_PRECISION_INT8 && !w->has_given_ranges ? 2 : 0;
  tn_graph *converted = convert_into(original, &options, m->engines);
  int engines = (int)report->engine_count;
  for (int i = 0; i < engines; i++) {
    cr_assert_leq(report->engines[i].error, tolerance);
    if (w->precision != TN_PRECISION_FP32) cr_assert_gt(report->engines[i].error, 1e-6);
  }
  int builds = spy.builds;
  if (w->is_offline) converted = reloaded(converted, w->has_implicit_batch ? "model.pbtxt" : "model");
  assert_structure(converted, m, w);
  cr_assert_eq(spy.builds - builds, w->is_offline && w->is_static ? engines * (int)options.sample_count : 0);

  builds = spy.builds;
  int runs = spy.runs;
  for (int run = 0; run < 4; run++) assert_agree(converted, original, input_for(m, 1 + run % 2), tolerance);
  cr_assert_eq(spy.runs - runs, 4 * engines);
  cr_assert_eq(spy.builds - builds, engines * (w->is_static ? 2 - (int)options.sample_count : 2));

  tn_tensor *larger = input_for(m, MAX_BATCH + 1);
  if (w->is_static || w->has_implicit_batch)
    assert_error(!tn_graph_apply(s, converted, TN_LIST(larger)), "engine_0", "fallback would run");
  else
    assert_agree(converted, original, larger, tolerance);
  tn_scope_reset(s);
}

static void try_model(const model *m) {
  load_backends();
  assert_ok(tn_engines_require(s, true));
  seed_random(7);
  tn_graph *original = trace(m->body, NULL, shape_for(m, TN_UNKNOWN, (int64_t[4]){0}), m->output_count);
  for (tn_precision precision = TN_PRECISION_FP32; precision <= TN_PRECISION_INT8; precision++)
    for (unsigned bits = 0; bits < (precision == TN_PRECISION_INT8 ? 16 : 8); bits++)
      try_way(m, original, &(way){precision, bits & 1, bits & 2, bits & 4, bits & 8});
  cr_assert_str_eq(warnings(), "");
}

Test(harness, convolutions) { try_model(&models[0]); }
Test(harness, residual) { try_model(&models[1]); }
Test(harness, detour) { try_model(&models[2]); }
Test(harness, side_input) { try_model(&models[3]); }
Test(harness, flatten) { try_model(&models[4]); }
