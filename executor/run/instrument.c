/* Copies a graph node by node for the `traced` hooks of one set of callbacks. The original stays plain. */
#include "executor/graph/copy.h"
#include "executor/op/label.h"
#include "executor/run/trace.h"
#include "executor/run/watched.h"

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
  mask = tn_watchers_wanting(s, copying->watchers, mask, use.op_type, use.name);
  if (!mask) return TN_OK;
  for (size_t i = 0; i < node->input_count; i++) {
    inputs[i] = tn_scope_adopt(s, tn_trace_symbolic(s, graph, node->inputs[i]));
    if (!inputs[i]) return tn_failure(s);
  }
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

static tn_graph *copy_graph(tn_scope *s, const tn_graph *source, tn_copying copying);

/* Replaces the bodies in an attr of a node by copies, which the scope holds. */
static tn_status copy_bodies(tn_scope *s, const tn_op_use *use, tn_attr *attr) {
  tn_arena *temporary = &s->work->temporary;
  tn_copying inner = *s->trace->copying;
  if (use->op->def.flags & TN_OP_CLOSED_BODIES) inner.mask &= inner.watchers->opening_bodies;
  if (!inner.mask) return TN_OK;
  const char *name = tn_arena_printf(s, temporary, "%s%s", inner.path, use->name);
  tn_graph **bodies = tn_arena_copy(s, temporary, tn_attr_values(attr), attr->count, sizeof *bodies);
  if (!name || !bodies) return tn_failure(s);
  for (size_t i = 0; i < attr->count; i++) {
    const char *label = tn_body_label(s, temporary, use->op, attr, i);
    inner.path = label ? tn_body_path(s, temporary, name, label) : NULL;
    if (!inner.path) return tn_failure(s);
    bodies[i] = tn_scope_adopt(s, copy_graph(s, bodies[i], inner));
    if (!bodies[i]) return tn_failure(s);
  }
  *attr = attr->is_list ? tn_attr_list(attr->name, TN_ATTR_GRAPH, attr->count, bodies)
                        : tn_attr_graph(attr->name, bodies[0]);
  return TN_OK;
}

static tn_status place_node(const tn_copier *copier, tn_node_def *def, tn_copied *copied) {
  tn_scope *s = copier->s;
  tn_trace *trace = s->trace;
  trace->copying->current = def->use.name;
  tn_attr *attrs = tn_arena_copy(s, &s->work->temporary, def->use.attrs.items, def->use.attrs.count, sizeof *attrs);
  if (!attrs) return tn_failure(s);
  for (size_t i = 0; i < def->use.attrs.count; i++)
    if (attrs[i].kind == TN_ATTR_GRAPH) TN_TRY(copy_bodies(s, &def->use, &attrs[i]));
  def->use.attrs.items = attrs;
  TN_TRY(tn_trace_add(trace, def, &copied->control));
  if (copied->port) {
    tn_port *inputs = copier->user, *input = &inputs[copied->port - copier->source->inputs.items];
    input->edge.node = copied->control;
    tn_spec_tail_of(tn_graph_value(copier->target, input->edge))->content = tn_retain(tn_tensor_content(input->spec));
  }
  /* The readers get the outputs as the hooks leave them. */
  tn_tensor **outputs = tn_trace_node_outputs(s, copied->control);
  if (!outputs) return tn_failure(s);
  for (size_t i = 0; i < copied->node->output_count; i++)
    TN_TRY(tn_trace_edge(trace, outputs[i], i, &copied->outputs[i]));
  return TN_OK;
}

static tn_status fill_graph(const tn_trace *trace, const tn_graph *source) {
  tn_scope *s = trace->scope;
  /* The inputs borrow their names and specs. */
  TN_TRY(tn_arena_hold(s, &trace->graph->arena, source));
  tn_port *inputs = tn_arena_copy(s, &trace->graph->arena, source->inputs.items, source->inputs.count, sizeof *inputs);
  if (!inputs) return tn_failure(s);
  TN_TRY(tn_copy_graph(&(tn_copier){s, trace->graph, source, "", place_node, inputs}, NULL));
  for (size_t i = 0; i < source->inputs.count; i++) TN_TRY(TN_PUSH(s, &trace->graph->inputs, inputs[i]));
  return TN_OK;
}

static tn_graph *copy_graph(tn_scope *s, const tn_graph *source, tn_copying copying) {
  tn_trace trace;
  if (tn_trace_begin(s, &trace, source->name, NULL)) return NULL;
  copying.source = source;
  trace.copying = &copying;
  return tn_trace_end(&trace, fill_graph(&trace, source));
}

tn_graph *tn_graph_instrument(tn_scope *s, const tn_graph *graph, const tn_watchers *watchers, uint64_t mask) {
  return copy_graph(s, graph, (tn_copying){.watchers = watchers, .mask = mask, .path = "", .current = ""});
}
