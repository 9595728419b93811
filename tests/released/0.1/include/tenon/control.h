/* Variables, branches and loops. Each works the same eagerly and while tracing. */
#ifndef TENON_CONTROL_H
#define TENON_CONTROL_H

#include <tenon/graph.h>

/* Makes a variable: a locked cell that holds a tensor, given as a scalar of type TN_RESOURCE. It keeps the type and
 * shape of `initial`, which must be concrete. `name` may be NULL. It outlasts tn_scope_reset, and threads may share it.
 */
TN_API tn_tensor *tn_variable_new(tn_scope *s, const tn_tensor *initial, const char *name);

/* The variable's value now; later assignments do not change it. */
TN_API tn_tensor *tn_variable_read(tn_scope *s, tn_tensor *variable);

/* Each changes the variable in one atomic step. */
TN_API tn_status tn_variable_assign(tn_scope *s, tn_tensor *variable, tn_tensor *value);
TN_API tn_status tn_variable_add(tn_scope *s, tn_tensor *variable, tn_tensor *value);
TN_API tn_status tn_variable_subtract(tn_scope *s, tn_tensor *variable, tn_tensor *value);

/* Runs one of two bodies on `inputs`. A scalar condition is true if it is non-zero or a non-empty string, and any
 * other if it has elements. While tracing, both bodies are traced, may use the tensors of the enclosing trace, and must
 * give the same types. */
TN_API tn_status tn_if(tn_scope *s, tn_tensor *condition, tn_body then_body, tn_body else_body, void *user,
                       tn_list inputs, size_t output_count, tn_tensor **outputs);

/* Replaces `values` by what `body` makes of them for as long as the one output of `condition` is true, and stores
 * them in `outputs`. Their types must not change. Their shapes may; the bodies are then traced again with less known.
 */
TN_API tn_status tn_while(tn_scope *s, tn_body condition, tn_body body, void *user, tn_list values,
                          tn_tensor **outputs);

#endif
