/* Graphs as the library builds and reads them. Nodes stand in an order in which they can run, and that is the order in
 * which they do run. Every stateful node runs, read or not: whoever builds a graph leaves out those that must not. */
#ifndef TENON_EXECUTOR_GRAPH_GRAPH_H
#define TENON_EXECUTOR_GRAPH_GRAPH_H

#include "executor/op/call.h"

struct tn_node {
  tn_uncounted uncounted;
  tn_op_use use; /* the attrs are complete */
  tn_edge *inputs;
  uint32_t *controls;
  tn_tensor **outputs; /* specs, or concrete tensors where the value is known */
  uint32_t input_count, control_count, output_count;
  uint32_t next_suffix; /* for naming later nodes after this one */
  bool is_stateful;
  uint64_t first_watcher; /* a node that a hook added is seen only by later callbacks */

  /* Only in a graph that is being lowered: */
  bool is_dead;             /* pruned */
  bool is_kept;             /* runs even if nothing reads it */
  bool is_faulty;           /* `check` refuses its shapes; it fails if it is reached */
  bool is_feed;             /* a wanted placeholder, which passes on its one input */
  bool was_let_go;          /* it was folded for its readers' sake, and its values are gone again */
  uint32_t fold_readers;    /* those that keep its values from being let go */
  struct tn_shared **folds; /* for each output, if it is a shared fold or waits to be one (fold.h) */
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
  bool is_rewritten; /* since it was last pruned */
  size_t weight;     /* its nodes and those of its bodies */
  int nesting;       /* 0 if no node has a body */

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

/* Appends a node that borrows `use`, with its outputs still NULL; and takes the last node off again. */
tn_node *tn_graph_append(tn_scope *s, tn_graph *graph, const tn_op_use *use, const tn_edge *inputs, size_t input_count,
                         size_t output_count);
void tn_graph_pop(tn_scope *s, tn_graph *graph);

/* Verifies `def` and infers its outputs, as a node that is not in the graph's list yet. The name is borrowed. */
tn_status tn_node_make(tn_scope *s, tn_graph *graph, const tn_node_def *def, tn_node *node);

/* The values that `edges` name, in the workspace's temporary memory; or NULL. */
tn_tensor **tn_graph_values(tn_scope *s, const tn_graph *graph, const tn_edge *edges, size_t count);

/* Runs `check` on a node, which must be followed by tn_infer_end. Fills `call->outputs`, in temporary memory. */
tn_status tn_infer_begin(tn_scope *s, const tn_graph *graph, const tn_node *node, tn_arena *arena,
                         tn_findings *findings, tn_call *call);
void tn_infer_end(tn_call *call);

/* Runs `check` on a node and makes what it infers the node's outputs, which were NULL. */
tn_status tn_node_infer(tn_scope *s, const tn_graph *graph, tn_node *node, tn_findings *findings);

/* Fails unless `inputs` have the count, the types and compatible shapes for calling `graph`. */
tn_status tn_graph_check_inputs(tn_scope *s, const tn_graph *graph, tn_list inputs);

/* Whether the shapes of `inputs`, which passed that check, are known well enough to be sure that they fit. */
bool tn_graph_covers_inputs(const tn_graph *graph, tn_list inputs);

static inline tn_tensor *tn_graph_value(const tn_graph *graph, tn_edge edge) {
  return graph->nodes.items[edge.node]->outputs[edge.output];
}

#endif
