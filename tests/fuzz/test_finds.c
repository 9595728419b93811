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

Test(finds, a_name_that_looks_like_another_format_is_only_a_name) {
  static const char graph[] = "\x0a\x0c\x0a\x04TFL3\x12\x04NoOp", lite[] = "\x1c\0\0\0TFL3";
  assert_made(tn_model_parse(s, graph, sizeof graph - 1));
  assert_error(!tn_model_parse(s, lite, sizeof lite - 1), "TensorFlow Lite");
}
