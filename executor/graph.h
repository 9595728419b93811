/* Graphs as the library builds and reads them. Nodes stand in an order in which they can run, and that is the order in
 * which they do run. Every stateful node runs, read or not: whoever builds a graph leaves out those that must not. */
#ifndef TENON_EXECUTOR_GRAPH_H
#define TENON_EXECUTOR_GRAPH_H

#include "executor/call.h"

struct tn_node {
  tn_op_use use; /* the attrs are complete */
  tn_edge *inputs;
  uint32_t *controls;
  tn_tensor **outputs; /* specs, or concrete tensors where the value is known */
  uint32_t input_count, control_count, output_count;
  uint32_t next_suffix; /* for naming later nodes after this one */
  bool is_stateful;
  uint8_t first_watcher; /* a node that a hook added is seen only by later callbacks */

  /* Only in a graph that is being lowered: */
  bool is_dead;   /* pruned */
  bool is_kept;   /* runs even if nothing reads it */
  bool is_faulty; /* `check` refuses its shapes; it fails if it is reached */
  uint64_t wanted_by;
  const tn_graph *origin;
};

typedef TN_VECTOR(tn_port) tn_port_vector;

struct tn_graph {
  tn_object object;
  const char *name;
  uint64_t id;
  TN_VECTOR(tn_node *) nodes;
  tn_port_vector inputs, outputs, targets;
  tn_table names;
  tn_arena arena;
  bool is_stateful;
  int nesting; /* 0 if no node has a body */

  pthread_mutex_t lock; /* over `plans` */
  TN_VECTOR(struct tn_plan *) plans;
};

extern const tn_class tn_graph_class;

/* An empty graph, which the caller owns. It must not change once it has been called or used as an attr. */
tn_graph *tn_graph_new(tn_scope *s, const char *name);

typedef struct tn_node_def {
  tn_op_use use; /* a NULL op_type is the op's name; a NULL name is the op type; a taken name gets a suffix */
  const tn_edge *inputs;
  size_t input_count;
  const uint32_t *controls;
  size_t control_count;
} tn_node_def;

/* Verifies and checks a node, infers its outputs, and appends a copy of it. An error names the node. */
tn_status tn_graph_add(tn_scope *s, tn_graph *graph, const tn_node_def *def, uint32_t *index);

/* Appends a node that gives a concrete tensor: a constant, or the handle of a variable. `name` may be NULL. */
tn_status tn_graph_add_constant(tn_scope *s, tn_graph *graph, const char *name, const tn_tensor *value, tn_edge *edge);

/* Appends a placeholder with the type, shape and content of `like`, as the graph's next input. The port's name is
 * `port_name`, or the node's if that is NULL. */
tn_status tn_graph_add_input(tn_scope *s, tn_graph *graph, const char *node_name, const char *port_name,
                             const tn_tensor *like, tn_edge *edge);

/* Appends to the graph's outputs or targets. A NULL name is "output_N", or the target node's. */
tn_status tn_graph_add_output(tn_scope *s, tn_graph *graph, const char *name, tn_edge edge);
tn_status tn_graph_add_target(tn_scope *s, tn_graph *graph, const char *name, uint32_t node);

static inline tn_tensor *tn_graph_value(const tn_graph *graph, tn_edge edge) {
  return graph->nodes.items[edge.node]->outputs[edge.output];
}

#endif
