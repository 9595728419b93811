/* What each file of this folder registers: the rarer layers of networks, which stand on the kernels of ops/nn. */
#ifndef TENON_OPS_LAYERS_OPS_H
#define TENON_OPS_LAYERS_OPS_H

#include "ops/builtin.h"

tn_status tn_register_convolution_3d_ops(tn_scope *s);
tn_status tn_register_convolution_gradient_ops(tn_scope *s);
tn_status tn_register_ctc_ops(tn_scope *s);
tn_status tn_register_dequantize_op(tn_scope *s);
tn_status tn_register_fake_quantize_ops(tn_scope *s);
tn_status tn_register_gradient_ops(tn_scope *s);
tn_status tn_register_grappler_ops(tn_scope *s);
tn_status tn_register_layer_spelling_ops(tn_scope *s);
tn_status tn_register_loss_ops(tn_scope *s);
tn_status tn_register_recurrent_ops(tn_scope *s);
tn_status tn_register_rare_pool_ops(tn_scope *s);

#endif
