/* For passes that fuse nodes while a graph is lowered (tn_context.passes). Calls are inlined by then, constants are
 * folded, control edges have become `is_kept`, and shapes are as known as they will be. A value is a constant exactly
 * when tn_graph_value() has data. Skip nodes that are `is_dead`. The graph is pruned after each pass. */
#ifndef TENON_EXECUTOR_GRAPH_REWRITE_H
#define TENON_EXECUTOR_GRAPH_REWRITE_H

#include "executor/graph/graph.h"
#include <string.h>

static inline const tn_attr *tn_node_attr(const tn_node *node, const char *name) {
  return tn_attrs_find(node->use.attrs, name);
}

/* False for a program's op that has taken the place of the built-in one. */
static inline bool tn_node_is(const tn_node *node, const char *op_name) {
  return strcmp(node->use.op->def.name, op_name) == 0 && !node->use.op->replaced;
}

static inline bool tn_node_plays(const tn_scope *s, const tn_node *node, tn_role role) {
  return node->use.op == s->context->roles[role];
}

static inline const tn_tensor *tn_node_input(const tn_graph *graph, const tn_node *node, size_t input) {
  return tn_graph_value(graph, node->inputs[input]);
}

static inline bool tn_edge_equal(tn_edge a, tn_edge b) { return a.node == b.node && a.output == b.output; }

/* Whether a node may be changed or absorbed: it is live, stateless, sound and wanted by no callback. */
static inline bool tn_node_is_free(const tn_node *node) {
  return !node->is_dead && !node->is_stateful && !node->is_faulty && !node->wanted_by;
}

/* For each node, how often live nodes and the graph's outputs read it, plus one if it must run anyway. A node whose
 * count is 1 can be absorbed by its reader. The caller frees the array. */
uint32_t *tn_rewrite_count_readers(tn_scope *s, const tn_graph *graph);

/* Turns node `index` into another op in place, under the same name. It may read any earlier node, and constants made
 * by tn_graph_add_constant at any time. Each output that is still read must exist and keep its type and shape. */
tn_status tn_rewrite_node(tn_scope *s, tn_graph *graph, uint32_t index, const tn_node_def *def);

#endif
