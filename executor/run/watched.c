#include "executor/run/watched.h"

tn_status tn_run_separate_from_inputs(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++) {
    tn_tensor *output = call->outputs[i];
    if (atomic_load_explicit(&output->object.references, memory_order_relaxed) == 1) continue;
    size_t input = i < call->input_count && call->inputs[i] == output ? i : 0;
    while (input < call->input_count && call->inputs[input] != output) input++;
    if (input == call->input_count) continue;
    tn_tensor *view = tn_tensor_view(call->scope, output, 0, output->shape);
    if (!view) return tn_failure(call->scope);
    call->outputs[i] = view;
    tn_recycle(call->scope, output);
  }
  return TN_OK;
}

tn_status tn_run_announce_failure(tn_event *event, uint64_t mask) {
  tn_status status = tn_run_blame(event->scope, event->use);
  tn_event_announce_failure(event, TN_FAILED, mask, status);
  return status;
}
