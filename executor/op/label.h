/* The names of the nodes in an op's bodies. Plans, `traced` hooks and a model's bindings must all agree on them. */
#ifndef TENON_EXECUTOR_OP_LABEL_H
#define TENON_EXECUTOR_OP_LABEL_H

#include "executor/op/registry.h"

/* What tells one body of an op from its others, by the op's declarations:
 *   - for an item of a list, "branch0", "branch1" and so on;
 *   - for the op's only graph attr, or if `op` is NULL, "";
 *   - else the attr's name, less a last "_word" that all the graph attrs have: "left" for "left_fn" beside "right_fn".
 * Only the name and `is_list` of `attr` are read. The label lasts as long as that name and `arena`; NULL on failure. */
const char *tn_body_label(tn_scope *s, tn_arena *arena, const tn_op *op, const tn_attr *attr, size_t item);

/* An If or While that stands for first-generation control flow has a name that starts so, and has no '/'. The nodes in
 * its bodies have their file's names in full, so it adds nothing to their paths. */
#define TN_RAISED_PREFIX ".raised_"
bool tn_is_raised(const char *name);

/* What goes before the names in a body of the node `name`: "name/label/", or "name/" if the label is NULL or empty. In
 * `arena`; NULL on failure. */
const char *tn_body_path(tn_scope *s, tn_arena *arena, const char *name, const char *label);

#endif
