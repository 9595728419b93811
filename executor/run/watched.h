/* Running one op with the hooks around it, which eager dispatch and plans share. */
#ifndef TENON_EXECUTOR_RUN_WATCHED_H
#define TENON_EXECUTOR_RUN_WATCHED_H

#include "executor/op/stages.h"
#include "executor/run/event.h"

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

#endif
