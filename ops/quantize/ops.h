#ifndef TENON_OPS_QUANTIZE_OPS_H
#define TENON_OPS_QUANTIZE_OPS_H

#include "executor/op/call.h"

tn_status tn_register_quantize_ops(tn_scope *s);

#endif
