#include "executor/run/trace.h"
#include "executor/run/watched.h"

struct tn_traced_constant {
  const tn_tensor *value; /* its node keeps it alive */
  tn_edge edge;
};

static tn_status enter(tn_scope *s, tn_trace *trace, tn_graph *graph, tn_captures *captures) {
  *trace = (tn_trace){.graph = graph, .captures = captures, .own_inputs = SIZE_MAX, .last_stateful = -1};
  if (trace->graph) trace->scope = tn_scope_enter(s);
  if (!trace->scope) {
    tn_release(trace->graph);
    return tn_failure(s);
  }
  trace->scope->trace = trace;
  return TN_OK;
}

tn_status tn_trace_begin(tn_scope *s, tn_trace *trace, const char *name, tn_captures *captures) {
  return enter(s, trace, tn_graph_new(s, name), captures);
}

tn_status tn_trace_resume(tn_scope *s, tn_trace *trace, tn_graph *graph) {
  return enter(s, trace, tn_retain(graph), NULL);
}

void tn_trace_forgive(tn_trace *trace) {
  tn_free(trace->scope->context, trace->failure_message);
  trace->failure_message = NULL;
  trace->failure = TN_OK;
}

tn_status tn_trace_spoil(tn_scope *s) {
  tn_status status = tn_failure(s);
  tn_trace *trace = s ? s->trace : NULL;
  if (!trace || trace->failure) return status;
  trace->failure = status;
  tn_text message = {.context = s->context};
  tn_text_printf(&message, "%s", tn_error_message(s));
  trace->failure_message = message.bytes;
  return status;
}

tn_graph *tn_trace_end(tn_trace *trace, tn_status status) {
  tn_scope *s = trace->scope;
  const tn_context *context = s->context;
  if (trace->failure)
    status = tn_fail(s, trace->failure, "%s", trace->failure_message ? trace->failure_message : "an op failed");
  s->work->has_next_name = false;
  tn_scope_leave(s);
  tn_free(context, trace->failure_message);
  tn_free(context, trace->constants.items);
  tn_table_free(context, &trace->constant_table);
  if (!status) return trace->graph;
  tn_release(trace->graph);
  return NULL;
}

tn_tensor *tn_trace_symbolic(tn_scope *s, tn_graph *graph, tn_edge edge) {
  const tn_tensor *value = tn_graph_value(graph, edge);
  tn_tensor *tensor = tn_spec_like(s, value, value->shape);
  if (!tensor) return NULL;
  tensor->is_symbolic = true;
  tensor->owner = tn_retain(graph);
  tn_spec_tail_of(tensor)->edge = edge;
  tn_spec_tail_of(tensor)->name = graph->nodes.items[edge.node]->use.name;
  return tensor;
}

tn_tensor *tn_trace_input(tn_trace *trace, const char *name, const tn_tensor *like) {
  tn_scope *s = trace->scope;
  tn_edge edge;
  tn_status status = tn_graph_add_input(s, trace->graph, name && *name ? name : "input", NULL, like, &edge);
  tn_tensor *input = status ? NULL : tn_scope_adopt(s, tn_trace_symbolic(s, trace->graph, edge));
  if (!input) tn_trace_spoil(s);
  return input;
}

static tn_status constant_edge(tn_trace *trace, const tn_tensor *value, tn_edge *edge) {
  tn_scope *s = trace->scope;
  uint64_t hash = tn_hash_mix(0, (uintptr_t)value->data);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&trace->constant_table, hash, &cursor, &index);) {
    const tn_tensor *known = trace->constants.items[index].value;
    if (known != value && !(value->is_lent && tn_tensor_identical(known, value))) continue;
    *edge = trace->constants.items[index].edge;
    return TN_OK;
  }
  const char *name = trace->copying ? tn_copying_name(s, s->context->roles[TN_ROLE_CONSTANT]->def.name) : NULL;
  if (trace->copying && !name) return tn_failure(s);
  TN_TRY(tn_graph_add_constant(s, trace->graph, name, value, edge));
  if (trace->copying) trace->graph->nodes.items[edge->node]->first_watcher = UINT64_MAX;
  if (value->is_lent) value = tn_graph_value(trace->graph, *edge); /* the node's copy */
  TN_TRY(TN_PUSH(s, &trace->constants, (struct tn_traced_constant){value, *edge}));
  return tn_table_add(s, &trace->constant_table, hash, (uint32_t)trace->constants.count - 1);
}

static bool encloses(const tn_trace *trace, const tn_tensor *tensor) {
  const tn_trace *outer = trace->captures ? trace->captures->outer : NULL;
  return outer && (&outer->graph->object == tensor->owner || encloses(outer, tensor));
}

static bool is_same_value(const tn_tensor *a, const tn_tensor *b) {
  tn_edge left = tn_spec_tail_of(a)->edge, right = tn_spec_tail_of(b)->edge;
  return a->owner == b->owner && left.node == right.node && left.output == right.output;
}

tn_status tn_captures_complete(tn_scope *s, const tn_captures *captures, tn_graph *body, size_t own_inputs) {
  for (tn_edge edge; body->inputs.count < own_inputs + captures->values.count;)
    TN_TRY(
        tn_graph_add_input(s, body, "captured", NULL, captures->values.items[body->inputs.count - own_inputs], &edge));
  return TN_OK;
}

void tn_captures_free(const tn_context *context, tn_captures *captures) {
  for (size_t i = 0; i < captures->values.count; i++) tn_release(captures->values.items[i]);
  tn_free(context, captures->values.items);
  *captures = (tn_captures){.outer = captures->outer};
}

static tn_status captured_edge(tn_trace *trace, const tn_tensor *tensor, tn_edge *edge) {
  tn_captures *captures = trace->captures;
  size_t position = 0;
  while (position < captures->values.count && !is_same_value(captures->values.items[position], tensor)) position++;
  if (position == captures->values.count) {
    TN_TRY(TN_PUSH(trace->scope, &captures->values, (tn_tensor *)tensor));
    tn_retain(tensor);
  }
  if (trace->own_inputs == SIZE_MAX) trace->own_inputs = trace->graph->inputs.count;
  TN_TRY(tn_captures_complete(trace->scope, captures, trace->graph, trace->own_inputs));
  *edge = trace->graph->inputs.items[trace->own_inputs + position].edge;
  return TN_OK;
}

tn_status tn_trace_edge(tn_trace *trace, const tn_tensor *tensor, size_t position, tn_edge *edge) {
  if (!tensor) return tn_fail_null(trace->scope, "a tensor");
  if (tensor->data) return constant_edge(trace, tensor, edge);
  if (tensor->is_symbolic && tensor->owner == &trace->graph->object) {
    *edge = tn_spec_tail_of(tensor)->edge;
    return TN_OK;
  }
  if (tensor->is_symbolic && encloses(trace, tensor)) return captured_edge(trace, tensor, edge);
  return tn_fail_not_concrete(trace->scope, tensor, position);
}

tn_status tn_trace_output(tn_trace *trace, const char *name, const tn_tensor *value) {
  tn_scope *s = trace->scope;
  tn_edge edge = {0};
  if (tn_trace_edge(trace, value, trace->graph->outputs.count, &edge)) {
    if (value) tn_fail_within(s, "the results of '%s'", trace->graph->name);
    return tn_trace_spoil(s);
  }
  return tn_graph_add_output(s, trace->graph, name, edge) ? tn_trace_spoil(s) : TN_OK;
}

tn_status tn_trace_add(tn_trace *trace, const tn_node_def *def, uint32_t *index) {
  tn_scope *s = trace->scope;
  TN_TRY(tn_graph_add(s, trace->graph, def, index));
  tn_node *node = trace->graph->nodes.items[*index];
  if (!node->is_stateful) return TN_OK;
  int64_t previous = trace->last_stateful;
  trace->last_stateful = *index;
  for (size_t i = 0; i < node->control_count; i++)
    if (node->controls[i] == previous) return TN_OK;
  if (previous < 0) return TN_OK;
  uint32_t *controls = tn_arena_allocate(s, &trace->graph->arena, node->control_count + 1, sizeof *controls);
  if (!controls) return tn_failure(s);
  for (size_t i = 0; i < node->control_count; i++) controls[i] = node->controls[i];
  controls[node->control_count++] = (uint32_t)previous;
  node->controls = controls;
  return TN_OK;
}

tn_tensor **tn_trace_node_outputs(tn_scope *s, uint32_t index) {
  tn_trace *trace = s->trace;
  uint32_t count = trace->graph->nodes.items[index]->output_count, made = 0;
  tn_tensor **outputs = tn_arena_allocate(s, &s->work->temporary, count, sizeof *outputs);
  if (!outputs) return NULL;
  for (; made < count; made++) {
    outputs[made] = tn_trace_symbolic(s, trace->graph, (tn_edge){index, made});
    if (!outputs[made]) break;
  }
  if (made == count && !(trace->copying && tn_copying_announce(s, index, outputs)))
    return tn_scope_adopt_all(s, count, outputs) ? NULL : outputs;
  while (made) tn_recycle(s, outputs[--made]);
  return NULL;
}

tn_status tn_trace_issue(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs) {
  tn_trace *trace = s->trace;
  for (size_t i = 0; i < inputs.count; i++)
    if (!inputs.items[i]) return tn_fail_null(s, "an input");
  tn_edge *edges = tn_arena_allocate(s, &s->work->temporary, inputs.count, sizeof *edges);
  if (!edges) return tn_failure(s);
  for (size_t i = 0; i < inputs.count; i++)
    if (tn_trace_edge(trace, inputs.items[i], i, &edges[i])) return tn_run_blame(s, use);
  tn_node_def def = {.use = *use, .inputs = edges, .input_count = inputs.count};
  if (trace->copying && !(use->name && *use->name)) {
    def.use.name = tn_copying_name(s, use->op->def.name);
    if (!def.use.name) return tn_failure(s);
  }
  uint32_t index;
  TN_TRY(tn_trace_add(trace, &def, &index));
  tn_node *node = trace->graph->nodes.items[index];
  if (trace->copying) node->first_watcher = s->work->first_watcher;
  if (output_count > node->output_count) {
    tn_fail(s, TN_INVALID_ARGUMENT, "gives %u output%s, not %zu", node->output_count,
            node->output_count == 1 ? "" : "s", output_count);
    return tn_run_blame(s, &node->use);
  }
  tn_tensor **made = tn_trace_node_outputs(s, index);
  if (!made) return tn_failure(s);
  for (size_t i = 0; i < output_count; i++) outputs[i] = made[i];
  return TN_OK;
}

static tn_status run_body(tn_trace *trace, tn_body body, void *user, tn_list examples, size_t output_count) {
  tn_scope *s = trace->scope;
  tn_tensor **inputs = tn_arena_allocate(s, &s->work->temporary, examples.count, sizeof *inputs);
  tn_tensor **outputs = tn_arena_zeroed(s, &s->work->temporary, output_count, sizeof *outputs);
  if (!inputs || !outputs) return tn_failure(s);
  for (size_t i = 0; i < examples.count; i++) {
    const tn_tensor *like = examples.items[i];
    inputs[i] = tn_trace_input(trace, like && !like->is_symbolic ? tn_tensor_name(like) : NULL, like);
    if (!inputs[i]) return tn_failure(s);
  }
  uint64_t serial = s->work->error_serial;
  tn_status status = body(s, (tn_list){examples.count, inputs}, outputs, user);
  if (status) return tn_fail_unexplained(s, status, serial, "the body");
  for (size_t i = 0; i < output_count; i++) {
    if (!outputs[i] && serial == s->work->error_serial)
      return tn_fail(s, TN_INVALID_ARGUMENT, "the body of '%s' did not set its output %zu", trace->graph->name, i);
    TN_TRY(tn_trace_output(trace, NULL, outputs[i]));
  }
  return TN_OK;
}

tn_graph *tn_trace_body(tn_scope *s, const char *name, tn_body body, void *user, tn_list inputs, size_t output_count,
                        tn_captures *captures) {
  tn_trace trace;
  if (tn_trace_begin(s, &trace, name, captures)) return NULL;
  char *mark = s->work->temporary.next;
  tn_graph *graph = tn_trace_end(&trace, run_body(&trace, body, user, inputs, output_count));
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return graph;
}

tn_graph *tn_graph_trace(tn_scope *s, const char *name, tn_body body, void *user, tn_list inputs, size_t output_count) {
  if (!s || !body) {
    tn_fail_null(s, "the body");
    return NULL;
  }
  return tn_scope_adopt(s, tn_trace_body(s, name, body, user, inputs, output_count, NULL));
}
