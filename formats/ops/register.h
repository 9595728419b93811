/* The ops that read a format, and so lie above ops/. */
#ifndef TENON_FORMATS_OPS_REGISTER_H
#define TENON_FORMATS_OPS_REGISTER_H

#include "ops/builtin.h"

tn_status tn_register_example_ops(tn_scope *s);
tn_status tn_register_tensor_proto_ops(tn_scope *s);

#endif
