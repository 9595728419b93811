/* Variables, branches and loops. */
#include "executor/run/plan.h"
#include "tests/support/bodies.h"
#include "tests/support/support.h"
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

TENON_SUITE(control);

static tn_tensor *number(tn_scope *t, double value) { return tn_tensor_scalar(t, TN_FLOAT32, value); }

static tn_graph *trace(tn_body body, void *user) {
  return tn_graph_trace(s, "f", body, user, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, "x")), 1);
}

static double call(const tn_graph *graph, double x) {
  return tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(number(s, x))), 0);
}

/* Runs a body eagerly and as a graph, which must agree. */
static tn_tensor *both_ways(tn_body body, double x) {
  tn_tensor *eager = NULL;
  assert_ok(body(s, TN_LIST(number(s, x)), &eager, NULL));
  assert_same(tn_graph_apply(s, trace(body, NULL), TN_LIST(number(s, x))), eager);
  return eager;
}

Test(control, a_read_is_a_snapshot) {
  tn_tensor *v = tn_variable_new(s, number(s, 1), "v"), *before = tn_variable_read(s, v);
  assert_ok(tn_variable_add(s, v, number(s, 5)));
  assert_ok(tn_variable_subtract(s, v, number(s, 2)));
  assert_same(before, number(s, 1));
  assert_same(tn_variable_read(s, v), number(s, 4));
  assert_error(tn_variable_assign(s, v, tn_tensor_scalar(s, TN_INT32, 1)), "'v'", "float32[]", "int32[]");
  assert_error(tn_variable_add(s, v, tensor_of(TN_FLOAT32, TN_SHAPE(1), 1)), "'v'", "[1]");
  assert_error(!tn_variable_read(s, before), "not a variable");
}

BODY_GIVING(times_variable, tn_multiply(t, in.items[0], tn_variable_read(t, user)))

static size_t reads_in_plan(const tn_graph *graph) {
  tn_plan *plan = tn_graph_plan(s, graph, TN_LIST(number(s, 0)));
  size_t reads = 0;
  for (size_t i = 0; i < tn_graph_version(tn_plan_graph(plan)); i++)
    reads += !strcmp(tn_node_op_type(tn_graph_node(tn_plan_graph(plan), i)), "ReadVariableOp");
  tn_release(plan);
  return reads;
}

Test(control, a_variable_that_is_only_read_is_folded_and_still_follows_assignments) {
  tn_tensor *v = tn_variable_new(s, tensor_of(TN_FLOAT32, TN_SHAPE(2), 2, 0), NULL);
  tn_graph *graph = trace(times_variable, v);
  cr_assert_eq(reads_in_plan(graph), 0);
  for (int i = 3; i < 10; i++) {
    assert_ok(tn_variable_assign(s, v, tensor_of(TN_FLOAT32, TN_SHAPE(2), i, 0)));
    cr_assert_eq(call(graph, 10), 10 * i);
  }
  cr_assert_eq(reads_in_plan(graph), 1);
}

BODY_GIVING(is_below_three, tn_less(t, tn_variable_read(t, user), number(t, 3)))
BODY(increment) {
  out[0] = in.items[0];
  return tn_variable_add(t, user, number(t, 1));
}

BODY(read_count_read) {
  tn_tensor *before = tn_variable_read(t, user), *x;
  tn_while(t, is_below_three, increment, user, in, &x);
  out[0] = tn_add(t, tn_multiply(t, before, x), tn_variable_read(t, user));
  return TN_OK;
}

Test(control, reads_keep_their_order_around_assignments_in_a_loop) {
  tn_graph *graph = trace(read_count_read, tn_variable_new(s, number(s, 1), NULL));
  cr_assert_eq(call(graph, 10), 13);
  cr_assert_eq(call(graph, 10), 33);
}

BODY(assign_argument_read_captured) {
  tn_variable_assign(t, in.items[0], number(t, 7));
  out[0] = tn_variable_read(t, user);
  return TN_OK;
}

Test(control, a_variable_passed_in_may_be_one_that_is_captured) {
  tn_tensor *v = tn_variable_new(s, number(s, 1), NULL), *other = tn_variable_new(s, number(s, 2), NULL);
  tn_graph *graph = tn_graph_trace(s, "f", assign_argument_read_captured, v, TN_LIST(other), 1);
  assert_same(tn_graph_apply(s, graph, TN_LIST(other)), number(s, 1));
  assert_same(tn_graph_apply(s, graph, TN_LIST(v)), number(s, 7));
}

static void bump(void *variable) { tn_variable_add(s, variable, number(s, 1)); }

BODY(bump_then_read) {
  tn_host_call(t, tn_host_new(t, "void bump(void *variable)", TN_CODE(bump), user, NULL), TN_NO_TENSORS, TN_NO_ATTRS, 0,
               NULL);
  out[0] = tn_variable_read(t, user);
  return TN_OK;
}

Test(control, a_read_sees_what_a_host_function_assigned) {
  cr_assert_eq(call(trace(bump_then_read, tn_variable_new(s, number(s, 1), NULL)), 0), 2);
}

static void *increment_often(void *graph) {
  tn_scope *own = tn_scope_new(context);
  for (int i = 0; i < 2000; i++) tn_graph_apply(own, graph, TN_LIST(number(own, 0)));
  tn_scope_free(own);
  return NULL;
}

Test(control, threads_lose_no_update) {
  tn_tensor *v = tn_variable_new(s, number(s, 0), NULL);
  tn_graph *graph = trace(increment, v);
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, increment_often, graph);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  assert_same(tn_variable_read(s, v), number(s, 8000));
}

BODY_GIVING(outer_negated, tn_negate(t, ((tn_tensor **)user)[0]))
BODY_GIVING(outer_twice, tn_stack(t, TN_LIST(((tn_tensor **)user)[1], ((tn_tensor **)user)[0]), 0))
BODY_GIVING(a_text, tn_tensor_string(t, "text"))

BODY(branches) {
  tn_tensor *outer[] = {in.items[0], tn_add(t, in.items[0], number(t, 1))};
  return tn_if(t, tn_less(t, outer[0], number(t, 0)), outer_negated, user ? a_text : outer_twice, outer, TN_NO_TENSORS,
               1, out);
}

Test(control, branches_use_the_enclosing_tensors_and_may_differ_in_shape) {
  assert_same(both_ways(branches, -2), number(s, 2));
  assert_same(both_ways(branches, 2), tensor_of(TN_FLOAT32, TN_SHAPE(2), 3, 2));
  assert_shape(tn_graph_outputs(trace(branches, NULL)).items[0].spec, "[...]");
  assert_error(!trace(branches, "disagree"), "disagree", "float32", "string");
}

BODY_GIVING(one, number(t, 1))
BODY_GIVING(zero, number(t, 0))

Test(control, what_counts_as_true) {
  tn_tensor *conditions[] = {number(s, 0),
                             number(s, NAN),
                             tn_tensor_string(s, ""),
                             tn_tensor_string(s, "0"),
                             tn_tensor_copy(s, TN_BOOL, TN_SHAPE(0), NULL),
                             tn_tensor_copy(s, TN_BOOL, TN_SHAPE(1), NULL)};
  for (int i = 0; i < 6; i++) {
    tn_tensor *result;
    assert_ok(tn_if(s, conditions[i], one, zero, NULL, TN_NO_TENSORS, 1, &result));
    assert_same(result, number(s, i % 2));
  }
}

Test(control, case_takes_the_last_branch_for_an_index_out_of_range) {
  tn_graph *bodies[] = {trace(one, NULL), trace(zero, NULL)};
  tn_attrs attrs = TN_ATTRS(tn_attr_list("branches", TN_ATTR_GRAPH, 2, bodies),
                            tn_attr_list("Tout", TN_ATTR_TYPE, 1, (tn_dtype[]){TN_FLOAT32}));
  for (int i = -1; i < 3; i++)
    assert_same(tn_op_apply(s, "Case", TN_LIST(tn_tensor_scalar(s, TN_INT32, i), number(s, 0)), attrs),
                number(s, i == 0));
}

BODY_GIVING(is_positive, tn_greater(t, in.items[0], number(t, 0)))

BODY(append_counter) {
  out[0] = tn_subtract(t, in.items[0], number(t, 1));
  out[1] = tn_concat(t, TN_LIST(in.items[1], tn_reshape(t, tn_multiply(t, in.items[0], user), TN_SHAPE(1))), 0);
  return TN_OK;
}

BODY(count_down) {
  tn_tensor *values[] = {in.items[0], tn_tensor_copy(t, TN_FLOAT32, TN_SHAPE(0), NULL)};
  tn_while(t, is_positive, append_counter, in.items[0], (tn_list){2, values}, values);
  out[0] = values[1];
  return TN_OK;
}

Test(control, a_loop_may_grow_a_value_or_not_run_at_all) {
  assert_same(both_ways(count_down, 3), tensor_of(TN_FLOAT32, TN_SHAPE(3), 9, 6, 3));
  assert_shape(both_ways(count_down, 0), "[0]");
  assert_shape(tn_graph_outputs(trace(count_down, NULL)).items[0].spec, "[?]");
}

BODY(changes_type) { return tn_while(t, is_positive, a_text, NULL, in, out); }

Test(control, a_loop_may_not_change_a_type) {
  tn_tensor *result;
  assert_error(!trace(changes_type, NULL), "value 0", "float32", "string");
  assert_error(changes_type(s, TN_LIST(number(s, 1)), &result, NULL), "value 0", "float32", "string");
}

static tn_status note_turn(const tn_event *event, void *text) {
  sprintf((char *)text + strlen(text), "%s@%d ", tn_event_name(event), (int)tn_event_turn(event));
  return TN_OK;
}

static bool wants_sub_or_while(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return !strcmp(op_type, "Sub") || !strcmp(op_type, "While");
}

Test(control, callbacks_see_each_turn) {
  char text[256] = "";
  tn_callback_add(
      s, &(tn_callback){.size = sizeof(tn_callback), .wants = wants_sub_or_while, .after = note_turn, .user = text});
  both_ways(count_down, 2);
  cr_assert_str_eq(text, "@0 @1 While/body/Sub@0 While/body/Sub@1 While@-1 ");
}

BODY_GIVING(unchanged, in.items[0])
BODY(endless_if_positive) { return tn_while(t, is_positive, unchanged, NULL, in, out); }

BODY(await_three) { return tn_while(t, is_below_three, unchanged, user, in, out); }

static void *assign_three_soon(void *variable) {
  tn_scope *t = tn_scope_new(context);
  usleep(50000);
  tn_variable_assign(t, variable, number(t, 3));
  tn_scope_free(t);
  return NULL;
}

Test(control, a_loop_sees_the_flag_that_another_thread_sets) {
  tn_tensor *flag = tn_variable_new(s, number(s, 0), NULL);
  tn_graph *graph = trace(await_three, flag);
  pthread_t thread;
  pthread_create(&thread, NULL, assign_three_soon, flag);
  tn_scope_set_deadline(s, 30);
  assert_made(tn_graph_apply(s, graph, TN_LIST(number(s, 1))));
  pthread_join(thread, NULL);
}

static void *cancel_soon(void *scope) {
  usleep(20000);
  tn_scope_cancel(scope);
  return NULL;
}

Test(control, an_endless_loop_can_be_cancelled_or_given_a_deadline) {
  tn_graph *graph = trace(endless_if_positive, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, cancel_soon, s);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "cancelled");
  cr_assert_eq(tn_error_code(s), TN_CANCELLED);
  pthread_join(thread, NULL);
  cr_assert_eq(call(graph, -1), -1);

  tn_scope_set_deadline(s, 0.02);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "deadline");
  tn_tensor *result;
  cr_assert_eq(endless_if_positive(s, TN_LIST(number(s, 1)), &result, NULL), TN_DEADLINE_EXCEEDED);
  tn_scope_set_deadline(s, 0);
  cr_assert_eq(call(graph, -1), -1);
}

Test(control, assertions_name_what_they_found) {
  tn_tensor *no = tn_tensor_scalar(s, TN_BOOL, 0), *x = tensor_of(TN_FLOAT32, TN_SHAPE(4), 1, 2, INFINITY, 4);
  assert_ok(tn_op_call(s, "Assert", TN_LIST(tn_tensor_scalar(s, TN_BOOL, 1), x), TN_NO_ATTRS, 0, NULL));
  assert_error(tn_op_call(s, "Assert", TN_LIST(no, tn_tensor_string(s, "x is"), x), TN_NO_ATTRS, 0, NULL),
               "[x is] [1 2 inf...]");
  assert_error(!tn_op_apply(s, "CheckNumerics", TN_LIST(x), TN_ATTRS(tn_attr_string("message", "loss"))), "loss",
               "element 2", "infinite");
  assert_error(!tn_ensure_shape(s, x, TN_SHAPE(-1, 2)), "[?, 2]", "[4]");
}

BODY(everything) {
  tn_tensor *counted = NULL, *chosen = NULL;
  read_count_read(t, in, &counted, user);
  count_down(t, TN_LIST(counted), &chosen, NULL);
  return branches(t, TN_LIST(tn_sum(t, chosen, TN_ALL_AXES)), out, NULL);
}

static tn_status run_everything(void) {
  tn_tensor *v = tn_variable_new(s, number(s, 0), "v"), *eager = NULL;
  tn_graph *graph = v ? trace(everything, v) : NULL;
  tn_tensor *planned = tn_graph_apply(s, graph, TN_LIST(number(s, 0)));
  if (!planned || everything(s, TN_LIST(number(s, 0)), &eager, v)) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(planned, 1), 18);
  cr_assert_eq(tn_tensor_number(eager, 1), 18);
  return TN_OK;
}

Test(control, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(run_everything), 50); }
