/* Issuing any op by its name. An op runs at once, or is added to the graph when the scope is tracing. */
#ifndef TENON_OP_H
#define TENON_OP_H

#include <tenon/attr.h>

/* Issues an op and returns its first output. Attrs that follow from the inputs (T, N) or have a default may be left
 * out. An attr that the op does not have is refused, unless its name starts with '_'. */
TN_API tn_tensor *tn_op_apply(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs);

/* Issues an op and stores its first `output_count` outputs, or NULLs if it fails. */
TN_API tn_status tn_op_call(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs, size_t output_count,
                            tn_tensor **outputs);

/* Stores how many outputs the op would give, and issues nothing. The inputs, which may be specs, and the attrs are
 * verified against the op's declarations; their shapes are not looked at. */
TN_API tn_status tn_op_output_count(tn_scope *s, const char *op_type, tn_list inputs, tn_attrs attrs, size_t *count);

/* Names the next op that the scope issues. In a graph, a name that is taken gets a suffix such as "_1". */
TN_API tn_status tn_op_name_next(tn_scope *s, const char *name);

#endif
