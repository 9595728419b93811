/* Kernels for those of ONNX's ops that would be slow or long as graphs. What each file of this folder registers. */
#ifndef TENON_OPS_ONNX_OPS_H
#define TENON_OPS_ONNX_OPS_H

#include "executor/op/call.h"

tn_status tn_register_onnx_ops(tn_scope *s);

tn_status tn_register_onnx_order_op(tn_scope *s);
tn_status tn_register_onnx_recurrent_op(tn_scope *s);
tn_status tn_register_onnx_resize_op(tn_scope *s);
tn_status tn_register_onnx_sample_ops(tn_scope *s);

#endif
