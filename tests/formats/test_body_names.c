/* A node in a body has one name: for the model, for `traced` hooks and in a plan. */
#include "tests/formats/models.h"
#include <stdio.h>

TENON_SUITE(body_names);

#define BODY(attr) ATTR(attr, "func { name: 'minus' }")
#define MINUS FUNCTION("minus", "n:y:0", STEP("n", "Neg", IN("a") FLOATS))

static tn_status note_name(const tn_event *event, void *user) {
  char *names = user;
  size_t length = strlen(names);
  if (!strcmp(tn_event_op_type(event), "Neg")) snprintf(names + length, 128 - length, "%s ", tn_event_name(event));
  return TN_OK;
}

/* `traced` and `ran` list the names that the two hooks must see, each with a space after it. */
static void assert_names(const char *text, const char *traced, const char *ran) {
  tn_model *model = parse(text);
  char seen_traced[128] = "", seen_running[128] = "";
  tn_watcher *first =
      tn_callback_add(s, &(tn_callback){.size = sizeof(tn_callback), .traced = note_name, .user = seen_traced});
  tn_watcher *second =
      tn_callback_add(s, &(tn_callback){.size = sizeof(tn_callback), .after = note_name, .user = seen_running});
  assert_made(apply_default(model, 2));
  assert_ok(tn_callback_remove(s, first));
  assert_ok(tn_callback_remove(s, second));
  cr_assert_str_eq(seen_traced, traced);
  cr_assert_str_eq(seen_running, ran);
  char *rest;
  for (char *name = strtok_r(seen_traced, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
    const char *op_type = tn_model_node_type(s, model, name);
    cr_assert(op_type && !strcmp(op_type, "Neg"), "%s: %s", name, tn_error_message(s));
  }
}

Test(body_names, of_built_in_ops) {
  assert_names(FLOAT_INPUT("x") NODE("c", "PartitionedCall", IN("x") CALL_OF("minus")) MINUS, "c/n ", "c/n ");
  assert_names(FLOAT_INPUT("x") NODE("c", "If", IN("x") IN("x") BODY("then_branch") BODY("else_branch") FLOAT_TO_FLOAT)
                   MINUS,
               "c/then/n c/else/n ", "c/then/n ");
  assert_names(FLOAT_INPUT("x") CONSTANT("i", "DT_INT32", "int_val: 1")
                   NODE("c", "Case",
                        IN("i") IN("x") ATTR("branches", "list { func { name: 'minus' } func { name: 'minus' } }")
                            FLOAT_TO_FLOAT) MINUS,
               "c/branch0/n c/branch1/n ", "c/branch1/n ");
}

static tn_status pass_on(tn_call *call) { return tn_call_set_output(call, 0, tn_call_inputs(call).items[0]); }

static void add_op(const char *name, const char *attrs, tn_kernel kernel) {
  tn_op_def def = {.size = sizeof def,
                   .name = name,
                   .inputs = "x: float32",
                   .outputs = "y: float32",
                   .attrs = attrs,
                   .kernel = kernel};
  assert_ok(tn_op_register(s, &def));
}

Test(body_names, of_a_users_ops_follow_from_their_declarations) {
  add_op("One", "map_fn: graph", pass_on);
  add_op("Alike", "key_fn: graph, sum_fn: graph", pass_on);
  add_op("Unlike", "f_a: graph, f_b: graph", pass_on);
  assert_names(FLOAT_INPUT("x") NODE("c", "One", IN("x") BODY("map_fn")) MINUS, "c/n ", "");
  assert_names(FLOAT_INPUT("x") NODE("c", "Alike", IN("x") BODY("key_fn") BODY("sum_fn")) MINUS, "c/key/n c/sum/n ",
               "");
  assert_names(FLOAT_INPUT("x") NODE("c", "Unlike", IN("x") BODY("f_a") BODY("f_b")) MINUS, "c/f_a/n c/f_b/n ", "");
}

static tn_status run_body(tn_call *call) {
  tn_tensor *y;
  const tn_attr *body = tn_call_attr(call, "map_fn");
  tn_status status = tn_graph_call(tn_call_scope(call), body->as.graph, tn_call_inputs(call), 1, &y);
  return status ? status : tn_call_set_output(call, 0, y);
}

static float ten_times(float x) { return 10 * x; }

/* What a model gives for 2, with `ten_times` bound to that name. */
static tn_tensor *apply_bound(const char *text, const char *name) {
  tn_model *model = parse(text);
  tn_host *host = tn_host_new(s, "stateless float ten_times(float x)", (tn_code)ten_times, NULL, NULL);
  return tn_model_bind(s, model, name, host) == TN_OK ? apply_default(model, 2) : NULL;
}

Test(body_names, of_the_first_release_are_still_known) {
  add_op("Map", "map_fn: graph", run_body);
  /* The second call of a function, and an op in the body of another. */
  const char *text = FLOAT_INPUT("x") NODE("b", "Map", IN("x") BODY("map_fn"))
      NODE("c", "Map", IN("b") ATTR("map_fn", "func { name: 'outer' }"))
          FUNCTION("outer", "d:y:0", STEP("d", "Map", IN("a") BODY("map_fn"))) MINUS;
  assert_same(apply_bound(text, "c/d/n"), scalar(-20));
  assert_same(apply_bound(text, "c/map_fn/d/map_fn/n"), scalar(-20));
  assert_error(!apply_bound(text, "c/map_fn/d/map_fn/m"), "matches no node");
  cr_assert_str_eq(tn_model_node_type(s, parse(text), "c/map_fn/d/map_fn/n"), "Neg");

  add_op("Alike", "key_fn: graph, sum_fn: graph", pass_on);
  text = FLOAT_INPUT("x") NODE("c", "Alike", IN("x") BODY("key_fn") BODY("sum_fn")) MINUS;
  assert_made(apply_bound(text, "c/sum_fn/n"));
  text = FLOAT_INPUT("x") NODE("c", "TenonEngine", IN("x") BODY("fallback")) MINUS;
  cr_assert_str_eq(tn_model_node_type(s, parse(text), "c/fallback/n"), "Neg");
}

Test(body_names, of_today_go_before_those_of_the_first_release) {
  add_op("Map", "map_fn: graph", run_body);
  const char *text = FLOAT_INPUT("x") NODE("c", "Map", IN("x") BODY("map_fn"))
      FUNCTION("minus", "map_fn/n:y:0", STEP("n", "Neg", IN("a") FLOATS) STEP("map_fn/n", "Abs", IN("n:y:0") FLOATS));
  cr_assert_str_eq(tn_model_node_type(s, parse(text), "c/map_fn/n"), "Abs");
  assert_same(apply_bound(text, "c/map_fn/n"), scalar(-20));
}
