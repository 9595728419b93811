#include "ops/nn/ops.h"
#include "ops/onnx/ops.h"

tn_status tn_register_nn_ops(tn_scope *s) {
  TN_TRY(tn_register_ahead_op(s));
  TN_TRY(tn_register_attention_op(s));
  TN_TRY(tn_register_batch_norm_ops(s));
  TN_TRY(tn_register_convolution_ops(s));
  TN_TRY(tn_register_einsum_op(s));
  TN_TRY(tn_register_fused_op(s));
  TN_TRY(tn_register_local_response_op(s));
  TN_TRY(tn_register_matmul_ops(s));
  TN_TRY(tn_register_onnx_ops(s));
  TN_TRY(tn_register_pool_ops(s));
  return tn_register_strips_op(s);
}
