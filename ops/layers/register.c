#include "ops/layers/ops.h"

tn_status tn_register_layer_ops(tn_scope *s) {
  TN_TRY(tn_register_convolution_3d_ops(s));
  TN_TRY(tn_register_convolution_gradient_ops(s));
  TN_TRY(tn_register_ctc_ops(s));
  TN_TRY(tn_register_dequantize_op(s));
  TN_TRY(tn_register_fake_quantize_ops(s));
  TN_TRY(tn_register_gradient_ops(s));
  TN_TRY(tn_register_grappler_ops(s));
  TN_TRY(tn_register_layer_spelling_ops(s));
  TN_TRY(tn_register_loss_ops(s));
  TN_TRY(tn_register_recurrent_ops(s));
  return tn_register_rare_pool_ops(s);
}
