/* The nodes that have bodies: calls of a model's functions, If, Loop and Scan. */
#include "executor/base/invariant.h"
#include "executor/run/trace.h"
#include "formats/model/import.h"
#include "formats/onnx/rows.h"
#include <tenon/op.h>

static tn_status place_arguments(sheet_import *im, tn_trace *trace, tn_list own, tn_tensor *const *captured) {
  const tn_sheet *sheet = im->reading.sheet;
  for (size_t i = 0, taken = 0; i < sheet->node_count; i++) {
    im->placed[i] = (placement){.node = TN_NO_NODE, .graph_id = im->graph->id};
    if (sheet->nodes[i].proto) continue;
    const tn_tensor *argument = taken < own.count ? own.items[taken] : captured[taken - own.count];
    tn_edge edge;
    TN_TRY(tn_trace_edge(trace, tn_onnx_value(argument) ? tn_onnx_value(argument) : argument, taken++, &edge));
    TN_ASSERT(edge.output == 0);
    im->placed[i].node = edge.node;
  }
  return TN_OK;
}

static tn_status import_nodes(sheet_import *im, tn_scope *traced, const tn_order *order, tn_tensor **results) {
  for (size_t i = 0; i < order->count; i++) TN_TRY(tn_import_node(im, order->items[i]));
  for (size_t i = 0; i < im->reading.sheet->result_count; i++) {
    tn_edge edge = {0};
    TN_TRY(tn_import_follow(im, &im->reading.sheet->results[i], &edge));
    if (!(results[i] = tn_scope_adopt(traced, tn_trace_symbolic(traced, im->graph, edge)))) return tn_failure(traced);
  }
  return TN_OK;
}

/* Adds the nodes of a body to the trace of `b->s`. Returns its results, in temporary memory; or NULL. */
static tn_tensor **run_body(const tn_onnx *b, const tn_onnx_body *body, tn_list arguments) {
  importer *shared = b->import->shared;
  tn_scope *s = shared->s;
  tn_source *source = &shared->model->source;
  sheet_import im = {shared, s, {s, source, tn_source_function(s, source, body->sheet)}, .graph = b->s->trace->graph};
  tn_tensor **results = tn_arena_allocate(s, &s->work->temporary, body->result_count, sizeof *results);
  if (!im.reading.sheet || !results || b->s->trace->failure) return NULL;
  im.placed = tn_arena_allocate(s, &im.arena, im.reading.sheet->node_count, sizeof *im.placed);
  size_t path_length = shared->path.length;
  tn_order order = {0};
  tn_status status = im.placed ? tn_walk(&im.reading, NULL, &order) : tn_failure(s);
  if (!status) status = tn_append_callee_label(s, &shared->path, NULL, &(tn_callee){body->sheet, body->attr, false, 0});
  if (!status) status = place_arguments(&im, b->s->trace, arguments, b->links + body->first_capture);
  if (!status) status = import_nodes(&im, b->s, &order, results);
  shared->path.length = path_length;
  tn_free(s->context, order.items);
  tn_arena_free(s->context, &im.arena);
  return status ? NULL : results;
}

/* The body in that attribute, which must take `own_count` values and give at least `result_count`; or NULL. */
static const tn_onnx_body *find_body(tn_onnx *b, const char *attr, size_t own_count, size_t result_count) {
  const tn_onnx_node *node = b->import->node->onnx;
  for (const tn_onnx_body *body = node->bodies; body < node->bodies + node->body_count; body++) {
    if (strcmp(body->attr, attr) != 0) continue;
    if (body->own_count == own_count && body->result_count >= result_count) return body;
    tn_onnx_invalid(b, "'%s' has %zu inputs and %zu outputs, but needs %zu and %zu", body->sheet, body->own_count,
                    body->result_count, own_count, result_count);
    return NULL;
  }
  tn_onnx_invalid(b, "the graph '%s' is missing", attr);
  return NULL;
}

/* What a traced body needs to know. */
typedef struct branches {
  const tn_onnx *b;
  const tn_onnx_body *first, *second;
} branches;

static tn_status run_branch(tn_scope *s, tn_onnx b, const tn_onnx_body *body, tn_tensor **outputs) {
  b.s = s;
  tn_tensor **results = run_body(&b, body, (tn_list){body->own_count, b.links});
  if (results) memcpy(outputs, results, b.output_count * sizeof *results);
  return results ? TN_OK : tn_failure(s);
}

static tn_status run_first(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  return run_branch(s, *((branches *)user)->b, ((branches *)user)->first, outputs);
}

static tn_status run_second(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  return run_branch(s, *((branches *)user)->b, ((branches *)user)->second, outputs);
}

static tn_status issue_call(tn_onnx *b, tn_graph *graph, tn_tensor *condition, const tn_captures *captures) {
  tn_scope *s = b->s;
  size_t count = graph->outputs.count, lead = condition != NULL;
  tn_dtype *types = tn_arena_allocate(s, &s->work->temporary, count, sizeof *types);
  tn_tensor **inputs = tn_arena_allocate(s, &s->work->temporary, 1 + captures->values.count, sizeof *inputs);
  if (!types || !inputs) return tn_failure(s);
  for (size_t i = 0; i < count; i++) types[i] = graph->outputs.items[i].spec->dtype;
  inputs[0] = condition;
  for (size_t i = 0; i < captures->values.count; i++) inputs[lead + i] = captures->values.items[i];
  tn_attr attrs[] = {tn_attr_list("Tout", TN_ATTR_TYPE, count, types), tn_attr_graph(lead ? "then_branch" : "f", graph),
                     tn_attr_graph("else_branch", graph)};
  const char *op = graph->is_stateful ? "StatefulPartitionedCall" : "PartitionedCall";
  TN_TRY(tn_op_name_next(s, b->import->node->name));
  TN_TRY(tn_op_call(s, lead ? "If" : op, (tn_list){lead + captures->values.count, inputs}, (tn_attrs){2 + lead, attrs},
                    count, b->out));
  tn_node *node = s->trace->graph->nodes.items[s->trace->graph->nodes.count - 1];
  for (size_t i = 0; i < count; i++) {
    tn_tensor *value = tn_graph_value(graph, graph->outputs.items[i].edge);
    if (!value->data) continue;
    tn_release(node->outputs[i]);
    node->outputs[i] = tn_retain(value);
  }
  return TN_OK;
}

/* Runs a body that is sure to be run: a function, or the branch that a constant condition takes. */
static tn_tensor *call_body(tn_onnx *b, const tn_onnx_body *body, tn_tensor *condition) {
  if (!body) return NULL;
  tn_captures captures = {.outer = b->s->trace};
  tn_graph *graph = tn_trace_body(b->s, body->sheet, run_first, &(branches){b, body, NULL}, TN_NO_TENSORS,
                                  b->output_count, &captures);
  tn_status status = graph ? issue_call(b, graph, condition, &captures) : tn_failure(b->s);
  tn_release(graph);
  tn_captures_free(b->s->context, &captures);
  return status ? tn_onnx_fail(b) : b->out[0];
}

static tn_tensor *call_function(tn_onnx *b) {
  return call_body(b, find_body(b, "f", b->import->node->link_count, b->output_count), NULL);
}

const tn_onnx_row tn_onnx_call_row = {"", 1, 0, NULL, call_function};

/* Makes the dimensions of all that the bodies take unknown. False if none was known. */
static bool forget_dims(tn_onnx *b) {
  bool changed = false;
  for (size_t i = 0; i < b->import->node->link_count; i++) {
    tn_shape shape = b->links[i]->shape;
    for (int axis = 0; !tn_onnx_value(b->links[i]) && axis < shape.rank; axis++) {
      changed |= shape.dims[axis] >= 0;
      ((int64_t *)shape.dims)[axis] = TN_UNKNOWN;
      b->links[i]->count = 0;
    }
  }
  return changed;
}

static tn_status issue_if(tn_onnx *b, tn_tensor *condition, branches *both) {
  TN_TRY(tn_op_name_next(b->s, b->import->node->name));
  return tn_if(b->s, condition, run_first, run_second, both, TN_NO_TENSORS, b->output_count, b->out);
}

static tn_tensor *branch(tn_onnx *b) {
  branches both = {b, find_body(b, "then_branch", 0, b->output_count), find_body(b, "else_branch", 0, b->output_count)};
  tn_tensor *condition = tn_onnx_scalar(b, b->in[0]);
  if (!both.first || !both.second || !condition) return NULL;
  const tn_tensor *known = tn_onnx_value(condition);
  /* The condition is given as a constant, so that the graph never takes the one branch for the other. */
  if (known) return call_body(b, tn_tensor_number(known, 0) != 0 ? both.first : both.second, (tn_tensor *)known);
  /* A branch may be meant for other shapes than these, and must then fail only if it is taken. */
  if (issue_if(b, condition, &both) == TN_INVALID_ARGUMENT && forget_dims(b)) {
    tn_trace_forgive(b->s->trace);
    issue_if(b, condition, &both); /* a failure stays with the trace */
  }
  return b->out[0];
}

static const tn_onnx_row rows[] = {
    {"If", 1, 1, NULL, branch},
};

TN_ONNX_ROWS(tn_onnx_control_rows, rows);
