/* Effects, control flow, calls between functions, and bad bodies. */
#include "shared.h"
#include <string.h>

TENON_SUITE(graphs);

static int calls;
static float logged[8];

static float log_value(float x) {
  logged[calls++ % 8] = x;
  return x + 1;
}

static tn_host *logging_host(const char *prototype) {
  return tn_host_new(s, prototype, TN_CODE(log_value), NULL, NULL);
}

static tn_value same_call_twice(tn_scope *s, tn_values arguments, void *host) {
  tn_host_apply(s, host, TN_LIST(ARGUMENT(1)));
  tn_tensor *first = tn_host_apply(s, host, TN_LIST(ARGUMENT(0)));
  return tn_add(s, first, tn_host_apply(s, host, TN_LIST(ARGUMENT(0))));
}

Test(graphs, a_stateful_host_runs_each_time_in_order_used_or_not) {
  tn_function *f = function_of_xy(same_call_twice, logging_host("float f(float x)"));
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(number(1), number(5)))), 4);
  cr_assert(calls == 3 && logged[0] == 5 && logged[1] == 1 && logged[2] == 1);
}

Test(graphs, a_stateless_host_is_merged_and_pruned) {
  tn_function *f = function_of_xy(same_call_twice, logging_host("stateless float f(float x)"));
  cr_assert_eq(number_in(tn_function_apply(s, f, TN_LIST(number(1), number(5)))), 4);
  cr_assert_eq(calls, 1);
}

static tn_value call_on_constants(tn_scope *s, UNUSED tn_values arguments, void *inner) {
  tn_tensor *one = tn_tensor_scalar(s, TN_FLOAT32, 1);
  tn_function_call(s, inner, TN_VALUES(one, tn_add(s, one, one)));
  tn_function_call(s, inner, TN_VALUES(one, tn_add(s, one, one)));
  return tn_value_none(s);
}

Test(graphs, effects_survive_inlining_and_folding) {
  tn_function *inner = function_of_xy(same_call_twice, logging_host("float f(float x)"));
  tn_function *outer = function_of_x(call_on_constants, inner);
  for (int i = 1; i <= 2; i++) {
    cr_assert_eq(tn_value_kind_of(tn_function_call(s, outer, TN_VALUES(INT(0)))), TN_VALUE_NONE);
    cr_assert_eq(calls, 6 * i);
    if (i == 1) cr_assert_arr_eq(logged, ((float[]){2, 1, 1, 2, 1, 1}), 6 * sizeof(float));
  }
  cr_assert_eq(tn_function_trace_count(inner), 1);
}

static tn_value tick(tn_scope *s, UNUSED tn_values arguments, void *host) {
  return tn_host_call(s, host, TN_NO_TENSORS, TN_NO_ATTRS, 0, NULL) ? NULL : tn_value_none(s);
}

Test(graphs, a_counter_with_no_outputs_counts_each_call) {
  tn_host *counter = tn_host_new(s, "void count(void *counter)", TN_CODE(count_up), &calls, NULL);
  tn_function *f = tn_function_new(s, "tick", (tn_names){0}, tick, NULL, counter, NULL);
  for (int i = 0; i < 3; i++) assert_made(tn_function_call(s, f, TN_NO_VALUES));
  cr_assert_eq(calls, 3);
}

static tn_value apply_host(tn_scope *s, tn_values arguments, void *host) {
  return tn_host_apply(s, host, TN_LIST(ARGUMENT(0)));
}

Test(graphs, a_host_output_has_its_shape_before_any_call) {
  tn_host *host = tn_host_declare(s, "void f(int n, const float x[n], float y[2 * n])");
  tn_graph *graph = tn_function_graph(s, function_of_x(apply_host, host), TN_VALUES(SPEC(5, 3)));
  assert_made(graph);
  assert_shape(tn_graph_outputs(graph).items[0].spec, "[5, 6]");
}

static tn_value update(tn_scope *s, tn_values arguments, void *captured) {
  tn_tensor *before = tn_variable_read(s, captured);
  tn_variable_assign(s, captured, tn_multiply(s, before, ARGUMENT(0)));
  tn_variable_add(s, captured, ARGUMENT(0));
  tn_tensor *between = tn_variable_read(s, captured);
  tn_variable_subtract(s, captured, before);
  return LIST(before, between, tn_variable_read(s, captured));
}

Test(graphs, reads_of_a_variable_keep_their_place_among_its_updates) {
  tn_tensor *v = variable(2);
  tn_function *f = function_of_x(update, v);
  for (int i = 0, value = 2; i < 5; i++, value = 2 * value + 3) {
    tn_value reads = tn_function_call(s, f, TN_VALUES(number(3)));
    cr_assert_eq(number_in(tn_value_at(reads, 0)), value);
    cr_assert_eq(number_in(tn_value_at(reads, 1)), 3 * value + 3);
    cr_assert_eq(number_in(tn_value_at(reads, 2)), 2 * value + 3);
  }
}

static tn_value pass_on(tn_scope *s, tn_values arguments, void *inner) { return tn_function_call(s, inner, arguments); }

static tn_value bump_first(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_variable_add(s, ARGUMENT(0), tn_tensor_scalar(s, TN_FLOAT32, 1));
  return tn_variable_read(s, ARGUMENT(1));
}

Test(graphs, symbolic_arguments_have_the_types_and_aliases_of_concrete_ones) {
  tn_function *inner = function_of_xy(bump_first, NULL), *outer = function_of_xy(pass_on, inner);
  tn_tensor *a = variable(0), *b = variable(10);
  for (int i = 0; i < 2; i++) {
    cr_assert_eq(number_in(tn_function_apply(s, i ? inner : outer, TN_LIST(a, b))), 10);
    cr_assert_eq(number_in(tn_function_apply(s, i ? inner : outer, TN_LIST(a, a))), 2 * i + 2);
  }
  cr_assert_eq(tn_function_trace_count(inner), 2);
}

Test(graphs, a_signature_is_checked_at_run_time_where_the_caller_knows_less) {
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.signature = TN_VALUES(SPEC(2));
  tn_function *outer =
      function_of_x(pass_on, tn_function_new(s, "g", TN_NAMES("x"), first_argument, &options, NULL, NULL));
  assert_made(tn_function_graph(s, outer, TN_VALUES(SPEC(TN_UNKNOWN))));
  assert_shape(tn_function_apply(s, outer, TN_LIST(FLOATS(2))), "[2]");
  assert_error(!tn_function_apply(s, outer, TN_LIST(FLOATS(3))), "[2]", "[3]");
}

/* Bad bodies. Each is sound for the plain argument 0, to show that its function stays usable. */

static void assert_usable(tn_function *f) {
  size_t before = tn_function_cache_size(f);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(number(-3), INT(0)))), -3);
  cr_assert_eq(tn_function_cache_size(f), before + 1);
}

static tn_tensor *leaked;

static tn_value leak(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_op_name_next(s, "escapee");
  return leaked = tn_retain(tn_negate(s, ARGUMENT(0)));
}

static tn_value use_leaked(tn_scope *s, tn_values arguments, void *inner) {
  switch (tn_value_as_int(arguments.items[1])) {
  case 1: return tn_add(s, ARGUMENT(0), leaked);
  case 2: return LIST(leaked);
  case 3: return tn_function_call(s, inner, TN_VALUES(leaked));
  default: return ARGUMENT(0);
  }
}

Test(graphs, a_symbolic_tensor_is_refused_outside_its_trace) {
  tn_function *leaking = function_of_x(leak, NULL), *f = function_of_xy(use_leaked, leaking);
  assert_made(tn_function_apply(s, leaking, TN_LIST(number(1))));
  for (int use = 1; use <= 3; use++) assert_error(!tn_function_call(s, f, TN_VALUES(number(1), INT(use))), "escapee");
  assert_error(!tn_add(s, leaked, leaked), "escapee");
  assert_error(!tn_function_apply(s, leaking, TN_LIST(leaked)), "argument 'x'", "escapee", "outside its trace");
  assert_usable(f);
  tn_release(leaked);
}

static tn_status keep(UNUSED tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  outputs[0] = inputs.items[0];
  return TN_OK;
}

static tn_status to_int(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  outputs[0] = tn_cast(s, inputs.items[0], TN_INT32);
  return TN_OK;
}

static tn_status is_positive(tn_scope *s, tn_list inputs, tn_tensor **outputs, UNUSED void *user) {
  outputs[0] = tn_greater(s, inputs.items[0], tn_tensor_scalar(s, TN_FLOAT32, 0));
  return TN_OK;
}

static tn_value branch(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *result = NULL;
  tn_if(s, ARGUMENT(0), keep, tn_value_as_int(arguments.items[1]) ? to_int : keep, NULL, TN_LIST(ARGUMENT(0)), 1,
        &result);
  return result;
}

static tn_value loop(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *result = NULL;
  tn_while(s, is_positive, tn_value_as_int(arguments.items[1]) ? to_int : keep, NULL, TN_LIST(ARGUMENT(0)), &result);
  return result;
}

Test(graphs, branches_that_disagree_and_loops_that_change_a_type_are_refused) {
  tn_function *functions[] = {function_of_xy(branch, NULL), function_of_xy(loop, NULL)};
  for (int i = 0; i < 4; i++)
    assert_error(!tn_function_call(s, functions[i % 2], TN_VALUES(number(1), INT(1))), "float32", "int32");
  assert_usable(functions[0]);
  assert_usable(functions[1]);
}

static tn_function *recursive;

/* Calls itself with y - 1 if y is positive; with the same y if it is -1; and with ever lower ones below that. */
static tn_value recurse(tn_scope *s, tn_values arguments, UNUSED void *user) {
  int64_t y = tn_value_as_int(arguments.items[1]);
  if (!y) return ARGUMENT(0);
  return tn_function_call(s, recursive, TN_VALUES(ARGUMENT(0), INT(y == -1 ? y : y - 1)));
}

static tn_status recurse_without_end(tn_scope *s, UNUSED int index, UNUSED void *user) {
  tn_value result = tn_function_call(s, recursive, TN_VALUES(tn_tensor_scalar(s, TN_FLOAT32, 1), INT(-2)));
  return !result && strstr(tn_error_message(s), "max_call_depth") ? TN_OK : TN_CHECK_FAILED;
}

Test(graphs, endless_recursion_is_an_error_and_finite_recursion_is_not) {
  recursive = function_of_xy(recurse, NULL);
  assert_error(!tn_function_call(s, recursive, TN_VALUES(number(1), INT(-1))), "endless recursion", "'f'");
  run_on_threads(1, recurse_without_end, NULL);
  assert_usable(recursive);
  cr_assert_eq(number_in(tn_function_call(s, recursive, TN_VALUES(number(4), INT(20)))), 4);
}

static tn_value ignore_failure(tn_scope *s, tn_values arguments, void *inner) {
  switch (tn_value_as_int(arguments.items[1])) {
  case 1: tn_add(s, ARGUMENT(0), tn_tensor_scalar(s, TN_INT32, 1)); break;
  case 2: tn_function_call(s, inner, TN_NO_VALUES); break;
  case 3: return NULL;
  case 4: return inner;
  }
  return ARGUMENT(0);
}

Test(graphs, a_trace_in_which_anything_failed_fails_as_a_whole) {
  tn_function *f = function_of_xy(ignore_failure, function_of_x(first_argument, NULL));
  const char *const reasons[] = {"int32", "argument 'x' is missing", "returned NULL", "no value"};
  for (int i = 0; i < 4; i++) assert_error(!tn_function_call(s, f, TN_VALUES(number(1), INT(i + 1))), reasons[i]);
  assert_usable(f);
}

static tn_value long_chain(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_tensor *sum = ARGUMENT(0);
  for (int i = 1; i < 50000; i++) sum = tn_add(s, sum, ARGUMENT(0));
  return sum;
}

static tn_status call_long_chain(tn_scope *own, UNUSED int index, UNUSED void *user) {
  tn_function *f = tn_function_new(own, "chain", TN_NAMES("x"), long_chain, NULL, NULL, NULL);
  tn_tensor *sum = tn_function_apply(own, f, TN_LIST(tn_tensor_scalar(own, TN_INT32, 2)));
  return tn_tensor_number(sum, 0) == 100000 ? TN_OK : TN_CHECK_FAILED;
}

Test(graphs, a_long_chain_needs_little_stack) { run_on_threads(1, call_long_chain, NULL); }
