#include "tests/support/support.h"
#include <complex.h>
#include <math.h>
#include <string.h>

TENON_SUITE(audio);

static const char stereo[] = "RIFF\x2c\0\0\0WAVEfmt \x10\0\0\0\1\0\2\0\x40\x1f\0\0\0\x7d\0\0\4\0\x10\0"
                             "data\x08\0\0\0\0\x40\0\x80\xff\x7f\0\0";

static tn_tensor *file_of(const char *bytes, size_t length) {
  return tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){length, bytes});
}

Test(audio, a_wav_is_written_and_read) {
  tn_tensor *rate = tn_tensor_scalar(s, TN_INT32, 8000), *file = file_of(stereo, sizeof stereo - 1), *read[2];
  assert_same(
      tn_op_apply(s, "EncodeWav", TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), .5, -3, 1, 0), rate), TN_NO_ATTRS),
      file);
  assert_ok(tn_op_call(s, "DecodeWav", TN_LIST(file), TN_NO_ATTRS, 2, read));
  assert_same(read[0], tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), .5, -1, 32767. / 32768, 0));
  assert_same(read[1], rate);
  assert_same(tn_op_apply(s, "DecodeWav", TN_LIST(file),
                          TN_ATTRS(tn_attr_int("desired_channels", 3), tn_attr_int("desired_samples", 3))),
              tensor_of(TN_FLOAT32, TN_SHAPE(3, 3), .5, -1, -1, 32767. / 32768, 0, 0, 0, 0, 0));
}

Test(audio, a_damaged_wav_is_refused_with_the_cause) {
  for (size_t length = 0; length < sizeof stereo - 1; length++)
    assert_error(!tn_op_apply(s, "DecodeWav", TN_LIST(file_of(stereo, length)), TN_NO_ATTRS), "WAV file");
  static const struct {
    size_t at;
    const char *cause;
  } damages[] = {{0, "RIFF"}, {20, "only 16-bit PCM"}, {22, "0 channels"}, {34, "0-bit"}, {36, "no 'data' chunk"}};
  for (size_t i = 0; i < sizeof damages / sizeof *damages; i++) {
    char copy[sizeof stereo];
    memcpy(copy, stereo, sizeof copy);
    copy[damages[i].at] = 0;
    assert_error(!tn_op_apply(s, "DecodeWav", TN_LIST(file_of(copy, sizeof copy - 1)), TN_NO_ATTRS), damages[i].cause);
  }
}

Test(audio, a_spectrogram_agrees_with_the_definition) {
  tn_tensor *audio = random_tensor(TN_FLOAT32, TN_SHAPE(40, 2), -1, 1);
  double expected[2 * 12 * 5];
  for (size_t at = 0; at < sizeof expected / sizeof *expected; at++) {
    double complex sum = 0;
    for (size_t i = 0; i < 6; i++)
      sum += tn_tensor_number(audio, (at / 5 % 12 * 3 + i) * 2 + at / 60) * pow(sin(M_PI * (double)i / 6), 2) *
             cexp(-2 * M_PI * I * (double)(i * (at % 5)) / 8);
    expected[at] = cabs(sum);
  }
  assert_close(tn_op_apply(s, "AudioSpectrogram", TN_LIST(audio),
                           TN_ATTRS(tn_attr_int("window_size", 6), tn_attr_int("stride", 3))),
               tensor_from(TN_FLOAT32, TN_SHAPE(2, 12, 5), expected), 1e-6);
}

Test(audio, cepstra_agree_with_triangles_on_the_mel_scale) {
  enum { BINS = 65, BANDS = 6, KEPT = 4 };
  tn_tensor *powers = random_tensor(TN_FLOAT32, TN_SHAPE(1, 1, BINS), 0, 9);
  double low = log1p(20. / 700), spacing = (log1p(4000. / 700) - low) / (BANDS + 1), expected[KEPT] = {0};
  for (int band = 0; band < BANDS; band++) {
    double energy = 0;
    for (size_t bin = 1; bin < BINS; bin++)
      energy += sqrt(tn_tensor_number(powers, bin)) *
                fmax(0, 1 - fabs((log1p((double)bin * 125 / 700) - low) / spacing - band - 1));
    for (int i = 0; i < KEPT; i++) expected[i] += sqrt(2. / BANDS) * cos(M_PI * i * (band + .5) / BANDS) * log(energy);
  }
  assert_close(
      tn_op_apply(s, "Mfcc", TN_LIST(powers, tn_tensor_scalar(s, TN_INT32, 16000)),
                  TN_ATTRS(tn_attr_int("filterbank_channel_count", BANDS), tn_attr_int("dct_coefficient_count", KEPT))),
      tensor_from(TN_FLOAT32, TN_SHAPE(1, 1, KEPT), expected), 1e-6);
}

static tn_status from_sound_to_cepstra(void) {
  tn_tensor *rate = tn_tensor_scalar(s, TN_INT32, 16000),
            *audio = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(3000, 1), NULL);
  tn_tensor *file = tn_op_apply(s, "EncodeWav", TN_LIST(audio, rate), TN_NO_ATTRS);
  audio = tn_op_apply(s, "DecodeWav", TN_LIST(file), TN_NO_ATTRS);
  tn_tensor *powers = tn_op_apply(s, "AudioSpectrogram", TN_LIST(audio),
                                  TN_ATTRS(tn_attr_int("window_size", 900), tn_attr_int("stride", 900)));
  tn_tensor *cepstra = tn_op_apply(s, "Mfcc", TN_LIST(powers, rate), TN_NO_ATTRS);
  if (!cepstra) return tn_error_code(s);
  cr_assert_float_eq(tn_tensor_number(cepstra, 0), sqrt(80) * log(1e-12), 1e-4);
  return TN_OK;
}

Test(audio, every_allocation_may_fail) { cr_assert_gt(fail_each_allocation(from_sound_to_cepstra), 0); }
