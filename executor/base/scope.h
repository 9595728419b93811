/* Scopes as the library sees them. */
#ifndef TENON_EXECUTOR_BASE_SCOPE_H
#define TENON_EXECUTOR_BASE_SCOPE_H

#include "executor/base/context.h"
#include "executor/base/object.h"
#include "executor/base/text.h"

enum { TN_SPARE_BLOCKS = 32, TN_RECENT_PLANS = 32, TN_RECENT_OPS = 64, TN_RECENT_TRACES = 64 };

/* What a scope shares with its children: the state of one thread. The rooms above keep theirs here too, behind pointers
 * that this room never follows; where that needs ending, they leave a function to do it. */
typedef struct tn_workspace {
  tn_tensor *spare_small; /* a free list */
  size_t spare_small_count;
  tn_arena temporary; /* a stack: each op rewinds it when it is done */

  struct tn_watchers *watchers; /* NULL with no callback */
  uint64_t watchers_made;
  uint64_t first_watcher; /* ops that a hook issues reach only the callbacks after it */
  bool has_next_name;
  int depth;            /* of the calls in progress */
  atomic_int interrupt; /* TN_INTERRUPT_* */
  uint64_t call, calls_made;
  int64_t turn;
  uint64_t next_id, id_end;

  tn_status error_code;
  uint64_t error_serial; /* tells a fresh error from one that was there before */
  bool error_names_node; /* the message begins with the node that failed */
  const char *error_message;
  tn_text error_text, next_name;
  char short_error[256]; /* so that running out of memory can be reported */

  double deadline;
  tn_scope *leader; /* whose cancel and deadline stop this one too, or NULL */
  tn_scope *idle_children;
  tn_tensor *spare_large[TN_SPARE_BLOCKS]; /* oldest first */
  size_t spare_large_count, spare_large_bytes;
  struct tn_recent_plan *recent_plans[TN_RECENT_PLANS]; /* latest first */
  void (*forget_plans)(tn_scope *s);                    /* NULL until there is one */
  struct tn_recent_op {
    const char *literal;
    const tn_op *op;
  } recent_ops[TN_RECENT_OPS];
  struct tn_entry *recent_traces[TN_RECENT_TRACES]; /* retained; each function has its place */
  struct tn_note *notes;
} tn_workspace;

enum { TN_INTERRUPT_CANCEL = 1, TN_INTERRUPT_DEADLINE = 2, TN_INTERRUPT_LEADER = 4 };

struct tn_scope {
  tn_uncounted uncounted;
  tn_context *context;
  tn_workspace *work;
  struct tn_trace *trace; /* NULL when ops run at once */
  TN_VECTOR(tn_object *) values;
  TN_VECTOR(tn_object *) kept;
  tn_scope *next_idle;
  void (*remove_watchers)(tn_scope *s); /* NULL if none was added through this scope */
  bool is_child, counts_depth;
};

/* Hands the caller's reference to the scope and returns `object`. Given NULL, or on failure, returns NULL; the
 * reference is then released. tn_scope_keep is for what outlasts a reset whatever its class. */
void *tn_scope_adopt(tn_scope *s, void *object);
void *tn_scope_keep(tn_scope *s, void *object);

/* An eager child scope for user code, or NULL past the call depth. Each needs its tn_scope_leave, latest first. */
tn_scope *tn_scope_enter(tn_scope *s);

/* As tn_scope_enter, inside an op or a call that has already been counted towards the depth. */
tn_scope *tn_scope_child(tn_scope *s);

/* As tn_scope_new, for work on behalf of `s` that its callbacks and trace must not see. It is stopped by the cancel and
 * the deadline of `s`, and is used on the same thread. */
tn_scope *tn_scope_new_led_by(tn_scope *s);

/* Frees a root scope that holds nothing any more. */
void tn_scope_free_empty(tn_scope *s);

/* A block, zeroed at first, that an op keeps from call to call in this scope, under an address of its own; or NULL. */
void *tn_scope_note(tn_scope *s, const void *key, size_t size);

tn_status tn_fail_too_deep(tn_scope *s);

/* Counts one more call in progress; `s->work->depth--` ends it. */
static inline tn_status tn_scope_descend(tn_scope *s) {
  if (TN_UNLIKELY(s->work->depth >= s->context->options.max_call_depth)) return tn_fail_too_deep(s);
  s->work->depth++;
  return TN_OK;
}

/* For a NULL argument: keeps the scope's error, or else says that `what` is NULL. Returns the code. `s` may be NULL. */
tn_status tn_fail_null(tn_scope *s, const char *what);

/* Puts "CONTEXT: " in front of the scope's message, and returns its code. */
tn_status tn_fail_within(tn_scope *s, const char *format, ...) TN_PRINTF(2);

tn_status tn_vfail(tn_scope *s, tn_status code, const char *format, va_list arguments);

/* After user code returned `code`: gives the failure a message if it has set none since `error_serial` was `serial`. */
tn_status tn_fail_unexplained(tn_scope *s, tn_status code, uint64_t serial, const char *who);

/* Copies the scope's error, to try something whose failure must not show. Every save needs its restore or drop. */
typedef struct tn_saved_error {
  tn_status code;
  bool names_node;
  tn_text text;
  char short_error[256];
} tn_saved_error;
void tn_error_save(tn_scope *s, tn_saved_error *saved);
void tn_error_restore(tn_scope *s, tn_saved_error *saved);
void tn_error_drop(tn_saved_error *saved);

tn_status tn_scope_answer_interrupt(tn_scope *s);

/* Fails if the run was cancelled or is past its deadline. For any loop that may go on for long. */
static inline tn_status tn_scope_poll(tn_scope *s) {
  return TN_UNLIKELY(atomic_load_explicit(&s->work->interrupt, memory_order_relaxed)) ? tn_scope_answer_interrupt(s)
                                                                                      : TN_OK;
}

#endif
