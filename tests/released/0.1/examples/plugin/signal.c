/* A plugin with two ops, and a bare kernel. Build it with: cc -shared -fPIC signal.c -ltenon -o libsignal.so */
#include <inttypes.h>
#include <tenon/plugin.h>

/* In a graph, the rank or the length may be unknown; the check then tells what it can. */
static tn_status check_vector(tn_call *call, int64_t *length) {
  tn_shape shape = tn_tensor_shape(tn_call_inputs(call).items[0]);
  *length = shape.rank == 1 ? shape.dims[0] : TN_UNKNOWN;
  if (shape.rank == 1 || shape.rank == TN_UNKNOWN) return TN_OK;
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "x has rank %d, but must be a vector", shape.rank);
}

static tn_status check_moving_average(tn_call *call) {
  int64_t length, window = tn_call_attr(call, "window")->as.integer;
  tn_status status = check_vector(call, &length);
  if (status != TN_OK) return status;
  if (window < 1 || (length != TN_UNKNOWN && window > length))
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the window %" PRId64 " is not between 1 and the length", window);
  return tn_call_set_shape(call, 0, TN_SHAPE(length == TN_UNKNOWN ? TN_UNKNOWN : length - window + 1));
}

static tn_status moving_average(tn_call *call) {
  const tn_tensor *input = tn_call_inputs(call).items[0];
  const float *x = tn_tensor_data(input);
  float *y = tn_call_output(call, 0);
  size_t window = (size_t)tn_call_attr(call, "window")->as.integer;
  for (size_t i = 0; i + window <= tn_tensor_count(input); i++) {
    double sum = 0;
    for (size_t j = 0; j < window; j++) sum += x[i + j];
    y[i] = (float)(sum / (double)window);
  }
  return TN_OK;
}

static tn_status check_find_peaks(tn_call *call) {
  int64_t length;
  tn_status status = check_vector(call, &length);
  return status != TN_OK ? status : tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN));
}

static bool is_peak(const float *x, double height) { return x[0] >= height && x[0] > x[-1] && x[0] > x[1]; }

/* Only the data tells the output's length, so the kernel allocates it. */
static tn_status find_peaks(tn_call *call) {
  const tn_tensor *input = tn_call_inputs(call).items[0];
  const float *x = tn_tensor_data(input);
  double height = tn_call_attr(call, "height")->as.real;
  int64_t count = 0;
  for (size_t i = 1; i + 1 < tn_tensor_count(input); i++) count += is_peak(x + i, height);
  int64_t *places = tn_call_allocate(call, 0, TN_SHAPE(count));
  if (!places) return tn_call_status(call);
  for (size_t i = 1; i + 1 < tn_tensor_count(input); i++)
    if (is_peak(x + i, height)) *places++ = (int64_t)i;
  return TN_OK;
}

static tn_status register_ops(tn_scope *s) {
  tn_op_def average = TN_OP_DEF_INIT;
  average.name = "MovingAverage";
  average.inputs = "x: float32";
  average.outputs = "y: float32";
  average.attrs = "window: int = 3";
  average.flags = TN_OP_BORROWS;
  average.check = check_moving_average;
  average.kernel = moving_average;

  tn_op_def peaks = TN_OP_DEF_INIT;
  peaks.name = "FindPeaks";
  peaks.inputs = "x: float32";
  peaks.outputs = "places: int64";
  peaks.attrs = "height: float = 0";
  peaks.check = check_find_peaks;
  peaks.kernel = find_peaks;

  tn_status status = tn_op_register(s, &average);
  return status != TN_OK ? status : tn_op_register(s, &peaks);
}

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
