/* CropAndResize and ExtractGlimpse. */
#include "ops/nn/staging.h"
#include "ops/resample/ops.h"
#include "ops/resample/resampler.h"
#include <math.h>
#include <string.h>

static tn_status check_crop(tn_call *call) {
  TN_TRY(tn_require_images(call));
  tn_shape boxes = tn_input_shape(call, 1), images = tn_input_shape(call, 2);
  /* TensorFlow takes no boxes in any shape. */
  if (tn_shape_is_known(boxes) && !tn_input_size(call, 1) && !tn_input_size(call, 2))
    return tn_set_image_shape(call, 0, 3, 1);
  if (!tn_shape_equal(boxes, TN_SHAPE(TN_UNKNOWN))) TN_TRY(tn_require_shape(call, 1, TN_SHAPE(TN_UNKNOWN, 4)));
  TN_TRY(tn_require_shape(call, 2, TN_SHAPE(tn_shape_dim(boxes, 0))));
  return tn_set_image_shape(call, TN_MAX(tn_shape_dim(boxes, 0), tn_shape_dim(images, 0)), 3, 1);
}

/* The outputs of an axis that lie on the image. */
typedef struct span {
  size_t begin, end;
} span;

static span place_crop(const tn_resampled_axis *axis, float first, float last) {
  float reach = (float)(axis->inputs - 1), step = (last - first) * reach / (float)TN_MAX(axis->outputs - 1, 1);
  span inside = {0, 0};
  for (size_t i = 0; i < axis->outputs; i++) {
    float position = axis->outputs > 1 ? tn_fused(first, reach, (float)i * step) : .5f * (first + last) * reach;
    if (position >= 0 && position <= reach) inside = (span){inside.end ? inside.begin : i, i + 1};
    if (axis->most_taps == 1)
      axis->taps[i].input = tn_input_under(axis, roundf(position));
    else
      tn_blend_at(axis, i, position);
  }
  return inside;
}

static void fill(float *to, size_t begin, size_t end, float value) {
  for (size_t i = begin; i < end; i++) to[i] = value;
}

static tn_status run_crop(tn_call *call) {
  const int64_t *from = call->inputs[0]->shape.dims, *to = call->outputs[0]->shape.dims;
  if (!to[0]) return TN_OK;
  size_t channels = (size_t)to[3], row_size = (size_t)to[2] * channels;
  tn_resampler resampler = {.method = tn_call_is(call, "method", "nearest") ? TN_RESAMPLE_PICK : TN_RESAMPLE_BLEND,
                            .pixel_bytes = channels * sizeof(float),
                            .y = {.inputs = (size_t)from[1], .outputs = (size_t)to[1]},
                            .x = {.inputs = (size_t)from[2], .outputs = (size_t)to[2]}};
  const float *images = tn_stage_input(call, 0, TN_FLOAT32, false), *box = tn_input_data(call, 1);
  if (!images) return tn_call_status(call);
  TN_TRY(tn_resampler_allocate(call, &resampler));
  float outside = (float)tn_call_float(call, "extrapolation_value"), *crop = tn_call_output(call, 0);
  for (int64_t i = 0; i < to[0]; i++, box += 4) {
    int32_t image = ((const int32_t *)tn_input_data(call, 2))[i];
    TN_TRY(tn_call_poll(call));
    TN_REQUIRE(call, image >= 0 && image < from[0], "box_ind[%" PRId64 "] is %d, but there are %" PRId64 " images", i,
               image, from[0]);
    TN_REQUIRE(call, isfinite(box[0]) && isfinite(box[1]) && isfinite(box[2]) && isfinite(box[3]),
               "boxes[%" PRId64 "] is not finite", i);
    span rows = place_crop(&resampler.y, box[0], box[2]), columns = place_crop(&resampler.x, box[1], box[3]);
    tn_resample(call, &resampler, images + image * from[1] * from[2] * from[3], crop, 1);
    for (size_t y = 0; y < resampler.y.outputs; y++, crop += row_size) {
      span kept = y >= rows.begin && y < rows.end ? columns : (span){0, 0};
      fill(crop, 0, kept.begin * channels, outside);
      fill(crop, kept.end * channels, row_size, outside);
    }
  }
  return TN_OK;
}

typedef enum noise { ZERO, UNIFORM, GAUSSIAN } noise;

static tn_status check_glimpse(tn_call *call) {
  noise *kind = tn_call_params(call, sizeof *kind);
  if (!kind) return tn_call_status(call);
  bool is_uniform = tn_call_bool(call, "uniform_noise"), is_unnamed = tn_call_is(call, "noise", "");
  if (tn_call_is(call, "noise", "uniform") || (is_unnamed && is_uniform)) *kind = UNIFORM;
  if (tn_call_is(call, "noise", "gaussian") || (is_unnamed && !is_uniform)) *kind = GAUSSIAN;
  TN_REQUIRE(call, *kind != ZERO || tn_call_is(call, "noise", "zero"), "noise must be uniform, gaussian or zero");
  TN_REQUIRE(call, !is_uniform || *kind == UNIFORM, "uniform_noise is true, but noise is not uniform");
  TN_TRY(tn_require_images(call));
  int64_t count = tn_shape_dim(tn_input_shape(call, 0), 0);
  TN_TRY(tn_require_shape(call, 2, TN_SHAPE(count, 2)));
  return tn_set_image_shape(call, count, 1, 0);
}

/* Where a glimpse starts on one axis. The second version reads offsets that are not both normalised and centred as
 * those of the corner. */
static int64_t glimpse_start(const tn_call *call, float offset, int64_t length, int64_t size) {
  bool is_normalized = tn_call_bool(call, "normalized"), is_centred = tn_call_bool(call, "centered");
  bool is_middle = !*(const bool *)tn_call_user(call) || (is_normalized && is_centred);
  if (is_normalized) offset *= (float)length;
  if (is_centred) offset = (is_middle ? offset / 2 : offset) + (float)length / 2;
  if (is_middle) offset -= (float)size / 2;
  return (int64_t)fminf(fmaxf(offset, (float)-size), (float)length);
}

static double draw(uint64_t *state) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (double)((*state >> 11) + 1) * 0x1p-53;
}

/* Fills one channel with noise that has the range of the image's, and its mean and deviation if it is Gaussian. */
static void fill_with_noise(noise kind, float *glimpse, size_t count, const float *image, size_t pixels, size_t step,
                            uint64_t *state) {
  double least = image[0], most = image[0], mean = 0, variance = 0;
  for (size_t i = 0; i < pixels; i++) {
    least = fmin(least, image[i * step]);
    most = fmax(most, image[i * step]);
    mean += image[i * step] / (double)pixels;
  }
  for (size_t i = 0; i < pixels; i++) variance += pow(image[i * step] - mean, 2) / (double)pixels;
  for (size_t i = 0; i < count; i++) {
    double chance = draw(state), value = least + chance * (most - least);
    if (kind == GAUSSIAN) value = mean + sqrt(-2 * variance * log(chance)) * cos(2 * M_PI * draw(state));
    glimpse[i * step] = (float)fmin(fmax(value, least), most);
  }
}

static tn_status run_glimpse(tn_call *call) {
  const int64_t *from = call->inputs[0]->shape.dims, *to = call->outputs[0]->shape.dims;
  const float *image = tn_input_data(call, 0), *offsets = tn_input_data(call, 2);
  float *glimpse = tn_call_output(call, 0);
  noise kind = *(const noise *)call->params;
  int64_t channels = to[3];
  uint64_t state = 0;
  if (!call->outputs[0]->count) return TN_OK;
  memset(glimpse, 0, tn_tensor_bytes(call->outputs[0]));
  for (int64_t i = 0; i < to[0]; i++, image += from[1] * from[2] * channels, glimpse += to[1] * to[2] * channels) {
    int64_t top = glimpse_start(call, offsets[2 * i], from[1], to[1]);
    int64_t left = glimpse_start(call, offsets[2 * i + 1], from[2], to[2]);
    bool sticks_out = top < 0 || left < 0 || top + to[1] > from[1] || left + to[2] > from[2];
    for (int64_t channel = 0; sticks_out && kind != ZERO && channel < channels; channel++)
      fill_with_noise(kind, glimpse + channel, (size_t)(to[1] * to[2]), image + channel, (size_t)(from[1] * from[2]),
                      (size_t)channels, &state);
    int64_t x = TN_MAX(left, 0), width = TN_MIN(left + to[2], from[2]) - x;
    for (int64_t y = TN_MAX(top, 0); width > 0 && y < TN_MIN(top + to[1], from[1]); y++)
      memcpy(glimpse + ((y - top) * to[2] + x - left) * channels, image + (y * from[2] + x) * channels,
             (size_t)(width * channels) * sizeof(float));
  }
  return TN_OK;
}

#define GLIMPSE_OP(name, is_second_version)                                                                            \
  TN_OP_ROW(TN_OP_BORROWS, name, "input: float32, size: int32, offsets: float32", "glimpse: float32",                  \
            "centered: bool = true, normalized: bool = true, uniform_noise: bool = true, noise: string = 'uniform'",   \
            check_glimpse, run_glimpse, .user = (void *)&(const bool){is_second_version})

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "CropAndResize", "image: T, boxes: float32, box_ind: int32, crop_size: int32",
              "crops: float32",
              "T: {float16, float32, float64, signed, uint8, uint16}, method: {'bilinear', 'nearest'} = 'bilinear', "
              "extrapolation_value: float = 0",
              check_crop, run_crop),
    GLIMPSE_OP("ExtractGlimpse", false),
    GLIMPSE_OP("ExtractGlimpseV2", true),
};

tn_status tn_register_crop_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
