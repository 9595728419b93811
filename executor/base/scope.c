/* Making scopes, and stopping what runs in them. */
#include "executor/base/scope.h"
#include <time.h>

typedef struct root_scope {
  tn_scope scope;
  tn_workspace work;
} root_scope;

typedef struct tn_note {
  struct tn_note *next;
  const void *key;
  max_align_t content[];
} tn_note;

tn_scope *tn_scope_new(tn_context *context) {
  root_scope *root = context ? tn_reallocate(context, NULL, sizeof *root) : NULL;
  if (!root) return NULL;
  *root = (root_scope){
      .scope = {.context = context, .work = &root->work},
      .work = {.turn = -1, .error_text = {.context = context}, .next_name = {.context = context}},
  };
  /* The first chunk stays for good, so that ops rewind within it. */
  if (tn_arena_allocate(&root->scope, &root->work.temporary, 1, 1)) return &root->scope;
  tn_scope_free_empty(&root->scope);
  return NULL;
}

tn_scope *tn_scope_new_led_by(tn_scope *s) {
  tn_scope *led = tn_scope_new(s->context);
  if (!led) return NULL;
  led->work->leader = s;
  atomic_store(&led->work->interrupt, TN_INTERRUPT_LEADER);
  return led;
}

static void free_lists(tn_scope *s) {
  tn_free(s->context, s->values.items);
  tn_free(s->context, s->kept.items);
}

void tn_scope_free_empty(tn_scope *s) {
  tn_workspace *work = s->work;
  while (work->notes) {
    tn_note *note = work->notes;
    work->notes = note->next;
    tn_free(s->context, note);
  }
  while (work->idle_children) {
    tn_scope *child = work->idle_children;
    work->idle_children = child->next_idle;
    free_lists(child);
    tn_free(s->context, child);
  }
  tn_arena_free(s->context, &work->temporary);
  tn_text_free(&work->error_text);
  tn_text_free(&work->next_name);
  free_lists(s);
  tn_free(s->context, s);
}

void *tn_scope_note(tn_scope *s, const void *key, size_t size) {
  for (tn_note *note = s->work->notes; note; note = note->next)
    if (note->key == key) return note->content;
  tn_note *note = tn_allocate_zeroed(s, 1, sizeof *note + size);
  if (!note) return NULL;
  note->key = key;
  note->next = s->work->notes;
  s->work->notes = note;
  return note->content;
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

tn_context *tn_scope_context(const tn_scope *s) { return s ? s->context : NULL; }

bool tn_scope_is_tracing(const tn_scope *s) { return s && s->trace; }

tn_scope *tn_scope_child(tn_scope *s) {
  tn_scope *child = s->work->idle_children;
  if (child) {
    s->work->idle_children = child->next_idle;
    return child;
  }
  child = tn_allocate(s, 1, sizeof *child);
  if (child) *child = (tn_scope){.context = s->context, .work = s->work, .is_child = true};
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
  tn_scope *leader = s->work->leader;
  tn_status status = leader ? tn_scope_poll(leader) : TN_OK;
  return status ? tn_fail(s, status, "%s", tn_error_message(leader)) : TN_OK;
}
