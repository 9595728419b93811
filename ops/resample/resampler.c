#include "ops/resample/lines.h"
#include <float.h>
#include <math.h>

enum { THREAD_BYTES = 256 * 1024 };

typedef struct resample_job {
  const tn_resampler *resampler;
  const tn_line_loops *loops;
  const char *from;
  char *to;
} resample_job;

static bool allocate_axis(tn_call *call, tn_resampling method, tn_resampled_axis *axis) {
  if (method != TN_RESAMPLE_WEIGH) axis->most_taps = method == TN_RESAMPLE_PICK ? 1 : 2;
  if (!(axis->taps = tn_call_memory(call, axis->outputs, axis->most_taps * sizeof(tn_tap)))) return false;
  return method != TN_RESAMPLE_WEIGH || (axis->counts = tn_call_memory(call, axis->outputs, sizeof(size_t)));
}

/* The floats that a thread keeps between the two axes: two rows at the output's width, or one at the input's. */
static size_t line_size(const tn_resampler *resampler) {
  size_t pixels = resampler->method == TN_RESAMPLE_BLEND ? 2 * resampler->x.outputs : resampler->x.inputs;
  return pixels * resampler->pixel_bytes / sizeof(float);
}

tn_status tn_resampler_allocate(tn_call *call, tn_resampler *resampler) {
  if (!allocate_axis(call, resampler->method, &resampler->y) || !allocate_axis(call, resampler->method, &resampler->x))
    return tn_call_status(call);
  if (resampler->method == TN_RESAMPLE_PICK) return TN_OK;
  resampler->lines = tn_call_memory(call, (size_t)tn_call_options(call)->threads, line_size(resampler) * sizeof(float));
  return resampler->lines ? TN_OK : tn_call_status(call);
}

void tn_blend_at(const tn_resampled_axis *axis, size_t output, float position) {
  float share = position - floorf(position);
  axis->taps[2 * output] = (tn_tap){tn_input_under(axis, position), 1 - share};
  axis->taps[2 * output + 1] = (tn_tap){tn_input_under(axis, ceilf(position)), share};
}

void tn_normalize_taps(const tn_resampled_axis *axis, size_t output) {
  tn_tap *taps = axis->taps + output * axis->most_taps;
  float sum = 0;
  for (size_t i = 0; i < axis->counts[output]; i++) sum += taps[i].weight;
  float factor = fabsf(sum) >= 1000 * FLT_MIN ? 1 / sum : 0;
  for (size_t i = 0; i < axis->counts[output]; i++) taps[i].weight *= factor;
}

/* Rows are numbered through all the images: this is row `y` of the image that output row `row` is in. */
static const char *input_row(const resample_job *job, size_t row, size_t y) {
  const tn_resampler *resampler = job->resampler;
  return job->from +
         (row / resampler->y.outputs * resampler->y.inputs + y) * resampler->x.inputs * resampler->pixel_bytes;
}

static inline __attribute__((always_inline)) void pick_pixels(char *to, const char *from, tn_resampled_axis x,
                                                              size_t bytes) {
  for (size_t i = 0; i < x.outputs; i++) memcpy(to + i * bytes, from + x.taps[i].input * bytes, bytes);
}

static void pick_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const resample_job *job = user;
  const tn_resampled_axis *y = &job->resampler->y, x = job->resampler->x;
  size_t bytes = job->resampler->pixel_bytes, row_bytes = x.outputs * bytes;
  const char *previous = NULL;
  for (size_t row = begin; row < end; row++) {
    const char *from = input_row(job, row, y->taps[row % y->outputs].input);
    char *to = job->to + row * row_bytes;
    if (from == previous)
      memcpy(to, to - row_bytes, row_bytes);
    else if (bytes == sizeof(float))
      pick_pixels(to, from, x, sizeof(float));
    else if (bytes == 3 * sizeof(float))
      pick_pixels(to, from, x, 3 * sizeof(float));
    else
      pick_pixels(to, from, x, bytes);
    previous = from;
  }
}

/* An input row at the output's width. */
typedef struct line {
  const char *source;
  float *values;
} line;

static void fill_line(const resample_job *job, line *stretched, const char *source) {
  if (stretched->source == source) return;
  stretched->source = source;
  const tn_resampled_axis *x = &job->resampler->x;
  job->loops->blend(stretched->values, (const float *)source, job->resampler->pixel_bytes / sizeof(float), x, 0,
                    x->outputs);
}

static void blend_rows(size_t begin, size_t end, size_t thread, void *user) {
  const resample_job *job = user;
  const tn_resampled_axis *y = &job->resampler->y;
  size_t count = line_size(job->resampler) / 2;
  line upper = {NULL, job->resampler->lines + 2 * thread * count}, lower = {NULL, upper.values + count};
  for (size_t row = begin; row < end; row++) {
    const tn_tap *taps = y->taps + 2 * (row % y->outputs);
    const char *top = input_row(job, row, taps[0].input);
    if (lower.source == top && upper.source != top) {
      line spare = upper;
      upper = lower;
      lower = spare;
    }
    fill_line(job, &upper, top);
    fill_line(job, &lower, input_row(job, row, taps[1].input));
    job->loops->mix((float *)job->to + row * count, upper.values, lower.values, taps[1].weight, count);
  }
}

static void weigh_rows(size_t begin, size_t end, size_t thread, void *user) {
  const resample_job *job = user;
  const tn_resampled_axis *y = &job->resampler->y, *x = &job->resampler->x;
  size_t count = line_size(job->resampler), channels = count / x->inputs;
  float *merged = job->resampler->lines + thread * count;
  for (size_t row = begin; row < end; row++) {
    job->loops->weigh(merged, (const float *)input_row(job, row, 0), count, y, row % y->outputs, row % y->outputs + 1);
    job->loops->weigh((float *)job->to + row * x->outputs * channels, merged, channels, x, 0, x->outputs);
  }
}

void tn_resample(const tn_call *call, const tn_resampler *resampler, const void *from, void *to, size_t count) {
  static const tn_task tasks[] = {
      [TN_RESAMPLE_PICK] = pick_rows, [TN_RESAMPLE_BLEND] = blend_rows, [TN_RESAMPLE_WEIGH] = weigh_rows};
  resample_job job = {resampler, TN_SIMD_PICK(call->scope->context, tn_line_loops), from, to};
  tn_call_parallel(call, count * resampler->y.outputs,
                   THREAD_BYTES / (resampler->x.outputs * resampler->pixel_bytes) + 1, tasks[resampler->method], &job);
}
