/* What the target `ops` has found. Those of the other targets are files of the corpus. */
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
