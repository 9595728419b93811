/* A body gives the same values in a plan, where it is fused, as eagerly, where it is not. */
#include "tests/ops/nn/common.h"
#include <math.h>
#include <string.h>
#include <unistd.h>

TENON_SUITE(fuse);

/* What a body draws its choices from, so that it is the same when run and when traced. */
static uint64_t body_seed;
static tn_scope *at; /* the scope of the running body */

static tn_tensor *unary(const char *op_type, tn_tensor *x) { return tn_op_apply(at, op_type, TN_LIST(x), TN_NO_ATTRS); }

static tn_tensor *binary(const char *op_type, tn_tensor *x, tn_tensor *y) {
  return tn_op_apply(at, op_type, TN_LIST(x, y), TN_NO_ATTRS);
}

static tn_tensor *commuted(const char *op_type, tn_tensor *x, tn_tensor *y) {
  return random_below(2) ? binary(op_type, x, y) : binary(op_type, y, x);
}

static tn_tensor *number(double value) { return tn_tensor_scalar(at, TN_FLOAT32, value); }

/* Constants are made in the body's scope, since the suite's is busy while it traces. */
static tn_tensor *constant(tn_shape shape, double low, double high) {
  tn_scope *outer = s;
  s = at;
  tn_tensor *tensor = low == high ? small_integers(TN_FLOAT32, shape) : random_tensor(TN_FLOAT32, shape, low, high);
  s = outer;
  return tensor;
}

static tn_tensor *weights(tn_shape shape) { return constant(shape, 0, 0); }

#define integers(shape, ...) tn_tensor_copy(at, TN_INT32, shape, (const int32_t[]){__VA_ARGS__})

static int64_t channels_of(const tn_tensor *x) { return tn_tensor_shape(x).dims[tn_tensor_shape(x).rank - 1]; }

static tn_tensor *per_channel(const tn_tensor *x, double low, double high) {
  return constant(TN_SHAPE(channels_of(x)), low, high);
}

typedef tn_tensor *(*model)(tn_tensor *x);

static tn_status run_model(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  at = scope;
  seed_random(body_seed);
  outputs[0] = (*(model *)user)(inputs.items[0]);
  return TN_OK;
}

static tn_status count_step(const tn_event *event, void *user) {
  static const char *const free_of_cost[] = {"Const", "Placeholder", "Reshape", "Squeeze", "ExpandDims", "Identity"};
  for (size_t i = 0; i < COUNT_OF(free_of_cost); i++)
    if (strcmp(tn_event_op_type(event), free_of_cost[i]) == 0) return TN_OK;
  ++*(size_t *)user;
  return TN_OK;
}

/* Compares the two ways, and returns the steps of the plan. */
static size_t compare(model body, tn_tensor *x) {
  body_seed = random_below(UINT32_MAX);
  tn_tensor *expected;
  run_model(s, TN_LIST(x), &expected, &body);
  assert_made(expected);
  tn_graph *graph = tn_graph_trace(s, "body", run_model, &body, TN_LIST(x), 1);
  assert_close(tn_graph_apply(s, graph, TN_LIST(x)), expected, 2e-4);
  size_t steps = 0;
  tn_callback counter = TN_CALLBACK_INIT;
  counter.flags = TN_CALLBACK_AS_PLANNED;
  counter.after = count_step;
  counter.user = &steps;
  tn_watcher *watcher = tn_callback_add(s, &counter);
  assert_close(tn_graph_apply(s, graph, TN_LIST(x)), expected, 2e-4);
  assert_ok(tn_callback_remove(s, watcher));
  return steps;
}

static tn_tensor *random_images(int64_t most) {
  int64_t dims[] = {0, 0, 0, 0};
  dims[0] = from_to(1, 2);
  for (int i = 1; i < 3; i++) dims[i] = from_to(1, most);
  dims[3] = from_to(1, one_of(4, 40));
  tn_tensor *images = small_integers(TN_FLOAT32, (tn_shape){4, dims});
  return random_below(3) ? images : spoiled(images);
}

static tn_tensor *random_product(tn_tensor *x, int64_t outputs) {
  int64_t inputs = channels_of(x), taps = one_of(1, 3, 3, 2);
  tn_shape shape = tn_tensor_shape(x);
  if (outputs == inputs && random_below(3))
    return tn_depthwise_conv2d(at, x, weights(TN_SHAPE(taps, taps, inputs, 1)), 1, TN_PADDING_SAME);
  switch (random_below(5)) {
  case 0: return tn_batch_matmul(at, x, weights(TN_SHAPE(inputs, outputs)));
  case 1: {
    tn_tensor *rows =
        tn_op_apply(at, "MatMul", TN_LIST(tn_reshape(at, x, TN_SHAPE(-1, inputs)), weights(TN_SHAPE(outputs, inputs))),
                    TN_ATTRS(tn_attr_bool("transpose_b", true)));
    return tn_reshape(at, rows, TN_SHAPE(shape.dims[0], shape.dims[1], shape.dims[2], outputs));
  }
  default: return tn_conv2d(at, x, weights(TN_SHAPE(taps, taps, inputs, outputs)), 1, TN_PADDING_SAME);
  }
}

static tn_tensor *batch_norm(tn_tensor *y, tn_tensor *variance) {
  tn_tensor *inputs[] = {y, NULL, NULL, NULL, variance};
  for (int i = 1; i < 4; i++) inputs[i] = per_channel(y, -1, 1);
  return tn_op_apply(at, "FusedBatchNormV3", (tn_list){5, inputs}, TN_ATTRS(tn_attr_bool("is_training", false)));
}

static tn_tensor *random_affine(tn_tensor *y) {
  switch (random_below(8)) {
  case 0: return binary("BiasAdd", y, per_channel(y, -2, 2));
  case 1: return commuted("AddV2", y, per_channel(y, -2, 2));
  case 2: return commuted("Sub", y, per_channel(y, -2, 2));
  case 3: return commuted("Mul", y, weights(TN_SHAPE(1, channels_of(y)))); /* some are zero */
  case 4: return commuted("Mul", y, number(.5));
  case 5: return binary("RealDiv", y, per_channel(y, 1, 2));
  case 6: return unary("Neg", y);
  default: return batch_norm(y, per_channel(y, .5, 2));
  }
}

static tn_tensor *random_activation(tn_tensor *y) {
  tn_tensor *slopes = per_channel(y, -1, 1);
  switch (random_below(9)) {
  case 0: return unary("Relu", y);
  case 1: return unary("Relu6", y);
  case 2: return unary("LeakyRelu", y);
  case 3: return commuted("Maximum", commuted("Minimum", y, number(2)), number((double)one_of(-1, 3)));
  case 4: return commuted("Maximum", y, commuted("Mul", y, number(.25)));
  case 5: {
    tn_tensor *negative = binary("Mul", commuted("Mul", slopes, binary("Sub", y, unary("Abs", y))), number(.5));
    return commuted("Add", unary("Relu", y), negative);
  }
  case 6: {
    tn_tensor *negative = commuted("Mul", slopes, unary("Relu", unary("Neg", y)));
    return binary(random_below(2) ? "Sub" : "AddV2", unary("Relu", y), negative);
  }
  case 7: return commuted("AddV2", unary("Relu", y), commuted("Mul", slopes, binary("Minimum", y, number(0))));
  default: return y;
  }
}

static tn_tensor *layer(tn_tensor *x) {
  bool is_square = random_below(2);
  tn_tensor *y = random_product(x, is_square ? channels_of(x) : from_to(1, one_of(4, 80)));
  for (int64_t i = from_to(0, 3); i > 0; i--) y = random_affine(y);
  if (is_square && random_below(2)) y = commuted("AddV2", y, x);
  return random_activation(y);
}

static void one_layer(void) { cr_assert_eq(compare(layer, random_images(one_of(1, 5, 12))), 1); }

Test(fuse, a_layer_is_one_step) { for_each_level(150, one_layer); }

static void large_layer(void) { cr_assert_eq(compare(layer, small_integers(TN_FLOAT32, TN_SHAPE(1, 50, 45, 20))), 1); }

Test(fuse, a_large_layer_is_one_step) { for_each_level(4, large_layer); }

static tn_tensor *three_by_three(tn_tensor *x) {
  tn_tensor *filter = constant(TN_SHAPE(3, 3, channels_of(x), channels_of(x)), -.1, .1);
  tn_tensor *y = random_affine(tn_conv2d(at, x, filter, 1, random_below(2) ? TN_PADDING_SAME : TN_PADDING_VALID));
  return tn_tensor_count(y) == tn_tensor_count(x) ? commuted("AddV2", y, x) : unary("Relu", y);
}

static void large_squares(void) {
  int64_t dims[] = {from_to(1, 2), 0, 0, 0};
  for (int i = 1; i < 4; i++) dims[i] = from_to(26, 37);
  tn_tensor *x = random_tensor(TN_FLOAT32, (tn_shape){4, dims}, -1, 1);
  cr_assert_eq(compare(three_by_three, random_below(3) ? x : spoiled(x)), 1);
}

Test(fuse, large_squares_agree_with_small_ones) { for_each_level(5, large_squares); }

static tn_tensor *floor_of_whole_sums(tn_tensor *x) {
  return unary("Floor", tn_conv2d(at, x, weights(TN_SHAPE(3, 3, 32, 32)), 1, TN_PADDING_SAME));
}

Test(fuse, sums_of_whole_numbers_stay_exact_on_large_images) {
  tn_tensor *x = small_integers(TN_FLOAT32, TN_SHAPE(1, 40, 40, 32));
  cr_assert_eq(compare(floor_of_whole_sums, x), 1);
}

/* Pads its rows by as much as the window allows, or by less. */
static tn_tensor *strip_product(tn_tensor *x, int64_t outputs, int64_t stride) {
  int64_t taps = outputs ? one_of(1, 1, 2) : one_of(3, 3, 5, 2), dilation = taps > 3 || random_below(4) ? 1 : 2;
  int64_t top = from_to(0, (taps - 1) * dilation), bottom = (taps - 1) * dilation - top;
  tn_tensor *filter = constant(TN_SHAPE(taps, taps, channels_of(x), outputs ? outputs : 1), -.3, .3);
  tn_attrs attrs =
      TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, stride, stride, 1)), tn_attr_string("padding", "EXPLICIT"),
               tn_attr_ints("dilations", TN_SHAPE(1, dilation, dilation, 1)),
               tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, top, bottom, bottom, top, 0, 0)));
  return random_affine(tn_op_apply(at, outputs ? "Conv2D" : "DepthwiseConv2dNative", TN_LIST(x, filter), attrs));
}

static tn_tensor *bottleneck(tn_tensor *x) {
  int64_t stride = one_of(1, 1, 2);
  tn_tensor *y = random_activation(strip_product(x, from_to(100, 120), 1));
  y = strip_product(random_activation(strip_product(y, 0, stride)), channels_of(x), 1);
  return stride == 1 ? commuted("AddV2", y, x) : y;
}

static tn_tensor *two_dense_layers(tn_tensor *x) {
  tn_tensor *y = unary("Tanh", tn_batch_matmul(at, x, constant(TN_SHAPE(channels_of(x), 100), -.3, .3)));
  return commuted("AddV2", tn_batch_matmul(at, y, constant(TN_SHAPE(100, channels_of(x)), -.3, .3)), x);
}

static void large_stacks(void) {
  int64_t dims[] = {one_of(1, 1, 2, 7), 0, 0, 0};
  dims[1] = from_to(17, 70);
  dims[2] = 5400 / dims[0] / dims[1] + 1;
  dims[3] = from_to(2, 9);
  tn_tensor *x = random_tensor(TN_FLOAT32, (tn_shape){4, dims}, -1, 1);
  cr_assert_eq(compare(random_below(5) ? bottleneck : two_dense_layers, random_below(3) ? x : spoiled(x)), 1);
}

Test(fuse, products_with_large_values_between_them_are_one_step) { for_each_level(8, large_stacks); }

static tn_tensor *stack_with_a_fork(tn_tensor *x) {
  tn_tensor *y = strip_product(x, 100, 1);
  return binary("Mul", strip_product(y, 0, 1), y);
}

Test(fuse, a_large_value_that_is_read_twice_is_made_whole) {
  cr_assert_eq(compare(stack_with_a_fork, random_tensor(TN_FLOAT32, TN_SHAPE(1, 60, 60, 3), -1, 1)), 3);
}

/* Steps in any order, on values that may have other readers. */
static tn_tensor *tangle(tn_tensor *x) {
  tn_tensor *values[8] = {x};
  for (size_t i = 1; i < COUNT_OF(values); i++) {
    tn_tensor *last = values[i - 1], *any = values[random_below(i)];
    switch (i == 1 ? 0 : random_below(7)) {
    case 0: values[i] = binary("Mul", random_product(any, channels_of(x)), number(1. / 64)); break;
    case 1:
    case 2: values[i] = random_affine(last); break;
    case 3: values[i] = random_activation(last); break;
    case 4: values[i] = commuted(random_below(3) ? "AddV2" : "Sub", last, any); break;
    case 5: values[i] = commuted("AddV2", last, weights(TN_SHAPE(tn_tensor_shape(x).dims[2], 1))); break;
    default: values[i] = commuted("Mul", last, weights(TN_SHAPE(tn_tensor_shape(x).dims[1], 1, channels_of(x))));
    }
  }
  return values[COUNT_OF(values) - 1];
}

static void one_tangle(void) { cr_assert_gt(compare(tangle, random_images(4)), 0); }

Test(fuse, keeps_the_values_of_any_tangle) { for_each_level(150, one_tangle); }

static tn_tensor *pad(tn_tensor *x) {
  int32_t margins[8] = {0};
  int rank = tn_tensor_shape(x).rank;
  for (int i = 2; i < 2 * rank - 2; i++) margins[i] = (int32_t)from_to(0, 3);
  return binary("Pad", x, tn_tensor_copy(at, TN_INT32, TN_SHAPE(rank, 2), margins));
}

static tn_tensor *convolve(tn_tensor *x, int64_t height, int64_t width, int stride, tn_padding padding) {
  tn_tensor *filter = weights(TN_SHAPE(height, width, channels_of(x), from_to(1, 3)));
  tn_scope *outer = s;
  s = at;
  if (random_below(3) == 0) filter = spoiled(filter);
  s = outer;
  return (random_below(2) ? tn_conv2d : tn_depthwise_conv2d)(at, x, filter, stride, padding);
}

static tn_tensor *padded(tn_tensor *x) {
  int stride = (int)from_to(1, 2);
  return convolve(pad(x), 3, 3, stride, TN_PADDING_SAME);
}

/* As TensorFlow writes a dilation, over one axis or two. */
static tn_tensor *dilated(tn_tensor *x) {
  if (random_below(2)) x = tn_reshape(at, x, TN_SHAPE(tn_tensor_shape(x).dims[0], -1, channels_of(x)));
  if (random_below(2)) x = pad(x);
  int axes = tn_tensor_shape(x).rank - 2;
  int32_t blocks[2], margins[4], crops[4] = {0};
  int64_t taps[] = {1, 1};
  for (int i = 0; i < axes; i++) {
    blocks[i] = (int32_t)from_to(1, 4);
    taps[i] = from_to(1, 3);
    int32_t reach = blocks[i] * (int32_t)(taps[i] - 1), length = (int32_t)tn_tensor_shape(x).dims[i + 1] + reach;
    crops[2 * i + 1] = (blocks[i] - length % blocks[i]) % blocks[i];
    margins[2 * i] = (int32_t)from_to(0, reach);
    margins[2 * i + 1] = reach - margins[2 * i] + crops[2 * i + 1];
  }
  tn_tensor *block = tn_tensor_copy(at, TN_INT32, TN_SHAPE(axes), blocks);
  tn_tensor *y = tn_op_apply(at, "SpaceToBatchND",
                             TN_LIST(x, block, tn_tensor_copy(at, TN_INT32, TN_SHAPE(axes, 2), margins)), TN_NO_ATTRS);
  if (axes == 2) {
    y = convolve(y, taps[0], taps[1], 1, TN_PADDING_VALID);
  } else {
    int32_t added = tn_tensor_shape(y).dims[1] == 1 ? 2 : (int32_t)from_to(1, 2);
    y = convolve(binary("ExpandDims", y, integers(TN_SCALAR, added)), taps[added == 1], taps[added == 2], 1,
                 TN_PADDING_VALID);
    y = tn_op_apply(at, "Squeeze", TN_LIST(y), TN_ATTRS(tn_attr_ints("squeeze_dims", TN_SHAPE(added))));
  }
  y = tn_op_apply(at, "BatchToSpaceND", TN_LIST(y, block, tn_tensor_copy(at, TN_INT32, TN_SHAPE(axes, 2), crops)),
                  TN_NO_ATTRS);
  return unary("Relu", binary("BiasAdd", y, per_channel(y, -1, 1)));
}

static void one_window(void) {
  cr_assert_eq(compare(padded, random_images(7)), 1);
  cr_assert_eq(compare(dilated, small_integers(TN_FLOAT32, TN_SHAPE(2, 5, 7, 3))), 1);
  cr_assert_gt(compare(dilated, random_images(4)), 0);
}

Test(fuse, pads_and_dilations_join_the_window) { for_each_level(50, one_window); }

static tn_tensor *pointwise(tn_tensor *x) {
  return tn_conv2d(at, x, weights(TN_SHAPE(1, 1, channels_of(x), 4)), 1, TN_PADDING_VALID);
}

static tn_tensor *infinite_scale(tn_tensor *x) {
  return binary("Mul", binary("AddV2", pointwise(x), number(-1)), number(INFINITY));
}
static tn_tensor *division_by_zero(tn_tensor *x) {
  return binary("RealDiv", binary("AddV2", pointwise(x), number(-1)), number(0));
}
static tn_tensor *vanishing_scale(tn_tensor *x) {
  return binary("Mul", binary("Mul", pointwise(x), number(1e-30)), number(1e-30));
}

static tn_tensor *negative_variance(tn_tensor *x) {
  tn_tensor *y = pointwise(x);
  return batch_norm(y, per_channel(y, -2, -1));
}

static tn_tensor *bias_across_channels(tn_tensor *x) {
  return binary("AddV2", tn_reshape(at, pointwise(x), TN_SHAPE(4, -1)), weights(TN_SHAPE(4, 1)));
}

static tn_tensor *pad_of_ones(tn_tensor *x) {
  return pointwise(
      tn_op_apply(at, "PadV2", TN_LIST(x, integers(TN_SHAPE(4, 2), 0, 0, 1, 1, 0, 0, 0, 0), number(1)), TN_NO_ATTRS));
}

static tn_tensor *pad_of_channels(tn_tensor *x) {
  return pointwise(binary("Pad", x, integers(TN_SHAPE(4, 2), 0, 0, 0, 0, 0, 0, 1, 0)));
}

static tn_tensor *mean_of_a_batch_norm(tn_tensor *x) {
  tn_tensor *y = pointwise(x), *ones = per_channel(y, 1, 2), *outputs[2];
  tn_op_call(at, "FusedBatchNorm", TN_LIST(y, ones, ones, ones, ones), TN_ATTRS(tn_attr_bool("is_training", false)), 2,
             outputs);
  return binary("Pow", outputs[1], outputs[0]);
}

Test(fuse, leaves_alone_what_it_would_change) {
  const model models[] = {bias_across_channels, pad_of_ones, pad_of_channels, mean_of_a_batch_norm};
  for (size_t i = 0; i < COUNT_OF(models); i++)
    cr_assert_geq(compare(models[i], small_integers(TN_FLOAT32, TN_SHAPE(1, 4, 4, 3))), 2, "model %zu", i);
}

Test(fuse, takes_constants_of_any_value) {
  const model models[] = {infinite_scale, division_by_zero, vanishing_scale, negative_variance};
  for (size_t i = 0; i < COUNT_OF(models); i++)
    cr_assert_eq(compare(models[i], small_integers(TN_FLOAT32, TN_SHAPE(1, 4, 4, 3))), 1, "model %zu", i);
}

/* Ops after a product that passes x on, each with its constant as the second input or the first. */
typedef struct sequence {
  float x, expected;
  struct {
    const char *op_type;
    float constant;
    bool is_reversed;
  } steps[3];
} sequence;

static tn_status run_sequence(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  const sequence *given = user;
  at = scope;
  tn_tensor *y = tn_matmul(at, inputs.items[0], tn_reshape(at, number(1), TN_SHAPE(1, 1)));
  for (size_t i = 0; i < COUNT_OF(given->steps) && given->steps[i].op_type; i++) {
    const char *op_type = given->steps[i].op_type;
    float constant = given->steps[i].constant;
    if (strcmp(op_type, "Neg") == 0)
      y = unary(op_type, y);
    else if (strcmp(op_type, "LeakyRelu") == 0)
      y = tn_op_apply(at, op_type, TN_LIST(y), TN_ATTRS(tn_attr_float("alpha", constant)));
    else
      y = given->steps[i].is_reversed ? binary(op_type, number(constant), y) : binary(op_type, y, number(constant));
  }
  outputs[0] = y;
  return TN_OK;
}

/* Engines may round once more. */
static void check_sequences(bool in_engines) {
  static sequence sequences[] = {
      {2.3f, 2, {{"AddV2", 12582912, false}, {"Sub", 12582912, false}}},
      {1e10f, INFINITY, {{"Mul", 1e30f, false}, {"RealDiv", 1e30f, false}}},
      {1e-20f, 0, {{"Mul", 1e-30f, false}, {"Mul", 1e30f, false}}},
      {1, 1e-30f, {{"Mul", 1e-30f, false}}},
      {-1, -0.f, {{"Minimum", 0, false}, {"Maximum", -0.f, false}}},
      {41, 1, {{"RealDiv", 41, false}}},
      {0, -0.f, {{"Neg", 0, false}}},
      {-1, -0.f, {{"AddV2", 1, false}, {"Mul", -2, false}}},
      {-3, 0, {{"AddV2", 4, false}, {"Mul", 0, false}}},
      {-1, -0.f, {{"LeakyRelu", 0, false}}},
      {0, -0.f, {{"Neg", 0, false}, {"Maximum", 0, false}}},
      {0, 0, {{"Neg", 0, false}, {"Maximum", 0, true}}},
      {0, -0.f, {{"Minimum", -0.f, true}}},
      {0, 0, {{"Neg", 0, false}, {"Maximum", 1, false}, {"Minimum", 0, false}}},
  };
  for (sequence *given = sequences; given < sequences + COUNT_OF(sequences); given++) {
    tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(1, 1), given->x);
    tn_graph *graph = tn_graph_trace(s, "sequence", run_sequence, given, TN_LIST(x), 1);
    tn_convert_options options = {.size = sizeof options, .precision = TN_PRECISION_FP16};
    if (in_engines) graph = tn_graph_convert(s, graph, &options, NULL);
    cr_assert_eq(tn_graph_engine_count(graph), in_engines);
    tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(x));
    assert_made(y);
    double got = tn_tensor_number(y, 0);
    bool is_near = in_engines && fabs(got / given->expected - 1) < 1e-3;
    cr_assert((got == given->expected || is_near) && !signbit(got) == !signbit(given->expected),
              "sequence %td gives %g", given - sequences, got);
  }
}

static void each_sequence(void) { check_sequences(false); }

Test(fuse, keeps_each_rounding_each_overflow_and_the_sign_of_zero) { for_each_level(1, each_sequence); }

Test(fuse, keeps_them_for_engines_too) {
  if (access(BUILD_DIR "/" TN_ONEDNN_PLUGIN, F_OK) != 0) cr_skip_test("oneDNN is not installed");
  assert_ok(tn_plugin_load(s, BUILD_DIR "/" TN_ONEDNN_PLUGIN));
  assert_ok(tn_engines_require(s, true));
  check_sequences(true);
}

static tn_tensor *twins(tn_tensor *x) {
  tn_tensor *y = pointwise(x);
  y = binary("BiasAddV1", y, per_channel(y, -1, 1));
  y = binary("Div", y, per_channel(y, 1, 2));
  return binary("AddN", x, y);
}

Test(fuse, an_op_goes_by_its_row_and_not_its_name) {
  cr_assert_eq(compare(twins, small_integers(TN_FLOAT32, TN_SHAPE(1, 4, 4, 4))), 1);
}

static tn_tensor *network(tn_tensor *x) {
  tn_tensor *y = tn_conv2d(at, binary("Pad", x, integers(TN_SHAPE(4, 2), 0, 0, 1, 1, 1, 1, 0, 0)),
                           tn_tensor_copy(at, TN_FLOAT32, TN_SHAPE(3, 3, 1, 5), NULL), 1, TN_PADDING_VALID);
  y = unary("Relu6", binary("Mul", binary("AddV2", y, number(4)), number(2)));
  y = tn_op_apply(at, "ResizeBilinear", TN_LIST(tn_max_pool(at, y, 2, 2, TN_PADDING_SAME), integers(TN_SHAPE(2), 1, 2)),
                  TN_NO_ATTRS);
  return tn_matmul(at, tn_reshape(at, y, TN_SHAPE(1, 10)), tn_reshape(at, y, TN_SHAPE(10, 1)));
}

static tn_status note_sum(const tn_event *event, void *user) {
  *(double *)user = tn_tensor_number(tn_event_outputs(event).items[0], 0);
  return TN_OK;
}

static bool wants_sums(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return strcmp(op_type, "AddV2") == 0;
}

static tn_graph *trace_network(tn_tensor **x) {
  *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 6, 6, 1), NULL);
  return tn_graph_trace(s, "network", run_model, &(model){network}, TN_LIST(*x), 1);
}

Test(fuse, a_wanted_node_keeps_its_value) {
  tn_tensor *x;
  tn_graph *graph = trace_network(&x);
  double seen = 0;
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.wants = wants_sums;
  watcher.after = note_sum;
  watcher.user = &seen;
  assert_made(tn_callback_add(s, &watcher));
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), tensor_of(TN_FLOAT32, TN_SHAPE(1, 1), 360));
  cr_assert_eq(seen, 4);
}

Test(fuse, a_warm_call_allocates_nothing) {
  tn_tensor *x;
  tn_graph *graph = trace_network(&x);
  float result = 0;
  size_t before = 0;
  for (int i = 0; i < 5; i++) {
    if (i == 2) before = allocation_count();
    assert_ok(tn_graph_call_into(s, graph, TN_LIST(x), 1, &(tn_buffer){sizeof result, &result}));
  }
  cr_assert_eq(allocation_count(), before);
  cr_assert_eq(result, 360);
}

static tn_status trace_and_run(void) {
  tn_tensor *x;
  tn_graph *graph = trace_network(&x);
  tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(x));
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 0), 360);
  return TN_OK;
}

Test(fuse, survives_any_failed_allocation) { cr_assert_gt(fail_each_allocation(trace_and_run), 0); }
