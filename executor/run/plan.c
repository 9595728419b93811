/* Turns a lowered graph into steps. */
#include "executor/graph/freeze.h"
#include "executor/graph/lowering.h"
#include "executor/op/label.h"
#include "executor/run/steps.h"
#include "executor/run/watched.h"
#include <string.h>

/* Branches within branches double at each level, and a plan takes some kilobytes. */
enum { MOST_BODIES_PLANNED_AHEAD = 1024 };

/* The state of lowering one graph, with all its bodies, for one set of callbacks. */
typedef struct tn_lowering {
  tn_watchers *watchers; /* may be NULL */
  uint64_t mask;         /* the callbacks that see this plan */
  tn_freezer *freezer;   /* NULL if variables are left alone */
  tn_plan *root;         /* NULL until the first plan is begun */
  bool shapes_vary;      /* the root's graph takes inputs of more than one shape */
  bool is_late;          /* the root may be running, on any thread */
} tn_lowering;

/* The callbacks of the plan that want to see a node run: those that take it as planned, or else the others. */
static uint64_t watching(tn_scope *s, const tn_lowering *lowering, const tn_op_use *use, uint64_t first_watcher,
                         bool as_planned) {
  const tn_watchers *watchers = lowering->watchers;
  if (!watchers) return 0;
  uint64_t mask = lowering->mask & watchers->seeing_runs & (as_planned ? watchers->as_planned : ~watchers->as_planned);
  if (first_watcher) mask &= tn_watchers_from(watchers, first_watcher);
  return tn_watchers_wanting(s, watchers, mask, use->op_type, use->name);
}

static uint64_t wanting_as_written(tn_scope *s, const tn_op_use *use, uint64_t first_watcher, const void *lowering) {
  return watching(s, lowering, use, first_watcher, false);
}

static void finish_plan(tn_object *object) {
  tn_plan *plan = (tn_plan *)object;
  for (size_t i = 0; i < TN_SPARE_FRAMES; i++) tn_frame_free(atomic_load(&plan->spare_frames[i]));
  tn_free(object->context, plan->watched_places.items);
  tn_arena_free(object->context, &plan->arena);
  tn_release(plan->graph);
  tn_watchers_release(plan->watchers);
}

static const tn_class plan_class = {.name = "plan", .finish = finish_plan};

const tn_graph *tn_plan_graph(const tn_plan *plan) { return plan->graph; }

void tn_plan_memory(const tn_plan *plan, size_t *reserved, size_t *most_live) {
  *reserved = plan->reserved_bytes;
  *most_live = plan->most_live_bytes;
}

static bool can_check_ahead(const tn_graph *graph, const tn_node *node) {
  if (node->is_faulty) return false;
  for (size_t i = 0; !(node->use.op->def.flags & TN_OP_ANY_SHAPES) && i < node->input_count; i++)
    if (!tn_shape_is_known(tn_graph_value(graph, node->inputs[i])->shape)) return false;
  return true;
}

/* After `check` has passed: fixes the step, unless it has to be checked on each run after all. */
static tn_status fix_step(tn_call *call, tn_step *step) {
  const tn_node *node = step->node;
  const tn_op_def *def = &node->use.op->def;
  const tn_findings *findings = call->findings;
  if (findings->needs_values && !(def->flags & TN_OP_ANY_SHAPES)) return TN_OK;
  for (size_t i = 0; i < node->output_count; i++) {
    step->allocates[i] = !(def->flags & TN_OP_MAKES_OUTPUTS) && tn_shape_is_known(call->outputs[i]->shape);
    if (step->allocates[i] && !tn_shape_equal(call->outputs[i]->shape, node->outputs[i]->shape)) return TN_OK;
  }
  if (node->output_count == 1 && findings->forwards[0] >= 0 && !node->is_stateful &&
      tn_shape_is_known(call->outputs[0]->shape) && tn_shape_equal(call->outputs[0]->shape, node->outputs[0]->shape)) {
    step->kind = TN_STEP_VIEW;
    step->forwarded = (uint32_t)findings->forwards[0];
  }
  if (call->given || (!call->kernel && node->output_count)) return TN_OK;
  call->stage = TN_STAGE_PREPARE;
  if (tn_run_stage(call, def->prepare)) return tn_run_blame(call->scope, call->use);
  step->kind = TN_STEP_FIXED;
  step->kernel = call->kernel;
  step->params = call->params;
  return TN_OK;
}

static tn_status check_ahead(tn_scope *s, tn_lowering *lowering, tn_plan *plan, tn_step *step,
                             uint32_t *spared_inputs) {
  if (step->node->is_feed) {
    step->kind = TN_STEP_VIEW;
    return TN_OK;
  }
  if (!can_check_ahead(plan->graph, step->node)) return TN_OK;
  tn_call call;
  tn_findings findings = {0};
  char *mark = s->work->temporary.next;
  tn_status status = tn_infer_begin(s, plan->graph, step->node, &plan->arena, &findings, &call);
  call.lowering = lowering;
  if (!status) {
    status = fix_step(&call, step);
  } else if (!tn_stops_lowering(status)) {
    /* The step stays dynamic, so the same check fails again, and is reported, if a run reaches it. */
    status = TN_OK;
  }
  tn_infer_end(&call);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  *spared_inputs = findings.spared_inputs;
  return status;
}

static tn_status add_step(tn_scope *s, tn_lowering *lowering, tn_plan *plan, const uint32_t *first_slots,
                          size_t index) {
  const tn_node *node = plan->graph->nodes.items[index];
  uint32_t *inputs = tn_arena_allocate(s, &plan->arena, node->input_count, sizeof *inputs);
  bool *allocates = tn_arena_zeroed(s, &plan->arena, node->output_count, sizeof *allocates);
  if (!inputs || !allocates) return tn_failure(s);
  for (size_t i = 0; i < node->input_count; i++) inputs[i] = first_slots[node->inputs[i].node] + node->inputs[i].output;
  tn_step *step = &plan->steps[plan->step_count++];
  *step = (tn_step){.node = node,
                    .kind = TN_STEP_DYNAMIC,
                    .inputs = inputs,
                    .input_count = node->input_count,
                    .first_output = first_slots[index],
                    .output_count = node->output_count,
                    .allocates = allocates,
                    .watched_by = node->wanted_by};
  step->watched_by |= watching(s, lowering, &node->use, node->first_watcher, true);
  if (step->watched_by) step->node_id = tn_context_new_ids(s->context, 1);
  plan->most_inputs = TN_MAX(plan->most_inputs, (size_t)node->input_count);
  uint32_t spared_inputs = 0;
  TN_TRY(tn_plan_before_step(s, plan, step));
  TN_TRY(check_ahead(s, lowering, plan, step, &spared_inputs));
  return tn_plan_after_step(s, plan, step, spared_inputs);
}

static bool is_step(const tn_scope *s, const tn_graph *graph, size_t index) {
  return index >= graph->inputs.count && tn_node_runs(s, graph->nodes.items[index]);
}

/* Numbers the values of the live nodes, and lets go of those of the dead. */
static tn_status number_slots(tn_scope *s, tn_plan *plan, uint32_t *first_slots) {
  const tn_graph *graph = plan->graph;
  size_t step_count = 0;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    tn_node *node = graph->nodes.items[i];
    while (node->is_dead && node->output_count) tn_recycle(s, node->outputs[--node->output_count]);
    first_slots[i] = (uint32_t)plan->slot_count;
    plan->slot_count += node->output_count;
    if (plan->slot_count > INT32_MAX)
      return tn_fail(s, TN_LIMIT_EXCEEDED, "graph '%s' has more than %d values", graph->name, INT32_MAX);
    step_count += is_step(s, graph, i);
  }
  plan->steps = tn_arena_allocate(s, &plan->arena, step_count, sizeof *plan->steps);
  plan->constants = tn_arena_zeroed(s, &plan->arena, plan->slot_count, sizeof *plan->constants);
  plan->results = tn_arena_zeroed(s, &plan->arena, graph->outputs.count, sizeof *plan->results);
  return plan->steps && plan->constants && plan->results ? TN_OK : tn_failure(s);
}

static tn_status add_steps(tn_scope *s, tn_lowering *lowering, tn_plan *plan, uint32_t *first_slots) {
  const tn_graph *graph = plan->graph;
  TN_TRY(number_slots(s, plan, first_slots));
  TN_TRY(tn_plan_start_constants(s, plan));
  for (size_t i = graph->inputs.count; i < graph->nodes.count; i++) {
    TN_TRY(tn_scope_poll(s));
    if (is_step(s, graph, i)) TN_TRY(add_step(s, lowering, plan, first_slots, i));
  }
  for (size_t i = graph->inputs.count; i < graph->nodes.count; i++) {
    const tn_node *node = graph->nodes.items[i];
    for (size_t j = 0; !is_step(s, graph, i) && j < node->output_count; j++)
      plan->constants[first_slots[i] + j] = node->outputs[j];
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    plan->results[i].slot = first_slots[graph->outputs.items[i].edge.node] + graph->outputs.items[i].edge.output;
  return tn_plan_arrange(s, plan);
}

static tn_status build(tn_scope *s, tn_lowering *lowering, tn_plan *plan) {
  for (const tn_pass *pass = s->context->passes; pass && *pass; pass++) {
    TN_TRY((*pass)(s, plan->graph));
    if (plan->graph->is_rewritten) tn_prune(plan->graph);
  }
  uint32_t *first_slots = tn_allocate(s, plan->graph->nodes.count, sizeof *first_slots);
  tn_status status = first_slots ? add_steps(s, lowering, plan, first_slots) : tn_failure(s);
  tn_free(s->context, first_slots);
  return status;
}

static tn_plan *make_plan(tn_scope *s, tn_lowering *lowering, const tn_graph *graph, const char *path, tn_list inputs) {
  tn_plan *plan = tn_object_new(s, &plan_class, sizeof *plan);
  if (!plan) return NULL;
  if (!lowering->root) lowering->root = plan;
  plan->root = lowering->root;
  plan->watchers = tn_watchers_retain(lowering->watchers);
  tn_lowering_options options = {path, lowering->freezer, lowering->watchers ? wanting_as_written : NULL, lowering};
  plan->graph = tn_graph_lower(s, graph, inputs, &options);
  if (plan->graph && !build(s, lowering, plan)) return plan;
  tn_release(plan);
  return NULL;
}

bool tn_plan_is_current(const tn_plan *plan) {
  tn_plan *root = plan->root;
  uint64_t epoch = atomic_load_explicit(&root->object.context->variable_epoch, memory_order_acquire);
  if (!root->frozen_count || atomic_load_explicit(&root->variable_epoch, memory_order_relaxed) == epoch) return true;
  for (size_t i = 0; i < root->frozen_count; i++)
    if (tn_variable_thaws(root->frozen[i].variable) != root->frozen[i].thaws) return false;
  atomic_store_explicit(&root->variable_epoch, epoch, memory_order_relaxed);
  return true;
}

static tn_plan *make_settled_plan(tn_scope *s, tn_lowering *lowering, const tn_graph *graph, tn_list specs) {
  for (;;) {
    uint64_t epoch = atomic_load(&s->context->variable_epoch);
    lowering->root = NULL;
    tn_plan *plan = make_plan(s, lowering, graph, "", specs);
    if (!plan) return NULL;
    tn_freezer *freezer = lowering->freezer;
    bool is_settled = tn_freezer_settle(freezer);
    if (is_settled) {
      plan->frozen_count = freezer->frozen.count;
      plan->frozen = tn_arena_copy(s, &plan->arena, freezer->frozen.items, plan->frozen_count, sizeof *plan->frozen);
      atomic_init(&plan->variable_epoch, epoch);
      if (plan->frozen) return plan;
    }
    tn_release(plan);
    if (is_settled) return NULL;
  }
}

/* The shapes of `inputs`, with what the graph says that its resources hold. In temporary memory. */
static tn_tensor **specs_of(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  tn_tensor **specs = tn_arena_allocate(s, &s->work->temporary, inputs.count, sizeof *specs);
  for (size_t i = 0; specs && i < inputs.count; i++) {
    specs[i] = tn_spec_like(s, graph->inputs.items[i].spec, inputs.items[i]->shape);
    if (!tn_arena_adopt(s, &s->work->temporary, specs[i])) return NULL;
  }
  return specs;
}

tn_plan *tn_plan_new(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_watchers *watchers, uint64_t mask) {
  tn_freezer freezer = {.assignments.runs_foreign_code = mask != 0};
  tn_lowering lowering = {mask ? watchers : NULL, mask, .freezer = &freezer};
  for (size_t i = 0; i < graph->inputs.count; i++)
    lowering.shapes_vary |= !tn_shape_is_known(graph->inputs.items[i].spec->shape);
  char *mark = s->work->temporary.next;
  /* Checks and folds that fail on the way are no failure of the plan. */
  tn_saved_error error;
  tn_error_save(s, &error);
  tn_tensor **specs = specs_of(s, graph, inputs);
  tn_plan *plan = specs ? make_settled_plan(s, &lowering, graph, (tn_list){inputs.count, specs}) : NULL;
  if (plan)
    tn_error_restore(s, &error);
  else
    tn_error_drop(&error);
  tn_freezer_free(s->context, &freezer);
  tn_arena_rewind(s->context, &s->work->temporary, mark);
  return plan;
}

static tn_lowering lowering_of(const tn_call *call) {
  const tn_workspace *work = call->scope->work;
  if (call->lowering) return *call->lowering;
  /* The op is prepared as it runs: the callbacks are the scope's, and variables are left alone. */
  return (tn_lowering){work->watchers, tn_watchers_from(work->watchers, work->first_watcher), .freezer = NULL};
}

/* The lowering that the bodies of a call are part of. */
static tn_lowering lowering_of_bodies(const tn_call *call) {
  tn_lowering lowering = lowering_of(call);
  if (call->use->op->def.flags & TN_OP_CLOSED_BODIES) {
    lowering.mask &= lowering.watchers ? lowering.watchers->opening_bodies : 0;
    lowering.freezer = NULL;
  }
  return lowering;
}

struct tn_branch_plan {
  _Atomic(tn_plan *) plan; /* NULL while it waits */
  const tn_graph *body;
  const char *path;
  tn_list inputs;
  tn_lowering lowering;
};

static tn_status describe_body(tn_call *call, const char *attr_name, size_t item, tn_list inputs, tn_branch_plan *b) {
  tn_scope *s = call->scope;
  const tn_attr *attr = tn_call_attr(call, attr_name);
  const char *label = tn_body_label(s, call->arena, call->use->op, attr, item);
  b->body = ((tn_graph *const *)tn_attr_values(attr))[item];
  b->path = label ? tn_body_path(s, call->arena, call->use->name, label) : NULL;
  b->inputs = inputs;
  b->lowering = lowering_of_bodies(call);
  if (b->lowering.root && !b->lowering.is_late) b->lowering.root->body_count++;
  return b->path ? TN_OK : tn_failure(s);
}

/* Checks and folds that fail on the way are no failure of the op, which may be running. */
static tn_plan *plan_body(tn_scope *s, const tn_branch_plan *b) {
  tn_lowering lowering = b->lowering;
  tn_saved_error error;
  tn_error_save(s, &error);
  tn_plan *plan = make_plan(s, &lowering, b->body, b->path, b->inputs);
  if (plan)
    tn_error_restore(s, &error);
  else
    tn_error_drop(&error);
  return plan;
}

tn_plan *tn_call_plan_body(tn_call *call, const char *attr_name, size_t item, tn_list inputs) {
  tn_branch_plan b;
  if (describe_body(call, attr_name, item, inputs, &b)) return NULL;
  return tn_arena_adopt(call->scope, call->arena, plan_body(call->scope, &b));
}

static void release_branch(void *branch) { tn_release(atomic_load(&((tn_branch_plan *)branch)->plan)); }

tn_branch_plan *tn_call_plan_branch(tn_call *call, const char *attr_name, size_t item, tn_list inputs) {
  tn_scope *s = call->scope;
  tn_branch_plan *b = tn_arena_zeroed(s, call->arena, 1, sizeof *b);
  if (!b || describe_body(call, attr_name, item, inputs, b) || tn_call_defer(call, b, release_branch)) return NULL;
  tn_lowering *lowering = &b->lowering;
  if (!lowering->root || (!lowering->is_late && lowering->root->body_count <= MOST_BODIES_PLANNED_AHEAD))
    return tn_branch_plan_get(s, b) ? b : NULL;
  /* Nothing is known of what it will assign. */
  if (lowering->freezer && b->body->is_stateful) lowering->freezer->assignments.has_unknown_handle = true;
  *lowering = (tn_lowering){lowering->watchers, lowering->mask, .root = lowering->root, .is_late = true};
  b->inputs.items = tn_arena_copy(s, call->arena, inputs.items, inputs.count, sizeof *inputs.items);
  return b->inputs.items ? b : NULL;
}

tn_plan *tn_branch_plan_get(tn_scope *s, tn_branch_plan *branch) {
  tn_plan *first = atomic_load_explicit(&branch->plan, memory_order_acquire);
  if (first) return first;
  tn_plan *made = plan_body(s, branch);
  if (!made || atomic_compare_exchange_strong(&branch->plan, &first, made)) return made;
  tn_release(made);
  return first;
}

bool tn_call_opens_bodies(const tn_call *call) { return lowering_of_bodies(call).mask != 0; }

tn_status tn_call_watch_plan(tn_call *call, const tn_graph *graph, tn_list inputs, tn_plan **plan) {
  tn_lowering lowering = lowering_of(call);
  if (lowering.mask) lowering.mask &= lowering.watchers->seeing_inner_steps & lowering.watchers->as_planned;
  if (!lowering.mask) return TN_OK;
  tn_scope *s = call->scope;
  *plan = tn_arena_adopt(s, call->arena, tn_plan_new(s, graph, inputs, lowering.watchers, lowering.mask));
  return *plan ? TN_OK : tn_failure(s);
}

bool tn_call_shapes_vary(const tn_call *call) { return call->lowering && call->lowering->shapes_vary; }
