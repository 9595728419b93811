#include "tests/formats/models.h"
#include "tests/formats/traced.h"
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

TENON_SUITE(saving);

static const char *const formats[] = {"out", "out.pb", "out.pbtxt"};
enum { FORMATS = sizeof formats / sizeof *formats };

static tn_model *reloaded(const tn_graph *graph, const char *name) {
  assert_ok(tn_graph_save(s, graph, scratch_path(name)));
  return tn_model_load(s, scratch_path(name));
}

Test(saving, a_loaded_model_keeps_its_answers) {
  const char *fixtures[] = {"dense.pb", "constants.pbtxt", "branches", "loops", "words", "first_generation"};
  for (size_t i = 0; i < sizeof fixtures / sizeof *fixtures; i++) {
    tn_model *model = tn_model_load(s, copy_of(fixtures[i]));
    for (size_t k = 0; k < FORMATS; k++) {
      assert_ok(tn_model_save(s, model, scratch_path(formats[k])));
      assert_answers(tn_model_load(s, scratch_path(formats[k])), fixtures[i]);
    }
  }
  cr_assert_str_empty(warnings());
}

static void assert_example(const tn_graph *graph, int count) {
  tn_tensor *got[2];
  assert_ok(tn_graph_call(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 64, 0)), 2, got));
  assert_same(got[0], tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), -72 + 10, -36 + 20));
  assert_same(got[1], tn_tensor_scalar(s, TN_INT32, count));
}

Test(saving, a_traced_function_keeps_its_variables_and_effects) {
  tn_graph *traced = trace_stateful_example(s);
  assert_example(traced, 103);
  for (size_t k = 0; k < FORMATS; k++) {
    tn_graph *graph = tn_model_signature(s, reloaded(traced, formats[k]), NULL);
    assert_example(graph, 1106);
    assert_example(tn_model_signature(s, reloaded(graph, formats[(k + 1) % FORMATS]), NULL), 2109);
    assert_example(graph, 2109);
    cr_assert_str_eq(tn_graph_inputs(graph).items[0].name, "x");
  }
  assert_example(traced, 1106);
}

Test(saving, bytes_in_memory_are_a_graph_def) {
  const tn_string *bytes = tn_tensor_data(tn_graph_serialize(s, trace_stateful_example(s)));
  assert_made(bytes);
  assert_example(tn_model_signature(s, tn_model_parse(s, bytes->bytes, bytes->length), NULL), 103);
}

static tn_status subtract(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)user;
  tn_op_name_next(scope, "_odd name:1");
  outputs[0] = outputs[2] = tn_subtract(scope, inputs.items[0], inputs.items[1]);
  outputs[1] = inputs.items[0];
  return TN_OK;
}

Test(saving, ports_keep_their_order_and_names) {
  tn_list specs =
      TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, "z z"), tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, "a"));
  tn_graph *traced = tn_graph_trace(s, "subtract", subtract, NULL, specs, 3);
  for (size_t k = 0; k < FORMATS; k++) {
    tn_graph *graph = tn_model_signature(s, reloaded(traced, formats[k]), NULL);
    tn_tensor *got[3];
    assert_ok(tn_graph_call(s, graph, TN_LIST(scalar(5), scalar(3)), 3, got));
    for (int i = 0; i < 3; i++) assert_same(got[i], scalar(i == 1 ? 5 : 2));
    cr_assert_str_eq(tn_graph_inputs(graph).items[0].name, "z z");
  }
}

static tn_status increase(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *variable) {
  (void)outputs;
  return tn_variable_add(scope, variable, inputs.items[0]);
}

static tn_status look(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *variable) {
  (void)inputs;
  outputs[0] = tn_variable_read(scope, variable);
  return TN_OK;
}

Test(saving, signatures_share_their_variables) {
  tn_tensor *total = tn_variable_new(s, scalar(1), "total");
  tn_graph *graphs[] = {tn_graph_trace(s, "f", increase, total, TN_LIST(scalar(0)), 0),
                        tn_graph_trace(s, "f", look, total, TN_NO_TENSORS, 1)};
  assert_ok(tn_graphs_save(s, TN_NAMES("increase", "look"), graphs, scratch_path("new/folders/1/")));
  tn_model *model = tn_model_load(s, scratch_path("new/folders/1"));
  assert_ok(tn_graph_call(s, tn_model_signature(s, model, "increase"), TN_LIST(scalar(4)), 0, NULL));
  assert_same(tn_graph_apply(s, tn_model_signature(s, model, "look"), TN_NO_TENSORS), scalar(5));
  assert_error(!tn_model_signature(s, model, NULL), "'increase', 'look'");
  assert_error(tn_graphs_save(s, TN_NAMES("a", "b"), graphs, scratch_path("two.pb")), "one graph");
  assert_error(tn_graphs_save(s, TN_NAMES("a", "a"), graphs, scratch_path("two")), "'a'");

  assert_same(tn_graph_apply(s, tn_model_signature(s, reloaded(graphs[1], "frozen.pbtxt"), NULL), TN_NO_TENSORS),
              scalar(1));
  cr_assert_null(strstr(read_file(scratch_path("frozen.pbtxt")).bytes, "VarHandleOp"));
}

#define POWER "stateless double pow(double x, double y = @power)"

static tn_status call_host(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *host) {
  return tn_host_call(scope, host, inputs, TN_ATTRS(tn_attr_float("power", 0.1)), 1, outputs);
}

static void assert_host_call(tn_model *model) {
  tn_tensor *x = tn_tensor_scalar(s, TN_FLOAT64, 1e10);
  assert_error(!tn_model_signature(s, model, NULL), "--bind 'pow=LIBRARY:" POWER "'");
  assert_ok(tn_model_bind(s, model, "pow", tn_host_open(s, "libm.so.6", "float powf(float x, float y = @power)")));
  assert_error(!tn_model_signature(s, model, NULL), "double pow", "powf");
  assert_ok(tn_model_bind(s, model, "pow", tn_host_open(s, "libm.so.6", "double pow(double, double = @power)")));
  assert_close(tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(x)), tn_tensor_scalar(s, TN_FLOAT64, 10),
               1e-14);
}

Test(saving, a_host_call_needs_a_binding_that_agrees) {
  tn_graph *traced = tn_graph_trace(s, "f", call_host, tn_host_open(s, "libm.so.6", POWER),
                                    TN_LIST(tn_tensor_spec(s, TN_FLOAT64, TN_ANY_SHAPE, "x")), 1);
  for (size_t k = 0; k < FORMATS; k++) {
    tn_model *model = reloaded(traced, formats[k]);
    assert_ok(tn_model_save(s, model, scratch_path("unbound.pb")));
    assert_host_call(model);
    assert_host_call(tn_model_load(s, scratch_path("unbound.pb")));
  }
  cr_assert_null(strstr(read_file(scratch_path("out.pbtxt")).bytes, "libm"));
  cr_assert_null(strstr(read_file(scratch_path("out.pbtxt")).bytes, "_stateless"));
}

Test(saving, files_of_format_1_still_load_and_later_ones_are_refused) {
  assert_host_call(tn_model_load(s, MODELS "saved_by_format_1.pbtxt"));
  assert_example(tn_model_signature(s, tn_model_load(s, MODELS "saved_by_format_1.pb"), NULL), 103);
  assert_example(tn_model_signature(s, tn_model_load(s, MODELS "saved_by_format_1"), NULL), 103);
  assert_error(!parse(NODE("m", "NoOp", ATTR("_signature", "s: 'a'") ATTR("_tenon_format", "i: 2"))), "format 2");
}

Test(saving, a_bound_built_in_op_does_not_turn_back_into_itself) {
  tn_model *model = parse(FLOAT_INPUT("x") NODE("y", "Neg", IN("x") FLOATS));
  assert_ok(tn_model_bind(s, model, "Neg", tn_host_open(s, "libm.so.6", "float fabsf(float)")));
  assert_error(!apply_default(reloaded(tn_model_signature(s, model, NULL), "out.pb"), 1), "'y'", "fabsf");
}

Test(saving, unbound_nodes_keep_their_names_and_tokens) {
  tn_model *model = tn_model_load(s, MODELS "callbacks");
  assert_ok(tn_model_save(s, model, scratch_path("out")));
  const tn_model_info *before = tn_model_describe(s, model);
  const tn_model_info *after = tn_model_describe(s, tn_model_load(s, scratch_path("out")));
  cr_assert_eq(after->site_count, before->site_count);
  for (size_t i = 0; i < before->site_count; i++) {
    cr_assert_str_eq(after->sites[i].name, before->sites[i].name);
    cr_assert_str_eq(after->sites[i].binding, before->sites[i].binding);
  }
}

static const char *listing(void) { return run_command("cd '%s' && find . | sort | xargs", scratch_path("")).out; }

Test(saving, only_a_model_is_replaced) {
  tn_graph *graph = trace_stateful_example(s);
  copy_of("first_generation");
  assert_example(tn_model_signature(s, reloaded(graph, "first_generation"), NULL), 103);
  cr_assert_null(strstr(listing(), "assets"));
  cr_assert(mkdir(scratch_path("empty"), 0777) == 0 && mkdir(scratch_path("notes"), 0777) == 0 &&
            mkdir(scratch_path("folder.pb"), 0777) == 0);
  assert_made(reloaded(graph, "empty"));
  write_file(scratch_path("notes/variables"), "", 0);
  write_file(scratch_path("empty/thesis.tex"), "", 0);
  const char *before = listing();
  assert_error(tn_graph_save(s, graph, scratch_path("notes")), "notes", "not a model");
  assert_error(tn_graph_save(s, graph, scratch_path("empty")), "thesis.tex");
  assert_error(tn_graph_save(s, graph, scratch_path("empty/thesis.tex")), "a file");
  assert_error(tn_graph_save(s, graph, scratch_path("folder.pb")), "folder.pb");
  cr_assert_str_eq(listing(), before);
}

Test(saving, a_write_that_fails_leaves_the_old_model) {
  tn_model *old = tn_model_load(s, MODELS "dense.pb");
  for (size_t k = 0; k < FORMATS; k++) assert_ok(tn_model_save(s, old, scratch_path(formats[k])));
  const char *before = listing();
  tn_graph *graph = trace_stateful_example(s);
  struct rlimit limit;
  cr_assert_eq(getrlimit(RLIMIT_FSIZE, &limit), 0);
  signal(SIGXFSZ, SIG_IGN);
  for (size_t k = 0; k < FORMATS; k++) {
    tn_scope_clear_error(s);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, limit.rlim_max});
    tn_status status = tn_graph_save(s, graph, scratch_path(formats[k]));
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_last_error(status == TN_IO_ERROR, formats[k], "too large");
    assert_answers(tn_model_load(s, scratch_path(formats[k])), "dense.pb");
  }
  cr_assert_str_eq(listing(), before);
}

static const char *source_path, *target_path;

static tn_status save_again(void) {
  tn_status status = tn_model_save(s, tn_model_load(s, source_path), target_path);
  struct stat facts;
  cr_assert(status != TN_OK || stat(target_path, &facts) == 0);
  return status;
}

Test(saving, survives_each_failed_allocation) {
  const char *sources[FORMATS] = {MODELS "first_generation", MODELS "saved_by_format_1.pb",
                                  MODELS "saved_by_format_1.pbtxt"};
  for (size_t k = 0; k < FORMATS; k++) {
    source_path = sources[k];
    target_path = scratch_path(formats[k]);
    cr_assert_gt(fail_each_allocation(save_again), 20);
  }
  cr_assert_null(strstr(listing(), ".tenon"));
}
