/* Other spellings of convolutions and norms: the newest, the oldest, and those of TensorFlow's graph transforms. */
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"

/* Conv has any number of batch axes, and then the axes of Conv2D or Conv3D. */
static tn_status check_conv(tn_call *call) {
  tn_shape input = call->inputs[0]->shape;
  int64_t batch_dims = tn_call_int(call, "batch_dims"), rank = call->inputs[1]->shape.rank;
  TN_TRY(tn_require_ranks(call, 1, 4, 5));
  TN_REQUIRE(call, batch_dims >= 0 && batch_dims < TN_MAX_RANK, "attr batch_dims is %" PRId64, batch_dims);
  if (rank >= 0) TN_TRY(tn_require_rank(call, 0, (int)(batch_dims + rank - 1)));
  return tn_call_set_shape(call, 0, tn_shape_of_rank(input.rank));
}

static tn_tensor *pad_explicitly(tn_call *call, tn_tensor *x, int rank) {
  int64_t paddings[10];
  if (tn_call_ints(call, "explicit_paddings", 2 * (size_t)rank, paddings)) return NULL;
  return TN_COMPOSE(call, "Pad", x, tn_compose_integers(call, TN_SHAPE(rank, 2), paddings));
}

static tn_status run_conv(tn_call *call) {
  static const char *const formats[2][2] = {{"NHWC", "NCHW"}, {"NDHWC", "NCDHW"}};
  tn_shape shape = call->inputs[0]->shape, filter = call->inputs[1]->shape;
  int batch_dims = (int)tn_call_int(call, "batch_dims");
  bool first = tn_call_is(call, "data_format", "CHANNELS_FIRST"), is_same = tn_call_is(call, "padding", "SAME");
  int64_t channels = tn_shape_dim(shape, first ? batch_dims : -1), grouped;
  TN_TRY(tn_dims_multiply(call, tn_call_int(call, "groups"), tn_shape_dim(filter, -2), &grouped));
  TN_REQUIRE(call, channels == grouped, "attr groups and the filter must make up the %" PRId64 " channels", channels);
  tn_dims dims = {1, {tn_dims_product(shape, 0, batch_dims)}};
  tn_dims_append(&dims, shape, batch_dims, shape.rank);
  tn_tensor *x = tn_compose_reshape(call, call->inputs[0], tn_dims_shape(&dims));
  if (tn_call_is(call, "padding", "EXPLICIT")) x = pad_explicitly(call, x, filter.rank);
  tn_attrs attrs =
      TN_ATTRS(*tn_call_attr(call, "strides"), tn_attr_string("padding", is_same ? "SAME" : "VALID"),
               tn_attr_string("data_format", formats[filter.rank - 4][first]), *tn_call_attr(call, "dilations"));
  attrs.count -= !tn_call_attr(call, "dilations")->count;
  x = tn_compose(call, filter.rank == 4 ? "Conv2D" : "Conv3D", TN_LIST(x, call->inputs[1]), attrs);
  if (!x) return tn_call_status(call);
  dims.rank = 0;
  tn_dims_append(&dims, shape, 0, batch_dims);
  tn_dims_append(&dims, x->shape, 1, x->shape.rank);
  return tn_compose_give(call, 0, tn_compose_reshape(call, x, tn_dims_shape(&dims)));
}

/* The paddings and the filter are the last two inputs. */
static tn_status pad_and_convolve(tn_call *call) {
  tn_tensor *const *in = call->inputs;
  tn_tensor *x = in[0];
  if (call->input_count == 4) {
    tn_attrs attrs = TN_ATTRS(tn_attr_bool("align_corners", tn_call_bool(call, "resize_align_corners")));
    x = tn_compose_cast(call, tn_compose(call, "ResizeBilinear", TN_LIST(x, in[1]), attrs), in[0]->dtype);
  }
  x = tn_compose(call, "MirrorPad", TN_LIST(x, in[call->input_count - 2]), TN_ATTRS(*tn_call_attr(call, "mode")));
  tn_attrs attrs = TN_ATTRS(*tn_call_attr(call, "strides"), *tn_call_attr(call, "padding"));
  return tn_compose_give(call, 0, tn_compose(call, "Conv2D", TN_LIST(x, in[call->input_count - 1]), attrs));
}

static tn_status global_norm(tn_call *call) {
  enum { X, MEAN, VARIANCE, BETA, GAMMA };
  tn_tensor *const *in = call->inputs;
  TN_TRY(tn_require_rank(call, X, 4));
  for (size_t i = MEAN; i <= GAMMA; i++) TN_TRY(tn_require_shape(call, i, TN_SHAPE(tn_shape_dim(in[X]->shape, 3))));
  tn_tensor *epsilon = tn_compose_number(call, in[X]->dtype, (float)tn_call_float(call, "variance_epsilon"));
  tn_tensor *scale = TN_COMPOSE(call, "Rsqrt", TN_COMPOSE(call, "AddV2", in[VARIANCE], epsilon));
  if (tn_call_bool(call, "scale_after_normalization")) scale = TN_COMPOSE(call, "Mul", scale, in[GAMMA]);
  tn_tensor *scaled = TN_COMPOSE(call, "Mul", TN_COMPOSE(call, "Sub", in[X], in[MEAN]), scale);
  return tn_compose_give(call, 0, TN_COMPOSE(call, "AddV2", scaled, in[BETA]));
}

#define PADDED_ATTRS "mode: {'REFLECT', 'SYMMETRIC'}, strides: list(int), " TN_PADDING_ATTR

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "Conv", "input: T, filter: T", "output: T",
              "T: {floats, int32}, strides: list(int), " TN_EXPLICIT_PADDING_ATTRS
              ", data_format: {'CHANNELS_FIRST', 'CHANNELS_LAST'} = 'CHANNELS_LAST', dilations: list(int) = [], "
              "batch_dims: int = 1, groups: int = 1",
              check_conv, run_conv),
    TN_COMPOSED_OP("FusedPadConv2D", "input: T, paddings: int32, filter: T", "output: T", "T: {floats}, " PADDED_ATTRS,
                   pad_and_convolve),
    TN_COMPOSED_OP("FusedResizeAndPadConv2D", "input: T, size: int32, paddings: int32, filter: T", "output: T",
                   "T: {float16, float32, float64}, resize_align_corners: bool = false, " PADDED_ATTRS,
                   pad_and_convolve),
    TN_COMPOSED_OP("BatchNormWithGlobalNormalization", "t: T, m: T, v: T, beta: T, gamma: T", "result: T",
                   "T: {floats}, variance_epsilon: float, scale_after_normalization: bool", global_norm),
};

tn_status tn_register_layer_spelling_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
