/* From a file's nodes to a graph. */
#include "formats/model/import.h"
#include "formats/model/tables.h"
#include "formats/onnx/onnx.h"
#include "ops/host/host.h"
#include <string.h>
#include <tenon/engine.h>

/* A node on its way into the graph. */
typedef struct draft {
  uint32_t number;
  tn_source_node *node;
  tn_node_kind kind;
  const tn_op *op;
  tn_edge *inputs;
  uint32_t *controls;
  size_t control_count;
  tn_attr *attrs;
  size_t attr_count;
} draft;

enum { MOST_ADDED_ATTRS = 4 };

static tn_graph *import_sheet(importer *shared, tn_sheet *sheet, const tn_cut *cut, const tn_order *order);

/* Puts the node in front of the error. */
static tn_status blame(const sheet_import *im, const tn_source_node *node) {
  return tn_fail_within(im->s, "node '%s' (%s)", node->name, node->op_type);
}

static tn_graph *import_function(importer *shared, tn_sheet *sheet) {
  tn_scope *s = shared->s;
  if (shared->depth >= s->context->options.max_nesting) {
    tn_fail(s, TN_LIMIT_EXCEEDED, "functions nest deeper than the limit of %d (max_nesting) at '%s'",
            s->context->options.max_nesting, sheet->name);
    return NULL;
  }
  tn_order order = {0};
  tn_graph *graph = NULL;
  shared->depth++;
  if (tn_walk(&(tn_reading){s, &shared->model->source, sheet}, NULL, &order) == TN_OK)
    graph = import_sheet(shared, sheet, NULL, &order);
  shared->depth--;
  tn_free(s->context, order.items);
  return graph;
}

/* The graph lasts until the calling node has been added. */
static tn_status import_callee(sheet_import *im, const tn_op *op, const tn_callee *callee, tn_graph **graph) {
  importer *shared = im->shared;
  tn_sheet *sheet = tn_source_function(im->s, im->reading.source, callee->function);
  if (!sheet) return tn_failure(im->s);
  size_t path_length = shared->path.length;
  TN_TRY(tn_append_callee_label(im->s, &shared->path, op, callee));
  bool is_special = tn_bindings_reach_into(shared->bindings, tn_text_string(&shared->path));
  *graph = is_special ? NULL : shared->functions[sheet->number];
  if (!*graph) *graph = import_function(shared, sheet);
  shared->path.length = path_length;
  if (!*graph) return tn_failure(im->s);
  if (is_special) return tn_arena_defer(im->s, &im->arena, *graph, tn_release_object);
  shared->functions[sheet->number] = *graph;
  return TN_OK;
}

static size_t count_functions(const TnPb__AttrValue *value) {
  if (value && value->value_case == TN_PB__ATTR_VALUE__VALUE_LIST) return value->list->n_func;
  return value && value->value_case == TN_PB__ATTR_VALUE__VALUE_FUNC;
}

static tn_status import_function_attr(sheet_import *im, const tn_op *op, const TnPb__Attr *proto, tn_attr *attr) {
  bool is_list = proto->value->value_case == TN_PB__ATTR_VALUE__VALUE_LIST;
  size_t count = count_functions(proto->value);
  tn_graph **graphs = tn_arena_zeroed(im->s, &im->arena, count, sizeof *graphs);
  if (!graphs) return tn_failure(im->s);
  for (size_t i = 0; i < count; i++) {
    const TnPb__FunctionName *function = is_list ? proto->value->list->func[i] : proto->value->func;
    TN_TRY(import_callee(im, op, &(tn_callee){function->name, proto->key, is_list, i}, &graphs[i]));
  }
  *attr = is_list ? tn_attr_list(proto->key, TN_ATTR_GRAPH, count, graphs) : tn_attr_graph(proto->key, graphs[0]);
  return TN_OK;
}

/* TensorFlow's own name for a node's maximum batch, where one below 1 means none. */
static bool is_tensorflow_max_batch(const tn_source_node *node, const TnPb__Attr *proto) {
  const TnPb__AttrValue *value =
      strcmp(proto->key, "_tftrt_op_max_batch_size") ? NULL : TN_SOURCE_ATTR(node, proto->key, I);
  return value && value->i > 0 && !tn_source_attr(node, TN_ATTR_MAX_BATCH);
}

static tn_status import_attrs(sheet_import *im, draft *d, bool is_bound) {
  bool takes_any = !d->op || is_bound || d->op->def.flags & TN_OP_ANY_ATTRS;
  for (size_t i = 0; d->node->onnx && i < d->node->onnx->attrs.count; i++)
    d->attrs[d->attr_count++] = d->node->onnx->attrs.items[i];
  for (size_t i = 0, count = tn_plugin_attr_count(d->node); i < count; i++)
    TN_TRY(tn_plugin_attr(im->s, &im->arena, d->node, i, &d->attrs[d->attr_count++]));
  for (size_t i = 0; !d->node->onnx && i < d->node->proto->n_attr; i++) {
    const TnPb__Attr *proto = d->node->proto->attr[i];
    if (is_tensorflow_max_batch(d->node, proto))
      d->attrs[d->attr_count++] = tn_attr_int(TN_ATTR_MAX_BATCH, TN_SOURCE_ATTR(d->node, proto->key, I)->i);
    if (proto->key[0] == '_' && strcmp(proto->key, TN_ATTR_MAX_BATCH) != 0) continue;
    const tn_attr_def *def = d->op ? tn_op_attr_def(d->op, proto->key) : NULL;
    tn_attr *attr = &d->attrs[d->attr_count];
    if (!def && !takes_any && proto->key[0] != '_') {
      tn_warn(im->s, "node '%s' (%s): the unknown attr '%s' is ignored", d->node->name, d->node->op_type, proto->key);
      continue;
    }
    if (count_functions(proto->value)) {
      if (is_bound) continue;
      TN_TRY(import_function_attr(im, d->op, proto, attr));
    } else if (tn_source_is(d->node, "Const") && !strcmp(proto->key, "value")) {
      *attr = tn_attr_tensor(proto->key, tn_source_constant(im->s, im->reading.source, d->node));
      if (!attr->as.tensor) return tn_failure(im->s);
    } else {
      TN_TRY(tn_attr_from_proto(im->s, im->reading.source, &im->arena, proto, def, attr));
      if (attr->kind == TN_ATTR_FLOAT) tn_restore_exact_floats(d->node, attr);
    }
    d->attr_count++;
  }
  if (!is_bound) TN_TRY(tn_model_tie_node(&im->reading, im->shared->model, d->node, d->op, d->attrs, &d->attr_count));
  /* A host may read an attr that the file leaves at its default. */
  for (size_t i = 0; is_bound && d->op && i < d->op->attr_count; i++)
    if (d->op->attrs[i].has_default && !tn_source_attr(d->node, d->op->attrs[i].value.name))
      d->attrs[d->attr_count++] = d->op->attrs[i].value;
  return TN_OK;
}

static tn_node_def def_of(const draft *d, const tn_op *op) {
  return (tn_node_def){.use = {op, d->node->op_type, d->node->name, {d->attr_count, d->attrs}},
                       .inputs = d->inputs,
                       .input_count = d->node->input_count,
                       .controls = d->controls,
                       .control_count = d->control_count};
}

static tn_status add_as(sheet_import *im, const draft *d, const char *op_type) {
  tn_node_def def = def_of(d, tn_registry_require(im->s, op_type));
  return def.use.op ? tn_graph_add(im->s, im->graph, &def, &im->placed[d->number].node) : tn_failure(im->s);
}

static tn_attr type_of(const sheet_import *im, const placement *variable) {
  return tn_attr_type("dtype", tn_tensor_content(tn_graph_value(im->graph, (tn_edge){variable->node, 0}))->dtype);
}

/* The accesses to a variable are chained, so that their order survives saving. */
static void wait_for_last_access(const placement *variable, draft *d) {
  if (variable->last_access != variable->node) d->controls[d->control_count++] = variable->last_access;
}

/* Reads a first-generation variable for one consumer, after all that the consumer waits for. */
static tn_status read_reference(sheet_import *im, placement *variable, const draft *consumer, tn_edge *edge) {
  TN_TRY(tn_import_borrow(im, variable));
  uint32_t only_control;
  draft waits = consumer ? *consumer : (draft){.controls = &only_control};
  wait_for_last_access(variable, &waits);
  const char *name =
      tn_arena_printf(im->s, &im->arena, "%s/snapshot", im->graph->nodes.items[variable->node]->use.name);
  tn_attr dtype = type_of(im, variable);
  tn_node_def def = {.use = {tn_registry_require(im->s, "ReadVariableOp"), NULL, name, {1, &dtype}},
                     .inputs = &(tn_edge){variable->node, 0},
                     .input_count = 1,
                     .controls = waits.controls,
                     .control_count = waits.control_count};
  TN_TRY(name && def.use.op ? tn_graph_add(im->s, im->graph, &def, &variable->last_access) : tn_failure(im->s));
  *edge = (tn_edge){variable->last_access, 0};
  return TN_OK;
}

/* A missing op that was saved from inside a function lists the names that its outputs had there, as "arg:index". */
static bool find_saved_output_name(sheet_import *im, const tn_link *link, const char **arg, size_t *index) {
  const TnPb__AttrValue *names = TN_SOURCE_ATTR(&im->reading.sheet->nodes[link->node], TN_ATTR_OUTPUT_NAMES, LIST);
  if (link->arg || !names || link->index >= names->list->n_s) return true;
  tn_string name = tn_string_of(names->list->s[link->index]);
  const char *colon = memrchr(name.bytes, ':', name.length);
  if (!colon) return true;
  *index = 0;
  for (const char *digit = colon + 1; digit < name.bytes + name.length; digit++)
    *index = *index * 10 + (size_t)(*digit - '0');
  *arg = tn_arena_text(im->s, &im->arena, name.bytes, (size_t)(colon - name.bytes));
  return *arg;
}

static uint32_t find_feed(const sheet_import *im, const tn_link *link) {
  return im->placed[link->node].is_fed ? tn_cut_find_feed(im->cut, link->node, link->index) : TN_NO_NODE;
}

/* The value that a link reads. `consumer` is NULL for an output of the graph. */
static tn_status follow(sheet_import *im, const tn_link *link, const draft *consumer, tn_edge *edge) {
  uint32_t feed = find_feed(im, link);
  if (feed != TN_NO_NODE && im->enclosure) return tn_import_capture(im, link, edge);
  if (feed != TN_NO_NODE) {
    *edge = im->graph->inputs.items[feed].edge;
    return TN_OK;
  }
  const placement *place = &im->placed[link->node];
  if (place->node == TN_NO_NODE || link->is_control)
    return tn_fail(im->s, TN_INVALID_ARGUMENT, "'%s' gives no value", link->text);
  bool is_outside = place->graph_id != im->graph->id;
  bool must_read =
      place->variable && (place->is_reference || is_outside || place->variable->last_assignment > place->node);
  if (must_read && (link->index == 0 || place->is_switch)) return read_reference(im, place->variable, consumer, edge);
  if (is_outside) return tn_import_capture(im, link, edge);

  const tn_node *made = im->graph->nodes.items[place->node];
  *edge = (tn_edge){place->node, place->is_switch ? 0 : tn_source_output_of(&im->reading, link)};
  if (place->has_host_outputs) {
    const char *arg = link->arg;
    size_t index = link->index;
    if (!find_saved_output_name(im, link, &arg, &index)) return tn_failure(im->s);
    if (arg) TN_TRY(tn_host_find_output(im->s, made, arg, index, &edge->output));
  }
  if (edge->output < made->output_count) return TN_OK;
  return tn_fail(im->s, TN_NOT_FOUND, "there is no tensor '%s': node '%s' (%s) has %u output%s", link->text,
                 made->use.name, made->use.op_type, made->output_count, made->output_count == 1 ? "" : "s");
}

tn_status tn_import_follow(sheet_import *im, const tn_link *link, tn_edge *edge) {
  return follow(im, link, NULL, edge);
}

uint32_t tn_import_control(const sheet_import *im, const tn_link *link) {
  bool is_here = link->node != TN_NO_NODE && im->placed[link->node].graph_id == im->graph->id;
  return is_here ? im->placed[link->node].node : TN_NO_NODE;
}

static tn_status follow_to_variable(sheet_import *im, draft *d) {
  const tn_link *link = &d->node->links[0];
  const placement *place = &im->placed[link->node];
  if (!place->is_reference || find_feed(im, link) != TN_NO_NODE)
    return tn_fail(im->s, TN_INVALID_ARGUMENT, "the input '%s' must be a variable, and must not be fed", link->text);
  TN_TRY(tn_import_borrow(im, place->variable));
  d->inputs[0] = (tn_edge){place->variable->node, 0};
  return TN_OK;
}

static tn_status import_links(sheet_import *im, draft *d, bool is_bound) {
  const tn_source_node *node = d->node;
  for (uint32_t i = node->input_count; i < node->link_count; i++) {
    uint32_t control = tn_import_control(im, &node->links[i]);
    if (control != TN_NO_NODE) d->controls[d->control_count++] = control;
  }
  for (uint32_t i = 0; i < node->input_count; i++) {
    if (node->links[i].node == TN_NO_NODE)
      return tn_fail(im->s, TN_NOT_FOUND, "the input '%s' is dangling", node->links[i].text);
    TN_TRY(i == 0 && d->kind == TN_NODE_REFERENCE && !is_bound ? follow_to_variable(im, d)
                                                               : follow(im, &node->links[i], d, &d->inputs[i]));
  }
  return TN_OK;
}

static tn_status import_variable(sheet_import *im, uint32_t number) {
  const tn_source_node *node = &im->reading.sheet->nodes[number];
  placement *place = &im->placed[number];
  const tn_tensor *handle = tn_model_variable_of(im->s, im->shared->model, im->reading.sheet, node);
  if (!handle) return blame(im, node);
  tn_edge edge;
  TN_TRY(tn_graph_add_constant(im->s, im->graph, node->name, handle, &edge));
  place->node = place->last_access = edge.node;
  if (tn_source_is(node, "VarHandleOp")) return TN_OK;
  place->is_reference = true;
  place->variable = place;
  place->handle = handle;
  const char *op_type = tn_source_is(node, "Variable") ? "Variable" : "VariableV2";
  im->graph->nodes.items[place->node]->use.op_type = op_type;
  return TN_OK;
}

/* Those of the node's attrs that its twin declares too. The types follow from the inputs. */
static tn_status take_twin_attrs(sheet_import *im, draft *d, const char *twin) {
  const tn_op *op = tn_registry_require(im->s, twin);
  if (!op) return tn_failure(im->s);
  for (size_t i = 0; i < d->node->proto->n_attr; i++) {
    const TnPb__Attr *proto = d->node->proto->attr[i];
    const tn_attr_def *def = tn_op_attr_def(op, proto->key);
    if (def && !def->is_inferred &&
        tn_attr_from_proto(im->s, im->reading.source, &im->arena, proto, def, &d->attrs[d->attr_count++]))
      return blame(im, d->node);
  }
  return TN_OK;
}

static tn_status import_reference_op(sheet_import *im, draft *d) {
  const char *twin = tn_source_resource_twin(d->node);
  if (!d->node->input_count) return add_as(im, d, twin); /* which refuses it */
  placement *place = &im->placed[d->number], *variable = im->placed[d->node->links[0].node].variable;
  bool assigns = !tn_source_is(d->node, "IsVariableInitialized");
  TN_TRY(take_twin_attrs(im, d, twin));
  wait_for_last_access(variable, d);
  TN_TRY(add_as(im, d, twin));
  variable->last_access = place->node;
  if (!assigns) return TN_OK;
  variable->last_assignment = place->node;
  place->is_reference = true;
  place->variable = variable;
  return TN_OK;
}

static tn_status import_direct_call(sheet_import *im, draft *d) {
  tn_graph *callee = NULL;
  if (import_callee(im, NULL, &(tn_callee){.function = d->node->op_type, .attr = "f"}, &callee) != TN_OK)
    return blame(im, d->node);
  tn_dtype *types = tn_arena_allocate(im->s, &im->arena, callee->outputs.count, sizeof *types);
  if (!types) return tn_failure(im->s);
  for (size_t i = 0; i < callee->outputs.count; i++) types[i] = callee->outputs.items[i].spec->dtype;
  d->attrs[d->attr_count++] = tn_attr_graph("f", callee);
  d->attrs[d->attr_count++] = tn_attr_list("Tout", TN_ATTR_TYPE, callee->outputs.count, types);
  return add_as(im, d, callee->is_stateful ? "StatefulPartitionedCall" : "PartitionedCall");
}

static tn_status declare_outputs(sheet_import *im, const draft *d, bool for_kernel, tn_declared_types *declared) {
  size_t count = TN_MAX(tn_source_output_count(&im->reading, d->number), for_kernel && d->node->input_count);
  for (size_t i = 0; d->kind == TN_NODE_MISSING && im->cut && i < im->cut->fetches.count; i++)
    if (im->cut->fetches.items[i].node == d->number) count = TN_MAX(count, im->cut->fetches.items[i].output + 1);
  tn_dtype *types = tn_arena_allocate(im->s, &im->arena, count, sizeof *types);
  if (!types) return tn_failure(im->s);
  for (size_t i = 0; i < count; i++) {
    types[i] = tn_source_output_type(&im->reading, d->number, i);
    /* Nothing that is known reads such an output, so any type will do. */
    if (!types[i] && (for_kernel || d->node->onnx) && d->node->input_count)
      types[i] = tn_graph_value(im->graph, d->inputs[0])->dtype;
    if (!types[i] && (d->kind == TN_NODE_MISSING || d->node->onnx)) types[i] = TN_FLOAT32;
    if (!types[i]) {
      tn_fail(im->s, TN_UNSUPPORTED, "the type of output %zu is missing or not supported", i);
      return blame(im, d->node);
    }
  }
  *declared = (tn_declared_types){count, types};
  return TN_OK;
}

static tn_status import_bound(sheet_import *im, draft *d, const tn_host *host) {
  tn_string saved = tn_source_string(d->node, TN_ATTR_PROTOTYPE);
  if (saved.length) {
    const char *prototype = tn_arena_text(im->s, &im->arena, saved.bytes, saved.length);
    if (!prototype || tn_check_saved_format(im->s, d->node) != TN_OK ||
        tn_host_match_prototype(im->s, host, prototype) != TN_OK)
      return blame(im, d->node);
  }
  placement *place = &im->placed[d->number];
  place->has_host_outputs = d->node->onnx ? !tn_onnx_declares_outputs(d->node->onnx) : d->kind == TN_NODE_MISSING;
  tn_declared_types declared = {0};
  /* A kernel has no types of its own, so it takes what the node's readers tell. */
  bool for_kernel = place->has_host_outputs && tn_host_is_kernel(host) && !tn_source_attr(d->node, "Tout");
  bool is_declared = for_kernel || !place->has_host_outputs;
  if (is_declared) TN_TRY(declare_outputs(im, d, for_kernel, &declared));
  tn_node_def def = def_of(d, NULL);
  return tn_host_add_node(im->s, im->graph, host, &def, is_declared ? &declared : NULL, &place->node);
}

static tn_status run_unbound(tn_call *call) {
  return tn_call_fail(call, TN_FAILED_PRECONDITION, "no function is bound to this host node or missing op");
}

/* Keeps the names by which a function reads a missing op's outputs, for saving. */
static tn_status keep_output_names(sheet_import *im, draft *d, size_t count) {
  tn_string *names = tn_arena_zeroed(im->s, &im->arena, count, sizeof *names);
  if (!names) return tn_failure(im->s);
  const TnPb__AttrValue *saved = TN_SOURCE_ATTR(d->node, TN_ATTR_OUTPUT_NAMES, LIST);
  size_t named = saved && im->cut ? TN_MIN(count, saved->list->n_s) : 0;
  for (size_t i = 0; i < named; i++) names[i] = tn_string_of(saved->list->s[i]);
  for (const tn_link *link = d->node->readers; link; link = link->next) {
    uint32_t output = link->arg ? tn_source_output_of(&im->reading, link) : TN_NO_NODE;
    if (output >= count || names[output].length) continue;
    const char *name = tn_arena_printf(im->s, &im->arena, "%s:%u", link->arg, link->index);
    if (!name) return tn_failure(im->s);
    names[output] = (tn_string){strlen(name), name};
    named++;
  }
  if (count && named == count)
    d->attrs[d->attr_count++] = tn_attr_list(TN_ATTR_OUTPUT_NAMES, TN_ATTR_STRING, count, names);
  return TN_OK;
}

static tn_status import_unbound(sheet_import *im, draft *d) {
  importer *shared = im->shared;
  if (!shared->stand_in) shared->stand_in = tn_host_from_kernel(im->s, "unbound", run_unbound, NULL, NULL);
  if (!shared->stand_in) return tn_failure(im->s);
  tn_declared_types declared = {0};
  TN_TRY(declare_outputs(im, d, false, &declared));
  if (d->kind == TN_NODE_MISSING) TN_TRY(keep_output_names(im, d, declared.count));
  tn_string saved[] = {tn_source_string(d->node, TN_ATTR_HOST_NAME), tn_source_string(d->node, TN_ATTR_PROTOTYPE)};
  d->attrs[d->attr_count++] = tn_attr_list(TN_ATTR_UNBOUND, TN_ATTR_STRING, TN_COUNT_OF(saved), saved);
  tn_node_def def = def_of(d, NULL);
  if (d->node->onnx) TN_TRY(tn_onnx_note_unbound(im, d->node, &def, declared.items));
  return tn_host_add_node(im->s, im->graph, shared->stand_in, &def, &declared, &im->placed[d->number].node);
}

static tn_status import_asset(sheet_import *im, uint32_t number) {
  const tn_source_node *node = &im->reading.sheet->nodes[number];
  tn_tensor *path = tn_tensor_new(im->s, TN_STRING, TN_SCALAR);
  if (!path) return tn_failure(im->s);
  *(tn_string *)path->data = (tn_string){strlen(node->asset_path), node->asset_path};
  tn_attrs attrs = TN_ATTRS(tn_attr_tensor("value", path), tn_attr_type("dtype", TN_STRING),
                            tn_attr_string(TN_ATTR_ASSET, node->asset_name));
  tn_node_def def = {.use = {im->s->context->roles[TN_ROLE_CONSTANT], NULL, node->name, attrs}};
  tn_status status = tn_tensor_seal(im->s, path);
  if (status == TN_OK) status = tn_graph_add(im->s, im->graph, &def, &im->placed[number].node);
  tn_release(path);
  return status;
}

static tn_status import_node(sheet_import *im, uint32_t number) {
  tn_scope *s = im->s;
  draft d = {.number = number, .node = &im->reading.sheet->nodes[number]};
  d.kind = tn_source_kind(s->context, im->reading.source, d.node, &d.op);
  tn_append_node_name(&im->shared->path, d.node);
  TN_TRY(tn_text_status(s, &im->shared->path));
  const tn_binding *binding = tn_binding_for(im->shared->bindings, d.node, tn_text_string(&im->shared->path));
  if (d.node->asset_path) return import_asset(im, number);
  if (d.kind == TN_NODE_VARIABLE && !binding) return import_variable(im, number);
  if (tn_source_is_placeholder(d.node)) {
    tn_fail(s, TN_INVALID_ARGUMENT, "nothing can feed a placeholder here");
    return blame(im, d.node);
  }

  if (d.node->onnx) TN_TRY(tn_onnx_free_name(im, d.node));
  size_t most_attrs = d.node->proto->n_attr + (d.op ? d.op->attr_count : 0) + MOST_ADDED_ATTRS;
  most_attrs += d.node->onnx ? d.node->onnx->attrs.count : tn_plugin_attr_count(d.node);
  d.attrs = tn_arena_allocate(s, &im->arena, most_attrs, sizeof *d.attrs);
  d.inputs = tn_arena_allocate(s, &im->arena, d.node->input_count, sizeof *d.inputs);
  d.controls = tn_arena_allocate(s, &im->arena, d.node->link_count + 2, sizeof *d.controls);
  if (!d.attrs || !d.inputs || !d.controls) return tn_failure(s);
  if (import_links(im, &d, binding) != TN_OK) return blame(im, d.node);
  if (d.kind == TN_NODE_REFERENCE && !binding) return import_reference_op(im, &d);
  if (d.kind == TN_NODE_CALL && !binding) return import_direct_call(im, &d);
  if (d.kind == TN_NODE_TRANSLATED && !binding)
    return tn_onnx_import_node(im, d.node, d.inputs, &im->placed[number].node);
  if (import_attrs(im, &d, binding) != TN_OK) return blame(im, d.node);
  if (binding) return import_bound(im, &d, binding->host);
  if (!d.op) return import_unbound(im, &d);
  if (tn_source_is(d.node, "Identity") && d.node->input_count && !im->placed[d.node->links[0].node].is_fed)
    im->placed[number].variable = im->placed[d.node->links[0].node].variable;
  tn_node_def def = def_of(&d, d.op);
  return tn_graph_add(s, im->graph, &def, &im->placed[number].node);
}

placement *tn_import_start_placement(sheet_import *im, uint32_t number) {
  placement *place = &im->placed[number];
  *place = (placement){.node = TN_NO_NODE, .graph_id = im->graph->id, .is_fed = place->is_fed};
  return place;
}

tn_status tn_import_node(sheet_import *im, uint32_t number) {
  if (!im->reading.sheet->nodes[number].proto) return TN_OK; /* an argument is there already */
  size_t prefix_length = im->shared->path.length;
  char *mark = im->arena.next;
  tn_import_start_placement(im, number);
  tn_status status = import_node(im, number);
  im->shared->path.length = prefix_length;
  tn_arena_rewind(im->s->context, &im->arena, mark);
  return status;
}

static tn_status add_input(sheet_import *im, const tn_tap *feed, const char *node_name) {
  tn_scope *s = im->s;
  const tn_source_node *node = &im->reading.sheet->nodes[feed->node];
  tn_dtype dtype = tn_source_output_type(&im->reading, feed->node, feed->output);
  tn_shape shape;
  if (tn_source_shape(s, im->reading.source, node, &im->arena, &shape) != TN_OK) return blame(im, node);
  if (node->onnx) TN_TRY(tn_onnx_describe_feed(im, feed, &dtype, &shape));
  if (!dtype && feed->example) dtype = feed->example->dtype;
  if (!dtype)
    return tn_fail(s, TN_UNSUPPORTED,
                   "the input '%s' has a type that is not supported, or that the model does not tell", feed->name);
  tn_tensor *spec = tn_spec_new(s, dtype, tn_source_is(node, "VarHandleOp") ? TN_SCALAR : shape, NULL, NULL);
  if (!spec) return blame(im, node);
  tn_edge edge = {0};
  tn_status status = tn_graph_add_input(s, im->graph, node_name, feed->name, spec, &edge);
  tn_release(spec);
  if (!node->proto) im->placed[feed->node].node = edge.node;
  return status;
}

static tn_status import_feeds(sheet_import *im, const tn_order *order) {
  bool *runs = tn_arena_zeroed(im->s, &im->arena, im->reading.sheet->node_count, sizeof *runs);
  if (!runs) return tn_failure(im->s);
  for (size_t i = 0; i < order->count; i++) runs[order->items[i]] = true;
  for (size_t i = 0; i < im->cut->feeds.count; i++) {
    const tn_tap *feed = &im->cut->feeds.items[i];
    const char *name = im->reading.sheet->nodes[feed->node].name;
    if (feed->output || runs[feed->node]) name = tn_arena_printf(im->s, &im->arena, "%s/fed_%u", name, feed->output);
    TN_TRY(name ? add_input(im, feed, name) : tn_failure(im->s));
    im->placed[feed->node].is_fed = true;
  }
  return TN_OK;
}

static tn_status import_arguments(sheet_import *im) {
  for (uint32_t i = 0; i < im->reading.sheet->signature->n_input_arg; i++) {
    const char *name = im->reading.sheet->nodes[i].name;
    TN_TRY(add_input(im, &(tn_tap){.name = name, .node = i}, name));
  }
  return TN_OK;
}

static tn_status import_fetches(sheet_import *im) {
  for (size_t i = 0; i < im->cut->fetches.count; i++) {
    const tn_tap *fetch = &im->cut->fetches.items[i];
    tn_edge edge = {0};
    TN_TRY(follow(im, &(tn_link){.text = fetch->name, .node = fetch->node, .index = fetch->output}, NULL, &edge));
    TN_TRY(tn_graph_add_output(im->s, im->graph, fetch->name, edge));
  }
  for (size_t i = 0; i < im->cut->targets.count; i++) {
    const tn_tap *target = &im->cut->targets.items[i];
    uint32_t node = im->placed[target->node].node;
    if (node != TN_NO_NODE) TN_TRY(tn_graph_add_target(im->s, im->graph, target->name, node));
  }
  return TN_OK;
}

static tn_status import_results(sheet_import *im) {
  const tn_sheet *sheet = im->reading.sheet;
  for (size_t i = 0; i < sheet->signature->n_output_arg; i++) {
    tn_edge edge = {0};
    TN_TRY(follow(im, &sheet->results[i], NULL, &edge));
    TN_TRY(tn_graph_add_output(im->s, im->graph, sheet->signature->output_arg[i]->name, edge));
  }
  return TN_OK;
}

static tn_status fill_graph(sheet_import *im, const tn_order *order) {
  const tn_sheet *sheet = im->reading.sheet;
  im->placed = tn_arena_allocate(im->s, &im->arena, sheet->node_count, sizeof *im->placed);
  if (!im->placed) return tn_failure(im->s);
  for (size_t i = 0; i < sheet->node_count; i++)
    im->placed[i] = (placement){.node = TN_NO_NODE, .graph_id = im->graph->id};
  for (size_t i = 0, pending = 0; i < order->count; i++)
    TN_TRY(tn_source_check_room(im->s, im->reading.source, &sheet->nodes[order->items[i]], &pending));
  TN_TRY(im->cut ? import_feeds(im, order) : import_arguments(im));

  TN_TRY(tn_flow_raise(&im->reading, im->cut, order, im->flow));
  if (im->flow->nodes) TN_TRY(tn_import_region(im, 0, &im->flow->constructs.items[0].units));
  for (size_t i = 0; !im->flow->nodes && i < order->count; i++) TN_TRY(tn_import_node(im, order->items[i]));
  return im->cut ? import_fetches(im) : import_results(im);
}

static tn_graph *import_sheet(importer *shared, tn_sheet *sheet, const tn_cut *cut, const tn_order *order) {
  tn_scope *s = shared->s;
  tn_flow flow = {0};
  sheet_import im = {
      .shared = shared, .s = s, .reading = {s, &shared->model->source, sheet}, .cut = cut, .flow = &flow};
  im.graph = tn_graph_new(s, cut ? cut->name : sheet->name);
  if (!im.graph) return NULL;
  tn_status status = fill_graph(&im, order);
  tn_flow_free(s->context, &flow);
  tn_arena_free(s->context, &im.arena);
  if (status == TN_OK) return im.graph;
  tn_release(im.graph);
  return NULL;
}

tn_graph *tn_import(tn_scope *s, tn_model *model, const tn_binding *bindings, const tn_cut *cut,
                    const tn_order *order) {
  importer shared = {.s = s, .model = model, .bindings = bindings, .path = {.context = s->context}};
  size_t sheet_count = model->source.functions.count + 1;
  shared.functions = tn_allocate_zeroed(s, sheet_count, sizeof *shared.functions);
  if (!shared.functions) return NULL;
  tn_graph *graph = import_sheet(&shared, cut->graph ? cut->graph : &model->source.graph, cut, order);
  for (size_t i = 0; i < sheet_count; i++) tn_release(shared.functions[i]);
  tn_free(s->context, shared.functions);
  tn_text_free(&shared.path);
  if (shared.stand_in) tn_scope_drop(s, shared.stand_in);
  return graph;
}
