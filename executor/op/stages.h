/* The stages of running one op on concrete inputs. They are inline because they are most of what a small op costs. */
#ifndef TENON_EXECUTOR_OP_STAGES_H
#define TENON_EXECUTOR_OP_STAGES_H

#include "executor/op/call.h"

enum { TN_OUTPUTS_ON_STACK = 4 };

/* The suites are built to learn which ops they run; see mk/ops_run.mk. */
#ifdef TN_NOTES_OP_RUNS
void tn_note_op_run(const char *name);
#define TN_NOTE_RUN(call) tn_note_op_run((call)->use->op->def.name)
#else
#define TN_NOTE_RUN(call) ((void)0)
#endif

tn_status tn_run_refuse_input(tn_scope *s, const tn_op_use *use, const tn_tensor *input, size_t position);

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
  TN_NOTE_RUN(call);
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

/* Frees what the op took for the time of its run. */
static inline void tn_run_clean_up(tn_call *call, char *mark) {
  if (TN_UNLIKELY(call->child)) {
    tn_scope_leave(call->child);
    call->child = NULL;
  }
  tn_arena *temporary = &call->scope->work->temporary;
  if (temporary->next != mark) tn_arena_rewind(call->scope->context, temporary, mark);
}

static inline tn_status tn_run_start(tn_call *call, size_t wanted_count) {
  tn_scope *s = call->scope;
  size_t count;
  TN_TRY(tn_op_verify(s, call->use, tn_call_inputs(call), &count));
  if (TN_UNLIKELY(wanted_count > count))
    return tn_fail(s, TN_INVALID_ARGUMENT, "gives %zu output%s, not %zu", count, count == 1 ? "" : "s", wanted_count);
  if (TN_UNLIKELY(count > TN_OUTPUTS_ON_STACK)) {
    call->outputs = tn_arena_zeroed(s, call->arena, count, sizeof(void *));
    if (!call->outputs) return tn_failure(s);
  }
  call->output_count = count;
  return TN_OK;
}

/* All the stages in turn. The caller owns the outputs. `run_watched`, if any, takes over when the scope has callbacks.
 */
static inline __attribute__((always_inline)) tn_status tn_run_now(tn_scope *s, const tn_op_use *use, tn_list inputs,
                                                                  size_t wanted_count, tn_tensor **wanted,
                                                                  tn_status (*run_watched)(tn_call *, tn_status)) {
  for (size_t i = 0; i < inputs.count; i++)
    if (TN_UNLIKELY(!inputs.items[i] || !inputs.items[i]->data)) return tn_run_refuse_input(s, use, inputs.items[i], i);
  TN_TRY(tn_scope_descend(s));
  tn_workspace *work = s->work;
  char *mark = work->temporary.next;
  tn_tensor *few[TN_OUTPUTS_ON_STACK] = {0};
  tn_call call; /* the fields that tn_run_check sets are left to it */
  call.uncounted = NULL;
  call.inputs = inputs.items;
  call.input_count = inputs.count;
  call.outputs = few;
  call.output_count = 0;
  call.use = use;
  call.scope = s;
  call.arena = &work->temporary;
  call.expected = NULL;
  call.child = NULL;
  call.findings = NULL;
  call.lowering = NULL;

  tn_status status = tn_run_start(&call, wanted_count);
  if (TN_UNLIKELY(run_watched && work->watchers)) {
    status = run_watched(&call, status);
  } else {
    if (TN_LIKELY(!status)) status = tn_run_check(&call);
    if (TN_LIKELY(!status)) status = tn_run_kernel(&call);
    if (TN_UNLIKELY(status)) status = tn_run_blame(s, use);
  }
  size_t handed = status ? 0 : wanted_count;
  for (size_t i = 0; i < handed; i++) wanted[i] = call.outputs[i];
  for (size_t i = handed; i < call.output_count; i++) tn_recycle(s, call.outputs[i]);
  tn_run_clean_up(&call, mark);
  work->depth--;
  return status;
}

#endif
