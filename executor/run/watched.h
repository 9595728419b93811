/* The stages of running one op on concrete inputs, which eager dispatch and plans share. */
#ifndef TENON_EXECUTOR_RUN_WATCHED_H
#define TENON_EXECUTOR_RUN_WATCHED_H

#include "executor/run/event.h"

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
static inline __attribute__((always_inline)) tn_status tn_run_kernel(tn_call *call) {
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

/* Makes an output that is one of the inputs a value of its own, so that ids tell which op made what. */
tn_status tn_run_separate_from_inputs(tn_call *call);

/* Names the op in the scope's message, runs the `failed` hooks, and returns the code. */
tn_status tn_run_announce_failure(tn_event *event, uint64_t mask);

static inline void tn_run_describe(const tn_call *call, tn_event *event) {
  event->use = call->use;
  event->outputs = call->outputs;
  event->output_count = call->output_count;
  event->expected = call->expected;
}

/* Runs the `after` or the `failed` hooks of an op that ended with `status`. */
static inline __attribute__((always_inline)) tn_status tn_run_announce(tn_event *event, uint64_t mask,
                                                                       tn_status status) {
  event->has_outputs = !status;
  if (TN_LIKELY(!status)) status = tn_event_announce(event, TN_AFTER, &mask);
  return TN_LIKELY(!status) ? TN_OK : tn_run_announce_failure(event, mask);
}

/* Runs the hooks of `mask` around the kernel. `status` is how the op has fared so far. */
static inline tn_status tn_run_watched(tn_call *call, tn_event *event, uint64_t mask, tn_status status) {
  tn_run_describe(call, event);
  event->has_outputs = false;
  uint64_t reached = mask;
  if (TN_LIKELY(!status)) status = tn_event_announce(event, TN_BEFORE, &reached);
  if (TN_LIKELY(!status && !event->has_outputs)) {
    status = tn_run_kernel(call);
    bool may_alias = call->given || !(call->use->op->def.flags & TN_OP_BORROWS);
    if (may_alias && !status && event->inputs.count) status = tn_run_separate_from_inputs(call);
  }
  return tn_run_announce(event, mask, status);
}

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
