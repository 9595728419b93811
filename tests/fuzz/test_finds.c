/* Finds that are clearer as tests than as files of the corpus. */
#include "tests/support/support.h"

TENON_SUITE(finds);

static tn_status negate(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  outputs[0] = tn_op_apply(scope, "Neg", inputs, TN_NO_ATTRS);
  return TN_OK;
}

Test(finds, an_engine_that_runs_eagerly_leaves_nothing_behind) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2);
  tn_graph *fallback = tn_graph_trace(s, "negate", negate, NULL, TN_LIST(x), 1);
  tn_attrs attrs =
      TN_ATTRS(tn_attr_int("output_count", 1), tn_attr_int("version", 1), tn_attr_graph("fallback", fallback));
  assert_same(tn_op_apply(s, TN_ENGINE_OP, TN_LIST(x), attrs), tensor_of(TN_FLOAT32, TN_SHAPE(2), -1, -2));
}

static tn_status store_transposed(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *variable) {
  (void)outputs;
  return tn_variable_assign(scope, variable, tn_transpose(scope, inputs.items[0], TN_SHAPE(1, 0)));
}

Test(finds, a_graph_without_outputs_may_transpose) {
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 2, 3, 4), *variable = tn_variable_new(s, x, "v");
  assert_ok(
      tn_graph_call(s, tn_graph_trace(s, "store", store_transposed, variable, TN_LIST(x), 0), TN_LIST(x), 0, NULL));
  assert_same(tn_variable_read(s, variable), tensor_of(TN_FLOAT32, TN_SHAPE(2, 2), 1, 3, 2, 4));
}

Test(finds, a_name_that_looks_like_another_format_is_only_a_name) {
  static const char graph[] = "\x0a\x0c\x0a\x04TFL3\x12\x04NoOp", lite[] = "\x1c\0\0\0TFL3";
  assert_made(tn_model_parse(s, graph, sizeof graph - 1));
  assert_error(!tn_model_parse(s, lite, sizeof lite - 1), "TensorFlow Lite");
}
