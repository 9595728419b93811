/* The state of lowering one graph, with all its bodies, for one set of callbacks. */
#ifndef TENON_EXECUTOR_GRAPH_LOWERING_H
#define TENON_EXECUTOR_GRAPH_LOWERING_H

#include "executor/graph/graph.h"
#include "executor/run/event.h"
#include "executor/tensor/variable.h"

/* Reads of a variable become constants, on the bet that nothing in the graph assigns it. What the lowering meets may
 * show the bet lost; it is then done again, knowing better. */
typedef struct tn_freezer {
  bool is_off;            /* also once something is assigned through a handle that is not known */
  bool sees_bodies;       /* the bodies are lowered too, so their callers need not be suspected */
  bool runs_foreign_code; /* which may assign any variable whose handle the program holds */
  TN_VECTOR(struct tn_frozen) frozen;
  TN_VECTOR(const tn_variable *) assigned;
  tn_table assigned_table;
} tn_freezer;

typedef struct tn_lowering {
  tn_watchers *watchers; /* may be NULL */
  uint64_t mask;         /* the callbacks that see this plan */
  tn_freezer freezer;
  struct tn_sharing *sharing;
} tn_lowering;

/* Notes what a stateful node may assign, and stores the value of a read that can be frozen, which the caller owns. */
tn_status tn_freezer_visit(tn_scope *s, tn_freezer *freezer, const tn_graph *graph, const tn_node *node,
                           tn_tensor **value);

/* Whether the bet held; with `watch`, the variables will then tell when they change. If it did not, starts over. */
bool tn_freezer_settle(tn_freezer *freezer, bool watch);
void tn_freezer_free(const tn_context *context, tn_freezer *freezer);

/* As tn_graph_specialize, within a lowering. `path` goes before the names of the nodes. */
tn_graph *tn_graph_lower(tn_scope *s, tn_lowering *lowering, const tn_graph *graph, const char *path, tn_list inputs);

/* "name/label/", or "name/" without a label, in `arena`. */
const char *tn_body_path(tn_scope *s, tn_arena *arena, const char *name, const char *label);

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
