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
  size_t limit = im->s->context->options.max_nodes;
  im->shared->body_nodes += order->count + 1;
  if (im->shared->body_nodes > limit)
    return tn_fail(im->s, TN_LIMIT_EXCEEDED,
                   "following the shapes through its bodies takes more than %zu nodes (max_nodes)", limit);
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
  tn_tensor **results; /* specs of what the last one gave; may be NULL */
} branches;

/* A spec that outlasts the body's scope. */
static tn_status remember(const tn_onnx *b, const tn_tensor *result, tn_tensor **spec) {
  *spec = tn_scope_adopt(b->s, tn_spec_like(b->s, result, result->shape));
  return *spec ? TN_OK : tn_failure(b->s);
}

/* Our ops with bodies forget what a sequence holds. */
static tn_tensor *like_result(tn_onnx *b, tn_tensor *output, const tn_tensor *result) {
  return result && result->dtype == TN_VARIANT ? tn_onnx_holding(b, output, tn_tensor_content(result)) : output;
}

static tn_status run_branch(tn_scope *s, const branches *both, const tn_onnx_body *body, tn_tensor **outputs) {
  tn_onnx b = *both->b;
  b.s = s;
  tn_tensor **results = run_body(&b, body, (tn_list){body->own_count, b.links});
  if (!results) return tn_failure(s);
  memcpy(outputs, results, b.output_count * sizeof *results);
  for (size_t i = 0; both->results && i < b.output_count; i++) TN_TRY(remember(both->b, results[i], &both->results[i]));
  return TN_OK;
}

static tn_status run_first(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  return run_branch(s, user, ((branches *)user)->first, outputs);
}

static tn_status run_second(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  return run_branch(s, user, ((branches *)user)->second, outputs);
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
  tn_graph *graph = tn_trace_body(b->s, body->sheet, run_first, &(branches){b, body, NULL, NULL}, TN_NO_TENSORS,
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

static tn_tensor **new_tensors(tn_onnx *b, size_t count) {
  tn_tensor **tensors = tn_arena_zeroed(b->s, &b->s->work->temporary, count, sizeof *tensors);
  if (!tensors) tn_onnx_fail(b);
  return tensors;
}

static tn_status issue_if(tn_onnx *b, tn_tensor *condition, branches *both) {
  TN_TRY(tn_op_name_next(b->s, b->import->node->name));
  return tn_if(b->s, condition, run_first, run_second, both, TN_NO_TENSORS, b->output_count, b->out);
}

static tn_tensor *branch(tn_onnx *b) {
  branches both = {b, find_body(b, "then_branch", 0, b->output_count), find_body(b, "else_branch", 0, b->output_count),
                   new_tensors(b, b->output_count)};
  tn_tensor *condition = tn_onnx_scalar(b, b->in[0]);
  if (!both.first || !both.second || !both.results || !condition) return NULL;
  const tn_tensor *known = tn_onnx_value(condition);
  /* The condition is given as a constant, so that the graph never takes the one branch for the other. */
  if (known) return call_body(b, tn_tensor_number(known, 0) != 0 ? both.first : both.second, (tn_tensor *)known);
  /* A branch may be meant for other shapes than these, and must then fail only if it is taken. */
  if (issue_if(b, condition, &both) == TN_INVALID_ARGUMENT && forget_dims(b)) {
    tn_trace_forgive(b->s->trace);
    issue_if(b, condition, &both); /* a failure stays with the trace */
  }
  for (size_t i = 0; i < b->output_count; i++) b->out[i] = like_result(b, b->out[i], both.results[i]);
  return b->out[0];
}

/* A Loop or a Scan as a While, whose state is these two, the carried values, and a list for each output that grows. */
enum { TURN, GOES_ON, FIRST_CARRIED };

typedef struct loop {
  const tn_onnx *b;
  const tn_onnx_body *body;
  size_t carried_count, list_count;
  tn_tensor *turn_count; /* NULL for no limit */
  bool has_condition;
  tn_list scanned;     /* of a Scan, each with its axis first */
  tn_tensor **results; /* specs of the carried values and the lists' items, from the last trace */
} loop;

static tn_status loop_goes_on(tn_scope *s, tn_list state, tn_tensor **answer, void *user) {
  const loop *l = user;
  tn_onnx b = *l->b;
  b.s = s;
  *answer = state.items[GOES_ON];
  if (l->turn_count) *answer = FORMULA(&b, "LogicalAnd($0, Less($1, $2))", *answer, state.items[TURN], l->turn_count);
  return s->trace->failure;
}

/* Runs the body once. Returns the carried values and the new items, and stores the condition. */
static tn_tensor **run_turn(tn_onnx *b, const loop *l, tn_list state, tn_tensor **goes_on) {
  tn_tensor **arguments = new_tensors(b, l->body->own_count);
  if (!arguments) return NULL;
  size_t skipped = l->scanned.count ? FIRST_CARRIED : 0, count = FIRST_CARRIED + l->carried_count - skipped;
  memcpy(arguments, state.items + skipped, count * sizeof *arguments);
  for (size_t i = 0; i < l->scanned.count; i++)
    arguments[count++] = FORMULA(b, "GatherV2($0, $1, #0)", l->scanned.items[i], state.items[TURN]);
  tn_tensor **results = run_body(b, l->body, (tn_list){count, arguments});
  if (!results) return NULL;
  *goes_on = l->has_condition ? tn_onnx_scalar(b, results[0]) : state.items[GOES_ON];
  results += !l->scanned.count;
  for (size_t i = 0; i < l->carried_count + l->list_count; i++)
    if (remember(l->b, results[i], &l->results[i]) != TN_OK) return NULL;
  return results;
}

/* With no lists in the state, it only finds out the types of their items. */
static tn_status loop_turn(tn_scope *s, tn_list state, tn_tensor **next, void *user) {
  const loop *l = user;
  tn_onnx b = *l->b;
  b.s = s;
  tn_tensor **results = run_turn(&b, l, state, &next[GOES_ON]);
  if (!results) return tn_failure(s);
  next[TURN] = FORMULA(&b, "AddV2($0, 1)", state.items[TURN]);
  for (size_t i = FIRST_CARRIED; i < state.count; i++, results++)
    next[i] = i < FIRST_CARRIED + l->carried_count ? *results : OP(&b, "TensorListPushBack", state.items[i], *results);
  return s->trace->failure;
}

static tn_status probe_turn(tn_onnx *b, loop *l, tn_list state) {
  tn_captures captures = {.outer = b->s->trace};
  tn_graph *probe = tn_trace_body(b->s, "body", loop_turn, l, state, state.count, &captures);
  tn_release(probe);
  tn_captures_free(b->s->context, &captures);
  return probe ? TN_OK : tn_failure(b->s);
}

static tn_tensor *run_loop(tn_onnx *b, loop *l, tn_tensor *condition, tn_tensor *const *carried) {
  size_t first_list = FIRST_CARRIED + l->carried_count;
  l->list_count = b->output_count - TN_MIN(b->output_count, l->carried_count);
  tn_tensor **state = new_tensors(b, first_list + l->list_count);
  if (!state || !(l->results = new_tensors(b, l->carried_count + l->list_count)) || b->s->trace->failure) return NULL;
  state[TURN] = tn_onnx_integer(b, 0);
  state[GOES_ON] = condition ? tn_onnx_scalar(b, condition) : tn_tensor_scalar(b->s, TN_BOOL, 1);
  for (size_t i = 0; i < l->carried_count; i++)
    if (!(state[FIRST_CARRIED + i] = carried[i]))
      return tn_onnx_invalid(b, "the first value of carried value %zu is missing", i);
  if (l->list_count && probe_turn(b, l, (tn_list){first_list, state})) return tn_onnx_fail(b);
  for (size_t i = 0; i < l->list_count; i++)
    state[first_list + i] = tn_onnx_empty_list(b, l->results[l->carried_count + i]->dtype);
  if (tn_op_name_next(b->s, b->import->node->name) ||
      tn_while(b->s, loop_goes_on, loop_turn, l, (tn_list){first_list + l->list_count, state}, state))
    return tn_onnx_fail(b);
  for (size_t i = 0; i < b->output_count; i++)
    b->out[i] = (i < l->carried_count ? like_result(b, state[FIRST_CARRIED + i], l->results[i])
                                      : tn_onnx_stack(b, state[FIRST_CARRIED + i], l->results[i]));
  return b->out[0];
}

static tn_tensor *repeat(tn_onnx *b) {
  loop l = {b, .carried_count = TN_MAX(b->input_count, 2) - 2, .has_condition = b->in[1] != NULL};
  l.body = find_body(b, "body", FIRST_CARRIED + l.carried_count, 1 + TN_MAX(l.carried_count, b->output_count));
  if (b->in[0]) l.turn_count = tn_onnx_scalar(b, b->in[0]);
  return run_loop(b, &l, b->in[1], b->in + 2);
}

/* An item of a list of a Scan's, in which all are 0 by default. */
static int64_t setting(tn_onnx *b, const char *name, size_t index) {
  tn_shape list = tn_onnx_ints(b, name);
  return index < (size_t)list.rank ? list.dims[index] : 0;
}

static tn_tensor *scan_from(tn_onnx *b, const char *directions) {
  int64_t count = tn_onnx_int(b, "num_scan_inputs", 0);
  if (count < 1 || (uint64_t)count > b->input_count) return tn_onnx_invalid(b, "num_scan_inputs is out of range");
  loop l = {b, .carried_count = b->input_count - (size_t)count};
  l.body = find_body(b, "body", b->input_count, TN_MAX(l.carried_count, b->output_count));
  tn_tensor **scanned = b->in + l.carried_count;
  for (size_t i = 0; i < (size_t)count; i++) {
    scanned[i] = tn_onnx_move_axis(b, scanned[i], setting(b, "scan_input_axes", i), 0);
    if (setting(b, directions, i)) scanned[i] = FORMULA(b, "ReverseV2($0, [0])", scanned[i]);
    /* So an input that is shorter than another is read past its end, and fails. */
    tn_tensor *length = tn_onnx_dim(b, scanned[i], 0);
    l.turn_count = i ? OP(b, "Maximum", l.turn_count, length) : length;
  }
  l.scanned = (tn_list){(size_t)count, scanned};
  if (!run_loop(b, &l, NULL, b->in)) return NULL;
  for (size_t i = 0; i < l.list_count; i++) {
    tn_tensor **output = &b->out[l.carried_count + i];
    if (setting(b, "scan_output_directions", i)) *output = FORMULA(b, "ReverseV2($0, [0])", *output);
    *output = tn_onnx_move_axis(b, *output, 0, setting(b, "scan_output_axes", i));
  }
  return b->out[0];
}

static tn_tensor *scan(tn_onnx *b) { return scan_from(b, "scan_input_directions"); }

/* In opset 8 all tensors have a batch in front, and the first input is the sequences' lengths. */
static tn_tensor *scan_batch_of_one(tn_onnx *b) {
  if (b->in[0] || !b->input_count) return tn_onnx_refuse(b, "sequence_lens is not supported");
  b->in++;
  b->input_count--;
  for (size_t i = 0; i < b->input_count; i++) {
    if (b->in[i] && b->in[i]->shape.rank > 0 && b->in[i]->shape.dims[0] > 1)
      return tn_onnx_refuse(b, "in opset 8, only a batch of one is supported");
    b->in[i] = tn_onnx_squeeze(b, b->in[i], 0);
  }
  if (!scan_from(b, "directions")) return NULL;
  for (size_t i = 0; i < b->output_count; i++) b->out[i] = FORMULA(b, "ExpandDims($0, #0)", b->out[i]);
  return b->out[0];
}

static const tn_onnx_row rows[] = {
    {"If", 1, 1, NULL, branch},
    {"Loop", 1, 0, NULL, repeat},
    {"Scan", 8, 0, NULL, scan_batch_of_one},
    {"Scan", 9, 1, NULL, scan},
};

TN_ONNX_ROWS(tn_onnx_control_rows, rows);
