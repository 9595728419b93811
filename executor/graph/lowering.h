/* Lowering a graph: copying it for known inputs, as the first step to a plan. */
#ifndef TENON_EXECUTOR_GRAPH_LOWERING_H
#define TENON_EXECUTOR_GRAPH_LOWERING_H

#include "executor/graph/graph.h"

/* A copy of `graph` with its calls inlined, constants folded, duplicates merged and dead nodes marked, but nothing
 * fused. `inputs` are specs, or concrete tensors for values that are the same on every run. The caller owns the copy;
 * it borrows from `graph`. */
tn_graph *tn_graph_specialize(tn_scope *s, const tn_graph *graph, tn_list inputs);

/* What a plan adds to that. */
typedef struct tn_lowering_options {
  const char *path;           /* goes before the names of the nodes */
  struct tn_freezer *freezer; /* NULL to leave variables alone */
  /* The callbacks, from `first_watcher` on, that want a node as it is written; it is then left alone. May be NULL. */
  uint64_t (*wanted_by)(tn_scope *s, const tn_op_use *use, uint64_t first_watcher, const void *user);
  const void *user;
} tn_lowering_options;

tn_graph *tn_graph_lower(tn_scope *s, const tn_graph *graph, tn_list inputs, const tn_lowering_options *options);

/* Marks as dead the nodes that nothing needs. */
void tn_prune(tn_graph *graph);

/* Whether a failed `check` or fold must stop the lowering, instead of being left for the run to report. */
static inline bool tn_stops_lowering(tn_status status) {
  return status == TN_OUT_OF_MEMORY || status == TN_CANCELLED || status == TN_DEADLINE_EXCEEDED;
}

/* Whether a live node of a lowered graph has work to do at run time. */
static inline bool tn_node_runs(const tn_scope *s, const tn_node *node) {
  const tn_op *const *roles = s->context->roles;
  if (node->is_dead) return false;
  if (node->wanted_by || node->is_stateful || node->is_faulty) return true;
  if (node->use.op == roles[TN_ROLE_CONSTANT] || node->use.op == roles[TN_ROLE_VARIABLE]) return false;
  return node->output_count || node->use.op->def.kernel;
}

#endif
