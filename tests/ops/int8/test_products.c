#include "tests/ops/int8/common.h"

TENON_SUITE(int8_products);

#define ONE_OF(...) ((const int64_t[]){__VA_ARGS__})[random_below(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))]

typedef struct layer {
  const char *op, *activation;
  tn_attr attrs[3];
  int64_t strides[4], dilations[4];
  size_t attr_count;
  grid input, residual, output;
  tn_tensor *weights, *scales, *zeros, *bias;
  int axis;
  bool gives_floats;
} layer;

static tn_status layer_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  const layer *l = user;
  tn_tensor *weights = tn_op_apply(t, "OnnxDequantizeLinear", TN_LIST(l->weights, l->scales, l->zeros),
                                   TN_ATTRS(tn_attr_int("axis", l->axis)));
  tn_tensor *y = tn_op_apply(t, l->op, TN_LIST(dequantized(t, inputs.items[0], l->input), weights),
                             (tn_attrs){l->attr_count, l->attrs});
  if (l->bias) y = tn_add(t, y, l->bias);
  if (inputs.count > 1) {
    bool is_float = tn_tensor_dtype(inputs.items[1]) == TN_FLOAT32;
    y = tn_add(t, is_float ? inputs.items[1] : dequantized(t, inputs.items[1], l->residual), y);
  }
  if (l->activation) {
    tn_attrs slope = TN_ATTRS(tn_attr_float("alpha", .25));
    y = tn_op_apply(t, l->activation, TN_LIST(y), l->activation[0] == 'L' ? slope : TN_NO_ATTRS);
  }
  outputs[0] = l->gives_floats ? y : quantized(t, y, l->output);
  return TN_OK;
}

static void roll_weights(layer *l, tn_shape shape, int axis) {
  bool is_symmetric = random_below(3), has_one_scale = random_below(4) == 0;
  tn_shape each = TN_SHAPE(has_one_scale ? 1 : shape.dims[axis]);
  tn_dtype dtype = is_symmetric || random_below(2) ? TN_INT8 : TN_UINT8;
  l->axis = axis;
  l->weights = random_bytes(dtype, shape);
  l->zeros = is_symmetric ? tn_tensor_copy(s, dtype, each, NULL) : random_bytes(dtype, each);
  tn_tensor *exponents =
      tn_op_apply(s, "Cast", TN_LIST(random_tensor(TN_INT32, each, 1, 3)), TN_ATTRS(tn_attr_type("DstT", TN_FLOAT32)));
  l->scales = tn_multiply(s, exponents, tn_tensor_scalar(s, TN_FLOAT32, 0x1p-8));
}

/* Rolls all that follows the product, and checks the layer. */
static void check_layer(layer *l, tn_shape input_shape) {
  l->input = random_grid(0x1p-6);
  l->residual = random_grid(0x1p-5);
  l->output = random_grid(0x1p-4);
  l->gives_floats = true;
  tn_tensor *inputs[] = {random_bytes(l->input.dtype, input_shape), NULL}, *plain;
  assert_ok(layer_body(s, (tn_list){1, inputs}, &plain, l));
  assert_made(plain);
  tn_shape shape = tn_tensor_shape(plain);
  if (!tn_tensor_count(plain)) return;
  l->gives_floats = random_below(4) == 0;
  if (random_below(4))
    l->bias = dequantized(s, random_bytes(TN_INT8, TN_SHAPE(tn_shape_dim(shape, -1))), (grid){TN_INT8, 0x1p-7, 0});
  if (random_below(3) == 0) inputs[1] = random_bytes(l->residual.dtype, shape);
  if (inputs[1] && l->gives_floats && random_below(2)) inputs[1] = dequantized(s, inputs[1], l->residual);
  l->activation = (const char *[]){NULL, NULL, "Relu", "Relu6", "LeakyRelu"}[random_below(5)];
  if (l->activation && random_below(2)) l->output = (grid){TN_UINT8, 0x1p-6, 0}; /* as calibration would have it */
  assert_planned(layer_body, l, (tn_list){1 + (inputs[1] != NULL), inputs}, "_Int8Product");
  tn_scope_reset(s);
}

static void roll_window(layer *l, bool has_one_stride) {
  bool is_dilated = random_below(4) == 0;
  l->strides[0] = l->strides[3] = l->dilations[0] = l->dilations[3] = 1;
  for (int axis = 1; axis < 3; axis++) {
    l->strides[axis] = is_dilated ? 1 : ONE_OF(1, 1, 2, 3);
    l->dilations[axis] = is_dilated ? ONE_OF(1, 2, 3) : 1;
  }
  if (has_one_stride) l->strides[2] = l->strides[1];
  l->attrs[0] = tn_attr_ints("strides", (tn_shape){4, l->strides});
  l->attrs[1] = tn_attr_ints("dilations", (tn_shape){4, l->dilations});
  l->attrs[2] = tn_attr_string("padding", is_dilated || random_below(2) ? "SAME" : "VALID");
  l->attr_count = 3;
}

static void check_convolutions(void) {
  for (int i = 0; i < 60; i++) {
    layer l = {.op = "Conv2D"};
    int64_t groups = ONE_OF(1, 1, 1, 2, 3), inputs = ONE_OF(1, 2, 3, 4, 8, 13), height = ONE_OF(1, 1, 2, 3, 3);
    int64_t width = ONE_OF(1, 1, 2, 3, 3, 5), outputs = ONE_OF(1, 3, 8, 16, 17, 32, 33, 48, 70);
    roll_window(&l, false);
    roll_weights(&l, TN_SHAPE(height, width, inputs, outputs * groups), 3);
    check_layer(&l, TN_SHAPE(ONE_OF(1, 1, 2), height + ONE_OF(0, 0, 3, 8), width + ONE_OF(0, 2, 9), inputs * groups));
  }
}

Test(int8_products, convolutions) { on_each_level(check_convolutions); }

static void check_few_outputs(void) {
  for (int i = 0; i < 30; i++) {
    layer l = {.op = "Conv2D"};
    int64_t inputs = ONE_OF(1, 3, 4), height = ONE_OF(1, 1, 3), width = ONE_OF(1, 3, 13, 30);
    roll_window(&l, false);
    roll_weights(&l, TN_SHAPE(height, width, inputs, ONE_OF(1, 2, 3, 4, 8)), 3);
    check_layer(&l, TN_SHAPE(ONE_OF(1, 2), height + ONE_OF(0, 0, 2), ONE_OF(36, 48, 47 + width), inputs));
  }
}

Test(int8_products, convolutions_with_few_outputs) { on_each_level(check_few_outputs); }

static void check_squares(void) {
  for (int i = 0; i < 12; i++) {
    layer l = {.op = "Conv2D", .attr_count = 2};
    int64_t inputs = ONE_OF(16, 17, 24);
    l.attrs[0] = tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1));
    l.attrs[1] = tn_attr_string("padding", i % 2 ? "SAME" : "VALID");
    roll_weights(&l, TN_SHAPE(3, 3, inputs, ONE_OF(8, 16, 21, 43)), 3);
    check_layer(&l, TN_SHAPE(ONE_OF(1, 2), ONE_OF(9, 10, 35), ONE_OF(9, 14, 31), inputs));
  }
}

Test(int8_products, convolutions_in_winograds_form) { on_each_level(check_squares); }

static void check_depthwise(void) {
  for (int i = 0; i < 90; i++) {
    layer l = {.op = "DepthwiseConv2dNative"};
    int64_t channels = ONE_OF(2, 5, 16, 24, 32, 41, 64, 75), height = ONE_OF(1, 2, 3, 3, 5),
            width = ONE_OF(1, 3, 3, 4, 7);
    if (i % 2) height = width = 3; /* which has a kernel of its own */
    roll_window(&l, true);
    roll_weights(&l, TN_SHAPE(height, width, channels, 1), 2);
    check_layer(&l, TN_SHAPE(ONE_OF(1, 2), height + ONE_OF(0, 1, 5), width + ONE_OF(0, 2, 9, 34), channels));
  }
}

Test(int8_products, depthwise) { on_each_level(check_depthwise); }

static void check_matrices(void) {
  for (int i = 0; i < 50; i++) {
    bool is_transposed = random_below(2);
    layer l = {.op = "MatMul", .attrs = {tn_attr_bool("transpose_b", is_transposed)}, .attr_count = 1};
    int64_t depth = ONE_OF(1, 3, 4, 16, 30, 100), outputs = ONE_OF(1, 4, 7, 8, 16, 32, 40, 64, 130);
    roll_weights(&l, is_transposed ? TN_SHAPE(outputs, depth) : TN_SHAPE(depth, outputs), !is_transposed);
    check_layer(&l, TN_SHAPE(ONE_OF(1, 2, 3, 7, 49, 57, 100), depth));
  }
}

Test(int8_products, matrices) { on_each_level(check_matrices); }

static void check_large_layers(void) {
  for (int64_t taps = 1; taps <= 3; taps += 2) {
    layer l = {.op = "Conv2D"}, depthwise = {.op = "DepthwiseConv2dNative"}, matrix = {.op = "MatMul"};
    roll_window(&l, false);
    roll_weights(&l, TN_SHAPE(taps, taps, 12, 20), 3);
    check_layer(&l, TN_SHAPE(1, 70, 60, 12));
    roll_window(&depthwise, true);
    roll_weights(&depthwise, TN_SHAPE(taps, 3, 70, 1), 2);
    check_layer(&depthwise, TN_SHAPE(1, 70, 40, 70));
    roll_weights(&matrix, TN_SHAPE(100, 400), 1);
    check_layer(&matrix, TN_SHAPE(40 * taps, 100));
  }
}

Test(int8_products, layers_of_several_bands_and_threads) { on_each_level(check_large_layers); }

/* As ONNX has it: channels first, and the filter as [outputs, inputs, height, width]. */
static tn_status channels_first_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  const layer *l = user;
  tn_tensor *y = inputs.items[0];
  for (int i = 0; i < 2; i++) {
    tn_tensor *weights = tn_op_apply(t, "OnnxDequantizeLinear", TN_LIST(l->weights, l->scales, l->zeros),
                                     TN_ATTRS(tn_attr_int("axis", 0)));
    weights = apply(t, "Transpose", TN_LIST(weights, integers(t, TN_SHAPE(2, 3, 1, 0))));
    y = tn_op_apply(t, "Conv2D", TN_LIST(dequantized(t, y, l->input), weights),
                    TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)), tn_attr_string("padding", "SAME"),
                             tn_attr_string("data_format", "NCHW")));
    y = quantized(t, y, l->input);
  }
  outputs[0] = y;
  return TN_OK;
}

Test(int8_products, transposes_pass_through_bytes_and_weights) {
  layer l = {.input = {TN_UINT8, 0x1p-4, 100}};
  roll_weights(&l, TN_SHAPE(5, 5, 3, 2), 0);
  assert_planned(channels_first_body, &l, TN_LIST(random_bytes(TN_UINT8, TN_SHAPE(1, 5, 6, 7))),
                 "Transpose _Int8Product _Int8Product Transpose");
}

static tn_status float_input_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *weights = dequantized(t, user, (grid){TN_INT8, .25, 3});
  outputs[0] = tn_matmul(t, inputs.items[0], apply(t, "Neg", TN_LIST(weights)));
  return TN_OK;
}

Test(int8_products, weights_that_no_product_takes_as_bytes_are_folded) {
  tn_tensor *x = dequantized(s, random_bytes(TN_UINT8, TN_SHAPE(2, 30)), (grid){TN_UINT8, .5, 9});
  assert_planned(float_input_body, random_bytes(TN_INT8, TN_SHAPE(30, 20)), TN_LIST(x), "MatMul");
}

static tn_tensor *widened(tn_scope *t, tn_tensor *x) {
  return tn_op_apply(t, "Cast", TN_LIST(x), TN_ATTRS(tn_attr_type("DstT", TN_INT32)));
}

static tn_status integer_body(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  if (inputs.count == 1)
    outputs[0] =
        tn_op_apply(t, "BatchMatMulV3", TN_LIST(inputs.items[0], user), TN_ATTRS(tn_attr_type("Tout", TN_INT32)));
  else
    outputs[0] = tn_matmul(t, tn_subtract(t, widened(t, inputs.items[0]), widened(t, inputs.items[1])), user);
  return TN_OK;
}

static void check_integers(void) {
  tn_tensor *weights = random_bytes(TN_UINT8, TN_SHAPE(70, 19));
  assert_planned(integer_body, weights, TN_LIST(random_bytes(TN_INT8, TN_SHAPE(2, 5, 70))), "_Int8Product");
  for (int zero = 0; zero < 256; zero += 51) {
    tn_tensor *centred = tn_subtract(s, widened(s, weights), tn_tensor_scalar(s, TN_INT32, zero));
    assert_planned(integer_body, centred,
                   TN_LIST(random_bytes(TN_UINT8, TN_SHAPE(5, 70)), random_bytes(TN_UINT8, TN_SCALAR)), "_Int8Product");
  }
  /* The largest sums, against a plain count. */
  enum { DEPTH = 3000 };
  for (int weight = -128; weight < 128; weight += 255) {
    tn_tensor *x = apply(s, "Fill", TN_LIST(integers(s, TN_SHAPE(1, DEPTH)), tn_tensor_scalar(s, TN_UINT8, 255)));
    weights = apply(s, "Fill", TN_LIST(integers(s, TN_SHAPE(DEPTH, 1)), tn_tensor_scalar(s, TN_INT8, weight)));
    tn_graph *graph = tn_graph_trace(s, "largest", integer_body, weights, TN_LIST(x), 1);
    cr_assert_str_eq(planned_ops(graph, TN_LIST(x)), "_Int8Product");
    assert_same(tn_graph_apply(s, graph, TN_LIST(x)), tensor_of(TN_INT32, TN_SHAPE(1, 1), 255 * weight * DEPTH));
  }
}

Test(int8_products, integers) { on_each_level(check_integers); }
