#include "ops/nn/window.h"
#include "ops/nn/ops.h"
#include <inttypes.h>
#include <string.h>

enum { BATCH, HEIGHT, WIDTH, CHANNELS };

/* Leaves room to add a few lengths without overflow. */
#define MAX_LENGTH (INT64_MAX / 8)

bool tn_call_channels_first(const tn_call *call) {
  const tn_attr *format = tn_call_attr(call, "data_format");
  return format && format->as.string.bytes[1] == 'C';
}

static int position_of(int axis, bool channels_first) {
  return channels_first ? (const int[]){0, 2, 3, 1}[axis] : axis;
}

tn_status tn_window_read_list(tn_call *call, const char *name, int64_t values[4]) {
  const tn_attr *attr = tn_call_attr(call, name);
  for (int axis = 0; axis < 4; axis++) values[axis] = 1;
  if (!attr) return TN_OK;
  if (attr->count != 4)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "attr %s has %zu values, but must have 4", name, attr->count);
  bool channels_first = tn_call_channels_first(call);
  for (int axis = 0; axis < 4; axis++) {
    int64_t value = attr->as.integers[position_of(axis, channels_first)];
    if (value < 1 || value > INT32_MAX)
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "attr %s holds %" PRId64 ", but its values must be from 1 to %d",
                          name, value, INT32_MAX);
    values[axis] = value;
  }
  return TN_OK;
}

static tn_status read_steps(tn_call *call, const char *name, int64_t *y, int64_t *x) {
  int64_t values[4];
  TN_TRY(tn_window_read_list(call, name, values));
  if (values[BATCH] != 1 || values[CHANNELS] != 1)
    return tn_call_fail(call, TN_UNSUPPORTED,
                        "attr %s is %" PRId64 " for the batch and %" PRId64 " for the channels, but both must be 1",
                        name, values[BATCH], values[CHANNELS]);
  *y = values[HEIGHT];
  *x = values[WIDTH];
  return TN_OK;
}

static tn_status read_paddings(tn_call *call, bool is_explicit, tn_window *window) {
  const tn_attr *attr = tn_call_attr(call, "explicit_paddings");
  size_t count = attr ? attr->count : 0;
  if (count != (is_explicit ? 8 : 0))
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "attr explicit_paddings has %zu values, but must have 8 if padding is EXPLICIT, else none",
                        count);
  for (size_t i = 0; i < count; i++) {
    int axis = (int)i / 2;
    int64_t value = attr->as.integers[2 * position_of(axis, window->channels_first) + i % 2];
    if (value < 0 || value > INT32_MAX)
      return tn_call_fail(call, TN_INVALID_ARGUMENT,
                          "attr explicit_paddings holds %" PRId64 ", but its values must be from 0 to %d", value,
                          INT32_MAX);
    tn_window_axis *padded = axis == HEIGHT ? &window->y : &window->x;
    if (axis == HEIGHT || axis == WIDTH)
      *(i % 2 ? &padded->after : &padded->before) = value;
    else if (value)
      return tn_call_fail(call, TN_UNSUPPORTED,
                          "attr explicit_paddings holds %" PRId64 " for the batch or the channels, which must have 0",
                          value);
  }
  return TN_OK;
}

tn_status tn_window_count_outputs(tn_call *call, const char *name, bool is_same, tn_window_axis *axis) {
  int64_t reach = 0;
  if (axis->taps == 0)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the window's %s is 0, but must be positive", name);
  if (axis->input > MAX_LENGTH || !tn_size_multiply(axis->taps - 1, axis->dilation, &reach) || reach > MAX_LENGTH)
    return tn_call_fail(call, TN_LIMIT_EXCEEDED, "the %s of the image or the dilated window is over %" PRId64, name,
                        MAX_LENGTH);
  axis->output = TN_UNKNOWN;
  if (axis->input < 0) return TN_OK;
  if (is_same) axis->output = (axis->input + axis->stride - 1) / axis->stride;
  if (axis->taps < 0) return TN_OK;
  if (is_same) {
    int64_t padding = TN_MAX(tn_window_span(axis, axis->output) - axis->input, 0);
    axis->before = padding / 2;
    axis->after = padding - axis->before;
    return TN_OK;
  }
  /* As in TensorFlow, a window that is only a little too large gives an empty output. */
  int64_t padded = axis->input + axis->before + axis->after;
  axis->output = (padded - (reach + 1) + axis->stride) / axis->stride;
  if (axis->output >= 0) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT,
                      "the window spans a %s of %" PRId64 ", but must fit the padded image's %" PRId64, name, reach + 1,
                      padded);
}

tn_status tn_window_read(tn_call *call, const char *name, tn_shape images, int64_t height, int64_t width,
                         tn_window *window) {
  TN_TRY(tn_require_rank_of(call, name, images, 4));
  bool first = tn_call_channels_first(call);
  *window = (tn_window){.batch = tn_shape_dim(images, 0),
                        .channels = tn_shape_dim(images, position_of(CHANNELS, first)),
                        .y = {.input = tn_shape_dim(images, position_of(HEIGHT, first)), .taps = height},
                        .x = {.input = tn_shape_dim(images, position_of(WIDTH, first)), .taps = width},
                        .channels_first = first};
  const tn_attr *padding = tn_call_attr(call, "padding");
  bool is_same = tn_attr_is(padding, "SAME");
  TN_TRY(read_steps(call, "strides", &window->y.stride, &window->x.stride));
  TN_TRY(read_steps(call, "dilations", &window->y.dilation, &window->x.dilation));
  TN_TRY(read_paddings(call, tn_attr_is(padding, "EXPLICIT"), window));
  TN_TRY(tn_window_count_outputs(call, "height", is_same, &window->y));
  return tn_window_count_outputs(call, "width", is_same, &window->x);
}

tn_shape tn_window_shape(const tn_window *window, int64_t height, int64_t width, int64_t channels, int64_t dims[4]) {
  const int64_t values[] = {window->batch, height, width, channels};
  for (int axis = 0; axis < 4; axis++) dims[position_of(axis, window->channels_first)] = values[axis];
  return (tn_shape){4, dims};
}

/* Where the first tap of an output lies. */
typedef struct corner {
  int64_t image, y, x;
} corner;

static corner corner_of(const tn_window *window, size_t output) {
  int64_t row = (int64_t)output / window->x.output, column = (int64_t)output % window->x.output;
  return (corner){row / window->y.output, row % window->y.output * window->y.stride - window->y.before,
                  column * window->x.stride - window->x.before};
}

/* The number of the pixel under a tap, or -1 in the padding. */
static int64_t pixel_at(const tn_window *window, corner start, int64_t tap_y, int64_t tap_x) {
  int64_t y = start.y + tap_y * window->y.dilation, x = start.x + tap_x * window->x.dilation;
  if (y < 0 || y >= window->y.input || x < 0 || x >= window->x.input) return -1;
  return (start.image * window->y.input + y) * window->x.input + x;
}

void tn_window_gather(const tn_window *window, const char *images, size_t element_size, size_t channels, size_t first,
                      size_t count, char *patches) {
  size_t bytes = channels * element_size, pixel_bytes = (size_t)window->channels * element_size;
  for (size_t output = first; output < first + count; output++) {
    corner start = corner_of(window, output);
    for (int64_t tap_y = 0; tap_y < window->y.taps; tap_y++)
      for (int64_t tap_x = 0; tap_x < window->x.taps; tap_x++, patches += bytes) {
        int64_t pixel = pixel_at(window, start, tap_y, tap_x);
        if (pixel < 0)
          memset(patches, 0, bytes);
        else
          memcpy(patches, images + (size_t)pixel * pixel_bytes, bytes);
      }
  }
}

static void add_elements(tn_dtype dtype, void *restrict to, const void *restrict from, size_t count) {
  if (dtype == TN_FLOAT32) {
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    size_t i = 0;
    for (; i + 4 <= count; i += 4) *(four *)((float *)to + i) += *(const four *)((const float *)from + i);
    for (; i < count; i++) ((float *)to)[i] += ((const float *)from)[i];
  } else if (dtype == TN_FLOAT64) {
    for (size_t i = 0; i < count; i++) ((double *)to)[i] += ((const double *)from)[i];
  } else {
    for (size_t i = 0; i < count; i++) ((uint32_t *)to)[i] += ((const uint32_t *)from)[i];
  }
}

void tn_window_scatter(const tn_window *window, tn_dtype dtype, const char *patches, size_t first, size_t count,
                       char *images) {
  bool tiles = tn_window_axis_tiles(&window->y) && tn_window_axis_tiles(&window->x);
  int64_t joined = tiles ? window->x.taps : 1;
  size_t channels = (size_t)window->channels, bytes = channels * tn_dtype_sizes[dtype], run = (size_t)joined * bytes;
  if (!first && !tiles) memset(images, 0, (size_t)(window->batch * window->y.input * window->x.input) * bytes);
  for (size_t output = first; output < first + count; output++) {
    corner start = corner_of(window, output);
    for (int64_t tap_y = 0; tap_y < window->y.taps; tap_y++)
      for (int64_t tap_x = 0; tap_x < window->x.taps; tap_x += joined, patches += run) {
        int64_t pixel = pixel_at(window, start, tap_y, tap_x);
        if (tiles)
          memcpy(images + (size_t)pixel * bytes, patches, run);
        else if (pixel >= 0)
          add_elements(dtype, images + (size_t)pixel * bytes, patches, channels);
      }
  }
}
