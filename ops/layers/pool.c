/* Pools of volumes, pools that tell where their maxima lie, and the gradients of pools. */
#include "ops/compose.h"
#include "ops/layers/ops.h"
#include "ops/layers/volume.h"
#include "ops/nn/staging.h"
#include <math.h>
#include <string.h>

/* A tensor in the volume's format as one with its channels last; or the reverse. */
static tn_tensor *move_channels(tn_call *call, tn_tensor *x, bool to_last) {
  const tn_volume *volume = call->params;
  if (!volume->channels_first) return x;
  int rank = volume->rank;
  int64_t order[5] = {0};
  for (int axis = 1; axis < rank; axis++) order[axis] = to_last ? axis + 1 : axis - 1;
  order[to_last ? rank - 1 : 1] = to_last ? 1 : rank - 1;
  return TN_COMPOSE(call, "Transpose", x, tn_compose_integers(call, TN_SHAPE(rank), order));
}

/* Gives output 0 from a result that has its channels last, and may have another type. */
static tn_status give_images(tn_call *call, tn_tensor *result) {
  result = tn_compose_cast(call, result, tn_call_output_dtype(call, 0));
  return tn_compose_give(call, 0, move_channels(call, result, false));
}

/* Makes the volume the params, and stores the shape of the pool's output. */
static tn_status read_pool(tn_call *call, tn_shape input, int rank, tn_dims *pooled) {
  tn_volume *volume = tn_call_params(call, sizeof *volume);
  if (!volume) return tn_call_status(call);
  TN_TRY(tn_volume_read_pool(call, TN_INPUT_NAME(call, 0), input, rank, volume));
  pooled->rank = tn_volume_output_shape(volume, pooled->items).rank;
  return TN_OK;
}

static tn_status check_pool(tn_call *call, int rank) {
  tn_dims pooled = {0};
  TN_TRY(read_pool(call, call->inputs[0]->shape, rank, &pooled));
  for (size_t i = 0; i < call->output_count; i++) TN_TRY(tn_call_set_shape(call, i, tn_dims_shape(&pooled)));
  return TN_OK;
}

static tn_status check_images(tn_call *call) { return check_pool(call, 4); }
static tn_status check_volumes(tn_call *call) { return check_pool(call, 5); }

static tn_tensor *pool_images(tn_call *call, tn_tensor *x, int64_t batch, tn_window_axis rows, tn_window_axis columns,
                              int64_t channels) {
  if (tn_window_axis_is_plain(&rows) && tn_window_axis_is_plain(&columns)) return x;
  x = tn_compose_reshape(call, x, TN_SHAPE(batch, rows.input, columns.input, channels));
  return tn_compose(call, tn_call_user(call), TN_LIST(x),
                    TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, rows.taps, columns.taps, 1)),
                             tn_attr_ints("strides", TN_SHAPE(1, rows.stride, columns.stride, 1)),
                             *tn_call_attr(call, "padding")));
}

/* A window is a box, even where it is clipped: so a pool along the depth, then one of each plane. */
static tn_status run_volumes(tn_call *call) {
  const tn_volume *v = call->params;
  tn_tensor *x = move_channels(call, call->inputs[0], true);
  x = tn_compose_cast(call, x, tn_working_dtype(call->inputs[0]->dtype));
  x = pool_images(call, x, v->batch, v->z, tn_window_axis_plain(1), v->y.input * v->x.input * v->channels);
  x = pool_images(call, x, v->batch * v->z.output, v->y, v->x, v->channels);
  x = tn_compose_reshape(call, x, TN_SHAPE(v->batch, v->z.output, v->y.output, v->x.output, v->channels));
  return give_images(call, x);
}

/* The windows one by one. */

typedef struct windows {
  const tn_volume *volume;
  size_t outputs, channels;
  size_t *starts, count; /* of the window at hand: the first element of each pixel that is inside the input */
  int32_t *which;        /* for each channel: the one of those pixels that has the maximum */
  void *largest;
} windows;

/* Maxima are the first of equals, and a NaN is one only where it comes first. As in TensorFlow, all that are near the
 * maximum of a volume get its gradient. With no `x`, the gradient is that of the mean. */
#define WINDOW_LOOPS(type)                                                                                             \
  static void find_maxima_##type(const windows *w, const type *restrict x) {                                           \
    type *restrict largest = w->largest;                                                                               \
    int32_t *restrict which = w->which;                                                                                \
    memcpy(largest, x + w->starts[0], w->channels * sizeof *x);                                                        \
    memset(which, 0, w->channels * sizeof *which);                                                                     \
    for (size_t i = 1, channels = w->channels; i < w->count; i++)                                                      \
      for (size_t channel = 0, start = w->starts[i]; channel < channels; channel++) {                                  \
        type value = x[start + channel], old = largest[channel];                                                       \
        which[channel] += ((int32_t)i - which[channel]) & -(value > old);                                              \
        largest[channel] = value > old ? value : old;                                                                  \
      }                                                                                                                \
  }                                                                                                                    \
  static void share_out_##type(const windows *w, const type *x, const type *restrict dy, type *restrict sums) {        \
    const type *largest = w->largest;                                                                                  \
    if (x) find_maxima_##type(w, x);                                                                                   \
    if (x && w->volume->rank == 4) {                                                                                   \
      for (size_t channel = 0; channel < w->channels; channel++)                                                       \
        sums[w->starts[w->which[channel]] + channel] += dy[channel];                                                   \
      return;                                                                                                          \
    }                                                                                                                  \
    for (const size_t *start = w->starts; start < w->starts + w->count; start++)                                       \
      if (x)                                                                                                           \
        for (size_t channel = 0; channel < w->channels; channel++)                                                     \
          sums[*start + channel] += fabs((double)x[*start + channel] - largest[channel]) < 1e-5 ? dy[channel] : 0;     \
      else                                                                                                             \
        for (size_t channel = 0; channel < w->channels; channel++)                                                     \
          sums[*start + channel] += dy[channel] / (type)w->count;                                                      \
  }

WINDOW_LOOPS(float)
WINDOW_LOOPS(double)

/* An input as those loops take it. */
static tn_tensor *window_input(tn_call *call, size_t input) {
  tn_dtype dtype = tn_working_dtype(tn_call_output_dtype(call, 0)) == TN_FLOAT32 ? TN_FLOAT32 : TN_FLOAT64;
  return tn_compose_cast(call, move_channels(call, call->inputs[input], true), dtype);
}

static tn_status open_windows(tn_call *call, windows *w) {
  const tn_volume *v = call->params;
  *w = (windows){.volume = v, .channels = (size_t)v->channels};
  size_t outputs = v->channels ? (size_t)v->batch * tn_volume_outputs(v) : 0;
  int64_t most = TN_MIN(v->z.taps, v->z.input) * TN_MIN(v->y.taps, v->y.input) * TN_MIN(v->x.taps, v->x.input);
  TN_REQUIRE(call, most || !outputs, "a window lies wholly in the padding");
  if (most > INT32_MAX) return tn_call_fail(call, TN_LIMIT_EXCEEDED, "a window is limited to %d pixels", INT32_MAX);
  if (!(w->starts = tn_call_memory(call, (size_t)most, sizeof *w->starts)) ||
      !(w->which = tn_call_memory(call, w->channels, sizeof *w->which)) ||
      !(w->largest = tn_call_memory(call, w->channels, sizeof(double))))
    return tn_call_status(call);
  w->outputs = outputs;
  return TN_OK;
}

static tn_status move_to(tn_call *call, windows *w, size_t output) {
  const tn_volume *v = w->volume;
  tn_volume_corner corner = tn_volume_corner_of(v, output);
  w->count = 0;
  for (int64_t z = TN_MAX(corner.z, 0); z < TN_MIN(corner.z + v->z.taps, v->z.input); z++)
    for (int64_t y = TN_MAX(corner.y, 0); y < TN_MIN(corner.y + v->y.taps, v->y.input); y++)
      for (int64_t x = TN_MAX(corner.x, 0); x < TN_MIN(corner.x + v->x.taps, v->x.input); x++)
        w->starts[w->count++] = (size_t)tn_volume_pixel(v, corner.image, z, y, x) * w->channels;
  return tn_call_poll(call);
}

static tn_status run_argmax(tn_call *call) {
  const tn_tensor *x = call->inputs[0], *maxima = call->outputs[0], *places = call->outputs[1];
  size_t size = tn_dtype_sizes[x->dtype];
  const tn_tensor *numbers = window_input(call, 0);
  if (!numbers) return tn_call_status(call);
  windows w;
  TN_TRY(open_windows(call, &w));
  size_t period = tn_call_bool(call, "include_batch_in_index") ? x->count : tn_volume_inputs(w.volume) * w.channels;
  for (size_t output = 0, at = 0; output < w.outputs; output++) {
    TN_TRY(move_to(call, &w, output));
    if (numbers->dtype == TN_FLOAT32)
      find_maxima_float(&w, numbers->data);
    else
      find_maxima_double(&w, numbers->data);
    for (size_t channel = 0; channel < w.channels; channel++, at++) {
      size_t place = w.starts[w.which[channel]] + channel;
      memcpy((char *)maxima->data + at * size, (const char *)x->data + place * size, size);
      tn_store_integer(places->data, places->dtype, at, place % period);
    }
  }
  return TN_OK;
}

/* Gradients. Those of means have the input's sizes and the gradient; the others the input, the output and that. */

static tn_status check_gradient(tn_call *call, int rank) {
  tn_shape shape = call->inputs[0]->shape;
  tn_integers sizes;
  if (call->input_count == 2) {
    TN_TRY(tn_read_dims(call, 0, 0, &sizes));
    shape = tn_integers_shape(&sizes);
  }
  TN_TRY(tn_call_set_shape(call, 0, shape));
  tn_dims pooled = {0};
  TN_TRY(read_pool(call, shape, rank, &pooled));
  for (size_t i = 1; i < call->input_count; i++) TN_TRY(tn_require_shape(call, i, tn_dims_shape(&pooled)));
  return TN_OK;
}

static tn_status check_image_gradient(tn_call *call) { return check_gradient(call, 4); }
static tn_status check_volume_gradient(tn_call *call) { return check_gradient(call, 5); }

static tn_status run_gradient(tn_call *call) {
  const tn_volume *v = call->params;
  tn_tensor *x = NULL, *gradient = NULL, *sums = NULL;
  if ((call->input_count == 3 && !(x = window_input(call, 0))) ||
      !(gradient = window_input(call, call->input_count - 1)) ||
      !(sums = tn_compose_new(call, gradient->dtype,
                              v->rank == 4 ? TN_SHAPE(v->batch, v->y.input, v->x.input, v->channels)
                                           : TN_SHAPE(v->batch, v->z.input, v->y.input, v->x.input, v->channels))))
    return tn_call_status(call);
  memset(sums->data, 0, tn_tensor_bytes(sums));
  windows w;
  TN_TRY(open_windows(call, &w));
  for (size_t output = 0; output < w.outputs; output++) {
    TN_TRY(move_to(call, &w, output));
    const void *numbers = x ? x->data : NULL;
    if (sums->dtype == TN_FLOAT32)
      share_out_float(&w, numbers, (const float *)gradient->data + output * w.channels, sums->data);
    else
      share_out_double(&w, numbers, (const double *)gradient->data + output * w.channels, sums->data);
  }
  return give_images(call, sums);
}

/* An op whose last two inputs are the attrs ksize and strides of the older op in its user data. */
static tn_status with_window_inputs(tn_call *call) {
  size_t count = call->input_count - 2;
  tn_integers size, strides;
  TN_TRY(tn_read_vector(call, count, &size));
  TN_TRY(tn_read_vector(call, count + 1, &strides));
  if (!size.is_known || !strides.is_known) return tn_call_set_shape(call, 0, tn_shape_of_rank(4));
  tn_attrs attrs =
      TN_ATTRS(tn_attr_ints("ksize", tn_integers_shape(&size)), tn_attr_ints("strides", tn_integers_shape(&strides)),
               *tn_call_attr(call, "padding"), *tn_call_attr(call, "data_format"));
  return tn_compose_give(call, 0, tn_compose(call, tn_call_user(call), (tn_list){count, call->inputs}, attrs));
}

#define WINDOW_ATTRS "ksize: list(int), strides: list(int), "
#define VOLUME_ATTRS WINDOW_ATTRS TN_PADDING_ATTR ", " TN_VOLUME_FORMAT_ATTR
#define IMAGE_ATTRS TN_PADDING_ATTR ", " TN_IMAGE_FORMAT_ATTR
#define POOL_OP(name, inputs, ...) TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, inputs, "output: T", __VA_ARGS__)

static const tn_op_def ops[] = {
    POOL_OP("AvgPool3D", "input: T", VOLUME_ATTRS ", T: {floats}", check_volumes, run_volumes, .user = "AvgPool"),
    POOL_OP("MaxPool3D", "input: T", VOLUME_ATTRS ", T: {floats}", check_volumes, run_volumes, .user = "MaxPool"),
    POOL_OP("MaxPoolV2", "input: T, ksize: int32, strides: int32",
            "T: {floats, signed, uint8, uint16} = float32, " IMAGE_ATTRS, tn_check_composed, with_window_inputs,
            .user = "MaxPool"),
    TN_OP_ROW(0, "MaxPoolWithArgmax", "input: T", "output: T, argmax: Targmax",
              WINDOW_ATTRS "Targmax: {indices} = int64, " TN_PADDING_ATTR
                           ", include_batch_in_index: bool = false, T: {reals}",
              check_images, run_argmax),
    POOL_OP("AvgPoolGrad", "orig_input_shape: int32, grad: T", WINDOW_ATTRS IMAGE_ATTRS ", T: {floats}",
            check_image_gradient, run_gradient),
    POOL_OP("AvgPool3DGrad", "orig_input_shape: int32, grad: T", VOLUME_ATTRS ", T: {floats}", check_volume_gradient,
            run_gradient),
    POOL_OP("MaxPoolGrad", "orig_input: T, orig_output: T, grad: T",
            WINDOW_ATTRS TN_EXPLICIT_PADDING_ATTRS ", " TN_IMAGE_FORMAT_ATTR ", T: {reals} = float32",
            check_image_gradient, run_gradient),
    POOL_OP("MaxPoolGradV2", "orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32",
            IMAGE_ATTRS ", T: {reals} = float32", tn_check_composed, with_window_inputs, .user = "MaxPoolGrad"),
    POOL_OP("MaxPool3DGrad", "orig_input: TInput, orig_output: TInput, grad: T",
            VOLUME_ATTRS ", T: {floats} = float32, TInput: {floats} = float32", check_volume_gradient, run_gradient),
};

tn_status tn_register_rare_pool_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
