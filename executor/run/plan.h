/* A plan is a graph lowered to flat steps, for some input shapes and a set of callbacks. It is immutable and counted;
 * a frame holds the state of one run. */
#ifndef TENON_EXECUTOR_RUN_PLAN_H
#define TENON_EXECUTOR_RUN_PLAN_H

#include "executor/graph/graph.h"

typedef struct tn_plan tn_plan;
typedef struct tn_frame tn_frame;

/* For `prepare` of an op with TN_OP_ANY_SHAPES: lowers one of its bodies, for the same callbacks. `inputs` are specs,
 * or concrete tensors for values that are the same on every run. The body's nodes are named "node/label/name", or
 * "node/name" if `label` is NULL. The plan lasts as long as the call's params. */
tn_plan *tn_call_plan_body(tn_call *call, const tn_graph *body, const char *label, tn_list inputs);

/* For the same `prepare`: whether a callback has asked to open engines. */
bool tn_call_opens_engines(const tn_call *call);

/* A copy of `graph` for `inputs` (as above) with its calls inlined, constants folded, duplicates merged and dead nodes
 * marked, but nothing fused. The caller owns it; it borrows from `graph`. With `freeze_variables`, reads of variables
 * that the graph cannot assign become constants. */
tn_graph *tn_graph_specialize(tn_scope *s, const tn_graph *graph, tn_list inputs, bool freeze_variables);

/* A frame from the plan's pool, for any number of runs on one thread; and its return. */
tn_frame *tn_frame_take(tn_scope *s, tn_plan *plan);
void tn_frame_return(tn_frame *frame);

/* Runs the plan on borrowed inputs that fit those it was made for, and stores all its outputs, which the caller owns.
 */
tn_status tn_frame_run(tn_scope *s, tn_frame *frame, tn_tensor *const *inputs, tn_tensor **outputs);

/* The same for a body of a running op. It counts towards the call depth of what calls back in from inside it; else the
 * stack would have to hold max_nesting bodies for each call. */
static inline tn_status tn_frame_run_body(tn_scope *s, tn_frame *frame, tn_tensor *const *inputs, tn_tensor **outputs) {
  s->work->depth++;
  tn_status status = tn_frame_run(s, frame, inputs, outputs);
  s->work->depth--;
  return status;
}

/* The bytes that a frame sets aside for intermediates of fixed shape, and the most of them that are live at once. */
void tn_plan_memory(const tn_plan *plan, size_t *reserved, size_t *most_live);

/* The plan that the scope would run for these concrete inputs, which the caller owns; and its lowered graph. */
tn_plan *tn_graph_plan(tn_scope *s, const tn_graph *graph, tn_list inputs);
const tn_graph *tn_plan_graph(const tn_plan *plan);

#endif
