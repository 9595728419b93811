/* A scope's callbacks, and the events that they are sent. */
#ifndef TENON_EXECUTOR_RUN_EVENT_H
#define TENON_EXECUTOR_RUN_EVENT_H

#include "executor/op/call.h"
#include <tenon/callback.h>

enum { TN_MOST_WATCHERS = 64 };

struct tn_watcher {
  tn_object object;
  tn_callback callback;
  uint64_t serial; /* grows in the order added */
  uint64_t filter;
  const tn_scope *owner;
  unsigned running_hooks;
  bool is_removed;
};

typedef enum tn_moment { TN_TRACED, TN_BEFORE, TN_AFTER, TN_FAILED, TN_BEGIN, TN_END, TN_MOMENT_COUNT } tn_moment;

/* The callbacks as they were at some time. A set of them is a mask: bit i stands for items[i]. The list never
 * leaves its thread, so it is counted without atomics. */
typedef struct tn_watchers {
  const tn_context *context;
  unsigned references;
  size_t count;
  uint64_t having[TN_MOMENT_COUNT];
  uint64_t seeing_runs; /* those with `before`, `after` or `failed` */
  uint64_t choosing;    /* those with `wants` */
  uint64_t as_planned, opening_bodies, borrowing, seeing_inner_steps;
  tn_watcher *items[];
} tn_watchers;

tn_watchers *tn_watchers_retain(tn_watchers *watchers);
void tn_watchers_release(tn_watchers *watchers);

/* Those that are not removed and were added at `first_serial` or later. */
uint64_t tn_watchers_from(const tn_watchers *watchers, uint64_t first_serial);

/* Those of `mask` that want an op. */
uint64_t tn_watchers_wanting(tn_scope *s, const tn_watchers *watchers, uint64_t mask, const char *op_type,
                             const char *name);

struct tn_event {
  tn_uncounted uncounted;
  tn_scope *scope;
  const tn_watchers *watchers;
  const tn_op_use *use;
  tn_list inputs;
  tn_tensor **outputs; /* owned; until the kernel has run they may be NULL, specs or unfilled */
  size_t output_count;
  tn_tensor *const *expected; /* as in tn_call */
  const tn_graph *graph;
  uint64_t node_id;
  tn_status status;
  tn_moment moment;
  bool has_outputs; /* the outputs are values */
  bool is_verified; /* of an eager op: it fits its declarations */
  tn_watcher *watcher;
  tn_scope *child;
  bool was_cut_short; /* a getter ran out of memory, so the hook did not see all that it asked for */
};

void tn_watcher_finish(tn_watcher *watcher);
tn_status tn_event_clean_up(tn_event *event, tn_status status);

/* Runs one hook. Ops that it issues reach only later callbacks. */
static inline __attribute__((always_inline)) tn_status tn_event_send(tn_event *event, tn_watcher *watcher,
                                                                     tn_hook hook) {
  tn_workspace *work = event->scope->work;
  uint64_t first_watcher = work->first_watcher, serial = work->error_serial;
  work->first_watcher = watcher->serial + 1;
  watcher->running_hooks++;
  event->watcher = watcher;
  tn_status status = hook(event, watcher->callback.user);
  if (TN_UNLIKELY(event->child || event->was_cut_short)) status = tn_event_clean_up(event, status);
  work->first_watcher = first_watcher;
  if (TN_UNLIKELY(status)) tn_fail_unexplained(event->scope, status, serial, "a callback");
  if (!--watcher->running_hooks && TN_UNLIKELY(watcher->is_removed)) tn_watcher_finish(watcher);
  return status;
}

static inline tn_hook tn_watcher_hook(const tn_watcher *watcher, tn_moment moment) {
  const tn_callback *callback = &watcher->callback;
  switch (moment) {
  case TN_TRACED: return callback->traced;
  case TN_BEFORE: return callback->before;
  case TN_AFTER: return callback->after;
  case TN_FAILED: return callback->failed;
  case TN_BEGIN: return callback->begin;
  default: return callback->end;
  }
}

/* Runs the hooks of one moment in order. If one fails, stops and leaves in `*mask` only the callbacks after it. */
static inline __attribute__((always_inline)) tn_status tn_event_announce(tn_event *event, tn_moment moment,
                                                                         uint64_t *mask) {
  event->moment = moment;
  for (uint64_t left = *mask & event->watchers->having[moment]; left; left &= left - 1) {
    int bit = __builtin_ctzll(left);
    tn_watcher *watcher = event->watchers->items[bit];
    if (TN_UNLIKELY(watcher->is_removed)) continue;
    tn_status status = tn_event_send(event, watcher, tn_watcher_hook(watcher, moment));
    if (TN_LIKELY(!status)) continue;
    *mask &= ~UINT64_C(1) << bit;
    return status;
  }
  return TN_OK;
}

/* Runs the `failed` or `end` hooks of a failure. The scope's error stands whatever they do. */
void tn_event_announce_failure(tn_event *event, tn_moment moment, uint64_t mask, tn_status status);

#endif
