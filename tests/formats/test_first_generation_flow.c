/* Switch, Merge, Enter, Exit and NextIteration, raised to If and While. */
#include "tests/formats/models.h"

TENON_SUITE(first_generation_flow);

#define OP(name, op, inputs) NODE(name, op, inputs FLOATS)
#define NUMBER(name, value, controls)                                                                                  \
  NODE(name, "Const",                                                                                                  \
       controls ATTR("dtype", "type: DT_FLOAT") ATTR("value", "tensor { dtype: DT_FLOAT float_val: " value " }"))
#define FLAG(name) NODE(name, "Placeholder", ATTR("dtype", "type: DT_BOOL"))
#define ENTER(name, input, frame) OP(name, "Enter", IN(input) ATTR("frame_name", "s: '" frame "'"))
#define CONSTANT_ENTER(name, input, frame)                                                                             \
  OP(name, "Enter", IN(input) ATTR("frame_name", "s: '" frame "'") ATTR("is_constant", "b: true"))

/* y = p ? `taken`, which reads "c/Switch:1" : -x */
#define BRANCHES(taken)                                                                                                \
  OP("c/Switch", "Switch", IN("x") IN("p"))                                                                            \
  taken OP("c/neg", "Neg", IN("c/Switch")) OP("c/Merge", "Merge", IN("c/neg") IN("c/taken"))                           \
      OP("y", "Identity", IN("c/Merge"))
#define CONDITION(taken) FLOAT_INPUT("x") FLAG("p") BRANCHES(taken)
#define SQUARE OP("c/taken", "Square", IN("c/Switch:1"))

/* for (y = x; y < 100;) y = `step`, which reads "w/Switch:1" */
#define LOOP_START                                                                                                     \
  FLOAT_INPUT("x")                                                                                                     \
  NUMBER("limit", "100", "")                                                                                           \
  ENTER("w/Enter", "x", "w")                                                                                           \
  CONSTANT_ENTER("w/limit", "limit", "w")                                                                              \
  OP("w/less", "Less", IN("w/Merge") IN("w/limit")) NODE("w/LoopCond", "LoopCond", IN("w/less"))
#define LOOP_MERGE OP("w/Merge", "Merge", IN("w/Enter") IN("w/Next")) OP("w/Next", "NextIteration", IN("w/step"))
#define LOOP_SWITCH OP("w/Switch", "Switch", IN("w/Merge") IN("w/LoopCond"))
#define LOOP_EXIT OP("y", "Exit", IN("w/Switch"))
#define LOOP(step) LOOP_START LOOP_MERGE LOOP_SWITCH LOOP_EXIT step
#define DOUBLE OP("w/step", "AddV2", IN("w/Switch:1") IN("w/Switch:1"))

/* Each turn doubles a value below 10 and squares any other. */
#define LOOP_OF_CONDITION                                                                                              \
  LOOP(OP("w/value", "Identity", IN("w/Switch:1")) NUMBER("w/ten", "10", IN("^w/value"))                               \
           OP("w/small", "Less", IN("w/value") IN("w/ten")) OP("w/c", "Switch", IN("w/value") IN("w/small"))           \
               OP("w/twice", "AddV2", IN("w/c:1") IN("w/c:1")) OP("w/square", "Square", IN("w/c"))                     \
                   OP("w/step", "Merge", IN("w/square") IN("w/twice")))

static tn_tensor *fetch(tn_model *model, const char *output, double x, bool p) {
  tn_graph *graph = graph_between(model, TN_NAMES("x", "p"), TN_NAMES(output));
  tn_tensor *y = NULL;
  return graph && !tn_graph_call(s, graph, TN_LIST(scalar(x), tn_tensor_scalar(s, TN_BOOL, p)), 1, &y) ? y : NULL;
}

static tn_tensor *feed(tn_model *model, const char *input, double x) {
  tn_graph *graph = graph_between(model, TN_NAMES(input), TN_NAMES("y"));
  tn_tensor *y = NULL;
  return graph && !tn_graph_call(s, graph, TN_LIST(scalar(x)), 1, &y) ? y : NULL;
}

Test(first_generation_flow, a_merge_gives_the_side_taken_and_its_index) {
  tn_model *model = parse(CONDITION(SQUARE));
  for (int p = 0; p < 2; p++) {
    assert_same(fetch(model, "y", 3, p), scalar(p ? 9 : -3));
    assert_same(fetch(model, "c/Merge:1", 3, p), tn_tensor_scalar(s, TN_INT32, p));
  }
}

Test(first_generation_flow, a_tensor_in_a_branch_has_a_value_only_if_that_is_taken) {
  tn_model *model = parse(CONDITION(SQUARE));
  assert_same(fetch(model, "c/taken", 3, true), scalar(9));
  assert_same(fetch(model, "c/neg", 3, false), scalar(-3));
  assert_error(!fetch(model, "c/taken", 3, false), "no value", "true side", "c/Switch");
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("c/taken", "c/neg")), "'c/neg'", "not taken");
}

Test(first_generation_flow, a_predicate_must_be_a_scalar) {
  tn_tensor *y, *flags = tensor_of(TN_BOOL, TN_SHAPE(1), 0);
  tn_graph *graph = graph_between(parse(CONDITION(SQUARE)), TN_NAMES("x", "p"), TN_NAMES("y"));
  assert_error(tn_graph_call(s, graph, TN_LIST(scalar(1), flags), 1, &y), "p/as_predicate", "[1]");
}

Test(first_generation_flow, a_side_that_cannot_run_fails_only_if_it_is_taken) {
  tn_model *missing = parse(CONDITION(OP("c/taken", "Train", IN("c/Switch:1"))));
  assert_same(fetch(missing, "y", 3, false), scalar(-3));
  assert_error(!fetch(missing, "y", 3, true), "c/taken", "Train", "missing op");
  tn_model *wrong = parse(CONDITION(OP("c/taken", "AddV2", IN("c/Switch:1"))));
  assert_same(fetch(wrong, "y", 3, false), scalar(-3));
  assert_error(!fetch(wrong, "y", 3, true), "c/taken", "cannot run");
}

Test(first_generation_flow, a_side_that_reads_the_other_fails_only_if_it_is_taken) {
  tn_model *model = parse(CONDITION(OP("c/taken", "AddV2", IN("c/Switch:1") IN("c/Switch"))));
  assert_same(fetch(model, "y", 3, false), scalar(-3));
  assert_error(!fetch(model, "y", 3, true), "c/Merge", "no input from this side");
}

Test(first_generation_flow, a_constant_predicate_leaves_one_side) {
  assert_same(apply_default(parse(FLOAT_INPUT("x") CONSTANT("p", "DT_BOOL", "bool_val: false")
                                      BRANCHES(OP("c/taken", "Train", IN("c/Switch:1")))),
                            3),
              scalar(-3));
}

Test(first_generation_flow, unread_pivots_are_no_outputs) {
  tn_model *model = parse(CONDITION(SQUARE) OP("c/pivot", "Identity", IN("c/Switch:1")));
  cr_assert_eq(tn_graph_outputs(tn_model_signature(s, model, NULL)).count, 1);
  cr_assert_eq(tn_model_describe(s, model)->site_count, 0);
}

Test(first_generation_flow, a_variable_is_assigned_only_on_the_side_taken) {
  tn_model *model = parse(FLOAT_INPUT("x") FLAG("p") NODE("v", "VariableV2", ATTR("dtype", "type: DT_FLOAT"))
                              OP("set", "Assign", IN("v") IN("x")) OP("c/v", "RefSwitch", IN("v") IN("p") IN("^set"))
                                  BRANCHES(OP("c/taken", "AssignAdd", IN("c/v:1") IN("c/Switch:1")))
                                      OP("after", "Neg", IN("v") IN("^y")));
  assert_same(fetch(model, "after", 3, false), scalar(-3));
  assert_same(fetch(model, "after", 3, true), scalar(-6));
}

Test(first_generation_flow, conditions_that_need_each_other_may_share_nodes) {
  tn_model *model = parse(CONDITION(SQUARE) OP("d/Switch", "Switch", IN("y") IN("p")) OP(
      "d/sum", "AddV2", IN("c/taken") IN("d/Switch:1")) OP("z", "Merge", IN("d/Switch") IN("d/sum")));
  assert_same(fetch(model, "z", 3, true), scalar(18));
  assert_same(fetch(model, "z", 3, false), scalar(-3));
}

Test(first_generation_flow, loops_turn_and_may_hold_conditions) {
  assert_same(apply_default(parse(LOOP(DOUBLE)), 3), scalar(192));
  assert_same(apply_default(parse(LOOP(DOUBLE)), 300), scalar(300));
  assert_same(apply_default(parse(LOOP_OF_CONDITION), 3), scalar(144));
}

Test(first_generation_flow, a_feed_cuts_off_what_is_before_it) {
  assert_same(feed(parse(CONDITION(OP("c/taken", "Train", IN("c/Switch:1")))), "c/Merge", 5), scalar(5));
  assert_same(feed(parse(LOOP(DOUBLE)), "y", 5), scalar(5));
  assert_error(!graph_between(parse(LOOP(DOUBLE)), NO_NAMES, TN_NAMES("w/step")), "'w/step'", "inside a loop");
}

static float triple(float x) { return 3 * x; }

Test(first_generation_flow, nodes_keep_their_names_also_when_saved) {
  tn_model *model = parse(LOOP(PY_FUNC("w/step", "w/Switch:1", "pyfunc_0")));
  assert_error(!tn_model_signature(s, model, NULL), "host node 'w/step'");
  assert_ok(tn_model_save(s, model, scratch_path("loop.pb")));
  tn_model *models[] = {model, tn_model_load(s, scratch_path("loop.pb"))};
  for (size_t i = 0; i < 2; i++) {
    assert_ok(
        tn_model_bind(s, models[i], "w/step", tn_host_new(s, "float triple(float x)", (tn_code)triple, NULL, NULL)));
    assert_same(apply_default(models[i], 4), scalar(108));
  }
}

static tn_status count_doublings(const tn_event *event, void *count) {
  *(int *)count += !strcmp(tn_event_name(event), "w/twice");
  return TN_OK;
}

Test(first_generation_flow, callbacks_see_the_names_of_the_file) {
  int count = 0;
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = count_doublings;
  callback.user = &count;
  assert_made(tn_callback_add(s, &callback));
  assert_same(apply_default(parse(LOOP_OF_CONDITION), 3), scalar(144));
  cr_assert_eq(count, 2);
}

Test(first_generation_flow, a_malformed_loop_is_refused_with_its_cause) {
  static const char *const cases[][2] = {
      {LOOP_START OP("w/Merge", "Merge", IN("w/Enter")) LOOP_SWITCH LOOP_EXIT, "one NextIteration"},
      {LOOP_START LOOP_MERGE LOOP_SWITCH DOUBLE OP("y", "Exit", IN("w/Switch:1")), "output 0 of a Switch"},
      {LOOP_START LOOP_MERGE OP("w/Switch", "Switch", IN("w/Merge") IN("w/less")) LOOP_EXIT DOUBLE, "LoopCond"},
      {LOOP(ENTER("other", "x", "v") OP("w/step", "AddV2", IN("w/Switch:1") IN("other"))), "different loops"},
      {LOOP(CONSTANT_ENTER("again", "y", "w") OP("w/step", "AddV2", IN("w/Switch:1") IN("again"))), "its own results"},
      {LOOP(OP("w/step", "AddV2", IN("w/Switch:1") IN("w/step"))), "cycle"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    assert_error(!feed(parse(cases[i][0]), "x", 1), cases[i][1]);
}

static tn_status raise_and_run(void) {
  static const char *const texts[] = {LOOP_OF_CONDITION, FLOAT_INPUT("x") OP("p", "Less", IN("x") IN("x"))
                                                             BRANCHES(OP("c/taken", "AddV2", IN("c/Switch:1")))};
  for (size_t i = 0; i < 2; i++) {
    tn_tensor *y = apply_default(parse(texts[i]), 3);
    if (!y) return tn_error_code(s);
    cr_assert_eq(tn_tensor_number(y, 0), i ? -3 : 144);
  }
  return TN_OK;
}

Test(first_generation_flow, survives_each_failed_allocation) { cr_assert_gt(fail_each_allocation(raise_and_run), 0); }

Test(first_generation_flow, a_loop_that_tensorflow_wrote_runs) {
  tn_graph *graph = graph_between(tn_model_load(s, MODELS "old_loop.pb"), NO_NAMES, TN_NAMES("y"));
  assert_same(tn_graph_apply(s, graph, TN_NO_TENSORS), tn_tensor_scalar(s, TN_INT32, 3));
}
