/* Which nodes become constants, and when. A fold that gives or reads a large value is shared (shared.h), and waits
 * until it is known to be needed. So a chain of them that an earlier plan has folded is not run again, and one that is
 * run keeps no more than the links in use. */
#ifndef TENON_EXECUTOR_GRAPH_FOLD_H
#define TENON_EXECUTOR_GRAPH_FOLD_H

#include "executor/graph/graph.h"

/* The most bytes that are worth keeping as an output of a node, whose inputs are in `graph`. A large result of small
 * inputs is cheaper to make than to keep. */
size_t tn_fold_budget(const tn_graph *graph, const tn_node *node);

/* Replaces the outputs of a node, which owns them, by their values, if those can be known now and are within the
 * budget; and says whether they are values. A kernel that fails leaves the node as it was, for the run to report, and
 * leaves its error in the scope: only what tn_stops_lowering is returned. Takes temporary memory. */
tn_status tn_fold_now(tn_scope *s, const tn_graph *graph, const tn_node *node, bool *is_constant);

/* The same for the last node of a graph that is being lowered: it becomes a constant, or waits to, or stays. */
tn_status tn_fold_last(tn_scope *s, tn_graph *graph);

/* Folds the inputs of a node that are waiting, and says whether there were any. */
tn_status tn_fold_inputs(tn_scope *s, tn_graph *graph, const tn_node *node, bool *did);

/* Ends a lowering: folds those that wait and are needed, and prunes the graph. */
tn_status tn_fold_rest(tn_scope *s, tn_graph *graph);

/* For passes: as tn_evaluate for an op with one output, but shared, for as long as `graph` lasts. */
tn_status tn_fold_value(tn_scope *s, tn_graph *graph, const tn_op_use *use, tn_list inputs, tn_tensor **value);

/* For passes: appends a constant, and takes over the reference. Given NULL, returns the scope's error. */
tn_status tn_append_constant(tn_scope *s, tn_graph *graph, const char *name, tn_tensor *value, tn_edge *edge);

/* Both in one, so that a plan can let the value go once it is packed. */
tn_status tn_append_fold(tn_scope *s, tn_graph *graph, const tn_op_use *use, tn_list inputs, tn_edge *edge);

/* Makes a node of a lowered graph one that does nothing but have its outputs. */
void tn_node_make_constant(const tn_scope *s, tn_node *node);

#endif
