#include "recorded.h"

TENON_SUITE(replay);

static const char prototype[] = "float noisy(float x)";

static float noisy(float x) { return x + (float)random_between(0, 1); }

static tn_host *live_host(void) { return tn_host_new(s, prototype, TN_CODE(noisy), NULL, NULL); }

static tn_status twice_through(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *host) {
  tn_tensor *y = tn_tanh(scope, tn_host_apply(named(scope, "first"), host, inputs));
  outputs[0] = tn_exp(scope, tn_multiply(scope, y, tn_host_apply(named(scope, "second"), host, TN_LIST(y))));
  return TN_OK;
}

static tn_graph *graph_with(tn_host *host) {
  return tn_graph_trace(s, "twice", twice_through, host, TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(40), "x")), 1);
}

typedef struct run {
  tn_recording *recording;
  tn_tensor *x, *y[2];
} run;

static run record_two_calls(tn_recorder_options options) {
  run r = {.x = random_tensor(TN_FLOAT32, TN_SHAPE(40), -1, 1)};
  tn_graph *graph = graph_with(live_host());
  take t = start_take("run.tnr", options);
  for (int i = 0; i < 2; i++) {
    r.y[i] = tn_graph_apply(s, graph, TN_LIST(r.x));
    assert_made(r.y[i]);
  }
  r.recording = finish_take(t);
  return r;
}

Test(replay, gives_the_same_bits_with_no_code_until_the_calls_run_out) {
  for (unsigned planned = 0; planned < 2; planned++) {
    run r = record_two_calls(OPTIONS(.flags = planned ? TN_CALLBACK_AS_PLANNED : 0));
    tn_graph *graph = graph_with(tn_host_declare(s, prototype));
    tn_watcher *watcher = tn_replay_attach(s, r.recording, NULL, NULL);
    assert_made(watcher);
    for (int i = 0; i < 2; i++) assert_same(tn_graph_apply(s, graph, TN_LIST(r.x)), r.y[i]);
    assert_error(!tn_graph_apply(s, graph, TN_LIST(r.x)), "call 3 of 'first'", "run.tnr", "has 2 such calls");
    assert_ok(tn_callback_remove(s, watcher));
  }
}

Test(replay, stops_at_a_call_whose_inputs_differ_unless_they_are_within_its_tolerance) {
  run r = record_two_calls(OPTIONS());
  tn_graph *graph = graph_with(tn_host_declare(s, prototype));
  tn_tensor *near = tn_add(s, r.x, number(1e-6)), *far = tn_add(s, r.x, number(1));
  tn_watcher *watcher = tn_replay_attach(s, r.recording, NULL, NULL);
  assert_error(!tn_graph_apply(s, graph, TN_LIST(far)), "call 1 of 'first'", "element [0]", "40 of 40 differ");
  cr_assert_null(strstr(tn_error_message(s), "another CPU"));
  assert_error(!tn_graph_apply(s, graph, TN_LIST(near)), "another CPU");
  assert_ok(tn_callback_remove(s, watcher));

  tn_replay_options options = TN_REPLAY_OPTIONS_INIT;
  options.tolerance = 1e-5;
  options.first_call = tn_recording_describe(r.recording)->op_count ? next_op(r.recording)->call + 1 : 0;
  assert_made(tn_replay_attach(s, r.recording, NULL, &options));
  assert_same(tn_graph_apply(s, graph, TN_LIST(near)), r.y[1]);
}

static tn_status refuse(tn_call *call) { return tn_call_fail(call, TN_HOST_FAILED, "the sensor is off"); }

Test(replay, answers_eager_calls_and_repeats_a_failure) {
  tn_host *live = live_host(), *broken = tn_host_from_kernel(s, "sensor", refuse, NULL, NULL);
  take t = start_take("run.tnr", OPTIONS());
  tn_tensor *y = tn_host_apply(s, live, TN_LIST(number(1)));
  cr_assert_null(tn_host_apply(s, broken, TN_LIST(number(1))));
  assert_made(tn_replay_attach(s, finish_take(t), NULL, NULL));
  assert_error(!tn_host_apply(s, live, TN_LIST(tensor_of(TN_FLOAT32, TN_SHAPE(1), 1))), "'noisy'", "float32 [1]");
  assert_same(tn_host_apply(s, live, TN_LIST(number(1))), y);
  assert_error(!tn_host_apply(s, broken, TN_LIST(number(1))), "failed when it was recorded", "the sensor is off");
}

Test(replay, needs_values) {
  run r = record_two_calls(OPTIONS(.level = TN_RECORD_HEALTH));
  assert_error(!tn_replay_attach(s, r.recording, NULL, NULL), "run.tnr", "no values");
}

static tn_status call_host(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *host) {
  outputs[0] = tn_host_apply(scope, host, inputs);
  return TN_OK;
}

static tn_status branch(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *host) {
  tn_tensor *is_small = tn_less(scope, inputs.items[0], tn_tensor_scalar(scope, TN_FLOAT32, 10));
  return tn_if(scope, is_small, call_host, call_host, host, inputs, 1, outputs);
}

Test(replay, binds_a_model_also_in_the_branch_that_was_not_taken) {
  const char *path = scratch_path("model.pb");
  assert_ok(tn_graph_save(s, tn_graph_trace(s, "branch", branch, live_host(), TN_LIST(number(0)), 1), path));
  for (unsigned planned = 0; planned < 2; planned++) {
    tn_model *model = tn_model_load(s, path);
    assert_ok(tn_model_bind(s, model, "noisy", live_host()));
    take t = start_take("run.tnr", OPTIONS(.flags = planned ? TN_CALLBACK_AS_PLANNED : 0));
    tn_tensor *y = tn_graph_apply(s, tn_model_signature(s, model, NULL), TN_LIST(number(1)));
    tn_recording *recording = finish_take(t);

    model = tn_model_load(s, path);
    tn_watcher *watcher = tn_replay_attach(s, recording, model, NULL);
    tn_graph *graph = tn_model_signature(s, model, NULL);
    assert_same(tn_graph_apply(s, graph, TN_LIST(number(1))), y);
    assert_error(!tn_graph_apply(s, graph, TN_LIST(number(20))), "else", "has 0 such calls");
    assert_ok(tn_callback_remove(s, watcher));
  }
}
