#include "tests/support/bodies.h"
#include "tests/support/support.h"
#include <stdio.h>
#include <string.h>

TENON_SUITE(callback);

#define HOOK(name) static tn_status name(const tn_event *event, UNUSED void *user)

typedef struct diary {
  char text[2048];
  const char *wanted; /* a name */
  int destroyed;
} diary;

static tn_status note(void *user, const char *what, const char *more) {
  diary *d = user;
  size_t used = strlen(d->text);
  snprintf(d->text + used, sizeof d->text - used, "%s%s%s", used ? " " : "", what, more);
  return TN_OK;
}

HOOK(note_type) { return note(user, tn_event_op_type(event), ""); }
HOOK(note_name) { return note(user, tn_event_name(event), ""); }
HOOK(note_before) { return note(user, "before:", tn_event_op_type(event)); }
HOOK(note_begin) { return note(user, "begin:", tn_event_name(event)); }
HOOK(note_end) { return note(user, "end:", tn_status_name(tn_event_status(event))); }
HOOK(note_failure) { return note(user, "failed:", tn_error_message(tn_event_scope(event))); }

static bool wants_one(UNUSED const char *op_type, const char *name, void *user) {
  return !strcmp(name, ((diary *)user)->wanted);
}
static void count_destruction(void *user) { ((diary *)user)->destroyed++; }

static tn_watcher *add(tn_callback callback) {
  callback.size = sizeof callback;
  return tn_callback_add(s, &callback);
}

static tn_tensor *number(tn_scope *t, double value) { return tn_tensor_scalar(t, TN_FLOAT32, value); }

/* x * x + (1 + 2) */
BODY(sample) {
  tn_tensor *square = tn_multiply(t, in.items[0], in.items[0]);
  tn_op_name_next(t, "three");
  out[0] = tn_add(t, square, tn_add(t, number(t, 1), number(t, 2)));
  return TN_OK;
}

static tn_graph *trace(tn_body body, void *user) {
  return tn_graph_trace(s, "f", body, user, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_ANY_SHAPE, "x")), 1);
}

static double call(const tn_graph *graph, double x) {
  return tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(number(s, x))), 0);
}

HOOK(inspect_eager) {
  cr_assert_str_eq(tn_event_name(event), "mine");
  cr_assert_null(tn_event_graph(event));
  cr_assert_eq(tn_event_call(event), 0);
  cr_assert_eq(tn_event_turn(event), -1);
  cr_assert_eq(tn_attrs_find(tn_event_attrs(event), "T")->as.type, TN_FLOAT32);
  cr_assert_eq(tn_attrs_find(tn_event_attrs(event), "transpose_b")->as.boolean, false);
  cr_assert_eq(tn_event_inputs(event).count, 2);
  assert_shape(tn_event_outputs(event).items[0], "[1, 1]");
  return note(user, tn_tensor_data(tn_event_outputs(event).items[0]) ? "value" : "spec", "");
}

Test(callback, an_eager_event_is_whole) {
  diary d = {0};
  add((tn_callback){.before = inspect_eager, .after = inspect_eager, .user = &d});
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(1, 1), 3);
  assert_ok(tn_op_name_next(s, "mine"));
  assert_made(tn_matmul(s, x, x));
  cr_assert_str_eq(d.text, "spec value");
}

HOOK(keep_node_id) {
  *(uint64_t *)user = tn_event_node_id(event);
  return TN_OK;
}

Test(callback, eager_ops_share_a_node_id_only_if_their_attrs_are_the_same) {
  uint64_t id, ids[5];
  add((tn_callback){.after = keep_node_id, .user = &id});
  for (int i = 0; i < 5; i++) {
    if (i == 4) tn_op_name_next(s, "named");
    assert_made((i == 3 ? tn_abs : tn_negate)(s, tn_tensor_scalar(s, i == 2 ? TN_INT32 : TN_FLOAT32, i)));
    ids[i] = id;
  }
  cr_assert(ids[0] && ids[1] == ids[0] && ids[2] != ids[0] && ids[3] != ids[0] && !ids[4]);
}

Test(callback, one_added_later_sees_every_node_and_removing_it_brings_the_plain_plan_back) {
  diary d = {0}, planned = {0};
  tn_graph *graph = trace(sample, NULL);
  cr_assert_eq(call(graph, 1) + call(graph, 2), 4 + 7);
  tn_watcher *watcher = add((tn_callback){
      .after = note_name, .begin = note_begin, .end = note_end, .user = &d, .destroy = count_destruction});
  cr_assert_eq(call(graph, 3), 12);
  cr_assert_str_eq(d.text, "begin:f x Mul Const Const_1 three AddV2 end:ok");
  assert_ok(tn_callback_remove(s, watcher));
  cr_assert_eq(d.destroyed, 1);
  add((tn_callback){.flags = TN_CALLBACK_AS_PLANNED, .after = note_name, .user = &planned});
  cr_assert_eq(call(graph, 3), 12);
  cr_assert_str_eq(planned.text, "Mul AddV2");
}

Test(callback, only_wanted_nodes_are_seen_and_other_scopes_see_none) {
  diary d = {.wanted = "three"};
  tn_graph *graph = trace(sample, NULL);
  add((tn_callback){.wants = wants_one, .before = note_before, .after = note_name, .user = &d});
  tn_scope *other = tn_scope_new(context);
  cr_assert_eq(tn_tensor_number(tn_graph_apply(other, graph, TN_LIST(number(s, 1))), 0), 4);
  tn_scope_free(other);
  cr_assert_eq(call(graph, 1) + call(graph, 1), 8);
  cr_assert_str_eq(d.text, "before:AddV2 three before:AddV2 three");
}

HOOK(set_to_ten) { return tn_event_set_outputs(event, TN_LIST(number(tn_event_scope(event), 10))); }
HOOK(set_to_text) { return tn_event_set_outputs(event, TN_LIST(tn_tensor_string(tn_event_scope(event), ""))); }
HOOK(set_to_vector) {
  return tn_event_set_outputs(event, TN_LIST(tn_tensor_copy(tn_event_scope(event), TN_FLOAT32, TN_SHAPE(2), NULL)));
}

Test(callback, hooks_replace_outputs_of_any_node) {
  tn_graph *graph = trace(sample, NULL);
  static const struct {
    const char *name;
    double result;
  } cases[] = {{"x", 103}, {"Mul", 13}, {"Const", 16}, {"three", 14}, {"AddV2", 10}};
  for (size_t i = 0; i < 15; i++) {
    diary d = {.wanted = cases[i / 3].name};
    tn_callback callback = {.wants = wants_one, .user = &d};
    tn_hook *hooks[] = {&callback.before, &callback.after, &callback.traced};
    *hooks[i % 3] = set_to_ten;
    tn_watcher *watcher = add(callback);
    cr_assert_eq(call(graph, 2), cases[i / 3].result, "case %zu: %s", i, tn_error_message(s));
    assert_ok(tn_callback_remove(s, watcher));
  }
  cr_assert_eq(call(graph, 2), 7);
}

Test(callback, a_replacement_must_fit) {
  tn_graph *graph = trace(sample, NULL);
  diary d = {.wanted = "Mul"};
  tn_watcher *watcher = add((tn_callback){.wants = wants_one, .after = set_to_text, .user = &d});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "node 'Mul'", "float32[]", "string[]");
  tn_callback_remove(s, watcher);
  add((tn_callback){.before = set_to_vector});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "float32[2]");
  assert_error(!tn_tanh(s, number(s, 1)), "Tanh", "float32[2]");
}

HOOK(remove_self) {
  tn_status status = tn_callback_remove(tn_event_scope(event), tn_event_watcher(event));
  cr_assert_eq(((diary *)user)->destroyed, 0);
  note_type(event, user);
  return status;
}

Test(callback, one_may_remove_itself) {
  tn_graph *graph = trace(sample, NULL);
  for (int in_graph = 0; in_graph < 2; in_graph++) {
    diary first = {0}, second = {0};
    add((tn_callback){.after = remove_self, .user = &first, .destroy = count_destruction});
    tn_watcher *later = add((tn_callback){.after = note_type, .user = &second});
    cr_assert_eq(in_graph ? call(graph, 0) : tn_tensor_number(tn_abs(s, tn_negate(s, number(s, 3))), 0), 3);
    cr_assert_str_eq(first.text, in_graph ? "Placeholder" : "Neg");
    cr_assert_str_eq(second.text, in_graph ? "Placeholder Mul Const Const AddV2 AddV2" : "Neg Abs");
    cr_assert_eq(first.destroyed, 1);
    assert_ok(tn_callback_remove(s, later));
  }
}

HOOK(issue_an_op) {
  note_type(event, user);
  return tn_abs(s, number(s, 1)) ? TN_OK : tn_error_code(s);
}

Test(callback, ops_that_a_hook_issues_reach_only_later_callbacks) {
  diary d[3] = {0};
  add((tn_callback){.after = note_type, .user = &d[0]});
  add((tn_callback){.after = issue_an_op, .user = &d[1]});
  add((tn_callback){.after = note_type, .user = &d[2]});
  assert_made(tn_tanh(s, number(s, 1)));
  cr_assert_str_eq(d[0].text, "Tanh");
  cr_assert_str_eq(d[1].text, "Tanh");
  cr_assert_str_eq(d[2].text, "Abs Tanh");
}

HOOK(refuse) { return tn_fail(tn_event_scope(event), TN_CHECK_FAILED, "no"); }

Test(callback, a_failure_is_announced_in_place_of_after) {
  diary d = {0};
  add((tn_callback){.failed = refuse});
  add((tn_callback){.before = note_before, .after = note_type, .failed = note_failure, .user = &d});
  tn_tensor *zero = tn_tensor_scalar(s, TN_INT32, 0);
  assert_error(!tn_op_apply(s, "FloorDiv", TN_LIST(zero, zero), TN_NO_ATTRS), "FloorDiv", "zero");
  cr_assert_eq(strstr(d.text, "before:FloorDiv failed:FloorDiv: "), d.text, "%s", d.text);
}

Test(callback, a_hook_fails_the_run_and_later_callbacks_are_told) {
  diary failing = {.wanted = "Mul"}, d = {.wanted = "Mul"};
  tn_graph *graph = trace(sample, NULL);
  add((tn_callback){.wants = wants_one, .after = refuse, .user = &failing});
  add((tn_callback){.wants = wants_one, .after = note_type, .failed = note_failure, .end = note_end, .user = &d});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "node 'Mul' (Mul): no");
  cr_assert_str_eq(d.text, "failed:node 'Mul' (Mul): no end:check failed");
}

Test(callback, end_runs_only_where_begin_passed) {
  diary d[3] = {0};
  tn_graph *graph = trace(sample, NULL);
  for (int i = 0; i < 3; i++) add((tn_callback){.begin = i == 1 ? refuse : note_begin, .end = note_end, .user = &d[i]});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "no");
  cr_assert_str_eq(d[0].text, "begin:f end:check failed");
  cr_assert_str_empty(d[1].text);
  cr_assert_str_empty(d[2].text);
}

HOOK(alternate_filters) {
  uint64_t filter = tn_event_call(event) % 2;
  ((diary *)user)->wanted = filter ? "Mul" : "three";
  return tn_event_set_filter(event, filter);
}

Test(callback, begin_sets_the_filter_of_its_run) {
  diary d = {0};
  tn_graph *graph = trace(sample, NULL);
  add((tn_callback){.wants = wants_one, .begin = alternate_filters, .after = note_name, .user = &d});
  for (int i = 0; i < 4; i++) cr_assert_eq(call(graph, 1), 4);
  cr_assert_str_eq(d.text, "Mul three Mul three");
}

typedef struct keeper {
  tn_tensor *values[32];
  uint64_t ids[32];
  size_t count;
} keeper;

HOOK(keep_output) {
  keeper *k = user;
  tn_list inputs = tn_event_inputs(event);
  if (inputs.count) cr_assert_eq(tn_event_value_id(event, inputs.items[0]), k->ids[k->count - 1]);
  k->ids[k->count] = tn_event_value_id(event, tn_event_outputs(event).items[0]);
  k->values[k->count++] = tn_scope_hold(s, tn_event_outputs(event).items[0]);
  return TN_OK;
}

BODY_GIVING(chain, tn_negate(t, tn_op_apply(t, "Identity", TN_LIST(tn_negate(t, in.items[0])), TN_NO_ATTRS)))

Test(callback, kept_tensors_never_change_and_ids_are_never_used_again) {
  keeper k = {0};
  tn_graph *graph = trace(chain, NULL);
  add((tn_callback){.after = keep_output, .user = &k});
  for (int i = 1; i <= 5; i++) cr_assert_eq(call(graph, i), i);
  cr_assert_eq(k.count, 20);
  for (size_t i = 0; i < k.count; i++) {
    size_t argument = i / 4 + 1;
    cr_assert_eq(tn_tensor_number(k.values[i], 0), (i % 4 == 1 || i % 4 == 2 ? -1. : 1.) * (double)argument);
    for (size_t j = 0; j < i; j++) cr_assert_neq(k.ids[i], k.ids[j]);
  }
}

HOOK(look_at_values) {
  keeper *k = user;
  tn_tensor *output = tn_event_outputs(event).items[0], *input = tn_event_inputs(event).items[0];
  double sign = strcmp(tn_event_op_type(event), "Neg") ? 1 : -1;
  cr_assert_eq(tn_tensor_number(output, 0), sign * tn_tensor_number(input, 0));
  if (k->count % 4) cr_assert_eq(tn_event_value_id(event, input), k->ids[k->count - 1]);
  k->ids[k->count++] = tn_event_value_id(event, output);
  return TN_OK;
}

BODY_GIVING(chain_with_a_view, tn_negate(t, tn_negate(t, tn_reshape(t, tn_negate(t, in.items[0]), TN_SHAPE(1)))))

Test(callback, one_that_only_looks_sees_whole_inputs_and_fresh_ids) {
  keeper k = {0};
  tn_graph *graph = trace(chain_with_a_view, NULL);
  add((tn_callback){.flags = TN_CALLBACK_AS_PLANNED | TN_CALLBACK_BORROWS, .after = look_at_values, .user = &k});
  for (int i = 1; i <= 5; i++) cr_assert_eq(call(graph, i), -i);
  cr_assert_eq(k.count, 20);
  for (size_t i = 0; i < k.count; i++)
    for (size_t j = 0; j < i; j++) cr_assert_neq(k.ids[i], k.ids[j]);
  add((tn_callback){.flags = TN_CALLBACK_BORROWS, .before = set_to_ten});
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(s, 1))), "TN_CALLBACK_BORROWS");
}

BODY_GIVING(calls_another, tn_graph_apply(t, user, in))

HOOK(double_the_product) {
  char version[32];
  snprintf(version, sizeof version, "@%zu", tn_graph_version(tn_event_graph(event)));
  note(user, tn_event_name(event), version);
  tn_tensor *output = tn_event_outputs(event).items[0];
  return tn_event_set_outputs(event, TN_LIST(tn_add(tn_event_scope(event), output, output)));
}

Test(callback, traced_wraps_outputs_inside_bodies_once_for_all_shapes) {
  diary earlier = {0}, wrapping = {.wanted = "f/Mul"}, later = {0};
  tn_graph *graph = trace(calls_another, trace(sample, NULL));
  size_t version = tn_graph_version(graph);
  add((tn_callback){.after = note_name, .user = &earlier});
  add((tn_callback){.wants = wants_one, .traced = double_the_product, .user = &wrapping});
  add((tn_callback){.after = note_name, .user = &later});
  cr_assert_eq(call(graph, 2), 11);
  cr_assert_str_eq(earlier.text, "x f/x f/Mul f/Const f/Const_1 f/three f/AddV2 f");
  cr_assert_str_eq(later.text, "x f/x f/Mul f/Mul/traced/AddV2 f/Const f/Const_1 f/three f/AddV2 f");
  assert_made(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2))));
  cr_assert_str_eq(wrapping.text, "f/Mul@2");
  cr_assert_eq(tn_graph_version(graph), version);
}

Test(callback, a_refused_callback_is_destroyed_and_the_rest_with_their_scope) {
  static diary d;
  for (int i = 0; i < 64; i++)
    assert_made(add((tn_callback){.after = note_type, .user = &d, .destroy = count_destruction}));
  assert_error(!add((tn_callback){.user = &d, .destroy = count_destruction}), "64");
  cr_assert_eq(d.destroyed, 1);
  assert_made(tn_abs(s, number(s, 1)));
  cr_assert_eq(strlen(d.text), 64 * 4 - 1);
  open_context();
  cr_assert_eq(d.destroyed, 65);
}

static tn_status watch_a_call(void) {
  static diary d;
  d = (diary){.wanted = "f/Mul"};
  tn_graph *graph = trace(calls_another, trace(sample, NULL));
  if (!graph || !add((tn_callback){.wants = wants_one, .traced = double_the_product, .user = &d}) ||
      !add((tn_callback){.after = note_type, .failed = note_type, .user = &d}))
    return tn_error_code(s);
  tn_tensor *y = tn_graph_apply(s, graph, TN_LIST(number(s, 2)));
  if (!y) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(y, 0), 11);
  return TN_OK;
}

Test(callback, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(watch_a_call), 20); }
