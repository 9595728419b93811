/* What the passes that make 8-bit ops share. */
#ifndef TENON_OPS_INT8_FUSE_H
#define TENON_OPS_INT8_FUSE_H

#include "executor/graph/rewrite.h"
#include "ops/int8/ops.h"

typedef struct tn_narrowing {
  tn_scope *s;
  tn_graph *graph;
  tn_arena arena;
  uint32_t *readers;
} tn_narrowing;

/* A node that quantises, or dequantises, to or from bytes with one constant scale and zero point. */
typedef struct tn_narrow {
  tn_edge input, zero;
  tn_dtype dtype;
  tn_int8_grid grid;
} tn_narrow;

static inline bool tn_is_byte_type(tn_dtype dtype) { return dtype == TN_INT8 || dtype == TN_UINT8; }
static inline bool tn_node_dequantizes(const tn_node *node) { return tn_node_is(node, "OnnxDequantizeLinear"); }
static inline bool tn_node_quantizes(const tn_node *node) {
  return tn_node_is(node, "OnnxQuantizeLinear") || tn_node_is(node, "_Int8Quantize");
}

static inline tn_node *tn_maker_of(const tn_graph *graph, tn_edge edge) { return graph->nodes.items[edge.node]; }

/* Each says whether the node is such a one. */
bool tn_read_quantized(const tn_graph *graph, const tn_node *node, tn_narrow *narrow);
bool tn_read_dequantized(const tn_graph *graph, const tn_node *node, tn_narrow *narrow);

/* The node that made a value's elements, behind a few reshapes that cannot fail. */
const tn_node *tn_maker_of_elements(const tn_graph *graph, tn_edge edge);

/* The other inputs of a node, from `first` on, are constants. */
bool tn_has_constants_from(const tn_graph *graph, const tn_node *node, size_t first);

/* Adds a constant with a copy of these elements. */
tn_status tn_add_elements(tn_scope *s, tn_graph *graph, tn_dtype dtype, tn_shape shape, const void *elements,
                          tn_edge *edge);

/* Turns node `index` into the op named by a literal. */
tn_status tn_narrow_node(tn_narrowing *n, uint32_t index, const char *op_name, const tn_edge *inputs, size_t count,
                         tn_attrs attrs);

/* How many of its first inputs a node only picks elements of, or pads with zeros; 0 if it does more. */
size_t tn_int8_moved_inputs(const tn_node *node);

/* Constant bytes that a node dequantises. Element i has scale and zero number i / inner % length. */
typedef struct tn_narrow_weights {
  tn_edge bytes;
  const tn_tensor *scales, *zeros;
  size_t inner, length;
} tn_narrow_weights;

bool tn_read_weights(const tn_graph *graph, const tn_node *node, tn_narrow_weights *weights);

/* Whether a node is a float product of dequantised inputs and weights. */
bool tn_is_narrow_product(const tn_graph *graph, const tn_node *node);

/* Each folds dequantised constants, and what is made of them: all but the weights of such products; and all. */
tn_status tn_settle_weights(tn_scope *s, tn_graph *graph);
tn_status tn_widen_weights(tn_scope *s, tn_graph *graph);

/* Each makes an _Int8Product of node `index` if it can. The first takes a _FusedProduct; or a node that quantises one,
 * with `output` read from it. The second takes a product of integers. */
tn_status tn_narrow_product(tn_narrowing *n, uint32_t index, const tn_narrow *output, bool *did);
tn_status tn_narrow_integer_product(tn_narrowing *n, uint32_t index);

#endif
