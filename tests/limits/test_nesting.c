/* Graphs, values and calls nested to exactly the default limits run on a small stack, and one level more is refused. */
#include "tests/limits/confined.h"
#include <string.h>

TENON_SUITE(nesting);

typedef enum nesting_kind { BY_IF, BY_WHILE, BY_CALL, BY_ALL, KINDS } nesting_kind;

typedef struct tower {
  nesting_kind kind;
  int height;
  bool is_watched, is_saved;
} tower;

static tn_tensor *number(tn_scope *scope, double value) { return tn_tensor_scalar(scope, TN_FLOAT32, value); }

static tn_status keep(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)scope;
  (void)user;
  outputs[0] = inputs.items[0];
  return TN_OK;
}

static tn_status is_below_two(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(scope, "Less", TN_LIST(inputs.items[0], number(scope, 2)), TN_NO_ATTRS);
  return TN_OK;
}

/* Makes 2 of 1, at the top of the tower, with ops that need much stack of their own. */
static tn_tensor *double_it(tn_scope *scope, tn_tensor *x) {
  tn_tensor *square = tn_reshape(scope, x, TN_SHAPE(1, 1));
  return tn_add(scope, x, tn_reshape(scope, tn_matmul(scope, square, square), TN_SCALAR));
}

static tn_status climb(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  tower rest = *(tower *)user;
  if (!rest.height--) {
    outputs[0] = double_it(scope, inputs.items[0]);
    return TN_OK;
  }
  switch (rest.kind == BY_ALL ? (nesting_kind)(rest.height % BY_ALL) : rest.kind) {
  case BY_IF: return tn_if(scope, inputs.items[0], climb, keep, &rest, inputs, 1, outputs);
  case BY_WHILE: return tn_while(scope, is_below_two, climb, &rest, inputs, outputs);
  default: return tn_graph_call(scope, tn_graph_trace(scope, "floor", climb, &rest, inputs, 1), inputs, 1, outputs);
  }
}

static tn_status wrap_sum(const tn_event *event, void *user) {
  (void)user;
  if (strcmp(tn_event_op_type(event), "AddV2") != 0) return TN_OK;
  tn_tensor *wrapped = tn_op_apply(tn_event_scope(event), "Identity", tn_event_outputs(event), TN_NO_ATTRS);
  return tn_event_set_outputs(event, TN_LIST(wrapped));
}

static tn_status count_sum(const tn_event *event, void *count) {
  *(int *)count += !strcmp(tn_event_op_type(event), "AddV2");
  return TN_OK;
}

/* Frees its graphs and plans too, as that also takes stack. */
static void *run_tower(void *user) {
  const tower *wanted = user;
  tn_scope *own = tn_scope_new(context);
  int sums = 0;
  if (wanted->is_watched)
    tn_callback_add(own, &(tn_callback){sizeof(tn_callback), .traced = wrap_sum, .after = count_sum, .user = &sums});
  tn_tensor *one = number(own, 1);
  tn_graph *graph = tn_graph_trace(own, "tower", climb, user, TN_LIST(one), 1);
  if (wanted->is_saved) {
    const tn_string *saved = tn_tensor_data(tn_graph_serialize(own, graph));
    graph = saved ? tn_model_signature(own, tn_model_parse(own, saved->bytes, saved->length), NULL) : NULL;
  }
  tn_tensor *result = tn_graph_apply(own, graph, TN_LIST(one));
  if (!result) tn_fail(s, tn_error_code(own), "%s", tn_error_message(own));
  result = result ? number(s, tn_tensor_number(result, 0) + sums) : NULL;
  tn_scope_free(own);
  return result;
}

Test(nesting, bodies_nest_up_to_the_limit) {
  for (int variant = 0; variant < 4 * KINDS; variant++) {
    tower highest = {(nesting_kind)(variant / 4), tn_context_get_options(context)->max_nesting, variant & 1,
                     variant & 2};
    tn_tensor *result = confined(run_tower, &highest);
    cr_assert_not_null(result, "variant %d: %s", variant, tn_error_message(s));
    assert_same(result, number(s, 2 + highest.is_watched));
  }
}

Test(nesting, and_no_further) {
  for (nesting_kind kind = BY_IF; kind < KINDS; kind++) {
    tower too_high = {.kind = kind, .height = tn_context_get_options(context)->max_nesting + 1};
    assert_error(!confined(run_tower, &too_high), "max_nesting");
    too_high.height = 100000;
    assert_error(!confined(run_tower, &too_high), "max_");
    cr_assert_eq(tn_error_code(s), TN_LIMIT_EXCEEDED);
  }
}

static tn_status call_twice(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *graph) {
  outputs[0] = tn_graph_apply(scope, graph, TN_LIST(tn_graph_apply(scope, graph, inputs)));
  return TN_OK;
}

static void *run_doubling_calls(void *user) {
  (void)user;
  tn_list inputs = TN_LIST(number(s, 0));
  tn_graph *graph = tn_graph_trace(s, "leaf", climb, &(tower){0}, inputs, 1);
  for (int i = 0; graph && i < 40; i++) graph = tn_graph_trace(s, "twice", call_twice, graph, inputs, 1);
  return tn_graph_apply(s, graph, inputs);
}

Test(nesting, calls_that_double_at_each_level_are_refused) {
  assert_error(!confined(run_doubling_calls, NULL), "max_nodes");
}

static tn_value give_back(tn_scope *scope, tn_values arguments, void *user) {
  (void)scope;
  (void)user;
  return arguments.items[0];
}

typedef struct nest_shape {
  int depth;
  size_t width;
} nest_shape;

/* Returns the tensor at the bottom of a nest that went through a function. */
static void *pass_nest(void *user) {
  const nest_shape *shape = user;
  tn_value nest = number(s, 7);
  for (int i = 0; i < shape->depth; i++) nest = tn_value_list(s, (tn_values){shape->width, (tn_value[]){nest, nest}});
  nest = tn_function_call(s, tn_function_new(s, "same", TN_NAMES("x"), give_back, NULL, NULL, NULL), TN_VALUES(nest));
  for (int i = 0; i < shape->depth; i++) nest = tn_value_at(nest, 0);
  return tn_value_as_tensor(nest);
}

Test(nesting, values_nest_up_to_the_limit_and_no_further) {
  int most = tn_context_get_options(context)->max_nesting;
  assert_same(confined(pass_nest, &(nest_shape){most, 1}), number(s, 7));
  assert_error(!confined(pass_nest, &(nest_shape){most + 1, 1}), "max_nesting");
  assert_error(!confined(pass_nest, &(nest_shape){40, 2}), "max_nodes");
}

/* Each of these calls itself without end, in its own way. */
static tn_graph *endless_graph;
static tn_function *endless_function;
static tn_host *endless_host;

static tn_status call_graph_again(tn_call *call) {
  tn_tensor *result = tn_graph_apply(tn_call_scope(call), endless_graph, tn_call_inputs(call));
  return tn_call_set_output(call, 0, result);
}

static tn_status apply_host(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_host_apply(scope, endless_host, inputs);
  return TN_OK;
}

static void *recurse_through_kernel(void *user) {
  (void)user;
  endless_host = tn_host_from_kernel(s, "again", call_graph_again, NULL, NULL);
  endless_graph = tn_graph_trace(s, "endless", apply_host, NULL, TN_LIST(number(s, 1)), 1);
  return tn_graph_apply(s, endless_graph, TN_LIST(number(s, 1)));
}

static tn_value count_up(tn_scope *scope, tn_values arguments, void *user) {
  (void)user;
  return tn_function_call(scope, endless_function,
                          TN_VALUES(tn_value_int(scope, tn_value_as_int(arguments.items[0]) + 1)));
}

static void *recurse_through_function(void *user) {
  (void)user;
  endless_function = tn_function_new(s, "count_up", TN_NAMES("n"), count_up, NULL, NULL, NULL);
  return (void *)tn_function_call(s, endless_function, TN_VALUES(tn_value_int(s, 0)));
}

static float call_host_again(float x) {
  return (float)tn_tensor_number(tn_host_apply(s, endless_host, TN_LIST(number(s, x))), 0);
}

static void *recurse_through_host(void *user) {
  (void)user;
  endless_host = tn_host_new(s, "float again(float x)", TN_CODE(call_host_again), NULL, NULL);
  return tn_host_apply(s, endless_host, TN_LIST(number(s, 1)));
}

Test(nesting, endless_recursion_meets_the_call_depth) {
  assert_error(!confined(recurse_through_kernel, NULL), "max_call_depth");
  assert_error(!confined(recurse_through_function, NULL), "max_call_depth");
  tn_scope_reset(s);
  confined(recurse_through_host, NULL); /* a C function cannot fail, so only the scope tells */
  assert_last_error(tn_error_code(s) == TN_LIMIT_EXCEEDED, "max_call_depth");
}

/* A kernel at the top of a tower calls the tower again. */
static tn_status wrap_in_branch(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  int rest = *(int *)user - 1;
  if (rest < 0) return apply_host(scope, inputs, outputs, NULL);
  return tn_if(scope, inputs.items[0], wrap_in_branch, keep, &rest, inputs, 1, outputs);
}

static void *recurse_through_tower(void *height) {
  endless_host = tn_host_from_kernel(s, "again", call_graph_again, NULL, NULL);
  endless_graph = tn_graph_trace(s, "endless", wrap_in_branch, height, TN_LIST(number(s, 1)), 1);
  return tn_graph_apply(s, endless_graph, TN_LIST(number(s, 1)));
}

Test(nesting, the_limits_do_not_multiply) {
  int height = tn_context_get_options(context)->max_nesting;
  assert_error(!confined(recurse_through_tower, &height), "max_call_depth");
}
