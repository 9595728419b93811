#include "tests/ops/nn/common.h"
#include <math.h>

TENON_SUITE(convolution);

#define WINDOW_ATTRS(window)                                                                                           \
  TN_ATTRS(tn_attr_ints("strides", (tn_shape){4, (window).strides}), tn_attr_string("padding", (window).padding),      \
           tn_attr_ints("dilations", (tn_shape){4, (window).dilations}), paddings_attr(&(window)))

#define PLAIN_ATTRS(padding) tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 1)), tn_attr_string("padding", padding)

typedef struct channels {
  int64_t groups, inputs, outputs; /* the last two are of one group */
} channels;

static double *numbers_of(const tn_tensor *tensor) {
  double *numbers = doubles(tn_tensor_count(tensor));
  for (size_t i = 0; i < tn_tensor_count(tensor); i++) numbers[i] = tn_tensor_number(tensor, i);
  return numbers;
}

static tn_tensor *convolve(const geometry *window, channels count, const tn_tensor *images, const tn_tensor *filter) {
  int64_t pixels = window->batch * window->y.output * window->x.output, outputs = count.groups * count.outputs;
  double *sums = doubles(pixels * outputs), *x = numbers_of(images), *weights = numbers_of(filter);
  for (int64_t pixel = 0; pixel < pixels; pixel++)
    for (int64_t tap = 0; tap < window->y.taps * window->x.taps; tap++) {
      int64_t from = pixel_under(window, pixel, tap);
      for (int64_t input = 0; input < count.groups * count.inputs; input++) {
        double value = from < 0 ? 0 : x[from * count.groups * count.inputs + input];
        int64_t first = input / count.inputs * count.outputs;
        const double *row = weights + (tap * count.inputs + input % count.inputs) * outputs;
        for (int64_t i = first; i < first + count.outputs; i++) sums[pixel * outputs + i] += value * row[i];
      }
    }
  return tensor_from(tn_tensor_dtype(images), TN_SHAPE(window->batch, window->y.output, window->x.output, outputs),
                     sums);
}

static void check_convolution(tn_dtype dtype, geometry window, channels count, bool spoils) {
  bool is_depthwise = count.inputs == 1 && dtype != TN_INT32 && random_below(4);
  tn_tensor *images =
      small_integers(dtype, TN_SHAPE(window.batch, window.y.input, window.x.input, count.groups * count.inputs));
  tn_tensor *filter = small_integers(
      dtype, is_depthwise ? TN_SHAPE(window.y.taps, window.x.taps, count.groups, count.outputs)
                          : TN_SHAPE(window.y.taps, window.x.taps, count.inputs, count.groups * count.outputs));
  if (spoils && random_below(2))
    images = spoiled(images);
  else if (spoils)
    filter = spoiled(filter);
  const char *op_type = is_depthwise ? "DepthwiseConv2dNative" : "Conv2D";
  tn_tensor *expected = convolve(&window, count, images, filter);
  assert_same(tn_op_apply(s, op_type, TN_LIST(images, filter), WINDOW_ATTRS(window)), expected);
  assert_same(apply_planned(op_type, TN_LIST(images, filter), WINDOW_ATTRS(window), 1), expected);
}

static void random_convolution(void) {
  tn_dtype dtype = random_below(6) ? TN_FLOAT32 : one_of(TN_FLOAT64, TN_FLOAT16, TN_BFLOAT16, TN_INT32);
  channels count = {.groups = one_of(1, 1, 1, 1, 2, 3)};
  count.inputs = from_to(1, one_of(3, 8, 20));
  count.outputs = from_to(1, one_of(4, 9, 36, 90 / count.groups));
  geometry window = random_geometry(true, true);
  check_convolution(dtype, window, count, dtype == TN_FLOAT32 && random_below(4) == 0);
}

Test(convolution, agrees_with_the_definition) { for_each_level(120, random_convolution); }

static void random_depthwise(void) {
  geometry window = random_geometry(true, true);
  if (random_below(2)) {
    window.y.taps = window.x.taps = 3;
    window.x.dilation = 1;
    complete_geometry(&window);
  }
  channels count = {.groups = from_to(1, 50), .inputs = 1};
  count.outputs = one_of(1, 1, 1, 2, 3);
  check_convolution(TN_FLOAT32, window, count, random_below(3) == 0);
}

Test(convolution, depthwise_agrees_with_the_definition) { for_each_level(120, random_depthwise); }

/* Some span several patches, across and down. */
static void random_wide_depthwise(void) {
  geometry window = random_geometry(false, true);
  window.batch = from_to(1, 2);
  window.y = (axis){.input = from_to(1, one_of(6, 20)), .dilation = 1};
  window.y.taps = from_to(3, 7);
  window.y.stride = from_to(1, 2);
  window.x = (axis){.input = from_to(7, one_of(12, 36)), .dilation = 1};
  window.x.taps = one_of(5, 7);
  window.x.stride = from_to(1, 2);
  complete_geometry(&window);
  check_convolution(TN_FLOAT32, window, (channels){from_to(2, 20), 1, 1}, random_below(3) == 0);
}

Test(convolution, wide_depthwise_agrees_with_the_definition) { for_each_level(20, random_wide_depthwise); }

/* Large enough for Winograd's transform. */
static void random_three_by_three(void) {
  geometry window = random_geometry(false, true);
  for (int i = 0; i < 2; i++)
    *(i ? &window.y : &window.x) = (axis){.input = from_to(4, i ? 12 : 30), .taps = 3, .stride = 1, .dilation = 1};
  complete_geometry(&window);
  channels count = {.groups = 1, .inputs = from_to(10, 36)};
  count.outputs = from_to(9, one_of(20, 70));
  check_convolution(TN_FLOAT32, window, count, random_below(3) == 0);
}

Test(convolution, three_by_three_agrees_with_the_definition) { for_each_level(12, random_three_by_three); }

static void check_large(int64_t batch, axis y, axis x, const char *padding, channels count) {
  geometry window = {.batch = batch, .y = y, .x = x, .padding = padding};
  complete_geometry(&window);
  check_convolution(TN_FLOAT32, window, count, false);
}

#define AXIS(length, window, step, gap) ((axis){.input = length, .taps = window, .stride = step, .dilation = gap})

/* Each is split into boxes along another axis, or takes another path. */
static void large_convolutions(void) {
  const axis unit = AXIS(1, 1, 1, 1);
  check_large(1, unit, AXIS(20000, 40, 2, 1), "SAME", (channels){1, 1, 1});
  check_large(2, AXIS(900, 3, 1, 16), unit, "EXPLICIT", (channels){1, 24, 17});
  check_large(1, AXIS(37, 3, 1, 1), AXIS(31, 3, 1, 1), "SAME", (channels){1, 32, 4});
  check_large(1, AXIS(3, 2, 1, 1), AXIS(700, 3, 1, 1), "SAME", (channels){1, 40, 7});
  check_large(40, AXIS(4, 3, 1, 1), AXIS(5, 2, 1, 1), "SAME", (channels){2, 16, 10});
  check_large(1, AXIS(5, 3, 2, 1), AXIS(5, 3, 2, 1), "SAME", (channels){1, 96, 150});
  check_large(1, AXIS(40, 3, 1, 1), AXIS(33, 3, 1, 1), "VALID", (channels){1, 3, 35});
  check_large(2, AXIS(45, 3, 1, 1), AXIS(30, 3, 1, 1), "SAME", (channels){52, 1, 1});
  check_large(1, AXIS(50, 5, 2, 1), AXIS(70, 5, 2, 1), "SAME", (channels){27, 1, 2});
  check_large(2, AXIS(35, 7, 1, 1), AXIS(18, 7, 1, 1), "SAME", (channels){35, 1, 1});
  check_large(1, AXIS(3, 3, 1, 1), AXIS(3, 3, 1, 1), "SAME", (channels){1, 240, 70});
  check_large(1, AXIS(3, 3, 1, 1), AXIS(5, 3, 1, 1), "SAME", (channels){1, 40, 190});
  check_large(1, AXIS(2, 3, 1, 2), AXIS(7, 3, 1, 2), "SAME", (channels){2, 530, 75});
  check_large(1, unit, AXIS(13, 1, 1, 1), "SAME", (channels){1, 4500, 77});
  check_large(3, AXIS(4, 4, 1, 1), AXIS(6, 6, 1, 1), "VALID", (channels){1, 5, 21});
  check_large(1, AXIS(5, 3, 1, 1000000), AXIS(4, 2, 1, 2000000000), "SAME", (channels){1, 3, 5});
}

Test(convolution, splits_large_images) { for_each_level(1, large_convolutions); }

static void check_transposed(tn_dtype dtype, geometry window, int64_t inputs, int64_t outputs) {
  int64_t dims[] = {window.batch, window.y.input, window.x.input, inputs};
  tn_tensor *filter = small_integers(dtype, TN_SHAPE(window.y.taps, window.x.taps, inputs, outputs));
  tn_tensor *gradient = small_integers(dtype, TN_SHAPE(window.batch, window.y.output, window.x.output, outputs));
  double *sums = doubles(dims[0] * dims[1] * dims[2] * inputs), *weights = numbers_of(filter),
         *dy = numbers_of(gradient);
  for (int64_t pixel = 0; pixel < window.batch * window.y.output * window.x.output; pixel++)
    for (int64_t tap = 0; tap < window.y.taps * window.x.taps; tap++) {
      int64_t to = pixel_under(&window, pixel, tap);
      for (int64_t i = 0; i < inputs * outputs && to >= 0; i++)
        sums[to * inputs + i / outputs] += dy[pixel * outputs + i % outputs] * weights[tap * inputs * outputs + i];
    }
  tn_tensor *expected = tensor_from(dtype, (tn_shape){4, dims}, sums);
  tn_tensor *sizes = random_below(3) ? tensor_of(TN_INT32, TN_SHAPE(4), dims[0], dims[1], dims[2], dims[3])
                                     : tensor_of(TN_INT32, TN_SHAPE(2), dims[1], dims[2]);
  tn_list all = TN_LIST(sizes, filter, gradient);
  assert_same(tn_op_apply(s, "Conv2DBackpropInput", all, WINDOW_ATTRS(window)), expected);
  assert_same(apply_planned("Conv2DBackpropInput", all, WINDOW_ATTRS(window), 1), expected);
  tn_graph *graph = trace_one_op("Conv2DBackpropInput",
                                 TN_LIST(sizes, filter, tn_tensor_spec(s, dtype, tn_tensor_shape(gradient), NULL)),
                                 WINDOW_ATTRS(window), 0);
  assert_same(tn_graph_apply(s, graph, TN_LIST(gradient)), expected);
}

static void random_transposed(void) {
  tn_dtype dtype = one_of(TN_FLOAT32, TN_FLOAT32, TN_FLOAT32, TN_FLOAT64, TN_FLOAT16, TN_INT32);
  int64_t inputs = from_to(1, 9), outputs = from_to(0, 20);
  check_transposed(dtype, random_geometry(true, true), inputs, outputs);
}

Test(convolution, transposed_agrees_with_the_definition) {
  for_each_level(40, random_transposed);
  for (int64_t width = 97; width <= 107; width += 10) { /* a last chunk of one pixel, and a longer one */
    geometry window = {.batch = 1, .y = AXIS(5, 5, 1, 1), .x = AXIS(2 * width, 5, 2, 1), .padding = "SAME"};
    window.y.stride = 5;
    complete_geometry(&window);
    check_transposed(TN_FLOAT32, window, 30, 6);
  }
  geometry tiling = {.batch = 2, .y = AXIS(40, 2, 2, 1), .x = AXIS(60, 3, 3, 1), .padding = "VALID"};
  complete_geometry(&tiling);
  check_transposed(TN_FLOAT32, tiling, 30, 6);
}

Test(convolution, takes_channels_first) {
  tn_tensor *images = small_integers(TN_FLOAT16, TN_SHAPE(2, 6, 5, 3)),
            *filter = small_integers(TN_FLOAT16, TN_SHAPE(3, 2, 3, 4));
  tn_attrs last = TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 2, 1, 1)), tn_attr_string("padding", "EXPLICIT"),
                           tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, 1, 2, 3, 0, 0, 0)));
  tn_attrs first = TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, 1, 2, 1)), tn_attr_string("padding", "EXPLICIT"),
                            tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, 0, 0, 1, 2, 3, 0)),
                            tn_attr_string("data_format", "NCHW"));
  tn_tensor *y = tn_op_apply(s, "Conv2D", TN_LIST(images, filter), last);
  assert_same(tn_op_apply(s, "Conv2D", TN_LIST(channels_first(images), filter), first), channels_first(y));
  tn_tensor *sizes = tensor_of(TN_INT32, TN_SHAPE(2), 6, 5);
  assert_same(tn_op_apply(s, "Conv2DBackpropInput", TN_LIST(sizes, filter, channels_first(y)), first),
              channels_first(tn_op_apply(s, "Conv2DBackpropInput", TN_LIST(sizes, filter, y), last)));
}

Test(convolution, has_typed_calls) {
  tn_tensor *images = tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 3, 2), 1, 2, 3, 4, 5, 6);
  tn_tensor *filter = tensor_of(TN_FLOAT32, TN_SHAPE(1, 2, 2, 1), 1, 10, 100, 1000);
  assert_same(tn_conv2d(s, images, filter, 1, TN_PADDING_VALID),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 2, 1), 4321, 6543));
  assert_same(tn_depthwise_conv2d(s, images, filter, 2, TN_PADDING_SAME),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 2, 2), 301, 4020, 5, 60));
  assert_error(!tn_conv2d(s, images, filter, 1, (tn_padding)7), "padding");
}

Test(convolution, takes_empty_tensors) {
  tn_tensor *filter = small_integers(TN_FLOAT32, TN_SHAPE(3, 3, 2, 4));
  assert_shape(tn_conv2d(s, small_integers(TN_FLOAT32, TN_SHAPE(0, 5, 5, 2)), filter, 1, TN_PADDING_SAME),
               "[0, 5, 5, 4]");
  assert_shape(tn_conv2d(s, small_integers(TN_FLOAT32, TN_SHAPE(1, 2, 5, 2)), filter, 1, TN_PADDING_VALID),
               "[1, 0, 3, 4]");
  tn_attrs padded =
      TN_ATTRS(PLAIN_ATTRS("EXPLICIT"), tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, 2, 1, 2, 2, 0, 0)));
  assert_same(tn_op_apply(s, "Conv2D", TN_LIST(small_integers(TN_FLOAT32, TN_SHAPE(1, 0, 0, 2)), filter), padded),
              tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 1, 2, 4), NULL));
}

Test(convolution, infers_partial_shapes) {
  tn_tensor *filter = float_spec(TN_SHAPE(3, 3, 2, 4)), *anything = float_spec(TN_ANY_SHAPE);
  tn_attrs same = TN_ATTRS(PLAIN_ATTRS("SAME")), valid = TN_ATTRS(PLAIN_ATTRS("VALID"));
  assert_shape(infer("Conv2D", TN_LIST(anything, filter), same), "[?, ?, ?, 4]");
  assert_shape(infer("Conv2D", TN_LIST(float_spec(TN_SHAPE(-1, 9, -1, 2)), filter), valid), "[?, 7, ?, 4]");
  assert_shape(infer("Conv2D", TN_LIST(float_spec(TN_SHAPE(1, 9, 8, 2)), anything), same), "[1, 9, 8, ?]");
  assert_shape(infer("DepthwiseConv2dNative", TN_LIST(anything, filter), same), "[?, ?, ?, 8]");
  tn_tensor *sizes = tn_tensor_spec(s, TN_INT32, TN_SHAPE(4), NULL);
  assert_shape(infer("Conv2DBackpropInput", TN_LIST(sizes, filter, float_spec(TN_SHAPE(5, 6, 6, 4))), same),
               "[5, ?, ?, 2]");
}

Test(convolution, names_what_does_not_fit) {
  tn_tensor *images = small_integers(TN_FLOAT32, TN_SHAPE(1, 4, 4, 6));
  tn_tensor *filter = small_integers(TN_FLOAT32, TN_SHAPE(2, 2, 6, 3));
#define REFUSED(filter_shape, ...)                                                                                     \
  assert_error(!tn_conv2d(s, images, small_integers(TN_FLOAT32, filter_shape), 1, TN_PADDING_VALID), __VA_ARGS__)
  REFUSED(TN_SHAPE(1, 1, 4, 3), "6 channels", "[1, 1, 4, 3]");
  REFUSED(TN_SHAPE(1, 1, 3, 3), "2 groups", "3 output channels");
  REFUSED(TN_SHAPE(9, 1, 6, 3), "height of 9", "4");
  REFUSED(TN_SHAPE(1, 0, 6, 3), "width is 0");
  REFUSED(TN_SHAPE(1, 6, 3), "filter", "rank 4");
#undef REFUSED
  assert_error(!tn_conv2d(s, images, filter, 0, TN_PADDING_SAME), "strides holds 0");
  assert_error(!tn_depthwise_conv2d(s, images, small_integers(TN_FLOAT32, TN_SHAPE(1, 1, 3, 1)), 1, TN_PADDING_SAME),
               "6 channels");
#define REFUSED(attrs, ...) assert_error(!tn_op_apply(s, "Conv2D", TN_LIST(images, filter), attrs), __VA_ARGS__)
  REFUSED(TN_ATTRS(PLAIN_ATTRS("SAME"), tn_attr_ints("dilations", TN_SHAPE(2, 1, 1, 1))),
          "dilations is 2 for the batch");
  REFUSED(TN_ATTRS(PLAIN_ATTRS("SAME"), tn_attr_ints("dilations", TN_SHAPE(1, 1))), "dilations has 2 values");
  REFUSED(TN_ATTRS(PLAIN_ATTRS("EXPLICIT")), "explicit_paddings has 0 values");
  REFUSED(TN_ATTRS(PLAIN_ATTRS("EXPLICIT"), tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, -1, 0, 0, 0, 0, 0))),
          "holds -1");
  REFUSED(TN_ATTRS(PLAIN_ATTRS("EXPLICIT"), tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, 0, 0, 0, 0, 0, 3))),
          "holds 3");
  REFUSED(TN_ATTRS(PLAIN_ATTRS("EXPLICIT"),
                   tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, INT32_MAX, 0, INT32_MAX, 0, 0, 0))),
          "Conv2D");
#undef REFUSED
  tn_tensor *gradient = small_integers(TN_FLOAT32, TN_SHAPE(1, 4, 4, 3));
#define REFUSED(sizes, ...)                                                                                            \
  assert_error(                                                                                                        \
      !tn_op_apply(s, "Conv2DBackpropInput", TN_LIST(sizes, filter, gradient), TN_ATTRS(PLAIN_ATTRS("SAME"))),         \
      __VA_ARGS__)
  REFUSED(tensor_of(TN_INT32, TN_SHAPE(4), 1, 5, 4, 6), "out_backprop", "[1, 4, 4, 3]", "[1, 5, 4, 3]");
  REFUSED(tensor_of(TN_INT32, TN_SHAPE(4), 1, 4, 4, 12), "channels");
  REFUSED(tensor_of(TN_INT32, TN_SHAPE(4), -1, 4, 4, 6), "holds -1");
  REFUSED(tensor_of(TN_INT32, TN_SHAPE(3), 1, 4, 4), "3 values");
#undef REFUSED
}
