#include "tests/ops/host/hosts.h"

tn_tensor *texts_from(const char *const *texts) {
  tn_string strings[16];
  int64_t count = 0;
  for (; texts[count]; count++) strings[count] = (tn_string){strlen(texts[count]), texts[count]};
  return tn_tensor_copy(s, TN_STRING, TN_SHAPE(count), strings);
}

tn_tensor *bytes_of(const char *bytes, size_t length) {
  return tn_tensor_copy(s, TN_STRING, TN_SCALAR, &(tn_string){length, bytes});
}

tn_host *open_host(const char *library, const char *prototype) {
  tn_host *host = tn_host_open(s, library, prototype);
  assert_made(host);
  return host;
}

static tn_status call_host(tn_scope *scope, tn_list inputs, tn_tensor **outputs, void *host) {
  return tn_host_call(scope, host, inputs, TN_NO_ATTRS, tn_host_outputs(host).count, outputs);
}

tn_graph *trace_host(const tn_host *host, tn_list inputs) {
  return tn_graph_trace(s, "calls_host", call_host, (void *)host, inputs, tn_host_outputs(host).count);
}

static tn_watcher *recording_watcher;

tn_recorder *start_recording(const char *path) {
  tn_recorder *recorder = tn_recorder_new(s, path, NULL);
  recording_watcher = tn_recorder_attach(s, recorder);
  assert_made(recording_watcher);
  return recorder;
}

tn_graph *replay_model(tn_recorder *recorder, const char *recorded, const char *model_path) {
  tn_callback_remove(s, recording_watcher);
  assert_ok(tn_recorder_close(s, recorder));
  tn_model *model = tn_model_load(s, model_path);
  assert_made(tn_replay_attach(s, tn_recording_open(s, recorded), model, NULL));
  return tn_model_signature(s, model, NULL);
}
