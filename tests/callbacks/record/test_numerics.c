#include "recorded.h"

TENON_SUITE(numerics);

#define POLICY(...) (&(tn_numerics_policy){.size = sizeof(tn_numerics_policy), __VA_ARGS__})

Test(numerics, a_mask_of_minus_infinity_passes_and_a_later_nan_fails) {
  assert_made(tn_numerics_attach(s, NULL));
  tn_tensor *mask = tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 0, -INFINITY, 0);
  tn_tensor *p = tn_softmax(s, tn_add(s, tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 1, 2, 1), mask));
  assert_same(p, tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 0.5, 0, 0.5));
  assert_error(!tn_divide(named(s, "ratio"), p, p), "'ratio'", "made a NaN", "element [0, 1]", "inputs were clean");
  cr_assert_eq(tn_error_code(s), TN_CHECK_FAILED);
}

Test(numerics, tells_an_op_that_was_handed_a_nan) {
  assert_made(tn_numerics_attach(s, NULL));
  tn_tensor *bad = tensor_of(TN_FLOAT64, TN_SHAPE(3), 1, 2, NAN);
  assert_error(!tn_add(s, tensor_of(TN_FLOAT64, TN_SCALAR, 1), bad), "was handed a NaN", "not clean",
               "input 1 has nan at element [2]");
  assert_error(!tn_subtract(s, number(INFINITY), number(INFINITY)), "made a NaN", "input 0 has inf");
}

Test(numerics, has_an_action_for_each_kind) {
  assert_made(tn_numerics_attach(s, POLICY(.on_nan = TN_NUMERICS_WARN, .on_infinity = TN_NUMERICS_FAIL)));
  assert_made(tn_sqrt(s, number(-1)));
  assert_holds(warnings(), "Sqrt made a NaN");
  assert_error(!tn_log(s, number(0)), "made an infinity", "-inf");
}

Test(numerics, can_ignore_nans_and_belongs_to_its_scope) {
  tn_scope *other = tn_scope_new(context);
  cr_assert_not_null(tn_numerics_attach(other, NULL));
  assert_made(tn_numerics_attach(s, POLICY(.on_nan = TN_NUMERICS_IGNORE, .on_infinity = TN_NUMERICS_FAIL)));
  assert_made(tn_sqrt(s, number(-1)));
  cr_assert_null(tn_sqrt(other, number(-1)));
  tn_scope_free(other);
}

static tn_status keep_report(const tn_numerics_report *report, void *kept) {
  *(tn_numerics_report *)kept = *report;
  return report->was_handed ? tn_fail(tn_event_scope(report->event), TN_CANCELLED, "enough") : TN_OK;
}

Test(numerics, calls_a_function_that_decides) {
  tn_numerics_report kept = {0};
  assert_error(!tn_numerics_attach(s, POLICY(.on_nan = TN_NUMERICS_CALL)), "report");
  assert_made(tn_numerics_attach(s, POLICY(.on_nan = TN_NUMERICS_CALL, .report = keep_report, .user = &kept)));
  tn_tensor *roots = tn_sqrt(s, tensor_of(TN_FLOAT32, TN_SHAPE(3), 1, -1, -2));
  cr_assert(roots && isnan(kept.value) && kept.element == 1 && !kept.was_handed);
  assert_error(!tn_add(s, number(1), roots), "enough");
  cr_assert(kept.was_handed && kept.input == 1 && kept.input_element == 1);
}

static tn_status hide_a_nan(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_tensor *x = inputs.items[0], *root = tn_sqrt(named(scope, "root"), x);
  outputs[0] = tn_select(scope, tn_equal(scope, root, root), root, x);
  return TN_OK;
}

Test(numerics, looks_inside_a_plan_and_the_recording_keeps_the_bad_output) {
  tn_graph *graph = tn_graph_trace(s, "hide", hide_a_nan, NULL, TN_LIST(number(1)), 1);
  assert_same(tn_graph_apply(s, graph, TN_LIST(number(-4))), number(-4));
  assert_made(tn_numerics_attach(s, NULL));
  take t = start_take("run.tnr", OPTIONS());
  assert_error(!tn_graph_apply(s, graph, TN_LIST(number(-4))), "'root'", "made a NaN");
  tn_recording *recording = finish_take(t);
  assert_holds(tn_recording_describe(recording)->error, "made a NaN");
  const tn_recorded_op *op = find_op(recording, "root");
  cr_assert(op->status == TN_CHECK_FAILED && op->output_count == 1);
  assert_same(tn_recording_tensor(s, recording, op->outputs[0]), number(NAN));
}
