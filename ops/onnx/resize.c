/* OnnxResize: ONNX's Resize along any `axes`. The `amounts` are scales if they are floats, else sizes; only a crop
 * reads `starts` and `ends`. It places the resampler's taps, working in float32 to round as ONNX Runtime does. */
#include "ops/onnx/ops.h"
#include "ops/resample/resampler.h"
#include <math.h>
#include <string.h>

enum { X, AXES, AMOUNTS, STARTS, ENDS };

/* In the order of the attrs' choices. */
enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, HALF_PIXEL_SYMMETRIC, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, BY_SCALE };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct stretch {
  int64_t inputs, outputs;
  float scale, start, end;
  float length; /* the outputs, or what the scale makes of the inputs before that is rounded */
} stretch;

typedef struct resize_params {
  int mode, placing, rounding;
  bool antialiases, excludes_outside;
  float slope; /* of the cubic */
  stretch axes[];
} resize_params;

static float position_of(const resize_params *params, const stretch *axis, size_t output) {
  float at = (float)output, last = (float)(axis->inputs - 1), centred = (at + .5f) / axis->scale - .5f;
  switch (params->placing) {
  case HALF_PIXEL: return centred;
  case HALF_PIXEL_SYMMETRIC:
    return (float)axis->inputs / 2 * (1 - (float)axis->outputs / (axis->scale * (float)axis->inputs)) + centred;
  case PYTORCH_HALF_PIXEL: return axis->outputs > 1 ? centred : 0;
  case ALIGN_CORNERS: return axis->outputs > 1 ? at * last / (axis->length - 1) : 0;
  case ASYMMETRIC: return at / axis->scale;
  case TF_HALF_PIXEL: return (at + .5f) / axis->scale;
  default:
    if (axis->outputs == 1) return .5f * (axis->start + axis->end) * last;
    return axis->start * last + at * (axis->end - axis->start) * last / (axis->length - 1);
  }
}

static float nearest_to(const resize_params *params, const stretch *axis, float position) {
  switch (params->rounding) {
  case PREFER_FLOOR: return position - floorf(position) > .5f ? ceilf(position) : floorf(position);
  case PREFER_CEIL: return roundf(position);
  case FLOOR: return floorf(position);
  case CEIL: return ceilf(position);
  default: return axis->scale < 1 ? ceilf(position) : floorf(position);
  }
}

static float widening(const resize_params *params, const stretch *axis) {
  return params->antialiases ? fmaxf(1 / axis->scale, 1) : 1;
}

static void place_taps(const resize_params *params, const stretch *how, tn_resampling method,
                       const tn_resampled_axis *axis) {
  for (size_t output = 0; output < axis->outputs; output++) {
    float position = position_of(params, how, output);
    tn_tap *taps = axis->taps + output * axis->most_taps;
    if (method == TN_RESAMPLE_PICK) taps->input = tn_input_under(axis, nearest_to(params, how, position));
    if (method == TN_RESAMPLE_BLEND) tn_blend_at(axis, output, position);
    if (method != TN_RESAMPLE_WEIGH) continue;
    axis->counts[output] = axis->most_taps;
    for (size_t i = 0; i < axis->most_taps; i++) {
      float at = floorf(position) + 1 + (float)i - (float)axis->most_taps / 2;
      float distance = fabsf(at - position) / widening(params, how);
      float weight = params->mode == CUBIC ? tn_cubic_weight(distance, params->slope) : fmaxf(1 - distance, 0);
      bool is_dropped = params->excludes_outside && (at < 0 || at >= (float)axis->inputs);
      taps[i] = (tn_tap){tn_input_under(axis, at), is_dropped ? 0 : weight};
    }
    tn_normalize_taps(axis, output);
  }
}

static bool changes(const resize_params *params, int axis) {
  if (axis < 0) return false;
  const stretch *how = &params->axes[axis];
  return how->inputs != how->outputs || how->scale != 1 || how->start != 0 || how->end != 1;
}

/* Resamples along `axis`, and the one before it if that changes. The later axes have their new sizes already. */
static tn_status resample_pair(tn_call *call, int axis, const void *from, void *to) {
  static const stretch none = {1, 1, 1, 0, 1, 1};
  const resize_params *params = call->params;
  const tn_tensor *y = call->outputs[0];
  bool is_pair = changes(params, axis - 1);
  tn_resampler resampler = {.method = TN_RESAMPLE_WEIGH,
                            .pixel_bytes =
                                (size_t)tn_dims_product(y->shape, axis + 1, y->shape.rank) * tn_dtype_sizes[y->dtype]};
  if (params->mode == NEAREST) resampler.method = TN_RESAMPLE_PICK;
  if (params->mode == LINEAR && !params->antialiases) resampler.method = TN_RESAMPLE_BLEND;
  const stretch *stretches[] = {is_pair ? &params->axes[axis - 1] : &none, &params->axes[axis]};
  tn_resampled_axis *axes[] = {&resampler.y, &resampler.x};
  for (int i = 0; i < 2; i++) {
    size_t reach = (size_t)ceilf((params->mode == CUBIC ? 2.f : 1.f) * widening(params, stretches[i]));
    *axes[i] = (tn_resampled_axis){(size_t)stretches[i]->inputs, (size_t)stretches[i]->outputs, .most_taps = 2 * reach};
  }
  TN_TRY(tn_resampler_allocate(call, &resampler));
  for (int i = 0; i < 2; i++) place_taps(params, stretches[i], resampler.method, axes[i]);
  tn_resample(call, &resampler, from, to, (size_t)tn_dims_product(call->inputs[X]->shape, 0, axis - is_pair));
  return TN_OK;
}

static void fill_outside(const tn_call *call, int axis) {
  const resize_params *params = call->params;
  const stretch *how = &params->axes[axis];
  const tn_tensor *y = call->outputs[0];
  size_t inner = (size_t)tn_dims_product(y->shape, axis + 1, y->shape.rank);
  float value = (float)tn_call_float(call, "extrapolation_value");
  for (size_t run = 0; run < y->count / inner; run++) {
    float position = position_of(params, how, run % (size_t)how->outputs);
    if (position >= 0 && position <= (float)(how->inputs - 1)) continue;
    for (size_t i = 0; i < inner; i++) ((float *)y->data)[run * inner + i] = value;
  }
}

static tn_status run_resize(tn_call *call) {
  const resize_params *params = call->params;
  const tn_tensor *x = call->inputs[X], *y = call->outputs[0];
  if (!y->count) return TN_OK;
  int first = 0, rank = y->shape.rank;
  while (first < rank && !changes(params, first)) first++;
  if (first == rank) memcpy(y->data, x->data, tn_tensor_bytes(y));
  const void *from = x->data;
  for (int axis = rank - 1; axis >= first; axis--) {
    if (!changes(params, axis)) continue;
    int done = axis - changes(params, axis - 1);
    size_t inner_bytes = (size_t)tn_dims_product(y->shape, done, rank) * tn_dtype_sizes[y->dtype];
    void *to = done == first ? y->data : tn_call_memory(call, (size_t)tn_dims_product(x->shape, 0, done), inner_bytes);
    if (!to) return tn_call_status(call);
    TN_TRY(resample_pair(call, axis, from, to));
    from = to;
    axis = done;
  }
  for (int axis = 0; params->placing == CROP && axis < rank; axis++)
    if (changes(params, axis)) fill_outside(call, axis);
  return TN_OK;
}

static tn_status set_outputs(tn_call *call, stretch *axis, float scale, float outputs) {
  TN_REQUIRE(call, outputs >= 0 && outputs < 0x1p62f, "a scale of %g makes no size", scale);
  axis->scale = scale;
  axis->outputs = scale == 1 ? axis->inputs : (int64_t)outputs;
  return TN_OK;
}

static tn_status apply_scales(tn_call *call, stretch *const *named, size_t count, const tn_tensor *scales) {
  for (size_t i = 0; i < count; i++) {
    float scale = ((const float *)scales->data)[i];
    TN_REQUIRE(call, scale > 0, "scales holds %g, but must be positive", scale);
    if (named[i]->inputs >= 0) TN_TRY(set_outputs(call, named[i], scale, scale * (float)named[i]->inputs));
  }
  return TN_OK;
}

static tn_status apply_sizes(tn_call *call, stretch *const *named, size_t count, const tn_tensor *sizes) {
  int policy = tn_call_choice(call, "keep_aspect_ratio_policy");
  float common = policy == NOT_LARGER ? INFINITY : 0;
  bool are_known = true;
  for (size_t i = 0; i < count; i++) {
    int64_t size = tn_tensor_integer(sizes, i);
    TN_REQUIRE(call, size >= 0 && (named[i]->inputs || !size),
               "a size of %" PRId64 " is negative, or for an empty axis", size);
    named[i]->scale = size == named[i]->inputs ? 1 : (float)size / (float)named[i]->inputs;
    if (policy == STRETCH) named[i]->outputs = size;
    common = policy == NOT_LARGER ? fminf(common, named[i]->scale) : fmaxf(common, named[i]->scale);
    are_known &= named[i]->inputs >= 0;
  }
  for (size_t i = 0; policy != STRETCH && are_known && i < count; i++)
    TN_TRY(set_outputs(call, named[i], common, roundf(common * (float)named[i]->inputs)));
  return TN_OK;
}

static tn_status read_stretches(tn_call *call, resize_params *params, const tn_integers *axes) {
  stretch *named[TN_MAX_RANK];
  uint64_t seen = 0;
  for (int i = 0, axis; i < axes->count; i++) {
    TN_TRY(tn_resolve_axis(call, axes->items[i], tn_input_shape(call, X), &axis));
    TN_REQUIRE(call, !(seen >> axis & 1), "axes holds %d twice", axis);
    seen |= (uint64_t)1 << axis;
    named[i] = &params->axes[axis];
    named[i]->outputs = TN_UNKNOWN;
  }
  bool crops = params->placing == CROP, has_scales = call->inputs[AMOUNTS]->dtype == TN_FLOAT32;
  for (size_t i = AMOUNTS; i <= (crops ? ENDS : AMOUNTS); i++) TN_TRY(tn_require_shape(call, i, TN_SHAPE(axes->count)));
  const tn_tensor *amounts = tn_call_value(call, AMOUNTS);
  const tn_tensor *starts = crops ? tn_call_value(call, STARTS) : NULL,
                  *ends = crops ? tn_call_value(call, ENDS) : NULL;
  if (!amounts || axes->count <= 0) return TN_OK;
  TN_TRY(has_scales ? apply_scales(call, named, (size_t)axes->count, amounts)
                    : apply_sizes(call, named, (size_t)axes->count, amounts));
  for (int i = 0; i < axes->count; i++) {
    stretch *axis = named[i];
    bool is_fractional = has_scales && tn_call_bool(call, "fractional_lengths");
    axis->length = is_fractional ? axis->scale * (float)axis->inputs : (float)axis->outputs;
    axis->start = starts ? ((const float *)starts->data)[i] : 0;
    axis->end = ends ? ((const float *)ends->data)[i] : 1;
  }
  return TN_OK;
}

static tn_status check_resize(tn_call *call) {
  tn_shape x = tn_input_shape(call, X);
  tn_integers axes;
  TN_TRY(tn_read_vector(call, AXES, &axes));
  resize_params *params = tn_call_params(call, sizeof *params + (size_t)TN_MAX(x.rank, 0) * sizeof(stretch));
  if (!params) return tn_call_status(call);
  params->mode = tn_call_choice(call, "mode");
  params->placing = tn_call_choice(call, "coordinate_transformation_mode");
  params->rounding = tn_call_choice(call, "nearest_mode");
  params->antialiases = tn_call_bool(call, "antialias");
  params->excludes_outside = tn_call_bool(call, "exclude_outside");
  params->slope = (float)tn_call_float(call, "cubic_coeff_a");
  TN_REQUIRE(call, call->inputs[X]->dtype == TN_FLOAT32 || (params->mode == NEAREST && params->placing != CROP),
             "x is %s, but must be float32 to be interpolated or cropped", tn_dtype_name(call->inputs[X]->dtype));
  if (x.rank < 0 || !axes.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(x.rank));
  for (int i = 0; i < x.rank; i++) params->axes[i] = (stretch){x.dims[i], x.dims[i], 1, 0, 1, 0};
  TN_TRY(read_stretches(call, params, &axes));
  int64_t dims[TN_MAX_RANK];
  for (int i = 0; i < x.rank; i++) dims[i] = params->axes[i].outputs;
  return tn_call_set_shape(call, 0, (tn_shape){x.rank, dims});
}

tn_status tn_register_onnx_resize_op(tn_scope *s) {
  static const tn_op_def op = TN_OP_ROW(
      TN_OP_BORROWS, "OnnxResize", "x: T, axes: int64, amounts: Tamounts, starts: float32, ends: float32", "y: T",
      "T: {numbers, bool}, Tamounts: {float32, int64}, mode: {'nearest', 'linear', 'cubic'} = 'nearest', "
      "coordinate_transformation_mode: {'half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'align_corners', "
      "'asymmetric', 'tf_half_pixel_for_nn', 'tf_crop_and_resize'} = 'half_pixel', "
      "nearest_mode: {'round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil', 'by_scale'} = 'round_prefer_floor', "
      "keep_aspect_ratio_policy: {'stretch', 'not_larger', 'not_smaller'} = 'stretch', antialias: bool = false, "
      "exclude_outside: bool = false, fractional_lengths: bool = false, cubic_coeff_a: float = -0.75, "
      "extrapolation_value: float = 0",
      check_resize, run_resize);
  return tn_op_register_all(s, &op, 1);
}
