/* DecodeWav and EncodeWav: RIFF files of 16-bit PCM. */
#include "ops/signal/ops.h"
#include <math.h>
#include <string.h>

enum { PCM = 1, EXTENSIBLE = 0xfffe, CHUNK_HEADER = 8, RIFF_HEADER = 12 };

/* The start of the chunk "fmt ". Files, like the CPUs that Tenon runs on, are little-endian. */
typedef struct wav_format {
  uint16_t encoding, channels;
  uint32_t rate, bytes_per_second;
  uint16_t frame_bytes, bits;
} wav_format;

typedef struct wav_header {
  char riff[4];
  uint32_t riff_size;
  char wave_and_fmt[8];
  uint32_t format_size;
  wav_format format;
  char data[4];
  uint32_t data_size;
} wav_header;

/* Finds the first chunk of that name. */
static tn_status find_chunk(tn_call *call, tn_string file, const char *name, tn_string *chunk) {
  for (size_t at = RIFF_HEADER; at + CHUNK_HEADER <= file.length;) {
    uint32_t size;
    memcpy(&size, file.bytes + at + 4, sizeof size);
    size_t left = file.length - at - CHUNK_HEADER;
    TN_REQUIRE(call, size <= left, "the WAV file is cut short: the chunk at byte %zu claims %u bytes, but %zu follow",
               at, size, left);
    *chunk = (tn_string){size, file.bytes + at + CHUNK_HEADER};
    if (!memcmp(file.bytes + at, name, 4)) return TN_OK;
    at += CHUNK_HEADER + (size_t)size;
    /* A zero follows a chunk of odd size, though some writers leave it out. */
    if (size % 2 && at < file.length && !file.bytes[at]) at++;
  }
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "the WAV file has no '%s' chunk", name);
}

static tn_status read_format(tn_call *call, tn_string file, wav_format *format) {
  TN_REQUIRE(call, file.length >= RIFF_HEADER && !memcmp(file.bytes, "RIFF", 4) && !memcmp(file.bytes + 8, "WAVE", 4),
             "contents is not a WAV file: it does not start with RIFF and WAVE");
  tn_string chunk = {0};
  TN_TRY(find_chunk(call, file, "fmt ", &chunk));
  TN_REQUIRE(call, chunk.length >= sizeof *format, "the WAV file's format has %zu bytes, but needs 16", chunk.length);
  memcpy(format, chunk.bytes, sizeof *format);
  if (format->encoding == EXTENSIBLE && chunk.length >= 26) memcpy(&format->encoding, chunk.bytes + 24, 2);
  TN_REQUIRE(call, format->encoding == PCM && format->bits == 16,
             "the WAV file has %u-bit samples in format %u, but only 16-bit PCM (format 1) is read", format->bits,
             format->encoding);
  TN_REQUIRE(call,
             format->channels && format->frame_bytes == 2 * format->channels && format->rate <= INT32_MAX &&
                 format->bytes_per_second == (uint64_t)format->rate * format->frame_bytes,
             "the WAV file's format is damaged: %u channels at %u Hz, with %u bytes a frame and %u a second",
             format->channels, format->rate, format->frame_bytes, format->bytes_per_second);
  return TN_OK;
}

static tn_status check_decode(tn_call *call) {
  int64_t samples = tn_call_int(call, "desired_samples"), channels = tn_call_int(call, "desired_channels");
  TN_TRY(tn_require_rank(call, 0, 0));
  TN_REQUIRE(call, samples >= -1 && channels >= -1,
             "desired_samples is %" PRId64 " and desired_channels is %" PRId64 ", but neither may be below -1", samples,
             channels);
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(samples, channels)));
  return tn_call_set_shape(call, 1, TN_SCALAR);
}

static tn_status run_decode(tn_call *call) {
  tn_string file = *(const tn_string *)tn_input_data(call, 0), data = {0};
  wav_format format;
  TN_TRY(read_format(call, file, &format));
  TN_TRY(find_chunk(call, file, "data", &data));
  int64_t frames = (int64_t)(data.length / format.frame_bytes);
  int64_t samples = tn_call_int(call, "desired_samples"), channels = tn_call_int(call, "desired_channels");
  if (samples < 0) samples = frames;
  if (channels < 0) channels = format.channels;
  float *audio = tn_call_allocate(call, 0, TN_SHAPE(samples, channels));
  if (!audio) return tn_call_status(call);
  frames = TN_MIN(frames, samples);
  /* Further channels repeat the last one, and further samples are silent. */
  for (int64_t channel = 0; frames && channel < channels; channel++) {
    const char *from = data.bytes + 2 * TN_MIN(channel, format.channels - 1);
    for (int64_t frame = 0; frame < frames; frame++) {
      int16_t value;
      memcpy(&value, from + frame * format.frame_bytes, sizeof value);
      audio[frame * channels + channel] = (float)value / 32768;
    }
  }
  memset(audio + frames * channels, 0, (size_t)((samples - frames) * channels) * sizeof *audio);
  *(int32_t *)tn_call_output(call, 1) = (int32_t)format.rate;
  return TN_OK;
}

static tn_status check_encode(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 2));
  TN_TRY(tn_require_rank(call, 1, 0));
  return tn_check_scalars(call);
}

static tn_status run_encode(tn_call *call) {
  const float *audio = tn_input_data(call, 0);
  int64_t channels = tn_input_shape(call, 0).dims[1], rate = *(const int32_t *)tn_input_data(call, 1);
  size_t count = tn_input_size(call, 0), length = sizeof(wav_header) + 2 * count;
  TN_REQUIRE(call, channels >= 1 && channels <= INT16_MAX && length <= UINT32_MAX,
             "audio has shape %s, but a WAV file holds 1 to %d channels and less than 4 GiB",
             TN_SHAPE_TEXT(tn_input_shape(call, 0)), INT16_MAX);
  TN_REQUIRE(call, rate >= 1 && 2 * rate * channels <= UINT32_MAX,
             "sample_rate is %" PRId64 ", but must be positive and give less than 4 GiB a second", rate);
  wav_header *header = tn_call_memory(call, length, 1);
  if (!header) return tn_call_status(call);
  wav_format format = {
      PCM, (uint16_t)channels, (uint32_t)rate, (uint32_t)(2 * rate * channels), (uint16_t)(2 * channels), 16};
  *header = (wav_header){
      "RIFF", (uint32_t)length - CHUNK_HEADER, "WAVEfmt ", sizeof format, format, "data", (uint32_t)(2 * count)};
  int16_t *samples = (int16_t *)(header + 1);
  for (size_t i = 0; i < count; i++)
    samples[i] = (int16_t)(isnan(audio[i]) ? 0 : fminf(fmaxf(roundf(audio[i] * 32768), INT16_MIN), INT16_MAX));
  *(tn_string *)tn_call_output(call, 0) = (tn_string){length, (const char *)header};
  return TN_OK;
}

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "DecodeWav", "contents: string", "audio: float32, sample_rate: int32",
              "desired_channels: int = -1, desired_samples: int = -1", check_decode, run_decode),
    TN_OP_ROW(0, "EncodeWav", "audio: float32, sample_rate: int32", "contents: string", NULL, check_encode, run_encode),
};

tn_status tn_register_wav_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
