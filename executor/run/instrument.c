/* Copies a graph node by node for the `traced` hooks of one set of callbacks. The original stays plain. */
#include "executor/run/trace.h"
#include "executor/run/watched.h"
#include <string.h>

typedef struct copier {
  tn_trace trace;
  tn_copying copying;
  const tn_graph *source;
  struct copied_node {
    uint32_t index;
    tn_tensor **outputs; /* as the hooks left them */
    const tn_port *port; /* if it is an input */
  } * nodes;
  tn_arena arena;
} copier;

static tn_graph *copy_graph(tn_scope *s, const tn_graph *source, tn_copying copying);

/* Under the node being copied, so that it cannot take the name of one that is still to come. */
const char *tn_copying_name(tn_scope *s, const char *name) {
  return tn_arena_printf(s, &s->trace->graph->arena, "%s/traced/%s", s->trace->copying->current, name);
}

tn_status tn_copying_announce(tn_scope *s, uint32_t index, tn_tensor **outputs) {
  const tn_copying *copying = s->trace->copying;
  tn_graph *graph = s->trace->graph;
  const tn_node *node = graph->nodes.items[index];
  tn_op_use use = node->use;
  use.name = tn_arena_printf(s, &s->work->temporary, "%s%s", copying->path, use.name);
  tn_tensor **inputs = tn_arena_allocate(s, &s->work->temporary, node->input_count, sizeof *inputs);
  if (!use.name || !inputs) return tn_failure(s);
  uint64_t mask = copying->mask & tn_watchers_from(copying->watchers, node->first_watcher);
  if (!(mask = tn_watchers_wanting(s, copying->watchers, mask, use.op_type, use.name))) return TN_OK;
  for (size_t i = 0; i < node->input_count; i++)
    if (!(inputs[i] = tn_scope_adopt(s, tn_trace_symbolic(s, graph, node->inputs[i])))) return tn_failure(s);
  tn_event event = {.scope = s,
                    .watchers = copying->watchers,
                    .use = &use,
                    .inputs = {node->input_count, inputs},
                    .outputs = outputs,
                    .output_count = node->output_count,
                    .has_outputs = true,
                    .graph = graph};
  return tn_event_announce(&event, TN_TRACED, &mask) ? tn_run_blame(s, &use) : TN_OK;
}

/* "node/", with the label that the op's plans also give the body. */
static const char *path_of_body(copier *c, const tn_node *node, const tn_attr *attr, size_t item) {
  tn_scope *s = c->trace.scope;
  size_t bodies = 0;
  for (size_t i = 0; i < node->use.attrs.count; i++) bodies += node->use.attrs.items[i].kind == TN_ATTR_GRAPH;
  const char *path = c->copying.path, *name = node->use.name;
  if (attr->is_list) return tn_arena_printf(s, &c->arena, "%s%s/branch%zu/", path, name, item);
  if (bodies == 1) return tn_arena_printf(s, &c->arena, "%s%s/", path, name);
  return tn_arena_printf(s, &c->arena, "%s%s/%.*s/", path, name, (int)strcspn(attr->name, "_"), attr->name);
}

static tn_status copy_bodies(copier *c, const tn_node *node, tn_attr *attr) {
  tn_scope *s = c->trace.scope;
  tn_copying inner = c->copying;
  if (node->use.op->def.flags & TN_OP_CLOSED_BODIES && !(inner.mask &= inner.watchers->opening_engines)) return TN_OK;
  tn_graph **bodies = tn_arena_copy(s, &c->arena, tn_attr_values(attr), attr->count, sizeof *bodies);
  if (!bodies) return tn_failure(s);
  for (size_t i = 0; i < attr->count; i++)
    if (!(inner.path = path_of_body(c, node, attr, i)) ||
        !(bodies[i] = tn_scope_adopt(s, copy_graph(s, bodies[i], inner))))
      return tn_failure(s);
  *attr = attr->is_list ? tn_attr_list(attr->name, TN_ATTR_GRAPH, attr->count, bodies)
                        : tn_attr_graph(attr->name, bodies[0]);
  return TN_OK;
}

static tn_status add_copy(copier *c, const tn_node *node, uint32_t *index) {
  tn_scope *s = c->trace.scope;
  tn_arena *temporary = &s->work->temporary;
  tn_attr *attrs = tn_arena_copy(s, temporary, node->use.attrs.items, node->use.attrs.count, sizeof *attrs);
  tn_edge *inputs = tn_arena_allocate(s, temporary, node->input_count, sizeof *inputs);
  uint32_t *controls = tn_arena_allocate(s, temporary, node->control_count, sizeof *controls);
  if (!attrs || !inputs || !controls) return tn_failure(s);
  for (size_t i = 0; i < node->use.attrs.count; i++)
    if (attrs[i].kind == TN_ATTR_GRAPH) TN_TRY(copy_bodies(c, node, &attrs[i]));
  for (size_t i = 0; i < node->input_count; i++)
    TN_TRY(tn_trace_edge(&c->trace, c->nodes[node->inputs[i].node].outputs[node->inputs[i].output], i, &inputs[i]));
  for (size_t i = 0; i < node->control_count; i++) controls[i] = c->nodes[node->controls[i]].index;
  tn_node_def def = {node->use, inputs, node->input_count, controls, node->control_count};
  def.use.attrs.items = attrs;
  return tn_trace_add(&c->trace, &def, index);
}

static tn_status copy_node(copier *c, const tn_node *node, struct copied_node *copy) {
  tn_scope *s = c->trace.scope;
  c->copying.current = node->use.name;
  TN_TRY(add_copy(c, node, &copy->index));
  if (copy->port) {
    tn_tensor *placeholder = c->trace.graph->nodes.items[copy->index]->outputs[0];
    tn_spec_tail_of(placeholder)->content = tn_retain(tn_tensor_content(copy->port->spec));
  }
  tn_tensor **outputs = tn_trace_node_outputs(s, copy->index);
  if (!outputs || !(copy->outputs = tn_arena_copy(s, &c->arena, outputs, node->output_count, sizeof *outputs)))
    return tn_failure(s);
  return TN_OK;
}

static tn_status copy_ports(copier *c) {
  tn_scope *s = c->trace.scope;
  const tn_graph *source = c->source;
  /* The inputs borrow their names and specs. */
  TN_TRY(tn_arena_hold(s, &c->trace.graph->arena, source));
  for (size_t i = 0; i < source->inputs.count; i++) {
    tn_port port = source->inputs.items[i];
    port.edge.node = c->nodes[port.edge.node].index;
    TN_TRY(TN_PUSH(s, &c->trace.graph->inputs, port));
  }
  for (size_t i = 0; i < source->outputs.count; i++) {
    const tn_port *port = &source->outputs.items[i];
    TN_TRY(tn_trace_output(&c->trace, port->name, c->nodes[port->edge.node].outputs[port->edge.output]));
  }
  for (size_t i = 0; i < source->targets.count; i++) {
    const tn_port *port = &source->targets.items[i];
    TN_TRY(tn_graph_add_target(s, c->trace.graph, port->name, c->nodes[port->edge.node].index));
  }
  return TN_OK;
}

static tn_status copy_all(copier *c) {
  tn_scope *s = c->trace.scope;
  const tn_graph *source = c->source;
  if (!(c->nodes = tn_arena_zeroed(s, &c->arena, source->nodes.count, sizeof *c->nodes))) return tn_failure(s);
  for (size_t i = 0; i < source->inputs.count; i++)
    c->nodes[source->inputs.items[i].edge.node].port = &source->inputs.items[i];
  for (size_t i = 0; i < source->nodes.count; i++) {
    char *mark = s->work->temporary.next;
    tn_status status = copy_node(c, source->nodes.items[i], &c->nodes[i]);
    tn_arena_rewind(s->context, &s->work->temporary, mark);
    TN_TRY(status);
  }
  return copy_ports(c);
}

static tn_graph *copy_graph(tn_scope *s, const tn_graph *source, tn_copying copying) {
  copier c = {.copying = copying, .source = source};
  if (tn_trace_begin(s, &c.trace, source->name, NULL)) return NULL;
  c.copying.source = source;
  c.trace.copying = &c.copying;
  tn_graph *graph = tn_trace_end(&c.trace, copy_all(&c));
  tn_arena_free(s->context, &c.arena);
  return graph;
}

tn_graph *tn_graph_instrument(tn_scope *s, const tn_graph *graph, const tn_watchers *watchers, uint64_t mask) {
  return copy_graph(s, graph, (tn_copying){.watchers = watchers, .mask = mask, .path = "", .current = ""});
}
