/* What the parts of tn_fuse_products share. The pass walks the graph once. Each product starts a chain, and each later
 * node that the product's kernel could do as well extends one. At the end, each chain's last node becomes the whole. */
#ifndef TENON_OPS_NN_FUSE_H
#define TENON_OPS_NN_FUSE_H

#include "executor/graph/rewrite.h"
#include "ops/nn/kernels.h"

typedef struct tn_chain {
  tn_edge input, filter, residual;
  tn_window window;
  int64_t filter_inputs; /* of one group */
  size_t channels;       /* of the output */
  bool is_convolution, is_transposed, has_residual;
  bool has_gained; /* it does more than the product and some reshapes */

  /* For each channel. They are gathered in double, so that each is rounded once. */
  double *scale, *bias, *slope;
  tn_activation activation;
  double low, high;
} tn_chain;

typedef struct tn_fusion {
  tn_scope *s;
  tn_graph *graph;
  tn_arena arena;
  uint32_t *readers;
  tn_chain **chains;       /* for each node, the chain that ends in it, or NULL */
  bool *has_other_readers; /* for each node, whether an output other than the first is read */
} tn_fusion;

static inline tn_node *tn_fusion_node(const tn_fusion *fusion, uint32_t index) {
  return fusion->graph->nodes.items[index];
}

static inline const tn_tensor *tn_fusion_input(const tn_fusion *fusion, const tn_node *node, size_t input) {
  return tn_graph_value(fusion->graph, node->inputs[input]);
}

/* Each tries to extend a chain by `node`, and on success stores the node that the chain ended in before. */
bool tn_fuse_epilogue(const tn_fusion *fusion, const tn_node *node, uint32_t *tail);
bool tn_fuse_reshuffle(const tn_fusion *fusion, const tn_node *node, uint32_t *tail);

/* Moves the zero Pads before a chain into its window. */
void tn_fuse_pads(const tn_fusion *fusion, tn_chain *chain);

/* The chain that ends in a value and has `readers` readers, or NULL. */
static inline tn_chain *tn_fusion_chain(const tn_fusion *fusion, tn_edge edge, uint32_t readers) {
  return fusion->readers[edge.node] == readers ? fusion->chains[edge.node] : NULL;
}

#endif
