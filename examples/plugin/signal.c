/* A plugin with a few ops, and a bare kernel. Build it with: cc -shared -fPIC signal.c -ltenon -o libsignal.so */
#include <stdatomic.h>
#include <stdlib.h>
#include <tenon/kit.h>
#include <tenon/plugin.h>

/* In a graph, the rank or the length may be unknown; the check then tells what it can. */
static tn_status check_moving_average(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  int64_t length = tn_shape_dim(tn_input_shape(call, 0), 0), window = tn_call_int(call, "window");
  TN_REQUIRE(call, window >= 1 && (length == TN_UNKNOWN || window <= length),
             "the window %" PRId64 " is not between 1 and the length", window);
  return tn_call_set_shape(call, 0, TN_SHAPE(length == TN_UNKNOWN ? TN_UNKNOWN : length - window + 1));
}

static tn_status moving_average(tn_call *call) {
  const float *x = tn_input_data(call, 0);
  float *y = tn_call_output(call, 0);
  size_t window = (size_t)tn_call_int(call, "window");
  for (size_t i = 0; i + window <= tn_input_size(call, 0); i++) {
    double sum = 0;
    for (size_t j = 0; j < window; j++) sum += x[i + j];
    y[i] = (float)(sum / (double)window);
  }
  return TN_OK;
}

static tn_status check_find_peaks(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 1));
  return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN));
}

static bool is_peak(const float *x, double height) { return x[0] >= height && x[0] > x[-1] && x[0] > x[1]; }

static tn_status find_peaks(tn_call *call) {
  const float *x = tn_input_data(call, 0);
  double height = tn_call_float(call, "height");
  tn_blob places = {0};
  for (int64_t i = 1; i + 1 < (int64_t)tn_input_size(call, 0); i++)
    if (is_peak(x + i, height)) TN_TRY(tn_blob_append(call, &places, &i, sizeof i));
  return tn_give_blob(call, 0, TN_SHAPE((int64_t)(places.length / sizeof(int64_t))), &places);
}

static tn_status label_levels(tn_call *call) {
  const float *x = tn_input_data(call, 0);
  tn_strings labels = {0};
  for (size_t i = 0; i < tn_input_size(call, 0); i++) {
    TN_TRY(tn_blob_printf(call, &labels.text, "%+.1f dB", x[i]));
    TN_TRY(tn_strings_end(call, &labels));
  }
  return tn_give_strings(call, 0, tn_input_shape(call, 0), &labels);
}

/* A clock counts the samples that it has been shown. */
static const tn_resource_kind clock_kind = TN_RESOURCE_KIND("clock", free);

static tn_status new_clock(tn_call *call) {
  _Atomic int64_t *samples = calloc(1, sizeof *samples);
  if (!samples) return tn_call_fail(call, TN_OUT_OF_MEMORY, "out of memory for a clock");
  return tn_give_resource(call, 0, &clock_kind, (void *)samples, tn_call_string(call, "shared_name"));
}

static tn_status advance_clock(tn_call *call) {
  _Atomic int64_t *samples = tn_input_resource(call, 0, &clock_kind);
  if (!samples) return tn_call_status(call);
  int64_t *start = tn_call_output(call, 0);
  *start = atomic_fetch_add(samples, (int64_t)tn_input_size(call, 1));
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "MovingAverage", "x: float32", "y: float32", "window: int = 3", check_moving_average,
              moving_average),
    TN_OP_ROW(0, "FindPeaks", "x: float32", "places: int64", "height: float = 0", check_find_peaks, find_peaks),
    TN_OP_ROW(0, "LabelLevels", "x: float32", "labels: string", NULL, tn_check_like_input, label_levels),
    TN_OP_ROW(TN_OP_STATEFUL | TN_OP_MAKES_OUTPUTS, "Clock", NULL, "clock: resource", "shared_name: string = ''",
              tn_check_scalars, new_clock),
    TN_OP_ROW(TN_OP_STATEFUL, "AdvanceClock", "clock: resource, x: float32", "start: int64", NULL, tn_check_scalars,
              advance_clock),
};

static tn_status register_ops(tn_scope *s) { return tn_op_register_rows(s, ops, TN_COUNT_OF(ops)); }

TN_PLUGIN(register_ops)

/* A bare kernel has no declaration, so it checks its inputs and outputs itself. */
tn_status running_total(tn_call *call) {
  tn_list inputs = tn_call_inputs(call);
  tn_dtype dtype = tn_call_output_count(call) == 1 ? tn_call_output_dtype(call, 0) : TN_NO_DTYPE;
  if (inputs.count != 1 || (dtype != TN_FLOAT32 && dtype != TN_FLOAT64))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "running_total has one input, and one float32 or float64 output");
  void *totals = tn_call_allocate(call, 0, tn_tensor_shape(inputs.items[0]));
  if (!totals) return tn_call_status(call);
  double total = 0;
  for (size_t i = 0; i < tn_tensor_count(inputs.items[0]); i++) {
    total += tn_tensor_number(inputs.items[0], i);
    if (dtype == TN_FLOAT32)
      ((float *)totals)[i] = (float)total;
    else
      ((double *)totals)[i] = total;
  }
  return TN_OK;
}
