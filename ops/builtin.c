/* The one list of the built-in ops and passes. */
#include "ops/builtin.h"
#include <tenon/plugin.h>

static tn_status (*const registrars[])(tn_scope *) = {
    tn_register_control_ops, tn_register_iterator_ops, tn_register_array_ops,  tn_register_math_ops,
    tn_register_nn_ops,      tn_register_resample_ops, tn_register_signal_ops, tn_register_host_ops,
    tn_register_engine_ops,  tn_register_string_ops,   tn_register_lookup_ops, tn_register_sparse_ops,
    tn_register_layer_ops,   tn_register_int8_ops,     tn_register_linalg_ops, tn_register_quantize_ops,
};

static const tn_pass passes[] = {
    tn_fuse_attention, tn_move_transposes, tn_fuse_int8,   tn_fuse_norms,       tn_fuse_gates,
    tn_multiply_ahead, tn_fuse_products,   tn_fuse_strips, tn_fuse_elementwise, NULL};

static const struct {
  const char *op, *attrs[5];
} roles[TN_ROLE_COUNT] = {
    [TN_ROLE_CONSTANT] = {"Const", {"value", "dtype"}},
    [TN_ROLE_PLACEHOLDER] = {"Placeholder", {"dtype", "shape"}},
    [TN_ROLE_IDENTITY] = {"Identity", {NULL}},
    [TN_ROLE_ENSURE_SHAPE] = {"EnsureShape", {"shape"}},
    [TN_ROLE_STATELESS_CALL] = {"PartitionedCall", {"f", "Tout"}},
    [TN_ROLE_STATEFUL_CALL] = {"StatefulPartitionedCall", {"f", "Tout"}},
    [TN_ROLE_VARIABLE] = {"VarHandleOp", {"dtype", "shape", "shared_name", "_handle"}},
    [TN_ROLE_READ_VARIABLE] = {"ReadVariableOp", {"dtype"}},
};

tn_status tn_register_builtins(tn_scope *s) {
  s->context->keeps_name = tn_op_keeps_name;
  s->context->pack_of = tn_op_pack;
  for (size_t i = 0; i < TN_COUNT_OF(registrars); i++) TN_TRY(registrars[i](s));
  for (size_t i = 0; i < TN_ROLE_COUNT; i++) {
    s->context->roles[i] = tn_registry_require(s, roles[i].op);
    if (!s->context->roles[i]) return tn_failure(s);
    s->context->role_attrs[i] = roles[i].attrs;
  }
  s->context->passes = passes;
  return TN_OK;
}
