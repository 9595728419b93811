/* Decides where each value of a plan lives. One that only borrowing kernels touch gets a place in the frame, shared by
 * lifetime. Any other is a counted tensor, released after its last reader. */
#include "executor/run/steps.h"
#include "executor/tensor/small.h"

enum { NO_LIFETIME = -1 };

typedef struct value {
  uint32_t last_step;
  int32_t lifetime;
  bool is_exposed; /* something may retain it */
  bool is_result, is_watched;
} value;

typedef struct arranger {
  tn_scope *s;
  tn_plan *plan;
  value *values;
  TN_VECTOR(tn_lifetime) lifetimes;
} arranger;

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): a value has a lifetime only once that is in the list */
static bool hooks_may_keep(const tn_plan *plan, const tn_step *step) {
  return step->watched_by && step->watched_by & ~plan->watchers->borrowing;
}

static bool hooks_read_inputs_later(const tn_plan *plan, const tn_step *step) {
  return step->watched_by && step->watched_by & (plan->watchers->having[TN_AFTER] | plan->watchers->having[TN_FAILED]);
}

static bool only_borrows(const tn_plan *plan, const tn_step *step) {
  return step->kind == TN_STEP_FIXED && step->node->use.op->def.flags & TN_OP_BORROWS && !hooks_may_keep(plan, step);
}

static void find_uses(arranger *a) {
  const tn_plan *plan = a->plan;
  for (size_t i = 0; i < plan->slot_count; i++) a->values[i].lifetime = NO_LIFETIME;
  for (size_t i = 0; i < plan->graph->outputs.count; i++) {
    value *result = &a->values[plan->results[i].slot];
    result->is_exposed = result->is_result = true;
  }
  for (uint32_t at = (uint32_t)plan->step_count; at--;) {
    const tn_step *step = &plan->steps[at];
    bool exposes = step->kind == TN_STEP_VIEW ? hooks_may_keep(plan, step) || a->values[step->first_output].is_exposed
                                              : !only_borrows(plan, step);
    for (size_t i = 0; i < step->input_count + step->output_count; i++) {
      value *touched = &a->values[i < step->input_count ? step->inputs[i] : step->first_output + i - step->input_count];
      touched->is_exposed |= exposes;
      touched->is_watched |= step->watched_by != 0;
      touched->last_step = TN_MAX(touched->last_step, at);
    }
  }
}

static void join(arranger *a, uint32_t slot, int32_t lifetime) {
  a->values[slot].lifetime = lifetime;
  a->lifetimes.items[lifetime].last = TN_MAX(a->lifetimes.items[lifetime].last, a->values[slot].last_step);
}

/* The memory of an input that dies at this step, if the step can write its output over it. */
static int32_t lifetime_to_overwrite(const arranger *a, const tn_step *step, uint32_t at) {
  const tn_tensor *output = step->node->outputs[0];
  for (size_t i = 0; step->node->use.op->def.flags & TN_OP_IN_PLACE && i < step->input_count; i++) {
    const tn_tensor *input = tn_graph_value(a->plan->graph, step->node->inputs[i]);
    int32_t lifetime = a->values[step->inputs[i]].lifetime;
    if (lifetime != NO_LIFETIME && a->lifetimes.items[lifetime].last == at && input->count == output->count &&
        tn_tensor_bytes(input) == tn_tensor_bytes(output))
      return lifetime;
  }
  return NO_LIFETIME;
}

static tn_status place_outputs(arranger *a, tn_step *step, uint32_t at) {
  size_t placed = 0;
  for (uint32_t i = 0; i < step->output_count; i++) {
    const tn_tensor *spec = step->node->outputs[i];
    uint32_t slot = step->first_output + i;
    if (!step->allocates[i] || a->values[slot].is_exposed || !tn_dtype_in(spec->dtype, TN_PLAIN) ||
        spec->count > a->s->context->options.max_bytes / tn_dtype_sizes[spec->dtype])
      continue;
    int32_t lifetime = i || hooks_read_inputs_later(a->plan, step) ? NO_LIFETIME : lifetime_to_overwrite(a, step, at);
    if (lifetime == NO_LIFETIME) {
      lifetime = (int32_t)a->lifetimes.count;
      TN_TRY(TN_PUSH(a->s, &a->lifetimes, (tn_lifetime){tn_round_up(tn_tensor_bytes(spec), TN_ALIGNMENT), 0, at, at}));
    }
    join(a, slot, lifetime);
    step->allocates[i] = false;
    placed++;
  }
  if (placed == step->output_count && step->kernel && !step->watched_by) step->kind = TN_STEP_PLACED;
  return TN_OK;
}

static bool is_small(const tn_plan *plan, const tn_step *step) {
  return step->kind == TN_STEP_FIXED && step->node->use.op->def.flags & TN_OP_BORROWS && step->output_count == 1 &&
         step->allocates[0] && tn_is_small(step->node->outputs[0]) &&
         !(step->watched_by && step->watched_by & plan->watchers->having[TN_BEFORE]);
}

static bool is_alias(const arranger *a, const tn_step *step) {
  return step->kind == TN_STEP_VIEW && a->values[step->inputs[step->forwarded]].lifetime != NO_LIFETIME;
}

static tn_status measure_most_live(arranger *a) {
  tn_plan *plan = a->plan;
  size_t *changes = tn_allocate_zeroed(a->s, plan->step_count + 1, sizeof *changes), live = 0;
  if (!changes) return tn_failure(a->s);
  for (size_t i = 0; i < a->lifetimes.count; i++) {
    changes[a->lifetimes.items[i].first] += a->lifetimes.items[i].bytes;
    changes[a->lifetimes.items[i].last + 1] -= a->lifetimes.items[i].bytes;
  }
  for (size_t i = 0; i < plan->step_count; i++) {
    live += changes[i];
    plan->most_live_bytes = TN_MAX(plan->most_live_bytes, live);
  }
  tn_free(a->s->context, changes);
  return TN_OK;
}

static tn_status list_places(arranger *a) {
  tn_plan *plan = a->plan;
  size_t count = 0;
  for (size_t i = 0; i < plan->slot_count; i++) count += a->values[i].lifetime != NO_LIFETIME;
  plan->places = tn_arena_allocate(a->s, &plan->arena, count, sizeof *plan->places);
  plan->is_counted = tn_arena_zeroed(a->s, &plan->arena, plan->slot_count, sizeof *plan->is_counted);
  if (!plan->places || !plan->is_counted) return tn_failure(a->s);
  for (const tn_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    for (uint32_t i = 0; i < step->output_count; i++) {
      uint32_t slot = step->first_output + i;
      int32_t lifetime = a->values[slot].lifetime;
      if (lifetime != NO_LIFETIME && a->values[slot].is_watched) TN_TRY(TN_PUSH(a->s, &plan->watched_places, slot));
      if (lifetime == NO_LIFETIME)
        plan->is_counted[slot] = true;
      else
        plan->places[plan->place_count++] =
            (tn_place){slot, step->node->outputs[i], a->lifetimes.items[lifetime].offset};
    }
  return TN_OK;
}

static bool is_released(const arranger *a, size_t slot) {
  return a->plan->is_counted[slot] && !a->values[slot].is_result;
}

static tn_status list_releases(arranger *a) {
  tn_plan *plan = a->plan;
  size_t count = 0;
  for (size_t slot = 0; slot < plan->slot_count; slot++) {
    if (!is_released(a, slot)) continue;
    plan->steps[a->values[slot].last_step].release_count++;
    count++;
  }
  uint32_t *releases = tn_arena_allocate(a->s, &plan->arena, count, sizeof *releases);
  if (!releases) return tn_failure(a->s);
  for (tn_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    step->releases = releases;
    releases += step->release_count;
    step->release_count = 0;
  }
  for (uint32_t slot = 0; slot < plan->slot_count; slot++) {
    if (!is_released(a, slot)) continue;
    tn_step *step = &plan->steps[a->values[slot].last_step];
    step->releases[step->release_count++] = slot;
  }
  /* A value that is several results is moved to the last of them. */
  for (size_t i = plan->graph->outputs.count; i--;) {
    value *result = &a->values[plan->results[i].slot];
    plan->results[i].is_moved = plan->is_counted[plan->results[i].slot] && result->is_result;
    result->is_result = false;
  }
  return TN_OK;
}

static tn_status list_last_readers(arranger *a) {
  tn_plan *plan = a->plan;
  plan->last_readers = tn_arena_zeroed(a->s, &plan->arena, plan->graph->inputs.count, sizeof *plan->last_readers);
  if (!plan->last_readers) return tn_failure(a->s);
  for (size_t slot = 0; plan->step_count && slot < plan->graph->inputs.count; slot++)
    if (!a->values[slot].is_result) plan->last_readers[slot] = plan->steps[a->values[slot].last_step].node;
  return TN_OK;
}

static tn_status arrange(arranger *a) {
  tn_plan *plan = a->plan;
  find_uses(a);
  for (uint32_t at = 0; at < plan->step_count; at++) {
    tn_step *step = &plan->steps[at];
    if (only_borrows(plan, step))
      TN_TRY(place_outputs(a, step, at));
    else if (is_alias(a, step))
      join(a, step->first_output, a->values[step->inputs[step->forwarded]].lifetime);
    if (is_small(plan, step)) step->kind = TN_STEP_SMALL;
  }
  TN_TRY(measure_most_live(a));
  tn_lifetimes all = {a->lifetimes.items, a->lifetimes.count, plan->step_count};
  TN_TRY(tn_pack_lifetimes(a->s, &all, plan->most_live_bytes, &plan->reserved_bytes));
  TN_TRY(list_places(a));
  TN_TRY(list_last_readers(a));
  TN_TRY(list_releases(a));
  size_t kept = 0;
  for (size_t i = 0; i < plan->step_count; i++)
    if (!is_alias(a, &plan->steps[i]) || plan->steps[i].watched_by || plan->steps[i].release_count)
      plan->steps[kept++] = plan->steps[i];
  plan->step_count = kept;
  return TN_OK;
}

tn_status tn_plan_arrange(tn_scope *s, tn_plan *plan) {
  arranger a = {.s = s, .plan = plan, .values = tn_allocate_zeroed(s, plan->slot_count, sizeof(value))};
  tn_status status = a.values ? arrange(&a) : tn_failure(s);
  tn_free(s->context, a.values);
  tn_free(s->context, a.lifetimes.items);
  return status;
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */
