#include "ops/layers/grappler.h"
#include "tests/formats/models.h"
#include <stdio.h>

TENON_SUITE(binding);

static float times(float x, void *factor) { return x * (float)(intptr_t)factor; }

static tn_status bind_times(tn_model *model, const char *target, intptr_t factor) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr): the closure is a number */
  tn_host *host = tn_host_new(s, "stateless float times(float x, void *factor)", TN_CODE(times), (void *)factor, NULL);
  return tn_model_bind(s, model, target, host);
}

Test(binding, an_unbound_node_is_named_with_its_token_and_runs_once_bound) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("filter", "x", "pyfunc_0"));
  assert_error(!apply_default(model, 2), "'filter'", "PyFunc", "--bind 'filter=LIBRARY:float FUNCTION(float x0)'");
  assert_ok(bind_times(model, "pyfunc_0", 3));
  assert_same(apply_default(model, 2), scalar(6));
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(tn_model_signature(s, model, NULL), "filter")), "PyFunc");
}

Test(binding, one_error_lists_all_that_is_missing_and_needed) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("a", "First", IN("x")) NODE("b", "Second", IN("a")) PY_FUNC(
      "c", "b", "t") NODE("d", "Third", IN("c")) NODE("e", "Third", IN("d")) NODE("unused", "Fourth", IN("x")));
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("e")), "missing op First", "missing op Second",
               "--bind 'c=", "Third, in node 'd' and 1 more");
  cr_assert_null(strstr(tn_error_message(s), "Fourth"));
}

Test(binding, each_node_takes_its_most_specific_match) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("a", "x", "pyfunc_0") PY_FUNC("b", "a", "pyfunc_0")
                              NODE("c", "EagerPyFunc", IN("b") ATTR("token", "s: 'pyfunc_1'") FLOAT_TO_FLOAT));
  assert_ok(bind_times(model, "a", 2));
  assert_ok(bind_times(model, "pyfunc_0", 3));
  assert_ok(bind_times(model, "PyFunc", 5));
  tn_graph *earlier = tn_model_signature(s, model, NULL);
  assert_ok(bind_times(model, "a", 7));
  assert_same(apply_default(model, 1), scalar(7 * 3 * 5));
  assert_same(tn_graph_apply(s, earlier, TN_LIST(scalar(1))), scalar(2 * 3 * 5));
}

Test(binding, a_target_that_matches_nothing_is_refused) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("filter", "x", "pyfunc_0"));
  assert_error(bind_times(model, "filtre", 2) == TN_NOT_FOUND, "'filtre'", "did you mean 'filter'", "pyfunc_0");
  assert_error(bind_times(model, "", 2), "empty");
}

Test(binding, a_name_tells_the_calls_of_one_function_apart) {
  tn_model *model = tn_model_load(s, MODELS "callbacks");
  const tn_model_info *info = tn_model_describe(s, model);
  cr_assert_eq(info->site_count, 3);
  const char *in_loop = NULL;
  for (size_t i = 0; i < info->site_count; i++) {
    cr_assert_str_eq(tn_model_node_type(s, model, info->sites[i].name), "PyFuncStateless");
    if (strstr(info->sites[i].name, "/while/body/")) in_loop = info->sites[i].name;
  }
  cr_assert_not_null(in_loop);
  assert_ok(bind_times(model, in_loop, 3));
  assert_error(!tn_model_signature(s, model, NULL), "pyfunc_0");
  cr_assert_null(strstr(tn_error_message(s), in_loop));
  assert_ok(bind_times(model, "pyfunc_0", 2));
  tn_tensor *got[3];
  assert_ok(tn_graph_call(s, tn_model_signature(s, model, NULL), TN_LIST(scalar(1)), 3, got));
  assert_same(got[0], scalar(2)); /* first */
  assert_same(got[1], scalar(9)); /* looped */
  assert_same(got[2], scalar(4)); /* second */
  assert_error(!tn_model_node_type(s, model, "PartitionedCall/nothing"), "PartitionedCall/nothing");
}

Test(binding, a_built_in_op_is_replaced_and_its_default_attrs_are_seen) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("y", "LeakyRelu", IN("x") FLOATS));
  assert_ok(
      tn_model_bind(s, model, "LeakyRelu", tn_host_open(s, "libm.so.6", "float fmaxf(float x, float y = @alpha)")));
  assert_close(apply_default(model, -5), scalar(0.2), 1e-7);
}

#define SPLITTING_MODEL                                                                                                \
  FLOAT_INPUT("x")                                                                                                     \
  NODE("y", "PartitionedCall", IN("x") CALL_OF("f"))                                                                   \
  FUNCTION("f", "d:z:0", STEP("p", "SinCos", IN("a")) STEP("d", "Sub", IN("p:cosine:0") IN("p:sine:0") FLOATS))

Test(binding, the_outputs_of_a_missing_op_answer_to_the_names_of_the_parameters) {
  tn_host *host = tn_host_open(s, "libm.so.6", "void sincosf(float x, float &sine, float &cosine)");
  tn_model *model = parse(SPLITTING_MODEL);
  assert_ok(tn_model_save(s, model, scratch_path("unbound.pb")));
  tn_model *models[] = {model, tn_model_load(s, scratch_path("unbound.pb"))};
  for (size_t i = 0; i < 2; i++) {
    assert_ok(tn_model_bind(s, models[i], "SinCos", host));
    assert_same(apply_default(models[i], 0), scalar(1));
  }
}

Test(binding, a_prototype_that_does_not_fit_the_node_is_refused) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("filter", "x", "pyfunc_0"));
  assert_ok(tn_model_bind(s, model, "filter", tn_host_declare(s, "int f(int x)")));
  assert_error(!tn_model_signature(s, model, NULL), "'filter'", "float32");
}

Test(binding, an_unbound_node_can_be_let_through_until_it_runs) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.allow_unbound = true;
  tn_graph *graph = tn_model_graph(s, parse(FLOAT_INPUT("x") PY_FUNC("filter", "x", "pyfunc_0")), &query);
  assert_made(graph);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(scalar(1))), "'filter'", "no function is bound");
}

Test(binding, a_file_cannot_supply_what_is_the_library_s_own) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("y", "HostCall",
                                                IN("x") ATTR("_host", "i: 1") ATTR("_stateless", "b: true")
                                                    ATTR("_Tout", "list { type: DT_FLOAT }")));
  assert_error(!apply_default(model, 1), "unbound", "'y'");
  assert_ok(tn_model_bind(s, model, "y", tn_host_open(s, "libm.so.6", "float fabsf(float)")));
  cr_assert_null(tn_attrs_find(tn_node_attrs(tn_graph_find(tn_model_signature(s, model, NULL), "y")), "_stateless"));
  const tn_op_def *op;
  for (size_t i = 0; (op = tn_op_at(context, i)); i++) {
    char text[200];
    snprintf(text, sizeof text, NODE("y", "%s", ""), op->name);
    if (op->name[0] == '_' && !tn_is_grappler_op(op->name))
      assert_error(!tn_model_signature(s, parse(text), NULL), "missing op", op->name);
  }
}
