/* Raising: the If, Case or While for each construct of first-generation control flow. A Switch, Merge, Enter, Exit or
 * NextIteration becomes an Identity under its own name. */
#include "executor/base/invariant.h"
#include "executor/op/label.h"
#include "formats/model/import.h"

/* A first-generation variable that a body uses, as it was placed before. */
typedef struct borrowed {
  placement *variable, before;
  bool is_assigned;
} borrowed;

/* What the bodies of one construct share. Each takes the loop's variables, if any, and then all that is captured. */
typedef struct tn_enclosure {
  sheet_import *outer;
  const tn_construct *construct;
  const char *name;
  TN_VECTOR(tn_edge) inputs; /* in the outer graph */
  tn_table captured;
  TN_VECTOR(borrowed) variables;
  TN_VECTOR(tn_graph *) bodies;
} enclosure;

typedef TN_VECTOR(uint32_t) control_list;

static const tn_source_node *node_at(const sheet_import *im, uint32_t number) {
  return &im->reading.sheet->nodes[number];
}

static tn_status add_op(sheet_import *im, const char *op_type, tn_node_def def, tn_edge *edge) {
  def.use.op = tn_registry_literal(im->s, op_type);
  *edge = (tn_edge){0};
  return def.use.op ? tn_graph_add(im->s, im->graph, &def, &edge->node) : tn_failure(im->s);
}

/* Adds a constant and releases it. It is NULL after a failure. */
static tn_status add_constant(sheet_import *im, const char *name, tn_tensor *value, tn_edge *edge) {
  tn_status status = value ? tn_tensor_seal(im->s, value) : tn_failure(im->s);
  if (status == TN_OK) status = tn_graph_add_constant(im->s, im->graph, name, value, edge);
  tn_release(value);
  return status;
}

static tn_status add_scalar(sheet_import *im, const char *name, tn_dtype dtype, const void *value, tn_edge *edge) {
  tn_tensor *scalar = tn_tensor_new(im->s, dtype, TN_SCALAR);
  if (scalar) memcpy(scalar->data, value, tn_dtype_sizes[dtype]);
  return add_constant(im, name, scalar, edge);
}

/* The value_index of a Merge that passes on this input. */
static tn_status add_index(sheet_import *im, const tn_link *input, tn_edge *edge) {
  return add_scalar(im, "value_index", TN_INT32, &(int32_t){(int32_t)input->position}, edge);
}

static tn_status add_assertion(sheet_import *im, tn_edge condition, const char *message, tn_edge *edge) {
  tn_edge inputs[2] = {condition};
  if (!message) return tn_failure(im->s);
  TN_TRY(add_scalar(im, "message", TN_STRING, &(tn_string){strlen(message), message}, &inputs[1]));
  return add_op(im, "Assert", (tn_node_def){.inputs = inputs, .input_count = 2}, edge);
}

/* If and While would take any tensor with elements as true. */
static tn_status add_predicate(sheet_import *im, const tn_link *link, tn_dtype dtype, tn_edge *edge) {
  tn_edge value;
  TN_TRY(tn_import_follow(im, link, &value));
  const char *name = tn_arena_printf(im->s, &im->arena, "%s/as_predicate", node_at(im, link->node)->name);
  tn_node_def def = {.use = {.name = name, .attrs = TN_ATTRS(tn_attr_shape("shape", TN_SCALAR))}, &value, 1};
  if (tn_graph_value(im->graph, value)->dtype != dtype)
    return tn_fail(im->s, TN_INVALID_ARGUMENT, "the predicate '%s' must be %s", link->text, tn_dtype_name(dtype));
  return name ? add_op(im, "EnsureShape", def, edge) : tn_failure(im->s);
}

/* A body knows the types of its inputs, as a function does; their shapes come when it is planned. */
static tn_status add_body_input(const enclosure *e, tn_graph *body, const char *name) {
  tn_scope *s = e->outer->s;
  TN_ASSERT(body->inputs.count < e->inputs.count);
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a loop lists its variables before its bodies take them
  const tn_tensor *like = tn_graph_value(e->outer->graph, e->inputs.items[body->inputs.count]);
  tn_tensor *spec = tn_spec_new(s, like->dtype, TN_ANY_SHAPE, NULL, NULL);
  tn_edge edge;
  tn_status status = spec ? tn_graph_add_input(s, body, name, NULL, spec, &edge) : tn_failure(s);
  tn_release(spec);
  return status;
}

static tn_status complete_inputs(const enclosure *e, tn_graph *body) {
  while (body->inputs.count < e->inputs.count) TN_TRY(add_body_input(e, body, "captured"));
  return TN_OK;
}

tn_status tn_import_capture(sheet_import *im, const tn_link *link, tn_edge *edge) {
  enclosure *e = im->enclosure;
  if (!e) return tn_fail(im->s, TN_INVALID_ARGUMENT, "'%s' is in another branch or loop", link->text);
  tn_edge outer;
  TN_TRY(tn_import_follow(e->outer, link, &outer));
  uint64_t hash = tn_hash_mix(outer.node, outer.output);
  uint32_t index = 0;
  bool is_known = false;
  for (size_t cursor = 0; !is_known && tn_table_next(&e->captured, hash, &cursor, &index);)
    is_known = e->inputs.items[index].node == outer.node && e->inputs.items[index].output == outer.output;
  if (!is_known) {
    index = (uint32_t)e->inputs.count;
    TN_TRY(TN_PUSH(im->s, &e->inputs, outer));
    TN_TRY(tn_table_add(im->s, &e->captured, hash, index));
  }
  TN_TRY(complete_inputs(e, im->graph));
  *edge = im->graph->inputs.items[index].edge;
  return TN_OK;
}

tn_status tn_import_borrow(sheet_import *im, placement *variable) {
  if (variable->graph_id == im->graph->id) return TN_OK;
  if (!im->enclosure) return tn_fail(im->s, TN_INVALID_ARGUMENT, "a variable is used outside the branch that makes it");
  tn_edge edge;
  TN_TRY(tn_graph_add_constant(im->s, im->graph, NULL, variable->handle, &edge));
  TN_TRY(TN_PUSH(im->s, &im->enclosure->variables, (borrowed){variable, *variable, false}));
  variable->graph_id = im->graph->id;
  variable->node = variable->last_access = edge.node;
  variable->last_assignment = 0;
  return TN_OK;
}

static void return_variables(enclosure *e, size_t first) {
  for (size_t i = e->variables.count; i-- > first;) {
    borrowed *b = &e->variables.items[i];
    b->is_assigned = b->variable->last_assignment > 0;
    *b->variable = b->before;
  }
}

static tn_status wait_for(sheet_import *im, const tn_link *link, control_list *controls) {
  uint32_t node = link->is_control ? tn_import_control(im, link) : TN_NO_NODE;
  return node == TN_NO_NODE ? TN_OK : TN_PUSH(im->s, controls, node);
}

/* Makes a node of control flow the identity of `values`: none, a value, or a value and its index. */
static tn_status place_as_identity(sheet_import *im, uint32_t number, const tn_edge *values, size_t count,
                                   uint32_t also_after) {
  static const char op_types[][12] = {"NoOp", "Identity", "IdentityN"};
  const tn_source_node *node = node_at(im, number);
  control_list controls = {0};
  tn_status status = also_after == TN_NO_NODE ? TN_OK : TN_PUSH(im->s, &controls, also_after);
  for (uint32_t i = 0; status == TN_OK && i < node->link_count; i++) status = wait_for(im, &node->links[i], &controls);
  tn_edge edge;
  tn_node_def def = {{.name = node->name}, values, count, controls.items, controls.count};
  if (status == TN_OK) status = add_op(im, op_types[count], def, &edge);
  if (status == TN_OK) tn_import_start_placement(im, number)->node = edge.node;
  tn_free(im->s->context, controls.items);
  return status;
}

static tn_status assert_side(sheet_import *im, uint32_t number, tn_edge *assertion) {
  const tn_source_node *node = node_at(im, number);
  bool is_true = im->flow->nodes[number].known_side == 2;
  tn_edge given, holds;
  TN_TRY(add_predicate(im, &node->links[1], TN_BOOL, &given));
  holds = given;
  if (!is_true) TN_TRY(add_op(im, "LogicalNot", (tn_node_def){.inputs = &given, .input_count = 1}, &holds));
  const char *message =
      tn_arena_printf(im->s, &im->arena, "an output has no value: it needs the %s side of Switch '%s'",
                      is_true ? "true" : "false", node->name);
  return add_assertion(im, holds, message, assertion);
}

/* A node that closes no construct, and is no loop's variable. */
static tn_status import_passage(sheet_import *im, uint32_t number) {
  const tn_flow_node *n = &im->flow->nodes[number];
  if (n->op == TN_FLOW_TRIGGER) return place_as_identity(im, number, NULL, 0, TN_NO_NODE);
  tn_edge values[2], assertion = {TN_NO_NODE, 0};
  if (n->is_asserted) TN_TRY(assert_side(im, number, &assertion));
  const placement *from = tn_flow_is_linked(im->flow, n->passed) ? &im->placed[n->passed->node] : NULL;
  placement *variable = from && !n->gives_index ? from->variable : NULL;
  bool is_reference = variable && from->is_reference && !strncmp(node_at(im, number)->op_type, "Ref", 3);
  if (is_reference)
    TN_TRY(place_as_identity(im, number, NULL, 0, assertion.node));
  else if (n->op == TN_FLOW_CONDITION)
    TN_TRY(add_predicate(im, n->passed, TN_BOOL, &values[0]));
  else
    TN_TRY(tn_import_follow(im, n->passed, &values[0]));
  if (n->gives_index) TN_TRY(add_index(im, n->passed, &values[1]));
  if (!is_reference) TN_TRY(place_as_identity(im, number, values, 1 + n->gives_index, assertion.node));
  placement *place = &im->placed[number];
  place->is_switch = n->op == TN_FLOW_SWITCH;
  place->is_reference = is_reference;
  place->variable = variable;
  return TN_OK;
}

static tn_status import_construct(sheet_import *im, const tn_construct *construct);

static tn_status import_units(sheet_import *im, const tn_order *units) {
  size_t node_count = im->reading.sheet->node_count;
  char *mark = im->arena.next;
  for (size_t i = 0; i < units->count; i++) {
    uint32_t unit = units->items[i];
    if (unit >= node_count)
      TN_TRY(import_construct(im, &im->flow->constructs.items[unit - node_count]));
    else if (!im->flow->nodes[unit].op)
      TN_TRY(tn_import_node(im, unit));
    else if (!im->flow->nodes[unit].next && import_passage(im, unit) != TN_OK)
      return tn_fail_within(im->s, "node '%s' (%s)", node_at(im, unit)->name, node_at(im, unit)->op_type);
    tn_arena_rewind(im->s->context, &im->arena, mark);
  }
  return TN_OK;
}

tn_status tn_import_region(sheet_import *im, uint32_t region, const tn_order *roots) {
  tn_order units = {0};
  tn_status status = tn_flow_order(im->flow, region, roots, &units);
  if (status == TN_OK) status = import_units(im, &units);
  tn_free(im->s->context, units.items);
  return status;
}

typedef tn_status (*body_filler)(sheet_import *body, const void *user);

static tn_status add_body(enclosure *e, const char *label, body_filler fill, const void *user) {
  sheet_import body = *e->outer;
  body.enclosure = e;
  body.arena = (tn_arena){0};
  const char *name = tn_arena_printf(body.s, &e->outer->arena, "%s_%s", e->name + 1, label);
  body.graph = tn_arena_adopt(body.s, &e->outer->arena, name ? tn_graph_new(body.s, name) : NULL);
  if (!body.graph) return tn_failure(body.s);
  size_t first_variable = e->variables.count;
  tn_status status = fill(&body, user);
  return_variables(e, first_variable);
  tn_arena_free(body.s->context, &body.arena);
  return status == TN_OK ? TN_PUSH(body.s, &e->bodies, body.graph) : status;
}

/* Gives a body's next output the value that a Merge reads by this link, and the one after that its index. */
static tn_status add_results(sheet_import *body, const tn_link *link) {
  tn_edge edge;
  TN_TRY(tn_import_follow(body, link, &edge));
  TN_TRY(tn_graph_add_output(body->s, body->graph, NULL, edge));
  if (!body->flow->nodes[link->reader].gives_index) return TN_OK;
  TN_TRY(add_index(body, link, &edge));
  return tn_graph_add_output(body->s, body->graph, NULL, edge);
}

/* The input of a Merge that lives in a branch; failing that, one that always lives; or NULL. */
static tn_status find_input(sheet_import *body, uint32_t merge, uint32_t branch, const tn_link **found) {
  const tn_source_node *node = node_at(body, merge);
  *found = NULL;
  for (const tn_link *link = node->links; link < node->links + node->input_count; link++) {
    uint32_t guard;
    TN_TRY(tn_flow_guard(body->flow, link, &guard));
    if (guard == branch || (!*found && guard == body->flow->nodes[merge].guard)) *found = link;
    if (guard == branch) return TN_OK;
  }
  return TN_OK;
}

static tn_status fill_branch(sheet_import *body, const void *user) {
  const uint32_t *branch = user;
  const tn_construct *c = body->enclosure->construct;
  TN_TRY(tn_import_region(body, *branch, &c->units));
  for (size_t i = 0; i < c->closers.count; i++) {
    const tn_link *link;
    TN_TRY(find_input(body, c->closers.items[i], *branch, &link));
    if (!link) return tn_flow_refuse(body->flow, c->closers.items[i], "it has no input from this side");
    TN_TRY(add_results(body, link));
  }
  return TN_OK;
}

static tn_status add_empty_result(sheet_import *body, tn_dtype dtype) {
  tn_edge edge;
  TN_TRY(add_constant(body, "nothing", tn_tensor_new(body->s, dtype, TN_SHAPE(0)), &edge));
  return tn_graph_add_output(body->s, body->graph, NULL, edge);
}

static tn_status fill_failure(sheet_import *body, const void *message) {
  const tn_order *merges = &body->enclosure->construct->closers;
  tn_edge never, assertion;
  TN_TRY(add_scalar(body, "never", TN_BOOL, &(bool){false}, &never));
  TN_TRY(add_assertion(body, never, message, &assertion));
  for (size_t i = 0; i < merges->count; i++) {
    tn_dtype dtype = tn_source_output_type(&body->reading, merges->items[i], 0);
    if (!dtype || tn_dtype_in(dtype, TN_OPAQUES)) return tn_fail(body->s, TN_UNSUPPORTED, "%s", (const char *)message);
    TN_TRY(add_empty_result(body, dtype));
    if (body->flow->nodes[merges->items[i]].gives_index) TN_TRY(add_empty_result(body, TN_INT32));
  }
  return TN_OK;
}

/* A side that cannot be imported is most often the one for training, so it fails only if it is taken. */
static tn_status add_branch(enclosure *e, uint32_t side) {
  sheet_import *im = e->outer;
  uint32_t branch;
  TN_TRY(tn_flow_side(im->flow, e->construct->region, side, &branch));
  tn_status status = add_body(e, "side", fill_branch, &branch);
  if (status != TN_UNSUPPORTED && status != TN_INVALID_ARGUMENT) return status;
  const char *message = tn_arena_printf(im->s, &im->arena, "this branch cannot run: %s", tn_error_message(im->s));
  if (!message) return tn_failure(im->s);
  tn_warn(im->s, "%s", message);
  return add_body(e, "side", fill_failure, message);
}

/* Adds the If or While, after what it waits for and in its turn among the uses of each variable. */
static tn_status add_construct(enclosure *e, const char *op_type, tn_node_def def, uint32_t *node) {
  sheet_import *im = e->outer;
  control_list controls = {0};
  tn_status status = TN_OK;
  for (size_t i = 0; status == TN_OK && i < e->construct->needs.count; i++)
    status = wait_for(im, e->construct->needs.items[i], &controls);
  for (size_t i = 0; status == TN_OK && i < e->variables.count; i++) {
    placement *variable = e->variables.items[i].variable;
    status = tn_import_borrow(im, variable);
    if (status == TN_OK && variable->last_access != variable->node)
      status = TN_PUSH(im->s, &controls, variable->last_access);
  }
  def.use.name = e->name;
  def.controls = controls.items;
  def.control_count = controls.count;
  tn_edge edge = {0};
  if (status == TN_OK) status = add_op(im, op_type, def, &edge);
  tn_free(im->s->context, controls.items);
  *node = edge.node;
  for (size_t i = 0; status == TN_OK && i < e->variables.count; i++) {
    e->variables.items[i].variable->last_access = *node;
    if (e->variables.items[i].is_assigned) e->variables.items[i].variable->last_assignment = *node;
  }
  return status;
}

static tn_status raise_condition(enclosure *e) {
  sheet_import *im = e->outer;
  if (!e->construct->closers.count && !e->construct->units.count) return TN_OK; /* its parts have it all */
  tn_region region = im->flow->regions.items[e->construct->region];
  for (uint32_t side = 0; side < region.side_count; side++) TN_TRY(add_branch(e, side));
  tn_graph **bodies = e->bodies.items;
  for (size_t i = 0; i < e->bodies.count; i++) TN_TRY(complete_inputs(e, bodies[i]));
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a Switch with no side has been refused
  size_t output_count = bodies[0]->outputs.count;
  tn_edge *inputs = tn_arena_allocate(im->s, &im->arena, 1 + e->inputs.count, sizeof *inputs);
  tn_dtype *types = tn_arena_allocate(im->s, &im->arena, output_count, sizeof *types);
  if (!inputs || !types) return tn_failure(im->s);
  TN_TRY(add_predicate(im, region.predicate, region.is_case ? TN_INT32 : TN_BOOL, &inputs[0]));
  for (size_t i = 0; i < e->inputs.count; i++) inputs[1 + i] = e->inputs.items[i];
  for (size_t i = 0; i < output_count; i++) types[i] = bodies[0]->outputs.items[i].spec->dtype;
  tn_attr attrs[3] = {tn_attr_list("Tout", TN_ATTR_TYPE, output_count, types),
                      tn_attr_list("branches", TN_ATTR_GRAPH, e->bodies.count, bodies)};
  if (!region.is_case) {
    attrs[1] = tn_attr_graph("then_branch", bodies[1]);
    attrs[2] = tn_attr_graph("else_branch", bodies[0]);
  }
  tn_node_def def = {.use.attrs = {region.is_case ? 2 : 3, attrs}, inputs, 1 + e->inputs.count};
  uint32_t node;
  TN_TRY(add_construct(e, region.is_case ? "Case" : "If", def, &node));
  for (uint32_t i = 0, output = 0; i < e->construct->closers.count; i++) {
    uint32_t merge = e->construct->closers.items[i], count = 1 + im->flow->nodes[merge].gives_index;
    TN_TRY(place_as_identity(im, merge, (tn_edge[]){{node, output}, {node, output + 1}}, count, TN_NO_NODE));
    output += count;
  }
  return TN_OK;
}

static tn_status start_turn(sheet_import *body, const tn_order *units) {
  const enclosure *e = body->enclosure;
  for (size_t i = 0; i < e->construct->variables.count; i++) {
    uint32_t merge = e->construct->variables.items[i];
    const tn_flow_node *n = &body->flow->nodes[merge];
    TN_TRY(add_body_input(e, body->graph, n->gives_index ? "value" : node_at(body, merge)->name));
    tn_edge values[2] = {body->graph->inputs.items[n->slot].edge};
    tn_import_start_placement(body, merge)->node = values[0].node;
    if (!n->gives_index) continue;
    TN_TRY(add_body_input(e, body->graph, "value_index"));
    values[1] = body->graph->inputs.items[n->slot + 1].edge;
    TN_TRY(place_as_identity(body, merge, values, 2, TN_NO_NODE));
  }
  return import_units(body, units);
}

static tn_status fill_condition(sheet_import *body, const void *units) {
  TN_TRY(start_turn(body, units));
  tn_edge edge = {body->placed[body->enclosure->construct->condition].node, 0};
  return tn_graph_add_output(body->s, body->graph, NULL, edge);
}

static tn_status fill_turn(sheet_import *body, const void *units) {
  const tn_order *variables = &body->enclosure->construct->variables;
  TN_TRY(start_turn(body, units));
  for (size_t i = 0; i < variables->count; i++) TN_TRY(add_results(body, body->flow->nodes[variables->items[i]].next));
  return TN_OK;
}

static tn_status add_loop_bodies(enclosure *e) {
  tn_order condition = {0}, turn = {0};
  tn_status status = tn_flow_order_turn(e->outer->flow, e->construct, &condition, &turn);
  if (status == TN_OK) status = add_body(e, "cond", fill_condition, &condition);
  if (status == TN_OK) status = add_body(e, "body", fill_turn, &turn);
  tn_free(e->outer->s->context, condition.items);
  tn_free(e->outer->s->context, turn.items);
  return status;
}

static tn_status raise_loop(enclosure *e) {
  sheet_import *im = e->outer;
  const tn_construct *c = e->construct;
  if (!c->variables.count) return TN_OK; /* it is what is left of a loop that never turns */
  for (size_t i = 0; i < c->variables.count; i++) {
    tn_flow_node *n = &im->flow->nodes[c->variables.items[i]];
    n->slot = (uint32_t)e->inputs.count;
    TN_TRY(TN_MAKE_ROOM(im->s, &e->inputs, 2));
    TN_TRY(tn_import_follow(im, n->passed, &e->inputs.items[e->inputs.count++]));
    if (n->gives_index) TN_TRY(add_index(im, n->passed, &e->inputs.items[e->inputs.count++]));
  }
  TN_TRY(add_loop_bodies(e));
  tn_graph *condition = e->bodies.items[0], *turn = e->bodies.items[1];
  TN_TRY(complete_inputs(e, condition));
  TN_TRY(complete_inputs(e, turn));
  for (size_t i = turn->outputs.count; i < turn->inputs.count; i++)
    TN_TRY(tn_graph_add_output(im->s, turn, NULL, turn->inputs.items[i].edge));
  tn_node_def def = {.use.attrs = TN_ATTRS(tn_attr_graph("cond", condition), tn_attr_graph("body", turn)),
                     e->inputs.items,
                     e->inputs.count};
  uint32_t node;
  TN_TRY(add_construct(e, "While", def, &node));
  for (size_t i = 0; i < c->closers.count; i++) {
    const tn_link *value = im->flow->nodes[c->closers.items[i]].passed;
    const tn_flow_node *variable = &im->flow->nodes[value->node];
    uint32_t output = tn_source_output_of(&im->reading, value);
    if (output > variable->gives_index) return tn_flow_refuse(im->flow, value->node, "it has only two outputs");
    TN_TRY(place_as_identity(im, c->closers.items[i], &(tn_edge){node, variable->slot + output}, 1, TN_NO_NODE));
  }
  return TN_OK;
}

static tn_status import_construct(sheet_import *im, const tn_construct *c) {
  const char *namesake = node_at(im, c->closers.count ? c->closers.items[0] : c->first)->name;
  char *name = tn_arena_printf(im->s, &im->arena, TN_RAISED_PREFIX "%s", namesake);
  if (!name) return tn_failure(im->s);
  for (char *slash = name; (slash = strchr(slash, '/'));) *slash = '_';
  enclosure e = {.outer = im, .construct = c, .name = name};
  tn_status status = im->flow->regions.items[c->region].predicate ? raise_condition(&e) : raise_loop(&e);
  tn_free(im->s->context, e.inputs.items);
  tn_free(im->s->context, e.variables.items);
  tn_free(im->s->context, e.bodies.items);
  tn_table_free(im->s->context, &e.captured);
  return status;
}
