/* The FusedBatchNorm family. */
#include "ops/nn/describe.h"
#include "ops/nn/kernels.h"
#include "ops/nn/ops.h"
#include "ops/nn/staging.h"
#include <inttypes.h>

enum { X, SCALE, OFFSET, MEAN, VARIANCE };
enum { Y, BATCH_MEAN, BATCH_VARIANCE, SAVED_MEAN, SAVED_VARIANCE, RESERVED };

/* Narrow pixels are taken several at a time, so that vectors are full. */
enum { WIDE_ROW = 256, THREAD_ELEMENTS = 64 * 1024 };

typedef struct norm_params {
  float epsilon, factor;
  bool is_training, channels_first;
  bool has_runs; /* it trains on one image with its channels first, and needs no transposed copy */
} norm_params;

typedef struct norm_job {
  const tn_nn_kernels *kernels;
  const float *x;
  float *y;
  const float *terms; /* a row each of means, scales and offsets */
  size_t row, count;
} norm_job;

static void normalize_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const norm_job *job = user;
  for (size_t at = begin * job->row; at < end * job->row; at += job->row)
    job->kernels->normalize(job->y + at, job->x + at, job->terms, job->row, TN_MIN(job->row, job->count - at));
}

/* In two passes, since the mean of the squares loses a small variance. */
static void measure(const float *x, size_t pixels, size_t channels, double *means, double *variances) {
  for (size_t channel = 0; channel < channels; channel++) means[channel] = variances[channel] = 0;
  for (size_t pixel = 0; pixel < pixels; pixel++)
    for (size_t channel = 0; channel < channels; channel++) means[channel] += x[pixel * channels + channel];
  for (size_t channel = 0; channel < channels; channel++) means[channel] /= (double)pixels;
  for (size_t pixel = 0; pixel < pixels; pixel++)
    for (size_t channel = 0; channel < channels; channel++) {
      double deviation = x[pixel * channels + channel] - means[channel];
      variances[channel] += deviation * deviation;
    }
  for (size_t channel = 0; channel < channels; channel++) variances[channel] /= (double)pixels;
}

/* The mean of x, or of its squared distance from `center`, over a channel whose elements lie together. */
static inline double average_run(const float *x, size_t count, double center, bool squares) {
  enum { SUMS = 8 }; /* so that no addition waits for the last */
  double sums[SUMS] = {0}, sum = 0;
  size_t at = 0;
  for (; at + SUMS <= count; at += SUMS)
#pragma GCC unroll 8
    for (size_t i = 0; i < SUMS; i++) sums[i] += squares ? (x[at + i] - center) * (x[at + i] - center) : x[at + i];
  for (; at < count; at++) sum += squares ? (x[at] - center) * (x[at] - center) : x[at];
  for (size_t i = 0; i < SUMS; i++) sum += sums[i];
  return sum / (double)count;
}

static float *floats_of(const tn_tensor *tensor) { return tensor->data; }

static tn_status train(tn_call *call, const float *x, size_t channels) {
  const norm_params *params = call->params;
  size_t pixels = call->inputs[X]->count / channels;
  double *means = tn_call_memory(call, channels, 2 * sizeof *means);
  if (!means) return tn_call_status(call);
  double *variances = means + channels, correction = (double)pixels / (double)(TN_MAX(pixels, 2) - 1);
  if (!params->has_runs) measure(x, pixels, channels, means, variances);
  for (size_t i = 0; params->has_runs && i < channels; i++) {
    means[i] = average_run(x + i * pixels, pixels, 0, false);
    variances[i] = average_run(x + i * pixels, pixels, means[i], true);
  }
  for (size_t i = 0; i < channels; i++) {
    double mean = means[i], variance = variances[i] * correction, factor = params->factor;
    if (factor != 1) {
      mean = (1 - factor) * floats_of(call->inputs[MEAN])[i] + factor * mean;
      variance = (1 - factor) * floats_of(call->inputs[VARIANCE])[i] + factor * variance;
    }
    floats_of(call->outputs[BATCH_MEAN])[i] = (float)mean;
    floats_of(call->outputs[BATCH_VARIANCE])[i] = (float)variance;
    floats_of(call->outputs[SAVED_MEAN])[i] = (float)means[i];
    floats_of(call->outputs[SAVED_VARIANCE])[i] = (float)variances[i];
  }
  return TN_OK;
}

static tn_norm_terms terms_of(const tn_call *call, size_t channel) {
  const norm_params *params = call->params;
  tn_norm_terms own = {floats_of(call->outputs[SAVED_MEAN])[channel], floats_of(call->inputs[SCALE])[channel],
                       floats_of(call->inputs[OFFSET])[channel]};
  return tn_norm_terms_of(own, floats_of(call->outputs[SAVED_VARIANCE])[channel], params->epsilon, params->is_training);
}

static void normalize_runs(const tn_call *call, const norm_job *job, size_t channels) {
  enum { PIECE = 64 };
  float terms[3][PIECE];
  for (size_t channel = 0, pixels = job->count / channels; channel < channels; channel++) {
    tn_norm_terms own = terms_of(call, channel);
    for (size_t i = 0; i < PIECE; i++) {
      terms[0][i] = own.mean;
      terms[1][i] = own.scale;
      terms[2][i] = own.offset;
    }
    for (size_t at = channel * pixels, end = at + pixels; at < end; at += PIECE)
      job->kernels->normalize(job->y + at, job->x + at, (const float *)terms, PIECE, TN_MIN(PIECE, end - at));
  }
}

static tn_status run_batch_norm(tn_call *call) {
  const norm_params *params = call->params;
  size_t channels = call->inputs[SCALE]->count;
  if (call->output_count > RESERVED) *floats_of(call->outputs[RESERVED]) = 0;
  if (!channels) return TN_OK;
  norm_job job = {.kernels = tn_nn_kernels_of(call), .count = call->inputs[X]->count};
  job.row = channels < WIDE_ROW ? WIDE_ROW - WIDE_ROW % channels : channels;
  size_t rows = tn_nn_divide_up(job.count, job.row), grain = THREAD_ELEMENTS / job.row + 1;
  float *terms = tn_call_memory(call, job.row, 3 * sizeof *terms);
  bool transposes = params->channels_first && !params->has_runs;
  if (!terms || !(job.x = tn_stage_input(call, X, TN_FLOAT32, transposes)) ||
      !(job.y = tn_stage_output(call, transposes)))
    return tn_call_status(call);
  /* TensorFlow gives NaN for the statistics of an empty batch, even when it is not training. */
  if (params->is_training || !job.count)
    TN_TRY(train(call, job.x, channels));
  else
    for (size_t i = BATCH_MEAN; i <= SAVED_VARIANCE; i++)
      memcpy(call->outputs[i]->data, call->inputs[i % 2 ? MEAN : VARIANCE]->data, channels * sizeof(float));

  if (params->has_runs) {
    normalize_runs(call, &job, channels);
    return tn_unstage_output(call, job.y, false);
  }
  for (size_t channel = 0; channel < channels; channel++) {
    tn_norm_terms own = terms_of(call, channel);
    for (size_t i = channel; i < job.row; i += channels) {
      terms[i] = own.mean;
      terms[job.row + i] = own.scale;
      terms[2 * job.row + i] = own.offset;
    }
  }
  job.terms = terms;
  tn_call_parallel(call, rows, grain, normalize_rows, &job);
  return tn_unstage_output(call, job.y, params->channels_first);
}

static tn_status check_batch_norm(tn_call *call) {
  norm_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (norm_params){.epsilon = (float)tn_call_float(call, "epsilon"),
                          .factor = (float)tn_call_float(call, "exponential_avg_factor"),
                          .is_training = tn_call_bool(call, "is_training"),
                          .channels_first = tn_call_channels_first(call)};
  tn_shape x = call->inputs[X]->shape;
  int rank = (int)tn_call_string(call, "data_format").length; /* a letter for each axis */
  TN_TRY(tn_require_rank(call, X, rank));
  params->has_runs = params->is_training && params->channels_first && tn_shape_dim(x, 0) == 1 && call->inputs[X]->count;
  int channel_axis = params->channels_first ? 1 : rank - 1;
  int64_t dims[5], channels = tn_shape_dim(x, channel_axis);
  for (size_t i = SCALE; i <= VARIANCE; i++) {
    tn_shape shape = call->inputs[i]->shape;
    TN_TRY(tn_require_rank(call, i, 1));
    if (i >= MEAN && params->is_training && params->factor == 1) continue; /* not read */
    if (tn_dims_differ(channels, tn_shape_dim(shape, 0)))
      return tn_call_fail(call, TN_INVALID_ARGUMENT,
                          "%s has shape %s, but must have a value for each of %" PRId64 " channels",
                          TN_INPUT_NAME(call, i), TN_SHAPE_TEXT(shape), channels);
    channels = TN_MAX(channels, tn_shape_dim(shape, 0));
  }
  for (int axis = 0; axis < rank; axis++) dims[axis] = axis == channel_axis ? channels : tn_shape_dim(x, axis);
  TN_TRY(tn_call_set_shape(call, Y, (tn_shape){rank, dims}));
  for (size_t i = BATCH_MEAN; i < call->output_count; i++)
    TN_TRY(tn_call_set_shape(call, i, i == RESERVED ? TN_SCALAR : TN_SHAPE(channels)));
  return TN_OK;
}

#define INPUTS(type) "x: T, scale: " type ", offset: " type ", mean: " type ", variance: " type
#define OUTPUTS(type)                                                                                                  \
  "y: T, batch_mean: " type ", batch_variance: " type ", reserve_space_1: " type ", reserve_space_2: " type
#define ATTRS(formats)                                                                                                 \
  "epsilon: float = 0.0001, exponential_avg_factor: float = 1, data_format: {" formats "} = 'NHWC', "                  \
  "is_training: bool = true"
#define MIXED_TYPES "T: {float16, bfloat16, float32}, U: {float32}, "
#define NORM_OP(...) TN_OP_ROW(TN_IMAGE_FLAGS, __VA_ARGS__, check_batch_norm, run_batch_norm)

static const tn_op_def ops[] = {
    NORM_OP("FusedBatchNorm", INPUTS("T"), OUTPUTS("T"), "T: {float32}, " ATTRS("'NHWC', 'NCHW'")),
    NORM_OP("FusedBatchNormV2", INPUTS("U"), OUTPUTS("U"), MIXED_TYPES ATTRS("'NHWC', 'NCHW'")),
    NORM_OP("FusedBatchNormV3", INPUTS("U"), OUTPUTS("U") ", reserve_space_3: U",
            MIXED_TYPES ATTRS("'NHWC', 'NCHW', 'NDHWC', 'NCDHW'")),
};

tn_status tn_register_batch_norm_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
