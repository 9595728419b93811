/* The names of the nodes in an op's bodies. Plans, `traced` hooks and a model's bindings must all agree on them. */
#ifndef TENON_EXECUTOR_OP_LABEL_H
#define TENON_EXECUTOR_OP_LABEL_H

#include "executor/base/text.h"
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

/* Whether the first `length` bytes of `ending` are the last parts of `path`, or all of it. */
bool tn_path_ends_with(const char *path, const char *ending, size_t length);

/* Finds the one path that ends with a name. Start with {name, strlen(name), .paths.context = context}. */
typedef struct tn_ending {
  const char *name;
  size_t length;
  size_t count;
  tn_text paths; /* the path, while there is one; the caller frees it */
} tn_ending;

/* Whether `path` ends so. */
bool tn_ending_offer(tn_ending *ending, const char *path);

/* Fails, listing them, if several do. */
tn_status tn_ending_require_unique(tn_scope *s, tn_ending *ending);

#endif
