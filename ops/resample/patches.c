/* Ops on the patches under a sliding window: ExtractImagePatches, ExtractVolumePatches and Dilation2D. */
#include "ops/nn/staging.h"
#include "ops/nn/window.h"
#include "ops/resample/ops.h"
#include <float.h>
#include <string.h>

/* Images are volumes of depth 1. */
typedef struct patch_params {
  tn_window_axis axes[3];
} patch_params;

/* Reads an attr with a number for each axis of input 0, of which the first and the last are 1. */
static tn_status read_steps(tn_call *call, const char *name, int rank, int64_t steps[5]) {
  for (int i = 0; i < rank; i++) steps[i] = 1;
  if (tn_call_attr(call, name)) TN_TRY(tn_call_ints(call, name, (size_t)rank, steps));
  for (int i = 0; i < rank; i++)
    TN_REQUIRE(call, steps[i] >= 1 && steps[i] <= (i && i < rank - 1 ? INT32_MAX : 1),
               "attr %s holds %" PRId64 ", but must have 1 for the batch and the channels, and 1 to %d between", name,
               steps[i], INT32_MAX);
  return TN_OK;
}

/* `taps` is laid out as the attrs are. */
static tn_status slide_window(tn_call *call, int rank, const int64_t *taps, int64_t channels) {
  static const char *const names[] = {"depth", "height", "width"};
  int64_t strides[5] = {0}, rates[5] = {0}, dims[5] = {tn_shape_dim(tn_input_shape(call, 0), 0)};
  TN_TRY(read_steps(call, "strides", rank, strides));
  TN_TRY(read_steps(call, "rates", rank, rates));
  patch_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  params->axes[0] = tn_window_axis_plain(1);
  for (int i = 1; i < rank - 1; i++) {
    tn_window_axis *axis = &params->axes[i + 4 - rank];
    *axis = (tn_window_axis){
        .input = tn_shape_dim(tn_input_shape(call, 0), i), .taps = taps[i], .stride = strides[i], .dilation = rates[i]};
    TN_TRY(tn_window_count_outputs(call, names[i + 4 - rank], tn_call_is(call, "padding", "SAME"), axis));
    /* TensorFlow centres the patches of a volume also where they do not reach its end. */
    if (rank == 5 && axis->input > 0 && tn_call_is(call, "padding", "SAME"))
      axis->before = (tn_window_span(axis, axis->output) - axis->input) / 2;
    dims[i] = axis->output;
  }
  dims[rank - 1] = channels;
  return tn_call_set_shape(call, 0, (tn_shape){rank, dims});
}

static tn_status check_patches(tn_call *call) {
  int rank = *(const bool *)tn_call_user(call) ? 5 : 4; /* whether it takes volumes */
  TN_TRY(tn_require_rank(call, 0, rank));
  int64_t taps[5] = {0}, channels = tn_shape_dim(tn_input_shape(call, 0), -1);
  TN_TRY(read_steps(call, "ksizes", rank, taps));
  for (int i = 0; i < rank; i++) TN_TRY(tn_dims_multiply(call, channels, taps[i], &channels));
  return slide_window(call, rank, taps, channels);
}

/* The input under a tap, or -1 in the padding. */
static int64_t input_under(const tn_window_axis *axis, int64_t output, int64_t tap) {
  int64_t at = output * axis->stride + tap * axis->dilation - axis->before;
  return at >= 0 && at < axis->input ? at : -1;
}

/* Copies the taps of one row, which may be NULL in the padding. */
static void copy_taps(char *to, const char *row, const tn_window_axis *x, int64_t output, size_t pixel_bytes) {
  if (row && x->dilation == 1 && input_under(x, output, 0) >= 0 && input_under(x, output, x->taps - 1) >= 0) {
    memcpy(to, row + (size_t)input_under(x, output, 0) * pixel_bytes, (size_t)x->taps * pixel_bytes);
    return;
  }
  for (int64_t tap = 0; tap < x->taps; tap++, to += pixel_bytes) {
    if (row && input_under(x, output, tap) >= 0)
      memcpy(to, row + (size_t)input_under(x, output, tap) * pixel_bytes, pixel_bytes);
    else
      memset(to, 0, pixel_bytes);
  }
}

static tn_status run_patches(tn_call *call) {
  const tn_window_axis *z = ((const patch_params *)call->params)->axes, *y = z + 1, *x = z + 2;
  const tn_tensor *input = call->inputs[0];
  if (!call->outputs[0]->count) return TN_OK;
  size_t pixel_bytes = (size_t)tn_shape_dim(input->shape, -1) * tn_dtype_size(input->dtype);
  char *to = call->outputs[0]->data;
  for (int64_t line = 0; line < input->shape.dims[0] * z->output * y->output; line++) {
    TN_TRY(tn_call_poll(call));
    int64_t volume = line / y->output / z->output, out_z = line / y->output % z->output, out_y = line % y->output;
    for (int64_t out_x = 0; out_x < x->output; out_x++)
      for (int64_t tap_z = 0; tap_z < z->taps; tap_z++)
        for (int64_t tap_y = 0; tap_y < y->taps; tap_y++, to += (size_t)x->taps * pixel_bytes) {
          int64_t plane = input_under(z, out_z, tap_z), row = input_under(y, out_y, tap_y);
          size_t first = (size_t)(((volume * z->input + plane) * y->input + row) * x->input) * pixel_bytes;
          copy_taps(to, plane < 0 || row < 0 ? NULL : (const char *)input->data + first, x, out_x, pixel_bytes);
        }
  }
  return TN_OK;
}

static tn_status check_dilation(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 4));
  int64_t channels = tn_shape_dim(tn_input_shape(call, 0), 3);
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN, channels)));
  tn_shape filter = tn_input_shape(call, 1);
  return slide_window(call, 4, (const int64_t[]){1, tn_shape_dim(filter, 0), tn_shape_dim(filter, 1)}, channels);
}

/* Raises `count` pixels to the sums of a filter's pixel and of every `stride`th of an image, where those are greater.
 * Without an image, makes them the lowest that there are. */
typedef void raise_function(void *pixels, const void *image, const void *filter, size_t count, size_t stride,
                            size_t channels);

#define DEFINE_RAISE(name, type, adder, lowest)                                                                        \
  static void name(void *pixels, const void *image, const void *filter, size_t count, size_t stride,                   \
                   size_t channels) {                                                                                  \
    for (size_t i = 0; !image && i < count * channels; i++) ((type *)pixels)[i] = lowest;                              \
    for (size_t i = 0; image && i < channels; i++)                                                                     \
      for (size_t to = i, from = i; to < count * channels; to += channels, from += stride * channels) {                \
        type sum = (type)((adder)((const type *)image)[from] + (adder)((const type *)filter)[i]);                      \
        type old = ((type *)pixels)[to];                                                                               \
        ((type *)pixels)[to] = TN_MAX(sum, old);                                                                       \
      }                                                                                                                \
  }

DEFINE_RAISE(raise_float32, float, float, -FLT_MAX)
DEFINE_RAISE(raise_float64, double, double, -DBL_MAX)
DEFINE_RAISE(raise_int8, int8_t, int, INT8_MIN)
DEFINE_RAISE(raise_int16, int16_t, int, INT16_MIN)
DEFINE_RAISE(raise_int32, int32_t, uint32_t, INT32_MIN)
DEFINE_RAISE(raise_int64, int64_t, uint64_t, INT64_MIN)
DEFINE_RAISE(raise_uint8, uint8_t, int, 0)
DEFINE_RAISE(raise_uint16, uint16_t, int, 0)
DEFINE_RAISE(raise_uint32, uint32_t, uint32_t, 0)
DEFINE_RAISE(raise_uint64, uint64_t, uint64_t, 0)

static tn_status run_dilation(tn_call *call) {
  static raise_function *const functions[TN_DTYPE_LIMIT] = {
      [TN_FLOAT32] = raise_float32, [TN_FLOAT64] = raise_float64, [TN_INT8] = raise_int8,   [TN_INT16] = raise_int16,
      [TN_INT32] = raise_int32,     [TN_INT64] = raise_int64,     [TN_UINT8] = raise_uint8, [TN_UINT16] = raise_uint16,
      [TN_UINT32] = raise_uint32,   [TN_UINT64] = raise_uint64};
  const tn_window_axis *y = ((const patch_params *)call->params)->axes + 1, *x = y + 1;
  const int64_t *dims = call->outputs[0]->shape.dims;
  if (!call->outputs[0]->count) return TN_OK;
  tn_dtype dtype = tn_working_dtype(call->inputs[0]->dtype);
  const char *images = tn_stage_input(call, 0, dtype, false);
  const char *filter = images ? tn_stage_input(call, 1, dtype, false) : NULL;
  char *output = filter ? tn_stage_output(call, false) : NULL, *to = output;
  if (!output) return tn_call_status(call);
  int64_t bytes = dims[3] * (int64_t)tn_dtype_size(dtype);
  for (int64_t line = 0; line < dims[0] * y->output; line++, to += x->output * bytes) {
    functions[dtype](to, NULL, NULL, (size_t)x->output, 0, (size_t)dims[3]);
    for (int64_t tap_y = 0; tap_y < y->taps; tap_y++) {
      TN_TRY(tn_call_poll(call));
      int64_t row = input_under(y, line % y->output, tap_y), first = (line / y->output * y->input + row) * x->input;
      for (int64_t tap_x = 0; row >= 0 && tap_x < x->taps; tap_x++) {
        int64_t begin = 0, end = x->output;
        while (begin < end && input_under(x, begin, tap_x) < 0) begin++;
        while (begin < end && input_under(x, end - 1, tap_x) < 0) end--;
        if (begin < end)
          functions[dtype](to + begin * bytes, images + (first + input_under(x, begin, tap_x)) * bytes,
                           filter + (tap_y * x->taps + tap_x) * bytes, (size_t)(end - begin), (size_t)x->stride,
                           (size_t)dims[3]);
      }
    }
  }
  return tn_unstage_output(call, output, false);
}

#define PADDING ", padding: {'SAME', 'VALID'}"

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "ExtractImagePatches", "images: T", "patches: T",
              "ksizes: list(int), strides: list(int), rates: list(int), T: {numbers, bool}" PADDING, check_patches,
              run_patches, .user = (void *)&(const bool){false}),
    TN_OP_ROW(TN_OP_BORROWS, "ExtractVolumePatches", "input: T", "patches: T",
              "ksizes: list(int), strides: list(int), T: {reals}" PADDING, check_patches, run_patches,
              .user = (void *)&(const bool){true}),
    TN_OP_ROW(TN_OP_BORROWS, "Dilation2D", "input: T, filter: T", "output: T",
              "T: {reals}, strides: list(int), rates: list(int)" PADDING, check_dilation, run_dilation),
};

tn_status tn_register_patch_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
