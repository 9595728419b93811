/* What the parts of tn_fuse_products share. The pass walks the graph once. Each product starts a chain, and each later
 * node that the product's kernel could do as well extends one. At the end, each chain's last node becomes the whole. */
#ifndef TENON_OPS_NN_FUSE_H
#define TENON_OPS_NN_FUSE_H

#include "executor/graph/match.h"
#include "ops/nn/describe.h"
#include "ops/nn/kernels.h"

typedef struct tn_chain {
  tn_edge input, filter, residual;
  tn_window window;
  int64_t filter_inputs; /* of one group */
  size_t channels;       /* of the output */
  bool is_convolution, is_transposed, has_residual;
  bool has_gained; /* it does more than the product and some reshapes */

  tn_epilogue epilogue; /* but for its pointers */
  float *terms;         /* with room for the most stages */
  const tn_node *curve; /* see tn_curve; nothing follows it */
} tn_chain;

/* The row of terms after those of the stages so far: the scales of the next, or else the slopes. */
static inline float *tn_chain_next_terms(const tn_chain *chain) {
  return chain->terms + 2 * chain->epilogue.stages * chain->channels;
}

typedef struct tn_fusion {
  tn_scope *s;
  tn_graph *graph;
  bool is_for_engines;
  tn_product_choice chooses; /* NULL for all */
  tn_arena arena;
  uint32_t *readers;
  tn_chain **chains;       /* for each node, the chain that ends in it, or NULL */
  bool *has_other_readers; /* for each node, whether an output other than the first is read */
  tn_matcher slopes;       /* without rules until a chain has several readers */
} tn_fusion;

static inline tn_node *tn_fusion_node(const tn_fusion *fusion, uint32_t index) {
  return fusion->graph->nodes.items[index];
}

static inline const tn_tensor *tn_fusion_input(const tn_fusion *fusion, const tn_node *node, size_t input) {
  return tn_node_input(fusion->graph, node, input);
}

/* The chain that ends in a value, if that has only one reader and can grow; else NULL. */
static inline tn_chain *tn_fusion_open_chain(const tn_fusion *fusion, tn_edge edge) {
  tn_chain *chain = fusion->readers[edge.node] == 1 ? fusion->chains[edge.node] : NULL;
  return chain && !chain->curve ? chain : NULL;
}

/* Has the chain that ends in node `tail` end in a later one. */
static inline void tn_fusion_extend(const tn_fusion *fusion, uint32_t tail, uint32_t index) {
  fusion->chains[index] = fusion->chains[tail];
  fusion->chains[tail] = NULL;
}

/* Each extends a chain by node `index` if it can, and says whether it did. */
bool tn_fuse_epilogue(const tn_fusion *fusion, uint32_t index);
bool tn_fuse_reshuffle(const tn_fusion *fusion, uint32_t index);

/* For engines: merges an affine step, that of node `index`, into the chain's one stage if it can. */
bool tn_fuse_merge(const tn_fusion *fusion, uint32_t index, tn_chain *chain, const tn_pointwise *step);

/* Gives `fusion->slopes` its rules, which extend chains too. */
tn_status tn_fuse_start_slopes(tn_fusion *fusion);

/* Moves the zero Pads before a chain into its window. */
void tn_fuse_pads(const tn_fusion *fusion, tn_chain *chain);

/* Whether a value is constant and, where `node` broadcasts it, the same in each of the chain's channels. */
bool tn_is_per_channel(const tn_tensor *value, const tn_node *node, const tn_chain *chain);

#endif
