/* ImageProjectiveTransform. Its axes do not separate, so it reads pixels by itself; in float32, as TensorFlow does. */
#include "executor/tensor/elements.h"
#include "ops/nn/staging.h"
#include "ops/resample/ops.h"
#include <math.h>
#include <string.h>

enum { THREAD_ELEMENTS = 16 * 1024 };

typedef enum fill_mode { CONSTANT, REFLECT, WRAP, NEAREST, FILL_MODES } fill_mode;

typedef struct warp_params {
  bool is_bilinear;
  fill_mode mode;
} warp_params;

typedef struct warp_job {
  warp_params params;
  const tn_tensor *transforms, *output;
  const int64_t *from;
  const char *images, *outside; /* float32 if bilinear; `outside` is a pixel of the fill value */
  size_t pixel_bytes;
} warp_job;

static tn_status check_warp(tn_call *call) {
  static const char *const modes[] = {"CONSTANT", "REFLECT", "WRAP", "NEAREST"};
  warp_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  params->is_bilinear = tn_call_is(call, "interpolation", "BILINEAR");
  TN_REQUIRE(call, params->is_bilinear || tn_call_is(call, "interpolation", "NEAREST"),
             "interpolation must be NEAREST or BILINEAR");
  while (params->mode < FILL_MODES && !tn_call_is(call, "fill_mode", modes[params->mode])) params->mode++;
  TN_REQUIRE(call, params->mode < FILL_MODES, "fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST");
  TN_TRY(tn_require_rank(call, 0, 4));
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(TN_UNKNOWN, 8)));
  if (call->input_count > 3) TN_TRY(tn_require_rank(call, 3, 0));
  int64_t count = tn_shape_dim(tn_input_shape(call, 0), 0), transforms = tn_shape_dim(tn_input_shape(call, 1), 0);
  TN_REQUIRE(call, transforms == 1 || !tn_dims_differ(count, transforms),
             "there are %" PRId64 " transforms, but must be 1 or one for each of the %" PRId64 " images", transforms,
             count);
  return tn_set_image_shape(call, count, 2, 1);
}

static inline float bring_inside(fill_mode mode, float at, float length) {
  if (mode == CONSTANT || (at >= 0 && at <= length - 1)) return at;
  if (mode == REFLECT) {
    at -= 2 * length * truncf(at / (2 * length));
    if (at < 0)
      at = at < -length ? at + 2 * length : -at - 1;
    else if (at >= length)
      at = 2 * length - at - 1;
  } else if (mode == WRAP) {
    at -= length * (truncf(at / (length - 1)) - (float)(at < 0));
  }
  return fminf(fmaxf(at, 0), length - 1);
}

static inline const void *pixel_at(const warp_job *job, int64_t image, float y, float x) {
  if (!(y >= 0 && y < (double)job->from[1] && x >= 0 && x < (double)job->from[2])) return job->outside;
  return job->images + (size_t)((image * job->from[1] + (int64_t)y) * job->from[2] + (int64_t)x) * job->pixel_bytes;
}

static void store(void *elements, tn_dtype dtype, size_t at, float value) {
  if (tn_dtype_in(dtype, TN_FLOATS))
    tn_store_real(elements, dtype, at, value);
  else
    tn_store_integer(elements, dtype, at, (uint64_t)(fabsf(value) < 0x1p63f ? (int64_t)value : INT64_MIN));
}

/* floorf is a call where the CPU is not known. */
static float floor_of(float x) {
  if (!(fabsf(x) < 0x1p23f)) return x;
  float whole = (float)(int32_t)x;
  return whole > x ? whole - 1 : whole;
}

static void blend_pixel(const warp_job *job, int64_t image, float y, float x, size_t pixel) {
  float top = floor_of(y), left = floor_of(x), bottom = top + 1, right = left + 1;
  const float *a = pixel_at(job, image, top, left), *b, *c, *d;
  size_t channels = (size_t)job->from[3];
  if (top >= 0 && left >= 0 && bottom < (float)job->from[1] && right < (float)job->from[2]) {
    b = a + channels;
    c = a + (size_t)job->from[2] * channels;
    d = c + channels;
  } else {
    b = pixel_at(job, image, top, right);
    c = pixel_at(job, image, bottom, left);
    d = pixel_at(job, image, bottom, right);
  }
  if (job->output->dtype == TN_FLOAT32) {
    float *to = (float *)job->output->data + pixel * channels;
    for (size_t i = 0; i < channels; i++)
      to[i] = (bottom - y) * ((right - x) * a[i] + (x - left) * b[i]) +
              (y - top) * ((right - x) * c[i] + (x - left) * d[i]);
    return;
  }
  /* An integer is cut off, so there the last bit matters. */
  for (size_t i = 0; i < channels; i++) {
    float upper = tn_fused(right - x, a[i], (x - left) * b[i]), lower = tn_fused(right - x, c[i], (x - left) * d[i]);
    store(job->output->data, job->output->dtype, pixel * channels + i, tn_fused(bottom - y, upper, (y - top) * lower));
  }
}

static void warp_rows(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const warp_job *job = user;
  size_t height = (size_t)job->output->shape.dims[1], width = (size_t)job->output->shape.dims[2];
  for (size_t row = begin; row < end; row++) {
    int64_t image = (int64_t)(row / height);
    const float *t = (const float *)job->transforms->data + (job->transforms->count > 8 ? 8 * image : 0);
    float v = (float)(row % height);
    for (size_t column = 0, pixel = row * width; column < width; column++, pixel++) {
      float u = (float)column, depth = tn_fused(t[6], u, t[7] * v) + 1, x = -1, y = -1;
      if (depth != 0) {
        x = bring_inside(job->params.mode, (tn_fused(t[0], u, t[1] * v) + t[2]) / depth, (float)job->from[2]);
        y = bring_inside(job->params.mode, (tn_fused(t[3], u, t[4] * v) + t[5]) / depth, (float)job->from[1]);
      }
      if (job->params.is_bilinear)
        blend_pixel(job, image, depth != 0 ? y : -2, x, pixel);
      else
        memcpy((char *)job->output->data + pixel * job->pixel_bytes, pixel_at(job, image, roundf(y), roundf(x)),
               job->pixel_bytes);
    }
  }
}

static tn_status run_warp(tn_call *call) {
  warp_job job = {.params = *(const warp_params *)call->params,
                  .transforms = call->inputs[1],
                  .output = call->outputs[0],
                  .from = call->inputs[0]->shape.dims};
  if (!job.output->count) return TN_OK;
  const int64_t *to = job.output->shape.dims;
  tn_dtype dtype = job.params.is_bilinear ? TN_FLOAT32 : job.output->dtype;
  job.pixel_bytes = (size_t)to[3] * tn_dtype_size(dtype);
  char *outside = tn_call_memory(call, 1, job.pixel_bytes);
  if (!outside || !(job.images = tn_stage_input(call, 0, dtype, false))) return tn_call_status(call);
  /* The fill value is rounded to the images' type, by way of the output. */
  store(job.output->data, job.output->dtype, 0, call->input_count > 3 ? *(const float *)tn_input_data(call, 3) : 0);
  for (size_t i = 0; i < (size_t)to[3]; i++) store(outside, dtype, i, (float)tn_tensor_number(job.output, 0));
  job.outside = outside;
  tn_call_parallel(call, (size_t)(to[0] * to[1]), THREAD_ELEMENTS / TN_MAX((size_t)(to[2] * to[3]), 1) + 1, warp_rows,
                   &job);
  return TN_OK;
}

#define WARP_OP(name, inputs)                                                                                          \
  TN_OP_ROW(TN_OP_BORROWS, name, "images: dtype, transforms: float32, output_shape: int32" inputs,                     \
            "transformed_images: dtype",                                                                               \
            "dtype: {floats, uint8, int32, int64}, interpolation: string, fill_mode: string = 'CONSTANT'", check_warp, \
            run_warp)

static const tn_op_def ops[] = {
    WARP_OP("ImageProjectiveTransformV2", ""),
    WARP_OP("ImageProjectiveTransformV3", ", fill_value: float32"),
};

tn_status tn_register_warp_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
