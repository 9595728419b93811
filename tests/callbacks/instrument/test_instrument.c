#include "tests/support/bodies.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>

#define ARGUMENT(index) tn_value_as_tensor(arguments.items[index])

TENON_SUITE(instrument);

static tn_tensor *number(tn_scope *s, double value) { return tn_tensor_scalar(s, TN_FLOAT32, value); }

static tn_function *function_of_x(const char *name, tn_function_body body, void *user) {
  return tn_function_new(s, name, TN_NAMES("x"), body, NULL, user, NULL);
}

static double call(tn_function *f, double x) {
  tn_tensor *result = tn_function_apply(s, f, TN_LIST(number(s, x)));
  assert_made(result);
  return tn_tensor_number(result, 0);
}

static tn_instrumenter *watch_all(void) {
  tn_instrumenter *instrumenter = tn_instrumenter_attach(s, NULL, NULL, NULL);
  assert_made(instrumenter);
  return instrumenter;
}

static const tn_seen_op *find_node(const tn_instrumenter *instrumenter, const char *name) {
  const tn_seen_op *op, *found = NULL;
  for (size_t i = 0; (op = tn_instrumenter_graph_op(instrumenter, i)); i++) {
    if (strcmp(op->name, name) != 0) continue;
    cr_assert_null(found, "%s was seen twice", name);
    found = op;
  }
  return found;
}

/* Asserts the first elements of all the values of a node, as "1 2 3". */
static void assert_values(const tn_instrumenter *instrumenter, const char *name, const char *expected) {
  char text[256] = "";
  size_t count, length = 0;
  const tn_seen_value *values = tn_instrumenter_values(instrumenter, name, &count);
  for (size_t i = 0; i < count && length < sizeof text; i++)
    length += (size_t)snprintf(text + length, sizeof text - length, "%s%g", i ? " " : "",
                               tn_tensor_number(values[i].tensor, 0));
  cr_assert_str_eq(text, expected, "%s gave \"%s\", not \"%s\"", name, text, expected);
}

/* (x + 2 * 3) squared, with a node that nothing reads. */
static tn_value polynomial(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_op_name_next(s, "unread");
  tn_negate(s, ARGUMENT(0));
  tn_op_name_next(s, "six");
  tn_tensor *six = tn_multiply(s, number(s, 2), number(s, 3));
  tn_op_name_next(s, "sum");
  tn_tensor *sum = tn_add(s, ARGUMENT(0), six);
  tn_op_name_next(s, "square");
  return tn_multiply(s, sum, sum);
}

Test(instrument, eager_ops_and_graph_ops_are_told_apart) {
  tn_instrumenter *instrumenter = watch_all();
  tn_tensor *x = number(s, 1.5);
  tn_op_name_next(s, "narrow");
  tn_tensor *y = tn_cast(s, x, TN_INT32);
  tn_function *f = function_of_x("polynomial", polynomial, NULL);
  cr_assert_eq(call(f, 1), 49);

  const tn_seen_op *cast = tn_instrumenter_eager_op(instrumenter, 0);
  cr_assert(cast && !tn_instrumenter_eager_op(instrumenter, 1));
  cr_assert_str_eq(cast->op_type, "Cast");
  cr_assert_str_eq(cast->name, "narrow");
  cr_assert_eq(tn_attrs_find(cast->attrs, "DstT")->as.type, TN_INT32);
  cr_assert(cast->inputs.items[0] == x && cast->outputs.items[0] == y && !cast->graph_name && !cast->graph_id);

  const tn_seen_op *sum = find_node(instrumenter, "sum");
  cr_assert(sum && !find_node(instrumenter, "narrow") && !find_node(instrumenter, "sum/traced/HostCall"));
  cr_assert_str_eq(sum->op_type, "AddV2");
  cr_assert_eq(tn_attrs_find(sum->attrs, "T")->as.type, TN_FLOAT32);
  cr_assert_str_eq(tn_tensor_name(sum->inputs.items[0]), "x");
  cr_assert_str_eq(tn_tensor_name(sum->inputs.items[1]), "six");
  cr_assert_str_eq(sum->graph_name, "polynomial");
  cr_assert_eq(sum->graph_id, tn_graph_id(tn_function_graph(s, f, TN_VALUES(x))));
  cr_assert_str_eq(find_node(instrumenter, "x")->op_type, "Placeholder");
}

Test(instrument, a_function_traced_earlier_gives_its_values_per_call) {
  tn_function *f = function_of_x("f", polynomial, NULL);
  call(f, 0);
  call(f, 0);
  tn_instrumenter *instrumenter = watch_all();
  cr_assert_eq(call(f, 1) + call(f, 2), 49 + 64);
  assert_values(instrumenter, "x", "1 2");
  assert_values(instrumenter, "six", "6 6");
  assert_values(instrumenter, "unread", "-1 -2");
  assert_values(instrumenter, "square", "49 64");
  assert_same(tn_instrumenter_value(instrumenter, "sum", 0, 3, -1), number(s, 7));
  assert_same(tn_instrumenter_value(instrumenter, "sum", 0, 4, -1), number(s, 8));
  assert_same(tn_instrumenter_value(instrumenter, "sum", 0, 0, -1), number(s, 8));
  cr_assert(!tn_instrumenter_value(instrumenter, "sum", 0, 2, -1) &&
            !tn_instrumenter_value(instrumenter, "no", 0, 0, -1));
  cr_assert_eq(tn_function_trace_count(f), 1);

  assert_ok(tn_instrumenter_remove(s, instrumenter));
  cr_assert_eq(call(f, 3), 81);
  assert_values(instrumenter, "square", "49 64");
  assert_error(tn_instrumenter_remove(s, instrumenter), "removed already");
}

static int ops_seen;
static tn_status count_op(UNUSED const tn_event *event, UNUSED void *user) {
  ops_seen++;
  return TN_OK;
}

Test(instrument, a_callback_added_after_two_calls_sees_every_node_of_the_third) {
  tn_function *f = function_of_x("f", polynomial, NULL);
  call(f, 0);
  call(f, 0);
  tn_callback counter = TN_CALLBACK_INIT;
  counter.after = count_op;
  assert_made(tn_callback_add(s, &counter));
  cr_assert_eq(call(f, 1), 49);
  cr_assert_eq((size_t)ops_seen, tn_graph_version(tn_function_graph(s, f, TN_VALUES(number(s, 0)))));
}

static bool wants_name(UNUSED const char *op_type, const char *name, void *wanted) { return strcmp(name, wanted) == 0; }

Test(instrument, each_instrumenter_sees_what_it_wants_and_only_its_own_scope) {
  tn_function *f = function_of_x("f", polynomial, NULL);
  tn_instrumenter *some = tn_instrumenter_attach(s, wants_name, strdup("sum"), free);
  call(f, 1);
  tn_instrumenter *all = watch_all();
  call(f, 2);
  tn_scope *other = tn_scope_new(context);
  cr_assert(tn_function_apply(other, f, TN_LIST(number(other, 3))));
  tn_scope_free(other);
  assert_values(some, "sum", "7 8");
  cr_assert(find_node(some, "sum") && !tn_instrumenter_graph_op(some, 1));
  assert_values(all, "sum", "8");
  cr_assert_str_eq(tn_tensor_name(find_node(all, "square")->inputs.items[0]), "sum");
  cr_assert_null(find_node(all, "sum/traced/HostCall"));
}

static tn_status halve(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  tn_op_name_next(s, "half");
  outputs[0] = tn_divide(s, inputs.items[0], number(s, 2));
  return TN_OK;
}

static tn_status negate(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  tn_op_name_next(s, "minus");
  outputs[0] = tn_negate(s, inputs.items[0]);
  return TN_OK;
}

static tn_status is_large(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  tn_tensor *size = tn_abs(s, inputs.items[0]);
  tn_op_name_next(s, "large");
  outputs[0] = tn_greater(s, size, number(s, 1));
  return TN_OK;
}

/* Halves a positive number and negates any other; counts the turns. */
static tn_status shrink(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  tn_tensor *is_positive = tn_greater(s, inputs.items[0], number(s, 0));
  outputs[1] = tn_add(s, inputs.items[1], number(s, 1));
  tn_op_name_next(s, "sign");
  return tn_if(s, is_positive, halve, negate, NULL, TN_LIST(inputs.items[0]), 1, outputs);
}

static tn_value shrink_to_one(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *results[2] = {0};
  tn_op_name_next(s, "loop");
  tn_while(s, is_large, shrink, NULL, TN_LIST(ARGUMENT(0), number(s, 0)), results);
  return results[0];
}

Test(instrument, sees_the_outputs_of_if_and_while_and_inside_their_bodies) {
  tn_instrumenter *instrumenter = watch_all();
  tn_function *f = function_of_x("f", shrink_to_one, NULL);
  cr_assert_eq(call(f, -4), 1);
  assert_values(instrumenter, "loop", "1 3");
  assert_values(instrumenter, "loop/cond/large", "1 1 1 0");
  assert_values(instrumenter, "loop/body/sign", "4 2 1");
  assert_values(instrumenter, "loop/body/sign/else/minus", "4");
  assert_values(instrumenter, "loop/body/sign/then/half", "2 1");
  cr_assert_eq(call(f, 3), 0.75);
  assert_same(tn_instrumenter_value(instrumenter, "loop/body/sign/then/half", 0, 1, 1), number(s, 2));
  assert_same(tn_instrumenter_value(instrumenter, "loop/body/sign/then/half", 0, 2, 1), number(s, 0.75));
  assert_same(tn_instrumenter_value(instrumenter, "loop", 1, 2, -1), number(s, 2));
  cr_assert_null(tn_instrumenter_value(instrumenter, "loop/body/sign/then/half", 0, 1, 0));
  const char *input = tn_tensor_name(find_node(instrumenter, "loop/body/sign")->inputs.items[0]);
  cr_assert_str_eq(find_node(instrumenter, input)->op_type, "Greater");
}

static tn_value call_twice(tn_scope *s, tn_values arguments, void *inner) {
  tn_op_name_next(s, "first");
  tn_value once = tn_function_call(s, inner, arguments);
  tn_op_name_next(s, "second");
  return tn_function_call(s, inner, TN_VALUES(once));
}

Test(instrument, sees_each_call_of_one_function_from_another) {
  tn_instrumenter *instrumenter = watch_all();
  cr_assert_eq(call(function_of_x("outer", call_twice, function_of_x("inner", polynomial, NULL)), -4), 100);
  assert_values(instrumenter, "first/unread", "4");
  assert_values(instrumenter, "first/sum", "2");
  assert_values(instrumenter, "first", "4");
  assert_values(instrumenter, "second/sum", "10");
  cr_assert_str_eq(find_node(instrumenter, "second/sum")->graph_name, "inner");
}

typedef struct weights {
  tn_tensor *matrix, *bias; /* the matrix is a variable */
} weights;

static tn_value dense(tn_scope *s, tn_values arguments, void *user) {
  const weights *w = user;
  tn_tensor *matrix = tn_variable_read(s, w->matrix);
  tn_op_name_next(s, "product");
  tn_tensor *product = tn_matmul(s, ARGUMENT(0), matrix);
  return tn_softmax(s, tn_multiply(s, tn_tanh(s, tn_add(s, product, w->bias)), product));
}

static weights random_weights(void) {
  seed_random(7);
  return (weights){tn_variable_new(s, random_tensor(TN_FLOAT32, TN_SHAPE(70, 33), -1, 1), "matrix"),
                   random_tensor(TN_FLOAT32, TN_SHAPE(33), -1, 1)};
}

static tn_graph *graph_of_dense(weights *w) {
  tn_tensor *spec = tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, 70), NULL);
  return tn_function_graph(s, function_of_x("dense", dense, w), TN_VALUES(spec));
}

static tn_status check_static_shape(const tn_event *event, void *checked) {
  if (strcmp(tn_event_op_type(event), "Softmax") != 0) return TN_OK;
  assert_shape(tn_event_inputs(event).items[0], "[?, 33]");
  cr_assert(tn_event_graph(event) && tn_graph_version(tn_event_graph(event)) > 0);
  ++*(int *)checked;
  return TN_OK;
}

Test(instrument, results_are_those_of_the_ops_one_by_one_and_static_shapes_stay) {
  weights w = random_weights();
  tn_graph *graph = graph_of_dense(&w);
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(9, 70), -1, 1);
  tn_tensor *eager = tn_value_as_tensor(dense(s, TN_VALUES(x), &w));
  tn_instrumenter *instrumenter = watch_all();
  static int checked;
  tn_callback later = TN_CALLBACK_INIT;
  later.traced = check_static_shape;
  later.user = &checked;
  assert_made(tn_callback_add(s, &later));
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), eager);
  cr_assert_eq(checked, 1);
  assert_shape(find_node(instrumenter, "product")->outputs.items[0], "[?, 33]");
  assert_shape(tn_instrumenter_value(instrumenter, "product", 0, 0, -1), "[9, 33]");
}

Test(instrument, works_on_a_saved_and_loaded_function) {
  weights w = random_weights();
  tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(2, 70), -1, 1);
  tn_tensor *eager = tn_value_as_tensor(dense(s, TN_VALUES(x), &w));
  tn_tensor *product = tn_matmul(s, x, tn_variable_read(s, w.matrix));
  assert_ok(tn_graph_save(s, graph_of_dense(&w), scratch_path("dense")));
  tn_graph *loaded = tn_model_signature(s, tn_model_load(s, scratch_path("dense")), NULL);
  assert_made(tn_graph_apply(s, loaded, TN_LIST(x)));
  cr_assert_str_eq(tn_graph_inputs(loaded).items[0].name, "x");

  tn_instrumenter *instrumenter = watch_all();
  assert_same(tn_graph_apply(s, loaded, TN_LIST(x)), eager);
  const tn_seen_op *op;
  size_t index = 0;
  while ((op = tn_instrumenter_graph_op(instrumenter, index)) && strcmp(op->op_type, "MatMul") != 0) index++;
  cr_assert(op);
  assert_same(tn_instrumenter_value(instrumenter, op->name, 0, 0, -1), product);
}

static tn_value pass_through(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_op_name_next(s, "same");
  return tn_op_apply(s, "Identity", TN_LIST(ARGUMENT(0)), TN_NO_ATTRS);
}

Test(instrument, records_every_element_type_and_passes_resources_through) {
  tn_instrumenter *instrumenter = watch_all();
  tn_function *f = function_of_x("f", pass_through, NULL);
  tn_tensor *tensors[] = {tn_tensor_string(s, "text"), tensor_of(TN_BOOL, TN_SHAPE(2), 1, 0),
                          tn_tensor_copy(s, TN_COMPLEX64, TN_SHAPE(0, 2), NULL), tn_tensor_scalar(s, TN_FLOAT16, 2)};
  for (size_t i = 0; i < 4; i++) {
    assert_same(tn_function_apply(s, f, TN_LIST(tensors[i])), tensors[i]);
    assert_same(tn_instrumenter_value(instrumenter, "same", 0, 0, -1), tensors[i]);
  }
  tn_instrumenter_clear(instrumenter);
  tn_tensor *variable = tn_function_apply(s, f, TN_LIST(tn_variable_new(s, number(s, 5), NULL)));
  assert_same(tn_variable_read(s, variable), number(s, 5));
  assert_values(instrumenter, "same", "");
}

Test(instrument, clearing_keeps_memory_flat) {
  tn_instrumenter *instrumenter = watch_all();
  tn_function *f = function_of_x("f", shrink_to_one, NULL);
  size_t settled = 0;
  for (int i = 0; i < 200; i++) {
    call(f, tn_tensor_number(tn_negate(s, number(s, 100)), 0));
    tn_instrumenter_clear(instrumenter);
    tn_scope_reset(s);
    if (i == 10) settled = allocated_bytes();
  }
  cr_assert_eq(allocated_bytes(), settled);
  cr_assert(!tn_instrumenter_eager_op(instrumenter, 0) && find_node(instrumenter, "loop"));
}

Test(instrument, a_retained_instrumenter_outlives_its_scope) {
  tn_function *f = function_of_x("f", shrink_to_one, NULL);
  tn_scope *own = tn_scope_new(context);
  tn_instrumenter *instrumenter = tn_retain(tn_instrumenter_attach(own, NULL, NULL, NULL));
  cr_assert(tn_function_apply(own, f, TN_LIST(number(own, 4))));
  tn_scope_free(own);
  assert_values(instrumenter, "loop/body/sign", "2 1");
  tn_release(instrumenter);
  cr_assert_eq(call(f, 4), 1);
}

static tn_status instrument_a_loop(void) {
  tn_instrumenter *instrumenter = tn_instrumenter_attach(s, NULL, NULL, NULL);
  if (!instrumenter) return tn_error_code(s);
  tn_tensor *x = tn_negate(s, number(s, -4));
  if (!x || !tn_function_apply(s, function_of_x("f", shrink_to_one, NULL), TN_LIST(x))) return tn_error_code(s);
  assert_values(instrumenter, "x", "4");
  return TN_OK;
}

Test(instrument, any_allocation_may_fail) { cr_assert_gt(fail_each_allocation(instrument_a_loop), 100); }
