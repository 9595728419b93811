/* Turning the nodes of a fallback into layers. */
#ifndef TENON_OPS_ENGINE_LAYERS_H
#define TENON_OPS_ENGINE_LAYERS_H

#include "ops/engine/engine.h"
#include "ops/nn/describe.h"

typedef struct tn_layering {
  tn_scope *s;
  tn_arena *arena;
  const tn_engine *engine;
  tn_guard *guard;
  const tn_graph *graph; /* the fallback, for known shapes and with its products fused */
  TN_VECTOR(tn_network_value) values;
  TN_VECTOR(tn_layer *) layers;
  uint32_t *readers;

  /* By node: */
  size_t *value_of;
  tn_layer **open_product; /* the product that makes its value, if no other node reads that */

  const tn_node *node; /* that is being turned */
  uint32_t index;
} tn_layering;

/* What an op is to the converter. */
typedef enum tn_op_family {
  TN_FAMILY_PRODUCT,
  TN_FAMILY_POOL,
  TN_FAMILY_ELEMENTWISE,
  TN_FAMILY_IDENTITY,
  TN_FAMILY_RESHAPE,
  TN_FAMILY_MOVE, /* each element is zero, or one of the first input's */
  TN_FAMILY_OTHER
} tn_op_family;

/* An op that engines take. Its first `data_inputs` are float32 and the others constant; 0 means all but the last. */
typedef struct tn_layer_rule {
  tn_op_family family;
  unsigned data_inputs;
  tn_status (*add)(tn_layering *l, int variant, size_t *output);
  int variant;
} tn_layer_rule;

/* The rule for a node's op, or NULL. */
const tn_layer_rule *tn_layer_rule_for(const tn_node *node);

static inline size_t tn_data_input_count(const tn_layer_rule *rule, const tn_node *node) {
  return rule->data_inputs ? rule->data_inputs : node->input_count - 1;
}

/* A value under a shape. */
typedef struct tn_operand {
  size_t value;
  tn_shape shape;
} tn_operand;

static inline const tn_tensor *tn_layering_tensor(const tn_layering *l, size_t input) {
  return tn_node_input(l->graph, l->node, input);
}

/* An input of the node. */
tn_status tn_layering_input(tn_layering *l, size_t input, tn_operand *operand);

/* Appends a value; `constant` may be NULL. */
tn_status tn_layering_value(tn_layering *l, size_t count, const float *constant, size_t *value);

/* Appends a layer. If `count` is not 0, its output is a new value of that many elements. */
tn_layer *tn_layering_add(tn_layering *l, tn_layer_kind kind, size_t input, size_t count);

/* Each appends what it takes to compute one value. */
tn_status tn_layering_map(tn_layering *l, size_t input, tn_map map, size_t *output);
tn_status tn_layering_combine(tn_layering *l, tn_layer_kind kind, tn_operand a, tn_operand b, size_t *output);
tn_status tn_layering_expand(tn_layering *l, tn_operand input, tn_shape shape, size_t *output);
tn_status tn_layering_pad(tn_layering *l, tn_operand input, tn_shape shape, const int64_t *before, size_t *output);
tn_status tn_layering_permute(tn_layering *l, tn_operand input, const int64_t *order, size_t *output);

/* The rules' functions in layer_windows.c and layer_moves.c. */
tn_status tn_add_product_layers(tn_layering *l, int variant, size_t *output);
tn_status tn_add_pool_layers(tn_layering *l, int kind, size_t *output);
tn_status tn_add_mean_layers(tn_layering *l, int variant, size_t *output);
tn_status tn_add_transpose_layers(tn_layering *l, int variant, size_t *output);
tn_status tn_add_depth_layers(tn_layering *l, int is_to_space, size_t *output);
tn_status tn_add_batch_layers(tn_layering *l, int is_to_space, size_t *output);
tn_status tn_add_concat_layers(tn_layering *l, int variant, size_t *output);
tn_status tn_add_pad_layers(tn_layering *l, int variant, size_t *output);

/* The largest magnitude that a weight of that precision can have. */
float tn_largest_weight(tn_precision precision);

#endif
