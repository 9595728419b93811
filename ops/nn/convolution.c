/* Conv2D, and its depthwise and transposed forms. */
#include "ops/nn/ops.h"
#include "ops/nn/product.h"
#include "ops/nn/staging.h"
#include <inttypes.h>

static size_t threads_of(const tn_call *call) { return (size_t)call->scope->context->options.threads; }

static tn_status read_window(tn_call *call, const char *name, tn_shape images, tn_shape filter, tn_window *window) {
  TN_TRY(tn_require_rank_of(call, "filter", filter, 4));
  return tn_window_read(call, name, images, tn_shape_dim(filter, 0), tn_shape_dim(filter, 1), window);
}

/* The filter's input channels are those of one group. */
static tn_status check_groups(tn_call *call, int64_t channels, tn_shape filter) {
  int64_t inputs = tn_shape_dim(filter, 2), outputs = tn_shape_dim(filter, 3);
  if (inputs == 0 || channels == 0 || (inputs > 0 && channels > 0 && channels % inputs))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "the input has %" PRId64 " channels, which must be a positive multiple of the %" PRId64
                        " that the filter of shape %s takes",
                        channels, inputs, TN_SHAPE_TEXT(filter));
  if (inputs > 0 && channels > 0 && outputs > 0 && outputs % (channels / inputs))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "the filter of shape %s splits the input's %" PRId64 " channels into %" PRId64
                        " groups, which must divide its %" PRId64 " output channels",
                        TN_SHAPE_TEXT(filter), channels, channels / inputs, outputs);
  return TN_OK;
}

static tn_status plan_convolution(tn_call *call, const tn_window *window, int64_t groups, int64_t outputs) {
  int64_t dims[4];
  TN_TRY(tn_call_set_shape(call, 0, tn_window_shape(window, window->y.output, window->x.output, outputs, dims)));
  if (!tn_shape_is_known(call->inputs[0]->shape) || !tn_shape_is_known(call->inputs[1]->shape)) return TN_OK;
  tn_product *product = tn_call_params(call, sizeof *product);
  if (!product) return tn_call_status(call);
  *product = (tn_product){.dtype = tn_working_dtype(call->inputs[0]->dtype),
                          .window = *window,
                          .groups = (size_t)TN_MAX(groups, 1),
                          .outputs = (size_t)outputs};
  return tn_product_plan(call, product, threads_of(call));
}

static tn_status check_conv2d(tn_call *call) {
  tn_shape filter = call->inputs[1]->shape;
  tn_window window;
  TN_TRY(read_window(call, "input", call->inputs[0]->shape, filter, &window));
  TN_TRY(check_groups(call, window.channels, filter));
  return plan_convolution(call, &window, window.channels / TN_MAX(tn_shape_dim(filter, 2), 1), tn_shape_dim(filter, 3));
}

static tn_status check_depthwise(tn_call *call) {
  tn_shape filter = call->inputs[1]->shape;
  tn_window window;
  TN_TRY(read_window(call, "input", call->inputs[0]->shape, filter, &window));
  int64_t channels = TN_MAX(window.channels, tn_shape_dim(filter, 2)), outputs = TN_UNKNOWN;
  if (tn_dims_differ(window.channels, tn_shape_dim(filter, 2)))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "the input has %" PRId64 " channels, which must equal axis 2 of the filter's shape %s",
                        window.channels, TN_SHAPE_TEXT(filter));
  if (channels >= 0 && tn_shape_dim(filter, 3) >= 0 && !tn_size_multiply(channels, tn_shape_dim(filter, 3), &outputs))
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the filter of shape %s gives too many channels",
                        TN_SHAPE_TEXT(filter));
  return plan_convolution(call, &window, channels, outputs);
}

static tn_status pack_filter(tn_call *call) {
  return call->params ? tn_product_prepare_alone(call, call->params, 1) : TN_OK;
}

static tn_status run_convolution(tn_call *call) {
  const tn_product *product = call->params;
  bool channels_first = product->window.channels_first;
  tn_product_data data = {0};
  if (!(data.input = tn_stage_input(call, 0, product->dtype, channels_first)) ||
      !(data.weights = tn_stage_input(call, 1, product->dtype, false)) ||
      !(data.output = tn_stage_output(call, channels_first)))
    return tn_call_status(call);
  TN_TRY(tn_product_compute(call, product, &data));
  return tn_unstage_output(call, data.output, channels_first);
}

/* The transposed convolution: each pixel times the filter is a patch, which is added into the output. */

enum { PATCH_ELEMENTS = 64 * 1024, LEAST_PATCHES = 4 * TN_ROW_MULTIPLE };

typedef struct transposed_params {
  tn_product chunk, last; /* the pixels are taken in chunks, of which the last may be shorter */
  tn_window window;
  size_t pixels;
} transposed_params;

/* The shape of the output. Two sizes are a height and a width. */
static tn_status read_sizes(tn_call *call, int64_t dims[4]) {
  tn_shape sizes = call->inputs[0]->shape, filter = call->inputs[1]->shape;
  TN_TRY(tn_require_rank(call, 0, 1));
  TN_TRY(tn_require_rank(call, 1, 4));
  TN_TRY(tn_require_rank(call, 2, 4));
  int64_t count = tn_shape_dim(sizes, 0);
  if (count >= 0 && count != 2 && count != 4)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "input_sizes has %" PRId64 " values, but must have 4 or 2", count);
  tn_window layout = {.batch = tn_shape_dim(call->inputs[2]->shape, 0), .channels_first = tn_call_channels_first(call)};
  tn_window_shape(&layout, TN_UNKNOWN, TN_UNKNOWN, tn_shape_dim(filter, 2), dims);
  const tn_tensor *value = tn_call_value(call, 0);
  for (size_t i = 0; value && i < value->count; i++) {
    int64_t size = dims[count == 4 ? i : i + 1 + layout.channels_first] = tn_tensor_integer(value, i);
    if (size < 0)
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "input_sizes holds %" PRId64 ", but no size may be negative",
                          size);
  }
  return TN_OK;
}

static tn_status plan_transposed(tn_call *call, const tn_window *window, size_t depth) {
  transposed_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  tn_dtype dtype = tn_working_dtype(call->inputs[1]->dtype);
  params->window = *window;
  params->pixels = call->inputs[1]->count ? call->inputs[2]->count / depth : 0;
  if (!params->pixels) return TN_OK;
  size_t patch = call->inputs[1]->count / depth;
  size_t chunk = TN_MIN(params->pixels, TN_MAX(PATCH_ELEMENTS / patch, LEAST_PATCHES));
  params->chunk = tn_product_of_matrices(dtype, chunk, depth, patch, true);
  params->last = tn_product_of_matrices(dtype, params->pixels % chunk, depth, patch, true);
  TN_TRY(tn_product_plan(call, &params->chunk, threads_of(call)));
  return tn_product_plan(call, &params->last, threads_of(call));
}

static tn_status check_transposed(tn_call *call) {
  tn_shape filter = call->inputs[1]->shape, gradient = call->inputs[2]->shape;
  int64_t dims[4], expected_dims[4];
  tn_shape output = {4, dims};
  tn_window window;
  TN_TRY(read_sizes(call, dims));
  TN_TRY(read_window(call, "input_sizes", output, filter, &window));
  if (tn_dims_differ(window.channels, tn_shape_dim(filter, 2)))
    return tn_call_fail(call, TN_UNSUPPORTED,
                        "input_sizes %s must have as many channels as axis 2 of the filter's shape %s: there are no "
                        "groups here",
                        TN_SHAPE_TEXT(output), TN_SHAPE_TEXT(filter));
  tn_shape expected =
      tn_window_shape(&window, window.y.output, window.x.output, tn_shape_dim(filter, 3), expected_dims);
  if (!tn_shape_compatible(expected, gradient))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "out_backprop has shape %s, but must have %s, which convolving input_sizes %s gives",
                        TN_SHAPE_TEXT(gradient), TN_SHAPE_TEXT(expected), TN_SHAPE_TEXT(output));
  TN_TRY(tn_call_set_shape(call, 0, output));
  if (!tn_shape_is_known(output) || !tn_shape_is_known(filter) || !tn_shape_is_known(gradient)) return TN_OK;
  return plan_transposed(call, &window, (size_t)filter.dims[3]);
}

static tn_status run_transposed(tn_call *call) {
  const transposed_params *params = call->params;
  const tn_product *chunk = &params->chunk;
  if (!call->outputs[0]->count) return TN_OK;
  bool channels_first = params->window.channels_first;
  tn_dtype dtype = tn_working_dtype(call->inputs[1]->dtype);
  size_t size = tn_dtype_sizes[dtype];
  size_t scratch_size = TN_MAX(tn_product_scratch_bytes(chunk), tn_product_scratch_bytes(&params->last));
  tn_product_data data = {0};
  const char *gradient = NULL;
  void *images = NULL, *scratch = NULL;
  if (!(data.weights = tn_stage_input(call, 1, dtype, false)) ||
      !(gradient = tn_stage_input(call, 2, dtype, channels_first)) ||
      !(images = tn_stage_output(call, channels_first)) ||
      !(data.output = tn_call_memory(call, chunk->pixels * chunk->outputs, size)) ||
      !(scratch = tn_call_memory(call, scratch_size, 1)))
    return tn_call_status(call);
  if (!params->pixels) memset(images, 0, call->outputs[0]->count * size);
  for (size_t first = 0; first < params->pixels; first += chunk->pixels) {
    const tn_product *product = first + chunk->pixels <= params->pixels ? chunk : &params->last;
    data.input = gradient + first * product->depth * size;
    tn_product_run(call, product, &data, scratch);
    tn_window_scatter(&params->window, dtype, data.output, first, product->pixels, images);
  }
  return tn_unstage_output(call, images, channels_first);
}

static tn_status prepare_transposed(tn_call *call) {
  transposed_params *params = call->params;
  if (!params) return TN_OK;
  TN_TRY(tn_product_prepare(call, &params->chunk, 1));
  return tn_product_prepare(call, &params->last, 1);
}

#define WINDOW_ATTRS                                                                                                   \
  "strides: list(int), padding: {'SAME', 'VALID', 'EXPLICIT'}, explicit_paddings: list(int) = [], "                    \
  "dilations: list(int) = [1, 1, 1, 1]"
#define FORMAT_ATTR "data_format: {'NHWC', 'NCHW'} = 'NHWC'"
#define CONV2D_ATTRS "T: {floats, int32}, use_cudnn_on_gpu: bool = true, " WINDOW_ATTRS ", " FORMAT_ATTR

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_IMAGE_FLAGS, "Conv2D", "input: T, filter: T", "output: T", CONV2D_ATTRS, check_conv2d, run_convolution,
              .prepare = pack_filter),
    TN_OP_ROW(TN_IMAGE_FLAGS, "DepthwiseConv2dNative", "input: T, filter: T", "output: T",
              "T: {floats}, " WINDOW_ATTRS ", " FORMAT_ATTR, check_depthwise, run_convolution, .prepare = pack_filter),
    TN_OP_ROW(TN_IMAGE_FLAGS, "Conv2DBackpropInput", "input_sizes: int32, filter: T, out_backprop: T", "output: T",
              CONV2D_ATTRS, check_transposed, run_transposed, .prepare = prepare_transposed),
};

tn_status tn_register_convolution_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
