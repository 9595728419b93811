/* What the formats of the image pack share. */
#ifndef TENON_OPS_IMAGE_IMAGE_H
#define TENON_OPS_IMAGE_IMAGE_H

#include <tenon/kit.h>

typedef enum tn_frames { TN_ONLY_FRAME, TN_FIRST_FRAME, TN_ALL_FRAMES } tn_frames;

/* A file on its way to output 0. */
typedef struct tn_decoding {
  tn_call *call;
  const uint8_t *bytes;
  size_t length;
  int channels;     /* that are wanted; 0 for the file's own */
  tn_frames frames; /* that are wanted of an animation */
  bool has_frame_axis;
  bool is_deep; /* set by a reader that wrote 16-bit samples */
  uint8_t *pixels;
  size_t count; /* of samples */
} tn_decoding;

/* Allocates the output, or fails if it is over max_bytes. A reader then fills `pixels` from the start, with 8-bit
 * samples; or with 16-bit ones, if the output's type is wider. */
tn_status tn_decoding_allocate(tn_decoding *job, int64_t frames, int64_t height, int64_t width, int channels);

tn_status tn_read_bmp(tn_decoding *job);
tn_status tn_read_gif(tn_decoding *job);
tn_status tn_read_jpeg(tn_decoding *job);
tn_status tn_read_png(tn_decoding *job);

/* Kernels */
tn_status tn_extract_jpeg_shape(tn_call *call);
tn_status tn_encode_jpeg(tn_call *call);
tn_status tn_encode_png(tn_call *call);

tn_status tn_register_image_ops(tn_scope *s);

static inline uint32_t tn_little_endian(const uint8_t *bytes, int count) {
  uint32_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

#endif
