/* What the table of results cannot ask TensorFlow on a CPU: groups, dilations and channels first. */
#include "tests/ops/nn/common.h"
#include <tenon/kit.h>

TENON_SUITE(volumes);

typedef struct convolution {
  axis axes[3];
  int64_t batch, groups, inputs, outputs; /* the channels are those of one group */
  bool is_same;
  tn_tensor *x, *filter;
} convolution;

static convolution random_convolution(int64_t longest) {
  convolution c = {.batch = from_to(1, 2),
                   .groups = one_of(1, 1, 2),
                   .inputs = one_of(1, 3, 8),
                   .outputs = one_of(1, 2, 9),
                   .is_same = random_below(2)};
  for (int i = 0; i < 3; i++) {
    axis a = {.taps = from_to(1, 3), .stride = one_of(1, 1, 2), .dilation = one_of(1, 1, 2)};
    int64_t reach = (a.taps - 1) * a.dilation + 1;
    a.input = from_to(1, longest) + (c.is_same ? 0 : reach - 1);
    a.output = (a.input - (c.is_same ? 1 : reach)) / a.stride + 1;
    a.before = c.is_same ? TN_MAX((a.output - 1) * a.stride + reach - a.input, 0) / 2 : 0;
    c.axes[i] = a;
  }
  const axis *a = c.axes;
  c.x = small_integers(TN_FLOAT32, TN_SHAPE(c.batch, a[0].input, a[1].input, a[2].input, c.groups * c.inputs));
  c.filter = small_integers(TN_FLOAT32, TN_SHAPE(a[0].taps, a[1].taps, a[2].taps, c.inputs, c.groups * c.outputs));
  return c;
}

static int64_t voxel_under(const convolution *c, int64_t output, int64_t tap) {
  int64_t voxel = 0, step = 1;
  for (int i = 2; i >= 0; i--) {
    const axis *a = &c->axes[i];
    int64_t at = output % a->output * a->stride + tap % a->taps * a->dilation - a->before;
    if (at < 0 || at >= a->input) return -1;
    voxel += at * step;
    step *= a->input;
    output /= a->output;
    tap /= a->taps;
  }
  return voxel + output * step;
}

static tn_tensor *by_definition(const convolution *c) {
  const axis *a = c->axes;
  int64_t count = c->batch * a[0].output * a[1].output * a[2].output, width = c->groups * c->outputs;
  const float *x = tn_tensor_data(c->x), *filter = tn_tensor_data(c->filter);
  double *sums = doubles((size_t)(count * width));
  for (int64_t output = 0; output < count; output++)
    for (int64_t tap = 0; tap < a[0].taps * a[1].taps * a[2].taps; tap++) {
      int64_t voxel = voxel_under(c, output, tap);
      for (int64_t o = 0; voxel >= 0 && o < width; o++)
        for (int64_t i = 0; i < c->inputs; i++)
          sums[output * width + o] +=
              x[(voxel * c->groups + o / c->outputs) * c->inputs + i] * filter[(tap * c->inputs + i) * width + o];
    }
  return tensor_from(TN_FLOAT32, TN_SHAPE(c->batch, a[0].output, a[1].output, a[2].output, width), sums);
}

static tn_tensor *laid_out(tn_tensor *x, bool first) {
  if (!first) return x;
  return tn_op_apply(s, "Transpose", TN_LIST(x, tensor_of(TN_INT32, TN_SHAPE(5), 0, 4, 1, 2, 3)), TN_NO_ATTRS);
}

static tn_tensor *sizes_of(tn_tensor *x) { return tn_op_apply(s, "Shape", TN_LIST(x), TN_NO_ATTRS); }

static double dot(const tn_tensor *a, const tn_tensor *b) {
  assert_made(b);
  cr_assert(tn_shape_equal(tn_tensor_shape(a), tn_tensor_shape(b)));
  double sum = 0;
  for (size_t i = 0; i < tn_tensor_count(a); i++) sum += tn_tensor_number(a, i) * tn_tensor_number(b, i);
  return sum;
}

static void check_convolution(const convolution *c) {
  bool first = random_below(2);
  int64_t strides[5] = {1, 1, 1, 1, 1}, dilations[5] = {1, 1, 1, 1, 1};
  for (int i = 0; i < 3; i++) {
    strides[i + 1 + first] = c->axes[i].stride;
    dilations[i + 1 + first] = c->axes[i].dilation;
  }
  tn_attrs attrs =
      TN_ATTRS(tn_attr_ints("strides", (tn_shape){5, strides}), tn_attr_ints("dilations", (tn_shape){5, dilations}),
               tn_attr_string("padding", c->is_same ? "SAME" : "VALID"),
               tn_attr_string("data_format", first ? "NCDHW" : "NDHWC"));
  tn_tensor *x = laid_out(c->x, first), *y = laid_out(by_definition(c), first);
  assert_same(tn_op_apply(s, "Conv3D", TN_LIST(x, c->filter), attrs), y);
  assert_same(apply_planned("Conv3D", TN_LIST(x, c->filter), attrs, 1), y);
  /* The gradients are the adjoints of the convolution. */
  tn_tensor *dy = small_integers(TN_FLOAT32, tn_tensor_shape(y));
  cr_assert_eq(dot(x, tn_op_apply(s, "Conv3DBackpropInputV2", TN_LIST(sizes_of(x), c->filter, dy), attrs)), dot(y, dy));
  cr_assert_eq(dot(c->filter, tn_op_apply(s, "Conv3DBackpropFilterV2", TN_LIST(x, sizes_of(c->filter), dy), attrs)),
               dot(y, dy));
  if (first) return;
  attrs.count--; /* the oldest ops have no format */
  cr_assert_eq(dot(x, tn_op_apply(s, "Conv3DBackpropInput", TN_LIST(x, c->filter, dy), attrs)), dot(y, dy));
  cr_assert_eq(dot(c->filter, tn_op_apply(s, "Conv3DBackpropFilter", TN_LIST(x, c->filter, dy), attrs)), dot(y, dy));
}

static void try_convolution(void) {
  convolution c = random_convolution(6);
  check_convolution(&c);
}

Test(volumes, convolutions_and_their_gradients_follow_the_definition) { for_each_level(25, try_convolution); }

Test(volumes, a_large_volume_is_taken_in_chunks) {
  axis a = {.input = 23, .taps = 3, .stride = 1, .dilation = 1, .before = 1, .output = 23};
  convolution c = {{a, a, a}, .batch = 1, .groups = 1, .inputs = 9, .outputs = 2, .is_same = true};
  c.x = small_integers(TN_FLOAT32, TN_SHAPE(1, 23, 23, 23, 9));
  c.filter = small_integers(TN_FLOAT32, TN_SHAPE(3, 3, 3, 9, 2));
  check_convolution(&c);
}

Test(volumes, pools_take_channels_first) {
  tn_tensor *x = small_integers(TN_FLOAT32, TN_SHAPE(2, 4, 5, 3, 6));
  tn_attrs last = TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 2, 3, 2, 1)),
                           tn_attr_ints("strides", TN_SHAPE(1, 1, 2, 3, 1)), tn_attr_string("padding", "SAME"));
  tn_attrs first =
      TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, 1, 2, 3, 2)), tn_attr_ints("strides", TN_SHAPE(1, 1, 1, 2, 3)),
               tn_attr_string("padding", "SAME"), tn_attr_string("data_format", "NCDHW"));
  tn_tensor *y = tn_op_apply(s, "MaxPool3D", TN_LIST(x), last), *x1 = laid_out(x, true), *y1 = laid_out(y, true);
  assert_same(tn_op_apply(s, "MaxPool3D", TN_LIST(x1), first), y1);
  assert_same(tn_op_apply(s, "AvgPool3D", TN_LIST(x1), first),
              laid_out(tn_op_apply(s, "AvgPool3D", TN_LIST(x), last), true));
  assert_same(tn_op_apply(s, "MaxPool3DGrad", TN_LIST(x1, y1, y1), first),
              laid_out(tn_op_apply(s, "MaxPool3DGrad", TN_LIST(x, y, y), last), true));
}
