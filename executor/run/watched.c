#include "executor/run/watched.h"
#include <string.h>

void tn_run_skip_if_given(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++)
    if (!call->outputs[i] || !call->outputs[i]->data || call->outputs[i]->is_pending) return;
  call->kernel = NULL;
}

tn_status tn_run_refuse_output(tn_call *call, size_t i) {
  const tn_tensor *output = call->outputs[i];
  if (!output || !output->data || (output->is_pending && !call->kernel))
    return tn_call_fail(call, TN_FAILED_PRECONDITION, "the op did not give its output %zu", i);
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "output %zu has the shape %s, but the graph says %s", i,
                      TN_SHAPE_TEXT(output->shape), TN_SHAPE_TEXT(call->expected[i]->shape));
}

tn_status tn_run_blame(tn_scope *s, const tn_op_use *use) {
  /* A node of a body has its caller's name in its own. */
  if (use->op->def.flags & TN_OP_ANY_SHAPES && !strncmp(tn_error_message(s), "node '", 6)) return tn_failure(s);
  const char *op_type = use->op_type ? use->op_type : use->op->def.name;
  if (use->name && *use->name) return tn_fail_within(s, "node '%s' (%s)", use->name, op_type);
  return tn_fail_within(s, "%s", op_type);
}

tn_status tn_run_separate_from_inputs(tn_call *call) {
  for (size_t i = 0; i < call->output_count; i++) {
    tn_tensor *output = call->outputs[i];
    if (atomic_load_explicit(&output->object.references, memory_order_relaxed) == 1) continue;
    size_t input = i < call->input_count && call->inputs[i] == output ? i : 0;
    while (input < call->input_count && call->inputs[input] != output) input++;
    if (input == call->input_count) continue;
    if (!(call->outputs[i] = tn_tensor_view(call->scope, output, 0, output->shape)))
      return call->outputs[i] = output, tn_failure(call->scope);
    tn_recycle(call->scope, output);
  }
  return TN_OK;
}

tn_status tn_run_announce_failure(tn_event *event, uint64_t mask) {
  tn_status status = tn_run_blame(event->scope, event->use);
  tn_event_announce_failure(event, TN_FAILED, mask, status);
  return status;
}
