/* Graphs as nodes and functions. TensorFlow wants variables at the top, so those that a body captures become further
 * arguments of it, and of whatever calls it. */
#include "formats/model/export.h"
#include "executor/graph/rewrite.h"
#include "ops/host/host.h"
#include "ops/layers/grappler.h"
#include <stdlib.h>
#include <string.h>
#include <tenon/engine.h>

/* TensorFlow 2.12's number; anything from 22 on has the meanings that Tenon's ops have. */
enum { PRODUCER = 1395, MOST_ADDED_ATTRS = 8 };

typedef TN_VECTOR(uint32_t) variable_set; /* sorted, once it is complete */

/* One way in which a body has been written. */
typedef struct written {
  variable_set passed;
  bool returns_them;
  const char *name;
  struct written *next;
} written;

typedef struct tn_exported_body {
  const tn_graph *graph;
  variable_set captured; /* by it and its bodies; in the arena, as are the sets of `written` */
  written *written;
} body;

typedef struct sheet_export {
  tn_export *e;
  const tn_graph *graph;
  tn_namespace *nodes;
  bool is_function;
  const char **names; /* by node */
  bool *is_argument;
  variable_set passed; /* the variables that come as arguments */
  const char **passed_names;
} sheet_export;

void tn_export_free(tn_export *e) {
  const tn_context *context = e->s->context;
  tn_namespace_free(context, &e->nodes);
  tn_namespace_free(context, &e->functions);
  tn_free(context, e->variables.items);
  tn_table_free(context, &e->variable_table);
  tn_free(context, e->bodies.items);
  tn_table_free(context, &e->body_table);
  tn_free(context, e->signatures.items);
  tn_free(context, e->assets.items);
  tn_free(context, e->tables.items);
  tn_arena_free(context, &e->arena);
}

static tn_status variable_at(tn_export *e, const tn_node *node, uint32_t *index) {
  const tn_attr *handle = tn_attrs_find(node->use.attrs, "_handle");
  if (handle && handle->kind == TN_ATTR_TENSOR) return tn_export_variable(e, handle->as.tensor, index);
  return tn_fail(e->s, TN_UNSUPPORTED, "node '%s' is a variable with no cell, and cannot be saved", node->use.name);
}

static int compare_indices(const void *a, const void *b) {
  return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Sorts a set that has been gathered, and moves it to the arena. Frees it whatever `status` is. */
static tn_status settle(tn_export *e, tn_status status, variable_set *set) {
  uint32_t *gathered = set->items;
  size_t count = 0;
  if (set->count) qsort(gathered, set->count, sizeof *gathered, compare_indices);
  for (size_t i = 0; i < set->count; i++)
    if (!count || gathered[i] != gathered[count - 1]) gathered[count++] = gathered[i];
  *set = (variable_set){0};
  if (status == TN_OK && count) {
    set->items = tn_arena_copy(e->s, &e->arena, gathered, count, sizeof *gathered);
    set->count = set->items ? count : 0;
    if (!set->items) status = tn_failure(e->s);
  }
  tn_free(e->s->context, gathered);
  return status;
}

static tn_status find_body(tn_export *e, const tn_graph *graph, body **found);

static tn_status gather_from_bodies(tn_export *e, const tn_node *node, variable_set *set) {
  for (const tn_attr *attr = node->use.attrs.items; attr && attr < node->use.attrs.items + node->use.attrs.count;
       attr++) {
    for (size_t i = 0; attr->kind == TN_ATTR_GRAPH && attr->name[0] != '_' && i < attr->count; i++) {
      body *inner = NULL;
      TN_TRY(find_body(e, ((tn_graph *const *)tn_attr_values(attr))[i], &inner));
      for (size_t k = 0; k < inner->captured.count; k++) TN_TRY(TN_PUSH(e->s, set, inner->captured.items[k]));
    }
  }
  return TN_OK;
}

static tn_status gather_captured(tn_export *e, const tn_graph *graph, variable_set *set) {
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    TN_TRY(gather_from_bodies(e, node, set));
    if (!tn_node_plays(e->s, node, TN_ROLE_VARIABLE)) continue;
    uint32_t index = 0;
    TN_TRY(variable_at(e, node, &index));
    e->variables.items[index].is_only_read = false;
    TN_TRY(TN_PUSH(e->s, set, index));
  }
  return TN_OK;
}

static tn_status find_body(tn_export *e, const tn_graph *graph, body **found) {
  uint64_t hash = tn_hash_mix(0, graph->id);
  uint32_t index;
  for (size_t cursor = 0; tn_table_next(&e->body_table, hash, &cursor, &index);)
    if ((*found = e->bodies.items[index])->graph == graph) return TN_OK;
  body *made = *found = tn_arena_zeroed(e->s, &e->arena, 1, sizeof *made);
  if (!made) return tn_failure(e->s);
  made->graph = graph;
  TN_TRY(settle(e, gather_captured(e, graph, &made->captured), &made->captured));
  TN_TRY(TN_PUSH(e->s, &e->bodies, made));
  return tn_table_add(e->s, &e->body_table, hash, (uint32_t)e->bodies.count - 1);
}

/* A function names a tensor by its op's output arg, and its place in that. */
static const char *name_in_function(sheet_export *x, tn_edge edge) {
  tn_export *e = x->e;
  const tn_node *node = x->graph->nodes.items[edge.node];
  const char *name = x->names[edge.node];
  const tn_attr *kept = tn_attrs_find(node->use.attrs, TN_ATTR_OUTPUT_NAMES);
  if (kept && kept->kind == TN_ATTR_STRING && kept->is_list && edge.output < kept->count)
    return tn_arena_printf(e->s, &e->arena, "%s:%s", name, kept->as.strings[edge.output].bytes);
  const char *arg = "output";
  size_t index = edge.output;
  for (size_t i = 0; !tn_host_of(node->use.attrs) && i < node->use.op->output_count; i++) {
    size_t length = tn_op_arg_length(&node->use, &node->use.op->outputs[i], node->input_count);
    arg = node->use.op->outputs[i].name;
    if (index < length) break;
    index -= length;
  }
  return tn_arena_printf(e->s, &e->arena, "%s:%s:%zu", name, arg, index);
}

static const char *tensor_name(sheet_export *x, tn_edge edge) {
  if (x->is_function && !x->is_argument[edge.node]) return name_in_function(x, edge);
  const char *name = x->names[edge.node];
  return edge.output ? tn_arena_printf(x->e->s, &x->e->arena, "%s:%u", name, edge.output) : name;
}

static const char *control_name(sheet_export *x, uint32_t node) {
  return tn_arena_printf(x->e->s, &x->e->arena, "^%s", x->names[node]);
}

static tn_status declare_by_own_name(tn_export *e, uint32_t variable) {
  const char *name = tn_tensor_name(tn_tensor_content(e->variables.items[variable].handle));
  return tn_export_declare(e, variable, *name ? name : "Variable");
}

/* Where a sheet gets a variable from: an argument, or a node, which is then added. */
static tn_status reach_variable(sheet_export *x, uint32_t variable, const char *wanted, const char **name,
                                bool *is_argument) {
  tn_export *e = x->e;
  const uint32_t *passed =
      x->passed.count ? bsearch(&variable, x->passed.items, x->passed.count, sizeof variable, compare_indices) : NULL;
  *is_argument = passed;
  if (passed) {
    *name = x->passed_names[passed - x->passed.items];
    return TN_OK;
  }
  TN_TRY(wanted && !x->is_function ? tn_export_declare(e, variable, wanted) : declare_by_own_name(e, variable));
  if (x->is_function)
    *name = tn_export_handle(e, x->nodes, variable, wanted ? wanted : "Variable");
  else
    *name = e->variables.items[variable].node;
  return *name ? TN_OK : tn_failure(e->s);
}

static const char *variable_tensor_name(sheet_export *x, uint32_t variable) {
  const char *name;
  bool is_argument;
  if (reach_variable(x, variable, NULL, &name, &is_argument) != TN_OK) return NULL;
  return x->is_function && !is_argument ? tn_arena_printf(x->e->s, &x->e->arena, "%s:resource:0", name) : name;
}

static const char *export_function(tn_export *e, const tn_graph *graph, variable_set passed, bool returns_them);

static bool is_named(const tn_node *node, const char *ending) {
  static const char prefixes[][10] = {"", "Stateless", "Stateful"};
  const char *name = node->use.op->def.name;
  for (size_t i = 0; i < TN_COUNT_OF(prefixes); i++)
    if (!strncmp(name, prefixes[i], strlen(prefixes[i])) && !strcmp(name + strlen(prefixes[i]), ending)) return true;
  return false;
}

/* The ops that hand their last inputs on to all their bodies. */
static bool passes_arguments(const tn_node *node) {
  return is_named(node, "PartitionedCall") || is_named(node, "If") || is_named(node, "Case") || is_named(node, "While");
}

static tn_status convert_graph_attr(tn_export *e, const tn_node *node, variable_set passed, tn_attr *attr) {
  const char **names = tn_arena_allocate(e->s, &e->arena, attr->count, sizeof *names);
  if (!names) return tn_failure(e->s);
  bool returns_them = is_named(node, "While") && !strcmp(attr->name, "body");
  for (size_t i = 0; i < attr->count; i++) {
    names[i] = export_function(e, ((tn_graph *const *)tn_attr_values(attr))[i], passed, returns_them);
    if (!names[i]) return tn_failure(e->s);
  }
  *attr = tn_attr_functions(attr->name, attr->is_list, attr->count, names);
  return TN_OK;
}

/* Lengthens a list that has an item for each argument, by `more` handles. */
static tn_status list_handles_too(tn_export *e, const tn_node *node, size_t more, tn_attr *attr) {
  bool is_loop = is_named(node, "While");
  bool is_types = !strcmp(attr->name, is_loop ? "T" : "Tin");
  if (!more || !(is_types || (is_loop && !strcmp(attr->name, "output_shapes") && attr->count))) return TN_OK;
  size_t size = tn_attr_value_size(attr->kind);
  char *items = tn_arena_zeroed(e->s, &e->arena, attr->count + more, size); /* a zeroed shape is a scalar's */
  if (!items) return tn_failure(e->s);
  if (attr->count) memcpy(items, attr->as.items, attr->count * size);
  for (size_t i = 0; is_types && i < more; i++) ((tn_dtype *)(void *)items)[attr->count + i] = TN_RESOURCE;
  *attr = tn_attr_list(attr->name, attr->kind, attr->count + more, items);
  return TN_OK;
}

/* A file's floats have 32 bits, and a host may read all 64 of an attr. */
static tn_status keep_exact_floats(tn_export *e, const tn_attr *attr, tn_attr *attrs, size_t *count) {
  const double *values = tn_attr_values(attr);
  bool is_exact = true;
  for (size_t i = 0; attr->kind == TN_ATTR_FLOAT && i < attr->count; i++) is_exact &= (float)values[i] == values[i];
  if (is_exact) return TN_OK;
  const char *name = tn_arena_printf(e->s, &e->arena, TN_ATTR_EXACT_PREFIX "%s", attr->name);
  attrs[(*count)++] =
      (tn_attr){name, TN_ATTR_STRING, false, 1, {.string = {attr->count * sizeof *values, (const char *)values}}};
  return name ? TN_OK : tn_failure(e->s);
}

/* An unbound node is written as its own file had it. */
static void append_host_attrs(const tn_node *node, tn_attr *attrs, size_t *count) {
  const tn_attr *unbound = tn_attrs_find(node->use.attrs, TN_ATTR_UNBOUND);
  if (unbound && (unbound->kind != TN_ATTR_STRING || unbound->count != 2)) unbound = NULL;
  const tn_attr *output_names = unbound ? tn_attrs_find(node->use.attrs, TN_ATTR_OUTPUT_NAMES) : NULL;
  if (output_names) attrs[(*count)++] = *output_names;
  if (unbound && !unbound->as.strings[1].length) return;
  static const char names[][12] = {TN_ATTR_HOST_NAME, TN_ATTR_PROTOTYPE, TN_ATTR_HOST_INPUTS, TN_ATTR_HOST_OUTPUTS};
  for (size_t i = 0; i < TN_COUNT_OF(names); i++) {
    const tn_attr *attr = tn_attrs_find(node->use.attrs, names[i]);
    if (attr) attrs[(*count)++] = *attr;
    if (attr && unbound && i < 2) attrs[*count - 1].as.string = unbound->as.strings[i];
  }
  attrs[(*count)++] = tn_attr_int(TN_ATTR_FORMAT, TN_SAVED_FORMAT);
}

static tn_status convert_attrs(tn_export *e, const tn_node *node, variable_set passed, tn_attrs *converted) {
  bool is_host = tn_host_of(node->use.attrs);
  tn_attr *attrs = tn_arena_allocate(e->s, &e->arena, 2 * node->use.attrs.count + MOST_ADDED_ATTRS, sizeof *attrs);
  if (!attrs) return tn_failure(e->s);
  size_t count = 0;
  for (size_t i = 0; i < node->use.attrs.count; i++) {
    const tn_attr *given = &node->use.attrs.items[i];
    if (given->name[0] == '_' && strcmp(given->name, TN_ATTR_MAX_BATCH) != 0) continue;
    if (given->kind == TN_ATTR_OBJECT) return tn_fail(e->s, TN_UNSUPPORTED, "attr '%s' cannot be saved", given->name);
    tn_attr *attr = &attrs[count++];
    *attr = *given;
    TN_TRY(attr->kind == TN_ATTR_GRAPH ? convert_graph_attr(e, node, passed, attr)
                                       : list_handles_too(e, node, passed.count, attr));
    TN_TRY(keep_exact_floats(e, given, attrs, &count));
  }
  if (is_host) append_host_attrs(node, attrs, &count);
  *converted = (tn_attrs){count, attrs};
  return TN_OK;
}

static tn_status convert_inputs(sheet_export *x, const tn_node *node, variable_set passed, tn_names *converted) {
  const char **inputs =
      tn_arena_allocate(x->e->s, &x->e->arena, node->input_count + passed.count + node->control_count, sizeof *inputs);
  if (!inputs) return tn_failure(x->e->s);
  size_t count = 0;
  for (uint32_t i = 0; i < node->input_count; i++) inputs[count++] = tensor_name(x, node->inputs[i]);
  for (size_t i = 0; i < passed.count; i++) inputs[count++] = variable_tensor_name(x, passed.items[i]);
  for (uint32_t i = 0; i < node->control_count; i++)
    if (!x->is_argument[node->controls[i]]) inputs[count++] = control_name(x, node->controls[i]);
  *converted = (tn_names){count, inputs};
  return TN_OK;
}

static tn_status reads_constant(sheet_export *x, const tn_node *node, bool *is_constant) {
  *is_constant = false;
  if (x->is_function || !tn_node_plays(x->e->s, node, TN_ROLE_READ_VARIABLE)) return TN_OK;
  const tn_node *source = x->graph->nodes.items[node->inputs[0].node];
  uint32_t variable = 0;
  if (!tn_node_plays(x->e->s, source, TN_ROLE_VARIABLE)) return TN_OK;
  TN_TRY(variable_at(x->e, source, &variable));
  *is_constant = x->e->variables.items[variable].is_only_read;
  return TN_OK;
}

static tn_status export_node(sheet_export *x, uint32_t number) {
  tn_export *e = x->e;
  const tn_node *node = x->graph->nodes.items[number];
  if (tn_node_plays(e->s, node, TN_ROLE_VARIABLE)) {
    uint32_t variable = 0;
    TN_TRY(variable_at(e, node, &variable));
    return reach_variable(x, variable, node->use.name, &x->names[number], &x->is_argument[number]);
  }
  if (tn_node_plays(e->s, node, TN_ROLE_CONSTANT) && tn_attrs_find(node->use.attrs, TN_ATTR_ASSET)) {
    if (e->is_saved_model && !x->is_function) {
      x->names[number] = tn_export_asset(e, node);
      return x->names[number] ? TN_OK : tn_failure(e->s);
    }
    tn_warn(e->s, "node '%s' keeps the path of its asset, which is copied only for the top level of a SavedModel",
            node->use.name);
  }
  variable_set passed = {0};
  if (passes_arguments(node)) TN_TRY(settle(e, gather_from_bodies(e, node, &passed), &passed));
  tn_names inputs = {0};
  tn_attrs attrs = {0};
  bool is_constant;
  TN_TRY(convert_inputs(x, node, passed, &inputs));
  TN_TRY(convert_attrs(e, node, passed, &attrs));
  TN_TRY(reads_constant(x, node, &is_constant));
  const char *op_type = tn_host_of(node->use.attrs) ? node->use.op_type : node->use.op->def.name;
  if (op_type[0] == '_' && !tn_is_grappler_op(op_type) && !tn_host_of(node->use.attrs))
    return tn_fail(e->s, TN_UNSUPPORTED, "an op whose name starts with '_' cannot be saved");
  TN_TRY(tn_export_table(e, node, &op_type, &attrs));
  tn_attr type = tn_attr_type("T", is_constant ? node->outputs[0]->dtype : TN_NO_DTYPE);
  x->names[number] = tn_export_node(e, x->nodes, node->use.name, is_constant ? "Identity" : op_type, inputs,
                                    is_constant ? (tn_attrs){1, &type} : attrs);
  return x->names[number] ? TN_OK : tn_failure(e->s);
}

static tn_status start_sheet(sheet_export *x) {
  tn_export *e = x->e;
  x->names = tn_arena_zeroed(e->s, &e->arena, x->graph->nodes.count, sizeof *x->names);
  x->is_argument = tn_arena_zeroed(e->s, &e->arena, x->graph->nodes.count, sizeof *x->is_argument);
  x->passed_names = tn_arena_zeroed(e->s, &e->arena, x->passed.count, sizeof *x->passed_names);
  return x->names && x->is_argument && x->passed_names ? TN_OK : tn_failure(e->s);
}

static tn_status export_nodes(sheet_export *x) {
  for (uint32_t i = 0; i < x->graph->nodes.count; i++) {
    const tn_node *node = x->graph->nodes.items[i];
    if (!x->names[i] && export_node(x, i) != TN_OK)
      return tn_fail_within(x->e->s, "node '%s' (%s)", node->use.name, node->use.op_type);
  }
  return TN_OK;
}

static bool has_effect(const tn_export *e, const tn_node *node) {
  return node->is_stateful && !tn_node_plays(e->s, node, TN_ROLE_VARIABLE) &&
         !tn_node_plays(e->s, node, TN_ROLE_READ_VARIABLE);
}

/* An arg's name is of small letters, digits and '_', and is no node's. */
static tn_status name_arg(sheet_export *x, const char *wanted, tn_dtype dtype, TnPb__Arg *arg) {
  bool is_letter = (*wanted | 32) >= 'a' && (*wanted | 32) <= 'z';
  char *name = tn_arena_printf(x->e->s, &x->e->arena, "%s%s", is_letter ? "" : "arg_", wanted);
  if (!name) return tn_failure(x->e->s);
  for (char *at = name; *at; at++) {
    if (*at >= 'A' && *at <= 'Z') *at |= 32;
    if ((*at < 'a' || *at > 'z') && (*at < '0' || *at > '9')) *at = '_';
  }
  const tn_node *namesake = tn_graph_find(x->graph, name);
  if (namesake && !tn_node_plays(x->e->s, namesake, TN_ROLE_PLACEHOLDER))
    name = tn_arena_printf(x->e->s, &x->e->arena, "%s_arg", name);
  arg->type = (TnPb__DataType)dtype;
  return name ? tn_export_name(x->e, x->nodes, name, NULL, &arg->name) : tn_failure(x->e->s);
}

static tn_status export_arguments(sheet_export *x, TnPb__FunctionSignature *signature) {
  const tn_port_vector *inputs = &x->graph->inputs;
  signature->n_input_arg = inputs->count + x->passed.count;
  TnPb__Arg **args = signature->input_arg = TN_PROTO_NEW_LIST(x->e->s, &x->e->arena, arg, signature->n_input_arg);
  if (!args) return tn_failure(x->e->s);
  for (size_t i = 0; i < inputs->count; i++) {
    uint32_t node = inputs->items[i].edge.node;
    TN_TRY(name_arg(x, x->graph->nodes.items[node]->use.name, inputs->items[i].spec->dtype, args[i]));
    x->names[node] = args[i]->name;
    x->is_argument[node] = true;
  }
  for (size_t i = 0; i < x->passed.count; i++) {
    TN_TRY(name_arg(x, "variable", TN_RESOURCE, args[inputs->count + i]));
    x->passed_names[i] = args[inputs->count + i]->name;
  }
  return TN_OK;
}

static tn_status export_results(sheet_export *x, bool returns_passed, TnPb__Function *function) {
  tn_export *e = x->e;
  const tn_port_vector *outputs = &x->graph->outputs;
  TnPb__FunctionSignature *signature = function->signature;
  function->n_ret = signature->n_output_arg = outputs->count + (returns_passed ? x->passed.count : 0);
  signature->output_arg = TN_PROTO_NEW_LIST(e->s, &e->arena, arg, function->n_ret);
  function->ret = TN_PROTO_NEW_LIST(e->s, &e->arena, name_pair, function->n_ret);
  if (!signature->output_arg || !function->ret) return tn_failure(e->s);
  for (size_t i = 0; i < function->n_ret; i++) {
    const tn_port *port = i < outputs->count ? &outputs->items[i] : NULL;
    TN_TRY(name_arg(x, "result", port ? port->spec->dtype : TN_RESOURCE, signature->output_arg[i]));
    function->ret[i]->key = signature->output_arg[i]->name;
    function->ret[i]->value = (char *)(port ? tensor_name(x, port->edge) : x->passed_names[i - outputs->count]);
    if (!function->ret[i]->value) return tn_failure(e->s);
  }

  size_t effects = 0;
  for (size_t i = 0; i < x->graph->nodes.count; i++) effects += has_effect(e, x->graph->nodes.items[i]);
  function->control_ret = TN_PROTO_NEW_LIST(e->s, &e->arena, name_pair, effects);
  signature->control_output = tn_arena_allocate(e->s, &e->arena, effects, sizeof *signature->control_output);
  if (!function->control_ret || !signature->control_output) return tn_failure(e->s);
  for (size_t i = 0; i < x->graph->nodes.count; i++) {
    if (!has_effect(e, x->graph->nodes.items[i])) continue;
    TnPb__NamePair *pair = function->control_ret[function->n_control_ret++];
    pair->key = pair->value = signature->control_output[signature->n_control_output++] = (char *)x->names[i];
  }
  return TN_OK;
}

static tn_status fill_function(sheet_export *x, bool returns_passed, TnPb__Function *function) {
  tn_export *e = x->e;
  function->signature = TN_PROTO_NEW(e->s, &e->arena, function_signature);
  TN_TRY(function->signature ? start_sheet(x) : tn_failure(e->s));
  function->signature->is_stateful = x->graph->is_stateful || x->passed.count;
  TN_TRY(export_arguments(x, function->signature));
  TN_TRY(export_nodes(x));
  TN_TRY(export_results(x, returns_passed, function));
  function->node_def = tn_export_messages(e, x->nodes, &function->n_node_def);
  /* The prefix keeps a function's name apart from every op's. */
  const char *name =
      tn_arena_printf(e->s, &e->arena, "%s%s", strncmp(x->graph->name, "__", 2) ? "__" : "", x->graph->name);
  return function->node_def && name ? tn_export_name(e, &e->functions, name, function, &function->signature->name)
                                    : tn_failure(e->s);
}

static const char *export_function(tn_export *e, const tn_graph *graph, variable_set passed, bool returns_them) {
  body *known = NULL;
  if (find_body(e, graph, &known) != TN_OK) return NULL;
  for (const written *w = known->written; w; w = w->next)
    if (w->returns_them == returns_them && w->passed.count == passed.count &&
        (!passed.count || !memcmp(w->passed.items, passed.items, passed.count * sizeof *passed.items)))
      return w->name;

  written *w = tn_arena_allocate(e->s, &e->arena, 1, sizeof *w);
  TnPb__Function *function = w ? TN_PROTO_NEW(e->s, &e->arena, function) : NULL;
  if (!function) return NULL;
  tn_namespace nodes = {0};
  sheet_export x = {.e = e, .graph = graph, .nodes = &nodes, .is_function = true, .passed = passed};
  tn_status status = fill_function(&x, returns_them, function);
  tn_namespace_free(e->s->context, &nodes);
  if (status != TN_OK) return NULL;
  *w = (written){passed, returns_them, function->signature->name, known->written};
  known->written = w;
  return w->name;
}

static tn_status note_use(tn_export *e, const tn_graph *graph, tn_edge edge) {
  uint32_t variable = 0;
  if (!tn_node_plays(e->s, graph->nodes.items[edge.node], TN_ROLE_VARIABLE)) return TN_OK;
  TN_TRY(variable_at(e, graph->nodes.items[edge.node], &variable));
  e->variables.items[variable].is_only_read = false;
  return TN_OK;
}

/* Finds the variables that the graph does more with than read them. */
static tn_status note_uses(tn_export *e, const tn_graph *graph) {
  for (size_t i = 0; i < graph->outputs.count; i++) TN_TRY(note_use(e, graph, graph->outputs.items[i].edge));
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    variable_set inner = {0};
    TN_TRY(settle(e, gather_from_bodies(e, node, &inner), &inner));
    for (uint32_t k = 0; k < node->input_count && !tn_node_plays(e->s, node, TN_ROLE_READ_VARIABLE); k++)
      TN_TRY(note_use(e, graph, node->inputs[k]));
  }
  return TN_OK;
}

/* A file runs only what its outputs reach, so they must wait for these: the last effects that no output needs. The
 * list starts with a free place, for the value that waits. */
static const char **list_loose_effects(sheet_export *x, size_t *count) {
  const tn_graph *graph = x->graph;
  bool *is_reached = tn_arena_zeroed(x->e->s, &x->e->arena, graph->nodes.count, sizeof *is_reached);
  const char **effects = tn_arena_zeroed(x->e->s, &x->e->arena, graph->nodes.count + 1, sizeof *effects);
  if (!is_reached || !effects) return NULL;
  for (size_t i = 0; i < graph->outputs.count; i++) is_reached[graph->outputs.items[i].edge.node] = true;
  size_t first = graph->nodes.count + 1;
  for (uint32_t i = (uint32_t)graph->nodes.count; i-- > 0;) {
    const tn_node *node = graph->nodes.items[i];
    if (!is_reached[i] && !has_effect(x->e, node)) continue;
    if (!is_reached[i]) effects[--first] = control_name(x, i);
    for (uint32_t k = 0; k < node->input_count; k++) is_reached[node->inputs[k].node] = true;
    for (uint32_t k = 0; k < node->control_count; k++) is_reached[node->controls[k]] = true;
  }
  *count = graph->nodes.count + 1 - first;
  return effects + first - 1;
}

/* Adds a port to a signature. Its key is its name, unless another port has that. */
static tn_status describe_port(tn_export *e, tn_namespace *keys, const tn_port *port, const char *tensor,
                               TnPb__NamedTensorInfo *named) {
  TnPb__TensorInfo *info = named->value = tensor ? TN_PROTO_NEW(e->s, &e->arena, tensor_info) : NULL;
  if (!info) return tn_failure(e->s);
  info->name = strchr(tensor, ':') ? (char *)tensor : tn_arena_printf(e->s, &e->arena, "%s:0", tensor);
  info->dtype = (TnPb__DataType)port->spec->dtype;
  info->tensor_shape = tn_shape_to_proto(e->s, &e->arena, port->spec->shape);
  if (!info->name || !info->tensor_shape) return tn_failure(e->s);
  return tn_export_name(e, keys, port->name, NULL, &named->key);
}

static const char *export_output(sheet_export *x, const tn_port *port, const char **effects, size_t effect_count) {
  const char *tensor = effects[0] = tensor_name(x, port->edge);
  size_t length = tensor ? strlen(tensor) : 0;
  bool is_its_name =
      tensor && !strncmp(port->name, tensor, length) && (!port->name[length] || !strcmp(port->name + length, ":0"));
  if (is_its_name && !effect_count) return tensor;
  return tn_export_node(x->e, x->nodes, port->name, "Identity", (tn_names){effect_count + 1, effects},
                        TN_ATTRS(tn_attr_type("T", port->spec->dtype)));
}

static tn_status export_ports(sheet_export *x, const char **effects, size_t effect_count, TnPb__Signature *signature) {
  tn_export *e = x->e;
  const tn_graph *graph = x->graph;
  signature->method_name = "tensorflow/serving/predict";
  signature->inputs = TN_PROTO_NEW_LIST(e->s, &e->arena, named_tensor_info, signature->n_inputs = graph->inputs.count);
  signature->outputs =
      TN_PROTO_NEW_LIST(e->s, &e->arena, named_tensor_info, signature->n_outputs = graph->outputs.count);
  tn_status status = signature->inputs && signature->outputs ? TN_OK : tn_failure(e->s);
  tn_namespace input_keys = {.takes_any_name = true}, output_keys = {.takes_any_name = true};
  for (size_t i = 0; status == TN_OK && i < graph->inputs.count; i++) {
    const tn_port *port = &graph->inputs.items[i];
    status = describe_port(e, &input_keys, port, tensor_name(x, port->edge), signature->inputs[i]);
  }
  for (size_t i = 0; status == TN_OK && i < graph->outputs.count; i++) {
    const tn_port *port = &graph->outputs.items[i];
    status = describe_port(e, &output_keys, port, export_output(x, port, effects, effect_count), signature->outputs[i]);
  }
  tn_namespace_free(e->s->context, &input_keys);
  tn_namespace_free(e->s->context, &output_keys);
  return status;
}

static const TnPb__NamedTensorInfo *input_named(const TnPb__Signature *signature, const char *key) {
  for (size_t i = 0; i < signature->n_inputs; i++)
    if (!strcmp(signature->inputs[i]->key, key)) return signature->inputs[i];
  return NULL;
}

/* Where two input keys of the model's own signature name one tensor, a graph has a port for one. This adds the other.
 */
static tn_status add_other_keys(tn_export *e, const tn_model_entry *own, TnPb__Signature *signature) {
  TnPb__NamedTensorInfo **inputs =
      TN_PROTO_NEW_LIST(e->s, &e->arena, named_tensor_info, signature->n_inputs + own->input_count);
  if (!inputs) return tn_failure(e->s);
  for (size_t i = 0; i < signature->n_inputs; i++) inputs[i] = signature->inputs[i];
  signature->inputs = inputs;
  for (size_t i = 0; i < own->input_count; i++) {
    const TnPb__NamedTensorInfo *twin = NULL;
    for (size_t k = 0; !twin && k < own->input_count; k++)
      if (k != i && !strcmp(own->inputs[k].tensor, own->inputs[i].tensor))
        twin = input_named(signature, own->inputs[k].name);
    if (!twin || input_named(signature, own->inputs[i].name)) continue;
    inputs[signature->n_inputs]->key = (char *)own->inputs[i].name;
    inputs[signature->n_inputs++]->value = twin->value;
  }
  return TN_OK;
}

static tn_attr list_ports(tn_export *e, const char *attr_name, TnPb__NamedTensorInfo *const *ports, size_t count) {
  const char **texts = tn_arena_allocate(e->s, &e->arena, 2 * count, sizeof *texts);
  for (size_t i = 0; texts && i < count; i++) {
    texts[2 * i] = ports[i]->key;
    texts[2 * i + 1] = ports[i]->value->name;
  }
  return texts ? tn_export_strings(e, attr_name, (tn_names){2 * count, texts})
               : tn_attr_list(attr_name, TN_ATTR_STRING, 1, NULL);
}

/* A signature lacks three things that this node keeps: any place in a GraphDef, an order, and effects with no output.
 */
static const char *export_marker(tn_export *e, const TnPb__NamedSignature *named, tn_names effects) {
  const TnPb__Signature *signature = named->value;
  return tn_export_node(e, &e->nodes, tn_arena_printf(e->s, &e->arena, "signatures/%s", named->key), "NoOp", effects,
                        TN_ATTRS(tn_attr_int(TN_ATTR_FORMAT, TN_SAVED_FORMAT),
                                 tn_attr_string(TN_ATTR_SIGNATURE, named->key),
                                 list_ports(e, TN_ATTR_SIGNATURE_INPUTS, signature->inputs, signature->n_inputs),
                                 list_ports(e, TN_ATTR_SIGNATURE_OUTPUTS, signature->outputs, signature->n_outputs)));
}

/* The init op is named as the one output of a signature of its own. */
tn_status tn_export_init_op(tn_export *e, TnPb__Signature *signature, const char *node) {
  signature->n_outputs = 1;
  signature->outputs = TN_PROTO_NEW_LIST(e->s, &e->arena, named_tensor_info, 1);
  TnPb__TensorInfo *info = signature->outputs ? TN_PROTO_NEW(e->s, &e->arena, tensor_info) : NULL;
  if (!info) return tn_failure(e->s);
  signature->outputs[0]->key = TN_INIT_SIGNATURE;
  signature->outputs[0]->value = info;
  info->name = (char *)node;
  return TN_OK;
}

tn_status tn_export_graph(tn_export *e, const char *key, const tn_graph *graph) {
  sheet_export x = {.e = e, .graph = graph, .nodes = &e->nodes};
  e->round++;
  TN_TRY(start_sheet(&x));
  TN_TRY(note_uses(e, graph));
  TN_TRY(export_nodes(&x));
  size_t effect_count = 0;
  const char **effects = list_loose_effects(&x, &effect_count);
  TnPb__NamedSignature *named = effects ? TN_PROTO_NEW(e->s, &e->arena, named_signature) : NULL;
  if (named) named->value = TN_PROTO_NEW(e->s, &e->arena, signature);
  if (!named || !named->value) return tn_failure(e->s);
  named->key = (char *)key;
  TN_TRY(export_ports(&x, effects, effect_count, named->value));
  for (size_t i = 0; e->model && i < e->model->signatures.count; i++)
    if (!strcmp(e->model->signatures.items[i].key, key))
      TN_TRY(add_other_keys(e, &e->model->signatures.items[i], named->value));
  const char *marker = export_marker(e, named, (tn_names){graph->outputs.count ? 0 : effect_count, effects + 1});
  if (!marker) return tn_failure(e->s);
  if (!strcmp(key, TN_INIT_SIGNATURE)) TN_TRY(tn_export_init_op(e, named->value, marker));
  return TN_PUSH(e->s, &e->signatures, named);
}

TnPb__Graph *tn_export_finish(tn_export *e) {
  TnPb__Graph *graph = TN_PROTO_NEW(e->s, &e->arena, graph);
  TnPb__Library *library = TN_PROTO_NEW(e->s, &e->arena, library);
  TnPb__Versions *versions = TN_PROTO_NEW(e->s, &e->arena, versions);
  if (!graph || !library || !versions) return NULL;
  graph->node = tn_export_messages(e, &e->nodes, &graph->n_node);
  library->function = tn_export_messages(e, &e->functions, &library->n_function);
  graph->library = library->n_function ? library : NULL;
  graph->versions = versions;
  versions->producer = PRODUCER;
  return graph->node && library->function ? graph : NULL;
}
