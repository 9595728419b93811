/* Uncompressed BMP. As in TensorFlow, 8-bit pixels are grey whatever their palette. */
#include "image.h"

enum { HEADER_BYTES = 34, PLAIN = 0, BIT_FIELDS = 3 };

tn_status tn_read_bmp(tn_decoding *job) {
  tn_call *call = job->call;
  TN_REQUIRE(call, job->channels != 1, "channels is 1, but must be 0, 3 or 4 for a BMP file");
  TN_REQUIRE(call, job->length >= HEADER_BYTES, "the BMP file is cut short in its header");
  uint32_t start = tn_little_endian(job->bytes + 10, 4), bits = tn_little_endian(job->bytes + 28, 2);
  uint32_t compression = tn_little_endian(job->bytes + 30, 4);
  int64_t width = (int32_t)tn_little_endian(job->bytes + 18, 4), rise = (int32_t)tn_little_endian(job->bytes + 22, 4);
  TN_REQUIRE(call, (bits == 8 || bits == 24 || bits == 32) && (compression == PLAIN || compression == BIT_FIELDS),
             "the BMP file has %u bits a pixel and compression %u, but must have 8, 24 or 32, and none", bits,
             compression);
  TN_REQUIRE(call, width > 0 && rise, "the BMP file claims %" PRId64 " x %" PRId64 " pixels", width, rise);
  int64_t height = TN_MAX(rise, -rise), step = bits / 8, row_bytes = (width * step + 3) / 4 * 4;
  int64_t spare = (int64_t)job->length - start - width * step;
  TN_REQUIRE(call, spare >= 0 && spare / row_bytes >= height - 1,
             "the BMP file is cut short: it claims %" PRId64 " x %" PRId64 " pixels", width, height);
  int channels = job->channels ? job->channels : (int)step;
  TN_TRY(tn_decoding_allocate(job, 1, height, width, channels));
  uint8_t *to = job->pixels;
  for (int64_t y = 0; y < height; y++) {
    const uint8_t *from = job->bytes + start + (rise < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; x++, from += step) {
      for (int i = 0; i < TN_MIN(channels, 3); i++) *to++ = from[step > 1 ? 2 - i : 0];
      if (channels == 4) *to++ = step == 4 ? from[3] : UINT8_MAX;
    }
  }
  return TN_OK;
}
