/* The geometry of a window that slides over images, for convolutions and pools alike. */
#ifndef TENON_OPS_NN_WINDOW_H
#define TENON_OPS_NN_WINDOW_H

#include "executor/op/call.h"

/* Tap t of output o lies at o * stride + t * dilation - before. Any size may be TN_UNKNOWN while shapes are. */
typedef struct tn_window_axis {
  int64_t input, output, taps;
  int64_t stride, dilation;
  int64_t before, after; /* padding */
} tn_window_axis;

typedef struct tn_window {
  int64_t batch, channels; /* of the input */
  tn_window_axis y, x;
  bool channels_first;
} tn_window;

/* An axis whose window is one element. */
static inline tn_window_axis tn_window_axis_plain(int64_t length) {
  return (tn_window_axis){.input = length, .output = length, .taps = 1, .stride = 1, .dilation = 1};
}

static inline bool tn_window_axis_is_plain(const tn_window_axis *axis) {
  return axis->taps == 1 && axis->stride == 1 && !axis->before && axis->input == axis->output;
}

static inline bool tn_window_is_plain(const tn_window *window) {
  return tn_window_axis_is_plain(&window->y) && tn_window_axis_is_plain(&window->x);
}

/* The length of padded input that `outputs` neighbouring windows cover. */
static inline int64_t tn_window_span(const tn_window_axis *axis, int64_t outputs) {
  return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

static inline bool tn_window_axis_is_padded(const tn_window_axis *axis) {
  return axis->before > 0 || tn_window_span(axis, axis->output) > axis->input;
}

/* Whether each input lies under exactly one tap. */
static inline bool tn_window_axis_tiles(const tn_window_axis *axis) {
  return axis->taps == axis->stride && axis->dilation == 1 && !axis->before && axis->input == axis->output * axis->taps;
}

/* Whether the attr data_format puts the channels before the image's axes. */
bool tn_call_channels_first(const tn_call *call);

/* Reads an attr that has a positive number for each of the four axes, in the order batch, height, width, channels. */
tn_status tn_window_read_list(tn_call *call, const char *name, int64_t values[4]);

/* Sets the output of an axis called `name` from its other fields, and also its padding if that `is_same`. */
tn_status tn_window_count_outputs(tn_call *call, const char *name, bool is_same, tn_window_axis *axis);

/* Fills a window from the attrs strides, padding, data_format, and dilations and explicit_paddings if the op has them.
 * `images` is the shape of the input called `name`. */
tn_status tn_window_read(tn_call *call, const char *name, tn_shape images, int64_t height, int64_t width,
                         tn_window *window);

/* Orders the dimensions of images as the window's format does. */
tn_shape tn_window_shape(const tn_window *window, int64_t height, int64_t width, int64_t channels, int64_t dims[4]);

/* Copies the patches of `count` outputs from number `first` on into rows of taps * `channels` elements, with zeros for
 * padding. `images` points at the first of those channels. */
void tn_window_gather(const tn_window *window, const char *images, size_t element_size, size_t channels, size_t first,
                      size_t count, char *patches);

/* The reverse, for all channels: adds such rows into images of float32, float64 or int32, which the row of the first
 * output clears. */
void tn_window_scatter(const tn_window *window, tn_dtype dtype, const char *patches, size_t first, size_t count,
                       char *images);

#endif
