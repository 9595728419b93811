/* The ops that only hand values on, and the stateless forms of the branches. */
#include "tests/support/bodies.h"
#include "tests/support/support.h"

TENON_SUITE(plain_ops);

static tn_tensor *pair(double first, double second) { return tensor_of(TN_FLOAT32, TN_SHAPE(2), first, second); }

Test(plain_ops, identities_give_their_input) {
  static const char *const op_types[] = {"Snapshot", "StopGradient", "PreventGradient"};
  for (size_t i = 0; i < sizeof op_types / sizeof *op_types; i++) {
    assert_same(tn_op_apply(s, op_types[i], TN_LIST(pair(1, -2)), TN_NO_ATTRS), pair(1, -2));
    assert_same(tn_op_apply(s, op_types[i], TN_LIST(tn_tensor_string(s, "a")), TN_NO_ATTRS), tn_tensor_string(s, "a"));
  }
  tn_attrs of_two = TN_ATTRS(tn_attr_shape("shape", TN_SHAPE(2)));
  assert_same(tn_op_apply(s, "PlaceholderWithDefault", TN_LIST(pair(3, 4)), of_two), pair(3, 4));
}

Test(plain_ops, identity_n_keeps_order_and_types) {
  tn_tensor *outputs[2];
  assert_ok(tn_op_call(s, "IdentityN", TN_LIST(pair(1, 2), tn_tensor_string(s, "a")), TN_NO_ATTRS, 2, outputs));
  assert_same(outputs[0], pair(1, 2));
  assert_same(outputs[1], tn_tensor_string(s, "a"));
}

Test(plain_ops, no_op_takes_and_gives_nothing) {
  tn_list nothing = {0};
  assert_ok(tn_op_call(s, "NoOp", nothing, TN_NO_ATTRS, 0, NULL));
  assert_error(!tn_op_apply(s, "NoOp", nothing, TN_NO_ATTRS), "NoOp", "0 outputs");
}

BODY_GIVING(doubled, tn_add(t, in.items[0], in.items[0]))
BODY_GIVING(negated, tn_negate(t, in.items[0]))

Test(plain_ops, stateless_branches_run_the_one_chosen) {
  tn_tensor *x = pair(1, 2);
  tn_graph *branches[] = {tn_graph_trace(s, "doubled", doubled, NULL, TN_LIST(x), 1),
                          tn_graph_trace(s, "negated", negated, NULL, TN_LIST(x), 1)};
  tn_tensor *expected[] = {pair(2, 4), pair(-1, -2)};
  tn_attr types = tn_attr_list("Tout", TN_ATTR_TYPE, 1, (tn_dtype[]){TN_FLOAT32});
  tn_attrs of_if =
      TN_ATTRS(types, tn_attr_graph("then_branch", branches[0]), tn_attr_graph("else_branch", branches[1]));
  tn_attrs of_case = TN_ATTRS(types, tn_attr_list("branches", TN_ATTR_GRAPH, 2, branches));
  for (int i = 0; i < 2; i++) {
    assert_same(tn_op_apply(s, "StatelessIf", TN_LIST(tn_tensor_scalar(s, TN_BOOL, i == 0), x), of_if), expected[i]);
    assert_same(tn_op_apply(s, "StatelessCase", TN_LIST(tn_tensor_scalar(s, TN_INT32, i), x), of_case), expected[i]);
  }
}
