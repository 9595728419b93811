/* ResizeBilinear and ResizeNearestNeighbor. Positions are worked out in float32, to round as TensorFlow's do. */
#include "ops/nn/kernels.h"
#include "ops/nn/ops.h"
#include "ops/nn/staging.h"
#include <inttypes.h>
#include <math.h>

enum { THREAD_ELEMENTS = 64 * 1024 };

typedef struct resize_params {
  bool aligns_corners, centres_pixels;
} resize_params;

/* An output lies `share` of the way from one input to another. */
typedef struct sample {
  size_t from, to;
  float share;
} sample;

typedef struct resize_job {
  const tn_nn_kernels *kernels;
  const char *input;
  char *output;
  size_t input_height, input_width, height, width, pixel_bytes;
  sample *rows, *columns;
  float *lines; /* two for each thread */
} resize_job;

static size_t clamp_index(float position, size_t length) {
  return position > 0 ? TN_MIN((size_t)position, length - 1) : 0;
}

static sample *sample_axis(tn_call *call, size_t inputs, size_t outputs, bool is_nearest) {
  const resize_params *params = call->params;
  sample *samples = tn_call_memory(call, outputs, sizeof *samples);
  size_t ends = params->aligns_corners && outputs > 1;
  float scale = (float)(inputs - ends) / (float)(outputs - ends), centre = params->centres_pixels ? .5f : 0;
  for (size_t i = 0; samples && i < outputs; i++) {
    float position = ((float)i + centre) * scale;
    if (is_nearest) {
      samples[i] = (sample){.from = clamp_index(params->aligns_corners ? roundf(position) : position, inputs)};
      continue;
    }
    position -= centre;
    samples[i] =
        (sample){clamp_index(position, inputs), clamp_index(ceilf(position), inputs), position - floorf(position)};
  }
  return samples;
}

static const char *input_row(const resize_job *job, size_t image, size_t y) {
  return job->input + (image * job->input_height + y) * job->input_width * job->pixel_bytes;
}

static void pick_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const resize_job *job = user;
  size_t bytes = job->pixel_bytes, row_bytes = job->width * bytes;
  const char *previous = NULL;
  for (size_t row = begin; row < end; row++) {
    const char *from = input_row(job, row / job->height, job->rows[row % job->height].from);
    char *to = job->output + row * row_bytes;
    if (from == previous)
      memcpy(to, to - row_bytes, row_bytes);
    else
      for (size_t x = 0; x < job->width; x++) memcpy(to + x * bytes, from + job->columns[x].from * bytes, bytes);
    previous = from;
  }
}

/* An input row at the output's width. */
typedef struct line {
  const char *source;
  float *values;
} line;

static void fill_line(const resize_job *job, line *stretched, const char *source) {
  if (stretched->source == source) return;
  stretched->source = source;
  size_t channels = job->pixel_bytes / sizeof(float);
  for (size_t x = 0; x < job->width; x++) {
    sample at = job->columns[x];
    const float *from = (const float *)source + at.from * channels, *to = (const float *)source + at.to * channels;
    float *values = stretched->values + x * channels;
    if (channels > 4)
      job->kernels->interpolate(values, from, to, at.share, channels);
    else
      for (size_t i = 0; i < channels; i++) values[i] = from[i] + (to[i] - from[i]) * at.share;
  }
}

static void blend_rows(size_t begin, size_t end, size_t thread, void *user) {
  const resize_job *job = user;
  size_t count = job->width * job->pixel_bytes / sizeof(float);
  line upper = {NULL, job->lines + 2 * thread * count}, lower = {NULL, upper.values + count};
  for (size_t row = begin; row < end; row++) {
    sample at = job->rows[row % job->height];
    const char *top = input_row(job, row / job->height, at.from);
    if (lower.source == top && upper.source != top) {
      line spare = upper;
      upper = lower;
      lower = spare;
    }
    fill_line(job, &upper, top);
    fill_line(job, &lower, input_row(job, row / job->height, at.to));
    job->kernels->interpolate((float *)job->output + row * count, upper.values, lower.values, at.share, count);
  }
}

static tn_status resize(tn_call *call, bool is_nearest) {
  const tn_tensor *output = call->outputs[0];
  if (!output->count) return TN_OK;
  const int64_t *from = call->inputs[0]->shape.dims, *to = output->shape.dims;
  resize_job job = {.kernels = tn_nn_kernels_of(call),
                    .input = tn_stage_input(call, 0, output->dtype, false),
                    .output = output->data,
                    .input_height = (size_t)from[1],
                    .input_width = (size_t)from[2],
                    .height = (size_t)to[1],
                    .width = (size_t)to[2],
                    .pixel_bytes = (size_t)to[3] * tn_dtype_sizes[output->dtype]};
  if (!job.input) return tn_call_status(call);
  if (job.height == job.input_height && job.width == job.input_width) {
    memcpy(job.output, job.input, tn_tensor_bytes(output));
    return TN_OK;
  }
  size_t lines = is_nearest ? 0 : 2 * (size_t)call->scope->context->options.threads;
  if (!(job.rows = sample_axis(call, job.input_height, job.height, is_nearest)) ||
      !(job.columns = sample_axis(call, job.input_width, job.width, is_nearest)) ||
      !(job.lines = tn_call_memory(call, lines, job.width * job.pixel_bytes)))
    return tn_call_status(call);
  tn_call_parallel(call, (size_t)to[0] * job.height, THREAD_ELEMENTS / (job.width * (size_t)to[3]) + 1,
                   is_nearest ? pick_rows : blend_rows, &job);
  return TN_OK;
}

static tn_status run_bilinear(tn_call *call) { return resize(call, false); }
static tn_status run_nearest(tn_call *call) { return resize(call, true); }

static tn_status check_resize(tn_call *call) {
  tn_shape images = call->inputs[0]->shape, size = call->inputs[1]->shape;
  resize_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (resize_params){tn_call_bool(call, "align_corners"), tn_call_bool(call, "half_pixel_centers")};
  if (params->aligns_corners && params->centres_pixels)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "align_corners and half_pixel_centers must not both be true");
  TN_TRY(tn_require_rank(call, 0, 4));
  if (!tn_shape_dim(images, 1) || !tn_shape_dim(images, 2) || !tn_shape_dim(images, 3))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "images has shape %s, but its height, width and channels must be positive",
                        TN_SHAPE_TEXT(images));
  if (!tn_shape_compatible(size, TN_SHAPE(2)))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "size has shape %s, but must have [2]: a height and a width",
                        TN_SHAPE_TEXT(size));
  const tn_tensor *value = tn_call_value(call, 1);
  int64_t height = value ? tn_tensor_integer(value, 0) : TN_UNKNOWN,
          width = value ? tn_tensor_integer(value, 1) : TN_UNKNOWN;
  if (value && (height < 1 || width < 1))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "size is [%" PRId64 ", %" PRId64 "], but both must be positive",
                        height, width);
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(images, 0), height, width, tn_shape_dim(images, 3)));
}

#define RESIZE_OP(name, type, kernel)                                                                                  \
  TN_OP_ROW(TN_OP_BORROWS, name, "images: T, size: int32", "resized_images: " type,                                    \
            "T: {floats, signed, uint8, uint16}, align_corners: bool = false, half_pixel_centers: bool = false",       \
            check_resize, kernel)

static const tn_op_def ops[] = {
    RESIZE_OP("ResizeBilinear", "float32", run_bilinear),
    RESIZE_OP("ResizeNearestNeighbor", "T", run_nearest),
};

tn_status tn_register_resize_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
