/* The ops that read a format, and so lie above ops/. */
#ifndef TENON_FORMATS_OPS_REGISTER_H
#define TENON_FORMATS_OPS_REGISTER_H

#include "ops/builtin.h"

tn_status tn_register_example_ops(tn_scope *s);
tn_status tn_register_tensor_proto_ops(tn_scope *s);
tn_status tn_register_vocabulary_ops(tn_scope *s);

/* An op that opens files keeps to the folder in this attr, if it has one: a real path, or "" for none. A model gives it
 * to every such node. */
#define TN_ATTR_FOLDER "_folder"
bool tn_op_reads_files(const tn_op *op);

#endif
