/* From a node to its ops. The last of them has the node's name and type; the others are "name/Op", of type "Type/Op".
 */
#include "executor/graph/fold.h"
#include "executor/run/trace.h"
#include "formats/onnx/rows.h"
#include "ops/packs.h"

/* Enough for the arithmetic of shapes, axes and scales. Weights are left to the plan. */
enum { MOST_FOLDED_ELEMENTS = 1024 };

tn_tensor *tn_onnx_fail(tn_onnx *b) {
  tn_trace_spoil(b->s);
  return NULL;
}

tn_tensor *tn_onnx_invalid(tn_onnx *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vfail(b->s, TN_INVALID_ARGUMENT, format, arguments);
  va_end(arguments);
  return tn_onnx_fail(b);
}

tn_tensor *tn_onnx_refuse(tn_onnx *b, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  tn_vfail(b->s, TN_UNSUPPORTED, format, arguments);
  va_end(arguments);
  return tn_onnx_fail(b);
}

bool tn_onnx_wants(const tn_onnx *b, size_t output) {
  return output < b->output_count && b->import->node->onnx->outputs[output].is_wanted;
}

static bool is_small(const tn_graph *graph, const tn_node *node) {
  for (size_t i = 0; i < node->input_count; i++)
    if (tn_graph_value(graph, node->inputs[i])->count > MOST_FOLDED_ELEMENTS) return false;
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i]->count > MOST_FOLDED_ELEMENTS || node->outputs[i]->dtype == TN_VARIANT) return false;
  return true;
}

static tn_status add_op(tn_onnx *b, const char *name, tn_list inputs, tn_attrs attrs, size_t count,
                        tn_tensor **outputs) {
  tn_scope *s = b->s;
  const tn_source_node *source = b->import->node;
  tn_op_use use = {.op = tn_pack_find_op(s->context, name), .attrs = attrs};
  if (!use.op) TN_TRY(tn_pack_explain(s, name));
  if (!use.op) return tn_fail(s, TN_UNSUPPORTED, "it needs the op %s, which Tenon lacks", name);
  if (use.op->replaced) use.op = use.op->replaced;
  use.name = tn_arena_printf(s, &s->work->temporary, "%s/%s", source->name, name);
  use.op_type = tn_arena_printf(s, &s->work->temporary, "%s/%s", source->op_type, name);
  TN_TRY(use.name && use.op_type ? tn_trace_issue(s, &use, inputs, count, outputs) : tn_failure(s));

  tn_graph *graph = s->trace->graph;
  uint32_t index = (uint32_t)graph->nodes.count - 1;
  bool is_constant = false;
  if (is_small(graph, graph->nodes.items[index]))
    TN_TRY(tn_fold_now(s, graph, graph->nodes.items[index], &is_constant));
  for (uint32_t i = 0; is_constant && i < count; i++)
    if (!(outputs[i] = tn_scope_adopt(s, tn_trace_symbolic(s, graph, (tn_edge){index, i})))) return tn_failure(s);
  return TN_OK;
}

/* A constant that could not be made has left its error. */
static tn_status refuse_null(tn_scope *s) {
  if (tn_error_code(s) == TN_OUT_OF_MEMORY) return TN_OUT_OF_MEMORY;
  return tn_fail(s, TN_INVALID_ARGUMENT, "an input or an attribute is missing");
}

tn_tensor *tn_onnx_op_all(tn_onnx *b, const char *op, tn_list inputs, tn_attrs attrs, size_t count,
                          tn_tensor **outputs) {
  tn_arena *temporary = &b->s->work->temporary;
  char *mark = temporary->next;
  tn_status status = b->s->trace->failure;
  for (size_t i = 0; !status && i < inputs.count; i++)
    if (!inputs.items[i]) status = refuse_null(b->s);
  if (!status) status = add_op(b, op, inputs, attrs, count, outputs);
  tn_arena_rewind(b->s->context, temporary, mark);
  if (status && count) memset(outputs, 0, count * sizeof *outputs);
  if (status) return tn_onnx_fail(b);
  return count ? outputs[0] : NULL;
}

tn_tensor *tn_onnx_op(tn_onnx *b, const char *op, tn_list inputs, tn_attrs attrs) {
  tn_tensor *output = NULL;
  return tn_onnx_op_all(b, op, inputs, attrs, 1, &output);
}

static tn_status gather_inputs(tn_onnx *b) {
  tn_scope *s = b->s;
  const tn_source_node *source = b->import->node;
  b->links = tn_arena_allocate(s, &s->work->temporary, source->link_count, sizeof *b->links);
  b->in = tn_arena_zeroed(s, &s->work->temporary, b->input_count + TN_ONNX_PLACES, sizeof *b->in);
  b->out = tn_arena_zeroed(s, &s->work->temporary, b->output_count + TN_ONNX_PLACES, sizeof *b->out);
  if (!b->links || !b->in || !b->out) return tn_failure(s);
  for (size_t i = 0; i < source->link_count; i++)
    if (!(b->links[i] = tn_scope_adopt(s, tn_trace_symbolic(s, b->import->graph, b->import->inputs[i]))))
      return tn_failure(s);
  for (size_t i = 0, given = 0; i < b->input_count; i++)
    if (source->onnx->is_given[i]) b->in[i] = b->links[given++];
  for (size_t i = 0; i < b->row->least_inputs; i++)
    if (!b->in[i]) return tn_fail(s, TN_INVALID_ARGUMENT, "its input %zu is missing", i);
  return TN_OK;
}

tn_tensor *tn_onnx_build(tn_onnx *b) {
  if (b->row->build) return b->row->build(b);
  tn_list inputs = {b->input_count, b->in};
  return strchr(b->row->text, '(') ? tn_onnx_formula(b, b->row->text, inputs)
                                   : tn_onnx_op(b, b->row->text, inputs, TN_NO_ATTRS);
}

/* Finds or adds a node, from number `first` on, whose outputs are the ONNX node's. */
static tn_status join_outputs(tn_onnx *b, size_t first, uint32_t *result) {
  size_t count = b->output_count;
  while (count > 1 && !tn_onnx_wants(b, count - 1)) count--;
  bool is_one_node = true;
  for (size_t i = 0; i < TN_MAX(count, 1); i++) {
    if (!b->out[i] && (!i || tn_onnx_wants(b, i)))
      return tn_fail(b->s, TN_UNSUPPORTED, "its output %zu is not supported", i);
    if (!b->out[i]) b->out[i] = tn_onnx_integer(b, 0);
    tn_edge edge;
    TN_TRY(tn_trace_edge(b->s->trace, b->out[i], i, &edge));
    if (!i) *result = edge.node;
    is_one_node &= edge.node >= first && edge.node == *result && edge.output == i;
  }
  if (is_one_node) return TN_OK;
  if (!tn_onnx_op(b, count > 1 ? "IdentityN" : "Identity", (tn_list){TN_MAX(count, 1), b->out}, TN_NO_ATTRS))
    return tn_failure(b->s);
  *result = (uint32_t)b->import->graph->nodes.count - 1;
  return TN_OK;
}

/* An op with bodies has taken the node's name already, since the names within them start with it. */
static tn_status name_ops(tn_onnx *b, size_t first, uint32_t result) {
  tn_graph *graph = b->import->graph;
  const tn_source_node *source = b->import->node;
  tn_node *named = (tn_node *)tn_graph_find(graph, source->name);
  for (size_t i = first; i < graph->nodes.count; i++) {
    tn_op_use *use = &graph->nodes.items[i]->use;
    if (named ? named == graph->nodes.items[i] : i == result)
      use->op_type = tn_arena_printf(b->s, &graph->arena, "%s", source->op_type);
    else if (use->op_type == use->op->def.name && use->op != b->s->context->roles[TN_ROLE_CONSTANT])
      use->op_type = tn_arena_printf(b->s, &graph->arena, "%s/%s", source->op_type, use->op_type);
    if (!use->op_type) return tn_failure(b->s);
  }
  if (named) return TN_OK;
  const char *name = tn_arena_printf(b->s, &graph->arena, "%s", source->name);
  if (!name) return tn_failure(b->s);
  graph->nodes.items[result]->use.name = name;
  return tn_table_add(b->s, &graph->names, tn_hash_text(name), result);
}

static tn_status translate(tn_onnx *b, uint32_t *result) {
  const char *refusal = b->import->node->onnx->refusal;
  if (refusal) return tn_fail(b->s, TN_UNSUPPORTED, "%s", refusal);
  size_t first = b->import->graph->nodes.count;
  TN_TRY(tn_scope_poll(b->s));
  TN_TRY(gather_inputs(b));
  b->out[0] = tn_onnx_build(b);
  TN_TRY(b->s->trace->failure);
  TN_TRY(join_outputs(b, first, result));
  return name_ops(b, first, *result);
}

static bool error_names_part(const tn_scope *s, const char *name) {
  const char *message = tn_error_message(s), *start = "node '";
  size_t skip = strlen(start), length = strlen(name);
  return !strncmp(message, start, skip) && !strncmp(message + skip, name, length) && message[skip + length] == '/';
}

tn_status tn_onnx_translate(tn_scope *s, const tn_onnx_import *import, uint32_t *result) {
  const tn_onnx_node *node = import->node->onnx;
  tn_trace trace;
  TN_TRY(tn_trace_resume(s, &trace, import->graph));
  tn_onnx b = {trace.scope, node->row, node->opset, node->input_count, node->output_count, .import = import};
  char *mark = s->work->temporary.next;
  tn_graph *graph = tn_trace_end(&trace, translate(&b, result));
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  tn_release(graph);
  if (graph) return TN_OK;
  if (error_names_part(s, import->node->name)) return tn_failure(s);
  return tn_fail_within(s, "node '%s' (%s)", import->node->name, import->node->op_type);
}
