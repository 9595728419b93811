/* Runs the steps of a plan. */
#include "executor/run/steps.h"
#include "executor/run/watched.h"
#include "executor/tensor/small.h"
#include <string.h>

static size_t head_bytes(const tn_plan *plan) {
  return sizeof(tn_frame) + plan->place_count * sizeof(tn_tensor) +
         (plan->slot_count + plan->most_inputs) * sizeof(void *);
}

size_t tn_frame_bytes(const tn_plan *plan) { return head_bytes(plan) + TN_ALIGNMENT + plan->reserved_bytes; }

static tn_frame *lay_out(tn_scope *s, tn_plan *plan, tn_frame *frame) {
  frame->plan = plan;
  frame->lasting = NULL;
  frame->donor = (tn_donor){0};
  frame->slots = (tn_tensor **)(frame->places + plan->place_count);
  frame->inputs = frame->slots + plan->slot_count;
  memcpy(frame->slots, plan->constants, plan->slot_count * sizeof *frame->slots);
  char *memory = (char *)frame + head_bytes(plan);
  memory += -(uintptr_t)memory & (TN_ALIGNMENT - 1);
  for (size_t i = 0; i < plan->place_count; i++) {
    const tn_place *place = &plan->places[i];
    frame->slots[place->slot] = &frame->places[i];
    frame->places[i] = (tn_tensor){.object = {&tn_tensor_class, s->context, 1},
                                   .data = memory + place->offset,
                                   .count = place->spec->count,
                                   .shape = place->spec->shape,
                                   .dtype = place->spec->dtype};
  }
  return frame;
}

typedef struct tn_lasting {
  struct tn_lasting *next;
  const tn_op_use *use;
} tn_lasting;

void *tn_call_lasting_memory(tn_call *call, size_t bytes) {
  tn_lasting **at = &call->frame->lasting;
  while (*at && (*at)->use != call->use) at = &(*at)->next;
  if (!*at && !(*at = tn_allocate_zeroed(call->scope, 1, sizeof **at + TN_ALIGNMENT + bytes))) return NULL;
  (*at)->use = call->use;
  char *memory = (char *)(*at + 1);
  return memory + (-(uintptr_t)memory & (TN_ALIGNMENT - 1));
}

static tn_frame *new_frame(tn_scope *s, tn_plan *plan, size_t bytes) {
  tn_frame *frame = tn_allocate(s, 1, bytes);
  if (!frame) return NULL;
  frame->bytes = bytes;
  return lay_out(s, plan, frame);
}

tn_frame *tn_frame_remake(tn_scope *s, tn_plan *plan, tn_frame *idle) {
  size_t bytes = tn_frame_bytes(plan);
  if (bytes <= idle->bytes) return lay_out(s, plan, idle);
  /* A sequence that has grown will grow again. */
  size_t grown = TN_MIN(idle->bytes + idle->bytes / 4, s->context->options.max_bytes);
  tn_frame_free(idle);
  return new_frame(s, plan, TN_MAX(bytes, grown));
}

void tn_frame_free(tn_frame *frame) {
  if (!frame) return;
  for (tn_lasting *next; frame->lasting; frame->lasting = next) {
    next = frame->lasting->next;
    tn_free(frame->plan->object.context, frame->lasting);
  }
  tn_free(frame->plan->object.context, frame);
}

tn_frame *tn_frame_take(tn_scope *s, tn_plan *plan) {
  for (size_t i = 0; i < TN_SPARE_FRAMES; i++) {
    if (!atomic_load_explicit(&plan->spare_frames[i], memory_order_relaxed)) continue;
    tn_frame *frame = atomic_exchange(&plan->spare_frames[i], NULL);
    if (frame) return frame;
  }
  return new_frame(s, plan, tn_frame_bytes(plan));
}

void tn_frame_set_donor(tn_frame *frame, tn_donor donor) { frame->donor = donor; }

void tn_frame_return(tn_frame *frame) {
  if (frame) frame->donor = (tn_donor){0};
  for (size_t i = 0; frame && i < TN_SPARE_FRAMES; i++) {
    tn_frame *none = NULL;
    if (atomic_compare_exchange_strong(&frame->plan->spare_frames[i], &none, frame)) return;
  }
  tn_frame_free(frame);
}

static inline tn_status allocate_outputs(tn_call *call, const tn_step *step) {
  for (size_t i = 0; i < step->output_count; i++) {
    if (!step->allocates[i]) continue;
    const tn_tensor *spec = call->expected[i];
    call->outputs[i] = tn_tensor_new(call->scope, spec->dtype, spec->shape);
    if (!call->outputs[i]) return tn_failure(call->scope);
    call->outputs[i]->is_pending = true;
  }
  return TN_OK;
}

static tn_status pass_on(tn_call *call, const tn_step *step) {
  const tn_tensor *input = call->inputs[step->forwarded];
  call->kernel = NULL;
  if (call->outputs[0]) return TN_OK; /* it shares the input's place */
  call->outputs[0] =
      step->node->is_feed ? tn_retain(input) : tn_tensor_view(call->scope, input, 0, call->expected[0]->shape);
  return call->outputs[0] ? TN_OK : tn_failure(call->scope);
}

static inline tn_status start_outputs(tn_call *call, const tn_step *step) {
  if (step->kind == TN_STEP_FIXED) return allocate_outputs(call, step);
  return step->kind == TN_STEP_VIEW ? pass_on(call, step) : tn_run_check(call);
}

static inline void describe_step(tn_event *event, const tn_step *step) {
  event->inputs.count = step->input_count;
  event->graph = step->node->origin;
  event->node_id = step->node_id;
}

static inline tn_status run_small_step(tn_call *call, const tn_step *step, tn_event *event) {
  call->expected = step->node->outputs;
  tn_tensor *output = tn_small_new(call->scope, call->expected[0]);
  call->outputs[0] = output;
  tn_status status = TN_OUT_OF_MEMORY;
  if (TN_LIKELY(output)) {
    output->is_pending = true;
    TN_NOTE_RUN(call);
    status = tn_run_stage(call, step->kernel);
    call->outputs[0]->is_pending = false;
  }
  if (!step->watched_by) return TN_LIKELY(!status) ? TN_OK : tn_run_blame(call->scope, call->use);
  describe_step(event, step);
  tn_run_describe(call, event);
  return tn_run_announce(event, step->watched_by, status);
}

static __attribute__((noinline)) tn_status run_step(tn_call *call, const tn_step *step, tn_event *event) {
  const tn_node *node = step->node;
  call->expected = node->outputs;
  call->frame->step = step;
  call->kernel = step->kernel;
  call->given = 0;
  tn_status status = start_outputs(call, step);
  if (step->watched_by) {
    describe_step(event, step);
    if (node->is_feed) event->inputs.count = 0;
    status = tn_run_watched(call, event, step->watched_by, status);
  } else if (TN_UNLIKELY(status || tn_run_kernel(call))) {
    status = tn_run_blame(call->scope, call->use);
  }
  call->stage = TN_STAGE_KERNEL;
  return status;
}

static __attribute__((cold, noinline)) tn_status abandon(tn_scope *s, tn_frame *frame, tn_status status) {
  const tn_plan *plan = frame->plan;
  for (size_t slot = 0; slot < plan->slot_count; slot++) {
    if (!plan->is_counted[slot]) continue;
    tn_recycle(s, frame->slots[slot]);
    frame->slots[slot] = NULL;
  }
  return status;
}

tn_status tn_frame_run(tn_scope *s, tn_frame *frame, tn_tensor *const *inputs, tn_tensor **outputs) {
  const tn_plan *plan = frame->plan;
  tn_tensor **slots = frame->slots, **gathered = frame->inputs;
  tn_workspace *work = s->work;
  for (size_t i = 0, count = plan->graph->inputs.count; i < count; i++) slots[i] = inputs[i];
  for (size_t i = 0; i < plan->watched_places.count; i++) atomic_init(&slots[plan->watched_places.items[i]]->id, 0);

  char *mark = work->temporary.next;
  uint64_t serial = work->error_serial;
  tn_call call; /* what differs from step to step is set there */
  call.uncounted = NULL;
  call.frame = frame;
  call.inputs = gathered;
  call.scope = s;
  call.arena = &work->temporary;
  call.child = NULL;
  call.stage = TN_STAGE_KERNEL;
  call.findings = NULL;
  call.lowering = NULL;
  tn_event event;
  event.uncounted = NULL;
  event.scope = s;
  event.watchers = plan->watchers;
  event.inputs.items = gathered;
  event.child = NULL;
  event.status = TN_OK;
  event.was_cut_short = false;

  for (const tn_step *step = plan->steps, *end = step + plan->step_count; step < end; step++) {
    tn_status status = tn_scope_poll(s);
    if (TN_UNLIKELY(status)) return abandon(s, frame, status);
    for (size_t i = 0; i < step->input_count; i++) gathered[i] = slots[step->inputs[i]];
    call.input_count = step->input_count;
    call.outputs = slots + step->first_output;
    call.output_count = step->output_count;
    call.params = step->params;
    call.use = &step->node->use;
    if (TN_LIKELY(step->kind == TN_STEP_PLACED)) {
      call.expected = NULL;
      TN_NOTE_RUN(&call);
      status = step->kernel(&call);
      if (TN_UNLIKELY(status)) {
        tn_fail_unexplained(s, status, serial, "the op");
        tn_run_blame(s, call.use);
      }
    } else if (step->kind == TN_STEP_SMALL) {
      status = run_small_step(&call, step, &event);
    } else {
      status = run_step(&call, step, &event);
    }
    tn_run_clean_up(&call, mark);
    if (TN_UNLIKELY(status)) return abandon(s, frame, status);
    for (size_t i = 0; i < step->release_count; i++) {
      tn_small_recycle(s, slots[step->releases[i]]);
      slots[step->releases[i]] = NULL;
    }
  }
  for (size_t i = 0, count = plan->graph->outputs.count; i < count; i++) {
    tn_result result = plan->results[i];
    outputs[i] = slots[result.slot];
    if (result.is_moved)
      slots[result.slot] = NULL;
    else
      tn_retain(outputs[i]);
  }
  return TN_OK;
}
