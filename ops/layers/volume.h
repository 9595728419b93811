/* The geometry of a window that slides along three axes. Images are volumes with a depth of 1. */
#ifndef TENON_OPS_LAYERS_VOLUME_H
#define TENON_OPS_LAYERS_VOLUME_H

#include "ops/nn/window.h"

#define TN_PADDING_ATTR "padding: {'SAME', 'VALID'}"
#define TN_EXPLICIT_PADDING_ATTRS "padding: {'SAME', 'VALID', 'EXPLICIT'}, explicit_paddings: list(int) = []"
#define TN_IMAGE_FORMAT_ATTR "data_format: {'NHWC', 'NCHW'} = 'NHWC'"
#define TN_VOLUME_FORMAT_ATTR "data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'"

typedef struct tn_volume {
  int rank; /* of its tensors: 4 for images, else 5 */
  bool channels_first;
  int64_t batch, channels; /* of the input */
  int64_t outputs, groups; /* channels of the output; and how many parts of the channels are kept apart */
  tn_window_axis z, y, x;
} tn_volume;

/* Each fills a volume from the attrs and the shape of the input called `name`: for a pool, whose window is the attr
 * ksize; and for a convolution with a filter of that shape, which is [..., channels, multiplier] if `is_depthwise`. */
tn_status tn_volume_read_pool(tn_call *call, const char *name, tn_shape input, int rank, tn_volume *volume);
tn_status tn_volume_read_filter(tn_call *call, const char *name, tn_shape input, tn_shape filter, int rank,
                                bool is_depthwise, tn_volume *volume);

tn_shape tn_volume_output_shape(const tn_volume *volume, int64_t dims[5]);

/* The pixels of one input and of one output, and the taps. All sizes are known. */
static inline size_t tn_volume_inputs(const tn_volume *v) { return (size_t)(v->z.input * v->y.input * v->x.input); }
static inline size_t tn_volume_outputs(const tn_volume *v) { return (size_t)(v->z.output * v->y.output * v->x.output); }
static inline size_t tn_volume_taps(const tn_volume *v) { return (size_t)(v->z.taps * v->y.taps * v->x.taps); }

/* Where the first tap of an output lies, which may be in the padding. Outputs are numbered through the batch. */
typedef struct tn_volume_corner {
  int64_t image, z, y, x;
} tn_volume_corner;

tn_volume_corner tn_volume_corner_of(const tn_volume *volume, size_t output);

static inline int64_t tn_volume_pixel(const tn_volume *volume, int64_t image, int64_t z, int64_t y, int64_t x) {
  return ((image * volume->z.input + z) * volume->y.input + y) * volume->x.input + x;
}

#endif
