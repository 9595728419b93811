/* Conv3D. With the taps along the width folded into the channels, the outputs at one position of the width are a Conv2D
 * over the depth and the height, whose filter is the same elements in the same order. Such a plane is a "slice". */
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"
#include "ops/nn/ops.h"
#include "ops/nn/product.h"
#include "ops/nn/staging.h"
#include <string.h>

enum { CHUNK_ELEMENTS = 256 * 1024 };

typedef struct convolution_params {
  tn_product product; /* of a chunk of slices */
  tn_volume volume;
  size_t slices, chunk;
} convolution_params;

static tn_status check_convolution(tn_call *call) {
  tn_volume volume;
  int64_t dims[5], channels, elements;
  TN_TRY(tn_volume_read_filter(call, "input", call->inputs[0]->shape, call->inputs[1]->shape, 5, false, &volume));
  tn_shape shape = tn_volume_output_shape(&volume, dims);
  TN_TRY(tn_call_set_shape(call, 0, shape));
  if (!tn_shape_is_known(call->inputs[0]->shape) || !tn_shape_is_known(call->inputs[1]->shape) ||
      !tn_dims_product(shape, 0, shape.rank))
    return TN_OK;
  convolution_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  TN_TRY(tn_dims_multiply(call, volume.x.taps, volume.channels, &channels));
  TN_TRY(tn_dims_multiply(call, volume.z.input * volume.y.input, channels, &elements));
  size_t largest = TN_MAX((size_t)elements, (size_t)(volume.z.output * volume.y.output * volume.outputs));
  params->volume = volume;
  params->slices = (size_t)(volume.batch * volume.x.output);
  params->chunk = tn_nn_divide_up(params->slices, tn_nn_divide_up(params->slices, CHUNK_ELEMENTS / largest + 1));
  params->product =
      (tn_product){.dtype = tn_working_dtype(call->inputs[0]->dtype),
                   .window = {.batch = (int64_t)params->chunk, .channels = channels, .y = volume.z, .x = volume.y},
                   .groups = (size_t)volume.groups,
                   .outputs = (size_t)volume.outputs};
  return tn_product_plan(call, &params->product, (size_t)tn_call_options(call)->threads);
}

static tn_status pack_filter(tn_call *call) {
  convolution_params *params = call->params;
  return params ? tn_product_prepare(call, &params->product, 1) : TN_OK;
}

/* Copies rows of `bytes` between two strided places. Most are a few floats, which a call would take longer for. */
static void copy_rows(char *to, size_t to_step, const char *from, size_t from_step, size_t rows, size_t bytes) {
  for (; rows; rows--, to += to_step, from += from_step)
    if (bytes > 8 * sizeof(float))
      memcpy(to, from, bytes);
    else
      for (size_t at = 0; at < bytes; at += sizeof(float)) memcpy(to + at, from + at, sizeof(float));
}

/* Writes a slice as [depth, height, group, tap, channel of the group]. */
static void fold(const tn_volume *volume, const char *input, size_t size, size_t slice, char *folded) {
  const tn_window_axis *x = &volume->x;
  size_t rows = (size_t)(volume->z.input * volume->y.input), pixel = (size_t)volume->channels * size;
  size_t run = pixel / (size_t)volume->groups, step = (size_t)x->taps * pixel, row = (size_t)x->input * pixel;
  int64_t left = (int64_t)slice % x->output * x->stride - x->before;
  input += slice / (size_t)x->output * rows * row;
  if (left < 0 || left + tn_window_span(x, 1) > x->input) {
    memset(folded, 0, rows * step);
  } else if (volume->groups == 1 && x->dilation == 1) {
    copy_rows(folded, step, input + (size_t)left * pixel, row, rows, step);
    return;
  }
  for (size_t group = 0; group < (size_t)volume->groups; group++)
    for (int64_t tap = 0; tap < x->taps; tap++, folded += run) {
      int64_t column = left + tap * x->dilation;
      if (column >= 0 && column < x->input)
        copy_rows(folded, step, input + (size_t)column * pixel + group * run, row, rows, run);
    }
}

static tn_status run_convolution(tn_call *call) {
  if (!call->outputs[0]->count) return TN_OK;
  const convolution_params *params = call->params;
  const tn_volume *volume = &params->volume;
  tn_dtype dtype = params->product.dtype;
  size_t size = tn_dtype_sizes[dtype], pixel = (size_t)volume->outputs * size, width = (size_t)volume->x.output;
  size_t rows = (size_t)(volume->z.output * volume->y.output);
  size_t elements = (size_t)(volume->z.input * volume->y.input * volume->x.taps * volume->channels);
  const char *input = NULL;
  char *output = NULL, *folded = NULL, *scratch = NULL;
  tn_product_data data = {0};
  if (!(input = tn_stage_input(call, 0, dtype, volume->channels_first)) ||
      !(data.weights = tn_stage_input(call, 1, dtype, false)) ||
      !(output = tn_stage_output(call, volume->channels_first)) ||
      !(data.input = folded = tn_call_memory(call, elements, params->chunk * size)) ||
      !(data.output = tn_call_memory(call, params->chunk * rows, pixel)) ||
      !(scratch = tn_call_memory(call, tn_product_scratch_bytes(&params->product), 1)))
    return tn_call_status(call);
  for (size_t next = 0; next < params->slices; next += params->chunk) {
    TN_TRY(tn_call_poll(call));
    size_t first = TN_MIN(next, params->slices - params->chunk); /* the last chunk overlaps, so as to be whole */
    for (size_t i = 0; i < params->chunk; i++) fold(volume, input, size, first + i, folded + i * elements * size);
    tn_product_run(call, &params->product, &data, scratch);
    for (size_t slice = next; slice < first + params->chunk; slice++)
      copy_rows(output + (slice / width * rows * width + slice % width) * pixel, width * pixel,
                (const char *)data.output + (slice - first) * rows * pixel, pixel, rows, pixel);
  }
  return tn_unstage_output(call, output, volume->channels_first);
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "Conv3D", "input: T, filter: T", "output: T",
              "T: {floats}, strides: list(int), " TN_PADDING_ATTR ", " TN_VOLUME_FORMAT_ATTR
              ", dilations: list(int) = [1, 1, 1, 1, 1]",
              check_convolution, run_convolution, .prepare = pack_filter),
};

tn_status tn_register_convolution_3d_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
