#include "ops/onnx/ops.h"

tn_status tn_register_onnx_ops(tn_scope *s) {
  TN_TRY(tn_register_onnx_order_op(s));
  TN_TRY(tn_register_onnx_recurrent_op(s));
  TN_TRY(tn_register_onnx_resize_op(s));
  return tn_register_onnx_sample_ops(s);
}
