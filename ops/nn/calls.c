/* The typed calls of <tenon/nn.h>. */
#include "executor/op/call.h"
#include "executor/run/dispatch.h"
#include <tenon/nn.h>

tn_tensor *tn_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b) {
  return tn_apply_literal(s, "MatMul", TN_LIST(a, b), TN_NO_ATTRS);
}

tn_tensor *tn_batch_matmul(tn_scope *s, tn_tensor *a, tn_tensor *b) {
  return tn_apply_literal(s, "BatchMatMulV2", TN_LIST(a, b), TN_NO_ATTRS);
}

/* Any other number becomes a value that the op refuses. */
static tn_attr padding_attr(tn_padding padding) {
  if (padding == TN_PADDING_VALID) return tn_attr_string("padding", "VALID");
  return tn_attr_string("padding", padding == TN_PADDING_SAME ? "SAME" : "no tn_padding");
}

static tn_tensor *convolve(tn_scope *s, const char *op_type, tn_list inputs, int stride, tn_padding padding) {
  return tn_apply_literal(s, op_type, inputs,
                          TN_ATTRS(tn_attr_ints("strides", TN_SHAPE(1, stride, stride, 1)), padding_attr(padding)));
}

tn_tensor *tn_conv2d(tn_scope *s, tn_tensor *images, tn_tensor *filter, int stride, tn_padding padding) {
  return convolve(s, "Conv2D", TN_LIST(images, filter), stride, padding);
}

tn_tensor *tn_depthwise_conv2d(tn_scope *s, tn_tensor *images, tn_tensor *filter, int stride, tn_padding padding) {
  return convolve(s, "DepthwiseConv2dNative", TN_LIST(images, filter), stride, padding);
}

static tn_tensor *pool(tn_scope *s, const char *op_type, tn_tensor *images, int size, int stride, tn_padding padding) {
  return tn_apply_literal(s, op_type, TN_LIST(images),
                          TN_ATTRS(tn_attr_ints("ksize", TN_SHAPE(1, size, size, 1)),
                                   tn_attr_ints("strides", TN_SHAPE(1, stride, stride, 1)), padding_attr(padding)));
}

tn_tensor *tn_max_pool(tn_scope *s, tn_tensor *images, int size, int stride, tn_padding padding) {
  return pool(s, "MaxPool", images, size, stride, padding);
}

tn_tensor *tn_avg_pool(tn_scope *s, tn_tensor *images, int size, int stride, tn_padding padding) {
  return pool(s, "AvgPool", images, size, stride, padding);
}
