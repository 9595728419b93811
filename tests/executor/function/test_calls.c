/* Names, signatures, results, graphs and lifetimes. */
#include "shared.h"

TENON_SUITE(calls);

static tn_function *with_signature(tn_function_body body, tn_values signature) {
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.signature = signature;
  tn_names names = TN_NAMES("x", "y");
  names.count = signature.count;
  return tn_function_new(s, "f", names, body, &options, NULL, NULL);
}

Test(calls, position_and_name_find_the_same_trace) {
  tn_function *f = function_of_xy(difference, NULL);
  tn_tensor *five = number(5), *two = number(2);
  cr_assert_eq(number_in(tn_function_call_named(s, f, TN_VALUES(two, five), TN_NAMES("y", "x"))), 3);
  cr_assert_eq(number_in(tn_function_call_named(s, f, TN_VALUES(five, two), TN_NAMES("y"))), 3);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(five, two))), 3);
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(two, five))), -3);
  cr_assert_eq(tn_function_trace_count(f), 1);
}

static tn_value all_arguments(tn_scope *s, tn_values arguments, UNUSED void *user) {
  return tn_value_list(s, arguments);
}

Test(calls, many_parameters_and_defaults) {
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.defaults = TN_VALUES(INT(8), number(9));
  tn_function *f = tn_function_new(s, "f", TN_NAMES("a", "b", "c", "d", "e", "f", "g", "h", "i", "j"), all_arguments,
                                   &options, NULL, NULL);
  tn_value given[] = {INT(0), INT(1), INT(2), INT(3), INT(4), INT(5), INT(6), number(-9), INT(7)};
  tn_value result = tn_function_call_named(s, f, (tn_values){9, given}, TN_NAMES("j", "h"));
  for (int i = 0; i < 9; i++) cr_assert_eq(tn_value_as_float(tn_value_at(result, (size_t)i)), i);
  cr_assert_eq(number_in(tn_value_at(result, 9)), -9);
  given[7] = given[8];
  cr_assert_eq(number_in(tn_value_at(tn_function_call(s, f, (tn_values){8, given}), 9)), 9);
  cr_assert_eq(tn_function_trace_count(f), 1);
}

Test(calls, wrong_arguments_are_refused_by_name) {
  tn_function *f = function_of_xy(difference, NULL);
  tn_tensor *x = number(1);
  assert_error(!tn_function_call(s, f, TN_VALUES(x, NULL)), "NULL");
  assert_made(tn_function_call(s, f, TN_VALUES(x, x)));
  assert_error(!tn_function_call_named(s, f, TN_VALUES(x, x), TN_NAMES("z")), "'f'", "no parameter 'z'", "('x', 'y')");
  assert_error(!tn_function_call_named(s, f, TN_VALUES(x), TN_NAMES("y")), "argument 'x' is missing");
  assert_error(!tn_function_call_named(s, f, TN_VALUES(x, x), TN_NAMES("x")), "argument 'x' is given twice");
  assert_error(!tn_function_call_named(s, f, TN_VALUES(x), TN_NAMES("x", "y")), "2 names for 1 arguments");
  assert_error(!tn_function_call(s, f, TN_VALUES(x, x, x)), "3 arguments", "2 parameters");
  assert_error(!tn_function_call(s, f, TN_VALUES(x, f)), "no value");
  assert_error(!tn_function_call(s, f, TN_VALUES(x, LIST(SPEC(2)))), "argument 'y.0'", "a spec has no value");
  assert_error(!tn_function_call(s, f, TN_VALUES(x, tn_tensor_scalar(s, TN_INT8, 300))), "300");
  cr_assert_eq(tn_function_trace_count(f), 1);
}

Test(calls, bad_definitions_are_refused_and_the_destructor_runs) {
  int destroyed = 0;
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  assert_error(!tn_function_new(s, "f", TN_NAMES("x"), NULL, NULL, &destroyed, count_up), "body");
  assert_error(!tn_function_new(s, "f", TN_NAMES("x", "x"), difference, NULL, &destroyed, count_up), "'x' comes twice");
  options.signature = TN_VALUES(SPEC(1), SPEC(1));
  assert_error(!tn_function_new(s, "f", TN_NAMES("x"), difference, &options, &destroyed, count_up), "2 entries for 1");
  cr_assert_eq(destroyed, 3);
  assert_error(!with_signature(difference, TN_VALUES(SPEC(1), LIST(INT(1)))), "argument 'y.0'", "only specs", "an int");
}

Test(calls, a_null_scope_or_function_fails_quietly) {
  int destroyed = 0;
  tn_value one = INT(1);
  tn_function *f = function_of_x(first_argument, NULL);
  cr_assert(!tn_function_call(NULL, f, TN_VALUES(one)) && !tn_function_graph(NULL, f, TN_VALUES(one)));
  cr_assert(!tn_function_call_named(NULL, f, TN_VALUES(one), TN_NAMES("x")) && !tn_function_retrace_reason(NULL, f));
  cr_assert(!tn_value_int(NULL, 1) && !tn_value_string(NULL, "a") && !tn_value_list(NULL, TN_VALUES(one)));
  cr_assert(!tn_value_dict(NULL, TN_VALUES(one), TN_VALUES(one)) && !tn_trace_type_of(NULL, one));
  cr_assert(!tn_value_record(NULL, "R", TN_NAMES("a"), TN_VALUES(one)) && !tn_iterator_over_rows(NULL, FLOATS(1)));
  cr_assert(!tn_iterator_next(NULL, NULL) && !tn_iterator_has_next(NULL, NULL));
  cr_assert(!tn_function_new(NULL, "f", TN_NAMES("x"), first_argument, NULL, &destroyed, count_up));
  cr_assert(!tn_value_object(NULL, &by_identity, &destroyed, count_up));
  cr_assert(!tn_instrumenter_attach(NULL, NULL, &destroyed, count_up));
  cr_assert_eq(destroyed, 3);
  assert_error(!tn_function_apply(s, NULL, TN_NO_TENSORS), "the function is NULL");
  cr_assert_eq(tn_function_trace_count(NULL), 0);
}

Test(calls, a_signature_gives_exactly_one_trace) {
  tn_function *f = with_signature(difference, TN_VALUES(SPEC(TN_UNKNOWN, 2), SPEC(2)));
  tn_tensor *y = tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2);
  for (int64_t rows = 0; rows < 4; rows++) {
    tn_tensor *x = random_tensor(TN_FLOAT32, TN_SHAPE(rows, 2), -1, 1);
    assert_same(tn_function_apply(s, f, TN_LIST(x, y)), tn_subtract(s, x, y));
    assert_same(tn_value_as_tensor(tn_function_call_named(s, f, TN_VALUES(y, x), TN_NAMES("y", "x"))),
                tn_subtract(s, x, y));
  }
  cr_assert_eq(tn_function_graph(s, f, TN_NO_VALUES), tn_function_graph(s, f, TN_VALUES(SPEC(7, 2), y)));
  assert_shape(tn_graph_inputs(tn_function_graph(s, f, TN_NO_VALUES)).items[0].spec, "[?, 2]");
  cr_assert_eq(tn_function_trace_count(f), 1);
}

static tn_tensor *converted(tn_dtype dtype, tn_value argument) {
  tn_function *f = with_signature(first_argument, TN_VALUES(tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL)));
  return tn_value_as_tensor(tn_function_call(s, f, TN_VALUES(argument)));
}

Test(calls, with_a_signature_every_argument_is_a_tensor) {
  assert_same(converted(TN_FLOAT32, INT(3)), number(3));
  assert_same(converted(TN_FLOAT32, variable(4)), number(4));
  assert_same(converted(TN_STRING, TEXT("abc")), tn_tensor_string(s, "abc"));
  assert_same(converted(TN_BOOL, LIST(tn_value_bool(s, true))), tensor_of(TN_BOOL, TN_SHAPE(1), 1));
  assert_same(converted(TN_INT8, LIST(TUPLE(INT(1), INT(2)), TUPLE(INT(3), INT(4)))),
              tensor_of(TN_INT8, TN_SHAPE(2, 2), 1, 2, 3, 4));
  assert_shape(converted(TN_INT8, tn_value_list(s, TN_NO_VALUES)), "[0]");
  cr_assert_eq(*(const int64_t *)tn_tensor_data(converted(TN_INT64, INT(INT64_MAX - 1))), INT64_MAX - 1);
  assert_error(!converted(TN_INT32, tn_value_float(s, 1.5)), "argument 'x'", "1.5");
  assert_error(!converted(TN_FLOAT32, TEXT("1")), "argument 'x'", "a string cannot be");
  assert_error(!converted(TN_FLOAT32, tn_value_none(s)), "none cannot be");
  assert_error(!converted(TN_FLOAT32, LIST(LIST(INT(1)), LIST(INT(1), INT(2)))), "one length");
  tn_value steep = INT(0);
  for (int i = 0; i < 30; i++) steep = LIST(steep, INT(0), INT(0));
  assert_error(!converted(TN_STRING, steep), "one length");
}

static tn_value batch_of(const char *key, tn_value images, tn_value label) {
  return tn_value_dict(s, TN_VALUES(TEXT("images"), TEXT(key)), TN_VALUES(images, label));
}

Test(calls, a_mismatch_with_a_nested_signature_gives_the_path) {
  tn_function *f =
      with_signature(first_argument, TN_VALUES(batch_of("label", LIST(SPEC(2), SPEC(TN_UNKNOWN)), SPEC(1))));
  tn_value result = tn_function_call(s, f, TN_VALUES(batch_of("label", LIST(FLOATS(2), FLOATS(9)), LIST(INT(6)))));
  cr_assert_eq(number_in(tn_value_get(result, "label")), 6);
  assert_shape(tn_value_as_tensor(tn_value_at(tn_value_get(result, "images"), 1)), "[9]");
  assert_error(!tn_function_call(s, f, TN_VALUES(batch_of("label", LIST(FLOATS(2), FLOATS(9, 1)), FLOATS(1)))),
               "function 'f'", "argument 'x.images.1'", "float32[?]", "float32[9, 1]");
  assert_error(!tn_function_call(s, f, TN_VALUES(batch_of("label", TUPLE(FLOATS(2), FLOATS(9)), FLOATS(1)))),
               "argument 'x.images'", "(float32[2], float32[9])");
  assert_error(!tn_function_call(s, f, TN_VALUES(batch_of("lable", LIST(FLOATS(2), FLOATS(9)), FLOATS(1)))),
               "argument 'x'", "'label'", "'lable'");
  assert_error(!tn_function_call(s, f, TN_VALUES(FLOATS(2))), "argument 'x'", "it is float32[2]");
  cr_assert_eq(tn_function_trace_count(f), 1);
}

static tn_value doubled_ragged(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *values = tn_value_as_tensor(tn_value_get(arguments.items[0], "values"));
  assert_shape(values, "[?]");
  return tn_value_ragged(s, tn_add(s, values, values),
                         tn_value_as_tensor(tn_value_get(arguments.items[0], "row_splits")));
}

Test(calls, ragged_values_go_in_and_come_out) {
  tn_function *functions[] = {
      function_of_x(doubled_ragged, NULL),
      with_signature(doubled_ragged, TN_VALUES(tn_value_ragged_spec(s, TN_FLOAT32, TN_SHAPE(TN_UNKNOWN, TN_UNKNOWN))))};
  for (int i = 0; i < 6; i++) {
    tn_tensor *values = random_tensor(TN_FLOAT32, TN_SHAPE(i + 1), -1, 1);
    tn_value ragged = tn_value_ragged(s, values, tensor_of(TN_INT64, TN_SHAPE(3), 0, 1, i + 1));
    tn_value result = tn_function_call(s, functions[i % 2], TN_VALUES(ragged));
    cr_assert_eq(tn_value_kind_of(result), TN_VALUE_COMPOSITE, "%s", tn_error_message(s));
    assert_same(tn_value_as_tensor(tn_value_get(result, "values")), tn_add(s, values, values));
    assert_same(tn_value_as_tensor(tn_value_at(result, 1)), tn_value_as_tensor(tn_value_at(ragged, 1)));
    cr_assert_eq(tn_function_trace_count(functions[i % 2]), 1);
  }
}

static tn_value every_kind(tn_scope *s, tn_values arguments, void *object) {
  return TUPLE(tn_value_dict(s, TN_VALUES(INT(1), TEXT("k")), TN_VALUES(tn_negate(s, ARGUMENT(0)), ARGUMENT(1))),
               SPEC(TN_UNKNOWN), tn_tensor_scalar(s, TN_FLOAT32, 7), TEXT("plain"),
               tn_value_object(s, &by_identity, object, NULL), ARGUMENT(0));
}

Test(calls, a_result_may_hold_every_kind_of_value) {
  static thing made;
  tn_function *f = function_of_xy(every_kind, &made);
  for (int i = 1; i <= 2; i++) {
    tn_value result = tn_function_call(s, f, TN_VALUES(number(i), variable(10 * i)));
    cr_assert_eq(number_in(tn_value_find(tn_value_at(result, 0), INT(1))), -i);
    cr_assert_eq(number_in(tn_variable_read(s, tn_value_as_tensor(tn_value_get(tn_value_at(result, 0), "k")))), 10 * i);
    assert_shape(tn_value_as_tensor(tn_value_at(result, 1)), "[?]");
    cr_assert_eq(number_in(tn_value_at(result, 2)), 7);
    cr_assert_str_eq(tn_value_as_string(tn_value_at(result, 3)), "plain");
    cr_assert_eq(tn_value_user(tn_value_at(result, 4), &by_identity), &made);
    cr_assert_eq(number_in(tn_value_at(result, 5)), i);
  }
  assert_error(!tn_function_apply(s, f, TN_LIST(number(1), variable(1))), "gives a tuple");
}

static void assert_port_names(tn_ports ports, tn_names names) {
  cr_assert_eq(ports.count, names.count);
  for (size_t i = 0; i < names.count; i++) cr_assert_str_eq(ports.items[i].name, names.items[i]);
}

Test(calls, a_graph_has_ports_named_by_path) {
  tn_function *f = function_of_xy(first_argument, NULL);
  tn_tensor *v = variable(0), *mask = tn_tensor_spec(s, TN_BOOL, TN_SCALAR, "mask");
  tn_graph *graph =
      tn_function_graph(s, f, TN_VALUES(batch_of("a b", LIST(SPEC(2), SPEC(3)), SPEC(1)), LIST(v, mask, v)));
  assert_made(graph);
  cr_assert_str_eq(tn_graph_name(graph), "f");
  assert_port_names(tn_graph_inputs(graph), TN_NAMES("x.a_b", "x.images.0", "x.images.1", "y.0", "mask"));
  assert_port_names(tn_graph_outputs(graph), TN_NAMES("a b", "images.0", "images.1"));
  graph = tn_function_graph(s, f, TN_VALUES(TUPLE(SPEC(1), LIST(SPEC(1))), INT(0)));
  assert_port_names(tn_graph_outputs(graph), TN_NAMES("output_0", "output_1.0"));
  graph = tn_function_graph(s, f, TN_VALUES(tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, "given"), INT(0)));
  assert_port_names(tn_graph_outputs(graph), TN_NAMES("output_0"));
  cr_assert_eq(number_in(tn_graph_apply(s, graph, TN_LIST(number(4)))), 4);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(number(5), INT(0)))), 5);
  cr_assert_eq(tn_function_trace_count(f), 3);
}

Test(calls, a_saved_graph_keeps_the_names_of_its_ports) {
  tn_value specs = batch_of("label", LIST(SPEC(2), SPEC(TN_UNKNOWN)), SPEC(1));
  tn_graph *graph = tn_function_graph(s, with_signature(first_argument, TN_VALUES(specs)), TN_NO_VALUES);
  assert_ok(tn_graph_save(s, graph, scratch_path("batch")));
  tn_graph *loaded = tn_model_signature(s, tn_model_load(s, scratch_path("batch")), NULL);
  assert_made(loaded);
  assert_port_names(tn_graph_inputs(loaded), TN_NAMES("x.images.0", "x.images.1", "x.label"));
  assert_port_names(tn_graph_outputs(loaded), TN_NAMES("images.0", "images.1", "label"));
}

static tn_value apply_host(tn_scope *s, tn_values arguments, void *host) {
  return tn_host_apply(s, host, TN_LIST(ARGUMENT(0)));
}

static float add_hundred(UNUSED void *user, float x) { return x + 100; }

Test(calls, a_retained_function_outlives_its_scope_and_ends_with_all_that_it_holds) {
  int host_destroyed = 0;
  tn_scope *first = tn_scope_new(context);
  tn_host *host = tn_host_new(first, "float f(void *user, float x)", TN_CODE(add_hundred), &host_destroyed, count_up);
  tn_function *f = tn_retain(tn_function_new(first, "f", TN_NAMES("x"), apply_host, NULL, host, NULL));
  assert_made(tn_function_apply(first, f, TN_LIST(number(0))));
  tn_scope_free(first);

  cr_assert_eq(number_in(tn_function_apply(s, tn_scope_hold(s, f), TN_LIST(number(1)))), 101);
  tn_release(f);
  cr_assert_eq(host_destroyed, 0);
  assert_ok(tn_scope_drop(s, f));
  cr_assert_eq(host_destroyed, 1);
}

static tn_function *reentered;

/* Calls the function that is running it with other types, which drops the trace that is running. */
static float call_back_in(float x) {
  if (x > 0)
    for (int64_t length = 1; length < 4; length++)
      assert_made(tn_function_apply(s, reentered, TN_LIST(FLOATS(length))));
  return x + 1;
}

Test(calls, a_host_may_call_the_function_that_runs_it) {
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.max_traces = 1;
  tn_host *host = tn_host_new(s, "float f(float x)", TN_CODE(call_back_in), NULL, NULL);
  reentered = tn_function_new(s, "f", TN_NAMES("x"), apply_host, &options, host, NULL);
  for (int i = 0; i < 3; i++) cr_assert_eq(number_in(tn_function_apply(s, reentered, TN_LIST(number(i)))), i + 1);
}

Test(calls, a_warm_call_allocates_nothing) {
  tn_function *f = function_of_xy(difference, NULL), *g = function_of_xy(first_argument, NULL);
  tn_value nest = tn_retain(LIST(variable(1), INT(2)));
  size_t before = 0;
  for (int i = 0; i < 10; i++) {
    if (i == 5) before = allocation_count();
    assert_made(tn_function_call_named(s, f, TN_VALUES(number(1), FLOATS(1 + i % 2)), TN_NAMES("y", "x")));
    assert_made(tn_function_call(s, g, TN_VALUES(number(1), nest)));
    tn_scope_reset(s);
  }
  cr_assert_eq(allocation_count(), before);
  tn_release(nest);
}

static tn_status use_everything(void) {
  static thing object = {.key = 1};
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.max_traces = 2;
  options.relax_after = 1;
  tn_function *f = tn_function_new(s, "f", TN_NAMES("x"), first_argument, &options, NULL, NULL);
  tn_value others = TUPLE(variable(1), thing_value(&by_key, &object), tn_iterator_over_rows(s, FLOATS(2)));
  for (int64_t length = 1; length <= 4; length++) {
    tn_value result = tn_function_call(s, f, TN_VALUES(length < 4 ? batch_of("k", FLOATS(length), others) : INT(0)));
    if (!result) return tn_error_code(s);
    if (length < 4) cr_assert_eq(tn_tensor_count(tn_value_as_tensor(tn_value_get(result, "images"))), (size_t)length);
  }
  if (!tn_function_retrace_reason(s, f)) return tn_error_code(s);
  tn_tensor *row = converted(TN_STRING, LIST(TEXT("a"), TEXT("b")));
  if (!row) return tn_error_code(s);
  assert_shape(row, "[2]");
  return TN_OK;
}

Test(calls, any_allocation_may_fail) { cr_assert_gt(fail_each_allocation(use_everything), 100); }
