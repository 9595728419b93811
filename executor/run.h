/* The stages of running one op on concrete inputs, which eager dispatch and plans share. */
#ifndef TENON_EXECUTOR_RUN_H
#define TENON_EXECUTOR_RUN_H

#include "executor/event.h"

/* Drops the call's kernel if `check` has left nothing for it to do. */
void tn_run_skip_if_given(tn_call *call);
tn_status tn_run_refuse_output(tn_call *call, size_t output);

/* Names the op in the scope's message, and returns its code. */
tn_status tn_run_blame(tn_scope *s, const tn_op_use *use);

static inline tn_status tn_run_stage(tn_call *call, tn_kernel function) {
  uint64_t serial = call->scope->work->error_serial;
  tn_status status = function ? function(call) : TN_OK;
  return TN_LIKELY(!status) ? TN_OK : tn_fail_unexplained(call->scope, status, serial, "the op");
}

/* Runs `check`, which allocates the outputs; they were NULL. */
static inline tn_status tn_run_check(tn_call *call) {
  const tn_op_def *def = &call->use->op->def;
  call->stage = TN_STAGE_RUN_CHECK;
  call->kernel = def->kernel;
  call->params = NULL;
  call->given = 0;
  TN_TRY(tn_run_stage(call, def->check));
  if (TN_UNLIKELY(call->given)) tn_run_skip_if_given(call);
  if (TN_LIKELY(!(def->flags & TN_OP_ANY_SHAPES))) return TN_OK;
  call->stage = TN_STAGE_PREPARE;
  return tn_run_stage(call, def->prepare);
}

/* Runs the kernel, and makes sure that every output is a finished value of the shape expected. */
static inline tn_status tn_run_kernel(tn_call *call) {
  call->stage = TN_STAGE_KERNEL;
  TN_TRY(tn_run_stage(call, call->kernel));
  for (size_t i = 0; i < call->output_count; i++) {
    tn_tensor *output = call->outputs[i];
    if (TN_UNLIKELY(!output || !output->data || (output->is_pending && !call->kernel) ||
                    (call->expected && !tn_shape_equal(call->expected[i]->shape, output->shape) &&
                     !tn_shape_covers(call->expected[i]->shape, output->shape))))
      return tn_run_refuse_output(call, i);
    if (output->is_pending) output->is_pending = false;
    if (TN_UNLIKELY(!(TN_PLAIN >> output->dtype & 1))) TN_TRY(tn_tensor_seal(call->scope, output));
  }
  return TN_OK;
}

/* Runs the hooks of `mask` around the kernel. `status` is how the op has fared so far. The event's op, inputs and
 * outputs are filled in here. A failure comes back with the op named. */
tn_status tn_run_watched(tn_call *call, tn_event *event, uint64_t mask, tn_status status);

/* Frees what the op took for the time of its run. */
static inline void tn_run_clean_up(tn_call *call, char *mark) {
  if (TN_UNLIKELY(call->child)) {
    tn_scope_leave(call->child);
    call->child = NULL;
  }
  tn_arena *temporary = &call->scope->work->temporary;
  if (temporary->next != mark) tn_arena_rewind(call->scope->context, temporary, mark);
}

#endif
