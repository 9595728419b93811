/* The one quantiser. It writes a float graph as another with quantising and dequantising nodes in it, of which a plan
 * makes ops on bytes (ops/int8/). */
#ifndef TENON_OPS_ENGINE_QUANTIZE_H
#define TENON_OPS_ENGINE_QUANTIZE_H

#include "ops/engine/engine.h"

/* Of a product whose input 1 is its weights. */
typedef struct tn_weighing {
  size_t data_input;
  int first_axis, end_axis; /* of the weights: those that number the outputs */
} tn_weighing;

/* False unless the node is such a product, of float32. */
bool tn_read_weighing(const tn_graph *graph, const tn_node *node, tn_weighing *weighing);

/* Whether a node rounds to 256 values, as training for INT8 does; then stores the first and the last of them. */
bool tn_read_fake_range(const tn_graph *graph, const tn_node *node, double range[2]);

bool tn_are_finite(const tn_tensor *weights);

/* Adds finite weights as bytes with a scale for each output, and the nodes that make floats of those again. */
tn_status tn_add_quantized_weights(tn_scope *s, tn_graph *graph, const tn_tensor *weights, const tn_weighing *weighing,
                                   tn_edge *edge);

/* An INT8 engine for inputs of these known shapes, as a graph that `arena` holds. It fails with TN_OUT_OF_RANGE where
 * it meets a value that bytes would hide. */
tn_status tn_engine_quantize(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list specs,
                             const tn_graph **quantized);

#endif
