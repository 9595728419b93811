/* OnnxGridSample and OnnxRoiAlign, with channels last. Each output pixel has taps of its own along each axis, so these
 * do not use the resampler. */

#include "ops/onnx/ops.h"
#include "ops/resample/resampler.h"
#include <math.h>
#include <string.h>

enum { THREAD_ELEMENTS = 8 * 1024, MOST_AXES = 3, MOST_SAMPLES = 1 << 16 };

/* In the order of the attrs' choices. */
enum { NEAREST, LINEAR, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

/* The inputs of a tap count floats. */
typedef struct tap_list {
  tn_tap *taps;
  size_t count;
} tap_list;

typedef struct pixel {
  float *values;
  size_t channels;
  bool takes_most; /* of the weighted inputs, in place of their sum */
} pixel;

/* Takes in each combination of a tap from each of `count` axes. */
static void gather(const pixel *to, const tap_list *axes, size_t count, const float *from, float weight) {
  float *restrict values = to->values;
  for (const tn_tap *tap = axes->taps; tap < axes->taps + axes->count; tap++) {
    const float *inputs = from + tap->input;
    float share = weight * tap->weight;
    if (count > 1)
      gather(to, axes + 1, count - 1, inputs, share);
    else if (to->takes_most)
      for (size_t i = 0; i < to->channels; i++) values[i] = TN_MAX(values[i], inputs[i] * share);
    else
      for (size_t i = 0; i < to->channels; i++) values[i] += inputs[i] * share;
  }
}

typedef struct grid_job {
  const tn_call *call;
  int mode, padding;
  bool aligns_corners;
} grid_job;

static float bring_inside(const grid_job *job, float at, float length) {
  if (job->padding == ZEROS) return at;
  float low = job->aligns_corners ? 0 : -.5f, span = job->aligns_corners ? length - 1 : length;
  if (job->padding == REFLECTION && (at < low || at > low + span))
    at = low + span - fabsf(fmodf(fabsf(at - low), 2 * span) - span);
  return at > 0 ? TN_MIN(at, length - 1) : 0;
}

static inline void place_on_grid(const grid_job *job, float coordinate, size_t size, size_t step, tap_list *list) {
  float length = (float)(int64_t)size;
  float position = job->aligns_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  if (job->mode != CUBIC) position = bring_inside(job, position, length);
  float first = job->mode == NEAREST ? rintf(position) : floorf(position) - (float)(job->mode == CUBIC);
  for (int i = 0; i < 1 << job->mode; i++) {
    float at = first + (float)i, distance = fabsf(at - position);
    float weight = job->mode == CUBIC ? tn_cubic_weight(distance, -.75) : 1 - distance;
    if (job->mode == CUBIC) at = bring_inside(job, at, length);
    if (at >= 0 && at < length && size)
      list->taps[list->count++] =
          (tn_tap){TN_MIN((size_t)(int64_t)at, size - 1) * step, job->mode == NEAREST ? 1 : weight};
  }
}

static void sample_points(size_t begin, size_t end, size_t thread, void *user) {
  (void)thread;
  const grid_job *job = user;
  const tn_tensor *x = job->call->inputs[0], *y = job->call->outputs[0];
  size_t rank = (size_t)x->shape.rank - 2, channels = (size_t)tn_shape_dim(x->shape, -1);
  size_t points = y->count / channels / (size_t)y->shape.dims[0];
  for (size_t point = begin; point < end; point++) {
    const float *coordinates = (const float *)job->call->inputs[1]->data + point * rank;
    tn_tap taps[MOST_AXES][4];
    tap_list axes[MOST_AXES] = {{taps[0], 0}, {taps[1], 0}, {taps[2], 0}};
    size_t step = channels;
    for (size_t i = 0; i < rank; i++) {
      size_t size = (size_t)x->shape.dims[rank - i];
      place_on_grid(job, coordinates[i], size, step, &axes[rank - 1 - i]);
      step *= size;
    }
    pixel to = {memset((float *)y->data + point * channels, 0, channels * sizeof(float)), channels, false};
    gather(&to, axes, rank, (const float *)x->data + point / points * step, 1);
  }
}

static tn_status check_grid(tn_call *call) {
  TN_TRY(tn_require_ranks(call, 0, 3, MOST_AXES + 2));
  TN_TRY(tn_require_ranks(call, 1, 3, MOST_AXES + 2));
  tn_shape x = tn_input_shape(call, 0), grid = tn_input_shape(call, 1);
  if (x.rank < 0 || grid.rank < 0) return tn_call_set_shape(call, 0, tn_shape_of_rank(TN_MAX(x.rank, grid.rank)));
  TN_REQUIRE(call,
             x.rank == grid.rank && !tn_dims_differ(x.dims[0], grid.dims[0]) &&
                 !tn_dims_differ(tn_shape_dim(grid, -1), x.rank - 2),
             "grid has shape %s, which does not fit images of shape %s, with channels last", TN_SHAPE_TEXT(grid),
             TN_SHAPE_TEXT(x));
  tn_dims dims;
  tn_dims_copy(&dims, grid);
  dims.items[dims.rank - 1] = tn_shape_dim(x, -1);
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status run_grid(tn_call *call) {
  const tn_tensor *y = call->outputs[0];
  if (!y->count) return TN_OK;
  grid_job job = {call, tn_call_choice(call, "mode"), tn_call_choice(call, "padding_mode"),
                  tn_call_bool(call, "align_corners")};
  size_t channels = (size_t)tn_shape_dim(y->shape, -1);
  tn_call_parallel(call, y->count / channels, THREAD_ELEMENTS / channels + 1, sample_points, &job);
  return TN_OK;
}

/* A region along one axis: bins of `width`, each with `samples` places. */
typedef struct region_axis {
  size_t size, step, samples;
  float start, width;
} region_axis;

static tn_status read_region(tn_call *call, const float *corners, int64_t bins, region_axis *axis) {
  bool is_centred = tn_call_bool(call, "half_pixel");
  float scale = (float)tn_call_float(call, "spatial_scale"), shift = is_centred ? .5f : 0;
  axis->start = corners[0] * scale - shift;
  float extent = corners[2] * scale - shift - axis->start;
  axis->width = (is_centred ? extent : fmaxf(extent, 1)) / (float)bins;
  int64_t ratio = tn_call_int(call, "sampling_ratio");
  float samples = ratio > 0 ? (float)ratio : fmaxf(ceilf(axis->width), 0);
  TN_REQUIRE(call, samples <= MOST_SAMPLES, "a bin has %g samples along an axis, but may have %d", samples,
             MOST_SAMPLES);
  axis->samples = (size_t)samples;
  return TN_OK;
}

/* Returns whether a sample lay outside, where it counts as zero. */
static bool place_in_bin(const region_axis *axis, size_t bin, tap_list *list) {
  list->count = 0;
  for (size_t i = 0; i < axis->samples; i++) {
    float at = axis->start + (float)bin * axis->width + ((float)i + .5f) * axis->width / (float)axis->samples;
    if (!(at >= -1 && at <= (float)axis->size) || !axis->size) continue;
    at = fminf(fmaxf(at, 0), (float)(axis->size - 1));
    size_t low = TN_MIN((size_t)at, axis->size - 1);
    list->taps[list->count++] = (tn_tap){low * axis->step, 1 - (at - (float)low)};
    list->taps[list->count++] = (tn_tap){TN_MIN(low + 1, axis->size - 1) * axis->step, at - (float)low};
  }
  return list->count < 2 * axis->samples || !list->count;
}

static tn_status pool_region(tn_call *call, size_t region, tn_blob *room) {
  const int64_t *from = call->inputs[0]->shape.dims, *to = call->outputs[0]->shape.dims;
  const float *corners = (const float *)tn_input_data(call, 1) + 4 * region;
  int64_t image = tn_tensor_integer(call->inputs[2], region);
  TN_REQUIRE(call, image >= 0 && image < from[0], "batch_indices holds %" PRId64 ", but there are %" PRId64 " images",
             image, from[0]);
  size_t channels = (size_t)from[3], bins = (size_t)(to[1] * to[2]);
  region_axis y = {(size_t)from[1], .step = (size_t)from[2] * channels}, x = {(size_t)from[2], .step = channels};
  TN_TRY(read_region(call, corners + 1, to[1], &y));
  TN_TRY(read_region(call, corners, to[2], &x));
  room->length = 0;
  tn_tap *taps = tn_blob_extend(call, room, (2 * (y.samples + x.samples) + 1) * sizeof *taps);
  if (!taps) return tn_call_status(call);
  tap_list axes[] = {{taps, 0}, {taps + 2 * y.samples, 0}};
  pixel out = {(float *)call->outputs[0]->data + region * bins * channels, channels, tn_call_is(call, "mode", "max")};
  for (size_t bin = 0; bin < bins; bin++, out.values += channels) {
    TN_TRY(tn_call_poll(call));
    bool has_zero = place_in_bin(&y, bin / (size_t)to[2], &axes[0]);
    has_zero |= place_in_bin(&x, bin % (size_t)to[2], &axes[1]);
    for (size_t i = 0; i < channels; i++) out.values[i] = out.takes_most && !has_zero ? -INFINITY : 0;
    gather(&out, axes, 2, (const float *)tn_input_data(call, 0) + (size_t)image * y.size * y.step,
           out.takes_most ? 1 : 1 / (float)TN_MAX(y.samples * x.samples, 1));
  }
  return TN_OK;
}

static tn_status check_regions(tn_call *call) {
  int64_t height = tn_call_int(call, "output_height"), width = tn_call_int(call, "output_width");
  TN_REQUIRE(call, height > 0 && width > 0, "output_height and output_width must be positive");
  TN_TRY(tn_require_rank(call, 0, 4));
  TN_TRY(tn_require_rank(call, 2, 1));
  int64_t count = tn_shape_dim(tn_input_shape(call, 2), 0);
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(count, 4)));
  return tn_call_set_shape(call, 0, TN_SHAPE(count, height, width, tn_shape_dim(tn_input_shape(call, 0), 3)));
}

static tn_status run_regions(tn_call *call) {
  tn_blob room = {0};
  for (size_t i = 0; call->outputs[0]->count && i < tn_input_size(call, 2); i++) TN_TRY(pool_region(call, i, &room));
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(
        TN_OP_BORROWS, "OnnxGridSample", "x: float32, grid: float32", "y: float32",
        "mode: {'nearest', 'linear', 'cubic'} = 'linear', padding_mode: {'zeros', 'border', 'reflection'} = 'zeros', "
        "align_corners: bool = false",
        check_grid, run_grid),
    TN_OP_ROW(TN_OP_BORROWS, "OnnxRoiAlign", "x: float32, rois: float32, batch_indices: int64", "y: float32",
              "mode: {'avg', 'max'} = 'avg', output_height: int = 1, output_width: int = 1, sampling_ratio: int = 0, "
              "spatial_scale: float = 1, half_pixel: bool = true",
              check_regions, run_regions),
};

tn_status tn_register_onnx_sample_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
