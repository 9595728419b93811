/* MaxPool and AvgPool. */
#include "ops/nn/kernels.h"
#include "ops/nn/ops.h"
#include "ops/nn/staging.h"
#include <inttypes.h>
#include <math.h>

/* Elements read that repay waking a thread. */
enum { THREAD_WORK = 128 * 1024 };

typedef void (*pool_loop)(const tn_pool_patch *patch, void *output);

typedef struct pool_params {
  tn_window window;
  pool_loop loop;
} pool_params;

typedef struct pool_job {
  const pool_params *params;
  const char *input;
  char *output;
  size_t element_size;
} pool_job;

#define POOL_LOOP(name, type, start, step, result)                                                                     \
  static void name(const tn_pool_patch *patch, void *output) {                                                         \
    for (size_t channel = 0; channel < patch->channels; channel++) {                                                   \
      type total = start;                                                                                              \
      for (size_t y = 0; y < patch->rows; y++)                                                                         \
        for (size_t x = 0; x < patch->columns; x++) {                                                                  \
          type value = ((const type *)patch->corner)[y * patch->row_step + x * patch->channels + channel];             \
          total = step;                                                                                                \
        }                                                                                                              \
      ((type *)output)[channel] = result;                                                                              \
    }                                                                                                                  \
  }

POOL_LOOP(mean_float64, double, 0, total + value, total / (double)(patch->rows * patch->columns))
POOL_LOOP(max_float64, double, -INFINITY, value > total || isnan(value) ? value : total, total)
POOL_LOOP(max_int8, int8_t, INT8_MIN, TN_MAX(value, total), total)
POOL_LOOP(max_int16, int16_t, INT16_MIN, TN_MAX(value, total), total)
POOL_LOOP(max_int32, int32_t, INT32_MIN, TN_MAX(value, total), total)
POOL_LOOP(max_int64, int64_t, INT64_MIN, TN_MAX(value, total), total)
POOL_LOOP(max_uint8, uint8_t, 0, TN_MAX(value, total), total)
POOL_LOOP(max_uint16, uint16_t, 0, TN_MAX(value, total), total)

static pool_loop loop_for(const tn_call *call, bool is_max) {
  switch (call->inputs[0]->dtype) {
  case TN_FLOAT64: return is_max ? max_float64 : mean_float64;
  case TN_INT8: return max_int8;
  case TN_INT16: return max_int16;
  case TN_INT32: return max_int32;
  case TN_INT64: return max_int64;
  case TN_UINT8: return max_uint8;
  case TN_UINT16: return max_uint16;
  default: return is_max ? tn_nn_kernels_of(call)->pool_max : tn_nn_kernels_of(call)->pool_mean;
  }
}

/* The first input under an output's window; stores how many there are. */
static size_t clip(const tn_window_axis *axis, size_t output, size_t *count) {
  int64_t start = (int64_t)output * axis->stride - axis->before, first = TN_MAX(start, 0);
  *count = (size_t)(TN_MIN(start + axis->taps, axis->input) - first);
  return (size_t)first;
}

static void pool_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const pool_job *job = user;
  const tn_window *window = &job->params->window;
  size_t width = (size_t)window->x.output, height = (size_t)window->y.output;
  tn_pool_patch patch = {.channels = (size_t)window->channels,
                         .row_step = (size_t)(window->x.input * window->channels)};
  size_t pixel_bytes = patch.channels * job->element_size;
  for (size_t row = begin; row < end; row++) {
    size_t y = row / height * (size_t)window->y.input + clip(&window->y, row % height, &patch.rows);
    for (size_t x = 0; x < width; x++) {
      patch.corner = job->input + (y * (size_t)window->x.input + clip(&window->x, x, &patch.columns)) * pixel_bytes;
      job->params->loop(&patch, job->output + (row * width + x) * pixel_bytes);
    }
  }
}

static tn_status run_pool(tn_call *call) {
  const pool_params *params = call->params;
  const tn_window *window = &params->window;
  if (!call->outputs[0]->count) return TN_OK;
  tn_dtype dtype = tn_working_dtype(call->inputs[0]->dtype);
  pool_job job = {.params = params, .element_size = tn_dtype_sizes[dtype]};
  if (!(job.input = tn_stage_input(call, 0, dtype, window->channels_first)) ||
      !(job.output = tn_stage_output(call, window->channels_first)))
    return tn_call_status(call);
  size_t grain =
      THREAD_WORK / (size_t)(window->y.taps * window->x.taps) / (size_t)(window->x.output * window->channels);
  tn_call_parallel(call, (size_t)(window->batch * window->y.output), grain + 1, pool_rows, &job);
  return tn_unstage_output(call, job.output, window->channels_first);
}

static tn_status set_params(tn_call *call, const tn_window *window, bool is_max) {
  pool_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (pool_params){*window, loop_for(call, is_max)};
  return TN_OK;
}

/* The maximum of each run of `size` channels: a pool over one long row of single values. */
static tn_status check_channel_pool(tn_call *call, const int64_t size[4]) {
  const tn_tensor *input = call->inputs[0];
  int64_t strides[4], dims[4];
  TN_TRY(tn_require_rank(call, 0, 4));
  TN_TRY(tn_window_read_list(call, "strides", strides));
  for (int axis = 0; axis < 4; axis++) dims[axis] = tn_shape_dim(input->shape, axis);
  if (size[1] != 1 || size[2] != 1 || memcmp(size, strides, sizeof strides) != 0 || tn_call_channels_first(call) ||
      tn_call_is(call, "padding", "EXPLICIT") || (dims[3] >= 0 && dims[3] % size[3]))
    return tn_call_fail(call, TN_UNSUPPORTED,
                        "attr ksize pools %" PRId64 " channels of %s, which needs NHWC, no explicit padding, strides "
                        "equal to ksize, a height and a width of 1, and a size that divides the channels",
                        size[3], TN_SHAPE_TEXT(input->shape));
  if (dims[3] >= 0) dims[3] /= size[3];
  TN_TRY(tn_call_set_shape(call, 0, (tn_shape){4, dims}));
  tn_window window = {
      .batch = 1, .channels = 1, .y = tn_window_axis_plain(1), .x = tn_window_axis_plain((int64_t)input->count)};
  window.x.taps = window.x.stride = size[3];
  window.x.output /= size[3];
  return set_params(call, &window, true);
}

static tn_status check_pool(tn_call *call, const char *name, bool is_max) {
  int64_t size[4], dims[4];
  tn_window window;
  TN_TRY(tn_window_read_list(call, "ksize", size));
  if (size[0] != 1 || (size[3] != 1 && !is_max))
    return tn_call_fail(call, TN_UNSUPPORTED, "attr ksize is %" PRId64 " for the %s, but must be 1",
                        size[0] != 1 ? size[0] : size[3], size[0] != 1 ? "batch" : "channels");
  if (size[3] != 1) return check_channel_pool(call, size);
  TN_TRY(tn_window_read(call, name, call->inputs[0]->shape, size[1], size[2], &window));
  if (TN_MAX(window.y.before, window.y.after) >= size[1] || TN_MAX(window.x.before, window.x.after) >= size[2])
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "each of explicit_paddings must be less than the window, which is %" PRId64 " by %" PRId64,
                        size[1], size[2]);
  TN_TRY(tn_call_set_shape(call, 0, tn_window_shape(&window, window.y.output, window.x.output, window.channels, dims)));
  return set_params(call, &window, is_max);
}

static tn_status check_max_pool(tn_call *call) { return check_pool(call, "input", true); }
static tn_status check_avg_pool(tn_call *call) { return check_pool(call, "value", false); }

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_IMAGE_FLAGS, "MaxPool", "input: T", "output: T",
              "T: {floats, signed, uint8, uint16} = float32, ksize: list(int), strides: list(int), "
              "padding: {'SAME', 'VALID', 'EXPLICIT'}, explicit_paddings: list(int) = [], "
              "data_format: {'NHWC', 'NCHW'} = 'NHWC'",
              check_max_pool, run_pool),
    TN_OP_ROW(TN_IMAGE_FLAGS, "AvgPool", "value: T", "output: T",
              "ksize: list(int), strides: list(int), padding: {'SAME', 'VALID'}, "
              "data_format: {'NHWC', 'NCHW'} = 'NHWC', T: {floats}",
              check_avg_pool, run_pool),
};

tn_status tn_register_pool_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
