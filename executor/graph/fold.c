#include "executor/graph/fold.h"
#include "executor/graph/lowering.h"

enum { FREELY_FOLDED_BYTES = 1 << 20, MOST_GROWTH = 4 };

size_t tn_fold_budget(const tn_graph *graph, const tn_node *node) {
  size_t budget = FREELY_FOLDED_BYTES;
  for (size_t i = 0; i < node->input_count; i++)
    budget = TN_MAX(budget, MOST_GROWTH * tn_tensor_bytes(tn_graph_value(graph, node->inputs[i])));
  return budget;
}

static bool has_values(const tn_node *node) {
  for (size_t i = 0; i < node->output_count; i++)
    if (!node->outputs[i]->data) return false;
  return true;
}

static bool is_worth_evaluating(const tn_graph *graph, const tn_node *node) {
  if (node->use.op->def.flags & (TN_OP_NEVER_FOLDED | TN_OP_ANY_SHAPES)) return false;
  for (size_t i = 0; i < node->input_count; i++)
    if (!tn_graph_value(graph, node->inputs[i])->data) return false;
  size_t budget = tn_fold_budget(graph, node);
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i]->count > budget / tn_dtype_sizes[node->outputs[i]->dtype]) return false;
  return true;
}

tn_status tn_fold(tn_scope *s, const tn_graph *graph, const tn_node *node, bool *is_constant) {
  *is_constant = false;
  if (node->is_stateful || !node->output_count) return TN_OK;
  *is_constant = has_values(node);
  if (*is_constant || !is_worth_evaluating(graph, node)) return TN_OK;
  tn_tensor **inputs = tn_graph_values(s, graph, node->inputs, node->input_count);
  tn_tensor **values = tn_arena_allocate(s, &s->work->temporary, node->output_count, sizeof *values);
  if (!inputs || !values) return tn_failure(s);
  tn_status status = tn_evaluate(s, &node->use, (tn_list){node->input_count, inputs}, node->output_count, values);
  /* The node may be in a branch that is never taken, so its failure is the run's to report. */
  if (status) return tn_stops_lowering(status) ? status : TN_OK;
  for (size_t i = 0; i < node->output_count; i++) {
    tn_recycle(s, node->outputs[i]);
    node->outputs[i] = values[i];
  }
  *is_constant = true;
  return TN_OK;
}
