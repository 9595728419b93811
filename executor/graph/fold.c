#include "executor/graph/fold.h"
#include "executor/graph/lowering.h"
#include "executor/graph/shared.h"
#include "executor/tensor/mapping.h"

enum { FREELY_FOLDED_BYTES = 1 << 20, MOST_GROWTH = 4 };

size_t tn_fold_budget(const tn_graph *graph, const tn_node *node) {
  size_t budget = FREELY_FOLDED_BYTES;
  for (size_t i = 0; i < node->input_count; i++)
    budget = TN_MAX(budget, MOST_GROWTH * tn_tensor_bytes(tn_graph_value(graph, node->inputs[i])));
  return budget;
}

void tn_node_make_constant(const tn_scope *s, tn_node *node) {
  const tn_op *constant = s->context->roles[TN_ROLE_CONSTANT];
  node->use = (tn_op_use){constant, constant->def.name, node->use.name, TN_NO_ATTRS};
  node->input_count = 0;
  node->is_stateful = false;
}

static bool has_values(const tn_node *node) {
  for (size_t i = 0; i < node->output_count; i++)
    if (!node->outputs[i]->data) return false;
  return true;
}

static tn_node *producer_of(const tn_graph *graph, const tn_node *node, size_t input) {
  return graph->nodes.items[node->inputs[input].node];
}

static bool is_waiting(const tn_node *node) { return node->folds && !has_values(node); }

static bool is_worth_evaluating(const tn_graph *graph, const tn_node *node) {
  if (node->use.op->def.flags & (TN_OP_NEVER_FOLDED | TN_OP_ANY_SHAPES)) return false;
  for (size_t i = 0; i < node->input_count; i++)
    if (!tn_graph_value(graph, node->inputs[i])->data && !producer_of(graph, node, i)->folds) return false;
  size_t budget = tn_fold_budget(graph, node);
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i]->count > budget / tn_dtype_sizes[node->outputs[i]->dtype]) return false;
  return true;
}

static void replace_outputs(tn_scope *s, const tn_node *node, tn_tensor *const *values) {
  for (size_t i = 0; i < node->output_count; i++) {
    tn_recycle(s, node->outputs[i]);
    node->outputs[i] = values[i];
  }
}

/* As tn_evaluate, for inputs that may be mapped. */
static tn_status evaluate_use(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t count, tn_tensor **values) {
  tn_arena *temporary = &s->work->temporary;
  char *mark = temporary->next;
  tn_tensor **aligned = tn_arena_copy(s, temporary, inputs.items, inputs.count, sizeof *aligned);
  tn_status status = aligned ? TN_OK : tn_failure(s);
  for (size_t i = 0; !status && i < inputs.count; i++) {
    if (!tn_mapping_of(aligned[i]) || (i == 0 && use->op->def.flags & TN_OP_RESHAPES)) continue;
    if ((uintptr_t)aligned[i]->data % tn_dtype_sizes[aligned[i]->dtype])
      aligned[i] = tn_arena_adopt(s, temporary, tn_mapped_copy(s, aligned[i]));
    status = aligned[i] ? tn_mapped_verify(s, aligned[i]) : tn_failure(s);
  }
  if (!status) status = tn_evaluate(s, use, (tn_list){inputs.count, aligned}, count, values);
  for (size_t i = 0; i < inputs.count; i++) tn_mapped_give_back(inputs.items[i]);
  tn_arena_rewind(s->context, temporary, mark);
  return status;
}

static tn_status evaluate(tn_scope *s, const tn_graph *graph, const tn_node *node) {
  tn_tensor **inputs = tn_graph_values(s, graph, node->inputs, node->input_count);
  tn_tensor **values = tn_arena_allocate(s, &s->work->temporary, node->output_count, sizeof *values);
  if (!inputs || !values) return tn_failure(s);
  tn_status status = evaluate_use(s, &node->use, (tn_list){node->input_count, inputs}, node->output_count, values);
  /* The node may be in a branch that is never taken, so its failure is the run's to report. */
  if (status) return tn_stops_lowering(status) ? status : TN_OK;
  replace_outputs(s, node, values);
  return TN_OK;
}

tn_status tn_fold_now(tn_scope *s, const tn_graph *graph, const tn_node *node, bool *is_constant) {
  *is_constant = false;
  if (node->is_stateful || !node->output_count) return TN_OK;
  if (!has_values(node) && is_worth_evaluating(graph, node)) TN_TRY(evaluate(s, graph, node));
  *is_constant = has_values(node);
  return TN_OK;
}

static tn_key key_of_use(tn_scope *s, const tn_op_use *use) {
  tn_key key = {.s = s};
  tn_key_add_number(&key, (uintptr_t)use->op);
  tn_key_add_attrs(&key, use->attrs);
  return key;
}

tn_status tn_append_constant(tn_scope *s, tn_graph *graph, const char *name, tn_tensor *value, tn_edge *edge) {
  tn_op_use use = {.name = name ? name : ""};
  tn_node *node = value ? tn_graph_append(s, graph, &use, NULL, 0, 1) : NULL;
  if (!node) {
    tn_release(value);
    return tn_failure(s);
  }
  tn_node_make_constant(s, node);
  node->outputs[0] = value;
  *edge = (tn_edge){(uint32_t)graph->nodes.count - 1, 0};
  return TN_OK;
}

/* Returns the entry that has the value, or NULL. */
static tn_shared *fold_shared(tn_scope *s, tn_graph *graph, const tn_op_use *use, tn_list inputs, tn_tensor **value) {
  char *mark = s->work->temporary.next;
  tn_key key = key_of_use(s, use);
  for (size_t i = 0; i < inputs.count; i++) tn_key_add_tensor(&key, inputs.items[i]);
  tn_shared *shared = tn_shared_find(&key, &graph->arena);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  *value = shared ? tn_shared_load(shared) : NULL;
  if (!shared || *value) return shared;
  if (evaluate_use(s, use, inputs, 1, value)) return NULL;
  tn_shared_identify(shared, *value);
  tn_shared_store(shared, value);
  return shared;
}

tn_status tn_fold_value(tn_scope *s, tn_graph *graph, const tn_op_use *use, tn_list inputs, tn_tensor **value) {
  return fold_shared(s, graph, use, inputs, value) ? TN_OK : tn_failure(s);
}

tn_status tn_append_fold(tn_scope *s, tn_graph *graph, const tn_op_use *use, tn_list inputs, tn_edge *edge) {
  tn_shared **folds = tn_arena_allocate(s, &graph->arena, 1, sizeof *folds);
  if (!folds) return tn_failure(s);
  tn_tensor *value;
  folds[0] = fold_shared(s, graph, use, inputs, &value);
  if (!folds[0]) return tn_failure(s);
  TN_TRY(tn_append_constant(s, graph, use->name, value, edge));
  graph->nodes.items[edge->node]->folds = folds;
  return TN_OK;
}

/* An input that is a fold itself is known by its entry, with or without its value. */
static tn_status find_entries(tn_scope *s, tn_graph *graph, tn_node *node) {
  tn_key key = key_of_use(s, &node->use);
  for (size_t i = 0; i < node->input_count; i++) {
    tn_shared *const *folds = producer_of(graph, node, i)->folds;
    tn_key_add_number(&key, folds ? folds[node->inputs[i].output]->id : 0);
    if (!folds) tn_key_add_tensor(&key, tn_graph_value(graph, node->inputs[i]));
  }
  tn_shared **folds = tn_arena_allocate(s, &graph->arena, node->output_count, sizeof *folds);
  if (!folds) return tn_failure(s);
  for (size_t i = 0, length = key.length; i < node->output_count; i++) {
    key.length = length;
    tn_key_add_number(&key, i);
    folds[i] = tn_shared_find(&key, &graph->arena);
    if (!folds[i]) return tn_failure(s);
  }
  node->folds = folds;
  return TN_OK;
}

/* Takes the values that another plan has left, if all are there. */
static tn_status load_values(tn_scope *s, const tn_node *node) {
  tn_tensor **values = tn_arena_allocate(s, &s->work->temporary, node->output_count, sizeof *values);
  if (!values) return tn_failure(s);
  size_t count = 0;
  while (count < node->output_count && (values[count] = tn_shared_load(node->folds[count]))) count++;
  if (count == node->output_count)
    replace_outputs(s, node, values);
  else
    while (count) tn_release(values[--count]);
  return TN_OK;
}

/* Folds some waiting nodes, the ends, and all that they wait for. A node's `fold_readers` counts those of them that
 * have yet to read it, and one more if it is an end. */
typedef struct folding {
  tn_scope *s;
  const tn_graph *graph;
  bool is_last; /* of this lowering */
  size_t end_count;
  TN_VECTOR(tn_node *) nodes, stack; /* the ends come first */
} folding;

static tn_status need(folding *f, tn_node *node) {
  if (!is_waiting(node) || node->fold_readers++) return TN_OK;
  return TN_PUSH(f->s, &f->nodes, node);
}

static tn_status need_inputs(folding *f, const tn_node *node) {
  for (size_t i = 0; i < node->input_count; i++) TN_TRY(need(f, producer_of(f->graph, node, i)));
  return TN_OK;
}

/* One that a second folding has needed stays, or a chain with an end at each link would take quadratic time. */
static tn_status end_reading(const folding *f, tn_node *node) {
  if (!node->fold_readers || --node->fold_readers || (node->was_let_go && !f->is_last)) return TN_OK;
  node->was_let_go = true;
  for (size_t i = 0; i < node->output_count; i++) {
    tn_tensor *spec = tn_spec_like(f->s, node->outputs[i], node->outputs[i]->shape);
    if (!spec) return tn_failure(f->s);
    tn_release(node->outputs[i]); /* not to the spare blocks, which would keep it */
    node->outputs[i] = spec;
  }
  return TN_OK;
}

/* No input of the node is waiting. If it fails, it is left to run, and its inputs stay. */
static tn_status fold_ready(const folding *f, tn_node *node) {
  char *mark = f->s->work->temporary.next;
  tn_status status = is_worth_evaluating(f->graph, node) ? evaluate(f->s, f->graph, node) : TN_OK;
  tn_arena_rewind(f->s->context, &f->s->work->temporary, mark);
  if (!has_values(node)) node->folds = NULL;
  if (!node->folds) return status;
  for (size_t i = 0; i < node->output_count; i++) tn_shared_identify(node->folds[i], node->outputs[i]);
  for (size_t i = 0; i < node->input_count; i++) TN_TRY(end_reading(f, producer_of(f->graph, node, i)));
  return TN_OK;
}

/* Depth first, so that one chain is done with before the next is begun. */
static tn_status fold_end(folding *f, tn_node *end) {
  TN_TRY(TN_PUSH(f->s, &f->stack, end));
  while (f->stack.count) {
    TN_TRY(tn_scope_poll(f->s));
    size_t depth = f->stack.count;
    tn_node *node = f->stack.items[depth - 1];
    for (size_t i = 0; is_waiting(node) && i < node->input_count; i++)
      if (is_waiting(producer_of(f->graph, node, i))) TN_TRY(TN_PUSH(f->s, &f->stack, producer_of(f->graph, node, i)));
    if (f->stack.count > depth) continue;
    f->stack.count--;
    if (is_waiting(node)) TN_TRY(fold_ready(f, node));
  }
  for (size_t i = 0; end->folds && i < end->output_count; i++) tn_shared_store(end->folds[i], &end->outputs[i]);
  return TN_OK;
}

static tn_status fold_ends(folding *f) {
  f->end_count = f->nodes.count;
  for (size_t i = 0; i < f->nodes.count; i++) {
    TN_TRY(load_values(f->s, f->nodes.items[i]));
    if (is_waiting(f->nodes.items[i])) TN_TRY(need_inputs(f, f->nodes.items[i]));
  }
  for (size_t i = 0; i < f->end_count; i++) TN_TRY(fold_end(f, f->nodes.items[i]));
  return TN_OK;
}

/* `status` is that of choosing the ends. */
static tn_status finish_folding(folding *f, tn_status status) {
  char *mark = f->s->work->temporary.next;
  if (!status) status = fold_ends(f);
  tn_arena_rewind(f->s->context, &f->s->work->temporary, mark);
  for (size_t i = 0; i < f->nodes.count; i++) {
    tn_node *node = f->nodes.items[i];
    node->fold_readers = 0;
    if (has_values(node)) tn_node_make_constant(f->s, node);
  }
  tn_free(f->s->context, f->nodes.items);
  tn_free(f->s->context, f->stack.items);
  return status;
}

tn_status tn_fold_inputs(tn_scope *s, tn_graph *graph, const tn_node *node, bool *did) {
  folding f = {.s = s, .graph = graph};
  tn_status status = need_inputs(&f, node);
  *did = f.nodes.count != 0;
  return finish_folding(&f, status);
}

static bool has_large_output(const tn_node *node) {
  for (size_t i = 0; i < node->output_count; i++)
    if (tn_dtype_in(node->outputs[i]->dtype, TN_PLAIN) && !tn_is_small_constant(node->outputs[i])) return true;
  return false;
}

static bool has_large_input(const tn_graph *graph, const tn_node *node) {
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *input = tn_graph_value(graph, node->inputs[i]);
    if (!input->data || input->count > TN_SMALL_CONSTANT / tn_dtype_sizes[input->dtype]) return true;
  }
  return false;
}

/* Later checks may need small values, and the shapes that only values tell. */
static bool may_wait(const tn_node *node) {
  for (size_t i = 0; i < node->output_count; i++)
    if (!tn_dtype_in(node->outputs[i]->dtype, TN_PLAIN) || tn_is_small_constant(node->outputs[i])) return false;
  return true;
}

/* Its `check` has given the values, such as a view of its input, and does so anew for each plan. */
static tn_status identify_given(tn_scope *s, tn_graph *graph, tn_node *node) {
  if (node->use.op == s->context->roles[TN_ROLE_CONSTANT] || !has_large_output(node)) return TN_OK;
  TN_TRY(find_entries(s, graph, node));
  for (size_t i = 0; i < node->output_count; i++) tn_shared_identify(node->folds[i], node->outputs[i]);
  return TN_OK;
}

tn_status tn_fold_last(tn_scope *s, tn_graph *graph) {
  tn_node *node = graph->nodes.items[graph->nodes.count - 1];
  if (!node->output_count) return TN_OK;
  if (has_values(node)) {
    TN_TRY(identify_given(s, graph, node));
  } else if (!is_worth_evaluating(graph, node)) {
    return TN_OK;
  } else if (!has_large_output(node) && !has_large_input(graph, node)) {
    TN_TRY(evaluate(s, graph, node));
  } else {
    TN_TRY(find_entries(s, graph, node));
    folding f = {.s = s, .graph = graph};
    return may_wait(node) ? TN_OK : finish_folding(&f, need(&f, node));
  }
  if (has_values(node)) tn_node_make_constant(s, node);
  return TN_OK;
}

static tn_status need_all_that_is_read(folding *f) {
  const tn_graph *graph = f->graph;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tn_node *node = graph->nodes.items[i];
    if (node->is_kept) TN_TRY(need(f, node));
    if (!node->is_dead && !node->folds) TN_TRY(need_inputs(f, node));
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    TN_TRY(need(f, graph->nodes.items[graph->outputs.items[i].edge.node]));
  return TN_OK;
}

tn_status tn_fold_rest(tn_scope *s, tn_graph *graph) {
  tn_prune(graph);
  folding f = {.s = s, .graph = graph, .is_last = true};
  TN_TRY(finish_folding(&f, need_all_that_is_read(&f)));
  if (f.end_count) tn_prune(graph);
  return TN_OK;
}
