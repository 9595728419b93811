/* What each folder of ops gives to a new context. */
#ifndef TENON_OPS_BUILTIN_H
#define TENON_OPS_BUILTIN_H

#include "executor/op/call.h"

tn_status tn_register_array_ops(tn_scope *s);
tn_status tn_register_control_ops(tn_scope *s);
tn_status tn_register_engine_ops(tn_scope *s);
tn_status tn_register_string_ops(tn_scope *s);
tn_status tn_register_host_ops(tn_scope *s);
tn_status tn_register_int8_ops(tn_scope *s);
tn_status tn_register_iterator_ops(tn_scope *s);
tn_status tn_register_layer_ops(tn_scope *s);
tn_status tn_register_linalg_ops(tn_scope *s);
tn_status tn_register_lookup_ops(tn_scope *s);
tn_status tn_register_math_ops(tn_scope *s);
tn_status tn_register_nn_ops(tn_scope *s);
tn_status tn_register_quantize_ops(tn_scope *s);
tn_status tn_register_resample_ops(tn_scope *s);
tn_status tn_register_signal_ops(tn_scope *s);
tn_status tn_register_sparse_ops(tn_scope *s);

/* All of those, with the roles and the passes. */
tn_status tn_register_builtins(tn_scope *s);

/* Whether release 0.1 had an op of that name, or the name is one for plans alone. */
bool tn_op_keeps_name(const char *name);

/* Passes, in the order that they run. */
tn_status tn_fuse_attention(tn_scope *s, tn_graph *graph);
tn_status tn_move_transposes(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_int8(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_norms(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_gates(tn_scope *s, tn_graph *graph);
tn_status tn_multiply_ahead(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_products(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_strips(tn_scope *s, tn_graph *graph);
tn_status tn_fuse_elementwise(tn_scope *s, tn_graph *graph);

#endif
