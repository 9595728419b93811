/* Which nodes become constants. */
#ifndef TENON_EXECUTOR_GRAPH_FOLD_H
#define TENON_EXECUTOR_GRAPH_FOLD_H

#include "executor/graph/graph.h"

/* The most bytes that are worth keeping as an output of a node, whose inputs are in `graph`. A large result of small
 * inputs is cheaper to make than to keep. */
size_t tn_fold_budget(const tn_graph *graph, const tn_node *node);

/* Replaces the outputs of a node, which owns them, by their values, if those can be known now and are within the
 * budget; and says whether they are values. A kernel that fails leaves the node as it was, for the run to report, and
 * leaves its error in the scope: only what tn_stops_lowering is returned. Takes temporary memory. */
tn_status tn_fold(tn_scope *s, const tn_graph *graph, const tn_node *node, bool *is_constant);

#endif
