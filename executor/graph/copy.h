/* The one way to copy a graph. The copier goes through the nodes in order, and says what each would be in the target;
 * a hook then places it there, or something in its stead: an earlier value, a constant, or its body. */
#ifndef TENON_EXECUTOR_GRAPH_COPY_H
#define TENON_EXECUTOR_GRAPH_COPY_H

#include "executor/graph/graph.h"

#define TN_NOWHERE UINT32_MAX

/* A node of the source, and what became of it. */
typedef struct tn_copied {
  const tn_node *node;
  const tn_port *port; /* if it is an input; with arguments, its output is then set already */
  bool is_awaited;     /* by a control edge or a target */

  /* The hook sets these: */
  uint32_t control; /* what stands for it in control edges and targets; TN_NOWHERE, as at first, drops those */
  tn_edge *outputs;
} tn_copied;

typedef struct tn_copier {
  tn_scope *s;
  tn_graph *target;
  const tn_graph *source;
  const char *path; /* goes before the names of the nodes */

  /* `def` has the node's name under the path, and its edges in the target. The name lasts as long as the source and the
   * target do; the edges, and all else in temporary memory, until the hook returns. */
  tn_status (*place)(const struct tn_copier *copier, tn_node_def *def, tn_copied *copied);
  void *user;
} tn_copier;

/* Copies the nodes, and stores where the source's outputs went. `arguments` stand for its inputs. */
tn_status tn_copy_nodes(const tn_copier *copier, const tn_edge *arguments, tn_edge *results);

/* Copies the nodes, and gives the target the source's outputs and targets. Without `arguments`, the hook has to place
 * the inputs too. */
tn_status tn_copy_graph(const tn_copier *copier, const tn_edge *arguments);

/* For a hook: copies a body of the node `name` in that node's stead. `label` is from tn_body_label. The arguments must
 * be known to fit the body (tn_graph_covers_inputs), since nothing is left to check them when it runs. */
tn_status tn_copy_inline(const tn_copier *copier, const char *name, const char *label, const tn_graph *body,
                         const tn_edge *arguments, tn_edge *results);

#endif
