#include "ops/layers/volume.h"

/* Reads an attr that has a number for each of the five axes, and keeps those of the depth, height and width. */
static tn_status read_list(tn_call *call, const char *name, int64_t values[3]) {
  int64_t all[5] = {1, 1, 1, 1, 1};
  if (tn_call_attr(call, name)) TN_TRY(tn_call_ints(call, name, 5, all));
  bool first = tn_call_channels_first(call);
  if (all[0] != 1 || all[first ? 1 : 4] != 1)
    return tn_call_fail(call, TN_UNSUPPORTED, "attr %s must be 1 for the batch and the channels", name);
  for (int axis = 0; axis < 3; axis++) {
    values[axis] = all[axis + 1 + first];
    TN_REQUIRE(call, values[axis] >= 1 && values[axis] <= INT32_MAX,
               "attr %s holds %" PRId64 ", but its values must be from 1 to %d", name, values[axis], INT32_MAX);
  }
  return TN_OK;
}

static tn_status read_volume(tn_call *call, const char *name, tn_shape input, int rank, const int64_t taps[3],
                             tn_volume *volume) {
  bool first = tn_call_channels_first(call);
  TN_TRY(tn_require_rank_of(call, name, input, rank));
  int64_t channels = tn_shape_dim(input, first ? 1 : -1), strides[3], dilations[3];
  *volume = (tn_volume){rank, first, tn_shape_dim(input, 0), channels, channels, 1, .z = tn_window_axis_plain(1)};
  if (rank == 4) {
    tn_window window;
    TN_TRY(tn_window_read(call, name, input, taps[1], taps[2], &window));
    volume->y = window.y;
    volume->x = window.x;
    return TN_OK;
  }
  TN_TRY(read_list(call, "strides", strides));
  TN_TRY(read_list(call, "dilations", dilations));
  static const char *const names[] = {"depth", "height", "width"};
  tn_window_axis *axes[] = {&volume->z, &volume->y, &volume->x};
  for (int i = 0; i < 3; i++) {
    *axes[i] = (tn_window_axis){
        .input = tn_shape_dim(input, i + 1 + first), .taps = taps[i], .stride = strides[i], .dilation = dilations[i]};
    TN_TRY(tn_window_count_outputs(call, names[i], tn_call_is(call, "padding", "SAME"), axes[i]));
  }
  return TN_OK;
}

tn_status tn_volume_read_pool(tn_call *call, const char *name, tn_shape input, int rank, tn_volume *volume) {
  int64_t size[4];
  TN_TRY(rank == 5 ? read_list(call, "ksize", size) : tn_window_read_list(call, "ksize", size));
  if (rank == 4 && (size[0] != 1 || size[3] != 1))
    return tn_call_fail(call, TN_UNSUPPORTED, "attr ksize must be 1 for the batch and the channels");
  TN_TRY(read_volume(call, name, input, rank, size, volume));
  TN_REQUIRE(call,
             TN_MAX(volume->y.before, volume->y.after) < size[1] && TN_MAX(volume->x.before, volume->x.after) < size[2],
             "each of explicit_paddings must be less than the window");
  return TN_OK;
}

tn_status tn_volume_read_filter(tn_call *call, const char *name, tn_shape input, tn_shape filter, int rank,
                                bool is_depthwise, tn_volume *volume) {
  TN_TRY(tn_require_rank_of(call, "filter", filter, rank));
  const int64_t taps[] = {tn_shape_dim(filter, 0), tn_shape_dim(filter, -4), tn_shape_dim(filter, -3)};
  TN_TRY(read_volume(call, name, input, rank, taps, volume));
  int64_t channels = volume->channels, inputs = tn_shape_dim(filter, -2);
  volume->outputs = tn_shape_dim(filter, -1);
  if (is_depthwise) TN_TRY(tn_dims_multiply(call, inputs, volume->outputs, &volume->outputs));
  if (channels < 0 || inputs < 0) return TN_OK;
  TN_REQUIRE(call, inputs && channels && (is_depthwise ? channels == inputs : channels % inputs == 0),
             "%s has %" PRId64 " channels, which the filter of shape %s does not fit", name, channels,
             TN_SHAPE_TEXT(filter));
  volume->groups = is_depthwise ? channels : channels / inputs;
  TN_REQUIRE(call, volume->outputs < 0 || volume->outputs % volume->groups == 0,
             "the filter of shape %s makes %" PRId64 " groups, which must divide its output channels",
             TN_SHAPE_TEXT(filter), volume->groups);
  return TN_OK;
}

tn_shape tn_volume_output_shape(const tn_volume *volume, int64_t dims[5]) {
  int rank = 0;
  dims[rank++] = volume->batch;
  if (volume->channels_first) dims[rank++] = volume->outputs;
  if (volume->rank == 5) dims[rank++] = volume->z.output;
  dims[rank++] = volume->y.output;
  dims[rank++] = volume->x.output;
  if (!volume->channels_first) dims[rank++] = volume->outputs;
  return (tn_shape){rank, dims};
}

tn_volume_corner tn_volume_corner_of(const tn_volume *volume, size_t output) {
  const tn_window_axis *z = &volume->z, *y = &volume->y, *x = &volume->x;
  int64_t row = (int64_t)output / x->output, plane = row / y->output;
  return (tn_volume_corner){plane / z->output, plane % z->output * z->stride - z->before,
                            row % y->output * y->stride - y->before,
                            (int64_t)output % x->output * x->stride - x->before};
}
