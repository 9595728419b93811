/* Tenon as a guest in someone else's process. */
#include "tests/support/support.h"
#include <locale.h>
#include <stdlib.h>
#include <string.h>

TENON_SUITE(embedding);

static float add_and_count(int *calls, float x) { return x + (float)++*calls; }
static void mark_released(void *calls) { *(int *)calls = -1; }

static tn_value shifted(tn_scope *t, tn_values arguments, void *calls) {
  tn_host *host =
      tn_host_new(t, "float add_and_count(void *calls, float x)", TN_CODE(add_and_count), calls, mark_released);
  return tn_host_apply(t, host, TN_LIST(tn_tanh(t, tn_value_as_tensor(arguments.items[0]))));
}

Test(embedding, a_traced_graph_outlives_its_scope_and_its_function) {
  int calls = 0;
  tn_function *function = tn_function_new(s, "shifted", TN_NAMES("x"), shifted, NULL, &calls, NULL);
  tn_graph *graph =
      tn_retain(tn_function_graph(s, function, TN_VALUES(tn_tensor_spec(s, TN_FLOAT32, TN_SCALAR, NULL))));
  tn_scope_free(s);
  s = tn_scope_new(context);
  assert_same(tn_graph_apply(s, graph, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 0))),
              tn_tensor_scalar(s, TN_FLOAT32, 1));
  tn_release(graph);
  open_context();
  cr_assert_eq(calls, -1);
}

static tn_status look(const tn_event *event, void *user) {
  (void)user;
  return tn_event_value_id(event, tn_event_outputs(event).items[0]) && tn_event_attrs(event).count ? TN_OK
                                                                                                   : TN_CHECK_FAILED;
}

Test(embedding, a_million_calls_leave_memory_flat) {
  static int calls;
  tn_function *function = tn_function_new(s, "shifted", TN_NAMES("x"), shifted, NULL, &calls, NULL);
  assert_made(tn_callback_add(s, &(tn_callback){.size = sizeof(tn_callback), .after = look}));
  size_t held = 0;
  for (int i = 1; i <= 1000000; i++) {
    if (tn_tensor_number(tn_function_apply(s, function, TN_LIST(tn_tensor_scalar(s, TN_FLOAT32, 0))), 0) != i)
      cr_assert_fail("call %d: %s", i, tn_error_message(s));
    tn_scope_reset(s);
    if (i == 10) held = allocated_bytes();
  }
  cr_assert_eq(allocated_bytes(), held);
}

static tn_status small_network(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *variable) {
  tn_tensor *images = tn_relu(
      t, tn_conv2d(t, inputs.items[0], random_tensor(TN_FLOAT32, TN_SHAPE(3, 3, 8, 16), -1, 1), 1, TN_PADDING_SAME));
  images = tn_depthwise_conv2d(t, images, random_tensor(TN_FLOAT32, TN_SHAPE(3, 3, 16, 1), -1, 1), 2, TN_PADDING_VALID);
  tn_tensor *features = tn_mean(t, tn_max_pool(t, images, 2, 2, TN_PADDING_SAME), TN_SHAPE(1, 2));
  features = tn_host_apply(t, tn_host_open(t, "libm.so.6", "float erff(float x)"), TN_LIST(features));
  tn_variable_add(t, variable,
                  tn_softmax(t, tn_matmul(t, features, random_tensor(TN_FLOAT32, TN_SHAPE(16, 4), -1, 1))));
  outputs[0] = tn_variable_read(t, variable);
  return TN_OK;
}

Test(embedding, a_warm_network_with_a_host_call_and_state_allocates_nothing) {
  for (int threads = 1; threads <= 2; threads++) {
    reopen_context((tn_context_options){.threads = threads});
    tn_list images = TN_LIST(random_tensor(TN_FLOAT32, TN_SHAPE(1, 40, 40, 8), -1, 1));
    tn_graph *graph =
        tn_graph_trace(s, "f", small_network,
                       tn_variable_new(s, tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(1, 4), NULL), NULL), images, 1);
    float sums[4];
    size_t allocations = 0;
    for (int call = 0; call < 10; call++) {
      assert_ok(tn_graph_call_into(s, graph, images, 1, &(tn_buffer){sizeof sums, sums}));
      /* The second call is the first that frees a value of the variable. */
      if (call == 1) allocations = allocation_count();
    }
    cr_assert_eq(allocation_count(), allocations);
    cr_assert_float_eq(sums[0] + sums[1] + sums[2] + sums[3], 10, 1e-4);
  }
}

Test(embedding, prototypes_messages_and_json_ignore_a_decimal_comma) {
  use_decimal_comma();
  tn_recorder *recorder = tn_recorder_new(s, scratch_path("run.tnr"), NULL);
  assert_made(tn_recorder_attach(s, recorder));
  tn_host *root = tn_host_open(s, "libm.so.6", "double pow(double x, double y = 0.5)");
  assert_same(tn_host_apply(s, root, TN_LIST(tn_tensor_scalar(s, TN_FLOAT64, 6.25))),
              tn_tensor_scalar(s, TN_FLOAT64, 2.5));
  assert_ok(tn_recorder_close(s, recorder));

  tn_recording *recording = tn_recording_open(s, scratch_path("run.tnr"));
  const tn_recorded_op *op;
  assert_ok(tn_recording_next(s, recording, &op));
  const char *json = tn_recording_json(s, recording, 10);
  cr_assert(json && strstr(json, "6.25") && strstr(json, "2.5"), "%s", json);
  assert_error(!tn_tensor_scalar(s, TN_INT32, 1.5), "1.5");
  cr_assert_str_eq(localeconv()->decimal_point, ",");
}
