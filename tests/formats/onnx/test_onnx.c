/* tests/onnx/make_fixtures.py has the text of these models. `make check-onnx` tests the single ops. */
#include "tests/support/support.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tenon/kit.h>
#include <unistd.h>

TENON_SUITE(onnx);

#define PATH(name) "tests/formats/onnx/models/" name ".onnx"
#define LOAD(name) tn_model_load(s, PATH(name))
#define FLOATS(shape, ...) tensor_of(TN_FLOAT32, shape, __VA_ARGS__)
#define NAMES(...) TN_PAIR(tn_names, const char *, __VA_ARGS__)

static tn_tensor *apply(tn_model *model, tn_list inputs) {
  return tn_graph_apply(s, model ? tn_model_signature(s, model, NULL) : NULL, inputs);
}

static tn_tensor *between(tn_model *model, tn_names inputs, const char *output, tn_list values) {
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.inputs = inputs;
  query.outputs = NAMES(output);
  return tn_graph_apply(s, tn_model_graph(s, model, &query), values);
}

static tn_host *libm(const char *prototype) { return tn_host_open(s, "libm.so.6", prototype); }

static tn_model *saved_again(tn_model *model, const char *name) {
  assert_ok(tn_model_save(s, model, scratch_path(name)));
  return tn_model_load(s, scratch_path(name));
}

Test(onnx, ports_have_the_names_and_order_of_the_file) {
  const tn_model_info *info = tn_model_describe(s, LOAD("names"));
  assert_made(info);
  cr_assert_str_eq(info->format, "ONNX");
  cr_assert_eq(info->entries->input_count, 1);
  cr_assert_str_eq(info->entries->inputs->name, "in:0");
  cr_assert_eq(info->entries->inputs->shape.dims[0], TN_UNKNOWN);
  cr_assert_str_eq(info->entries->outputs[0].name, "out put");
  cr_assert_str_eq(info->entries->outputs[1].name, "left");
  cr_assert_str_eq(info->ops[2].op_type, "Gemm");
}

Test(onnx, inner_tensors_and_initializers_are_fed_and_fetched) {
  tn_string bytes = read_file(PATH("names"));
  tn_model *model = tn_model_parse(s, bytes.bytes, bytes.length);
  tn_tensor *x = FLOATS(TN_SHAPE(1, 2), 1, 1);
  assert_same(apply(model, TN_LIST(x)), FLOATS(TN_SHAPE(1, 2), 27, 13));
  assert_same(between(model, NAMES("in:0"), "right:7", TN_LIST(x)), FLOATS(TN_SHAPE(1, 1), 27));
  assert_same(between(model, NAMES("/fc/Gemm_output_0"), "out put", TN_LIST(FLOATS(TN_SHAPE(2, 2), 1, 2, 3, 4))),
              FLOATS(TN_SHAPE(2, 2), 2, 1, 4, 3));
  assert_same(between(model, NAMES("in:0", "offset"), "out put", TN_LIST(x, FLOATS(TN_SHAPE(2), 0, 0))),
              FLOATS(TN_SHAPE(1, 2), 7, 3));
  assert_same(apply(saved_again(model, "names.pb"), TN_LIST(x)), FLOATS(TN_SHAPE(1, 2), 27, 13));
}

static tn_status note_event(const tn_event *event, void *stream) {
  fprintf(stream, "%s=%s\n", tn_event_name(event), tn_event_op_type(event));
  return TN_OK;
}

Test(onnx, events_and_errors_name_the_node_and_its_type) {
  tn_model *model = LOAD("names");
  assert_error(!between(model, NAMES("/fc/Gemm_output_0"), "left", TN_LIST(FLOATS(TN_SHAPE(2), 1, 2))),
               "float32[?, ?]");
  assert_error(
      !between(LOAD("layers"), NAMES("c"), "y", TN_LIST(random_tensor(TN_FLOAT32, TN_SHAPE(1, 3, 2, 2), 0, 1))),
      "node 'n", "(BatchNormalization");
  char *text = NULL;
  tn_callback callback = TN_CALLBACK_INIT;
  callback.after = note_event;
  callback.user = open_memstream(&text, &(size_t){0});
  assert_made(tn_callback_add(s, &callback));
  assert_made(apply(model, TN_LIST(FLOATS(TN_SHAPE(1, 2), 1, 1))));
  fclose(callback.user);
  cr_assert(strstr(text, "\n/fc/Gemm/MatMul=Gemm/MatMul\n/fc/Gemm=Gemm\n") && strstr(text, "\nswap=Concat\n"), "%s",
            text);
  free(text);
}

Test(onnx, a_node_keeps_its_name_from_the_ops_of_another) {
  tn_model *model = LOAD("namesakes");
  assert_ok(tn_model_bind(s, model, "Last", libm("float floorf(float x)")));
  tn_graph *graph = tn_model_signature(s, model, NULL);
  assert_same(tn_graph_apply(s, graph, TN_LIST(FLOATS(TN_SHAPE(1), 2))), FLOATS(TN_SHAPE(1), 2));
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(graph, "a/Less")), "Neg");
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(graph, "Const")), "Abs");
  cr_assert_str_eq(tn_node_op_type(tn_graph_find(graph, "Const_1")), "Last");
}

Test(onnx, takes_what_older_converters_write) {
  tn_tensor *x = FLOATS(TN_SHAPE(1, 2, 2, 3), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), *outputs[4];
  assert_ok(tn_graph_call(s, tn_model_signature(s, LOAD("older"), NULL), TN_LIST(x), 4, outputs));
  assert_same(outputs[0], FLOATS(TN_SHAPE(1, 2, 1, 2), 20, 18, 42, 40));
  assert_same(outputs[1], FLOATS(TN_SHAPE(1, 1, 1, 1), 8));
  assert_close(outputs[2], tn_tensor_scalar(s, TN_FLOAT32, 2 * log1p(exp(1.5 * tanh(.5)))), 1e-5);
  assert_same(outputs[3], tensor_of(TN_INT64, TN_SHAPE(1, 1), 0));
}

static tn_status bind_custom(tn_model *model, const char *twin) {
  TN_TRY(tn_model_bind(s, model, "scale", libm("float ldexpf(float x, int exponent = @exponent)")));
  TN_TRY(tn_model_bind(s, model, twin, libm("float floorf(float x)")));
  return tn_model_bind(s, model, "cbrtf", libm("float cbrtf(float x)"));
}

Test(onnx, custom_nodes_are_listed_and_bound) {
  tn_model *model = LOAD("custom");
  const tn_model_info *info = tn_model_describe(s, model);
  cr_assert(info && info->site_count == 3);
  cr_assert_str_eq(info->sites[0].binding, "Ldexp=LIBRARY:float FUNCTION(float x0, int64_t exponent = @exponent)");
  cr_assert_str_eq(info->sites[2].binding, "cbrtf=LIBRARY:float cbrtf(float x)");
  tn_tensor *x = FLOATS(TN_SHAPE(2), 1, -8.1), *y = FLOATS(TN_SHAPE(2), 2, 4);
  assert_error(!apply(model, TN_LIST(x)), "Ldexp", "'scale'", "Relu6", "cbrtf");
  assert_ok(bind_custom(model, "Relu6"));
  assert_close(apply(model, TN_LIST(x)), y, 1e-6);
  assert_ok(tn_model_bind(s, model, "cbrtf", libm("double cbrt(double x)")));
  assert_error(!apply(model, TN_LIST(x)), "'saved'", "float cbrtf(float x)");

  tn_model *unbound = saved_again(LOAD("custom"), "custom");
  assert_ok(bind_custom(unbound, "CustomRelu6"));
  assert_close(apply(unbound, TN_LIST(x)), y, 1e-6);
}

Test(onnx, a_node_of_any_op_is_bound_whole) {
  tn_model *model = LOAD("functions");
  assert_ok(tn_model_bind(s, model, "first/inner/leak", libm("float powf(float x, float y = @alpha)")));
  assert_same(apply(model, TN_LIST(FLOATS(TN_SHAPE(1), 9))), FLOATS(TN_SHAPE(1), 3));
  assert_same(between(model, NAMES("x"), "z", TN_LIST(FLOATS(TN_SHAPE(1), 9))), FLOATS(TN_SHAPE(1), 9));
}

static tn_status run_control(tn_model *model) {
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(2), (float[]){1, 2}), *outputs[3];
  TN_TRY(tn_graph_call(s, model ? tn_model_signature(s, model, NULL) : NULL,
                       TN_LIST(x, tn_tensor_scalar(s, TN_INT64, 9)), 3, outputs));
  const float all[] = {1, 2, 2, 4, 3, 6, 6, 12, 7, 14};
  cr_assert_eq(tn_tensor_count(outputs[1]), 10);
  for (size_t i = 0; i < 10; i++) cr_assert_eq(tn_tensor_number(outputs[1], i), all[i]);
  cr_assert_eq(tn_tensor_number(outputs[0], 1), 28);
  cr_assert(tn_tensor_number(outputs[2], 0) == 22 && tn_tensor_number(outputs[2], 1) == 23);
  return TN_OK;
}

Test(onnx, bodies_use_the_values_around_them) {
  tn_model *model = LOAD("control");
  assert_ok(run_control(model));
  assert_ok(run_control(saved_again(model, "control.pb")));
  tn_list inputs = TN_LIST(FLOATS(TN_SHAPE(2), 3, 4), tn_tensor_scalar(s, TN_INT64, 0));
  assert_shape(between(model, NAMES("x", "turns"), "all", inputs), "[0, 0]");
  assert_ok(tn_model_bind(s, model, "loop/body/choice/else/double", libm("float fmaxf(float x, float y)")));
  inputs = TN_LIST(inputs.items[0], tn_tensor_scalar(s, TN_INT64, 3));
  assert_same(between(model, NAMES("x", "turns"), "last", inputs), FLOATS(TN_SHAPE(2), 6, 8));
}

Test(onnx, a_branch_for_other_shapes_fails_only_if_it_is_taken) {
  tn_model *model = LOAD("other_shapes");
  assert_same(apply(model, TN_LIST(FLOATS(TN_SHAPE(1, 3), 1, 2, 3))), FLOATS(TN_SHAPE(1, 3), -1, -2, -3));
  assert_error(!apply(model, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(0, 3), NULL))), "pick/then/a", "(Squeeze)");
}

Test(onnx, functions_take_attributes_defaults_and_optional_inputs) {
  tn_model *model = LOAD("functions");
  tn_tensor *x = FLOATS(TN_SHAPE(3), -8, -2, 3);
  assert_same(apply(model, TN_LIST(x)), FLOATS(TN_SHAPE(3), -4, -1, 3));
  assert_same(between(model, NAMES("x"), "z", TN_LIST(x)), FLOATS(TN_SHAPE(3), -1, -0.5, 3));
  cr_assert_str_eq(tn_model_node_type(s, model, "second/inner"), "Inner");
}

Test(onnx, windows_take_images_of_any_size) {
  tn_graph *graph = tn_model_signature(s, LOAD("layers"), NULL);
  assert_same(tn_graph_apply(s, graph, TN_LIST(FLOATS(TN_SHAPE(1, 1, 2, 2), 1, 2, 3, 4))),
              FLOATS(TN_SHAPE(1, 2), 10, 5));
  assert_same(tn_graph_apply(s, graph, TN_LIST(FLOATS(TN_SHAPE(1, 1, 1, 3), 1, 2, 3))), FLOATS(TN_SHAPE(1, 2), 4, 3.5));
}

Test(onnx, sequences_are_lists) {
  tn_tensor *x = FLOATS(TN_SHAPE(2, 2), 1, 2, 3, 4), *y = FLOATS(TN_SHAPE(2, 4), 2, 1, 1, 2, 4, 3, 3, 4);
  assert_same(apply(LOAD("sequences"), TN_LIST(x)), y);
  assert_same(apply(saved_again(LOAD("sequences"), "sequences.pb"), TN_LIST(x)), y);
  assert_error(!apply(LOAD("sequences"), TN_LIST(FLOATS(TN_SHAPE(2, 1), 1, 2))), "SequenceInsert", "out of range");
}

Test(onnx, a_recording_replays_with_nothing_bound) {
  const char *run = BUILD_DIR "/tenon run examples/onnx/bessel.onnx --input 'x=[[1, 2, 3]]'";
  command_result recorded =
      run_command("%s --bind 'Bessel=libm.so.6:float j1f(float)' --record %s", run, scratch_path("r"));
  command_result replayed = run_command("%s --replay %s", run, scratch_path("r"));
  cr_assert(!recorded.status && !replayed.status, "%s%s", recorded.err, replayed.err);
  cr_assert_str_eq(replayed.out, recorded.out);
}

/* A copy of a model, with the first `old` in it changed to as many bytes. */
static const char *changed_copy(const char *path, const char *old, const char *changed) {
  tn_string file = read_file(path);
  char *at = memmem(file.bytes, file.length, old, strlen(old));
  cr_assert(at && strlen(old) == strlen(changed));
  for (size_t i = 0; changed[i]; i++) at[i] = changed[i];
  mkdir(scratch_path("model"), 0700);
  write_file(scratch_path("model/copy.onnx"), file.bytes, file.length);
  return scratch_path("model/copy.onnx");
}

static void write_weights(const char *name, size_t offset, size_t length) {
  static char bytes[1 << 17];
  memcpy(bytes + offset, (float[]){1, 2, 3, 4}, 16);
  write_file(scratch_path(name), bytes, length);
}

Test(onnx, external_data_outlasts_the_model_at_any_offset) {
  for (size_t is_odd = 0; is_odd < 2; is_odd++) {
    const char *path = changed_copy(PATH("external"), "100", is_odd ? "101" : "100");
    write_weights("model/weights.bin", 100 + is_odd, 1 << 17);
    tn_model *model = tn_model_load(s, path);
    tn_graph *graph = tn_model_signature(s, model, NULL);
    tn_scope_drop(s, model);
    cr_assert_eq(unlink(scratch_path("model/weights.bin")), 0);
    assert_same(tn_graph_apply(s, graph, TN_LIST(FLOATS(TN_SHAPE(4), 1, 1, 1, 1))), FLOATS(TN_SHAPE(4), 2, 3, 4, 5));
  }
}

Test(onnx, external_data_must_be_whole_and_in_the_folder) {
  const char *path = changed_copy(PATH("external"), "100", "100"), *data = scratch_path("model/weights.bin");
  assert_error(!tn_model_load(s, path), "initializer 'w'", "weights.bin", "No such file");
  write_weights("model/weights.bin", 100, 115);
  assert_error(!tn_model_load(s, path), "weights.bin", "too short");
  write_weights("outer.bi", 100, 116);
  cr_assert(!unlink(data) && !symlink("../outer.bi", data));
  assert_error(!tn_model_load(s, path), "outside the model's folder");
  cr_assert(!unlink(data) && !mkfifo(data, 0600));
  assert_error(!tn_model_load(s, path), "not a regular file");
  assert_error(!tn_model_load(s, changed_copy(PATH("external"), "weights.bin", "../outer.bi")), "'../outer.bi'",
               "outside");
  assert_error(!tn_model_load(s, changed_copy(PATH("external"), "100", "-10")), "offset", "no number");
  tn_string bytes = read_file(PATH("external"));
  assert_error(!tn_model_parse(s, bytes.bytes, bytes.length), "loaded from its folder");
}

Test(onnx, faults_are_named) {
  tn_list x = TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 1));
  assert_error(!apply(LOAD("cycle"), x), "cycle", "'a'");
  assert_error(!apply(LOAD("dangling"), x), "dangling", "'nothing'");
  assert_error(!LOAD("twice"), "two tensors", "'y'");
  assert_error(!LOAD("mismatch"), "'w'", "does not match its shape");
  assert_error(!LOAD("recursive"), "'Again'", "recursive");
  assert_error(!tn_model_load(s, changed_copy(PATH("names"), "\x10\x12\x42", "\x10\x63\x42")), "opset 99");
  assert_error(!apply(LOAD("narrow"), x), "'w'", "float8e5m2");
  assert_same(between(LOAD("narrow"), NAMES("x"), "y", x), tn_tensor_scalar(s, TN_FLOAT32, -1));
}

Test(onnx, a_file_that_is_cut_is_refused) {
  tn_string file = read_file("examples/onnx/bessel.onnx");
  size_t loaded = 0;
  for (size_t length = 2; length < file.length; length++) {
    if (tn_model_parse(s, file.bytes, length))
      loaded++;
    else
      cr_assert(strstr(tn_error_message(s), "cut short"), "%zu: %s", length, tn_error_message(s));
  }
  cr_assert_leq(loaded, 1); /* the opset of the custom node, at the end, is not needed */
}

Test(onnx, the_limits_apply) {
  tn_context_options options = TN_CONTEXT_OPTIONS_INIT;
  options.max_nodes = 1000;
  reopen_context(options);
  assert_error(!LOAD("doubling"), "max_nodes");
  options.max_nesting = 1;
  reopen_context(options);
  assert_error(!LOAD("control"), "max_nesting");
  options.max_rank = 3;
  reopen_context(options);
  assert_error(!LOAD("layers"), "max_rank");
}

static tn_status load_and_run_control(void) { return run_control(LOAD("control")); }

static tn_status load_the_others(void) {
  const char *paths[] = {PATH("functions"), PATH("namesakes"),    PATH("older"),  PATH("layers"),
                         PATH("sequences"), PATH("other_shapes"), PATH("custom"), scratch_path("model/copy.onnx")};
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.allow_unbound = true;
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    tn_model *model = tn_model_load(s, paths[i]);
    if (!model || !tn_model_graph(s, model, &query)) return tn_error_code(s);
  }
  return TN_OK;
}

Test(onnx, each_allocation_of_a_run_may_fail) { cr_assert_gt(fail_each_allocation(load_and_run_control), 100); }

Test(onnx, each_allocation_of_loading_may_fail) {
  changed_copy(PATH("external"), "100", "100");
  write_weights("model/weights.bin", 100, 116);
  cr_assert_gt(fail_each_allocation(load_the_others), 100);
}
