/* A plan is a graph lowered to flat steps, for some input shapes and a set of callbacks. It is immutable and counted;
 * a frame holds the state of one run. */
#ifndef TENON_EXECUTOR_RUN_PLAN_H
#define TENON_EXECUTOR_RUN_PLAN_H

#include "executor/graph/graph.h"

typedef struct tn_plan tn_plan;
typedef struct tn_frame tn_frame;

/* For `prepare` of an op with TN_OP_ANY_SHAPES: lowers the body in one of its attrs, or that `item` of a list, for the
 * same callbacks. `inputs` are specs, or concrete tensors for values that are the same on every run. The body's nodes
 * are named as executor/op/label.h says. The plan lasts as long as the call's params. */
tn_plan *tn_call_plan_body(tn_call *call, const char *attr_name, size_t item, tn_list inputs);

/* The same for a body that may never run. Once a plan has very many bodies, further ones wait for their first run. */
typedef struct tn_branch_plan tn_branch_plan;
tn_branch_plan *tn_call_plan_branch(tn_call *call, const char *attr_name, size_t item, tn_list inputs);
tn_plan *tn_branch_plan_get(tn_scope *s, tn_branch_plan *branch);

/* False once a variable has been assigned that the plan, or the one that it is a body of, took for a constant. */
bool tn_plan_is_current(const tn_plan *plan);

/* For the same `prepare`, of an op with TN_OP_CLOSED_BODIES: whether a callback has asked to see into them. */
bool tn_call_opens_bodies(const tn_call *call);

/* For an op that runs a plan of its own: if callbacks ask to see its steps, replaces `*plan` by one of the same graph
 * that shows them, and that lasts as long as the call's params. */
tn_status tn_call_watch_plan(tn_call *call, const tn_graph *graph, tn_list inputs, tn_plan **plan);

/* For any `prepare`: whether the graph may also be planned for inputs of other shapes. */
bool tn_call_shapes_vary(const tn_call *call);

/* A frame from the plan's pool, for any number of runs on one thread; and its return. */
tn_frame *tn_frame_take(tn_scope *s, tn_plan *plan);
void tn_frame_return(tn_frame *frame);

/* Who has no more use for a frame's inputs once it has run, so that its ops may take them (executor/run/edit.h). */
typedef struct tn_donor {
  tn_tensor **values; /* references to them; one that is taken is replaced by another that needs releasing */
  tn_call *call;      /* or else an op, whose inputs they are from number `first` on */
  size_t first;
} tn_donor;

/* Holds until the frame is returned. */
void tn_frame_set_donor(tn_frame *frame, tn_donor donor);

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

/* For the kernel of an op that only plans have: aligned memory, zero at first, that the step finds again whenever it
 * runs in the same frame, as on each turn of a loop. No result may depend on what it holds. NULL when out of memory. */
void *tn_call_lasting_memory(tn_call *call, size_t bytes);

#endif
