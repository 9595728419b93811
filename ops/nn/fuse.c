/* Finds the products of a graph, and replaces each, with what it can absorb, by one _FusedProduct. */
#include "ops/nn/fuse.h"
#include "executor/graph/fold.h"
#include "ops/builtin.h"
#include "ops/math/loops.h"
#include <math.h>

/* Unknown shapes, empty tensors and other types are left to the plain ops. */
static bool is_fusable(const tn_fusion *fusion, uint32_t index) {
  const tn_node *node = tn_fusion_node(fusion, index);
  return tn_node_is_free(node) && node->input_count && node->output_count && !fusion->has_other_readers[index] &&
         node->outputs[0]->dtype == TN_FLOAT32 && node->outputs[0]->count && !node->outputs[0]->data;
}

static bool start_convolution(const tn_fusion *fusion, const tn_node *node, bool is_depthwise, tn_chain *chain) {
  tn_shape images = tn_fusion_input(fusion, node, 0)->shape, filter = tn_fusion_input(fusion, node, 1)->shape;
  tn_call call = {.use = &node->use, .scope = fusion->s}; /* for its attrs, which `check` has accepted */
  if (tn_window_read(&call, "input", images, filter.dims[0], filter.dims[1], &chain->window) != TN_OK) return false;
  chain->is_convolution = true;
  chain->filter_inputs = is_depthwise ? 1 : filter.dims[2];
  return !chain->window.channels_first;
}

static bool start_matmul(const tn_fusion *fusion, const tn_node *node, tn_chain *chain) {
  const tn_tensor *a = tn_fusion_input(fusion, node, 0), *b = tn_fusion_input(fusion, node, 1);
  int64_t depth = tn_shape_dim(a->shape, -1);
  if (tn_node_transposes(node, 0) || b->count != (size_t)depth * chain->channels) return false;
  chain->window = (tn_window){.batch = 1,
                              .channels = depth,
                              .y = tn_window_axis_plain(1),
                              .x = tn_window_axis_plain((int64_t)a->count / depth)};
  chain->filter_inputs = depth;
  chain->is_transposed = tn_node_transposes(node, 1);
  return true;
}

static bool start(const tn_fusion *fusion, const tn_node *node, tn_chain *chain) {
  tn_product_kind kind = tn_product_kind_of(node);
  if (!kind || node->outputs[0]->shape.rank < 2 || (fusion->chooses && !fusion->chooses(fusion->graph, node)))
    return false;
  for (size_t i = 0; i < 2; i++)
    if (tn_fusion_input(fusion, node, i)->dtype != TN_FLOAT32 || !tn_fusion_input(fusion, node, i)->count) return false;
  *chain = (tn_chain){.input = node->inputs[0],
                      .filter = node->inputs[1],
                      .channels = (size_t)tn_shape_dim(node->outputs[0]->shape, -1),
                      .has_gained = fusion->chooses != NULL,
                      .epilogue = {.low = -INFINITY, .high = INFINITY, .gain = 1}};
  if (kind == TN_PRODUCT_MATRIX) return start_matmul(fusion, node, chain);
  return start_convolution(fusion, node, kind == TN_PRODUCT_DEPTHWISE, chain);
}

static tn_status add_chain(tn_fusion *fusion, uint32_t index, const tn_chain *started) {
  tn_chain *chain = tn_arena_copy(fusion->s, &fusion->arena, started, 1, sizeof *chain);
  if (!chain) return tn_failure(fusion->s);
  chain->terms = tn_arena_zeroed(fusion->s, &fusion->arena, chain->channels, (2 * TN_MOST_STAGES + 1) * sizeof(float));
  if (!chain->terms) return tn_failure(fusion->s);
  fusion->chains[index] = chain;
  return TN_OK;
}

static tn_status find_chains(tn_fusion *fusion) {
  for (uint32_t index = 0; index < fusion->graph->nodes.count; index++) {
    if (!is_fusable(fusion, index)) continue;
    tn_chain started;
    if (start(fusion, tn_fusion_node(fusion, index), &started))
      TN_TRY(add_chain(fusion, index, &started));
    else if (!tn_fuse_reshuffle(fusion, index) && !tn_fuse_epilogue(fusion, index))
      TN_TRY(tn_matcher_apply(&fusion->slopes, index));
    bool forks = fusion->chains[index] && fusion->readers[index] > 1;
    if (forks && !fusion->slopes.patterns) TN_TRY(tn_fuse_start_slopes(fusion));
  }
  return TN_OK;
}

static tn_status add_floats(const tn_fusion *fusion, tn_shape shape, const float *values, tn_edge *edge) {
  tn_tensor *tensor = tn_tensor_new(fusion->s, TN_FLOAT32, shape);
  if (!tensor) return tn_failure(fusion->s);
  memcpy(tensor->data, values, tensor->count * sizeof *values);
  return tn_append_constant(fusion->s, fusion->graph, NULL, tensor, edge);
}

static tn_status replace(const tn_fusion *fusion, uint32_t index, const tn_chain *chain) {
  const tn_window *window = &chain->window;
  const tn_window_axis *y = &window->y, *x = &window->x;
  const tn_epilogue *epilogue = &chain->epilogue;
  int64_t channels = (int64_t)chain->channels, stages = (int64_t)epilogue->stages;
  tn_edge inputs[] = {chain->input, chain->filter, {0}, chain->residual};
  TN_TRY(add_floats(fusion, TN_SHAPE(2 * stages + 1, channels), chain->terms, &inputs[2]));
  if (!chain->has_residual) TN_TRY(add_floats(fusion, TN_SHAPE(0), chain->terms, &inputs[3]));
  const tn_attr *alpha = chain->curve ? tn_node_attr(chain->curve, "alpha") : NULL;
  tn_attrs attrs = TN_ATTRS(
      tn_attr_shape("input_shape", TN_SHAPE(window->batch, y->input, x->input, window->channels)),
      tn_attr_shape("filter_shape", TN_SHAPE(y->taps, x->taps, chain->filter_inputs, channels)),
      tn_attr_shape("output_shape", tn_fusion_node(fusion, index)->outputs[0]->shape),
      tn_attr_bool("transposed", chain->is_transposed), tn_attr_int("activation", epilogue->activation),
      tn_attr_float("low", epilogue->low), tn_attr_float("high", epilogue->high), tn_attr_float("gain", epilogue->gain),
      tn_attr_int("stages", stages), tn_attr_int("late_stages", stages - (int64_t)epilogue->early_stages),
      tn_attr_int("divisions", epilogue->divisions), tn_attr_ints("strides", TN_SHAPE(1, y->stride, x->stride, 1)),
      tn_attr_string("padding", "EXPLICIT"),
      tn_attr_ints("explicit_paddings", TN_SHAPE(0, 0, y->before, y->after, x->before, x->after, 0, 0)),
      tn_attr_ints("dilations", TN_SHAPE(1, y->dilation, x->dilation, 1)),
      tn_attr_int("curve", chain->curve ? (int64_t)tn_op_operation(chain->curve->use.op) : -1),
      tn_attr_float("alpha", alpha ? alpha->as.real : 0));
  tn_node_def def = {.use = {.op = tn_registry_literal(fusion->s, "_FusedProduct"), .attrs = attrs},
                     .inputs = inputs,
                     .input_count = TN_COUNT_OF(inputs)};
  return tn_rewrite_node(fusion->s, fusion->graph, index, &def);
}

static void mark_other_readers(const tn_fusion *fusion) {
  const tn_graph *graph = fusion->graph;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    for (size_t input = 0; input < node->input_count && !node->is_dead; input++)
      if (node->inputs[input].output) fusion->has_other_readers[node->inputs[input].node] = true;
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (graph->outputs.items[i].edge.output) fusion->has_other_readers[graph->outputs.items[i].edge.node] = true;
}

static bool can_be_written(const tn_window_axis *axis) { return TN_MAX(axis->before, axis->after) <= INT32_MAX; }

static tn_status fuse(tn_fusion *fusion) {
  size_t count = fusion->graph->nodes.count;
  fusion->readers = tn_rewrite_count_readers(fusion->s, fusion->graph);
  fusion->chains = tn_arena_zeroed(fusion->s, &fusion->arena, count, sizeof *fusion->chains);
  fusion->has_other_readers = tn_arena_zeroed(fusion->s, &fusion->arena, count, sizeof(bool));
  if (!fusion->readers || !fusion->chains || !fusion->has_other_readers) return tn_failure(fusion->s);
  mark_other_readers(fusion);
  TN_TRY(find_chains(fusion));
  /* Every chain is complete before any node changes. */
  for (uint32_t index = 0; index < count; index++)
    if (fusion->chains[index]) tn_fuse_pads(fusion, fusion->chains[index]);
  for (uint32_t index = 0; index < count; index++) {
    const tn_chain *chain = fusion->chains[index];
    if (chain && chain->has_gained && can_be_written(&chain->window.y) && can_be_written(&chain->window.x))
      TN_TRY(replace(fusion, index, chain));
  }
  return TN_OK;
}

static tn_status fuse_graph(tn_scope *s, tn_graph *graph, bool is_for_engines, tn_product_choice chooses) {
  tn_fusion fusion = {
      .s = s, .graph = graph, .is_for_engines = is_for_engines, .chooses = chooses, .slopes = {.s = s, .graph = graph}};
  tn_status status = fuse(&fusion);
  tn_free(s->context, fusion.readers);
  tn_arena_free(s->context, &fusion.arena);
  return status;
}

tn_status tn_fuse_products(tn_scope *s, tn_graph *graph) { return fuse_graph(s, graph, false, NULL); }
tn_status tn_fuse_products_for_engines(tn_scope *s, tn_graph *graph) { return fuse_graph(s, graph, true, NULL); }
tn_status tn_fuse_chosen_products(tn_scope *s, tn_graph *graph, tn_product_choice chooses) {
  return fuse_graph(s, graph, true, chooses);
}
