/* Converting to INT8 with no back end loaded. */
#include "ops/engine/quantize.h"
#include "tests/ops/int8/common.h"
#include <math.h>

TENON_SUITE(int8_engines);

static tn_tensor *convolve(tn_scope *t, const char *op, tn_tensor *x, tn_shape filter) {
  double terms = (double)(filter.dims[0] * filter.dims[1] * (filter.dims[3] > 1 ? filter.dims[2] : 1));
  tn_tensor *weights = random_tensor(TN_FLOAT32, filter, -2 / sqrt(terms), 2 / sqrt(terms));
  tn_tensor *y =
      tn_op_apply(t, op, TN_LIST(x, weights),
                  TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)), tn_attr_string("padding", "SAME")));
  return tn_add(t, y, random_tensor(TN_FLOAT32, TN_SHAPE(filter.dims[filter.dims[3] > 1 ? 3 : 2]), -.5, .5));
}

/* Keras ends it in an IdentityN. */
static tn_tensor *swish(tn_scope *t, tn_tensor *x) {
  tn_tensor *both[2] = {0};
  tn_op_call(t, "IdentityN", TN_LIST(tn_multiply(t, x, apply(t, "Sigmoid", TN_LIST(x))), x), TN_NO_ATTRS, 2, both);
  return both[0];
}

/* A block with squeeze-and-excite and a residual. */
static tn_status block_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = convolve(t, "Conv2D", inputs.items[0], TN_SHAPE(3, 3, 3, 48));
  tn_tensor *y = swish(t, convolve(t, "DepthwiseConv2dNative", x, TN_SHAPE(3, 3, 48, 1)));
  tn_tensor *gate =
      tn_op_apply(t, "Mean", TN_LIST(y, integers(t, TN_SHAPE(1, 2))), TN_ATTRS(tn_attr_bool("keep_dims", true)));
  gate = apply(t, "Sigmoid", TN_LIST(convolve(t, "Conv2D", gate, TN_SHAPE(1, 1, 48, 48))));
  y = tn_add(t, x, convolve(t, "Conv2D", tn_multiply(t, y, gate), TN_SHAPE(1, 1, 48, 48)));
  outputs[0] = convolve(t, "Conv2D", y, TN_SHAPE(3, 3, 48, 160));
  return TN_OK;
}

static tn_graph *convert(const tn_graph *graph, tn_tensor *x) {
  tn_list batch = TN_LIST(x);
  tn_convert_options options = {sizeof options, TN_PRECISION_INT8, .calibration_count = 1, .calibration = &batch};
  return tn_graph_convert(s, graph, &options, NULL);
}

static tn_graph *trace(tn_body body, tn_shape shape) {
  return tn_graph_trace(s, "model", body, NULL, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, shape, "x")), 1);
}

static const char *engine_ops(const tn_graph *converted, tn_tensor *x) {
  const tn_node *node = tn_graph_find(converted, "engine_0");
  tn_engine engine;
  tn_arena arena = {0};
  const tn_graph *quantized;
  cr_assert_eq(tn_graph_engine_count(converted), 1);
  assert_ok(tn_engine_read(s, &node->use, &engine));
  assert_ok(tn_engine_quantize(s, &arena, &engine, tn_engine_specs(s, &arena, TN_LIST(x)), &quantized));
  const char *ops = planned_ops(quantized, TN_LIST(x));
  tn_scope_reset(s);
  tn_arena_free(context, &arena);
  return ops;
}

static double distance(const tn_tensor *got, const tn_tensor *expected) {
  double error = 0, size = 0;
  assert_made(got);
  for (size_t i = 0; i < expected->count; i++) {
    error += pow(tn_tensor_number(got, i) - tn_tensor_number(expected, i), 2);
    size += pow(tn_tensor_number(expected, i), 2);
  }
  return sqrt(error / size);
}

static size_t file_size(const tn_graph *graph) {
  return ((const tn_string *)tn_tensor_data(tn_graph_serialize(s, graph)))->length;
}

Test(int8_engines, values_stay_bytes_through_a_block) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(2, 6, 5, 3), -1, 1);
  tn_graph *graph = trace(block_body, TN_SHAPE(-1, 6, 5, 3)), *converted = convert(graph, x);
  assert_made(converted);
  assert_ok(tn_engines_require(s, true));
  double error = distance(tn_graph_apply(s, converted, TN_LIST(x)), tn_graph_apply(s, graph, TN_LIST(x)));
  cr_assert(error > 5e-3 && error < 3e-2, "%g", error);
  cr_assert_lt(file_size(converted), .3 * file_size(graph));
  cr_assert_str_eq(warnings(), "");
  const char *ops = engine_ops(converted, x);
  cr_assert_str_eq(ops,
                   "_Int8Quantize _Int8Product _Int8Product _Int8Table _Int8Sum _Int8Quantize _Int8Product "
                   "_Int8Table _Int8Pair _Int8Product _Int8Product",
                   "%s", ops);
}

static tn_status count_products(const tn_event *event, void *user) {
  *(size_t *)user += strcmp(tn_event_op_type(event), "_Int8Product") == 0;
  return TN_OK;
}

Test(int8_engines, only_a_callback_that_asks_sees_the_steps_inside) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 6, 5, 3), -1, 1);
  tn_graph *converted = convert(trace(block_body, TN_SHAPE(1, 6, 5, 3)), x);
  tn_tensor *expected = tn_graph_apply(s, converted, TN_LIST(x));
  const unsigned flags[] = {TN_CALLBACK_AS_PLANNED, TN_CALLBACK_ENGINE_STEPS,
                            TN_CALLBACK_AS_PLANNED | TN_CALLBACK_ENGINE_STEPS};
  size_t counts[3] = {0};
  for (size_t i = 0; i < TN_COUNT_OF(flags); i++) {
    tn_callback counter = {sizeof counter, .flags = flags[i], .after = count_products, .user = &counts[i]};
    assert_made(tn_callback_add(s, &counter));
  }
  assert_same(tn_graph_apply(s, converted, TN_LIST(x)), expected);
  cr_assert(!counts[0] && !counts[1] && counts[2] == 5, "%zu, %zu and %zu", counts[0], counts[1], counts[2]);
}

Test(int8_engines, a_file_gives_the_same_bits_on_each_level) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 9, 7, 3), -1, 1);
  tn_graph *converted = convert(trace(block_body, TN_SHAPE(1, 9, 7, 3)), x);
  assert_ok(tn_graph_save(s, converted, scratch_path("model.pb")));
  assert_ok(tn_npy_save(s, x, scratch_path("x.npy")));
  assert_ok(tn_npy_save(s, tn_graph_apply(s, converted, TN_LIST(x)), scratch_path("y.npy")));
  for (tn_vectors level = TN_VECTORS_PORTABLE; level <= TN_VECTORS_AVX512; level++) {
    tn_context *other =
        tn_context_new(&(tn_context_options){sizeof(tn_context_options), .threads = 2, .vectors = level});
    tn_scope *t = tn_scope_new(other);
    tn_graph *loaded = tn_model_signature(t, tn_model_load(t, scratch_path("model.pb")), NULL);
    assert_same(tn_graph_apply(t, loaded, TN_LIST(tn_npy_load(t, scratch_path("x.npy")))),
                tn_npy_load(s, scratch_path("y.npy")));
    tn_scope_free(t);
    tn_context_free(other);
  }
}

static tn_status upsampling_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *skip = convolve(t, "Conv2D", inputs.items[0], TN_SHAPE(3, 3, 3, 8));
  tn_attr halves = tn_attr_ints("strides", TN_SHAPE(1, 2, 2, 1)), valid = tn_attr_string("padding", "VALID");
  tn_tensor *y =
      tn_op_apply(t, "MaxPool", TN_LIST(skip), TN_ATTRS(halves, valid, tn_attr_ints("ksize", TN_SHAPE(1, 2, 2, 1))));
  tn_tensor *filter = random_tensor(TN_FLOAT32, TN_SHAPE(2, 2, 6, 8), -.5, .5);
  y = tn_op_apply(t, "Conv2DBackpropInput", TN_LIST(tensor_of(TN_INT32, TN_SHAPE(4), 1, 6, 4, 6), filter, y),
                  TN_ATTRS(halves, valid));
  y = tn_relu(t, tn_add(t, y, random_tensor(TN_FLOAT32, TN_SHAPE(6), -1, 1)));
  y = apply(t, "ConcatV2", TN_LIST(y, skip, tn_tensor_scalar(t, TN_INT32, 3)));
  outputs[0] = convolve(t, "Conv2D", y, TN_SHAPE(1, 1, 14, 5));
  return TN_OK;
}

static void assert_converts(tn_body body, const char *expected_ops) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 6, 4, 3), -1, 1);
  tn_graph *graph = trace(body, x->shape), *converted = convert(graph, x);
  assert_made(converted);
  cr_assert_lt(distance(tn_graph_apply(s, converted, TN_LIST(x)), tn_graph_apply(s, graph, TN_LIST(x))), 3e-2);
  const char *ops = engine_ops(converted, x);
  cr_assert_str_eq(ops, expected_ops, "%s", ops);
}

Test(int8_engines, values_stay_bytes_through_pools_upsampling_and_concats) {
  assert_converts(upsampling_body,
                  "_Int8Quantize _Int8Product _Int8MaxPool _Int8Product DepthToSpace ConcatV2 _Int8Product");
}

static tn_status trained_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *y = convolve(t, "Conv2D", inputs.items[0], TN_SHAPE(3, 3, 3, 8));
  y = tn_op_apply(t, "FakeQuantWithMinMaxArgs", TN_LIST(y),
                  TN_ATTRS(tn_attr_float("min", -.3), tn_attr_float("max", 1)));
  outputs[0] = convolve(t, "Conv2D", y, TN_SHAPE(1, 1, 8, 5));
  return TN_OK;
}

Test(int8_engines, fake_quantisation_becomes_real) {
  assert_converts(trained_body, "_Int8Quantize _Int8Product _Int8Product");
}

Test(int8_engines, signatures_that_compute_the_same_share_their_weights) {
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(1, 6, 4, 3), -1, 1);
  tn_graph *graph = trace(block_body, x->shape), *graphs[] = {convert(graph, x), NULL};
  tn_list batch = TN_LIST(x);
  tn_convert_options options = {sizeof options,        TN_PRECISION_INT8, .calibration_count = 1,
                                .calibration = &batch, .peer_count = 1,   .peers = graphs};
  graphs[1] = tn_graph_convert(s, graph, &options, NULL);
  assert_ok(tn_graphs_save(s, TN_NAMES("a", "b"), graphs, scratch_path("model")));
  cr_assert_lt(read_file(scratch_path("model/saved_model.pb")).length, 1.1 * file_size(graphs[0]));
  tn_graph *loaded = tn_model_signature(s, tn_model_load(s, scratch_path("model")), "b");
  assert_same(tn_graph_apply(s, loaded, batch), tn_graph_apply(s, graphs[0], batch));
}

static tn_tensor *dense(tn_scope *t, tn_tensor *x) {
  return tn_matmul(t, x, tn_tensor_copy(t, TN_FLOAT32, TN_SHAPE(2, 2), (const float[]){1, .5f, .25f, -1}));
}

static tn_status inner_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  outputs[0] = dense(t, apply(t, user, TN_LIST(dense(t, tn_relu(t, dense(t, inputs.items[0]))))));
  return TN_OK;
}

Test(int8_engines, nan_and_infinity_are_not_lost) {
  static const char *const ops[] = {"Relu", "Sqrt", "Log", "Tanh"};
  const double fed[][2] = {{NAN, 1}, {INFINITY, 1}, {1, -INFINITY}, {1e30, 1}, {-1, -4}};
  tn_tensor *usual = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 2, 1, 1, .5);
  for (size_t i = 0; i < TN_COUNT_OF(ops); i++) {
    tn_graph *graph = tn_graph_trace(s, "model", inner_body, (void *)ops[i], TN_LIST(usual), 1);
    tn_graph *converted = convert(graph, tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 2, .9, 1, .4));
    assert_made(converted);
    for (size_t k = 0; k < TN_COUNT_OF(fed) - (ops[i][0] == 'R' || ops[i][0] == 'T'); k++) {
      tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 2, .9, fed[k][0], fed[k][1]);
      assert_close(tn_graph_apply(s, converted, TN_LIST(x)), tn_graph_apply(s, graph, TN_LIST(x)), 1e-6);
    }
  }
}

static tn_status convert_and_run(void) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 2), (const float[]){2, .5f});
  tn_graph *graph = x ? tn_graph_trace(s, "model", inner_body, "Tanh", TN_LIST(x), 1) : NULL;
  tn_graph *converted = graph ? convert(graph, x) : NULL;
  tn_tensor *y = converted ? tn_graph_apply(s, converted, TN_LIST(x)) : NULL;
  if (!y) return tn_error_code(s);
  cr_assert_float_eq(tn_tensor_number(y, 0), 1.103, .02);
  return TN_OK;
}

Test(int8_engines, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(convert_and_run), 20); }
