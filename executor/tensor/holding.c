/* A scope's references, and letting go of them. The blocks of its tensors stay with it, for the next ones. */
#include "executor/tensor/tensor.h"
#include <string.h>

/* Latest first, and one at a time: a destructor may use the scope. */
static void drop_values(tn_scope *s) {
  while (s->values.count) tn_recycle(s, s->values.items[--s->values.count]);
}

static void drop_everything(tn_scope *s) {
  while (s->remove_watchers || s->values.count || s->kept.count) {
    if (s->remove_watchers) s->remove_watchers(s);
    drop_values(s);
    if (s->kept.count) tn_release(s->kept.items[--s->kept.count]);
  }
}

static void forget_plans(tn_scope *s) {
  if (s->work->forget_plans) s->work->forget_plans(s);
}

void tn_scope_free(tn_scope *s) {
  if (!s || s->is_child) return;
  forget_plans(s);
  drop_everything(s);
  for (size_t i = 0; i < TN_RECENT_TRACES; i++) tn_release(s->work->recent_traces[i]);
  tn_free_spare_tensors(s->context, s->work);
  tn_scope_free_empty(s);
}

void tn_scope_reset(tn_scope *s) {
  if (!s || s->work->depth) return;
  drop_values(s);
  s->work->error_code = TN_OK;
  s->work->has_next_name = false;
}

void tn_scope_leave(tn_scope *child) {
  child->trace = NULL;
  drop_everything(child);
  child->work->depth -= child->counts_depth;
  child->counts_depth = false;
  child->next_idle = child->work->idle_children;
  child->work->idle_children = child;
}

void *tn_scope_hold(tn_scope *s, const void *object) {
  if (!s || !object) {
    tn_fail_null(s, "the object");
    return NULL;
  }
  if (!((const tn_object *)object)->type) {
    tn_fail(s, TN_INVALID_ARGUMENT, "the object to hold is not a counted one");
    return NULL;
  }
  const tn_tensor *tensor = tn_object_as(object, &tn_tensor_class);
  bool is_resource = tensor && tensor->data && tensor->dtype == TN_RESOURCE;
  return is_resource ? tn_scope_keep(s, tn_retain(object)) : tn_scope_adopt(s, tn_retain(object));
}

static bool take_out(tn_object **items, size_t *count, const void *object) {
  for (size_t i = *count; i--;) {
    if (items[i] != object) continue;
    --*count;
    memmove(&items[i], &items[i + 1], (*count - i) * sizeof *items);
    return true;
  }
  return false;
}

tn_status tn_scope_drop(tn_scope *s, const void *object) {
  if (!s || !object) return tn_fail_null(s, "the object");
  if (!take_out(s->kept.items, &s->kept.count, object) && !take_out(s->values.items, &s->values.count, object))
    return tn_fail(s, TN_NOT_FOUND, "the scope does not hold the object that it was asked to drop");
  /* The plans that the scope last used would keep the graphs of a model or a function alive. */
  if (!((const tn_object *)object)->type->is_value) forget_plans(s);
  tn_recycle(s, object);
  return TN_OK;
}
