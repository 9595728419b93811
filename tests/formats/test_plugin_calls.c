/* Host calls that the op for TensorFlow saved, and bindings as text. */
#include "tests/formats/models.h"
#include <math.h>
#include <stdio.h>

TENON_SUITE(plugin_calls);

static const char bindings[] = "# for saved_by_op_1\n"
                               "erff = libm.so.6 : float erff(float) # any spelling\n"
                               "\n"
                               "scale=libm.so.6:double ldexp(double x, int exponent = @exponent)\r\n"
                               "strtol=libc.so.6:long strtol(const char *text = @text, char **end = NULL, int b = 16)";

static tn_status bind(tn_scope *scope, const char *target, const char *library, const char *prototype, void *model) {
  return tn_model_bind(scope, model, target, tn_host_open(scope, library, prototype));
}

static void assert_runs_once_bound(tn_model *model) {
  const char *path = scratch_path("bindings");
  write_file(path, bindings, strlen(bindings));
  assert_ok(tn_bindings_load(s, path, bind, model));
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1), (float[]){0.5f}), *outputs[2];
  assert_ok(tn_graph_call(s, tn_model_signature(s, model, NULL), TN_LIST(x), 2, outputs));
  assert_same(outputs[0], tn_tensor_scalar(s, TN_INT64, 255));
  cr_assert_float_eq(tn_tensor_number(outputs[1], 0), 8 * erf(0.5), 1e-6);
}

Test(plugin_calls, each_is_listed_and_bound_by_its_name) {
  tn_model *model = tn_model_load(s, MODELS "saved_by_op_1");
  assert_error(!tn_model_signature(s, model, NULL), "(HostCall, erff): (float32) -> (float32)",
               "--bind 'erff=LIBRARY:stateless float erff(float x)'", "--bind 'scale=LIBRARY:double ldexp(");
  assert_runs_once_bound(model);
  assert_ok(tn_binding_parse(s, "erff=libm.so.6:double erf(double x)", bind, model));
  assert_error(!tn_model_signature(s, model, NULL), "disagrees with the saved one");
}

Test(plugin_calls, they_are_saved_again_with_their_attrs) {
  const char *path = scratch_path("again");
  assert_ok(tn_model_save(s, tn_model_load(s, MODELS "saved_by_op_1"), path));
  assert_runs_once_bound(tn_model_load(s, path));
}

static tn_tensor *apply_with(const char *names, const char *types, const char *values) {
  char text[1024];
  snprintf(text, sizeof text,
           FLOAT_INPUT("x")
               NODE("y", "HostCallStateless",
                    IN("x") FLOAT_TO_FLOAT ATTR("host_name", "s: 'f'")
                        ATTR("prototype", "s: 'float f(float x, int n = @n)'") ATTR("attr_names", "list { %s }")
                            ATTR("attr_types", "list { %s }") ATTR("attr_values", "list { %s }")),
           names, types, values);
  tn_model *model = parse(text);
  assert_ok(tn_binding_parse(s, "f=libm.so.6:float ldexpf(float x, int n = @n)", bind, model));
  return apply_default(model, 3);
}

Test(plugin_calls, bad_attrs_are_refused) {
  assert_same(apply_with("s: 'n'", "type: DT_INT64", "s: '2'"), scalar(12));
  assert_error(!apply_with("s: 'n'", "type: DT_INT64", ""), "attr 'n' lacks a value");
  assert_error(!apply_with("s: 'n'", "", "s: '2'"), "attr 'n'");
  assert_error(!apply_with("s: 'n'", "type: DT_RESOURCE", "s: '2'"), "attr 'n'", "not allowed");
  assert_error(!apply_with("s: 'n'", "type: DT_INT64", "s: '2.5'"), "attr 'n'", "2.5");
  assert_error(!apply_with("s: '_stateless'", "type: DT_BOOL", "s: 'true'"), "attr '_stateless'", "not allowed");
}

Test(plugin_calls, a_bad_binding_is_refused_with_its_line) {
  const char *path = scratch_path("bindings"), *text = "# first\nerff=libm.so.6\n";
  write_file(path, text, strlen(text));
  assert_error(tn_bindings_load(s, path, bind, NULL), "line 2", "is not TARGET=LIBRARY:PROTOTYPE");
  assert_error(tn_bindings_load(s, scratch_path("none"), bind, NULL), "none");
  assert_error(tn_binding_parse(s, NULL, bind, NULL), "the binding");
  assert_error(tn_host_match_prototype(s, NULL, "int f(int)"), "the host");
}
