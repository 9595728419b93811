/* When engines are built and kept, and when their fallbacks run. */
#include "tests/ops/engine/common.h"
#include <math.h>
#include <pthread.h>

TENON_SUITE(running);

static tn_tensor *rows(int64_t count) { return random_tensor(TN_FLOAT32, TN_SHAPE(count, 4), -1, 1); }

static tn_graph *original;

/* The weights of this graph are exact in FP16. */
static tn_graph *start(tn_convert_options options) {
  load_backends();
  original = dense_graph(TN_UNKNOWN);
  return convert_into(original, &options, "product bias relu");
}

Test(running, a_failed_build_is_one_attempt_and_one_warning) {
  tn_graph *converted = start(spied(TN_PRECISION_FP16));
  spy.refused_count = 12;
  for (int i = 0; i < 100; i++) assert_agree(converted, original, rows(3), 0);
  tn_scope *other = tn_scope_new(context);
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = TN_CALLBACK_AS_PLANNED;
  cr_assert(tn_callback_add(other, &callback) && tn_graph_apply(other, converted, TN_LIST(rows(3))));
  cr_assert_eq(tn_error_code(other), TN_OK);
  tn_scope_free(other);
  cr_assert(spy.builds == 1 && spy.runs == 0);
  cr_assert_str_eq(warnings(), "engine 'engine_0' runs its fallback for the input shape [3, 4]: the spy refuses\n");
  assert_agree(converted, original, rows(2), 1e-6);
  cr_assert_eq(spy.runs, 1);
}

Test(running, the_cache_is_bounded) {
  tn_convert_options options = spied(TN_PRECISION_FP16);
  options.max_shapes = 2;
  tn_graph *converted = start(options);
  for (int i = 0; i < 10; i++) assert_agree(converted, original, rows(1 + i % 5), 1e-6);
  cr_assert(spy.builds == 2 && spy.runs == 4);
  cr_assert(count_lines(warnings()) == 1 && strstr(warnings(), "max_shapes"), "%s", warnings());
}

Test(running, one_engine_serves_every_batch_up_to_its_maximum) {
  tn_convert_options options = spied(TN_PRECISION_FP16);
  options.max_shapes = 1;
  options.has_implicit_batch = true;
  options.max_batch = 4;
  tn_graph *converted = start(options);
  for (int batch = 1; batch <= 6; batch++) assert_agree(converted, original, rows(batch), 1e-6);
  cr_assert_eq(spy.runs, 4);
  cr_assert(count_lines(warnings()) == 1 && strstr(warnings(), "maximum"), "%s", warnings());
}

Test(running, an_empty_input_takes_the_fallback) {
  tn_graph *converted = start(spied(TN_PRECISION_FP16));
  assert_agree(converted, original, rows(0), 0);
  cr_assert_eq(spy.builds, 0);
}

Test(running, a_nan_in_an_input_takes_the_fallback) {
  tn_range range = {"x", -1, 1};
  tn_convert_options options = spied(TN_PRECISION_INT8);
  options.ranges = &range;
  options.range_count = 1;
  tn_graph *converted = start(options);
  for (size_t i = 0; i < 20; i++) {
    float values[20] = {0};
    values[i] = NAN;
    assert_agree(converted, original, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(5, 4), values), 0);
  }
  assert_agree(converted, original, rows(5), .05);
  cr_assert_eq(spy.runs, 1);
}

static tn_status softmax_of_dense(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  dense_body(t, inputs, outputs, user);
  outputs[0] = tn_softmax(t, outputs[0]);
  return TN_OK;
}

Test(running, the_workspace_is_bounded) {
  load_backends();
  tn_convert_options options = spied(TN_PRECISION_FP16);
  options.max_workspace = 1000;
  tn_graph *graph = trace(softmax_of_dense, NULL, TN_SHAPE(500, 4), 1);
  assert_agree(convert_into(graph, &options, NULL), graph, rows(500), 0);
  cr_assert(spy.runs == 0 && strstr(warnings(), "workspace, and the limit is 1000"), "%s", warnings());
}

static bool is_faster_in_int8(tn_precision precision, void *user) {
  (void)user;
  return precision == TN_PRECISION_INT8;
}

Test(running, an_engine_that_gains_nothing_is_not_built_unless_required) {
  tn_convert_options options = spied(TN_PRECISION_FP16);
  options.backend = "modest";
  tn_graph *converted = start(options);
  tn_backend modest = *tn_backend_find(context, "spy");
  modest.size = sizeof modest;
  modest.name = "modest";
  modest.is_faster_in = is_faster_in_int8;
  assert_ok(tn_backend_register(s, &modest));
  assert_agree(converted, original, rows(2), 0);
  cr_assert_eq(spy.builds, 0);
  cr_assert_str_eq(warnings(), "");
  assert_ok(tn_engines_require(s, true));
  cr_assert(uses_back_end(convert_into(original, &options, NULL), rows(2)));
}

Test(running, onednn_is_used_where_its_arithmetic_is_reduced) {
  load_backends();
  const tn_backend *onednn = tn_backend_find(context, "onednn");
  cr_assert(!onednn->is_faster_in(TN_PRECISION_FP32, onednn->user));
  cr_assert(!onednn->is_faster_in(TN_PRECISION_FP16, onednn->user));
  cr_assert(onednn->is_faster_in(TN_PRECISION_INT8, onednn->user));
}

Test(running, an_error_far_beyond_the_precision_fails_the_conversion) {
  load_backends();
  tn_list sample = TN_LIST(rows(2));
  for (tn_precision precision = TN_PRECISION_FP32; precision <= TN_PRECISION_INT8; precision++) {
    tn_convert_options options = spied(precision);
    options.samples = options.calibration = &sample;
    options.sample_count = 1;
    options.calibration_count = precision == TN_PRECISION_INT8;
    spy.forged = 0;
    convert_into(dense_graph(2), &options, "product bias relu");
    spy.forged = -3;
    assert_error(!tn_graph_convert(s, dense_graph(2), &options, NULL), "'engine_0' has the error",
                 tn_precision_name(precision));
  }
}

static char seen[256];

static tn_status list_op(const tn_event *event, void *user) {
  const char *op_type = tn_event_op_type(event);
  if (strcmp(op_type, "Const") != 0 && strcmp(op_type, "Placeholder") != 0)
    snprintf(seen + strlen(seen), sizeof seen - strlen(seen), "%s%s ", (const char *)user, tn_event_name(event));
  return TN_OK;
}

Test(running, callbacks_see_one_op_unless_they_open_it) {
  tn_graph *converted = start(spied(TN_PRECISION_FP16));
  spy.refused_count = 12;
  assert_made(tn_callback_add(s, &(tn_callback){sizeof(tn_callback), .after = list_op, .user = ""}));
  assert_made(tn_graph_apply(s, converted, TN_LIST(rows(2))));
  assert_made(tn_graph_apply(s, converted, TN_LIST(rows(3))));
  cr_assert_str_eq(seen, "engine_0 engine_0 ");
  cr_assert_eq(spy.runs, 1);
  *seen = 0;
  assert_made(
      tn_callback_add(s, &(tn_callback){sizeof(tn_callback), TN_CALLBACK_OPEN_ENGINES, .after = list_op, .user = "+"}));
  assert_made(tn_graph_apply(s, converted, TN_LIST(rows(2))));
  cr_assert_str_eq(seen, "+engine_0/product +engine_0/bias +engine_0/relu engine_0 +engine_0 ");
  cr_assert_eq(spy.runs, 1);
}

static tn_status after_a_slice(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *user) {
  tn_tensor *size =
      tn_cast(t, tn_reshape(t, tn_slice(t, inputs.items[0], TN_SHAPE(0, 0), TN_SHAPE(1, 2)), TN_SHAPE(2)), TN_INT32);
  tn_tensor *begin = tn_tensor_copy(t, TN_INT32, TN_SHAPE(2), NULL);
  return dense_body(t, TN_LIST(tn_op_apply(t, "Slice", TN_LIST(inputs.items[0], begin, size), TN_NO_ATTRS)), outputs,
                    user);
}

Test(running, shapes_that_only_the_data_tells_are_built_on_first_use) {
  load_backends();
  tn_convert_options options = spied(TN_PRECISION_FP16);
  tn_graph *graph = trace(after_a_slice, NULL, TN_SHAPE(2, 4), 1),
           *converted = convert_into(graph, &options, "product bias relu");
  for (int i = 0; i < 4; i++)
    assert_agree(converted, graph, tensor_of(TN_FLOAT32, TN_SHAPE(2, 4), 1 + i % 2, 4, 1, 2, 3, -1, 2, 0), 1e-6);
  cr_assert(spy.builds == 2 && spy.runs == 4);
}

typedef struct worker {
  pthread_t thread;
  tn_graph *graph;
  tn_tensor *input, *expected;
  double error;
} worker;

static void *work(void *user) {
  worker *w = user;
  tn_scope *own = tn_scope_new(context);
  for (int i = 0; i < 300; i++, tn_scope_reset(own)) {
    tn_tensor *y = tn_graph_apply(own, w->graph, TN_LIST(w->input));
    for (size_t k = 0; k < tn_tensor_count(w->expected); k++)
      w->error += fabs(tn_tensor_number(y, k) - tn_tensor_number(w->expected, k));
  }
  tn_scope_free(own);
  return NULL;
}

Test(running, threads_share_one_build) {
  load_backends();
  tn_convert_options options = spied(TN_PRECISION_FP16);
  tn_graph *graph = trace(softmax_of_dense, NULL, TN_SHAPE(TN_UNKNOWN, 4), 1),
           *converted = convert_into(graph, &options, NULL);
  worker workers[4];
  for (worker *w = workers; w < workers + COUNT_OF(workers); w++) {
    *w = (worker){.graph = converted, .input = rows(50)};
    w->expected = tn_graph_apply(s, graph, TN_LIST(w->input));
    assert_made(w->expected);
  }
  for (worker *w = workers; w < workers + COUNT_OF(workers); w++)
    cr_assert_eq(pthread_create(&w->thread, NULL, work, w), 0);
  for (worker *w = workers; w < workers + COUNT_OF(workers); w++) pthread_join(w->thread, NULL);
  for (worker *w = workers; w < workers + COUNT_OF(workers); w++) cr_assert_lt(w->error, .01);
  cr_assert(spy.builds == 1 && spy.runs == 1200);
}

Test(running, a_warm_call_allocates_nothing) {
  tn_graph *converted = start(spied(TN_PRECISION_FP16));
  tn_tensor *x = rows(200);
  float output[600];
  size_t before = 0;
  for (int i = 0; i < 4; i++) {
    before = allocation_count();
    assert_ok(tn_graph_call_into(s, converted, TN_LIST(x), 1, &(tn_buffer){sizeof output, output}));
  }
  cr_assert(allocation_count() == before && spy.runs == 4);
}

Test(running, nor_does_one_that_keeps_falling_back) {
  tn_graph *converted = start(spied(TN_PRECISION_FP16));
  size_t before = 0;
  tn_tensor *inputs[4];
  for (int i = 0; i < 4; i++) inputs[i] = tensor_of(TN_FLOAT32, TN_SHAPE(2, 4), NAN, 0, 0, 0, i, 0, 0, 0);
  for (int i = 0; i < 4; i++) {
    tn_tensor *x = inputs[i];
    float output[6];
    before = allocation_count();
    assert_ok(tn_graph_call_into(s, converted, TN_LIST(x), 1, &(tn_buffer){sizeof output, output}));
    cr_assert(isnan(output[0]) && output[3] == (float)(i + 1) / 2);
  }
  cr_assert(allocation_count() == before && spy.runs == 0);
}

static int destroyed;
static void count_destruction(void *user) { destroyed += user == &destroyed; }

Test(running, a_back_end_needs_a_new_name_and_its_functions) {
  load_backends();
  tn_backend backend = *tn_backend_find(context, "spy");
  backend.user = &destroyed;
  backend.destroy = count_destruction;
  assert_error(tn_backend_register(s, &backend) == TN_ALREADY_EXISTS, "'spy'");
  backend.run = NULL;
  assert_error(tn_backend_register(s, &backend) == TN_INVALID_ARGUMENT, "run");
  cr_assert(destroyed == 2 && tn_backend_find(context, NULL) == tn_backend_find(context, "onednn"));
}

static tn_graph *version1_with(const char *old, const char *new) {
  tn_string file = read_file("tests/ops/engine/version1.pbtxt");
  const char *at = strstr(file.bytes, old);
  cr_assert_not_null(at, "%s", old);
  char text[16384];
  int length = snprintf(text, sizeof text, "%.*s%s%s", (int)(at - file.bytes), file.bytes, new, at + strlen(old));
  return tn_model_signature(s, tn_model_parse(s, text, (size_t)length), NULL);
}

Test(running, a_file_of_version_1_runs) {
  load_backends();
  assert_ok(tn_engines_require(s, true));
  tn_tensor *y = tn_graph_apply(s, version1_with("", ""), TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 1, -2)));
  assert_close(y, tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 0, 5.5), .02);
}

Test(running, so_does_one_that_was_calibrated_on_zeros) {
  load_backends();
  tn_graph *graph = version1_with("f: -2\n        f: 2", "f: 0 f: 0");
  assert_same(tn_graph_apply(s, graph, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 1, -2))),
              tensor_of(TN_FLOAT32, TN_SHAPE(1, 2), 0, 5.5));
}

Test(running, damaged_attrs_are_refused) {
  assert_error(!version1_with("\"version\"\n    value {\n      i: 1", "'version' value { i: 2"), "version 2");
  assert_error(!version1_with("\"max_batch\"\n    value {\n      i: 4", "'max_batch' value { i: -4"), "negative");
  assert_error(!version1_with("\"output_count\"\n    value {\n      i: 1", "'output_count' value { i: 2"),
               "must give 2");
  assert_error(!version1_with("f: -2", ""), "input_ranges");
  assert_error(!version1_with("f: -2", "f: nan"), "not finite");
}

static tn_status convert_and_run(void) {
  tn_status status = tn_plugin_load(s, PLUGIN);
  if (status != TN_OK) return status;
  tn_tensor *x = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 4), (const float[]){1, 0, 0, 1});
  tn_graph *graph = tn_graph_trace(s, "model", softmax_of_dense, NULL, TN_LIST(x), 1);
  tn_list batch = TN_LIST(x);
  tn_convert_options options = {sizeof options,    TN_PRECISION_INT8, .calibration_count = 1, .calibration = &batch,
                                .sample_count = 1, .samples = &batch, .is_static = true};
  for (int i = 0; i < 2; i++) {
    tn_graph *converted = tn_graph_convert(s, graph, i ? NULL : &options, NULL);
    tn_tensor *y = tn_graph_apply(s, converted, batch);
    if (!y) return tn_error_code(s);
    cr_assert_float_eq(tn_tensor_number(y, 0), 0.6652, .01);
    tn_tensor *odd = tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 4), (const float[]){NAN, 0, 0, 1});
    if (!(y = tn_graph_apply(s, converted, TN_LIST(odd)))) return tn_error_code(s);
    cr_assert(isnan(tn_tensor_number(y, 0)));
  }
  return TN_OK;
}

Test(running, any_allocation_may_fail) {
  need_plugin();
  cr_assert_gt(fail_each_allocation(convert_and_run), 50);
}
