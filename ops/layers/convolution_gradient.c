/* The gradients of convolutions, but for Conv2DBackpropInput. That for the input is also the transposed convolution.
 * Both are products with the matrix that has a patch of the input for each output, a chunk and a group at a time. */
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"
#include "ops/math/loops.h"
#include "ops/nn/gemm.h"
#include "ops/nn/product.h"
#include "ops/nn/staging.h"
#include <string.h>

enum { INPUT, FILTER, GRADIENT };
enum { PATCH_ELEMENTS = 64 * 1024, LEAST_PATCHES = 16 * TN_ROW_MULTIPLE };

typedef struct gradient_kind {
  int rank;
  size_t wanted; /* INPUT or FILTER */
  bool is_depthwise;
} gradient_kind;

static tn_status check_gradient(tn_call *call) {
  const gradient_kind *kind = tn_call_user(call);
  tn_shape shapes[] = {call->inputs[INPUT]->shape, call->inputs[FILTER]->shape};
  tn_integers sizes;
  /* The oldest of these ops take a tensor of the wanted shape in place of its sizes. */
  if (tn_dtype_in(call->inputs[kind->wanted]->dtype, TN_INTEGERS)) {
    TN_TRY(tn_read_dims(call, kind->wanted, 0, &sizes));
    shapes[kind->wanted] = sizes.count < 0 ? tn_shape_of_rank(kind->rank) : tn_integers_shape(&sizes);
  }
  TN_TRY(tn_call_set_shape(call, 0, shapes[kind->wanted]));
  tn_volume *volume = tn_call_params(call, sizeof *volume);
  if (!volume) return tn_call_status(call);
  TN_TRY(tn_volume_read_filter(call, TN_INPUT_NAME(call, INPUT), shapes[INPUT], shapes[FILTER], kind->rank,
                               kind->is_depthwise, volume));
  return tn_require_shape(call, GRADIENT, tn_volume_output_shape(volume, (int64_t[5]){0}));
}

/* The pixel under each tap of an output, or -1 in the padding. */
static void find_pixels(const tn_volume *volume, size_t output, int64_t *pixels) {
  tn_volume_corner corner = tn_volume_corner_of(volume, output);
  const tn_window_axis *z = &volume->z, *y = &volume->y, *x = &volume->x;
  for (int64_t i = 0, at_z = corner.z; i < z->taps; i++, at_z += z->dilation)
    for (int64_t j = 0, at_y = corner.y; j < y->taps; j++, at_y += y->dilation)
      for (int64_t k = 0, at_x = corner.x; k < x->taps; k++, at_x += x->dilation) {
        bool is_inside = at_z >= 0 && at_z < z->input && at_y >= 0 && at_y < y->input && at_x >= 0 && at_x < x->input;
        *pixels++ = is_inside ? tn_volume_pixel(volume, corner.image, at_z, at_y, at_x) : -1;
      }
}

/* One group's part of a chunk of outputs. Each pointer is to the group's first channel. */
typedef struct part {
  tn_call *call;
  tn_dtype dtype;
  tn_loop add, multiply;
  size_t count, taps;     /* outputs, and the taps of each */
  size_t inputs, outputs; /* channels of the group */
  size_t pixel, stride;   /* bytes of a pixel of the input; and all the channels of the output */
  int64_t *pixels;        /* [count, taps] */
  const char *gradient;   /* of the first output */
  char *patches, *sums;   /* scratch memory */
  tn_product product;     /* for a whole chunk of the input's gradient, if there is one group */
  void *product_scratch;
} part;

static void add_row(const part *p, char *to, const char *from, size_t count) { p->add(count, to, to, from, NULL, 0); }

static void add_to_input(const part *p, const char *filter, char *input) {
  tn_gemm gemm = {p->dtype,  p->count,  p->taps * p->inputs, p->outputs,
                  p->stride, p->stride, p->taps * p->inputs, .transpose_b = true};
  if (p->count == p->product.pixels)
    tn_product_run(p->call, &p->product,
                   &(tn_product_data){.input = p->gradient, .weights = filter, .output = p->patches},
                   p->product_scratch);
  else
    tn_gemm_run(&gemm, p->gradient, filter, p->patches);
  size_t run = p->inputs * tn_dtype_sizes[p->dtype];
  for (size_t i = 0; i < p->count * p->taps; i++)
    if (p->pixels[i] >= 0) add_row(p, input + (size_t)p->pixels[i] * p->pixel, p->patches + i * run, p->inputs);
}

static void add_to_filter(const part *p, const char *input, char *filter) {
  size_t size = tn_dtype_sizes[p->dtype], run = p->inputs * size, rows = p->taps * p->inputs;
  for (size_t i = 0; i < p->count * p->taps; i++)
    if (p->pixels[i] < 0)
      memset(p->patches + i * run, 0, run);
    else
      memcpy(p->patches + i * run, input + (size_t)p->pixels[i] * p->pixel, run);
  tn_gemm gemm = {p->dtype, rows, p->outputs, p->count, rows, p->stride, p->outputs, .transpose_a = true};
  tn_gemm_run(&gemm, p->patches, p->gradient, p->sums);
  for (size_t row = 0; row < rows; row++)
    add_row(p, filter + row * p->stride * size, p->sums + row * p->outputs * size, p->outputs);
}

/* All the groups at once, where each is one channel in and one out. */
static void add_channelwise(const part *p, bool is_for_input, const char *other, char *result) {
  const int64_t *pixel = p->pixels;
  for (size_t output = 0; output < p->count; output++)
    for (size_t tap = 0; tap < p->taps; tap++, pixel++) {
      if (*pixel < 0) continue;
      size_t from = is_for_input ? tap : (size_t)*pixel, to = is_for_input ? (size_t)*pixel : tap;
      p->multiply(p->stride, p->sums, p->gradient + output * p->pixel, other + from * p->pixel, NULL, 0);
      add_row(p, result + to * p->pixel, p->sums, p->stride);
    }
}

static void add_chunk(part *p, size_t groups, bool is_for_input, const char *other, char *result) {
  size_t size = tn_dtype_sizes[p->dtype];
  if (p->inputs == 1 && p->outputs == 1) {
    add_channelwise(p, is_for_input, other, result);
    return;
  }
  for (size_t group = 0; group < groups; group++, p->gradient += p->outputs * size) {
    size_t in_input = group * p->inputs * size, in_filter = group * p->outputs * size;
    if (is_for_input)
      add_to_input(p, other + in_filter, result + in_input);
    else
      add_to_filter(p, other + in_input, result + in_filter);
  }
}

static tn_status add_parts(tn_call *call, tn_dtype dtype, bool is_for_input, char *result) {
  const tn_volume *volume = call->params;
  size_t size = tn_dtype_sizes[dtype], groups = (size_t)volume->groups;
  part p = {.call = call,
            .dtype = dtype,
            .add = *tn_loop_entry(call->scope->context, TN_ADD, dtype, SIZE_MAX),
            .multiply = *tn_loop_entry(call->scope->context, TN_MULTIPLY, dtype, SIZE_MAX),
            .taps = tn_volume_taps(volume),
            .inputs = (size_t)volume->channels / groups,
            .outputs = (size_t)volume->outputs / groups,
            .pixel = (size_t)volume->channels * size,
            .stride = (size_t)volume->outputs};
  size_t patch = p.taps * p.inputs, all = call->inputs[GRADIENT]->count / p.stride;
  size_t chunk = TN_MIN(all, TN_MAX(PATCH_ELEMENTS / patch, LEAST_PATCHES));
  if (TN_MAX(patch, p.stride) > TN_GEMM_MAX_SIZE)
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the filter's patches and outputs are limited to %d",
                        TN_GEMM_MAX_SIZE);
  TN_TRY(tn_gemm_require(call, dtype));
  if (is_for_input && groups == 1) {
    p.product = tn_product_of_matrices(dtype, chunk, p.outputs, patch, true);
    TN_TRY(tn_product_plan(call, &p.product, (size_t)tn_call_options(call)->threads));
  }
  const char *gradient = NULL, *other = NULL;
  if (!(gradient = tn_stage_input(call, GRADIENT, dtype, volume->channels_first)) ||
      !(other = tn_stage_input(call, is_for_input ? FILTER : INPUT, dtype, !is_for_input && volume->channels_first)) ||
      !(p.pixels = tn_call_memory(call, chunk * p.taps, sizeof *p.pixels)) ||
      !(p.patches = tn_call_memory(call, chunk * patch, size)) ||
      !(p.sums = tn_call_memory(call, TN_MAX(is_for_input ? 0 : patch * p.outputs, p.stride), size)) ||
      !(p.product_scratch = tn_call_memory(call, tn_product_scratch_bytes(&p.product), 1)))
    return tn_call_status(call);
  for (size_t first = 0; first < all; first += chunk) {
    TN_TRY(tn_call_poll(call));
    p.count = TN_MIN(chunk, all - first);
    p.gradient = gradient + first * p.stride * size;
    for (size_t i = 0; i < p.count; i++) find_pixels(volume, first + i, p.pixels + i * p.taps);
    add_chunk(&p, groups, is_for_input, other, result);
  }
  return TN_OK;
}

static tn_status run_gradient(tn_call *call) {
  if (!call->outputs[0]->count) return TN_OK;
  bool is_for_input = ((const gradient_kind *)tn_call_user(call))->wanted == INPUT;
  bool channels_first = is_for_input && tn_call_channels_first(call);
  tn_dtype dtype = tn_working_dtype(call->outputs[0]->dtype);
  char *result = tn_stage_output(call, channels_first);
  if (!result) return tn_call_status(call);
  memset(result, 0, call->outputs[0]->count * tn_dtype_sizes[dtype]);
  if (call->inputs[GRADIENT]->count) TN_TRY(add_parts(call, dtype, is_for_input, result));
  return tn_unstage_output(call, result, channels_first);
}

#define GRADIENT_OP(name, inputs, attrs, ...)                                                                          \
  TN_OP_ROW(TN_OP_BORROWS, name, inputs ", out_backprop: T", "output: T", "T: {floats}, strides: list(int), " attrs,   \
            check_gradient, run_gradient, .user = (void *)&(const gradient_kind){__VA_ARGS__})
#define IMAGE_ATTRS TN_EXPLICIT_PADDING_ATTRS ", " TN_IMAGE_FORMAT_ATTR ", dilations: list(int) = [1, 1, 1, 1]"
#define DILATIONS_ATTR ", dilations: list(int) = [1, 1, 1, 1, 1]"
#define VOLUME_ATTRS TN_PADDING_ATTR ", " TN_VOLUME_FORMAT_ATTR DILATIONS_ATTR
#define FILTER_SIZES "input: T, filter_sizes: int32"

static const tn_op_def ops[] = {
    GRADIENT_OP("Conv2DBackpropFilter", FILTER_SIZES, "use_cudnn_on_gpu: bool = true, " IMAGE_ATTRS, 4, FILTER, false),
    GRADIENT_OP("Conv3DBackpropFilter", "input: T, filter: T", TN_PADDING_ATTR DILATIONS_ATTR, 5, FILTER, false),
    GRADIENT_OP("Conv3DBackpropFilterV2", FILTER_SIZES, VOLUME_ATTRS, 5, FILTER, false),
    GRADIENT_OP("Conv3DBackpropInput", "input: T, filter: T", TN_PADDING_ATTR DILATIONS_ATTR, 5, INPUT, false),
    GRADIENT_OP("Conv3DBackpropInputV2", "input_sizes: Tshape, filter: T", VOLUME_ATTRS ", Tshape: {indices} = int32",
                5, INPUT, false),
    GRADIENT_OP("DepthwiseConv2dNativeBackpropFilter", FILTER_SIZES, IMAGE_ATTRS, 4, FILTER, true),
    GRADIENT_OP("DepthwiseConv2dNativeBackpropInput", "input_sizes: int32, filter: T", IMAGE_ATTRS, 4, INPUT, true),
};

tn_status tn_register_convolution_gradient_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
