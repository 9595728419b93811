/* AudioSpectrogram and Mfcc. Both work in float64, as TensorFlow's do. */
#include "ops/signal/fft.h"
#include "ops/signal/ops.h"
#include <math.h>
#include <string.h>

typedef struct spectrogram_params {
  size_t window_size, stride, fft_length;
  bool is_squared;
  const tn_fft *fft; /* these two are set in a plan */
  double *window;
} spectrogram_params;

static tn_status check_spectrogram(tn_call *call) {
  int64_t size = tn_call_int(call, "window_size"), stride = tn_call_int(call, "stride"), length = 2;
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_REQUIRE(call, size >= 2 && size <= INT32_MAX, "window_size is %" PRId64 ", but must be from 2 to %d", size,
             INT32_MAX);
  TN_REQUIRE(call, stride >= 1, "stride is %" PRId64 ", but must be positive", stride);
  while (length < size) length *= 2;
  spectrogram_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (spectrogram_params){.window_size = (size_t)size,
                                 .stride = (size_t)stride,
                                 .fft_length = (size_t)length,
                                 .is_squared = tn_call_bool(call, "magnitude_squared")};
  tn_shape audio = tn_input_shape(call, 0);
  int64_t samples = tn_shape_dim(audio, 0), frames = samples < size ? 0 : (samples - size) / stride + 1;
  return tn_call_set_shape(call, 0,
                           TN_SHAPE(tn_shape_dim(audio, 1), samples < 0 ? TN_UNKNOWN : frames, length / 2 + 1));
}

/* The transform, and a periodic Hann window. */
static tn_status make_tables(tn_call *call, spectrogram_params *params) {
  if (!(params->window = tn_call_memory(call, params->window_size, sizeof(double))) ||
      !(params->fft = tn_fft_new(call, params->fft_length, true, false)))
    return tn_call_status(call);
  for (size_t i = 0; i < params->window_size; i++)
    params->window[i] = .5 - .5 * cos(2 * M_PI * (double)i / (double)params->window_size);
  return TN_OK;
}

static tn_status prepare_spectrogram(tn_call *call) {
  spectrogram_params *params = call->params;
  return call->inputs[0]->count < params->window_size ? TN_OK : make_tables(call, params);
}

static tn_status run_spectrogram(tn_call *call) {
  spectrogram_params params = *(const spectrogram_params *)call->params;
  const tn_tensor *output = call->outputs[0];
  if (!output->count) return TN_OK;
  if (!params.fft) TN_TRY(make_tables(call, &params));
  size_t channels = (size_t)output->shape.dims[0], frames = (size_t)output->shape.dims[1];
  size_t bins = (size_t)output->shape.dims[2];
  tn_fft_job job = {
      .fft = params.fft,
      .outer = channels,
      .inner = frames,
      .from = {call->inputs[0]->data, TN_FLOAT32, params.window_size, 1, params.stride * channels, channels},
      .to = {output->data, TN_FLOAT32, bins, frames * bins, bins, 1},
      .window = params.window};
  TN_TRY(tn_fft_run(call, &job));
  float *powers = output->data;
  for (size_t i = 0; !params.is_squared && i < output->count; i++) powers[i] = sqrtf(powers[i]);
  return TN_OK;
}

typedef struct mfcc_params {
  double lowest, highest; /* in hertz */
  size_t bands, coefficients;
} mfcc_params;

static tn_status check_mfcc(tn_call *call) {
  int64_t bands = tn_call_int(call, "filterbank_channel_count"), count = tn_call_int(call, "dct_coefficient_count");
  double lowest = (float)tn_call_float(call, "lower_frequency_limit");
  double highest = (float)tn_call_float(call, "upper_frequency_limit");
  TN_TRY(tn_require_rank(call, 0, 3));
  TN_TRY(tn_require_rank(call, 1, 0));
  TN_REQUIRE(call, count >= 1 && count <= bands && bands < INT32_MAX,
             "dct_coefficient_count is %" PRId64 " and filterbank_channel_count is %" PRId64
             ", but the first must be from 1 to the second, and that below %d",
             count, bands, INT32_MAX);
  TN_REQUIRE(call, lowest >= 0 && highest > lowest,
             "the frequency limits are %g and %g, but the lower must be from 0 to below the upper", lowest, highest);
  tn_shape shape = tn_input_shape(call, 0);
  TN_REQUIRE(call, tn_shape_dim(shape, 2) < 0 || tn_shape_dim(shape, 2) >= 2,
             "spectrogram has shape %s, but must have at least 2 frequencies", TN_SHAPE_TEXT(shape));
  mfcc_params *params = tn_call_params(call, sizeof *params);
  if (!params) return tn_call_status(call);
  *params = (mfcc_params){lowest, highest, (size_t)bands, (size_t)count};
  return tn_call_set_shape(call, 0, TN_SHAPE(tn_shape_dim(shape, 0), tn_shape_dim(shape, 1), count));
}

static double mel_of(double hertz) { return 1127 * log1p(hertz / 700); }

/* A frequency lies between two evenly spaced marks on the mel scale, and gives `weight` of itself to the lower. The
 * first and the last mark are the limits, and the others the bands' centres. */
typedef struct mel_share {
  size_t mark;
  double weight;
} mel_share;

static void share_out(const mfcc_params *params, double bin_width, size_t first, size_t end, mel_share *shares) {
  double low = mel_of(params->lowest), spacing = (mel_of(params->highest) - low) / (double)(params->bands + 1);
  for (size_t bin = first, mark = 0; bin < end; bin++) {
    double mel = mel_of((double)bin * bin_width);
    while (mark < params->bands && low + spacing * (double)(mark + 1) < mel) mark++;
    shares[bin] = (mel_share){mark, (low + spacing * (double)(mark + 1) - mel) / spacing};
  }
}

static tn_status run_mfcc(tn_call *call) {
  const mfcc_params *params = call->params;
  const tn_tensor *output = call->outputs[0];
  int32_t rate = *(const int32_t *)tn_input_data(call, 1);
  TN_REQUIRE(call, rate > 0, "sample_rate is %d, but must be positive", rate);
  size_t bins = (size_t)call->inputs[0]->shape.dims[2], bands = params->bands;
  double bin_width = .5 * rate / (double)(bins - 1);
  /* TensorFlow gives zeros for an upper limit that the spectrogram does not reach. */
  if (!output->count || params->highest / bin_width >= (double)bins) {
    memset(output->data, 0, tn_tensor_bytes(output));
    return TN_OK;
  }
  size_t first = (size_t)(1.5 + params->lowest / bin_width), end = (size_t)(params->highest / bin_width) + 1;
  mel_share *shares = tn_call_memory(call, bins, sizeof *shares);
  double *marks = shares ? tn_call_memory(call, 5 * bands + 2, sizeof *marks) : NULL;
  if (!marks) return tn_call_status(call);
  double *energies = marks + 1, *cosines = marks + bands + 2;
  share_out(params, bin_width, first, end, shares);
  for (size_t i = 0; i < 4 * bands; i++) cosines[i] = sqrt(2 / (double)bands) * cos(M_PI_2 * (double)i / (double)bands);
  const float *powers = tn_input_data(call, 0);
  for (float *to = output->data; to < (float *)output->data + output->count; powers += bins) {
    TN_TRY(tn_call_poll(call));
    memset(marks, 0, (bands + 2) * sizeof *marks);
    for (size_t bin = first; bin < end; bin++) {
      double magnitude = sqrt((double)powers[bin]), lower = magnitude * shares[bin].weight;
      marks[shares[bin].mark] += lower;
      marks[shares[bin].mark + 1] += magnitude - lower;
    }
    for (size_t band = 0; band < bands; band++) energies[band] = log(energies[band] < 1e-12 ? 1e-12 : energies[band]);
    for (size_t i = 0; i < params->coefficients; i++) {
      double sum = 0;
      for (size_t band = 0, turn = i; band < bands; band++, turn += 2 * i) {
        if (turn >= 4 * bands) turn -= 4 * bands;
        sum += cosines[turn] * energies[band];
      }
      *to++ = (float)sum;
      if (i % 256 == 255) TN_TRY(tn_call_poll(call));
    }
  }
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(TN_OP_BORROWS, "AudioSpectrogram", "input: float32", "spectrogram: float32",
              "window_size: int, stride: int, magnitude_squared: bool = false", check_spectrogram, run_spectrogram,
              .prepare = prepare_spectrogram),
    TN_OP_ROW(TN_OP_BORROWS, "Mfcc", "spectrogram: float32, sample_rate: int32", "output: float32",
              "upper_frequency_limit: float = 4000, lower_frequency_limit: float = 20, "
              "filterbank_channel_count: int = 40, dct_coefficient_count: int = 13",
              check_mfcc, run_mfcc),
};

tn_status tn_register_speech_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
