/* Each op that engines take, with random shapes, against the library's own kernels. */
#include "tests/ops/engine/common.h"
#include <math.h>
#include <stdlib.h>

TENON_SUITE(layers);

static int64_t from_to(int64_t low, int64_t high) { return low + (int64_t)random_below((uint64_t)(high - low + 1)); }

static tn_tensor *floats(tn_shape shape) { return random_tensor(TN_FLOAT32, shape, -1, 1); }

static tn_tensor *integers(tn_scope *t, tn_shape shape, const int64_t *values) {
  return tn_cast(s, tn_tensor_copy(t, TN_INT64, shape, values), TN_INT32);
}

/* A body draws its own constants and attrs. All of it must go into one engine, which must really run. */
static void check(tn_body body, void *user, tn_tensor *x, tn_precision precision, double tolerance) {
  tn_graph *graph = trace(body, user, tn_tensor_shape(x), 1);
  tn_convert_options options = spied(precision);
  tn_list batch = TN_LIST(x);
  options.min_nodes = 1;
  options.calibration = &batch;
  options.calibration_count = precision == TN_PRECISION_INT8;
  tn_graph *converted = convert_into(graph, &options, NULL);
  cr_assert_eq(report->left_out_count, 0, "%s: %s", report->left_out[0].name, report->left_out[0].reason);
  assert_agree(converted, graph, x, tolerance);
  cr_assert(uses_back_end(converted, x));
  tn_scope_reset(s);
}

static void start(void) {
  load_backends();
  assert_ok(tn_engines_require(s, true));
  seed_random(11);
}

static tn_tensor *activate(tn_scope *t, tn_tensor *y, int64_t channels) {
  switch (random_below(6)) {
  case 0: return tn_relu(t, y);
  case 1: return tn_tanh(t, tn_op_apply(t, "LeakyRelu", TN_LIST(y), TN_NO_ATTRS));
  case 2: return tn_minimum(t, y, tn_tensor_scalar(t, TN_FLOAT32, .25));
  case 3: return tn_subtract(t, tn_relu(t, y), tn_multiply(t, floats(TN_SHAPE(channels)), tn_relu(t, tn_negate(t, y))));
  case 4: return tn_relu(t, tn_add(t, y, floats(tn_tensor_shape(y))));
  default: return y;
  }
}

static tn_tensor *convolve(tn_scope *t, tn_tensor *x, bool channels_first) {
  int64_t channels = tn_tensor_shape(x).dims[channels_first ? 1 : 3], height = from_to(1, 3), width = from_to(1, 3);
  int64_t stride = from_to(1, 2), gap = stride == 1 ? from_to(1, 2) : 1, groups = channels % 2 ? 1 : from_to(1, 2);
  bool is_depthwise = random_below(4) == 0, is_explicit = !channels_first && random_below(2);
  int64_t inputs = is_depthwise ? channels : channels / groups;
  int64_t outputs = is_depthwise ? from_to(1, 2) : groups * from_to(1, 9);
  tn_shape paddings = TN_SHAPE(0, 0, (height - 1) * gap, from_to(0, 1), from_to(0, 1), (width - 1) * gap, 0, 0);
  tn_attrs attrs =
      TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, channels_first ? 1 : stride, stride, channels_first ? stride : 1)),
               tn_attr_ints("dilations", TN_SHAPE(1, channels_first ? 1 : gap, gap, 1)),
               tn_attr_string("padding", is_explicit ? "EXPLICIT" : "SAME"),
               tn_attr_ints("explicit_paddings", is_explicit ? paddings : TN_SCALAR),
               tn_attr_string("data_format", channels_first ? "NCHW" : "NHWC"));
  tn_tensor *filter = weights(TN_SHAPE(height, width, inputs, outputs), (double)(height * width * inputs));
  tn_tensor *y = tn_op_apply(t, is_depthwise ? "DepthwiseConv2dNative" : "Conv2D", TN_LIST(x, filter), attrs);
  assert_made(y);
  tn_tensor *bias = floats(TN_SHAPE(tn_tensor_shape(y).dims[channels_first ? 1 : 3]));
  y = tn_op_apply(t, "BiasAdd", TN_LIST(y, bias), (tn_attrs){1, attrs.items + 4});
  return activate(t, y, tn_tensor_shape(y).dims[3]);
}

static tn_status two_convolutions(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *y = convolve(t, inputs.items[0], random_below(5) == 0);
  if (random_below(3) == 0) y = tn_max_pool(t, y, 2, 1, TN_PADDING_SAME);
  outputs[0] = convolve(t, y, false);
  return TN_OK;
}

static void try_convolutions(tn_precision precision, double tolerance) {
  start();
  for (int i = 0; i < 60; i++) {
    tn_shape shape = TN_SHAPE(from_to(1, 2), from_to(1, 7), from_to(1, 12), from_to(1, 6));
    check(two_convolutions, NULL, random_tensor(TN_FLOAT32, shape, -(i % 2), 1), precision, tolerance);
  }
}

Test(layers, convolutions_in_fp32) { try_convolutions(TN_PRECISION_FP32, 1e-5); }
Test(layers, convolutions_in_bf16) { try_convolutions(TN_PRECISION_BF16, 3e-2); }
Test(layers, convolutions_in_int8) { try_convolutions(TN_PRECISION_INT8, 5e-2); }

Test(layers, convolutions_in_int8_without_vnni) {
  setenv("DNNL_MAX_CPU_ISA", "AVX2", 1);
  try_convolutions(TN_PRECISION_INT8, 8e-2);
}

static tn_status padded_past_the_window(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *margins = integers(s, TN_SHAPE(4, 2), (const int64_t[]){0, 0, 0, 1, 2, 0, 0, 0});
  tn_tensor *y = tn_op_apply(t, "Pad", TN_LIST(inputs.items[0], margins), TN_NO_ATTRS);
  y = tn_conv2d(t, y, weights(TN_SHAPE(1, 1, 5, 1), 5), 1, TN_PADDING_VALID);
  outputs[0] = tn_relu(t, tn_add(t, y, floats(tn_tensor_shape(y))));
  return TN_OK;
}

Test(layers, windows_wholly_in_the_padding) {
  start();
  check(padded_past_the_window, NULL, floats(TN_SHAPE(1, 5, 11, 5)), TN_PRECISION_FP32, 1e-5);
  check(padded_past_the_window, NULL, floats(TN_SHAPE(1, 5, 11, 5)), TN_PRECISION_INT8, 3e-2);
}

static tn_tensor *ones(tn_shape shape) { return random_tensor(TN_FLOAT32, shape, 1, 1); }

static tn_status sum_of_all(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  int64_t taps = *(const int64_t *)user, channels = tn_tensor_shape(inputs.items[0]).dims[3];
  outputs[0] = tn_conv2d(t, inputs.items[0], ones(TN_SHAPE(taps, taps, channels, 16)), 1, TN_PADDING_SAME);
  return TN_OK;
}

/* The largest inputs times the largest weights would lose half of each sum. Ones are exact in 7 bits, unless the
 * weights are halved on the way, or the input has too few channels to be signed. */
static void try_largest_sums(const char *isa) {
  setenv("DNNL_MAX_CPU_ISA", isa, 1);
  start();
  for (int i = 0; i < 8; i++) {
    tn_tensor *x = ones(TN_SHAPE(1, 4, 4, i & 1 ? 64 : 2));
    if (i & 2) x = tn_concat(s, TN_LIST(x, tn_negate(s, x)), 0);
    check(sum_of_all, &(int64_t){i & 4 ? 3 : 1}, x, TN_PRECISION_INT8, i & 1 ? 1e-5 : 2e-2);
  }
}

Test(layers, int8_sums_do_not_saturate_with_avx2) { try_largest_sums("AVX2"); }
Test(layers, int8_sums_do_not_saturate_with_avx512) { try_largest_sums("AVX512_CORE"); }
Test(layers, int8_sums_do_not_saturate_with_sse) { try_largest_sums("SSE41"); }

Test(layers, int8_sums_past_32_bits_are_left_to_the_fallback) {
  load_backends();
  tn_tensor *x = ones(TN_SHAPE(1, 1, 1, 140000));
  tn_graph *graph = trace(sum_of_all, &(int64_t){1}, tn_tensor_shape(x), 1);
  tn_convert_options options = spied(TN_PRECISION_INT8);
  options.min_nodes = options.range_count = 1;
  options.ranges = &(tn_range){"x", 0, 1};
  assert_agree(convert_into(graph, &options, NULL), graph, x, 0);
  cr_assert(strstr(warnings(), "overflow 32 bits"), "%s", warnings());
}

static tn_status matrix_product(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_shape shape = tn_tensor_shape(inputs.items[0]);
  int64_t depth = shape.dims[shape.rank - 1], width = from_to(1, 40);
  bool transposes = random_below(2);
  tn_tensor *w = weights(TN_SHAPE(transposes ? width : depth, transposes ? depth : width), (double)depth);
  tn_attr attr = tn_attr_bool(shape.rank == 2 ? "transpose_b" : "adj_y", transposes);
  tn_tensor *y =
      tn_op_apply(t, shape.rank == 2 ? "MatMul" : "BatchMatMulV2", TN_LIST(inputs.items[0], w), TN_ATTRS(attr));
  outputs[0] = activate(t, y, width);
  return TN_OK;
}

Test(layers, matrix_products) {
  start();
  for (int i = 0; i < 40; i++) {
    const int64_t dims[] = {from_to(1, 3), from_to(1, 9), from_to(1, 70)};
    check(matrix_product, NULL, floats((tn_shape){3 - i % 2, dims + i % 2}),
          i & 2 ? TN_PRECISION_INT8 : TN_PRECISION_FP32, i & 2 ? 5e-2 : 1e-5);
  }
}

static tn_status unary(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *x = strcmp(user, "Sqrt") == 0 ? tn_abs(t, inputs.items[0]) : inputs.items[0];
  outputs[0] = tn_op_apply(t, user, TN_LIST(x), TN_NO_ATTRS);
  return TN_OK;
}

Test(layers, functions) {
  static char names[][10] = {"Relu", "Relu6", "Neg",    "LeakyRelu", "Elu",    "Sigmoid",
                             "Tanh", "Abs",   "Square", "Sqrt",      "Softmax"};
  start();
  for (size_t i = 0; i < COUNT_OF(names); i++)
    for (int power = -2; power <= 9; power++) {
      double reach = pow(10, power);
      check(unary, names[i], random_tensor(TN_FLOAT32, TN_SHAPE(3, 37), -reach, reach), TN_PRECISION_FP32, 1e-5);
    }
}

static tn_shape thinned(const int64_t full[4], int64_t dims[4]) {
  int rank = (int)from_to(0, 4);
  for (int axis = 0; axis < rank; axis++) dims[axis] = random_below(3) ? full[4 - rank + axis] : 1;
  return (tn_shape){rank, dims};
}

static tn_status binary(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  static const char *const names[] = {"AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"};
  tn_tensor *pair[] = {inputs.items[0], inputs.items[0]};
  pair[random_below(2)] = random_tensor(TN_FLOAT32, thinned(user, (int64_t[4]){0}), .5, 2);
  outputs[0] = tn_op_apply(t, names[random_below(COUNT_OF(names))], (tn_list){2, pair}, TN_NO_ATTRS);
  return TN_OK;
}

Test(layers, broadcasts) {
  start();
  for (int i = 0; i < 200; i++) {
    int64_t full[] = {from_to(1, 3), from_to(2, 4), from_to(1, 5), from_to(1, 20)};
    check(binary, full, random_tensor(TN_FLOAT32, thinned(full, (int64_t[4]){0}), .5, 2), TN_PRECISION_FP32, 1e-5);
  }
}

static tn_status twins(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0];
  tn_tensor *y = tn_op_apply(t, "BiasAddV1", TN_LIST(x, floats(TN_SHAPE(4))), TN_NO_ATTRS);
  y = tn_op_apply(t, "Div", TN_LIST(y, random_tensor(TN_FLOAT32, TN_SHAPE(4), .5, 2)), TN_NO_ATTRS);
  y = tn_op_apply(t, "Snapshot", TN_LIST(y), TN_NO_ATTRS);
  outputs[0] = tn_op_apply(t, "AddN", TN_LIST(y, x), TN_NO_ATTRS);
  return TN_OK;
}

Test(layers, an_op_goes_by_its_row_and_not_its_name) {
  start();
  check(twins, NULL, floats(TN_SHAPE(3, 4)), TN_PRECISION_FP32, 1e-5);
}

static tn_tensor *dilated(tn_scope *t, tn_tensor *x, bool convolves) {
  const int64_t *dims = tn_tensor_shape(x).dims;
  tn_tensor *blocks = integers(s, TN_SHAPE(2), (const int64_t[]){2, 3});
  tn_tensor *margins = integers(s, TN_SHAPE(2, 2), (const int64_t[]){2, dims[1] % 2, 1, 2 - dims[2] % 3});
  tn_tensor *y = tn_op_apply(t, "SpaceToBatchND", TN_LIST(x, blocks, margins), TN_NO_ATTRS);
  y = convolves ? tn_conv2d(t, y, weights(TN_SHAPE(2, 1, dims[3], 3), 8), 1, TN_PADDING_VALID) : tn_tanh(t, y);
  tn_tensor *crops = integers(s, TN_SHAPE(2, 2), (const int64_t[]){1, 0, 1, 1});
  return tn_op_apply(t, "BatchToSpaceND", TN_LIST(y, blocks, crops), TN_NO_ATTRS);
}

static tn_tensor *normalized(tn_scope *t, tn_tensor *x, int axis) {
  tn_shape shape = TN_SHAPE(tn_tensor_shape(x).dims[axis]);
  tn_tensor *all[6];
  assert_ok(tn_op_call(
      t, "FusedBatchNormV3",
      TN_LIST(x, floats(shape), floats(shape), floats(shape), random_tensor(TN_FLOAT32, shape, .5, 2)),
      TN_ATTRS(tn_attr_bool("is_training", false), tn_attr_string("data_format", axis == 1 ? "NCHW" : "NHWC")), 6,
      all));
  return all[0];
}

enum { REARRANGEMENTS = 12 };

/* Takes images whose height and width are even, and whose channels are a multiple of 4. */
static tn_tensor *rearrange(tn_scope *t, tn_tensor *x, int kind) {
  int64_t order[] = {0, 1, 2, 3}, margins[8];
  for (int i = 3; i > 0; i--) {
    int64_t other = from_to(0, i), moved = order[i];
    order[i] = order[other];
    order[other] = moved;
  }
  for (int i = 0; i < 8; i++) margins[i] = from_to(0, 2);
  tn_attrs block = TN_ATTRS(tn_attr_int("block_size", 2));
  switch (kind) {
  case 0: return tn_transpose(t, x, (tn_shape){4, order});
  case 1: return tn_op_apply(t, "DepthToSpace", TN_LIST(x), block);
  case 2: return tn_op_apply(t, "SpaceToDepth", TN_LIST(x), block);
  case 3: return tn_op_apply(t, "Pad", TN_LIST(x, integers(s, TN_SHAPE(4, 2), margins)), TN_NO_ATTRS);
  case 4: return tn_concat(t, TN_LIST(x, floats(tn_tensor_shape(x)), x), (int)from_to(-4, 3));
  case 5: return tn_mean(t, x, (tn_shape){(int)from_to(1, 4), order});
  case 6: return tn_max_pool(t, x, (int)from_to(1, 4), (int)from_to(1, 3), TN_PADDING_SAME);
  case 7: return tn_avg_pool(t, x, (int)from_to(1, 4), (int)from_to(1, 3), TN_PADDING_SAME);
  case 8: return normalized(t, x, random_below(2) ? 1 : 3);
  case 9: return tn_avg_pool(t, x, 2, (int)from_to(1, 3), TN_PADDING_VALID);
  default: return dilated(t, x, kind % 2);
  }
}

static tn_status rearrangement(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  outputs[0] = rearrange(t, inputs.items[0], *(const int *)user);
  return TN_OK;
}

Test(layers, moves_and_pools) {
  start();
  for (int i = 0; i < 12 * REARRANGEMENTS; i++)
    check(rearrangement, &(int){i % REARRANGEMENTS},
          floats(TN_SHAPE(from_to(1, 2), 2 * from_to(1, 3), 2 * from_to(1, 4), 4 * from_to(1, 5))), TN_PRECISION_FP32,
          1e-5);
}

Test(layers, bias_and_activation_are_one_layer_with_their_product) {
  start();
  check(dense_body, NULL, floats(TN_SHAPE(2, 4)), TN_PRECISION_FP32, 1e-5);
  cr_assert_eq(spy.layer_count, 1);
}
