#include "executor/op/stages.h"

tn_status tn_run_refuse_input(tn_scope *s, const tn_op_use *use, const tn_tensor *input, size_t position) {
  if (!input) return tn_fail_null(s, "an input");
  tn_fail_not_concrete(s, input, position);
  return tn_run_blame(s, use);
}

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
  if (use->op->def.flags & TN_OP_ANY_SHAPES && s->work->error_names_node) return tn_failure(s);
  const char *op_type = use->op_type ? use->op_type : use->op->def.name;
  if (!use->name || !*use->name) return tn_fail_within(s, "%s", op_type);
  tn_status status = tn_fail_within(s, "node '%s' (%s)", use->name, op_type);
  s->work->error_names_node = true;
  return status;
}

tn_status tn_evaluate(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs) {
  tn_status status = use->op ? tn_run_now(s, use, inputs, output_count, outputs, NULL) : tn_fail_null(s, "the op");
  for (size_t i = 0; status && i < output_count; i++) outputs[i] = NULL;
  return status;
}
