/* The inside of a plan, which the planner writes and frames run. Every value has a numbered slot. */
#ifndef TENON_EXECUTOR_RUN_STEPS_H
#define TENON_EXECUTOR_RUN_STEPS_H

#include "executor/run/event.h"
#include "executor/run/plan.h"

typedef enum tn_step_kind {
  TN_STEP_PLACED,  /* its kernel alone: the outputs have their places */
  TN_STEP_SMALL,   /* as placed, but its one output is a small counted tensor, and `after` hooks may see it */
  TN_STEP_FIXED,   /* checked ahead of time; some outputs are allocated on each run */
  TN_STEP_VIEW,    /* passes one input on under another shape */
  TN_STEP_DYNAMIC, /* checked on each run */
} tn_step_kind;

typedef struct tn_step {
  tn_kernel kernel;
  void *params;
  const tn_node *node;
  const uint32_t *inputs;
  uint32_t input_count, first_output, output_count;
  tn_step_kind kind;
  uint32_t forwarded; /* the input that a view passes on */
  uint32_t release_count;
  uint32_t *releases; /* the counted values that it is the last to read */
  bool *allocates;    /* for each output: whether the frame allocates it for the kernel */
  uint64_t watched_by;
  uint64_t node_id;
} tn_step;

/* A value that lives in the frame's own memory. */
typedef struct tn_place {
  uint32_t slot;
  const tn_tensor *spec;
  size_t offset;
} tn_place;

typedef struct tn_result {
  uint32_t slot;
  bool is_moved; /* the frame's reference becomes the caller's */
} tn_result;

enum { TN_SPARE_FRAMES = 8 };

struct tn_plan {
  tn_object object;
  tn_graph *graph; /* lowered; its inputs are slots 0, 1... */
  tn_watchers *watchers;
  tn_arena arena;

  tn_step *steps;
  tn_place *places;
  tn_result *results;
  tn_tensor **constants; /* for each slot, its value if it is constant */
  bool *is_counted;      /* for each slot, whether a run holds a reference in it */
  size_t step_count, place_count, slot_count, most_inputs;
  size_t reserved_bytes, most_live_bytes;
  TN_VECTOR(uint32_t) watched_places; /* slots whose ids must be new on each run */

  const tn_node **last_readers; /* for each input; NULL if it is also a result */

  tn_plan *root; /* the plan that this is a body of, at any depth, or itself; it alone has the next four */
  size_t body_count, frozen_count;
  const struct tn_frozen *frozen;
  _Atomic uint64_t variable_epoch; /* the context's, when the frozen variables were last found unchanged */
  _Atomic(tn_frame *) spare_frames[TN_SPARE_FRAMES];
};

/* Between runs, the slots of counted values are NULL. */
struct tn_frame {
  tn_plan *plan;
  size_t bytes; /* of its block */
  tn_tensor **slots;
  tn_tensor **inputs;  /* of the step that is running */
  const tn_step *step; /* that step, unless it only borrows */
  tn_donor donor;
  struct tn_lasting *lasting; /* see tn_call_lasting_memory */
  tn_tensor places[];
};

/* Lowers and plans a graph for inputs of these shapes and the callbacks of `mask`. The caller owns the plan, which
 * borrows from the graph. */
tn_plan *tn_plan_new(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_watchers *watchers, uint64_t mask);

/* See to the constants: before any step is made, before each is checked, and once its `prepare` has spared inputs. */
tn_status tn_plan_start_constants(tn_scope *s, tn_plan *plan);
tn_status tn_plan_before_step(tn_scope *s, tn_plan *plan, const tn_step *step);
tn_status tn_plan_after_step(tn_scope *s, tn_plan *plan, const tn_step *step, uint32_t spared_inputs);

/* Gives the plan's steps, which are otherwise complete, their places and releases. */
tn_status tn_plan_arrange(tn_scope *s, tn_plan *plan);

/* As tn_plan_is_current for a root plan, with no call as long as the context's frozen variables all stay the same. */
static inline bool tn_root_plan_is_current(const tn_plan *plan) {
  return !plan->frozen_count ||
         atomic_load_explicit(&plan->variable_epoch, memory_order_relaxed) ==
             atomic_load_explicit(&plan->object.context->variable_epoch, memory_order_acquire) ||
         tn_plan_is_current(plan);
}

size_t tn_frame_bytes(const tn_plan *plan);
void tn_frame_free(tn_frame *frame);

/* A frame in the block of an idle one of any plan, which it takes over; or NULL. */
tn_frame *tn_frame_remake(tn_scope *s, tn_plan *plan, tn_frame *idle);

/* Memory that is needed from one step to another, both included. */
typedef struct tn_lifetime {
  size_t bytes, offset;
  uint32_t first, last;
} tn_lifetime;

typedef struct tn_lifetimes {
  tn_lifetime *items;
  size_t count, step_count;
} tn_lifetimes;

/* Chooses offsets at which lifetimes that overlap do not, and stores the bytes that this takes: at best `most_live`. */
tn_status tn_pack_lifetimes(tn_scope *s, const tn_lifetimes *all, size_t most_live, size_t *total);

#endif
