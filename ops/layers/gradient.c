/* The gradients of biases, norms, pads and resizes. Those of the activations are elementwise ops. */
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"

static int channel_axis(const tn_call *call) { return tn_call_channels_first(call) ? 1 : -1; }

/* A tensor like input 0 as [outer, channels, inner]; and one with an element for each channel, to go with that. */
static tn_tensor *around_channels(tn_call *call, const tn_tensor *x) {
  tn_shape shape = call->inputs[0]->shape;
  int axis = (channel_axis(call) + shape.rank) % shape.rank;
  return tn_compose_reshape(
      call, x,
      TN_SHAPE(tn_dims_product(shape, 0, axis), shape.dims[axis], tn_dims_product(shape, axis + 1, shape.rank)));
}

static tn_tensor *as_column(tn_call *call, const tn_tensor *x) {
  return x ? tn_compose_reshape(call, x, TN_SHAPE((int64_t)x->count, 1)) : NULL;
}

static tn_tensor *sum_channels(tn_call *call, tn_tensor *x) {
  return TN_COMPOSE(call, "Sum", x, tn_compose_integers(call, TN_SHAPE(2), (const int64_t[]){0, 2}));
}

static tn_status check_bias_gradient(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 2, TN_MAX_RANK));
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(call->inputs[0]->shape, channel_axis(call))));
}

static tn_status run_bias_gradient(tn_call *call) {
  return tn_compose_give(call, 0, sum_channels(call, around_channels(call, call->inputs[0])));
}

enum { DY, X, SCALE, MEAN, VARIANCE };

static tn_status check_norm_gradient(tn_call *call) {
  tn_shape shape = call->inputs[DY]->shape;
  TN_TRY(tn_require_rank(call, DY, (int)tn_call_string(call, "data_format").length));
  TN_TRY(tn_require_shape(call, X, shape));
  int64_t channels = tn_shape_dim(shape, channel_axis(call));
  for (size_t i = SCALE; i <= VARIANCE; i++) TN_TRY(tn_require_shape(call, i, TN_SHAPE(channels)));
  for (size_t i = 1; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, TN_SHAPE(i < 3 ? channels : 0)));
  return tn_call_set_shape(call, 0, shape);
}

/* The mean over a channel, from its sum. */
static tn_tensor *mean_of(tn_call *call, tn_tensor *sums) {
  size_t count = call->inputs[X]->count / TN_MAX(call->inputs[SCALE]->count, 1);
  return as_column(call, TN_COMPOSE(call, "RealDiv", sums, tn_compose_number(call, TN_FLOAT32, (double)count)));
}

static tn_status run_norm_gradient(tn_call *call) {
  tn_tensor *const *in = call->inputs;
  tn_tensor *dy = around_channels(call, tn_compose_cast(call, in[DY], TN_FLOAT32));
  tn_tensor *x = around_channels(call, tn_compose_cast(call, in[X], TN_FLOAT32));
  tn_tensor *epsilon = tn_compose_number(call, TN_FLOAT32, tn_call_float(call, "epsilon"));
  tn_tensor *inverse = as_column(call, TN_COMPOSE(call, "Rsqrt", TN_COMPOSE(call, "AddV2", in[VARIANCE], epsilon)));
  tn_tensor *normal = TN_COMPOSE(call, "Mul", TN_COMPOSE(call, "Sub", x, as_column(call, in[MEAN])), inverse);
  tn_tensor *d_scale = sum_channels(call, TN_COMPOSE(call, "Mul", dy, normal)), *d_offset = sum_channels(call, dy);
  if (tn_call_bool(call, "is_training")) { /* the statistics then depend on x too */
    dy = TN_COMPOSE(call, "Sub", dy, mean_of(call, d_offset));
    dy = TN_COMPOSE(call, "Sub", dy, TN_COMPOSE(call, "Mul", normal, mean_of(call, d_scale)));
  }
  tn_tensor *dx = TN_COMPOSE(call, "Mul", dy, TN_COMPOSE(call, "Mul", as_column(call, in[SCALE]), inverse));
  tn_tensor *none = tn_compose_new(call, TN_FLOAT32, TN_SHAPE(0));
  dx = tn_compose_reshape(call, tn_compose_cast(call, dx, in[DY]->dtype), in[DY]->shape);
  const tn_tensor *results[] = {dx, d_scale, d_offset, none, none};
  for (size_t i = 0; i < TN_COUNT_OF(results); i++) TN_TRY(tn_compose_give(call, i, results[i]));
  return TN_OK;
}

static tn_status check_pad_gradient(tn_call *call) {
  tn_shape shape = call->inputs[0]->shape;
  tn_integers paddings;
  TN_TRY(tn_read_pairs(call, 1, &paddings));
  TN_TRY(tn_match_rank(call, &paddings, "paddings", &shape));
  tn_dims *dims = tn_call_params(call, sizeof *dims);
  if (!dims) return tn_call_status(call);
  tn_dims_copy(dims, paddings.is_known ? shape : tn_shape_of_rank(shape.rank));
  for (int axis = 0; axis < dims->rank; axis++) {
    int64_t *dim = &dims->items[axis], before = paddings.items[2 * axis], after = paddings.items[2 * axis + 1];
    if (*dim < 0) continue;
    TN_REQUIRE(call, before <= *dim && after <= *dim - before, "the paddings are longer than axis %d", axis);
    *dim -= before + after;
  }
  return tn_call_set_shape(call, 0, tn_dims_shape(dims));
}

/* Padding the elements' numbers tells where each one's copies went. */
static tn_status run_pad_gradient(tn_call *call) {
  tn_shape shape = tn_dims_shape(call->params);
  tn_tensor *count = tn_compose_number(call, TN_INT64, (double)tn_dims_product(shape, 0, shape.rank));
  tn_tensor *numbers =
      TN_COMPOSE(call, "Range", tn_compose_number(call, TN_INT64, 0), count, tn_compose_number(call, TN_INT64, 1));
  numbers = tn_compose(call, "MirrorPad", TN_LIST(tn_compose_reshape(call, numbers, shape), call->inputs[1]),
                       TN_ATTRS(*tn_call_attr(call, "mode")));
  tn_tensor *sums = TN_COMPOSE(call, "UnsortedSegmentSum", call->inputs[0], numbers, count);
  return tn_compose_give(call, 0, tn_compose_reshape(call, sums, shape));
}

/* The second input is the original image, or its height and width. */
static tn_status check_resize_gradient(tn_call *call) {
  tn_shape grads = call->inputs[0]->shape, original = call->inputs[1]->shape;
  TN_TRY(tn_require_rank(call, 0, 4));
  tn_integers *size = tn_call_params(call, sizeof *size);
  if (!size) return tn_call_status(call);
  int64_t batch = tn_shape_dim(grads, 0), channels = tn_shape_dim(grads, 3);
  if (call->inputs[1]->dtype == TN_INT32) {
    TN_TRY(tn_require_shape(call, 1, TN_SHAPE(2)));
    TN_TRY(tn_read_dims(call, 1, 1, size));
  } else {
    TN_TRY(tn_require_shape(call, 1, TN_SHAPE(batch, TN_UNKNOWN, TN_UNKNOWN, channels)));
    *size = (tn_integers){2, true, {tn_shape_dim(original, 1), tn_shape_dim(original, 2)}};
  }
  if (!size->is_known) size->items[0] = size->items[1] = TN_UNKNOWN;
  return tn_call_set_shape(call, 0, TN_SHAPE(batch, size->items[0], size->items[1], channels));
}

/* The [to, from] matrix by which the op in the user data resizes one axis: what it makes of the identity. */
static tn_tensor *resize_matrix(tn_call *call, int64_t from, int64_t to) {
  tn_tensor *ones =
      TN_COMPOSE(call, "Fill", tn_compose_integers(call, TN_SHAPE(1), &from), tn_compose_number(call, TN_FLOAT32, 1));
  tn_tensor *identity = tn_compose_reshape(call, TN_COMPOSE(call, "Diag", ones), TN_SHAPE(1, from, 1, from));
  tn_tensor *size = tn_compose_cast(call, tn_compose_integers(call, TN_SHAPE(2), (const int64_t[]){to, 1}), TN_INT32);
  tn_attrs attrs = TN_ATTRS(*tn_call_attr(call, "align_corners"), *tn_call_attr(call, "half_pixel_centers"));
  tn_tensor *matrix = tn_compose(call, tn_call_user(call), TN_LIST(identity, size), attrs);
  return tn_compose_cast(call, tn_compose_reshape(call, matrix, TN_SHAPE(to, from)), call->inputs[0]->dtype);
}

static tn_status run_resize_gradient(tn_call *call) {
  const int64_t *size = ((const tn_integers *)call->params)->items, *dims = call->inputs[0]->shape.dims;
  tn_tensor *x = tn_compose(call, "Einsum", TN_LIST(resize_matrix(call, size[0], dims[1]), call->inputs[0]),
                            TN_ATTRS(tn_attr_string("equation", "yh,nyxc->nhxc")));
  x = tn_compose(call, "Einsum", TN_LIST(resize_matrix(call, size[1], dims[2]), x),
                 TN_ATTRS(tn_attr_string("equation", "xw,nhxc->nhwc")));
  return tn_compose_give(call, 0, tn_compose_cast(call, x, tn_call_output_dtype(call, 0)));
}

#define NORM_OP(name, inputs, outputs, types, formats)                                                                 \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, "y_backprop: T, x: T, " inputs, "x_backprop: T, " outputs,                      \
            types ", epsilon: float = 0.0001, data_format: {'NHWC', 'NCHW'" formats                                    \
                  "} = 'NHWC', is_training: bool = true",                                                              \
            check_norm_gradient, run_norm_gradient)
#define MIXED_INPUTS "scale: float32, reserve_space_1: U, reserve_space_2: U"
#define MIXED_TYPES "T: {float16, bfloat16, float32}, U: {float32}"
#define RESIZE_OP(forward, inputs)                                                                                     \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, forward "Grad", inputs, "output: T",                                                  \
            "T: {floats}, align_corners: bool = false, half_pixel_centers: bool = false", check_resize_gradient,       \
            run_resize_gradient, .user = forward)

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "BiasAddGrad", "out_backprop: T", "output: T", "T: {numbers}, " TN_IMAGE_FORMAT_ATTR,
              check_bias_gradient, run_bias_gradient),
    NORM_OP("FusedBatchNormGrad", "scale: T, reserve_space_1: T, reserve_space_2: T",
            "scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T", "T: {float32}", ""),
    NORM_OP("FusedBatchNormGradV2", MIXED_INPUTS,
            "scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U", MIXED_TYPES, ""),
    NORM_OP("FusedBatchNormGradV3", MIXED_INPUTS ", reserve_space_3: U",
            "scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U", MIXED_TYPES,
            ", 'NDHWC', 'NCDHW'"),
    TN_OP_ROW(TN_OP_MAKES_OUTPUTS, "MirrorPadGrad", "input: T, paddings: Tpaddings", "output: T",
              "T: {numbers}, Tpaddings: {indices} = int32, mode: {'REFLECT', 'SYMMETRIC'}", check_pad_gradient,
              run_pad_gradient),
    RESIZE_OP("ResizeBicubic", "grads: float32, original_image: T"),
    RESIZE_OP("ResizeBilinear", "grads: float32, original_image: T"),
    RESIZE_OP("ResizeNearestNeighbor", "grads: T, size: int32"),
};

tn_status tn_register_gradient_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
