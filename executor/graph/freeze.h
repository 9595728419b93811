/* Which reads of variables become constants. */
#ifndef TENON_EXECUTOR_GRAPH_FREEZE_H
#define TENON_EXECUTOR_GRAPH_FREEZE_H

#include "executor/graph/graph.h"
#include "executor/tensor/variable.h"

/* What the nodes that have been noted may assign. Starts zeroed. */
typedef struct tn_assignments {
  bool runs_foreign_code;  /* which may assign any variable whose handle the program holds */
  bool has_unknown_handle; /* which may be that of any variable */
  TN_VECTOR(tn_variable *) variables;
  tn_table table;
} tn_assignments;

/* Notes a value that goes where it may be assigned through, if it is a handle. */
tn_status tn_assignments_note_value(tn_scope *s, tn_assignments *assignments, const tn_tensor *value);

/* Notes a node of `graph`, but not its bodies. A handle that goes anywhere but to a read may be assigned through. */
tn_status tn_assignments_note_node(tn_scope *s, tn_assignments *assignments, const tn_graph *graph,
                                   const tn_node *node);

/* Whether neither a known handle nor foreign code may assign a variable. */
bool tn_assignments_spare(const tn_assignments *assignments, const tn_variable *variable);
void tn_assignments_free(const tn_context *context, tn_assignments *assignments);

struct tn_frozen {
  tn_variable *variable; /* the graph being lowered keeps it alive */
  tn_tensor *value;      /* held by the freezer alone */
  unsigned thaws;        /* of the variable, when the bet was settled */
};

/* A plan makes constants of reads as it meets them, on the bet that nothing in the graph assigns the variable. What the
 * lowering meets later may show the bet lost; it is then done again, knowing better. */
typedef struct tn_freezer {
  bool is_off;
  tn_assignments assignments;
  TN_VECTOR(struct tn_frozen) frozen;
} tn_freezer;

/* Notes what a stateful node may assign, and stores the value of a read that can be frozen, which the caller owns. The
 * nodes of its bodies must be visited too. */
tn_status tn_freezer_visit(tn_scope *s, tn_freezer *freezer, const tn_graph *graph, const tn_node *node,
                           tn_tensor **value);

/* Whether the bet held; the variables will then tell when they change. If it did not, starts over. */
bool tn_freezer_settle(tn_freezer *freezer);
void tn_freezer_free(const tn_context *context, tn_freezer *freezer);

#endif
