#include "ops/nn/ops.h"

tn_status tn_register_nn_ops(tn_scope *s) { return tn_register_matmul_ops(s); }
