/* tenon convert, and engines in tenon run. */
#include "tests/cli/command.h"
#include "tests/ops/engine/common.h"
#include <unistd.h>

TENON_SUITE(command);

#define DENSE "tests/ops/engine/dense.pbtxt "

Test(command, reports_engines_their_error_and_what_is_left_out) {
  need_plugin();
  const char *out = scratch_path("m.pb"), *dump = scratch_path("dump");
  assert_exit(tenon("convert " DENSE "%s --precision fp16 --input 'x=[[1, 2]]' --dump %s", out, dump), 0,
              "engine_0: 3 nodes in fp16, error 0", "product bias relu", "wave (Sin): engines do not take this op",
              "no fp16 arithmetic");
  assert_exit(tenon("run %s --input 'x=[[0, -1], [0, 1]]' --require-engines", out), 0, "0.9974", "0.5984");
  cr_assert(!strstr(read_file(scratch_path("dump/before.pbtxt")).bytes, TN_ENGINE_OP));
  cr_assert(strstr(read_file(scratch_path("dump/after.pbtxt")).bytes, TN_ENGINE_OP));
  assert_exit(tenon("convert %s %s", out, scratch_path("again.pb")), 0, "Made no engines");
  tn_string once = read_file(out), twice = read_file(scratch_path("again.pb"));
  cr_assert(once.length == twice.length && memcmp(once.bytes, twice.bytes, once.length) == 0);
}

Test(command, says_why_it_made_no_engine) {
  assert_exit(tenon("convert " DENSE "%s --input 'relu=[1]'", scratch_path("m.pb")), 0, "Made no engines",
              "wave (Sin): engines do not take this op");
  assert_exit(tenon("run %s --input 'relu=[1]' --require-engines", scratch_path("m.pb")), 1, "no engine");
}

Test(command, refuses_bad_int8_data_and_writes_no_file) {
  const char *out = scratch_path("m.pb");
  assert_exit(tenon("convert " DENSE "%s --precision int8", out), 1, "--calibrate");
  assert_exit(tenon("convert " DENSE "%s --precision int8 --calibrate 'x=[[1, nan]]'", out), 1, "NaN", "'x'");
  assert_exit(tenon("convert " DENSE "%s --precision int8 --calibrate 'x=[[1, 2]]' --calibrate 'x=[[1, 2, 3]]'", out),
              1, "[1, 3]");
  assert_exit(tenon("convert " DENSE "%s --precision int8 --range x=1", out), 2, "LOW,HIGH");
  assert_exit(tenon("convert " DENSE "%s --calibrate 'x=[[1, 2]]'", out), 1, "int8");
  cr_assert_neq(access(out, F_OK), 0);
}

Test(command, static_engines_serve_their_samples_alone) {
  need_plugin();
  const char *out = scratch_path("m.pb");
  assert_exit(tenon("convert " DENSE "%s --static --sample 'x=[[1, 2]]' --sample 'x=[[1, 2], [3, 4]]'", out), 0,
              "Made 1");
  assert_exit(tenon("run %s --input 'x=[[0, 0], [0, 0]]' --require-engines", out), 0, "0.4794");
  assert_exit(tenon("run %s --input 'x=[[0, 0], [0, 0], [0, 0]]' --require-engines", out), 1, "not prepared");
  command_result fallen_back = tenon("run %s --input 'x=[[0, 0], [0, 0], [0, 0]]' --repeat 5", out);
  assert_exit(fallen_back, 0, "0.4794");
  cr_assert_eq(count_lines(fallen_back.err), 1, "%s", fallen_back.err);
}

Test(command, converts_while_loading_and_records_the_engine_as_one_op) {
  need_plugin();
  const char *recording = scratch_path("run.tnr");
  assert_exit(tenon("run " DENSE "--engines=int8 --require-engines --input 'x=[[1, 2]]' --record %s", recording), 0,
              "wave");
  command_result shown = tenon("show %s", recording);
  assert_exit(shown, 0, TN_ENGINE_OP);
  cr_assert(!strstr(shown.out, "MatMul"), "%s", shown.out);
}

Test(command, a_converted_file_runs_without_the_plugin) {
  const char *bare = scratch_path("bare");
  cr_assert_eq(run_command("mkdir %s && cp -P " BUILD_DIR "/tenon " BUILD_DIR "/libtenon*.so.* %s", bare, bare).status,
               0);
  command_result result = run_command("%s/tenon run tests/ops/engine/version1.pbtxt --input 'x=[[1, -2]]'", bare);
  assert_exit(result, 0, "5.488");
  cr_assert_str_eq(result.err, ""); /* INT8 needs none */
  const char *out = scratch_path("half.pb");
  assert_exit(tenon("convert " DENSE "%s --precision fp16", out), 0, "Made 1 engine");
  result = run_command("%s/tenon run %s --input 'x=[[1, -2]]'", bare, out);
  assert_exit(result, 0, "wave");
  cr_assert(count_lines(result.err) == 1 && strstr(result.err, "fallbacks"), "%s", result.err);
}

static tn_status predict(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  dense_body(t, inputs, outputs, NULL);
  outputs[0] = tn_add(t, outputs[0], tn_variable_read(t, user));
  return TN_OK;
}

static tn_status shift(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_variable_add(t, user, inputs.items[0]);
  outputs[0] = tn_variable_read(t, user);
  return TN_OK;
}

Test(command, a_saved_model_keeps_its_signatures_and_assigned_variables) {
  tn_tensor *offset = tn_variable_new(s, tn_tensor_scalar(s, TN_FLOAT32, 10), "offset");
  tn_graph *graphs[] = {trace(predict, offset, TN_SHAPE(1, 4), 1), trace(shift, offset, TN_SCALAR, 1)};
  const char *in = scratch_path("in"), *out = scratch_path("out");
  assert_ok(tn_graphs_save(s, TN_NAMES("serving_default", "shift"), graphs, in));
  assert_exit(tenon("convert %s %s --precision int8 --calibrate 'x=[[1, 1, 1, 1], [0, 0, 0, -1]]'", in, out), 0,
              "Made 1 engine", "Signature shift is kept as it is");
  tn_model *model = tn_model_load(s, out);
  tn_graph *serve = tn_model_signature(s, model, NULL);
  assert_made(tn_graph_apply(s, tn_model_signature(s, model, "shift"), TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 5))));
  cr_assert_eq(tn_graph_engine_count(serve), 1);
  assert_same(tn_graph_apply(s, serve, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 4), NULL))),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 3), 15.5, 15, 15));
}

Test(command, needs_no_binding) {
  assert_exit(tenon("convert tests/cli/hosted.pbtxt %s --input x=1", scratch_path("m.pb")), 0, "it is a host call");
  assert_exit(tenon("convert examples/demo/dial.pb %s", scratch_path("m.pb")), 0, "it is a host call");
}
