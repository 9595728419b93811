/* What each file of this folder registers, and the checks that they share. */
#ifndef TENON_OPS_RESAMPLE_OPS_H
#define TENON_OPS_RESAMPLE_OPS_H

#include "ops/builtin.h"

tn_status tn_register_colour_ops(tn_scope *s);
tn_status tn_register_crop_ops(tn_scope *s);
tn_status tn_register_draw_ops(tn_scope *s);
tn_status tn_register_patch_ops(tn_scope *s);
tn_status tn_register_resize_ops(tn_scope *s);
tn_status tn_register_suppression_ops(tn_scope *s);
tn_status tn_register_warp_ops(tn_scope *s);

/* a * b + c, rounded once. TensorFlow's builds fuse these, and the last bit of a position decides which pixels count.
 */
static inline float tn_fused(float a, float b, float c) { return (float)((double)a * b + c); }

/* Requires that input 0 is a batch of images that each have some elements. */
tn_status tn_require_images(tn_call *call);

/* Reads an input that holds a height and a width, neither below `least`, and gives output 0 `count` images of that size
 * with the channels of input 0. */
tn_status tn_set_image_shape(tn_call *call, int64_t count, size_t size_input, int64_t least);

#endif
