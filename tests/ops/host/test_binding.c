/* Host nodes: their attrs, binding, hosts without code, kernels and plugins. */
#include "ops/host/host.h"
#include "tests/ops/host/hosts.h"
#include <math.h>

TENON_SUITE(binding);

#define EXAMPLE_PLUGIN BUILD_DIR "/examples/plugin/libsignal.so"
#define DECLARED(...) (&TN_PAIR(tn_declared_types, tn_dtype, __VA_ARGS__))

/* A graph of one node named "node", bound to `host`, that reads an input like `x`; or NULL. */
static tn_graph *bind(const tn_host *host, const char *op_type, tn_attrs attrs, const tn_declared_types *declared,
                      const tn_tensor *x) {
  tn_graph *graph = tn_scope_adopt(s, tn_graph_new(s, "bound"));
  tn_edge input, output = {0};
  assert_ok(tn_graph_add_input(s, graph, "x", NULL, x, &input));
  tn_node_def def = {.use = {NULL, op_type, "node", attrs}, .inputs = &input, .input_count = 1};
  if (tn_host_add_node(s, graph, host, &def, declared, &output.node)) return NULL;
  assert_ok(tn_graph_add_output(s, graph, NULL, output));
  return graph;
}

Test(binding, a_floating_output_is_rounded_to_the_declared_type) {
  tn_host *host = open_host(LIBM, "double erf(double x)");
  tn_tensor *x = f32(TN_SHAPE(2), 0.5, -1);
  tn_graph *graph = bind(host, "PyFunc", TN_NO_ATTRS, DECLARED(TN_FLOAT32), x);
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), f32(TN_SHAPE(2), erf(0.5), erf(-1)));
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(graph, "node")), "PyFunc");
  assert_error(!bind(host, "PyFunc", TN_NO_ATTRS, DECLARED(TN_INT32), i32(TN_SCALAR, 1)), "node", "erf", "int32");
  assert_error(!bind(host, "PyFunc", TN_NO_ATTRS, DECLARED(TN_FLOAT32, TN_FLOAT32), x), "1 output", "declares 2");
}

Test(binding, a_half_is_rounded_once) {
  /* Just above a tie between two halves, by less than a float can tell. */
  tn_tensor *x = f64(TN_SCALAR, 1 + 0x1p-11 + 0x1p-40);
  tn_graph *graph = bind(open_host(LIBM, "double fabs(double x)"), "PyFunc", TN_NO_ATTRS, DECLARED(TN_FLOAT16), x);
  cr_assert_eq(tn_tensor_number(tn_graph_apply(s, graph, TN_LIST(x)), 0), 1 + 0x1p-10);
}

Test(binding, a_file_has_no_say_in_effects) {
  tn_attrs claims = TN_ATTRS(tn_attr_bool("_stateless", true), tn_attr_string("_host_name", "other"));
  tn_graph *graph = bind(open_host(LIBM, "double erf(double x)"), "PyFuncStateless", claims, NULL, f64(TN_SCALAR, 1));
  const tn_node *node = tn_graph_find(graph, "node");
  cr_assert(node->is_stateful);
  cr_assert(tn_attr_is(tn_attrs_find(tn_node_attrs(node), "_host_name"), "erf"));
  cr_assert(tn_attr_is(tn_attrs_find(tn_node_attrs(node), "_prototype"), "double erf(double x)"));
}

Test(binding, a_built_in_op_lends_its_default_attrs) {
  tn_host *host = open_host(LIBM, "float fmaxf(float x, float floor = @alpha)");
  tn_tensor *x = f32(TN_SCALAR, -1);
  assert_same(tn_graph_apply(s, bind(host, "LeakyRelu", TN_NO_ATTRS, NULL, x), TN_LIST(x)), f32(TN_SCALAR, 0.2));
}

Test(binding, outputs_answer_to_their_names) {
  tn_tensor *x = f64(TN_SCALAR, 1);
  uint32_t output;
  const tn_node *node =
      tn_graph_find(bind(open_host(LIBM, "double frexp(double, int &e)"), "Split2", TN_NO_ATTRS, NULL, x), "node");
  assert_ok(tn_host_find_output(s, node, "e", 0, &output));
  cr_assert_eq(output, 1);
  assert_error(tn_host_find_output(s, node, "exponent", 0, &output), "'exponent:0'", "'return', 'e'");
  node = tn_graph_find(bind(open_host(LIBM, "double erf(double)"), "Erf2", TN_NO_ATTRS, NULL, x), "node");
  assert_ok(tn_host_find_output(s, node, "anything", 0, &output));
  cr_assert_eq(output, 0);
  assert_error(tn_host_find_output(s, node, "anything", 1, &output), "'anything:1'");
}

static tn_status supply_input(const tn_event *event, void *user) {
  (void)user;
  return tn_event_set_outputs(event, tn_event_inputs(event));
}

Test(binding, a_host_with_no_code_runs_only_through_a_hook) {
  tn_host *host = tn_host_declare(s, "float missing(float x, void *state, void *h = make() ~ lose)");
  tn_tensor *x = f32(TN_SCALAR, 3);
  tn_graph *graph = trace_host(host, TN_LIST(x));
  assert_error(!tn_host_apply(s, host, TN_LIST(x)), "missing", "no code");
  assert_error(!tn_graph_apply(s, graph, TN_LIST(x)), "missing", "no code");
  tn_callback mock = TN_CALLBACK_INIT;
  mock.before = supply_input;
  tn_callback_add(s, &mock);
  assert_same(tn_host_apply(s, host, TN_LIST(x)), x);
}

Test(binding, the_ops_refuse_to_run_without_a_host) {
  tn_attrs attrs = TN_ATTRS(tn_attr_list("_Tout", TN_ATTR_TYPE, 1, (tn_dtype[]){TN_FLOAT32}));
  assert_error(!tn_op_apply(s, "HostCall", TN_LIST(f32(TN_SCALAR, 1)), attrs), "no host function");
  assert_error(!tn_op_apply(s, "HostKernel", TN_LIST(f32(TN_SCALAR, 1)), attrs), "no kernel");
  assert_error(!tn_host_apply(s, tn_host_open(s, LIBM, "double erfx(double)"), TN_LIST(f64(TN_SCALAR, 1))), "erfx");
}

/* Gives the input's rank times the user's number, plus the attr `offset`. */
static tn_status scaled_rank(tn_call *call) {
  const tn_attr *offset = tn_call_attr(call, "offset");
  if (!offset) return tn_call_fail(call, TN_INVALID_ARGUMENT, "the offset is missing");
  int32_t *result = tn_call_allocate(call, 0, TN_SCALAR);
  if (!result) return tn_call_status(call);
  *result = tn_tensor_shape(tn_call_inputs(call).items[0]).rank * *(int *)tn_call_user(call) + (int)offset->as.integer;
  return TN_OK;
}

Test(binding, a_kernel_sees_whole_tensors_attrs_and_its_user_data) {
  int scale = 100;
  tn_host *host = tn_host_from_kernel(s, "stateless scaled_rank", scaled_rank, &scale, NULL);
  cr_assert(tn_host_is_kernel(host) && tn_host_is_stateless(host));
  tn_tensor *x = f32(TN_SHAPE(1, 1), 0), *y;
  assert_ok(
      tn_host_call(s, host, TN_LIST(x), TN_ATTRS(tn_attr_int("offset", 5), tn_attr_type("Tout", TN_INT32)), 1, &y));
  assert_same(y, i32(TN_SCALAR, 205));
  tn_graph *graph = bind(host, "Rank2", TN_ATTRS(tn_attr_int("offset", 1)), DECLARED(TN_INT32), x);
  assert_same(tn_graph_apply(s, graph, TN_LIST(x)), i32(TN_SCALAR, 201));
  assert_error(!tn_host_apply(s, host, TN_LIST(x)), "offset is missing");
}

Test(binding, a_bare_symbol_names_a_kernel) {
  assert_same(apply(EXAMPLE_PLUGIN, "running_total", f64(TN_SHAPE(3), 1, 2, 3)), f64(TN_SHAPE(3), 1, 3, 6));
}

Test(binding, a_plugin_adds_its_ops_once) {
  assert_ok(tn_plugin_load(s, EXAMPLE_PLUGIN));
  assert_ok(tn_plugin_load(s, EXAMPLE_PLUGIN));
  tn_tensor *x = f32(TN_SHAPE(6), 0, 2, 0, 6, 4, 8);
  assert_same(tn_op_apply(s, "MovingAverage", TN_LIST(x), TN_ATTRS(tn_attr_int("window", 2))),
              f32(TN_SHAPE(5), 1, 1, 3, 5, 6));
  assert_error(!tn_op_apply(s, "MovingAverage", TN_LIST(x), TN_ATTRS(tn_attr_int("window", 7))), "MovingAverage", "7");
  assert_same(tn_op_apply(s, "FindPeaks", TN_LIST(x), TN_NO_ATTRS), tensor_of(TN_INT64, TN_SHAPE(2), 1, 3));
  assert_same(tn_op_apply(s, "FindPeaks", TN_LIST(x), TN_ATTRS(tn_attr_float("height", 3))),
              tensor_of(TN_INT64, TN_SHAPE(1), 3));
  const tn_string *labels = tn_tensor_data(tn_op_apply(s, "LabelLevels", TN_LIST(x), TN_NO_ATTRS));
  assert_made(labels);
  cr_assert_str_eq(labels[1].bytes, "+2.0 dB");
  for (int i = 0; i < 2; i++) {
    tn_tensor *clock = tn_op_apply(s, "Clock", TN_NO_TENSORS, TN_ATTRS(tn_attr_string("shared_name", "main")));
    assert_same(tn_op_apply(s, "AdvanceClock", TN_LIST(clock, x), TN_NO_ATTRS), tensor_of(TN_INT64, TN_SCALAR, 6 * i));
  }
}

Test(binding, a_bad_plugin_is_refused_by_name) {
  assert_error(tn_plugin_load(s, BUILD_DIR "/tests/ops/host/libother_abi.so") == TN_UNSUPPORTED, "libother_abi.so",
               "ABI version 2", "version 1");
  assert_error(tn_plugin_load(s, LIBM), LIBM, "tn_plugin_entry");
  assert_error(tn_plugin_load(s, "./no/such.so"), "./no/such.so");
  tn_op_def taken = TN_OP_DEF_INIT;
  taken.name = "MovingAverage";
  taken.kernel = scaled_rank;
  assert_ok(tn_op_register(s, &taken));
  for (int i = 0; i < 2; i++) assert_error(tn_plugin_load(s, EXAMPLE_PLUGIN), "libsignal.so", "MovingAverage");
}
