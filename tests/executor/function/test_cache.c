#include "shared.h"
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

TENON_SUITE(cache);

static int traces;

static int64_t trace_for(tn_function *f, tn_value argument) {
  tn_value result = tn_function_call(s, f, TN_VALUES(argument));
  assert_made(result);
  return tn_value_as_int(result);
}

static tn_function *with_options(tn_function_body body, void *user, size_t max_traces, size_t relax_after) {
  tn_function_options options = TN_FUNCTION_OPTIONS_INIT;
  options.max_traces = max_traces;
  options.relax_after = relax_after;
  return tn_function_new(s, "f", TN_NAMES("x"), body, &options, user, NULL);
}

Test(cache, traces_once_for_each_type) {
  tn_function *f = function_of_x(trace_number, &traces);
  for (int round = 0; round < 2; round++) {
    cr_assert_eq(trace_for(f, number(round)), 1);
    cr_assert_eq(trace_for(f, FLOATS(2)), 2);
    cr_assert_eq(trace_for(f, tn_tensor_scalar(s, TN_INT32, round)), 3);
    cr_assert_eq(trace_for(f, INT(7)), 4);
  }
  cr_assert_eq(tn_function_trace_count(f), 4);
}

Test(cache, picks_the_most_specific_trace_whatever_their_order) {
  tn_value specs[] = {tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, NULL), SPEC(TN_UNKNOWN, TN_UNKNOWN),
                      SPEC(TN_UNKNOWN, 3), SPEC(2, 3)};
  tn_value tensors[] = {FLOATS(5), FLOATS(5, 5), FLOATS(5, 3), FLOATS(2, 3)};
  const int orders[][4] = {{0, 1, 2, 3}, {3, 2, 1, 0}, {2, 0, 3, 1}, {1, 3, 0, 2}};
  for (int i = 0; i < 4; i++) {
    traces = 0;
    tn_function *f = function_of_x(trace_number, &traces);
    for (int k = 0; k < 4; k++) assert_made(tn_function_graph(s, f, TN_VALUES(specs[orders[i][k]])));
    for (int k = 0; k < 8; k++) cr_assert_eq(trace_for(f, tensors[orders[i][k % 4]]), k % 4 + 1);
  }
}

Test(cache, a_later_and_more_specific_trace_takes_over) {
  tn_function *f = function_of_x(trace_number, &traces);
  assert_made(tn_function_graph(s, f, TN_VALUES(SPEC(TN_UNKNOWN, TN_UNKNOWN))));
  cr_assert_eq(trace_for(f, FLOATS(2, 3)), 1);
  assert_made(tn_function_graph(s, f, TN_VALUES(SPEC(TN_UNKNOWN, 3))));
  cr_assert_eq(trace_for(f, FLOATS(2, 3)), 2);
}

static tn_value sum_all(tn_scope *s, tn_values arguments, UNUSED void *user) {
  return tn_sum(s, ARGUMENT(0), TN_SHAPE(0));
}

static tn_status sum_ones(tn_scope *s, tn_function *f, int64_t length) {
  static int32_t ones[10001];
  static atomic_bool is_filled;
  for (int i = 0; i < 10001 && !is_filled; i++) ones[i] = 1;
  is_filled = true;
  tn_tensor *sum = tn_function_apply(s, f, TN_LIST(tn_tensor_wrap(s, TN_INT32, TN_SHAPE(length), ones, NULL, NULL)));
  if (!sum) return tn_error_code(s);
  if (tn_tensor_number(sum, 0) != (double)length) return tn_fail(s, TN_CHECK_FAILED, "a wrong sum");
  tn_scope_reset(s);
  return TN_OK;
}

Test(cache, stays_within_its_limit_over_ten_thousand_lengths) {
  for (size_t relax_after = 0; relax_after <= 2; relax_after += 2) {
    tn_function *f = with_options(sum_all, NULL, 50, relax_after);
    size_t settled = 0;
    for (int64_t length = 1; length <= 10000; length++) {
      assert_ok(sum_ones(s, f, length));
      if (length == 1000) settled = allocated_bytes();
    }
    cr_assert_eq(tn_function_trace_count(f), relax_after ? 3 : 10000);
    cr_assert_eq(tn_function_cache_size(f), relax_after ? 3 : 50);
    cr_assert_leq(allocated_bytes(), settled + settled / 4);
  }
  cr_assert_str_eq(warnings(), "function 'f' has more traces than the 50 that it keeps; in the latest, "
                               "argument 'x' was int32[50] and is now int32[51]\n");
}

Test(cache, keeps_the_trace_that_is_in_use) {
  tn_function *f = with_options(trace_number, &traces, 8, 0);
  for (int i = 0; i < 20; i++) trace_for(f, INT(-i));
  int64_t busy = trace_for(f, number(0));
  for (int i = 1; i <= 200; i++) {
    trace_for(f, INT(i));
    cr_assert_eq(trace_for(f, number(0)), busy);
  }
}

Test(cache, relaxes_only_the_dimensions_that_change) {
  tn_function *f = with_options(trace_number, &traces, 0, 2);
  cr_assert_eq(trace_for(f, LIST(FLOATS(1, 3), INT(0))), 1);
  cr_assert_eq(trace_for(f, LIST(FLOATS(2, 3), INT(1))), 2);
  cr_assert_eq(trace_for(f, LIST(FLOATS(3, 3), INT(0))), 3);
  cr_assert_eq(trace_for(f, LIST(FLOATS(4, 3), INT(0))), 4);
  cr_assert_str_eq(tn_function_retrace_reason(s, f), "argument 'x.0' was float32[3, 3] and is now float32[?, 3]");
  cr_assert_eq(trace_for(f, LIST(FLOATS(9, 3), INT(0))), 4);
  cr_assert_eq(trace_for(f, LIST(FLOATS(1, 3), INT(0))), 1);
}

static const char *reason_after(tn_function *f, tn_value x, tn_value y) {
  assert_made(tn_function_call(s, f, TN_VALUES(x, y)));
  return tn_function_retrace_reason(s, f);
}

Test(cache, says_which_argument_caused_a_retrace) {
  tn_function *f = function_of_xy(trace_number, &traces);
  tn_tensor *a = variable(0), *b = variable(0);
  cr_assert_str_eq(reason_after(f, FLOATS(2), TEXT("fast")), "");
  cr_assert_str_eq(reason_after(f, FLOATS(2), TEXT("slow")), "argument 'y' was 'fast' and is now 'slow'");
  cr_assert_str_eq(reason_after(f, a, LIST(b)), "argument 'x' was float32[2] and is now variable float32[]; "
                                                "argument 'y' was 'slow' and is now [variable float32[]]");
  cr_assert(strstr(reason_after(f, a, LIST(a)), "argument 'y.0' has changed in which earlier variable"));
}

static tn_value add_then_read(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_variable_add(s, ARGUMENT(0), tn_tensor_scalar(s, TN_FLOAT32, 1));
  return tn_variable_read(s, ARGUMENT(1));
}

Test(cache, a_trace_made_with_one_variable_works_on_another) {
  tn_function *f = function_of_xy(add_then_read, NULL);
  tn_tensor *a = variable(10), *b = variable(20);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(a, b))), 20);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(b, a))), 11);
  cr_assert_eq(tn_function_trace_count(f), 1);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(a, a))), 12);
  cr_assert_eq(number_in(tn_function_call(s, f, TN_VALUES(b, b))), 22);
  cr_assert_eq(tn_function_trace_count(f), 2);
}

static tn_value read_plus_next(tn_scope *s, tn_values arguments, UNUSED void *user) {
  tn_variable_add(s, tn_value_as_tensor(tn_value_at(arguments.items[0], 0)),
                  tn_iterator_next(s, tn_value_as_tensor(tn_value_at(arguments.items[0], 1))));
  return tn_negate(s, tn_variable_read(s, tn_value_as_tensor(tn_value_at(arguments.items[0], 0))));
}

Test(cache, a_relaxed_trace_works_on_variables_and_iterators_of_any_length) {
  tn_function *f = with_options(read_plus_next, NULL, 0, 1);
  for (int64_t length = 1; length <= 40; length += 7) {
    tn_tensor *start = random_tensor(TN_FLOAT32, TN_SHAPE(length), -1, 1);
    tn_tensor *rows = random_tensor(TN_FLOAT32, TN_SHAPE(1, length), -1, 1);
    tn_value result =
        tn_function_call(s, f, TN_VALUES(TUPLE(tn_variable_new(s, start, NULL), tn_iterator_over_rows(s, rows))));
    assert_same(tn_value_as_tensor(result), tn_negate(s, tn_add(s, start, tn_reshape(s, rows, TN_SHAPE(length)))));
  }
  cr_assert_eq(tn_function_trace_count(f), 2);
}

Test(cache, does_not_keep_objects_alive_and_drops_their_traces) {
  static thing object = {.key = 1}, equal = {.key = 1};
  tn_function *f = function_of_x(first_argument, NULL);
  for (int i = 1; i <= 5; i++) {
    assert_made(tn_function_call(s, f, TN_VALUES(TUPLE(number(1), thing_value(&by_key, &object)))));
    tn_value result = tn_function_call(s, f, TN_VALUES(TUPLE(number(2), thing_value(&by_key, &equal))));
    cr_assert_eq(tn_value_user(tn_value_at(result, 1), &by_key), &equal);
    tn_scope_reset(s);
    cr_assert(object.destroyed == i && equal.destroyed == i);
    cr_assert_eq(tn_function_trace_count(f), (size_t)i);
    cr_assert_eq(tn_function_cache_size(f), 1);
  }
}

/* Threads */

static atomic_int slow_traces;

static tn_value slow_sum(tn_scope *s, tn_values arguments, void *user) {
  slow_traces++;
  usleep(20000);
  return sum_all(s, arguments, user);
}

static tn_status sum_three_lengths(tn_scope *own, int index, void *f) {
  tn_status status = TN_OK;
  for (int i = 0; i < 30 && !status; i++) status = sum_ones(own, f, 1 + (index + i) % 3);
  return status;
}

Test(cache, threads_trace_once_between_them) {
  assert_ok(sum_ones(s, function_of_x(sum_all, NULL), 1));
  run_on_threads(8, sum_three_lengths, function_of_x(slow_sum, NULL));
  cr_assert_eq(slow_traces, 3);
}

static tn_value call_inner(tn_scope *s, tn_values arguments, void *inner) {
  return tn_function_call(s, inner, arguments);
}

static tn_status sum_through_own_function(tn_scope *own, UNUSED int index, void *inner) {
  return sum_ones(own, tn_function_new(own, "outer", TN_NAMES("x"), call_inner, NULL, inner, NULL), 4);
}

Test(cache, threads_that_are_tracing_also_share_the_trace_of_a_callee) {
  assert_ok(sum_ones(s, function_of_x(sum_all, NULL), 1));
  run_on_threads(4, sum_through_own_function, function_of_x(slow_sum, NULL));
  cr_assert_eq(slow_traces, 1);
}

static tn_status sum_many_lengths(tn_scope *own, int index, void *f) {
  tn_status status = TN_OK;
  for (int i = 0; i < 1500 && !status; i++) status = sum_ones(own, f, 1 + (i / 2 * (index + 1)) % 11);
  return status;
}

Test(cache, threads_get_right_results_while_traces_are_dropped) {
  assert_ok(sum_ones(s, function_of_x(sum_all, NULL), 1));
  run_on_threads(4, sum_many_lengths, with_options(sum_all, NULL, 3, 0));
  run_on_threads(4, sum_many_lengths, with_options(sum_all, NULL, 3, 2));
}

static tn_function *pair[2];
static atomic_int arrivals;

/* Calls the other function with x plus `step`, or ends at 0. The first two traces are sure to overlap. */
static tn_value call_other(tn_scope *s, tn_values arguments, void *other) {
  for (arrivals++; arrivals < 2;) usleep(1000);
  int64_t x = tn_value_as_int(arguments.items[0]), step = tn_value_as_int(arguments.items[1]);
  return x ? tn_function_call(s, *(tn_function **)other, TN_VALUES(INT(x + step), INT(step))) : INT(0);
}

static tn_status call_one_of_pair(tn_scope *s, int index, void *step) {
  tn_value result = tn_function_call(s, pair[index], TN_VALUES(INT(5), INT(*(int *)step)));
  if (*(int *)step) return result ? TN_OK : tn_error_code(s);
  return !result && strstr(tn_error_message(s), "endless recursion") ? TN_OK : TN_CHECK_FAILED;
}

Test(cache, functions_that_call_each_other_from_two_threads_do_not_deadlock) {
  for (int step = -1; step <= 0; step++) {
    arrivals = 0;
    pair[0] = function_of_xy(call_other, &pair[1]);
    pair[1] = function_of_xy(call_other, &pair[0]);
    run_on_threads(2, call_one_of_pair, &step);
    cr_assert_eq(tn_function_trace_count(pair[0]), step ? 6 : 0);
  }
}

static tn_function *asked;

static tn_status hash_by_asking(UNUSED tn_scope *s, UNUSED void *user, uint64_t *hash) {
  *hash = tn_function_cache_size(asked) > 100;
  return TN_OK;
}

static tn_status compare_by_asking(UNUSED tn_scope *s, UNUSED void *user, UNUSED void *other, bool *is_equal) {
  *is_equal = tn_function_cache_size(asked) > 100;
  return TN_OK;
}

static void end_by_asking(void *counter) { *(size_t *)counter += tn_function_cache_size(asked); }

static const tn_object_def asking = {sizeof asking, "Asking", NULL, compare_by_asking, hash_by_asking};

static tn_value give_new_object(tn_scope *s, UNUSED tn_values arguments, void *counter) {
  return tn_value_object(s, &asking, counter, end_by_asking);
}

Test(cache, no_lock_is_held_while_the_users_code_runs) {
  static size_t ended;
  static thing things[3];
  asked = with_options(give_new_object, &ended, 1, 0);
  for (int i = 0; i < 3; i++) {
    tn_value argument = thing_value(&asking, &things[i]);
    assert_made(tn_function_graph(s, asked, TN_VALUES(argument)));
  }
  cr_assert_eq(ended, 2);
  tn_function *f = asked;
  asked = NULL;
  assert_ok(tn_scope_drop(s, f));
}
