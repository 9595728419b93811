/* Building and reading graphs. */
#include "executor/graph/graph.h"
#include "executor/op/stages.h"
#include "executor/tensor/variable.h"
#include <string.h>

static void release_outputs(tn_node *node) {
  for (uint32_t i = 0; i < node->output_count; i++) tn_release(node->outputs[i]);
}

static void finish_graph(tn_object *object) {
  tn_graph *graph = (tn_graph *)object;
  const tn_context *context = object->context;
  for (size_t i = 0; i < graph->plans.count; i++) tn_release(graph->plans.items[i]);
  for (size_t i = 0; i < graph->nodes.count; i++) release_outputs(graph->nodes.items[i]);
  void *arrays[] = {graph->plans.items, graph->nodes.items, graph->inputs.items, graph->outputs.items,
                    graph->targets.items};
  for (size_t i = 0; i < TN_COUNT_OF(arrays); i++) tn_free(context, arrays[i]);
  tn_table_free(context, &graph->names);
  tn_arena_free(context, &graph->arena);
  pthread_mutex_destroy(&graph->lock);
}

static const char *name_of(const tn_object *object) { return ((const tn_graph *)object)->name; }

const tn_class tn_graph_class = {.name = "graph", .finish = finish_graph, .graph_name = name_of};

static const char *keep_text(tn_scope *s, tn_graph *graph, const char *text) {
  return tn_arena_text(s, &graph->arena, text, strlen(text));
}

tn_graph *tn_graph_new(tn_scope *s, const char *name) {
  tn_graph *graph = tn_object_new(s, &tn_graph_class, sizeof *graph);
  if (!graph) return NULL;
  pthread_mutex_init(&graph->lock, NULL);
  graph->id = tn_context_new_ids(s->context, 1);
  graph->name = keep_text(s, graph, name && *name ? name : "graph");
  if (graph->name) return graph;
  tn_release(graph);
  return NULL;
}

static tn_status refuse_size(tn_scope *s, const tn_graph *graph) {
  return tn_fail(s, TN_LIMIT_EXCEEDED,
                 "graph '%s' passes the limit of %zu nodes, counting those of its calls (max_nodes)", graph->name,
                 s->context->options.max_nodes);
}

static tn_status fill_node(tn_scope *s, tn_graph *graph, tn_node *node, const tn_edge *inputs, size_t input_count,
                           size_t output_count) {
  node->inputs = tn_arena_copy(s, &graph->arena, inputs, input_count, sizeof *inputs);
  node->outputs = tn_arena_zeroed(s, &graph->arena, output_count, sizeof *node->outputs);
  if (!node->inputs || !node->outputs) return tn_failure(s);
  node->input_count = (uint32_t)input_count;
  node->output_count = (uint32_t)output_count;
  return TN_OK;
}

tn_node *tn_graph_append(tn_scope *s, tn_graph *graph, const tn_op_use *use, const tn_edge *inputs, size_t input_count,
                         size_t output_count) {
  tn_node *node = tn_arena_zeroed(s, &graph->arena, 1, sizeof *node);
  if (!node || fill_node(s, graph, node, inputs, input_count, output_count) || TN_PUSH(s, &graph->nodes, node))
    return NULL;
  node->use = *use;
  return node;
}

void tn_graph_pop(tn_scope *s, tn_graph *graph) {
  const tn_node *node = graph->nodes.items[--graph->nodes.count];
  for (uint32_t i = 0; i < node->output_count; i++) tn_recycle(s, node->outputs[i]);
}

tn_tensor **tn_graph_values(tn_scope *s, const tn_graph *graph, const tn_edge *edges, size_t count) {
  tn_tensor **values = tn_arena_allocate(s, &s->work->temporary, count, sizeof *values);
  for (size_t i = 0; values && i < count; i++) values[i] = tn_graph_value(graph, edges[i]);
  return values;
}

tn_status tn_infer_begin(tn_scope *s, const tn_graph *graph, const tn_node *node, tn_arena *arena,
                         tn_findings *findings, tn_call *call) {
  *call = (tn_call){.use = &node->use,
                    .kernel = node->use.op->def.kernel,
                    .scope = s,
                    .arena = arena,
                    .stage = TN_STAGE_INFER,
                    .findings = findings,
                    .input_count = node->input_count};
  call->inputs = tn_graph_values(s, graph, node->inputs, node->input_count);
  call->outputs = tn_arena_zeroed(s, &s->work->temporary, node->output_count, sizeof *call->outputs);
  findings->forwards = tn_arena_allocate(s, &s->work->temporary, node->output_count, sizeof *findings->forwards);
  if (!call->inputs || !call->outputs || !findings->forwards) return tn_failure(s);
  call->output_count = node->output_count;
  for (size_t i = 0; i < call->output_count; i++) findings->forwards[i] = -1;
  TN_TRY(tn_run_stage(call, node->use.op->def.check));
  findings->is_complete = call->output_count > 0;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!call->outputs[i]) TN_TRY(tn_call_set_shape(call, i, TN_ANY_SHAPE));
    TN_TRY(tn_tensor_seal(s, call->outputs[i]));
    findings->is_complete &= call->outputs[i]->data || findings->forwards[i] >= 0;
  }
  return TN_OK;
}

void tn_infer_end(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++) tn_recycle(call->scope, call->outputs[i]);
  if (call->child) tn_scope_leave(call->child);
}

static bool is_same_plain_spec(const tn_tensor *a, const tn_tensor *b) {
  return !a->data && !b->data && a->dtype == b->dtype && !tn_dtype_in(a->dtype, TN_OPAQUES) &&
         tn_shape_equal(a->shape, b->shape) && !*tn_tensor_name(a);
}

tn_status tn_node_infer(tn_scope *s, const tn_graph *graph, tn_node *node, tn_findings *findings) {
  tn_call call;
  tn_status status = tn_infer_begin(s, graph, node, &s->work->temporary, findings, &call);
  for (size_t i = 0; !status && i < node->output_count; i++) {
    /* Most nodes keep their first input's shape; sharing its spec halves the memory that a long graph touches. */
    if (node->input_count && is_same_plain_spec(call.inputs[0], call.outputs[i])) {
      node->outputs[i] = tn_retain(call.inputs[0]);
      continue;
    }
    node->outputs[i] = call.outputs[i];
    call.outputs[i] = NULL;
  }
  tn_infer_end(&call);
  return status;
}

static tn_status check_edge(tn_scope *s, const tn_graph *graph, tn_edge edge) {
  if (edge.node >= graph->nodes.count) return tn_fail(s, TN_OUT_OF_RANGE, "there is no node %u yet", edge.node);
  const tn_node *node = graph->nodes.items[edge.node];
  if (edge.output < node->output_count) return TN_OK;
  return tn_fail(s, TN_OUT_OF_RANGE, "node '%s' (%s) has no output %u; it has %u", node->use.name, node->use.op_type,
                 edge.output, node->output_count);
}

/* Most nodes have the attrs of one of the last few, and then share its copy. Tensors are not worth comparing. */
static tn_status keep_attrs(tn_scope *s, tn_graph *graph, tn_attrs attrs, tn_attrs *kept) {
  for (size_t back = 1; back <= TN_MIN(graph->nodes.count, (size_t)4); back++) {
    tn_attrs earlier = graph->nodes.items[graph->nodes.count - back]->use.attrs;
    size_t same = 0;
    while (earlier.count == attrs.count && same < attrs.count && attrs.items[same].kind != TN_ATTR_TENSOR &&
           attrs.items[same].kind == earlier.items[same].kind &&
           tn_attr_equal(&attrs.items[same], &earlier.items[same]))
      same++;
    if (same != attrs.count || same != earlier.count) continue;
    *kept = earlier;
    return TN_OK;
  }
  return tn_attrs_copy(s, &graph->arena, attrs, kept);
}

static bool is_stateful(const tn_op_use *use) {
  if (use->op->has_effect) return use->op->has_effect(use->attrs);
  unsigned flags = use->op->def.flags;
  for (size_t i = 0; flags & TN_OP_EFFECT_OF_BODIES && i < use->attrs.count; i++) {
    const tn_attr *attr = &use->attrs.items[i];
    for (size_t j = 0; attr->kind == TN_ATTR_GRAPH && j < attr->count; j++)
      if (((tn_graph *const *)tn_attr_values(attr))[j]->is_stateful) return true;
  }
  return flags & TN_OP_STATEFUL;
}

static tn_status make_node(tn_scope *s, tn_graph *graph, const tn_node_def *def, tn_node *node) {
  for (size_t i = 0; i < def->input_count; i++) TN_TRY(check_edge(s, graph, def->inputs[i]));
  for (size_t i = 0; i < def->control_count; i++)
    if (def->controls[i] >= graph->nodes.count) return check_edge(s, graph, (tn_edge){def->controls[i], 0});
  tn_list inputs = {def->input_count, tn_graph_values(s, graph, def->inputs, def->input_count)};
  if (!inputs.items) return tn_failure(s);
  size_t output_count;
  tn_attrs attrs;
  TN_TRY(tn_op_verify(s, &def->use, inputs, &output_count));
  TN_TRY(tn_op_complete_attrs(s, &s->work->temporary, &def->use, inputs, &attrs));
  TN_TRY(keep_attrs(s, graph, attrs, &node->use.attrs));
  const char *op_name = def->use.op->def.name, *op_type = def->use.op_type;
  node->use.op_type = !op_type || !strcmp(op_type, op_name) ? op_name : keep_text(s, graph, op_type);
  node->controls = tn_arena_copy(s, &graph->arena, def->controls, def->control_count, sizeof *def->controls);
  if (!node->use.op_type || !node->controls) return tn_failure(s);
  node->control_count = (uint32_t)def->control_count;
  node->is_stateful = is_stateful(&node->use);
  TN_TRY(fill_node(s, graph, node, def->inputs, def->input_count, output_count));
  return tn_node_infer(s, graph, node, &(tn_findings){0});
}

tn_status tn_node_make(tn_scope *s, tn_graph *graph, const tn_node_def *def, tn_node *node) {
  if (!def->use.op) return tn_fail_null(s, "the op");
  char *mark = s->work->temporary.next;
  *node = (tn_node){.use = def->use};
  tn_status status = make_node(s, graph, def, node);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return status ? tn_run_blame(s, &def->use) : TN_OK;
}

static tn_node *find_node(const tn_graph *graph, const char *name) {
  uint32_t index;
  uint64_t hash = tn_hash_text(name);
  for (size_t cursor = 0; tn_table_next(&graph->names, hash, &cursor, &index);)
    if (!strcmp(graph->nodes.items[index]->use.name, name)) return graph->nodes.items[index];
  return NULL;
}

static const char *unique_name(tn_scope *s, tn_graph *graph, const char *wanted) {
  tn_node *namesake = find_node(graph, wanted);
  if (!namesake) return keep_text(s, graph, wanted);
  for (;;) {
    const char *name = tn_arena_printf(s, &graph->arena, "%s_%u", wanted, ++namesake->next_suffix);
    if (!name || !find_node(graph, name)) return name;
  }
}

/* Counts a node and its bodies into the graph's totals, or refuses it. */
static tn_status account_for(tn_scope *s, tn_graph *graph, tn_attrs attrs) {
  const tn_context_options *options = &s->context->options;
  size_t weight = graph->weight + 1;
  int nesting = graph->nesting;
  for (size_t i = 0; i < attrs.count; i++)
    for (size_t j = 0; attrs.items[i].kind == TN_ATTR_GRAPH && j < attrs.items[i].count; j++) {
      const tn_graph *body = ((tn_graph *const *)tn_attr_values(&attrs.items[i]))[j];
      weight = TN_MIN(weight + body->weight, options->max_nodes + 1);
      nesting = TN_MAX(nesting, body->nesting + 1);
    }
  if (weight > options->max_nodes) return refuse_size(s, graph);
  if (nesting > options->max_nesting)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "the bodies of graph '%s' are nested more than %d deep (max_nesting)",
                   graph->name, options->max_nesting);
  graph->weight = weight;
  graph->nesting = nesting;
  return TN_OK;
}

tn_status tn_graph_add(tn_scope *s, tn_graph *graph, const tn_node_def *def, uint32_t *index) {
  if (!def->use.op) return tn_fail_null(s, "the op");
  tn_node_def named = *def;
  const char *op_type = def->use.op_type ? def->use.op_type : def->use.op->def.name;
  named.use.name = unique_name(s, graph, def->use.name && *def->use.name ? def->use.name : op_type);
  tn_node *node = named.use.name ? tn_arena_allocate(s, &graph->arena, 1, sizeof *node) : NULL;
  if (!node) return tn_failure(s);
  TN_TRY(tn_node_make(s, graph, &named, node));
  *index = (uint32_t)graph->nodes.count;
  if (account_for(s, graph, node->use.attrs) || TN_MAKE_ROOM(s, &graph->nodes, 1) ||
      tn_table_add(s, &graph->names, tn_hash_text(node->use.name), *index)) {
    release_outputs(node);
    return tn_failure(s);
  }
  graph->nodes.items[graph->nodes.count++] = node;
  graph->is_stateful |= node->is_stateful;
  return TN_OK;
}

tn_status tn_graph_add_constant(tn_scope *s, tn_graph *graph, const char *name, const tn_tensor *value, tn_edge *edge) {
  if (!value) return tn_fail_null(s, "the constant");
  *edge = (tn_edge){0};
  if (!tn_variable_of(value)) {
    tn_attr attrs[] = {tn_attr_tensor(NULL, (tn_tensor *)value), tn_attr_type(NULL, value->dtype)};
    tn_node_def def = {.use = tn_role_use(s->context, TN_ROLE_CONSTANT, name, attrs)};
    return tn_graph_add(s, graph, &def, &edge->node);
  }
  const tn_tensor *content = tn_tensor_content(value);
  tn_attr attrs[] = {tn_attr_type(NULL, content->dtype), tn_attr_shape(NULL, content->shape),
                     tn_attr_string(NULL, tn_tensor_name(content)), tn_attr_tensor(NULL, (tn_tensor *)value)};
  tn_node_def def = {.use = tn_role_use(s->context, TN_ROLE_VARIABLE, name ? name : tn_tensor_name(content), attrs)};
  return tn_graph_add(s, graph, &def, &edge->node);
}

static tn_status add_port(tn_scope *s, tn_graph *graph, tn_port_vector *ports, const char *name, const tn_tensor *like,
                          tn_edge edge) {
  tn_port port = {.name = keep_text(s, graph, name), .edge = edge};
  if (!port.name) return tn_failure(s);
  if (like) {
    port.spec = tn_arena_adopt(s, &graph->arena, tn_spec_like(s, like, like->shape));
    if (!port.spec) return tn_failure(s);
  }
  return TN_PUSH(s, ports, port);
}

tn_status tn_graph_add_input(tn_scope *s, tn_graph *graph, const char *node_name, const char *port_name,
                             const tn_tensor *like, tn_edge *edge) {
  if (!like) return tn_fail_null(s, "an input");
  *edge = (tn_edge){0};
  tn_attr attrs[] = {tn_attr_type(NULL, like->dtype), tn_attr_shape(NULL, like->shape)};
  tn_node_def def = {.use = tn_role_use(s->context, TN_ROLE_PLACEHOLDER, node_name, attrs)};
  TN_TRY(tn_graph_add(s, graph, &def, &edge->node));
  tn_node *node = graph->nodes.items[edge->node];
  tn_spec_tail_of(node->outputs[0])->content = tn_retain(tn_tensor_content(like));
  return add_port(s, graph, &graph->inputs, port_name ? port_name : node->use.name, like, *edge);
}

tn_status tn_graph_add_output(tn_scope *s, tn_graph *graph, const char *name, tn_edge edge) {
  TN_TRY(check_edge(s, graph, edge));
  if (!name) name = tn_arena_printf(s, &graph->arena, "output_%zu", graph->outputs.count);
  if (!name) return tn_failure(s);
  return add_port(s, graph, &graph->outputs, name, tn_graph_value(graph, edge), edge);
}

tn_status tn_graph_add_target(tn_scope *s, tn_graph *graph, const char *name, uint32_t node) {
  if (node >= graph->nodes.count) return check_edge(s, graph, (tn_edge){node, 0});
  return add_port(s, graph, &graph->targets, name ? name : graph->nodes.items[node]->use.name, NULL,
                  (tn_edge){node, 0});
}

tn_status tn_graph_check_inputs(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  if (inputs.count != graph->inputs.count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "'%s' takes %zu input%s, not %zu", graph->name, graph->inputs.count,
                   graph->inputs.count == 1 ? "" : "s", inputs.count);
  for (size_t i = 0; i < inputs.count; i++) {
    const tn_tensor *given = inputs.items[i], *spec = graph->inputs.items[i].spec;
    if (given->dtype == spec->dtype && tn_shape_compatible(spec->shape, given->shape)) continue;
    return tn_fail(s, TN_INVALID_ARGUMENT, "input '%s' of '%s' must be %s%s, but is %s%s", graph->inputs.items[i].name,
                   graph->name, tn_dtype_name(spec->dtype), TN_SHAPE_TEXT(spec->shape), tn_dtype_name(given->dtype),
                   TN_SHAPE_TEXT(given->shape));
  }
  return TN_OK;
}

bool tn_graph_covers_inputs(const tn_graph *graph, tn_list inputs) {
  for (size_t i = 0; i < inputs.count; i++)
    if (!tn_shape_covers(graph->inputs.items[i].spec->shape, inputs.items[i]->shape)) return false;
  return true;
}

const char *tn_graph_name(const tn_graph *graph) { return graph ? graph->name : ""; }
uint64_t tn_graph_id(const tn_graph *graph) { return graph ? graph->id : 0; }
size_t tn_graph_version(const tn_graph *graph) { return graph ? graph->nodes.count : 0; }

static tn_ports ports_of(const tn_port_vector *ports) {
  return ports ? (tn_ports){ports->count, ports->items} : (tn_ports){0};
}
tn_ports tn_graph_inputs(const tn_graph *graph) { return ports_of(graph ? &graph->inputs : NULL); }
tn_ports tn_graph_outputs(const tn_graph *graph) { return ports_of(graph ? &graph->outputs : NULL); }
tn_ports tn_graph_targets(const tn_graph *graph) { return ports_of(graph ? &graph->targets : NULL); }

const tn_node *tn_graph_node(const tn_graph *graph, size_t index) {
  return index < tn_graph_version(graph) ? graph->nodes.items[index] : NULL;
}

const tn_node *tn_graph_find(const tn_graph *graph, const char *name) {
  return graph && name ? find_node(graph, name) : NULL;
}

const char *tn_node_name(const tn_node *node) { return node ? node->use.name : ""; }
const char *tn_node_op_type(const tn_node *node) { return node ? node->use.op_type : ""; }
tn_attrs tn_node_attrs(const tn_node *node) { return node ? node->use.attrs : TN_NO_ATTRS; }
tn_list tn_node_outputs(const tn_node *node) {
  return node ? (tn_list){node->output_count, node->outputs} : TN_NO_TENSORS;
}

const tn_edge *tn_node_inputs(const tn_node *node, size_t *count) {
  *count = node ? node->input_count : 0;
  return node ? node->inputs : NULL;
}

const uint32_t *tn_node_controls(const tn_node *node, size_t *count) {
  *count = node ? node->control_count : 0;
  return node ? node->controls : NULL;
}
