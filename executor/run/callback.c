/* Adding and removing callbacks. */
#include "executor/base/sized.h"
#include "executor/run/event.h"
#include "executor/run/plan_cache.h"

static const tn_class watcher_class = {.name = "watcher"};

tn_watchers *tn_watchers_retain(tn_watchers *watchers) {
  if (watchers) watchers->references++;
  return watchers;
}

void tn_watchers_release(tn_watchers *watchers) {
  if (!watchers || --watchers->references) return;
  for (size_t i = 0; i < watchers->count; i++) tn_release(watchers->items[i]);
  tn_free(watchers->context, watchers);
}

void tn_watcher_finish(tn_watcher *watcher) {
  tn_destructor destroy = watcher->callback.destroy;
  watcher->callback.destroy = NULL;
  if (destroy) destroy(watcher->callback.user);
}

uint64_t tn_watchers_from(const tn_watchers *watchers, uint64_t first_serial) {
  uint64_t mask = 0;
  for (size_t i = 0; watchers && i < watchers->count; i++)
    mask |= (uint64_t)(watchers->items[i]->serial >= first_serial && !watchers->items[i]->is_removed) << i;
  return mask;
}

uint64_t tn_watchers_wanting(tn_scope *s, const tn_watchers *watchers, uint64_t mask, const char *op_type,
                             const char *name) {
  uint64_t first_watcher = s->work->first_watcher;
  for (uint64_t left = mask & watchers->choosing; left; left &= left - 1) {
    tn_watcher *watcher = watchers->items[__builtin_ctzll(left)];

    s->work->first_watcher = TN_MAX(first_watcher, watcher->serial + 1);
    watcher->running_hooks++;
    if (watcher->is_removed || !watcher->callback.wants(op_type, name, watcher->callback.user)) mask ^= left & -left;
    if (!--watcher->running_hooks && watcher->is_removed) tn_watcher_finish(watcher);
  }
  s->work->first_watcher = first_watcher;
  return mask;
}

static void append(tn_watchers *watchers, tn_watcher *watcher) {
  uint64_t bit = UINT64_C(1) << watchers->count;
  watchers->items[watchers->count++] = tn_retain(watcher);
  for (tn_moment moment = 0; moment < TN_MOMENT_COUNT; moment++)
    if (tn_watcher_hook(watcher, moment)) watchers->having[moment] |= bit;
  watchers->seeing_runs = watchers->having[TN_BEFORE] | watchers->having[TN_AFTER] | watchers->having[TN_FAILED];
  if (watcher->callback.wants) watchers->choosing |= bit;
  if (watcher->callback.flags & TN_CALLBACK_BORROWS) watchers->borrowing |= bit;
  if (watcher->callback.flags & TN_CALLBACK_AS_PLANNED) watchers->as_planned |= bit;
  if (watcher->callback.flags & TN_CALLBACK_OPEN_ENGINES) watchers->opening_bodies |= bit;
  if (watcher->callback.flags & TN_CALLBACK_ENGINE_STEPS) watchers->seeing_inner_steps |= bit;
}

/* The watcher stays in the list, marked, so that removing one cannot fail. The next addition leaves it out. */
static void remove_watcher(tn_scope *s, tn_watcher *watcher) {
  tn_watchers *watchers = tn_watchers_retain(s->work->watchers);
  watcher->is_removed = true;
  if (!tn_watchers_from(watchers, 0)) {
    s->work->watchers = NULL;
    watchers->references--;
  }
  tn_forget_plans(s, watcher);
  if (!watcher->running_hooks) tn_watcher_finish(watcher);
  tn_watchers_release(watchers);
}

/* The first that is not removed, and is `watcher` or belongs to `owner`. */
static tn_watcher *find(const tn_scope *s, const tn_watcher *watcher, const tn_scope *owner) {
  const tn_watchers *watchers = s->work->watchers;
  for (size_t i = 0; watchers && i < watchers->count; i++) {
    tn_watcher *item = watchers->items[i];
    if (!item->is_removed && (item == watcher || item->owner == owner)) return item;
  }
  return NULL;
}

static void remove_watchers_of(tn_scope *s) {
  for (tn_watcher *watcher = find(s, NULL, s); watcher; watcher = find(s, NULL, s)) remove_watcher(s, watcher);
  s->remove_watchers = NULL;
}

static tn_status add(tn_scope *s, const tn_callback *callback, tn_watcher **added) {
  tn_watchers *old = s->work->watchers;
  uint64_t live = tn_watchers_from(old, 0);
  if (callback->flags &
      ~(unsigned)(TN_CALLBACK_AS_PLANNED | TN_CALLBACK_OPEN_ENGINES | TN_CALLBACK_BORROWS | TN_CALLBACK_ENGINE_STEPS))
    return tn_fail(s, TN_UNSUPPORTED, "the callback's flags 0x%x are not all known", callback->flags);
  if (live == UINT64_MAX) return tn_fail(s, TN_LIMIT_EXCEEDED, "a scope takes up to %d callbacks", TN_MOST_WATCHERS);

  size_t count = (size_t)__builtin_popcountll(live) + 1;
  tn_watcher *watcher = tn_object_new(s, &watcher_class, sizeof *watcher);
  tn_watchers *watchers = watcher ? tn_allocate_zeroed(s, 1, sizeof *watchers + count * sizeof watcher) : NULL;
  if (!watchers) {
    tn_release(watcher);
    return tn_failure(s);
  }
  watcher->callback = *callback;
  watcher->serial = s->work->watchers_made++;
  watcher->owner = s;
  watchers->context = s->context;
  watchers->references = 1;
  for (; live; live &= live - 1) append(watchers, old->items[__builtin_ctzll(live)]);
  append(watchers, watcher);
  tn_release(watcher);
  s->work->watchers = watchers;
  s->remove_watchers = remove_watchers_of;
  tn_watchers_release(old);
  *added = watcher;
  return TN_OK;
}

tn_watcher *tn_callback_add(tn_scope *s, const tn_callback *given) {
  if (!given) {
    tn_fail_null(s, "tn_callback");
    return NULL;
  }
  tn_callback callback;
  bool is_sound = TN_STRUCT_READ(s, tn_callback, &callback, given) == TN_OK;
  tn_watcher *watcher = NULL;
  if (is_sound && s && add(s, &callback, &watcher) == TN_OK) return watcher;
  if (callback.destroy) callback.destroy(callback.user);
  return NULL;
}

tn_status tn_callback_remove(tn_scope *s, tn_watcher *watcher) {
  if (!s || !watcher) return tn_fail_null(s, "the callback");
  if (!find(s, watcher, NULL)) return tn_fail(s, TN_NOT_FOUND, "the callback to remove is not one of the scope's");
  remove_watcher(s, watcher);
  return TN_OK;
}
