/* Inlines calls, folds constants and freezes variables, keeping all order as control edges. */
#include "executor/graph/fold.h"
#include "ops/engine/convert.h"

typedef struct flattener {
  tn_converter *c;
  bool folds;                /* only once all assignments are known */
  uint32_t *last_effect;     /* inside a call, effects are chained; NULL at the top */
  TN_VECTOR(uint32_t) waits; /* by node of the target: what the readers of a folded value wait for in its stead */
} flattener;

/* The control edges of a node that is about to be added. */
typedef struct waiting {
  uint32_t *nodes;
  size_t count;
} waiting;

static void wait_for(waiting *w, uint32_t node) {
  for (size_t i = 0; i < w->count; i++)
    if (w->nodes[i] == node) return;
  if (node != TN_NOWHERE) w->nodes[w->count++] = node;
}

static void wait_for_value(const flattener *f, waiting *w, tn_edge value) {
  if (value.node < f->waits.count) wait_for(w, f->waits.items[value.node]);
}

/* Adds to the control edges of `def` those that its inputs hand on, and the effect before it. */
static tn_status complete_controls(const flattener *f, const tn_node *node, tn_node_def *def) {
  tn_scope *s = f->c->s;
  size_t most = def->input_count + def->control_count + 1;
  waiting w = {.nodes = tn_arena_allocate(s, &s->work->temporary, most, sizeof *w.nodes)};
  if (!w.nodes) return tn_failure(s);
  for (size_t i = 0; i < def->input_count; i++) wait_for_value(f, &w, def->inputs[i]);
  for (size_t i = 0; i < def->control_count; i++) wait_for(&w, def->controls[i]);
  if (f->last_effect && node->is_stateful) wait_for(&w, *f->last_effect);
  def->controls = w.nodes;
  def->control_count = w.count;
  return TN_OK;
}

static void note_effect(const flattener *f, const tn_copied *copied) {
  if (f->last_effect && copied->node->is_stateful) *f->last_effect = copied->control;
}

/* Stores one node that stands for all the control edges of `def`, or TN_NOWHERE. */
static tn_status join_controls(const tn_copier *copier, const tn_node_def *def, uint32_t *joined) {
  tn_scope *s = copier->s;
  *joined = def->control_count ? def->controls[0] : TN_NOWHERE;
  if (def->control_count < 2) return TN_OK;
  const char *name = tn_arena_printf(s, &s->work->temporary, "%s/wait", def->use.name);
  if (!name) return tn_failure(s);
  tn_node_def join = {.use = {tn_registry_literal(s, "NoOp"), NULL, name, TN_NO_ATTRS},
                      .controls = def->controls,
                      .control_count = def->control_count};
  return tn_graph_add(s, copier->target, &join, joined);
}

static tn_tensor *frozen_value(const flattener *f, const tn_tensor *handle, tn_dtype dtype) {
  tn_variable *variable = tn_variable_of(handle);
  if (!variable || !tn_assignments_spare(&f->c->assigned, variable)) return NULL;
  tn_tensor *value = tn_variable_load(variable);
  if (!value || value->dtype == dtype) return value;
  tn_release(value);
  return NULL;
}

/* Stores the node's value, which the caller owns, if it is a constant that a file can hold and is worth keeping. */
static tn_status find_value(const tn_copier *copier, const tn_node *node, const tn_node_def *def, tn_tensor **value) {
  tn_scope *s = copier->s;
  if (node->output_count != 1 || !tn_dtype_in(node->outputs[0]->dtype, TN_PLAIN)) return TN_OK;
  if (tn_node_plays(s, node, TN_ROLE_READ_VARIABLE)) {
    *value = frozen_value(copier->user, tn_graph_value(copier->target, def->inputs[0]), node->outputs[0]->dtype);
    return TN_OK;
  }
  tn_tensor *output = tn_retain(node->outputs[0]);
  tn_node trial = *node;
  trial.inputs = (tn_edge *)def->inputs;
  trial.outputs = &output;
  bool is_constant;
  tn_status status = tn_fold_now(s, copier->target, &trial, &is_constant);
  /* The output was inferred before the inputs were folded, so its size may have been unknown until now. */
  if (is_constant && (node->outputs[0]->data || tn_tensor_bytes(output) <= tn_fold_budget(copier->target, &trial)))
    *value = output;
  else
    tn_release(output);
  return status;
}

static tn_status place_constant(const tn_copier *copier, const tn_node_def *def, const tn_tensor *value,
                                tn_copied *copied) {
  flattener *f = copier->user;
  TN_TRY(join_controls(copier, def, &copied->control));
  TN_TRY(tn_graph_add_constant(copier->s, copier->target, def->use.name, value, &copied->outputs[0]));
  while (f->waits.count < copied->outputs[0].node) TN_TRY(TN_PUSH(copier->s, &f->waits, TN_NOWHERE));
  return TN_PUSH(copier->s, &f->waits, copied->control);
}

/* Gives an output of an inlined call the call's name, and has it wait for the call's effects. */
static tn_status name_result(const tn_copier *copier, const char *call_name, size_t i, tn_copied *copied) {
  tn_scope *s = copier->s;
  tn_edge result = copied->outputs[i];
  waiting w = {.nodes = (uint32_t[2]){0}};
  wait_for_value(copier->user, &w, result);
  wait_for(&w, copied->control);
  const char *name = i ? tn_arena_printf(s, &s->work->temporary, "%s/output_%zu", call_name, i) : call_name;
  if (!name) return tn_failure(s);
  tn_node_def def = {{s->context->roles[TN_ROLE_IDENTITY], NULL, name, TN_NO_ATTRS}, &result, 1, w.nodes, w.count};
  copied->outputs[i].output = 0;
  return tn_graph_add(s, copier->target, &def, &copied->outputs[i].node);
}

/* The body's effects wait for what the call did, and whatever waited for the call waits for the last of them. */
static tn_status inline_call(const tn_copier *copier, const tn_node_def *def, const tn_graph *body, tn_copied *copied) {
  flattener *f = copier->user;
  TN_TRY(join_controls(copier, def, &copied->control));
  uint32_t *outer_effect = f->last_effect;
  f->last_effect = &copied->control;
  tn_status status = tn_copy_inline(copier, def->use.name, NULL, body, def->inputs, copied->outputs);
  f->last_effect = outer_effect;
  note_effect(f, copied);
  for (size_t i = 0; !status && i < body->outputs.count; i++) status = name_result(copier, def->use.name, i, copied);
  return status;
}

/* Keras's swish ends in one, and engines take no node that has several outputs. */
static tn_status split_identities(const tn_copier *copier, const tn_node_def *def, tn_copied *copied) {
  TN_TRY(join_controls(copier, def, &copied->control));
  for (size_t i = 0; i < def->input_count; i++) {
    copied->outputs[i] = def->inputs[i];
    TN_TRY(name_result(copier, def->use.name, i, copied));
  }
  return TN_OK;
}

static tn_status place_node(const tn_copier *copier, tn_node_def *def, tn_copied *copied) {
  tn_scope *s = copier->s;
  const flattener *f = copier->user;
  const tn_node *node = copied->node;
  if (copied->port) return TN_OK;
  TN_TRY(complete_controls(f, node, def));
  if (tn_node_plays(s, node, TN_ROLE_STATELESS_CALL) || tn_node_plays(s, node, TN_ROLE_STATEFUL_CALL)) {
    const tn_graph *body = tn_node_attr(node, "f")->as.graph;
    tn_list arguments = {def->input_count, tn_graph_values(s, copier->target, def->inputs, def->input_count)};
    if (!arguments.items) return tn_failure(s);
    if (tn_graph_covers_inputs(body, arguments)) return inline_call(copier, def, body, copied);
  }
  if (f->c->is_own && tn_node_is(node, "IdentityN") && !copied->is_awaited)
    return split_identities(copier, def, copied);
  if (f->folds && tn_node_is(node, "NoOp") && !def->control_count && !node->is_stateful) return TN_OK;
  tn_tensor *value = NULL;
  if (f->folds) TN_TRY(find_value(copier, node, def, &value));
  if (value) {
    tn_status status = place_constant(copier, def, value, copied);
    tn_release(value);
    return status;
  }
  uint32_t index;
  TN_TRY(tn_graph_add(s, copier->target, def, &index));
  copied->control = index;
  for (uint32_t i = 0; i < node->output_count; i++) copied->outputs[i] = (tn_edge){index, i};
  note_effect(f, copied);
  return TN_OK;
}

/* The converter's arena holds the copy. */
static tn_graph *flatten(tn_converter *c, const tn_graph *source, bool folds) {
  tn_scope *s = c->s;
  tn_graph *target = tn_arena_adopt(s, &c->arena, tn_graph_new(s, source->name));
  tn_edge *arguments = tn_arena_allocate(s, &c->arena, source->inputs.count, sizeof *arguments);
  if (!target || !arguments) return NULL;
  for (size_t i = 0; i < source->inputs.count; i++) {
    const tn_port *port = &source->inputs.items[i];
    const char *name = source->nodes.items[port->edge.node]->use.name;
    if (tn_graph_add_input(s, target, name, port->name, port->spec, &arguments[i])) return NULL;
  }
  flattener f = {.c = c, .folds = folds};
  tn_status status = tn_copy_graph(&(tn_copier){s, target, source, "", place_node, &f}, arguments);
  tn_free(s->context, f.waits.items);
  return status ? NULL : target;
}

static tn_status note_assignments(tn_converter *c, const tn_graph *graph);

/* Inside a body, a handle that is not known is an argument, which has been counted where it was passed. */
static tn_status note_bodies(tn_converter *c, const tn_attr *attr) {
  bool has_unknown_handle = c->assigned.has_unknown_handle;
  for (size_t i = 0; attr->kind == TN_ATTR_GRAPH && i < attr->count; i++)
    TN_TRY(note_assignments(c, ((tn_graph *const *)tn_attr_values(attr))[i]));
  c->assigned.has_unknown_handle = has_unknown_handle;
  return TN_OK;
}

static tn_status note_assignments(tn_converter *c, const tn_graph *graph) {
  for (size_t i = 0; i < graph->outputs.count; i++)
    TN_TRY(tn_assignments_note_value(c->s, &c->assigned, tn_graph_value(graph, graph->outputs.items[i].edge)));
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    TN_TRY(tn_assignments_note_node(c->s, &c->assigned, graph, node));
    for (size_t k = 0; k < node->use.attrs.count; k++) TN_TRY(note_bodies(c, &node->use.attrs.items[k]));
  }
  return TN_OK;
}

tn_status tn_converter_flatten(tn_converter *c, const tn_graph *graph) {
  const tn_graph *inlined = NULL;
  for (size_t i = 0; i <= c->options.peer_count; i++) {
    inlined = flatten(c, i < c->options.peer_count ? c->options.peers[i] : graph, false);
    if (!inlined) return tn_failure(c->s);
    TN_TRY(note_assignments(c, inlined));
  }
  /* A handle that is not known comes from the program, which can pass only those that it holds. */
  c->assigned.runs_foreign_code |= c->assigned.has_unknown_handle;

  /* Folds that fail on the way are no failure of the conversion. */
  tn_saved_error error;
  tn_error_save(c->s, &error);
  c->flat = flatten(c, inlined, true);
  if (!c->flat) {
    tn_error_drop(&error);
    return tn_failure(c->s);
  }
  tn_error_restore(c->s, &error);
  return TN_OK;
}
