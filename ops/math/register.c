#include "ops/builtin.h"
#include "ops/math/shared.h"

tn_status tn_register_math_ops(tn_scope *s) {
  TN_TRY(tn_register_elementwise_ops(s));
  TN_TRY(tn_register_reduction_ops(s));
  TN_TRY(tn_register_axis_ops(s));
  TN_TRY(tn_register_fused_ops(s));
  TN_TRY(tn_register_normalize_op(s));
  TN_TRY(tn_register_rare_math_ops(s));
  return tn_register_cast_ops(s);
}
