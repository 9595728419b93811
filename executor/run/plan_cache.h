/* Finding the plan for a call. A scope keeps those that it last used, with their frames, and needs no lock for them. A
 * graph keeps its plain plans for all threads. Plans for callbacks stay with their scope. */
#ifndef TENON_EXECUTOR_RUN_PLAN_CACHE_H
#define TENON_EXECUTOR_RUN_PLAN_CACHE_H

#include "executor/run/steps.h"

typedef struct tn_recent_plan {
  const tn_graph *source;
  tn_graph *instrumented; /* the source as `traced` hooks left it, or NULL */
  uint64_t watch_key;     /* of the callbacks and their filters; 0 for the plain plan */
  tn_plan *plan;
  tn_frame *frame; /* NULL while another plan of the source has its block */
  bool is_running;
  bool is_forgotten; /* while it was running; it is freed when the run ends */
} tn_recent_plan;

/* Whether concrete inputs are what a plan was made for. Any of them may be NULL or have no data. */
static inline bool tn_plan_fits(const tn_plan *plan, tn_list inputs) {
  const tn_port_vector *ports = &plan->graph->inputs;
  if (ports->count != inputs.count) return false;
  for (size_t i = 0; i < inputs.count; i++) {
    const tn_tensor *input = inputs.items[i], *spec = ports->items[i].spec;
    if (!input || !input->data || input->dtype != spec->dtype || !tn_shape_equal(input->shape, spec->shape))
      return false;
  }
  return tn_root_plan_is_current(plan);
}

static inline bool tn_recent_plan_serves(const tn_recent_plan *recent, const tn_graph *graph, uint64_t watch_key,
                                         tn_list inputs) {
  return recent->source == graph && recent->watch_key == watch_key && !recent->is_running &&
         tn_plan_fits(recent->plan, inputs);
}

/* Finds or makes the plan of a graph for inputs that fit it and the callbacks of `mask`; or returns NULL. */
tn_recent_plan *tn_recent_plan_for(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_watchers *watchers,
                                   uint64_t mask);

void tn_recent_plan_free(const tn_context *context, tn_recent_plan *recent);

/* Drops the scope's plans that were made for `watcher`, or all of them if it is NULL. */
void tn_forget_plans(tn_scope *s, const tn_watcher *watcher);

#endif
