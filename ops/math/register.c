#include "ops/builtin.h"

tn_status tn_register_math_ops(tn_scope *s) { return tn_op_register_all(s, NULL, 0); }
