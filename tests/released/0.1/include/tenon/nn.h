/* Typed calls for the common neural network ops. Images are [batch, height, width, channels]. Issue an op by its name
 * for the attrs that these leave at their defaults, such as transposes, dilations and explicit paddings. */
#ifndef TENON_NN_H
#define TENON_NN_H

#include <tenon/graph.h>

/* VALID keeps each window inside the image. SAME pads it, so that an axis has ceil(length / stride) windows. */
typedef enum tn_padding { TN_PADDING_VALID, TN_PADDING_SAME } tn_padding;

/* MatMul: the product of an [m, k] and a [k, n] matrix. */
TN_API tn_tensor *tn_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* BatchMatMulV2: the products of the matrices in the last two axes; the other axes broadcast. */
TN_API tn_tensor *tn_batch_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b);

/* Conv2D, with the same stride along both axes. `filter` is [height, width, input channels, output channels]. */
TN_API tn_tensor *tn_conv2d(tn_scope *s, tn_tensor *images, tn_tensor *filter, int stride, tn_padding padding);

/* DepthwiseConv2dNative, likewise. `filter` is [height, width, channels, outputs per channel]. */
TN_API tn_tensor *tn_depthwise_conv2d(tn_scope *s, tn_tensor *images, tn_tensor *filter, int stride,
                                      tn_padding padding);

/* MaxPool and AvgPool over square windows. Padding takes no part in a maximum or a mean. */
TN_API tn_tensor *tn_max_pool(tn_scope *s, tn_tensor *images, int size, int stride, tn_padding padding);
TN_API tn_tensor *tn_avg_pool(tn_scope *s, tn_tensor *images, int size, int stride, tn_padding padding);

#endif
