/* The end of a node's name is enough, where nothing matches in full. */
#include "tests/formats/models.h"
#include <tenon/engine.h>
#include <tenon/instrument.h>

TENON_SUITE(short_names);

#define PY_STEP(name, input) STEP(name, "PyFunc", IN(input) ATTR("token", "s: 'pyfunc_0'") FLOAT_TO_FLOAT)
#define CALL(name, input, function) NODE(name, "PartitionedCall", IN(input) CALL_OF(function))
#define NEGATING                                                                                                       \
  FUNCTION("f", "last:y:0", STEP("layer/neg", "Neg", IN("a") FLOATS) STEP("last", "Square", IN("layer/neg:y:0") FLOATS))
#define TWO_HOSTS                                                                                                      \
  FLOAT_INPUT("x") CALL("one", "x", "f") CALL("two", "one", "f") FUNCTION("f", "step:output:0", PY_STEP("step", "a"))

static float times(float x, void *factor) { return x * *(float *)factor; }

static tn_status bind_times(tn_model *model, const char *target, int factor) {
  static float factors[] = {0, 1, 2, 3, 4, 5};
  tn_host *host = tn_host_new(s, "float times(float x, void *factor)", TN_CODE(times), &factors[factor], NULL);
  return host ? tn_model_bind(s, model, target, host) : tn_error_code(s);
}

Test(short_names, a_binding_takes_every_host_node_that_ends_so_and_a_longer_name_wins) {
  tn_model *model = parse(TWO_HOSTS);
  assert_ok(bind_times(model, "two/step", 3));
  assert_ok(bind_times(model, "step", 2));
  assert_ok(bind_times(model, "pyfunc_0", 5));
  assert_same(apply_default(model, 1), scalar(6));
  assert_error(bind_times(model, "tep", 2) == TN_NOT_FOUND, "'tep'");
}

Test(short_names, an_ending_tells_the_calls_of_one_function_apart) {
  tn_model *model = parse(FLOAT_INPUT("x") CALL("y", "x", "g") FUNCTION("f", "step:output:0", PY_STEP("step", "a"))
                              FUNCTION("g", "two:output:0",
                                       STEP("one", "PartitionedCall", IN("a") CALL_OF("f"))
                                           STEP("two", "PartitionedCall", IN("one:output:0") CALL_OF("f"))));
  assert_ok(bind_times(model, "two/step", 3));
  assert_error(!apply_default(model, 1), "'y/one/step'");
  assert_ok(bind_times(model, "step", 2));
  assert_same(apply_default(model, 1), scalar(6));
}

Test(short_names, a_full_match_keeps_its_meaning) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("step", "x", "a") PY_FUNC("inner/step", "step", "b"));
  assert_ok(bind_times(model, "step", 2));
  assert_error(!apply_default(model, 1), "--bind 'inner/step=");
  assert_same(tn_graph_apply(s, graph_between(model, NO_NAMES, TN_NAMES("step")), TN_LIST(scalar(1))), scalar(2));
}

Test(short_names, any_other_node_must_be_the_only_one) {
  tn_model *model = parse(FLOAT_INPUT("x") CALL("y", "x", "f") NEGATING);
  tn_graph *graph = graph_between(model, NO_NAMES, TN_NAMES("neg:0"));
  assert_same(tn_graph_apply(s, graph, TN_LIST(scalar(3))), scalar(-3));
  cr_assert_str_eq(tn_graph_outputs(graph).items[0].name, "neg:0");
  assert_same(tn_graph_apply(s, graph_between(model, TN_NAMES("layer/neg"), NO_NAMES), TN_LIST(scalar(4))), scalar(16));
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("eg")), "no output 'eg'");
  assert_ok(bind_times(model, "neg", 2));
  assert_same(apply_default(model, 1), scalar(4));

  model = parse(FLOAT_INPUT("x") CALL("one", "x", "f") CALL("two", "one", "f") NEGATING);
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("neg")), "'one/layer/neg', 'two/layer/neg'");
  assert_error(!graph_between(model, TN_NAMES("neg"), NO_NAMES), "ends 2 names");
  assert_error(bind_times(model, "neg", 2), "'one/layer/neg', 'two/layer/neg'");
}

Test(short_names, a_target_and_the_converter_take_them) {
  tn_model *model = parse(FLOAT_INPUT("x") CALL("y", "x", "f") NEGATING);
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.targets = TN_NAMES("neg");
  cr_assert_eq(tn_graph_targets(tn_model_graph(s, model, &query)).count, 1, "%s", tn_error_message(s));
  tn_convert_options options = TN_CONVERT_OPTIONS_INIT;
  options.keep_fp32 = TN_NAMES("neg");
  assert_made(tn_graph_convert(s, tn_model_signature(s, model, NULL), &options, NULL));
  model = parse(FLOAT_INPUT("x") CALL("one", "x", "f") CALL("two", "one", "f") NEGATING);
  assert_error(!tn_graph_convert(s, tn_model_signature(s, model, NULL), &options, NULL), "'two/layer/neg'");
}

Test(short_names, the_instrumenter_takes_them) {
  tn_graph *graph = tn_model_signature(s, parse(FLOAT_INPUT("x") CALL("y", "x", "f") NEGATING), NULL);
  tn_instrumenter *seen = tn_instrumenter_attach(s, 0, NULL, NULL);
  assert_made(tn_graph_apply(s, graph, TN_LIST(scalar(3))));
  assert_same(tn_instrumenter_value(seen, "neg", 0, 0, -1), scalar(-3));
}

#define DIM(size) "dim { size: " #size " } "
#define SHAPED(dims) NODE("x", "Placeholder", ATTR("dtype", "type: DT_FLOAT") ATTR("shape", "shape { " dims "}"))
#define GIVING(dims)                                                                                                   \
  NODE("p", "PyFunc",                                                                                                  \
       IN("x") ATTR("token", "s: 't'") FLOAT_TO_FLOAT ATTR("_output_shapes", "list { shape { " dims "} }"))

static const char *suggested(const char *text, size_t site) {
  const tn_model_info *info = tn_model_describe(s, parse(text));
  assert_made(info);
  return info->sites[site].binding;
}

Test(short_names, the_suggestion_has_the_shortest_name_and_the_known_extents) {
  cr_assert_str_eq(suggested(TWO_HOSTS, 1), "step=LIBRARY:float FUNCTION(float x0)");
  cr_assert_str_eq(suggested(FLOAT_INPUT("x") PY_FUNC("m/a/f", "x", "t") PY_FUNC("m/b/f", "x", "u"), 1),
                   "b/f=LIBRARY:float FUNCTION(float x0)");
  cr_assert_str_eq(suggested(FLOAT_INPUT("x") PY_FUNC("m/PyFunc", "x", "t"), 0),
                   "m/PyFunc=LIBRARY:float FUNCTION(float x0)");
  cr_assert_str_eq(
      suggested(SHAPED(DIM(-1) DIM(5)) CALL("y", "x", "f") FUNCTION("f", "p:output:0", PY_STEP("p", "a")), 0),
      "p=LIBRARY:void FUNCTION(const float x0[5], float y0[EXTENT])");
  cr_assert_str_eq(suggested(SHAPED(DIM(-1) DIM(5)) GIVING(DIM(-1) DIM(2)), 0),
                   "p=LIBRARY:void FUNCTION(const float x0[5], float y0[2])");
  cr_assert_str_eq(suggested(SHAPED(DIM(-1)) GIVING(""), 0),
                   "p=LIBRARY:float FUNCTION(size_t n0_0, const float x0[n0_0])");
}

static tn_status name_shortly(void) {
  tn_model *model = parse(TWO_HOSTS), *plain = model ? parse(FLOAT_INPUT("x") CALL("y", "x", "f") NEGATING) : NULL;
  const tn_model_info *info = plain ? tn_model_describe(s, model) : NULL;
  if (!info || bind_times(model, "step", 2) != TN_OK || !graph_between(plain, NO_NAMES, TN_NAMES("neg")))
    return tn_error_code(s);
  cr_assert_str_eq(info->sites[0].binding, "step=LIBRARY:float FUNCTION(float x0)");
  return bind_times(plain, "neg", 2);
}

Test(short_names, each_allocation_may_fail) { cr_assert_gt(fail_each_allocation(name_shortly), 0); }
