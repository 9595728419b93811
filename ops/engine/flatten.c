/* Inlines calls, folds constants and freezes variables, keeping all order as control edges. */
#include "executor/graph/lowering.h"
#include "ops/engine/convert.h"

enum { FREELY_FOLDED_BYTES = 1 << 20 };

/* Where a value went. A folded value hands what its node waited for on to its readers. */
typedef struct moved {
  tn_edge edge;
  uint32_t after; /* or TN_NOWHERE */
} moved;

typedef struct mapping {
  moved *outputs;
  uint32_t control; /* what stands for the node in a control edge, or TN_NOWHERE */
  bool is_input;
} mapping;

typedef struct flattener {
  tn_converter *c;
  tn_scope *s;
  tn_graph *target;
  tn_arena arena;
  bool folds;             /* only once all assignments are known */
  bool runs_foreign_code; /* which may assign any variable whose handle the program holds */
} flattener;

/* One graph on its way into the target. */
typedef struct level {
  const tn_graph *source;
  const char *path;
  mapping *mappings;
  uint32_t *last_effect; /* inside a call, effects are chained; NULL at the top */
} level;

typedef struct links {
  moved *values;
  tn_edge *inputs;
  uint32_t *controls;
  size_t control_count;
} links;

tn_status tn_copy_node(tn_scope *s, tn_graph *graph, const tn_node *node, const char *name, const tn_edge *inputs,
                       const uint32_t *controls, size_t control_count, uint32_t *index) {
  tn_node_def def = {node->use, inputs, node->input_count, controls, control_count};
  def.use.name = name;
  return tn_graph_add(s, graph, &def, index);
}

static bool plays(const tn_scope *s, const tn_node *node, tn_role role) {
  return node->use.op == s->context->roles[role];
}

static void wait_for(links *k, uint32_t node) {
  for (size_t i = 0; i < k->control_count; i++)
    if (k->controls[i] == node) return;
  if (node != TN_NOWHERE) k->controls[k->control_count++] = node;
}

static tn_status follow_links(flattener *f, const level *v, const tn_node *node, links *k) {
  k->values = tn_arena_allocate(f->s, &f->arena, node->input_count, sizeof *k->values);
  k->inputs = tn_arena_allocate(f->s, &f->arena, node->input_count, sizeof *k->inputs);
  k->controls = tn_arena_allocate(f->s, &f->arena, node->input_count + node->control_count + 1, sizeof *k->controls);
  if (!k->values || !k->inputs || !k->controls) return tn_failure(f->s);
  for (size_t i = 0; i < node->input_count; i++) {
    k->values[i] = v->mappings[node->inputs[i].node].outputs[node->inputs[i].output];
    k->inputs[i] = k->values[i].edge;
    wait_for(k, k->values[i].after);
  }
  for (size_t i = 0; i < node->control_count; i++) wait_for(k, v->mappings[node->controls[i]].control);
  return TN_OK;
}

/* One node that stands for all the control edges. */
static tn_status join_controls(flattener *f, const links *k, const char *name, uint32_t *joined) {
  *joined = k->control_count ? k->controls[0] : TN_NOWHERE;
  if (k->control_count < 2) return TN_OK;
  tn_node_def def = {
      .use = {tn_registry_literal(f->s, "NoOp"), NULL, tn_arena_printf(f->s, &f->arena, "%s/wait", name), TN_NO_ATTRS},
      .controls = k->controls,
      .control_count = k->control_count};
  return def.use.name ? tn_graph_add(f->s, f->target, &def, joined) : tn_failure(f->s);
}

static bool is_assigned(const tn_converter *c, const tn_variable *variable) {
  for (size_t i = 0; i < c->assigned.count; i++)
    if (c->assigned.items[i] == variable) return true;
  return false;
}

static tn_tensor *frozen_value(const flattener *f, const tn_node *node, const links *k) {
  tn_variable *variable = tn_variable_of(tn_graph_value(f->target, k->inputs[0]));
  if (!variable || is_assigned(f->c, variable) || (f->runs_foreign_code && tn_variable_is_exposed(variable)))
    return NULL;
  tn_tensor *value = tn_variable_load(variable);
  if (!value || (value->dtype == node->outputs[0]->dtype && tn_dtype_in(value->dtype, TN_PLAIN))) return value;
  tn_release(value);
  return NULL;
}

/* Stores the node's value, which the caller owns, if it is a constant that is worth keeping. */
static tn_status fold(flattener *f, const tn_node *node, const links *k, tn_tensor **value) {
  tn_scope *s = f->s;
  if (!f->folds || node->output_count != 1 || !tn_dtype_in(node->outputs[0]->dtype, TN_PLAIN)) return TN_OK;
  if (plays(s, node, TN_ROLE_READ_VARIABLE)) return *value = frozen_value(f, node, k), TN_OK;
  if (node->is_stateful || node->use.op->def.flags & (TN_OP_NEVER_FOLDED | TN_OP_ANY_SHAPES)) return TN_OK;
  if (node->outputs[0]->data) return *value = tn_retain(node->outputs[0]), TN_OK;
  tn_tensor **inputs = tn_arena_allocate(s, &f->arena, node->input_count, sizeof *inputs);
  if (!inputs) return tn_failure(s);
  size_t budget = FREELY_FOLDED_BYTES;
  for (size_t i = 0; i < node->input_count; i++) {
    if (!(inputs[i] = tn_graph_value(f->target, k->inputs[i]))->data) return TN_OK;
    budget = TN_MAX(budget, 4 * tn_tensor_bytes(inputs[i]));
  }
  if (node->outputs[0]->count > budget / tn_dtype_sizes[node->outputs[0]->dtype]) return TN_OK;
  /* A node that fails is left for the run to report. */
  tn_saved_error error;
  tn_error_save(s, &error);
  tn_status status = tn_evaluate(s, &node->use, (tn_list){node->input_count, inputs}, 1, value);
  if (status) *value = NULL;
  if (tn_stops_lowering(status)) return tn_error_drop(&error), status;
  tn_error_restore(s, &error);
  if (*value && tn_tensor_bytes(*value) > budget) tn_release(*value), *value = NULL;
  return TN_OK;
}

static tn_status copy_nodes(flattener *f, level *v, const moved *arguments);

static const tn_graph *body_to_inline(const flattener *f, const tn_node *node, const links *k) {
  if (!plays(f->s, node, TN_ROLE_STATELESS_CALL) && !plays(f->s, node, TN_ROLE_STATEFUL_CALL)) return NULL;
  const tn_graph *body = tn_node_attr(node, "f")->as.graph;
  for (size_t i = 0; i < node->input_count; i++)
    if (!tn_shape_covers(body->inputs.items[i].spec->shape, tn_graph_value(f->target, k->inputs[i])->shape))
      return NULL;
  return body;
}

/* The body's effects wait for what the call did, and whatever waited for the call waits for the last of them. */
static tn_status inline_call(flattener *f, const level *v, const tn_graph *body, const char *name, const links *k,
                             mapping *self) {
  level inner = {.source = body, .path = tn_body_path(f->s, &f->arena, name, NULL), .last_effect = &self->control};
  TN_TRY(inner.path ? join_controls(f, k, name, &self->control) : tn_failure(f->s));
  TN_TRY(copy_nodes(f, &inner, k->values));
  for (size_t i = 0; i < body->outputs.count; i++) {
    tn_edge edge = body->outputs.items[i].edge;
    moved result = inner.mappings[edge.node].outputs[edge.output];
    links after = {.controls = (uint32_t[2]){0}};
    wait_for(&after, result.after);
    wait_for(&after, self->control);
    const char *output_name = i ? tn_arena_printf(f->s, &f->arena, "%s/output_%zu", name, i) : name;
    tn_node_def def = {{f->s->context->roles[TN_ROLE_IDENTITY], NULL, output_name, TN_NO_ATTRS},
                       &result.edge,
                       1,
                       after.controls,
                       after.control_count};
    self->outputs[i] = (moved){.after = TN_NOWHERE};
    TN_TRY(output_name ? tn_graph_add(f->s, f->target, &def, &self->outputs[i].edge.node) : tn_failure(f->s));
  }
  if (v->last_effect && body->is_stateful) *v->last_effect = self->control;
  return TN_OK;
}

static tn_status copy_node(flattener *f, const level *v, const tn_node *node, mapping *self) {
  links k = {0};
  const char *name = tn_arena_printf(f->s, &f->arena, "%s%s", v->path, node->use.name);
  TN_TRY(name ? follow_links(f, v, node, &k) : tn_failure(f->s));
  if (v->last_effect && node->is_stateful) wait_for(&k, *v->last_effect);
  const tn_graph *body = body_to_inline(f, node, &k);
  if (body) return inline_call(f, v, body, name, &k, self);
  if (f->folds && tn_node_is(node, "NoOp") && !k.control_count && !node->is_stateful) return TN_OK;

  tn_tensor *value = NULL;
  TN_TRY(fold(f, node, &k, &value));
  if (value) {
    tn_status status = join_controls(f, &k, name, &self->control);
    self->outputs[0].after = self->control;
    if (!status) status = tn_graph_add_constant(f->s, f->target, name, value, &self->outputs[0].edge);
    tn_release(value);
    return status;
  }
  TN_TRY(tn_copy_node(f->s, f->target, node, name, k.inputs, k.controls, k.control_count, &self->control));
  for (uint32_t i = 0; i < node->output_count; i++) self->outputs[i] = (moved){{self->control, i}, TN_NOWHERE};
  if (v->last_effect && node->is_stateful) *v->last_effect = self->control;
  return TN_OK;
}

static tn_status copy_nodes(flattener *f, level *v, const moved *arguments) {
  const tn_graph *source = v->source;
  if (!(v->mappings = tn_arena_allocate(f->s, &f->arena, source->nodes.count, sizeof *v->mappings)))
    return tn_failure(f->s);
  for (size_t i = 0; i < source->nodes.count; i++) {
    moved *outputs = tn_arena_zeroed(f->s, &f->arena, source->nodes.items[i]->output_count, sizeof *outputs);
    if (!outputs) return tn_failure(f->s);
    v->mappings[i] = (mapping){outputs, TN_NOWHERE, false};
  }
  for (size_t i = 0; i < source->inputs.count; i++) {
    mapping *input = &v->mappings[source->inputs.items[i].edge.node];
    input->outputs[0] = arguments[i];
    input->is_input = true;
  }
  for (size_t i = 0; i < source->nodes.count; i++) {
    TN_TRY(tn_scope_poll(f->s));
    if (!v->mappings[i].is_input) TN_TRY(copy_node(f, v, source->nodes.items[i], &v->mappings[i]));
  }
  return TN_OK;
}

static tn_status copy_graph(flattener *f, const tn_graph *source) {
  moved *arguments = tn_arena_allocate(f->s, &f->arena, source->inputs.count, sizeof *arguments);
  if (!arguments) return tn_failure(f->s);
  for (size_t i = 0; i < source->inputs.count; i++) {
    const tn_port *port = &source->inputs.items[i];
    arguments[i].after = TN_NOWHERE;
    TN_TRY(tn_graph_add_input(f->s, f->target, source->nodes.items[port->edge.node]->use.name, port->name, port->spec,
                              &arguments[i].edge));
  }
  level top = {.source = source, .path = ""};
  TN_TRY(copy_nodes(f, &top, arguments));
  for (size_t i = 0; i < source->outputs.count; i++) {
    const tn_port *port = &source->outputs.items[i];
    TN_TRY(tn_graph_add_output(f->s, f->target, port->name,
                               top.mappings[port->edge.node].outputs[port->edge.output].edge));
  }
  for (size_t i = 0; i < source->targets.count; i++) {
    const tn_port *port = &source->targets.items[i];
    uint32_t node = top.mappings[port->edge.node].control;
    if (node != TN_NOWHERE) TN_TRY(tn_graph_add_target(f->s, f->target, port->name, node));
  }
  return TN_OK;
}

/* The converter's arena holds the copy. */
static tn_graph *flatten(flattener *f, const tn_graph *source) {
  f->target = tn_arena_adopt(f->s, &f->c->arena, tn_graph_new(f->s, source->name));
  tn_status status = f->target ? copy_graph(f, source) : tn_failure(f->s);
  tn_arena_free(f->s->context, &f->arena);
  f->arena = (tn_arena){0};
  return status ? NULL : f->target;
}

/* A handle that goes anywhere but to a read may be assigned through. Inside a body, one that is not known is an
 * argument, which has been counted where it was passed. */
static tn_status note_escape(flattener *f, const tn_tensor *value, bool is_top) {
  if (value->dtype != TN_RESOURCE) return TN_OK;
  tn_variable *variable = tn_variable_of(value);
  if (is_top && !value->data) f->runs_foreign_code = true;
  return variable && !is_assigned(f->c, variable) ? TN_PUSH(f->s, &f->c->assigned, variable) : TN_OK;
}

static tn_status note_assignments(flattener *f, const tn_graph *graph, bool is_top) {
  for (size_t i = 0; i < graph->outputs.count; i++)
    TN_TRY(note_escape(f, tn_graph_value(graph, graph->outputs.items[i].edge), is_top));
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    if (plays(f->s, node, TN_ROLE_READ_VARIABLE) || plays(f->s, node, TN_ROLE_IDENTITY)) continue;
    f->runs_foreign_code |=
        node->is_stateful && !(node->use.op->def.flags & (TN_OP_EFFECT_ON_INPUTS | TN_OP_EFFECT_OF_BODIES));
    for (size_t k = 0; k < node->input_count; k++)
      TN_TRY(note_escape(f, tn_graph_value(graph, node->inputs[k]), is_top));
    for (size_t k = 0; k < node->use.attrs.count; k++) {
      const tn_attr *attr = &node->use.attrs.items[k];
      for (size_t j = 0; attr->kind == TN_ATTR_GRAPH && j < attr->count; j++)
        TN_TRY(note_assignments(f, ((tn_graph *const *)tn_attr_values(attr))[j], false));
    }
  }
  return TN_OK;
}

tn_status tn_converter_flatten(tn_converter *c, const tn_graph *graph) {
  flattener f = {.c = c, .s = c->s};
  const tn_graph *inlined = NULL;
  for (size_t i = 0; i <= c->options.peer_count; i++) {
    if (!(inlined = flatten(&f, i < c->options.peer_count ? c->options.peers[i] : graph))) return tn_failure(c->s);
    TN_TRY(note_assignments(&f, inlined, true));
  }
  f.folds = true;
  return (c->flat = flatten(&f, inlined)) ? TN_OK : tn_failure(c->s);
}
