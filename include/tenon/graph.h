/* A graph is a function from a flat list of tensors to another, traced from a C body or taken from a model. It is
 * immutable and counted, and any number of threads may call it at once. */
#ifndef TENON_GRAPH_H
#define TENON_GRAPH_H

#include <tenon/attr.h>

/* A C body. It stores as many outputs as its caller asked for. A NULL among them fails it with the scope's error. */
typedef tn_status (*tn_body)(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user);

/* Runs `body` once on symbolic tensors with the types and shapes of `inputs` (specs, or tensors as examples) and
 * returns the ops that it issued as a graph. Concrete tensors and variables that it uses are retained by the graph. If
 * any op fails, the whole trace does. `user` is not kept. */
TN_API tn_graph *tn_graph_trace(tn_scope *s, const char *name, tn_body body, void *user, tn_list inputs,
                                size_t output_count);

/* Calls a graph and stores its first `output_count` outputs, or NULLs if it fails. While tracing, adds the call to the
 * graph being traced. The first call with each set of input shapes makes a plan, which later ones reuse. */
TN_API tn_status tn_graph_call(tn_scope *s, const tn_graph *graph, tn_list inputs, size_t output_count,
                               tn_tensor **outputs);

/* Calls a graph and returns its first output. */
TN_API tn_tensor *tn_graph_apply(tn_scope *s, const tn_graph *graph, tn_list inputs);

/* Memory of the caller's that receives one output. */
typedef struct tn_buffer {
  size_t bytes;
  void *data;
} tn_buffer;

/* Calls a graph and writes its first `output_count` outputs, of numeric types, to buffers of exactly their sizes. Adds
 * nothing to the scope. When all shapes are fixed, a warm call allocates nothing. A buffer may be the memory of
 * an input. */
TN_API tn_status tn_graph_call_into(tn_scope *s, const tn_graph *graph, tn_list inputs, size_t output_count,
                                    const tn_buffer *outputs);

/* The graph's name, and a number that no other graph of its context has. */
TN_API const char *tn_graph_name(const tn_graph *graph);
TN_API uint64_t tn_graph_id(const tn_graph *graph);

/* The number of nodes, which grows while the graph is traced and so serves as its version. */
TN_API size_t tn_graph_version(const tn_graph *graph);

/* One output of one node. Nodes are numbered from 0, each after all that it reads. */
typedef struct tn_edge {
  uint32_t node;
  uint32_t output;
} tn_edge;

/* An input or output of a graph, or a node that it runs for its effect alone. */
typedef struct tn_port {
  const char *name;      /* a signature's key, or the name that was fed, fetched or given to a spec */
  const tn_tensor *spec; /* NULL for a target */
  tn_edge edge;
} tn_port;

typedef struct tn_ports {
  size_t count;
  const tn_port *items;
} tn_ports;

/* What is fed, fetched and run for its effect. */
TN_API tn_ports tn_graph_inputs(const tn_graph *graph);
TN_API tn_ports tn_graph_outputs(const tn_graph *graph);
TN_API tn_ports tn_graph_targets(const tn_graph *graph);

typedef struct tn_node tn_node;

/* The node of that number, or NULL past the last; and the node of that name, or NULL. */
TN_API const tn_node *tn_graph_node(const tn_graph *graph, size_t index);
TN_API const tn_node *tn_graph_find(const tn_graph *graph, const char *name);

/* A node's name, op type, and attrs with all defaults filled in. */
TN_API const char *tn_node_name(const tn_node *node);
TN_API const char *tn_node_op_type(const tn_node *node);
TN_API tn_attrs tn_node_attrs(const tn_node *node);

/* What a node reads, and the numbers of the nodes that must run before it. Each stores the count. */
TN_API const tn_edge *tn_node_inputs(const tn_node *node, size_t *count);
TN_API const uint32_t *tn_node_controls(const tn_node *node, size_t *count);

/* A node's outputs: specs, or concrete tensors where the value is known. */
TN_API tn_list tn_node_outputs(const tn_node *node);

#endif
