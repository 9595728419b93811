#include "executor/graph/copy.h"
#include "executor/op/label.h"
#include <string.h>

/* One block, which the caller frees. */
static tn_copied *start_copies(tn_scope *s, const tn_graph *source, const tn_edge *arguments) {
  size_t node_count = source->nodes.count, output_count = 0;
  for (size_t i = 0; i < node_count; i++) output_count += source->nodes.items[i]->output_count;
  tn_copied *copies = tn_allocate_zeroed(s, 1, node_count * sizeof *copies + output_count * sizeof(tn_edge));
  if (!copies) return NULL;
  tn_edge *edges = (tn_edge *)(copies + node_count);
  for (size_t i = 0; i < node_count; i++) {
    const tn_node *node = source->nodes.items[i];
    copies[i] = (tn_copied){.node = node, .control = TN_NOWHERE, .outputs = edges};
    edges += node->output_count;
    for (size_t k = 0; k < node->control_count; k++) copies[node->controls[k]].is_awaited = true;
  }
  for (size_t i = 0; i < source->targets.count; i++) copies[source->targets.items[i].edge.node].is_awaited = true;
  for (size_t i = 0; i < source->inputs.count; i++) {
    tn_copied *input = &copies[source->inputs.items[i].edge.node];
    input->port = &source->inputs.items[i];
    if (arguments) input->outputs[0] = arguments[i];
  }
  return copies;
}

static tn_edge moved(const tn_copied *copies, tn_edge edge) { return copies[edge.node].outputs[edge.output]; }

/* Nearly every node of a model is inside a call, and printf would show in the time to plan. */
static const char *name_under_path(const tn_copier *copier, const char *name) {
  size_t path_length = strlen(copier->path), name_size = strlen(name) + 1;
  char *joined = tn_arena_allocate(copier->s, &copier->target->arena, path_length + name_size, 1);
  if (!joined) return NULL;
  memcpy(joined, copier->path, path_length);
  memcpy(joined + path_length, name, name_size);
  return joined;
}

static tn_status copy_node(const tn_copier *copier, const tn_copied *copies, tn_copied *copied) {
  tn_scope *s = copier->s;
  const tn_node *node = copied->node;
  tn_edge *inputs =
      tn_arena_allocate(s, &s->work->temporary, (size_t)node->input_count + node->control_count, sizeof *inputs);
  if (!inputs) return tn_failure(s);
  uint32_t *controls = (uint32_t *)(inputs + node->input_count);
  tn_node_def def = {node->use, inputs, node->input_count, controls, 0};
  if (*copier->path) def.use.name = name_under_path(copier, node->use.name);
  if (!def.use.name) return tn_failure(s);
  for (size_t i = 0; i < node->input_count; i++) inputs[i] = moved(copies, node->inputs[i]);
  for (size_t i = 0; i < node->control_count; i++) {
    uint32_t control = copies[node->controls[i]].control;
    if (control != TN_NOWHERE) controls[def.control_count++] = control;
  }
  return copier->place(copier, &def, copied);
}

/* Returns what became of each node, which the caller frees; or NULL. */
static tn_copied *copy_all(const tn_copier *copier, const tn_edge *arguments) {
  tn_scope *s = copier->s;
  tn_copied *copies = start_copies(s, copier->source, arguments);
  if (!copies) return NULL;
  tn_status status = TN_OK;
  for (size_t i = 0; !status && i < copier->source->nodes.count; i++) {
    char *mark = s->work->temporary.next;
    status = tn_scope_poll(s);
    if (!status) status = copy_node(copier, copies, &copies[i]);
    tn_arena_rewind(s->context, &s->work->temporary, mark);
  }
  if (!status) return copies;
  tn_free(s->context, copies);
  return NULL;
}

tn_status tn_copy_nodes(const tn_copier *copier, const tn_edge *arguments, tn_edge *results) {
  tn_copied *copies = copy_all(copier, arguments);
  if (!copies) return tn_failure(copier->s);
  const tn_port_vector *outputs = &copier->source->outputs;
  for (size_t i = 0; i < outputs->count; i++) results[i] = moved(copies, outputs->items[i].edge);
  tn_free(copier->s->context, copies);
  return TN_OK;
}

static tn_status copy_ends(const tn_copier *copier, const tn_copied *copies) {
  const tn_graph *source = copier->source;
  for (size_t i = 0; i < source->outputs.count; i++) {
    const tn_port *port = &source->outputs.items[i];
    TN_TRY(tn_graph_add_output(copier->s, copier->target, port->name, moved(copies, port->edge)));
  }
  for (size_t i = 0; i < source->targets.count; i++) {
    const tn_port *port = &source->targets.items[i];
    uint32_t node = copies[port->edge.node].control;
    if (node != TN_NOWHERE) TN_TRY(tn_graph_add_target(copier->s, copier->target, port->name, node));
  }
  return TN_OK;
}

tn_status tn_copy_graph(const tn_copier *copier, const tn_edge *arguments) {
  tn_copied *copies = copy_all(copier, arguments);
  if (!copies) return tn_failure(copier->s);
  tn_status status = copy_ends(copier, copies);
  tn_free(copier->s->context, copies);
  return status;
}

tn_status tn_copy_inline(const tn_copier *copier, const char *name, const char *label, const tn_graph *body,
                         const tn_edge *arguments, tn_edge *results) {
  tn_copier inner = *copier;
  inner.source = body;
  inner.path = tn_body_path(copier->s, &copier->s->work->temporary, name, label);
  return inner.path ? tn_copy_nodes(&inner, arguments, results) : tn_failure(copier->s);
}
