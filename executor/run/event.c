/* What a hook can read and set. */
#include "executor/run/event.h"
#include "executor/run/trace.h"

enum { IDS_TAKEN_AT_ONCE = 1024 };

tn_status tn_event_clean_up(tn_event *event, tn_status status) {
  if (event->child) tn_scope_leave(event->child);
  if (event->was_cut_short) status = tn_fail(event->scope, TN_OUT_OF_MEMORY, "out of memory for what a hook asked for");
  event->child = NULL;
  event->was_cut_short = false;
  return status;
}

void tn_event_announce_failure(tn_event *event, tn_moment moment, uint64_t mask, tn_status status) {
  event->status = status;
  for (mask &= event->watchers->having[moment]; mask; mask &= mask - 1) {
    tn_saved_error error;
    uint64_t one = mask & -mask;
    tn_error_save(event->scope, &error);
    tn_event_announce(event, moment, &one); /* a hook that fails here must not hide the first failure */
    tn_error_restore(event->scope, &error);
  }
}

const char *tn_event_op_type(const tn_event *event) { return event->use->op_type; }
const char *tn_event_name(const tn_event *event) { return event->use->name; }
tn_list tn_event_inputs(const tn_event *event) { return event->inputs; }
const tn_graph *tn_event_graph(const tn_event *event) { return event->graph; }

uint64_t tn_event_call(const tn_event *event) { return event->scope->work->call; }
int64_t tn_event_turn(const tn_event *event) { return event->scope->work->turn; }
tn_status tn_event_status(const tn_event *event) { return event->status; }
tn_watcher *tn_event_watcher(const tn_event *event) { return event->watcher; }

uint64_t tn_event_node_id(const tn_event *event) {
  const tn_op_use *use = event->use;
  if (event->graph || !event->is_verified || use->attrs.count || *use->name || event->inputs.count > 4)
    return event->node_id;
  /* Such an op's attrs follow from the types of its inputs. The context's own numbers never get this high. */
  uint64_t id = UINT64_C(1) << 62 | (uint64_t)use->op->number << 20;
  for (size_t i = 0; i < event->inputs.count; i++) id |= (uint64_t)event->inputs.items[i]->dtype << 5 * i;
  return id;
}

tn_attrs tn_event_attrs(const tn_event *event) {
  tn_attrs attrs = event->use->attrs;
  /* A node's are complete; an eager op's are completed only for whoever asks. */
  if (!event->graph && event->is_verified &&
      tn_op_complete_attrs(event->scope, &event->scope->work->temporary, event->use, event->inputs, &attrs))
    ((tn_event *)event)->was_cut_short = true;
  return attrs;
}

tn_list tn_event_outputs(const tn_event *event) {
  if (event->has_outputs) return (tn_list){event->output_count, event->outputs};
  if (event->moment != TN_BEFORE) return TN_NO_TENSORS;
  if (event->expected) return (tn_list){event->output_count, event->expected};
  /* The outputs are allocated but unfilled, so the hook is shown specs of them. */
  tn_scope *s = event->scope;
  tn_tensor **specs = tn_arena_allocate(s, &s->work->temporary, event->output_count, sizeof *specs);
  for (size_t i = 0; specs && i < event->output_count; i++) {
    tn_dtype dtype = tn_op_output_dtype(event->use, event->inputs, i);
    specs[i] = tn_spec_new(s, dtype, tn_tensor_shape(event->outputs[i]), NULL, NULL);
    if (!tn_arena_adopt(s, &s->work->temporary, specs[i])) specs = NULL;
  }
  if (!specs) ((tn_event *)event)->was_cut_short = true;
  return (tn_list){specs ? event->output_count : 0, specs};
}

uint64_t tn_event_value_id(const tn_event *event, const tn_tensor *value) {
  if (!value || !value->data) return 0;
  tn_tensor *tensor = (tn_tensor *)value;
  uint64_t id = atomic_load_explicit(&tensor->id, memory_order_relaxed);
  if (id) return id;
  tn_workspace *work = event->scope->work;
  if (work->next_id == work->id_end) {
    work->next_id = tn_context_new_ids(event->scope->context, IDS_TAKEN_AT_ONCE);
    work->id_end = work->next_id + IDS_TAKEN_AT_ONCE;
  }
  /* Another thread may be numbering the same tensor, unless this op has just made it. */
  if (event->has_outputs && event->output_count && event->outputs[0] == tensor && event->moment == TN_AFTER &&
      atomic_load_explicit(&tensor->object.references, memory_order_acquire) == 1) {
    atomic_store_explicit(&tensor->id, work->next_id, memory_order_relaxed);
    return work->next_id++;
  }
  return atomic_compare_exchange_strong(&tensor->id, &id, work->next_id) ? work->next_id++ : id;
}

tn_scope *tn_event_scope(const tn_event *sent) {
  tn_event *event = (tn_event *)sent;
  if (event->child) return event->child;
  event->child = tn_scope_child(event->scope);
  if (event->child && event->moment == TN_TRACED) event->child->trace = event->scope->trace;
  return event->child;
}

static tn_dtype output_dtype(const tn_event *event, size_t i) {
  if (event->outputs[i]) return event->outputs[i]->dtype;
  return event->expected ? event->expected[i]->dtype : tn_op_output_dtype(event->use, event->inputs, i);
}

static tn_status check_replacement(const tn_event *event, size_t i, const tn_tensor *tensor) {
  tn_scope *s = event->scope;
  if (!tensor) return tn_fail_null(s, "a replacement");
  if (!tensor->data && !(event->moment == TN_TRACED && tensor->is_symbolic))
    return tn_fail(s, TN_INVALID_ARGUMENT, "the replacement of output %zu has no value", i);
  tn_dtype dtype = output_dtype(event, i);
  tn_shape shape = tn_tensor_shape(event->outputs[i]);
  if (event->expected && !tn_shape_compatible(event->expected[i]->shape, tensor->shape))
    shape = event->expected[i]->shape;
  if (tensor->dtype == dtype && tn_shape_compatible(shape, tensor->shape)) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "output %zu is %s%s, and cannot be replaced by %s%s", i, tn_dtype_name(dtype),
                 TN_SHAPE_TEXT(shape), tn_dtype_name(tensor->dtype), TN_SHAPE_TEXT(tensor->shape));
}

/* A symbolic replacement, with all that was known of the shape of what it replaces. */
static tn_tensor *inherit_shape(const tn_event *event, const tn_tensor *old, tn_tensor *tensor) {
  if (tn_shape_covers(old->shape, tensor->shape)) return tensor;
  tn_attr shape = tn_attr_shape(NULL, old->shape);
  tn_op_use use = tn_role_use(event->scope->context, TN_ROLE_ENSURE_SHAPE, NULL, &shape);
  return tn_issue(tn_event_scope(event), &use, TN_LIST(tensor), 1, &tensor) ? NULL : tensor;
}

tn_status tn_event_set_outputs(const tn_event *sent, tn_list outputs) {
  tn_event *event = (tn_event *)sent;
  tn_scope *s = event->scope;
  if (event->moment > TN_AFTER)
    return tn_fail(s, TN_FAILED_PRECONDITION, "only the hooks traced, before and after can set outputs");
  if (event->watcher->callback.flags & TN_CALLBACK_BORROWS)
    return tn_fail(s, TN_FAILED_PRECONDITION, "a callback with TN_CALLBACK_BORROWS cannot set outputs");
  if (outputs.count != event->output_count)
    return tn_fail(s, TN_INVALID_ARGUMENT, "there are %zu outputs to set, not %zu", event->output_count, outputs.count);
  for (size_t i = 0; i < outputs.count; i++) TN_TRY(check_replacement(event, i, outputs.items[i]));
  /* The list may be, or may reorder, the event's own. */
  tn_tensor **chosen = tn_arena_copy(s, &s->work->temporary, outputs.items, outputs.count, sizeof *chosen);
  if (!chosen) return tn_failure(s);
  for (size_t i = 0; event->moment == TN_TRACED && i < outputs.count; i++) {
    chosen[i] = inherit_shape(event, event->outputs[i], chosen[i]);
    if (!chosen[i]) return tn_failure(s);
  }
  for (size_t i = 0; i < outputs.count; i++) {
    if (chosen[i]->is_lent) chosen[i] = tn_arena_adopt(s, &s->work->temporary, tn_tensor_keep(s, chosen[i]));
    if (!chosen[i]) return tn_failure(s);
  }
  /* What the hook has read stays valid until it returns. */
  for (size_t i = 0; i < outputs.count; i++) TN_TRY(tn_arena_hold(s, &s->work->temporary, event->outputs[i]));
  for (size_t i = 0; i < outputs.count; i++) {
    tn_release(event->outputs[i]);
    event->outputs[i] = tn_retain(chosen[i]);
  }
  event->has_outputs = true;
  return TN_OK;
}

tn_status tn_event_set_filter(const tn_event *event, uint64_t filter) {
  if (event->moment != TN_BEGIN)
    return tn_fail(event->scope, TN_FAILED_PRECONDITION, "only the hook begin can set a filter");
  event->watcher->filter = filter;
  return TN_OK;
}
