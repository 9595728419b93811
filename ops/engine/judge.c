/* Which nodes engines can take, and why not the others. */
#include "executor/op/label.h"
#include "ops/engine/convert.h"
#include "ops/engine/quantize.h"
#include "ops/host/host.h"
#include <inttypes.h>
#include <math.h>

enum { DEEPEST_SHAPE_ARITHMETIC = 16 };

/* Rules for the library's own kernels, which need no layers. The float32 inputs of the first may be anywhere. */
static const tn_layer_rule any_op = {.family = TN_FAMILY_OTHER};
static const tn_layer_rule any_product = {.family = TN_FAMILY_PRODUCT, .data_inputs = 1};

tn_status tn_converter_find(tn_converter *c, const char *option, const char *name, uint32_t *index) {
  if (!name) return tn_fail(c->s, TN_INVALID_ARGUMENT, "a name in %s is NULL", option);
  tn_near near = {.wrong = name};
  for (size_t i = 0; i < c->flat->inputs.count; i++) {
    if (strcmp(c->flat->inputs.items[i].name, name) != 0) continue;
    *index = c->flat->inputs.items[i].edge.node;
    return TN_OK;
  }
  for (size_t cursor = 0; tn_table_next(&c->flat->names, tn_hash_text(name), &cursor, index);)
    if (!strcmp(tn_flat_node(c, *index)->use.name, name)) return TN_OK;
  tn_ending ending = {name, strlen(name), .paths.context = c->s->context};
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    tn_near_offer(&near, tn_flat_node(c, i)->use.name);
    if (tn_ending_offer(&ending, tn_flat_node(c, i)->use.name)) *index = i;
  }
  tn_status status = tn_ending_require_unique(c->s, &ending);
  tn_text_free(&ending.paths);
  if (status != TN_OK) return tn_fail_within(c->s, "%s", option);
  if (ending.count) return TN_OK;
  return tn_fail(c->s, TN_NOT_FOUND, "%s: the graph has no node '%s'%s", option, name, tn_near_text(&near));
}

static bool is_shape_arithmetic(const tn_node *node) {
  static const char names[][13] = {"StridedSlice", "Slice", "Pack", "ConcatV2", "GatherV2", "Prod",     "Mul",
                                   "FloorDiv",     "AddV2", "Add",  "Sub",      "Cast",     "Identity", "FloorMod"};
  for (size_t i = 0; i < TN_COUNT_OF(names); i++)
    if (tn_node_is(node, names[i])) return true;
  return false;
}

static void follow_shapes(const tn_converter *c, const tn_node *node, tn_candidate *self) {
  if (node->output_count != 1 || node->control_count || !tn_dtype_in(node->outputs[0]->dtype, TN_INTEGERS)) return;
  if (tn_node_is(node, "Shape") && tn_graph_value(c->flat, node->inputs[0])->dtype == TN_FLOAT32) {
    self->shape_depth = 1;
    self->shape_source = node->inputs[0];
  }
  if (!is_shape_arithmetic(node)) return;
  int depth = 0;
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_candidate *input = &c->nodes[node->inputs[i].node];
    if (tn_is_constant_at(c, node->inputs[i])) continue;
    if (!input->shape_depth || (depth && memcmp(&input->shape_source, &self->shape_source, sizeof(tn_edge)) != 0))
      return;
    depth = TN_MAX(depth, input->shape_depth + 1);
    self->shape_source = input->shape_source;
  }
  if (depth <= DEEPEST_SHAPE_ARITHMETIC) self->shape_depth = depth;
}

static const char *fault_of_inputs(const tn_converter *c, const tn_node *node, const tn_layer_rule *rule) {
  size_t data_count = rule == &any_op ? 0 : tn_data_input_count(rule, node);
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *input = tn_graph_value(c->flat, node->inputs[i]);
    bool is_weight = rule->family == TN_FAMILY_PRODUCT && i == 1;
    if (rule == &any_op && input->dtype == TN_FLOAT32) continue;
    if ((i < data_count || is_weight) && input->dtype != TN_FLOAT32) return "its type is not float32";
    if ((i < data_count || is_weight) && tn_shape_is_known(input->shape) && !input->count) return "an input is empty";
    if (i < data_count || tn_is_constant_at(c, node->inputs[i])) continue;
    if (is_weight) return "its weights are not constant";
    if (rule->family == TN_FAMILY_ELEMENTWISE || !c->nodes[node->inputs[i].node].shape_depth)
      return "an input that engines need as a constant is computed";
  }
  return node->outputs[0]->dtype == TN_FLOAT32 ? NULL : "its type is not float32";
}

static const char *fault_of_attrs(const tn_converter *c, const tn_node *node, const tn_layer_rule *rule) {
  const tn_attr *training = tn_node_attr(node, "is_training"), *size = tn_node_attr(node, "ksize");
  if (training && training->as.boolean) return "it is training";
  if (size && size->count == 4 && size->as.integers[tn_node_has_channels_first(node) ? 1 : 3] != 1)
    return "it pools channels";
  if (rule->family == TN_FAMILY_MOVE && tn_node_has_channels_first(node)) return "its channels are not last";
  if (rule->family != TN_FAMILY_PRODUCT || rule->variant != TN_PRODUCT_MATRIX) return NULL;
  if (tn_node_transposes(node, 0)) return "it transposes its first input";
  tn_shape weights = tn_graph_value(c->flat, node->inputs[1])->shape;
  for (int axis = 0; axis < weights.rank - 2; axis++)
    if (weights.dims[axis] != 1) return "it has more than one matrix of weights";
  return NULL;
}

static tn_status judge_precision(tn_converter *c, const tn_node *node, tn_candidate *self) {
  tn_precision precision = c->options.precision;
  if (self->rule->family == TN_FAMILY_PRODUCT && precision != TN_PRECISION_FP32) {
    const tn_tensor *weights = tn_graph_value(c->flat, node->inputs[1]);
    const float *weight = weights->data, *end = weight + weights->count;
    for (float largest = tn_largest_weight(precision); weight < end && fabsf(*weight) <= largest;) weight++;
    if (weight == end) return TN_OK;
    self->stays_fp32 = true;
    self->reason = tn_arena_printf(c->s, &c->arena, "it stays in fp32: its weight %g is out of the range of %s",
                                   *weight, tn_precision_name(precision));
    return self->reason ? TN_OK : tn_failure(c->s);
  }
  /* A product's own kernel does its bias and activation at no cost. */
  const tn_node *source = NULL;
  for (size_t i = 0; self->rule->family == TN_FAMILY_ELEMENTWISE && i < node->input_count; i++) {
    if (tn_is_constant_at(c, node->inputs[i])) continue;
    if (source || !c->nodes[node->inputs[i].node].stays_fp32) return TN_OK;
    source = tn_flat_node(c, node->inputs[i].node);
  }
  if (!source) return TN_OK;
  self->stays_fp32 = true;
  self->reason = tn_arena_printf(c->s, &c->arena, "it stays in fp32 with '%s'", source->use.name);
  return self->reason ? TN_OK : tn_failure(c->s);
}

static bool is_worth_reporting(const tn_converter *c, uint32_t index) {
  const tn_node *node = tn_flat_node(c, index);
  if (index < c->flat->inputs.count || tn_node_is(node, "NoOp") || tn_node_is(node, TN_ENGINE_OP)) return false;
  return node->output_count != 1 || !tn_is_constant_at(c, (tn_edge){index, 0});
}

static const char *fault_of_op(const tn_node *node, const tn_layer_rule *rule) {
  if (tn_host_of(node->use.attrs)) return "it is a host call, or an op that is not built in";
  if (node->use.op->def.flags & TN_OP_EFFECT_OF_BODIES) return "it has bodies, which are not converted";
  if (node->is_stateful) return "it is stateful";
  return rule ? NULL : "engines do not take this op";
}

static bool is_weighted(const tn_converter *c, const tn_node *node, tn_weighing *weighing) {
  if (!tn_read_weighing(c->flat, node, weighing) || !tn_is_constant_at(c, node->inputs[1])) return false;
  return tn_are_finite(tn_node_input(c->flat, node, 1));
}

static void find_products(const tn_converter *c) {
  tn_weighing weighing;
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    const tn_node *node = tn_flat_node(c, i);
    c->nodes[i].follows_product = c->nodes[i].leads_to_product = is_weighted(c, node, &weighing);
    for (size_t k = 0; k < node->input_count; k++)
      c->nodes[i].follows_product |= c->nodes[node->inputs[k].node].follows_product;
  }
  for (uint32_t i = (uint32_t)c->flat->nodes.count; i-- > 0;)
    for (size_t k = 0; c->nodes[i].leads_to_product && k < tn_flat_node(c, i)->input_count; k++)
      c->nodes[tn_flat_node(c, i)->inputs[k].node].leads_to_product = true;
}

/* The library's own engines also take whatever lies between products, so that bytes and fusions are not cut short. */
static const tn_layer_rule *rule_for(const tn_converter *c, uint32_t index) {
  const tn_node *node = tn_flat_node(c, index);
  const tn_layer_rule *rule = tn_layer_rule_for(node);
  tn_weighing weighing;
  if (!c->nodes[index].follows_product || !c->nodes[index].leads_to_product || node->output_count != 1 ||
      !node->use.op->is_builtin || node->use.op->def.flags & TN_OP_ANY_SHAPES)
    return rule;
  if (rule) return tn_product_kind_of(node) && !tn_is_constant_at(c, node->inputs[1]) ? &any_op : rule;
  return is_weighted(c, node, &weighing) && !weighing.data_input ? &any_product : &any_op;
}

static tn_status judge_node(tn_converter *c, uint32_t index) {
  const tn_node *node = tn_flat_node(c, index);
  tn_candidate *self = &c->nodes[index];
  if (!is_worth_reporting(c, index)) {
    self->reason = NULL;
    return TN_OK;
  }
  follow_shapes(c, node, self);
  const tn_layer_rule *rule = rule_for(c, index);
  if (!self->reason) self->reason = fault_of_op(node, rule);
  if (!self->reason) self->reason = fault_of_inputs(c, node, rule);
  if (!self->reason) self->reason = fault_of_attrs(c, node, rule);
  if (!self->reason) {
    self->rule = rule;
    TN_TRY(judge_precision(c, node, self));
  }
  if (self->reason) self->rule = NULL;
  if (rule && rule->family == TN_FAMILY_IDENTITY) self->reason = NULL;
  return TN_OK;
}

/* The first dimension of the inputs, if those that have one agree on it. */
static int64_t static_batch(const tn_graph *graph) {
  int64_t batch = 0;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    tn_shape shape = graph->inputs.items[i].spec->shape;
    if (!shape.rank) continue;
    if (tn_shape_dim(shape, 0) <= 0 || (batch && batch != shape.dims[0])) return 0;
    batch = shape.dims[0];
  }
  return batch;
}

static tn_status set_limit(tn_converter *c, uint32_t index, int64_t max_batch) {
  c->nodes[index].max_batch = max_batch;
  if (max_batch > 0) return TN_OK;
  return tn_fail(c->s, TN_INVALID_ARGUMENT, "the maximum batch of '%s' is %" PRId64 ", but must be positive",
                 tn_flat_node(c, index)->use.name, max_batch);
}

static tn_status set_batch_limits(tn_converter *c) {
  c->usual_batch = static_batch(c->flat);
  if (!c->usual_batch) c->usual_batch = c->options.max_batch;
  for (uint32_t i = 0; i < c->flat->nodes.count; i++) {
    const tn_attr *own = tn_node_attr(tn_flat_node(c, i), TN_ATTR_MAX_BATCH);
    if (own && own->kind == TN_ATTR_INT && !own->is_list) TN_TRY(set_limit(c, i, own->as.integer));
  }
  for (size_t i = 0; i < c->options.limit_count; i++) {
    uint32_t index = 0;
    TN_TRY(tn_converter_find(c, "the batch limits", c->options.limits[i].name, &index));
    TN_TRY(set_limit(c, index, c->options.limits[i].max_batch));
  }
  return TN_OK;
}

/* Engines give only a node's first output. */
static void refuse_other_output(tn_converter *c, tn_edge edge) {
  if (edge.output && tn_layer_rule_for(tn_flat_node(c, edge.node)))
    c->nodes[edge.node].reason = "more than its first output is read";
}

tn_status tn_converter_judge(tn_converter *c) {
  const tn_graph *flat = c->flat;
  if (!(c->nodes = tn_arena_zeroed(c->s, &c->arena, flat->nodes.count, sizeof *c->nodes))) return tn_failure(c->s);
  for (uint32_t i = 0; i < flat->nodes.count; i++) {
    const tn_node *node = flat->nodes.items[i];
    c->nodes[i].first_value = (uint32_t)c->value_count;
    c->value_count += node->output_count;
    if (c->value_count > INT32_MAX)
      return tn_fail(c->s, TN_LIMIT_EXCEEDED, "the graph has more than %d values", INT32_MAX);
    for (size_t k = 0; k < node->input_count; k++) refuse_other_output(c, node->inputs[k]);
  }
  for (size_t i = 0; i < flat->outputs.count; i++) refuse_other_output(c, flat->outputs.items[i].edge);
  if (!(c->values = tn_arena_allocate(c->s, &c->arena, c->value_count, sizeof *c->values))) return tn_failure(c->s);
  for (size_t i = 0; i < c->value_count; i++) c->values[i] = (tn_observed){.low = INFINITY, .high = -INFINITY};

  for (size_t i = 0; i < c->options.keep_fp32.count; i++) {
    uint32_t index = 0;
    TN_TRY(tn_converter_find(c, "the nodes to keep in fp32", c->options.keep_fp32.items[i], &index));
    c->nodes[index].reason = "it stays in fp32, as was asked";
    c->nodes[index].stays_fp32 = true;
  }
  if (c->is_own) find_products(c);
  for (uint32_t i = 0; i < flat->nodes.count; i++) TN_TRY(judge_node(c, i));
  return c->options.has_implicit_batch ? set_batch_limits(c) : TN_OK;
}
