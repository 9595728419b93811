/* The ops that engines take, the walk that turns them into layers, and the elementwise ones among them. */
#include "ops/engine/layers.h"
#include "executor/graph/lowering.h"
#include "executor/graph/rewrite.h"
#include "executor/graph/shared.h"
#include "ops/builtin.h"
#include <math.h>

tn_status tn_layering_value(tn_layering *l, size_t count, const float *constant, size_t *value) {
  if (!count) return tn_fail(l->s, TN_UNSUPPORTED, "a tensor is empty, or its shape is not known");
  *value = l->values.count;
  return TN_PUSH(l->s, &l->values, (tn_network_value){count, constant});
}

static tn_status operand_at(tn_layering *l, tn_edge edge, tn_operand *operand) {
  const tn_tensor *tensor = tn_graph_value(l->graph, edge);
  *operand = (tn_operand){l->value_of[edge.node], tensor->shape};
  if (tensor->dtype == TN_FLOAT32 && tensor->data)
    return tn_layering_value(l, tensor->count, tensor->data, &operand->value);
  if (tensor->dtype == TN_FLOAT32 && !edge.output) return TN_OK;
  return tn_fail(l->s, TN_UNSUPPORTED, "engines do not make output %u of '%s'", edge.output,
                 l->graph->nodes.items[edge.node]->use.name);
}

tn_status tn_layering_input(tn_layering *l, size_t input, tn_operand *operand) {
  return operand_at(l, l->node->inputs[input], operand);
}

tn_layer *tn_layering_add(tn_layering *l, tn_layer_kind kind, size_t input, size_t count) {
  tn_layer *layer = tn_arena_allocate(l->s, l->arena, 1, sizeof *layer);
  if (!layer) return NULL;
  *layer = (tn_layer){.kind = kind, .name = l->node->use.name, .input = input, .other = TN_NO_OPERAND};
  if (count && tn_layering_value(l, count, NULL, &layer->output)) return NULL;
  return TN_PUSH(l->s, &l->layers, layer) ? NULL : layer;
}

tn_status tn_layering_map(tn_layering *l, size_t input, tn_map map, size_t *output) {
  tn_layer *layer = tn_layering_add(l, TN_LAYER_MAP, input, l->values.items[input].count);
  if (!layer) return tn_failure(l->s);
  layer->maps[layer->map_count++] = map;
  *output = layer->output;
  return TN_OK;
}

/* What a product may end in. None of these makes a NaN, which the guard would not see there. */
static bool is_activation(tn_map map) {
  return map.kind == TN_MAP_CLAMP || map.kind == TN_MAP_LEAKY || map.kind == TN_MAP_ELU || map.kind == TN_MAP_SIGMOID ||
         map.kind == TN_MAP_TANH;
}

/* Maps an input of the node, inside the product that makes it if that can be. A product takes one map: of two of a
 * kind, oneDNN 2 gives the second the arguments of the first. */
static tn_status map_input(tn_layering *l, size_t input, tn_map map, size_t *output) {
  tn_operand operand;
  TN_TRY(tn_layering_input(l, input, &operand));
  tn_layer *product = l->open_product[l->node->inputs[input].node];
  if (!product || product->map_count || !is_activation(map)) return tn_layering_map(l, operand.value, map, output);
  product->maps[product->map_count++] = map;
  product->name = l->node->use.name;
  *output = operand.value;
  return TN_OK;
}

static int64_t dim_from_end(tn_shape shape, int back) { return back <= shape.rank ? shape.dims[shape.rank - back] : 1; }

tn_status tn_layering_combine(tn_layering *l, tn_layer_kind kind, tn_operand a, tn_operand b, size_t *output) {
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = {TN_MAX(a.shape.rank, b.shape.rank), dims};
  size_t count = 1;
  for (int back = 1; back <= shape.rank; back++) {
    dims[shape.rank - back] = TN_MAX(dim_from_end(a.shape, back), dim_from_end(b.shape, back));
    count *= (size_t)dims[shape.rank - back];
  }
  bool commutes = kind != TN_LAYER_SUBTRACT && kind != TN_LAYER_DIVIDE;
  if (commutes && l->values.items[a.value].count < l->values.items[b.value].count) {
    tn_operand larger = b;
    b = a;
    a = larger;
  }
  if (l->values.items[a.value].count != count) TN_TRY(tn_layering_expand(l, a, shape, &a.value));
  tn_layer *layer = tn_layering_add(l, kind, a.value, count);
  if (!layer) return tn_failure(l->s);
  layer->other = b.value;
  *output = layer->output;

  /* Neighbouring axes along which `b` repeats, or does not, become one. */
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t other = dim_from_end(b.shape, shape.rank - axis);
    if (dims[axis] == 1) continue;
    if (!layer->rank || (layer->other_dims[layer->rank - 1] == 1) != (other == 1)) {
      if (layer->rank == TN_LAYER_RANK) return tn_fail(l->s, TN_UNSUPPORTED, "it broadcasts along too many axes");
      layer->dims[layer->rank] = layer->other_dims[layer->rank] = 1;
      layer->rank++;
    }
    layer->dims[layer->rank - 1] *= dims[axis];
    layer->other_dims[layer->rank - 1] *= other;
  }
  if (!layer->rank) layer->dims[0] = layer->other_dims[0] = layer->rank = 1;
  return TN_OK;
}

static bool is_one_finite_float(const tn_tensor *value) {
  return value->data && value->dtype == TN_FLOAT32 && value->count == 1 && isfinite(tn_at_channel(value, 0));
}

static bool as_linear_map(const tn_pointwise *step, tn_map *map) {
  if (!tn_pointwise_is_affine(step) || (step->operand_count && !is_one_finite_float(step->operands[0]))) return false;
  tn_affine affine = tn_pointwise_affine(step, 0);
  *map = (tn_map){TN_MAP_LINEAR, (float)affine.factor, (float)affine.shift};
  /* oneDNN's cache of kernels takes one zero for the other, so a zero is no argument of a map. */
  if (map->a == 0) return false;
  if (step->kind == TN_POINTWISE_ADD || step->kind == TN_POINTWISE_SUBTRACT) return map->b != 0;
  map->b = -0.f; /* the one addend that changes no zero's sign */
  return step->kind != TN_POINTWISE_DIVIDE ||
         (isnormal((float)tn_at_channel(step->operands[0], 0)) && isnormal(map->a));
}

/* False if no map does what the step does. */
static bool as_map(const tn_pointwise *step, tn_map *map) {
  switch (step->kind) {
  case TN_POINTWISE_CLAMP: *map = (tn_map){TN_MAP_CLAMP, step->low, step->high}; break;
  case TN_POINTWISE_LEAKY: *map = (tn_map){TN_MAP_LEAKY, step->slope, 0}; break;
  case TN_POINTWISE_ELU: *map = (tn_map){.kind = TN_MAP_ELU}; break;
  case TN_POINTWISE_SIGMOID: *map = (tn_map){.kind = TN_MAP_SIGMOID}; break;
  case TN_POINTWISE_TANH: *map = (tn_map){.kind = TN_MAP_TANH}; break;
  case TN_POINTWISE_ABS: *map = (tn_map){.kind = TN_MAP_ABS}; break;
  case TN_POINTWISE_SQUARE: *map = (tn_map){.kind = TN_MAP_SQUARE}; break;
  case TN_POINTWISE_SQRT: *map = (tn_map){.kind = TN_MAP_SQRT}; break;
  default: return as_linear_map(step, map);
  }
  return true;
}

/* A map of one input, as a node with only one always is; or else a layer of that kind. */
static tn_status add_pointwise(tn_layering *l, int kind, size_t *output) {
  for (size_t side = l->node->input_count; side--;) {
    tn_pointwise step = tn_pointwise_of(l->graph, l->node, side);
    tn_map map;
    if (as_map(&step, &map)) return map_input(l, side, map, output);
  }
  tn_operand a, b;
  TN_TRY(tn_layering_input(l, 0, &a));
  TN_TRY(tn_layering_input(l, 1, &b));
  return tn_layering_combine(l, kind, a, b, output);
}

/* Combines `x`, which has the node's shape, with a value for each channel. */
static tn_status combine_channels(tn_layering *l, tn_layer_kind kind, size_t x, size_t channels, size_t *output) {
  tn_shape shape = l->node->outputs[0]->shape;
  int64_t dims[TN_MAX_RANK];
  int channel_axis = tn_node_has_channels_first(l->node) && shape.rank > 2 ? 1 : shape.rank - 1;
  for (int axis = 0; axis < shape.rank; axis++) dims[axis] = axis == channel_axis ? shape.dims[axis] : 1;
  return tn_layering_combine(l, kind, (tn_operand){x, shape}, (tn_operand){channels, {shape.rank, dims}}, output);
}

static tn_status add_bias(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x, bias;
  TN_TRY(tn_layering_input(l, 0, &x));
  TN_TRY(tn_layering_input(l, 1, &bias));
  return combine_channels(l, TN_LAYER_ADD, x.value, bias.value, output);
}

static tn_status add_batch_norm(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_pointwise step = tn_pointwise_of(l->graph, l->node, 0);
  if (step.is_training) return tn_fail(l->s, TN_UNSUPPORTED, "it is training");
  tn_operand x, offset, mean;
  TN_TRY(tn_layering_input(l, 0, &x));
  TN_TRY(tn_layering_input(l, 2, &offset));
  TN_TRY(tn_layering_input(l, 3, &mean));
  size_t channels = step.operands[0]->count, factor = 0;
  float *factors = tn_arena_allocate(l->s, l->arena, channels, sizeof *factors);
  if (!factors) return tn_failure(l->s);
  for (size_t i = 0; i < channels; i++) factors[i] = (float)tn_pointwise_affine(&step, i).factor;
  TN_TRY(tn_layering_value(l, channels, factors, &factor));
  TN_TRY(combine_channels(l, TN_LAYER_SUBTRACT, x.value, mean.value, output));
  TN_TRY(combine_channels(l, TN_LAYER_MULTIPLY, *output, factor, output));
  return combine_channels(l, TN_LAYER_ADD, *output, offset.value, output);
}

static tn_status add_softmax(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  size_t count = l->node->outputs[0]->count;
  tn_layer *layer = tn_layering_add(l, TN_LAYER_SOFTMAX, x.value, count);
  if (!layer) return tn_failure(l->s);
  layer->rank = 2;
  layer->dims[1] = dim_from_end(x.shape, 1);
  layer->dims[0] = (int64_t)count / layer->dims[1];
  *output = layer->output;
  return TN_OK;
}

static tn_status add_nothing(tn_layering *l, int variant, size_t *output) {
  (void)variant;
  tn_operand x;
  TN_TRY(tn_layering_input(l, 0, &x));
  l->open_product[l->index] = l->open_product[l->node->inputs[0].node];
  *output = x.value;
  return TN_OK;
}

static const tn_layer_rule product_rules[] = {
    [TN_PRODUCT_CONVOLUTION] = {TN_FAMILY_PRODUCT, 1, tn_add_product_layers, TN_PRODUCT_CONVOLUTION},
    [TN_PRODUCT_DEPTHWISE] = {TN_FAMILY_PRODUCT, 1, tn_add_product_layers, TN_PRODUCT_DEPTHWISE},
    [TN_PRODUCT_MATRIX] = {TN_FAMILY_PRODUCT, 1, tn_add_product_layers, TN_PRODUCT_MATRIX},
};

static const tn_layer_rule map_rule = {TN_FAMILY_ELEMENTWISE, 1, add_pointwise, TN_LAYER_MAP};

/* For the kinds that are more than a function of one input. */
static const tn_layer_rule pointwise_rules[TN_POINTWISE_KIND_COUNT] = {
    [TN_POINTWISE_ADD] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_ADD},
    [TN_POINTWISE_SUBTRACT] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_SUBTRACT},
    [TN_POINTWISE_MULTIPLY] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_MULTIPLY},
    [TN_POINTWISE_DIVIDE] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_DIVIDE},
    [TN_POINTWISE_MAXIMUM] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_MAXIMUM},
    [TN_POINTWISE_MINIMUM] = {TN_FAMILY_ELEMENTWISE, 2, add_pointwise, TN_LAYER_MINIMUM},
    [TN_POINTWISE_BIAS] = {TN_FAMILY_ELEMENTWISE, 2, add_bias, 0},
    [TN_POINTWISE_NORMALIZE] = {TN_FAMILY_ELEMENTWISE, 1, add_batch_norm, 0},
};

static const tn_layer_rule identity_rule = {TN_FAMILY_IDENTITY, 1, add_nothing, 0};
static const tn_layer_rule reshape_rule = {TN_FAMILY_RESHAPE, 1, add_nothing, 0};

/* The ops that are each turned in a way of their own. */
static const struct {
  const char *op_name;
  tn_layer_rule rule;
} own_rules[] = {
    {"MaxPool", {TN_FAMILY_POOL, 1, tn_add_pool_layers, TN_LAYER_MAX_POOL}},
    {"AvgPool", {TN_FAMILY_POOL, 1, tn_add_pool_layers, TN_LAYER_AVERAGE_POOL}},
    {"Mean", {TN_FAMILY_POOL, 1, tn_add_mean_layers, 0}},
    {"Softmax", {TN_FAMILY_OTHER, 1, add_softmax, 0}},
    {"Transpose", {TN_FAMILY_MOVE, 1, tn_add_transpose_layers, 0}},
    {"DepthToSpace", {TN_FAMILY_MOVE, 1, tn_add_depth_layers, true}},
    {"SpaceToDepth", {TN_FAMILY_MOVE, 1, tn_add_depth_layers, false}},
    {"BatchToSpaceND", {TN_FAMILY_MOVE, 1, tn_add_batch_layers, true}},
    {"SpaceToBatchND", {TN_FAMILY_MOVE, 1, tn_add_batch_layers, false}},
    {"Pad", {TN_FAMILY_MOVE, 1, tn_add_pad_layers, 0}},
    {"ConcatV2", {TN_FAMILY_OTHER, 0, tn_add_concat_layers, 0}},
};

const tn_layer_rule *tn_layer_rule_for(const tn_node *node) {
  if (tn_op_has(node->use.op, TN_OP_IDENTITY)) return &identity_rule;
  if (tn_op_has(node->use.op, TN_OP_RESHAPES)) return &reshape_rule;
  tn_pointwise_kind pointwise = tn_pointwise_kind_of(node);
  if (pointwise) return node->input_count == 1 ? &map_rule : &pointwise_rules[pointwise];
  tn_product_kind product = tn_product_kind_of(node);
  if (product) return &product_rules[product];
  for (size_t i = 0; i < TN_COUNT_OF(own_rules); i++)
    if (tn_node_is(node, own_rules[i].op_name)) return &own_rules[i].rule;
  return NULL;
}

/* A file may hold any fallback, so nothing that the converter made sure of is taken for granted. */
static tn_status add_node(tn_layering *l) {
  const tn_node *node = l->node;
  size_t *output = &l->value_of[l->index];
  if (node->is_faulty) return tn_fail(l->s, TN_INVALID_ARGUMENT, "it does not take these shapes");
  if (node->output_count && !node->outputs[0]->count) return tn_layering_value(l, 0, NULL, output);
  if (tn_node_is(node, "_FusedProduct")) return tn_add_product_layers(l, TN_PRODUCT_FUSED, output);
  const tn_layer_rule *rule = tn_layer_rule_for(node);
  if (!rule || node->outputs[0]->dtype != TN_FLOAT32) return tn_fail(l->s, TN_UNSUPPORTED, "engines do not take it");
  for (size_t i = tn_data_input_count(rule, node); i < node->input_count; i++)
    if (!tn_layering_tensor(l, i)->data) return tn_fail(l->s, TN_UNSUPPORTED, "input %zu is not constant", i);
  return rule->add(l, rule->variant, output);
}

/* An output that is an input, a constant or an earlier output is copied. */
static tn_status add_outputs(tn_layering *l, size_t *outputs) {
  for (size_t i = 0; i < l->graph->outputs.count; i++) {
    tn_edge edge = l->graph->outputs.items[i].edge;
    tn_operand operand;
    l->node = l->graph->nodes.items[edge.node];
    TN_TRY(operand_at(l, edge, &operand));
    bool is_shared = operand.value < l->graph->inputs.count || l->values.items[operand.value].constant;
    for (size_t k = 0; k < i; k++) is_shared |= outputs[k] == operand.value;
    outputs[i] = operand.value;
    if (is_shared) TN_TRY(tn_layering_expand(l, operand, operand.shape, &outputs[i]));
  }
  return TN_OK;
}

static tn_status add_layers(tn_layering *l, tn_network *network) {
  tn_scope *s = l->s;
  const tn_graph *graph = l->graph;
  size_t *outputs = tn_arena_zeroed(s, l->arena, graph->outputs.count, sizeof *outputs);
  l->value_of = tn_arena_zeroed(s, l->arena, graph->nodes.count, sizeof *l->value_of);
  l->open_product = tn_arena_zeroed(s, l->arena, graph->nodes.count, sizeof *l->open_product);
  l->readers = tn_rewrite_count_readers(s, graph);
  if (!outputs || !l->value_of || !l->open_product || !l->readers) return tn_failure(s);
  for (l->index = 0; l->index < graph->nodes.count; l->index++) {
    l->node = graph->nodes.items[l->index];
    if (l->index < graph->inputs.count)
      TN_TRY(tn_layering_value(l, l->node->outputs[0]->count, NULL, &l->value_of[l->index]));
    else if (tn_node_runs(s, l->node) && add_node(l))
      return tn_fail_within(s, "node '%s'", l->node->use.name);
    if (l->readers[l->index] != 1) l->open_product[l->index] = NULL;
  }
  TN_TRY(add_outputs(l, outputs));
  *network = (tn_network){graph->inputs.count,
                          graph->outputs.count,
                          l->values.count,
                          l->layers.count,
                          outputs,
                          tn_arena_copy(s, l->arena, l->values.items, l->values.count, sizeof *l->values.items),
                          tn_arena_copy(s, l->arena, l->layers.items, l->layers.count, sizeof *l->layers.items)};
  return network->values && network->layers ? TN_OK : tn_failure(s);
}

tn_list tn_engine_specs(tn_scope *s, tn_arena *arena, tn_list inputs) {
  tn_tensor **specs = tn_arena_allocate(s, arena, inputs.count, sizeof *specs);
  for (size_t i = 0; specs && i < inputs.count; i++)
    if (!(specs[i] = tn_arena_adopt(s, arena, tn_spec_like(s, inputs.items[i], inputs.items[i]->shape)))) specs = NULL;
  return (tn_list){inputs.count, specs};
}

tn_status tn_network_make(tn_scope *s, tn_arena *arena, const tn_engine *engine, tn_list inputs, tn_network *network,
                          const tn_graph **special, tn_guard *guard) {
  tn_list specs = tn_engine_specs(s, arena, inputs);
  tn_graph *graph = specs.items ? tn_arena_adopt(s, arena, tn_graph_specialize(s, engine->fallback, specs)) : NULL;
  *special = graph;
  if (!graph) return tn_failure(s);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    for (size_t j = 0; !node->is_dead && j < node->output_count; j++)
      TN_TRY(tn_shared_unmap(s, &graph->arena, &node->outputs[j]));
  }
  TN_TRY(tn_fuse_products_for_engines(s, graph));
  tn_prune(graph);
  tn_layering l = {.s = s, .arena = arena, .engine = engine, .guard = guard, .graph = graph};
  tn_status status = add_layers(&l, network);
  tn_free(s->context, l.values.items);
  tn_free(s->context, l.layers.items);
  tn_free(s->context, l.readers);
  return status;
}
