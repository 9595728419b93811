#include "executor/run/event.h"
#include "executor/run/plan_cache.h"
#include <string.h>
#include <time.h>

typedef struct root_scope {
  tn_scope scope;
  tn_workspace work;
} root_scope;

tn_scope *tn_scope_new(tn_context *context) {
  root_scope *root = context ? tn_reallocate(context, NULL, sizeof *root) : NULL;
  if (!root) return NULL;
  *root = (root_scope){
      .scope = {.context = context, .work = &root->work},
      .work = {.turn = -1, .error_text = {.context = context}, .next_name = {.context = context}},
  };
  /* The first chunk stays for good, so that ops rewind within it. */
  if (tn_arena_allocate(&root->scope, &root->work.temporary, 1, 1)) return &root->scope;
  tn_scope_free(&root->scope);
  return NULL;
}

/* Latest first, and one at a time: a destructor may use the scope. */
static void drop_values(tn_scope *s) {
  while (s->values.count) tn_recycle(s, s->values.items[--s->values.count]);
}

static void drop_everything(tn_scope *s) {
  if (s->has_watchers) tn_remove_watchers_of(s);
  while (s->values.count || s->kept.count) {
    drop_values(s);
    if (s->kept.count) tn_release(s->kept.items[--s->kept.count]);
  }
}

static void free_lists(tn_scope *s) {
  tn_free(s->context, s->values.items);
  tn_free(s->context, s->kept.items);
}

void tn_scope_free(tn_scope *s) {
  if (!s || s->is_child) return;
  tn_workspace *work = s->work;
  tn_forget_plans(s, NULL);
  drop_everything(s);
  for (size_t i = 0; i < TN_RECENT_TRACES; i++) tn_release(work->recent_traces[i]);
  tn_watchers_release(work->watchers);
  while (work->idle_children) {
    tn_scope *child = work->idle_children;
    work->idle_children = child->next_idle;
    free_lists(child);
    tn_free(s->context, child);
  }
  tn_arena_free(s->context, &work->temporary);
  tn_free_spare_tensors(s->context, work);
  tn_text_free(&work->error_text);
  tn_text_free(&work->next_name);
  free_lists(s);
  tn_free(s->context, s);
}

void tn_scope_reset(tn_scope *s) {
  if (!s || s->work->depth) return;
  drop_values(s);
  s->work->error_code = TN_OK;
  s->work->has_next_name = false;
}

void *tn_scope_keep(tn_scope *s, void *object) {
  if (!object || TN_PUSH(s, &s->kept, object) == TN_OK) return object;
  tn_release(object);
  return NULL;
}

void *tn_scope_adopt(tn_scope *s, void *object) {
  if (object && !((tn_object *)object)->type->is_value) return tn_scope_keep(s, object);
  if (!object || TN_PUSH(s, &s->values, object) == TN_OK) return object;
  tn_release(object);
  return NULL;
}

void *tn_scope_hold(tn_scope *s, const void *object) {
  if (!s || !object) return tn_fail_null(s, "the object"), NULL;
  const tn_tensor *tensor = tn_object_as(object, &tn_tensor_class);
  bool is_resource = tensor && tensor->data && tensor->dtype == TN_RESOURCE;
  return is_resource ? tn_scope_keep(s, tn_retain(object)) : tn_scope_adopt(s, tn_retain(object));
}

static bool take_out(tn_object **items, size_t *count, const void *object) {
  for (size_t i = *count; i--;) {
    if (items[i] != object) continue;
    memmove(&items[i], &items[i + 1], (--*count - i) * sizeof *items);
    return true;
  }
  return false;
}

tn_status tn_scope_drop(tn_scope *s, const void *object) {
  if (!s || !object) return tn_fail_null(s, "the object");
  if (!take_out(s->kept.items, &s->kept.count, object) && !take_out(s->values.items, &s->values.count, object))
    return tn_fail(s, TN_NOT_FOUND, "the scope does not hold the object that it was asked to drop");
  /* The plans that the scope last used would keep the graphs of a model or a function alive. */
  if (!((const tn_object *)object)->type->is_value) tn_forget_plans(s, NULL);
  tn_recycle(s, object);
  return TN_OK;
}

tn_context *tn_scope_context(const tn_scope *s) { return s ? s->context : NULL; }

bool tn_scope_is_tracing(const tn_scope *s) { return s && s->trace; }

tn_scope *tn_scope_child(tn_scope *s) {
  tn_scope *child = s->work->idle_children;
  if (child) {
    s->work->idle_children = child->next_idle;
  } else if ((child = tn_allocate(s, 1, sizeof *child))) {
    *child = (tn_scope){.context = s->context, .work = s->work, .is_child = true};
  }
  return child;
}

tn_scope *tn_scope_enter(tn_scope *s) {
  if (tn_scope_descend(s)) return NULL;
  tn_scope *child = tn_scope_child(s);
  if (child)
    child->counts_depth = true;
  else
    s->work->depth--;
  return child;
}

void tn_scope_leave(tn_scope *child) {
  child->trace = NULL;
  drop_everything(child);
  child->work->depth -= child->counts_depth;
  child->counts_depth = false;
  child->next_idle = child->work->idle_children;
  child->work->idle_children = child;
}

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void tn_scope_cancel(tn_scope *s) {
  if (s) atomic_fetch_or(&s->work->interrupt, TN_INTERRUPT_CANCEL);
}

void tn_scope_set_deadline(tn_scope *s, double seconds) {
  if (!s) return;
  s->work->deadline = seconds_on(CLOCK_MONOTONIC) + seconds;
  if (seconds != 0)
    atomic_fetch_or(&s->work->interrupt, TN_INTERRUPT_DEADLINE);
  else
    atomic_fetch_and(&s->work->interrupt, ~TN_INTERRUPT_DEADLINE);
}

tn_status tn_scope_answer_interrupt(tn_scope *s) {
  int interrupt = atomic_load(&s->work->interrupt);
  if (interrupt & TN_INTERRUPT_CANCEL) {
    atomic_fetch_and(&s->work->interrupt, ~TN_INTERRUPT_CANCEL);
    return tn_fail(s, TN_CANCELLED, "the run was cancelled");
  }
  /* The coarse clock is a few milliseconds late, and several times cheaper to read before every op. */
  if (interrupt & TN_INTERRUPT_DEADLINE && seconds_on(CLOCK_MONOTONIC_COARSE) >= s->work->deadline)
    return tn_fail(s, TN_DEADLINE_EXCEEDED, "the run passed its deadline");
  return TN_OK;
}
