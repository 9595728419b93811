/* Copies a graph for known inputs. One sweep inlines calls, drops identities, folds constants and merges duplicates,
 * since each of these feeds the others, and leaves alone the nodes that a callback wants. */
#include "executor/graph/lowering.h"
#include "executor/run/plan.h"

enum { LARGEST_COMPARED_CONSTANT = 256, FREELY_FOLDED_BYTES = 1 << 20 };

typedef struct specializer {
  tn_scope *s;
  tn_lowering *lowering;
  tn_graph *target;
  tn_table seen; /* the nodes that a later one may be merged with */
} specializer;

/* What became of a node of the source. */
typedef struct mapping {
  tn_edge *outputs;
  const tn_edge *argument; /* if it is an input */
  bool must_run;
} mapping;

static tn_status copy_graph(specializer *z, const tn_graph *source, const char *path, const tn_edge *arguments,
                            tn_edge *results);

const char *tn_body_path(tn_scope *s, tn_arena *arena, const char *name, const char *label) {
  if (!name) name = "";
  return tn_arena_printf(s, arena, "%s%s%s%s", name, *name ? "/" : "", label ? label : "", label ? "/" : "");
}

static bool is_constant(const specializer *z, const tn_node *node) {
  return node->use.op == z->s->context->roles[TN_ROLE_CONSTANT] && !node->wanted_by;
}

static void make_constant(const specializer *z, tn_node *node) {
  const tn_op *constant = z->s->context->roles[TN_ROLE_CONSTANT];
  node->use = (tn_op_use){constant, constant->def.name, node->use.name, TN_NO_ATTRS};
  node->input_count = 0;
  node->is_stateful = false;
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
    TN_TRY(replace_output(
        s, node, i,
        tn_spec_like(s, found, is_settled ? found->shape : tn_shape_merge(found->shape, declared->shape, dims))));
  }
  return TN_OK;
}

/* A large result of small inputs is cheaper to make than to keep. */
static bool is_worth_folding(const tn_node *node, tn_tensor *const *inputs) {
  if (node->use.op->def.flags & (TN_OP_NEVER_FOLDED | TN_OP_ANY_SHAPES)) return false;
  size_t budget = FREELY_FOLDED_BYTES;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!inputs[i]->data) return false;
    budget = TN_MAX(budget, 4 * tn_tensor_bytes(inputs[i]));
  }
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i]->count > budget / tn_dtype_sizes[node->outputs[i]->dtype]) return false;
  return node->output_count > 0;
}

static tn_status fold(specializer *z, tn_node *node) {
  tn_scope *s = z->s;
  size_t known = 0;
  while (known < node->output_count && node->outputs[known]->data) known++;
  if (known && known == node->output_count) return make_constant(z, node), TN_OK;
  tn_tensor **inputs = tn_graph_values(s, z->target, node->inputs, node->input_count);
  tn_tensor **values = tn_arena_allocate(s, &s->work->temporary, node->output_count, sizeof *values);
  if (!inputs || !values) return tn_failure(s);
  if (!is_worth_folding(node, inputs)) return TN_OK;
  tn_status status = tn_evaluate(s, &node->use, (tn_list){node->input_count, inputs}, node->output_count, values);
  if (status) return tn_stops_lowering(status) ? status : TN_OK;
  for (size_t i = 0; i < node->output_count; i++) replace_output(s, node, i, values[i]);
  make_constant(z, node);
  return TN_OK;
}

static uint64_t hash_node(const specializer *z, const tn_node *node) {
  if (is_constant(z, node)) {
    const tn_tensor *value = node->outputs[0];
    bool by_content = tn_dtype_in(value->dtype, TN_PLAIN) && tn_tensor_bytes(value) <= LARGEST_COMPARED_CONSTANT;
    return by_content ? tn_hash_bytes(value->data, tn_tensor_bytes(value)) : (uintptr_t)value->data;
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
static tn_status inline_body(specializer *z, const tn_node *node, const tn_findings *findings, tn_edge *results,
                             bool *did) {
  tn_scope *s = z->s;
  const tn_edge *arguments = node->inputs + findings->body_first_input;
  size_t count = node->input_count - findings->body_first_input;
  tn_tensor **values = tn_graph_values(s, z->target, arguments, count);
  const char *path = tn_body_path(s, &s->work->temporary, node->use.name, findings->body_label);
  if (!values || !path) return tn_failure(s);
  if (!(*did = tn_graph_covers_inputs(findings->body, (tn_list){count, values}))) return TN_OK;
  tn_graph_pop(s, z->target);
  return copy_graph(z, findings->body, path, arguments, results);
}

/* Infers the node just appended, and stores where its outputs are once it has been simplified. */
static tn_status simplify(specializer *z, tn_node *node, const tn_node *source, tn_edge *outputs) {
  tn_scope *s = z->s;
  uint32_t index = (uint32_t)z->target->nodes.count - 1;
  tn_findings findings = {.is_lowering = true, .may_inline = !node->wanted_by};
  tn_status status = tn_node_infer(s, z->target, node, &findings);
  if (tn_stops_lowering(status)) return status;
  /* It may sit in a branch that is never taken; and if it is reached, the effects before it must have happened. */
  node->is_faulty = status != TN_OK;
  bool is_free = !node->wanted_by && !node->is_faulty, is_inlined = false;
  if (is_free && findings.body) TN_TRY(inline_body(z, node, &findings, outputs, &is_inlined));
  if (is_inlined) return TN_OK;
  if (is_free && !node->is_stateful && only_passes_on(z, node, &findings)) {
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = node->inputs[findings.forwards[i]];
    tn_graph_pop(s, z->target);
    return TN_OK;
  }
  tn_tensor *frozen = NULL;
  if (node->is_stateful) TN_TRY(tn_freezer_visit(s, &z->lowering->freezer, z->target, node, &frozen));
  if (frozen) {
    replace_output(s, node, 0, frozen);
    make_constant(z, node);
  } else if (is_free && !node->is_stateful) {
    TN_TRY(fold(z, node));
  }
  if (!is_constant(z, node) || node->is_faulty) TN_TRY(describe_outputs(s, node, source));
  if (is_free && !node->is_stateful && node->output_count) TN_TRY(merge(z, &index));
  for (uint32_t i = 0; i < source->output_count; i++) outputs[i] = (tn_edge){index, i};
  return TN_OK;
}

static uint64_t wanting(const specializer *z, const tn_op_use *use, const tn_node *source) {
  const tn_watchers *watchers = z->lowering->watchers;
  if (!watchers) return 0;
  uint64_t mask = z->lowering->mask & watchers->seeing_runs & ~watchers->as_planned;
  if (source->first_watcher) mask &= tn_watchers_from(watchers, source->first_watcher);
  return tn_watchers_wanting(z->s, watchers, mask, use->op_type, use->name);
}

static tn_status copy_node(specializer *z, const tn_graph *graph, const char *path, mapping *mappings, size_t at) {
  tn_scope *s = z->s;
  const tn_node *source = graph->nodes.items[at];
  const mapping *self = &mappings[at];
  tn_op_use use = source->use;
  if (*path && !(use.name = tn_arena_printf(s, &z->target->arena, "%s%s", path, use.name))) return tn_failure(s);
  uint64_t wanted_by = wanting(z, &use, source);
  if (self->argument && !wanted_by) return self->outputs[0] = *self->argument, TN_OK;

  const tn_edge *inputs = self->argument ? self->argument : source->inputs;
  tn_node *node =
      tn_graph_append(s, z->target, &use, inputs, self->argument ? 1 : source->input_count, source->output_count);
  if (!node) return tn_failure(s);
  node->wanted_by = wanted_by;
  node->origin = graph;
  node->first_watcher = source->first_watcher;
  node->is_stateful = source->is_stateful;
  node->is_kept = self->must_run;
  if ((node->is_feed = self->argument)) {
    const tn_tensor *fed = tn_graph_value(z->target, *self->argument);
    self->outputs[0] = (tn_edge){(uint32_t)z->target->nodes.count - 1, 0};
    return replace_output(s, node, 0, tn_spec_like(s, fed, fed->shape));
  }
  for (size_t i = 0; i < node->input_count; i++) node->inputs[i] = mappings[inputs[i].node].outputs[inputs[i].output];
  TN_TRY(simplify(z, node, source, self->outputs));
  for (size_t i = 0; self->must_run && i < source->output_count; i++)
    z->target->nodes.items[self->outputs[i].node]->is_kept = true;
  return TN_OK;
}

static mapping *start_mappings(tn_scope *s, const tn_graph *graph, const tn_edge *arguments) {
  size_t output_count = 0;
  for (size_t i = 0; i < graph->nodes.count; i++) output_count += graph->nodes.items[i]->output_count;
  mapping *mappings = tn_allocate_zeroed(s, 1, graph->nodes.count * sizeof *mappings + output_count * sizeof(tn_edge));
  if (!mappings) return NULL;
  tn_edge *edges = (tn_edge *)(mappings + graph->nodes.count);
  for (size_t i = 0; i < graph->nodes.count; edges += graph->nodes.items[i++]->output_count) {
    const tn_node *node = graph->nodes.items[i];
    mappings[i].outputs = edges;
    /* The order of the nodes already honours control edges; all that is left of one is that its source runs. */
    for (size_t j = 0; j < node->control_count; j++) mappings[node->controls[j]].must_run = true;
  }
  for (size_t i = 0; i < graph->inputs.count; i++) mappings[graph->inputs.items[i].edge.node].argument = &arguments[i];
  for (size_t i = 0; i < graph->targets.count; i++) mappings[graph->targets.items[i].edge.node].must_run = true;
  return mappings;
}

static tn_status copy_graph(specializer *z, const tn_graph *source, const char *path, const tn_edge *arguments,
                            tn_edge *results) {
  tn_scope *s = z->s;
  mapping *mappings = start_mappings(s, source, arguments);
  if (!mappings) return tn_failure(s);
  tn_status status = TN_OK;
  for (size_t i = 0; !status && i < source->nodes.count; i++) {
    char *mark = s->work->temporary.next;
    if (!(status = tn_scope_poll(s))) status = copy_node(z, source, path, mappings, i);
    tn_arena_rewind(s->context, &s->work->temporary, mark);
  }
  for (size_t i = 0; !status && i < source->outputs.count; i++) {
    tn_edge edge = source->outputs.items[i].edge;
    results[i] = mappings[edge.node].outputs[edge.output];
  }
  tn_free(s->context, mappings);
  return status;
}

static tn_status add_port(specializer *z, tn_port_vector *ports, const char *name, tn_edge edge) {
  tn_tensor *value = tn_graph_value(z->target, edge);
  TN_TRY(tn_arena_hold(z->s, &z->target->arena, value));
  return TN_PUSH(z->s, ports, (tn_port){name, value, edge});
}

static tn_status specialize(specializer *z, const tn_graph *graph, const char *path, tn_list inputs) {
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
    TN_TRY(add_port(z, &z->target->inputs, port->name, arguments[i]));
  }
  tn_edge *results = arguments + inputs.count;
  TN_TRY(copy_graph(z, graph, path, arguments, results));
  for (size_t i = 0; i < graph->outputs.count; i++)
    TN_TRY(add_port(z, &z->target->outputs, graph->outputs.items[i].name, results[i]));
  tn_prune(z->target);
  return TN_OK;
}

tn_graph *tn_graph_lower(tn_scope *s, tn_lowering *lowering, const tn_graph *graph, const char *path, tn_list inputs) {
  specializer z = {.s = s, .lowering = lowering};
  if (tn_graph_check_inputs(s, graph, inputs) || !(z.target = tn_graph_new(s, graph->name))) return NULL;
  /* Ops that a kernel issues while it is folded must fire no hook. */
  uint64_t first_watcher = s->work->first_watcher;
  s->work->first_watcher = UINT64_MAX;
  tn_status status = specialize(&z, graph, path, inputs);
  s->work->first_watcher = first_watcher;
  tn_table_free(s->context, &z.seen);
  if (!status) return z.target;
  tn_release(z.target);
  return NULL;
}

tn_graph *tn_graph_specialize(tn_scope *s, const tn_graph *graph, tn_list inputs, bool freeze_variables) {
  tn_lowering lowering = {.freezer.is_off = !freeze_variables};
  tn_graph *lowered = NULL;
  do tn_release(lowered);
  while ((lowered = tn_graph_lower(s, &lowering, graph, "", inputs)) && !tn_freezer_settle(&lowering.freezer, false));
  tn_freezer_free(s->context, &lowering.freezer);
  return lowered;
}
