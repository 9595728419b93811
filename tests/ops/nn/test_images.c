/* Pools, batch norms and resizing. */
#include "tests/ops/nn/common.h"
#include <math.h>

TENON_SUITE(images);

static void check_pool(tn_dtype dtype, geometry window, int64_t channels, bool is_max) {
  tn_tensor *images = random_tensor(dtype, TN_SHAPE(window.batch, window.y.input, window.x.input, channels),
                                    dtype == TN_UINT8 || dtype == TN_UINT16 ? 0 : -100, 100);
  if (dtype == TN_FLOAT32 && random_below(3) == 0) images = spoiled(images);
  int64_t pixels = window.batch * window.y.output * window.x.output;
  double *results = doubles(pixels * channels);
  for (int64_t i = 0; i < pixels * channels; i++) {
    double total = 0, count = 0, most = -INFINITY;
    for (int64_t tap = 0; tap < window.y.taps * window.x.taps; tap++) {
      int64_t from = pixel_under(&window, i / channels, tap);
      if (from < 0) continue;
      double value = tn_tensor_number(images, from * channels + i % channels);
      total += value;
      count++;
      if (value > most || isnan(value)) most = value;
    }
    results[i] = is_max ? most : total / count;
  }
  tn_attrs attrs = TN_ATTRS(tn_attr_ints("ksize", (tn_shape){4, window.sizes}),
                            tn_attr_ints("strides", (tn_shape){4, window.strides}),
                            tn_attr_string("padding", window.padding), paddings_attr(&window));
  attrs.count -= !is_max;
  double rounding = dtype == TN_FLOAT16 ? 2e-3 : 1e-4;
  assert_close(tn_op_apply(s, is_max ? "MaxPool" : "AvgPool", TN_LIST(images), attrs),
               tensor_from(dtype, TN_SHAPE(window.batch, window.y.output, window.x.output, channels), results),
               is_max ? 0 : rounding);
}

static tn_dtype random_pool_dtype(bool is_max) {
  if (random_below(2)) return TN_FLOAT32;
  if (is_max) return one_of(TN_FLOAT64, TN_BFLOAT16, TN_INT8, TN_INT16, TN_INT32, TN_INT64, TN_UINT8, TN_UINT16);
  return one_of(TN_FLOAT64, TN_FLOAT16);
}

static void random_pool(void) {
  bool is_max = random_below(2);
  tn_dtype dtype = random_pool_dtype(is_max);
  int64_t channels = from_to(1, one_of(5, 90));
  check_pool(dtype, random_geometry(false, is_max), channels, is_max);
}

Test(images, pools_agree_with_the_definition) { for_each_level(60, random_pool); }

Test(images, pools_channels_and_takes_them_first) {
  tn_tensor *row = tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 2, 4), 1, 5, 3, 2, 8, 7, -1, -2);
#define POOL_ATTRS(...)                                                                                                \
  tn_attr_ints("ksize", TN_SHAPE(__VA_ARGS__)), tn_attr_ints("strides", TN_SHAPE(__VA_ARGS__)),                        \
      tn_attr_string("padding", "VALID")
  assert_same(tn_op_apply(s, "MaxPool", TN_LIST(row), TN_ATTRS(POOL_ATTRS(1, 1, 1, 2))),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 2, 2), 5, 3, 8, -1));
  assert_error(!tn_op_apply(s, "MaxPool", TN_LIST(row), TN_ATTRS(POOL_ATTRS(1, 1, 1, 3))), "3 channels", "divides");
  assert_error(!tn_op_apply(s, "AvgPool", TN_LIST(row), TN_ATTRS(POOL_ATTRS(1, 1, 1, 2))), "2 for the channels");
  assert_error(!tn_op_apply(s, "MaxPool", TN_LIST(row), TN_ATTRS(POOL_ATTRS(2, 1, 1, 1))), "2 for the batch");
  tn_tensor *images = small_integers(TN_FLOAT32, TN_SHAPE(2, 4, 6, 3));
  tn_attrs first = TN_ATTRS(POOL_ATTRS(1, 1, 2, 2), tn_attr_string("data_format", "NCHW"));
  assert_same(tn_op_apply(s, "AvgPool", TN_LIST(channels_first(images)), first),
              channels_first(tn_avg_pool(s, images, 2, 2, TN_PADDING_VALID)));
  assert_same(tn_op_apply(s, "MaxPool", TN_LIST(channels_first(images)), first),
              channels_first(tn_max_pool(s, images, 2, 2, TN_PADDING_VALID)));
  assert_shape(infer("MaxPool", TN_LIST(float_spec(TN_SHAPE(-1, 3, 9, -1))), first), "[?, 3, 4, ?]");
#undef POOL_ATTRS
}

Test(images, refuses_a_pool_window_of_padding_alone) {
  tn_attrs attrs = TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 2, 2, 1)), tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)),
                            tn_attr_string("padding", "EXPLICIT"),
                            tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, 2, 0, 0, 0, 0, 0)));
  assert_error(!tn_op_apply(s, "MaxPool", TN_LIST(small_integers(TN_FLOAT32, TN_SHAPE(1, 3, 3, 1))), attrs),
               "less than the window");
}

static void random_batch_norm(void) {
  int64_t channels = from_to(1, one_of(3, 300)), height = from_to(1, one_of(4, 40));
  tn_shape shape = TN_SHAPE(2, height, 3, channels);
  tn_tensor *inputs[5] = {random_tensor(TN_FLOAT32, shape, -5, 5)};
  for (int i = 1; i < 5; i++) inputs[i] = random_tensor(TN_FLOAT32, TN_SHAPE(channels), i == 4 ? .1 : -2, 2);
  size_t count = tn_tensor_count(inputs[0]);
  double *y = doubles(count);
  for (size_t i = 0; i < count; i++) {
    double value[5];
    for (int k = 0; k < 5; k++) value[k] = tn_tensor_number(inputs[k], k ? i % channels : i);
    y[i] = (value[0] - value[3]) / sqrt(value[4] + 1e-4) * value[1] + value[2];
  }
  tn_tensor *expected = tensor_from(TN_FLOAT32, shape, y), *outputs[3];
  tn_attr inference = tn_attr_bool("is_training", false);
  assert_ok(tn_op_call(s, "FusedBatchNorm", (tn_list){5, inputs}, TN_ATTRS(inference), 3, outputs));
  assert_close(outputs[0], expected, 1e-5);
  assert_same(outputs[1], inputs[3]);
  assert_same(outputs[2], inputs[4]);
  inputs[0] = channels_first(inputs[0]);
  assert_close(apply_planned("FusedBatchNormV3", (tn_list){5, inputs},
                             TN_ATTRS(inference, tn_attr_string("data_format", "NCHW")), 1),
               channels_first(expected), 1e-5);
}

Test(images, batch_norm_agrees_with_the_definition) { for_each_level(10, random_batch_norm); }

Test(images, batch_norm_measures_the_batch_in_training) {
  tn_shape pair = TN_SHAPE(2);
  tn_tensor *x = tensor_of(TN_FLOAT16, TN_SHAPE(2, 1, 1, 2), 1, 1000, 5, 1001), *outputs[6];
  tn_tensor *scale = tensor_of(TN_FLOAT32, pair, 3, 1), *offset = tensor_of(TN_FLOAT32, pair, 0, 10);
  tn_tensor *none = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0), NULL);
  tn_attr exact = tn_attr_float("epsilon", 0);
  assert_ok(tn_op_call(s, "FusedBatchNormV3", TN_LIST(x, scale, offset, none, none), TN_ATTRS(exact), 6, outputs));
  assert_same(outputs[0], tensor_of(TN_FLOAT16, TN_SHAPE(2, 1, 1, 2), -3, 9, 3, 11));
  assert_same(outputs[1], tensor_of(TN_FLOAT32, pair, 3, 1000.5));
  assert_same(outputs[2], tensor_of(TN_FLOAT32, pair, 8, .5));
  assert_same(outputs[4], tensor_of(TN_FLOAT32, pair, 4, .25));
  tn_attrs averaged = TN_ATTRS(exact, tn_attr_float("exponential_avg_factor", .25));
  assert_ok(tn_op_call(s, "FusedBatchNormV2", TN_LIST(x, scale, offset, offset, scale), averaged, 3, outputs));
  assert_same(outputs[1], tensor_of(TN_FLOAT32, pair, .75, 257.625));
  assert_same(outputs[2], tensor_of(TN_FLOAT32, pair, 4.25, .875));
  assert_error(!tn_op_apply(s, "FusedBatchNormV2", TN_LIST(x, scale, offset, none, none), averaged),
               "mean has shape [0]", "2 channels");
  tn_tensor *no_images = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, 1, 1, 2), NULL);
  assert_ok(tn_op_call(s, "FusedBatchNorm", TN_LIST(no_images, scale, offset, none, none), TN_NO_ATTRS, 2, outputs));
  assert_same(outputs[1], tensor_of(TN_FLOAT32, pair, NAN, NAN));
  assert_shape(infer("FusedBatchNormV3", TN_LIST(float_spec(TN_ANY_SHAPE), scale, offset, none, none),
                     TN_ATTRS(tn_attr_string("data_format", "NDHWC"))),
               "[?, ?, ?, ?, 2]");
}

static float position_of(int64_t output, int64_t inputs, int64_t outputs, bool aligns, bool centres) {
  float scale = aligns && outputs > 1 ? (float)(inputs - 1) / (float)(outputs - 1) : (float)inputs / (float)outputs;
  return ((float)output + (centres ? .5f : 0)) * scale;
}

static double clamped_pixel(const tn_tensor *images, int64_t image, double y, double x, int64_t channel) {
  const int64_t *dims = tn_tensor_shape(images).dims;
  int64_t row = (int64_t)fmin(fmax(y, 0), (double)dims[1] - 1), column = (int64_t)fmin(fmax(x, 0), (double)dims[2] - 1);
  return tn_tensor_number(images, ((image * dims[1] + row) * dims[2] + column) * dims[3] + channel);
}

static void random_resize(void) {
  int64_t mode = from_to(0, 2), dims[4] = {2}, to[4] = {2};
  for (int i = 1; i < 3; i++) {
    dims[i] = from_to(1, 9);
    to[i] = from_to(1, 14);
  }
  int64_t channels = dims[3] = to[3] = one_of(1, 3, 5, 21), count = 2 * to[1] * to[2] * channels;
  bool aligns = mode == 1, centres = mode == 2;
  tn_dtype dtype = one_of(TN_FLOAT32, TN_FLOAT32, TN_UINT8, TN_INT32, TN_FLOAT16, TN_FLOAT64);
  tn_tensor *images = random_tensor(dtype, (tn_shape){4, dims}, 0, 10);
  double *nearest = doubles(count), *blended = doubles(count);
  for (int64_t i = 0; i < count; i++) {
    int64_t channel = i % channels, pixel = i / channels, image = pixel / to[2] / to[1];
    double y = position_of(pixel / to[2] % to[1], dims[1], to[1], aligns, centres);
    double x = position_of(pixel % to[2], dims[2], to[2], aligns, centres);
    nearest[i] = clamped_pixel(images, image, aligns ? round(y) : y, aligns ? round(x) : x, channel);
    if (centres) {
      y -= .5;
      x -= .5;
    }
    for (int down = 0; down < 2; down++)
      for (int across = 0; across < 2; across++)
        blended[i] += (1 - fabs(floor(y) + down - y)) * (1 - fabs(floor(x) + across - x)) *
                      clamped_pixel(images, image, floor(y) + down, floor(x) + across, channel);
  }
  tn_list inputs = TN_LIST(images, tensor_of(TN_INT32, TN_SHAPE(2), to[1], to[2]));
  tn_attrs attrs = TN_ATTRS(tn_attr_bool("align_corners", aligns), tn_attr_bool("half_pixel_centers", centres));
  assert_same(tn_op_apply(s, "ResizeNearestNeighbor", inputs, attrs), tensor_from(dtype, (tn_shape){4, to}, nearest));
  assert_close(apply_planned("ResizeBilinear", inputs, attrs, from_to(1, 2)),
               tensor_from(TN_FLOAT32, (tn_shape){4, to}, blended), 1e-5);
}

Test(images, resizing_agrees_with_the_definition) { for_each_level(30, random_resize); }

Test(images, resizing_names_what_does_not_fit) {
  tn_tensor *images = small_integers(TN_FLOAT32, TN_SHAPE(1, 2, 2, 1)), *size = tensor_of(TN_INT32, TN_SHAPE(2), 3, 4);
  assert_shape(infer("ResizeBilinear", TN_LIST(float_spec(TN_ANY_SHAPE), size), TN_NO_ATTRS), "[?, 3, 4, ?]");
  assert_shape(infer("ResizeBilinear", TN_LIST(images, tn_tensor_spec(s, TN_INT32, TN_ANY_SHAPE, NULL)), TN_NO_ATTRS),
               "[1, ?, ?, 1]");
  assert_error(!tn_op_apply(s, "ResizeBilinear", TN_LIST(images, tensor_of(TN_INT32, TN_SHAPE(2), 3, 0)), TN_NO_ATTRS),
               "[3, 0]", "positive");
  assert_error(!tn_op_apply(s, "ResizeBilinear", TN_LIST(images, tensor_of(TN_INT32, TN_SHAPE(1), 3)), TN_NO_ATTRS),
               "size has shape [1]");
  assert_error(!tn_op_apply(s, "ResizeNearestNeighbor", TN_LIST(small_integers(TN_INT8, TN_SHAPE(1, 0, 2, 1)), size),
                            TN_NO_ATTRS),
               "[1, 0, 2, 1]");
  assert_error(!tn_op_apply(s, "ResizeBilinear", TN_LIST(images, size),
                            TN_ATTRS(tn_attr_bool("align_corners", true), tn_attr_bool("half_pixel_centers", true))),
               "both");
}

Test(images, local_response_divides_by_the_neighbouring_channels) {
  tn_attrs attrs = TN_ATTRS(tn_attr_int("depth_radius", 1), tn_attr_float("bias", 2), tn_attr_float("alpha", 0.5),
                            tn_attr_float("beta", 1));
  const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT16};
  for (size_t i = 0; i < 2; i++)
    assert_close(tn_op_apply(s, "LRN", TN_LIST(tensor_of(dtypes[i], TN_SHAPE(1, 1, 2, 3), 2, 0, 4, 2, 2, 2)), attrs),
                 tensor_of(dtypes[i], TN_SHAPE(1, 1, 2, 3), 2 / 4., 0, 4 / 10., 2 / 6., 2 / 8., 2 / 6.), 1e-6);
}
