/* Copies a graph for known inputs. One sweep inlines calls, drops identities, folds constants and merges duplicates,
 * since each of these feeds the others, and leaves alone the nodes that a callback wants. */
#include "executor/graph/copy.h"
#include "executor/graph/fold.h"
#include "executor/graph/freeze.h"
#include "executor/graph/lowering.h"
#include "executor/graph/shared.h"
#include "executor/tensor/mapping.h"

typedef struct specializer {
  tn_scope *s;
  const tn_lowering_options *options;
  tn_graph *target;
  tn_table seen;              /* the nodes that a later one may be merged with */
  const tn_mapping *verified; /* the last one */
} specializer;

static bool is_constant(const specializer *z, const tn_node *node) {
  return node->use.op == z->s->context->roles[TN_ROLE_CONSTANT] && !node->wanted_by;
}

static tn_status replace_output(tn_scope *s, tn_node *node, size_t i, tn_tensor *value) {
  if (!value) return tn_failure(s);
  tn_recycle(s, node->outputs[i]);
  node->outputs[i] = value;
  return TN_OK;
}

/* Leaves the outputs as specs with all that was known of their shapes, here or in the source. */
static tn_status describe_outputs(tn_scope *s, tn_node *node, const tn_node *source) {
  for (size_t i = 0; i < node->output_count; i++) {
    const tn_tensor *declared = source->outputs[i], *found = node->outputs[i] ? node->outputs[i] : declared;
    int64_t dims[TN_MAX_RANK];
    bool is_settled =
        tn_shape_covers(declared->shape, found->shape) || !tn_shape_compatible(declared->shape, found->shape);
    if (is_settled && !found->data && found != declared) continue;
    tn_shape shape = is_settled ? found->shape : tn_shape_merge(found->shape, declared->shape, dims);
    TN_TRY(replace_output(s, node, i, tn_spec_like(s, found, shape)));
  }
  return TN_OK;
}

static uint64_t hash_node(const specializer *z, const tn_node *node) {
  if (is_constant(z, node)) {
    const tn_tensor *value = node->outputs[0];
    return tn_is_small_constant(value) ? tn_hash_bytes(value->data, tn_tensor_bytes(value)) : (uintptr_t)value->data;
  }
  uint64_t hash = (uintptr_t)node->use.op;
  for (size_t i = 0; i < node->input_count; i++)
    hash = tn_hash_mix(hash, (uint64_t)node->inputs[i].node << 32 | node->inputs[i].output);
  for (size_t i = 0; i < node->use.attrs.count; i++) hash = tn_hash_mix(hash, tn_attr_hash(&node->use.attrs.items[i]));
  return hash;
}

static bool is_duplicate(const specializer *z, const tn_node *a, const tn_node *b) {
  if (a->use.op != b->use.op || a->input_count != b->input_count || a->output_count != b->output_count ||
      a->use.attrs.count != b->use.attrs.count)
    return false;
  for (size_t i = 0; i < a->input_count; i++)
    if (a->inputs[i].node != b->inputs[i].node || a->inputs[i].output != b->inputs[i].output) return false;
  for (size_t i = 0; i < a->use.attrs.count; i++)
    if (!tn_attr_equal(&a->use.attrs.items[i], &b->use.attrs.items[i])) return false;
  for (size_t i = 0; is_constant(z, a) && i < a->output_count; i++)
    if (!tn_tensor_identical(a->outputs[i], b->outputs[i])) return false;
  return true;
}

/* Drops the last node if an earlier one does the same, and stores the one that is left. */
static tn_status merge(specializer *z, uint32_t *index) {
  const tn_node *node = z->target->nodes.items[*index];
  uint64_t hash = hash_node(z, node);
  uint32_t other;
  for (size_t cursor = 0; tn_table_next(&z->seen, hash, &cursor, &other);) {
    if (!is_duplicate(z, node, z->target->nodes.items[other])) continue;
    tn_graph_pop(z->s, z->target);
    *index = other;
    return TN_OK;
  }
  return tn_table_add(z->s, &z->seen, hash, *index);
}

static bool only_passes_on(const specializer *z, const tn_node *node, const tn_findings *findings) {
  if (!findings->is_complete || findings->needs_values) return false;
  for (size_t i = 0; i < node->output_count; i++) {
    if (findings->forwards[i] < 0) return false;
    tn_shape from = tn_graph_value(z->target, node->inputs[findings->forwards[i]])->shape, to = node->outputs[i]->shape;
    if (!findings->is_identity && !(tn_shape_is_known(from) && tn_shape_equal(from, to))) return false;
  }
  return true;
}

/* Replaces the last node by its body if it can, and says whether it did. */
static tn_status inline_body(const tn_copier *copier, const tn_node *node, const tn_findings *findings,
                             tn_edge *results, bool *did) {
  tn_scope *s = copier->s;
  const tn_edge *arguments = node->inputs + findings->body_first_input;
  size_t count = node->input_count - findings->body_first_input;
  tn_tensor **values = tn_graph_values(s, copier->target, arguments, count);
  if (!values) return tn_failure(s);
  *did = tn_graph_covers_inputs(findings->body, (tn_list){count, values});
  if (!*did) return TN_OK;
  tn_graph_pop(s, copier->target);
  return tn_copy_inline(copier, node->use.name, findings->body_label, findings->body, arguments, results);
}

static tn_status freeze(const specializer *z, tn_node *node) {
  tn_tensor *value = NULL;
  if (z->options->freezer) TN_TRY(tn_freezer_visit(z->s, z->options->freezer, z->target, node, &value));
  if (!value) return TN_OK;
  tn_node_make_constant(z->s, node);
  return replace_output(z->s, node, 0, value);
}

/* Checks and passes may read any constant. One that a callback wants is given by its node on each run. */
static tn_status admit_constant(specializer *z, tn_node *node) {
  const tn_mapping *mapping = tn_mapping_of(node->outputs[0]);
  if (!mapping) return TN_OK;
  if (mapping != z->verified) TN_TRY(tn_mapping_verify(z->s, mapping));
  z->verified = mapping;
  if (!node->wanted_by) return TN_OK;
  tn_arena *arena = &z->target->arena;
  TN_TRY(tn_shared_unmap(z->s, arena, &node->outputs[0]));
  tn_attr *attrs = tn_arena_copy(z->s, arena, node->use.attrs.items, node->use.attrs.count, sizeof *attrs);
  if (!attrs) return tn_failure(z->s);
  for (size_t i = 0; i < node->use.attrs.count; i++)
    if (attrs[i].kind == TN_ATTR_TENSOR && !attrs[i].is_list) attrs[i].as.tensor = node->outputs[0];
  node->use.attrs.items = attrs;
  return TN_OK;
}

/* An input that waits to be folded is a spec, which is all that most checks need. */
static tn_status infer(const specializer *z, tn_node *node, tn_findings *findings) {
  tn_findings given = *findings;
  tn_status status = tn_node_infer(z->s, z->target, node, findings);
  bool has_bodies = node->use.op->def.flags & TN_OP_ANY_SHAPES && !findings->body, has_new_values = false;
  if (!status && (findings->needs_values || has_bodies)) TN_TRY(tn_fold_inputs(z->s, z->target, node, &has_new_values));
  if (!has_new_values) return status;
  for (size_t i = 0; i < node->output_count; i++) {
    tn_recycle(z->s, node->outputs[i]);
    node->outputs[i] = NULL;
  }
  *findings = given;
  return tn_node_infer(z->s, z->target, node, findings);
}

/* Infers the node just appended, and stores where its outputs are once it has been simplified. */
static tn_status simplify(const tn_copier *copier, tn_node *node, const tn_node *source, tn_edge *outputs) {
  specializer *z = copier->user;
  tn_scope *s = z->s;
  uint32_t index = (uint32_t)z->target->nodes.count - 1;
  tn_findings findings = {.is_lowering = true, .may_inline = !node->wanted_by};
  tn_status status = infer(z, node, &findings);
  if (tn_stops_lowering(status)) return status;
  /* It may sit in a branch that is never taken; and if it is reached, the effects before it must have happened. */
  node->is_faulty = status != TN_OK;
  bool is_free = !node->wanted_by && !node->is_faulty, is_inlined = false;
  if (is_free && findings.body) TN_TRY(inline_body(copier, node, &findings, outputs, &is_inlined));
  if (is_inlined) return TN_OK;
  if (is_free && !node->is_stateful && only_passes_on(z, node, &findings)) {
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = node->inputs[findings.forwards[i]];
    tn_graph_pop(s, z->target);
    return TN_OK;
  }
  if (node->is_stateful)
    TN_TRY(freeze(z, node));
  else if (is_free)
    TN_TRY(tn_fold_last(s, z->target));
  if (node->use.op == s->context->roles[TN_ROLE_CONSTANT] && !node->is_faulty) TN_TRY(admit_constant(z, node));
  if (!is_constant(z, node) || node->is_faulty) TN_TRY(describe_outputs(s, node, source));
  if (is_free && !node->is_stateful && node->output_count) TN_TRY(merge(z, &index));
  for (uint32_t i = 0; i < source->output_count; i++) outputs[i] = (tn_edge){index, i};
  return TN_OK;
}

/* The order of the nodes already honours control edges; all that is left of one is that its source runs. */
static tn_status place_node(const tn_copier *copier, tn_node_def *def, tn_copied *copied) {
  const specializer *z = copier->user;
  tn_scope *s = z->s;
  const tn_node *source = copied->node;
  const tn_lowering_options *options = z->options;
  uint64_t wanted_by = options->wanted_by ? options->wanted_by(s, &def->use, source->first_watcher, options->user) : 0;
  if (copied->port && !wanted_by) return TN_OK;
  if (copied->port) {
    def->inputs = copied->outputs;
    def->input_count = 1;
  }
  tn_node *node = tn_graph_append(s, z->target, &def->use, def->inputs, def->input_count, source->output_count);
  if (!node) return tn_failure(s);
  node->wanted_by = wanted_by;
  node->origin = copier->source;
  node->first_watcher = source->first_watcher;
  node->is_stateful = source->is_stateful;
  node->is_kept = copied->is_awaited;
  node->is_feed = copied->port != NULL;
  if (node->is_feed) {
    const tn_tensor *fed = tn_graph_value(z->target, node->inputs[0]);
    copied->outputs[0] = (tn_edge){(uint32_t)z->target->nodes.count - 1, 0};
    return replace_output(s, node, 0, tn_spec_like(s, fed, fed->shape));
  }
  TN_TRY(simplify(copier, node, source, copied->outputs));
  for (size_t i = 0; copied->is_awaited && i < source->output_count; i++)
    z->target->nodes.items[copied->outputs[i].node]->is_kept = true;
  return TN_OK;
}

static tn_status describe_port(const specializer *z, tn_port *port) {
  port->spec = tn_graph_value(z->target, port->edge);
  return tn_arena_hold(z->s, &z->target->arena, port->spec);
}

static tn_status specialize(specializer *z, const tn_graph *graph, tn_list inputs) {
  tn_scope *s = z->s;
  tn_edge *arguments = tn_arena_allocate(s, &z->target->arena, inputs.count + graph->outputs.count, sizeof *arguments);
  if (!arguments) return tn_failure(s);
  for (size_t i = 0; i < inputs.count; i++) {
    const tn_port *port = &graph->inputs.items[i];
    tn_node *node = tn_graph_append(s, z->target, &graph->nodes.items[port->edge.node]->use, NULL, 0, 1);
    if (!node) return tn_failure(s);
    node->outputs[0] = tn_retain(inputs.items[i]);
    node->origin = graph;
    arguments[i] = (tn_edge){(uint32_t)i, 0};
    TN_TRY(TN_PUSH(s, &z->target->inputs, (tn_port){port->name, NULL, arguments[i]}));
    TN_TRY(describe_port(z, &z->target->inputs.items[i]));
  }
  tn_edge *results = arguments + inputs.count;
  tn_copier copier = {s, z->target, graph, z->options->path, place_node, z};
  TN_TRY(tn_copy_nodes(&copier, arguments, results));
  tn_port_vector *outputs = &z->target->outputs;
  for (size_t i = 0; i < graph->outputs.count; i++)
    TN_TRY(TN_PUSH(s, outputs, (tn_port){graph->outputs.items[i].name, NULL, results[i]}));
  TN_TRY(tn_fold_rest(s, z->target));
  for (size_t i = 0; i < outputs->count; i++) TN_TRY(describe_port(z, &outputs->items[i]));
  return TN_OK;
}

tn_graph *tn_graph_lower(tn_scope *s, const tn_graph *graph, tn_list inputs, const tn_lowering_options *options) {
  if (tn_graph_check_inputs(s, graph, inputs)) return NULL;
  specializer z = {.s = s, .options = options, .target = tn_graph_new(s, graph->name)};
  if (!z.target) return NULL;
  /* Ops that a kernel issues while it is folded must fire no hook. */
  uint64_t first_watcher = s->work->first_watcher;
  s->work->first_watcher = UINT64_MAX;
  tn_status status = specialize(&z, graph, inputs);
  s->work->first_watcher = first_watcher;
  tn_table_free(s->context, &z.seen);
  if (!status) return z.target;
  tn_release(z.target);
  return NULL;
}

tn_graph *tn_graph_specialize(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  return tn_graph_lower(s, graph, inputs, &(tn_lowering_options){.path = ""});
}
