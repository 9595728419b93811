#include "executor/run/plan_cache.h"
#include "executor/run/trace.h"
#include <string.h>

enum { MOST_PLANS_OF_A_GRAPH = 8, MOST_IDLE_FRAME_BYTES = 256 << 20, LEAST_PASSED_FRAME = 32 << 10, MOST_SLACK = 4 };

void tn_recent_plan_free(const tn_context *context, tn_recent_plan *recent) {
  tn_frame_free(recent->frame);
  tn_release(recent->plan);
  tn_release(recent->instrumented);
  tn_release(recent->source);
  tn_free(context, recent);
}

static tn_recent_plan *take_out(tn_workspace *work, size_t at) {
  tn_recent_plan *recent = work->recent_plans[at];
  memmove(&work->recent_plans[at], &work->recent_plans[at + 1], (TN_RECENT_PLANS - 1 - at) * sizeof recent);
  work->recent_plans[TN_RECENT_PLANS - 1] = NULL;
  return recent;
}

static void forget(tn_scope *s, size_t at) {
  tn_recent_plan *recent = take_out(s->work, at);
  recent->is_forgotten = true;
  if (!recent->is_running) tn_recent_plan_free(s->context, recent);
}

static bool was_made_for(const tn_plan *plan, const tn_watcher *watcher) {
  for (size_t i = 0; plan->watchers && i < plan->watchers->count; i++)
    if (plan->watchers->items[i] == watcher) return true;
  return false;
}

void tn_forget_plans(tn_scope *s, const tn_watcher *watcher) {
  for (size_t at = TN_RECENT_PLANS; at--;) {
    const tn_recent_plan *recent = s->work->recent_plans[at];
    if (recent && (!watcher || was_made_for(recent->plan, watcher))) forget(s, at);
  }
}

static void forget_all_plans(tn_scope *s) { tn_forget_plans(s, NULL); }

static void put_first(tn_workspace *work, tn_recent_plan *recent) {
  work->forget_plans = forget_all_plans;
  memmove(&work->recent_plans[1], &work->recent_plans[0], (TN_RECENT_PLANS - 1) * sizeof recent);
  work->recent_plans[0] = recent;
}

static void make_room(tn_scope *s, const tn_graph *graph) {
  tn_recent_plan **recents = s->work->recent_plans;
  size_t of_graph = 0, bytes = 0;
  for (size_t at = 0; at < TN_RECENT_PLANS && recents[at];) {
    size_t own_bytes = recents[at]->frame ? recents[at]->frame->bytes : 0;
    bool is_stale = !tn_root_plan_is_current(recents[at]->plan);
    bool is_one_too_many = !is_stale && recents[at]->source == graph && ++of_graph >= MOST_PLANS_OF_A_GRAPH;
    if (is_stale || is_one_too_many || at == TN_RECENT_PLANS - 1 || (at && bytes + own_bytes > MOST_IDLE_FRAME_BYTES)) {
      forget(s, at);
    } else {
      bytes += own_bytes;
      at++;
    }
  }
}

/* Under the graph's lock: its plan for these inputs, retained, or NULL. */
static tn_plan *find_shared(const tn_graph *graph, tn_list inputs) {
  for (size_t i = graph->plans.count; i--;)
    if (tn_plan_fits(graph->plans.items[i], inputs)) return tn_retain(graph->plans.items[i]);
  return NULL;
}

/* They hold the old values of variables, and what was made of those. What they share with a new plan stays. */
static void drop_stale_plans(tn_graph *graph) {
  tn_plan *stale[MOST_PLANS_OF_A_GRAPH];
  size_t stale_count = 0, kept = 0;
  pthread_mutex_lock(&graph->lock);
  for (size_t i = 0; i < graph->plans.count; i++) {
    tn_plan *plan = graph->plans.items[i];
    if (tn_root_plan_is_current(plan))
      graph->plans.items[kept++] = plan;
    else
      stale[stale_count++] = plan;
  }
  graph->plans.count = kept;
  pthread_mutex_unlock(&graph->lock);
  while (stale_count) tn_release(stale[--stale_count]);
}

static tn_plan *shared_plan(tn_scope *s, tn_graph *graph, tn_list inputs) {
  pthread_mutex_lock(&graph->lock);
  tn_plan *plan = find_shared(graph, inputs);
  pthread_mutex_unlock(&graph->lock);
  if (plan) return plan;
  /* Planning runs the users' checks, so it is done without the lock; of two threads that race, the first is kept. */
  tn_plan *made = tn_plan_new(s, graph, inputs, NULL, 0), *dropped = NULL;
  if (!made) return NULL;
  drop_stale_plans(graph);
  pthread_mutex_lock(&graph->lock);
  plan = find_shared(graph, inputs);
  if (plan || TN_MAKE_ROOM(s, &graph->plans, 1)) {
    dropped = made;
  } else {
    if (graph->plans.count == MOST_PLANS_OF_A_GRAPH) {
      dropped = graph->plans.items[0];
      graph->plans.count--;
      memmove(graph->plans.items, graph->plans.items + 1, graph->plans.count * sizeof plan);
    }
    plan = tn_retain(made);
    graph->plans.items[graph->plans.count++] = plan;
  }
  pthread_mutex_unlock(&graph->lock);
  tn_release(dropped);
  return plan;
}

static tn_status instrument(tn_scope *s, tn_recent_plan *recent, const tn_watchers *watchers, uint64_t mask) {
  for (size_t at = 0; at < TN_RECENT_PLANS && s->work->recent_plans[at]; at++) {
    const tn_recent_plan *other = s->work->recent_plans[at];
    if (other->source != recent->source || other->watch_key != recent->watch_key) continue;
    recent->instrumented = tn_retain(other->instrumented);
    return TN_OK;
  }
  recent->instrumented = tn_graph_instrument(s, recent->source, watchers, mask);
  return recent->instrumented ? TN_OK : tn_failure(s);
}

/* The plans of a graph pass one block on to each other, unless their needs lie far apart. So many shapes take little
 * more memory than the largest, and a new one finds its pages there and warm. */
static tn_status give_frame(tn_scope *s, tn_recent_plan *recent) {
  tn_recent_plan *giver = NULL;
  size_t least = LEAST_PASSED_FRAME, most = MOST_SLACK * tn_frame_bytes(recent->plan);
  for (size_t at = 0; at < TN_RECENT_PLANS && s->work->recent_plans[at]; at++) {
    tn_recent_plan *other = s->work->recent_plans[at];
    if (other->source != recent->source || other->is_running || !other->frame) continue;
    if (other->frame->bytes < least || other->frame->bytes > most) continue;
    giver = other;
    least = other->frame->bytes;
  }
  recent->frame = giver ? tn_frame_remake(s, recent->plan, giver->frame) : tn_frame_take(s, recent->plan);
  if (giver) giver->frame = NULL;
  return recent->frame ? TN_OK : tn_failure(s);
}

static tn_status fill(tn_scope *s, tn_recent_plan *recent, tn_list inputs, tn_watchers *watchers, uint64_t mask) {
  if (mask && mask & watchers->having[TN_TRACED])
    TN_TRY(instrument(s, recent, watchers, mask & watchers->having[TN_TRACED]));
  const tn_graph *graph = recent->instrumented ? recent->instrumented : recent->source;
  recent->plan = mask ? tn_plan_new(s, graph, inputs, watchers, mask) : shared_plan(s, (tn_graph *)graph, inputs);
  return recent->plan ? give_frame(s, recent) : tn_failure(s);
}

static uint64_t key_of(const tn_watchers *watchers, uint64_t mask) {
  uint64_t key = 0;
  for (; mask; mask &= mask - 1) {
    const tn_watcher *watcher = watchers->items[__builtin_ctzll(mask)];
    key = tn_hash_mix(tn_hash_mix(key, watcher->serial + 1), watcher->filter) | 1;
  }
  return key;
}

tn_recent_plan *tn_recent_plan_for(tn_scope *s, const tn_graph *graph, tn_list inputs, tn_watchers *watchers,
                                   uint64_t mask) {
  tn_workspace *work = s->work;
  if (mask) mask &= watchers->seeing_runs | watchers->having[TN_TRACED] | watchers->opening_bodies;
  uint64_t watch_key = key_of(watchers, mask);
  for (size_t at = 0; at < TN_RECENT_PLANS && work->recent_plans[at]; at++) {
    tn_recent_plan *recent = work->recent_plans[at];
    if (!tn_recent_plan_serves(recent, graph, watch_key, inputs)) continue;
    for (; at; at--) work->recent_plans[at] = work->recent_plans[at - 1];
    work->recent_plans[0] = recent;
    return recent->frame || give_frame(s, recent) == TN_OK ? recent : NULL;
  }
  tn_recent_plan *recent = tn_allocate(s, 1, sizeof *recent);
  if (!recent) return NULL;
  *recent = (tn_recent_plan){.source = tn_retain(graph), .watch_key = watch_key};
  if (fill(s, recent, inputs, watchers, mask)) {
    tn_recent_plan_free(s->context, recent);
    return NULL;
  }
  make_room(s, graph);
  put_first(work, recent);
  return recent;
}

tn_plan *tn_graph_plan(tn_scope *s, const tn_graph *graph, tn_list inputs) {
  if (tn_graph_check_inputs(s, graph, inputs)) return NULL;
  tn_watchers *watchers = tn_watchers_retain(s->work->watchers);
  tn_recent_plan *recent =
      tn_recent_plan_for(s, graph, inputs, watchers, tn_watchers_from(watchers, s->work->first_watcher));
  tn_watchers_release(watchers);
  return recent ? tn_retain(recent->plan) : NULL;
}
