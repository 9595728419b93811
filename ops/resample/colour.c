/* Hue, saturation and contrast. */
#include "ops/nn/staging.h"
#include "ops/resample/ops.h"
#include <math.h>

/* Two pixels are worked on at once, and with no branch, since colours cannot be predicted. */
typedef double pair __attribute__((vector_size(16)));
typedef int64_t pair_mask __attribute__((vector_size(16)));

typedef struct colour {
  pair parts[3];
} colour;

#define COLOUR_INLINE static inline __attribute__((always_inline))

static const pair zero = {0, 0}, one = {1, 1};

COLOUR_INLINE pair choose(pair_mask mask, pair yes, pair no) {
  return (pair)((mask & (pair_mask)yes) | (~mask & (pair_mask)no));
}

COLOUR_INLINE pair greater(pair a, pair b) { return choose(b > a, b, a); }
COLOUR_INLINE pair lesser(pair a, pair b) { return choose(b < a, b, a); }
COLOUR_INLINE pair distance(pair a, double b) { return (pair)((pair_mask)(a - b) & INT64_MAX); }
COLOUR_INLINE pair as_share(pair x) { return lesser(greater(x, zero), one); }
COLOUR_INLINE pair largest(colour rgb) { return greater(greater(rgb.parts[0], rgb.parts[1]), rgb.parts[2]); }
COLOUR_INLINE pair range_of(colour rgb) {
  return largest(rgb) - lesser(lesser(rgb.parts[0], rgb.parts[1]), rgb.parts[2]);
}

/* In sixths of a turn. */
COLOUR_INLINE pair hue_of(colour rgb) {
  pair red = rgb.parts[0], green = rgb.parts[1], blue = rgb.parts[2], most = largest(rgb), range = range_of(rgb);
  pair way = choose(red == most, green - blue, choose(green == most, blue - red + 2 * range, red - green + 4 * range));
  return choose(range > 0, choose(way < 0, way + 6 * range, way) / range, zero);
}

COLOUR_INLINE pair saturation_of(colour rgb) { return choose(largest(rgb) > 0, range_of(rgb) / largest(rgb), zero); }

COLOUR_INLINE colour colour_of(pair hue, pair most, pair range) {
  return (colour){{most - range * as_share(2 - distance(hue, 3)), most - range * as_share(distance(hue, 2) - 1),
                   most - range * as_share(distance(hue, 4) - 1)}};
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
  pair hue = hue_of(rgb) + 6 * (turns - floor(turns));
  return colour_of(choose(hue >= 6, hue - 6, hue), largest(rgb), range_of(rgb));
}

COLOUR_INLINE colour saturate(colour rgb, double scale) {
  return colour_of(hue_of(rgb), largest(rgb), largest(rgb) * as_share(saturation_of(rgb) * scale));
}

/* An odd pixel at the end is paired with itself. */
#define MAP_PIXELS(type)                                                                                               \
  for (size_t i = 0; i < count; i += 6) {                                                                              \
    const type *x = (const type *)from + i;                                                                            \
    size_t next = i + 3 < count ? 3 : 0;                                                                               \
    colour mapped = map((colour){{{x[0], x[next]}, {x[1], x[next + 1]}, {x[2], x[next + 2]}}}, amount);                \
    _Pragma("GCC unroll 6") for (size_t j = 0; j < 6; j++)((type *)to)[i + j / 3 * next + j % 3] =                     \
        (type)mapped.parts[j % 3][j / 3];                                                                              \
  }

COLOUR_INLINE tn_status map_pixels(tn_call *call, colour (*map)(colour, double)) {
  tn_dtype dtype = tn_working_dtype(call->inputs[0]->dtype);
  const void *from = tn_stage_input(call, 0, dtype, false);
  void *to = from ? tn_stage_output(call, false) : NULL;
  if (!to) return tn_call_status(call);
  double amount = call->input_count > 1 ? tn_tensor_number(call->inputs[1], 0) : 0;
  size_t count = call->inputs[0]->count;
  if (dtype == TN_FLOAT64) {
    MAP_PIXELS(double)
  } else {
    MAP_PIXELS(float)
  }
  return tn_unstage_output(call, to, false);
}

static tn_status run_to_hsv(tn_call *call) { return map_pixels(call, to_hsv); }
static tn_status run_to_rgb(tn_call *call) { return map_pixels(call, to_rgb); }
static tn_status run_hue(tn_call *call) { return map_pixels(call, turn_hue); }
static tn_status run_saturation(tn_call *call) { return map_pixels(call, saturate); }

static float mean_of(const float *x, size_t count, size_t step) {
  pair sums = zero, others = zero;
  size_t i = 0;
  for (; i + 4 <= count; i += 4, x += 4 * step) {
    sums += (pair){x[0], x[step]};
    others += (pair){x[2 * step], x[3 * step]};
  }
  for (size_t j = 0; i + j < count; j++) sums[0] += x[j * step];
  sums += others;
  return (float)((sums[0] + sums[1]) / (double)count);
}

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
      float mean = mean_of(from + first + channel, size / channels, channels);
      for (size_t i = first + channel; i < first + size; i += channels) to[i] = (from[i] - mean) * factor + mean;
    }
  if (call->input_count > 2) {
    float least = *(const float *)tn_input_data(call, 2), most = *(const float *)tn_input_data(call, 3);
    for (size_t i = 0; i < images->count; i++) to[i] = TN_MIN(most, TN_MAX(least, to[i]));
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
