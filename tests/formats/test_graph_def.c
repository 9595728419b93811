#include "tests/formats/models.h"
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

TENON_SUITE(graph_def);

Test(graph_def, gives_the_answers_of_tensorflow) {
  assert_answers(tn_model_load(s, MODELS "dense.pb"), "dense.pb");
  assert_answers(tn_model_load(s, MODELS "constants.pbtxt"), "constants.pbtxt");
  cr_assert_str_empty(warnings());
}

Test(graph_def, loads_from_memory_without_opening_a_file) {
  tn_string file = read_file(MODELS "dense.pb");
  tn_tensor *x = answer("dense.pb", "in", "x");
  tn_tensor *expected = tn_graph_apply(s, tn_model_signature(s, tn_model_load(s, MODELS "dense.pb"), NULL), TN_LIST(x));
  struct rlimit limit;
  cr_assert_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
  cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
  tn_model *model = tn_model_parse(s, file.bytes, file.length);
  memset((char *)file.bytes, 0, file.length);
  tn_tensor *y = tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(x));
  setrlimit(RLIMIT_NOFILE, &limit);
  assert_same(y, expected);
}

Test(graph_def, an_inner_tensor_can_be_fetched_or_fed) {
  tn_model *model = tn_model_load(s, MODELS "dense.pb");
  tn_tensor *x = answer("dense.pb", "in", "x"), *y = answer("dense.pb", "out", "y"), *got[2];
  assert_ok(tn_graph_call(s, graph_between(model, NO_NAMES, TN_NAMES("product:0", "y")), TN_LIST(x), 2, got));
  tn_tensor *weights = tn_graph_apply(s, graph_between(model, NO_NAMES, TN_NAMES("product/b")), TN_NO_TENSORS);
  assert_close(got[0], tn_matmul(s, x, weights), 1e-6);
  assert_close(got[1], y, 1e-5);

  tn_graph *rest = graph_between(model, TN_NAMES("product"), NO_NAMES);
  cr_assert_eq(tn_graph_inputs(rest).count, 1);
  cr_assert_null(tn_graph_find(rest, "x"));
  assert_close(tn_graph_apply(s, rest, TN_LIST(got[0])), y, 1e-5);
}

Test(graph_def, a_graph_outlives_its_model) {
  tn_model *model = tn_model_load(s, MODELS "dense.pb");
  tn_graph *graph = tn_model_signature(s, model, NULL);
  assert_ok(tn_scope_drop(s, model));
  assert_close(tn_graph_apply(s, graph, TN_LIST(answer("dense.pb", "in", "x"))), answer("dense.pb", "out", "y"), 1e-5);
}

Test(graph_def, inputs_that_were_left_out_follow_the_named_ones) {
  tn_model *model = parse(NODE("y", "Sub", IN("a") IN("b") FLOATS) FLOAT_INPUT("a") FLOAT_INPUT("b") FLOAT_INPUT("c"));
  tn_graph *graph = graph_between(model, TN_NAMES("b"), NO_NAMES);
  cr_assert_eq(tn_graph_inputs(graph).count, 2);
  cr_assert_str_eq(tn_graph_inputs(graph).items[1].name, "a");
  assert_same(tn_graph_apply(s, graph, TN_LIST(scalar(1), scalar(5))), scalar(4));
  assert_error(!graph_between(model, TN_NAMES("b", "b:0"), NO_NAMES), "fed twice", "b:0");
}

Test(graph_def, one_output_of_a_node_is_fed_while_another_runs) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("parts", "Unpack", IN("x") FLOATS ATTR("num", "i: 2"))
                              NODE("y", "Sub", IN("parts") IN("parts:1") FLOATS));
  tn_graph *graph = graph_between(model, TN_NAMES("x", "parts:0"), TN_NAMES("y", "parts:0"));
  assert_same(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(2), 1, 2), scalar(10))), scalar(8));
  assert_error(!graph_between(model, NO_NAMES, TN_NAMES("parts:2")), "parts:2", "2 outputs");
}

Test(graph_def, a_fed_tensor_takes_its_type_from_its_reader_or_an_example) {
  tn_model *model = parse(NODE("a", "Strange", "") NODE("y", "Neg", IN("a") ATTR("T", "type: DT_INT64"))
                              NODE("b", "Strange", "") NODE("z", "Stranger", IN("b")));
  cr_assert_eq(tn_tensor_dtype(tn_graph_inputs(graph_between(model, TN_NAMES("a"), TN_NAMES("y"))).items[0].spec),
               TN_INT64);
  assert_error(!graph_between(model, TN_NAMES("b"), TN_NAMES("b")), "'b'", "type");
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.inputs = query.outputs = TN_NAMES("b");
  query.examples = TN_LIST(scalar(3));
  assert_same(tn_graph_apply(s, tn_model_graph(s, model, &query), query.examples), scalar(3));
}

Test(graph_def, an_empty_placeholder_shape_depends_on_the_producer) {
#define SCALAR_INPUT NODE("x", "Placeholder", ATTR("dtype", "type: DT_FLOAT") ATTR("shape", "shape {}"))
  assert_shape(tn_graph_inputs(tn_model_signature(s, parse(SCALAR_INPUT), NULL)).items[0].spec, "[...]");
  tn_model *later = parse(SCALAR_INPUT "versions { producer: 22 }");
  assert_shape(tn_graph_inputs(tn_model_signature(s, later, NULL)).items[0].spec, "[]");
}

Test(graph_def, an_unknown_attr_warns_unless_it_starts_with_an_underscore) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("y", "Conv2D",
                                                IN("x") IN("x") FLOATS ATTR("strides", "list { i: [1, 1, 1, 1] }")
                                                    ATTR("padding", "s: 'VALID'") ATTR("explicit_paddings", "list {}")
                                                        ATTR("flavour", "i: 1") ATTR("_private", "i: 1")));
  tn_tensor *x = tensor_of(TN_FLOAT32, TN_SHAPE(1, 1, 1, 1), 3);
  assert_same(tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(x)), tn_multiply(s, x, x));
  cr_assert(strstr(warnings(), "'flavour'") && strstr(warnings(), "'y'"), "%s", warnings());
  cr_assert_null(strstr(warnings(), "_private"));
}

static tn_tensor *value_of(const char *text) {
  return tn_graph_apply(s, tn_model_signature(s, parse(text), NULL), TN_NO_TENSORS);
}

#define THREE "tensor_shape { dim { size: 3 } } "

Test(graph_def, a_list_of_values_is_padded_or_cut) {
  assert_same(value_of(CONSTANT("c", "DT_INT8", THREE "int_val: [-1, 2]")), tensor_of(TN_INT8, TN_SHAPE(3), -1, 2, 2));
  assert_same(value_of(CONSTANT("c", "DT_DOUBLE", THREE)), tensor_of(TN_FLOAT64, TN_SHAPE(3), 0, 0, 0));
  assert_same(value_of(CONSTANT("c", "DT_FLOAT", "float_val: [1, 2]")), scalar(1));
  assert_same(value_of(CONSTANT("c", "DT_BOOL", THREE "tensor_content: '\\0\\1\\7'")),
              tensor_of(TN_BOOL, TN_SHAPE(3), 0, 1, 1));
  tn_string words[] = {{1, "a"}, {0, ""}, {2, "bc"}};
  assert_same(value_of(CONSTANT("c", "DT_STRING", THREE "tensor_content: '\\1\\0\\2abc'")),
              tn_tensor_copy(s, TN_STRING, TN_SHAPE(3), words));
  assert_error(!value_of(CONSTANT("c", "DT_STRING", THREE "tensor_content: '\\1\\0\\3abc'")), "'c'", "3 strings");
  assert_error(!value_of(CONSTANT("c", "DT_FLOAT", THREE "tensor_content: 'abcd'")), "'c'", "4 bytes");
  assert_same(value_of(CONSTANT("c", "DT_QINT8", THREE "int_val: -2")), tensor_of(TN_INT8, TN_SHAPE(3), -2, -2, -2));
  assert_error(!value_of(CONSTANT("c", "DT_VARIANT", THREE)), "'c'");
}

Test(graph_def, the_text_format_has_many_spellings) {
  tn_tensor *got = value_of("\xef\xbb\xbf# a comment\nnode: < name: \"c\" 'at', op: 'Const'; device: '/cpu:0'\n"
                            "  later_field { [some.extension] { deep: [1, 2] } text: 'a\\'}' }\n"
                            "  attr: [{ key: 'dtype' value { type: 7 } }, { key: 'value' value { tensor {\n"
                            "    dtype: DT_STRING string_val: '\\x41\\101\\n\\u00e9\\U0001F600' } } }] >");
  assert_same(got, tn_tensor_string(s, "AA\n\xc3\xa9\xf0\x9f\x98\x80"));
  assert_same(value_of(CONSTANT("c", "DT_FLOAT", THREE "float_val: [1.5f, -inf, 1e2]")),
              tensor_of(TN_FLOAT32, TN_SHAPE(3), 1.5, -1 / 0.0, 100));
}

Test(graph_def, a_fault_in_text_is_placed) {
  assert_error(!parse("node {\n  name: 3\n}"), "line 2, column 9", "a string");
  assert_error(!parse("node { name: 'a"), "the end of the string");
  assert_error(!parse("node { name: 'a'"), "'}'");
  assert_error(!parse(CONSTANT("c", "DT_INT32", "int_val: 3000000000")), "3000000000", "in range");
  assert_error(!parse(CONSTANT("c", "DT_FLOAT", "float_val: 1.5x")), "1.5x", "a number");
  assert_error(!parse("Dear reader,"), "not a GraphDef");
}

Test(graph_def, text_ignores_a_locale_with_a_decimal_comma) {
  use_decimal_comma();
  assert_same(value_of(CONSTANT("c", "DT_FLOAT", "float_val: 0.5")), scalar(0.5));
  assert_ok(tn_model_save(s, parse(FLOAT_INPUT("x") NODE("y", "LeakyRelu", IN("x") FLOATS ATTR("alpha", "f: 0.5"))),
                          scratch_path("out.pbtxt")));
  cr_assert_not_null(strstr(read_file(scratch_path("out.pbtxt")).bytes, "f: 0.5\n"));
  setlocale(LC_NUMERIC, "C");
}

#define OLD_VARIABLE                                                                                                   \
  NODE("v", "VariableV2", ATTR("dtype", "type: DT_FLOAT") ATTR("shape", "shape {}"))                                   \
  CONSTANT("two", "DT_FLOAT", "float_val: 2")                                                                          \
  NODE("set", "Assign", IN("v") IN("two") FLOATS) NODE("init", "NoOp", IN("^set"))

static tn_status run_target(tn_model *model, const char *name) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.targets = TN_NAMES(name);
  query.targets_only = true;
  return tn_graph_call(s, tn_model_graph(s, model, &query), TN_NO_TENSORS, 0, NULL);
}

Test(graph_def, a_first_generation_variable_is_read_when_it_is_consumed) {
  tn_model *model = parse(OLD_VARIABLE NODE("add", "AssignAdd", IN("v") IN("two") FLOATS)
                              NODE("y", "Mul", IN("v") IN("two") IN("^add") FLOATS)
                                  NODE("has", "IsVariableInitialized", IN("v") ATTR("dtype", "type: DT_FLOAT")));
  tn_graph *y = graph_between(model, NO_NAMES, TN_NAMES("y")), *has = graph_between(model, NO_NAMES, TN_NAMES("has"));
  assert_error(!tn_graph_apply(s, y, TN_NO_TENSORS), "'v'", "no value");
  assert_same(tn_graph_apply(s, has, TN_NO_TENSORS), tn_tensor_scalar(s, TN_BOOL, 0));
  assert_ok(run_target(model, "init"));
  assert_same(tn_graph_apply(s, has, TN_NO_TENSORS), tn_tensor_scalar(s, TN_BOOL, 1));
  assert_same(tn_graph_apply(s, y, TN_NO_TENSORS), scalar(8));
  assert_same(tn_graph_apply(s, graph_between(model, NO_NAMES, TN_NAMES("add")), TN_NO_TENSORS), scalar(6));
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(y, "add")), "AssignAdd");
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(y, "v")), "VariableV2");
  assert_error(!graph_between(model, TN_NAMES("v"), TN_NAMES("add")), "'add'", "must be a variable");
}

Test(graph_def, an_identity_of_such_a_variable_shows_later_assignments) {
  tn_model *model = parse(OLD_VARIABLE NODE("read", "Identity", IN("v") FLOATS) NODE("before", "Neg", IN("read") FLOATS)
                              NODE("add", "AssignAdd", IN("v") IN("two") IN("^before") FLOATS)
                                  NODE("after", "Neg", IN("read") IN("^add") FLOATS));
  assert_ok(run_target(model, "init"));
  tn_tensor *got[2];
  assert_ok(tn_graph_call(s, graph_between(model, NO_NAMES, TN_NAMES("before", "after")), TN_NO_TENSORS, 2, got));
  assert_same(got[0], scalar(-2));
  assert_same(got[1], scalar(-4));
}

Test(graph_def, targets_run_ahead_of_the_outputs) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = TN_NAMES("y");
  query.targets = TN_NAMES("init");
  tn_model *model = parse(NODE("y", "Neg", IN("v") FLOATS) OLD_VARIABLE);
  assert_same(tn_graph_apply(s, tn_model_graph(s, model, &query), TN_NO_TENSORS), scalar(-2));
}

Test(graph_def, an_assign_may_change_the_shape_if_it_says_so) {
  tn_model *model = parse(OLD_VARIABLE CONSTANT("three", "DT_FLOAT", THREE)
                              NODE("grow", "Assign", IN("v") IN("three") FLOATS ATTR("validate_shape", "b: false")));
  assert_shape(tn_graph_apply(s, graph_between(model, NO_NAMES, TN_NAMES("grow")), TN_NO_TENSORS), "[3]");
}

Test(graph_def, a_function_may_be_called_by_its_name) {
  assert_same(apply_default(parse(FLOAT_INPUT("x") NODE("y", "Minus", IN("x"))
                                      FUNCTION("Minus", "n:y:0", STEP("n", "Neg", IN("a") FLOATS))),
                            2),
              scalar(-2));
}

Test(graph_def, a_long_chain_needs_no_deep_stack) {
  enum { LENGTH = 50000 };
  char *text = malloc(LENGTH * 100), *at = text;
  for (int i = LENGTH; i > 0; i--) at += sprintf(at, NODE("n%d", "Neg", IN("n%d")), i, i - 1);
  sprintf(at, FLOAT_INPUT("n0"));
  assert_same(apply_default(parse(text), 3), scalar(3));
  free(text);
}

Test(graph_def, weights_are_held_once) {
  enum { BYTES = 4 << 20 };
  tn_model *splat = parse(CONSTANT("c", "DT_FLOAT", "tensor_shape { dim { size: 1048576 } } float_val: 1"));
  assert_ok(tn_model_save(s, splat, scratch_path("large.pb")));
  size_t before = allocated_bytes();
  tn_model *model = tn_model_load(s, scratch_path("large.pb"));
  for (int i = 0; i < 3; i++)
    assert_shape(tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_NO_TENSORS), "[1048576]");
  cr_assert(allocated_bytes() - before > BYTES && allocated_bytes() - before < BYTES * 5 / 4);
}

Test(graph_def, is_described_without_being_bound) {
  tn_model *model = parse(FLOAT_INPUT("x") PY_FUNC("call", "x", "pyfunc_7") NODE("odd", "Strange", IN("call"))
                              NODE("a", "Neg", IN("odd") FLOATS) NODE("y", "Neg", IN("a") FLOATS));
  const tn_model_info *info = tn_model_describe(s, model);
  assert_made(info);
  cr_assert_str_eq(info->format, "text GraphDef");
  cr_assert(info->node_count == 5 && info->op_count == 4 && info->entry_count == 1 && info->site_count == 2);
  cr_assert(!strcmp(info->ops[0].op_type, "Neg") && info->ops[0].count == 2);
  cr_assert_str_eq(info->entries[0].inputs[0].name, "x");
  cr_assert(!strcmp(info->entries[0].outputs[0].name, "y") && info->entries[0].outputs[0].dtype == TN_FLOAT32);
  cr_assert_str_eq(info->sites[0].binding, "call=LIBRARY:float FUNCTION(float x0)");
  cr_assert(info->sites[1].is_missing_op && info->sites[1].output_types[0] == TN_FLOAT32);
  cr_assert_eq(tn_model_describe(s, model), info);
}

Test(graph_def, is_drawn_with_its_names_kept_as_text) {
  tn_model *model = parse(FLOAT_INPUT("x\"]; evil [\\\\") PY_FUNC("call", "x\"]; evil [\\\\", "\\n\\377"));
  tn_tensor *dot = tn_model_dot(s, model);
  assert_made(dot);
  const char *text = ((const tn_string *)tn_tensor_data(dot))->bytes;
  cr_assert_not_null(strstr(text, "n0_0 [label=\"x\\\"]; evil [\\\\\\nPlaceholder\""), "%s", text);
  cr_assert_not_null(strstr(text, "\\nhost: ??\", class=\"host\""), "%s", text);
  cr_assert_not_null(strstr(text, "n0_0 -> n0_1;"), "%s", text);
}
