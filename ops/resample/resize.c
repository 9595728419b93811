/* The resizes: each only places the resampler's taps. Positions are worked out in float32, to round as TensorFlow's do.
 */
#include "ops/nn/staging.h"
#include "ops/resample/ops.h"
#include "ops/resample/resampler.h"
#include <math.h>
#include <string.h>

typedef struct filter {
  const char *name;
  float radius;
  float (*weight)(float distance, float radius);
} filter;

typedef struct resize_params {
  bool aligns_corners, centres_pixels, antialiases;
  const filter *filter;
} resize_params;

/* How one axis is stretched: output position p lies at input position p * step + start. */
typedef struct stretch {
  const resize_params *params;
  float step, start;
} stretch;

typedef struct resize_method {
  tn_resampling resampling;
  void (*place)(const stretch *how, const tn_resampled_axis *axis, size_t output);
  float (*most_taps)(const stretch *how, size_t inputs); /* to weigh */
} resize_method;

static float centre_of(const stretch *how) { return how->params->centres_pixels ? .5f : 0; }
static float position_of(const stretch *how, size_t output) {
  return tn_fused((float)output + centre_of(how), how->step, how->start);
}

/* The same, counted from the centre of the first pixel. */
static float index_of(const stretch *how, size_t output) {
  return tn_fused((float)output + centre_of(how), how->step, -centre_of(how));
}

static void place_nearest(const stretch *how, const tn_resampled_axis *axis, size_t output) {
  float position = position_of(how, output);
  axis->taps[output].input = tn_input_under(axis, how->params->aligns_corners ? roundf(position) : position);
}

static void place_bilinear(const stretch *how, const tn_resampled_axis *axis, size_t output) {
  tn_blend_at(axis, output, index_of(how, output));
}

static float four_taps(const stretch *how, size_t inputs) {
  (void)how;
  (void)inputs;
  return 4;
}

/* TensorFlow rounds positions to 1/1024. With centred pixels it drops the taps outside; otherwise the edge repeats. */
static void place_bicubic(const stretch *how, const tn_resampled_axis *axis, size_t output) {
  bool is_centred = how->params->centres_pixels;
  float position = index_of(how, output), whole = floorf(position);
  float share = rintf((position - whole) * 1024) / 1024;
  for (int i = 0; i < 4; i++) {
    float at = whole + (float)(i - 1), weight = tn_cubic_weight(fabsf((float)(i - 1) - share), is_centred ? -.5 : -.75);
    bool is_dropped = is_centred && (at < 0 || at >= (float)axis->inputs);
    axis->taps[4 * output + (size_t)i] = (tn_tap){tn_input_under(axis, at), is_dropped ? 0 : weight};
  }
  axis->counts[output] = 4;
  if (is_centred) tn_normalize_taps(axis, output);
}

static float area_taps(const stretch *how, size_t inputs) {
  (void)inputs;
  return ceilf(how->step) + 2;
}

static void place_area(const stretch *how, const tn_resampled_axis *axis, size_t output) {
  float begin = position_of(how, output), end = position_of(how, output + 1);
  tn_tap *taps = axis->taps + output * axis->most_taps;
  size_t count = 0;
  for (size_t i = (size_t)begin; (float)i < end && count < axis->most_taps; i++) {
    float covered = fminf((float)(i + 1), end) - fmaxf((float)i, begin);
    taps[count++] =
        (tn_tap){TN_MIN(i, axis->inputs - 1), (float)i < begin && (float)(i + 1) > end ? 1 : covered / how->step};
  }
  if (!count) taps[count++] = (tn_tap){tn_input_under(axis, begin), 1};
  axis->counts[output] = count;
}

static float lanczos(float x, float radius) {
  const float pi = (float)M_PI;
  if (x > radius) return 0;
  return x <= 1e-3f ? 1 : radius * sinf(pi * x) * sinf(pi * x / radius) / (pi * pi * x * x);
}

static float gaussian(float x, float radius) { return x >= radius ? 0 : expf(-4.5f * x * x / (radius * radius)); }
static float box(float x, float radius) { return x == radius / 2 ? .5f : (float)(x < radius / 2); }
static float triangle(float x, float radius) { return x < radius ? radius - x : 0; }
static float keys_cubic(float x, float radius) { return x >= radius ? 0 : tn_cubic_weight(x, -.5); }

static float mitchell_cubic(float x, float radius) {
  if (x >= radius) return 0;
  return x >= 1 ? ((-7.f / 18 * x + 2) * x - 10.f / 3) * x + 16.f / 9 : (7.f / 6 * x - 2) * x * x + 8.f / 9;
}

static const filter filters[] = {
    {"lanczos1", 1, lanczos},
    {"lanczos3", 3, lanczos},
    {"lanczos5", 5, lanczos},
    {"gaussian", 1.5f, gaussian},
    {"box", 1, box},
    {"triangle", 1, triangle},
    {"keyscubic", 2, keys_cubic},
    {"mitchellcubic", 2, mitchell_cubic},
};

static float widening(const stretch *how) { return how->params->antialiases ? fmaxf(how->step, 1) : 1; }

static float filter_taps(const stretch *how, size_t inputs) {
  return fminf(2 * ceilf(how->params->filter->radius * widening(how)) + 1, (float)inputs);
}

/* Taps past the filter's reach stay in with no weight, so that a NaN spreads as far as in TensorFlow. */
static void place_filter(const stretch *how, const tn_resampled_axis *axis, size_t output) {
  const filter *kernel = how->params->filter;
  float position = position_of(how, output), reach = kernel->radius * widening(how), narrowing = 1 / widening(how);
  bool is_inside = position >= 0 && position <= (float)axis->inputs;
  size_t first = is_inside ? tn_input_under(axis, ceilf(position - reach - .5f)) : 0;
  size_t last = tn_input_under(axis, position + reach - .5f);
  axis->counts[output] = TN_MIN(axis->most_taps, axis->inputs - first);
  for (size_t i = first; i < first + axis->counts[output]; i++) {
    float distance = fabsf(((float)i + .5f - position) * narrowing);
    axis->taps[output * axis->most_taps + i - first] =
        (tn_tap){i, is_inside && i <= last ? kernel->weight(distance, kernel->radius) : 0};
  }
  tn_normalize_taps(axis, output);
}

static tn_status read_stretch(tn_call *call, int number, const tn_resampled_axis *axis, stretch *how) {
  const resize_params *params = call->params;
  size_t ends = params->aligns_corners && axis->outputs > 1;
  *how = (stretch){params, (float)(axis->inputs - ends) / (float)(axis->outputs - ends), 0};
  if (!params->filter) return TN_OK;
  float scale = ((const float *)tn_input_data(call, 2))[number];
  TN_REQUIRE(call, scale > 0, "scale holds %g, but must be positive", scale);
  how->step = 1 / scale;
  how->start = -how->step * ((const float *)tn_input_data(call, 3))[number];
  return TN_OK;
}

static tn_status run_resize(tn_call *call) {
  const resize_method *method = tn_call_user(call);
  const tn_tensor *output = call->outputs[0];
  if (!output->count) return TN_OK;
  const int64_t *from = call->inputs[0]->shape.dims, *to = output->shape.dims;
  const void *images = tn_stage_input(call, 0, output->dtype, false);
  if (!images) return tn_call_status(call);
  if (method->resampling != TN_RESAMPLE_WEIGH && from[1] == to[1] && from[2] == to[2]) {
    memcpy(output->data, images, tn_tensor_bytes(output));
    return TN_OK;
  }
  tn_resampler resampler = {.method = method->resampling, .pixel_bytes = (size_t)to[3] * tn_dtype_sizes[output->dtype]};
  tn_resampled_axis *axes[] = {&resampler.y, &resampler.x};
  stretch stretches[2];
  for (int i = 0; i < 2; i++) {
    *axes[i] = (tn_resampled_axis){.inputs = (size_t)from[1 + i], .outputs = (size_t)to[1 + i]};
    TN_TRY(read_stretch(call, i, axes[i], &stretches[i]));
    if (method->most_taps) axes[i]->most_taps = (size_t)method->most_taps(&stretches[i], axes[i]->inputs);
  }
  TN_TRY(tn_resampler_allocate(call, &resampler));
  for (int i = 0; i < 2; i++)
    for (size_t at = 0; at < axes[i]->outputs; at++) method->place(&stretches[i], axes[i], at);
  tn_resample(call, &resampler, images, output->data, (size_t)to[0]);
  return TN_OK;
}

tn_status tn_require_images(tn_call *call) {
  tn_shape images = tn_input_shape(call, 0);
  TN_TRY(tn_require_rank(call, 0, 4));
  TN_REQUIRE(call, tn_shape_dim(images, 1) && tn_shape_dim(images, 2) && tn_shape_dim(images, 3),
             "%s has shape %s, but its height, width and channels must be positive", TN_INPUT_NAME(call, 0),
             TN_SHAPE_TEXT(images));
  return TN_OK;
}

tn_status tn_set_image_shape(tn_call *call, int64_t count, size_t size_input, int64_t least) {
  tn_shape size = tn_input_shape(call, size_input);
  TN_REQUIRE(call, tn_shape_compatible(size, TN_SHAPE(2)), "%s has shape %s, but must have [2]: a height and a width",
             TN_INPUT_NAME(call, size_input), TN_SHAPE_TEXT(size));
  const tn_tensor *value = tn_call_value(call, size_input);
  int64_t height = value ? tn_tensor_integer(value, 0) : TN_UNKNOWN;
  int64_t width = value ? tn_tensor_integer(value, 1) : TN_UNKNOWN;
  TN_REQUIRE(call, !value || (height >= least && width >= least), "%s is [%" PRId64 ", %" PRId64 "], but %s",
             TN_INPUT_NAME(call, size_input), height, width,
             least ? "both must be positive" : "neither may be negative");
  return tn_call_set_shape(call, 0, TN_SHAPE(count, height, width, tn_shape_dim(tn_input_shape(call, 0), 3)));
}

static tn_status check_resize(tn_call *call) {
  resize_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  params->aligns_corners = tn_call_bool(call, "align_corners");
  params->centres_pixels = tn_call_bool(call, "half_pixel_centers");
  TN_REQUIRE(call, !params->aligns_corners || !params->centres_pixels,
             "align_corners and half_pixel_centers must not both be true");
  TN_TRY(tn_require_images(call));
  return tn_set_image_shape(call, tn_shape_dim(tn_input_shape(call, 0), 0), 1, 1);
}

static tn_status check_scale_and_translate(tn_call *call) {
  TN_TRY(check_resize(call));
  resize_params *params = call->params;
  *params = (resize_params){.centres_pixels = true, .antialiases = tn_call_bool(call, "antialias")};
  tn_string name = tn_call_string(call, "kernel_type");
  for (const filter *kernel = filters; kernel < filters + TN_COUNT_OF(filters); kernel++)
    if (name.length == strlen(kernel->name) && !strncasecmp(name.bytes, kernel->name, name.length))
      params->filter = kernel;
  TN_REQUIRE(call, params->filter,
             "kernel_type must be lanczos1, lanczos3, lanczos5, gaussian, box, triangle, keyscubic or mitchellcubic");
  TN_TRY(tn_require_shape(call, 2, TN_SHAPE(2)));
  return tn_require_shape(call, 3, TN_SHAPE(2));
}

#define RESIZE_OP(name, inputs, type, attrs, check, ...)                                                               \
  TN_OP_ROW(TN_OP_BORROWS, name, "images: T, size: int32" inputs, "resized_images: " type,                             \
            "T: {floats, signed, uint8, uint16}, " attrs, check, run_resize,                                           \
            .user = (void *)&(const resize_method){__VA_ARGS__})

#define CORNERS "align_corners: bool = false"
#define CENTRES CORNERS ", half_pixel_centers: bool = false"

static const tn_op_def ops[] = {
    RESIZE_OP("ResizeBilinear", "", "float32", CENTRES, check_resize, TN_RESAMPLE_BLEND, place_bilinear, NULL),
    RESIZE_OP("ResizeNearestNeighbor", "", "T", CENTRES, check_resize, TN_RESAMPLE_PICK, place_nearest, NULL),
    RESIZE_OP("ResizeBicubic", "", "float32", CENTRES, check_resize, TN_RESAMPLE_WEIGH, place_bicubic, four_taps),
    RESIZE_OP("ResizeArea", "", "float32", CORNERS, check_resize, TN_RESAMPLE_WEIGH, place_area, area_taps),
    RESIZE_OP("ScaleAndTranslate", ", scale: float32, translation: float32", "float32",
              "kernel_type: string = 'lanczos3', antialias: bool = true", check_scale_and_translate, TN_RESAMPLE_WEIGH,
              place_filter, filter_taps),
};

tn_status tn_register_resize_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
