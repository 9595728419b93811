/* What plans, threads and scopes share, and what they must not. */
#include "tests/ops/array/helpers.h"
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

TENON_SUITE(sharing);

static tn_tensor *pair(tn_scope *scope, float value) {
  return tn_tensor_copy(scope, TN_FLOAT32, TN_SHAPE(2), (float[]){value, value});
}

static tn_status doubled(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *variable) {
  (void)inputs;
  outputs[0] = tn_add(scope, tn_variable_read(scope, variable), tn_variable_read(scope, variable));
  return TN_OK;
}

Test(sharing, an_assignment_retires_only_the_plans_that_froze_its_variable) {
  tn_tensor *variables[2];
  tn_graph *graphs[2];
  float out[2];
  tn_buffer buffer = {sizeof out, out};
  for (int i = 0; i < 2; i++) {
    variables[i] = tn_variable_new(s, pair(s, 1), NULL);
    graphs[i] = tn_graph_trace(s, "doubled", doubled, variables[i], TN_NO_TENSORS, 1);
    assert_ok(tn_graph_call_into(s, graphs[i], TN_NO_TENSORS, 1, &buffer));
  }
  for (int value = 2; value < 8; value++) {
    assert_ok(tn_variable_assign(s, variables[0], pair(s, (float)value)));
    size_t before = allocation_count();
    assert_ok(tn_graph_call_into(s, graphs[1], TN_NO_TENSORS, 1, &buffer));
    cr_assert(allocation_count() == before && out[1] == 2);
    assert_ok(tn_graph_call_into(s, graphs[0], TN_NO_TENSORS, 1, &buffer));
    cr_assert_eq(out[1], 2 * value);
  }
}

static atomic_int turns;

static tn_status is_unset(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *flags) {
  (void)inputs;
  tn_tensor *total = tn_sum(scope, tn_variable_read(scope, flags), TN_ALL_AXES);
  outputs[0] = tn_less(scope, total, tn_tensor_scalar(scope, TN_FLOAT32, 1));
  return TN_OK;
}

/* Stateless, so that the plan is free to freeze the flags. */
static float count_turn(float x) {
  turns++;
  return x + 1;
}

static tn_host *counter;

static tn_status turn(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *flags) {
  (void)flags;
  outputs[0] = tn_host_apply(scope, counter, inputs);
  return TN_OK;
}

static tn_status wait_for(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *flags) {
  return tn_while(scope, is_unset, turn, flags, inputs, outputs);
}

static void *set_later(void *flags) {
  tn_scope *own = tn_scope_new(context);
  while (turns < 3) sched_yield();
  tn_variable_assign(own, flags, pair(own, 1));
  tn_scope_free(own);
  return NULL;
}

Test(sharing, a_loop_sees_another_thread_assign_a_variable_of_any_size) {
  tn_tensor *flags = tn_variable_new(s, pair(s, 0), NULL), *zero = tn_tensor_scalar(s, TN_FLOAT32, 0);
  counter = tn_host_new(s, "stateless float count_turn(float x)", TN_CODE(count_turn), NULL, NULL);
  tn_graph *graph = tn_graph_trace(s, "wait", wait_for, flags, TN_LIST(zero), 1);
  pthread_t setter;
  cr_assert_eq(pthread_create(&setter, NULL, set_later, flags), 0);
  tn_scope_set_deadline(s, 20);
  tn_tensor *count = tn_graph_apply(s, graph, TN_LIST(zero));
  pthread_join(setter, NULL);
  assert_made(count);
  cr_assert_geq(tn_tensor_number(count, 0), 3);
}

static tn_status retain_event(const tn_event *event, void *count) {
  tn_release(tn_retain(event));
  tn_release(tn_retain(tn_event_scope(event)));
  ++*(int *)count;
  return TN_OK;
}

Test(sharing, any_handle_may_be_retained) {
  int count = 0;
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = retain_event;
  callback.user = &count;
  tn_watcher *watcher = tn_retain(tn_callback_add(s, &callback));
  tn_graph *graph = tn_graph_trace(s, "g", doubled, tn_variable_new(s, pair(s, 1), NULL), TN_NO_TENSORS, 1);
  const void *uncounted[] = {context, s, tn_graph_node(graph, 1)};
  for (int i = 0; i < 3; i++) cr_assert_eq(tn_retain(uncounted[i]), uncounted[i]);
  assert_same(tn_negate(s, pair(s, 1)), pair(s, -1));
  cr_assert_eq(count, 1);
  assert_same(tn_graph_apply(s, graph, TN_NO_TENSORS), pair(s, 2));
  for (int i = 0; i < 3; i++) tn_release(uncounted[i]);
  assert_error(!tn_scope_hold(s, context), "not a counted one");
  assert_ok(tn_callback_remove(s, watcher));
  assert_error(tn_callback_remove(s, watcher), "not one of the scope's");
  tn_release(watcher);
}

static tn_status draw(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  (void)user;
  tn_tensor *shape = tn_tensor_copy(scope, TN_INT32, TN_SHAPE(1), (int32_t[]){4});
  outputs[0] = tn_op_apply(scope, "RandomUniform", TN_LIST(shape),
                           TN_ATTRS(tn_attr_int("seed", 7), tn_attr_type("dtype", TN_FLOAT32)));
  return TN_OK;
}

Test(sharing, a_scope_draws_the_same_numbers_whatever_others_draw) {
  tn_graph *graph = tn_graph_trace(s, "draw", draw, NULL, TN_NO_TENSORS, 1);
  tn_scope *other = tn_scope_new(context);
  tn_tensor *first = tn_graph_apply(s, graph, TN_NO_TENSORS), *second = tn_graph_apply(s, graph, TN_NO_TENSORS), *got;
  assert_same(tn_graph_apply(other, graph, TN_NO_TENSORS), first);
  assert_made(tn_graph_apply(s, graph, TN_NO_TENSORS));
  /* An eager branch runs in a child scope. */
  assert_ok(tn_if(other, tn_tensor_scalar(other, TN_BOOL, 1), draw, draw, NULL, TN_NO_TENSORS, 1, &got));
  assert_same(got, second);
  tn_scope_free(other);
}

static tn_status draw_and_count(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  draw(scope, inputs, outputs, user);
  outputs[0] = tn_host_apply(scope, counter, TN_LIST(outputs[0]));
  return TN_OK;
}

Test(sharing, a_replay_in_a_new_scope_draws_what_was_recorded) {
  counter = tn_host_new(s, "float count_turn(float x)", TN_CODE(count_turn), NULL, NULL);
  tn_graph *graph = tn_graph_trace(s, "draw", draw_and_count, NULL, TN_NO_TENSORS, 1);
  tn_recorder *recorder = tn_recorder_new(s, scratch_path("run.tnr"), NULL);
  tn_watcher *watcher = tn_recorder_attach(s, recorder);
  tn_tensor *recorded = tn_graph_apply(s, graph, TN_NO_TENSORS);
  assert_ok(tn_callback_remove(s, watcher));
  assert_ok(tn_recorder_close(s, recorder));
  tn_scope *other = tn_scope_new(context);
  assert_made(tn_replay_attach(other, tn_recording_open(s, scratch_path("run.tnr")), NULL, NULL));
  turns = 0;
  assert_same(tn_graph_apply(other, graph, TN_NO_TENSORS), recorded);
  cr_assert_eq(turns, 0);
  tn_scope_free(other);
}
