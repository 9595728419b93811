#include "executor/graph/rewrite.h"
#include "executor/graph/lowering.h"

static bool runs_anyway(const tn_node *node) { return node->is_stateful || node->is_kept || node->wanted_by; }

void tn_prune(tn_graph *graph) {
  tn_node **nodes = graph->nodes.items;
  graph->is_rewritten = false;
  for (size_t i = 0; i < graph->nodes.count; i++) nodes[i]->is_dead = !runs_anyway(nodes[i]);
  for (size_t i = 0; i < graph->inputs.count; i++) nodes[graph->inputs.items[i].edge.node]->is_dead = false;
  for (size_t i = 0; i < graph->outputs.count; i++) nodes[graph->outputs.items[i].edge.node]->is_dead = false;
  /* Only constants stand after their readers, and they read nothing, so one sweep is enough. */
  for (size_t i = graph->nodes.count; i--;)
    for (size_t j = 0; !nodes[i]->is_dead && j < nodes[i]->input_count; j++)
      nodes[nodes[i]->inputs[j].node]->is_dead = false;
}

uint32_t *tn_rewrite_count_readers(tn_scope *s, const tn_graph *graph) {
  uint32_t *readers = tn_allocate_zeroed(s, graph->nodes.count, sizeof *readers);
  if (!readers) return NULL;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    if (node->is_dead) continue;
    readers[i] += runs_anyway(node);
    for (size_t j = 0; j < node->input_count; j++) readers[node->inputs[j].node]++;
  }
  for (size_t i = 0; i < graph->outputs.count; i++) readers[graph->outputs.items[i].edge.node]++;
  return readers;
}

tn_status tn_rewrite_node(tn_scope *s, tn_graph *graph, uint32_t index, const tn_node_def *def) {
  tn_node *old = graph->nodes.items[index], node;
  tn_node_def named = *def;
  named.use.name = old->use.name;
  TN_TRY(tn_node_make(s, graph, &named, &node));
  size_t shared = TN_MIN(node.output_count, old->output_count), same = 0;
  while (same < shared && node.outputs[same]->dtype == old->outputs[same]->dtype &&
         tn_shape_compatible(node.outputs[same]->shape, old->outputs[same]->shape))
    same++;
  /* The readers were inferred from the old specs, so those stay. */
  for (size_t i = 0; i < node.output_count; i++)
    if (same < shared || i < shared) tn_recycle(s, node.outputs[i]);
  if (same < shared)
    return tn_fail(s, TN_FAILED_PRECONDITION, "fusing into node '%s' would change its output %zu", old->use.name, same);
  for (size_t i = 0; i < old->output_count; i++) {
    if (i < shared)
      node.outputs[i] = old->outputs[i];
    else
      tn_recycle(s, old->outputs[i]);
  }
  node.is_kept = old->is_kept;
  node.origin = old->origin;
  node.first_watcher = old->first_watcher;
  *old = node;
  graph->is_rewritten = true;
  return TN_OK;
}
