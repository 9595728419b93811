/* Tracing: while a scope has a trace, the ops issued through it become nodes of a graph. */
#ifndef TENON_EXECUTOR_RUN_TRACE_H
#define TENON_EXECUTOR_RUN_TRACE_H

#include "executor/graph/graph.h"
#include "executor/run/dispatch.h"

/* The symbolic tensors of an enclosing trace that the bodies of one If or While use. Start with {.outer = s->trace}. */
typedef struct tn_captures {
  struct tn_trace *outer;
  TN_VECTOR(tn_tensor *) values; /* retained */
} tn_captures;

/* The state of copying a graph for `traced` hooks. */
typedef struct tn_copying {
  const tn_graph *source;
  const struct tn_watchers *watchers;
  uint64_t mask;
  const char *path;    /* what goes before the names of this graph's nodes */
  const char *current; /* the name of the node being copied */
} tn_copying;

typedef struct tn_trace {
  tn_scope *scope; /* the child scope to run the body in */
  tn_graph *graph;
  tn_captures *captures; /* NULL if the body may not use an enclosing trace's tensors */
  size_t own_inputs;     /* the captures come after these */
  int64_t last_stateful; /* the node that the next stateful one must follow, or -1 */
  tn_table constant_table;
  TN_VECTOR(struct tn_traced_constant) constants;
  tn_status failure; /* of the first op that failed */
  char *failure_message;
  struct tn_copying *copying; /* set while a graph is copied for `traced` hooks */
} tn_trace;

/* Starts a trace. If this succeeds, tn_trace_end must follow. */
tn_status tn_trace_begin(tn_scope *s, tn_trace *trace, const char *name, tn_captures *captures);

/* Starts a trace that adds to a graph which is still being built. */
tn_status tn_trace_resume(tn_scope *s, tn_trace *trace, tn_graph *graph);

/* Adds an input with the type, shape and content of `like`, and returns its symbolic tensor, held by `trace->scope`. */
tn_tensor *tn_trace_input(tn_trace *trace, const char *name, const tn_tensor *like);

/* Adds an output: a tensor of this trace, or a concrete one. `name` may be NULL. */
tn_status tn_trace_output(tn_trace *trace, const char *name, const tn_tensor *value);

/* Ends the trace and its scope. Returns the graph, which the caller owns; or NULL, with the error set, if `status` or
 * any op of the trace failed. */
tn_graph *tn_trace_end(tn_trace *trace, tn_status status);

/* Traces a flat body from begin to end. */
tn_graph *tn_trace_body(tn_scope *s, const char *name, tn_body body, void *user, tn_list inputs, size_t output_count,
                        tn_captures *captures);

/* Adds inputs to a body for the captures that its sibling made after it had ended. */
tn_status tn_captures_complete(tn_scope *s, const tn_captures *captures, tn_graph *body, size_t own_inputs);
void tn_captures_free(const tn_context *context, tn_captures *captures);

/* Makes the scope's trace, if it has one, fail as a whole with the scope's error. Returns the error's code. */
tn_status tn_trace_spoil(tn_scope *s);

/* Lets a trace go on after a failure that added no node. */
void tn_trace_forgive(tn_trace *trace);

/* What tn_issue does while tracing. */
tn_status tn_trace_issue(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs);

/* The edge that a tensor is in this trace, after adding a constant or a capture for it if need be. */
tn_status tn_trace_edge(tn_trace *trace, const tn_tensor *tensor, size_t position, tn_edge *edge);

/* Adds a node, after the last stateful one if it is stateful itself. */
tn_status tn_trace_add(tn_trace *trace, const tn_node_def *def, uint32_t *index);

/* A symbolic tensor for one edge, which the caller owns. */
tn_tensor *tn_trace_symbolic(tn_scope *s, tn_graph *graph, tn_edge edge);

/* Symbolic tensors for all the outputs of a node, after any `traced` hooks. `s` holds them, and the array is in
 * temporary memory. */
tn_tensor **tn_trace_node_outputs(tn_scope *s, uint32_t index);

/* While copying: the name for a node that a hook adds; and the `traced` hooks of a node, which may replace the owned
 * `outputs`. */
const char *tn_copying_name(tn_scope *s, const char *name);
tn_status tn_copying_announce(tn_scope *s, uint32_t index, tn_tensor **outputs);

/* A copy of a graph and its bodies as the `traced` hooks of `mask` leave it, which the caller owns. */
tn_graph *tn_graph_instrument(tn_scope *s, const tn_graph *graph, const struct tn_watchers *watchers, uint64_t mask);

#endif
