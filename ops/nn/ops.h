/* What each file of this folder registers. */
#ifndef TENON_OPS_NN_OPS_H
#define TENON_OPS_NN_OPS_H

#include "ops/builtin.h"

tn_status tn_register_ahead_op(tn_scope *s);
tn_status tn_register_attention_op(tn_scope *s);
tn_status tn_register_batch_norm_ops(tn_scope *s);
tn_status tn_register_convolution_ops(tn_scope *s);
tn_status tn_register_einsum_op(tn_scope *s);
tn_status tn_register_fused_op(tn_scope *s);
tn_status tn_register_local_response_op(tn_scope *s);
tn_status tn_register_matmul_ops(tn_scope *s);
tn_status tn_register_pool_ops(tn_scope *s);
tn_status tn_register_strips_op(tn_scope *s);

static inline size_t tn_nn_divide_up(size_t count, size_t part) { return count / part + (count % part != 0); }

#endif
