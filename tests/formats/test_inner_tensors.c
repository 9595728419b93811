/* Feeding and fetching tensors inside functions. */
#include "tests/formats/models.h"

TENON_SUITE(inner_tensors);

#define INNER "PartitionedCall/PartitionedCall/"

static float doubled(float x) { return 2 * x; }

static float counted(void *calls, float x) { return x + (float)++*(int *)calls; }

static tn_tensor *between(tn_model *model, const char *input, const char *output, double x) {
  return tn_graph_apply(s, graph_between(model, TN_NAMES(input), TN_NAMES(output)), TN_LIST(scalar(x)));
}

Test(inner_tensors, only_what_a_fetch_needs_must_be_bound) {
  tn_model *model = tn_model_load(s, MODELS "callbacks");
  assert_same(between(model, "x", INNER "add", 8), scalar(9));
  assert_error(!between(model, "x", INNER "PartitionedCall_1/callback:0", 8), INNER "PartitionedCall_1/callback",
               "--bind");
  assert_ok(tn_model_bind(s, model, INNER "PartitionedCall_1/callback",
                          tn_host_new(s, "float doubled(float x)", TN_CODE(doubled), NULL, NULL)));
  assert_same(between(model, "x", INNER "PartitionedCall_1/callback:0", 8), scalar(18));
  assert_same(between(model, INNER "add", INNER "Identity_2", 1), scalar(2));
}

Test(inner_tensors, a_wrong_name_or_one_in_a_loop_is_refused) {
  tn_model *model = tn_model_load(s, MODELS "callbacks");
  assert_error(!between(model, "x", INNER "ad", 8), "did you mean '" INNER "add'");
  assert_error(!between(model, "x", INNER "while/body/while/add", 8), "'" INNER "while'", "cannot be fed or fetched");
}

#define EFFECTS                                                                                                        \
  FLOAT_INPUT("x")                                                                                                     \
  NODE("call", "StatefulPartitionedCall", IN("x") CALL_OF("f"))                                                        \
  FUNCTION("f", "negated:y:0",                                                                                         \
           STEP("first", "PyFunc", IN("a") ATTR("token", "s: 't'") FLOAT_TO_FLOAT)                                     \
               STEP("negated", "Neg", IN("first:output:0") IN("^first") FLOATS)                                        \
                   STEP("unread", "PyFunc", IN("negated:y:0") ATTR("token", "s: 't'") FLOAT_TO_FLOAT))

Test(inner_tensors, a_feed_cuts_off_its_node_and_leaves_the_other_effects) {
  int calls = 0;
  tn_model *model = parse(EFFECTS);
  assert_ok(tn_model_bind(s, model, "t",
                          tn_host_new(s, "float counted(void *calls, float x)", TN_CODE(counted), &calls, NULL)));
  assert_same(between(model, "call/first", "call", 5), scalar(-5));
  cr_assert_eq(calls, 1);
  assert_same(between(model, "x", "call/negated", 5), scalar(-7));
  cr_assert_eq(calls, 2);
  assert_same(between(model, "call/negated", "call", 5), scalar(5));
  cr_assert_eq(calls, 3);
}

static tn_status fetch_from_inside(void) {
  tn_tensor *sum = between(tn_model_load(s, MODELS "callbacks"), "x", INNER "add", 8);
  if (!sum) return tn_error_code(s);
  cr_assert_eq(tn_tensor_number(sum, 0), 9);
  return TN_OK;
}

Test(inner_tensors, survive_each_failed_allocation) { cr_assert_gt(fail_each_allocation(fetch_from_inside), 20); }
