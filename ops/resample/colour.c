/* Hue, saturation and contrast. */
#include "ops/nn/staging.h"
#include "ops/resample/ops.h"
#include <math.h>

typedef struct colour {
  double parts[3];
} colour;

#define COLOUR_INLINE static inline __attribute__((always_inline))

COLOUR_INLINE double clamp(double x, double least, double most) {
  if (x < least) return least;
  return x > most ? most : x;
}

COLOUR_INLINE double largest(colour rgb) { return clamp(rgb.parts[0], TN_MAX(rgb.parts[1], rgb.parts[2]), INFINITY); }
COLOUR_INLINE double smallest(colour rgb) { return clamp(rgb.parts[0], -INFINITY, TN_MIN(rgb.parts[1], rgb.parts[2])); }

/* In sixths of a turn. */
COLOUR_INLINE double hue_of(colour rgb) {
  double red = rgb.parts[0], green = rgb.parts[1], blue = rgb.parts[2], most = largest(rgb),
         range = most - smallest(rgb);
  if (!(range > 0)) return 0;
  if (red == most) return (green - blue) / range + (green < blue ? 6 : 0);
  return green == most ? (blue - red) / range + 2 : (red - green) / range + 4;
}

COLOUR_INLINE double saturation_of(colour rgb) {
  return largest(rgb) > 0 ? (largest(rgb) - smallest(rgb)) / largest(rgb) : 0;
}

COLOUR_INLINE colour colour_of(double hue, double most, double range) {
  return (colour){{most - range * clamp(2 - fabs(hue - 3), 0, 1), most - range * clamp(fabs(hue - 2) - 1, 0, 1),
                   most - range * clamp(fabs(hue - 4) - 1, 0, 1)}};
}

COLOUR_INLINE colour to_hsv(colour rgb, double unused) {
  (void)unused;
  return (colour){{hue_of(rgb) * (1. / 6), saturation_of(rgb), largest(rgb)}};
}

COLOUR_INLINE colour to_rgb(colour hsv, double unused) {
  (void)unused;
  return colour_of(6 * hsv.parts[0], hsv.parts[2], hsv.parts[1] * hsv.parts[2]);
}

COLOUR_INLINE colour turn_hue(colour rgb, double turns) {
  double hue = hue_of(rgb) * (1. / 6) + turns;
  return colour_of(6 * (hue - floor(hue)), largest(rgb), largest(rgb) - smallest(rgb));
}

COLOUR_INLINE colour saturate(colour rgb, double scale) {
  return colour_of(hue_of(rgb), largest(rgb), largest(rgb) * clamp(saturation_of(rgb) * scale, 0, 1));
}

COLOUR_INLINE tn_status map_pixels(tn_call *call, colour (*map)(colour, double)) {
  tn_dtype dtype = tn_working_dtype(call->inputs[0]->dtype);
  const void *from = tn_stage_input(call, 0, dtype, false);
  void *to = from ? tn_stage_output(call, false) : NULL;
  if (!to) return tn_call_status(call);
  double amount = call->input_count > 1 ? tn_tensor_number(call->inputs[1], 0) : 0;
  size_t count = call->inputs[0]->count;
  if (dtype == TN_FLOAT64) {
    for (size_t i = 0; i < count / 3; i++) ((colour *)to)[i] = map(((const colour *)from)[i], amount);
    return TN_OK;
  }
  for (size_t i = 0; i < count; i += 3) {
    const float *pixel = (const float *)from + i;
    colour mapped = map((colour){{pixel[0], pixel[1], pixel[2]}}, amount);
#pragma GCC unroll 3
    for (size_t j = 0; j < 3; j++) ((float *)to)[i + j] = (float)mapped.parts[j];
  }
  return tn_unstage_output(call, to, false);
}

static tn_status run_to_hsv(tn_call *call) { return map_pixels(call, to_hsv); }
static tn_status run_to_rgb(tn_call *call) { return map_pixels(call, to_rgb); }
static tn_status run_hue(tn_call *call) { return map_pixels(call, turn_hue); }
static tn_status run_saturation(tn_call *call) { return map_pixels(call, saturate); }

/* Each channel of each image moves away from its mean. The first version also clamps. */
static tn_status run_contrast(tn_call *call) {
  const tn_tensor *images = call->inputs[0];
  if (!images->count) return TN_OK;
  size_t channels = (size_t)tn_shape_dim(images->shape, -1);
  size_t size = (size_t)tn_dims_product(images->shape, images->shape.rank - 3, images->shape.rank);
  const float *from = tn_stage_input(call, 0, TN_FLOAT32, false);
  float *to = from ? tn_stage_output(call, false) : NULL, factor = *(const float *)tn_input_data(call, 1);
  if (!to) return tn_call_status(call);
  for (size_t first = 0; first < images->count; first += size)
    for (size_t channel = 0; channel < channels; channel++) {
      double sum = 0;
      for (size_t i = first + channel; i < first + size; i += channels) sum += from[i];
      float mean = (float)(sum * (double)channels / (double)size);
      for (size_t i = first + channel; i < first + size; i += channels) to[i] = (from[i] - mean) * factor + mean;
    }
  if (call->input_count > 2) {
    double least = tn_tensor_number(call->inputs[2], 0), most = tn_tensor_number(call->inputs[3], 0);
    for (size_t i = 0; i < images->count; i++) to[i] = (float)clamp(to[i], least, most);
  }
  return tn_unstage_output(call, to, false);
}

static tn_status check_adjustment(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, call->input_count > 1 ? 3 : 1, TN_MAX_RANK));
  for (size_t i = 1; i < call->input_count; i++) TN_TRY(tn_require_rank(call, i, 0));
  return tn_check_like_input(call);
}

static tn_status check_colours(tn_call *call) {
  TN_TRY(check_adjustment(call));
  TN_REQUIRE(call, !tn_dims_differ(tn_shape_dim(tn_input_shape(call, 0), -1), 3),
             "images has shape %s, but must have 3 channels", TN_SHAPE_TEXT(tn_input_shape(call, 0)));
  return TN_OK;
}

#define ADJUST_OP(name, amount, check, kernel)                                                                         \
  TN_OP_ROW(TN_OP_BORROWS, name, "images: T, " amount ": float32", "output: T", "T: {float16, float32} = float32",     \
            check, kernel)

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "RGBToHSV", "images: T", "output: T", "T: {floats} = float32", check_colours, run_to_hsv),
    TN_OP_ROW(TN_OP_BORROWS, "HSVToRGB", "images: T", "output: T", "T: {floats} = float32", check_colours, run_to_rgb),
    ADJUST_OP("AdjustHue", "delta", check_colours, run_hue),
    ADJUST_OP("AdjustSaturation", "scale", check_colours, run_saturation),
    ADJUST_OP("AdjustContrastv2", "contrast_factor", check_adjustment, run_contrast),
    TN_OP_ROW(TN_OP_BORROWS, "AdjustContrast",
              "images: T, contrast_factor: float32, min_value: float32, max_value: float32", "output: float32",
              "T: {float32, float64, signed, uint8}", check_adjustment, run_contrast),
};

tn_status tn_register_colour_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
